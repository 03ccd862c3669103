"""The three kinds of model on the corpus's first million words, and the neural one's speed."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

import ngramd
from benchmarks.interleaved_timing import (
    call_for_each,
    measure_rate,
    measure_rates,
    run_interleaved,
    split_into_shards,
)
from benchmarks.processes import ResourceUsage, pin_to_cores
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_rates
from benchmarks.workspace import Workspace, count_tokens
from ngramd.models.loader import KINDS

CORPUS_WORDS, VOCABULARY_SIZE = 1_000_000, 10_000
SENTENCE_COUNT = 5_000  # evenly spaced held-out ones to fit a mixture, and as many to test it
LISTS_PER_ROUND = 40


def measure_neural_training(workspace: Workspace) -> Iterator[Row]:
    """Yield the time to train a neural model."""
    minutes = _train_model(workspace, "neural").seconds / 60
    yield Row("Neural model, training on 1M words", "min", minutes).require_below(20)


def compare_kinds(workspace: Workspace) -> Iterator[Row]:
    """Yield the perplexity, the size and the scoring rate of each kind."""
    models = {kind: _load_model(workspace, kind) for kind in KINDS}
    sentences = workspace.all_sentences
    stride = max(len(sentences) // SENTENCE_COUNT, 2)
    fitting, test = sentences[::stride], sentences[stride // 2 :: stride]
    ngram_perplexity = models["ngram"].perplexity(test)
    mixture = ngramd.mix([models["ngram"], models["neural"]], heldout=fitting)
    for name, model, max_ratio in [
        ("`suffix-array`", models["suffix-array"], None),
        ("`neural`", models["neural"], 1.05),
        ("`ngram` mixed with `neural`", mixture, 0.88),
    ]:
        row = Row(f"{name}, perplexity", "", model.perplexity(test), "`ngram`", ngram_perplexity, 1)
        yield row if max_ratio is None else row.require_below(max_ratio * ngram_perplexity)
    shards = split_into_shards(test, workspace.rounds)
    functions = {kind: model.log_probabilities for kind, model in models.items()}
    with pin_to_cores(workspace.cores[:1]), threadpool_limits(1):
        rates = measure_rates(functions, shards, list(map(count_tokens, shards)))
    for kind, model in models.items():
        yield Row(f"`{kind}`, size", "MB", model.info.bytes / 1e6, decimals=1)
        yield Row(f"`{kind}`, scoring", "tokens/s", median(rates[kind]))


def measure_neural_ranking(workspace: Workspace) -> Iterator[Row]:
    """Yield the rate of ranking texts, against PyTorch's of scoring their prepared tensors."""
    import torch

    from benchmarks.baselines.torch_network import TorchNetwork

    model = _load_model(workspace, "neural")
    network, rank = TorchNetwork(model), partial(model.rank, verbatim=True)
    stride = max(len(workspace.nbest_lists) // (LISTS_PER_ROUND * workspace.rounds), 1)
    lists = [record["candidates"] for record in workspace.nbest_lists[::stride]]
    batches = [network.encode_texts([c["text"] for c in candidates]) for candidates in lists]
    list_shards, batch_shards = (split_into_shards(x, workspace.rounds) for x in (lists, batches))
    sizes = list(map(len, list_shards))
    implementations = {
        NGRAMD: partial(measure_rate, partial(call_for_each, rank), list_shards, sizes),
        "PyTorch, one batch per list": partial(
            measure_rate, partial(call_for_each, network.score_batch), batch_shards, sizes
        ),
    }
    torch.set_num_threads(1)
    with pin_to_cores(workspace.cores[:1]), threadpool_limits(1):
        for candidates, batch in zip(lists[:10], batches, strict=False):
            ranking = sorted(rank(candidates).ranking, key=lambda candidate: candidate.index)
            log_probs = [candidate.log_probability for candidate in ranking]
            if not np.allclose(log_probs, network.score_batch(batch), rtol=1e-5):
                raise BenchmarkError("The scores of ngramd and of PyTorch differ.")
        rates = run_interleaved(implementations, workspace.rounds)
    yield compare_rates("Neural model, ranking n-best lists", "lists/s", rates).require_speedup(2)


def _load_model(workspace: Workspace, kind: str) -> ngramd.Model:
    if not (workspace.work / f"million-{kind}.ngram").exists():
        _train_model(workspace, kind)
    model = workspace.load_model(f"million-{kind}")
    model.rank(workspace.warm_up_sentences[:30])  # loads the kernels
    return model


def _train_model(workspace: Workspace, kind: str) -> ResourceUsage:
    options = "--kind", kind, "--max-vocabulary", VOCABULARY_SIZE
    corpus = workspace.write_corpus_prefix(CORPUS_WORDS)
    return workspace.train_model(f"million-{kind}", *options, corpus=corpus)
