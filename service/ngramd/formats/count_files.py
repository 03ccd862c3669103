"""Finding count files and their layouts, and splitting them into chunks of lines.

The layouts are `n-gram<TAB>count` as SRILM and Web 1T write it, Google Books Ngrams, and tables.
"""

import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ngramd.errors import DataError
from ngramd.formats.count_escapes import EscapeDetector
from ngramd.formats.records.detection import get_table_format
from ngramd.formats.tables.layout import SAMPLE_LINE_COUNT, Layout, detect_layout
from ngramd.formats.tables.reader import TOTAL_LABEL, read_word_rows
from ngramd.formats.tables.rows import LAST_SPACE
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
LAST_LINE_TOTAL = re.compile(rf"\n{TOTAL_LABEL.pattern}[ \t]+\S*\s*\Z".encode())


class CountChunk(NamedTuple):
    """Complete lines of one file, each an n-gram and then its count."""

    file_name: str
    line_numbers: Sequence[int]  # in the file, by line of `text`
    text: bytes
    fields_per_year: int  # in Google Books; the second field is the count
    is_escaped: bool  # whether its backslashes are the escapes of `ngramd count`


def read_counts(sources: Iterable[Source]) -> Iterator[CountChunk]:
    """Yield the chunks of `sources`, which are lines and the paths of files or directories."""
    lines, paths = [], []
    for source in sources:
        if isinstance(source, str):
            lines.append(source.removesuffix("\n"))
        else:
            paths.append(Path(source))
    escape_evidence: dict[bool, str] = {}
    for path in select_count_files(paths):
        name, blocks = get_display_name(path), read_blocks(path, BLOCK_CHARACTERS)
        if _is_web_1t_file(path):  # words and a count, with literal backslashes
            yield from (_make_chunk(name, *block, 0, False) for block in blocks)
        else:
            yield from _read_chunks(name, blocks, get_table_format(path), escape_evidence)
    blocks = iter([(1, to_utf8("\n".join(lines), "corpus"))])
    yield from _read_chunks("The counts", blocks, None, escape_evidence)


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


def _read_chunks(
    name: str,
    blocks: Iterator[tuple[int, bytes]],
    file_format: str | None,
    escape_evidence: dict[bool, str],
) -> Iterator[CountChunk]:
    """Yield the chunks of the file `name`, given `blocks` of (first line number, text).

    Lines of words and a count are passed on as they are, for the parser's kernel to check.
    `escape_evidence` is the `file_names` of EscapeDetector.
    """
    if (first_block := next(blocks, None)) is None:
        return
    blocks, head = itertools.chain([first_block], blocks), first_block[1]
    escapes = EscapeDetector(name, head, escape_evidence)
    if escapes.has_signature:  # so no row is a header or a total, and U+FEFF is part of a word
        yield from (_make_chunk(name, *block, 0, escapes.is_escaped(block[1])) for block in blocks)
        return
    blocks = ((line_number, _remove_byte_order_marks(text)) for line_number, text in blocks)
    sample = _split_lines(b"\n".join(head.split(b"\n", SAMPLE_LINE_COUNT)[:SAMPLE_LINE_COUNT]))
    if fields_per_year := _detect_fields_per_year(sample):
        yield from (_make_chunk(name, *block, fields_per_year, False) for block in blocks)
        return
    layout = detect_layout(sample, name, file_format)
    if layout.number_columns and not _is_word_count_table(layout):
        lines = itertools.chain.from_iterable(_split_lines(text) for _, text in blocks)
        yield from _convert_table(lines, layout, name, 1, None if layout.header else escapes)
        return
    for line_number, text in blocks:
        if layout.number_columns and LAST_LINE_TOTAL.search(text[-1000:]):
            if (next_block := next(blocks, None)) is None:
                yield from _convert_table(_split_lines(text), layout, name, line_number, escapes)
                return
            text += next_block[1]
        yield _make_chunk(name, line_number, text, 0, escapes.is_escaped(text))


def _make_chunk(
    name: str, line_number: int, text: bytes, fields_per_year: int, is_escaped: bool
) -> CountChunk:
    line_numbers = range(line_number, line_number + len(text) + 1)
    return CountChunk(name, line_numbers, text, fields_per_year, is_escaped)


def _remove_byte_order_marks(text: bytes) -> bytes:
    """Return `text` without the marks that concatenated files have at the start of a line."""
    if BYTE_ORDER_MARK[:1] not in text:  # a single byte is found much faster
        return text
    return text.removeprefix(BYTE_ORDER_MARK).replace(b"\n" + BYTE_ORDER_MARK, b"\n")


def _split_lines(text: bytes) -> list[str]:
    return io.StringIO(text.decode(), newline="\n").readlines()


def _detect_fields_per_year(lines: list[str]) -> int:
    """Return the number of fields for each year if most `lines` are of Google Books, or else 0."""
    lines = [line.strip() for line in lines if line.strip()]
    for pattern, field_count in GOOGLE_BOOKS_LAYOUTS:
        if 2 * sum(bool(pattern.fullmatch(line)) for line in lines) > len(lines):
            return field_count
    return 0


def _is_word_count_table(layout: Layout) -> bool:
    """Return whether the rows of `layout` are words and a count, with nothing above them."""
    return (
        layout.dialect.delimiter in ("\t", LAST_SPACE)
        and not (layout.dialect.is_quoted or any(row.source.strip() for row in layout.preamble))
        and layout.text_columns == list(range(layout.number_columns[0]))
    )


def _convert_table(
    lines: Iterable[str],
    layout: Layout,
    name: str,
    first_line_number: int,
    escapes: EscapeDetector | None,
) -> Iterator[CountChunk]:
    """Yield the rows of `lines`, a table with `layout`, as chunks of `n-gram<TAB>count`.

    `lines` start at `first_line_number`. Without `escapes`, backslashes are text.
    """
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
    rows, number_column = (
        read_word_rows(lines, layout, name, first_line_number),
        layout.number_columns[0],
    )
    while batch := list(itertools.islice(rows, ROWS_PER_CHUNK)):
        converted = []
        for _, cells in batch:
            ngram = " ".join(cells[columns[0] : columns[-1] + 1])
            count = cells[number_column]
            if not count.isdecimal():  # it must stay one field, for the parser to reject
                count = re.sub(r"\s", "_", count) or "?"
            converted.append(ngram.replace("\t", " ").replace("\n", " ") + "\t" + count)
        text = "\n".join(converted).encode()
        is_escaped = escapes is not None and escapes.is_escaped(text)
        yield CountChunk(name, [line_number for line_number, _ in batch], text, 0, is_escaped)
