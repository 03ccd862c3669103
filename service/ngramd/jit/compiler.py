"""Numba's compiler, without two costs that do not affect the machine code."""

import gc
from collections.abc import Callable
from typing import Any

from numba.core import codegen, compiler


class KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Run the function passes on `module`. Numba also builds them for each declaration."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, pass_builder = self._codegen._function_pass_manager()
                manager.run(function, pass_builder)


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """The `pipeline_class` of a kernel. It also applies to the Numba functions that it compiles."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        """Return the compile result of `func`. The caller holds Numba's compiler lock."""
        generator = self.state.targetctx.codegen()
        library_class, generator._library_class = generator._library_class, KernelLibrary
        # Nearly all the objects of a compilation outlive it, so collecting them is futile.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            generator._library_class = library_class
            if was_collecting:
                gc.enable()
