"""Binding a kernel to the arguments that are the same in each of its calls.

Numba converts each array and number of a named tuple in each call, which for a model's tables takes
a tenth of the time of scoring a sentence. A bound kernel receives them as one struct on the heap.
The struct owns its arrays, and is freed with the last reference to the bound kernel.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from ngramd.jit import kernel, specialize_kernel
from ngramd.jit.structs import StructType

ResultT = TypeVar("ResultT")

_BUFFER_TYPE = types.ByteArray(types.uint8, 1, "C")


def bind_kernel(
    function: Callable[..., ResultT], fields: NamedTuple, *examples: object
) -> Callable[..., ResultT]:
    """Return the entry point of `function`, with a struct of `fields` as its first argument.

    Its other arguments must have the types of `examples`. `function` must not modify the struct,
    which threads share.
    """
    struct_example = SimpleNamespace(_numba_type_=StructType(numba.typeof(fields)))
    entry_point = specialize_kernel(function, struct_example, *examples)
    return partial(entry_point, specialize_kernel(_create_struct, fields)(fields))


def _define_destructor(context: Any, module: Any, fields_type: Any) -> Any:
    """Return an LLVM function of `module` that releases the arrays of a struct of `fields_type`."""
    signature = ir.FunctionType(
        ir.VoidType(), [cgutils.voidptr_t, cgutils.intp_t, cgutils.voidptr_t]
    )
    destructor = ir.Function(module, signature, module.get_unique_name("destroy_struct"))
    destructor.linkage = "internal"
    builder = ir.IRBuilder(destructor.append_basic_block())
    struct = builder.bitcast(destructor.args[0], context.get_value_type(fields_type).as_pointer())
    context.nrt.decref(builder, fields_type, builder.load(struct))
    builder.ret_void()
    return destructor


@extending.intrinsic
def _copy_to_heap(_: Any, fields_type: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        [fields] = operands
        size = cgutils.intp_t(context.get_abi_sizeof(fields.type))
        destructor = _define_destructor(context, builder.module, fields_type)
        allocation = context.nrt.meminfo_alloc_dtor(builder, size, destructor)
        data = context.nrt.meminfo_data(builder, allocation)
        context.nrt.incref(builder, fields_type, fields)
        builder.store(fields, builder.bitcast(data, fields.type.as_pointer()))
        return allocation

    return types.MemInfoPointer(types.voidptr)(fields_type), generate_code


@kernel
def _create_struct(fields: NamedTuple) -> object:
    """Return a reference-counted allocation of Numba's runtime that holds `fields`."""
    return _copy_to_heap(fields)


@extending.unbox(StructType)
def _unbox_struct(struct_type: StructType, allocation: Any, unboxer: Any) -> Any:
    """Return the struct in `allocation`, a result of `_create_struct`, which the caller keeps."""
    context, builder = unboxer.context.subtarget(enable_nrt=False), unboxer.builder
    buffer = unboxer._replace(context=context).unbox(_BUFFER_TYPE, allocation)
    data = context.make_array(_BUFFER_TYPE)(context, builder, buffer.value).data
    struct = builder.bitcast(data, context.get_value_type(struct_type))
    return extending.NativeValue(struct, buffer.is_error, buffer.cleanup)
