"""Finding the misspelled words of a text, by aligning it with its correction."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

from ngramd.spelling.chunks import split_chunk
from ngramd.spelling.error_model import BOUNDARY
from ngramd.spelling.letter_case import to_key
from ngramd.spelling.word_trie import MAX_WORD_LENGTH, WORD_PATTERN

_CHUNK = regex.compile(r"\S+")
_PHRASE = regex.compile(rf"{WORD_PATTERN}(?: {WORD_PATTERN})*")
_TURKIC_LETTER = regex.compile("[ıİ]")


class AlignedWord(NamedTuple):
    """One typed word, or two that should be one, and what was intended. Both are normalized."""

    start: int
    end: int
    typed: str
    intended: str | None  # None if no edit of this word alone corrects it


class AlignedText(NamedTuple):
    text: str
    words: list[AlignedWord]
    skipped_count: int = 0  # of the differences that are not misspellings of words


class _Word(NamedTuple):
    start: int
    end: int
    key: str


def align_texts(noisy: str, correct: str) -> AlignedText:
    """Return the words of `noisy`, each with the words of `correct` that it stands for."""
    is_turkic = bool(_TURKIC_LETTER.search(noisy + correct))
    typed = list(_find_words(noisy, is_turkic))
    intended = [word.key for word in _find_words(correct, is_turkic)]
    words, skipped_count = [], 0
    for typed_part, intended_part in _split_differences(typed, intended):
        key, text = BOUNDARY.join(word.key for word in typed_part), BOUNDARY.join(intended_part)
        if key == text or _is_misspelling(key, text):
            words.append(AlignedWord(typed_part[0].start, typed_part[-1].end, key, text))
        else:
            words += [AlignedWord(*word, None) for word in typed_part]
            skipped_count += 1
    return AlignedText(noisy, words, skipped_count)


def _find_words(text: str, is_turkic: bool) -> Iterator[_Word]:
    """Yield the words of `text`, which may contain digits and symbols."""
    for match in _CHUNK.finditer(text):
        for piece in split_chunk(match[0], has_symbols=True):
            if any(map(str.isalnum, piece.text)) or piece.is_correctable:
                start = match.start() + piece.offset
                yield _Word(start, start + len(piece.text), to_key(piece.text, is_turkic))


def _is_misspelling(typed: str, intended: str) -> bool:
    """Return whether an error model can hold the error of typing `typed` for `intended`."""
    if not typed or max(len(typed), len(intended)) > MAX_WORD_LENGTH:
        return False
    if BOUNDARY in typed:
        return typed.count(BOUNDARY) == 1 and typed.replace(BOUNDARY, "") == intended
    is_split = intended.replace(BOUNDARY, "") == typed
    return bool(_PHRASE.fullmatch(intended)) and (BOUNDARY not in intended or is_split)


def _split_differences(
    typed: Sequence[_Word], intended: Sequence[str]
) -> Iterator[tuple[Sequence[_Word], Sequence[str]]]:
    """Yield the shortest runs of `typed` and of `intended` that correspond."""
    opcodes = Levenshtein.opcodes([word.key for word in typed], intended)
    for _, group in itertools.groupby(opcodes, key=lambda opcode: opcode.tag == "equal"):
        run = list(group)
        typed_run = typed[run[0].src_start : run[-1].src_end]
        intended_run = intended[run[0].dest_start : run[-1].dest_end]
        if len(typed_run) == len(intended_run):
            yield from (([a], [b]) for a, b in zip(typed_run, intended_run, strict=True))
        else:
            yield typed_run, intended_run
