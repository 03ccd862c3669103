"""The commands that write and describe model and count files: train, convert, count and info."""

import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource

import ngramd
from ngramd.cli import options
from ngramd.cli.input import resolve_inputs
from ngramd.cli.output import (
    Columns,
    Table,
    print_json,
    print_model_summary,
    should_show_progress,
)
from ngramd.execution.memory import configure_malloc
from ngramd.schema.records import RecordOptions
from ngramd.schema.training import ConvertOptions, CountOptions, TrainOptions

TOKENS_PER_WRITE = 10_000
RECORD_FIELDS = RecordOptions.__struct_fields__
corpus_argument = click.argument("corpus", nargs=-1, type=options.PATH)


def prepare_build(settings: dict[str, Any]) -> dict[str, Any]:
    """Configure malloc, and return the non-None `settings` as the library's keyword arguments.

    `record_options` is expanded into its fields, and `progress` is added.
    """
    configure_malloc()
    arguments = {name: value for name, value in settings.items() if value is not None}
    if record_options := arguments.pop("record_options", None):
        arguments |= msgspec.structs.asdict(record_options)
    return arguments | {"progress": should_show_progress()}


@click.command("train")
@corpus_argument
@options.make_output_option("MODEL")
@options.derive_options(TrainOptions, exclude=RECORD_FIELDS)
@options.records
@options.as_json
def train_model(corpus: tuple[Path, ...], output: Path, as_json: bool, **settings: Any) -> None:
    """Train a model on text.

    CORPUS is UTF-8 text with one sentence per line, or records: files (plain, gz, bz2, xz or
    zst), directories of them, or else standard input.
    """
    from ngramd.compilation.processes import compile_in_background

    with compile_in_background("scoring"):  # which the new model's first use needs
        model = ngramd.train(resolve_inputs(corpus), output, **prepare_build(settings))
    perplexity: Any = model.heldout_perplexity
    if settings["heldout"] is not None and perplexity is None:
        perplexity = {"perplexity": None, "status": "undefined"}
    print_model_summary(model.info, as_json, perplexity)


@click.command("convert")
@click.argument("source", type=options.PATH)
@options.make_output_option("TARGET")
@options.derive_options(ConvertOptions)
@options.as_json
def convert_model(source: Path, output: Path, as_json: bool, **settings: Any) -> None:
    """Convert to or from ARPA, or to a smaller model.

    SOURCE is an ARPA file, a KenLM binary, a DeepSpeech .scorer or a model. A TARGET that ends in
    .arpa, compressed or not, is written as ARPA, and one that ends in .ngram as a model.
    """
    print_model_summary(ngramd.convert(source, output, **prepare_build(settings)).info, as_json)


@click.command("count")
@corpus_argument
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=options.PATH,
    default="-",
    help="The file to write, or - for standard output.",
)
@click.option(
    "--matrix", metavar="WORDS", help="Print these words' bigram counts and probabilities instead."
)
@options.derive_options(CountOptions, exclude=RECORD_FIELDS)
@options.records
@click.option("--json", "as_json", is_flag=True, help="Print the matrix as JSON.")
def count_ngrams(
    corpus: tuple[Path, ...],
    output: Path,
    matrix: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Count the n-grams of a text.

    Each output line is an n-gram, a tab and its count, which is what "train --counts" reads.
    """
    is_standard_output = output == options.STANDARD_OUTPUT
    order_source = click.get_current_context().get_parameter_source("order")
    if matrix is not None and not is_standard_output:
        raise click.UsageError("--matrix prints its tables, so it takes no --output.")
    if matrix is not None and order_source != ParameterSource.DEFAULT and settings["order"] != 2:
        raise click.UsageError("--matrix counts bigrams. Remove --order.")
    if matrix is None and as_json:
        raise click.UsageError("--json requires --matrix.")
    sources = resolve_inputs(corpus)
    arguments = prepare_build(settings)
    if matrix is not None:
        from ngramd.training.count import tabulate_bigrams

        del arguments["order"]
        _print_bigram_table(tabulate_bigrams(sources, matrix, **arguments), as_json)
    elif is_standard_output:
        arguments["progress"] &= not sys.stdout.isatty()  # the bar would overwrite the counts
        ngramd.count(sources, sys.stdout.buffer, **arguments)
        sys.stdout.flush()
    else:
        ngramd.count(sources, output, **arguments)


def _print_bigram_table(table: Any, as_json: bool) -> None:
    """Print the counts of `table` and their row-normalized values, as JSON if `as_json`."""
    probabilities = [
        [count / total if total else None for count in row]
        for row, total in zip(table.counts, table.totals, strict=True)
    ]
    if as_json:
        print_json([table._asdict() | {"probabilities": probabilities}])
        return
    count_rows = [[*row, total] for row, total in zip(table.counts, table.totals, strict=True)]
    _print_matrix(["count", *table.words, "(all)"], table.words, count_rows)
    click.echo()
    _print_matrix(["P(column | row)", *table.words], table.words, probabilities)


def _print_matrix(header: list[str], labels: list[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print `header`, then each of `rows` after its entry of `labels`.

    `header` is printed as a data row, because its words may repeat and column names cannot.
    """
    labelled_rows = [[label, *row] for label, row in zip(labels, rows, strict=True)]
    transposed = zip(header, *labelled_rows, strict=True)
    columns: Columns = {str(index): column for index, column in enumerate(transposed)}
    Table(header=False).write_rows(columns)


@click.command("info")
@options.model
@click.option("--vocabulary", is_flag=True, help="List the tokens instead, one per line.")
@options.as_json
def describe_model(model_path: Path, vocabulary: bool, as_json: bool) -> None:
    """Verify a model file and describe it."""
    model = ngramd.load(model_path)
    if not vocabulary:
        print_model_summary(model.info, as_json)
        return
    table, tokens = Table(header=False), model.vocabulary()
    while batch := list(islice(tokens, TOKENS_PER_WRITE)):
        if as_json:
            print_json(batch)
        else:
            table.write_rows({"token": batch})
