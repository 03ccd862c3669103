"""Arguments and options that commands share, and the derivation of options from structs."""

import functools
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeAlias, get_args

import click
from msgspec import Struct

from ngramd.schema.records import RecordOptions
from ngramd.schema.training import PATH_OPTIONS, SIZE_OPTIONS
from ngramd.schema.validation import FieldInfo, describe_fields

Decorator: TypeAlias = Callable[[Callable[..., Any]], Any]

PATH = click.Path(path_type=Path, readable=False)  # opening the file gives the better error
STANDARD_OUTPUT = Path("-")
# The server selects the model, and a command decides whether to show progress.
NON_OPTION_FIELDS = ("model", "progress")
NEGATABLE_FLAGS = ("prose",)  # besides those whose default is not false
METAVARS = {
    "tokenizer": "NAME|FILE",
    "scheduler": "ADDRESS",
    **dict.fromkeys(("references", "documents", "words"), "FILE"),
    "boosts": "PHRASE=WEIGHT",
    **dict.fromkeys(SIZE_OPTIONS, "SIZE"),
}


class NumberList(click.ParamType[Any]):
    """A Click parameter type for numbers separated by commas or spaces."""

    name = "list"

    def __init__(self, number_type: type[int] | type[float]) -> None:
        self.number_type = number_type

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return [self.number_type(number) for number in value.replace(",", " ").split()]
        except ValueError:
            noun = "integers" if self.number_type is int else "numbers"
            self.fail(f"expected {noun} separated by commas, got {value!r}", param, ctx)


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that applies `decorators`, which `--help` lists in the given order."""

    def apply_decorators(command: Callable[..., Any]) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def derive_options(struct_type: type[Struct], exclude: Collection[str] = ()) -> Decorator:
    """Return a decorator that adds an option for each optional field of `struct_type`.

    The command receives each value under the name of its field, except those in `exclude`.
    Inherited fields are listed after the struct's own.
    """
    fields = describe_fields(struct_type)
    names = [name for cls in struct_type.__mro__ for name in vars(cls).get("__annotations__", ())]
    return combine_options(
        *(
            _derive_option(fields[name])
            for name in dict.fromkeys([*names, *fields])
            if name in fields
            and not fields[name].required
            and name not in (*exclude, *NON_OPTION_FIELDS)
        )
    )


def _derive_option(field: FieldInfo) -> Decorator:
    flag = "--" + field.name.replace("_", "-")
    description = field.description.replace("`", "")
    add_option = functools.partial(click.option, help=description, metavar=METAVARS.get(field.name))
    if field.kind == "boolean":
        is_negatable = field.default is not False or field.name in NEGATABLE_FLAGS
        flags = f"{flag}/--no-{flag[2:]}" if is_negatable else flag
        return add_option(flags, is_flag=True, default=field.default)
    if field.name in PATH_OPTIONS:
        return add_option(flag, type=PATH)
    if field.kind not in ("object", "array"):
        return add_option(flag, type=_get_scalar_type(field), default=field.default)
    if field.kind == "array" and (number_type := _get_item_number_type(field.annotation)):
        return add_option(flag, type=NumberList(number_type))
    # A mapping, or a list of strings: one entry per use, so a singular flag is accepted too.
    return add_option(
        *dict.fromkeys([flag.removesuffix("s"), flag]),
        field.name,
        multiple=True,
        callback=parse_mapping if field.kind == "object" else _parse_strings,
        metavar=METAVARS.get(field.name, "NAME=WEIGHT" if field.kind == "object" else "TEXT"),
        help=f"{description} Repeatable.",
    )


def _get_scalar_type(field: FieldInfo) -> Any:
    if field.kind == "choice":
        return click.Choice(field.choices)
    if field.kind == "integer" and "ge" in field.bounds:
        return click.IntRange(min=int(field.bounds["ge"]))
    return {"integer": int, "number": float}.get(field.kind, str)


def _get_item_number_type(annotation: Any) -> type[int] | type[float] | None:
    """Return int or float if the list type `annotation` has such items, else None."""
    if annotation in (int, float):
        return int if annotation is int else float
    return next(filter(None, map(_get_item_number_type, get_args(annotation))), None)


def parse_mapping(
    _context: click.Context, option: click.Parameter, entries: Sequence[str]
) -> dict[str, float] | None:
    """Return the mapping of `entries`, each of the form KEY=WEIGHT; None if there are none."""
    mapping = {}
    for entry in entries:
        key, _, weight = entry.rpartition("=")
        if not key:
            raise click.BadParameter(f'expected {option.metavar}, got "{entry}"')
        mapping[key] = click.FLOAT(weight)
    return mapping or None


def _parse_strings(
    _context: click.Context, option: click.Parameter, values: Sequence[str]
) -> list[str] | None:
    """Return `values`, split at spaces and inner commas if `option` takes tokens or words."""
    if str(option.name).endswith(("tokens", "words")):
        words = " ".join(values).split()
        values = [token for word in words for token in (word.split(",") if word[1:] else [word])]
    return list(filter(None, values)) or None


def _collect_record_options(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def call_command(**arguments: Any) -> Any:
        values = {name: arguments.pop(name) for name in RecordOptions.__struct_fields__}
        if arguments.pop("jsonl"):
            if values["format"] not in (None, "jsonl"):
                raise click.UsageError("--jsonl contradicts --format. Remove one of them.")
            values["format"] = "jsonl"
        return command(record_options=RecordOptions(**values), **arguments)

    return call_command


model = click.argument("model_path", metavar="MODEL", type=PATH)
files = click.argument("files", metavar="[FILE]...", nargs=-1, type=PATH)
# The command receives these as one RecordOptions, named `record_options`.
records = combine_options(
    derive_options(RecordOptions),
    click.option("--jsonl", is_flag=True, help="Short for --format jsonl."),
    _collect_record_options,
)
on_error = derive_options(RecordOptions, exclude=("format", "text_field"))
line_buffered = click.option(
    "--line-buffered",
    is_flag=True,
    expose_value=False,
    help="Print each line's result as soon as the line is read. This is the default.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the HTTP response's fields.")
header = click.option(
    "--header/--no-header", default=None, help="Print the column names.  [default: on a terminal]"
)
output_format = combine_options(as_json, header)


def make_output_option(
    metavar: str, description: str = "The file to write.", required: bool = True
) -> Decorator:
    """Return the option `-o`, which the command receives as the path `output`.

    `--help` shows `metavar` and `description`. The option is mandatory if `required` is true.
    """
    return click.option(
        "-o",
        "--output",
        metavar=metavar,
        type=PATH,
        required=required,
        callback=_reject_standard_output,
        help=description,
    )


def _reject_standard_output(_context: click.Context, _option: click.Parameter, path: Path) -> Path:
    if path == STANDARD_OUTPUT:
        raise click.BadParameter("this command cannot write to standard output. Specify a file")
    return path
