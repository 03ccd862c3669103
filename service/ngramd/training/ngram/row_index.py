"""Kernels that classify, deduplicate and copy rows of word ids.

An import's n-grams are nearly all distinct, so one hash lookup for each is several times faster
than grouping them word by word, as counting does.
"""

import itertools

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array
from ngramd.jit import inline, kernel
from ngramd.jit.intrinsics import int64, shift_right, wrapping_multiply
from ngramd.jit.pointers import Pointer, get_pointer, load64, prefetch
from ngramd.training.ngram.rows import NO_WORD

HASH_MULTIPLIER = 0x5851F42D4C957F2D
LOW_HALF = (1 << 32) - 1
PREFETCH_DISTANCE = 24


@inline
def _load_last_ids(ids: Pointer, width: int) -> int:
    """Return the last two of the `width` `ids`, or the only one."""
    return load64(ids + width - 2) if width > 1 else int64(ids[0])


@inline
def _mix_hash(state: int) -> int:
    return wrapping_multiply(state ^ shift_right(state, 31), HASH_MULTIPLIER)


def index_distinct_rows(
    ids: Int32Array, rows: Int32Array, start_column: int, stop_column: int
) -> tuple[Int32Array, Int32Array]:
    """Number the distinct values of `ids[rows, start_column:stop_column]` as they first appear.

    Return the number of each of `rows`, and the first row that has each number.

    Rows are numbered by their hashes and compared afterwards, in a loop whose cache misses
    overlap. In the rare case of a collision, they are hashed again with another seed.
    """
    for seed in itertools.count():
        numbers, first_rows = _index_hashes(
            _hash_rows(ids, rows, start_column, stop_column, seed), rows
        )
        if _are_rows_equal(ids, rows, first_rows, numbers, start_column, stop_column):
            break
    return numbers, first_rows


@kernel
def _hash_rows(
    ids: Int32Array, rows: Int32Array, start_column: int, stop_column: int, seed: int
) -> Int64Array:
    """Return the hash of each of `ids[rows, start_column:stop_column]`."""
    base, stride = get_pointer(ids) + start_column, ids.shape[1]
    width, hashes = stop_column - start_column, np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        row_ids = base + stride * rows[index]
        state, offset = _load_last_ids(row_ids, width) + seed, 0
        while offset < width - 2:
            state = _mix_hash(state) ^ load64(row_ids + offset)
            offset += 2
        hashes[index] = _mix_hash(_mix_hash(state))
    return hashes


@kernel
def _index_hashes(hashes: Int64Array, rows: Int32Array) -> tuple[Int32Array, Int32Array]:
    """Return the same as `index_distinct_rows`, for `rows` that are identified by `hashes`."""
    slot_count = 3 * len(rows) // 2 + 1
    table = np.zeros(slot_count, np.int64)  # the low half of a hash, above its number plus 1
    numbers, first_rows = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    distinct_count = 0
    for index in range(len(rows)):
        next_hash = hashes[np.uint64(min(index + PREFETCH_DISTANCE, len(rows) - 1))]
        prefetch(get_pointer(table) + (shift_right(next_hash, 32) * slot_count >> 32))
        slot, tag = shift_right(hashes[index], 32) * slot_count >> 32, hashes[index] << 32
        entry = table[np.uint64(slot)]
        while (entry != 0) & (entry & ~LOW_HALF != tag):
            slot = slot + 1 if slot + 1 < slot_count else 0
            entry = table[np.uint64(slot)]
        first_rows[np.uint64(distinct_count)] = rows[index]
        distinct_count += entry == 0
        entry |= (tag | distinct_count) * (entry == 0)
        table[np.uint64(slot)], numbers[index] = entry, (entry & LOW_HALF) - 1
    return numbers, first_rows[:distinct_count]


@kernel
def _are_rows_equal(
    ids: Int32Array,
    rows: Int32Array,
    first_rows: Int32Array,
    numbers: Int32Array,
    start_column: int,
    stop_column: int,
) -> bool:
    """Return whether `ids[rows]` equals `ids[first_rows[numbers]]`.

    Only the columns `start_column:stop_column` are compared.
    """
    base, stride = get_pointer(ids) + start_column, ids.shape[1]
    width, difference = stop_column - start_column, 0
    for index in range(len(rows)):
        first_row = first_rows[np.uint32(numbers[index])]
        if first_row != rows[index]:
            row_ids, other, offset = base + stride * rows[index], base + stride * first_row, 0
            difference |= _load_last_ids(row_ids, width) ^ _load_last_ids(other, width)
            while offset < width - 2 and load64(row_ids + offset) == load64(other + offset):
                offset += 2
            difference |= offset < width - 2
    return difference == 0


@kernel
def sort_rows_by_class(ids: Int32Array, wildcard: int) -> tuple[Int32Array, Int64Array]:
    """Return the row indices of `ids` in stable order of class, and the start of each class.

    A row's class is twice its length, plus 1 if its first id is `wildcard`.
    """
    classes, starts = np.empty(len(ids), np.uint8), np.zeros(2 * ids.shape[1] + 4, np.int64)
    for row in range(len(ids)):
        length = ids.shape[1]
        while ids[row, np.uint64(length - 1)] == NO_WORD:
            length -= 1
        classes[row] = 2 * length + (ids[row, 0] == wildcard)
        starts[classes[row] + 2] += 1
    for index in range(2, len(starts)):
        starts[index] += starts[index - 1]
    rows = np.empty(len(ids), np.int32)
    for row in range(len(ids)):
        rows[np.uint64(starts[classes[row] + 1])] = row
        starts[classes[row] + 1] += 1
    return rows, starts


@kernel
def reverse_rows(ids: Int32Array, first_id: int, output: Int32Array) -> None:
    """Write each row of `ids` reversed to `output`, after `first_id` if `output` is wider."""
    width, output_width = ids.shape[1], output.shape[1]
    source, target = (get_pointer(ids), get_pointer(output))
    for row in range(len(ids)):
        target[row * output_width] = first_id
    for column in range(width):
        for row in range(len(ids)):
            target[(row + 1) * output_width - 1 - column] = source[row * width + column]


@kernel
def select_reversed_rows(
    ids: Int32Array, rows: Int32Array, start_column: int, stop_column: int
) -> Int32Array:
    """Return `ids[rows, start_column:stop_column]` with its columns reversed."""
    output = np.empty((len(rows), stop_column - start_column), np.int32)
    for column in range(output.shape[1]):
        for index in range(len(rows)):
            output[index, column] = ids[np.uint32(rows[index]), np.uint64(stop_column - 1 - column)]
    return output
