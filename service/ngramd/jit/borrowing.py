"""Kernels that borrow their array arguments from the caller.

Numba allocates a reference count for each array that Python passes, which takes ten times as long
as reading its pointer and shape. The caller's own reference outlasts the call in any case.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import types

from ngramd.jit import FunctionT, kernel
from ngramd.jit.compiler import KernelCompiler


class _BorrowingCompiler(KernelCompiler):
    def compile_extra(self, func: Callable[..., Any]) -> Any:
        """Return the compile result of `func`, whose Python wrapper counts no references."""
        context = self.state.targetctx  # a copy for this compilation
        context.create_cpython_wrapper = context.subtarget(enable_nrt=False).create_cpython_wrapper
        result = super().compile_extra(func)
        return_type = result.signature.return_type
        items = return_type if isinstance(return_type, types.BaseTuple) else [return_type]
        if not all(isinstance(item, types.Number | types.Boolean) for item in items):
            raise TypeError(f"{func.__qualname__} must return numbers, but returns {return_type}.")
        return result


def borrowing_kernel(function: FunctionT) -> FunctionT:
    """Return `function` compiled like `kernel`. It may allocate, but returns only numbers."""
    dispatcher = kernel(function)
    cast(Any, dispatcher)._compiler.pipeline_class = _BorrowingCompiler
    return dispatcher
