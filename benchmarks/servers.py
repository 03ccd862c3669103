"""Starting the measured servers on the loopback address, and sending requests to them."""

import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil
import redis

from benchmarks.interleaved_timing import measure_seconds
from benchmarks.processes import (
    NGRAMD_COMMAND,
    Command,
    pin_to_cores,
    select_release,
    start_process,
)
from benchmarks.report import NGRAMD, BenchmarkError
from benchmarks.workspace import MODEL, PROBING, WORDS, Workspace

HOST = "127.0.0.1"
START_TIMEOUT_S = 600  # a first start compiles the kernels
REQUEST_TIMEOUT_S = 120


@dataclass(frozen=True)
class Server:
    name: str
    pid: int
    port: int
    startup_s: float
    log: Path

    def connect(self) -> closing[HTTPConnection]:
        """Return a context manager for a connection, which opens on its first request."""
        return closing(HTTPConnection(HOST, self.port, timeout=REQUEST_TIMEOUT_S))

    def list_workers(self) -> list[psutil.Process]:
        """Return the worker processes."""
        return psutil.Process(self.pid).children()

    def is_compiling(self) -> bool:
        """Return whether ngramd has kernels that are still being compiled or loaded."""
        text = self.log.read_text(errors="replace")
        return "in the background" in text and "The kernels are loaded" not in text


def post_bytes(connection: HTTPConnection, path: str, body: bytes) -> bytes:
    """Return the body of the response to `body`. Raise BenchmarkError unless it has status 200."""
    connection.request("POST", path, body)
    content = (response := connection.getresponse()).read()
    if response.status != 200:
        raise BenchmarkError(f"{path} returned {response.status}: {content[:300]!r}")
    return content


def post_json(connection: HTTPConnection, path: str, body: object) -> Any:
    """Return the decoded response to `body`."""
    return json.loads(post_bytes(connection, path, json.dumps(body).encode()))


def measure_latency_ms(connection: HTTPConnection, path: str, body: object) -> float:
    """Return the round-trip time of `body`, without the client's JSON encoding and decoding."""
    return 1e3 * measure_seconds(post_bytes, connection, path, json.dumps(body).encode())


def serve_ngramd(
    workspace: Workspace,
    worker_count: int,
    *models: Path,
    name: str = NGRAMD,
    checkout: Path | None = None,
    **settings: object,
) -> AbstractContextManager[Server]:
    """Return a context manager for a server with one core per worker and the given `settings`."""
    variables = [f"NGRAMD_{key.upper()}={value}" for key, value in settings.items()]
    command: Command = [
        *(*select_release(checkout), "env", *variables, *NGRAMD_COMMAND, "serve"),
        *(*(models or [workspace.get_file(MODEL)]), "--workers", worker_count, "--bind"),
    ]
    return run_server(workspace, name, lambda port: [*command, f"{HOST}:{port}"], worker_count)


def serve_flask_baseline(
    workspace: Workspace, worker_class: str, thread_count: int
) -> AbstractContextManager[Server]:
    """Return a context manager for KenLM in Flask, under gunicorn's `worker_class`."""
    command: Command = [
        *_make_baseline_command(workspace, "gunicorn", "flask_app"),
        *("--worker-class", worker_class, "--threads", thread_count),
        *("--preload", "--no-control-socket", "--bind"),
    ]
    name = f"KenLM in Flask, gunicorn {worker_class}" + f" x{thread_count}" * (thread_count > 1)
    return run_server(workspace, name, lambda port: [*command, f"{HOST}:{port}"])


def serve_fastapi_baseline(workspace: Workspace) -> AbstractContextManager[Server]:
    """Return a context manager for KenLM in FastAPI, under uvicorn with httptools and uvloop."""
    command: Command = [
        *_make_baseline_command(workspace, "uvicorn", "fastapi_app"),
        *("--loop", "uvloop", "--http", "httptools", "--host", HOST),
        *("--no-access-log", "--no-proxy-headers", "--no-server-header", "--port"),
    ]
    return run_server(workspace, "KenLM in FastAPI, uvicorn", lambda port: [*command, port])


class RedisServer:
    """A redis-server process without persistence. `close` stops it."""

    def __init__(self, workspace: Workspace) -> None:
        self._port, self._directory = _find_free_port(), workspace.work
        self.url = f"redis://{HOST}:{self._port}"
        self.start_process()

    def start_process(self) -> None:
        """Start the process, and wait until it accepts connections."""
        options: Command = ["--bind", HOST, "--port", self._port, "--dir", self._directory]
        log = self._directory / "redis.log"
        self._process = start_process(["redis-server", *options, "--save", ""], log)
        _wait_until_ready(self._process, lambda: _is_listening(self._port), log)

    def suspend_process(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def resume_process(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def exhaust_memory(self) -> None:
        """Make every write fail with an out-of-memory error."""
        with redis.Redis.from_url(self.url) as client:
            client.config_set("maxmemory", 1)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def _make_baseline_command(workspace: Workspace, runner: str, module: str) -> Command:
    return [
        *("env", f"BASELINE_MODEL={workspace.get_file(PROBING)}"),
        *(f"BASELINE_WORDS={workspace.get_file(WORDS)}", sys.executable, "-m", runner),
        *(f"benchmarks.baselines.{module}:app", "--workers", workspace.workers),
    ]


@contextmanager
def run_server(
    workspace: Workspace,
    name: str,
    make_command: Callable[[int], Command],
    core_count: int | None = None,
    waits_for_kernels: bool = True,
) -> Iterator[Server]:
    """Yield the ready server of `make_command(port)`, on `core_count` cores, and then stop it."""
    port = _find_free_port()
    log = workspace.work / f"{name.replace(',', '').replace(' ', '-')}.log"
    start = time.perf_counter()
    with pin_to_cores(workspace.cores[: core_count or workspace.workers]):
        process = start_process(make_command(port), log)
    try:
        _wait_until_ready(process, lambda: _is_ready(port), log)
        server = Server(name, process.pid, port, time.perf_counter() - start, log)
        if waits_for_kernels:
            _wait_until_ready(process, lambda: not server.is_compiling(), log)
        yield server
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout=60)
        process.kill()


def _wait_until_ready(
    process: subprocess.Popen[bytes], is_ready: Callable[[], bool], log: Path
) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not is_ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise BenchmarkError(f"A server did not start. See {log}.")
        time.sleep(0.02)


def _find_free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def _is_ready(port: int) -> bool:
    with closing(HTTPConnection(HOST, port, timeout=5)) as connection, suppress(OSError):
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False
