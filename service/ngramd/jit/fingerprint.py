"""Hashing everything that determines a kernel's machine code.

Numba's own cache key covers one source file, so it misses a change to a callee or a constant in
another file. This module follows the objects that a function refers to, however they were imported.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, get_args

import numpy as np
import xxhash

# The modules that generate code, which a kernel's bytecode does not lead to.
CODE_GENERATORS = (
    "binding",
    "borrowing",
    "compiler",
    "hints",
    "intrinsics",
    "linking",
    "pointers",
    "structs",
)


@cache
def compute_fingerprint(function: Callable[..., Any]) -> str:
    """Return a hash of `function`'s bytecode and of every function and constant that it reaches.

    Comments, docstrings and line numbers do not affect it.
    """
    digest = xxhash.xxh3_128(_hash_code_generators())
    for part in _describe_value(function, set()):
        digest.update(part.encode() + b"\0")
    return digest.hexdigest()


@cache
def _hash_code_generators() -> bytes:
    paths = (Path(__file__).with_name(f"{name}.py") for name in CODE_GENERATORS)
    return xxhash.xxh3_128_digest(b"".join(path.read_bytes() for path in paths))


def _describe_value(value: Any, visited: set[object]) -> Iterator[str]:
    """Yield strings that identify `value` across processes. `visited` stops recursion."""
    if hasattr(value, "py_func"):  # a Numba dispatcher
        yield repr(sorted(value.targetoptions.items())) + value._compiler.pipeline_class.__name__
        value = value.py_func
    if isinstance(value, FunctionType | type):
        yield f"{value.__module__}.{value.__qualname__}"
        if value not in visited and not value.__module__.startswith(("numpy", "numba", "builtins")):
            visited.add(value)
            yield from _describe_definition(value, visited)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{xxhash.xxh3_128_hexdigest(value.tobytes())}"
    elif isinstance(value, tuple):
        yield from _describe_value(type(value), visited)
        for item in value:
            yield from _describe_value(item, visited)
    elif isinstance(value, int | float | str | bytes | np.generic | np.dtype | None):
        yield repr(value)
    elif isinstance(value, frozenset):
        yield repr(sorted(map(repr, value)))
    else:
        yield str(getattr(value, "__name__", ""))
        yield from _describe_value(get_args(value), visited)  # the classes in `tuple[A, B]`


def _describe_definition(definition: FunctionType | type, visited: set[object]) -> Iterator[str]:
    """Yield the annotations of a function or a named tuple, and a function's code."""
    for name, annotation in inspect.get_annotations(definition).items():
        yield name
        yield from _describe_value(annotation, visited)
    if isinstance(definition, FunctionType):
        captured = tuple(cell.cell_contents for cell in definition.__closure__ or ())
        yield from _describe_value((definition.__defaults__, captured), visited)
        yield from _describe_code(definition.__code__, definition, visited)


def _describe_code(code: CodeType, function: FunctionType, visited: set[object]) -> Iterator[str]:
    """Yield the bytecode, constants and referenced globals of `code`, a part of `function`."""
    yield code.co_code.hex()
    for index, constant in enumerate(code.co_consts):
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, function, visited)
        elif index or constant is not function.__doc__:
            yield from _describe_value(constant, visited)
    yield from code.co_names
    values = [function.__globals__[name] for name in code.co_names if name in function.__globals__]
    modules = [vars(value) for value in values if _is_project_module(value)]
    values += [module[name] for module in modules for name in code.co_names if name in module]
    yield from _describe_value(tuple(values), visited)


def _is_project_module(value: object) -> bool:
    return isinstance(value, ModuleType) and not value.__name__.startswith(("numpy", "numba"))
