"""Splitting a multipart/form-data body into its parts."""

from collections.abc import Iterator
from io import BytesIO
from wsgiref.types import WSGIEnvironment

from werkzeug.exceptions import BadRequest, RequestEntityTooLarge
from werkzeug.http import parse_options_header
from werkzeug.sansio import multipart

from ngramd.common.cancellation import check_cancellation
from ngramd.errors import LimitError
from ngramd.schema.ctc import MAX_LABELS

MULTIPART = "multipart/form-data"
MAX_PART_COUNT = MAX_LABELS + 1000  # a client may send each label as a part
MAX_BOUNDARY_LENGTH = 70  # RFC 2046
CHUNK_BYTES = 2**16


def find_boundary(environ: WSGIEnvironment, body: bytes) -> bytes | None:
    """Return the boundary that the request `environ` declares, or None unless `body` has it."""
    media_type, parameters = parse_options_header(environ.get("CONTENT_TYPE"))
    boundary = parameters.get("boundary", "").encode()
    is_declared = media_type.lower() == MULTIPART and 0 < len(boundary) <= MAX_BOUNDARY_LENGTH
    return boundary if is_declared and b"--" + boundary in body else None


def split_parts(body: bytes, boundary: bytes) -> dict[str, list[bytes]]:
    """Return the contents of the parts of `body` by name, whether or not they are files.

    Werkzeug's `request.form` would replace invalid UTF-8, and `request.files` would write to disk.
    """
    if body.count(b"--" + boundary) > MAX_PART_COUNT + 1:
        raise LimitError(f"The body has over {MAX_PART_COUNT:,} parts. Send a list as JSON.")
    contents: dict[str, list[BytesIO]] = {}
    try:
        for event in _iter_events(body, boundary):
            if isinstance(event, multipart.Field | multipart.File):
                if not event.name:
                    raise ValueError("A part has no name")
                content = BytesIO()
                contents.setdefault(event.name, []).append(content)
            elif isinstance(event, multipart.Data):
                content.write(event.data)
    except (ValueError, RequestEntityTooLarge) as error:
        reason = error if isinstance(error, ValueError) else "A part's headers are too long"
        raise BadRequest(
            f"The body is not valid {MULTIPART} ({reason!s:.100}). Each part needs a name in its "
            "Content-Disposition, and the body must end with the closing boundary."
        ) from None
    return {name: [part.getvalue() for part in parts] for name, parts in contents.items()}


def _iter_events(body: bytes, boundary: bytes) -> Iterator[multipart.Event]:
    """Yield Werkzeug's events for `body`. It searches small chunks much faster than one buffer."""
    decoder = multipart.MultipartDecoder(boundary, max_form_memory_size=2 * CHUNK_BYTES)
    # Werkzeug 3.1 appends a CR to the last part if a chunk ends between the two closing hyphens,
    # so it is the first chunk that is short.
    for end in reversed(range(len(body), 0, -CHUNK_BYTES)):
        check_cancellation()
        decoder.receive_data(body[max(end - CHUNK_BYTES, 0) : end])
        while not isinstance(event := decoder.next_event(), multipart.NeedData):
            yield event
    decoder.receive_data(None)
    if not isinstance(decoder.next_event(), multipart.Epilogue):
        raise ValueError("The last part is incomplete")
