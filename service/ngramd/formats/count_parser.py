"""Parsing a chunk of a count file into a block of word ids and counts."""

import re
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array, UInt8Array
from ngramd.common.escapes import unescape_word
from ngramd.errors import DataError
from ngramd.formats.count_files import CountChunk
from ngramd.formats.word_list import tokenize_word_list
from ngramd.jit import inline, kernel
from ngramd.jit.intrinsics import int64
from ngramd.tokenization.base import Tokenizer
from ngramd.vocabulary.hash_table import build_hash_table
from ngramd.vocabulary.scanner import PADDING, TAB, pad_buffer, split_text
from ngramd.vocabulary.vocabulary import BOS, EOS, FIRST_WORD, Vocabulary

MAX_COUNT = 10**15
INVALID = NO_WORD = -1
DIGIT_0, DIGIT_9, POINT, PLUS, EXPONENT = b"09.+e"
PART_OF_SPEECH = re.compile(r".*_(NOUN|VERB|ADJ|ADV|PRON|DET|ADP|NUM|CONJ|PRT|ROOT|X|\.)_?")


class CountBlock(NamedTuple):
    """N-grams that are encoded with a vocabulary of their own, like a block of text."""

    words: bytes
    frequencies: Int64Array  # [words, order]: the summed counts of a word's n-grams, by length
    ids: Int32Array  # [n-grams, maximum length], last word first, padded with NO_WORD
    counts: Int64Array
    listed_orders: Int64Array  # the distinct lengths of its n-grams, excluding complete sentences


def compute_word_frequencies(by_length: Int64Array) -> Int64Array:
    """Return each word's frequency, given `CountBlock.frequencies` as `by_length`.

    It is estimated from the shortest n-grams that contain the word, since its 1-gram may be absent.
    """
    shortest = (by_length > 0).argmax(axis=1)
    frequencies: Int64Array = -(-by_length[np.arange(len(by_length)), shortest] // (shortest + 1))
    return frequencies


def encode_counts(chunk: CountChunk, tokenizer: Tokenizer, order: int) -> CountBlock | None:
    """Return the block of n-grams of up to `order` words in `chunk`, or None if it has none.

    Words are normalized by `tokenizer`. An invalid line raises DataError.
    """
    text = pad_buffer(chunk.text)
    spans, lengths, counts, invalid_index = _parse_lines(text, chunk.fields_per_year, order)
    if invalid_index != INVALID:
        line = chunk.text.splitlines()[invalid_index].decode()
        raise DataError(
            f"{chunk.file_name}, line {chunk.line_numbers[invalid_index]}: expected words, a tab "
            f"and an integer count of at most {MAX_COUNT:.0e} without thousands separators, got "
            f"{line[:60]!r}. Correct the line or, if the file is text, unset the counts option."
        )
    if not len(counts):
        return None
    hash_table, ids = build_hash_table(text, spans)
    words = hash_table.spellings[:-PADDING].tobytes().decode().split("\n")[:-1]
    if chunk.is_escaped:
        words = list(map(unescape_word, words))
    columns = np.arange(lengths.max())
    in_ngram = columns < lengths[:, None]
    rows = np.where(in_ngram, ids[(lengths.cumsum()[:, None] - 1 - columns) * in_ngram], NO_WORD)
    if chunk.fields_per_year:  # tagged n-grams count the untagged ones a second time
        is_tagged = np.array([bool(PART_OF_SPEECH.fullmatch(word)) for word in words] + [False])
        is_untagged = ~is_tagged[rows].any(axis=1)
        rows, counts = rows[is_untagged], counts[is_untagged]
    return _build_block(tokenize_word_list(words, tokenizer), rows, counts, order)


def _build_block(
    tokens: list[str], rows: Int32Array, counts: Int64Array, order: int
) -> CountBlock | None:
    """Return the block of the n-grams `rows`, which index `tokens`, with their `counts`.

    N-grams with a token before `<s>` or after `</s>` are dropped. Return None if none remains.
    """
    vocabulary, token_ids = Vocabulary.from_text(" ".join(tokens).encode())
    rows = np.append(token_ids, NO_WORD)[rows]
    # An n-gram with padding before `<s>` or after `</s>` repeats a shorter one.
    is_padded = (rows[:, 1:] == EOS) | ((rows[:, :-1] == BOS) & (rows[:, 1:] != NO_WORD))
    is_retained = ~is_padded.any(axis=1)
    rows, counts = rows[is_retained], counts[is_retained]
    if not len(rows):
        return None
    lengths = (rows != NO_WORD).sum(axis=1)
    used_ids = np.union1d(np.arange(FIRST_WORD), rows[rows != NO_WORD])
    rows = np.where(rows != NO_WORD, used_ids.searchsorted(rows), NO_WORD)
    rows = rows[:, : lengths.max()].astype(np.int32)
    frequencies = np.zeros((len(used_ids), order), np.int64)
    row_indices = np.nonzero(rows != NO_WORD)[0]
    cells = rows[rows != NO_WORD] * order + lengths[row_indices] - 1
    np.add.at(frequencies.reshape(-1), cells, counts[row_indices])
    is_sentence = (rows[:, 0] == EOS) & (rows[np.arange(len(rows)), lengths - 1] == BOS)
    listed_orders = np.flatnonzero(np.bincount(lengths[~is_sentence]))
    words = vocabulary.select_words(used_ids).serialize_words()
    return CountBlock(words, frequencies, rows, counts, listed_orders)


@inline
def _read_digits(text: UInt8Array, offset: int) -> tuple[int, int]:
    """Return the integer at `text[offset]`, capped at 2 * MAX_COUNT, and its end offset."""
    number = 0
    while DIGIT_0 <= text[offset] <= DIGIT_9:
        number = min(10 * number + int64(text[offset]) - DIGIT_0, 2 * MAX_COUNT)
        offset += 1
    return number, offset


@inline
def _read_count(text: UInt8Array, start: int, end: int) -> int:
    """Return the integer in `text[start:end]`, as in 827, 827.0 and 8.27e+02, or INVALID."""
    count, offset = _read_digits(text, start)
    fraction = decimals = exponent = 0
    if offset > start and text[offset] == POINT:
        fraction, fraction_end = _read_digits(text, offset + 1)
        decimals, offset = fraction_end - offset - 1, fraction_end
    if offset > start and text[offset] | 0x20 == EXPONENT:
        exponent, offset = _read_digits(text, offset + 1 + (text[offset + 1] == PLUS))
    if offset != end or not DIGIT_0 <= text[end - 1] <= DIGIT_9 or exponent > 15 or decimals > 15:
        return INVALID
    if decimals > exponent + 2:  # 1.000 may be a thousand
        return INVALID
    value = count * 10.0**exponent + fraction * 10.0 ** (exponent - decimals)
    return round(value) if value <= MAX_COUNT and abs(value - round(value)) < 1e-3 else INVALID


@inline
def _sum_years(text: UInt8Array, start: int, end: int, fields_per_year: int) -> int:
    """Return the sum of the counts in `text[start:end]`, or INVALID.

    Each year has `fields_per_year` fields, of which the second is the count.
    """
    total = field_count = 0
    while start < end:
        number, number_end = _read_digits(text, start)
        if number_end == start:
            return INVALID
        total = min(total + number * (field_count % fields_per_year == 1), 2 * MAX_COUNT)
        start, field_count = number_end + 1, field_count + 1
    return INVALID if field_count % fields_per_year else total


@inline
def _follows_tab(text: UInt8Array, spans: Int64Array, field: int) -> bool:
    """Return whether `text` has a tab between `spans[field - 1]` and `spans[field]`."""
    has_tab = False
    for offset in range(spans[field - 1, 1], spans[field, 0]):
        has_tab |= text[offset] == TAB
    return has_tab


@inline
def _is_count_ambiguous(text: UInt8Array, spans: Int64Array, first: int, last: int) -> bool:
    """Return whether the line `spans[first : last + 1]` of `text` has an ambiguous count.

    It does if it has several tab-separated cells and the last contains a space, or if it has at
    least three and the second to last is a count too.
    """
    if _follows_tab(text, spans, last):
        is_cell = last - 1 > first and _follows_tab(text, spans, last - 1)
        return is_cell and _read_count(text, spans[last - 1, 0], spans[last - 1, 1]) != INVALID
    has_tab = False
    for field in range(first + 1, last):
        has_tab |= _follows_tab(text, spans, field)
    return has_tab


@kernel
def _parse_lines(
    text: UInt8Array, fields_per_year: int, order: int
) -> tuple[Int64Array, Int64Array, Int64Array, int]:
    """Return the word spans, lengths and counts of the n-grams of up to `order` words in `text`.

    The last item is the index of the first invalid line, or INVALID if all lines are valid.
    """
    spans, lines = split_text(text)
    lengths, counts = np.empty(len(lines), np.int64), np.empty(len(lines), np.int64)
    word_count = row_count = stop = 0
    for line in range(len(lines)):
        first, stop = stop, lines[line, 0]
        if first == stop:
            continue
        if stop - first < 2:
            return spans, lengths, counts, line
        count_field, end = stop - 1, spans[stop - 1, 1]
        if fields_per_year:
            count_field = first + 1
            while count_field < stop - 1 and not _follows_tab(text, spans, count_field):
                count_field += 1
            count = _sum_years(text, spans[count_field, 0], end, fields_per_year)
        elif _is_count_ambiguous(text, spans, first, count_field):
            count = INVALID
        else:
            count = _read_count(text, spans[count_field, 0], end)
        if not 0 <= count <= MAX_COUNT:
            return spans, lengths, counts, line
        if count and count_field - first <= order:
            for field in range(first, count_field):
                spans[word_count, 0], spans[word_count, 1] = spans[field, 0], spans[field, 1]
                word_count += 1
            lengths[row_count], counts[row_count] = count_field - first, count
            row_count += 1
    return spans[:word_count], lengths[:row_count], counts[:row_count], INVALID
