"""The Flask routes and their view functions."""

from collections.abc import Callable
from functools import partial
from typing import Literal
from wsgiref.types import WSGIEnvironment

import flask
import msgspec
from flask import Flask, Response
from msgspec import Struct

from ngramd.api.endpoints import ENDPOINTS, Endpoint
from ngramd.api.parsing import RequestParser
from ngramd.api.registry import ModelRegistry
from ngramd.api.responses import Reply, build_json_response
from ngramd.api.scheduling import MAX_EVENT_LOOP_COST, defer_response
from ngramd.api.usage import USAGE, Usage, count_tokens
from ngramd.cache.cached_model import cache_status
from ngramd.schema.limits import Limits
from ngramd.schema.requests import Request
from ngramd.schema.results import ModelInfo, TopLevelResult

MAX_ATTEMPTS = 3  # per request, while the model file's timestamps change but its content does not


class Models(Struct):
    """The models being served. The first is the default."""

    models: list[ModelInfo]


class Health(Struct):
    status: Literal["ok"]


class OperationView:
    """The view of `endpoint`, which serves `registry` within `limits`."""

    def __init__(self, endpoint: Endpoint, registry: ModelRegistry, limits: Limits) -> None:
        self.endpoint = endpoint
        self.__name__ = self.__qualname__ = endpoint.operation_id  # which decorators read
        self._registry = registry
        self._parser = RequestParser(endpoint.request_type, limits)

    def __call__(self) -> Response:
        """Return the response to Flask's current request."""
        _ = flask.request.stream  # buffers the body for the hooks that run after the view
        reply = self.handle_request(flask.request.environ)
        if isinstance(reply, Reply):
            return reply.build_response()
        return defer_response(lambda: reply().build_response())

    def handle_request(self, environ: WSGIEnvironment) -> Reply | Callable[[], Reply]:
        """Validate `environ`. Return its reply, or a function that computes an expensive one."""
        request, input_bytes = self._parser.parse_request(environ)
        cost = self.endpoint.estimate_cost(request, input_bytes)
        if cost * self._registry.get_cost_factor(request.model) <= MAX_EVENT_LOOP_COST:
            return self._compute_reply(request, environ, False)
        return partial(self._compute_reply, request, environ, True)

    def _compute_reply(
        self, request: Request, environ: WSGIEnvironment, is_deferred: bool
    ) -> Reply:
        endpoint = self.endpoint
        served = self._registry.resolve_model(request.model, endpoint.is_spelling)
        model = served.select_model(endpoint, request)
        operation = endpoint.operation
        if endpoint.is_spelling:
            operation = partial(operation, **served.spelling._asdict())
        # The cheap operations check the file before they read it, so one system call is saved.
        verification_count = served.check_file() if is_deferred else served.verification_count
        for _ in range(MAX_ATTEMPTS):
            if cache_status.get() != "bypass":  # setting it takes much longer
                cache_status.set("bypass")
            previous_count = verification_count
            try:
                result: TopLevelResult = model.execute(operation, request)
            finally:  # an overwritten file can also cause any exception
                verification_count = served.check_file()
            # Otherwise the file was touched, or overwritten and restored, during the computation.
            if verification_count == previous_count:
                break
        status = cache_status.get()
        environ[USAGE] = Usage(served.name, served.fingerprint, status, *count_tokens(result))
        body = msgspec.json.encode(result)
        headers = [
            ("Content-Type", "application/json"),
            ("Content-Length", str(len(body))),
            ("X-Model-Fingerprint", served.fingerprint),
            ("X-Cache", status),
        ]
        return Reply(body, headers)


def add_routes(app: Flask, registry: ModelRegistry, limits: Limits) -> None:
    for endpoint in ENDPOINTS:
        view = OperationView(endpoint, registry, limits)
        app.add_url_rule(endpoint.path, endpoint.operation_id, view, methods=endpoint.methods)

    @app.get("/v1/models")
    def list_models() -> Response:
        return build_json_response(Models(list(registry.infos.values())))

    @app.get("/v1/models/<name>")
    def get_model_info(name: str) -> Response:
        info = registry.get_info(name)
        return build_json_response(info, headers=[("X-Model-Fingerprint", info.fingerprint)])

    @app.get("/healthz")
    def get_health() -> Response:
        return build_json_response(Health("ok"))

    @app.get("/readyz")
    def get_readiness() -> Response:
        registry.check_readiness()
        return build_json_response(Health("ok"))
