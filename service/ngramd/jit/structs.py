"""Mutable structs on a kernel's stack, which are passed by reference.

Numba passes a named tuple by value, with an argument for each scalar in it. A struct is one
argument, and unlike a NumPy record it can hold pointers, arrays and other named tuples.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils
from numba.core.typing import templates


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type = tuple_type
        super().__init__(f"Struct({tuple_type})")

    def get_field_type(self, name: str) -> Any:
        """Return the type of the field `name`, or None if there is none."""
        return dict(zip(self.tuple_type.fields, self.tuple_type, strict=True)).get(name)


@extending.register_model(StructType)
class _StructModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, struct_type: StructType) -> None:
        value_type = manager.lookup(struct_type.tuple_type).get_value_type()
        super().__init__(manager, struct_type, ir.PointerType(value_type))


@templates.infer_getattr
class _FieldTemplate(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:
        return struct_type.get_field_type(name)


def _locate_field(builder: Any, struct_type: StructType, struct: Any, name: str) -> Any:
    return cgutils.gep_inbounds(builder, struct, 0, struct_type.tuple_type.fields.index(name))


@extending.lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct_type: StructType, struct: Any, name: str) -> Any:
    value = builder.load(_locate_field(builder, struct_type, struct, name))
    return imputils.impl_ret_borrowed(context, builder, struct_type.get_field_type(name), value)


@extending.lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, operands: Any, name: str) -> None:
    (struct_type, value_type), (struct, value) = signature.args, operands
    value = context.cast(builder, value, value_type, struct_type.get_field_type(name))
    builder.store(value, _locate_field(builder, struct_type, struct, name))


def _make_struct(_: Any, fields: Any) -> Any:
    if not isinstance(fields, types.BaseNamedTuple):
        return None
    field_types = [types.unliteral(field_type) for field_type in fields]
    tuple_type = types.BaseTuple.from_types(field_types, fields.instance_class)

    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        items = cgutils.unpack_tuple(builder, operands[0])
        value = context.make_tuple(builder, tuple_type, items)
        with builder.goto_entry_block():
            struct = builder.alloca(value.type)
        builder.store(value, struct)
        return struct

    return StructType(tuple_type)(fields), generate_code


# (named tuple) -> a struct with its fields, until the function returns. It owns none of its arrays.
make_struct: Callable[[Any], Any] = extending.intrinsic(_make_struct)
