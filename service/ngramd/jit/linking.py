"""Compiling an internal kernel to LLVM IR only.

Numba optimizes each function together with all its callees, and generates machine code for them.
A callee at depth n is thus compiled n times, though only the copy in the entry point ever runs.
"""

from collections.abc import Callable
from typing import Any

from ngramd.jit.compiler import KernelCompiler, KernelLibrary


class _LinkOnlyLibrary(KernelLibrary):
    """A library that is optimized only as part of the entry points that link it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(KernelCompiler):
    """The `pipeline_class` of a function that only other kernels call."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        """Return the compile result of `func`, whose library has no machine code."""
        context = self.state.targetctx
        self.state.library = _LinkOnlyLibrary(context.codegen(), func.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(func)
        # Callers find the function by its entry point, which must be a distinct built-in method.
        # This one raises a TypeError if Python calls the kernel with its arguments.
        entry_point = object().__sizeof__
        context.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)
