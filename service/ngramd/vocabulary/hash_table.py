"""The hash table from a word's bytes to its id, with linear probing.

A slot is two integers: the word's first 8 bytes; then 3 more, its length and its id. So one cache
line identifies a word of up to 11 bytes, and only a longer one is compared with its stored bytes.
Kernels read up to 16 bytes from a word's start, so words must lie in padded text.
"""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array, UInt8Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64, shift_right, wrapping_multiply
from ngramd.jit.pointers import (
    Pointer,
    allocate_on_stack,
    cast_pointer,
    copy_items,
    get_pointer,
    load8,
    load64,
    prefetch,
)
from ngramd.vocabulary.scanner import LF, allocate_padded_buffer

NOT_FOUND = -1
INLINE_BYTES = 11
ID_SHIFT = 32
TAIL_MASK = (1 << ID_SHIFT) - 1
HASH_MULTIPLIER = 0x5851F42D4C957F2D
BATCH_SIZE = 192  # lookups whose cache misses overlap
# A row of `slots`: the word's first 8 bytes; and its next 3 bytes, its length and its id.
_SLOT_DTYPE = np.dtype([("head", np.int64), ("tail", np.int64)])
SPAN_DTYPE = np.dtype([("start", np.int64), ("end", np.int64)])  # a row of `spans`, in bytes


class WordHashTable(NamedTuple):
    slots: Int64Array  # [2 * words + 1, 2]
    spellings: UInt8Array  # padded text of one word per line, by id
    offsets: Int64Array  # [words + 1]: where each word starts in `spellings`


@inline
def _load_prefix(start: Pointer, count: int) -> int:
    """Return the first `count` bytes at `start`, at most 8. `count` must be positive."""
    return load64(start) & shift_right(-1, 64 - 8 * min(count, int64(8)))


@inline
def _compute_key(start: Pointer, length: int) -> tuple[int, int]:
    """Return the slot's head and tail, without an id, for the `length` bytes at `start`."""
    tail_length = min(max(length - 8, ZERO), int64(INLINE_BYTES - 8))
    tail = load64(start + 8) & ((1 << 8 * tail_length) - 1)
    return _load_prefix(start, length), tail | min(length, int64(255)) << 24


@inline
def _mix_hash(state: int, value: int) -> int:
    state = wrapping_multiply(state ^ value, HASH_MULTIPLIER)
    return state ^ shift_right(state, 32)


@inline
def _get_initial_slot(start: Pointer, length: int, head: int, tail: int, slot_count: int) -> int:
    """Return the first slot to probe for the word at `start`, whose key is `head` and `tail`."""
    state = _mix_hash(_mix_hash(ZERO, head), tail)
    offset = INLINE_BYTES
    while offset < length:
        state = _mix_hash(state, _load_prefix(start + offset, length - offset))
        offset += 8
    return shift_right(state, 32) * slot_count >> 32


@inline
def _matches_long_word(hash_table: WordHashTable, word: int, start: Pointer, length: int) -> bool:
    """Return whether the word with the id `word` equals the `length` bytes at `start`.

    The first INLINE_BYTES bytes are not compared.
    """
    offsets = get_pointer(hash_table.offsets)
    if offsets[word + 1] - offsets[word] != length + 1:
        return False
    stored = get_pointer(hash_table.spellings) + offsets[word]
    difference, offset = ZERO, int64(INLINE_BYTES)
    while offset < length and not difference:
        count = length - offset
        difference = _load_prefix(stored + offset, count) ^ _load_prefix(start + offset, count)
        offset += 8
    return difference == 0


@inline
def _probe_slots(
    hash_table: WordHashTable, start: Pointer, length: int, head: int, tail: int, slot: int
) -> tuple[int, int]:
    """Return the id and the slot in `hash_table` of the `length` bytes at `start`.

    `head` and `tail` are their key, and probing starts at `slot`. If they are absent, returns
    NOT_FOUND and the first empty slot.
    """
    slots = cast_pointer(hash_table.slots, _SLOT_DTYPE)
    while True:
        entry = slots[slot]
        word = entry.tail >> ID_SHIFT
        has_key = (entry.head ^ head) | ((entry.tail & TAIL_MASK) ^ tail) == 0
        if has_key and (
            length <= INLINE_BYTES or _matches_long_word(hash_table, word, start, length)
        ):
            return word, slot
        if entry.tail == 0:
            return NOT_FOUND, slot
        slot = slot + 1 if slot + 1 < len(hash_table.slots) else 0


@inline
def find_word(hash_table: WordHashTable, start: Pointer, length: int) -> int:
    """Return the id in `hash_table` of the `length` bytes at `start`, or NOT_FOUND."""
    head, tail = _compute_key(start, length)
    slot = _get_initial_slot(start, length, head, tail, len(hash_table.slots))
    return _probe_slots(hash_table, start, length, head, tail, slot)[0]


@inline
def _prefetch_slots(
    hash_table: WordHashTable,
    text: Pointer,
    spans: Pointer,
    count: int,
    keys: Pointer,
    slots: Pointer,
) -> None:
    """Write the `keys` and initial `slots` of `count` `spans` of `text`, and prefetch the slots."""
    for i in range(count):
        start, length = text + spans[i].start, spans[i].end - spans[i].start
        head, tail = _compute_key(start, length)
        slot = _get_initial_slot(start, length, head, tail, len(hash_table.slots))
        prefetch(cast_pointer(hash_table.slots, _SLOT_DTYPE) + slot)
        keys[i].head, keys[i].tail = head, tail
        slots[i] = slot


@inline
def find_word_batch(
    hash_table: WordHashTable, text: Pointer, spans: Pointer, count: int, ids: Pointer
) -> None:
    """Set `ids[i]` to the id in `hash_table`, or NOT_FOUND, of each of `count` `spans` of `text`.

    `spans` are of SPAN_DTYPE. `count` must not exceed BATCH_SIZE.
    """
    keys = allocate_on_stack(BATCH_SIZE, _SLOT_DTYPE)
    _prefetch_slots(hash_table, text, spans, count, keys, ids)
    for i in range(count):
        start, length = text + spans[i].start, spans[i].end - spans[i].start
        key = keys[i]
        ids[i] = _probe_slots(hash_table, start, length, key.head, key.tail, int64(ids[i]))[0]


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
        batch_spans = cast_pointer(spans, SPAN_DTYPE) + first
        count = min(int64(BATCH_SIZE), len(spans) - first)
        find_word_batch(hash_table, get_pointer(text), batch_spans, count, get_pointer(ids) + first)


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
    copy_items(word_bytes, preallocated.spellings, offsets[word_count])
    return WordHashTable(preallocated.slots, word_bytes, offsets[: word_count + 1].copy()), ids


@internal_kernel
def _insert_words(
    hash_table: WordHashTable, text: UInt8Array, spans: Int64Array, ids: Int32Array
) -> int:
    """Insert `spans` of `text` into the empty `hash_table`, and return its word count.

    Sets `ids[i]` to the id of `spans[i]`.
    """
    keys, word_count = allocate_on_stack(BATCH_SIZE, _SLOT_DTYPE), 0
    slots = cast_pointer(hash_table.slots, _SLOT_DTYPE)
    for first in range(0, len(spans), BATCH_SIZE):
        batch_spans = cast_pointer(spans, SPAN_DTYPE) + first
        batch_ids = get_pointer(ids) + first
        count = min(int64(BATCH_SIZE), len(spans) - first)
        _prefetch_slots(hash_table, get_pointer(text), batch_spans, count, keys, batch_ids)
        for i in range(count):
            start = get_pointer(text) + batch_spans[i].start
            length = batch_spans[i].end - batch_spans[i].start
            head, tail = keys[i].head, keys[i].tail
            word, slot = _probe_slots(hash_table, start, length, head, tail, int64(batch_ids[i]))
            if word == NOT_FOUND:
                word, offset = word_count, hash_table.offsets[word_count]
                slots[slot].head, slots[slot].tail = head, tail | word << ID_SHIFT
                copy_items(get_pointer(hash_table.spellings) + offset, start, length)
                hash_table.spellings[offset + length] = LF
                hash_table.offsets[word + 1] = offset + length + 1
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
        stored = get_pointer(hash_table.spellings) + start
        while length < max_length and load8(stored + length) == prefix[length]:
            length += 1
        matches[word] = length == len(prefix)
    return matches
