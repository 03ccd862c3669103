"""Parsing a client's JSON, and the limits on its structure."""

from typing import Any

import msgspec
from werkzeug.exceptions import BadRequest

from ngramd.jit import kernel
from ngramd.schema.limits import Limits

NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{},'))
QUOTE, COMMA = b'",'
OPENING_BRACKETS = tuple(b"[{")


def parse_json(data: bytes, subject: str = "The body") -> Any:
    """Return the value of the JSON `data`, or raise a 400 whose message starts with `subject`."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequest(
            f"{subject} is not readable JSON: {error}. It must be UTF-8, with no NaN, Infinity, "
            "numbers beyond a double or lone surrogates."
        ) from None


def check_structure(body: bytes, limits: Limits) -> None:
    """Raise a LimitError if the JSON `body` exceeds the depth or value count in `limits`.

    This precedes parsing, since a parsed body can take 50 times its size in memory.
    """
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in body else body
    value_count, depth = _measure_structure(unescaped.translate(None, NON_STRUCTURAL_BYTES))
    limits.check_limit("max_json_depth", depth, "The depth of nesting")
    limits.check_limit("max_json_values", value_count, "The number of JSON values")


@kernel
def _measure_structure(punctuation: bytes) -> tuple[int, int]:
    """Return the value count and maximum depth of the JSON whose structure is `punctuation`.

    Each value except the outermost follows a comma or an opening bracket.
    """
    value_count, depth, max_depth, in_string = 1, 0, 0, False
    for character in punctuation:
        if character == QUOTE:
            in_string = not in_string
        elif not in_string:
            depth_change = 0 if character == COMMA else 1 if character in OPENING_BRACKETS else -1
            value_count += depth_change >= 0
            depth += depth_change
            max_depth = max(max_depth, depth)
    return value_count, max_depth
