"""The cost of keys, metrics and logs, the gain of a second worker, and memory under long load."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from statistics import median

from benchmarks.interleaved_timing import run_interleaved
from benchmarks.processes import sample_anonymous_memory
from benchmarks.report import Row, compare_rates
from benchmarks.servers import serve_ngramd
from benchmarks.workspace import Workspace
from benchmarks.wrk import make_rank_bodies, measure_throughput

API_KEY = "a-key-for-the-benchmark"
SOAK_CYCLE_COUNT = 12


def measure_overhead(workspace: Workspace) -> Iterator[Row]:
    """Yield the throughput that small requests lose to API keys, metrics and the access log."""
    bodies = workspace.write_records("bodies", make_rank_bodies(workspace.sentences, 1))
    serve = partial(serve_ngramd, workspace, workspace.workers)
    with (
        serve(api_keys=API_KEY) as full_server,
        serve(name="minimal", metrics=False, access_log=False) as minimal_server,
    ):
        implementations = {
            server.name: partial(measure_throughput, workspace, server, bodies, api_key=API_KEY)
            for server in (full_server, minimal_server)
        }
        rates = run_interleaved(implementations, workspace.rounds)
    loss = 1 - median(a / b for a, b in zip(*rates.values(), strict=True))
    yield Row(
        "Throughput lost to keys, metrics and logs", "%", 100 * loss, decimals=1
    ).require_below(10)


def measure_second_worker(workspace: Workspace) -> Iterator[Row]:
    """Yield the throughput of two workers, against that of one."""
    bodies = workspace.write_records("bodies", make_rank_bodies(workspace.sentences, 1_000))
    with (
        serve_ngramd(workspace, 2) as server,
        serve_ngramd(workspace, 1, name="one worker") as baseline,
    ):
        measure = partial(measure_throughput, replace(workspace, workers=2))
        implementations = {each.name: partial(measure, each, bodies) for each in (server, baseline)}
        rates = run_interleaved(implementations, workspace.rounds)
    yield compare_rates("Two workers, 1,000 sentences", "requests/s", rates).require_speedup(1.8)


def measure_memory_growth(workspace: Workspace) -> Iterator[Row]:
    """Yield a worker's growth from the load's first fifth, which fills the cache, to its last."""
    sentences = [sentence.split() for sentence in workspace.sentences]
    workloads = {
        "/v1/rank": make_rank_bodies(workspace.sentences, 30),
        "/v1/perplexity": [{"text": text, "details": True} for text in workspace.sentences],
        "/v1/next": [{"context": " ".join(words[:3]), "top_k": 100} for words in sentences],
        "/v1/decode": [{"slots": [[w, w + "s"] for w in words]} for words in sentences[::10]],
        "/v1/generate": [{"context": words[0]} for words in sentences],
    }
    files = [(p, workspace.write_records(p.removeprefix("/v1/"), b)) for p, b in workloads.items()]
    seconds = max(workspace.soak_seconds // (SOAK_CYCLE_COUNT * len(files)), 1)
    runs = islice(cycle(files), max(workspace.soak_seconds // seconds, len(files)))
    measure, request_count = partial(measure_throughput, replace(workspace, seconds=seconds)), 0.0
    with serve_ngramd(workspace, 1, cache_memory_bytes=2**20) as server:
        [worker] = server.list_workers()
        with sample_anonymous_memory(worker.pid) as samples:
            for index, (path, bodies) in enumerate(runs):
                request_count += seconds * measure(server, bodies, index // len(files), path)
    window = len(samples) // 5
    initial_mb, final_mb = max(samples[:window]) / 1e6, max(samples[-window:]) / 1e6
    yield Row("Soak test, requests", "", round(request_count))
    yield Row("Soak test, worker's initial memory", "MB", initial_mb)
    yield Row("Soak test, worker's growth", "MB", final_mb - initial_mb, decimals=1).require_below(
        2
    )
