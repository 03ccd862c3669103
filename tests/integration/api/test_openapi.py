import json
from pathlib import Path

import pytest
import yaml
from jsonschema import validate
from openapi_spec_validator import validate as validate_openapi

import ngramd
from ngramd.api.app import create_app
from ngramd.api.endpoints import ENDPOINTS
from ngramd.api.openapi import build_openapi_yaml, load_examples
from ngramd.schema.requests import RankRequest

DOCUMENT_PATH = Path(__file__).parents[3] / "openapi.yaml"
SPEC = yaml.safe_load(build_openapi_yaml())


@pytest.fixture(scope="module")
def client(fixtures_directory, tmp_path_factory):
    """A client of the model that produced the examples."""
    path = tmp_path_factory.mktemp("examples") / "boat.ngram"
    return create_app(
        [ngramd.convert(fixtures_directory / "arpa/clean.arpa", path, bits=32)]
    ).test_client()


def validate_content(content, value):
    validate(value, content["schema"] | {"components": SPEC["components"]})


def round_floats(value):
    """Return `value` to four digits, without the two fields that depend on the file's layout."""
    return json.loads(
        json.dumps(value),
        parse_float=lambda text: float(f"{float(text):.4g}"),
        object_hook=lambda fields: {
            k: v for k, v in fields.items() if k not in ("bytes", "fingerprint")
        },
    )


def test_stored_document_equals_the_served_one(client):
    remedy = "run: python -m ngramd.api.openapi > openapi.yaml"
    assert DOCUMENT_PATH.read_text() == client.get("/openapi.yaml").text, remedy


def test_document_is_valid_and_has_every_route(client):
    validate_openapi(SPEC)
    rules = [r for r in client.application.url_map.iter_rules() if "pages." not in r.endpoint]
    routes = {rule.rule.replace("<", "{").replace(">", "}") for rule in rules}
    assert routes == {*SPEC["paths"], "/openapi.yaml"}


@pytest.mark.parametrize(
    ("path", "method"), [(path, method) for path, item in SPEC["paths"].items() for method in item]
)
def test_example_request_returns_the_example_response(client, tmp_path, path, method):
    if path == "/v1/count":
        corpus = ["the boat drifts", "the boat drifts slowly"]
        model = ngramd.train(corpus, tmp_path / "boat.ngram", kind="suffix-array")
        client = create_app([model]).test_client()
    operation, example = SPEC["paths"][path][method], load_examples()[path]
    if method == "post":
        validate_content(
            operation["requestBody"]["content"]["application/json"], example["request"]
        )
        response = client.post(path, json=example["request"])
    else:
        response = client.get(
            path.format(**example.get("path", {})), query_string=example.get("request")
        )
    content = operation["responses"]["200"]["content"]["application/json"]
    validate_content(content, response.json)
    assert round_floats(response.json) == round_floats(content["example"])


@pytest.mark.parametrize("endpoint", ENDPOINTS[:4], ids=lambda endpoint: endpoint.path)
def test_response_with_details_matches_its_schema(client, endpoint):
    field = "candidates" if endpoint.request_type is RankRequest else "texts"
    body = {field: [{"text": "a boat", "id": 1}, ""], "context": "the", "details": True, "base": 10}
    content = SPEC["paths"][endpoint.path]["post"]["responses"]["200"]["content"]
    validate_content(content["application/json"], client.post(endpoint.path, json=body).json)


def iter_subschemas(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_subschemas(item)


@pytest.mark.parametrize("endpoint", ENDPOINTS, ids=lambda endpoint: endpoint.path)
def test_response_is_one_object_with_the_fields_of_every_result(endpoint):
    """TypeScript rejects `data.corrections` if `data` is a union with a member that lacks it."""
    content = SPEC["paths"][endpoint.path]["post"]["responses"]["200"]["content"]
    name = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
    properties = SPEC["components"]["schemas"][name]["properties"]
    for result_type in endpoint.result_types:
        assert properties.keys() >= set(result_type.__struct_encode_fields__)


def test_components_have_no_defaults_which_typescript_would_require():
    schemas = SPEC["components"]["schemas"]
    assert [schema for schema in iter_subschemas(schemas) if "default" in schema] == []
    assert schemas["NextRequest"]["properties"]["top_k"]["description"].endswith("Default: `10`.")


def test_each_enum_has_values_of_one_type():
    enums = [schema["enum"] for schema in iter_subschemas(SPEC) if "enum" in schema]
    assert [2, 10] in enums
    assert all(len(set(map(type, values))) == 1 for values in enums)
