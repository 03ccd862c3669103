"""Setting one field in the source text of a JSON object, whose other bytes stay as they are."""

import itertools
import json
import re
from collections.abc import Iterator

import msgspec

from ngramd.formats.records.field_selector import make_nesting_error

_SEPARATOR = re.compile(r"[\s,:]*")
# Unlike msgspec, it gives the end offset of a value, and accepts NaN.
_decode_value = json.JSONDecoder(strict=False, parse_int=len).raw_decode


class JsonFieldWriter:
    """A writer of the field `path`: a key of that name if there is one, else a dotted path."""

    def __init__(self, path: str) -> None:
        self._path, self._keys = path, path.split(".")
        self._member_start = _encode_member(self._keys, "\0").encode().partition(b"\0")[0]
        self._member_end = b"}" * (len(self._keys) - 1)
        # A key, before its closing quote or a dot, as it is written with and without escapes.
        spellings = {json.dumps(self._keys[0], ensure_ascii=flag)[:-1] for flag in (False, True)}
        self._key_start = re.compile("|".join(map(re.escape, spellings)).encode())

    def set_field(self, row: bytes, value: bytes) -> bytes:
        """Return the valid object `row` with the JSON `value` in the field.

        Objects on the path are created where they are missing or null. Raise InputError if the
        path leads through a value of another type.
        """
        if not self._key_start.search(row):
            end = row.rindex(b"}")
            parts = (
                row[:end].rstrip(),
                b", ",
                self._member_start,
                value,
                self._member_end,
                row[end:],
            )
            return b"".join(parts)
        source = row.decode(errors="surrogateescape")
        start = source.index("{")
        has_dotted_key = self._keys[1:] and self._path in dict(_find_members(source, start))
        keys = [self._path] if has_dotted_key else self._keys
        return self._set_member(source, start, keys, value.decode()).encode(
            errors="surrogateescape"
        )

    def _set_member(self, source: str, start: int, keys: list[str], value: str) -> str:
        """Return `source` with `value` at the path `keys` below the value at the offset `start`."""
        if not keys or source.startswith("null", start):
            replacement = f"{{{_encode_member(keys, value)}}}" if keys else value
            return source[:start] + replacement + source[_decode_value(source, start)[1] :]
        spans = dict(_find_members(source, start)) if source[start] in "{[" else {}
        if keys[0] in spans:
            return self._set_member(source, spans[keys[0]][0], keys[1:], value)
        if source[start] != "{":
            raise make_nesting_error(self._path, keys[0])
        end = max((end for _, end in spans.values()), default=start + 1)
        return source[:end] + ", " * bool(spans) + _encode_member(keys, value) + source[end:]


def _find_members(source: str, start: int) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the key or index, and the span, of each value in the object or array at `start`."""
    offset = _skip_separator(source, start + 1)
    for index in itertools.count():
        if source[offset] in "}]":
            return
        key = str(index)
        if source[start] == "{":
            key, offset = _decode_value(source, offset)
            offset = _skip_separator(source, offset)
        end = _decode_value(source, offset)[1]
        yield key, (offset, end)
        offset = _skip_separator(source, end)


def _skip_separator(source: str, offset: int) -> int:
    return _SEPARATOR.match(source, offset).end()  # type: ignore[union-attr]


def _encode_member(keys: list[str], value: str) -> str:
    """Return the member `keys[0]` of an object, with `value` nested under the other `keys`."""
    members = ": {".join(msgspec.json.encode(key).decode() for key in keys)
    return f"{members}: {value}" + "}" * (len(keys) - 1)
