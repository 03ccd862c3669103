"""The strings of a KenLM binary's words: stored in the file, or matched by their hashes."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ngramd.common.arrays import Array, Int64Array, UInt8Array
from ngramd.errors import DataError, InputError, NgramdWarning
from ngramd.formats.kenlm_binary.binary_file import BinaryFile
from ngramd.formats.kenlm_binary.deepspeech import is_scorer, read_dictionary
from ngramd.formats.kenlm_binary.key_search import to_signed
from ngramd.formats.word_list import read_words
from ngramd.io.text_files import expand_paths, read_blocks
from ngramd.jit import kernel
from ngramd.jit.intrinsics import shift_right, wrapping_multiply
from ngramd.jit.pointers import get_pointer, load64
from ngramd.tokenization.unicode import to_utf8
from ngramd.vocabulary.scanner import pad_buffer, split_text

WordSource = Path | Iterable[str] | None

MURMUR_MULTIPLIER, MURMUR_SHIFT = to_signed(0xC6A4A7935BD1E995), 47
BLOCK_BYTES = 1 << 20
MAX_LIST_BYTES = 1 << 26  # a larger file is a corpus, and is only split at whitespace
UNKNOWN_WORD = b"<unk>"


def read_word_strings(
    file: BinaryFile, offset: int, word_hashes: Array, vocabulary: WordSource
) -> list[bytes]:
    """Return the string of each of `word_hashes`, of which the first denotes `<unk>`.

    The strings are at `offset` of `file`. If it has none, they are searched for in `vocabulary`
    and in the dictionary of a scorer.
    """
    if not file.has_word_strings or is_scorer(file, offset):
        return _match_words(file, offset, word_hashes, vocabulary)
    if vocabulary is not None:
        message = f"{file.path} contains its words, so the vocabulary is not needed."
        warnings.warn(message, NgramdWarning, stacklevel=2)
    return _read_stored_words(file, offset, word_hashes)


def _read_stored_words(file: BinaryFile, offset: int, word_hashes: Array) -> list[bytes]:
    blocks, string_count = [], 0
    while string_count < len(word_hashes):  # each string ends in NUL; other data may follow
        file.check_size(offset + 1)
        blocks.append(file.read_bytes(offset, min(BLOCK_BYTES, file.size - offset)))
        string_count, offset = string_count + blocks[-1].count(b"\0"), offset + len(blocks[-1])
    words = b"".join(blocks).split(b"\0", len(word_hashes))[:-1]
    text = b" ".join(words)
    hashes = _hash_text(text)[1]
    file.check_invariant(
        words[0] == UNKNOWN_WORD
        and np.array_equal(hashes[1:], word_hashes[1:])
        and all(words)
        and not re.search(rb"[ \t\r\n]", b"".join(words)),
        "its word strings do not match their hashes",
    )
    try:
        text.decode()
    except UnicodeDecodeError as error:
        word = words[text.count(b" ", 0, error.start)]
        raise DataError(
            f"{file.path} has words that are not UTF-8, such as {word[:60]!r}. Convert the ARPA "
            'file that it was built from with "iconv -t utf-8", and use that.'
        ) from error
    return words


def _match_words(
    file: BinaryFile, offset: int, word_hashes: Array, vocabulary: WordSource
) -> list[bytes]:
    file.check_invariant(len(word_hashes) > 1, "it has no words")
    hashes, hash_indices = np.unique(word_hashes[1:], return_inverse=True)
    words, is_missing = [b""] * len(hashes), np.ones(len(hashes), bool)
    for text in _read_candidates(file, offset, vocabulary):
        spans, candidate_hashes = _hash_text(text)
        indices = hashes.searchsorted(candidate_hashes).clip(max=len(hashes) - 1)
        is_new = (hashes[indices] == candidate_hashes) & is_missing[indices]
        for index, (start, end) in zip(indices[is_new], spans[is_new].tolist(), strict=True):
            words[index] = text[start:end]
        is_missing[indices[is_new]] = False
        if not is_missing.any():
            break
    if missing_count := int(is_missing.sum()):
        raise _make_missing_words_error(file, offset, vocabulary, missing_count, len(hashes))
    return [UNKNOWN_WORD, *(words[index] for index in hash_indices.tolist())]


def _read_candidates(file: BinaryFile, offset: int, vocabulary: WordSource) -> Iterator[bytes]:
    """Yield texts whose whitespace-separated fields may be words of `file`.

    The sources are `vocabulary` and then the dictionary of the scorer at `offset`, if any.
    """
    yield b"<s> </s>"
    lines: list[str] = []
    if isinstance(vocabulary, Path):
        blocks, size = list[bytes](), 0
        for path in expand_paths([vocabulary]):
            for _, block in read_blocks(path, BLOCK_BYTES):
                yield block
                size += len(block)
                blocks = [*blocks, block] if size <= MAX_LIST_BYTES else []
        lines = b"".join(blocks).decode().split("\n")
    elif vocabulary is not None:
        lines = [line.rstrip("\r\n") for line in vocabulary]
        yield to_utf8("\n".join(lines), "vocabulary")
    with suppress(DataError):  # a table or JSON; anything else has been split at whitespace
        yield "\n".join(read_words(lines)).encode()
    if is_scorer(file, offset):
        alphabet = [line.removeprefix("\\") or line for line in lines if line[:1] not in ("", "#")]
        if alphabet:
            yield _join_valid_words(read_dictionary(file, offset, alphabet))
        yield _join_valid_words(read_dictionary(file, offset, []))


def _join_valid_words(words: Iterable[bytes]) -> bytes:
    return b"\n".join(words).decode(errors="ignore").encode()


def _make_missing_words_error(
    file: BinaryFile, offset: int, vocabulary: WordSource, missing_count: int, word_count: int
) -> InputError:
    if vocabulary is not None:
        problem = f"vocabulary lacks {missing_count:,} of the {word_count:,} words of {file.path}"
    elif is_scorer(file, offset):
        problem = (
            f"{file.path} stores only hashes of its words, and {missing_count:,} of the "
            f"{word_count:,} are not in its dictionary as the English alphabet spells it"
        )
    else:
        problem = f'{file.path} was built with "build_binary -v", so it has no word strings'
    alternative = "the scorer's alphabet.txt, " if is_scorer(file, offset) else ""
    return InputError(
        f'{problem}. Set vocabulary="FILE" to {alternative}the complete word list of the model, '
        "or its training text.",
        "vocabulary",
    )


def _hash_text(text: bytes) -> tuple[Int64Array, Array]:
    """Return the span and the hash of each whitespace-separated field of `text`."""
    padded = pad_buffer(text)
    spans = split_text(padded)[0]
    return spans, _hash_words(padded, spans).view(np.uint64)


@kernel
def _hash_words(text: UInt8Array, spans: Int64Array) -> Int64Array:
    """Return MurmurHash64A, with seed 0, of each of `spans` of the padded `text`."""
    hashes = np.empty(len(spans), np.int64)
    for index in range(len(spans)):
        word, length = get_pointer(text) + spans[index, 0], spans[index, 1] - spans[index, 0]
        state, tail_length = wrapping_multiply(length, MURMUR_MULTIPLIER), length & 7
        for offset in range(0, length - tail_length, 8):
            block = wrapping_multiply(load64(word + offset), MURMUR_MULTIPLIER)
            block = wrapping_multiply(block ^ shift_right(block, MURMUR_SHIFT), MURMUR_MULTIPLIER)
            state = wrapping_multiply(state ^ block, MURMUR_MULTIPLIER)
        if tail_length:
            tail = load64(word + length - tail_length) & ((1 << 8 * tail_length) - 1)
            state = wrapping_multiply(state ^ tail, MURMUR_MULTIPLIER)
        state = wrapping_multiply(state ^ shift_right(state, MURMUR_SHIFT), MURMUR_MULTIPLIER)
        hashes[index] = state ^ shift_right(state, MURMUR_SHIFT)
    return hashes
