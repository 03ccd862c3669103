"""The smoothing methods against Kneser-Ney, and pruning against KenLM's."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

import ngramd
from benchmarks.baselines.loading import load_kenlm
from benchmarks.interleaved_timing import measure_rates, split_into_shards
from benchmarks.processes import pin_to_cores, run_command
from benchmarks.report import Row, log_progress
from benchmarks.workspace import Workspace, count_tokens, read_ngram_counts
from ngramd.training.estimators import ESTIMATORS

BASELINE = "kneser-ney"
WITHOUT_PERPLEXITY = ("mle", "stupid-backoff")
SMALL_CORPUS_WORDS = 4_500_000
SCORING_ROUND_COUNT = 60  # many short rounds, because the differences are below a machine's noise
FITTING_STRIDE = 20  # parameters are fitted on every 20th held-out sentence


def compare_estimators(workspace: Workspace) -> Iterator[Row]:
    """Yield the training time, the size and the perplexities of each estimator."""
    for name in ESTIMATORS:  # compiles the kernels
        ngramd.train(workspace.warm_up_sentences, workspace.work / "small.ngram", smoothing=name)
    seconds, heldout = {}, _write_fitting_text(workspace)
    for name in ESTIMATORS:
        options = "--order", workspace.order, "--smoothing", name, "--heldout", heldout
        seconds[name] = workspace.train_model("other", *options).seconds
        model = workspace.load_model("other")
        yield Row(f"`{name}`, training", "s", seconds[name])
        yield Row(f"`{name}`, size", "MB", model.info.bytes / 1e6)
        if name not in WITHOUT_PERPLEXITY:
            pooled = model.pooled_perplexity(workspace.all_sentences)
            yield Row(f"`{name}`, perplexity", "", pooled.perplexity, decimals=1)
            yield Row(f"`{name}`, of known words", "", pooled.perplexity_without_oov, decimals=1)
    ratio = max(seconds.values()) / seconds[BASELINE]
    yield Row("Slowest training, relative to Kneser-Ney", "x", ratio).require_below(1.25)


def measure_scoring(workspace: Workspace) -> Iterator[Row]:
    """Yield the scoring time of the slowest estimator, relative to BASELINE's."""
    corpus, path = workspace.write_corpus_prefix(SMALL_CORPUS_WORDS), workspace.work / "other.ngram"
    functions = {
        name: ngramd.train(corpus, path, order=workspace.order, smoothing=name).log_probabilities
        for name in ESTIMATORS
    }
    shards = split_into_shards(workspace.sentences, SCORING_ROUND_COUNT)
    with pin_to_cores(workspace.cores[:1]):
        rates = measure_rates(functions, shards, list(map(count_tokens, shards)))
    ratio = max(median(np.divide(rates[BASELINE], values)) for values in rates.values())
    yield Row("Slowest scoring, relative to Kneser-Ney", "x", ratio).require_below(1.1)


def plot_orders(workspace: Workspace) -> Iterator[Row]:
    """Yield each estimator's perplexity at each order, and save a plot of them."""
    from matplotlib import ticker
    from matplotlib.figure import Figure

    figure, orders = Figure((7.5, 4.5), layout="constrained"), range(1, workspace.order + 1)
    axes = figure.subplots()
    corpus = workspace.write_corpus_prefix(SMALL_CORPUS_WORDS)
    for name in (name for name in ESTIMATORS if name not in WITHOUT_PERPLEXITY):
        options = {"smoothing": name, "heldout": _write_fitting_text(workspace)}
        perplexities = []
        for order in orders:
            model = ngramd.train(corpus, workspace.work / "other.ngram", order=order, **options)
            pooled = model.pooled_perplexity(workspace.all_sentences)
            perplexities.append(pooled.perplexity_without_oov)
            yield Row(f"`{name}`, order {order}, perplexity of known words", "", perplexities[-1])
        axes.semilogy(orders, perplexities, marker="o", label=name)
    axes.set(xlabel="order", ylabel="held-out perplexity of known words", xticks=orders)
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(path := workspace.work / "perplexity-by-order.png", dpi=130)
    log_progress(f"Saved {path}")


def measure_pruning(workspace: Workspace) -> Iterator[Row]:
    """Yield the n-gram counts and the perplexities of pruned models."""
    arpa, baseline = workspace.work / "pruned.arpa", "`lmplz --prune 0 0 1`"
    command = workspace.make_lmplz_command(arpa, "50%", "--prune", "0", "0", "1")
    run_command(command, workspace.work / "pruned.log")
    workspace.train_model("pruned", "--order", workspace.order, "--prune", "0,0,1", "--bits", 32)
    model, sentences = workspace.load_model("pruned"), workspace.all_sentences
    counts = zip(model.info.ngrams, read_ngram_counts(arpa, workspace.order), strict=True)
    for order, (count, expected) in enumerate(counts, 1):
        yield Row(f"`--prune 0,0,1`, {order}-grams", "", count, baseline, expected).require_equal()
    expected = 10 ** (-sum(map(load_kenlm(arpa).score, sentences)) / count_tokens(sentences))
    perplexity = model.perplexity(sentences, verbatim=True)
    yield Row("`--prune 0,0,1`, perplexity", "", perplexity, baseline, expected, 3).require_equal()

    usage = workspace.train_model("other", "--order", workspace.order, "--max-size", "100M")
    model = workspace.load_model("other")
    yield Row("`--max-size 100M`, training", "s", usage.seconds)
    yield Row("`--max-size 100M`, size", "MB", model.info.bytes / 1e6, decimals=1)
    perplexity = model.perplexity(sentences)
    row = Row("`--max-size 100M`, perplexity", "", perplexity, baseline, expected, decimals=2)
    yield row.require_below(228.2)


def _write_fitting_text(workspace: Workspace) -> Path:
    return workspace.write_lines("fitting.txt", workspace.all_sentences[::FITTING_STRIDE])
