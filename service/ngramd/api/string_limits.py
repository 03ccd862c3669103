"""The limits on every string and id of a request, at any depth, including the keys of mappings.

A string is a name unless its field is in TEXT_FIELDS, so a new field is bounded by default. The
strings of one field are checked together, in a few calls for any number of items.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import chain, compress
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
INTEGER_IDS = range(-(2**63), 2**64)  # signed or unsigned


def check_string_limits(request: Request, limits: Limits, is_ascii: bool = False) -> None:
    """Raise a LimitError if a name or id in `request` is too long, or a string has too many marks.

    If `is_ascii` is true, all its strings are known to be ASCII, so that no text has to be read.
    """
    fields, get_values = _build_values_getter(type(request), is_ascii)
    for field in compress(fields, get_values(request)):
        value = getattr(request, field)
        _check_values(value if type(value) is list else (value,), field, request, limits, is_ascii)


@cache
def list_string_fields(struct_type: type[Struct], omits_text: bool = False) -> list[str]:
    """Return the names of the fields of `struct_type` that can contain free-form strings.

    If `omits_text` is true, the fields that can contain only text are omitted.
    """
    info = inspect.type_info(struct_type)
    assert isinstance(info, inspect.StructType)
    return [
        field.name
        for field in info.fields
        if _can_contain(field.type, inspect.DictType, inspect.StructType)
        or (
            _can_contain(field.type, inspect.StrType)
            and not (omits_text and field.name in TEXT_FIELDS)
        )
    ]


def _can_contain(info: inspect.Type, *kinds: type[inspect.Type]) -> bool:
    """Return whether `info` is one of `kinds`, or a union or a list that can have one."""
    match info:
        case inspect.Metadata():
            return _can_contain(info.type, *kinds)
        case inspect.UnionType():
            return any(_can_contain(member, *kinds) for member in info.types)
        case inspect.CollectionType():
            return _can_contain(info.item_type, *kinds)
    return isinstance(info, kinds)


def _check_values(
    values: Collection[Any], field: str, request: Request, limits: Limits, is_ascii: bool
) -> None:
    """Check `values`, which are the values or the items of `field` in `request`."""
    value_types = list(map(type, values))
    if not value_types:
        return
    value_type = value_types[0]
    if value_types.count(value_type) < len(value_types):
        for value_type in dict.fromkeys(value_types):
            group = [value for value in values if type(value) is value_type]
            _check_values(group, field, request, limits, is_ascii)
    elif value_type is str:
        if field not in TEXT_FIELDS:
            _check_name_lengths(values, field, request, limits)
        if not is_ascii:
            _check_mark_runs(values, field, request, limits.max_combining_marks)
    elif value_type is list or value_type is dict:  # a mapping's values are numbers
        _check_values(list(chain.from_iterable(values)), field, request, limits, is_ascii)
    elif value_type is int:
        if field == "id":
            _check_integer_ids(values, request)
    elif issubclass(value_type, Struct):
        for name, get_value in _list_string_getters(value_type, is_ascii):
            if any(map(get_value, values)):
                column = list(filter(None, map(get_value, values)))
                _check_values(column, name, request, limits, is_ascii)


@cache
def _build_values_getter(
    request_type: type[Request], omits_text: bool
) -> tuple[list[str], Callable[[Request], tuple[Any, ...]]]:
    """Return `list_string_fields`, and a function that reads them all. Each request has several."""
    fields = list_string_fields(request_type, omits_text)
    return fields, attrgetter(*fields)


@cache
def _list_string_getters(
    struct_type: type[Struct], omits_text: bool
) -> list[tuple[str, Callable[[Any], Any]]]:
    return [(name, attrgetter(name)) for name in list_string_fields(struct_type, omits_text)]


def _check_name_lengths(
    names: Collection[str], field: str, request: Request, limits: Limits
) -> None:
    limit_name = "max_id_characters" if field == "id" else "max_name_characters"
    longest = max(names, key=len)
    if len(longest) > getattr(limits, limit_name):
        location, top_field = _locate_value(request, longest)
        limits.check_limit(limit_name, len(longest), f"The length of {location}", top_field)


def _check_integer_ids(ids: Collection[int], request: Request) -> None:
    for extreme in (min(ids), max(ids)):
        if extreme not in INTEGER_IDS:
            location, top_field = _locate_value(request, extreme)
            raise LimitError(f"{location} exceeds 64 bits. Send it as a string.", top_field)


def _check_mark_runs(
    strings: Collection[str], field: str, request: Request, max_marks: int
) -> None:
    """Raise for the first of `strings` with over `max_marks` marks, unless it is verbatim text."""
    joined = "\n".join(strings)
    if joined.isascii() or not has_long_mark_run(joined, max_marks):
        return
    option_sets = [request, *getattr(request, "lists", ())]
    if field in TEXT_FIELDS and any(options.verbatim for options in option_sets):
        return  # the encoder checks whatever it normalizes
    string = next(string for string in strings if has_long_mark_run(string, max_marks))
    location, top_field = _locate_value(request, string)
    if field in TEXT_FIELDS:
        raise make_mark_limit_error(location, max_marks, top_field)
    raise LimitError(
        f"{location} has more than max_combining_marks={max_marks} combining marks in a row. "
        "Remove them.",
        top_field,
    )


def _locate_value(request: Request, target: object) -> tuple[str, str]:
    """Return the path of `target` in `request`, such as "lists[2].id", and its top-level field."""
    path = next(_iter_paths(request, target))
    return "".join(path).removeprefix("."), path[0].removeprefix(".")


def _iter_paths(value: Any, target: object) -> Iterator[list[str]]:
    """Yield the steps from `value` to each occurrence of the object `target` in it."""
    if value is target:
        yield []
    elif isinstance(value, dict) and target in value:
        yield [f"[{format_value(target)}]"]
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([f"[{index}]", *path] for path in _iter_paths(item, target))
    elif isinstance(value, Struct):
        for name in list_string_fields(type(value)):
            yield from ([f".{name}", *path] for path in _iter_paths(getattr(value, name), target))
