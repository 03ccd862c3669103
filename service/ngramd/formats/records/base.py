"""The interface that each record format implements, and line splitting, which most of them use."""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, Generic, NamedTuple

from ngramd.errors import DataError, InputError
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.formats.records.field_selector import FieldSelector, RecordT
from ngramd.io.text_files import describe_encoding_error, get_display_name

# Large enough to amortize a library call, small enough for its arrays to stay in the CPU cache.
BATCH_BYTES = 1 << 18
WriteFunction = Callable[[Any], object]


class AddedField(NamedTuple):
    """A field to store in the records that are written, with one value per record."""

    name: str  # a column, or a dotted path in a format that nests
    values: Sequence[float | str | None]  # NaN for a row that is written unchanged


def is_unchanged(value: float | str | None) -> bool:
    """Return whether `value`, an item of `AddedField.values`, leaves its row unchanged."""
    return isinstance(value, float) and math.isnan(value)


class RecordFile(ABC, Generic[RecordT]):
    """One input file, read once.

    A row is a record as stored. Reading rows is sequential; `parse_rows` and `serialize_rows`
    may run in other threads.
    """

    format: str

    def __init__(self, selector: FieldSelector[RecordT], errors: ErrorLog) -> None:
        self.selector, self.errors = selector, errors

    @abstractmethod
    def read_rows(self) -> Iterator[Batch[Any]]:
        """Yield the rows of the file in non-empty batches of about BATCH_BYTES."""

    def select_records(self, rows: Batch[Any]) -> Batch[Any]:
        """Return `rows` without those that hold no data, such as the empty rows of a table."""
        return rows

    @abstractmethod
    def parse_rows(self, rows: Sequence[Any]) -> Sequence[Any]:
        """Return the record of each of `rows`. Raise InputError if any is invalid."""

    def parse_fields(self, rows: Sequence[Any]) -> list[dict[str, Any]]:
        """Return all the fields of each of the valid `rows`, as values that JSON can encode."""
        return [{"text": text} for text in self.parse_rows(rows)]

    @abstractmethod
    def serialize_rows(
        self, rows: Sequence[Any], indices: Sequence[int], added_field: AddedField | None
    ) -> Any:
        """Return the `rows` at `indices`, serialized for the function from `open_writer`.

        They are unchanged except for `added_field`.
        """

    def get_layout(self) -> object:
        """Return a value that is equal for files whose rows can be written to one output."""
        return self.format

    def check_same_layout(self, other: "RecordFile[Any]", remedy: str) -> None:
        """Raise DataError, with `remedy`, unless the rows of `other` can share an output."""
        if other.get_layout() != self.get_layout():
            names = [get_display_name(file.errors.path) for file in (self, other)]
            raise DataError(
                f"{names[0]} and {names[1]} differ in format or columns, so their records cannot "
                f"share one output. {remedy}"
            )

    @contextmanager
    def open_writer(self, stream: IO[bytes], added_name: str | None) -> Iterator[WriteFunction]:
        """Yield a function that writes a result of `serialize_rows` to `stream`.

        `added_name` is the name of the added field, if there is one.
        """
        yield stream.write


def split_lines(chunks: Iterable[bytes], errors: ErrorLog) -> Iterator[Batch[bytes]]:
    """Yield the lines in `chunks`, with their terminators, in batches that use `errors`.

    A terminator is LF, CRLF or CR. LF is appended to an unterminated last line.
    """
    line_number, pending = 1, list[bytes]()
    for chunk in chunks:
        # A CR at the end of a chunk may be the first half of a CRLF.
        last_lf = chunk.rfind(b"\n")
        end = max(last_lf, chunk.rfind(b"\r", last_lf + 1, -1)) + 1
        if not end:
            pending.append(chunk)
            continue
        lines = _split_block(b"".join([*pending, memoryview(chunk)[:end]]))
        pending = [chunk[end:]]
        yield Batch(errors, range(line_number, line_number + len(lines)), lines)
        line_number += len(lines)
    if block := b"".join(pending):
        lines = _split_block(block if block.endswith(b"\r") else block + b"\n")
        yield Batch(errors, range(line_number, line_number + len(lines)), lines)


def _split_block(block: bytes) -> list[bytes]:
    # `readlines` scans with memchr, several times as fast as `splitlines`, but only for LF.
    return block.splitlines(keepends=True) if b"\r" in block else io.BytesIO(block).readlines()


def decode_utf8(data: bytes) -> str:
    """Return `data` as text. Raise InputError if it is not UTF-8 or contains NUL."""
    if b"\0" in data:
        raise InputError(describe_encoding_error(has_nul=True))
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise InputError(describe_encoding_error(has_nul=False)) from error
