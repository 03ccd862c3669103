"""The pointer type of kernels: a position in an array, in bytes or in a stack allocation.

As in C, `pointer[i]` is an item, `pointer + n` advances by n items, `left - right` counts items,
and pointers into one buffer can be compared. No access needs alignment, and a negative index reads
before the pointer. A pointer cannot be made from an integer, or returned to Python.

In the normal build a pointer is one machine word. In the checked build it also carries the bounds
of its buffer, and an access outside them raises IndexError.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.np import arrayobj

from ngramd.jit.build import IS_CHECKED_BUILD

Pointer: TypeAlias = Any

_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_BYTE_POINTER = _I8.as_pointer()
# The members of a pointer in the checked build.
_POSITION, _BUFFER_START, _BUFFER_SIZE = range(3)


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pointer({dtype})")


@extending.register_model(PointerType)
class _PointerModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer_type: PointerType) -> None:
        checked_type = ir.LiteralStructType([_BYTE_POINTER, _BYTE_POINTER, _I64])
        super().__init__(manager, pointer_type, checked_type if IS_CHECKED_BUILD else _BYTE_POINTER)


class _Position:
    """The LLVM values of a pointer to items of `dtype`, with methods that emit its operations."""

    def __init__(self, context: Any, builder: Any, dtype: Any, value: Any) -> None:
        self.context, self.builder, self.dtype, self.value = context, builder, dtype, value
        self.item_type = context.get_data_type(dtype)
        self.item_size = context.get_abi_sizeof(self.item_type)
        self.raw = builder.extract_value(value, _POSITION) if IS_CHECKED_BUILD else value

    def advance(self, item_count: Any) -> "_Position":
        """Return the position `item_count` items further."""
        items = self.builder.bitcast(self.raw, self.item_type.as_pointer())
        value = self.builder.bitcast(self.builder.gep(items, [item_count]), _BYTE_POINTER)
        if IS_CHECKED_BUILD:
            value = self.builder.insert_value(self.value, value, _POSITION)
        return _Position(self.context, self.builder, self.dtype, value)

    def access(self, ir_type: Any, count: Any = None) -> Any:
        """Return the LLVM pointer for an access to `count` values of `ir_type`, or to one."""
        if IS_CHECKED_BUILD:
            size = _I64(self.context.get_abi_sizeof(ir_type))
            self._check_bounds(size if count is None else self.builder.mul(size, count))
        return self.builder.bitcast(self.raw, ir_type.as_pointer())

    def load(self, ir_type: Any) -> Any:
        return self.builder.load(self.access(ir_type), align=1)

    def _check_bounds(self, size: Any) -> None:
        """Raise IndexError unless the `size` bytes at this position are in its buffer."""
        builder = self.builder
        start = builder.ptrtoint(builder.extract_value(self.value, _BUFFER_START), _I64)
        offset = builder.sub(builder.ptrtoint(self.raw, _I64), start)
        buffer_size = builder.extract_value(self.value, _BUFFER_SIZE)
        starts_outside = builder.icmp_unsigned(">", offset, buffer_size)
        ends_outside = builder.icmp_unsigned(">", size, builder.sub(buffer_size, offset))
        with cgutils.if_unlikely(builder, builder.or_(starts_outside, ends_outside)):
            message = f"{self.context.fndesc.qualname} accessed a pointer out of bounds"
            self.context.call_conv.return_user_exc(builder, IndexError, (message,))


def _make_pointer_value(builder: Any, start: Any, size: Any) -> Any:
    """Return the pointer to the `size` bytes at the LLVM pointer `start`."""
    start = builder.bitcast(start, _BYTE_POINTER)
    return cgutils.pack_struct(builder, [start, start, size]) if IS_CHECKED_BUILD else start


def _is_memory(value_type: Any) -> bool:
    """Return whether `value_type` is a pointer, bytes or a contiguous array."""
    is_buffer = isinstance(value_type, types.Buffer) and value_type.layout == "C"
    return is_buffer or isinstance(value_type, PointerType)


def _get_operand(context: Any, builder: Any, signature: Any, operands: Any, index: int) -> Any:
    """Return `operands[index]` as an int64, or as a _Position if it is a pointer or a buffer."""
    value_type, value = signature.args[index], operands[index]
    if not _is_memory(value_type):
        return context.cast(builder, value, value_type, types.int64)
    if isinstance(value_type, types.Buffer):
        array = context.make_array(value_type)(context, builder, value)
        value = _make_pointer_value(builder, array.data, builder.mul(array.nitems, array.itemsize))
    return _Position(context, builder, value_type.dtype, value)


def _lower_with(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a Numba code generator that calls `emit` with one operand per parameter."""

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        indices = range(emit.__code__.co_argcount)
        result = emit(*(_get_operand(context, builder, signature, operands, i) for i in indices))
        return context.get_dummy_value() if result is None else result

    return generate_code


def _define_operator(operation: Any, right_class: type, get_result_type: Any, emit: Any) -> None:
    """Define `operation` of a pointer and a `right_class` as `emit`, without compiling a callee."""

    @templates.infer_global(operation)
    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, _: Any) -> Any:
            left, right = arguments
            if isinstance(left, PointerType) and isinstance(right, right_class):
                return get_result_type(left)(left, types.unliteral(right))
            return None

    extending.lower_builtin(operation, PointerType, right_class)(_lower_with(emit))


def _emit_get_item(position: _Position, index: Any) -> Any:
    item = position.advance(index).access(position.item_type)
    return position.context.unpack_value(position.builder, position.dtype, item, align=1)


def _emit_add(position: _Position, count: Any) -> Any:
    return position.advance(count).value


def _emit_subtract(position: _Position, count: Any) -> Any:
    return position.advance(position.builder.neg(count)).value


def _emit_distance(left: _Position, right: _Position) -> Any:
    builder = left.builder
    byte_count = builder.sub(builder.ptrtoint(left.raw, _I64), builder.ptrtoint(right.raw, _I64))
    return builder.sdiv(byte_count, _I64(left.item_size))


def _define_comparison(operation: Any, predicate: str) -> None:
    def emit(left: _Position, right: _Position) -> Any:
        return left.builder.icmp_unsigned(predicate, left.raw, right.raw)

    _define_operator(operation, PointerType, lambda _: types.boolean, emit)


def _define_operators() -> None:
    _define_operator(operator.getitem, types.Integer, lambda left: left.dtype, _emit_get_item)
    for operation in (operator.add, operator.iadd):
        _define_operator(operation, types.Integer, lambda left: left, _emit_add)
    for operation in (operator.sub, operator.isub):
        _define_operator(operation, types.Integer, lambda left: left, _emit_subtract)
    _define_operator(operator.sub, PointerType, lambda _: types.int64, _emit_distance)
    predicates = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
    for name, predicate in predicates.items():
        _define_comparison(getattr(operator, name), predicate)


_define_operators()


@templates.infer_global(operator.setitem)
class _SetItemTemplate(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        pointer, index, _value = arguments
        if isinstance(pointer, PointerType) and isinstance(index, types.Integer):
            return types.none(pointer, types.unliteral(index), pointer.dtype)
        return None


@extending.lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    position, index = (_get_operand(context, builder, signature, operands, i) for i in range(2))
    item = position.advance(index).access(position.item_type)
    context.pack_value(builder, position.dtype, operands[2], item, align=1)
    return context.get_dummy_value()


def _get_pointer(_: Any, memory: Any) -> Any:
    if not _is_memory(memory):
        return None
    return PointerType(memory.dtype)(memory), _lower_with(lambda position: position.value)


def _cast_pointer(_: Any, memory: Any, dtype: Any) -> Any:
    if not _is_memory(memory):
        return None
    return PointerType(dtype.dtype)(memory, dtype), _lower_with(lambda position: position.value)


def _slice_pointer(_: Any, memory: Any, start: Any, count: Any) -> Any:
    def emit(position: _Position, start: Any, count: Any) -> Any:
        first = position.advance(start).access(position.item_type, count)
        size = position.builder.mul(count, _I64(position.item_size))
        return _make_pointer_value(position.builder, first, size)

    return PointerType(memory.dtype)(memory, types.int64, types.int64), _lower_with(emit)


def _allocate_on_stack(_: Any, count: Any, dtype: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate_code(context: Any, builder: Any, *_: Any) -> Any:
        item_type = context.get_data_type(dtype.dtype)
        with builder.goto_entry_block():
            start = builder.alloca(item_type, count.literal_value)
        start.align = 8
        size = count.literal_value * context.get_abi_sizeof(item_type)
        return _make_pointer_value(builder, start, _I64(size))

    return PointerType(dtype.dtype)(count, dtype), generate_code


def _view_as_array(_: Any, pointer: Any, length: Any) -> Any:
    array_type = types.Array(pointer.dtype, 1, "C")

    def emit(position: _Position, length: Any) -> Any:
        array = position.context.make_array(array_type)(position.context, position.builder)
        data, size = position.access(position.item_type, length), _I64(position.item_size)
        arrayobj.populate_array(array, data, [length], [size], size, meminfo=None)
        return array._getvalue()

    return array_type(pointer, types.int64), _lower_with(emit)


def _count_bytes_to_alignment(_: Any, memory: Any, alignment: Any) -> Any:
    def emit(position: _Position, alignment: Any) -> Any:
        builder = position.builder
        return builder.urem(builder.neg(builder.ptrtoint(position.raw, _I64)), alignment)

    return types.int64(memory, types.int64), _lower_with(emit)


def _load8(_: Any, memory: Any) -> Any:
    def emit(position: _Position) -> Any:
        return position.builder.zext(position.load(_I8), _I64)

    return types.int64(memory), _lower_with(emit)


def _load64(_: Any, memory: Any) -> Any:
    return types.int64(memory), _lower_with(lambda position: position.load(_I64))


def _store64(_: Any, memory: Any, value: Any) -> Any:
    def emit(position: _Position, value: Any) -> None:
        position.builder.store(value, position.access(_I64), align=1)

    return types.none(memory, types.int64), _lower_with(emit)


def _copy_items(_: Any, target: Any, source: Any, count: Any) -> Any:
    if target.dtype != source.dtype:
        return None

    def emit(target: _Position, source: _Position, count: Any) -> None:
        pointers = (position.access(target.item_type, count) for position in (target, source))
        cgutils.raw_memcpy(target.builder, *pointers, count, target.item_size)

    return types.none(target, source, types.int64), _lower_with(emit)


def _prefetch(_: Any, memory: Any) -> Any:
    def emit(position: _Position) -> None:
        builder = position.builder
        ir_type = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, ir_type, "llvm.prefetch.p0")
        builder.call(function, [position.raw, _I32(0), _I32(3), _I32(1)])  # read, all levels, data

    return types.none(memory), _lower_with(emit)


def _compare_lanes(position: _Position, value: Any, vector: Any) -> Any:
    """Return a mask of the lanes of the `vector` at `position` that equal `value`."""
    builder = position.builder
    first = builder.insert_element(vector(None), builder.trunc(value, vector.element), _I32(0))
    broadcast = builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.count)(None))
    equal = builder.icmp_unsigned("==", position.load(vector), broadcast)
    return builder.zext(builder.bitcast(equal, ir.IntType(vector.count)), _I64)


def _compare_bytes(_: Any, memory: Any, value: Any) -> Any:
    def emit(position: _Position, value: Any) -> Any:
        return _compare_lanes(position, value, ir.VectorType(_I8, 64))

    return types.int64(memory, types.int64), _lower_with(emit)


def _compare_shorts(_: Any, memory: Any, value: Any) -> Any:
    def emit(position: _Position, value: Any) -> Any:
        return _compare_lanes(position, value, ir.VectorType(_I16, 16))

    return types.int64(memory, types.int64), _lower_with(emit)


# Below, "memory" is a pointer, or a contiguous array or bytes, which stands for its first item.
# (memory) -> a pointer to its first item
get_pointer: Callable[[Any], Pointer] = extending.intrinsic(_get_pointer)
# (memory, NumPy scalar type or dtype) -> the same position, as a pointer to items of that type
cast_pointer: Callable[[Any, Any], Pointer] = extending.intrinsic(_cast_pointer)
# (memory, start, count) -> `memory + start`, through which only `count` items may be accessed
slice_pointer: Callable[[Any, int, int], Pointer] = extending.intrinsic(_slice_pointer)
# (constant count, NumPy scalar type or dtype) -> uninitialized items, until the function returns
allocate_on_stack: Callable[[int, Any], Pointer] = extending.intrinsic(prefer_literal=True)(
    _allocate_on_stack
)
# (pointer, length) -> the next `length` items, as an array that does not own them
view_as_array: Callable[[Pointer, int], Any] = extending.intrinsic(_view_as_array)
# (memory, a power of 2) -> the number of bytes before its first position with that alignment
count_bytes_to_alignment: Callable[[Any, int], int] = extending.intrinsic(_count_bytes_to_alignment)
# (memory) -> its first byte, or its first 8 bytes, as an int64
load8: Callable[[Any], int] = extending.intrinsic(_load8)
load64: Callable[[Any], int] = extending.intrinsic(_load64)
# (memory, value): writes 8 bytes
store64: Callable[[Any, int], None] = extending.intrinsic(_store64)
# (target memory, source memory of the same item type, item count): they must not overlap
copy_items: Callable[[Any, Any, int], None] = extending.intrinsic(_copy_items)
# (memory): starts loading its cache line. It never faults, so it may be out of bounds.
prefetch: Callable[[Any], None] = extending.intrinsic(_prefetch)
# (memory, value) -> a mask whose bit i is set if item i of the next 64 uint8 equals `value`
compare_bytes: Callable[[Any, int], int] = extending.intrinsic(_compare_bytes)
# (memory, value) -> a mask whose bit i is set if item i of the next 16 uint16 equals uint16(value)
compare_shorts: Callable[[Any, int], int] = extending.intrinsic(_compare_shorts)
