"""A Witten-Bell 5-gram model of the bytes of a vocabulary's words. It scores unknown words.

P(b | h) = (c(hb) + T(h) P(b | h')) / (c(h) + T(h)), where c counts occurrences in the words, T(h)
is the number of distinct bytes after h, and h' is h without its first byte. Below the unigrams, all
bytes are equally probable. A line feed starts and ends each word, and ASCII case is ignored.
"""

import math

import numpy as np

from ngramd.common.arrays import Int64Array, UInt8Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import int64, shift_right, wrapping_multiply
from ngramd.jit.pointers import Pointer, allocate_on_stack, get_pointer, load8, prefetch

ORDER = 5
CONTEXT_COUNT = ORDER + 1  # of lengths 0 to ORDER; the last is written but never read
MAX_SAMPLE_BYTES = 400_000  # bounds the time to build the table, and its size
MAX_WORD_BYTES = 64  # of one word in the sample
WORD_BOUNDARY = ord("\n")
# A row of the table is a key (a 1 bit, then the n-gram's bytes) and two counts in one integer.
KEY, COUNTS = range(2)
DISTINCT_BITS = 9  # the low bits of the counts are T(h), and the rest is c(h)
EMPTY_NGRAM = 1
START_STATE = EMPTY_NGRAM << 8 | WORD_BOUNDARY
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


def build_character_model(word_bytes: UInt8Array, offsets: Int64Array) -> Int64Array:
    """Return the read-only count table for an evenly spaced sample of the words in `word_bytes`.

    Word i is `word_bytes[offsets[i]:offsets[i + 1] - 1]`.
    """
    byte_count = int(offsets[-1] - offsets[0])
    step = byte_count // MAX_SAMPLE_BYTES + 1
    starts, lengths = (
        offsets[:-1:step].copy(),
        (np.diff(offsets)[::step] - 1).clip(max=MAX_WORD_BYTES),
    )
    # Natural words have under one distinct n-gram per byte; random strings have up to ORDER.
    capacity = 2 * int(lengths.sum() + len(lengths)) + 4
    while not _count_ngrams(
        table := np.zeros((capacity, 2), np.int64), word_bytes, starts, lengths
    ):
        capacity *= 2
    table.flags.writeable = False
    return table


@inline
def _get_initial_row(table: Int64Array, key: int) -> int:
    return shift_right(wrapping_multiply(key, _HASH_MULTIPLIER), 32) * len(table) >> 32


@inline
def _find_row(table: Int64Array, key: int) -> int:
    """Return the row of `table` that holds `key`, or else the first empty row that is probed."""
    row = _get_initial_row(table, key)
    while table[row, KEY] != key and table[row, KEY] != 0:
        row = row + 1 if row + 1 < len(table) else 0
    return row


@inline
def _fold_case(byte: int) -> int:
    return byte + 32 if 65 <= byte <= 90 else byte


@inline
def _read_symbol(word: Pointer, length: int, index: int) -> int:
    """Return `word[index]` in lowercase, or WORD_BOUNDARY from index `length`."""
    return _fold_case(load8(word + index)) if index < length else WORD_BOUNDARY


@inline
def _build_key(history: int, length: int) -> int:
    """Return the key of the n-gram made of the last `length` bytes of `history`."""
    sentinel_bit = 1 << 8 * length
    return history & (sentinel_bit - 1) | sentinel_bit


@kernel
def _count_ngrams(
    table: Int64Array, word_bytes: UInt8Array, starts: Int64Array, lengths: Int64Array
) -> bool:
    """Count the n-grams of each word of `lengths[i]` bytes at `word_bytes[starts[i]]`.

    The counts are added to `table`. Returns False if it becomes three quarters full, else True.
    """
    context_rows = allocate_on_stack(CONTEXT_COUNT, np.int64)
    root_row = _find_row(table, int64(EMPTY_NGRAM))
    table[root_row, KEY] = EMPTY_NGRAM
    boundary_row = _find_row(table, int64(START_STATE))
    table[boundary_row, KEY] = START_STATE
    context_rows[0], used_rows = root_row, 2
    for word in range(len(starts)):
        history, context_rows[1] = WORD_BOUNDARY, boundary_row
        for index in range(lengths[word] + 1):
            if 4 * (used_rows + ORDER) > 3 * len(table):
                return False
            symbol = _read_symbol(get_pointer(word_bytes) + starts[word], lengths[word], index)
            history = history << 8 | symbol
            table[root_row, COUNTS] += 1 << DISTINCT_BITS
            for order in range(min(index + 2, ORDER), 0, -1):
                row = _find_row(table, _build_key(history, order))
                is_new = table[row, COUNTS] >> DISTINCT_BITS == 0
                used_rows += is_new
                table[context_rows[order - 1], COUNTS] += is_new
                table[row, KEY] = _build_key(history, order)
                table[row, COUNTS] += 1 << DISTINCT_BITS
                context_rows[order] = row
    return True


@internal_kernel
def advance_spelling(table: Int64Array, state: int, byte: int) -> tuple[float, int]:
    """Return minus the natural log probability of `byte` after `state`, and the next state.

    A word starts in START_STATE and ends with WORD_BOUNDARY. A state is the key of the longest
    suffix of the word that `table` holds, up to ORDER - 1 bytes.
    """
    history = state << 8 | _fold_case(byte)
    probability, next_state = 1 / 256, EMPTY_NGRAM
    for order in range(1, ORDER + 1):
        if state < 1 << 8 * (order - 1):  # it has fewer bytes than this order's context
            break
        context_counts = table[_find_row(table, _build_key(state, order - 1)), COUNTS]
        if context_counts == 0:
            break
        key = _build_key(history, order)
        count = table[_find_row(table, key), COUNTS] >> DISTINCT_BITS
        distinct_count = context_counts & (1 << DISTINCT_BITS) - 1
        numerator = count + distinct_count * probability
        probability = numerator / ((context_counts >> DISTINCT_BITS) + distinct_count)
        next_state = key if count and order < ORDER else next_state
    return -math.log(probability), next_state


@inline
def prefetch_ngrams(table: Int64Array, word: Pointer, length: int) -> None:
    """Prefetch the rows of `table` that spelling the `length` bytes of `word` reads one by one."""
    history = int64(WORD_BOUNDARY)
    for index in range(min(length + 1, int64(MAX_WORD_BYTES))):
        history = history << 8 | _read_symbol(word, length, index)
        for order in range(2, min(index + 2, int64(ORDER)) + 1):
            row = _get_initial_row(table, _build_key(history, order))
            prefetch(get_pointer(table) + row * table.shape[1])


@inline
def get_byte_count(table: Int64Array, byte: int) -> int:
    """Return the number of occurrences of `byte` in the words of `table`."""
    return int(table[_find_row(table, EMPTY_NGRAM << 8 | byte), COUNTS] >> DISTINCT_BITS)
