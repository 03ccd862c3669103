"""The commands that continue a context: next and generate."""

import math
from pathlib import Path
from typing import Any

import click

import ngramd
from ngramd.cli import options
from ngramd.cli.output import (
    Table,
    extract_columns,
    format_bar,
    is_terminal,
    print_fields,
    print_json,
)
from ngramd.schema.requests import GenerateRequest, NextRequest
from ngramd.scoring.log_base import get_log_base_factor

context_argument = click.argument("context", required=False)


@click.command("next")
@options.model
@context_argument
@options.derive_options(NextRequest, exclude=["context"])
@options.output_format
def predict_next_tokens(
    model_path: Path, as_json: bool, header: bool | None, **request: Any
) -> None:
    """Print the most probable next tokens.

    Predicts the token after CONTEXT, or else the first token of a sentence. Prints one row per
    token: token, probability, log_probability, order.
    """
    prediction = ngramd.load(model_path).next(**request)
    if as_json:
        print_json([prediction])
        return
    tokens = prediction.next
    columns = extract_columns(tokens, "token", "probability", "log_probability", "order")
    if not is_terminal():
        Table(header).write_rows(columns)
        return
    scale = get_log_base_factor(request["base"])
    log_ratios = [(token.log_probability - tokens[0].log_probability) / scale for token in tokens]
    Table(header).write_rows(columns | {"": [format_bar(math.exp(r)) for r in log_ratios]})
    click.echo()
    fields = ("end_probability", "context_oov", "status")
    print_fields({field: getattr(prediction, field) for field in fields})


@click.command("generate")
@options.model
@context_argument
@options.derive_options(GenerateRequest, exclude=["context"])
@options.output_format
def generate_text(model_path: Path, as_json: bool, header: bool | None, **request: Any) -> None:
    """Sample text from a model.

    Continues CONTEXT, or else starts a sentence. Prints one row per sample: log_probability,
    finished, text. Without --seed, the random seed is printed on standard error.
    """
    generation = ngramd.load(model_path).generate(**request)
    if as_json:
        print_json([generation])
        return
    columns = extract_columns(generation.samples, "log_probability", "finished", "text")
    Table(header).write_rows(columns)
    if request["seed"] is None:
        click.echo(f"Seed: {generation.seed}", err=True)
