"""The dimensions of an order's hash table, which follow from the header of its model."""

import math
from typing import NamedTuple

BUCKET_BYTES = 64
TAG_BITS = FILTER_BITS = 16
POSITION_BITS = 4
MAX_BUCKET_SIZE = 1 << POSITION_BITS
BUCKETS_PER_BLOCK = 4096  # both buckets of a key are in one block, so blocks fill independently
LOAD_FACTOR = 0.95
GROWTH_FACTOR = 1.03
UNQUANTIZED_BITS = 32  # at this width a code is the float itself
SUPPORTED_BITS = (4, 8, 16, UNQUANTIZED_BITS)


class Geometry(NamedTuple):
    block_count: int
    buckets_per_block: int
    bucket_size: int  # in slots
    context_bucket_size: int  # the bucket size of the next lower order
    context_count: int  # the slots of the next lower order, or the words if that is order 1
    vocabulary_size: int
    key_bits: int
    remainder_bits: int
    prob_bits: int
    backoff_bits: int

    def count_buckets(self) -> int:
        return self.block_count * self.buckets_per_block


def plan_unigram_table(vocabulary_size: int) -> Geometry:
    """Return the geometry of `vocabulary_size` unigram entries, in which a slot equals an id."""
    bucket_count = math.ceil(vocabulary_size / MAX_BUCKET_SIZE)
    return Geometry(
        block_count=1,
        buckets_per_block=bucket_count,
        bucket_size=MAX_BUCKET_SIZE,
        context_bucket_size=0,
        context_count=0,
        vocabulary_size=vocabulary_size,
        key_bits=0,
        remainder_bits=0,
        prob_bits=UNQUANTIZED_BITS,
        backoff_bits=UNQUANTIZED_BITS,
    )


def plan_table(
    context_table: Geometry, entry_count: int, bits: int, is_highest_order: bool, growth: int = 0
) -> Geometry:
    """Return the smallest geometry for `entry_count` n-grams with contexts in `context_table`.

    An entry has a probability code of `bits` bits and, unless `is_highest_order`, a backoff code of
    the same width. The buckets per block are multiplied by GROWTH_FACTOR ** `growth`.
    """
    context_count = context_table.count_buckets() * context_table.bucket_size
    key_bits = max((context_count * context_table.vocabulary_size - 1).bit_length(), 32)
    backoff_bits = 0 if is_highest_order else bits
    for bucket_size in range(MAX_BUCKET_SIZE, 0, -1):
        bucket_count = max(math.ceil(entry_count / (LOAD_FACTOR * bucket_size)), 1)
        block_count = math.ceil(bucket_count / BUCKETS_PER_BLOCK)
        buckets_per_block = math.ceil(bucket_count / block_count)
        # A bucket's hashes are consecutive, so their low bits are sufficient to distinguish them.
        hashes_per_bucket = -(-(1 << 32) // (block_count * buckets_per_block))
        remainder_bits = max(key_bits - 32 + (hashes_per_bucket - 1).bit_length(), TAG_BITS - 1)
        entry_bits = remainder_bits + 1 + bits + backoff_bits
        if bucket_size * entry_bits + FILTER_BITS <= 8 * BUCKET_BYTES:
            break
    return Geometry(
        block_count=block_count,
        buckets_per_block=math.ceil(buckets_per_block * GROWTH_FACTOR**growth),
        bucket_size=bucket_size,
        context_bucket_size=context_table.bucket_size,
        context_count=context_count if context_table.key_bits else context_table.vocabulary_size,
        vocabulary_size=context_table.vocabulary_size,
        key_bits=key_bits,
        remainder_bits=remainder_bits,
        prob_bits=bits,
        backoff_bits=backoff_bits,
    )
