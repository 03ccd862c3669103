"""Converts an HTTP request's body or query string to a request struct, within the limits."""

from codecs import BOM_UTF8
from typing import Any
from urllib.parse import parse_qs
from wsgiref.types import WSGIEnvironment

import msgspec
from werkzeug.exceptions import BadRequest, UnsupportedMediaType
from werkzeug.wsgi import get_input_stream

from ngramd.api.schemas import RequestSchema, create_schema, parse_query_value
from ngramd.api.string_limits import check_string_limits
from ngramd.decoding.ctc.emissions import NPY_MAGIC, parse_npy
from ngramd.decoding.ctc.label_files import parse_label_text
from ngramd.errors import DataError, InputError
from ngramd.jit import kernel
from ngramd.schema.ctc import DecodeCtcRequest
from ngramd.schema.limits import Limits
from ngramd.schema.requests import Request

MAX_SCHEMA_DEPTH = 16  # no valid request is nested more deeply
NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{},'))
QUOTE, COMMA, BACKSLASH = b'",\\'
OPENING_BRACKETS = tuple(b"[{")
QUERY_MESSAGE = "A POST takes its fields in the JSON body; move the query string there."
NPY_QUERY_MESSAGE = (
    "The body is not a .npy file. Write it with numpy.save, or send all fields as JSON without a "
    "query string."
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
            request = self._schema.load(parse_query(query, self._schema))
        else:
            body = read_body(environ, self._limits)
            input_bytes = len(body)
            if self._accepts_npy and body.startswith(NPY_MAGIC):
                request = load_npy_request(body, parse_query(query, self._schema), self._schema)
            elif query:
                raise InputError(NPY_QUERY_MESSAGE if self._accepts_npy else QUERY_MESSAGE)
            else:
                request = self._load_json(body)
                is_ascii = body.isascii() and (BACKSLASH not in body or b"\\u" not in body)
        request.check_limits(self._limits)
        check_string_limits(request, self._limits, is_ascii)
        return request, input_bytes

    def _load_json(self, body: bytes) -> Request:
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
        request: Request = self._schema.load(parse_json(body))
        return request


def load_npy_request(body: bytes, fields: dict[str, Any], schema: RequestSchema) -> Request:
    """Return the CTC request whose `log_probs` is the .npy file `body`, with the other `fields`."""
    if "log_probs" in fields:
        raise InputError("log_probs is the body. Remove it from the query string.", "log_probs")
    if len(fields.get("labels", ())) == 1:  # a file's text, rather than one parameter per label
        try:
            fields["labels"] = parse_label_text(fields["labels"][0], "labels")
        except DataError as error:
            raise InputError(str(error), "labels") from None
    request: DecodeCtcRequest = schema.load(fields | {"log_probs": []})
    return request.attach_array(parse_npy(body))


def parse_query(query: str, schema: RequestSchema) -> dict[str, object]:
    # Werkzeug's `args` would leave invalid escapes in the text, to be scored as words.
    try:
        decoded = query.encode("latin-1").decode()  # WSGI has one character per byte
        parameters = parse_qs(decoded, keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise BadRequest("The query string is not percent-encoded UTF-8.") from None
    return {
        name: parse_query_value(schema.fields.get(name), values)
        for name, values in parameters.items()
    }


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


def parse_json(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequest(
            f"The body is not readable JSON: {error}. It must be UTF-8, with no NaN, Infinity, "
            "numbers beyond a double or lone surrogates."
        ) from None


def check_structure(body: bytes, limits: Limits) -> None:
    """Raise a LimitError if the JSON `body` exceeds the depth or value count in `limits`.

    This precedes parsing, since a parsed body can take 50 times its size in memory.
    """
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in body else body
    value_count, depth = _measure_structure(unescaped.translate(None, NON_STRUCTURAL_BYTES))
    limits.check_limit("max_json_depth", depth, "The depth of nesting")
    limits.check_limit("max_json_values", value_count, "The number of JSON values")


@kernel
def _measure_structure(punctuation: bytes) -> tuple[int, int]:
    """Return the value count and maximum depth of the JSON whose structure is `punctuation`.

    Each value except the outermost follows a comma or an opening bracket.
    """
    value_count, depth, max_depth, in_string = 1, 0, 0, False
    for character in punctuation:
        if character == QUOTE:
            in_string = not in_string
        elif not in_string:
            depth_change = 0 if character == COMMA else 1 if character in OPENING_BRACKETS else -1
            value_count += depth_change >= 0
            depth += depth_change
            max_depth = max(max_depth, depth)
    return value_count, max_depth
