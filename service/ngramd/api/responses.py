"""JSON responses."""

from collections.abc import Iterable

import msgspec
from flask import Response


class Reply(msgspec.Struct, gc=False):
    """A response with status 200, in the form that WSGI takes."""

    body: bytes
    headers: list[tuple[str, str]]

    def build_response(self) -> Response:
        return Response(self.body, headers=self.headers)


def build_json_response(
    content: object,
    status: int = 200,
    headers: Iterable[tuple[str, str]] = (),
    content_type: str = "application/json",
) -> Response:
    """Return a response whose body is `content`, encoded by msgspec."""
    return Response(msgspec.json.encode(content), status, list(headers), content_type=content_type)
