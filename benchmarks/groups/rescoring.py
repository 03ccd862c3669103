"""Rescoring a recognizer's n-best lists: the word error rate, and the speed of bulk ranking."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import ngramd
from benchmarks.baselines.ranking import make_ranker
from benchmarks.interleaved_timing import (
    measure_subcommand,
    measure_without_output,
    run_interleaved,
    split_into_batches,
)
from benchmarks.processes import pin_to_cores
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_rates
from benchmarks.servers import serve_flask_baseline, serve_ngramd
from benchmarks.workspace import MODEL, PROBING, WORDS, Workspace
from benchmarks.wrk import measure_throughput
from ngramd.schema.results import WordErrors

BATCH_SIZE = 100
FOLD_COUNT = 5


def measure_word_errors(workspace: Workspace) -> Iterator[Row]:
    """Yield the word error rate, cross-validated by speaker.

    Each list's id has LibriSpeech's form, SPEAKER-CHAPTER-UTTERANCE. A chapter is a document.
    """
    model = ngramd.load(workspace.get_file(MODEL))
    lists = [r | {"document": str(r["id"]).rpartition("-")[0]} for r in workspace.nbest_lists]
    speakers = [record["document"].partition("-")[0] for record in lists]
    folds = {speaker: index % FOLD_COUNT for index, speaker in enumerate(sorted(set(speakers)))}
    if len(folds) < FOLD_COUNT:
        raise BenchmarkError(f"The ids in --lists must name at least {FOLD_COUNT} speakers.")
    errors = WordErrors()
    for fold in range(FOLD_COUNT):
        training = [r for r, speaker in zip(lists, speakers, strict=True) if folds[speaker] != fold]
        test = [r for r, speaker in zip(lists, speakers, strict=True) if folds[speaker] == fold]
        weights = model.tune(training, folds=1).weights
        errors += model.count_word_errors(test, model.rank_batch(test, **weights).results)
    before, after = (100 * count / errors.words for count in (errors.before, errors.after))
    row = Row("Word error rate, cross-validated", "%", after, "the recognizer", before, decimals=3)
    yield row.require_below(3.66)


def measure_speed(workspace: Workspace) -> Iterator[Row]:
    """Yield the rates of `ngramd rank` and /v1/rank/batch, and the time of `ngramd tune`."""
    bodies = [{"candidates": record["candidates"]} for record in workspace.nbest_lists]
    path = workspace.write_records("bodies", bodies)
    yield _compare_rank_command(workspace, path, len(bodies)).require_speedup(3)

    batches = [{"lists": b} for b in split_into_batches(bodies, BATCH_SIZE) if len(b) == BATCH_SIZE]
    batches_path = workspace.write_records("batches", batches)
    with (
        serve_ngramd(workspace, workspace.workers) as server,
        serve_flask_baseline(workspace, "sync", 1) as baseline,
    ):
        measure = partial(measure_throughput, workspace)
        implementations: dict[str, Callable[[int], float]] = {
            NGRAMD: lambda i: BATCH_SIZE * measure(server, batches_path, i, "/v1/rank/batch"),
            f"{baseline.name}, one list per request": partial(measure, baseline, path),
        }
        rates = run_interleaved(implementations, workspace.rounds)
    name = f"`/v1/rank/batch`, {BATCH_SIZE} lists"
    yield compare_rates(name, "lists/s", rates).require_speedup(4)

    run_tune = partial(workspace.run_ngramd, "tune", workspace.get_file(MODEL))
    run_tune(workspace.write_records("warm-up", workspace.nbest_lists[:20]))
    yield Row("`ngramd tune`", "s", run_tune(workspace.require_option("lists")).seconds)


def _compare_rank_command(workspace: Workspace, path: Path, list_count: int) -> Row:
    """Return the rates of ranking `path` to the same JSON fields, without loading the models."""
    rank_candidates = make_ranker(workspace.get_file(PROBING), workspace.get_file(WORDS))

    def run_baseline() -> None:
        with path.open("rb") as lines:
            sys.stdout.buffer.writelines(rank_candidates(line) + b"\n" for line in lines)

    arguments = ["rank", workspace.get_file(MODEL), "--json"]
    empty_path = workspace.write_records("empty", [])
    implementations: dict[str, Callable[[int], float]] = {
        NGRAMD: lambda _: list_count / measure_subcommand(arguments, path, empty_path),
        "a Python loop over KenLM": lambda _: list_count / measure_without_output(run_baseline),
    }
    with pin_to_cores(workspace.cores[:1]):
        run_interleaved(implementations, 1)  # loads the kernels
        rates = run_interleaved(implementations, workspace.rounds)
    return compare_rates("`ngramd rank`", "lists/s", rates)
