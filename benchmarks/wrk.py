"""Generating load with wrk, with a different body in each request."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.processes import Command, pin_to_cores, run_command
from benchmarks.report import BenchmarkError
from benchmarks.servers import HOST, Server
from benchmarks.workspace import Workspace

SCRIPT = Path(__file__).with_name("wrk.lua")
CONNECTIONS_PER_WORKER = 8
DRAIN_S = 0.1  # for the requests that are in flight when wrk exits


def make_rank_bodies(sentences: Sequence[str], candidate_count: int) -> list[dict[str, Any]]:
    """Return /v1/rank bodies of `candidate_count` scored `sentences`, none of them used twice."""
    if len(sentences) < 2 * candidate_count:
        raise BenchmarkError(f"HELDOUT must have {2 * candidate_count:,} distinct sentences.")
    indices = range(candidate_count)
    return [
        {"candidates": [{"text": sentences[start + i], "score": -i / 4} for i in indices]}
        for start in range(0, len(sentences) - candidate_count + 1, candidate_count)
    ]


def measure_throughput(
    workspace: Workspace,
    server: Server,
    bodies: Path,
    round_index: int,
    path: str = "/v1/rank",
    api_key: str = "",
) -> float:
    """Return the requests per second for a cycle of `bodies`. `round_index` sets its start."""
    thread_count = min(len(workspace.client_cores), workspace.workers)
    connection_count = CONNECTIONS_PER_WORKER * workspace.workers
    command: Command = [
        *("wrk", "--threads", thread_count, "--connections", connection_count),
        *("--duration", workspace.seconds, "--timeout", 30, "--script", SCRIPT),
        *(("--header", f"Authorization: Bearer {api_key}") if api_key else ()),
        f"http://{HOST}:{server.port}{path}",
        *("--", bodies, thread_count, round_index / workspace.rounds % 1),
    ]
    log = workspace.work / "wrk.log"
    with pin_to_cores(workspace.client_cores):
        run_command(command, log)
    time.sleep(DRAIN_S)
    request_count, duration_us, error_count = map(int, log.read_text().splitlines()[-1].split())
    if error_count or not request_count:
        message = f"{server.name}: {error_count} errors in {request_count} requests. See {log}."
        raise BenchmarkError(message)
    return request_count / duration_us * 1e6
