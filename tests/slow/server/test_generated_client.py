"""The client that openapi-python-client generates, against a real server."""

import importlib
import inspect
import io
import json
import subprocess
import sys
from contextlib import closing
from enum import Enum

import numpy as np
import pytest
import yaml

import ngramd
from ngramd.api.openapi import build_openapi_yaml, load_examples
from tests.servers import Server

PACKAGE = "generated_ngramd_client"
PATHS = yaml.safe_load(build_openapi_yaml())["paths"]


@pytest.fixture(scope="module")
def server(arpa_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("served")
    corpus = ngramd.train(["the boat drifts"], directory / "corpus.ngram", kind="suffix-array")
    with closing(Server(directory / "log", arpa_model.path, corpus.path)) as server:
        server.wait_until_ready()
        yield server


@pytest.fixture(scope="module")
def import_generated(server, tmp_path_factory):
    """Generate a client of `server`, and return a function that imports one of its modules."""
    directory = tmp_path_factory.mktemp("client")
    (directory / "openapi.yaml").write_bytes(server.request("GET", "/openapi.yaml").body)
    (directory / "config.yaml").write_text("post_hooks: []")  # formatting, which takes seconds
    command = [sys.executable, "-m", "openapi_python_client", "generate", "--fail-on-warning"]
    command += ["--path", "openapi.yaml", "--config", "config.yaml"]
    subprocess.run(
        [*command, "--meta", "none", "--output-path", PACKAGE], cwd=directory, check=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        yield lambda name: importlib.import_module(f"{PACKAGE}.{name}")


@pytest.fixture
def call_operation(server, import_generated):
    """Return a function that calls an operation with `fields`, and returns its parsed result."""
    client = import_generated("client").Client(server.url, httpx_args={"trust_env": False})

    def call_with_fields(path, method, fields):
        operation = PATHS[path][method]
        function = import_generated(f"api.default.{operation['operationId']}").sync
        if method == "post":
            reference = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"]
            request_type = getattr(import_generated("models"), reference.rpartition("/")[2])
            return function(client=client, body=request_type.from_dict(fields))
        parameters = inspect.signature(function).parameters
        arguments = dict(fields)
        if "base" in fields:
            [enum_type] = [
                member
                for member in parameters["base"].annotation.__args__
                if issubclass(member, Enum) and issubclass(member, type(fields["base"]))
            ]
            arguments["base"] = enum_type(fields["base"])
        return function(client=client, **arguments)

    with client:
        yield call_with_fields


@pytest.mark.parametrize(
    ("path", "method"), [(path, method) for path, item in PATHS.items() for method in item]
)
def test_every_operation_returns_the_servers_response(server, call_operation, path, method):
    example = load_examples()[path]
    if "request" in example:
        fields = example["request"] | ({"model": "corpus"} if path == "/v1/count" else {})
        expected = server.post(path, **fields)
    else:
        fields = example.get("path", {})
        expected = server.request("GET", path.format(**fields))
    assert expected.status == 200
    result = call_operation(path, method, fields)
    assert result.to_dict() == expected.json
    assert result.additional_properties == {}


def test_results_and_problems_have_typed_fields(call_operation):
    single = call_operation("/v1/correct", "post", {"text": "The baot drifts."})
    batch = call_operation("/v1/correct", "post", {"texts": ["The baot drifts."]})
    assert single.corrections[0].replacement == "boat"
    assert batch.results[0].corrections[0].replacement == "boat"
    problem = call_operation("/v1/rank", "post", {"candidates": ["a"], "top_k": 0})
    assert (problem.status, problem.errors.additional_keys) == (422, ["top_k"])


def test_union_fields_are_sent_and_parsed(server, call_operation):
    fields = {"model": {"boat": 0.5, "corpus": 0.5}, "base": 2, "details": True}
    fields |= {"candidates": ["boat", {"text": "a", "id": 1, "scores": {"am": -1.0}}]}
    fields |= {"boosts": {"boat": 1.0}, "history": ["the boat"]}
    expected = server.post("/v1/rank", **fields)
    assert expected.status == 200
    assert call_operation("/v1/rank", "post", fields).to_dict() == expected.json


def test_multipart_body_gives_the_response_of_the_json_body(server, import_generated):
    path, models, types = "/v1/decode/ctc", import_generated("models"), import_generated("types")
    fields = load_examples()[path]["request"]
    np.save(npy := io.BytesIO(), np.array(fields["log_probs"]))
    form = models.DecodeCtcForm(
        log_probs=types.File(io.BytesIO(npy.getvalue())),
        labels=types.File(io.BytesIO(json.dumps(fields["labels"]).encode())),
        options=models.DecodeCtcFormOptions(top_k=2),
    )
    with import_generated("client").Client(server.url, httpx_args={"trust_env": False}) as client:
        result = import_generated("api.default.post_decode_ctc").sync(client=client, body=form)
    assert result.to_dict() == server.post(path, top_k=2, **fields).json
