"""The suffix array against Infini-gram, on the same 16-bit tokens and on one core.

ngramd receives text. Infini-gram receives ids, and is called without its Python wrapper's checks.
"""

import math
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import ngramd
from benchmarks.interleaved_timing import call_for_each, measure_rate, run_interleaved
from benchmarks.processes import pin_to_cores, run_command
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_rates, log_progress
from benchmarks.workspace import TEXT, Workspace, count_tokens
from ngramd.io.text_files import read_lines
from ngramd.vocabulary.vocabulary import UNK

VOCABULARY_SIZE = 65_000
QUERY_LENGTHS = (1, 2, 3, 5, 10)
QUERIES_PER_ROUND, SENTENCES_PER_ROUND = 4_000, 150
NO_PREFETCH = {"ds_prefetch_depth": 0, "sa_prefetch_depth": 0, "od_prefetch_depth": 0}
BASELINES = {"Infini-gram, mapped": False, "Infini-gram, in memory": True}  # load_to_ram


def compare_with_infini_gram(workspace: Workspace) -> Iterator[Row]:
    """Yield the index size, and the rates of counting and of scoring."""
    from infini_gram.engine import InfiniGramEngine

    from benchmarks.baselines.infini_gram_index import SEPARATOR

    path, index_directory = _build_indexes(workspace)
    model = ngramd.load(path)
    ids = {word: index for index, word in enumerate(model.vocabulary())}
    engines = {
        name: InfiniGramEngine(str(index_directory), 2, load_to_ram=load, **NO_PREFETCH).engine
        for name, load in BASELINES.items()
    }

    def encode_texts(texts: Sequence[str]) -> list[list[int]]:
        return [[ids.get(word, UNK) for word in text.split()] for text in texts]

    def count_queries(engine: Any, queries: list[list[int]]) -> list[int]:
        return [engine.count(query).count for query in queries]

    def score_tokens(engine: Any, sentences: list[list[int]]) -> list[list[float]]:
        padded = ([SEPARATOR, *sentence, SEPARATOR] for sentence in sentences)
        return [[engine.infgram_prob(s[:i], s[i]).prob for i in range(1, len(s))] for s in padded]

    word_count = model.info.parameters["tokens"] - model.info.parameters["sentences"]
    size = model.info.bytes / word_count
    baseline_size = sum(file.stat().st_size for file in index_directory.iterdir()) / word_count
    yield Row("Suffix array, size", "bytes/word", size, "Infini-gram", baseline_size).require_below(
        7
    )

    rng = random.Random(0)
    training = list(islice(read_lines(workspace.get_file(TEXT)), 0, None, 50))
    texts = [
        " ".join(word if word in ids else "<unk>" for word in sentence.split())
        for sentence in rng.choices(training, k=10_000) + rng.choices(workspace.sentences, k=10_000)
    ]
    sample_queries = partial(_sample_queries, texts, rng)
    sample_sentences = partial(rng.choices, workspace.sentences, k=SENTENCES_PER_ROUND)
    explain = partial(model.explain, measure="log_probability", verbatim=True)

    engine = engines["Infini-gram, mapped"]
    queries, sentences = sample_queries(), sample_sentences() + texts[:100]
    if model.counts(queries).tolist() != count_queries(engine, encode_texts(queries)):
        raise BenchmarkError("The counts of ngramd and of Infini-gram differ.")
    log_probs = [token.log_probability for r in explain(sentences).results for token in r.per_token]
    probabilities = [0 if value is None else math.exp(value) for value in log_probs]
    expected = np.concatenate(score_tokens(engine, encode_texts(sentences)))
    # Infini-gram's corpus has one more token: its last separator.
    if not np.allclose(probabilities, expected, rtol=2 / model.count("<s>"), atol=0):
        raise BenchmarkError("The scores of ngramd and of Infini-gram differ.")

    workloads: list[tuple[str, Callable[[Any], object], bool]] = [
        ("counts in a batch", model.counts, True),
        ("one count per call", partial(call_for_each, model.count), True),
        ("`mle` scores in a batch", explain, False),
        ("`mle` scores, one sentence per call", partial(call_for_each, explain), False),
    ]
    for name, function, is_count in workloads:
        shards = [
            (sample_queries if is_count else sample_sentences)() for _ in range(workspace.rounds)
        ]
        sizes = list(map(len if is_count else count_tokens, shards))
        baseline, id_shards = (
            count_queries if is_count else score_tokens,
            [*map(encode_texts, shards)],
        )
        implementations = {NGRAMD: partial(measure_rate, function, shards, sizes)} | {
            key: partial(measure_rate, partial(baseline, value), id_shards, sizes)
            for key, value in engines.items()
        }
        with pin_to_cores(workspace.cores[:1]):
            rates = run_interleaved(implementations, workspace.rounds)
        unit = "counts/s" if is_count else "tokens/s"
        yield compare_rates(f"Suffix array, {name}", unit, rates).require_speedup(2)


def _build_indexes(workspace: Workspace) -> tuple[Path, Path]:
    """Return ngramd's model file and Infini-gram's index directory, built on first use."""
    model, directory = workspace.work / "suffix-array.ngram", workspace.work / "infini-gram"
    if not model.exists():
        options = "--smoothing", "mle", "--max-vocabulary", VOCABULARY_SIZE
        workspace.train_model(model.stem, "--kind", "suffix-array", *options)
    if not directory.exists():
        log_progress(f"Building {directory.name}")
        partial_directory = workspace.work / f"partial-{directory.name}"
        program = [sys.executable, "-m", "benchmarks.baselines.infini_gram_index"]
        arguments = [model, workspace.get_file(TEXT), partial_directory]
        run_command([*program, *arguments], directory.with_suffix(".log"))
        partial_directory.rename(directory)
    return model, directory


def _sample_queries(texts: Sequence[str], rng: random.Random) -> list[str]:
    """Return QUERIES_PER_ROUND random n-grams of `texts`, with lengths from QUERY_LENGTHS."""
    queries = []
    for text in rng.choices(texts, k=QUERIES_PER_ROUND):
        words, length = text.split(), rng.choice(QUERY_LENGTHS)
        start = rng.randrange(max(len(words) - length + 1, 1))
        queries.append(" ".join(words[start : start + length]))
    return queries
