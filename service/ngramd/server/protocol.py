"""The connection-level timeouts, size limits and error format that uvicorn has no setting for.

uvicorn accepts a custom protocol class but does not document the members of its own, so
pyproject.toml pins its minor version, and a test checks that each member used here exists.
"""

import asyncio
import math
import sys
import time
from typing import Any

from httptools import (
    HttpParserError,
    HttpParserInvalidURLError,
    HttpParserUpgrade,
    HttpRequestParser,
)
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from werkzeug.exceptions import (
    BadRequest,
    HTTPException,
    RequestHeaderFieldsTooLarge,
    RequestURITooLarge,
)

from ngramd.server.asgi import HTTP_1_0_KEEP_ALIVE, SMALL_RESPONSE_BYTES, WsgiAdapter
from ngramd.server.request_body import BODY_RECEIVED
from ngramd.server.wsgi import build_connection_environ

MAX_URL_BYTES = 2**16 - 1  # the limit of httptools.parse_url
MAX_HEADER_BYTES = 8190
MAX_HEADER_COUNT = 100
MAX_UNPARSED_BYTES = 2**17


class BufferedWriter:
    """A `transport` wrapper that writes small responses in the next iteration of `loop`.

    uvicorn writes a response's head and body separately, which costs a second system call and a
    second packet. A write also evicts the CPU's caches, so the ready requests are computed first.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._chunks: list[bytes] = []
        self.is_closing, self.abort = transport.is_closing, transport.abort

    def write(self, data: bytes) -> None:
        if not self._chunks:
            self._loop.call_soon(self.flush)
        self._chunks.append(data)
        if len(data) > SMALL_RESPONSE_BYTES:  # the transport's flow control must apply to it
            self.flush()

    def flush(self) -> None:
        chunks, self._chunks = self._chunks, []
        if not self._transport.is_closing():
            self._transport.writelines(chunks)

    def close(self) -> None:
        self.flush()
        self._transport.close()


class HttpProtocol(HttpToolsProtocol):
    """The HTTP protocol of one connection. The worker calls `enforce_timeouts` periodically."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._adapter: WsgiAdapter = self.config.app  # type: ignore[assignment]
        self._settings = self._adapter.settings
        self.app_state = build_connection_environ(self.server, self.client)  # copied to each scope
        self._keepalive_deadline = math.inf
        self._read_deadline = time.monotonic() + self._settings.header_timeout_s
        self._write_deadline = math.inf
        self.transport = BufferedWriter(transport, self.loop)  # type: ignore[assignment]
        self._open_request_count = 0
        self._unparsed_bytes = 0  # received since the last complete header block or body chunk
        self._upgrade_offset: int | None = None  # the end of the head that stopped the parser

    def enforce_timeouts(self, now: float) -> None:
        """End the connection if `now` is past one of its deadlines."""
        if self._open_request_count:
            if now > self._write_deadline:
                self.transport.abort()
        elif now > self._read_deadline:
            self.transport.abort()
        elif now > self._keepalive_deadline and self.scope is self.cycle.scope:
            self.transport.close()  # a request that has started would have replaced the scope

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        self._unparsed_bytes += len(data)
        super().data_received(data)
        if self._upgrade_offset is not None:
            self._parse_without_upgrades(memoryview(data))
        if self._unparsed_bytes > MAX_UNPARSED_BYTES and not self.transport.is_closing():
            self.send_400_response("")

    def eof_received(self) -> bool:  # type: ignore[override]
        """Close the connection after the tasks that are ready, of which one may have a response."""
        self.loop.call_soon(self.transport.close)
        return True

    def on_headers_complete(self) -> None:
        if self._unparsed_bytes > MAX_HEADER_BYTES and self._has_oversized_headers():
            raise HttpParserError  # uvicorn then calls `send_400_response`
        super().on_headers_complete()
        if self.parser.should_upgrade() and self._should_upgrade():
            return
        self.headers = []  # trailers are appended here, and not to the scope's headers
        self._unparsed_bytes = 0
        self._open_request_count += 1
        scope: Any = self.scope
        if scope["http_version"] == "1.0" and self.parser.should_keep_alive():
            scope[HTTP_1_0_KEEP_ALIVE] = self.cycle.keep_alive = time.monotonic() < self.deadline

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        scope: Any = self.scope
        scope[BODY_RECEIVED] = True
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._open_request_count -= 1
        self._keepalive_deadline = time.monotonic() + self._settings.keepalive_s
        self._read_deadline = self._keepalive_deadline + self._settings.header_timeout_s
        if self._open_request_count:
            super().on_response_complete()  # which starts the next pipelined request
            if self._open_request_count > 1:  # or else their queue has no bound
                self.flow.pause_reading()
        elif not self.transport.is_closing():
            self.flow.resume_reading()  # as uvicorn does, without its timer for each request

    def pause_writing(self) -> None:
        self._write_deadline = time.monotonic() + self._settings.body_timeout_s
        super().pause_writing()

    def resume_writing(self) -> None:
        self._write_deadline = math.inf
        super().resume_writing()

    def shutdown(self) -> None:
        """Close the connection, or allow it up to 1 s for its first request if it has sent none."""
        if self.cycle is None:
            self._read_deadline = min(self._read_deadline, time.monotonic() + 1)
        else:
            super().shutdown()

    def send_400_response(self, msg: str) -> None:
        """Send a 400, 414 or 431 problem document and close the connection. `msg` is ignored."""
        client_host = self.client[0] if self.client else ""
        self.transport.write(self._adapter.format_rejection(self._diagnose_error(), client_host))
        self.transport.close()

    def _should_upgrade(self) -> bool:
        """Return true for any upgrade offer, so that uvicorn calls `handle_websocket_upgrade`."""
        return self.parser.get_method() != b"CONNECT"

    def handle_websocket_upgrade(self) -> None:
        """Record where the parser stopped. No upgrade is accepted."""
        upgrade = sys.exception()
        assert isinstance(upgrade, HttpParserUpgrade)
        self._upgrade_offset = upgrade.args[0]

    def _parse_without_upgrades(self, data: memoryview) -> None:
        """Parse each request of `data` that has an Upgrade header again, without that header.

        httptools skips the body of such a request, which Java's HttpClient and `curl --http2` send.
        """
        while self._upgrade_offset is not None:
            data = data[self._upgrade_offset :]
            self._upgrade_offset = None
            version = self.parser.get_http_version().encode()
            lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
            lines += [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
            self.parser = HttpRequestParser(self)  # the old one may be past `Connection: close`
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as in uvicorn
            super().data_received(b"\r\n".join([*lines, b"", b""]))
            if not self.transport.is_closing():
                super().data_received(data)

    def _has_oversized_headers(self) -> bool:
        return len(self.headers) > MAX_HEADER_COUNT or any(
            len(name) + len(value) > MAX_HEADER_BYTES for name, value in self.headers
        )

    def _diagnose_error(self) -> HTTPException:
        if isinstance(sys.exception(), HttpParserInvalidURLError):
            return BadRequest(
                "The URL is invalid. Percent-encode spaces and non-ASCII characters as UTF-8, "
                "for example with curl's --data-urlencode."
            )
        if self.headers is not None:  # a request has started
            if len(self.url) > MAX_URL_BYTES:
                return RequestURITooLarge("The URL is too long. Send the fields in a POST body.")
            if self._unparsed_bytes > MAX_UNPARSED_BYTES or self._has_oversized_headers():
                return RequestHeaderFieldsTooLarge("The headers are too long, or too many.")
        return BadRequest("The request is not valid HTTP/1.1.")
