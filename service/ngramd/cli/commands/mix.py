"""The commands that interpolate models: mix and adapt."""

from pathlib import Path
from typing import Any

import click

import ngramd
from ngramd.cli import options
from ngramd.cli.commands.build import RECORD_FIELDS, corpus_argument, prepare_build
from ngramd.cli.input import resolve_inputs
from ngramd.cli.output import Cell, Table, print_json, print_model_summary
from ngramd.formats.records.texts import attach_options, read_evaluation_texts
from ngramd.schema.records import RecordOptions
from ngramd.schema.training import AdaptOptions, RewriteOptions


@click.command("mix")
@click.argument("model_paths", metavar="MODEL...", nargs=-1, required=True, type=options.PATH)
@click.option("--heldout", type=options.PATH, help="Fit the weights to this sample of text.")
@click.option(
    "--weights", type=options.NumberList(float), help="One weight for each model, as in 0.7,0.3."
)
@options.make_output_option("TARGET", "Write the mixture as one .ngram or .arpa file.", False)
@options.derive_options(RewriteOptions)
@options.records
@click.option("--json", "as_json", is_flag=True, help="Print the weights as a request's model.")
@options.header
def mix_models(
    model_paths: tuple[Path, ...],
    heldout: Path | None,
    weights: list[float] | None,
    output: Path | None,
    record_options: RecordOptions,
    as_json: bool,
    header: bool | None,
    **settings: Any,
) -> None:
    """Fit the weights of a mixture, or merge models into one.

    With --heldout, prints one row per model, one for the mixture and one for the merged model:
    model, weight, perplexity. All perplexities are over the union of the vocabularies, so they are
    comparable. With --weights, prints the summary of the merged model.
    """
    if (heldout is None) == (weights is None):
        raise click.UsageError("Give either --heldout or --weights.")
    for name, value in {"weights": weights, **settings}.items():
        if value is not None and output is None:
            raise click.UsageError(f"--{name.replace('_', '-')} requires --output.")
    models = list(map(ngramd.load, model_paths))
    mixture = ngramd.mix(models, weights)
    if heldout is None:
        if record_options != RecordOptions():
            raise click.UsageError("--format, --text-field and --on-error require --heldout.")
        assert output is not None
        print_model_summary(
            ngramd.convert(mixture, output, **prepare_build(settings)).info, as_json
        )
        return
    if output is not None:
        from ngramd.training.targets import check_target

        check_target(output, RewriteOptions(**settings), heldout, parameter="output")
    sources = attach_options(heldout, record_options)
    texts = list(read_evaluation_texts(sources, mixture.tokenizer.prose))
    mixture = ngramd.mix(models, heldout=[line for text in texts for line in (text, "")])
    merged = None if output is None else ngramd.convert(mixture, output, **prepare_build(settings))
    _print_weights(mixture, merged, texts, as_json, header)


def _print_weights(
    mixture: "ngramd.Mixture",
    merged: "ngramd.Model | None",
    texts: list[str],
    as_json: bool,
    header: bool | None,
) -> None:
    """Print the weights of `mixture`, and the perplexities of `mixture` and `merged` on `texts`.

    Unless `as_json` is true, each component's perplexity is printed too.
    """
    weights = {name: round(weight, 6) for name, weight in mixture.weights.items()}
    perplexity = mixture.pooled_perplexity(texts).perplexity
    merged_perplexity = None if merged is None else merged.pooled_perplexity(texts).perplexity
    if as_json:
        merged_fields = {} if merged is None else {"merged_perplexity": merged_perplexity}
        print_json([{"model": weights, "perplexity": perplexity} | merged_fields])
        return
    rows: list[tuple[Cell, ...]] = []
    for name, weight in weights.items():
        one_hot = [float(other == name) for other in weights]
        component = ngramd.Mixture(mixture.models, one_hot, union=mixture.union)
        rows.append((name, weight, component.pooled_perplexity(texts).perplexity))
    rows.append(("(mixture)", 1.0, perplexity))
    if merged is not None:
        rows.append(("(merged)", 1.0, merged_perplexity))
    columns = zip(("model", "weight", "perplexity"), zip(*rows, strict=True), strict=True)
    Table(header).write_rows(dict(columns))


@click.command("adapt")
@click.argument("base", type=options.PATH)
@corpus_argument
@options.make_output_option("TARGET", "The .ngram or .arpa file to write.")
@options.derive_options(AdaptOptions, exclude=RECORD_FIELDS)
@options.records
@options.as_json
def adapt_model(
    base: Path, corpus: tuple[Path, ...], output: Path, as_json: bool, **settings: Any
) -> None:
    """Add text or words to a model, without its corpus.

    BASE is a model, an ARPA file or a KenLM binary. CORPUS is read as by train, and is optional
    with --add-words. Prints the weight of the new text, its perplexity before and after, and an
    estimate of the factor by which the perplexity of general text grows.
    """
    paths = resolve_inputs(corpus) if corpus or settings["add_words"] is None else None
    model = ngramd.adapt(base, paths, output, **prepare_build(settings))
    report: dict[str, Cell] = {"weight": round(model.weight, 6)}
    if (before := model.base_perplexity) and (after := model.heldout_perplexity):
        report |= {"perplexity_before": before.perplexity, "perplexity_after": after.perplexity}
        report |= {"tokens": after.tokens, "oov_before": before.oov, "oov_after": after.oov}
    if ratio := model.general_perplexity_ratio:
        report["general_perplexity_ratio"] = round(ratio, 3)
    print_model_summary(model.info, as_json, extra_fields=report)
