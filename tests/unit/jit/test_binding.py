import weakref
from typing import NamedTuple

import numpy as np

from ngramd.jit import non_allocating_kernel
from ngramd.jit.binding import bind_kernel


class Scale(NamedTuple):
    is_negative: bool
    factor: int


class Fields(NamedTuple):
    scale: Scale
    items: object


@non_allocating_kernel
def read_scaled_item(fields, index):
    sign = -1 if fields.scale.is_negative else 1
    return sign * fields.scale.factor * fields.items[index]


def test_each_bound_kernel_reads_its_own_fields():
    first = bind_kernel(read_scaled_item, Fields(Scale(False, 2), np.array([3, 4])), 0)
    second = bind_kernel(read_scaled_item, Fields(Scale(True, 10), np.array([5, 6])), 0)
    assert [first(0), first(1), second(0), second(1)] == [6, 8, -50, -60]


def test_bound_kernel_owns_its_arrays_until_it_is_deleted():
    items = np.array([3, 4])
    reference = weakref.ref(items)
    bound = bind_kernel(read_scaled_item, Fields(Scale(False, 2), items), 0)
    del items
    assert reference() is not None
    assert bound(1) == 8
    del bound
    assert reference() is None
