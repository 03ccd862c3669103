"""The commands that read texts and print a measure of them: score, perplexity and occurrences."""

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import click
import msgspec

import ngramd
from ngramd.cli import options
from ngramd.cli.input import TextInput
from ngramd.cli.output import (
    LAST_COLUMNS,
    Columns,
    Table,
    extract_columns,
    format_bar,
    is_terminal,
    label_results,
    print_fields,
    print_json,
)
from ngramd.formats.records.batch import Batch
from ngramd.schema.records import RecordOptions
from ngramd.schema.requests import CountRequest, ScoringOptions
from ngramd.schema.results import Measure, Perplexity, Score
from ngramd.scoring.log_base import get_log_base_factor

FULL_BAR_NATS = 20 * math.log(2)  # a probability of one in a million
MEASURE_COLUMNS = {
    "log_probability": ("log_probability",),
    "probability": ("probability", "log_probability"),
    "perplexity": ("perplexity", "perplexity_without_oov", "cross_entropy_bits", "log_probability"),
}
text_options = options.combine_options(options.records, options.output_format)


@click.command("score")
@options.model
@options.files
@options.derive_options(ScoringOptions)
@click.option("--probability", is_flag=True, help="Print the probability too.")
@text_options
def score_texts(
    model_path: Path,
    files: tuple[Path, ...],
    record_options: RecordOptions,
    probability: bool,
    **settings: Any,
) -> None:
    """Print the log probability of each line or record.

    Reads each FILE, or standard input, and prints one row per line, including blank lines:
    log_probability, tokens, oov, status, text, skipped.
    """
    model, texts = ngramd.load(model_path), TextInput(files, record_options)
    _print_scores(model, "probability" if probability else "log_probability", texts, **settings)


@click.command("perplexity")
@options.model
@options.files
@click.option(
    "--against",
    metavar="MODEL",
    multiple=True,
    type=options.PATH,
    help="Add a column for this model. Repeatable.",
)
@click.option("--each", is_flag=True, help="Print a row for each text instead of pooling them.")
@options.derive_options(ScoringOptions)
@text_options
def compute_perplexity(
    model_path: Path,
    files: tuple[Path, ...],
    record_options: RecordOptions,
    against: tuple[Path, ...],
    each: bool,
    **settings: Any,
) -> None:
    """Print the perplexity of a text.

    Pools all tokens of each FILE, or of standard input. Blank lines are skipped.
    """
    if settings["details"] and against:
        raise click.UsageError("--details shows the tokens of one model. Remove --against.")
    if settings["details"] and not each:
        raise click.UsageError("A pooled perplexity has no --details. Add --each.")
    models, texts = _load_models([model_path, *against]), TextInput(files, record_options)
    (name, model), *other_models = models.items()
    for other_name, other_model in other_models:
        if reason := _describe_incomparability(model, other_model):
            message = f"The perplexities of {name} and {other_name} are not comparable: {reason}"
            warnings.warn(message, ngramd.NgramdWarning, stacklevel=1)
    if not each:
        del settings["details"], settings["header"]
        _print_pooled_perplexities(list(models.values()), texts, **settings)
    elif against:
        _print_perplexity_columns(models, texts, **settings)
    else:
        _print_scores(model, "perplexity", texts, **settings)


@click.command("occurrences")
@options.model
@options.files
@options.derive_options(CountRequest, exclude=("text", "texts", "base"))
@text_options
def count_occurrences(
    model_path: Path,
    files: tuple[Path, ...],
    record_options: RecordOptions,
    as_json: bool,
    header: bool | None,
    **request: Any,
) -> None:
    """Count each line in a suffix array's corpus.

    Reads each FILE, or standard input, and prints one row per line: count, oov, text.
    """
    count_texts: Any = ngramd.load(model_path).count_occurrences
    count_texts = partial(count_texts, **request)
    count_texts([])  # rejects a model that cannot count, without waiting for input
    texts, table = TextInput(files, record_options), Table(header)
    for batch in texts.read_batches():
        for valid_batch, counts in batch.apply_function(count_texts):
            results = label_results(counts)
            if as_json:
                print_json(results)
            else:
                columns = extract_columns(results, "count", "oov")
                table.write_rows(_add_identifying_column(columns, valid_batch, texts))


def _print_scores(
    model: "ngramd.Model",
    measure: Measure,
    texts: TextInput,
    as_json: bool,
    header: bool | None,
    **request: Any,
) -> None:
    """Print `measure` under `model` for each of `texts`; per token if `request["details"]`."""
    table, explain = Table(header), partial(model.explain, measure=measure, **request)
    explain([])  # rejects invalid options without waiting for input
    for batch in texts.read_batches():
        for valid_batch, scores in batch.apply_function(explain):
            results = label_results(scores)
            if as_json:
                print_json(results)
            elif request["details"]:
                base = request["base"]
                table.write_rows(_extract_token_columns(results, valid_batch, texts.has_ids, base))
            else:
                fields = *MEASURE_COLUMNS[measure], "tokens", "oov", "status"
                columns = extract_columns(results, *fields)
                columns = _add_identifying_column(columns, valid_batch, texts)
                table.write_rows(columns | extract_columns(results, *LAST_COLUMNS))


def _print_perplexity_columns(
    models: Mapping[str, "ngramd.Model"],
    texts: TextInput,
    as_json: bool,
    header: bool | None,
    **request: Any,
) -> None:
    """Print a row for each of `texts`, with its perplexity under each of `models`."""

    def score_with_each_model(items: Sequence[Any]) -> list[Sequence[Any]]:
        scores = (
            model.explain(items, measure="perplexity", **request) for model in models.values()
        )
        return list(map(label_results, scores))

    table = Table(header)
    for batch in texts.read_batches():
        for valid_batch, results_by_model in batch.apply_function(score_with_each_model):
            if as_json:
                print_json(chain.from_iterable(zip(*results_by_model, strict=True)))
                continue
            columns: Columns = {
                f"perplexity:{name}": [result.perplexity for result in results]
                for name, results in zip(models, results_by_model, strict=True)
            }
            table.write_rows(_add_identifying_column(columns, valid_batch, texts))


def _print_pooled_perplexities(
    models: Sequence["ngramd.Model"], texts: TextInput, as_json: bool, **request: Any
) -> None:
    """Print the perplexity of all of `texts` under each of `models`."""
    accumulators = [model.create_perplexity_accumulator(**request) for model in models]

    def add_to_accumulators(items: Sequence[Any]) -> None:
        if texts.options.on_error == "skip":  # so that all models skip the same records
            for model in models[1:]:
                model.log_probabilities(items, **request)
        for accumulator in accumulators:
            accumulator.add_texts(items)

    for batch in texts.read_pooled_batches(any(model.info.prose for model in models)):
        list(batch.apply_function(add_to_accumulators))
    results = [accumulator.get_result() for accumulator in accumulators]
    if as_json:
        print_json(results)
    else:
        print_fields(*map(_list_fields, results))


def _list_fields(result: Perplexity) -> dict[str, Any]:
    """Return the non-default fields of `result`, followed by LAST_COLUMNS even if they are 0."""
    fields = {k: v for k, v in msgspec.to_builtins(result).items() if k not in LAST_COLUMNS}
    return fields | {name: getattr(result, name) for name in LAST_COLUMNS}


def _add_identifying_column(columns: Columns, batch: Batch[Any], texts: TextInput) -> Columns:
    """Return `columns` plus the ids of `batch` first if `texts.has_ids`, else its texts last."""
    if texts.has_ids:
        return extract_columns(batch.items, "id") | columns
    return columns | {"text": batch.items}


def _extract_token_columns(
    results: Sequence[Score], batch: Batch[Any], has_ids: bool, base: Any
) -> Columns:
    """Return columns with one row per token of `results`, the scores of `batch` in log `base`.

    `has_ids` adds an id column. On a terminal, a last column has a bar for the surprisal.
    """
    rows = [
        (result.id, line_number, token)
        for line_number, result in zip(batch.line_numbers, results, strict=True)
        for token in result.per_token or ()
    ]
    tokens = [token for _, _, token in rows]
    columns: Columns = {"id": [row[0] for row in rows]} if has_ids else {}
    columns["line"] = [row[1] for row in rows]
    columns |= extract_columns(tokens, "log_probability", "order", "oov", "start", "end", "token")
    if is_terminal():
        full_bar = -FULL_BAR_NATS * get_log_base_factor(base)
        log_probs = (token.log_probability for token in tokens)
        columns["surprise"] = [format_bar(1 if p is None else p / full_bar) for p in log_probs]
    return columns


def _load_models(paths: Sequence[Path]) -> dict[str, "ngramd.Model"]:
    """Return the models at `paths` by name, or by path if two have the same name."""
    models_by_path = {str(path): ngramd.load(path) for path in paths}
    models_by_name = {model.name: model for model in models_by_path.values()}
    return models_by_name if len(models_by_name) == len(models_by_path) else models_by_path


def _describe_incomparability(model: "ngramd.Model", other_model: "ngramd.Model") -> str | None:
    """Return why `model` and `other_model` have incomparable perplexities, or else None."""
    if model.stored.tokenizer != other_model.stored.tokenizer:
        return (
            "they split text into different tokens. Train both with the same --tokenizer, --case "
            "and --prose."
        )
    first, second = model.language_model.vocabulary, other_model.language_model.vocabulary
    if unshared_count := len(first) + len(second) - 2 * first.count_shared_tokens(second):
        return (
            f"their vocabularies differ in {unshared_count:,} of their tokens, which favors the "
            "smaller one. Train both with the same --vocabulary."
        )
    return None
