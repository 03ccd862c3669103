"""Array operations that the lattice search and the CTC search share."""

from typing import Any, TypeAlias

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import shift_right, wrapping_multiply
from ngramd.jit.pointers import copy_items
from ngramd.vocabulary.hash_table import HASH_MULTIPLIER

Record: TypeAlias = Any  # an element of a structured array, which refers to its memory

EMPTY_BUCKET = -1


@kernel
def grow_array(array: Array, min_length: int) -> Array:
    """Return a longer copy of the contiguous `array`, with at least `min_length` rows."""
    grown = np.empty((max(min_length, 2 * len(array)),) + array.shape[1:], array.dtype)  # noqa: RUF005
    copy_items(grown, array, array.size)
    return grown


@inline
def mix_hash(hash_value: int, value: int) -> int:
    """Return the hash of a sequence with the hash `hash_value` after appending `value`."""
    product = wrapping_multiply(hash_value ^ value, HASH_MULTIPLIER)
    return product ^ shift_right(product, 29)


@inline
def hash_state(states: Int64Array, row: int) -> int:
    hash_value = 1
    for column in range(states.shape[1]):
        hash_value = mix_hash(hash_value, states[row, column])
    return hash_value


@inline
def get_first_bucket(hash_value: int, bucket_count: int) -> int:
    """Return the bucket at which linear probing for `hash_value` starts."""
    return shift_right(hash_value, 32) * bucket_count >> 32


@internal_kernel
def find_cutoff(values: Float64Array, value_count: int, retained_count: int) -> tuple[float, int]:
    """Return the minimum of the `retained_count` largest `values`, and how many of those equal it.

    Reorders `values[:value_count]`, which must hold at least `retained_count` values and no NaN.
    """
    low, high, rank = 0, value_count - 1, retained_count - 1
    while low < high:
        first, middle, last = values[low], values[(low + high) >> 1], values[high]
        pivot = max(min(first, middle), min(max(first, middle), last))
        left, right = low, high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if rank <= right:
            high = right
        elif rank >= left:
            low = left
        else:
            break
    tie_count = 0
    for i in range(retained_count):
        tie_count += values[i] == values[rank]
    return values[rank], tie_count
