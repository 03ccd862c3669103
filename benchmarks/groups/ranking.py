"""/v1/rank under wrk. All servers run on the same cores, and one at a time receives requests.

ngramd has its default settings, so it validates and logs each request. The baselines do not.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from math import isclose, log
from operator import itemgetter
from typing import Any

from benchmarks.interleaved_timing import run_interleaved
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_rates
from benchmarks.servers import (
    Server,
    post_json,
    serve_fastapi_baseline,
    serve_flask_baseline,
    serve_ngramd,
)
from benchmarks.workspace import Workspace
from benchmarks.wrk import make_rank_bodies, measure_throughput

FLASK_TARGET = 2
GUNICORN_WORKERS = [("sync", 1), ("gthread", 1), ("gthread", 4)]  # the fastest is reported
CHECKED_CANDIDATE_COUNT = 300
TOKEN_TOLERANCE = 0.25 * log(10)  # the largest quantization error of a token at 8 bits


def measure_rank_endpoint(workspace: Workspace) -> Iterator[Row]:
    """Yield the throughput for each kind of list, against Flask and against FastAPI."""
    with ExitStack() as stack:
        server = stack.enter_context(serve_ngramd(workspace, workspace.workers))
        flask_servers = [
            stack.enter_context(serve_flask_baseline(workspace, *worker))
            for worker in GUNICORN_WORKERS
        ]
        fastapi_server = stack.enter_context(serve_fastapi_baseline(workspace))
        baselines = [*flask_servers, fastapi_server]
        for name, bodies, fastapi_target in _list_workloads(workspace):
            for body in bodies[-CHECKED_CANDIDATE_COUNT // len(bodies[0]["candidates"]) :]:
                _check_responses(server, baselines, body)
            path = workspace.write_records("bodies", bodies)
            implementations = {
                each.name: partial(measure_throughput, workspace, each, path)
                for each in (server, *baselines)
            }
            rates = run_interleaved(implementations, workspace.rounds)
            fastapi_rates = {
                NGRAMD: rates[NGRAMD],
                "KenLM in FastAPI": rates.pop(baselines[-1].name),
            }
            row = compare_rates(f"`/v1/rank`, {name}", "requests/s", fastapi_rates)
            yield row.require_speedup(fastapi_target)
            yield compare_rates(row.name, row.unit, rates).require_speedup(FLASK_TARGET)


def _list_workloads(workspace: Workspace) -> Iterator[tuple[str, list[dict[str, Any]], float]]:
    """Yield each workload's name, its request bodies and its target speedup over FastAPI."""
    yield "1 candidate", make_rank_bodies(workspace.sentences, 1), 0.75
    yield "30 unrelated sentences", make_rank_bodies(workspace.sentences, 30), 1.8
    yield "1,000 unrelated sentences", make_rank_bodies(workspace.sentences, 1_000), 4
    lists = workspace.nbest_lists
    yield "a real n-best list", [{"candidates": record["candidates"]} for record in lists], 1.2


def _check_responses(server: Server, baselines: Sequence[Server], body: object) -> None:
    """Raise BenchmarkError unless `server` and each of `baselines` return the same ranking."""
    expected = _fetch_ranking(server, body)
    for baseline in baselines:
        actual = _fetch_ranking(baseline, body)
        if actual.keys() != expected.keys():
            raise BenchmarkError(f"ngramd returns {[*expected]}; {baseline.name}, {[*actual]}.")
        for entry, baseline_entry in zip(expected["ranking"], actual["ranking"], strict=True):
            if not _are_entries_close(entry, baseline_entry):
                raise BenchmarkError(f"ngramd returns {entry}; {baseline.name}, {baseline_entry}.")


def _fetch_ranking(server: Server, body: object) -> Any:
    with server.connect() as connection:
        response = post_json(connection, "/v1/rank", body)
    response["ranking"].sort(key=itemgetter("index"))
    return response


def _are_entries_close(entry: dict[str, Any], baseline_entry: dict[str, Any]) -> bool:
    if entry.keys() - {"skipped"} != baseline_entry.keys():  # only the OOV fallback skips tokens
        return False
    if baseline_entry["oov"]:  # ngramd applies its OOV fallback, then a spelling cost
        return bool(entry["text"] == baseline_entry["text"])
    tolerance = TOKEN_TOLERANCE * baseline_entry["tokens"] ** 0.5  # the errors are independent
    return all(
        entry[field] == baseline_entry[field] for field in ("text", "tokens", "oov", "status")
    ) and all(
        isclose(entry[field], baseline_entry[field], abs_tol=tolerance)
        for field in ("log_probability", "total")
    )
