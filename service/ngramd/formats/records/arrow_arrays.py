"""Operations on nested Arrow arrays. Importing this module requires pyarrow."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow

from ngramd.formats.records.base import AddedField, is_unchanged
from ngramd.formats.records.field_selector import make_nesting_error

_LIST_TYPES = (pyarrow.ListType, pyarrow.LargeListType)


def split_path(path: str, column_names: Sequence[str]) -> list[str]:
    """Return the keys of the dotted `path`, or only `path` if it is one of `column_names`."""
    return [path] if path in column_names else path.split(".")


def get_values(rows: Any, keys: list[str]) -> list[Any]:
    """Return the value at the path `keys` in each of the record batch `rows`, or None.

    No other value is converted, because Python's types cannot hold all of Arrow's.
    """
    array, keys = rows.column(rows.schema.names.index(keys[0])), keys[1:]
    while keys and isinstance(array.type, pyarrow.StructType):
        if (index := array.type.get_field_index(keys[0])) < 0:
            return [None] * len(array)
        array, keys = array.flatten()[index], keys[1:]
    return [_get_nested_scalar(item, keys) for item in array] if keys else array.to_pylist()


def _get_nested_scalar(scalar: Any, keys: list[str]) -> Any:
    for key in keys:
        if not scalar.is_valid:
            return None
        if isinstance(scalar, pyarrow.MapScalar):
            pairs = zip(scalar.values.field(0).to_pylist(), scalar.values.field(1), strict=True)
            scalar = dict(pairs).get(key)
        elif isinstance(scalar, pyarrow.StructScalar):
            scalar = scalar.get(key)
        elif isinstance(scalar, pyarrow.ListScalar) and key.isdecimal() and int(key) < len(scalar):
            scalar = scalar[int(key)]
        else:
            return None
        if scalar is None:
            return None
    return scalar.as_py()


def format_times(rows: Any) -> Any:
    """Return the record batch `rows` with strings for its times, which may have nanoseconds."""

    def convert_field(field: Any) -> Any:
        if pyarrow.types.is_temporal(field.type):
            return field.with_type(pyarrow.string())
        if isinstance(field.type, pyarrow.StructType):
            return field.with_type(pyarrow.struct(map(convert_field, field.type)))
        if isinstance(field.type, pyarrow.MapType):
            item_field = convert_field(field.type.item_field)
            return field.with_type(pyarrow.map_(field.type.key_field, item_field))
        if isinstance(field.type, _LIST_TYPES):
            return field.with_type(pyarrow.large_list(convert_field(field.type.value_field)))
        return field

    return rows.cast(pyarrow.schema(map(convert_field, rows.schema)))


def take_rows(rows: Any, indices: Sequence[int]) -> Any:
    """Return the record batch of `rows` at the ascending `indices`."""
    try:
        return rows.take(pyarrow.array(indices, pyarrow.int64()))
    except pyarrow.ArrowNotImplementedError:  # for `string_view` and `binary_view`
        return pyarrow.concat_batches([rows[:0], *(rows.slice(index, 1) for index in indices)])


def remove_unused_values(rows: Any, include_ordered: bool) -> Any:
    """Return the record batch `rows` without dictionary values that none of them refers to.

    Parquet stores a dictionary whole. The remaining values keep their order. Ordered dictionaries
    are unchanged unless `include_ordered` is true.
    """

    def compact_array(array: Any) -> Any:
        if "dictionary<" not in str(array.type):
            return array
        if not isinstance(array.type, pyarrow.DictionaryType):
            return _map_children(array, compact_array)
        if array.type.ordered and not include_ordered:
            return array
        used, indices = np.unique(array.indices.fill_null(-1).to_numpy(), return_inverse=True)
        has_nulls = int(array.null_count > 0)
        indices = pyarrow.array(indices - has_nulls, array.type.index_type, _get_null_mask(array))
        values = array.dictionary.take(used[has_nulls:])
        return pyarrow.DictionaryArray.from_arrays(indices, values, ordered=array.type.ordered)

    return pyarrow.record_batch(list(map(compact_array, rows.columns)), schema=rows.schema)


def _map_children(array: Any, function: Callable[[Any], Any]) -> Any:
    """Return the nested, unsliced `array` with `function` applied to each of its child arrays."""
    if isinstance(array, pyarrow.ExtensionArray):
        return array.type.wrap_array(function(array.storage))
    if isinstance(array, pyarrow.StructArray):
        children = [array.field(index) for index in range(array.type.num_fields)]
    else:
        children = [array.values]
    buffers, children = array.buffers()[: array.type.num_buffers], list(map(function, children))
    return pyarrow.Array.from_buffers(array.type, len(array), buffers, children=children)


def set_field(rows: Any, field: AddedField) -> Any:
    """Return the record batch `rows` with `field`, a column or a dotted path of structs and lists.

    Raise InputError if the path leads through any other type.
    """
    keys = split_path(field.name, rows.schema.names)
    struct = _set_member(rows.to_struct_array(), keys, list(field.values), field.name)
    return pyarrow.RecordBatch.from_struct_array(struct).replace_schema_metadata(
        rows.schema.metadata
    )


def _set_member(array: Any, keys: list[str], values: list[Any], path: str) -> Any:
    """Return `array` with one of `values` at `keys`, the rest of `path`, in each of its items."""
    is_changed = np.array([not is_unchanged(value) for value in values], bool)
    if not keys:
        is_text = any(isinstance(value, str) for value in values)
        value_type = array.type if is_text else pyarrow.float64()
        if array.type == value_type and not is_changed.all():
            values = np.where(is_changed, np.array(values, object), array.to_pylist()).tolist()
        return pyarrow.array(values, value_type, from_pandas=True)
    if isinstance(array.type, _LIST_TYPES) and keys[0].isdecimal():
        offsets = array.offsets.to_numpy()
        if (np.diff(offsets)[is_changed] <= int(keys[0])).any():
            raise make_nesting_error(path, keys[0])
        item_values = np.full(len(array.values), np.nan, object)
        item_values[offsets[:-1][is_changed] + int(keys[0])] = np.array(values, object)[is_changed]
        items = _set_member(array.values, keys[1:], item_values.tolist(), path)
        make_type = pyarrow.list_ if pyarrow.types.is_list(array.type) else pyarrow.large_list
        list_type = make_type(array.type.value_field.with_type(items.type))
        return type(array).from_arrays(array.offsets, items, list_type, mask=array.is_null())
    if not (pyarrow.types.is_struct(array.type) or pyarrow.types.is_null(array.type)):
        raise make_nesting_error(path, keys[0])
    fields = list(array.type) if array.type.num_fields else []
    children = array.flatten() if fields else []
    is_null = _get_null_mask(array)
    if (is_null & is_changed).any() and not all(field.nullable for field in fields):
        raise make_nesting_error(path, keys[0])
    if keys[0] not in (names := [field.name for field in fields]):
        names.append(keys[0])
        fields.append(pyarrow.field(keys[0], pyarrow.null()))
        children.append(pyarrow.nulls(len(array)))
    index = names.index(keys[0])
    children[index] = _set_member(children[index], keys[1:], values, path)
    fields[index] = fields[index].with_type(children[index].type)
    if pyarrow.types.is_floating(fields[index].type):
        fields[index] = fields[index].with_nullable(True)
    mask = pyarrow.array(is_null & ~is_changed)
    return pyarrow.StructArray.from_arrays(children, fields=fields, mask=mask)


def _get_null_mask(array: Any) -> Any:
    return array.is_null().to_numpy(zero_copy_only=False)
