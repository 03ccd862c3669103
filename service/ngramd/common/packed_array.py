"""Arrays of unsigned integers that are stored without padding, at up to 56 bits each."""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, UInt8Array
from ngramd.jit import inline, kernel
from ngramd.jit.intrinsics import int64
from ngramd.jit.pointers import Pointer, get_pointer, load64, store64


class PackedArray(NamedTuple):
    """A packed array inside a kernel."""

    buffer: Pointer  # to bytes
    bits: int


def compute_packed_size(item_count: int, bits: int) -> int:
    """Return the buffer size in bytes for `item_count` items of `bits` bits."""
    return item_count * bits // 8 + 8  # the last item is read with a 64-bit load too


@inline
def read_packed_item(packed: PackedArray, index: int) -> int:
    """Return item `index` of `packed`."""
    bit = index * packed.bits
    return load64(packed.buffer + (bit >> 3)) >> (bit & 7) & (1 << packed.bits) - 1


@inline
def write_packed_item(packed: PackedArray, index: int, value: int) -> None:
    """Set item `index` of `packed`, which must be 0, to `value`."""
    bit = index * packed.bits
    first_byte = packed.buffer + (bit >> 3)
    store64(first_byte, load64(first_byte) | int64(value) << (bit & 7))


def pack_array(values: Array, bits: int) -> UInt8Array:
    """Return a buffer that holds `values` at `bits` bits each."""
    packed = np.zeros(compute_packed_size(len(values), bits), np.uint8)
    _write_items(packed, bits, values)
    return packed


@kernel
def _write_items(packed: UInt8Array, bits: int, values: Array) -> None:
    for index in range(len(values)):
        write_packed_item(PackedArray(get_pointer(packed), bits), index, values[index])
