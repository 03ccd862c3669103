"""Machine operations that Numba lacks, in portable LLVM IR. Addresses are plain integers."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# Indexed like an array, but with no length and no wrap-around of negative indices.
Pointer: TypeAlias = Any
# Where a counter starts at a literal 0, Numba compiles each callee a second time for that value.
ZERO = cast(int, np.int64(0))
# Widens a narrow or unsigned item; within a kernel `int` would leave its type as it is.
int64 = cast(Callable[[Any], int], np.int64)

_I1, _I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))


def _define_intrinsic(return_type: Any) -> Callable[[Callable[..., Any]], Callable[..., int]]:
    """Return a decorator that makes an intrinsic of `emit(builder, *operands)`, for int64s."""

    def wrap_emitter(emit: Callable[..., Any]) -> Callable[..., int]:
        arity = emit.__code__.co_argcount - 1

        def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
            result = emit(builder, *operands)
            return context.get_dummy_value() if return_type is types.void else result

        typed = return_type(*[types.int64] * arity), generate_code
        typers = [lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed]
        return cast(Callable[..., int], extending.intrinsic(typers[arity - 1]))

    return wrap_emitter


def _emit_load(builder: Any, address: Any, ir_type: Any) -> Any:
    return builder.load(builder.inttoptr(address, ir_type.as_pointer()), align=1)


def _compare_lanes(builder: Any, address: Any, value: Any, lane: Any, count: int) -> Any:
    vector = ir.VectorType(lane, count)
    first = builder.insert_element(vector(None), builder.trunc(value, lane), _I32(0))
    broadcast = builder.shuffle_vector(first, first, ir.VectorType(_I32, count)(None))
    equal = builder.icmp_unsigned("==", _emit_load(builder, address, vector), broadcast)
    return builder.zext(builder.bitcast(equal, ir.IntType(count)), _I64)


@_define_intrinsic(types.int64)
def load8(builder: Any, address: Any) -> Any:
    return builder.zext(_emit_load(builder, address, _I8), _I64)


@_define_intrinsic(types.int64)
def load64(builder: Any, address: Any) -> Any:
    return _emit_load(builder, address, _I64)


@_define_intrinsic(types.void)
def store64(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, _I64.as_pointer()), align=1)


@_define_intrinsic(types.void)
def copy_bytes(builder: Any, target: Any, source: Any, count: Any) -> None:
    pointers = (builder.inttoptr(address, _I8.as_pointer()) for address in (target, source))
    cgutils.raw_memcpy(builder, *pointers, count, 1)


@_define_intrinsic(types.void)
def prefetch(builder: Any, address: Any) -> None:
    """Start loading the cache line of `address`, which need not be valid."""
    line = builder.inttoptr(address, _I8.as_pointer())
    ir_type = ir.FunctionType(ir.VoidType(), [line.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, ir_type, "llvm.prefetch.p0")
    builder.call(function, [line, _I32(0), _I32(3), _I32(1)])  # to read, into all levels, data


@_define_intrinsic(types.int64)
def compare_bytes(builder: Any, address: Any, value: Any) -> Any:
    """Return a mask whose bit i is set if byte i of the 64 at `address` equals `value`."""
    return _compare_lanes(builder, address, value, _I8, 64)


@_define_intrinsic(types.int64)
def compare_shorts(builder: Any, address: Any, value: Any) -> Any:
    """Return a mask whose bit i is set if uint16 i of the 16 at `address` equals uint16(value)."""
    return _compare_lanes(builder, address, value, _I16, 16)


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


def _get_address(_: Any, buffer: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        items = operands[0]
        if not isinstance(buffer, types.CPointer):
            items = context.make_array(buffer)(context, builder, items).data
        return builder.ptrtoint(items, _I64)

    return types.int64(buffer), generate_code


def _make_pointer(_: Any, address: Any, dtype: Any) -> Any:
    result = types.CPointer(dtype.instance_type)

    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return builder.inttoptr(operands[0], context.get_value_type(result))

    return result(types.int64, dtype), generate_code


def _allocate_on_stack(_: Any, count: Any, dtype: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate_code(context: Any, builder: Any, *_: Any) -> Any:
        item = context.get_data_type(dtype.instance_type)
        return cgutils.alloca_once(builder, item, size=count.literal_value)

    return types.CPointer(dtype.instance_type)(count, dtype), generate_code


# (array, bytes or Pointer) -> the address of its first item
get_address: Callable[[Any], int] = extending.intrinsic(_get_address)
# (address, NumPy scalar type) -> the items there
make_pointer: Callable[[int, type], Pointer] = extending.intrinsic(_make_pointer)
# (constant count, NumPy scalar type) -> uninitialized items that last until the function returns
allocate_on_stack: Callable[[int, type], Pointer] = extending.intrinsic(prefer_literal=True)(
    _allocate_on_stack
)
