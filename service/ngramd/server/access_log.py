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
from collections.abc import Iterable, Iterator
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
BATCH_SIZE = 256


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
    Entries are encoded in batches, while that code is in the CPU's caches. If the reader falls
    behind by `MAX_BACKLOG_BYTES`, the oldest lines are dropped.
    """

    def __init__(self) -> None:
        self._encode_lines = msgspec.json.Encoder().encode_lines
        self._entries: list[object] = []
        self._backlog = deque[bytes](maxlen=MAX_BACKLOG_BYTES // select.PIPE_BUF)

    def write_line(self, entry: object) -> None:
        self._entries.append(entry)
        if len(self._entries) >= BATCH_SIZE:
            self.flush()

    def flush(self) -> None:
        # A write of more than PIPE_BUF bytes to a pipe could interleave with another worker's.
        self._backlog += split_between_lines(self._encode_lines(self._entries), select.PIPE_BUF)
        self._entries.clear()
        with suppress(OSError):  # a full disk must not fail requests
            while self._backlog and select.select([], [sys.stderr], [], 0)[1]:
                os.write(sys.stderr.fileno(), self._backlog.popleft())


def split_between_lines(lines: bytes, max_bytes: int) -> Iterator[bytes]:
    """Yield `lines` in parts of whole lines, of at most `max_bytes` unless one line is longer."""
    start = 0
    while start < len(lines):
        end = lines.rfind(b"\n", start, start + max_bytes) + 1 or lines.index(b"\n", start) + 1
        yield lines[start:end]
        start = end


def generate_request_ids() -> Iterator[str]:
    """Return an endless iterator of unique ids, which are formatted in batches."""
    prefix = secrets.token_hex(6)
    batches = (
        [f"{prefix}-{number:x}" for number in range(first, first + BATCH_SIZE)]
        for first in itertools.count(1, BATCH_SIZE)
    )
    return itertools.chain.from_iterable(batches)


class RequestRecorder:
    """A recorder that assigns each request an id, logs it to `log` and counts it in `metrics`."""

    def __init__(
        self, routes: Iterable[str], metrics: Metrics | None, log: AccessLog | None
    ) -> None:
        self._routes = frozenset(routes)
        self._metrics, self._log = metrics, log

    def start_worker(self) -> None:
        self._pid = os.getpid()
        self._request_ids = generate_request_ids()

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
