import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from numba.core.errors import TypingError

from ngramd.jit import inline, internal_kernel, kernel, non_allocating_kernel
from ngramd.jit.build import IS_CHECKED_BUILD
from ngramd.jit.pointers import (
    allocate_on_stack,
    cast_pointer,
    compare_bytes,
    compare_shorts,
    copy_items,
    get_pointer,
    load8,
    load64,
    prefetch,
    slice_pointer,
    store64,
    view_as_array,
)
from ngramd.jit.structs import make_struct

POINT_DTYPE = np.dtype([("x", np.int64), ("y", np.float32)], align=True)
BUFFER_SIZE = 80


class Cursor(NamedTuple):
    position: object
    count: int
    output: object


@internal_kernel
def _copy_next_item(cursor):
    cursor.output[cursor.count] = cursor.position[0]
    cursor.position += 2
    cursor.count += 1


@non_allocating_kernel
def copy_every_second_item(items, output):
    cursor = make_struct(Cursor(get_pointer(items), 0, output))
    end = get_pointer(items) + len(items)
    while cursor.position < end:
        _copy_next_item(cursor)
    return cursor.count, cursor.position - get_pointer(items), (end - 1)[-1]


@kernel
def read_unaligned(utf8):
    text = get_pointer(utf8)
    prefetch(text + (1 << 40))
    short = cast_pointer(text + 1, np.uint16)[0]
    return load8(utf8), load64(text + 1), short, compare_bytes(text, 2), compare_shorts(text, 0x302)


@kernel
def swap_points(points):
    saved, items = allocate_on_stack(1, POINT_DTYPE), get_pointer(points)
    saved[0] = items[0]
    items[0] = items[1]
    copy_items(items + 1, saved, 1)
    items[1].x += 10


@inline
def _access_pointer(pointer, operation, offset):
    if operation == 0:
        return pointer[offset]
    if operation == 1:
        pointer[offset] = 1
    elif operation == 2:
        return load64(pointer + offset)
    elif operation == 3:
        store64(pointer + offset, 1)
    elif operation == 4:
        return compare_bytes(pointer + offset, 1)
    elif operation == 5:
        return compare_shorts(pointer + offset, 1)
    elif operation == 6:
        copy_items(pointer + offset, allocate_on_stack(5, np.uint8), 5)
    elif operation == 7:
        copy_items(allocate_on_stack(5, np.uint8), pointer + offset, 5)
    elif operation == 8:
        return cast_pointer(pointer + offset, np.int32)[0]
    elif operation == 9:
        return slice_pointer(pointer, 0, BUFFER_SIZE - 2)[offset]
    else:
        return len(view_as_array(pointer + offset, 3))
    return 0


ACCESS_SIZES = [1, 1, 8, 8, 64, 32, 5, 5, 4, 3, 3]  # by operation


@kernel
def access_buffer(array, utf8, source, operation, offset):
    pointers = get_pointer(array), get_pointer(utf8), allocate_on_stack(BUFFER_SIZE, np.uint8)
    return _access_pointer(pointers[source], operation, offset)


@internal_kernel
def _read_item(array, index):
    return array[index]


@kernel
def read_item(array, index):
    return _read_item(array, index)


def test_struct_is_passed_by_reference_and_pointers_count_items():
    output = np.zeros(3, np.int64)
    assert copy_every_second_item(np.arange(10, 15, dtype=np.int32), output) == (3, 6, 13)
    assert output.tolist() == [10, 12, 14]


def test_loads_need_no_alignment():
    expected = 0, 0x0807060504030201, 0x0201, 1 << 2, 1 << 1
    assert read_unaligned(bytes(range(64))) == expected


def test_pointer_to_records_has_named_fields():
    points = np.array([(1, 0.5), (2, 1.5)], POINT_DTYPE)
    swap_points(points)
    assert points.tolist() == [(2, 1.5), (11, 0.5)]


def test_pointer_cannot_be_made_from_an_integer_or_a_strided_array():
    read_first_item = kernel(lambda memory: get_pointer(memory)[0])
    for memory in (4096, np.arange(4)[::2]):
        with pytest.raises(TypingError):
            read_first_item(memory)


@pytest.mark.skipif(not IS_CHECKED_BUILD, reason="runs in a subprocess")
@pytest.mark.parametrize("source", range(3), ids=["array", "bytes", "stack"])
@pytest.mark.parametrize(("operation", "size"), list(enumerate(ACCESS_SIZES)))
def test_checked_build_refuses_one_byte_outside_a_buffer(source, operation, size):
    arguments = np.zeros(BUFFER_SIZE, np.uint8), bytes(bytearray(BUFFER_SIZE)), source, operation
    for offset in (0, BUFFER_SIZE - size):
        access_buffer(*arguments, offset)
    for offset in (-1, BUFFER_SIZE - size + 1, 1 << 40):
        with pytest.raises(IndexError, match="_access_pointer accessed a pointer out of bounds"):
            access_buffer(*arguments, offset)


@pytest.mark.skipif(not IS_CHECKED_BUILD, reason="runs in a subprocess")
def test_checked_build_refuses_an_index_outside_an_array():
    assert read_item(np.arange(3), 2) == 2
    with pytest.raises(IndexError):
        read_item(np.arange(3), 3)


@pytest.mark.skipif(IS_CHECKED_BUILD, reason="runs in this process")
def test_this_file_passes_in_the_checked_build():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    environment = os.environ | {"NGRAMD_CHECK_BOUNDS": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert " 1 skipped" in result.stdout
