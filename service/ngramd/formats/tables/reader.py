"""Reading the rows of a table, each either data or marked with the reason why it is not."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator

from ngramd.errors import DataError, NgramdWarning
from ngramd.formats.tables.layout import COMMENT, Layout
from ngramd.formats.tables.rows import (
    ASCII_WHITESPACE,
    NUMBER,
    Row,
    parse_number,
    split_rows,
)

# Values of `Row.problem`. The first two are no errors: such rows hold no data that could be lost.
EMPTY_ROW = "this row is empty."
REPEATED_HEADER = "this row repeats the header."
UNITS_ROW = "this row holds units and no record. Delete it."
TOTAL_ROW = "this row holds totals and no record. Delete it or, if it is a record, move it up."
CODE_FENCE = "```"
CODE_FENCE_ROW = "this line is a Markdown code fence. Delete it."
_SKIPPED_ROWS = {EMPTY_ROW, REPEATED_HEADER, CODE_FENCE_ROW}
TOTAL_LABEL = re.compile(r"(?=[A-Z])(?i:(grand )?totals?|sum|summe|gesamt):?")
# With fewer rows or a lower sum, the count of a real word "Total" may equal the sum by chance.
MIN_SUMMED_ROWS, MIN_SUM = 3, 20
_TOTAL_START = re.compile(rf"\W*{TOTAL_LABEL.pattern}\W+(\d|$)")
_UNIT = re.compile(r"\W?|\(.{1,20}\)|\[.{1,20}\]")


def read_rows(lines: Iterable[str], layout: Layout, first_line_number: int = 1) -> Iterator[Row]:
    """Yield every row after the preamble of `lines`, a table with `layout`.

    `lines` have their terminators, and start at `first_line_number`.
    """
    preamble_end = layout.preamble[-1].line_number if layout.preamble else 0
    rows = split_rows(lines, layout.dialect, first_line_number)
    column_count = layout.dialect.column_count
    # In a single column, a row that equals the header may be a word.
    header = layout.preamble[-1].source.strip() if len(layout.header) > 1 else None
    is_fenced = any(row.source.startswith(CODE_FENCE) for row in layout.preamble)
    is_first, held_rows = True, list[Row]()  # a possible total row, and the empty rows after it
    for row in rows:
        if row.line_number <= preamble_end:
            continue
        source, cells, problem = row.source, row.cells, row.problem
        if not "".join(cells).strip(ASCII_WHITESPACE) and (column_count > 1 or '"' not in source):
            problem = EMPTY_ROW
        elif header and source.strip("\ufeff \t\r\n") == header:
            problem = REPEATED_HEADER
        elif is_fenced and source.rstrip() == CODE_FENCE:
            problem = CODE_FENCE_ROW
        else:
            if held_rows:
                yield from held_rows
                held_rows.clear()
            if len(cells) > column_count and "".join(cells[column_count:]).strip():
                problem = problem or describe_cell_count(row, layout)
            elif is_first and _is_units_row(row, layout):
                problem = UNITS_ROW
            elif column_count > 1 and not problem and _TOTAL_START.match(source):
                held_rows.append(row)
                continue
            is_first = False
        row.problem = problem
        if held_rows:
            held_rows.append(row)
        else:
            yield row
    if held_rows and _is_total_row(held_rows[0], layout):
        held_rows[0].problem = TOTAL_ROW
    yield from held_rows


def read_word_rows(
    lines: Iterable[str], layout: Layout, name: str, first_line_number: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and stripped cells of each row of data in the word table `name`.

    The arguments are those of `read_rows`. A row that may be data, and cannot be read as such,
    raises DataError. A row of totals is skipped with a warning.
    """
    text_columns, column_count = layout.text_columns, layout.dialect.column_count
    number_column = layout.number_columns[0] if layout.number_columns else None
    row_count, number_sum = 0, 0.0
    for row in read_rows(lines, layout, first_line_number):
        cells, problem = row.strip_cells(column_count), row.problem
        if text_columns[0] and len(row.cells) == 1 and not NUMBER.fullmatch(cells[0]):
            cells[0], cells[text_columns[0]] = "", cells[0]  # a word that was typed on its own
        number = "" if number_column is None else cells[number_column]
        has_text = cells[text_columns[0]] or any(cells[column] for column in text_columns)
        if row.source[0] in "#;" and COMMENT.match(row.source) and not NUMBER.fullmatch(number):
            continue
        if problem in _SKIPPED_ROWS or (problem == UNITS_ROW and not has_text):
            continue
        if problem == TOTAL_ROW:
            is_sum = math.isclose(parse_number(number), number_sum)
            label = next(filter(None, cells))
            if is_sum and row_count >= MIN_SUMMED_ROWS and abs(number_sum) >= MIN_SUM:
                warnings.warn(
                    f"{name}, line {row.line_number}: skipped 1 row, {label!r}, as the sum of the "
                    f"{row_count:,} rows above it. If it is a word, move it up.",
                    NgramdWarning,
                    stacklevel=2,
                )
                continue
            problem = (
                f"{label!r} looks like a total row. Delete it or, if it is a word, move it up."
            )
        elif not (problem or has_text):
            problem = (
                f"expected a word in {'its' if text_columns[0] else 'the first'} column, got an "
                "empty cell. Fill it in, or delete the row."
            )
        if problem:
            raise DataError(f"{name}, line {row.line_number}: {problem}")
        row_count += 1
        if number and math.isfinite(value := parse_number(number)):
            number_sum += value
        yield row.line_number, cells


def describe_cell_count(row: Row, layout: Layout) -> str:
    """Return the problem of a `row` that has more or fewer cells than `layout` has columns."""
    delimiter = layout.dialect.delimiter
    return (
        f"expected {layout.dialect.column_count} cells as in "
        f"{'the header' if layout.header else 'most rows'}, got {len(row.cells)}. Complete the "
        f"row, and quote each cell that contains {delimiter!r} or a line break."
    )


def _is_units_row(row: Row, layout: Layout) -> bool:
    """Return whether `row` has no number, no text but units, and a label over numbers."""
    cells = row.strip_cells(layout.dialect.column_count)
    return (
        bool(layout.header)
        and all(_UNIT.fullmatch(cells[column]) for column in layout.text_columns)
        and not any(map(NUMBER.fullmatch, cells))
        and any(cells[column] for column in layout.number_columns)
    )


def _is_total_row(row: Row, layout: Layout) -> bool:
    """Return whether `row` is a label such as "Total" with numbers that can be sums.

    A label in a column of text is data if one of its numbers is exceeded in the first rows.
    """
    cells = row.strip_cells(layout.dialect.column_count)
    label, *numbers = filter(None, cells)
    if not (TOTAL_LABEL.fullmatch(label) and all(map(NUMBER.fullmatch, numbers))):
        return False
    if cells.index(label) not in layout.text_columns:
        return bool(numbers)
    other_rows = [other.strip_cells(len(cells)) for other in layout.sample if other != row]
    return bool(layout.number_columns and other_rows) and not any(
        abs(parse_number(cells[column])) <= abs(parse_number(other_cells[column]))
        for column in layout.number_columns
        for other_cells in other_rows
    )
