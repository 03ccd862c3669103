"""Kernels that recover n-grams from the 64-bit keys of a probing table.

The key of a 1-gram is its word id. Prepending the word w to an n-gram with the key k gives

    k * SUFFIX_MULTIPLIER xor (w + 1) * WORD_MULTIPLIER    (mod 2**64)

The two products are called the suffix term and the word term. Both multipliers are odd, so the
key and either operand determine the other operand.
"""

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import int64, shift_right, wrapping_multiply
from ngramd.jit.pointers import Pointer, cast_pointer, get_pointer, load64, prefetch


def to_signed(value: int) -> int:
    """Return the int64 that equals `value` modulo 2**64."""
    return (value + 2**63) % 2**64 - 2**63


SUFFIX_MULTIPLIER = to_signed(8978948897894561157)
WORD_MULTIPLIER = to_signed(17894857484156487943)
SUFFIX_INVERSE = to_signed(pow(SUFFIX_MULTIPLIER, -1, 2**64))
WORD_INVERSE = to_signed(pow(WORD_MULTIPLIER, -1, 2**64))

NOT_FOUND = -1
CANDIDATES_PER_BLOCK = 128
PREFETCH_DISTANCE = 16
FILTER_BITS_PER_KEY = 16  # at least; the size is rounded up to a power of 2
# Each has about four bits. Looking one up takes fewer instructions than computing it.
FILTER_MASKS = np.bitwise_or.reduce(1 << np.random.RandomState(0).randint(64, size=(4, 1024)))
MIN_BUCKET_SIZE = 64  # of a tile's operands; below it the loops' overhead exceeds the cache's gain


@inline
def _has_low_solution(key: int, low_terms: Pointer, inverse: int, max_value: int) -> bool:
    """Return whether `(key ^ term) * inverse` mod 2**32 is at most `max_value` for any term.

    `low_terms` are the low halves of CANDIDATES_PER_BLOCK terms. The low bits of a
    product depend only on the low bits of its factors, and this loop is vectorized.
    """
    minimum = np.uint32(0xFFFFFFFF)
    for index in range(CANDIDATES_PER_BLOCK):
        operand = np.uint32((np.uint32(key) ^ low_terms[index]) * np.uint32(inverse))
        minimum = min(minimum, operand)
    return bool(minimum <= max_value)


@internal_kernel
def _solve_bigram(
    key: int, candidates: Int32Array, low_terms: Array, vocabulary_size: int
) -> tuple[int, int]:
    """Return the two word ids of the bigram with `key`, or (NOT_FOUND, NOT_FOUND).

    One id is in `candidates`, and the other is below `vocabulary_size`.
    """
    for start in range(0, len(candidates), CANDIDATES_PER_BLOCK):
        suffix_terms = cast_pointer(low_terms, np.uint32) + start
        word_terms = suffix_terms + len(candidates)
        if _has_low_solution(key, suffix_terms, WORD_INVERSE, vocabulary_size):
            for index in range(start, start + CANDIDATES_PER_BLOCK):
                last = int64(candidates[index])
                word_term = key ^ wrapping_multiply(last, SUFFIX_MULTIPLIER)
                first = wrapping_multiply(word_term, WORD_INVERSE)
                if 0 < first <= vocabulary_size:
                    return first - 1, last
        if _has_low_solution(key, word_terms, SUFFIX_INVERSE, vocabulary_size):
            for index in range(start, start + CANDIDATES_PER_BLOCK):
                first = int64(candidates[index])
                suffix_term = key ^ wrapping_multiply(first + 1, WORD_MULTIPLIER)
                last = wrapping_multiply(suffix_term, SUFFIX_INVERSE)
                if 0 <= last < vocabulary_size:
                    return first, last
    return NOT_FOUND, NOT_FOUND


@kernel
def solve_bigrams(
    keys: Int64Array, candidates: Int32Array, low_terms: Array, vocabulary_size: int
) -> Int32Array:
    """Return the two word ids of each of `keys`, up to the first key that has no solution.

    Each of `candidates`, a multiple of CANDIDATES_PER_BLOCK, is tried in both positions, and is
    right if the word that it implies in the other position is below `vocabulary_size`. The time
    for a key is therefore proportional to the rank of its more frequent word. The two rows of
    `low_terms` hold the low halves of the candidates' suffix terms and word terms.
    """
    ids = np.empty((len(keys), 2), np.int32)
    for row in range(len(keys)):
        ids[row, 0], ids[row, 1] = _solve_bigram(keys[row], candidates, low_terms, vocabulary_size)
        if ids[row, 0] == NOT_FOUND:
            return ids[:row]
    return ids


@kernel
def find_slots(table: Array, keys: Int64Array) -> Int64Array:
    """Return the slot at which KenLM's linear probing finds each of `keys`, or NOT_FOUND.

    `table` has one row of bytes for each slot, which starts with its key. At least one slot must
    be empty, which the key 0 denotes.
    """
    slots, (slot_count, stride) = np.empty(len(keys), np.int64), table.shape
    for index in range(len(keys)):
        slots[index] = np.uint64(keys[index]) % np.uint64(slot_count)
    for index in range(len(keys)):
        prefetch(get_pointer(table) + stride * slots[min(index + PREFETCH_DISTANCE, len(keys) - 1)])
        slot = slots[index]
        stored_key = load64(get_pointer(table) + stride * slot)
        while stored_key != 0 and stored_key != keys[index]:
            slot = slot + 1 if slot + 1 < slot_count else 0
            stored_key = load64(get_pointer(table) + stride * slot)
        slots[index] = slot if stored_key else NOT_FOUND
    return slots


def compute_filter_bits(key_count: int) -> int:
    """Return log2 of the number of 64-bit words in a Bloom filter of `key_count` keys."""
    return max(key_count * FILTER_BITS_PER_KEY // 64, 1).bit_length()


@inline
def _get_filter_mask(key: int) -> int:
    """Return the Bloom filter mask of `key`, ignoring its low 16 bits, which are not uniform."""
    return int64(FILTER_MASKS[np.uint64(key >> 16 & len(FILTER_MASKS) - 1)])


@kernel
def add_to_filter(bloom_filter: Int64Array, filter_bits: int, keys: Int64Array) -> None:
    """Add `keys` to `bloom_filter`. The highest `filter_bits` of a key select its word."""
    for key in keys:
        bloom_filter[shift_right(key, 64 - filter_bits)] |= _get_filter_mask(key)


@internal_kernel
def _sort_into_buckets(
    terms: Int64Array, start: int, stop: int, bits: int, buckets: Int64Array, output: Int64Array
) -> None:
    """Copy `terms[start:stop]` to the same range of `output`, grouped by their highest `bits`.

    Row 0 of `output` receives the terms and row 1 their indices. Afterwards, bucket b lies from
    `buckets[b]` up to `buckets[b + 1]`.
    """
    for bucket in range((1 << bits) + 2):
        buckets[bucket] = start if bucket < 2 else 0
    for index in range(start, stop):
        buckets[shift_right(terms[index], 64 - bits) + 2] += 1
    for bucket in range(1 << bits):
        buckets[bucket + 2] += buckets[bucket + 1]
    for index in range(start, stop):
        cursor = shift_right(terms[index], 64 - bits) + 1
        output[0, buckets[cursor]], output[1, buckets[cursor]] = terms[index], index
        buckets[cursor] += 1


@kernel
def join_groups(
    word_terms: Int64Array,
    word_offsets: Int64Array,
    suffix_terms: Int64Array,
    suffix_offsets: Int64Array,
    bloom_filter: Int64Array,
    filter_bits: int,
    part: int,
    part_count: int,
    pairs: Int32Array,
) -> int:
    """Write to `pairs` the index pairs of `word_terms` and `suffix_terms` that may form a key.

    A pair is written if the xor of its terms is in `bloom_filter`. Only terms of the same group are
    combined; `word_offsets` and `suffix_offsets` delimit the groups. Return the number of pairs, or
    NOT_FOUND if `pairs` is too short.

    The highest bits of a key are the xor of those of its terms. A large group is therefore joined
    in tiles, each of which reads one cached part of the filter. This call joins the tiles whose
    number is `part` modulo `part_count`.
    """
    words = np.empty((2, len(word_terms)), np.int64)
    suffixes = np.empty((2, len(suffix_terms)), np.int64)
    for index in range(len(word_terms)):
        words[0, index], words[1, index] = word_terms[index], index
    for index in range(len(suffix_terms)):
        suffixes[0, index], suffixes[1, index] = suffix_terms[index], index
    word_buckets = np.empty(len(word_terms) + 3, np.int64)
    suffix_buckets = np.empty(len(word_terms) + 3, np.int64)
    filter_words = get_pointer(bloom_filter)
    pair_count = 0
    for group in range(len(word_offsets) - 1):
        word_start, word_stop = word_offsets[group], word_offsets[group + 1]
        suffix_start, suffix_stop = suffix_offsets[group], suffix_offsets[group + 1]
        word_buckets[0], word_buckets[1] = word_start, word_stop
        suffix_buckets[0], suffix_buckets[1] = suffix_start, suffix_stop
        bits, min_size = int64(0), min(word_stop - word_start, suffix_stop - suffix_start)
        while min_size >> bits >= 2 * MIN_BUCKET_SIZE:
            bits += 1
        if bits:
            _sort_into_buckets(word_terms, word_start, word_stop, bits, word_buckets, words)
            _sort_into_buckets(
                suffix_terms, suffix_start, suffix_stop, bits, suffix_buckets, suffixes
            )
        sorted_suffixes = get_pointer(suffixes)
        for tile in range(part, 1 << bits, part_count):
            for bucket in range(1 << bits):
                start, stop = suffix_buckets[bucket ^ tile], suffix_buckets[(bucket ^ tile) + 1]
                for word in range(word_buckets[bucket], word_buckets[bucket + 1]):
                    if pair_count + stop - start > len(pairs):
                        return NOT_FOUND
                    word_term = words[0, word]
                    for suffix in range(start, stop):
                        key = word_term ^ sorted_suffixes[suffix]
                        filter_word = filter_words[shift_right(key, 64 - filter_bits)]
                        if ~filter_word & _get_filter_mask(key) == 0:
                            pairs[pair_count, 0] = words[1, word]
                            pairs[pair_count, 1] = suffixes[1, suffix]
                            pair_count += 1
    return pair_count


@kernel
def group_indices(groups: Int32Array, offsets: Int32Array, indices: Int32Array) -> None:
    """Fill `indices` with the indices of `groups`, ordered by group.

    `offsets` must be zero and have two more items than there are groups. Afterwards, group g lies
    from `offsets[g]` up to `offsets[g + 1]`.
    """
    for group in groups:
        offsets[group + 2] += 1
    for index in range(2, len(offsets)):
        offsets[index] += offsets[index - 1]
    for index in range(len(groups)):
        cursor = groups[index] + 1
        indices[offsets[cursor]] = index
        offsets[cursor] += 1
