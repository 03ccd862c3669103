"""Finding count files and their layouts, and splitting them into chunks of lines.

The layouts are `n-gram<TAB>count` as SRILM and Web 1T write it, Google Books Ngrams, and tables.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ngramd.errors import DataError
from ngramd.formats.word_table import (
    LAST_SPACE,
    SAMPLE_LINE_COUNT,
    TableLayout,
    detect_table,
    read_table,
)
from ngramd.io.text_files import Source, expand_paths, get_display_name, read_blocks
from ngramd.tokenization.unicode import to_utf8

BLOCK_CHARACTERS = 1 << 21
ROWS_PER_CHUNK = 1 << 16
BYTE_ORDER_MARK = "\ufeff".encode()
# The lines of Google Books' three versions, with the number of fields for each year.
GOOGLE_BOOKS_LAYOUTS = [
    (re.compile(r"[^\t]+(\t\d{4},\d+,\d+)+"), 3),
    (re.compile(r"[^\t]+\t\d{4}(\t\d+){2}"), 3),
    (re.compile(r"[^\t]+\t\d{4}(\t\d+){3}"), 4),
]
WEB_1T_DIRECTORY = re.compile(r"\dgms")
WEB_1T_COUNT_FILE = re.compile(r"\dgm-\d+")
# Index and total files of Web 1T and Google Books, and the documentation of a distribution.
INDEX_FILE = re.compile(r"\dgm\.idx|(googlebooks-.*)?total_?counts.*")
DOCUMENTATION_FILE = re.compile(r"(readme|license|index)(\.(txt|md|html?))?", re.IGNORECASE)
WORD_POSITION_HEADING = re.compile(r"(w|word|token)[ _]?\d", re.IGNORECASE)
LAST_LINE_TOTAL = re.compile(rb"\n(Grand )?(Total|Sum)[^\n]*\s*\Z", re.IGNORECASE)


class CountChunk(NamedTuple):
    """Complete lines of one file, each an n-gram and then its count."""

    file_name: str
    line_numbers: Sequence[int]  # in the file, by line of `text`
    text: bytes
    fields_per_year: int = 0  # in Google Books; the second field is the count
    is_escaped: bool = True  # false for the corpora that are known to have literal backslashes


def read_counts(sources: Iterable[Source]) -> Iterator[CountChunk]:
    """Yield the chunks of `sources`, which are lines and the paths of files or directories."""
    lines, paths = [], []
    for source in sources:
        if isinstance(source, str):
            lines.append(source.removesuffix("\n"))
        else:
            paths.append(Path(source))
    for path in select_count_files(paths):
        is_escaped = not _is_web_1t_file(path)
        for chunk in _read_chunks(get_display_name(path), read_blocks(path, BLOCK_CHARACTERS)):
            yield chunk if is_escaped else chunk._replace(is_escaped=False)
    yield from _read_chunks("The counts", iter([(1, to_utf8("\n".join(lines), "corpus"))]))


def select_count_files(paths: list[Path]) -> list[Path]:
    """Return the files at or below `paths`, except indices, documentation and duplicates.

    Web 1T lists its 1-grams twice, in `vocab` and `vocab_cs`, with their sum in `total`.
    """
    files = expand_paths(paths)
    if len(files) == 1:
        return files
    explicit_paths = set(paths)
    names = {(file.parent, _get_base_name(file)) for file in files}
    selected, web_1t_names = [], set()
    for file in files:
        name = _get_base_name(file)
        has_unigrams = bool({(file.parent, "vocab"), (file.parent, "vocab_cs")} & names)
        is_documentation = DOCUMENTATION_FILE.fullmatch(name) and file not in explicit_paths
        if INDEX_FILE.fullmatch(name) or is_documentation or (name == "total" and has_unigrams):
            continue
        if _is_web_1t_file(file) or name in ("vocab", "vocab_cs"):
            key = file.parent, name.removesuffix("_cs")
            if key in web_1t_names:  # or the same file, once compressed and once not
                continue
            web_1t_names.add(key)
        selected.append(file)
    return selected


def _get_base_name(path: Path) -> str:
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", path.name)


def _is_web_1t_file(path: Path) -> bool:
    in_directory = WEB_1T_DIRECTORY.fullmatch(path.parent.name)
    return bool(in_directory or WEB_1T_COUNT_FILE.fullmatch(_get_base_name(path)))


def _read_chunks(name: str, blocks: Iterator[tuple[int, bytes]]) -> Iterator[CountChunk]:
    """Yield the chunks of the file `name`, given `blocks` of (first line number, text)."""
    # Concatenated files keep their byte-order marks.
    blocks = ((line_number, text.replace(BYTE_ORDER_MARK, b"")) for line_number, text in blocks)
    first_blocks = list(itertools.islice(blocks, 2))
    if not first_blocks:
        return
    head = first_blocks[0][1]
    sample = [line.decode() for line in head.split(b"\n", SAMPLE_LINE_COUNT)[:SAMPLE_LINE_COUNT]]
    blocks = itertools.chain(first_blocks, blocks)
    fields_per_year = _detect_fields_per_year(sample)
    layout = None if fields_per_year else detect_table(sample, name)
    may_have_total = len(first_blocks) == 1 and LAST_LINE_TOTAL.search(head[-1000:])
    if (
        layout
        and layout.number_columns
        and (may_have_total or not _is_word_count_table(layout, sample))
    ):
        lines = (line for _, text in blocks for line in _split_lines(text))
        yield from _convert_table(lines, layout, name)
        return
    for line_number, text in blocks:
        line_numbers = range(line_number, line_number + len(text) + 1)
        yield CountChunk(name, line_numbers, text, fields_per_year, not fields_per_year)


def _split_lines(text: bytes) -> list[str]:
    return text.decode().removesuffix("\n").split("\n")


def _detect_fields_per_year(lines: list[str]) -> int:
    """Return the number of fields for each year if most `lines` are of Google Books, or else 0."""
    lines = [line.strip() for line in lines if line.strip()]
    for pattern, field_count in GOOGLE_BOOKS_LAYOUTS:
        if 2 * sum(bool(pattern.fullmatch(line)) for line in lines) > len(lines):
            return field_count
    return 0


def _is_word_count_table(layout: TableLayout, lines: list[str]) -> bool:
    """Return whether `layout` and the first `lines` are words and a count, without a header."""
    return (
        layout.delimiter in ("\t", LAST_SPACE)
        and not (layout.is_quoted or "".join(lines[: layout.first_line_number - 1]).strip())
        and layout.text_columns == list(range(layout.number_columns[0]))
    )


def _convert_table(lines: Iterable[str], layout: TableLayout, name: str) -> Iterator[CountChunk]:
    """Yield the rows of `lines`, a table with `layout`, as chunks of `n-gram<TAB>count`."""
    if len(layout.number_columns) > 1:
        raise DataError(
            f"{name} has {len(layout.number_columns)} columns of numbers. Add a header row that "
            'names one of them "count".'
        )
    columns = layout.text_columns
    is_word_per_column = columns[-1] - columns[0] == len(columns) - 1 and all(
        WORD_POSITION_HEADING.fullmatch(heading) for heading in layout.header[columns[0] :][:1]
    )
    if len(columns) > 1 and not is_word_per_column:
        raise DataError(
            f"{name} has {len(columns)} columns of text. Add a header row that names one of them "
            '"ngram", or that names them "word1", "word2" and so on.'
        )
    rows = read_table(lines, layout, name)
    while batch := list(itertools.islice(rows, ROWS_PER_CHUNK)):
        # A count that is empty or has spaces must stay one field, for the parser to reject.
        converted = (
            " ".join(row.texts).replace("\t", " ") + "\t" + (re.sub(r"\s", "_", row.number) or "?")
            for row in batch
        )
        yield CountChunk(name, [row.line_number for row in batch], "\n".join(converted).encode())
