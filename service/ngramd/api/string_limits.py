"""The limits on every string of a request, at any depth, including the keys of mappings.

A string is a name unless its field is in TEXT_FIELDS, so a new field is bounded by default. The
strings of one field are checked together, in a few calls for any number of items.
"""

from collections.abc import Collection, Iterator
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec import Struct, inspect

from ngramd.errors import LimitError
from ngramd.schema.limits import Limits
from ngramd.schema.requests import Request
from ngramd.schema.validation import format_value
from ngramd.tokenization.unicode import has_long_mark_run, make_mark_limit_error

# Their length is bounded by max_body_bytes, and the work on them by the limits on tokens.
TEXT_FIELDS = frozenset(
    {"text", "texts", "context", "following", "prefix", "history", "reference"}
    | {"candidates", "slots"}
)


def check_string_limits(request: Request, limits: Limits) -> None:
    """Raise a LimitError if a name in `request` is too long, or a string has too many marks."""
    for field in list_string_fields(type(request)):
        if value := getattr(request, field):
            _check_values(value if type(value) is list else (value,), field, request, limits)


@cache
def list_string_fields(struct_type: type[Struct]) -> list[str]:
    """Return the names of the fields of `struct_type` that can contain free-form strings."""
    info = inspect.type_info(struct_type)
    assert isinstance(info, inspect.StructType)
    return [field.name for field in info.fields if _can_contain_strings(field.type)]


def _can_contain_strings(info: inspect.Type) -> bool:
    match info:
        case inspect.Metadata():
            return _can_contain_strings(info.type)
        case inspect.UnionType():
            return any(map(_can_contain_strings, info.types))
        case inspect.CollectionType():
            return _can_contain_strings(info.item_type)
    return isinstance(info, inspect.StrType | inspect.DictType | inspect.StructType)


def _check_values(values: Collection[Any], field: str, request: Request, limits: Limits) -> None:
    """Check the strings in `values`, which are the values or the items of `field` in `request`."""
    try:
        joined = "\n".join(values)
    except TypeError:
        _check_containers(values, field, request, limits)
        return
    if field not in TEXT_FIELDS and values:
        limit_name = "max_id_characters" if field == "id" else "max_name_characters"
        longest = max(values, key=len)
        if len(longest) > getattr(limits, limit_name):
            location, top_field = _locate_string(request, longest)
            limits.check_limit(limit_name, len(longest), f"The length of {location}", top_field)
    if not joined.isascii() and has_long_mark_run(joined, limits.max_combining_marks):
        _reject_mark_run(values, field, request, limits.max_combining_marks)


def _check_containers(
    values: Collection[Any], field: str, request: Request, limits: Limits
) -> None:
    value_types = dict.fromkeys(map(type, values))
    for value_type in value_types:
        group = values
        if len(value_types) > 1:
            group = [value for value in values if type(value) is value_type]
        if value_type is str:
            _check_values(group, field, request, limits)
        elif value_type in (list, dict):  # a mapping's values are numbers
            _check_values(list(chain.from_iterable(group)), field, request, limits)
        elif issubclass(value_type, Struct):
            for name in list_string_fields(value_type):
                if column := list(filter(None, map(attrgetter(name), group))):
                    _check_values(column, name, request, limits)


def _reject_mark_run(
    strings: Collection[str], field: str, request: Request, max_marks: int
) -> None:
    """Raise for the first of `strings` with over `max_marks` marks, unless it is verbatim text."""
    option_sets = [request, *getattr(request, "lists", ())]
    if field in TEXT_FIELDS and any(options.verbatim for options in option_sets):
        return  # the encoder checks whatever it normalizes
    string = next(string for string in strings if has_long_mark_run(string, max_marks))
    location, top_field = _locate_string(request, string)
    if field in TEXT_FIELDS:
        raise make_mark_limit_error(location, max_marks, top_field)
    raise LimitError(
        f"{location} has more than max_combining_marks={max_marks} combining marks in a row. "
        "Remove them.",
        top_field,
    )


def _locate_string(request: Request, string: str) -> tuple[str, str]:
    """Return the path of `string` in `request`, such as "lists[2].id", and its top-level field."""
    path = next(_iter_paths(request, string))
    return "".join(path).removeprefix("."), path[0].removeprefix(".")


def _iter_paths(value: Any, string: str) -> Iterator[list[str]]:
    """Yield the steps from `value` to each occurrence of the object `string` in it."""
    if value is string:
        yield []
    elif isinstance(value, dict) and string in value:
        yield [f"[{format_value(string)}]"]
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([f"[{index}]", *path] for path in _iter_paths(item, string))
    elif isinstance(value, Struct):
        for name in list_string_fields(type(value)):
            yield from ([f".{name}", *path] for path in _iter_paths(getattr(value, name), string))
