"""Measurements with a limit instead of a baseline: start-up, first requests, a worker's memory."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil

from benchmarks.report import Row
from benchmarks.servers import measure_latency_ms, serve_ngramd
from benchmarks.workspace import MODEL, Workspace
from benchmarks.wrk import make_rank_bodies, measure_throughput

MAX_FIRST_REQUEST_MS = 100  # compiling or loading a single kernel takes longer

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

    startup_s, first_request_ms = [], []
    for _ in range(workspace.rounds):
        with serve_ngramd(workspace, workspace.workers) as server, server.connect() as connection:
            startup_s.append(server.startup_s)
            first_request_ms.append(max(measure_latency_ms(connection, *r) for r in FIRST_REQUESTS))
    yield Row("Server start-up", "s", median(startup_s)).require_below(3)
    row = Row("Slowest first request", "ms", median(first_request_ms))
    yield row.require_below(MAX_FIRST_REQUEST_MS)

    help_s = median(workspace.run_ngramd("--help").seconds for _ in range(workspace.rounds))
    yield Row("`ngramd --help`", "s", help_s, decimals=2).require_below(0.3)


def _count_private_bytes(worker: psutil.Process, model_path: Path) -> int:
    """Return the private memory of `worker`, without the pages of `model_path`.

    Those count as private until a second worker reads them.
    """
    mappings = (mapping for mapping in worker.memory_maps() if mapping.path != str(model_path))
    return sum(mapping.private_clean + mapping.private_dirty for mapping in mappings)
