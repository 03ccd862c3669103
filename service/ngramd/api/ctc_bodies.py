"""The bodies of /v1/decode/ctc in which `log_probs` is a .npy file: that file alone, or a form."""

from codecs import BOM_UTF8
from typing import Any

from ngramd.api.json_input import check_structure, parse_json
from ngramd.api.multipart import split_parts
from ngramd.api.schemas import create_schema
from ngramd.decoding.ctc.emissions import NPY_MAGIC, parse_npy
from ngramd.decoding.ctc.label_files import parse_label_text
from ngramd.errors import DataError, InputError
from ngramd.schema.ctc import DecodeCtcRequest
from ngramd.schema.limits import Limits

OPTIONS_PART = "options"
NPY_PART_MESSAGE = (
    "log_probs must be one part with the contents of a .npy file, as numpy.save writes it. With "
    "curl, pass -F log_probs=@FILE.npy."
)
OPTIONS_MESSAGE = "options must be one part with a JSON object, such as json.dumps returns."
ONE_LABEL_MESSAGE = (
    "labels is a single word, but must have one label per column. Send the contents of a label "
    "file, not its name: with curl, pass -F labels=@FILE or --url-query labels@FILE."
)
MAX_NAME_LENGTH = 100  # in a message


def load_npy_request(
    npy: bytes, parameters: dict[str, list[str]], options: dict[str, Any]
) -> DecodeCtcRequest:
    """Return the request whose `log_probs` is the file `npy`.

    Its other fields are the texts in `parameters` and the JSON values in `options`.
    """
    schema = create_schema(DecodeCtcRequest)
    fields = schema.parse_parameters(parameters)
    if len(parameters.get("labels", ())) == 1:  # a file's text, rather than one parameter per label
        fields["labels"] = _parse_labels(parameters["labels"][0])
    request: DecodeCtcRequest = schema.load(_merge_fields(fields, options, {"log_probs": []}))
    return request.attach_array(parse_npy(npy))


def load_multipart_request(
    body: bytes, boundary: bytes, query: dict[str, list[str]], limits: Limits
) -> DecodeCtcRequest:
    """Return the request of the form `body` with `boundary`, and of the parameters in `query`."""
    parts = split_parts(body, boundary)
    npy, *others = parts.pop("log_probs", [b""])
    if others or not npy.startswith(NPY_MAGIC):
        raise InputError(NPY_PART_MESSAGE, "log_probs")
    options = _parse_options(parts.pop(OPTIONS_PART, [b"{}"]), limits)
    parameters = {name: _decode_parts(name, contents) for name, contents in parts.items()}
    _check_value_count([text for texts in parameters.values() for text in texts], limits)
    return load_npy_request(npy, _merge_fields(query, parameters), options)


def _parse_options(contents: list[bytes], limits: Limits) -> dict[str, Any]:
    """Return the object in `contents`, which are those of the parts called `options`."""
    data = contents[0].removeprefix(BOM_UTF8)
    if len(contents) > 1 or not data.lstrip().startswith(b"{"):
        raise InputError(OPTIONS_MESSAGE, OPTIONS_PART)
    check_structure(data, limits)
    options: dict[str, Any] = parse_json(data, f"The part {OPTIONS_PART}")
    return options


def _decode_parts(name: str, contents: list[bytes]) -> list[str]:
    """Return the text of each of `contents`, which are those of the parts called `name`."""
    encoding = "utf-8-sig" if len(contents) == 1 else "utf-8"  # an item of a list is no file
    try:
        return [content.decode(encoding) for content in contents]
    except UnicodeDecodeError as error:
        name = name[:MAX_NAME_LENGTH]
        message = (
            f"The part {name} is not UTF-8 text (byte {error.start}). Only log_probs is binary."
        )
        raise InputError(message, name) from None


def _check_value_count(texts: list[str], limits: Limits) -> None:
    """Raise a LimitError if `texts`, as JSON or as lines, can exceed the value count in `limits`.

    This precedes parsing, since a parsed text can take 50 times its size in memory.
    """
    joined = "".join(texts)
    value_count = max(sum(map(joined.count, ",[{")), joined.count("\n"))
    limits.check_limit("max_json_values", value_count, "The number of values in the parts")


def _parse_labels(text: str) -> Any:
    try:
        labels = parse_label_text(text, "labels")
    except DataError as error:
        raise InputError(str(error), "labels") from None
    if labels == [text.strip()]:
        raise InputError(ONE_LABEL_MESSAGE, "labels")
    return labels


def _merge_fields(*sources: dict[str, Any]) -> dict[str, Any]:
    """Return the union of `sources`. Raise an InputError if two have the same field."""
    fields: dict[str, Any] = {}
    for source in sources:
        if duplicates := fields.keys() & source.keys():
            name = min(duplicates)[:MAX_NAME_LENGTH]
            raise InputError(f"{name} is in the request twice. Remove one of its values.", name)
        fields |= source
    return fields
