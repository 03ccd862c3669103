"""Converts an HTTP request's body or query string to a request struct, within the limits."""

from codecs import BOM_UTF8
from urllib.parse import parse_qs
from wsgiref.types import WSGIEnvironment

import msgspec
from werkzeug.exceptions import BadRequest, UnsupportedMediaType
from werkzeug.wsgi import get_input_stream

from ngramd.api.ctc_bodies import load_multipart_request, load_npy_request
from ngramd.api.json_input import check_structure, parse_json
from ngramd.api.multipart import find_boundary
from ngramd.api.schemas import create_schema
from ngramd.api.string_limits import check_string_limits
from ngramd.decoding.ctc.emissions import NPY_MAGIC
from ngramd.errors import InputError, LimitError
from ngramd.schema.batches import load_batch, skip_oversized_lists
from ngramd.schema.ctc import DecodeCtcRequest
from ngramd.schema.limits import Limits
from ngramd.schema.requests import Request

MAX_SCHEMA_DEPTH = 16  # no valid request is nested more deeply
BACKSLASH = ord("\\")
QUERY_MESSAGE = "A POST takes its fields in the JSON body; move the query string there."
NPY_QUERY_MESSAGE = (
    "The body is not a .npy file or a multipart form. Write it with numpy.save, or send all fields "
    "as JSON without a query string."
)
MULTIPART_MESSAGE = "The body is a multipart form, which only /v1/decode/ctc takes. Send JSON."
BOUNDARY_MESSAGE = (
    "The body is a multipart form, but Content-Type is not multipart/form-data with its boundary. "
    "Let the HTTP client set that header."
)


class RequestParser:
    """A parser of HTTP requests into a `request_type` that is within `limits`.

    msgspec parses and validates a JSON body in one pass. The marshmallow schema loads a query
    string, and reports the errors of a body that msgspec rejects.
    """

    def __init__(self, request_type: type[Request], limits: Limits) -> None:
        self._limits = limits
        self._decode_json = msgspec.json.Decoder(request_type).decode
        self._schema = create_schema(request_type)
        self._accepts_npy = request_type is DecodeCtcRequest
        # A valid body of this size cannot exceed the limits on structure.
        allows_any_depth = limits.max_json_depth >= MAX_SCHEMA_DEPTH
        self._max_unchecked_bytes = limits.max_json_values if allows_any_depth else 0

    def parse_request(self, environ: WSGIEnvironment) -> tuple[Request, int]:
        """Return the validated request of `environ`, and the size of its body or query."""
        query = environ.get("QUERY_STRING", "")
        is_ascii = False
        if environ["REQUEST_METHOD"] != "POST":
            input_bytes = len(query)
            request = self._schema.load(self._schema.parse_parameters(parse_query(query)))
        else:
            body = read_body(environ, self._limits)
            input_bytes = len(body)
            if self._accepts_npy and body.startswith(NPY_MAGIC):
                request = load_npy_request(body, parse_query(query), {})
            elif self._accepts_npy and (boundary := find_boundary(environ, body)):
                request = load_multipart_request(body, boundary, parse_query(query), self._limits)
            elif query:
                raise InputError(NPY_QUERY_MESSAGE if self._accepts_npy else QUERY_MESSAGE)
            else:
                request = self._load_json(body)
                is_ascii = body.isascii() and (BACKSLASH not in body or b"\\u" not in body)
        try:
            self._check_limits(request, is_ascii)
        except LimitError:
            if not skip_oversized_lists(self._check_limits, request, self._limits):
                raise
            self._check_limits(request, is_ascii)
        return request, input_bytes

    def _check_limits(self, request: Request, is_ascii: bool = False) -> None:
        request.check_limits(self._limits)
        check_string_limits(request, self._limits, is_ascii)

    def _load_json(self, body: bytes) -> Request:
        if body[:2] == b"--":
            raise BadRequest(BOUNDARY_MESSAGE if self._accepts_npy else MULTIPART_MESSAGE)
        is_structure_checked = len(body) > self._max_unchecked_bytes
        if is_structure_checked:
            check_structure(body, self._limits)
        body = body.removeprefix(BOM_UTF8)
        try:
            return self._decode_json(body)
        except (ValueError, RecursionError):
            pass  # the schema reports the errors
        if not is_structure_checked:
            check_structure(body, self._limits)
        request: Request = load_batch(self._schema.load, parse_json(body), self._limits)
        return request


def parse_query(query: str) -> dict[str, list[str]]:
    # Werkzeug's `args` would leave invalid escapes in the text, to be scored as words.
    try:
        decoded = query.encode("latin-1").decode()  # WSGI has one character per byte
        return parse_qs(decoded, keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise BadRequest("The query string is not percent-encoded UTF-8.") from None


def read_body(environ: WSGIEnvironment, limits: Limits) -> bytes:
    """Return the body of the request `environ`; raise if it is compressed or exceeds `limits`."""
    encoding = environ.get("HTTP_CONTENT_ENCODING")
    if encoding and encoding.lower() != "identity":
        raise UnsupportedMediaType("Content-Encoding is not supported. Send the body uncompressed.")
    # Flask's MAX_CONTENT_LENGTH would truncate a chunked body instead of rejecting it.
    length = environ.get("CONTENT_LENGTH", "")
    size = int(length) if length.isdecimal() and "HTTP_TRANSFER_ENCODING" not in environ else None
    body: bytes = b""
    if size is None:
        body = get_input_stream(environ).read(limits.max_body_bytes + 1)
        size = len(body)
    elif size <= limits.max_body_bytes:
        body = environ["wsgi.input"].read(size)
    limits.check_limit("max_body_bytes", size, "The size of the body in bytes")
    return body
