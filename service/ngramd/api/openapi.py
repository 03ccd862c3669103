"""The OpenAPI document. `python -m ngramd.api.openapi > openapi.yaml` refreshes the stored copy.

Requests are described by the marshmallow schemas that validate them, and responses by the result
structs. The tests replay each example.
"""

import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata, resources
from typing import Any

import msgspec
from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin

from ngramd.api.auth import PUBLIC_PATHS
from ngramd.api.client_schemas import (
    Object,
    adapt_schema,
    merge_result_schemas,
    move_default_to_description,
)
from ngramd.api.ctc_bodies import OPTIONS_PART
from ngramd.api.endpoints import ENDPOINTS, Endpoint
from ngramd.api.errors import CONTENT_TYPE, Problem
from ngramd.api.multipart import MULTIPART
from ngramd.api.schemas import StructField, create_schema
from ngramd.api.views import Health, Models
from ngramd.schema.ctc import DecodeCtcRequest
from ngramd.schema.results import ModelInfo
from ngramd.schema.validation import FieldInfo, describe_fields

REFERENCE_TEMPLATE = "#/components/schemas/{name}"
DESCRIPTION = (
    "Score, rank and continue text with n-gram language models. A JSON body is accepted "
    "under any Content-Type. An API key is required only if the server has keys."
)
ERROR_DESCRIPTIONS = {
    400: "The body or the query string cannot be parsed.",
    401: "The API key is missing or invalid.",
    403: "The server has no API keys, and does not trust the Host or the Origin.",
    404: "There is no such model.",
    408: "The body did not arrive in time.",
    413: "The request exceeds a limit.",
    415: "The body is compressed.",
    422: "A field is invalid or unknown, or the model does not support the operation.",
    503: "The server is busy or timed out, or a model's file is invalid. See Retry-After.",
}
CTC_FORM_DESCRIPTION = (
    "The parts of a multipart body. A field of `options` may instead be a part of its own, and "
    "`labels` may instead be a field of `options`."
)
CTC_FILE_PARTS = {
    "log_probs": "A .npy file of frames x labels.",
    "labels": "A JSON or text file of labels, such as vocab.json or tokens.txt.",
}
REQUEST_ID_PARAMETER = {
    "name": "X-Request-ID",
    "in": "header",
    "description": "As for any path, `ngramd serve` logs this id and repeats it in the response.",
    "schema": {"type": "string"},
}
HEADERS = {
    "X-Model-Fingerprint": {
        "description": "Identifies the exact model file, or each file of a mixture.",
        "schema": {"type": "string"},
    },
    "X-Cache": {
        "description": "Whether the cache had the result, or was bypassed.",
        "schema": {"type": "string", "enum": ["hit", "miss", "bypass"]},
    },
}


class Document:
    """An OpenAPI document under construction, in `spec`."""

    def __init__(self) -> None:
        plugin = MarshmallowPlugin()
        self.spec = APISpec(
            "ngramd",
            metadata.version("ngramd"),
            "3.1.0",
            [plugin],
            info={"description": DESCRIPTION},
            security=[{}, {"apiKey": []}],
        )
        assert plugin.converter
        plugin.converter.attribute_functions = [self._describe_field]
        self._examples = load_examples()
        self.spec.components.security_scheme("apiKey", {"type": "http", "scheme": "bearer"})
        for status, description in ERROR_DESCRIPTIONS.items():
            content = {CONTENT_TYPE: {"schema": self._register_schema(Problem)}}
            self.spec.components.response(
                f"Problem{status}", {"description": description, "content": content}
            )

    def add_endpoint(self, endpoint: Endpoint) -> None:
        """Add the POST operation of `endpoint`, and its GET operation if it has one."""
        schema = create_schema(endpoint.request_type)
        example = self._examples[endpoint.path]["request"]
        common = {"summary": endpoint.summary}
        if endpoint.description:
            common["description"] = endpoint.description
        body: Object = {"application/json": {"schema": type(schema), "example": example}}
        inputs: Object = {"post": {"requestBody": {"required": True, "content": body}}}
        if endpoint.request_type is DecodeCtcRequest:
            body[MULTIPART] = self._describe_ctc_form()
            # For two media types and no optional parameter, openapi-python-client 0.29 generates a
            # module that lacks an import.
            inputs["post"]["parameters"] = [REQUEST_ID_PARAMETER]
        if "GET" in endpoint.methods:
            fields = describe_fields(endpoint.request_type).values()
            inputs["get"] = {
                "parameters": [self._describe_parameter(field, example) for field in fields]
            }
        operations = {
            method: {
                "operationId": f"{method}_{endpoint.operation_id}",
                **common,
                **inputs[method],
                "responses": self._describe_responses(
                    endpoint.path, endpoint.result_types, ERROR_DESCRIPTIONS, HEADERS
                ),
            }
            for method in inputs
        }
        self.spec.path(endpoint.path, operations=operations)

    def add_resource(
        self, path: str, name: str, summary: str, result_type: type, error_statuses: Iterable[int]
    ) -> None:
        """Add the GET operation "get_`name`" of `path`, described by `summary`.

        It responds with a `result_type` or with one of `error_statuses`.
        """
        operation: Object = {"operationId": f"get_{name}", "summary": summary}
        if path in PUBLIC_PATHS:
            operation["security"] = []
        if parameters := self._examples[path].get("path"):
            operation["parameters"] = [
                {"name": key, "in": "path", "schema": {"type": "string"}, "example": value}
                for key, value in parameters.items()
            ]
        operation["responses"] = self._describe_responses(path, [result_type], error_statuses, {})
        self.spec.path(path, operations={"get": operation})

    def _describe_ctc_form(self) -> Object:
        """Return the multipart body of CTC decoding, and add its schemas to the components."""
        options = {
            name: self._describe_field(field)
            for name, field in create_schema(DecodeCtcRequest).fields.items()
            if isinstance(field, StructField) and name not in CTC_FILE_PARTS
        }
        schema = {"type": "object", "description": "The other fields of `DecodeCtcRequest`."}
        self.spec.components.schema("DecodeCtcFormOptions", schema | {"properties": options})
        parts: Object = {
            name: {"type": "string", "format": "binary", "description": description}
            for name, description in CTC_FILE_PARTS.items()
        }
        parts[OPTIONS_PART] = {"$ref": REFERENCE_TEMPLATE.format(name="DecodeCtcFormOptions")}
        schema = {"type": "object", "description": CTC_FORM_DESCRIPTION}
        self.spec.components.schema(
            "DecodeCtcForm", schema | {"properties": parts, "required": list(CTC_FILE_PARTS)}
        )
        return {
            "schema": {"$ref": REFERENCE_TEMPLATE.format(name="DecodeCtcForm")},
            "encoding": {OPTIONS_PART: {"contentType": "application/json"}},
        }

    def _describe_responses(
        self,
        path: str,
        result_types: Iterable[type],
        error_statuses: Iterable[int],
        headers: Object,
    ) -> Object:
        """Return the responses of `path`: 200 with `result_types` and `headers`, and errors.

        Each of `error_statuses` refers to its shared problem response.
        """
        content = {
            "schema": self._register_results(*result_types),
            "example": self._examples[path]["response"],
        }
        success: Object = {"description": "The result.", "content": {"application/json": content}}
        if headers:
            success["headers"] = headers
        return {"200": success} | {str(status): f"Problem{status}" for status in error_statuses}

    def _describe_parameter(self, field: FieldInfo, example: Object) -> Object:
        """Return the query parameter for `field`, with its value in the request `example`."""
        parameter: Object = {"name": field.name, "in": "query", "description": field.description}
        if field.required:
            parameter["required"] = True
        # A query string has no null and no objects, except as JSON text.
        schema = self._register_schema(field.annotation)
        if field.kind != "choice" or field.nullable:
            schema = schema.get("anyOf", [schema])[0]
        schema.pop("description", None)
        if field.kind == "object":
            return parameter | {"content": {"application/json": {"schema": schema}}}
        if field.kind == "array":
            schema["items"] = {"type": "string"}
        if field.default is not None:
            schema["default"] = field.default
        if field.name in example:
            parameter["example"] = example[field.name]
        return parameter | {"schema": schema}

    def _describe_field(self, field: StructField, **_: Any) -> Object:
        """Return the JSON schema of `field`."""
        schema = self._register_schema(field.info.annotation)
        return move_default_to_description(schema | {"default": field.info.default})

    def _register_results(self, *result_types: type) -> Object:
        """Return the JSON schema of a response that is one of `result_types`."""
        if len(result_types) == 1:
            return self._register_schema(result_types[0])
        name = f"{result_types[0].__name__}Response"
        if name not in self.spec.components.schemas:
            for result_type in result_types:
                self._register_schema(result_type)
            schemas = [self.spec.components.schemas[type_.__name__] for type_ in result_types]
            self.spec.components.schema(name, merge_result_schemas(*schemas) | {"title": name})
        return {"$ref": REFERENCE_TEMPLATE.format(name=name)}

    def _register_schema(self, annotation: Any) -> Object:
        """Return the JSON schema of `annotation`, and add its structs to the components."""
        [schema], components = msgspec.json.schema_components(
            [annotation], ref_template=REFERENCE_TEMPLATE
        )
        for name, component in components.items():
            if name not in self.spec.components.schemas:
                self.spec.components.schema(name, adapt_schema(component))
        return adapt_schema(schema)


def load_examples() -> Object:
    """Return, for each path, a request and the response of a small model."""
    text = resources.files(__package__).joinpath("examples.yaml").read_bytes()
    return msgspec.yaml.decode(text, type=Object)


@cache
def build_openapi_yaml() -> str:
    """Return the OpenAPI document as YAML."""
    document = Document()
    for endpoint in ENDPOINTS:
        document.add_endpoint(endpoint)
    document.add_resource("/v1/models", "models", "List the models.", Models, [401, 403])
    document.add_resource(
        "/v1/models/{name}", "model", "Describe a model.", ModelInfo, [401, 403, 404]
    )
    document.add_resource("/healthz", "health", "Whether the server is running.", Health, [])
    document.add_resource(
        "/readyz", "readiness", "Whether every model is available.", Health, [503]
    )
    # Round-trip through JSON, so that objects used twice do not become YAML anchors.
    plain = msgspec.json.decode(msgspec.json.encode(document.spec.to_dict()))
    return msgspec.yaml.encode(plain).decode()


if __name__ == "__main__":
    sys.stdout.write(build_openapi_yaml())
