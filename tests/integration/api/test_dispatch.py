"""An operation skips Flask's request context, unless something could observe that."""

import gc
import weakref

import flask
import pytest
from werkzeug.test import Client

from ngramd.api.app import create_app
from ngramd.api.endpoints import ENDPOINTS
from ngramd.api.openapi import load_examples
from ngramd.api.views import OperationView
from ngramd.schema.limits import Limits

CHEAP_REQUEST = "/v1/rank", {"candidates": ["the boat"]}
DEFERRED_REQUEST = "/v1/generate", {"seed": 1}
with_each_request = pytest.mark.parametrize(("path", "body"), [CHEAP_REQUEST, DEFERRED_REQUEST])


@pytest.fixture
def context_flags(monkeypatch):
    """A list that receives, for each call of an operation's view, whether it had a context."""
    flags, handle_request = [], OperationView.handle_request

    def record_context(self, environ):
        flags.append(flask.has_request_context())
        return handle_request(self, environ)

    monkeypatch.setattr(OperationView, "handle_request", record_context)
    return flags


@pytest.mark.parametrize("endpoint", ENDPOINTS, ids=lambda endpoint: endpoint.path)
def test_both_paths_give_the_same_response(client, context_flags, endpoint):
    body = load_examples()[endpoint.path]["request"] | {"model": "boat"}
    direct = client.post(endpoint.path, json=body)
    through_flask = client.post(endpoint.path, json=body, headers={"Origin": "http://localhost"})
    assert context_flags == [False, True]
    assert (direct.status, direct.data) == (through_flask.status, through_flask.data)
    assert sorted(direct.headers) == sorted(through_flask.headers)


def test_cors_setting_does_not_affect_a_request_without_origin(arpa_model, context_flags):
    client = create_app([arpa_model], cors_origins=["*"]).test_client()
    assert "Access-Control-Allow-Origin" not in client.get("/v1/next").headers
    assert context_flags == [False]


@with_each_request
@pytest.mark.parametrize(
    "register",
    ["before_request", "teardown_request", "teardown_appcontext", "url_value_preprocessor"],
)
def test_hook_runs(arpa_model, register, path, body):
    app, calls = create_app([arpa_model]), []
    getattr(app, register)(lambda *_: calls.append(register))
    assert app.test_client().post(path, json=body).status_code == 200
    assert register in calls


@with_each_request
def test_after_request_hook_can_read_and_replace_the_response(arpa_model, path, body):
    app = create_app([arpa_model])

    @app.after_request
    def replace_body(response):
        response.set_data(response.headers.get("X-Model-Fingerprint", ""))
        return response

    assert app.test_client().post(path, json=body).text == arpa_model.info.fingerprint


@with_each_request
def test_hooks_run_once_in_order_and_share_g(arpa_model, path, body):
    app, calls = create_app([arpa_model]), []
    app.before_request(lambda: setattr(flask.g, "user", "first"))
    app.teardown_request(lambda _: calls.append("teardown"))

    @app.after_request
    def record_response(response):
        calls.append((flask.g.user, response.get_data()))
        return response

    response = app.test_client().post(path, json=body)
    assert calls == [("first", response.data), "teardown"]


@with_each_request
@pytest.mark.parametrize("register", ["before_request", "teardown_request"])
def test_hook_can_read_the_body(arpa_model, register, path, body):
    app, bodies = create_app([arpa_model]), []
    getattr(app, register)(lambda *_: bodies.append(flask.request.get_json()))
    assert app.test_client().post(path, json=body).status_code == 200
    assert bodies == [body]


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(("size", "expected_status"), [(100, 200), (101, 413), (1000, 413)])
def test_body_limit_applies_after_a_hook_parses_a_form(
    arpa_model, is_chunked, size, expected_status
):
    app = create_app([arpa_model], limits=Limits(max_body_bytes=100))
    app.before_request(lambda: flask.request.form.get("user"))
    chunked = {"HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input_terminated": True}
    response = app.test_client().post(
        "/v1/next",
        data=b"{}".ljust(size),
        content_type="application/x-www-form-urlencoded",  # the default of curl -d
        environ_overrides=chunked if is_chunked else None,
    )
    assert response.status_code == expected_status


@pytest.mark.parametrize(
    "name",
    [
        *("request_started", "request_finished", "request_tearing_down"),
        *("appcontext_pushed", "appcontext_popped", "appcontext_tearing_down"),
    ],
)
def test_signal_is_sent(client, name):
    calls = []
    with getattr(flask, name).connected_to(lambda *_, **__: calls.append(name), client.application):
        assert client.get("/v1/next").status_code == 200
    assert calls == [name]


def test_selected_callable_skips_the_context_unless_a_hook_was_registered(client, context_flags):
    app = client.application
    assert Client(app.select_wsgi_callable()).get("/v1/next").status_code == 200
    app.before_request(lambda: None)
    assert Client(app.select_wsgi_callable()).get("/v1/next").status_code == 200
    assert context_flags == [False, True]


def test_replaced_view_is_called(client):
    client.application.view_functions["next_tokens"] = lambda: ("", 402)
    assert client.get("/v1/next").status_code == 402


def test_view_has_a_name_for_decorators(client):
    assert client.application.view_functions["rank"].__name__ == "rank"


@pytest.mark.parametrize("name", ["full_dispatch_request", "dispatch_request", "process_response"])
def test_replaced_method_is_called(client, name):
    setattr(client.application, name, lambda *_: flask.Response(status=202))
    assert client.get("/v1/next").status_code == 202


def test_trusted_hosts_of_flask_apply(client):
    client.application.config["TRUSTED_HOSTS"] = ["lm.example.com"]
    assert client.get("/v1/next").status_code == 400


@pytest.mark.parametrize("path", ["/v1/next", "/v1/generate"])
def test_error_handler_runs_in_a_request_context(client, path):
    client.application.register_error_handler(404, lambda _: (flask.request.path, 410))
    response = client.post(path, json={"model": "absent"})
    assert (response.status_code, response.text) == (410, path)


def test_error_is_freed_without_the_garbage_collector(client, monkeypatch):
    class TrackedError(Exception):
        def __init__(self):
            live_errors.add(self)

    def raise_error(self, environ):
        raise TrackedError

    live_errors = weakref.WeakSet()
    monkeypatch.setattr(OperationView, "handle_request", raise_error)
    client.application.register_error_handler(TrackedError, lambda _: ("", 418))
    gc.disable()
    try:
        assert client.get("/v1/next").status_code == 418
        assert not live_errors
    finally:
        gc.enable()
