"""Decorators that compile functions with Numba.

Only the checked build checks bounds (see `build`), so a kernel or its caller validates every index
that comes from a user or a file. Numba frees an array after its last use by name, and a pointer
does not count as a use: a kernel passes an array that it allocated to a callee as an array.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from ngramd.jit.build import IS_CHECKED_BUILD
from ngramd.jit.cache import KernelCache
from ngramd.jit.compiler import KernelCompiler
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


def _compile_entry_point(function: FunctionT, **options: bool) -> FunctionT:
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **_COMMON_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(FunctionT, dispatcher)


def kernel(function: FunctionT) -> FunctionT:
    """Return `function` compiled for calls from Python. It releases the GIL, and is cached."""
    return _compile_entry_point(function, nogil=True)


def non_allocating_kernel(function: FunctionT) -> FunctionT:
    """Return `function` compiled like `kernel`, but unable to allocate or return an array.

    Its array arguments are converted faster, because they need no reference count.
    """
    return _compile_entry_point(function, nogil=True, _nrt=False)


def short_kernel(function: FunctionT) -> FunctionT:
    """Return `function` as a `non_allocating_kernel` that is too short to gain from threads.

    It holds the GIL, which takes longer to release than such a kernel takes to run.
    """
    return _compile_entry_point(function, _nrt=False)


def internal_kernel(function: FunctionT) -> FunctionT:
    """Return `function` compiled for calls from other kernels only. It cannot allocate."""
    return cast(FunctionT, numba.njit(**_INTERNAL_OPTIONS)(function))


def inline(function: FunctionT) -> FunctionT:
    """Return `function` as an internal kernel that is inlined into its callers."""
    return cast(FunctionT, numba.njit(forceinline=True, **_INTERNAL_OPTIONS)(function))


def specialize_kernel(function: FunctionT, *examples: object) -> FunctionT:
    """Return the entry point of `function` for the types of `examples`, without type dispatch."""
    signature = tuple(numba.typeof(example) for example in examples)
    dispatcher = cast(Any, function)
    loaded = dispatcher.overloads.get(signature)  # `compile` would wait for the compiler lock
    return cast(FunctionT, loaded.entry_point if loaded else dispatcher.compile(signature))
