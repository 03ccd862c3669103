"""Reading a request's body from an ASGI server."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeAlias

from werkzeug.exceptions import RequestTimeout

Message: TypeAlias = dict[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]

BODY_RECEIVED = "ngramd.body_received"  # a flag that `HttpProtocol` adds to the ASGI scope


class RequestBodyReader:
    """A reader of one request body from `receive`, with a total timeout of `timeout_s`."""

    def __init__(
        self, scope: Message, receive: Receive, timeout_s: float, started_at: float
    ) -> None:
        self.is_finished = False
        self._scope, self.receive, self._timeout_s = scope, receive, timeout_s
        self._deadline = started_at + timeout_s  # of `time.perf_counter`

    async def read_chunk(self) -> bytes:
        """Return the next chunk. Raise `ConnectionError` if the client has disconnected."""
        if BODY_RECEIVED in self._scope:  # no timer is needed
            message = await self.receive()
        else:
            try:
                async with asyncio.timeout(self._deadline - time.perf_counter()):
                    message = await self.receive()
            except TimeoutError:
                raise RequestTimeout(
                    f"The body did not arrive within {self._timeout_s:g} s (body_timeout_s)."
                ) from None
        chunk = get_chunk(message)
        self.is_finished = not message["more_body"]
        return chunk

    async def discard_remainder(self) -> None:
        """Consume the unread body. Closing before that would reset the connection."""
        with suppress(RequestTimeout, ConnectionError):
            while not self.is_finished:
                await self.read_chunk()


def get_chunk(message: Message) -> bytes:
    """Return the body bytes in `message`, or raise ConnectionError if it is a disconnection."""
    if message["type"] != "http.request":
        raise ConnectionError
    chunk: bytes = message["body"]
    return chunk


async def wait_for_disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
