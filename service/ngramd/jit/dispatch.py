"""Calling a kernel without Numba's type dispatch, which is slow for nested named tuples."""

from typing import Any, cast

from ngramd.jit import FunctionT, specialize_kernel


def specialize_on_first_call(function: FunctionT) -> FunctionT:
    """Return a function that calls the kernel `function` with the signature of its first call.

    The arrays of later calls must have the same data types and layouts, which it does not check.
    """
    entry_point: FunctionT | None = None

    def call_kernel(*arguments: object) -> Any:
        nonlocal entry_point
        if entry_point is None:
            entry_point = specialize_kernel(function, *arguments)
        return entry_point(*arguments)

    return cast(FunctionT, call_kernel)
