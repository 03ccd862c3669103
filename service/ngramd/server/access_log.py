"""Request ids and the log: one JSON object per line on standard error, without keys or text."""

import itertools
import logging
import os
import re
import secrets
import select
import sys
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from wsgiref.types import WSGIEnvironment

import msgspec
from flask import has_request_context, request

from ngramd.api.errors import describe_failure
from ngramd.api.usage import USAGE
from ngramd.server.metrics import Metrics

REQUEST_ID = "ngramd.request_id"  # a key of the WSGI environment
REQUEST_ID_PATTERN = re.compile(r"[\w.:=/+-]{1,128}", re.ASCII)
KNOWN_METHODS = frozenset({"GET", "POST", "HEAD", "OPTIONS", "PUT", "PATCH", "DELETE"})
OTHER = "other"  # replaces an unknown path or method, which is text from the client
MODEL_ROUTE = "/v1/models/<name>"
EXTRA_FIELDS = ("model", "fingerprint")
MAX_BACKLOG_BYTES = 2**23


class JSONFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        # With an exception, the arguments often hold its message, which can quote a request.
        message = str(record.msg) if error else record.getMessage()
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": message.encode(errors="backslashreplace").decode(),
            "pid": record.process,
        }
        line |= {name: getattr(record, name) for name in EXTRA_FIELDS if hasattr(record, name)}
        if has_request_context():
            line["request_id"] = request.environ.get(REQUEST_ID)
        if error:
            line["exception"] = describe_failure(error)
        return msgspec.json.encode(line).decode()


def configure_json_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JSONFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("ngramd").setLevel(logging.INFO)


class RequestEntry(msgspec.Struct, omit_defaults=True, gc=False):
    """One line of the access log."""

    time: datetime
    level: str
    message: str
    pid: int
    request_id: str
    client: str
    method: str
    route: str
    status: int
    duration_us: int
    model: str | None = None
    fingerprint: str | None = None
    cache: str | None = None
    tokens: int | None = None


class AccessLog:
    """A buffered, non-blocking writer of JSON lines, for the event loop's thread only.

    The logging module, with one write per line, would take a fifth of a small request's time.
    If the reader falls behind by `MAX_BACKLOG_BYTES`, the oldest lines are dropped.
    """

    def __init__(self) -> None:
        self._encode = msgspec.json.Encoder().encode
        self._buffer = bytearray()
        self._backlog = deque[bytes](maxlen=MAX_BACKLOG_BYTES // select.PIPE_BUF)

    def write_line(self, entry: object) -> None:
        line = self._encode(entry)
        # A write of more than PIPE_BUF bytes to a pipe could interleave with another worker's.
        if len(self._buffer) + len(line) >= select.PIPE_BUF:
            self.flush()
        self._buffer += line
        self._buffer += b"\n"

    def flush(self) -> None:
        if self._buffer:
            self._backlog.append(bytes(self._buffer))
            self._buffer.clear()
        with suppress(OSError):  # a full disk must not fail requests
            while self._backlog and select.select([], [sys.stderr], [], 0)[1]:
                os.write(sys.stderr.fileno(), self._backlog.popleft())


class RequestRecorder:
    """A recorder that assigns each request an id, logs it to `log` and counts it in `metrics`."""

    def __init__(
        self, routes: Iterable[str], metrics: Metrics | None, log: AccessLog | None
    ) -> None:
        self._routes = frozenset(routes)
        self._metrics, self._log = metrics, log

    def start_worker(self) -> None:
        self._pid = os.getpid()
        self._request_ids = map(f"{secrets.token_hex(6)}-{{:x}}".format, itertools.count(1))

    def assign_request_id(self, environ: WSGIEnvironment) -> str:
        """Store in `environ` and return its X-Request-ID if that is valid, or else a new id."""
        request_id: str | None = environ.get("HTTP_X_REQUEST_ID")
        if not (request_id and REQUEST_ID_PATTERN.fullmatch(request_id)):
            request_id = next(self._request_ids)
        environ[REQUEST_ID] = request_id
        return request_id

    def record_request(self, environ: WSGIEnvironment, status: int, started_at: float) -> None:
        """Record the request `environ` and its response `status` in the metrics and the log.

        Its duration is measured from `started_at`, a value of `time.perf_counter`.
        """
        duration_s = time.perf_counter() - started_at
        route, method = environ["PATH_INFO"], environ["REQUEST_METHOD"]
        if route not in self._routes:
            route = MODEL_ROUTE if route.startswith("/v1/models/") else OTHER
        usage = environ.pop(USAGE, None)
        if self._metrics:
            self._metrics.count_request(route, status, duration_s)
            if usage:
                self._metrics.count_usage(route, usage)
        if self._log:
            entry = RequestEntry(
                datetime.now(UTC),
                "info",
                "request",
                self._pid,
                environ[REQUEST_ID],
                environ["REMOTE_ADDR"],
                method if method in KNOWN_METHODS else OTHER,
                route,
                status,
                int(duration_s * 1e6),
            )
            if usage:
                entry.model, entry.fingerprint = usage.model_name, usage.fingerprint
                entry.cache, entry.tokens = usage.cache_status, usage.token_count
            self._log.write_line(entry)

    def flush_log(self) -> None:
        if self._log:
            self._log.flush()
