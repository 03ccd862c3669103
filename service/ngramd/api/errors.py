"""Converting exceptions to RFC 9457 problem documents."""

import logging
import traceback
from collections.abc import Iterable, Iterator
from itertools import islice

from flask import Response
from marshmallow import ValidationError
from marshmallow.exceptions import SCHEMA
from msgspec import Struct
from werkzeug.exceptions import HTTPException, NotFound

from ngramd.api.responses import build_json_response
from ngramd.api.schemas import MAX_ERROR_COUNT
from ngramd.common.cancellation import OperationCancelledError
from ngramd.errors import InputError, LimitError

CONTENT_TYPE = "application/problem+json"
MAX_QUOTED_LENGTH = 200  # characters of a field's name, or of a message that quotes one
TITLES = {
    413: "Content Too Large",
    422: "Unprocessable Content",
    500: "Internal Server Error",
    503: "Service Unavailable",
}

log = logging.getLogger(__name__)


class Problem(Struct):
    """An error response. `errors` has the first 20 validation messages, by field."""

    status: int
    title: str
    detail: str
    errors: dict[str, list[str]] = {}


def build_problem_response(error: Exception) -> Response:
    """Return the problem document for `error`, with the headers that its status requires."""
    problem = build_problem(error)
    headers: Iterable[tuple[str, str]] = ()
    if isinstance(error, HTTPException):  # Allow, Retry-After or WWW-Authenticate
        headers = (header for header in error.get_headers() if header[0] != "Content-Type")
    return build_json_response(problem, problem.status, headers, CONTENT_TYPE)


def build_problem(error: Exception) -> Problem:
    if isinstance(error, NotFound) and error.description == NotFound.description:
        return Problem(404, error.name, "No such path. The reference at /docs lists them all.")
    if isinstance(error, HTTPException):
        return Problem(error.code or 500, error.name, error.description or error.name)
    if isinstance(error, OperationCancelledError):  # the server discards this response
        return Problem(503, TITLES[503], "The request was cancelled.")
    if isinstance(error, InputError):
        status = 413 if isinstance(error, LimitError) else 422
        errors = {error.field: [str(error)]} if error.field else {}
        return Problem(status, TITLES[status], str(error), errors)
    if isinstance(error, ValidationError):
        errors = {}
        for field, message in islice(iter_field_errors(error), MAX_ERROR_COUNT):
            errors.setdefault(field, []).append(message)
        detail = " ".join(f"{field}: {messages[0]}" for field, messages in errors.items())
        return Problem(422, TITLES[422], detail, errors)
    log.error("Unexpected %s", describe_failure(error))
    return Problem(500, TITLES[500], "The server failed. Its log has the traceback.")


def describe_failure(error: BaseException) -> str:
    """Return the type and traceback of `error`, without its message, which may quote user text."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


def iter_field_errors(error: ValidationError) -> Iterator[tuple[str, str]]:
    for field, messages in error.messages_dict.items():
        for message in messages:
            name = "body" if field == SCHEMA else field[:MAX_QUOTED_LENGTH]
            yield name, message[:MAX_QUOTED_LENGTH]
