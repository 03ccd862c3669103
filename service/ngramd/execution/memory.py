"""The memory limit of this process, and the configuration of its allocator."""

import ctypes  # noqa: TID251 (it passes no address)
import os
from typing import NamedTuple

from ngramd.common.cgroups import read_memory_limits

MALLOC_DEFAULT_BYTES = 128 << 10


class _MallocParameter(NamedTuple):
    number: int  # from <malloc.h>
    environment_variable: str
    training_value: int


_MALLOC_PARAMETERS = (
    _MallocParameter(-1, "MALLOC_TRIM_THRESHOLD_", 128 << 20),
    _MallocParameter(-2, "MALLOC_TOP_PAD_", 64 << 20),
    _MallocParameter(-3, "MALLOC_MMAP_THRESHOLD_", 32 << 20),
)


def configure_malloc() -> None:
    """Make glibc retain freed memory for the next task, which avoids page faults.

    glibc cannot return to its adaptive thresholds afterwards, so only a program that owns its
    process may call this. The library never does.
    """
    for parameter in _MALLOC_PARAMETERS:
        _set_malloc_parameter(parameter, parameter.training_value)


def configure_worker_malloc(is_training: bool) -> None:
    """Apply the training settings if `is_training`, and else restore those of the environment.

    Dask starts its workers with fixed, low thresholds. A process whose environment sets none is
    left unchanged, because its state could not be restored.
    """
    if any(parameter.environment_variable in os.environ for parameter in _MALLOC_PARAMETERS):
        for parameter in _MALLOC_PARAMETERS:
            initial_value = os.environ.get(parameter.environment_variable, MALLOC_DEFAULT_BYTES)
            value = parameter.training_value if is_training else int(initial_value)
            _set_malloc_parameter(parameter, value)


def get_memory_limit() -> int:
    """Return the physical memory in bytes, or the lowest cgroup limit if that is less."""
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical_bytes, *read_memory_limits()])


def _set_malloc_parameter(parameter: _MallocParameter, value: int) -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(parameter.number, value)
