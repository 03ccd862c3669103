"""The marshmallow schemas that the views load, generated from the request structs."""

import re
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, ClassVar

import msgspec
from marshmallow import Schema, ValidationError, fields, post_load

from ngramd.schema.requests import Request
from ngramd.schema.validation import (
    FieldInfo,
    Violation,
    convert_value,
    describe_fields,
)

MAX_ERROR_COUNT = 20  # in one response
LEADING_INDEX = re.compile(r"""\A\[(\d+|'.*'|".*")\]""")  # of a list, or the key of a mapping


class StructField(fields.Field[Any]):
    """A field of a request struct, which msgspec validates in one call however long it is."""

    def __init__(self, info: FieldInfo) -> None:
        super().__init__(required=info.required, allow_none=info.nullable)
        self.info = info

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> Any:
        result, violations = convert_value(value, self.info.annotation)
        if messages := list(map(_format_violation, islice(violations, MAX_ERROR_COUNT))):
            raise ValidationError(messages)
        return result


class RequestSchema(Schema):
    """Loads the fields of a request into an instance of `request_type`."""

    request_type: ClassVar[type[Request]]
    error_messages: ClassVar[dict[str, str]] = {"type": "Must be a JSON object."}  # type: ignore[misc]

    def load(self, data: Any, **options: Any) -> Any:
        """Return `data` as a request struct, or raise a ValidationError with errors by field."""
        # Marshmallow takes quadratic time to report unknown fields, and few are shown.
        if isinstance(data, dict) and len(data) > len(self.fields) + MAX_ERROR_COUNT:
            unknown_names = islice(data.keys() - self.fields.keys(), MAX_ERROR_COUNT)
            data = {name: data[name] for name in (*self.fields, *unknown_names) if name in data}
        return super().load(data, **options)

    def parse_parameters(self, parameters: dict[str, list[str]]) -> dict[str, Any]:
        """Return the JSON values that the `parameters` of a query string or a form denote."""
        return {
            name: parse_query_value(self.fields.get(name), values)
            for name, values in parameters.items()
        }

    @post_load
    def build_request(self, data: dict[str, Any], **_: Any) -> Request:
        return self.request_type(**data)


@cache
def create_schema(request_type: type[Request]) -> RequestSchema:
    """Return the schema with the name, description and fields of `request_type`."""
    attributes: dict[str, object] = {"request_type": request_type, "__doc__": request_type.__doc__}
    for name, info in describe_fields(request_type).items():
        attributes[name] = StructField(info)
    schema: RequestSchema = type(request_type.__name__, (RequestSchema,), attributes)()
    return schema


def parse_query_value(field: fields.Field[Any] | None, values: list[str]) -> object:
    """Return the JSON value that the query parameter `values` denote for `field`.

    Repeated or unparsable `values` are returned as strings, for the schema to validate.
    """
    kind = field.info.kind if isinstance(field, StructField) else "string"
    if kind == "array" or len(values) > 1:
        return values
    [text] = values
    if kind == "string" and not (field and field.name == "model" and text.startswith("{")):
        return text
    with suppress(msgspec.DecodeError, RecursionError):
        # Python's HTTP clients capitalize booleans.
        return msgspec.json.decode(text.lower() if kind == "boolean" else text)
    return text


def _format_violation(violation: Violation) -> str:
    """Return `violation` as a sentence after its path, such as "Item 2.text" or "arcs[0].text"."""
    path, reason = violation
    sentence = f"{reason[0].upper()}{reason[1:]}."
    if not path:
        return sentence
    if path.startswith("."):
        return f"{path[1:]}: {sentence}"
    item = LEADING_INDEX.sub(r"\1", path)
    return f"Item {item}: {sentence}"
