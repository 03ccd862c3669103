"""The command that fits ranking weights: tune."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

import ngramd
from ngramd.cli import list_options, options
from ngramd.cli.commands.decode_ctc import make_labels_option, tune_on_manifests
from ngramd.cli.output import print_json, print_word_error_rates
from ngramd.common.escapes import escape_controls
from ngramd.errors import InputError
from ngramd.formats.recognizers.reader import read_list_batches
from ngramd.io.text_files import STANDARD_INPUT
from ngramd.schema.ctc import CtcOptions
from ngramd.schema.list_files import ListFileOptions
from ngramd.schema.requests import DecodeList, RankList, RankOptions, TuneOptions
from ngramd.schema.results import Tuning

WEIGHT_FIELDS = ("lm_weight", "word_bonus", "oov_penalty")


@click.command("tune")
@options.model
@options.files
@options.derive_options(TuneOptions, exclude=(*WEIGHT_FIELDS, "top_k", "details", "base"))
@make_labels_option(required=False)
@options.derive_options(CtcOptions, exclude=TuneOptions.__struct_fields__)
@list_options.mix
@list_options.list_files
@click.option("--json", "as_json", is_flag=True, help="Print only the JSON object of weights.")
def tune_weights(
    model_path: Path,
    files: tuple[Path, ...],
    labels_path: Path | None,
    components: dict[str, float] | None,
    file_options: ListFileOptions,
    as_json: bool,
    **request: Any,
) -> None:
    """Fit the weights of rank, decode or decode-ctc for the fewest word errors.

    Each line of each FILE, or of standard input, holds candidates, slots or a lattice, as rank and
    decode read them, with the correct text as its reference. --format reads a speech recognizer's
    files instead. With --labels, each FILE is a manifest of decode-ctc.

    \b
    {"reference": "to the store", "candidates": [{"text": "two the store", "score": -0.2}, ...]}

    Prints lm_weight, word_bonus and oov_penalty, as request fields and as options. It adds
    score_weights if there are named scores, history_weight if there are documents, and selection
    and posterior_scale if MBR selection gives fewer errors.
    """
    request = list_options.get_given_options(request)
    ctc_names, list_names = CtcOptions.__struct_fields__, TuneOptions.__struct_fields__
    given_names = request | list_options.get_given_options(asdict(file_options))
    for name in sorted(given_names):
        if labels_path and name not in (*ctc_names, "on_error"):
            raise click.UsageError(f"{_to_flag(name)} does not apply with --labels.")
        if not labels_path and name in request and name not in list_names:
            raise click.UsageError(f"{_to_flag(name)} requires --labels.")
    model = list_options.load_mixture(model_path, components)
    lists: list[RankList | DecodeList] = []
    if labels_path:
        tuning = tune_on_manifests(model, files, labels_path, file_options.on_error, request)
    else:
        tuning, lists = _tune_on_lists(model, files, file_options, request)
    print_json([tuning.weights])
    if not as_json:
        click.echo(escape_controls(shlex.join(_format_options(tuning.weights))))
    print_word_error_rates(tuning.errors)
    if tuning.errors.words:
        list_options.print_baseline(set(map(type, lists)), file_options.format)
    if tuning.cross_validated_errors is not None and tuning.errors.words:
        rate = tuning.cross_validated_errors / tuning.errors.words
        click.echo(f"Cross-validated word error rate: {rate:.2%}.", err=True)


def _to_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _format_options(weights: dict[str, Any]) -> list[str]:
    """Return the command-line arguments that set the request fields `weights`."""
    arguments = []
    for name, value in weights.items():
        if isinstance(value, dict):
            for key, weight in value.items():
                arguments += [_to_flag(name).removesuffix("s"), f"{key}={weight}"]
        else:
            arguments += [_to_flag(name), str(value)]
    return arguments


def _tune_on_lists(
    model: "ngramd.Model | ngramd.Mixture",
    files: Sequence[Path],
    file_options: ListFileOptions,
    request: dict[str, Any],
) -> tuple[Tuning, list[RankList | DecodeList]]:
    """Return the weights of `model` tuned with the options `request`, and the lists in `files`."""
    shared = {name: request[name] for name in request if name in RankOptions.__struct_fields__}

    def validate_by_ranking(lists: Sequence[Any]) -> None:
        model.decode_batch([item for item in lists if isinstance(item, DecodeList)], **shared)
        model.rank_batch([item for item in lists if not isinstance(item, DecodeList)], **shared)

    batches = [
        batch.replace_items([record.request for record in batch.items])
        for batch in read_list_batches(files or [STANDARD_INPUT], file_options)
    ]
    lists = [item for batch in batches for item in batch.items]
    try:
        return model.tune(lists, **request), lists
    except InputError:  # locate the invalid lists, to report or to skip them
        valid_batches = [
            valid for batch in batches for valid, _ in batch.apply_function(validate_by_ranking)
        ]
        for batch in batches:
            batch.errors.warn_if_skipped()
        lists = [item for batch in valid_batches for item in batch.items]
        return model.tune(lists, **request), lists
