"""Selection of a record type's fields from a JSON object or a table row."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar

import msgspec

from ngramd.errors import InputError
from ngramd.schema.validation import validate_struct

RecordT = TypeVar("RecordT", bound=msgspec.Struct)
MAX_LISTED_FIELDS = 30
_MISSING = object()


class FieldSelector(Generic[RecordT]):
    """A selector of the fields of `record_type` from input records.

    It maps each field to its name in the input. The name for `text` is `text_field`.
    """

    def __init__(self, record_type: type[RecordT], text_field: str) -> None:
        fields = msgspec.structs.fields(record_type)
        self.record_type = record_type
        self.input_names = {field.encode_name: field.encode_name for field in fields}
        self.is_renamed = "text" in self.input_names and text_field != "text"
        if self.is_renamed:
            self.input_names.pop(text_field, None)  # a `context` that is the text is no context
            self.input_names["text"] = text_field
        self.required_fields = [field.encode_name for field in fields if field.required]

    def select_fields(self, record: Mapping[str, Any]) -> RecordT:
        """Return the fields of the possibly nested `record` as a `record_type`."""
        if self.record_type.__struct_config__.forbid_unknown_fields:
            return validate_struct(record, self.record_type)
        values = {}
        for field, input_name in self.input_names.items():
            value = _get_nested_value(record, input_name)
            if value is not _MISSING:
                values[field] = value
            elif field in self.required_fields:
                raise InputError(self.describe_missing_field(field, _list_paths(record)))
        return self.convert_values(values, strict=True)

    def convert_values(self, values: Mapping[str, Any], strict: bool) -> RecordT:
        """Return `values` as a `record_type`. Unless `strict`, numeric strings are converted."""
        try:
            return msgspec.convert(values, self.record_type, strict=strict)
        except msgspec.ValidationError as error:
            text_field = self.input_names.get("text")
            raise InputError(f"{error}.".replace("`$.text`", f"`$.{text_field}`")) from error

    def describe_missing_field(self, field: str, found_names: Iterable[str]) -> str:
        """Return the message for an input that has `found_names` and lacks `field`."""
        names = [f'"{name:.40}"' for name in found_names]
        listed = ", ".join(names[:MAX_LISTED_FIELDS]) + ", ..." * (len(names) > MAX_LISTED_FIELDS)
        remedy = ' Select the text with text_field="NAME".' if field == "text" else ""
        missing = self.input_names[field]
        return f'there is no field "{missing}". The fields found are: {listed or "none"}.{remedy}'


def make_nesting_error(path: str, key: str) -> InputError:
    """Return the error for a dotted `path` whose `key` belongs to a value that cannot have it."""
    return InputError(
        f'The field "{path}" cannot be stored, because "{key}" would be part of a value that is '
        "neither an object nor a list with that index. Choose another name.",
        "add_field",
    )


def _get_nested_value(record: Mapping[str, Any], path: str) -> Any:
    """Return `record[path]`, else the value at the dotted `path` in it, else `_MISSING`."""
    if path in record:
        return record[path]
    value: Any = record
    for key in path.split("."):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return _MISSING
    return value


def _list_paths(record: Mapping[str, Any]) -> list[str]:
    """Return the keys of `record`, with the keys of a nested object as dotted paths."""
    paths = []
    for key, value in record.items():
        is_nested = isinstance(value, dict) and value
        paths += [f"{key}.{nested_key}" for nested_key in value] if is_nested else [key]
    return paths
