"""This checkout against `--earlier-release`, on one core. Without it, this checkout alone."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.groups.library import evict_cpu_caches
from benchmarks.interleaved_timing import run_interleaved, split_into_batches, split_into_shards
from benchmarks.processes import PROJECT_DIRECTORY, pin_to_cores, select_release
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_durations
from benchmarks.servers import Server, measure_latency_ms, post_json, serve_ngramd
from benchmarks.workspace import MODEL, Workspace, count_tokens

BASELINE = "the earlier release"
REQUESTS_PER_ROUND = 100
SAMPLES_PER_REQUEST, MAX_TOKENS, GENERATIONS_PER_ROUND = 10, 10, 4
SLOTS_PER_REQUEST, LISTS_PER_REQUEST, BATCHES_PER_ROUND = 20, 100, 3


class Workload(NamedTuple):
    name: str
    unit: str
    path: str
    bodies: Sequence[dict[str, Any]]  # of all rounds
    count_units: Callable[[Server, dict[str, Any]], int]
    target: float | None


def compare_releases(workspace: Workspace) -> Iterator[Row]:
    """Yield the times of a large batch in the library, and of several endpoints."""
    checkouts: dict[str, Path | None] = {NGRAMD: None}
    if workspace.earlier_release is not None:
        if not (workspace.earlier_release / "service/ngramd").is_dir():
            raise BenchmarkError("--earlier-release must be a directory with service/ngramd.")
        checkouts[BASELINE] = workspace.earlier_release
    yield _compare_large_batch(workspace, checkouts).require_speedup(1.6)
    with ExitStack() as stack:
        serve = partial(serve_ngramd, workspace, 1, cache_policy="off")
        servers = {
            name: stack.enter_context(serve(name=name, checkout=checkout))
            for name, checkout in checkouts.items()
        }
        stack.enter_context(pin_to_cores(workspace.client_cores))
        for workload in _list_workloads(workspace):
            shards = split_into_shards(workload.bodies, workspace.rounds + 1)
            implementations = {
                name: partial(_measure_microseconds, server, workload, shards)
                for name, server in servers.items()
            }
            for measure in implementations.values():
                measure(workspace.rounds)  # the last shard is the warm-up
            durations = run_interleaved(implementations, workspace.rounds)
            row = compare_durations(workload.name, workload.unit, durations, BASELINE)
            yield row.require_speedup(workload.target)


def _compare_large_batch(workspace: Workspace, checkouts: Mapping[str, Path | None]) -> Row:
    shards = split_into_shards(workspace.sentences, workspace.rounds)
    program = [sys.executable, "-m", "benchmarks.timing_worker", workspace.get_file(MODEL)]

    def measure_nanoseconds(worker: subprocess.Popen[str], round_index: int) -> float:
        evict_cpu_caches()
        for sentences in (workspace.warm_up_sentences, shards[round_index]):
            print(json.dumps(sentences), file=worker.stdin, flush=True)
            if not (seconds := worker.stdout.readline()):
                raise BenchmarkError(f"{worker.args} exited.")
        return float(seconds) / count_tokens(shards[round_index]) * 1e9

    with pin_to_cores(workspace.cores[:1]), ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        implementations = {}
        for name, checkout in checkouts.items():
            command = [*select_release(checkout), *program]
            worker = stack.enter_context(subprocess.Popen(command, cwd=PROJECT_DIRECTORY, **pipes))
            implementations[name] = partial(measure_nanoseconds, worker)
        run_interleaved(implementations, 1)  # waits until every worker has started
        durations = run_interleaved(implementations, workspace.rounds)
    return compare_durations("Library, one large batch", "ns/token", durations, BASELINE)


def _list_workloads(workspace: Workspace) -> Iterator[Workload]:
    sentences = [sentence.split() for sentence in workspace.sentences]
    words = [word for sentence in sentences for word in sentence]
    [(frequent_word, _)] = Counter(words).most_common(1)
    shard_count = workspace.rounds + 1
    request_count = REQUESTS_PER_ROUND * shard_count

    prefixes = (s[: s.index(frequent_word, 1) + 1] for s in sentences if frequent_word in s[1:])
    for name, contexts, target in [
        ("the most frequent word", [frequent_word] * request_count, 5),
        ("new contexts that end in it", list(dict.fromkeys(map(" ".join, prefixes))), None),
    ]:
        bodies = [{"context": context} for context in contexts[:request_count]]
        name = f"`/v1/next` after {name}"
        yield Workload(name, "µs/request", "/v1/next", bodies, lambda *_: 1, target)

    for option, value in [("top_p", 0.9), ("temperature", 0.7)]:
        fields = {"samples": SAMPLES_PER_REQUEST, "max_tokens": MAX_TOKENS, option: value}
        bodies = [
            {"context": sentence[0], "seed": seed, **fields}
            for seed, sentence in enumerate(sentences[: GENERATIONS_PER_ROUND * shard_count])
        ]
        name = f"`/v1/generate`, `{option}` {value}"
        yield Workload(name, "µs/token", "/v1/generate", bodies, _count_generated_tokens, 10)

    slots = [[word, "the"] for word in words]
    lattices = [{"slots": batch} for batch in split_into_batches(slots, SLOTS_PER_REQUEST)]
    name = f"`/v1/decode`, {SLOTS_PER_REQUEST} slots of 2 choices"
    yield Workload(name, "µs/slot", "/v1/decode", lattices[:request_count], _count_slots, None)
    bodies = [{"lists": batch} for batch in split_into_batches(lattices, LISTS_PER_REQUEST)]
    name = f"`/v1/decode/batch`, {LISTS_PER_REQUEST} such lists"
    bodies = bodies[-BATCHES_PER_ROUND * shard_count :]
    yield Workload(name, "µs/slot", "/v1/decode/batch", bodies, _count_slots, 5)


def _measure_microseconds(
    server: Server, workload: Workload, shards: Sequence[Sequence[dict[str, Any]]], index: int
) -> float:
    """Return the round-trip time of `shards[index]`, per unit of `workload`."""
    with server.connect() as connection:
        total_ms = sum(measure_latency_ms(connection, workload.path, b) for b in shards[index])
    return 1e3 * total_ms / sum(workload.count_units(server, body) for body in shards[index])


def _count_generated_tokens(server: Server, body: dict[str, Any]) -> int:
    """Return the number of tokens that `server` samples for `body`, which has a seed."""
    with server.connect() as connection:
        samples = post_json(connection, "/v1/generate", body)["samples"]
    return sum(len(sample["text"].split()) + sample["finished"] for sample in samples)


def _count_slots(_server: Server, body: dict[str, Any]) -> int:
    return sum(len(lattice["slots"]) for lattice in body.get("lists", [body]))
