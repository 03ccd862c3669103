"""The latency of small requests during faults and overload, and the cost of the largest ones."""

import json
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, cycle

import numpy as np

from benchmarks.largest_requests import generate_largest_requests, generate_largest_search_requests
from benchmarks.processes import sample_anonymous_memory
from benchmarks.report import BenchmarkError, Row, log_progress
from benchmarks.servers import (
    HOST,
    RedisServer,
    Server,
    measure_latency_ms,
    post_bytes,
    serve_ngramd,
)
from benchmarks.workspace import Workspace

IDLE_CONNECTION_COUNT = 500
FAULT_INTERVAL_S = 0.6
ABANDONED_REQUEST_COUNT = 300
ABANDONED_BODY = {"samples": 1_000, "max_tokens": 10, "temperature": 2, "top_p": 0.99}
EXPANDING_TEXT = "İ" * 8_388_588  # fills a body, and grows when it is converted to lower case


def measure_faults(workspace: Workspace) -> Iterator[Row]:
    """Yield the latency while Redis fails, and while slow clients hold connections."""
    with (
        closing(RedisServer(workspace)) as redis,
        serve_ngramd(workspace, 1, redis_url=redis.url) as server,
    ):
        latencies = _sample_latencies(workspace, server, partial(_inject_faults, redis), 0.002)
    name = "Slowest request while Redis hangs, exits and fills"
    yield Row(name, "ms", max(latencies)).require_below(50)

    with serve_ngramd(workspace, 1) as server:
        latencies = _sample_latencies(
            workspace, server, partial(_send_slow_requests, server), 0.002
        )
    name = f"99th percentile beside {IDLE_CONNECTION_COUNT} idle or slow connections"
    yield Row(name, "ms", float(np.percentile(latencies, 99))).require_below(50)


def measure_limits(workspace: Workspace) -> Iterator[Row]:
    """Yield the latency after abandoned requests, and the cost of the largest legal requests."""
    words = [w for sentence in workspace.sentences[:1_000] for w in sentence.split() if len(w) < 4]
    requests = chain(
        generate_largest_requests(words),
        generate_largest_search_requests(list(dict.fromkeys(words))),
        [("/v1/probability", {"text": EXPANDING_TEXT})],
    )
    latencies, cpu_seconds, failures = [], [], []
    with serve_ngramd(workspace, 1, request_timeout_s=100) as server:
        name = f"A small `/v1/decode` after {ABANDONED_REQUEST_COUNT} abandoned requests"
        yield Row(name, "ms", _measure_after_abandoned_requests(server)).require_below(1_000)

        [worker] = server.list_workers()
        with sample_anonymous_memory(worker.pid) as memory_samples:
            for path, fields in requests:
                body = json.dumps(fields, ensure_ascii=False).encode()
                send_request = partial(_send_request, server, path, body)
                start_cpu_s = sum(worker.cpu_times()[:2])
                try:
                    latencies += _sample_latencies(workspace, server, send_request, 0.05)
                except BenchmarkError as error:  # the other requests are still measured
                    failures.append(error.message)
                cpu_seconds.append(sum(worker.cpu_times()[:2]) - start_cpu_s)
                log_progress(f"{path} with {', '.join(fields)}: {cpu_seconds[-1]:.1f} s of CPU")
    yield Row("Largest legal requests, most CPU time", "s", max(cpu_seconds)).require_below(10)
    yield Row("Largest legal requests, worker's peak memory", "MB", max(memory_samples) / 1e6)
    yield Row("Slowest request beside the largest ones", "ms", max(latencies)).require_below(3_000)
    if failures:
        raise BenchmarkError("\n".join(failures))


def _measure_after_abandoned_requests(server: Server) -> float:
    for _ in range(ABANDONED_REQUEST_COUNT):
        with server.connect() as connection:
            connection.request("POST", "/v1/generate", json.dumps(ABANDONED_BODY).encode())
    with server.connect() as connection:
        return measure_latency_ms(connection, "/v1/decode", {"slots": [["the"], ["cat", "dog"]]})


def _sample_latencies(
    workspace: Workspace, server: Server, task: Callable[[], None], interval_s: float
) -> list[float]:
    """Return the milliseconds of /v1/next, requested every `interval_s` while `task` runs."""
    latencies, contexts = [], cycle(workspace.sentences[:1_000])
    with ThreadPoolExecutor(1) as pool, server.connect() as connection:
        future = pool.submit(task)
        while not future.done():
            latencies.append(
                measure_latency_ms(connection, "/v1/next", {"context": next(contexts)})
            )
            time.sleep(interval_s)
        future.result()
    return latencies


def _inject_faults(redis: RedisServer) -> None:
    for inject in (
        redis.suspend_process,
        redis.resume_process,
        redis.close,
        redis.start_process,
        redis.exhaust_memory,
    ):
        time.sleep(FAULT_INTERVAL_S)
        inject()
    time.sleep(FAULT_INTERVAL_S)


def _send_slow_requests(server: Server) -> None:
    """Open IDLE_CONNECTION_COUNT connections, and send one byte at a time on half of them."""
    with ExitStack() as stack:
        clients = [
            stack.enter_context(socket.create_connection((HOST, server.port)))
            for _ in range(IDLE_CONNECTION_COUNT)
        ]
        for byte in b"POST /v1/next HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{    ":
            for client in clients[::2]:
                client.send(bytes([byte]))
            time.sleep(0.05)


def _send_request(server: Server, path: str, body: bytes) -> None:
    with server.connect() as connection:
        post_bytes(connection, path, body)
