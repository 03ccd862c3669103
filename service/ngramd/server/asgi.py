"""Runs the WSGI application under an ASGI server.

The event loop holds idle and slow connections at almost no cost. A cheap request runs on the loop
itself, which avoids a thread switch and contention for the GIL. An expensive one runs on a thread,
so that probes and cheap requests do not wait for it. `api/scheduling.py` defines which is which.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import Any, TypeAlias
from wsgiref.types import WSGIApplication, WSGIEnvironment

from werkzeug import exceptions
from werkzeug.exceptions import HTTPException, RequestTimeout, ServiceUnavailable

from ngramd.api.auth import make_key_validator
from ngramd.api.dispatch import PENDING_ERROR
from ngramd.api.errors import build_problem_response
from ngramd.api.scheduling import MAX_EVENT_LOOP_COST, estimate_parsing_cost
from ngramd.common.cancellation import CancellationToken
from ngramd.server.access_log import OTHER, RequestRecorder
from ngramd.server.settings import Settings
from ngramd.server.warm_up import KernelLoader

Message: TypeAlias = dict[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

# Flags that `HttpProtocol` adds to the ASGI scope.
BODY_RECEIVED = "ngramd.body_received"
HAS_CONCURRENT_REQUESTS = "ngramd.has_concurrent_requests"
HTTP_1_0_KEEP_ALIVE = "ngramd.http_1_0_keep_alive"

# A body of up to this size does not count towards `max_waiting_bytes`.
SMALL_BODY_BYTES = 2**13
# Nor does such a response. The transport buffers 64 KiB before it makes a sender wait.
SMALL_RESPONSE_BYTES = 2**15
KERNEL_POLL_INTERVAL_S = 0.25
CLIENT_CLOSED_REQUEST = 499  # nginx's status, for the log and the metrics

BASE_ENVIRON: WSGIEnvironment = {
    "wsgi.version": (1, 0),
    "wsgi.url_scheme": "http",
    "wsgi.input_terminated": True,
    "wsgi.errors": sys.stderr,
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}


class WsgiCall:
    """One call of a WSGI application, whose two steps can run on different threads."""

    status = 0
    headers: list[tuple[str, str]]
    body: bytes
    _chunks: Iterable[bytes] | None = None

    def __init__(self, app: WSGIApplication, environ: WSGIEnvironment) -> None:
        self._app, self._environ = app, environ

    def start_call(self) -> None:
        """Call the application. `status` remains 0 if it has deferred its work to `finish_call`."""
        self._chunks = self._app(self._environ, self._start_response)

    def finish_call(self) -> "WsgiCall":
        """Call the application if `start_call` has not, and consume its response into `body`."""
        chunks = self._chunks
        if chunks is None:
            chunks = self._app(self._environ, self._start_response)
        try:
            self.body = b"".join(chunks)
        finally:
            self._chunks = None
            if hasattr(chunks, "close"):
                chunks.close()
        return self

    def discard_call(self) -> None:
        """Release the deferred work, which will not run."""
        self._chunks = None

    def _start_response(
        self, status: str, headers: list[tuple[str, str]], exc_info: Any = None
    ) -> Any:
        self.status = 200 if status == "200 OK" else int(status[:3])
        self.headers = headers


class RequestBodyReader:
    """A reader of one request body from `receive`, with a total timeout of `timeout_s`."""

    def __init__(
        self, scope: Message, receive: Receive, timeout_s: float, started_at: float
    ) -> None:
        self.is_finished = False
        self._scope, self._receive, self._timeout_s = scope, receive, timeout_s
        self._deadline = started_at + timeout_s  # of `time.perf_counter`

    async def read_chunk(self) -> bytes:
        """Return the next chunk. Raise `ConnectionError` if the client has disconnected."""
        if BODY_RECEIVED in self._scope:  # the usual case, which needs no timer
            message = await self._receive()
        else:
            try:
                async with asyncio.timeout(self._deadline - time.perf_counter()):
                    message = await self._receive()
            except TimeoutError:
                raise RequestTimeout(
                    f"The body did not arrive within {self._timeout_s:g} s (body_timeout_s)."
                ) from None
        if message["type"] != "http.request":
            raise ConnectionError
        self.is_finished = not message["more_body"]
        chunk: bytes = message["body"]
        return chunk

    async def discard_remainder(self) -> None:
        """Consume the unread body. Closing before that would reset the connection."""
        with suppress(RequestTimeout, ConnectionError):
            while not self.is_finished:
                await self.read_chunk()

    async def wait_for_disconnection(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


class WsgiAdapter:
    """An ASGI application that wraps a WSGI application."""

    def __init__(
        self,
        app: WSGIApplication,
        settings: Settings,
        recorder: RequestRecorder,
        kernels: KernelLoader,
    ) -> None:
        self._kernels = kernels
        self._app, self.settings, self._recorder = app, settings, recorder
        self._has_valid_key = make_key_validator(settings.api_keys)
        self._executor = ThreadPoolExecutor(settings.threads)  # threads start after the fork
        # Any request may wait for a kernel until all are loaded, so none may run on the loop.
        self._start_up_executor: ThreadPoolExecutor | None = ThreadPoolExecutor(
            settings.threads + settings.max_queued_requests
        )
        self._offloaded_count = 0  # requests that are running on a thread or waiting for one
        self._buffered_bytes = 0  # of large bodies, and of responses that clients have not read

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        started_at = time.perf_counter()
        environ = build_environ(scope)
        request_id = self._recorder.assign_request_id(environ)
        reader = RequestBodyReader(scope, receive, self.settings.body_timeout_s, started_at)
        try:
            call = await self._handle_request(environ, reader, BODY_RECEIVED in scope)
        except HTTPException as error:
            # The application formats the error and adds the CORS headers. The environment is a
            # copy, because a cancelled thread may still use the original.
            environ = environ | {PENDING_ERROR: error.with_traceback(None)}
            call = WsgiCall(self._app, environ).finish_call()
        except ConnectionError:
            self._recorder.record_request(environ, CLIENT_CLOSED_REQUEST, started_at)
            return
        self._recorder.record_request(environ, call.status, started_at)
        if scope.get(HAS_CONCURRENT_REQUESTS):
            # Sending evicts the CPU's caches, so the requests that are ready are computed first.
            await asyncio.sleep(0)

        headers = [(name.encode(), value.encode("latin-1")) for name, value in call.headers]
        headers.append((b"x-request-id", request_id.encode()))
        if not reader.is_finished:
            headers.append((b"connection", b"close"))
        elif scope.get(HTTP_1_0_KEEP_ALIVE):
            headers.append((b"connection", b"keep-alive"))
        await send({"type": "http.response.start", "status": call.status, "headers": headers})
        if reader.is_finished and len(call.body) <= SMALL_RESPONSE_BYTES:
            await send({"type": "http.response.body", "body": call.body})
        else:
            await self._send_response_and_drain_body(call.body, reader, send)

    def format_rejection(self, error: HTTPException, client_host: str) -> bytes:
        """Record an unparsable request from `client_host`; return the HTTP bytes for `error`."""
        environ = {"PATH_INFO": OTHER, "REQUEST_METHOD": OTHER, "REMOTE_ADDR": client_host}
        response = build_problem_response(error)
        status, headers = response.status, response.headers.to_wsgi_list()
        headers.append(("X-Request-ID", self._recorder.assign_request_id(environ)))
        self._recorder.record_request(environ, int(status[:3]), time.perf_counter())
        lines = [f"HTTP/1.1 {status}", *map(": ".join, headers), "Connection: close", "", ""]
        return "\r\n".join(lines).encode() + response.get_data()

    async def _handle_request(
        self, environ: WSGIEnvironment, reader: RequestBodyReader, is_body_received: bool
    ) -> WsgiCall:
        """Read the body from `reader` into `environ`, and return the finished application call.

        Unless `is_body_received`, the body of an oversized or unauthenticated request is not read.
        """
        encoding = environ.get("HTTP_TRANSFER_ENCODING")
        if encoding is not None and encoding.lower() != "chunked":
            raise exceptions.NotImplemented("The only supported Transfer-Encoding is chunked.")
        # The application rejects a request that is too long or has no key without its full body.
        max_bytes = self.settings.max_body_bytes
        should_read_body = is_body_received or (
            int(environ.get("CONTENT_LENGTH", 0)) <= max_bytes and self._has_valid_key(environ)
        )
        body = environ["wsgi.input"]
        body_bytes = reserved_bytes = 0
        try:
            while should_read_body and not reader.is_finished and body_bytes <= max_bytes:
                body_bytes += body.write(await reader.read_chunk())
                if SMALL_BODY_BYTES < body_bytes <= max_bytes:
                    self._reserve_buffer_bytes(body_bytes - reserved_bytes)
                    reserved_bytes = body_bytes
            body.seek(0)
            call = WsgiCall(self._app, environ)
            cost = estimate_parsing_cost(environ, body_bytes)
            if cost <= MAX_EVENT_LOOP_COST or not reader.is_finished:
                if self._start_up_executor:
                    await self._start_call_during_start_up(call, environ["PATH_INFO"])
                else:
                    call.start_call()
                if call.status:
                    return call.finish_call()
            return await self._finish_on_thread(call, reader)
        finally:
            if body_bytes > SMALL_BODY_BYTES:
                environ["wsgi.input"] = BytesIO()  # frees the body while the response is sent
                self._buffered_bytes -= reserved_bytes

    async def _start_call_during_start_up(self, call: WsgiCall, path: str) -> None:
        """Start `call` on a thread of its own, if the route `path` may wait for a kernel."""
        if self._kernels.is_finished:
            self._start_up_executor = None  # its threads exit once it is unreferenced and idle
        if self._start_up_executor and path.startswith("/v1/"):
            await asyncio.wrap_future(self._start_up_executor.submit(call.start_call))
        else:
            call.start_call()

    async def _finish_on_thread(self, call: WsgiCall, reader: RequestBodyReader) -> WsgiCall:
        """Finish `call` on a thread and return it, or raise 503 if overloaded or timed out.

        Raise ConnectionError if `reader` reports a disconnection. An unfinished `call` is
        cancelled.
        """
        settings = self.settings
        if self._offloaded_count >= settings.threads + settings.max_queued_requests:
            raise ServiceUnavailable(
                "Too many requests are queued (max_queued_requests). Retry later.", retry_after=1
            )
        self._reserve_buffer_bytes(0)  # unread responses can exceed the limit by themselves
        token = CancellationToken()
        future = self._executor.submit(token.run, call.finish_call)
        result = asyncio.wrap_future(future)
        disconnection: asyncio.Future[Any] = asyncio.create_task(reader.wait_for_disconnection())
        self._offloaded_count += 1
        try:
            await self._wait_for_first(result, disconnection)
            if result.done():
                return result.result()
            if disconnection.done():
                raise ConnectionError
            raise ServiceUnavailable(
                f"The request was not finished within {settings.request_timeout_s:g} s "
                "(request_timeout_s). Split it, or retry later.",
                retry_after=1,
            )
        finally:
            self._offloaded_count -= 1
            token.cancel()
            result.cancel()
            disconnection.cancel()
            if future.cancel():  # it stays in the executor's queue until a thread is free
                call.discard_call()

    async def _wait_for_first(self, *futures: asyncio.Future[Any]) -> None:
        """Wait for one of `futures`, for `request_timeout_s` after the kernels are loaded."""
        wait = partial(asyncio.wait, futures, return_when=asyncio.FIRST_COMPLETED)
        while not self._kernels.is_finished:
            finished, _ = await wait(timeout=KERNEL_POLL_INTERVAL_S)
            if finished:
                return
        await wait(timeout=self.settings.request_timeout_s)

    async def _send_response_and_drain_body(
        self, body: bytes, reader: RequestBodyReader, send: Send
    ) -> None:
        """Send `body` through `send`, discard the rest of `reader`, then end the response."""
        self._buffered_bytes += len(body)
        try:
            await send({"type": "http.response.body", "body": body, "more_body": True})
            await reader.discard_remainder()
            await send({"type": "http.response.body"})  # waits until the write buffer has drained
        finally:
            self._buffered_bytes -= len(body)

    def _reserve_buffer_bytes(self, size: int) -> None:
        if self._buffered_bytes + size > self.settings.max_waiting_bytes:
            raise ServiceUnavailable(
                "Too many large requests are waiting (max_waiting_bytes). Retry later.",
                retry_after=1,
            )
        self._buffered_bytes += size


def build_environ(scope: Message) -> WSGIEnvironment:
    """Return the WSGI environment for the ASGI `scope`, with an empty input stream."""
    path, client = scope["path"], scope["client"]
    environ = BASE_ENVIRON.copy()
    environ["REQUEST_METHOD"] = scope["method"]
    environ["PATH_INFO"] = path if path.isascii() else path.encode().decode("latin-1")
    environ["QUERY_STRING"] = scope["query_string"].decode("latin-1")
    environ["REMOTE_ADDR"] = client[0] if client else ""
    environ["SERVER_NAME"], port = scope["server"]
    environ["SERVER_PORT"] = str(port)
    environ["SERVER_PROTOCOL"] = "HTTP/" + scope["http_version"]
    environ["wsgi.input"] = BytesIO()
    for name, value in scope["headers"]:
        environ[COMMON_ENVIRON_KEYS.get(name) or make_environ_key(name)] = value.decode("latin-1")
    return environ


def make_environ_key(header_name: bytes) -> str:
    """Return the WSGI key of `header_name`, with `_` doubled so it cannot collide with `-`."""
    key = header_name.decode("latin-1").upper().replace("_", "__").replace("-", "_")
    return key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else "HTTP_" + key


COMMON_ENVIRON_KEYS = {
    name: make_environ_key(name)
    for name in (
        *(b"accept", b"accept-encoding", b"authorization", b"connection", b"content-length"),
        *(b"content-type", b"host", b"user-agent", b"x-forwarded-for", b"x-request-id"),
    )
}
