"""Inserting hashed n-grams into a table, block by block, independently of their order."""

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.jit import internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64, shift_right, wrapping_multiply
from ngramd.models.ngram.geometry import POSITION_BITS
from ngramd.models.ngram.table import (
    SCRAMBLE_1,
    NgramTables,
    compute_overflow_flag,
    extract_remainder,
    get_alternate_bucket,
    get_table,
    hash_key,
    make_stored_key,
    scale_hash,
    write_entry,
    write_overflow,
)

MAX_EVICTIONS = 500
SORT_BINS = 1 << 17  # enough that few keys of a block share a bin


@kernel
def hash_by_block(
    tables: NgramTables,
    context_slots: Int64Array,
    context_indices: Int32Array,
    words: Int32Array,
    codes: Array,
    hashes_out: Int64Array,
    codes_out: Array,
) -> Int64Array:
    """Write the n-grams' hashes to `hashes_out` and `codes` to `codes_out`, grouped by block.

    N-gram i is (`context_slots[context_indices[i]]`, `words[i]`). Return the output offset of each
    block of the only table of `tables`, followed by the total.
    """
    table = get_table(tables, ZERO)
    hashes = np.empty(len(words), np.int64)
    starts = np.zeros(table.block_count + 2, np.int64)
    for i in range(len(words)):
        hashes[i] = hash_key(table, context_slots[context_indices[i]], words[i])
        starts[scale_hash(hashes[i], table.block_count) + 2] += 1
    for block in range(table.block_count):
        starts[block + 2] += starts[block + 1]
    for i in range(len(words)):
        block = scale_hash(hashes[i], table.block_count)
        hashes_out[starts[block + 1]], codes_out[starts[block + 1]] = hashes[i], codes[i]
        starts[block + 1] += 1
    return starts[:-1]


@kernel
def fill_block(
    tables: NgramTables, block: int, hashes: Int64Array, codes: Array, starts: Int64Array
) -> bool:
    """Insert the `hashes` and `codes` of `block` into the only table of `tables`.

    Returns whether all fit. A shard's entries are at `starts[shard, block:block + 2]`.
    """
    table = get_table(tables, ZERO)
    hashes, codes = _gather_sorted_entries(table.block_count, block, hashes, codes, starts)
    first = block * table.buckets_per_block
    bucket_count = table.block_count * table.buckets_per_block
    primary_buckets, bucket_xors = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int32)
    for i in range(len(hashes)):
        primary = scale_hash(hashes[i], bucket_count)
        remainder = extract_remainder(table, hashes[i])
        alternate = (
            get_alternate_bucket(table, block, primary, remainder, 1)
            if compute_overflow_flag(remainder)
            else primary
        )
        primary_buckets[i] = primary - first
        bucket_xors[i] = (primary - first) ^ (alternate - first)
    bucket_entries = np.empty((table.buckets_per_block, table.bucket_size), np.int32)
    bucket_sizes = np.zeros(table.buckets_per_block, np.int32)
    if not _assign_buckets(
        primary_buckets, bucket_xors, bucket_entries, bucket_sizes, np.empty(len(hashes), np.int32)
    ):
        return False
    for bucket in range(table.buckets_per_block):
        for position in range(bucket_sizes[bucket]):
            i = bucket_entries[bucket, position]
            remainder = extract_remainder(table, hashes[i])
            is_primary = primary_buckets[i] == bucket
            slot = (first + bucket) << POSITION_BITS | position
            write_entry(table, slot, make_stored_key(remainder, is_primary), int64(codes[i]))
            write_overflow(table, first + primary_buckets[i], remainder * (not is_primary))
    return True


@kernel
def _gather_sorted_entries(
    block_count: int, block: int, hashes: Int64Array, codes: Array, starts: Int64Array
) -> tuple[Int64Array, Array]:
    """Return the `hashes` and `codes` of `block` from all shards, sorted by unsigned hash."""
    bins = np.zeros(SORT_BINS + 1, np.int32)
    for shard in range(len(starts)):
        for i in range(starts[shard, block], starts[shard, block + 1]):
            bins[(shift_right(hashes[i], 32) * block_count >> 15 & SORT_BINS - 1) + 1] += 1
    for i in range(SORT_BINS):
        bins[i + 1] += bins[i]
    sorted_hashes, sorted_codes = np.empty(bins[-1], np.int64), np.empty(bins[-1], np.uint32)
    for shard in range(len(starts)):
        for i in range(starts[shard, block], starts[shard, block + 1]):
            bin_index = shift_right(hashes[i], 32) * block_count >> 15 & SORT_BINS - 1
            sorted_hashes[bins[bin_index]], sorted_codes[bins[bin_index]] = hashes[i], codes[i]
            bins[bin_index] += 1
    for i in range(1, len(sorted_hashes)):
        hashed, code, index = sorted_hashes[i], sorted_codes[i], i
        while index and np.uint64(sorted_hashes[index - 1]) > np.uint64(hashed):
            sorted_hashes[index] = sorted_hashes[index - 1]
            sorted_codes[index] = sorted_codes[index - 1]
            index -= 1
        sorted_hashes[index], sorted_codes[index] = hashed, code
    return sorted_hashes, sorted_codes


@internal_kernel
def _assign_buckets(
    primary_buckets: Int32Array,
    bucket_xors: Int32Array,
    bucket_entries: Int32Array,
    bucket_sizes: Int32Array,
    overflow: Int32Array,
) -> bool:
    """Fill `bucket_entries` and `bucket_sizes` by cuckoo hashing; return whether all fit.

    Entry i is assigned to `primary_buckets[i]`, or to that XOR `bucket_xors[i]`. `overflow` is a
    scratch buffer.
    """
    slot_count, overflow_count = bucket_entries.shape[1], 0
    for entry in range(len(primary_buckets)):
        if bucket_sizes[primary_buckets[entry]] < slot_count:
            bucket_entries[primary_buckets[entry], bucket_sizes[primary_buckets[entry]]] = entry
            bucket_sizes[primary_buckets[entry]] += 1
        else:
            overflow[overflow_count] = entry
            overflow_count += 1
    rng_state = 1
    for entry in overflow[:overflow_count]:
        bucket, evictions = primary_buckets[entry], 0
        while bucket_sizes[bucket ^ bucket_xors[entry]] == slot_count:
            # Evict an entry whose other bucket has a free slot, or else a random one.
            rng_state = wrapping_multiply(rng_state, SCRAMBLE_1) ^ 2
            position = scale_hash(rng_state, slot_count)
            is_blocked = True
            for other in range(slot_count):
                if bucket_sizes[bucket ^ bucket_xors[bucket_entries[bucket, other]]] < slot_count:
                    position, is_blocked = other, False
                    break
            entry, bucket_entries[bucket, position] = bucket_entries[bucket, position], entry
            if is_blocked:
                bucket ^= bucket_xors[entry]
                evictions += 1
                if evictions > MAX_EVICTIONS:
                    return False
        bucket ^= bucket_xors[entry]
        bucket_entries[bucket, bucket_sizes[bucket]] = entry
        bucket_sizes[bucket] += 1
    return True
