"""Splitting lines into rows of cells, and the types of cell that the layout rules distinguish."""

import csv
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from ngramd.common.locking import ForkSafeLock

# Delimiters for `the cat 27`, for `27 the cat` as `uniq -c` writes it, and for a single column.
LAST_SPACE, FIRST_SPACE, NO_DELIMITER = "last space", "first space", "\x1f"
SPACE_DELIMITERS = (LAST_SPACE, FIRST_SPACE)
ASCII_WHITESPACE = " \t\r\n"
MAX_CELL_LENGTH = 1 << 26  # bounds the memory that an unclosed quote can take

NUMBER = re.compile(r"[-+$€£]?\d+(?:[.,'\u00a0\u202f]\d+)*\.?(?:[eE][-+]?\d+)?%?")
TEXT_HEADING = re.compile(r"(?i)(new[ _])?(word|token|term|phrase|text|(n-?|uni|bi|tri)?gram)s?:?")
COUNT_HEADING = re.compile(r"(?i)(count|freq|frequenc(y|ie)|occurrence)s?")
TEMPLATE_HEADING = re.compile(r"(?i)template|like|(existing|similar)([ _]\w+)?")
QUOTED_CELL = re.compile(r'"(?=\S)(?:[^"]|"")*"')
_EMPTY_LINE_COUNT = re.compile(r" *\d+ \r?\n?")  # as `uniq -c` counts the empty lines of its input
_FIELD_SIZE_LOCK = ForkSafeLock()


class Dialect(NamedTuple):
    delimiter: str
    is_quoted: bool = True  # whether quotes enclose cells; otherwise they are text
    is_strict: bool = True  # whether quotes that enclose no cell make a row invalid
    column_count: int = 0


class Row(Struct, gc=False):
    line_number: int  # of its first line
    source: str  # with its line terminator
    cells: list[str]  # with their surrounding whitespace
    problem: str = ""  # why it is not a row of data

    def strip_cells(self, column_count: int = 0) -> list[str]:
        """Return the cells without surrounding whitespace, padded with "" to `column_count`."""
        cells = [cell.strip(ASCII_WHITESPACE) for cell in self.cells]
        return cells if len(cells) >= column_count else cells + [""] * (column_count - len(cells))


def split_rows(lines: Iterable[str], dialect: Dialect, line_number: int = 1) -> Iterator[Row]:
    """Yield the rows of `lines`, which have their terminators and start at `line_number`."""
    delimiter, is_quoted, is_strict, column_count = dialect
    lines, unread_lines = iter(lines), deque[str]()

    def read_continuation(row_lines: list[str]) -> Iterator[str]:
        yield from row_lines.copy()
        while line := unread_lines.popleft() if unread_lines else next(lines, ""):
            row_lines.append(line)
            yield line

    def parse_cells(row_lines: list[str]) -> list[str]:
        source = read_continuation(row_lines)
        return next(csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True))

    def parse_quoted_row(row_lines: list[str]) -> Row:
        try:
            cells = parse_cells(row_lines)
        except csv.Error as error:
            if "field limit" not in str(error):
                raise
            with _FIELD_SIZE_LOCK:  # the limit belongs to the process, so it is raised only briefly
                limit = csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
                try:
                    cells = parse_cells(row_lines)
                finally:
                    csv.field_size_limit(limit)
        return Row(line_number, "".join(row_lines), cells)

    while line := unread_lines.popleft() if unread_lines else next(lines, ""):
        problem = ""
        if delimiter in SPACE_DELIMITERS:
            yield Row(line_number, line, _split_at_space(line, dialect))
            line_number += 1
            continue
        if is_quoted and '"' in line:
            row_lines = [line]
            try:
                row = parse_quoted_row(row_lines)
            except csv.Error as error:
                problem = _describe_quote_error(error, row_lines)
            # Spreadsheets quote the cells of TSV, but other programs write quotes as text.
            if not problem and (is_strict or not _are_separate_rows(row_lines, column_count)):
                yield row
                line_number += len(row_lines)
                continue
            unread_lines.extendleft(reversed(row_lines[1:]))
        yield Row(line_number, line, line.rstrip("\r\n").split(delimiter), problem * is_strict)
        line_number += 1


def parse_number(cell: str, has_decimal_point: bool = False) -> float:
    """Return the value of `cell`, with any thousands separators or decimal comma, or NaN.

    7.730 is 7730 unless `has_decimal_point` is true.
    """
    if not (cell.isdecimal() or (has_decimal_point and "," not in cell)):
        if re.fullmatch(r"[1-9]\d{0,2}([,.'\s]\d{3})+", cell):
            cell = re.sub(r"\D", "", cell)
        cell = cell.replace(",", "" if "." in cell else ".")
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _describe_quote_error(error: csv.Error, lines: list[str]) -> str:
    reason = str(error).replace(f"'{NO_DELIMITER}'", "the end of the line")
    problem = f"the quotes are unbalanced ({reason}). Double each quote in a quoted cell."
    if '\\"' in lines[-1]:
        problem += " A backslash escapes no quote: in Spark, set the option escape to '\"'."
    return problem


def _are_separate_rows(lines: list[str], column_count: int) -> bool:
    """Return whether there are several `lines`, each of `column_count` tab-separated cells."""
    return len(lines) > 1 and all(line.count("\t") + 1 == column_count > 1 for line in lines)


def _split_at_space(line: str, dialect: Dialect) -> list[str]:
    """Return the text and the number of `line`, in their order. The number is "" if it has none."""
    is_last = dialect.delimiter == LAST_SPACE
    if not is_last and _EMPTY_LINE_COUNT.fullmatch(line):
        return ["", ""]
    line = line.strip(ASCII_WHITESPACE).replace("\t", " ")
    text, _, number = line.rpartition(" ") if is_last else line.partition(" ")[::-1]
    is_split = NUMBER.fullmatch(number) or (
        COUNT_HEADING.fullmatch(number) and TEXT_HEADING.fullmatch(text.strip())
    )
    if not (text and is_split):
        text, number = line, ""
    if dialect.is_quoted and QUOTED_CELL.fullmatch(text := text.strip(" ")):
        text = text[1:-1].replace('""', '"')
    return [text, number] if is_last else [number, text]
