"""Decoding slots against the same search over KenLM's states, and the rate of sampling."""

import random
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from statistics import median

import numpy as np

import ngramd
from benchmarks.baselines.decoding import decode_slots
from benchmarks.baselines.loading import load_kenlm
from benchmarks.interleaved_timing import call_for_each, measure_rates, split_into_shards
from benchmarks.processes import pin_to_cores
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_rates
from benchmarks.workspace import MODEL, PROBING, Workspace

SLOT_COUNT, CHOICE_COUNT, LATTICES_PER_ROUND = 20, 10, 10
SAMPLE_COUNT = 200
POSTERIOR_TOLERANCE = 0.05  # allows for 8 bits


def measure_decoding(workspace: Workspace) -> Iterator[Row]:
    """Yield both rates. A slot has one word of a held-out sentence and random running words."""
    model = ngramd.load(workspace.get_file(MODEL))
    decode_with_kenlm = partial(decode_slots, load_kenlm(workspace.get_file(PROBING)))
    rng, sentences = random.Random(0), [sentence.split() for sentence in workspace.sentences]
    words = [word for sentence in sentences[::10] for word in sentence if word in model]
    selected = (s for s in sentences if len(s) >= SLOT_COUNT and all(w in model for w in s))
    lattices = [
        [[word, *rng.sample(words, CHOICE_COUNT - 1)] for word in sentence[:SLOT_COUNT]]
        for sentence in islice(selected, LATTICES_PER_ROUND * (workspace.rounds + 1))
    ]
    *shards, checked_lattices = split_into_shards(lattices, workspace.rounds + 1)
    for slots in checked_lattices:
        result, expected = model.decode(slots), decode_with_kenlm(slots)[1]
        posteriors = [[choice.posterior for choice in slot] for slot in result.slots]
        if not (result.exact and np.allclose(posteriors, expected, atol=POSTERIOR_TOLERANCE)):
            raise BenchmarkError("The posteriors of ngramd and of the baseline differ.")
    functions = {
        NGRAMD: partial(call_for_each, model.decode),
        "the same search in Python over KenLM": partial(call_for_each, decode_with_kenlm),
    }
    model.generate(seed=0)
    with pin_to_cores(workspace.cores[:1]):
        rates = measure_rates(functions, shards, list(map(len, shards)))
        sampling_rate = median(_measure_sampling(model, seed) for seed in range(workspace.rounds))
    name = f"Decoding {SLOT_COUNT} slots of {CHOICE_COUNT} choices"
    yield compare_rates(name, "lists/s", rates).require_speedup(10)
    yield Row("Sampling with default options", "tokens/s", sampling_rate).require_above(20_000)


def _measure_sampling(model: ngramd.Model, seed: int) -> float:
    start = time.perf_counter()
    samples = model.generate(samples=SAMPLE_COUNT, seed=seed).samples
    seconds = time.perf_counter() - start
    return sum(len(sample.text.split()) + sample.finished for sample in samples) / seconds
