"""Fixtures that run a real Redis, nginx and `ngramd serve`, on free loopback ports."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

import psutil
import pytest
import redis

HOST = "127.0.0.1"
TIMEOUT_S = 180  # a first start compiles the kernels


def pytest_configure(config):
    config.addinivalue_line("markers", "server_settings(**settings): the defaults of `serve`")


def find_free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=TIMEOUT_S):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class RedisServer:
    def __init__(self, program, directory, options, port):
        self.port = port
        self.url = f"redis://{HOST}:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        (directory / "redis.conf").write_text(f'bind {HOST}\nport {port}\nsave ""\n{options}\n')
        self._command = [program, "redis.conf", *["--sentinel"] * ("sentinel monitor" in options)]
        self._directory = directory
        self.start()

    def start(self):
        self._process = subprocess.Popen(
            self._command, cwd=self._directory, stdout=subprocess.DEVNULL
        )
        wait_until(lambda: self._process.poll() is not None or is_listening(self.port))
        assert self._process.poll() is None, "redis-server did not start"

    def kill(self):
        self._process.kill()
        self._process.wait()
        self.client.close()

    def suspend_process(self):
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)

    def resume_process(self):
        self._process.send_signal(signal.SIGCONT)


class HttpResponse(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class HttpEndpoint:
    """A client of the HTTP server on `port`."""

    port: int

    def connect(self):
        return http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_S)

    def request(self, method, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return HttpResponse(response.status, response.headers, response.read())

    def send_bytes(self, data):
        """Send `data` on a new connection, and return the response."""
        with socket.create_connection((HOST, self.port), TIMEOUT_S) as client:
            client.sendall(data)
            response = http.client.HTTPResponse(client)
            response.begin()
            return HttpResponse(response.status, response.headers, response.read())

    def post(self, path, **fields):
        return self.request("POST", path, json.dumps(fields).encode())


class NginxServer(HttpEndpoint):
    """An nginx in one process, with `http_options` in its http block and `location` as its site."""

    def __init__(self, program, directory, location, http_options):
        self.port = find_free_port()
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary_paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        site = f"server {{ listen {HOST}:{self.port}; {location} }}"
        (directory / "nginx.conf").write_text(
            # `user` is ignored unless the tests run as root, whose default group may not exist.
            "daemon off; master_process off; user root; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {temporary_paths} {http_options} {site} }}"
        )
        self._process = subprocess.Popen(
            [program, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        )
        wait_until(lambda: self._process.poll() is not None or is_listening(self.port))
        assert self._process.poll() is None, "nginx did not start"

    def kill(self):
        self._process.kill()
        self._process.wait()


class Server(HttpEndpoint):
    """`ngramd serve ARGUMENTS`, with one worker by default. `settings` become variables."""

    def __init__(self, log_path, *arguments, **settings):
        self.port = find_free_port()
        self.url = f"http://{HOST}:{self.port}"
        self._log_path = log_path
        settings = {"bind": f"{HOST}:{self.port}", "workers": 1} | settings
        environment = {name: value for name, value in os.environ.items() if name[:7] != "NGRAMD_"}
        environment |= {f"NGRAMD_{key.upper()}": str(value) for key, value in settings.items()}
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "ngramd", "serve", *map(str, arguments)],
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log_path.read_text()

    def wait_until_ready(self):
        wait_until(lambda: self.process.poll() is not None or is_listening(self.port))
        assert self.process.poll() is None, self.log
        assert self.request("GET", "/readyz").status == 200
        worker_count = int(re.search(r"workers: (\d+)", self.log)[1])
        self.wait_until_kernels_load(worker_count)
        wait_until(lambda: len(self.workers) == worker_count)
        wait_until(lambda: all(worker.num_threads() > 1 for worker in self.workers))

    @property
    def workers(self):
        return psutil.Process(self.process.pid).children()

    def wait_until_kernels_load(self, worker_count):
        """Wait until `worker_count` workers have loaded what the server compiles behind them."""
        if self.find_log_entries("Compiling kernels"):
            wait_until(lambda: len(self.find_log_entries("The kernels are")) >= worker_count, 600)

    def find_log_entries(self, prefix):
        """Return the log entries whose message starts with `prefix`. Every line must be JSON."""
        lines = map(json.loads, self.log.split("\n")[:-1])
        return [line for line in lines if line["message"].startswith(prefix)]

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # the master and its workers
        self.process.wait()


def find_program(name):
    """Return the path of the program `name`. Without one, skip the test, or fail it in CI."""
    program = shutil.which(name)
    if program is None:
        skip_or_fail = pytest.fail if os.environ.get("CI") else pytest.skip
        skip_or_fail(f"{name} is not on PATH; `make test` installs it")
    return program


@pytest.fixture
def start_nginx(tmp_path_factory):
    """Return a function that starts an NginxServer."""
    program = find_program("nginx")
    with ExitStack() as servers:

        def start_process(location, http_options=""):
            server = NginxServer(program, tmp_path_factory.mktemp("nginx"), location, http_options)
            servers.callback(server.kill)
            return server

        yield start_process


@pytest.fixture
def start_redis(tmp_path_factory):
    """Return a function that starts a RedisServer with `options` added to its config file."""
    program = find_program("redis-server")
    with ExitStack() as servers:

        def start_process(options="", port=None):
            directory = tmp_path_factory.mktemp("redis")
            server = RedisServer(program, directory, options, port or find_free_port())
            servers.callback(server.kill)
            return server

        yield start_process


@pytest.fixture
def redis_server(start_redis):
    return start_redis()


@pytest.fixture
def serve(request, tmp_path_factory):
    """Return a function that starts a Server, and waits until it is ready if `wait` is true."""
    marker = request.node.get_closest_marker("server_settings")
    default_settings = marker.kwargs if marker else {}
    with ExitStack() as servers:

        def start_process(*arguments, wait=True, **settings):
            log_path = tmp_path_factory.mktemp("server") / "log"
            server = Server(log_path, *arguments, **(default_settings | settings))
            servers.callback(server.close)
            if wait:
                server.wait_until_ready()
            return server

        yield start_process
