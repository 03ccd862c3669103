"""JSON Lines, a JSON array of objects, and a sequence of indented JSON objects."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import msgspec

from ngramd.errors import DataError, InputError
from ngramd.formats.records import base
from ngramd.formats.records.base import (
    AddedField,
    RecordFile,
    WriteFunction,
    decode_utf8,
    is_unchanged,
    split_lines,
)
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.formats.records.field_selector import FieldSelector, RecordT
from ngramd.formats.records.json_fields import JsonFieldWriter
from ngramd.formats.tables.reader import CODE_FENCE, CODE_FENCE_ROW
from ngramd.io.text_files import get_display_name

DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# A syntax error this close to the end of the buffer may be a literal that the next chunk completes.
MAX_LITERAL_LENGTH = 16
_WHITESPACE = re.compile(r"[ \t\r\n]*")
_ARRAY_START = re.compile(rb"\s*\[\s*(?:[{\]]|$)")
_INDENTED_OBJECT_START = re.compile(rb"\s*\{[ \t]*[\r\n]")
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def open_json_file(
    chunks: Iterator[bytes], selector: FieldSelector[RecordT], errors: ErrorLog
) -> "JsonLinesFile[RecordT]":
    """Return a JSON array, sequence or lines reader, according to the start of `chunks`."""
    head = b""
    while len(head.lstrip()) < 3 and (chunk := next(chunks, b"")):
        head += chunk
    file_type: type[JsonLinesFile[RecordT]] = JsonLinesFile
    if _ARRAY_START.match(head):
        file_type = JsonArrayFile
    elif _INDENTED_OBJECT_START.match(head):
        file_type = JsonSequenceFile
    return file_type(itertools.chain([head], chunks), selector, errors)


class JsonLinesFile(RecordFile[RecordT]):
    """A JSON Lines file. A row is a non-blank line with its terminator."""

    format = "jsonl"

    def __init__(
        self, chunks: Iterator[bytes], selector: FieldSelector[RecordT], errors: ErrorLog
    ) -> None:
        super().__init__(selector, errors)
        self._chunks = chunks
        self._decode_record = msgspec.json.Decoder(selector.record_type).decode

    def read_rows(self) -> Iterator[Batch[Any]]:
        for batch in split_lines(self._chunks, self.errors):
            if not any(map(bytes.isspace, batch.items)):
                yield batch
            elif any(is_record := [not line.isspace() for line in batch.items]):
                line_numbers = list(itertools.compress(batch.line_numbers, is_record))
                lines = list(itertools.compress(batch.items, is_record))
                yield Batch(self.errors, line_numbers, lines)

    def parse_rows(self, rows: Sequence[bytes]) -> list[RecordT]:
        if not self.selector.is_renamed:
            try:
                return list(map(self._decode_record, rows))
            except DECODE_ERRORS:
                pass
        return list(map(self.selector.select_fields, map(self.parse_object, rows)))

    def parse_fields(self, rows: Sequence[bytes]) -> list[dict[str, Any]]:
        return list(map(self.parse_object, rows))

    def parse_object(self, row: bytes) -> dict[str, Any]:
        """Return the JSON object in `row`. Raise InputError if it holds anything else."""
        # Concatenated files keep their byte-order marks.
        row = row.removeprefix(codecs.BOM_UTF8).rstrip()
        try:
            return _decode_object(row)
        except DECODE_ERRORS as error:
            decode_utf8(row)
            if (fields := _parse_python_json(row)) is None:
                raise InputError(self._describe_decode_error(row, error)) from error
            return fields

    def _describe_decode_error(self, row: bytes, error: Exception) -> str:
        if row.startswith(CODE_FENCE.encode()):
            return CODE_FENCE_ROW
        if row.lstrip().startswith((b"//", b"#")):
            return "this line is a comment, which JSON does not allow. Delete it."
        if isinstance(error, RecursionError):
            return "the JSON value is nested too deeply."
        if self.format == "json":
            return f"{error}. Each record must be a JSON object."
        return f"{error}. Write one complete JSON object on each line."

    def serialize_rows(
        self, rows: Sequence[bytes], indices: Sequence[int], added_field: AddedField | None
    ) -> Any:
        return b"".join(_select_objects(rows, indices, added_field))


class JsonSequenceFile(JsonLinesFile[RecordT]):
    """A file of multi-line JSON objects, as `jq` prints. A row is one object's source text."""

    format = "json"

    def read_rows(self) -> Iterator[Batch[Any]]:
        self.errors.unit = "record"
        rows, size, number = list[bytes](), 0, 1
        for source in self._read_sources(_JsonScanner(self._chunks, self.errors)):
            rows.append(source.encode(errors="surrogateescape"))
            size += len(source)
            if size >= base.BATCH_BYTES:
                yield Batch(self.errors, range(number, number + len(rows)), rows)
                rows, size, number = [], 0, number + len(rows)
        if rows:
            yield Batch(self.errors, range(number, number + len(rows)), rows)

    def _read_sources(self, scanner: "_JsonScanner") -> Iterator[str]:
        while scanner.peek_character():
            yield scanner.read_value() + "\n"

    def get_layout(self) -> object:
        return type(self)


class JsonArrayFile(JsonSequenceFile[RecordT]):
    """A file that contains one JSON array. A row is the source text of an element."""

    def _read_sources(self, scanner: "_JsonScanner") -> Iterator[str]:
        scanner.read_delimiter("[")
        if scanner.peek_character() == "]":
            scanner.read_delimiter("]")
        else:
            yield scanner.read_value()
            while scanner.read_delimiter(",]") == ",":
                yield scanner.read_value()
        if scanner.peek_character():
            raise scanner.make_error("there is more text after the array")

    def serialize_rows(
        self, rows: Sequence[bytes], indices: Sequence[int], added_field: AddedField | None
    ) -> bytes:
        return b",\n".join(_select_objects(rows, indices, added_field))

    @contextmanager
    def open_writer(self, stream: IO[bytes], added_name: str | None) -> Iterator[WriteFunction]:
        separators = itertools.chain([b"\n"], itertools.repeat(b",\n"))
        stream.write(b"[")
        yield lambda elements: elements and stream.write(next(separators) + elements)
        stream.write(b"\n]\n")


class _JsonScanner:
    """A scanner that delimits the JSON values of a stream, with one in memory at a time."""

    def __init__(self, chunks: Iterator[bytes], errors: ErrorLog) -> None:
        self._chunks = codecs.iterdecode(chunks, "utf-8", "surrogateescape")
        self._path = errors.path
        self._buffer, self._offset, self._first_line_number = "", 0, 1
        # Only the extent is needed: msgspec validates strings and numbers, record by record.
        self._decoder = json.JSONDecoder(strict=False, parse_int=len)

    def peek_character(self) -> str:
        """Skip whitespace and return the next character, or "" at the end of the stream."""
        while True:
            self._offset = _WHITESPACE.match(self._buffer, self._offset).end()  # type: ignore[union-attr]
            if self._offset < len(self._buffer) or not self._extend_buffer():
                return self._buffer[self._offset : self._offset + 1]

    def read_delimiter(self, expected: str) -> str:
        """Consume and return the next character, which must be one of `expected`."""
        character = self.peek_character()
        if not character or character not in expected:
            actual = repr(character) if character else "the end of the file"
            raise self.make_error(f"expected {' or '.join(map(repr, expected))}, found {actual}")
        self._offset += 1
        return character

    def read_value(self) -> str:
        """Consume the next value and return its source text."""
        self.peek_character()
        while True:
            try:
                end = self._decoder.raw_decode(self._buffer, self._offset)[1]
            except json.JSONDecodeError as error:
                is_near_end = error.pos + MAX_LITERAL_LENGTH > len(self._buffer)
                is_incomplete = is_near_end or error.msg.startswith("Unterminated string")
                if not (is_incomplete and self._extend_buffer()):
                    self._offset = error.pos
                    raise self.make_error(error.msg.removesuffix(" starting at")) from error
            except RecursionError as error:
                raise self.make_error("the value is nested too deeply") from error
            else:
                if end < len(self._buffer) or not self._extend_buffer():  # a number may continue
                    start, self._offset = self._offset, end
                    return self._buffer[start:end]

    def make_error(self, problem: str) -> DataError:
        """Return the error for the syntax `problem` at the current offset."""
        line_number = self._first_line_number + self._buffer.count("\n", 0, self._offset)
        return DataError(
            f"{get_display_name(self._path)}, line {line_number}: JSON is malformed: {problem}. "
            "The records after it cannot be located, so fix the file."
        )

    def _extend_buffer(self) -> bool:
        """Read chunks until the unread text has doubled, so that retries take linear total time.

        Return False if the stream had no more text.
        """
        chunks, size = [self._buffer[self._offset :]], 0
        while size <= len(chunks[0]) and (chunk := next(self._chunks, "")):
            chunks.append(chunk)
            size += len(chunk)
        if size:
            self._first_line_number += self._buffer.count("\n", 0, self._offset)
            self._buffer, self._offset = "".join(chunks), 0
        return size > 0


def _parse_python_json(row: bytes) -> dict[str, Any] | None:
    """Return the object in `row` as `json.loads` parses it, or None if there is none.

    Python's `json` writes NaN, Infinity and lone surrogates, none of which msgspec accepts. NaN and
    Infinity are accepted here; a lone surrogate raises InputError.
    """
    try:
        fields = json.loads(row)
        json.dumps(fields, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        message = "a string contains a lone surrogate, which is not valid Unicode."
        raise InputError(message) from error
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None


def _select_objects(
    rows: Sequence[bytes], indices: Sequence[int], added_field: AddedField | None
) -> list[bytes]:
    """Return the `rows` at `indices`, each with its value of `added_field`."""
    objects = list(map(rows.__getitem__, indices))
    if added_field is None:
        return objects
    set_field = JsonFieldWriter(added_field.name).set_field
    return [
        row if is_unchanged(value) else set_field(row, msgspec.json.encode(value))
        for row, value in zip(objects, added_field.values, strict=True)
    ]
