"""Arguments and options that commands share, and the derivation of options from structs."""

import functools
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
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
    **dict.fromkeys(("references", "documents", "words", "times"), "FILE"),
    "boosts": "PHRASE=WEIGHT|FILE",
    **dict.fromkeys(("keep_words", "ignore_tokens"), "WORDS|FILE"),
    **dict.fromkeys(SIZE_OPTIONS, "SIZE"),
}

_LIST_FILE_NAME = re.compile(
    r"[^,]+\.(txt|csv|tsv|json|dic|lst|list|vocab)(\.\w{2,3})?", re.IGNORECASE
)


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
    parse_values = parse_mapping if field.kind == "object" else _parse_strings
    # A mapping, or a list of strings: one entry per use, so a singular flag is accepted too.
    return add_option(
        *dict.fromkeys([flag.removesuffix("s"), flag]),
        field.name,
        multiple=True,
        callback=_parse_boosts if field.name == "boosts" else parse_values,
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


def _parse_boosts(
    context: click.Context, option: click.Parameter, entries: Sequence[str]
) -> dict[str, float] | None:
    """Return the weight of each phrase in `entries`: PHRASE=WEIGHT, FILE=WEIGHT or FILE.

    The weight after a file applies to its phrases that have none of their own.
    """
    boosts = {}
    for entry in entries:
        weights: Mapping[str, float | None] = {entry: None}
        if "=" in entry and not os.path.isfile(entry):  # noqa: PTH113
            weights = parse_mapping(context, option, [entry]) or {}
        ((key, default_weight),) = weights.items()
        file_entries = _read_list_file(key, prefers_text=default_weight is not None)
        for phrase, weight in file_entries or [(key, None)]:
            if file_entries and weight is None and "=" in phrase:
                ((phrase, weight),) = (parse_mapping(context, option, [phrase]) or {}).items()
            if (weight := default_weight if weight is None else weight) is None:
                raise click.BadParameter(
                    f'{phrase[:60]!r} has no weight. Write "{key}=WEIGHT"'
                    + (", or add a column of weights to the file" if file_entries else "")
                )
            boosts[phrase] = weight
    return boosts or None


def _parse_strings(
    _context: click.Context, option: click.Parameter, values: Sequence[str]
) -> list[str] | None:
    """Return `values`. If `option` takes tokens or words, each is a list or a file of those."""
    if not str(option.name).endswith(("tokens", "words")):
        return list(filter(None, values)) or None
    tokens = []
    for value in values:
        if entries := _read_list_file(value, prefers_text=False):
            tokens += [word for text, _ in entries for word in text.split()]
        else:
            tokens += [
                x for word in value.split() for x in (word.split(",") if word[1:] else [word])
            ]
    return list(filter(None, tokens)) or None


def _read_list_file(value: str, prefers_text: bool) -> list[tuple[str, float | None]]:
    """Return the entries and numbers of the file that `value` names, or [] if it is literal text.

    A `value` with the suffix of a list must be a file. Any other needs a slash to be read as one;
    without it, the name of an existing file is an error, unless `prefers_text`.
    """
    has_list_suffix = bool(_LIST_FILE_NAME.fullmatch(value))
    # Unlike those of Path, these functions accept any string, however long.
    if not os.path.exists(value) or os.path.isdir(value):  # noqa: PTH110, PTH112
        if has_list_suffix:
            raise click.BadParameter(
                f"the file {value} does not exist. Check the path or, if it is a word, end it "
                "with a comma or a space"
            )
        return []
    if not has_list_suffix and os.sep not in value:
        if prefers_text:
            return []
        raise click.BadParameter(
            f'{value} is both a word and a file. Write "./{value}" for the file, or "{value}," '
            "for the word"
        )
    from ngramd.formats.word_list import read_word_entries  # imports NumPy, which slows every start

    return [(entry.text, entry.count) for entry in read_word_entries(Path(value))]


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
