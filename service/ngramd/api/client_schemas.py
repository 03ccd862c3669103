"""Rewrites of JSON schemas into the forms from which client generators produce usable types."""

from typing import Any, TypeAlias

import msgspec

Object: TypeAlias = dict[str, Any]

JSON_TYPES = {str: "string", int: "integer"}


def adapt_schema(schema: Object) -> Object:
    """Return `schema` with typed enums and without property defaults, at every depth."""
    schema = schema.copy()
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            schema[keyword] = adapt_schema(schema[keyword])
    if "properties" in schema:
        schema["properties"] = {
            name: move_default_to_description(adapt_schema(field))
            for name, field in schema["properties"].items()
        }
    if "anyOf" in schema:
        schema["anyOf"] = list(map(adapt_schema, schema["anyOf"]))
    if "enum" in schema:
        schema |= split_enum(schema.pop("enum"))
    return schema


def split_enum(values: list[Any]) -> Object:
    """Return the schema of one of `values`, with one enum for each of their types.

    openapi-python-client omits every operation that uses an enum of several types.
    """
    enums = [
        {"type": name, "enum": members}
        for value_type, name in JSON_TYPES.items()
        if (members := [value for value in values if type(value) is value_type])
    ]
    return enums[0] if len(enums) == 1 else {"anyOf": enums}


def move_default_to_description(schema: Object) -> Object:
    """Return the property `schema` with its default in its description.

    openapi-typescript makes a property with a default required, although a request may omit it
    and a response does.
    """
    schema = schema.copy()
    if (default := schema.pop("default", None)) is not None:
        sentence = f"Default: `{msgspec.json.encode(default).decode()}`."
        schema["description"] = f"{schema.get('description', '')} {sentence}".lstrip()
    return schema


def merge_result_schemas(single: Object, batch: Object) -> Object:
    """Return one object schema for the result `single` of `text` and the result `batch` of `texts`.

    In a typed client, no field of a union can be read before the union is narrowed.
    """
    return {
        "description": f"For `text`: {single['description']}\n\nFor `texts`, in `results`: "
        f"{batch['description']}",
        "type": "object",
        "properties": single["properties"] | batch["properties"],
    }
