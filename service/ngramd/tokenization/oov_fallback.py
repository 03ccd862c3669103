"""The OOV fallback, by which a model of normalized text scores raw text.

A token that is not in the vocabulary is split at Unicode spaces. Each segment is looked up whole,
then without the punctuation at its edges, and then in parts between its inner punctuation. Each
lookup tries the variants of `generate_variants`. Punctuation becomes tokens where the vocabulary
has them, and goes to `symbols` otherwise.

A kernel cannot call Python's Unicode functions. So it reports a word that needs them as unresolved,
`resolve_variants` looks those words up, and the kernel runs again with the results.
"""

import itertools
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import regex

from ngramd.common.arrays import Int32Array, Int64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.jit import inline, internal_kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import Pointer, allocate_on_stack, copy_items, load8
from ngramd.tokenization.state import TextState
from ngramd.tokenization.symbols import append_word, defer_symbols, is_skippable
from ngramd.tokenization.unicode import (
    AFFIX,
    APOSTROPHE,
    DIGIT,
    FORMAT,
    LOWER_A,
    LOWER_I,
    TERMINATOR,
    UPPER_A,
    ZERO_WIDTH_SPACE,
    check_mark_runs,
    compose_marks,
    decode_character,
    find_previous_character,
    is_apostrophe,
    normalize_apostrophes,
    read_class,
)
from ngramd.vocabulary.hash_table import WordHashTable, build_hash_table, find_word
from ngramd.vocabulary.scanner import LF, PADDING, pad_buffer, split_text
from ngramd.vocabulary.vocabulary import FIRST_WORD, UNK, Vocabulary

MAX_VARIANT_BYTES = 256  # a longer word is looked up only as written
MAX_COMPOUND_PARTS = 4  # as in "forget-me-not" inside a longer segment
MAX_PUNCTUATION_LENGTH = 3  # characters in one token, as in "..."
RESOLVE_BATCH_SIZE = 1 << 16  # words, which bounds the memory for their variants

_BUFFER_BYTES = MAX_VARIANT_BYTES + PADDING
_CANDIDATE_COUNT = MAX_COMPOUND_PARTS + 1
_NUMBER_SEPARATORS = tuple(b".,:")
_DOTTED_I = "İ".lower()  # "i" and a combining dot
_FORMAT_CHARACTERS = regex.compile(r"\p{Cf}+")


class ResolvedVariants(NamedTuple):
    """For each word in `hash_table`, the id of its first variant in the vocabulary."""

    hash_table: WordHashTable
    ids: Int32Array


def generate_variants(text: str, max_marks: int, has_dotless_i: bool) -> Iterator[str]:
    """Yield `text` in NFC with ASCII apostrophes, then in lowercase, then in uppercase.

    If NFKC or the removal of format characters changes it, that result follows in the same three
    cases. Raises LimitError if `text` has more than `max_marks` consecutive combining marks. See
    `_generate_cases` for `has_dotless_i`.
    """
    composed = normalize_apostrophes(compose_marks(text, max_marks))
    yield from _generate_cases(composed, has_dotless_i)
    compatible = unicodedata.normalize("NFKC", _FORMAT_CHARACTERS.sub("", composed))
    if compatible != composed:
        yield from _generate_cases(compatible, has_dotless_i)


def _generate_cases(text: str, has_dotless_i: bool) -> Iterator[str]:
    """Yield `text` as it is, in lowercase and in uppercase; first as Turkish if `has_dotless_i`."""
    yield text
    if has_dotless_i:
        yield text.replace("I", "ı").replace("İ", "i").lower()
        yield text.replace("i", "İ").upper()
    yield (lowercase := text.lower())
    if _DOTTED_I in lowercase:
        yield lowercase.replace(_DOTTED_I, "i")
    yield text.upper()


def resolve_variants(
    vocabulary: Vocabulary, utf8: bytes, spans: Int64Array, max_marks: int
) -> ResolvedVariants:
    """Return the ids in `vocabulary` of the variants of the words at `spans` in `utf8`."""
    text, known_words, known_ids = pad_buffer(utf8), list[bytes](), list[Int32Array]()
    for first in range(0, len(spans), RESOLVE_BATCH_SIZE):
        batch, _ = build_hash_table(text, spans[first : first + RESOLVE_BATCH_SIZE])
        ids = _find_variant_ids(vocabulary, batch, max_marks)
        known_words += itertools.compress(
            batch.spellings.tobytes().split(b"\n"), (ids != UNK).tolist()
        )
        known_ids.append(ids[ids != UNK])
        check_cancellation()
    known_text = pad_buffer(b" ".join(known_words))
    hash_table, indices = build_hash_table(known_text, split_text(known_text)[0])
    ids = np.empty(len(indices), np.int32)
    ids[indices] = np.concatenate(known_ids)
    return ResolvedVariants(hash_table, ids)


def _find_variant_ids(
    vocabulary: Vocabulary, hash_table: WordHashTable, max_marks: int
) -> Int32Array:
    """Return the id in `vocabulary` of the first known variant of each word of `hash_table`.

    The id is UNK for a word that has none. See `generate_variants` for `max_marks`.
    """
    lines = hash_table.spellings[:-PADDING].tobytes().decode()
    if (np.diff(hash_table.offsets) > MAX_VARIANT_BYTES + 1).any():
        check_mark_runs(lines, max_marks)
        words = lines.split("\n")
        lines = "\n".join(word * (len(word.encode()) <= MAX_VARIANT_BYTES) for word in words)
    ids = np.full(len(hash_table.offsets) - 1, UNK, np.int32)
    for variant in generate_variants(lines, max_marks, vocabulary.has_dotless_i):
        if vocabulary.is_decomposed:
            variant = unicodedata.normalize("NFD", variant)
        text = pad_buffer(variant.encode())
        ends = np.flatnonzero(text == LF)
        starts = np.append(0, ends[:-1] + 1)
        variant_ids = vocabulary.find_spans(
            text, np.column_stack([starts, np.maximum(ends, starts + 1)])
        )
        ids = np.where((ids == UNK) & (variant_ids >= FIRST_WORD), variant_ids, ids)
    return ids


@internal_kernel
def find_exact_word(state: TextState, start: Pointer, end: Pointer) -> int:
    """Return the id of the bytes from `start` to `end`, or NOT_FOUND."""
    prevent_inlining()
    return find_word(state.call.vocabulary, start, end - start)


@inline
def _find_resolved_variant(state: TextState, start: Pointer, end: Pointer) -> int:
    """Return the id in `state`'s variant table of the word from `start` to `end`, or UNK.

    If `state` has no variant table, the word is recorded as unresolved.
    """
    call = state.call
    if len(call.variants.slots):
        index = find_word(call.variants, start, end - start)
        return int64(call.variant_ids[index]) if index >= 0 else UNK
    if call.unresolved_count < call.unresolved_capacity:
        span = call.unresolved_spans[call.unresolved_count]
        span.start, span.end = start - call.text, end - call.text
    call.unresolved_count += 1
    return UNK


@internal_kernel
def _find_variant(state: TextState, start: Pointer, end: Pointer, may_resolve: bool) -> int:
    """Return the id of the first known variant of the word from `start` to `end`, or UNK.

    Unless `may_resolve` is true, a word whose variants need Python is looked up only as written.
    """
    prevent_inlining()
    word = find_exact_word(state, start, end)
    if word >= FIRST_WORD:
        return word
    buffer = allocate_on_stack(_BUFFER_BYTES, np.uint8)
    position, length = start, 0
    while position < end:
        if length >= MAX_VARIANT_BYTES:
            return UNK
        code, next_position = decode_character(position)
        is_ascii = code < 0x80 and not (state.settings.has_dotless_i and code | 0x20 == LOWER_I)
        if is_ascii or is_apostrophe(code):
            buffer[length] = code if code < 0x80 else APOSTROPHE
            length += 1
        elif AFFIX <= load8(state.classes + code) <= TERMINATOR:
            copy_items(buffer + length, position, next_position - position)
            length += next_position - position
        else:
            return _find_resolved_variant(state, start, end) if may_resolve else UNK
        position = next_position
    is_changed = length != end - start
    for first_letter in (-26, UPPER_A, LOWER_A):  # no case conversion, to lowercase, to uppercase
        for i in range(length):
            is_converted = first_letter <= buffer[i] < first_letter + 26
            buffer[i] ^= 0x20 * is_converted
            is_changed |= is_converted
        if is_changed:
            word = find_exact_word(state, buffer, buffer + length)
            if word >= FIRST_WORD:
                return word
        is_changed = False
    return UNK


@internal_kernel
def _skip_punctuation(state: TextState, position: Pointer, end: Pointer) -> Pointer:
    """Return the first non-punctuation character in [`position`, `end`), or `end`."""
    prevent_inlining()
    while position < end:
        character_class, next_position = read_class(state.classes, position)
        if not is_skippable(character_class):
            break
        position = next_position
    return position


@internal_kernel
def _find_part_end(state: TextState, position: Pointer, end: Pointer) -> Pointer:
    """Return the position of the first word-separating punctuation in [`position`, `end`).

    Returns `end` if there is none. An apostrophe or format character inside a word is no separator,
    nor is ".", "," or ":" between digits.
    """
    prevent_inlining()
    previous_class = FORMAT
    while position < end:
        code, next_position = decode_character(position)
        character_class = load8(state.classes + code)
        if is_skippable(character_class):
            next_class = read_class(state.classes, next_position)[0]
            is_in_word = is_apostrophe(code) or character_class == FORMAT
            is_in_number = previous_class == next_class == DIGIT and code in _NUMBER_SEPARATORS
            if next_position == end or is_skippable(next_class) or not (is_in_word or is_in_number):
                break
        previous_class, position = character_class, next_position
    return position


@internal_kernel
def _append_punctuation(state: TextState, start: Pointer, end: Pointer) -> None:
    """Append the longest known tokens in the punctuation from `start` to `end` to `state`.

    The other characters are passed to `defer_symbols`.
    """
    prevent_inlining()
    while start < end:
        word, word_end, candidate_end = int64(UNK), decode_character(start)[1], start
        for _ in range(MAX_PUNCTUATION_LENGTH):
            if candidate_end < end:
                candidate_end = decode_character(candidate_end)[1]
                candidate = find_exact_word(state, start, candidate_end)
                if candidate >= FIRST_WORD:
                    word, word_end = candidate, candidate_end
        if word == UNK:
            defer_symbols(state, start, word_end)
        else:
            append_word(state, word, start, word_end)
        start = word_end


@internal_kernel
def _append_segment(state: TextState, start: Pointer, end: Pointer) -> None:
    """Append the tokens of the text from `start` to `end`, which has no whitespace."""
    prevent_inlining()
    call = state.call
    # After an unresolved lookup no match is accepted, so that all possible lookups are reported.
    unresolved_count = call.unresolved_count
    word = _find_variant(state, start, end, ZERO == 0)
    if word >= FIRST_WORD:
        append_word(state, word, start, end)
        return
    core_start, core_end = _skip_punctuation(state, start, end), end
    while core_start < core_end:
        previous = find_previous_character(core_end)
        if not is_skippable(read_class(state.classes, previous)[0]):
            break
        core_end = previous
    candidate_lengths = allocate_on_stack(_CANDIDATE_COUNT, np.int64)  # from `first`
    position, first = start, core_start
    while first < core_end:
        count, part_start = 0, first
        while count < MAX_COMPOUND_PARTS and part_start < core_end:
            part_end = _find_part_end(state, part_start, core_end)
            candidate_lengths[count] = part_end - first
            part_start = _skip_punctuation(state, part_end, core_end)
            count += 1
        if first == core_start and part_start < core_end:
            candidate_lengths[count] = core_end - first
            count += 1
        # Longest first, each with one character of the segment's edges, as in "'tis" and "mr.".
        word, word_start, word_end = int64(UNK), first, first + candidate_lengths[0]
        for attempt in range(4 * count - 1, -1, -1):
            left, right = first, first + candidate_lengths[attempt >> 2]
            if attempt & 1:
                if not start < left == core_start:
                    continue
                left = find_previous_character(left)
            if attempt & 2:
                if not core_end == right < end:
                    continue
                right = decode_character(right)[1]
            if right - left < end - start:
                # Resolving each inner compound too would multiply Python's work.
                is_complete = left <= core_start and core_end <= right
                candidate = _find_variant(state, left, right, attempt < 4 or is_complete)
                if candidate >= FIRST_WORD and call.unresolved_count == unresolved_count:
                    word, word_start, word_end = candidate, left, right
                    break
        _append_punctuation(state, position, word_start)
        append_word(state, word, word_start, word_end)
        position, first = word_end, _skip_punctuation(state, word_end, end)
    _append_punctuation(state, position, end)


@internal_kernel
def apply_oov_fallback(state: TextState, start: Pointer, end: Pointer) -> None:
    """Append the tokens that replace the unknown token from `start` to `end`."""
    position = start
    while position < end:
        character_class, next_position = read_class(state.classes, position)
        if character_class >= ZERO_WIDTH_SPACE:
            if start < position:
                _append_segment(state, start, position)
            start = next_position
        position = next_position
    if start < end:
        _append_segment(state, start, end)
