"""Reading and writing CSV and TSV files, including the layouts that spreadsheets save."""

import csv
import io
import itertools
import math
import re
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from ngramd.errors import DataError, InputError
from ngramd.formats.records import base
from ngramd.formats.records.base import (
    CODE_FENCE,
    CODE_FENCE_PROBLEM,
    AddedField,
    RecordFile,
    WriteFunction,
    decode_utf8,
    split_lines,
)
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.formats.records.field_selector import FieldSelector, RecordT
from ngramd.io.text_files import get_display_name

DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;"}
SINGLE_COLUMN_DELIMITER = "\x1f"  # any other delimiter in a one-column table is text
MAX_TITLE_LINES = 30
MAX_CELL_LENGTH = 1 << 26  # bounds the memory that an unclosed quote can take
TOTAL_LABELS = {"Total", "TOTAL", "Totals", "Grand Total", "Grand total", "Sum", "SUM"}
_FIELD_SIZE_LOCK = threading.Lock()
_NUMBER = re.compile(r"\W{0,2}\d[\d\s.,'eE+-]*%?")
_UNIT = re.compile(r"\W?|\(.{1,20}\)|\[.{1,20}\]")


class CsvRow(NamedTuple):
    source: str  # with its line terminator; bytes that are not UTF-8 are surrogate escapes
    cells: list[str]
    problem: str = ""  # why the row is invalid


class CsvFile(RecordFile[RecordT]):
    """A table with a header row. Lines above the header and empty rows are not records."""

    def __init__(
        self,
        chunks: Iterator[bytes],
        selector: FieldSelector[RecordT],
        errors: ErrorLog,
        file_format: str,
        has_byte_order_mark: bool,
    ) -> None:
        super().__init__(selector, errors)
        self.format = file_format
        self._lines = _LineStream(chunks, errors)
        self._preamble = "\ufeff" * has_byte_order_mark
        self._delimiter, self._header = DELIMITERS[file_format][0], CsvRow("", [])
        self._names: list[str] = []
        self._columns: dict[str, int] = {}
        self._find_header()
        self._min_cell_count = max((i + 1 for i, name in enumerate(self._names) if name), default=0)

    def _find_header(self) -> None:
        """Consume lines through the header row, which is the first with all required columns."""
        required = {self._get_column_name(field) for field in self.selector.required_fields}
        title_lines: list[str] = []
        for line in itertools.islice(self._lines, MAX_TITLE_LINES):
            for delimiter in DELIMITERS[self.format]:
                row = self._read_row(line, delimiter)
                if required.issubset(names := list(map(_normalize_name, row.cells))):
                    self._delimiter, self._header, self._names = delimiter, row, names
                    self._preamble += "".join(title_lines)
                    self._map_columns()
                    return
                self._lines.push_back_lines(io.StringIO(row.source, newline="").readlines()[1:])
            title_lines.append(line)
        if "".join(title_lines).strip() or len(title_lines) == MAX_TITLE_LINES:
            raise self._make_header_error(title_lines)

    def _get_column_name(self, field: str) -> str:
        return _normalize_name(self.selector.input_names[field])

    def _map_columns(self) -> None:
        if len(self._names) == 1:
            self._delimiter = SINGLE_COLUMN_DELIMITER
        exact_names = [cell.strip() for cell in self._header.cells]
        for field, name in self.selector.input_names.items():
            names, name = (
                (exact_names, name) if name in exact_names else (self._names, _normalize_name(name))
            )
            if names.count(name) > 1:
                raise DataError(
                    f'{get_display_name(self.errors.path)} has several columns named "{name}". '
                    "Rename all but one."
                )
            if name in names:
                self._columns[field] = names.index(name)

    def _make_header_error(self, lines: list[str]) -> DataError:
        """Return the error for a table that starts with `lines` and lacks a required column."""
        candidates = (line.split(d) for line in lines[:5] for d in DELIMITERS[self.format])
        cells = [cell.strip(' "\r\n') for cell in max(candidates, key=len)]
        names = set(map(_normalize_name, cells))
        required_fields = self.selector.required_fields
        missing = [field for field in required_fields if self._get_column_name(field) not in names]
        try:
            decode_utf8(_encode_source("".join(lines)))
            problem = self.selector.describe_missing_field((missing or required_fields)[0], cells)
            problem += ' A table needs a header row; format="text" reads each line as text.'
        except InputError as error:
            problem = str(error)
        return DataError(f"{get_display_name(self.errors.path)}: {problem}")

    def _read_row(self, line: str, delimiter: str) -> CsvRow:
        """Return the row that starts with `line`, split at `delimiter`; consume its lines."""
        if '"' not in line:
            return CsvRow(line, line.rstrip("\r\n").split(delimiter))
        lines = [line]
        try:
            cells, problem = self._parse_quoted_cells(lines, delimiter), ""
        except csv.Error as error:
            cells = []
            problem = (
                f"the quotes are unbalanced ({error}). Double each quote inside a quoted cell."
            )
        # Spreadsheets quote the cells of TSV, but other programs write quotes as plain characters.
        is_unquoted_tsv = self.format == "tsv" and (
            bool(problem) or (len(lines) > 1 and self._are_complete_rows(lines))
        )
        if not (problem or is_unquoted_tsv):
            return CsvRow("".join(lines), cells)
        self._lines.push_back_lines(lines[1:])
        cells = line.rstrip("\r\n").split(delimiter)
        return CsvRow(line, cells, "" if is_unquoted_tsv else problem)

    def _parse_quoted_cells(self, lines: list[str], delimiter: str) -> list[str]:
        """Return the cells, split at `delimiter`, of the row that starts with `lines`.

        Each continuation line that is consumed is appended to `lines`.
        """

        def parse_cells() -> list[str]:
            source = itertools.chain(lines.copy(), self._lines.capture_lines(lines))
            return next(csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True))

        try:
            return parse_cells()
        except csv.Error as error:
            if "field limit" not in str(error):
                raise
        with _FIELD_SIZE_LOCK:  # the limit belongs to the process, so it is raised only briefly
            previous_limit = csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
            try:
                return parse_cells()
            finally:
                csv.field_size_limit(previous_limit)

    def _are_complete_rows(self, lines: list[str]) -> bool:
        """Return whether each of `lines` has one tab-separated cell per column."""
        return all(line.count("\t") + 1 == len(self._names) > 1 for line in lines)

    def read_rows(self) -> Iterator[Batch[Any]]:
        line_numbers, rows, size = list[int](), list[CsvRow](), 0
        for line_number, row in self._mark_annotation_rows(self._read_data_rows()):
            line_numbers.append(line_number)
            rows.append(row)
            size += len(row.source)
            if size >= base.BATCH_BYTES:
                yield Batch(self.errors, line_numbers, rows)
                line_numbers, rows, size = [], [], 0
        if rows:
            yield Batch(self.errors, line_numbers, rows)

    def _read_data_rows(self) -> Iterator[tuple[int, CsvRow]]:
        """Yield each row with its line number, except empty rows and repetitions of the header."""
        header = self._header.source.strip()
        for line in self._lines:
            line_number = self._lines.line_number
            row = self._read_row(line, self._delimiter)
            # In a single column, a row that equals the header may be a word of a word list.
            is_header = len(self._names) > 1 and row.source.strip("\ufeff \r\n") == header
            if any(map(str.strip, row.cells)) and not is_header:
                yield line_number, row

    def _mark_annotation_rows(
        self, rows: Iterator[tuple[int, CsvRow]]
    ) -> Iterator[tuple[int, CsvRow]]:
        """Yield `rows`, marking a first row of units and a last row of totals as invalid."""
        previous = next(rows, None)
        if previous is None:
            return
        for index, current in enumerate(rows):
            if index == 0 and self._is_unit_row(previous[1].cells, current[1].cells):
                problem = "this row holds units and no record. Delete it."
                previous = previous[0], previous[1]._replace(problem=problem)
            yield previous
            previous = current
        if _is_total_row(previous[1].cells):
            problem = "this row holds totals and no record. Delete it."
            previous = previous[0], previous[1]._replace(problem=problem)
        yield previous

    def _is_unit_row(self, cells: list[str], next_cells: list[str]) -> bool:
        """Return whether `cells` is a row of units for the data row `next_cells`.

        It has no number, only units or blanks in the required columns, and a non-blank cell in a
        column where `next_cells` has a number.
        """
        required_columns = [self._columns[field] for field in self.selector.required_fields]
        return (
            len(cells) == len(next_cells) == len(self._names)
            and all(_UNIT.fullmatch(cells[column].strip()) for column in required_columns)
            and not any(map(_is_number, cells))
            and any(map(_is_number, itertools.compress(next_cells, map(str.strip, cells))))
        )

    def parse_rows(self, rows: Sequence[CsvRow]) -> list[RecordT]:
        return list(map(self._parse_row, rows))

    def _parse_row(self, row: CsvRow) -> RecordT:
        source, cells, problem = row
        if not source.isascii() or "\0" in source:
            decode_utf8(_encode_source(source))
        if source.rstrip() == CODE_FENCE:
            raise InputError(CODE_FENCE_PROBLEM)
        if problem:
            raise InputError(problem)
        if len(cells) < self._min_cell_count or any(map(str.strip, cells[len(self._names) :])):
            raise InputError(
                f"expected {len(self._names)} cells as in the header, got {len(cells)}. Complete "
                f"the row, and quote each cell that contains {self._delimiter!r} or a line break."
            )
        values = {}
        for field, column in self._columns.items():
            if (cell := cells[column].strip()) or field in self.selector.required_fields:
                values[field] = cell
        return self.selector.convert_values(values, strict=False)

    def get_layout(self) -> object:
        return self._delimiter, self._names

    def serialize_rows(
        self, rows: Sequence[CsvRow], indices: Sequence[int], added_field: AddedField | None
    ) -> bytes:
        if added_field is None:
            return _encode_source("".join(rows[index].source for index in indices))
        sources = (
            rows[index].source
            if value is not None and math.isnan(value)
            else self._set_cell(rows[index], added_field.name, "" if value is None else repr(value))
            for index, value in zip(indices, added_field.values, strict=True)
        )
        return _encode_source("".join(sources))

    @contextmanager
    def open_writer(self, stream: IO[bytes], added_name: str | None) -> Iterator[WriteFunction]:
        header = self._header.source
        if header and added_name is not None:
            header = self._set_cell(self._header, added_name, added_name)
        stream.write(_encode_source(self._preamble + header))
        yield stream.write

    def _set_cell(self, row: CsvRow, name: str, value: str) -> str:
        """Return the source of `row` with `value` in the column `name`, which may be a new one."""
        content = row.source.rstrip("\r\n")
        terminator, column_count = row.source[len(content) :], len(self._names)
        delimiter = self._delimiter if column_count > 1 else DELIMITERS[self.format][0]
        cells = (row.cells + [""] * column_count)[:column_count]
        if (name := _normalize_name(name)) in self._names:
            cells[self._names.index(name)] = value
        elif len(row.cells) == column_count > 1:  # the other cells keep their quoting
            return content + _format_row(["", value], delimiter) + terminator
        else:
            cells.append(value)
        return _format_row(cells, delimiter) + terminator


class _LineStream:
    """The decoded lines of a file. Lines that were read ahead can be returned to it."""

    def __init__(self, chunks: Iterator[bytes], errors: ErrorLog) -> None:
        self._batches, self._lines = split_lines(chunks, errors), deque[str]()
        self.line_number = 0  # of the line that was read last

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        if not self._lines:
            lines = next(self._batches).items
            self._lines.extend(line.decode(errors="surrogateescape") for line in lines)
        self.line_number += 1
        return self._lines.popleft()

    def capture_lines(self, lines: list[str]) -> Iterator[str]:
        """Yield the next lines, appending each to `lines`."""
        for line in self:
            lines.append(line)
            yield line

    def push_back_lines(self, lines: Sequence[str]) -> None:
        """Prepend `lines` to the stream, and decrease `line_number` by their count."""
        self._lines.extendleft(reversed(lines))
        self.line_number -= len(lines)


def _normalize_name(name: str) -> str:
    return name.strip().casefold()


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _is_total_row(cells: list[str]) -> bool:
    """Return whether the non-empty `cells` are a label such as "Total" followed by numbers."""
    label, *values = [cell.strip() for cell in cells if cell.strip()]
    return label.rstrip(":") in TOTAL_LABELS and bool(values) and all(map(_is_number, values))


def _format_row(cells: list[str], delimiter: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerow(cells)
    return buffer.getvalue().removesuffix("\r\n")


def _encode_source(source: str) -> bytes:
    return source.encode(errors="surrogateescape")
