"""The process model: gunicorn's master supervises workers that each run a uvicorn server."""

import asyncio
import itertools
import math
import os
import time
from socket import socket
from types import FrameType
from typing import Any

import uvicorn
import uvloop
from gunicorn import arbiter, glogging
from gunicorn.app.base import BaseApplication
from gunicorn.workers import base

from ngramd.server.asgi import WsgiAdapter
from ngramd.server.protocol import HttpProtocol
from ngramd.server.service import Service

MAINTENANCE_INTERVAL_S = 0.1
SHUTDOWN_TIMEOUT_S = 30  # for the requests that are in flight when the drain period ends
SHARED_MEMORY_DIRECTORY = "/dev/shm"


class Application(BaseApplication):  # type: ignore[misc]
    """The gunicorn application that serves `service` on `listeners`.

    gunicorn takes ownership of the listeners' file descriptors.
    """

    def __init__(self, service: Service, listeners: list[socket], worker_count: int) -> None:
        self.service = service
        has_shared_memory = os.access(SHARED_MEMORY_DIRECTORY, os.W_OK)
        self._options = {
            "bind": [f"fd://{listener.detach()}" for listener in listeners],
            "workers": worker_count,
            "worker_class": Worker,
            "logger_class": Logger,
            "pre_fork": Master.assign_resources,
            "control_socket_disable": True,
            "timeout": 120,  # a worker reads a changed model file before its first heartbeat
            "graceful_timeout": math.ceil(service.settings.drain_s) + SHUTDOWN_TIMEOUT_S,
            # Heartbeats go through a file, and a read-only container can write nowhere else.
            "worker_tmp_dir": SHARED_MEMORY_DIRECTORY if has_shared_memory else None,
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> WsgiAdapter:
        return self.service.adapter

    def run(self) -> None:
        Master(self).run()


class Logger(glogging.Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        """Propagate gunicorn's warnings and errors to the root logger. `cfg` is ignored."""
        self.error_log.propagate = True


class Master(arbiter.Arbiter):  # type: ignore[misc]
    def manage_workers(self) -> None:
        """Verify changed model files, which new workers inherit. This runs each second."""
        self.app.service.reloader.verify_changed_files()
        self.app.service.reloader.close_replaced_models()
        super().manage_workers()

    def stop(self, graceful: bool = True) -> None:
        """Fail the readiness probe, then stop the workers, after draining if `graceful`.

        SIGHUP does not call this, so the server stays ready while its workers are replaced.
        """
        self.app.service.registry.start_draining()
        super().stop(graceful)

    def handle_ttou(self) -> None:
        """Ignore SIGTTOU: with one worker fewer, a listening socket would have no worker."""

    def assign_resources(self, worker: "Worker") -> None:
        """Give `worker` an unused metrics row, and the listener whose newest worker is oldest."""
        siblings = sorted(self.WORKERS.values(), key=lambda sibling: sibling.age)
        used_rows = {sibling.metrics_row for sibling in siblings}
        worker.metrics_row = next(row for row in itertools.count() if row not in used_rows)
        newest_ages = {sibling.listener: sibling.age for sibling in siblings}
        worker.listener = min(self.LISTENERS, key=lambda listener: newest_ages.get(listener, 0))


class Worker(base.Worker):  # type: ignore[misc]
    """A uvicorn server, connected to the master's signals and heartbeat."""

    metrics_row: int
    listener: Any

    def init_process(self) -> None:
        self._service: Service = self.app.service
        settings = self._service.settings
        config = uvicorn.Config(
            self._service.adapter,
            http=HttpProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",  # invalid requests are in the access log
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_connection_max_age=None if settings.keepalive_s else 0,
            timeout_lame_duck=settings.drain_s,
        )
        self._server = uvicorn.Server(config)
        super().init_process()

    def run(self) -> None:
        for listener in self.sockets:
            if listener is not self.listener:
                listener.close()
        self._service.start_worker(self.metrics_row)
        uvloop.run(self._run_server())

    def handle_quit(self, sig: int, frame: FrameType | None) -> None:
        """Make uvicorn exit without draining, for any signal `sig`.

        gunicorn's handler raises SystemExit, which uvicorn could catch and discard.
        """
        self._server.should_exit = self._server.force_exit = True

    async def _run_server(self) -> None:
        maintenance = asyncio.create_task(self._run_maintenance())
        try:
            await self._server.serve([self.listener.sock])
        finally:
            maintenance.cancel()
            self._service.recorder.flush_log()

    async def _run_maintenance(self) -> None:
        while True:
            self.notify()
            if not self.alive or os.getppid() != self.ppid:
                self._server.should_exit = True
            self._service.recorder.flush_log()
            now = time.monotonic()
            for connection in list(self._server.server_state.connections):
                assert isinstance(connection, HttpProtocol)
                connection.enforce_timeouts(now)
            await asyncio.sleep(MAINTENANCE_INTERVAL_S)
