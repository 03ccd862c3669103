"""Integer operations that Numba lacks, in portable LLVM IR."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import extending, types

# Where a counter starts at a literal 0, Numba compiles each callee a second time for that value.
ZERO = cast(int, np.int64(0))
# Widens a narrow or unsigned item; within a kernel `int` would leave its type as it is.
int64 = cast(Callable[[Any], int], np.int64)

_I1, _I32 = ir.IntType(1), ir.IntType(32)


def _define_intrinsic(return_type: Any) -> Callable[[Callable[..., Any]], Callable[..., int]]:
    """Return a decorator that makes an intrinsic of `emit(builder, *operands)`, for int64s."""

    def wrap_emitter(emit: Callable[..., Any]) -> Callable[..., int]:
        arity = emit.__code__.co_argcount - 1

        def generate_code(_context: Any, builder: Any, _: Any, operands: Any) -> Any:
            return emit(builder, *operands)

        typed = return_type(*[types.int64] * arity), generate_code
        typers = [lambda _, a: typed, lambda _, a, b: typed]
        return cast(Callable[..., int], extending.intrinsic(typers[arity - 1]))

    return wrap_emitter


@_define_intrinsic(types.int64)
def count_trailing_zeros(builder: Any, value: Any) -> Any:
    return builder.cttz(value, _I1(0))


@_define_intrinsic(types.int64)
def count_ones(builder: Any, value: Any) -> Any:
    return builder.ctpop(value)


@_define_intrinsic(types.int64)
def shift_right(builder: Any, value: Any, bits: Any) -> Any:
    """Return `value` shifted logically by 0 to 63 `bits`, as int64: uint64 + int64 is a float."""
    return builder.lshr(value, bits)


@_define_intrinsic(types.int64)
def wrapping_multiply(builder: Any, left: Any, right: Any) -> Any:
    return builder.mul(left, right)


@_define_intrinsic(types.float32)
def bits_to_float(builder: Any, bits: Any) -> Any:
    return builder.bitcast(builder.trunc(bits, _I32), ir.FloatType())
