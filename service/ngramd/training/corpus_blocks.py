"""Reading a corpus in chunks of bounded size, and encoding each chunk as a block of ids."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array
from ngramd.errors import DataError, InputError
from ngramd.formats.records.texts import read_corpus_chunks
from ngramd.io.text_files import Source
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.encoder import encode_corpus_text
from ngramd.tokenization.sentences import segment_stream
from ngramd.tokenization.unicode import BYTE_ORDER_MARK, to_utf8
from ngramd.vocabulary.vocabulary import FIRST_WORD

BLOCK_CHARACTERS = 1 << 21
CHARACTERS_PER_WORD = 8  # a chunk is shorter by this factor if each character is a token
OVERLAP_CHARACTERS = 256  # on each side of a split inside a line, whose tokens it must not change
MAX_UNSPLIT_CHARACTERS = 1 << 23


class TextChunk(NamedTuple):
    """Complete lines, or a part of a long line that overlaps the previous part."""

    text: str
    overlap_id_count: int = 0  # the number of first ids that the previous chunk already has
    ends_mid_sentence: bool = False


class Block(NamedTuple):
    """A chunk of text as ids in a local vocabulary, so that blocks are encoded independently."""

    words: bytes  # one per line, by id
    frequencies: Int64Array
    ids: Int32Array  # sentences from `<s>` to `</s>`; a long one continues in the next block


def read_corpus(sources: Iterable[Source], tokenizer: Tokenizer) -> Iterator[TextChunk]:
    """Yield `sources` in chunks, whose concatenated blocks do not depend on the chunk size."""
    size = BLOCK_CHARACTERS // (CHARACTERS_PER_WORD if tokenizer.counts_spaces else 1)
    # Concatenated files have a byte order mark at the start of each.
    parts = (part.replace(BYTE_ORDER_MARK, "") for part in _read_sources(sources, size))
    buffered, buffered_size, overlap_id_count = list[str](), 0, 0
    for part in segment_stream(parts) if tokenizer.prose else parts:
        buffered.append(part)
        buffered_size += len(part)
        if buffered_size < size:
            continue
        text = "".join(buffered)
        if end := text.rfind("\n") + 1:
            yield TextChunk(text[:end], overlap_id_count)
            text, overlap_id_count = text[end:], 0
        elif split := _find_split(text, tokenizer):
            yield TextChunk(text[: split[0]], overlap_id_count, ends_mid_sentence=True)
            text, overlap_id_count = text[split[0] - OVERLAP_CHARACTERS :], split[1]
        buffered, buffered_size = [text], 0
    yield TextChunk("".join(buffered), overlap_id_count)


def encode_block(chunk: TextChunk, tokenizer: Tokenizer) -> Block | None:
    """Return `chunk` encoded by `tokenizer`, without its overlap, or None if no id remains."""
    vocabulary, ids = encode_corpus_text(chunk.text, tokenizer)
    ids = ids[chunk.overlap_id_count : len(ids) - chunk.ends_mid_sentence]
    if not len(ids):
        return None
    frequencies = np.bincount(ids, minlength=len(vocabulary))
    if not frequencies[FIRST_WORD:].all():
        is_used = (frequencies > 0) | (np.arange(len(frequencies)) < FIRST_WORD)
        vocabulary, frequencies = (
            vocabulary.select_words(np.flatnonzero(is_used)),
            frequencies[is_used],
        )
        ids = (np.cumsum(is_used, dtype=np.int32) - np.int32(1))[ids]
    return Block(vocabulary.serialize_words(), frequencies, ids)


def _read_sources(sources: Iterable[Source], size: int) -> Iterator[str]:
    """Yield the text of `sources` in parts of up to `size` characters.

    A blank line separates files.
    """
    lines, character_count = list[str](), 0
    for source in sources:
        if isinstance(source, str):
            lines.append(source.removesuffix("\n"))
            character_count += len(source) + 1
            if character_count >= size:
                yield from _slice_lines(lines, size)
                lines, character_count = [], 0
        elif isinstance(source, os.PathLike):
            yield from _slice_lines([*lines, ""], size)
            lines, character_count = [], 0
            yield from read_corpus_chunks(source, size)
        else:
            message = f"corpus must contain strings or paths, got {type(source).__name__}."
            raise InputError(message, "corpus")
    yield from _slice_lines(lines, size)


def _slice_lines(lines: list[str], size: int) -> Iterator[str]:
    """Yield the joined `lines` in validated parts of up to `size` characters."""
    text = "\n".join(lines)
    for start in range(0, len(text), size):
        part = text[start : start + size].replace("\0", " ")
        to_utf8(part, "corpus")
        yield part
    yield "\n" * bool(lines)


def _find_split(line: str, tokenizer: Tokenizer) -> tuple[int, int] | None:
    """Return an offset near the end of `line` that changes no token, and its overlap in ids.

    Each offset is tested by running `tokenizer` around it. If none passes, return None, or raise
    DataError if `line` is longer than MAX_UNSPLIT_CHARACTERS.
    """
    last = len(line) - OVERLAP_CHARACTERS
    for offset in (line.rfind(" ", 0, last), *range(last, last - OVERLAP_CHARACTERS, -1)):
        if offset >= 2 * OVERLAP_CHARACTERS:
            start = offset - OVERLAP_CHARACTERS
            before = _tokenize_text(line[start:offset], tokenizer)[:-1]
            around = _tokenize_text(line[start : offset + OVERLAP_CHARACTERS], tokenizer)
            if before and before == around[: len(before)]:
                return offset, len(before)
    if len(line) > MAX_UNSPLIT_CHARACTERS:
        raise DataError(
            f"A line of the corpus has more than {MAX_UNSPLIT_CHARACTERS:,} characters without a "
            "token boundary. For text without spaces, use the tokenizer characters or bytes."
        )
    return None


def _tokenize_text(text: str, tokenizer: Tokenizer) -> list[str]:
    vocabulary, ids = encode_corpus_text(text, tokenizer)
    return vocabulary.get_words(ids.tolist())
