"""Reading and writing the records of CSV and TSV files."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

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
from ngramd.formats.tables.layout import SAMPLE_LINE_COUNT, detect_layout
from ngramd.formats.tables.reader import EMPTY_ROW, REPEATED_HEADER, describe_cell_count, read_rows
from ngramd.formats.tables.rows import NO_DELIMITER, Row
from ngramd.io.text_files import get_display_name

DEFAULT_DELIMITERS = {"csv": ",", "tsv": "\t"}


class CsvFile(RecordFile[RecordT]):
    """A table with a header. Bytes that are not UTF-8 are surrogate escapes in its rows."""

    def __init__(
        self,
        chunks: Iterator[bytes],
        selector: FieldSelector[RecordT],
        errors: ErrorLog,
        file_format: str,
        has_byte_order_mark: bool,
    ) -> None:
        super().__init__(selector, errors)
        self.format, self._name = file_format, get_display_name(errors.path)
        self._byte_order_mark = "\ufeff" * has_byte_order_mark
        lines = (
            line.decode(errors="surrogateescape")
            for batch in split_lines(chunks, errors)
            for line in batch.items
        )
        head = list(itertools.islice(lines, SAMPLE_LINE_COUNT))
        self._lines = itertools.chain(head, lines)
        names = [selector.input_names[field].strip() for field in selector.required_fields]
        self._layout = detect_layout(head, self._name, file_format, set(map(str.casefold, names)))
        if not self._layout.header and (self._layout.sample or len(head) == SAMPLE_LINE_COUNT):
            raise self._make_header_error("".join(head))
        columns = {field: self._find_column(name) for field, name in selector.input_names.items()}
        self._columns = {field: column for field, column in columns.items() if column is not None}
        named_columns = (index for index, name in enumerate(self._layout.header) if name)
        self._min_cell_count = max(named_columns, default=-1) + 1

    def _find_column(self, name: str) -> int | None:
        """Return the index of the column `name`, preferring the same letter case, or None."""
        names, name = self._layout.header, name.strip()
        if name not in names:
            names, name = list(map(str.casefold, names)), name.casefold()
        if names.count(name) > 1:
            raise DataError(f'{self._name} has several columns named "{name}". Rename all but one.')
        return names.index(name) if name in names else None

    def _make_header_error(self, head: str) -> DataError:
        """Return the error for a table that starts with `head` and lacks a required column."""
        rows = (row.strip_cells() for row in self._layout.sample[:5])
        cells = max(rows, key=lambda cells: sum(map(bool, cells[1:])), default=[])
        names, fields = set(map(str.casefold, cells)), self.selector.required_fields
        missing = [key for key in fields if self.selector.input_names[key].casefold() not in names]
        try:
            decode_utf8(_encode_source(head))
            problem = self.selector.describe_missing_field((missing or fields)[0], cells)
            problem += (
                " A table needs a header row with no other full row above it; "
                'format="text" reads each line as text.'
            )
        except InputError as error:
            problem = str(error)
        return DataError(f"{self._name}: {problem}")

    def read_rows(self) -> Iterator[Batch[Any]]:
        rows, size = list[Row](), 0
        for row in read_rows(self._lines, self._layout):
            rows.append(row)
            size += len(row.source)
            if size >= base.BATCH_BYTES:
                yield self._make_batch(rows)
                rows, size = [], 0
        if rows:
            yield self._make_batch(rows)

    def select_records(self, rows: Batch[Any]) -> Batch[Any]:
        records = [row for row in rows.items if row.problem not in (EMPTY_ROW, REPEATED_HEADER)]
        return rows if len(records) == len(rows.items) else self._make_batch(records)

    def _make_batch(self, rows: list[Row]) -> Batch[Row]:
        return Batch(self.errors, [row.line_number for row in rows], rows)

    def parse_rows(self, rows: Sequence[Row]) -> list[RecordT]:
        return list(map(self._parse_row, rows))

    def parse_fields(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        # A column without a name of its own is named after its index.
        header = self._layout.header
        names = [
            name if name and name not in header[:index] else f"{name or 'Unnamed'}.{index}"
            for index, name in enumerate(header)
        ]
        records = (zip(names, header, row.cells, strict=False) for row in rows)
        return [{key: cell for key, name, cell in record if name or cell} for record in records]

    def _parse_row(self, row: Row) -> RecordT:
        source, cells, problem = row.source, row.cells, row.problem
        if not source.isascii() or "\0" in source:
            decode_utf8(_encode_source(source))
        if problem or len(cells) < self._min_cell_count:
            raise InputError(problem or describe_cell_count(row, self._layout))
        values = {}
        for field, column in self._columns.items():
            if (cell := cells[column].strip()) or field in self.selector.required_fields:
                values[field] = cell
        return self.selector.convert_values(values, strict=False)

    def get_layout(self) -> object:
        return self._layout.dialect.delimiter, list(map(str.casefold, self._layout.header))

    def serialize_rows(
        self, rows: Sequence[Row], indices: Sequence[int], added_field: AddedField | None
    ) -> bytes:
        sources = [rows[index].source for index in indices]
        if added_field is not None:
            column = self._find_column(added_field.name)
            for position, (index, value) in enumerate(
                zip(indices, added_field.values, strict=True)
            ):
                if (row := rows[index]).problem == REPEATED_HEADER:
                    sources[position] = self._format_header(row, added_field.name)
                elif not (is_unchanged(value) or row.source.isspace()):
                    cell = "" if value is None else str(value)
                    sources[position] = self._set_cell(row, column, cell)
        return _encode_source("".join(sources))

    @contextmanager
    def open_writer(self, stream: IO[bytes], added_name: str | None) -> Iterator[WriteFunction]:
        sources = [row.source for row in self._layout.preamble]
        if self._layout.header and added_name is not None:
            sources[-1] = self._format_header(self._layout.preamble[-1], added_name)
        stream.write(_encode_source(self._byte_order_mark + "".join(sources)))
        yield stream.write

    def _format_header(self, row: Row, added_name: str) -> str:
        """Return the source of the header `row`, extended by `added_name` unless it has that."""
        is_new = self._find_column(added_name) is None
        return self._set_cell(row, None, added_name) if is_new else row.source

    def _set_cell(self, row: Row, column: int | None, value: str) -> str:
        """Return the source of `row` with `value` at `column`, or in a new column if it is None."""
        content = row.source.rstrip("\r\n")
        terminator, column_count = row.source[len(content) :], len(self._layout.header)
        if (delimiter := self._layout.dialect.delimiter) == NO_DELIMITER:
            delimiter = DEFAULT_DELIMITERS[self.format]
        cells = (row.cells + [""] * column_count)[:column_count]
        if column is not None:
            cells[column] = value
        elif len(row.cells) == column_count > 1:  # the other cells keep their quoting
            return content + _format_row(["", value], delimiter) + terminator
        else:
            cells.append(value)
        return _format_row(cells, delimiter) + terminator


def _format_row(cells: list[str], delimiter: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerow(cells)
    return buffer.getvalue().removesuffix("\r\n")


def _encode_source(source: str) -> bytes:
    return source.encode(errors="surrogateescape")
