"""Validation of arguments against annotated types: the one type and range checker.

A type declares its range and description with `msgspec.Meta`. Valid built-in values cost one
`msgspec.convert` call. Only if that fails are NumPy values, iterators and mappings converted to
built-in types, and only if that fails too is the value searched for its errors.
"""

import difflib
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, cast, get_args

import msgspec
from msgspec import Struct, inspect

from ngramd.errors import InputError

StructT = TypeVar("StructT", bound=Struct)
Kind: TypeAlias = Literal["boolean", "integer", "number", "string", "choice", "array", "object"]

# msgspec raises a plain ValueError for a lone surrogate or a huge integer as a name or a choice. It
# reads any subscriptable object as a struct, which raises the last two for an array.
CONVERSION_ERRORS = (msgspec.ValidationError, ValueError, IndexError, TypeError)
_KINDS: dict[type, Kind] = {
    inspect.BoolType: "boolean",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.StrType: "string",
    inspect.LiteralType: "choice",
    inspect.ListType: "array",
    inspect.VarTupleType: "array",
}
_BOUNDS = {"ge": "at least", "gt": "greater than", "le": "at most", "lt": "less than"}
_JSON_SCALARS = frozenset({str, int, float, bool, type(None)})
_BUILTIN_TYPES = _JSON_SCALARS | {dict}
MAX_FILE_NAME_BYTES = 255  # on Linux and macOS


class FieldInfo(NamedTuple):
    """A field of a struct, as the CLI and the HTTP API need it. `kind` is that of the first
    member of a union. `bounds` maps "ge", "gt", "le" and "lt" to their values."""

    name: str
    annotation: Any
    kind: Kind
    description: str
    required: bool
    default: Any
    nullable: bool
    choices: tuple[Any, ...]
    bounds: dict[str, float]


class Violation(NamedTuple):
    """An error in a value: its `path` there, such as "[2].text", and a predicate on that path."""

    path: str
    reason: str


class _TypeTree:
    """The members of an annotated type, indexed by the kind of value that each one accepts."""

    def __init__(self, annotation: Any) -> None:
        self.annotation, self.description = annotation, ""
        self.members: list[inspect.Type] = []
        self._add_members(inspect.type_info(annotation))
        self.choices: tuple[Any, ...] = ()
        self.items: _TypeTree | None = None
        self.values: _TypeTree | None = None
        self.fields: dict[str, _TypeTree] | None = None
        self.required: list[str] = []
        self._add_children(annotation)
        self.has_struct: bool = self.fields is not None or bool(
            self.items and self.items.has_struct
        )
        fields: dict[str, _TypeTree] = self.fields or {}
        self.struct_fields: list[tuple[str, _TypeTree]] = [
            (name, tree) for name, tree in fields.items() if tree.has_struct
        ]
        self.choice_spellings: dict[str, Any] = dict(
            zip(map(str, self.choices), self.choices, strict=True)
        )

    def _add_members(self, info: inspect.Type) -> None:
        if isinstance(info, inspect.Metadata):
            self.description += (info.extra_json_schema or {}).get("description", "")
            self._add_members(info.type)
        elif isinstance(info, inspect.UnionType):
            for member in info.types:
                self._add_members(member)
        else:
            self.members.append(info)

    def _add_children(self, annotation: Any) -> None:
        origin, arguments = getattr(annotation, "__origin__", None), get_args(annotation)
        if hasattr(annotation, "__metadata__"):
            self._add_children(origin)
        elif origin is Literal:
            self.choices += arguments
        elif origin is list or (origin is tuple and arguments[-1] is ...):
            self.items = _get_type_tree(arguments[0])
        elif origin is dict:
            self.values = _get_type_tree(arguments[1])
        elif isinstance(annotation, type) and issubclass(annotation, Struct):
            fields = msgspec.structs.fields(annotation)
            self.fields = {field.encode_name: _get_type_tree(field.type) for field in fields}
            self.required = [field.encode_name for field in fields if field.required]
        elif origin is not tuple:
            for member in arguments:
                self._add_children(member)


_get_type_tree = cache(_TypeTree)


def validate_struct(values: Mapping[str, Any], struct_type: type[StructT]) -> StructT:
    """Return `values` as a `struct_type`, or raise an InputError that names the invalid field.

    An InputError from the struct's `__post_init__` is raised unchanged.
    """
    try:
        result = msgspec.convert(values, struct_type)
        if not _has_custom_mapping(values, _get_type_tree(struct_type)):
            return result
    except CONVERSION_ERRORS:
        pass
    return cast(StructT, validate_value(values, struct_type, ""))


def validate_value(value: Any, annotation: Any, name: str, first_index: int = 0) -> Any:
    """Return `value` converted to the type `annotation`, or raise an InputError about `name`.

    If `value` is a slice of a longer list, `first_index` is the index of its first item there.
    """
    result, violations = convert_value(value, annotation, first_index)
    for path, reason in violations:
        location = f"{name}{path}".removeprefix(".")
        field = location.partition("[")[0].partition(".")[0]
        raise InputError(f"{location or 'The value'} {reason}.", field or None)
    return result


def convert_value(
    value: Any, annotation: Any, first_index: int = 0
) -> tuple[Any, Iterable[Violation]]:
    """Return (`value` converted to the type `annotation`, ()), or (None, violations) if invalid.

    The violations are a lazy iterator, whose paths number the items of a list `value` from
    `first_index`. An InputError from a struct's `__post_init__` is raised unchanged.
    """
    tree = _get_type_tree(annotation)
    with suppress(*CONVERSION_ERRORS):
        result = msgspec.convert(value, annotation)
        if not _has_custom_mapping(value, tree):
            return result, ()
    value = _convert_to_builtins(value, tree)
    try:
        return msgspec.convert(value, annotation), ()
    except CONVERSION_ERRORS as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        return None, _find_violations(value, tree, "", first_index)


def validate_path(value: Any, name: str) -> str:
    """Return the file system path `value` as a string, or raise an InputError about `name`."""
    try:
        path = os.fspath(value)
        if isinstance(path, str) and path and b"\0" not in (encoded := os.fsencode(path)):
            if max(map(len, encoded.split(b"/"))) > MAX_FILE_NAME_BYTES:
                raise InputError(f"{name} must be a file path, but is too long to be one.", name)
            return path
    except (TypeError, UnicodeEncodeError):
        pass
    raise InputError(f"{name} must be a file path, got {format_value(value)}.", name)


def is_collection(value: object) -> bool:
    """Return whether `value` can be iterated as a list: not a string, a mapping or a scalar."""
    excluded = isinstance(value, str | bytes | bytearray | memoryview | Mapping)
    return isinstance(value, Iterable) and not excluded and getattr(value, "ndim", 1) != 0


def describe_fields(struct_type: type[Struct]) -> dict[str, FieldInfo]:
    """Return the fields of `struct_type` by name, in declaration order."""
    fields = {}
    for field in msgspec.structs.fields(struct_type):
        tree = _get_type_tree(field.type)
        fields[field.name] = FieldInfo(
            name=field.name,
            annotation=field.type,
            kind=_KINDS.get(type(tree.members[0]), "object"),
            description=tree.description,
            required=field.required,
            default=None if field.default is msgspec.NODEFAULT else field.default,
            nullable=any(isinstance(member, inspect.NoneType) for member in tree.members),
            choices=tree.choices,
            bounds=_get_bounds(tree.members[0]),
        )
    return fields


def format_value(value: object) -> str:
    """Return a short representation of `value` for an error message."""
    if isinstance(value, int) and value.bit_length() > 128:  # repr rejects very long integers
        return f"an integer of {value.bit_length()} bits"
    if type(value) in _JSON_SCALARS:
        return reprlib.repr(value)
    return f"a value of type {type(value).__name__}"


def _has_custom_mapping(value: Any, tree: _TypeTree) -> bool:
    """Return whether `value` may have a mapping other than a dict where `tree` expects a struct.

    msgspec ignores the unknown keys of such a mapping, so it must be converted to a dict first.
    """
    if type(value) is dict:
        for name, field_tree in tree.struct_fields:
            if name in value and _has_custom_mapping(value[name], field_tree):
                return True
        return False
    if (items := tree.items) is not None and items.has_struct and type(value) is list:
        if items.items is None and not items.struct_fields:
            return not _BUILTIN_TYPES.issuperset(map(type, value))
        return any(_has_custom_mapping(item, items) for item in value)
    return tree.has_struct and type(value) not in _JSON_SCALARS and not isinstance(value, Struct)


def _convert_to_builtins(value: Any, tree: _TypeTree) -> Any:
    """Return `value` with its arrays, iterables and mappings as the built-in types of `tree`.

    A string or float that equals a Literal choice in text form, such as "10", becomes that choice.
    """
    if isinstance(value, float):  # NumPy's float64 is the most frequent case
        value = float(value)
    elif type(value) not in _BUILTIN_TYPES:
        if (tree.fields or tree.values) and hasattr(type(value), "keys"):
            value = dict(value)
        elif hasattr(type(value), "tolist"):  # NumPy, pandas or PyTorch
            value = value.tolist()
        if tree.items is not None and is_collection(value):
            return [_convert_to_builtins(item, tree.items) for item in value]
    if type(value) is dict:
        value, fields = value.copy(), tree.fields or {}
        for key, item in value.items():
            item_tree = fields.get(key, tree.values)
            if item_tree and (type(item) not in _JSON_SCALARS or item_tree.choices):
                value[key] = _convert_to_builtins(item, item_tree)
    if tree.choices and isinstance(value, str | float):
        spelling = value if isinstance(value, str) else repr(value).removesuffix(".0")
        return tree.choice_spellings.get(spelling, value)
    return value


def _find_violations(
    value: Any, tree: _TypeTree, path: str, first_index: int = 0
) -> Iterator[Violation]:
    """Yield the innermost violations of the type `tree` in `value`, with paths under `path`.

    An invalid `value` yields at least one. The items of a list are numbered from `first_index`.
    """
    try:
        msgspec.convert(value, tree.annotation)
        return
    except CONVERSION_ERRORS as error:
        fallback = Violation(path, f"is invalid: {error}")
    has_violation = False
    for violation in _find_nested_violations(value, tree, path, first_index):
        has_violation = True
        yield violation
    if not has_violation:
        yield fallback


def _find_nested_violations(
    value: Any, tree: _TypeTree, path: str, first_index: int
) -> Iterator[Violation]:
    if isinstance(value, list) and tree.items is not None:
        for index, item in enumerate(value, first_index):
            yield from _find_violations(item, tree.items, f"{path}[{index}]")
    elif isinstance(value, dict) and (tree.values or tree.fields):
        for key, item in value.items():
            if not isinstance(key, str):
                yield Violation(path, f"must have strings as keys, got {format_value(key)}")
            elif tree.values is not None:
                yield from _find_violations(item, tree.values, f"{path}[{format_value(key)}]")
            elif tree.fields and key in tree.fields:
                yield from _find_violations(item, tree.fields[key], f"{path}.{key}")
            else:
                yield _describe_unknown_field(key, list(tree.fields or ()), path)
        missing_names = (name for name in tree.required if name not in value)
        yield from (Violation(f"{path}.{name}", "is required") for name in missing_names)
    else:
        expected = " or ".join(
            _describe_type(member, tree)
            for member in tree.members
            if not isinstance(member, inspect.NoneType)
        )
        yield Violation(path, f"must be {expected}, got {format_value(value)}")


def _describe_unknown_field(key: str, field_names: list[str], path: str) -> Violation:
    name = format_value(str(key))[1:-1]
    matches = difflib.get_close_matches(name, field_names, n=1)
    hint = f"the closest is {matches[0]}" if matches else f"expected {', '.join(field_names)}"
    return Violation(f"{path}.{name}", f"is not a known field; {hint}")


def _describe_type(member: inspect.Type, tree: _TypeTree) -> str:
    kind = _KINDS.get(type(member))
    if kind == "choice":
        return f"one of {', '.join(map(repr, tree.choices))}"
    if isinstance(member, inspect.StructType | inspect.DictType):
        return "a mapping"
    if isinstance(member, inspect.CustomType):
        return f"a {member.cls.__name__}"
    if isinstance(member, inspect.StrType) and member.pattern:
        return f"a string that matches {member.pattern}"
    bounds = [f"{_BOUNDS[name]} {bound:g}" for name, bound in _get_bounds(member).items()]
    noun = {"integer": "an integer", "array": "a list", None: "a list"}.get(kind, f"a {kind}")
    return f"{noun} ({' and '.join(bounds)})" if bounds else noun


def _get_bounds(member: inspect.Type) -> dict[str, float]:
    return {name: bound for name in _BOUNDS if (bound := getattr(member, name, None)) is not None}
