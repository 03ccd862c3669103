"""Hints that a kernel gives to the compiler."""

from collections.abc import Callable
from typing import Any

from numba import extending, types


def _prevent_inlining(_: Any) -> Any:
    def generate_code(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.discard("alwaysinline")  # inherited from an `inline` caller
        builder.function.attributes.add("noinline")
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.void(), generate_code


# Keeps the calling internal kernel a separate function, optimized for size. Each kernel is compiled
# with all its callees, so copies of a rarely run callee multiply the compilation time.
prevent_inlining: Callable[[], None] = extending.intrinsic(_prevent_inlining)
