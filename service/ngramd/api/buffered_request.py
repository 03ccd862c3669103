"""A Flask request whose body both a hook and an operation's view can read.

The view reads `wsgi.input`, and a hook reads `flask.request`. Without a buffer, the first of them
would consume the body.
"""

from io import BytesIO
from typing import IO

import flask
from werkzeug.utils import cached_property
from werkzeug.wsgi import get_input_stream

from ngramd.api.endpoints import ENDPOINTS

_OPERATION_PATHS = frozenset(endpoint.path for endpoint in ENDPOINTS)


def create_request_class(max_body_bytes: int) -> type[flask.Request]:
    """Return a request class that buffers an operation's body of up to `max_body_bytes`."""

    class BufferedRequest(flask.Request):
        @cached_property
        def stream(self) -> IO[bytes]:
            size = self.content_length
            if self.path not in _OPERATION_PATHS or (size or 0) > max_body_bytes:
                return super().stream
            # One byte past the limit lets the view reject a chunked body that exceeds it.
            body = get_input_stream(self.environ).read(max_body_bytes + 1 if size is None else -1)
            self.environ["wsgi.input"] = BytesIO(body)
            return BytesIO(body)

    return BufferedRequest
