"""Calling Python from a kernel."""

import ctypes
from collections.abc import Callable
from typing import cast

import llvmlite.binding
from numba import types

_exported_functions: list[object] = []  # compiled code holds no reference to them


def export_callback(name: str, function: Callable[[int, int], None]) -> Callable[[int, int], None]:
    """Return `function`, which must not raise, in a form that kernels can call without the GIL.

    They call it by the symbol `name`, because its address differs between the processes that share
    their machine code.
    """
    exported = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(function)
    _exported_functions.append(exported)
    llvmlite.binding.add_symbol(name, ctypes.cast(exported, ctypes.c_void_p).value)
    external = types.ExternalFunction(name, types.void(types.int64, types.int64))
    return cast(Callable[[int, int], None], external)
