"""JSON responses."""

from collections.abc import Iterable
from wsgiref.types import WSGIEnvironment

import msgspec
from flask import Response
from werkzeug.datastructures import Headers


class LeanHeaders(Headers):
    """Headers whose `in` does not raise and catch an HTTP exception while they are empty."""

    def __contains__(self, key: str) -> bool:
        return len(self) > 0 and super().__contains__(key)


class JSONResponse(Response):
    """A response whose body is `content`, encoded by msgspec.

    `headers` and the content headers bypass Werkzeug's per-header validation and copying, which
    would take a fifth of a small request's time. They appear only in `get_wsgi_response`.
    """

    default_mimetype = None

    def __init__(
        self,
        content: object,
        status: int = 200,
        headers: Iterable[tuple[str, str]] = (),
        content_type: str = "application/json",
    ) -> None:
        body = msgspec.json.encode(content)
        super().__init__([body], status, LeanHeaders())
        self._body = body
        self._fixed_headers = [
            ("Content-Type", content_type),
            ("Content-Length", str(len(body))),
            *headers,
        ]

    def get_wsgi_response(
        self, environ: WSGIEnvironment
    ) -> tuple[Iterable[bytes], str, list[tuple[str, str]]]:
        chunks = [] if environ["REQUEST_METHOD"] == "HEAD" else [self._body]
        return chunks, self.status, [*self._fixed_headers, *self.headers]
