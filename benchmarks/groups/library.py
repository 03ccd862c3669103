"""Scoring from Python, on one core, because KenLM holds the GIL and cannot use more."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from math import log
from types import ModuleType
from typing import Any, TypeVar

import kenlm
import numpy as np
from numpy.typing import NDArray

import ngramd
import ngramd.kenlm
from benchmarks.baselines.loading import load_kenlm
from benchmarks.interleaved_timing import (
    call_for_each,
    measure_rate,
    run_interleaved,
    split_into_batches,
    split_into_shards,
)
from benchmarks.processes import pin_to_cores
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_rates
from benchmarks.workspace import MODEL, PROBING, Workspace, count_tokens

T = TypeVar("T")

LIST_SIZE = 30
EVICTION_BYTES = 1 << 29  # more than a CPU's cache
SCORE_TOLERANCE = 0.01  # of the summed log probability; allows for 8 bits and the OOV fallback
HUGE_PAGES_BASELINE = "KenLM probing, in huge pages"
LN_10 = log(10)


def measure_scoring(workspace: Workspace) -> Iterator[Row]:
    """Yield the scoring rates. KenLM has no batch call, so its baseline is always a loop."""
    model, path = ngramd.load(workspace.get_file(MODEL)), workspace.get_file(PROBING)
    scorers = {
        "KenLM probing, mapped": load_kenlm(path, huge_pages=False).score,
        HUGE_PAGES_BASELINE: load_kenlm(path).score,
    }
    loops = {name: partial(call_for_each, score) for name, score in scorers.items()}
    total = model.log_probabilities(workspace.sentences).sum()
    baseline_total = sum(map(scorers[HUGE_PAGES_BASELINE], workspace.sentences)) * LN_10
    if not abs(total / baseline_total - 1) < SCORE_TOLERANCE:
        raise BenchmarkError(f"ngramd's scores sum to {total}, and KenLM's to {baseline_total}.")

    def score_in_lists(sentences: Sequence[str]) -> object:
        return call_for_each(model.log_probabilities, split_into_batches(sentences, LIST_SIZE))

    shards = split_into_shards(workspace.sentences, workspace.rounds)
    sizes, warm_up = list(map(count_tokens, shards)), workspace.warm_up_sentences
    for name, function, target in [
        ("One large batch", model.log_probabilities, 5),
        (f"{LIST_SIZE} unrelated sentences per call", score_in_lists, 3),
        ("One sentence per call", partial(call_for_each, model.log_probability), 1.3),
    ]:
        row = _compare_scoring_rates(
            workspace, name, {NGRAMD: function, **loops}, shards, sizes, warm_up
        )
        yield row.require_speedup(target)

    candidates = [record["candidates"] for record in workspace.nbest_lists]
    texts = [[candidate["text"] for candidate in each] for each in candidates]
    shards = split_into_shards(texts, workspace.rounds)
    sizes = [sum(map(count_tokens, shard)) for shard in shards]
    warm_up = split_into_batches(warm_up, LIST_SIZE)
    functions = _map_over_lists({NGRAMD: model.log_probabilities, **loops})
    row = _compare_scoring_rates(
        workspace, "One real n-best list per call", functions, shards, sizes, warm_up
    )
    yield row.require_speedup(3)

    rankers = {name: partial(_rank_with_kenlm, score) for name, score in scorers.items()}
    functions = _map_over_lists({NGRAMD: model.rank, **rankers})
    shards = split_into_shards(candidates, workspace.rounds)
    warm_up = [[{"text": text, "score": 0.0} for text in batch] for batch in warm_up]
    row = _compare_scoring_rates(
        workspace, "`rank` of one real n-best list", functions, shards, sizes, warm_up
    )
    yield row.require_speedup(2)


def measure_kenlm_interface(workspace: Workspace) -> Iterator[Row]:
    """Yield the rate of `BaseScore` in `ngramd.kenlm`, against that in `kenlm`."""
    model = ngramd.kenlm.Model(workspace.get_file(MODEL))
    functions = {
        NGRAMD: partial(_score_words, ngramd.kenlm, model),
        HUGE_PAGES_BASELINE: partial(_score_words, kenlm, load_kenlm(workspace.get_file(PROBING))),
    }
    shards = split_into_shards(call_for_each(str.split, workspace.sentences), workspace.rounds)
    sizes = [sum(map(len, shard)) for shard in shards]
    warm_up = call_for_each(str.split, workspace.warm_up_sentences)
    row = _compare_scoring_rates(
        workspace, "`ngramd.kenlm` `BaseScore`", functions, shards, sizes, warm_up
    )
    yield row.require_speedup(0.5)


def evict_cpu_caches() -> None:
    """Read EVICTION_BYTES, so that no run benefits from the cache lines of the previous one."""
    _get_eviction_buffer().sum()


@cache
def _get_eviction_buffer() -> NDArray[np.int64]:
    return np.ones(EVICTION_BYTES // 8, np.int64)


def _compare_scoring_rates(
    workspace: Workspace,
    name: str,
    functions: Mapping[str, Callable[[T], object]],
    shards: Sequence[T],
    token_counts: Sequence[int],
    warm_up_input: T,
) -> Row:
    """Return the row of `functions`, each timed once on each of `shards`."""

    def measure_round(function: Callable[[T], object], round_index: int) -> float:
        evict_cpu_caches()
        function(warm_up_input)
        return measure_rate(function, shards, token_counts, round_index) / 1e6

    implementations = {key: partial(measure_round, value) for key, value in functions.items()}
    with pin_to_cores(workspace.cores[:1]):
        return compare_rates(name, "M tokens/s", run_interleaved(implementations, len(shards)))


def _map_over_lists(functions: Mapping[str, Callable[[Any], object]]) -> dict[str, Any]:
    return {name: partial(call_for_each, function) for name, function in functions.items()}


def _rank_with_kenlm(
    score: Callable[[str], float], candidates: Sequence[Mapping[str, Any]]
) -> list[tuple[float, int]]:
    totals = [(c["score"] + LN_10 * score(c["text"]), i) for i, c in enumerate(candidates)]
    return sorted(totals, reverse=True)


def _score_words(module: ModuleType, model: Any, sentences: Sequence[Sequence[str]]) -> None:
    state, next_state, score = module.State(), module.State(), model.BaseScore
    for words in sentences:
        model.BeginSentenceWrite(state)
        for word in words:
            score(state, word, next_state)
            state, next_state = next_state, state
