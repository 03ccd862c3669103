"""The table of one order: a two-choice cuckoo hash table whose buckets are cache lines.

An n-gram's key is (its context's slot in the table of the next lower order, its last word). An
invertible hash splits the key into a bucket index and a stored remainder, so lookups are exact and
a table can be enumerated. A bucket holds, from its first bit:

    bucket_size x (probability code, backoff code, high bits of the stored key)   without padding
    a 16-bit filter of the keys that overflowed to their alternate bucket
    bucket_size x (low 16 bits of the stored key)                                 one SIMD compare

A slot is numbered 16 * bucket + position. At order 1, a word's slot is its id.
"""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, UInt8Array
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import (
    ZERO,
    bits_to_float,
    count_ones,
    count_trailing_zeros,
    int64,
    shift_right,
    wrapping_multiply,
)
from ngramd.jit.pointers import (
    Pointer,
    allocate_on_stack,
    cast_pointer,
    compare_bytes,
    compare_shorts,
    load64,
    prefetch,
    slice_pointer,
    store64,
)
from ngramd.models.ngram.geometry import (
    BUCKET_BYTES,
    FILTER_BITS,
    MAX_BUCKET_SIZE,
    POSITION_BITS,
    TAG_BITS,
    UNQUANTIZED_BITS,
    Geometry,
)
from ngramd.vocabulary.vocabulary import BOS

LEAF_CODE = 0  # the backoff code of an n-gram that is not the context of a longer one
ABSENT = -1
BACKOFF, STUPID, FLAT = range(3)
CHUNK_SIZE = 512  # the maximum number of keys per `find_entries` call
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


class Location(NamedTuple):
    """The offset and the size in bytes of a section in `NgramTables.memory`."""

    offset: int = 0
    size: int = 0


_LOCATION_DTYPE = np.dtype([(name, np.int64) for name in Location._fields])
DESCRIPTOR_DTYPE = np.dtype(
    [(name, np.int64) for name in Geometry._fields]
    + [(name, _LOCATION_DTYPE) for name in ("buckets", "prob_codebook", "backoff_codebook")]
    + [("rule", np.int64), ("unseen_context_value", np.float32), ("separator_id", np.int32)],
    align=True,
)


class NgramTables(NamedTuple):
    """The tables of consecutive orders, as Python passes them to a kernel.

    Numba takes 0.6 microseconds to identify a named tuple, so short kernels receive its fields.
    """

    memory: UInt8Array  # the model's file, or the buckets of a table that is being filled
    descriptors: Array  # of DESCRIPTOR_DTYPE, one per table

    def select_table(self, row: int) -> "NgramTables":
        """Return the table of `descriptors[row]` alone."""
        return NgramTables(self.memory, self.descriptors[row : row + 1])


class Table(NamedTuple):
    """One table inside a kernel: the fields of its `Geometry`, its sections and its rule."""

    block_count: int
    buckets_per_block: int
    bucket_size: int
    context_bucket_size: int
    context_count: int
    vocabulary_size: int
    key_bits: int
    remainder_bits: int
    prob_bits: int
    backoff_bits: int
    buckets: Pointer  # to bytes
    prob_codebook: Pointer
    backoff_codebook: Pointer
    rule: int
    unseen_context_value: float  # the log10 value or weight of an unseen context
    separator_id: int  # of the unigram table: this id is a context, but is not predicted


def describe_table(
    geometry: Geometry,
    buckets: Location,
    prob_codebook: Location = Location(),  # noqa: B008
    backoff_codebook: Location = Location(),  # noqa: B008
) -> Array:
    """Return `NgramTables.descriptors` for one table under the backoff rule."""
    fields = *geometry, buckets, prob_codebook, backoff_codebook, BACKOFF, 0.0, BOS
    return np.array([fields], DESCRIPTOR_DTYPE)


@inline
def count_tables(tables: NgramTables) -> int:
    return len(tables.descriptors)


@inline
def get_table(tables: NgramTables, row: int) -> Table:
    """Return the table of `tables.descriptors[row]`.

    Its fields are copied, so that a loop need not reload them after each store.
    """
    memory, descriptor = tables.memory, tables.descriptors[np.uint64(row)]
    buckets = descriptor.buckets
    probs, backoffs = descriptor.prob_codebook, descriptor.backoff_codebook
    return Table(
        block_count=descriptor.block_count,
        buckets_per_block=descriptor.buckets_per_block,
        bucket_size=descriptor.bucket_size,
        context_bucket_size=descriptor.context_bucket_size,
        context_count=descriptor.context_count,
        vocabulary_size=descriptor.vocabulary_size,
        key_bits=descriptor.key_bits,
        remainder_bits=descriptor.remainder_bits,
        prob_bits=descriptor.prob_bits,
        backoff_bits=descriptor.backoff_bits,
        buckets=slice_pointer(memory, buckets.offset, buckets.size),
        prob_codebook=cast_pointer(slice_pointer(memory, probs.offset, probs.size), np.float32),
        backoff_codebook=cast_pointer(
            slice_pointer(memory, backoffs.offset, backoffs.size), np.float32
        ),
        rule=descriptor.rule,
        unseen_context_value=descriptor.unseen_context_value,
        separator_id=descriptor.separator_id,
    )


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
def get_bucket(table: Table, slot: int) -> Pointer:
    """Return the first byte of the bucket of `table` that contains `slot`."""
    return table.buckets + (slot >> POSITION_BITS) * BUCKET_BYTES


@inline
def _count_high_bits(table: Table) -> int:
    """Return the number of bits of a stored key of `table` that are not in its tag."""
    return table.remainder_bits + 1 - TAG_BITS


@inline
def _locate_field(table: Table, slot: int, bit_offset: int) -> tuple[Pointer, int]:
    """Return the first byte and the shift of the field at `bit_offset` in the entry `slot`."""
    entry_bits = table.prob_bits + table.backoff_bits + _count_high_bits(table)
    bit = (slot & MAX_BUCKET_SIZE - 1) * entry_bits + bit_offset
    return get_bucket(table, slot) + (bit >> 3), bit & 7


@inline
def _read_field(table: Table, slot: int, bit_offset: int, bits: int) -> int:
    """Return the `bits` bits at `bit_offset` in the entry `slot`."""
    first_byte, shift = _locate_field(table, slot, bit_offset)
    return load64(first_byte) >> shift & (1 << bits) - 1


@inline
def _write_field(table: Table, slot: int, bit_offset: int, value: int) -> None:
    """Write `value` to the field at `bit_offset` in the entry `slot`, which must be 0."""
    first_byte, shift = _locate_field(table, slot, bit_offset)
    store64(first_byte, load64(first_byte) | value << shift)


@inline
def _get_filter_and_tags(table: Table, slot: int) -> Pointer:
    """Return the overflow filter (item 0) and the tags of the bucket that contains `slot`."""
    bucket_end = get_bucket(table, slot) + BUCKET_BYTES
    return cast_pointer(bucket_end - 2 * (table.bucket_size + 1), np.uint16)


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
def _decode_value(codebook: Pointer, bits: int, code: int) -> float:
    """Return `codebook[code]`, or the float whose bit pattern is `code` if there is no codebook.

    There is none if `bits` is UNQUANTIZED_BITS, or 0 as for the highest order's backoff weights.
    """
    return codebook[code] if bits & UNQUANTIZED_BITS - 1 else bits_to_float(code)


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
    prefetch(table.buckets + bucket * BUCKET_BYTES)


@inline
def collect_indices(flags: Pointer, count: int, indices: Pointer) -> int:
    """Write each i below `count` whose byte `flags[i]` is 1 to `indices`; return their number.

    `indices` are uint16. They are written four at a time, without a branch on the flags.
    """
    index_count, offsets = ZERO, ZERO
    for start in range(0, count, 64):
        size = min(count - start, 64)
        mask = compare_bytes(flags + start, 1) & shift_right(-1, 64 - size)
        for _ in range((size + 3) >> 2):
            store64(indices + index_count, SET_BIT_POSITIONS[mask & 15] + offsets)
            index_count += count_ones(mask & 15)
            mask, offsets = shift_right(mask, 4), offsets + 0x0004_0004_0004_0004
    return index_count


@inline
def _match_tags(table: Table, bucket: Pointer, key: int) -> int:
    """Return a bit mask of the positions in `bucket` whose tag is that of `key`."""
    last_shorts = bucket + (BUCKET_BYTES - 2 * MAX_BUCKET_SIZE)
    return compare_shorts(last_shorts, key) >> MAX_BUCKET_SIZE - table.bucket_size


@inline
def _probe_bucket(table: Table, bucket: int, key: int) -> int:
    """Return the slot of the stored `key` in `bucket` of `table`, or ABSENT."""
    first_slot, high_bits = bucket << POSITION_BITS, key >> TAG_BITS
    matches = _match_tags(table, get_bucket(table, first_slot), key)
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
    offsets = allocate_on_stack(ARRAY_SIZE, np.int64)  # of the bucket to read, in bytes
    keys = allocate_on_stack(ARRAY_SIZE, np.int64)
    positions = allocate_on_stack(ARRAY_SIZE, np.int64)
    filters = allocate_on_stack(ARRAY_SIZE, np.uint16)
    needs_retry = allocate_on_stack(ARRAY_SIZE, np.uint8)
    retry_indices = allocate_on_stack(ARRAY_SIZE, np.uint16)
    bucket_count = table.block_count * table.buckets_per_block
    for i in range(count):
        hashed = hash_key(table, contexts[i], words[i])
        offsets[i] = scale_hash(hashed, bucket_count) * BUCKET_BYTES
        keys[i] = make_stored_key(extract_remainder(table, hashed), True)
    for i in range(min(count, PREFETCH_DISTANCE)):
        prefetch(table.buckets + offsets[i])
        offsets[count + i] = offsets[i]

    # One load covers a quantized entry. Of an unquantized entry, it reads the key's high bits.
    code_bits, high_bit_count = table.prob_bits + table.backoff_bits, _count_high_bits(table)
    skipped_bits = code_bits if table.prob_bits == UNQUANTIZED_BITS else 0
    filter_offset = BUCKET_BYTES - 2 * (table.bucket_size + 1)
    for i in range(count):
        prefetch(table.buckets + offsets[i + min(count, PREFETCH_DISTANCE)])
        first_byte = table.buckets + offsets[i]
        position = positions[i] = count_trailing_zeros(_match_tags(table, first_byte, keys[i]))
        bit = (position & MAX_BUCKET_SIZE - 1) * (code_bits + high_bit_count) + skipped_bits
        filters[i] = cast_pointer(first_byte + filter_offset, np.uint16)[0]
        codes[i] = shift_right(load64(first_byte + (bit >> 3)), bit & 7)
    for i in range(count):
        high_bits = shift_right(codes[i], code_bits - skipped_bits) & (1 << high_bit_count) - 1
        has_tag = positions[i] < MAX_BUCKET_SIZE
        is_found = has_tag & (high_bits == shift_right(keys[i], TAG_BITS))
        slot = shift_right(offsets[i], 2) + positions[i]
        slots[i] = slot if is_found else ABSENT
        has_overflowed = shift_right(filters[i], shift_right(keys[i], 1) & FILTER_BITS - 1) & 1
        needs_retry[i] = (not is_found) & (has_tag | has_overflowed)

    retry_count = collect_indices(needs_retry, count, retry_indices)
    for retry in range(retry_count):
        i = int64(retry_indices[retry])
        bucket = offsets[i] // BUCKET_BYTES
        if positions[i] < MAX_BUCKET_SIZE:  # rare: the first equal tag belongs to another key
            slots[i] = _probe_bucket(table, bucket, keys[i])
        if slots[i] == ABSENT and compute_overflow_flag(keys[i] >> 1):
            block = scale_hash(hash_key(table, contexts[i], words[i]), table.block_count)
            bucket = get_alternate_bucket(table, block, bucket, keys[i] >> 1, 1)
            keys[i] = make_stored_key(keys[i] >> 1, False)
        offsets[i] = bucket * BUCKET_BYTES
        prefetch(table.buckets + offsets[i])
    for retry in range(retry_count):
        i = int64(retry_indices[retry])
        slot = slots[i] = _probe_bucket(table, offsets[i] // BUCKET_BYTES, keys[i])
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
