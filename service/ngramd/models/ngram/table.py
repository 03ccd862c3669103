"""The table of one order: a two-choice cuckoo hash table whose buckets are cache lines.

An n-gram's key is (its context's slot in the table of the next lower order, its last word). An
invertible hash splits the key into a bucket index and a stored remainder, so lookups are exact and
a table can be enumerated. A bucket holds, from its first bit:

    bucket_size x (probability code, backoff code, high bits of the stored key)   without padding
    a 16-bit filter of the keys that overflowed to their alternate bucket
    bucket_size x (low 16 bits of the stored key)                                 one SIMD compare

A slot is numbered 16 * bucket + position. At order 1, a word's slot is its id.
"""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int64Array
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import (
    ZERO,
    Pointer,
    allocate_on_stack,
    bits_to_float,
    compare_bytes,
    compare_shorts,
    count_ones,
    count_trailing_zeros,
    get_address,
    int64,
    load64,
    make_pointer,
    prefetch,
    shift_right,
    store64,
    wrapping_multiply,
)
from ngramd.vocabulary.vocabulary import BOS

BUCKET_BYTES = 64
TAG_BITS = FILTER_BITS = 16
POSITION_BITS = 4
MAX_BUCKET_SIZE = 1 << POSITION_BITS
BUCKETS_PER_BLOCK = 4096  # both buckets of a key are in one block, so blocks fill independently
LOAD_FACTOR = 0.95
GROWTH_FACTOR = 1.03
UNQUANTIZED_BITS = 32  # at this width a code is the float itself
SUPPORTED_BITS = (4, 8, 16, UNQUANTIZED_BITS)
LEAF_CODE = 0  # the backoff code of an n-gram that is not the context of a longer one
ABSENT = -1
BACKOFF, STUPID, FLAT = range(3)
CHUNK_SIZE = 512  # the maximum number of keys per `find_slots` call
PREFETCH_DISTANCE = 32  # in keys
ARRAY_SIZE = CHUNK_SIZE + 64  # of a scratch array: a chunk, and padding
SCRAMBLE_1, SCRAMBLE_2 = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D
UNSCRAMBLE_1, UNSCRAMBLE_2 = (
    (pow(multiplier, -1, 1 << 64) ^ 1 << 63) - (1 << 63) for multiplier in (SCRAMBLE_1, SCRAMBLE_2)
)
# For each 4-bit mask, the positions of its set bits, as four uint16.
SET_BIT_POSITIONS = (
    np.array([sorted(range(4), key=lambda bit: ~mask >> bit & 1) for mask in range(16)], np.uint16)
    .view(np.int64)[:, 0]
    .copy()
)


class Table(NamedTuple):
    """A hash table's dimensions, and the addresses of arrays that its owner references."""

    block_count: int
    buckets_per_block: int
    bucket_size: int  # in slots
    context_bucket_size: int  # the bucket size of the next lower order
    vocabulary_size: int
    key_bits: int
    remainder_bits: int
    prob_bits: int
    backoff_bits: int
    address: int = 0
    prob_codebook: int = 0
    backoff_codebook: int = 0
    rule: int = BACKOFF
    unseen_context_bits: int = 0  # float32 bits: the log10 value or weight of an unseen context
    separator_id: int = BOS  # of the unigram table: this id is a context, but is not predicted


TABLE_FIELD_COUNT = len(Table._fields)


def plan_unigram_table(vocabulary_size: int) -> Table:
    """Return the geometry of `vocabulary_size` unigram entries, in which a slot equals an id."""
    bucket_count, bits = math.ceil(vocabulary_size / MAX_BUCKET_SIZE), UNQUANTIZED_BITS
    return Table(1, bucket_count, MAX_BUCKET_SIZE, 0, vocabulary_size, 0, 0, bits, bits)


def plan_table(
    context_table: Table, entry_count: int, bits: int, is_highest_order: bool, growth: int = 0
) -> Table:
    """Return the smallest geometry for `entry_count` n-grams with contexts in `context_table`.

    An entry has a probability code of `bits` bits and, unless `is_highest_order`, a backoff code of
    the same width. The buckets per block are multiplied by GROWTH_FACTOR ** `growth`.
    """
    context_count = (
        context_table.block_count * context_table.buckets_per_block * context_table.bucket_size
    )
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
    return Table(
        block_count=block_count,
        buckets_per_block=math.ceil(buckets_per_block * GROWTH_FACTOR**growth),
        bucket_size=bucket_size,
        context_bucket_size=context_table.bucket_size,
        vocabulary_size=context_table.vocabulary_size,
        key_bits=key_bits,
        remainder_bits=remainder_bits,
        prob_bits=bits,
        backoff_bits=backoff_bits,
    )


@inline
def get_table(tables: Int64Array, row: int) -> Table:
    """Return `tables[row]`, the table of order `row` + 1, as scalars."""
    t = make_pointer(get_address(tables) + 8 * TABLE_FIELD_COUNT * row, np.int64)
    return Table(
        t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7],
        t[8], t[9], t[10], t[11], t[12], t[13], t[14]
    )  # fmt: skip


@inline
def to_dense_index(slot: int, bucket_size: int) -> int:
    """Return the index of `slot` when buckets of `bucket_size` slots are numbered without gaps."""
    return (slot >> POSITION_BITS) * bucket_size + (slot & MAX_BUCKET_SIZE - 1)


@inline
def _apply_xorshift(table: Table, value: int) -> int:
    """Return the left-aligned key `value` with its high half XORed into its low half.

    The function is its own inverse.
    """
    return value ^ shift_right(value, (table.key_bits + 1) >> 1) & -1 << 64 - table.key_bits


@inline
def hash_key(table: Table, context: int, word: int) -> int:
    """Return the hash of the slot `context` and the id `word`, in the top `key_bits` bits."""
    # The masks let the compiler use 32-bit vector multiplications.
    context_index = to_dense_index(context & (1 << 36) - 1, table.context_bucket_size & 0xFF)
    key = context_index * (table.vocabulary_size & 0xFFFFFFFF) + word
    scrambled = wrapping_multiply(key, SCRAMBLE_1 << 64 - table.key_bits)
    return wrapping_multiply(_apply_xorshift(table, scrambled), SCRAMBLE_2)


@inline
def scale_hash(hashed: int, count: int) -> int:
    """Return the index of the range that contains `hashed`, of `count` equal ranges of hashes."""
    return shift_right(shift_right(hashed, 32) * (count & 0xFFFFFFFF), 32)


@inline
def extract_remainder(table: Table, hashed: int) -> int:
    """Return the bits of `hashed` that distinguish it within its primary bucket."""
    return shift_right(hashed, 64 - table.key_bits) & (1 << table.remainder_bits) - 1


@inline
def compute_overflow_flag(remainder: int) -> int:
    """Return the overflow-filter bit mask for `remainder`, or 0 if `remainder` is 0.

    Remainder 0 is always in its primary bucket: its alternate stored key, 0, denotes an empty slot.
    """
    return (remainder != 0) << (remainder & FILTER_BITS - 1)


@inline
def make_stored_key(remainder: int, is_primary: bool) -> int:
    """Return the stored key: `remainder`, with `is_primary` appended as the lowest bit."""
    return remainder << 1 | is_primary


@inline
def get_alternate_bucket(table: Table, block: int, bucket: int, remainder: int, sign: int) -> int:
    """Return the other bucket in `block` of the key that has `remainder` and is in `bucket`.

    `sign` is 1 if `bucket` is the key's primary bucket in `table`, and -1 if it is the alternate.
    """
    size = table.buckets_per_block
    index = bucket - block * size + sign * (1 + ((remainder & 0x7FFF) * (size - 1) >> 15))
    return block * size + index + size * ((index < 0) - (index >= size))


@inline
def unhash_key(table: Table, bucket: int, key: int) -> tuple[int, int]:
    """Return the context's dense index and the word of the stored `key` in `bucket`."""
    remainder, bucket_count = key >> 1, table.block_count * table.buckets_per_block
    if not key & 1:
        block = bucket // table.buckets_per_block
        bucket = get_alternate_bucket(table, block, bucket, remainder, -1)
    min_hash = ((bucket << 32) + bucket_count - 1) // bucket_count << table.key_bits - 32
    hashed = min_hash + (remainder - min_hash & (1 << table.remainder_bits) - 1)
    scrambled = _apply_xorshift(
        table, wrapping_multiply(hashed << 64 - table.key_bits, UNSCRAMBLE_2)
    )
    aligned_key = wrapping_multiply(scrambled, UNSCRAMBLE_1)
    return divmod(shift_right(aligned_key, 64 - table.key_bits), table.vocabulary_size)


@inline
def get_bucket_address(table: Table, slot: int) -> int:
    """Return the address of the bucket of `table` that contains `slot`."""
    return table.address + (slot >> POSITION_BITS) * BUCKET_BYTES


@inline
def _count_high_bits(table: Table) -> int:
    """Return the number of bits of a stored key of `table` that are not in its tag."""
    return table.remainder_bits + 1 - TAG_BITS


@inline
def _locate_field(table: Table, slot: int, bit_offset: int) -> tuple[int, int]:
    """Return the byte address and the shift of the field at `bit_offset` in the entry `slot`."""
    entry_bits = table.prob_bits + table.backoff_bits + _count_high_bits(table)
    bit = (slot & MAX_BUCKET_SIZE - 1) * entry_bits + bit_offset
    return get_bucket_address(table, slot) + (bit >> 3), bit & 7


@inline
def _read_field(table: Table, slot: int, bit_offset: int, bits: int) -> int:
    """Return the `bits` bits at `bit_offset` in the entry `slot`."""
    address, shift = _locate_field(table, slot, bit_offset)
    return load64(address) >> shift & (1 << bits) - 1


@inline
def _write_field(table: Table, slot: int, bit_offset: int, value: int) -> None:
    """Write `value` to the field at `bit_offset` in the entry `slot`, which must be 0."""
    address, shift = _locate_field(table, slot, bit_offset)
    store64(address, load64(address) | value << shift)


@inline
def _get_filter_and_tags(table: Table, slot: int) -> Pointer:
    """Return the overflow filter (item 0) and the tags of the bucket that contains `slot`."""
    bucket_end = get_bucket_address(table, slot) + BUCKET_BYTES
    return make_pointer(bucket_end - 2 * (table.bucket_size + 1), np.uint16)


@inline
def _read_high_bits(table: Table, slot: int) -> int:
    """Return the stored key at `slot` in `table` without its tag."""
    return _read_field(table, slot, table.prob_bits + table.backoff_bits, _count_high_bits(table))


@inline
def read_key(table: Table, slot: int) -> int:
    """Return the stored key at `slot` in `table`, or 0 if the slot is empty."""
    tag = int64(_get_filter_and_tags(table, slot)[1 + (slot & MAX_BUCKET_SIZE - 1)])
    return _read_high_bits(table, slot) << TAG_BITS | tag


@inline
def _decode_value(codebook: int, bits: int, code: int) -> float:
    """Return item `code` of the float32 array at address `codebook`.

    If `bits` is UNQUANTIZED_BITS, returns the float whose bit pattern is `code` instead.
    """
    return (
        bits_to_float(code)
        if bits == UNQUANTIZED_BITS
        else make_pointer(codebook, np.float32)[code]
    )


@inline
def read_log_prob(table: Table, slot: int) -> float:
    """Return the log10 probability at `slot` in `table`, or NaN if the entry is blank."""
    code = _read_field(table, slot, 0, table.prob_bits)
    return _decode_value(table.prob_codebook, table.prob_bits, code)


@inline
def read_backoff_code(table: Table, slot: int) -> int:
    """Return the backoff code at `slot` in `table`: LEAF_CODE at the highest order."""
    return _read_field(table, slot, table.prob_bits, table.backoff_bits)


@inline
def decode_backoff(table: Table, code: int) -> float:
    """Return the log10 backoff weight that `code` represents in `table`."""
    return _decode_value(table.backoff_codebook, table.backoff_bits, code)


@inline
def write_entry(table: Table, slot: int, key: int, prob_code: int) -> None:
    """Write the stored `key` and `prob_code` to the empty `slot` of `table`."""
    _get_filter_and_tags(table, slot)[1 + (slot & MAX_BUCKET_SIZE - 1)] = key
    _write_field(table, slot, 0, prob_code)
    _write_field(table, slot, table.prob_bits + table.backoff_bits, key >> TAG_BITS)


@inline
def write_backoff_code(table: Table, slot: int, code: int) -> None:
    """Set the backoff code at `slot` in `table`, which must be LEAF_CODE, to `code`."""
    _write_field(table, slot, table.prob_bits, code)


@inline
def write_overflow(table: Table, primary_bucket: int, remainder: int) -> None:
    """Set the flag of `remainder` in the overflow filter of `primary_bucket`."""
    slot = primary_bucket << POSITION_BITS
    _get_filter_and_tags(table, slot)[0] |= compute_overflow_flag(remainder)


@inline
def prefetch_entry(table: Table, context: int, word: int) -> None:
    """Prefetch the primary bucket in `table` of the n-gram (`context`, `word`)."""
    bucket_count = table.block_count * table.buckets_per_block
    bucket = scale_hash(hash_key(table, context, word), bucket_count)
    prefetch(table.address + bucket * BUCKET_BYTES)


@inline
def collect_indices(flags: Pointer, count: int, indices: Pointer) -> int:
    """Write each i below `count` whose byte `flags[i]` is 1 to `indices`; return their number.

    `indices` are uint16. They are written four at a time, without a branch on the flags.
    """
    index_count, offsets = ZERO, ZERO
    for start in range(0, count, 64):
        size = min(count - start, 64)
        mask = compare_bytes(get_address(flags) + start, 1) & shift_right(-1, 64 - size)
        for _ in range((size + 3) >> 2):
            store64(get_address(indices) + 2 * index_count, SET_BIT_POSITIONS[mask & 15] + offsets)
            index_count += count_ones(mask & 15)
            mask, offsets = shift_right(mask, 4), offsets + 0x0004_0004_0004_0004
    return index_count


@inline
def _match_tags(table: Table, address: int, key: int) -> int:
    """Return a bit mask of the positions in the bucket at `address` whose tag is that of `key`."""
    tags_address = address + BUCKET_BYTES - 2 * MAX_BUCKET_SIZE
    return compare_shorts(tags_address, key) >> MAX_BUCKET_SIZE - table.bucket_size


@inline
def _probe_bucket(table: Table, bucket: int, key: int) -> int:
    """Return the slot of the stored `key` in `bucket` of `table`, or ABSENT."""
    first_slot, high_bits = bucket << POSITION_BITS, key >> TAG_BITS
    matches = _match_tags(table, get_bucket_address(table, first_slot), key)
    while (
        matches & matches - 1
        and _read_high_bits(table, first_slot + count_trailing_zeros(matches)) != high_bits
    ):
        matches &= matches - 1
    slot = first_slot + (count_trailing_zeros(matches) & MAX_BUCKET_SIZE - 1)
    return slot | ((matches != 0) & (_read_high_bits(table, slot) == high_bits)) - 1


@internal_kernel
def find_entries(
    table: Table, contexts: Pointer, words: Pointer, count: int, slots: Pointer, codes: Pointer
) -> None:
    """Look up the n-gram (`contexts[i]`, `words[i]`) for each i below `count` <= CHUNK_SIZE.

    Sets `slots[i]` to its slot or ABSENT, and `codes[i]` to its entry for `unpack_codes`. Only the
    loop that reads the buckets is scalar, and it is short so that many cache misses overlap.
    """
    addresses, keys = (
        allocate_on_stack(ARRAY_SIZE, np.int64),
        allocate_on_stack(ARRAY_SIZE, np.int64),
    )
    positions, filters = (
        allocate_on_stack(ARRAY_SIZE, np.int64),
        allocate_on_stack(ARRAY_SIZE, np.uint16),
    )
    needs_retry, retry_indices = (
        allocate_on_stack(ARRAY_SIZE, np.uint8),
        allocate_on_stack(ARRAY_SIZE, np.uint16),
    )
    bucket_count = table.block_count * table.buckets_per_block
    for i in range(count):
        hashed = hash_key(table, contexts[i], words[i])
        addresses[i] = table.address + scale_hash(hashed, bucket_count) * BUCKET_BYTES
        keys[i] = make_stored_key(extract_remainder(table, hashed), True)
    for i in range(min(count, PREFETCH_DISTANCE)):
        prefetch(addresses[i])
        addresses[count + i] = addresses[i]

    # One load covers a quantized entry. Of an unquantized entry, it reads the key's high bits.
    code_bits, high_bit_count = table.prob_bits + table.backoff_bits, _count_high_bits(table)
    skipped_bits = code_bits if table.prob_bits == UNQUANTIZED_BITS else 0
    filter_offset = BUCKET_BYTES - 2 * (table.bucket_size + 1)
    for i in range(count):
        prefetch(addresses[i + min(count, PREFETCH_DISTANCE)])
        address = addresses[i]
        position = positions[i] = count_trailing_zeros(_match_tags(table, address, keys[i]))
        bit = (position & MAX_BUCKET_SIZE - 1) * (code_bits + high_bit_count) + skipped_bits
        filters[i] = make_pointer(address + filter_offset, np.uint16)[0]
        codes[i] = shift_right(load64(address + (bit >> 3)), bit & 7)
    for i in range(count):
        high_bits = shift_right(codes[i], code_bits - skipped_bits) & (1 << high_bit_count) - 1
        has_tag = positions[i] < MAX_BUCKET_SIZE
        is_found = has_tag & (high_bits == shift_right(keys[i], TAG_BITS))
        slot = shift_right(addresses[i] - table.address, 2) + positions[i]
        slots[i] = slot if is_found else ABSENT
        has_overflowed = shift_right(filters[i], shift_right(keys[i], 1) & FILTER_BITS - 1) & 1
        needs_retry[i] = (not is_found) & (has_tag | has_overflowed)

    retry_count = collect_indices(needs_retry, count, retry_indices)
    for retry in range(retry_count):
        i = int64(retry_indices[retry])
        bucket = (addresses[i] - table.address) // BUCKET_BYTES
        if positions[i] < MAX_BUCKET_SIZE:  # rare: the first equal tag belongs to another key
            slots[i] = _probe_bucket(table, bucket, keys[i])
        if slots[i] == ABSENT and compute_overflow_flag(keys[i] >> 1):
            block = scale_hash(hash_key(table, contexts[i], words[i]), table.block_count)
            bucket = get_alternate_bucket(table, block, bucket, keys[i] >> 1, 1)
            keys[i] = make_stored_key(keys[i] >> 1, False)
        addresses[i] = bucket
        prefetch(table.address + bucket * BUCKET_BYTES)
    for retry in range(retry_count):
        i = int64(retry_indices[retry])
        slot = slots[i] = _probe_bucket(table, addresses[i], keys[i])
        codes[i] = _read_field(table, max(slot, 0), ZERO, code_bits - skipped_bits)
    for i in range(count if skipped_bits else 0):
        slot = max(slots[i], 0)
        prob_code = _read_field(table, slot, ZERO, table.prob_bits)
        codes[i] = prob_code | read_backoff_code(table, slot) << table.prob_bits


@inline
def unpack_codes(table: Table, codes: int) -> tuple[float, int]:
    """Return the log10 probability and the backoff code of `codes`, from `find_entries`."""
    prob_code = codes & (1 << table.prob_bits) - 1
    backoff_code = shift_right(codes, table.prob_bits) & (1 << table.backoff_bits) - 1
    return _decode_value(table.prob_codebook, table.prob_bits, prob_code), backoff_code


@inline
def find_slots(table: Table, contexts: Pointer, words: Pointer, count: int, slots: Pointer) -> None:
    """Set `slots[i]` to the slot in `table` of (`contexts[i]`, `words[i]`), or to ABSENT.

    i ranges below `count`, which must not exceed CHUNK_SIZE.
    """
    find_entries(table, contexts, words, count, slots, allocate_on_stack(ARRAY_SIZE, np.int64))
