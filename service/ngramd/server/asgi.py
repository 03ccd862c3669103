"""Runs the WSGI application under an ASGI server.

The event loop holds idle and slow connections at almost no cost. A cheap request runs on the loop
itself, which avoids a thread switch and contention for the GIL. An expensive one runs on a thread,
so that probes and cheap requests do not wait for it. `api/scheduling.py` defines which is which.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from typing import Any, TypeAlias
from wsgiref.types import WSGIApplication, WSGIEnvironment

from werkzeug import exceptions
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from ngramd.api.auth import make_key_validator
from ngramd.api.dispatch import PENDING_ERROR
from ngramd.api.errors import build_problem_response
from ngramd.api.scheduling import MAX_EVENT_LOOP_COST, estimate_parsing_cost
from ngramd.common.cancellation import CancellationToken
from ngramd.server.access_log import OTHER, RequestRecorder
from ngramd.server.request_body import (
    BODY_RECEIVED,
    Message,
    Receive,
    RequestBodyReader,
    get_chunk,
    wait_for_disconnection,
)
from ngramd.server.settings import Settings
from ngramd.server.warm_up import KernelLoader
from ngramd.server.wsgi import WsgiCall, build_environ

Send: TypeAlias = Callable[[Message], Awaitable[None]]

# A flag that `HttpProtocol` adds to the ASGI scope.
HTTP_1_0_KEEP_ALIVE = "ngramd.http_1_0_keep_alive"

# A body of up to this size does not count towards `max_waiting_bytes`.
SMALL_BODY_BYTES = 2**13
# Nor does such a response. The transport buffers 64 KiB before it makes a sender wait.
SMALL_RESPONSE_BYTES = 2**15
KERNEL_POLL_INTERVAL_S = 0.25
CLIENT_CLOSED_REQUEST = 499  # nginx's status, for the log and the metrics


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
        call = WsgiCall(self._app, environ)
        reader = None
        try:
            if is_small_and_received(scope, environ) and not self._start_up_executor:
                environ["wsgi.input"] = BytesIO(get_chunk(await receive()))
                call.start_call()
                if call.status:
                    call.finish_call()
                else:
                    await self._finish_on_thread(call, receive)
            else:
                reader = RequestBodyReader(scope, receive, self.settings.body_timeout_s, started_at)
                await self._read_body_and_call(call, environ, reader, BODY_RECEIVED in scope)
        except HTTPException as error:
            # The application formats the error and adds the CORS headers. The environment is a
            # copy, because a cancelled thread may still use the original.
            environ = environ | {PENDING_ERROR: error.with_traceback(None)}
            call = WsgiCall(self._app, environ).finish_call()
        except ConnectionError:
            self._recorder.record_request(environ, CLIENT_CLOSED_REQUEST, started_at)
            return
        self._recorder.record_request(environ, call.status, started_at)

        headers = [(name.encode(), value.encode("latin-1")) for name, value in call.headers]
        headers.append((b"x-request-id", request_id.encode()))
        unfinished_reader = reader if reader and not reader.is_finished else None
        if unfinished_reader:
            headers.append((b"connection", b"close"))
        elif scope.get(HTTP_1_0_KEEP_ALIVE):
            headers.append((b"connection", b"keep-alive"))
        await send({"type": "http.response.start", "status": call.status, "headers": headers})
        if unfinished_reader or len(call.body) > SMALL_RESPONSE_BYTES:
            await self._send_response_and_drain_body(call.body, unfinished_reader, send)
        else:
            await send({"type": "http.response.body", "body": call.body})

    def format_rejection(self, error: HTTPException, client_host: str) -> bytes:
        """Record an unparsable request from `client_host`; return the HTTP bytes for `error`."""
        environ = {"PATH_INFO": OTHER, "REQUEST_METHOD": OTHER, "REMOTE_ADDR": client_host}
        response = build_problem_response(error)
        status, headers = response.status, response.headers.to_wsgi_list()
        headers.append(("X-Request-ID", self._recorder.assign_request_id(environ)))
        self._recorder.record_request(environ, int(status[:3]), time.perf_counter())
        lines = [f"HTTP/1.1 {status}", *map(": ".join, headers), "Connection: close", "", ""]
        return "\r\n".join(lines).encode() + response.get_data()

    async def _read_body_and_call(
        self,
        call: WsgiCall,
        environ: WSGIEnvironment,
        reader: RequestBodyReader,
        is_body_received: bool,
    ) -> None:
        """Read the body from `reader` into `environ`, and finish `call`.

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
        body = BytesIO()
        body_bytes = reserved_bytes = 0
        try:
            while should_read_body and not reader.is_finished and body_bytes <= max_bytes:
                body_bytes += body.write(await reader.read_chunk())
                if SMALL_BODY_BYTES < body_bytes <= max_bytes:
                    self._reserve_buffer_bytes(body_bytes - reserved_bytes)
                    reserved_bytes = body_bytes
            environ["wsgi.input"] = BytesIO(body.getvalue())  # a full read then copies nothing
            cost = estimate_parsing_cost(environ, body_bytes)
            if cost <= MAX_EVENT_LOOP_COST or not reader.is_finished:
                if self._start_up_executor:
                    await self._start_call_during_start_up(call, environ["PATH_INFO"])
                else:
                    call.start_call()
            if call.status:
                call.finish_call()
            else:
                await self._finish_on_thread(call, reader.receive)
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

    async def _finish_on_thread(self, call: WsgiCall, receive: Receive) -> None:
        """Finish `call` on a thread, or raise 503 if overloaded or timed out.

        Raise ConnectionError if `receive` reports a disconnection. An unfinished `call` is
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
        disconnection: asyncio.Future[Any] = asyncio.create_task(wait_for_disconnection(receive))
        self._offloaded_count += 1
        try:
            await self._wait_for_first(result, disconnection)
            if result.done():
                result.result()  # raises what the call raised
                return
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
        self, body: bytes, reader: RequestBodyReader | None, send: Send
    ) -> None:
        """Send `body` through `send`, discard the rest of `reader`, then end the response."""
        self._buffered_bytes += len(body)
        try:
            await send({"type": "http.response.body", "body": body, "more_body": True})
            if reader:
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


def is_small_and_received(scope: Message, environ: WSGIEnvironment) -> bool:
    """Return whether the request's body needs no timeout, no reserved memory and no thread."""
    return (
        BODY_RECEIVED in scope
        and "HTTP_TRANSFER_ENCODING" not in environ
        and int(environ.get("CONTENT_LENGTH", 0)) <= SMALL_BODY_BYTES
    )
