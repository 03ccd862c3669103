"""The spelling corrector: its cross-validated accuracy, and its speed against symspellpy."""

import copy
import json
import multiprocessing
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import resources
from itertools import chain
from statistics import median

import numpy as np

import ngramd
from benchmarks.interleaved_timing import (
    call_for_each,
    measure_rate,
    measure_seconds,
    run_interleaved,
    split_into_shards,
)
from benchmarks.processes import pin_to_cores
from benchmarks.report import NGRAMD, Row, compare_rates
from benchmarks.spelling_data import (
    fit_english_error_model,
    read_sentence_pairs,
    split_clean_sentences,
)
from benchmarks.workspace import MODEL, Workspace
from ngramd.io.text_files import read_lines
from ngramd.spelling.error_model import ErrorModel, load_default_error_model

FOLD_COUNT = 5
CLEAN_TEST_SENTENCE_COUNT = 10_000
TEXT_LENGTH, WORD_LENGTH = 10_000, 1_000  # in characters; each is compared with ten times as many
BASELINE = "symspellpy `lookup_compound`"


def measure_accuracy(workspace: Workspace) -> Iterator[Row]:
    """Yield the rates of fixed errors and of wrong changes, on text that was not fitted on."""
    model = ngramd.load(workspace.get_file(MODEL))
    clean_sentences = split_clean_sentences(workspace.heldout)[1][:CLEAN_TEST_SENTENCE_COUNT]
    clean = _count_outcomes(model, zip(clean_sentences, clean_sentences, strict=True), None)
    changed_percent = 100 * clean["broken"] / clean["right"]
    yield Row("Words changed in clean text", "%", changed_percent, decimals=2).require_below(0.2)
    yield from _rank_unknown_words(model)

    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(len(workspace.cores), context) as pool:
        counts = sum(pool.map(partial(_evaluate_fold, workspace), range(FOLD_COUNT)), Counter())
    fixed, broken = counts["fixed"] / counts["wrong"], counts["broken"] / counts["right"]
    yield Row("Errors fixed", "%", 100 * fixed, decimals=1).require_above(60)
    yield Row("Right words broken", "%", 100 * broken, decimals=2).require_below(0.6)


def _evaluate_fold(workspace: Workspace, fold: int) -> Counter[str]:
    """Return the outcomes of the contiguous block `fold`, with all else fitted on the others."""
    model = ngramd.load(workspace.get_file(MODEL))
    blocks = split_into_shards(
        read_sentence_pairs(workspace.require_option("misspelt")), FOLD_COUNT
    )
    training = list(chain(*blocks[:fold], *blocks[fold + 1 :]))
    error_model = fit_english_error_model(
        model, training, split_clean_sentences(workspace.heldout)[0]
    )
    test_pairs = split_into_shards(_read_text_pairs(workspace), FOLD_COUNT)[fold]
    return _count_outcomes(model, test_pairs, error_model)


def _read_text_pairs(workspace: Workspace) -> list[tuple[str, str]]:
    records = map(json.loads, read_lines(workspace.require_option("misspelt")))
    return [(record["noisy"], record["correct"]) for record in records]


def _count_outcomes(
    model: ngramd.Model, pairs: Iterable[tuple[str, str]], error_model: ErrorModel | None
) -> Counter[str]:
    """Return the numbers of "wrong", "fixed", "right" and "broken" words in `pairs`."""
    counts: Counter[str] = Counter()
    for noisy, correct in pairs:
        corrections = model.correct(noisy, error_model=error_model).corrections
        for typed, intended in zip(re.finditer(r"\S+", noisy), correct.split(), strict=True):
            edits = [c for c in corrections if c.start < typed.end() and c.end > typed.start()]
            if typed[0] == intended:
                counts.update(right=1, broken=bool(edits))
            else:
                counts.update(wrong=1, fixed=[edit.replacement for edit in edits] == [intended])
    return counts


def _rank_unknown_words(model: ngramd.Model) -> Iterator[Row]:
    """Yield how often `rank` prefers each word of codespell's pairs, if `model` has neither."""
    dictionary = resources.files("codespell_lib").joinpath("data/dictionary.txt").read_text("utf-8")
    pairs = re.findall(r"^([a-z]+)->([a-z]+)$", dictionary, re.MULTILINE)
    lists = [{"candidates": pair} for pair in pairs if not any(word in model for word in pair)]
    rankings = [result.ranking for result in model.rank_batch(lists).results]
    winners = Counter(first.index for first, second in rankings if first.total > second.total)
    yield Row("Pairs of unknown words", "", len(lists))
    yield Row("The right spelling ranks first", "%", 100 * winners[1] / len(lists), decimals=1)
    yield Row("The misspelling ranks first", "%", 100 * winners[0] / len(lists), decimals=1)


def measure_speed(workspace: Workspace) -> Iterator[Row]:
    """Yield the throughput, the latency of a sentence and the growth of time with length."""
    model = ngramd.load(workspace.get_file(MODEL))
    sentences = [noisy for noisy, _ in _read_text_pairs(workspace)]
    shards = split_into_shards(sentences, workspace.rounds)
    word_counts = [sum(len(sentence.split()) for sentence in shard) for shard in shards]

    def make_corrector(warm_up_sentences: Sequence[str] = ()) -> partial[object]:
        """Return `correct` with caches that have only `warm_up_sentences`."""
        # The caches belong to an error model, so a copy of it starts with empty ones.
        correct = partial(model.correct, error_model=copy.copy(load_default_error_model()))
        call_for_each(correct, ["teh", *warm_up_sentences])
        return correct

    def measure_round(is_warm: bool, index: int) -> float:
        other_text = chain(workspace.warm_up_sentences, *shards[:index], *shards[index + 1 :])
        correct = make_corrector(list(other_text) if is_warm else ())
        return measure_rate(partial(call_for_each, correct), shards, word_counts, index)

    implementations = {
        "cold": partial(measure_round, False),
        "warm": partial(measure_round, True),
        BASELINE: partial(
            measure_rate, partial(call_for_each, _load_symspell()), shards, word_counts
        ),
    }
    with pin_to_cores(workspace.cores[:1]):
        rates = run_interleaved(implementations, workspace.rounds)
        for state in ("cold", "warm"):
            compared = {NGRAMD: rates[state], BASELINE: rates[BASELINE]}
            yield compare_rates(f"Correcting, {state} caches", "words/s", compared).require_speedup(
                2
            )

        correct = make_corrector()
        latencies_ms = [1e3 * measure_seconds(correct, sentence) for sentence in sentences]
        yield Row("One sentence, mean", "ms", float(np.mean(latencies_ms))).require_below(2)
        yield Row("One sentence, 99th percentile", "ms", float(np.percentile(latencies_ms, 99)))

        text = ". ".join(workspace.sentences)
        for kind, source, length in [
            ("text", text, TEXT_LENGTH),
            ("word", re.sub("[^a-z]", "", text), WORD_LENGTH),
        ]:
            for size in (length, 10 * length):
                seconds = median(measure_seconds(make_corrector(), source[:size]) for _ in range(3))
                yield Row(f"A {kind} of {size:,} characters", "ms", 1e3 * seconds)


def _load_symspell() -> partial[object]:
    """Return `lookup_compound`, with the package's dictionaries and its compiled edit distance."""
    from symspellpy import SymSpell
    from symspellpy.editdistance import DistanceAlgorithm, EditDistance

    symspell = SymSpell(distance_comparer=EditDistance(DistanceAlgorithm.DAMERAU_OSA_FAST))
    directory = resources.files("symspellpy")
    symspell.load_dictionary(directory / "frequency_dictionary_en_82_765.txt", 0, 1)
    symspell.load_bigram_dictionary(directory / "frequency_bigramdictionary_en_243_342.txt", 0, 2)
    return partial(symspell.lookup_compound, max_edit_distance=2)
