"""Start-up with a full and with an empty kernel cache, first requests, and a worker's memory."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from benchmarks.interleaved_timing import run_interleaved
from benchmarks.processes import NGRAMD_COMMAND, Command, run_command, select_release
from benchmarks.report import NGRAMD, Row, compare_durations
from benchmarks.servers import HOST, measure_latency_ms, post_json, run_server, serve_ngramd
from benchmarks.workspace import MODEL, Workspace
from benchmarks.wrk import make_rank_bodies, measure_throughput

MAX_FIRST_REQUEST_MS = 100  # compiling or loading a single kernel takes longer
MAX_FIRST_CORRECTION_MS = 1_000
COLD_START_WORD_COUNT = 100_000  # few enough that the time is that of compiling
COLD_START_TARGET = 2
EARLIER_RELEASE = "The earlier release"

# These cover the OOV fallback, details, boosts and prefixes.
FIRST_REQUESTS = [
    ("/v1/probability", {"context": "i", "text": "want"}),
    ("/v1/log-probability", {"texts": ["it was late", "“It’s a Café,” he said."], "details": True}),
    ("/v1/perplexity", {"texts": ["it was late\nshe left"], "verbatim": True}),
    ("/v1/rank", {"candidates": ["it was late"]}),
    ("/v1/rank", {"context": "a", "following": "is", "candidates": ["qq"], "boosts": {"qq": 1}}),
    ("/v1/next", {"context": "it was"}),
    ("/v1/next", {"context": "it was", "prefix": "l"}),
]


def measure_startup(workspace: Workspace) -> Iterator[Row]:
    """Yield the start-up times of the server and the command, and a worker's private memory."""
    bodies = workspace.write_records("bodies", make_rank_bodies(workspace.sentences, 30))
    with serve_ngramd(workspace, 2) as server:  # this also fills the cache of compiled kernels
        measure_throughput(workspace, server, bodies, 0)
        model_path = workspace.get_file(MODEL).resolve()
        private_bytes = max(_count_private_bytes(w, model_path) for w in server.list_workers())
    name = "Private memory of each of two workers"
    yield Row(name, "MB", private_bytes / 1e6).require_below(100)

    startup_s, first_request_ms, correction_ms = [], [], []
    for _ in range(workspace.rounds):
        with serve_ngramd(workspace, workspace.workers) as server, server.connect() as connection:
            startup_s.append(server.startup_s)
            first_request_ms.append(max(measure_latency_ms(connection, *r) for r in FIRST_REQUESTS))
            body = {"text": "it was teh best of tiems"}
            correction_ms.append(measure_latency_ms(connection, "/v1/correct", body))
    yield Row("Server start-up", "s", median(startup_s)).require_below(3)
    row = Row("Slowest first request", "ms", median(first_request_ms))
    yield row.require_below(MAX_FIRST_REQUEST_MS)
    yield Row("First correction", "ms", median(correction_ms)).require_below(
        MAX_FIRST_CORRECTION_MS
    )

    help_s = median(workspace.run_ngramd("--help").seconds for _ in range(workspace.rounds))
    yield Row("`ngramd --help`", "s", help_s, decimals=2).require_below(0.3)


def measure_cold_start(workspace: Workspace) -> Iterator[Row]:
    """Yield the time from an empty kernel cache through `train` and `serve` to a first ranking."""
    corpus = workspace.write_corpus_prefix(COLD_START_WORD_COUNT)
    checkouts: dict[str, Path | None] = {NGRAMD: None}
    if workspace.earlier_release:
        checkouts[EARLIER_RELEASE] = workspace.earlier_release
    implementations = {
        name: partial(_time_cold_start, workspace, corpus, checkout)
        for name, checkout in checkouts.items()
    }
    seconds = run_interleaved(implementations, workspace.build_rounds)
    name = "From an empty kernel cache: `train`, `serve`, first ranking"
    yield compare_durations(name, "s", seconds, EARLIER_RELEASE).require_speedup(COLD_START_TARGET)


def _time_cold_start(workspace: Workspace, corpus: Path, checkout: Path | None, _: int) -> float:
    model = workspace.work / "cold-start.ngram"
    with TemporaryDirectory() as cache_directory:
        environment: Command = ["env", f"NUMBA_CACHE_DIR={cache_directory}"]
        program: Command = [*select_release(checkout), *environment, *NGRAMD_COMMAND]
        start = time.perf_counter()
        run_command([*program, "train", corpus, "-o", model], workspace.work / "train.log")
        with (
            run_server(
                workspace,
                "cold start",
                lambda port: [*program, "serve", model, "--bind", f"{HOST}:{port}"],
                len(workspace.cores),
                waits_for_kernels=False,
            ) as server,
            server.connect() as connection,
        ):
            post_json(connection, "/v1/rank", {"candidates": workspace.sentences[:30]})
            return time.perf_counter() - start


def _count_private_bytes(worker: psutil.Process, model_path: Path) -> int:
    """Return the private memory of `worker`, without the pages of `model_path`.

    Those count as private until a second worker reads them.
    """
    mappings = (mapping for mapping in worker.memory_maps() if mapping.path != str(model_path))
    return sum(mapping.private_clean + mapping.private_dirty for mapping in mappings)
