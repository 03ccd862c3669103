import json

import pytest
from werkzeug.test import create_environ

from ngramd.api.app import create_app
from ngramd.api.scheduling import CAN_DEFER
from ngramd.server.wsgi import WsgiCall, build_connection_environ

LONG_TEXT = "boat " * 200


def start_call(app, path, fields):
    body = json.dumps(fields)
    call = WsgiCall(app, create_environ(path, method="POST", data=body))
    call.start_call()
    return call


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/rank", {"candidates": ["boat"] * 1000, "following": LONG_TEXT}),
        ("/v1/rank", {"candidates": [""] * 10_000}),
        ("/v1/perplexity", {"texts": ["boat"] * 1000, "context": LONG_TEXT}),
        ("/v1/probability", {"texts": [LONG_TEXT] * 20, "details": True}),
        ("/v1/probability", {"text": "boat", "model": {"boat": 0.5, "harbour": 0.5}}),
        ("/v1/next", {"top_k": 10_000}),
        ("/v1/generate", {}),
        ("/v1/decode", {"slots": [["boat", "-"]] * 10}),
        ("/v1/decode", {"slots": [list("abcdefgh")] * 10}),
        ("/v1/decode", {"slots": [["the", "boat"]] * 1000}),
        ("/v1/decode", {"slots": [["the", "boat"]] * 20, "top_k": 1000}),
        ("/v1/decode", {"lattice": {"start": 0, "end": 0, "arcs": []}}),
    ],
)
def test_expensive_request_is_deferred(client, path, fields):
    call = start_call(client.application, path, fields)
    assert call.status == 0
    assert call.finish_call().status == 200


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/rank", {"candidates": ["the boat"] * 1000, "context": "a", "following": "sails"}),
        ("/v1/probability", {"text": LONG_TEXT, "context": LONG_TEXT, "details": True}),
        ("/v1/next", {"context": "the", "top_k": 100}),
        ("/v1/decode", {"slots": [["the", {"text": "boat"}], [","]] * 15}),
    ],
)
def test_cheap_request_is_not_deferred(client, path, fields):
    assert start_call(client.application, path, fields).status == 200


@pytest.mark.parametrize(("repeat_count", "expected_status"), [(10, 200), (40_000, 0)])
def test_long_text_on_prose_model_is_deferred(train, repeat_count, expected_status):
    app = create_app([train(["The boat sails. The boat sinks."], prose=True)])
    fields = {"text": "a." * repeat_count}
    assert start_call(app, "/v1/probability", fields).status == expected_status


def test_expensive_request_with_a_context_is_deferred_on_the_built_in_server(client):
    request = create_environ("/v1/generate", method="POST", data="{}")
    request["HTTP_ORIGIN"] = "http://localhost"
    call = WsgiCall(client.application, build_connection_environ(None, ("127.0.0.1", 1)) | request)
    call.start_call()
    assert call.status == 0
    assert call.finish_call().status == 200


def test_deferred_error_is_a_problem_document_with_cors_headers(arpa_model):
    origin = "https://app.example.com"
    client = create_app([arpa_model], cors_origins=[origin]).test_client()
    response = client.post(
        "/v1/generate",
        json={"samples": 10**6},
        headers={"Origin": origin},
        environ_overrides={CAN_DEFER: True},
    )
    assert (response.status_code, response.content_type) == (413, "application/problem+json")
    assert response.headers.getlist("Access-Control-Allow-Origin") == [origin]
