"""The command group, which lists the subcommands and sets up the process for them."""

import io
import sys
from typing import Any

import click

from ngramd.cli.commands import (
    build,
    compile,
    decode_ctc,
    filter,
    generate,
    mix,
    rank,
    score,
    serve,
    spelling,
    tune,
)
from ngramd.cli.errors import report_errors
from ngramd.cli.output import should_show_progress
from ngramd.cli.signals import exit_on_signals
from ngramd.common.compile_events import listen_for_compilation

# In the order of `--help`.
COMMANDS = [
    build.train_model,
    build.convert_model,
    build.count_ngrams,
    build.describe_model,
    score.score_texts,
    score.compute_perplexity,
    generate.predict_next_tokens,
    score.count_occurrences,
    generate.generate_text,
    filter.filter_records,
    rank.rank_lists,
    rank.decode_lists,
    decode_ctc.decode_emission_files,
    tune.tune_weights,
    spelling.correct_texts,
    spelling.complete_phrase,
    spelling.train_error_model,
    mix.mix_models,
    mix.adapt_model,
    serve.serve_models,
    compile.compile_all_kernels,
]


def print_compilation_notice() -> None:
    """Print a notice that kernels are being compiled, if standard error is a terminal."""
    if should_show_progress():
        notice = 'Compiling kernels for this first use; "ngramd compile" does it for all commands.'
        click.echo(notice, err=True)


class Program(click.Group):
    """The root command group, which sets UTF-8 output and handles errors and signals."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        with exit_on_signals():
            return super().main(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with report_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with report_errors(ctx), listen_for_compilation(print_compilation_notice):
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the command names in the order of COMMANDS; click would sort them."""
        return list(self.commands)


@click.group(
    "ngramd",
    cls=Program,
    commands=COMMANDS,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "show_default": True,
    },
)
@click.version_option(package_name="ngramd", message="ngramd %(version)s")
def main() -> None:
    """Train n-gram language models, score text with them and serve them over HTTP."""
