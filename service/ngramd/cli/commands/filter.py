"""The command that keeps or rejects records by their perplexity: filter."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import click
import msgspec

import ngramd
from ngramd.cli import options
from ngramd.cli.output import (
    Table,
    extract_columns,
    format_bar,
    is_terminal,
    print_fields,
    print_json,
    should_show_progress,
)
from ngramd.io.text_files import STANDARD_INPUT
from ngramd.schema.filtering import FilterOptions, FilterSummary
from ngramd.schema.records import RecordOptions


@click.command("filter")
@options.model
@click.argument("inputs", metavar="[INPUT]...", nargs=-1, type=options.PATH)
@click.option(
    "-o",
    "--output",
    metavar="KEPT",
    type=click.Path(readable=False),  # a string, because a Path loses its trailing slash
    required=True,
    help="The file for the kept records, - for standard output, or a directory for shards.",
)
@click.option(
    "--rejected",
    type=click.Path(readable=False),
    help="The file or directory for all other records.",
)
@options.derive_options(FilterOptions, exclude=RecordOptions.__struct_fields__)
@options.records
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def filter_records(
    model_path: Path,
    inputs: tuple[Path, ...],
    output: str,
    rejected: str | None,
    record_options: RecordOptions,
    as_json: bool,
    **settings: Any,
) -> None:
    """Keep or reject records by their perplexity.

    Reads each INPUT, a file or a directory of shards, or else standard input. Writes the records
    that meet all criteria, unchanged and in order, and prints a summary with a histogram. If KEPT
    is a directory, each shard gets its own output, and a rerun skips the finished shards.
    """
    summary = ngramd.filter_corpus(
        model_path,
        inputs or STANDARD_INPUT,
        sys.stdout.buffer if output == "-" else output,
        rejected=sys.stdout.buffer if rejected == "-" else rejected,
        progress=should_show_progress(),
        **msgspec.structs.asdict(record_options),
        **settings,
    )
    sys.stdout.flush()
    with redirect_stdout(sys.stderr) if "-" in (output, rejected) else nullcontext():
        if as_json:
            print_json([summary])
        else:
            _print_summary(summary)


def _print_summary(summary: FilterSummary) -> None:
    fields = msgspec.structs.asdict(summary)
    del fields["histogram"]
    print_fields(fields)
    if not (bins := summary.histogram):
        return
    labels = [
        f"{b.min:,.10g} to {b.max:,.10g}" if b.max else f"{b.min:,.10g} or more" for b in bins
    ]
    columns = {"perplexity": labels, **extract_columns(bins, "records", "kept")}
    if is_terminal():
        max_count = max(histogram_bin.records for histogram_bin in bins)
        columns[""] = [format_bar(histogram_bin.records / max_count) for histogram_bin in bins]
    click.echo()
    Table(header=True).write_rows(columns)
