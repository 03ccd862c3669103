"""Converts an HTTP request's body or query string to a request struct, within the limits."""

from codecs import BOM_UTF8
from typing import Any
from urllib.parse import parse_qs

import msgspec
import werkzeug
from werkzeug.exceptions import BadRequest, UnsupportedMediaType
from werkzeug.wsgi import get_content_length

from ngramd.api.schemas import RequestSchema, parse_query_value
from ngramd.decoding.ctc.emissions import NPY_MAGIC, parse_npy
from ngramd.decoding.ctc.label_files import parse_label_text
from ngramd.errors import DataError, InputError
from ngramd.jit import kernel
from ngramd.schema.ctc import DecodeCtcRequest
from ngramd.schema.limits import Limits
from ngramd.schema.requests import Request

MAX_SCHEMA_DEPTH = 16  # no valid request is nested more deeply
NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{},'))
QUOTE, COMMA = b'",'
OPENING_BRACKETS = tuple(b"[{")


def load_request(
    http_request: werkzeug.Request, schema: RequestSchema, limits: Limits
) -> tuple[Request, int]:
    """Return `http_request` as validated by `schema`, and the size of its body or query."""
    query = http_request.query_string
    if http_request.method != "POST":
        return schema.load(parse_query(query, schema)), len(query)
    body = read_body(http_request, limits)
    if schema.request_type is DecodeCtcRequest and body.startswith(NPY_MAGIC):
        return load_npy_request(body, parse_query(query, schema), schema), len(body)
    if query and schema.request_type is DecodeCtcRequest:
        raise InputError(
            "The body is not a .npy file. Write it with numpy.save, or send all fields as JSON "
            "without a query string."
        )
    if query:
        raise InputError("A POST takes its fields in the JSON body; move the query string there.")
    # A valid body of this size cannot exceed the limits on structure.
    if len(body) <= limits.max_json_values and limits.max_json_depth >= MAX_SCHEMA_DEPTH:
        try:
            return schema.json_decoder.decode(body), len(body)
        except (ValueError, RecursionError):
            pass  # `schema.load` reports the errors
    return schema.load(parse_json(body, limits)), len(body)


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


def parse_query(query: bytes, schema: RequestSchema) -> dict[str, object]:
    # Werkzeug's `args` would leave invalid escapes in the text, to be scored as words.
    try:
        parameters = parse_qs(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise BadRequest("The query string is not percent-encoded UTF-8.") from None
    return {
        name: parse_query_value(schema.fields.get(name), values)
        for name, values in parameters.items()
    }


def read_body(http_request: werkzeug.Request, limits: Limits) -> bytes:
    """Return the body of `http_request`, or raise if it is compressed or exceeds `limits`."""
    if http_request.environ.get("HTTP_CONTENT_ENCODING", "").lower() not in ("", "identity"):
        raise UnsupportedMediaType("Content-Encoding is not supported. Send the body uncompressed.")
    # Flask's MAX_CONTENT_LENGTH would truncate a chunked body instead of rejecting it.
    declared_size = get_content_length(http_request.environ)
    if declared_size is None:
        body = http_request.stream.read(limits.max_body_bytes + 1)
    elif declared_size <= limits.max_body_bytes:
        body = http_request.input_stream.read(declared_size)
    else:
        body = b""
    limits.check_limit(
        "max_body_bytes", declared_size or len(body), "The size of the body in bytes"
    )
    return body


def parse_json(body: bytes, limits: Limits) -> Any:
    check_structure(body, limits)
    try:
        return msgspec.json.decode(body.removeprefix(BOM_UTF8))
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
