"""The server's side of WSGI: a request's environment, and the call of the application."""

import sys
from collections.abc import Iterable
from io import BytesIO
from typing import Any
from wsgiref.types import WSGIApplication, WSGIEnvironment

from ngramd.api.scheduling import CAN_DEFER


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


def build_connection_environ(
    server: tuple[str, int | None] | None, client: tuple[str, int] | None
) -> WSGIEnvironment:
    """Return the entries that the requests of one connection from `client` to `server` share."""
    server_name, server_port = server or ("", 0)
    return {
        "REMOTE_ADDR": client[0] if client else "",
        "SERVER_NAME": server_name,
        "SERVER_PORT": str(server_port),
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input": BytesIO(),  # for a request whose body is not read
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
        CAN_DEFER: True,
    }


def build_environ(scope: dict[str, Any]) -> WSGIEnvironment:
    """Return the WSGI environment for the ASGI `scope`, with an empty input stream.

    The scope's state is this request's copy of `build_connection_environ`, and is extended.
    """
    environ: WSGIEnvironment = scope["state"]
    path = scope["path"]
    environ["REQUEST_METHOD"] = scope["method"]
    environ["PATH_INFO"] = path if path.isascii() else path.encode().decode("latin-1")
    environ["QUERY_STRING"] = scope["query_string"].decode("latin-1")
    environ["SERVER_PROTOCOL"] = "HTTP/" + scope["http_version"]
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
