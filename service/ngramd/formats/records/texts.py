"""Reading the text of a corpus or an evaluation set from files of any record format."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ngramd.errors import InputError
from ngramd.formats.records import base
from ngramd.formats.records.batch import Batch
from ngramd.formats.records.detection import check_plain_text, get_suffix_format, resolve_format
from ngramd.formats.records.reader import DEFAULT_OPTIONS, read_text_records
from ngramd.io.text_files import Source, expand_paths, read_chunks
from ngramd.schema.records import RecordOptions, TextRecord


@dataclass(frozen=True)
class RecordSource(os.PathLike[str]):
    """The path of a file or directory, with the options for reading it."""

    path: Path
    options: RecordOptions

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    def from_path(cls, path: os.PathLike[str]) -> "RecordSource":
        """Return `path` if it is a RecordSource, else `path` with the default options."""
        return path if isinstance(path, cls) else cls(Path(path), DEFAULT_OPTIONS)


def attach_options(
    sources: Source | Iterable[Source], options: RecordOptions, corpus: object = None
) -> Iterable[Source]:
    """Return `sources` with each path wrapped in a RecordSource that has `options`.

    If `sources` is one string, it is a path. Lines and existing RecordSources are unchanged.

    For held-out text, pass the `corpus` argument that `options.format` was chosen for: the format
    is not applied to a file whose extension specifies another format than that of `corpus`.
    """
    if isinstance(sources, str | os.PathLike):
        sources = [Path(sources)]
    corpus_paths = [corpus] if isinstance(corpus, str | os.PathLike) else []
    if isinstance(corpus, list | tuple):
        corpus_paths = [source for source in corpus if isinstance(source, os.PathLike)]
    corpus_formats = {None, *(get_suffix_format(Path(path)) for path in corpus_paths)}

    def wrap_path(source: Source) -> Source:
        if not isinstance(source, os.PathLike) or isinstance(source, RecordSource):
            return source
        if corpus is None or get_suffix_format(Path(source)) in corpus_formats:
            return RecordSource(Path(source), options)
        return RecordSource(Path(source), msgspec.structs.replace(options, format=None))

    return list(map(wrap_path, sources)) if isinstance(sources, list) else map(wrap_path, sources)


def read_corpus_chunks(path: os.PathLike[str], size: int) -> Iterator[str]:
    """Yield the text of the file or directory `path`, at most `size` characters at a time.

    Lines end in LF. A blank line follows each file, and each record of a structured file.
    """
    options = RecordSource.from_path(path).options
    for file in expand_paths([Path(path)]):
        if resolve_format(file, options) == "text" and options.on_error == "fail":
            # A line of plain text may be larger than memory, so it is not read as a record.
            for index, chunk in enumerate(read_chunks(file, size)):
                if index == 0:
                    check_plain_text(chunk, file, options)
                yield chunk
        else:
            for batch in read_text_records([file], options):
                text = _join_texts(batch)
                yield from (text[start : start + size] for start in range(0, len(text), size))
        yield "\n\n"


def _join_texts(batch: Batch[Any]) -> str:
    if isinstance(batch.items[0], str):
        return "\n".join(batch.items) + "\n"
    text = "".join([record.text + "\n\n" for record in batch.items]).replace("\0", " ")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_evaluation_batches(
    paths: Iterable[Path],
    options: RecordOptions,
    prose: bool,
    record_type: type[TextRecord] = TextRecord,
) -> Iterator[Batch[Any]]:
    """Yield the batches of `read_text_records(paths, options, record_type)`, for evaluation.

    If `prose` is true, plain text is grouped into paragraphs, because a line of hard-wrapped prose
    is not a sentence.
    """
    for path in expand_paths(paths):
        batches = read_text_records([path], options, record_type)
        is_wrapped = prose and resolve_format(path, options) == "text"
        yield from _group_paragraph_batches(batches) if is_wrapped else batches


def read_evaluation_texts(sources: Iterable[Source], prose: bool) -> Iterator[str]:
    """Yield the texts of `sources`, which are lines and paths.

    If `prose` is true, lines and plain text files are grouped into paragraphs.
    """
    from ngramd.tokenization.sentences import group_paragraphs

    for is_line, group in itertools.groupby(sources, lambda source: isinstance(source, str)):
        sources_in_group: Iterator[Any] = group
        if is_line and prose:
            yield from (paragraph for _, paragraph in group_paragraphs(sources_in_group))
        elif is_line:
            yield from sources_in_group
        else:
            for path in sources_in_group:
                yield from _read_file_texts(path, prose)


def _read_file_texts(path: object, prose: bool) -> Iterator[str]:
    if not isinstance(path, os.PathLike):
        message = f"heldout must yield strings or paths, got {type(path).__name__}."
        raise InputError(message, "heldout")
    source = RecordSource.from_path(path)
    for batch in read_evaluation_batches([source.path], source.options, prose):
        yield from map(get_text, batch.items)


def get_text(record: str | TextRecord) -> str:
    """Return `record` if it is a string, else `record.text`."""
    return record if isinstance(record, str) else record.text


def _group_paragraph_batches(batches: Iterator[Batch[str]]) -> Iterator[Batch[str]]:
    """Yield the paragraphs of `batches`, which hold the lines of one file."""
    from ngramd.tokenization.sentences import group_paragraphs

    if (first_batch := next(batches, None)) is None:
        return
    line_numbers, paragraphs, size = list[int](), list[str](), 0
    lines = _fill_skipped_lines(itertools.chain([first_batch], batches))
    for line_number, paragraph in group_paragraphs(lines):
        line_numbers.append(line_number)
        paragraphs.append(paragraph)
        size += len(paragraph)
        if size >= base.BATCH_BYTES:
            yield Batch(first_batch.errors, line_numbers, paragraphs)
            line_numbers, paragraphs, size = [], [], 0
    if paragraphs:
        yield Batch(first_batch.errors, line_numbers, paragraphs)
    first_batch.errors.warn_if_skipped()  # the last batch is scored after the file is closed


def _fill_skipped_lines(batches: Iterable[Batch[str]]) -> Iterator[str]:
    """Yield the lines of `batches`, with "" for each line number missing before a batch."""
    line_count = 0
    for batch in batches:
        yield from itertools.repeat("", batch.line_numbers[0] - 1 - line_count)
        yield from batch.items
        line_count = batch.line_numbers[-1]
