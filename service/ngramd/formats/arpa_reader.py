"""Reading ARPA files, including the deviations from the format that toolkits produce."""

import itertools
import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ngramd.common.arrays import Int32Array, UInt8Array
from ngramd.common.parallel import Workers
from ngramd.errors import DataError, NgramdWarning
from ngramd.formats.arpa_entries import (
    INVALID_NUMBER,
    POSITIVE_LOG_PROB,
    Entries,
    gather_ids,
    parse_entries,
)
from ngramd.formats.ngram_stream import Ngrams, NgramStream
from ngramd.formats.unigrams import build_unigrams
from ngramd.io.format_detection import TOKENIZER_COMMENT, describe_foreign_format, read_head
from ngramd.io.text_files import STANDARD_INPUT, get_display_name, read_blocks
from ngramd.schema.training import MAX_ORDER
from ngramd.tokenization.config import TokenizerConfig
from ngramd.vocabulary.hash_table import NOT_FOUND
from ngramd.vocabulary.scanner import pad_buffer
from ngramd.vocabulary.vocabulary import UNK

BLOCK_CHARACTERS = 1 << 20
TITLE = re.compile(rb"[ \t]*\\(data\\|end\\|\d{1,9}-grams:)[ \t]*$", re.MULTILINE | re.IGNORECASE)
COUNT = re.compile(rb"\s*ngram\s+(\d{1,9})\s*=\s*(\d{1,18})\s*", re.IGNORECASE)
PREAMBLE, DATA, END = b"", b"data\\", b"end\\"
UNKNOWN_WORDS = (b"<unk>", b"<UNK>")
# lmplz gives `<s>` the log probability 0, unless it has added the backoff to it.
COLLAPSED_UNIGRAMS = re.compile(
    rb"\n-\d\.\d{4,}\t<unk>\t0\n-\d\.\d{4,}\t<s>\t0\n-\d[\d.]*\t</s>\t0\n"
)
COLLAPSED_VALUES = (
    '"lmplz --collapse_values" adds backoffs to probabilities, which makes them invalid. Run '
    "lmplz again without that option"
)


class _Chunk(NamedTuple):
    """Complete lines of one section."""

    title: bytes
    line_number: int
    text: bytes


def read_arpa(path: Path, workers: Workers) -> NgramStream:
    """Return the entries of the ARPA file `path`. Orders above the first are read lazily."""
    return _ArpaReader(path, workers).read_stream()


class _ArpaReader:
    def __init__(self, path: Path, workers: Workers) -> None:
        self.path, self.name, self.workers = path, get_display_name(path), workers
        self.last_line_number = 0

    def read_stream(self) -> NgramStream:
        if self.path != STANDARD_INPUT and self.path.is_file():
            self._check_format(read_head(self.path))
        sections = itertools.groupby(self._read_chunks(), key=lambda chunk: chunk.title)
        tokenizer_config = None
        for title, chunks in sections:
            if title == DATA:
                self.counts = self._read_counts(chunks)
                break
            if title == PREAMBLE:
                tokenizer_config = self._read_preamble(chunks)
        else:
            raise DataError(
                f"{self.name} has no \\data\\ line, so it is neither ARPA nor a model that ngramd "
                'reads. To make a model of text, use "ngramd train".'
            )
        entries = self._read_sections(sections)
        unigrams = next(entries)
        return NgramStream(self.vocabulary, self.counts, unigrams, entries, tokenizer_config)

    def _check_format(self, head: bytes) -> None:
        if message := describe_foreign_format(self.name, head):
            raise DataError(message)

    def _read_chunks(self) -> Iterator[_Chunk]:
        """Yield the text between section titles, at least one possibly empty chunk per title."""
        title = PREAMBLE
        for line_number, block in read_blocks(self.path, BLOCK_CHARACTERS):
            start = 0
            for match in _find_titles(block):
                yield _Chunk(title, line_number, block[start : match.start()])
                line_number += block.count(b"\n", start, match.end())
                title, start = match[1].lower(), match.end()
            last_chunk = _Chunk(title, line_number, block[start:])
            yield last_chunk
        if title != PREAMBLE:
            self.last_line_number = last_chunk.line_number + last_chunk.text.rstrip().count(b"\n")

    def _read_preamble(self, chunks: Iterator[_Chunk]) -> TokenizerConfig | None:
        """Return the tokenizer config that `write_arpa` stored in `chunks`, or None."""
        comments = []
        for chunk in chunks:
            if chunk.line_number == 1:  # a pipe has not been checked yet
                self._check_format(chunk.text)
            comments += re.findall(TOKENIZER_COMMENT + rb"(\S*)", chunk.text)
        if not comments:
            return None
        try:
            return msgspec.json.decode(b"".join(comments), type=TokenizerConfig)
        except msgspec.DecodeError as error:
            raise DataError(
                f"{self.name} has an invalid tokenizer comment ({error}). Export the file again, "
                f'or delete the lines that start with "{TOKENIZER_COMMENT.decode().strip()}".'
            ) from error

    def _read_counts(self, chunks: Iterator[_Chunk]) -> list[int]:
        counts: list[int] = []
        for chunk in chunks:
            for line_number, line in enumerate(chunk.text.split(b"\n"), chunk.line_number):
                if line.strip():
                    match = COUNT.fullmatch(line)
                    if not match or int(match[1]) != len(counts) + 1:
                        problem = (
                            f'expected "ngram {len(counts) + 1}=COUNT", got {_quote_bytes(line)}'
                        )
                        raise self._make_line_error(line_number, problem)
                    counts.append(int(match[2]))
        if not counts or not counts[0]:
            raise DataError(f"{self.name} lists no 1-grams. Export or copy it again.")
        if len(counts) > MAX_ORDER:
            raise DataError(f"{self.name} has order {len(counts)}; the maximum is {MAX_ORDER}.")
        return counts

    def _read_sections(
        self, sections: Iterator[tuple[bytes, Iterator[_Chunk]]]
    ) -> Iterator[Ngrams]:
        """Yield the 1-grams of `sections` as one item, then the higher orders in chunks."""
        title, chunks = next(sections, (None, iter(())))
        for order in range(1, len(self.counts) + 1):
            if title != b"%d-grams:" % order:
                if title not in (None, END):
                    problem = f"expected the title \\{order}-grams:"
                    raise self._make_line_error(next(chunks).line_number, problem)
                chunks = iter(())
            if order == 1:
                unigrams, entry_count = self._read_unigrams(chunks)
                yield unigrams
            else:
                entry_count, parse = 0, partial(self._parse_ngrams, order=order)
                for ngrams in self.workers.map(parse, chunks, f"Reading {order}-grams"):
                    entry_count += len(ngrams.ids)
                    yield ngrams
            if title != END:
                title, chunks = next(sections, (None, iter(())))
            self._check_count(order, entry_count, is_end_of_file=title is None)
        if title not in (None, END):
            problem = "the header lists no such section"
            raise self._make_line_error(next(chunks).line_number, problem)

    def _read_unigrams(self, chunks: Iterator[_Chunk]) -> tuple[Ngrams, int]:
        """Set `self.vocabulary` from `chunks`; return their 1-grams and their entry count."""
        words, parts = list[bytes](), list[Ngrams]()
        for chunk in chunks:
            if not words and len(self.counts) > 1 and COLLAPSED_UNIGRAMS.match(chunk.text):
                raise DataError(f"{self.name} has collapsed values: {COLLAPSED_VALUES}.")
            entries = self._parse_entries(chunk, 1)[1]
            starts, ends = entries.word_spans[entries.span_indices[:, 0]].T.tolist()
            words += [chunk.text[start:end] for start, end in zip(starts, ends, strict=True)]
            parts.append(Ngrams(np.empty((0, 1), np.int32), entries.log_probs, entries.backoffs))
        _, log_probs, backoffs = Ngrams.from_parts(parts, 1)
        entry_count = len(words)
        unknown_indices = [index for index, word in enumerate(words) if word in UNKNOWN_WORDS]
        superseded_indices = []
        if len({words[index] for index in unknown_indices}) > 1:
            message = (
                f"{self.name} has both <unk> and <UNK>. As in KenLM, they are merged into one "
                "unknown word, with the n-grams of both and the later 1-gram."
            )
            warnings.warn(message, NgramdWarning, stacklevel=2)
            superseded_indices = unknown_indices[:-1]
        for index in unknown_indices:
            words[index] = UNKNOWN_WORDS[0]
        for index in reversed(superseded_indices):
            del words[index]
        log_probs, backoffs = np.delete([log_probs, backoffs], superseded_indices, axis=1)
        self.vocabulary, unigrams = build_unigrams(words, log_probs, backoffs, self.name)
        self.has_unknown_word = bool(unknown_indices)
        return unigrams, entry_count

    def _parse_ngrams(self, chunk: _Chunk, order: int) -> Ngrams:
        text, entries = self._parse_entries(chunk, order)
        ids: Int32Array = self.vocabulary.find_spans(text, entries.word_spans)
        for index in np.flatnonzero(ids == NOT_FOUND).tolist():
            start, end = entries.word_spans[index]
            if not (self.has_unknown_word and chunk.text[start:end] in UNKNOWN_WORDS):
                problem = f"the word {_quote_bytes(chunk.text[start:end])} is not among the 1-grams"
                raise self._make_entry_error(chunk, start, problem)
            ids[index] = UNK
        return Ngrams(gather_ids(ids, entries.span_indices), entries.log_probs, entries.backoffs)

    def _parse_entries(self, chunk: _Chunk, order: int) -> tuple[UInt8Array, Entries]:
        """Return the padded text of `chunk` and its `order`-gram entries, or raise DataError."""
        text = pad_buffer(chunk.text)
        entries = parse_entries(text, order)
        if not entries.error_code:
            return text, entries
        field = _quote_bytes(
            re.split(rb"[ \t\n]", chunk.text[entries.error_offset :], maxsplit=1)[0]
        )
        if entries.error_code == INVALID_NUMBER:
            problem = f"expected a number such as -1.25, got {field}"
        elif entries.error_code == POSITIVE_LOG_PROB:
            problem = f"{field} is above 0, so it is not the log10 of a probability"
            if not entries.backoffs.any():
                problem += ' (as in the output of "lmplz --collapse_values")'
        else:
            problem = f"expected a log probability, {order} word(s) and an optional backoff"
        raise self._make_entry_error(chunk, entries.error_offset, problem)

    def _check_count(self, order: int, entry_count: int, is_end_of_file: bool) -> None:
        expected = self.counts[order - 1]
        if entry_count != expected:
            problem = (
                f"the header lists {expected} {order}-grams but the section holds {entry_count}"
            )
            if is_end_of_file and entry_count < expected:
                raise self._make_truncation_error(self.last_line_number, problem)
            raise DataError(f"{self.name}: {problem}. Export it again, or correct the header.")

    def _make_entry_error(self, chunk: _Chunk, offset: int, problem: str) -> DataError:
        line_number = chunk.line_number + chunk.text.count(b"\n", 0, offset)
        if b"\n" not in chunk.text[offset:]:
            return self._make_truncation_error(line_number, "it ends in the middle of an entry")
        return self._make_line_error(line_number, problem)

    def _make_truncation_error(self, line_number: int, problem: str) -> DataError:
        return DataError(
            f"{self.name}, line {line_number}: the file is incomplete; {problem}. Copy it again."
        )

    def _make_line_error(self, line_number: int, problem: str) -> DataError:
        return DataError(
            f"{self.name}, line {line_number}: {problem}. Correct it, or export the file again."
        )


def _find_titles(block: bytes) -> Iterator[re.Match[bytes]]:
    """Yield the section titles in `block`. Searching for backslashes is faster than the pattern."""
    line_end = 0
    while (offset := block.find(b"\\", line_end)) >= 0:
        if match := TITLE.match(block, block.rfind(b"\n", 0, offset) + 1):
            yield match
        line_end = block.find(b"\n", offset) + 1 or len(block)


def _quote_bytes(text: bytes) -> str:
    return repr(text[:60].decode(errors="ignore"))
