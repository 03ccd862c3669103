"""The layout rules: a table's delimiter, header and column types, from its first lines.

A *word table* has words or n-grams, and its header is optional. Any other table holds records,
and its header must have the names that the caller requires.
"""

import itertools
import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ngramd.errors import DataError, NgramdWarning
from ngramd.formats.tables.rows import (
    ASCII_WHITESPACE,
    COUNT_HEADING,
    FIRST_SPACE,
    LAST_SPACE,
    NO_DELIMITER,
    NUMBER,
    QUOTED_CELL,
    SPACE_DELIMITERS,
    TEMPLATE_HEADING,
    TEXT_HEADING,
    Dialect,
    Row,
    split_rows,
)

SAMPLE_LINE_COUNT = 100
MAX_TITLE_ROWS = 30
CSV_DELIMITERS = (";", ",", "|")
COMMENT = re.compile(r"(#|;;;) +[^\d\s].*")
# Also Excel's delimiter hint, and an opening Markdown fence.
_PREAMBLE_LINE = re.compile(rf"{COMMENT.pattern}|;;;|sep=.?|```\w*")
_MISSING_VALUE = re.compile(r"(?i)n/?a|nan|inf|null|none|#.*|\W*")
_HEADING = re.compile(r"[^\W\d]{3}.*|[Ii][Dd]|")  # unlike a number or a pronunciation
_SEPARATE_NUMBER = re.compile(rf"(?<!\S){NUMBER.pattern}(?!\S)")
_LABELLED_NUMBER = re.compile(r".*([^\d\s]:|\S *\|) *\d+\s*")  # as in `ferry: 6` and `ferry|6`


class Layout(NamedTuple):
    dialect: Dialect
    preamble: list[Row]  # the comments and titles, and then the header if there is one
    header: list[str]  # empty if there is none
    text_columns: list[int]
    number_columns: list[int]
    sample: list[Row]  # the first non-empty rows after the preamble

    def find_columns(self, heading: re.Pattern[str]) -> list[int]:
        """Return the indices of the columns whose name matches `heading`."""
        return [column for column, name in enumerate(self.header) if heading.fullmatch(name)]


def detect_layout(
    lines: Sequence[str],
    name: str,
    file_format: str | None = None,
    required_names: Collection[str] | None = None,
    may_have_header: bool = True,
) -> Layout:
    """Return the layout of the file `name`, given its first `lines` with their terminators.

    `file_format` is "csv" or "tsv" if the file is declared as one. `required_names` are the
    case-folded column names of a table of records, and None for a word table. The layout is that
    of most rows, so that an invalid row is reported with its own line number.
    """
    delimiter = _detect_delimiter(lines, file_format, required_names)
    is_strict = delimiter in CSV_DELIMITERS or file_format == "csv"
    dialect = Dialect(delimiter, True, is_strict)
    rows = list(split_rows(lines, dialect))
    start = _count_preamble_rows(rows)
    may_be_generated = required_names is None and delimiter not in SPACE_DELIMITERS
    if not may_have_header:
        header_index = None
    elif may_be_generated and _is_generated_header(rows[start:], file_format):
        header_index = start
    else:
        header_index = _find_header(rows, start, file_format, required_names)
    header = [] if header_index is None else rows[header_index].strip_cells()
    if required_names is not None and len(header) == 1:  # any delimiter in its cells is text
        dialect = Dialect(NO_DELIMITER, True, file_format == "csv")
    elif may_have_header and not (header or is_strict or _are_all_quoted(rows[start:])):
        dialect = dialect._replace(is_quoted=False)  # as in a corpus, a word may be in quotes
    if dialect != (delimiter, True, is_strict, 0):
        rows = list(split_rows(lines, dialect))
    start = start if header_index is None else header_index + 1
    sample = [row for row in rows[start:] if _count_filled_cells(row.cells)]
    dialect = dialect._replace(column_count=len(header) or _find_common_width(sample)[0])
    layout = Layout(dialect, rows[:start], header, [], [], sample)
    layout = _classify_columns(layout, required_names)
    if required_names is None:
        _check_delimiter(layout, name)
    if required_names is None and may_have_header:
        _check_first_row(layout, name)
    return layout


def _detect_delimiter(
    lines: Sequence[str], file_format: str | None, required_names: Collection[str] | None
) -> str:
    """Return the delimiter that makes a header of the first of `lines`, or that splits most."""
    lines = [line for line in lines if line.strip(ASCII_WHITESPACE)]
    lines = [line for line in lines if not _PREAMBLE_LINE.fullmatch(line.strip())] or lines
    delimiters = ["\t", *CSV_DELIMITERS[: 3 if file_format == "csv" else 2]]
    for delimiter in delimiters:
        for row in split_rows(lines[:1], Dialect(delimiter)):
            if len(row.cells) > 1 and _has_known_names(row.strip_cells(), required_names):
                return delimiter
    lines = [_SEPARATE_NUMBER.sub("0", line) for line in lines]  # the comma of 2,700 splits nothing
    rows = {key: list(split_rows(lines, Dialect(key, key != "\t"))) for key in delimiters}
    best = max(delimiters, key=lambda delimiter: _find_common_width(rows[delimiter])[1])
    width, split_count = _find_common_width(rows[best])
    if required_names is not None:
        return best if split_count else NO_DELIMITER
    has_numbers = any(_is_number_column(rows[best], column) for column in range(width))
    is_regular = best == "\t" or has_numbers or split_count == len(rows[best]) > 1
    if split_count and 2 * split_count >= len(rows[best]) and is_regular:
        return best
    number_counts = {
        key: sum(all(row.cells) for row in split_rows(lines, Dialect(key)))
        for key in SPACE_DELIMITERS
    }
    is_indented = all(line.startswith(" ") for line in lines)  # as `uniq -c` aligns its counts
    space = max(SPACE_DELIMITERS[:: -1 if is_indented else 1], key=number_counts.__getitem__)
    if 2 * number_counts[space] > len(lines):
        return space
    has_wide_row = any(_count_filled_cells(row.cells) > 1 for row in rows[best])
    return best if has_wide_row and (best == "\t" or file_format == "csv") else NO_DELIMITER


def _count_preamble_rows(rows: list[Row]) -> int:
    """Return the number of empty rows, comments, `sep=` lines and fences that `rows` start with."""
    for index, row in enumerate(rows):
        has_count = bool(re.search(r"[\t,;]\d+\s*$", row.source))
        is_annotation = _PREAMBLE_LINE.fullmatch(row.source.strip()) and not has_count
        if _count_filled_cells(row.cells) and not is_annotation:
            return index
    return len(rows)


def _find_header(
    rows: list[Row], start: int, file_format: str | None, required_names: Collection[str] | None
) -> int | None:
    """Return the index of the header among `rows`, whose comments end at `start`, or None.

    A header has known names, and either labels a column of numbers or has only titles above it.
    One with unknown names must do both, and belong to a word table.
    """
    candidates: list[tuple[bool, bool, bool, int]] = []  # the minimum is the best
    for index in range(start, min(start + MAX_TITLE_ROWS, len(rows))):
        cells, above = rows[index].strip_cells(), rows[start:index]
        is_named = is_known = _has_known_names(cells, required_names)
        if required_names is not None and (not is_known or _is_numbered(rows[index : index + 2])):
            continue
        labels_numbers = len(cells) > 1 and _labels_number_column(cells, above, rows[index + 1 :])
        follows_titles = not candidates and _are_titles(above, cells)
        if not is_known and any(map(TEXT_HEADING.fullmatch, cells)):
            # In a plain list, "word" is a word.
            is_labelled = any(cells[1:]) or file_format or cells[0].endswith(":")
            is_named = labels_numbers or bool(is_labelled and all(map(_HEADING.fullmatch, cells)))
        if (labels_numbers or follows_titles) if is_named else (labels_numbers and follows_titles):
            candidates.append((not is_known, not is_named, not any(cells[1:]), index))
    if candidates:
        return min(candidates)[-1]
    # NumPy writes its header as a comment.
    if not (0 < start < len(rows) and len(rows[start - 1].cells) == len(rows[start].cells)):
        return None
    return start - 1 if _has_known_names(rows[start - 1].strip_cells(), required_names) else None


def _is_generated_header(rows: list[Row], file_format: str | None) -> bool:
    """Return whether `rows` start with the header that pandas or R writes for unnamed columns.

    That is `0,1` or `,0,1`, or names after an empty cell that is above row numbers.
    """
    if len(rows) < 2:
        return False
    cells, next_cells = rows[0].strip_cells(), rows[1].strip_cells()
    has_index = not cells[0]
    names = cells[has_index:]
    if names == list(map(str, range(len(names)))):
        # In a sorted list, `0,1` is the word 0 with its count, and other numerals follow it.
        return has_index or bool(file_format and not next_cells[0][:1].isdecimal())
    return has_index and all(names) and next_cells[0] in ("0", "1") and _is_numbered(rows[1:3])


def _is_numbered(rows: list[Row]) -> bool:
    """Return whether there are several `rows`, whose first cells are consecutive integers."""
    cells = [row.strip_cells()[0] for row in rows]
    if len(cells) < 2 or not all(re.fullmatch(r"\d{1,18}", cell) for cell in cells):
        return False
    return all(int(second) == int(first) + 1 for first, second in itertools.pairwise(cells))


def _has_known_names(cells: list[str], required_names: Collection[str] | None) -> bool:
    """Return whether `cells` have `required_names`, or name two columns of a word table."""
    if required_names is not None:
        return {cell.casefold() for cell in cells}.issuperset(required_names)
    return any(map(TEXT_HEADING.fullmatch, cells)) and any(
        COUNT_HEADING.fullmatch(cell) or TEMPLATE_HEADING.fullmatch(cell) for cell in cells
    )


def _labels_number_column(cells: list[str], above: list[Row], below: list[Row]) -> bool:
    """Return whether `cells` have no number, and a label where only the rows `below` have them."""
    return not any(map(NUMBER.fullmatch, cells)) and any(
        _is_label(cell)
        and not any(map(NUMBER.fullmatch, _get_column(above, column)))
        and _is_number_column(below, column)
        for column, cell in enumerate(cells)
    )


def _are_titles(rows: list[Row], header: list[str]) -> bool:
    """Return whether none of `rows`, which precede `header`, can be the real header or data."""
    # The first cell is not counted, because pandas leaves the name of its index empty.
    wide_rows = [row for row in rows if _count_filled_cells(row.cells[1:])]
    if not any(header[1:]):  # only an empty row sets a title apart from one column
        has_word = any(row.source.strip().isalpha() and row.source.islower() for row in rows)
        return not rows or not (wide_rows or has_word or _count_filled_cells(rows[-1].cells))
    if wide_rows and any(map(NUMBER.fullmatch, header)):
        return False
    name_count = _count_filled_cells(header[1:])
    return all(_count_filled_cells(row.cells[1:]) < name_count for row in wide_rows)


def _classify_columns(layout: Layout, required_names: Collection[str] | None) -> Layout:
    """Return `layout` with its columns of text and of numbers, by their names or else contents."""
    columns = range(layout.dialect.column_count)
    numbers = [column for column in columns if _is_number_column(layout.sample, column)]
    texts = [key for key in columns if key not in numbers and _get_column(layout.sample, key)]
    if required_names is not None:
        texts = [key for key, name in enumerate(layout.header) if name.casefold() in required_names]
    elif layout.dialect.delimiter in SPACE_DELIMITERS:
        texts = [int(layout.dialect.delimiter == FIRST_SPACE)]
        numbers = [int(layout.dialect.delimiter == LAST_SPACE)]
    else:
        texts = layout.find_columns(TEXT_HEADING) or texts or [0]
        numbers = layout.find_columns(COUNT_HEADING) or numbers
        others = [*texts, *layout.find_columns(TEMPLATE_HEADING)]
        numbers = [column for column in numbers if column not in others]
        if numbers[:1] == [0] and _has_index_column(layout, len(numbers)):
            numbers = numbers[1:]
    return layout._replace(text_columns=texts, number_columns=numbers)


def _has_index_column(layout: Layout, number_column_count: int) -> bool:
    """Return whether the first column is an unnamed index, or row numbers beside other numbers."""
    if layout.header[:1] == [""]:
        return True
    return number_column_count > 1 and len(layout.sample) > 2 and _is_numbered(layout.sample)


def _check_delimiter(layout: Layout, name: str) -> None:
    """Raise DataError if a colon or `|` before each count would be read as part of the word."""
    if layout.dialect.delimiter not in (LAST_SPACE, NO_DELIMITER):
        return
    rows = [row for row in layout.sample if _LABELLED_NUMBER.fullmatch(row.source)]
    if len(rows) > 1 and 3 * len(rows) >= 2 * len(layout.sample):
        raise DataError(
            f"{name}, line {rows[0].line_number}: most lines have a colon or | before a number. "
            "Separate each word from its count by a tab, or put each word in quotes."
        )


def _check_first_row(layout: Layout, name: str) -> None:
    """Raise DataError if the word table `name` starts with a row that may or may not be data.

    Warn if the row that is read as its header may be data.
    """
    if layout.header and _has_uncertain_header(layout):
        header = layout.preamble[-1]
        warnings.warn(
            f"{name}, line {header.line_number}: skipped 1 row, {header.source.strip()[:60]!r}, "
            'as the header. Name the columns "word" and "count", in a row above all words.',
            NgramdWarning,
            stacklevel=2,
        )
    for row in layout.preamble if layout.dialect.delimiter == LAST_SPACE else ():
        if not layout.header and re.fullmatch(r"#[^:]* \d+\s*", row.source):
            raise DataError(
                f"{name}, line {row.line_number} may be a comment or an n-gram with its count. "
                "Delete a comment, or put a tab before the count."
            )
    if len(layout.sample) < 2:
        return
    first_row, column_count = layout.sample[0], layout.dialect.column_count
    cells, location = first_row.strip_cells(column_count), f"{name}, line {first_row.line_number}"
    if layout.header and not layout.find_columns(TEXT_HEADING):
        for column in layout.number_columns[-1:]:
            if _is_label(cells[column]) and cells[layout.text_columns[0]]:
                raise DataError(
                    f"{location}: expected a number in column {column + 1} below the header, got "
                    f"{cells[column][:60]!r}. Correct the row, or keep only one header row."
                )
    elif not layout.header and " " in cells[0] and not any(cells[1:]):
        steps = [b.line_number - a.line_number for a, b in itertools.pairwise(layout.sample)]
        if steps[0] > 1 and 1 in steps:  # an empty row follows it, but not every row
            raise DataError(
                f"{location}: {cells[0][:60]!r} may be a title or a phrase. Start a title with "
                '"# ", or delete the empty line after a phrase.'
            )


def _has_uncertain_header(layout: Layout) -> bool:
    """Return whether the header has no known name, and ends in a lower-case word or a number."""
    if layout.find_columns(TEXT_HEADING) or layout.find_columns(COUNT_HEADING):
        return False
    return all(layout.header) and (layout.header[-1].islower() or layout.header[-1].isdecimal())


def _find_common_width(rows: list[Row]) -> tuple[int, int]:
    """Return the most common cell count above 1 in `rows` and its frequency, or else (1, 0)."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1 and not row.problem)
    return widths.most_common(1)[0] if widths else (1, 0)


def _are_all_quoted(rows: list[Row]) -> bool:
    """Return whether `rows` have only numbers outside of quoted cells."""
    fields = (field for row in rows for field in QUOTED_CELL.sub(" ", row.source).split())
    return all(map(NUMBER.fullmatch, fields))


def _get_column(rows: list[Row], column: int) -> list[str]:
    """Return the non-empty cells of `rows` at the index `column`."""
    cells = (row.cells[column].strip(ASCII_WHITESPACE) for row in rows if column < len(row.cells))
    return list(filter(None, cells))


def _is_number_column(rows: list[Row], column: int) -> bool:
    cells = _get_column(rows, column)
    return bool(cells) and 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) >= len(cells)


def _is_label(cell: str) -> bool:
    return not (re.search(r"\d", cell) or _MISSING_VALUE.fullmatch(cell))


def _count_filled_cells(cells: list[str]) -> int:
    return sum(bool(cell.strip(ASCII_WHITESPACE)) for cell in cells)
