"""The options that rank, decode, decode-ctc and tune share: mixtures, weights and list files."""

import functools
import json
import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import ngramd
from ngramd.cli import options
from ngramd.errors import DataError
from ngramd.io.text_files import get_display_name, read_chunks
from ngramd.schema.list_files import ListFileOptions
from ngramd.schema.requests import DecodeList, RankList
from ngramd.schema.validation import describe_fields, validate_struct

CHUNK_CHARACTERS = 1 << 20


def get_given_options(values: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `values` whose option was specified on the command line."""
    get_source = click.get_current_context().get_parameter_source
    return {n: v for n, v in values.items() if get_source(n) is ParameterSource.COMMANDLINE}


def check_exclusive_flags(**flags: bool) -> None:
    """Raise a usage error if several of `flags` are set. Each is named as its option is."""
    names = [f"--{name.replace('_', '-')}" for name, is_set in flags.items() if is_set]
    if len(names) > 1:
        raise click.UsageError(f"{names[0]} contradicts {names[1]}. Remove one of them.")


def read_json_file(path: Path) -> Any:
    """Return the JSON value in the file `path`."""
    try:
        return json.loads("".join(read_chunks(path, CHUNK_CHARACTERS)))
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"{get_display_name(path)} is not valid JSON: {error}.") from None


def apply_weights_file(request: dict[str, Any], weights_path: Path | None) -> dict[str, Any]:
    """Return `request` updated from the JSON file `weights_path`; explicit options override it."""
    if weights_path is None:
        return request
    stored = read_json_file(weights_path)
    if not isinstance(stored, dict):
        raise DataError(f"{weights_path} must hold the JSON object that tune prints.")
    given_options = get_given_options(request)
    if "score_weights" in given_options and isinstance(stored.get("score_weights"), dict):
        given_options["score_weights"] = stored["score_weights"] | given_options["score_weights"]
    return request | stored | given_options


def load_mixture(
    path: Path, components: dict[str, float] | None
) -> "ngramd.Model | ngramd.Mixture":
    """Return the model at `path`, mixed with any `components`, a mapping of path to weight.

    The model at `path` has weight 1 minus the sum of those weights.
    """
    if not components:
        return ngramd.load(path)
    remainder = round(1 - math.fsum(components.values()), 12)
    if not (remainder >= 0 and min(components.values()) >= 0):
        raise click.UsageError("The weights of --mix must be non-negative and sum to at most 1.")
    models = [ngramd.load(model_path) for model_path in (str(path), *components)]
    return ngramd.mix(models, [remainder, *components.values()])


def print_baseline(list_types: Collection[type], list_format: str) -> None:
    """Print on standard error which hypothesis of `list_types` has the "before" error rate."""
    if RankList in list_types:
        click.echo('"Before" is the first candidate with the highest score in each list.', err=True)
    if DecodeList in list_types:
        message = '"Before" is the best path by the input\'s own scores, without the model.'
        if list_format in ("slf", "jsonl"):
            message += (
                " It is not the recognizer's own output if the input lacks language model scores, "
                "as PocketSphinx's lattices do."
            )
        click.echo(message, err=True)


def _parse_cost_files(
    _context: click.Context, _option: click.Parameter, entries: Sequence[str]
) -> dict[str, str] | None:
    pairs = [entry.partition("=")[::2] for entry in entries]
    if not all(name and path for name, path in pairs):
        raise click.BadParameter("expected NAME=FILE, such as acoustic=ac_cost.txt")
    return dict(pairs) or None


def _collect_list_file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def call_command(**arguments: Any) -> Any:
        values = {name: arguments.pop(name) for name in ListFileOptions.__struct_fields__}
        return command(file_options=validate_struct(values, ListFileOptions), **arguments)

    return call_command


mix = click.option(
    "--mix",
    "components",
    metavar="FILE=WEIGHT",
    multiple=True,
    callback=options.parse_mapping,
    help="Mix in another model. MODEL has the rest of a total weight of 1. Repeatable.",
)
weights = click.option(
    "--weights",
    "weights_path",
    metavar="FILE",
    type=options.PATH,
    help="The JSON that tune prints. Options on the command line override it.",
)
kaldi_text = click.option(
    "--kaldi-text", is_flag=True, help='Print only one "id text" line for each best hypothesis.'
)
ctm = click.option(
    "--ctm",
    is_flag=True,
    help="Print only the words of each best hypothesis, with times and confidences, as NIST's CTM.",
)
# The command receives these as one ListFileOptions, named `file_options`.
list_files = options.combine_options(
    options.derive_options(ListFileOptions, exclude=("costs",)),
    click.option(
        "--costs",
        metavar="NAME=FILE",
        multiple=True,
        callback=_parse_cost_files,
        help=f"{describe_fields(ListFileOptions)['costs'].description} Repeatable.",
    ),
    _collect_list_file_options,
)
