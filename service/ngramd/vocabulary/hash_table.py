"""The hash table from a word's bytes to its id, with linear probing.

A slot is two integers: the word's first 8 bytes; then 3 more, its length and its id. So one cache
line identifies a word of up to 11 bytes, and only a longer one is compared with its stored bytes.
Kernels read up to 16 bytes from a word's start, so words must lie in padded text.
"""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array, UInt8Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import (
    ZERO,
    Pointer,
    allocate_on_stack,
    copy_bytes,
    get_address,
    int64,
    load8,
    load64,
    make_pointer,
    prefetch,
    shift_right,
    wrapping_multiply,
)
from ngramd.vocabulary.scanner import LF, allocate_padded_buffer

NOT_FOUND = -1
INLINE_BYTES = 11
ID_SHIFT = 32
TAIL_MASK = (1 << ID_SHIFT) - 1
HASH_MULTIPLIER = 0x5851F42D4C957F2D
BATCH_SIZE = 192  # lookups whose cache misses overlap
_KEY_CAPACITY = 2 * BATCH_SIZE


class WordHashTable(NamedTuple):
    slots: Int64Array  # [2 * words + 1, 2]
    spellings: UInt8Array  # padded text of one word per line, by id
    offsets: Int64Array  # [words + 1]: where each word starts in `spellings`


@inline
def _load_prefix(address: int, count: int) -> int:
    """Return the first `count` bytes at `address`, at most 8. `count` must be positive."""
    return load64(address) & shift_right(-1, 64 - 8 * min(count, 8))


@inline
def _compute_key(address: int, length: int) -> tuple[int, int]:
    """Return the slot's two integers, without an id, for the `length` bytes at `address`."""
    tail_length = min(max(length - 8, 0), INLINE_BYTES - 8)
    tail = load64(address + 8) & ((1 << 8 * tail_length) - 1)
    return _load_prefix(address, length), tail | min(length, 255) << 24


@inline
def _mix_hash(state: int, value: int) -> int:
    state = wrapping_multiply(state ^ value, HASH_MULTIPLIER)
    return state ^ shift_right(state, 32)


@inline
def _get_initial_slot(address: int, length: int, head: int, tail: int, slot_count: int) -> int:
    """Return the first slot to probe for the word at `address`, whose key is `head` and `tail`."""
    state = _mix_hash(_mix_hash(ZERO, head), tail)
    offset = INLINE_BYTES
    while offset < length:
        state = _mix_hash(state, _load_prefix(address + offset, length - offset))
        offset += 8
    return shift_right(state, 32) * slot_count >> 32


@inline
def _matches_long_word(hash_table: WordHashTable, word: int, address: int, length: int) -> bool:
    """Return whether the word with the id `word` equals the `length` bytes at `address`.

    The first INLINE_BYTES bytes are not compared.
    """
    start = hash_table.offsets[word]
    if hash_table.offsets[word + 1] - start != length + 1:
        return False
    stored = get_address(hash_table.spellings) + start
    difference = 0
    for offset in range(INLINE_BYTES, length, 8):
        count = length - offset
        difference |= _load_prefix(stored + offset, count) ^ _load_prefix(address + offset, count)
    return difference == 0


@inline
def _probe_slots(
    hash_table: WordHashTable, address: int, length: int, head: int, tail: int, slot: int
) -> tuple[int, int]:
    """Return the id and the slot in `hash_table` of the `length` bytes at `address`.

    `head` and `tail` are their key, and probing starts at `slot`. If they are absent, returns
    NOT_FOUND and the first empty slot.
    """
    slots = make_pointer(get_address(hash_table.slots), np.int64)
    while True:
        entry = slots[2 * slot + 1]
        word = entry >> ID_SHIFT
        has_key = (slots[2 * slot] ^ head) | ((entry & TAIL_MASK) ^ tail) == 0
        if has_key and (
            length <= INLINE_BYTES or _matches_long_word(hash_table, word, address, length)
        ):
            return word, slot
        if entry == 0:
            return NOT_FOUND, slot
        slot = slot + 1 if slot + 1 < len(hash_table.slots) else 0


@internal_kernel
def find_word(hash_table: WordHashTable, address: int, length: int) -> int:
    """Return the id in `hash_table` of the `length` bytes at `address`, or NOT_FOUND."""
    head, tail = _compute_key(address, length)
    slot = _get_initial_slot(address, length, head, tail, len(hash_table.slots))
    return _probe_slots(hash_table, address, length, head, tail, slot)[0]


@inline
def _prefetch_slots(
    hash_table: WordHashTable, base: int, spans: Pointer, count: int, keys: Pointer, slots: Pointer
) -> None:
    """Write the `keys` and initial `slots` of `count` `spans`, and prefetch those slots.

    `spans` are (start, end) offsets from the address `base`.
    """
    for i in range(count):
        address, length = base + spans[2 * i], spans[2 * i + 1] - spans[2 * i]
        head, tail = _compute_key(address, length)
        slot = _get_initial_slot(address, length, head, tail, len(hash_table.slots))
        prefetch(get_address(hash_table.slots) + 16 * slot)
        keys[2 * i], keys[2 * i + 1], slots[i] = head, tail, slot


@inline
def find_word_batch(
    hash_table: WordHashTable, base: int, spans: Pointer, count: int, ids: Pointer
) -> None:
    """Set `ids[i]` to the id in `hash_table`, or NOT_FOUND, of each of `count` `spans`.

    `spans` are (start, end) offsets from the address `base`. `count` must not exceed BATCH_SIZE.
    """
    keys = allocate_on_stack(_KEY_CAPACITY, np.int64)
    _prefetch_slots(hash_table, base, spans, count, keys, ids)
    for i in range(count):
        address, length = base + spans[2 * i], spans[2 * i + 1] - spans[2 * i]
        head, tail = keys[2 * i], keys[2 * i + 1]
        ids[i] = _probe_slots(hash_table, address, length, head, tail, int64(ids[i]))[0]


@kernel
def find_words(hash_table: WordHashTable, text: UInt8Array, spans: Int64Array) -> Int32Array:
    """Return the id of each of `spans` in the padded `text`, or NOT_FOUND."""
    ids = np.empty(len(spans), np.int32)
    _find_word_batches(hash_table, text, np.ascontiguousarray(spans), ids)
    return ids


@internal_kernel
def _find_word_batches(
    hash_table: WordHashTable, text: UInt8Array, spans: Int64Array, ids: Int32Array
) -> None:
    for first in range(0, len(spans), BATCH_SIZE):
        batch_spans = make_pointer(get_address(spans) + 16 * first, np.int64)
        batch_ids = make_pointer(get_address(ids) + 4 * first, np.int32)
        count = min(BATCH_SIZE, len(spans) - first)
        find_word_batch(hash_table, get_address(text), batch_spans, count, batch_ids)


@kernel
def build_hash_table(text: UInt8Array, spans: Int64Array) -> tuple[WordHashTable, Int32Array]:
    """Return a table of the distinct `spans` of the padded `text`, and each span's id.

    Ids are assigned in the order of first occurrence.
    """
    size = 0
    for i in range(len(spans)):
        size += spans[i, 1] - spans[i, 0] + 1
    slots = np.zeros((2 * len(spans) + 1, 2), np.int64)
    offsets = np.zeros(len(spans) + 1, np.int64)
    preallocated = WordHashTable(slots, allocate_padded_buffer(size), offsets)
    ids = np.empty(len(spans), np.int32)
    word_count = _insert_words(preallocated, text, np.ascontiguousarray(spans), ids)
    word_bytes = allocate_padded_buffer(offsets[word_count])
    copy_bytes(get_address(word_bytes), get_address(preallocated.spellings), offsets[word_count])
    return WordHashTable(preallocated.slots, word_bytes, offsets[: word_count + 1].copy()), ids


@internal_kernel
def _insert_words(
    hash_table: WordHashTable, text: UInt8Array, spans: Int64Array, ids: Int32Array
) -> int:
    """Insert `spans` of `text` into the empty `hash_table`, and return its word count.

    Sets `ids[i]` to the id of `spans[i]`.
    """
    keys, word_count = allocate_on_stack(_KEY_CAPACITY, np.int64), 0
    for first in range(0, len(spans), BATCH_SIZE):
        batch_spans = make_pointer(get_address(spans) + 16 * first, np.int64)
        batch_ids = make_pointer(get_address(ids) + 4 * first, np.int32)
        count = min(BATCH_SIZE, len(spans) - first)
        _prefetch_slots(hash_table, get_address(text), batch_spans, count, keys, batch_ids)
        for i in range(count):
            address = get_address(text) + batch_spans[2 * i]
            length = batch_spans[2 * i + 1] - batch_spans[2 * i]
            head, tail = keys[2 * i], keys[2 * i + 1]
            word, slot = _probe_slots(hash_table, address, length, head, tail, int64(batch_ids[i]))
            if word == NOT_FOUND:
                word, start = word_count, hash_table.offsets[word_count]
                hash_table.slots[slot, 0], hash_table.slots[slot, 1] = head, tail | word << ID_SHIFT
                copy_bytes(get_address(hash_table.spellings) + start, address, length)
                hash_table.spellings[start + length] = LF
                hash_table.offsets[word + 1] = start + length + 1
                word_count += 1
            batch_ids[i] = word
    return word_count


@kernel
def match_prefix(hash_table: WordHashTable, prefix: bytes) -> np.ndarray:
    """Return, for each id of `hash_table`, whether its word starts with `prefix`."""
    matches = np.empty(len(hash_table.offsets) - 1, np.bool_)
    for word in range(len(matches)):
        start = hash_table.offsets[word]
        length, max_length = 0, min(len(prefix), hash_table.offsets[word + 1] - start - 1)
        stored = get_address(hash_table.spellings) + start
        while length < max_length and load8(stored + length) == prefix[length]:
            length += 1
        matches[word] = length == len(prefix)
    return matches
