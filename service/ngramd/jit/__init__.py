"""Decorators that compile functions with Numba.

Kernels check no bounds: the Python code that calls them validates their arguments. Numba frees an
array after its last use by name, so a kernel takes the address only of arrays its caller holds.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from ngramd.jit.build import IS_CHECKED_BUILD
from ngramd.jit.cache import KernelCache
from ngramd.jit.forking import register_fork_handlers
from ngramd.jit.linking import LinkOnlyCompiler

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
if IS_CHECKED_BUILD:
    _COMMON_OPTIONS["boundscheck"] = True
# Without Numba's runtime a function cannot allocate, and counts no references to its arrays.
_INTERNAL_OPTIONS = {
    **_COMMON_OPTIONS,
    "no_cpython_wrapper": True,
    "_nrt": False,
    "pipeline_class": LinkOnlyCompiler,
}

register_fork_handlers()


def kernel(function: FunctionT) -> FunctionT:
    """Return `function` compiled for calls from Python. It releases the GIL, and is cached."""
    dispatcher = numba.njit(nogil=True, **_COMMON_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(FunctionT, dispatcher)


def non_allocating_kernel(function: FunctionT) -> FunctionT:
    """Return `function` compiled like `kernel`, but unable to allocate or return an array.

    Its array arguments are converted faster, because they need no reference count.
    """
    dispatcher = numba.njit(nogil=True, _nrt=False, **_COMMON_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(FunctionT, dispatcher)


def short_kernel(function: FunctionT) -> FunctionT:
    """Return `function` as a `non_allocating_kernel` that is too short to gain from threads.

    It holds the GIL, which takes longer to release than such a kernel takes to run.
    """
    dispatcher = numba.njit(_nrt=False, **_COMMON_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(FunctionT, dispatcher)


def internal_kernel(function: FunctionT) -> FunctionT:
    """Return `function` compiled for calls from other kernels only. It cannot allocate."""
    return cast(FunctionT, numba.njit(**_INTERNAL_OPTIONS)(function))


def inline(function: FunctionT) -> FunctionT:
    """Return `function` as an internal kernel that is inlined into its callers."""
    return cast(FunctionT, numba.njit(forceinline=True, **_INTERNAL_OPTIONS)(function))


def inline_view(function: FunctionT) -> FunctionT:
    """Return `function` inlined like `inline`, but able to return arrays from `numba.carray`."""
    options = {**_INTERNAL_OPTIONS, "_nrt": True}
    return cast(FunctionT, numba.njit(forceinline=True, **options)(function))


def specialize_kernel(function: FunctionT, *examples: object) -> FunctionT:
    """Return the entry point of `function` for the types of `examples`, without type dispatch."""
    signature = tuple(numba.typeof(example) for example in examples)
    return cast(FunctionT, cast(Any, function).compile(signature))
