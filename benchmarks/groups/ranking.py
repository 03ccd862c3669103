"""The scoring endpoints under wrk. All servers run on the same cores, and one at a time is loaded.

ngramd has its default settings, so it validates and logs each request. The baselines do not.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from math import isclose, log
from operator import itemgetter
from typing import Any, NamedTuple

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

GUNICORN_WORKERS = [("sync", 1), ("gthread", 1), ("gthread", 4)]  # the fastest is reported
EARLIER_RELEASE = "The earlier release"
CHECKED_TEXT_COUNT = 300
TOKEN_TOLERANCE = 0.25 * log(10)  # the largest quantization error of a token at 8 bits


class Workload(NamedTuple):
    path: str
    name: str
    bodies: list[dict[str, Any]]
    fastapi_target: float
    flask_target: float = 2


def measure_rank_endpoint(workspace: Workspace) -> Iterator[Row]:
    """Yield the throughput of /v1/rank for each kind of list."""
    return _compare_servers(workspace, list_rank_workloads(workspace))


def measure_text_endpoints(workspace: Workspace) -> Iterator[Row]:
    """Yield the throughput of /v1/probability, /v1/log-probability and /v1/perplexity."""
    return _compare_servers(workspace, list_text_workloads(workspace))


def list_rank_workloads(workspace: Workspace) -> Iterator[Workload]:
    path, sentences = "/v1/rank", workspace.sentences
    yield Workload(path, "1 candidate", make_rank_bodies(sentences, 1), 1.2)
    yield Workload(path, "30 unrelated sentences", make_rank_bodies(sentences, 30), 2)
    yield Workload(path, "1,000 unrelated sentences", make_rank_bodies(sentences, 1_000), 4)
    bodies = [{"candidates": record["candidates"]} for record in workspace.nbest_lists]
    yield Workload(path, "a real n-best list", bodies, 1.5, 2.5)
    bodies = [{"candidates": _list_texts(body)} for body in bodies]
    yield Workload(path, "a real n-best list without scores", bodies, 1.5, 2.5)


def list_text_workloads(workspace: Workspace) -> Iterator[Workload]:
    """Yield workloads with the targets that /v1/rank has for the same texts."""
    single_texts = [{"text": sentence} for sentence in workspace.sentences]
    batches = [{"texts": _list_texts(body)} for body in make_rank_bodies(workspace.sentences, 30)]
    real_lists = [{"texts": _list_texts(record)} for record in workspace.nbest_lists]
    for path in ("/v1/probability", "/v1/log-probability", "/v1/perplexity"):
        yield Workload(path, "1 sentence", single_texts, 1.2)
        yield Workload(path, "30 unrelated sentences", batches, 2)
        yield Workload(path, "a real n-best list", real_lists, 1.5, 2.5)


def _list_texts(record: dict[str, Any]) -> list[str]:
    return [candidate["text"] for candidate in record["candidates"]]


def _compare_servers(workspace: Workspace, workloads: Iterable[Workload]) -> Iterator[Row]:
    """Yield each workload's rows against FastAPI, against Flask and against any earlier release."""
    with ExitStack() as stack:
        start = stack.enter_context
        server = start(serve_ngramd(workspace, workspace.workers))
        flask = [start(serve_flask_baseline(workspace, *worker)) for worker in GUNICORN_WORKERS]
        fastapi = [start(serve_fastapi_baseline(workspace))]
        earlier = []
        if checkout := workspace.earlier_release:
            serve = partial(serve_ngramd, name=EARLIER_RELEASE, checkout=checkout)
            earlier.append(start(serve(workspace, workspace.workers)))
        for workload in workloads:
            _check_responses(server, [*flask, *fastapi], workload)
            bodies = workspace.write_records("bodies", workload.bodies)
            implementations = {
                each.name: partial(measure_throughput, workspace, each, bodies, path=workload.path)
                for each in (server, *flask, *fastapi, *earlier)
            }
            rates = run_interleaved(implementations, workspace.rounds)
            targets = workload.fastapi_target, workload.flask_target, None
            for baselines, target in zip((fastapi, flask, earlier), targets, strict=True):
                if names := [baseline.name for baseline in baselines]:
                    selected = {name: rates[name] for name in (NGRAMD, *names)}
                    name = f"`{workload.path}`, {workload.name}"
                    yield compare_rates(name, "requests/s", selected).require_speedup(target)


def _check_responses(server: Server, baselines: Sequence[Server], workload: Workload) -> None:
    """Raise BenchmarkError unless `server` and each of `baselines` return the same results."""
    checked_count = 0
    for body in reversed(workload.bodies):
        expected_fields, expected = _fetch_results(server, workload.path, body)
        for baseline in baselines:
            fields, actual = _fetch_results(baseline, workload.path, body)
            if fields != expected_fields:
                raise BenchmarkError(f"ngramd has {expected_fields}; {baseline.name}, {fields}.")
            for result, other in zip(expected, actual, strict=True):
                if not _are_results_close(result, other):
                    raise BenchmarkError(f"ngramd returns {result}; {baseline.name}, {other}.")
        checked_count += len(expected)
        if checked_count >= CHECKED_TEXT_COUNT:
            return


def _fetch_results(server: Server, path: str, body: object) -> tuple[set[str], list[Any]]:
    """Return the fields of the response to `body`, and its result for each text, in order."""
    with server.connect() as connection:
        response = post_json(connection, path, body)
    fields = response.keys() - {"skipped"}
    if "ranking" in response:
        return fields, sorted(response["ranking"], key=itemgetter("index"))
    return fields, response.get("results", [response])


def _are_results_close(result: dict[str, Any], baseline: dict[str, Any]) -> bool:
    if result.keys() - {"skipped"} != baseline.keys():  # only the OOV fallback skips tokens
        return False
    if baseline["oov"]:  # ngramd applies its OOV fallback, then a spelling cost
        return result.get("text") == baseline.get("text")
    tolerance = TOKEN_TOLERANCE * baseline["tokens"] ** 0.5  # the errors are independent
    return all(
        result.get(field) == baseline.get(field) for field in ("text", "tokens", "oov")
    ) and all(
        isclose(result[field], baseline[field], abs_tol=tolerance)
        for field in baseline.keys() & {"log_probability", "total"}
    )
