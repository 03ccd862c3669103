"""The Flask routes and their view functions."""

from collections.abc import Callable
from functools import partial
from typing import Literal
from wsgiref.types import WSGIEnvironment

from flask import Flask, Response
from msgspec import Struct

from ngramd.api.endpoints import ENDPOINTS, Endpoint
from ngramd.api.lean import get_current_request
from ngramd.api.parsing import load_request
from ngramd.api.registry import ModelRegistry
from ngramd.api.responses import JSONResponse
from ngramd.api.scheduling import MAX_EVENT_LOOP_COST, DeferredResponse
from ngramd.api.schemas import create_schema
from ngramd.api.string_limits import check_string_limits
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


def create_view(
    endpoint: Endpoint, registry: ModelRegistry, limits: Limits
) -> Callable[[], Response]:
    """Return the Flask view of `endpoint`, which serves `registry` within `limits`."""
    schema = create_schema(endpoint.request_type)

    def handle_request() -> Response:
        http_request = get_current_request()
        environ = http_request.environ
        request, input_bytes = load_request(http_request, schema, limits)
        request.check_limits(limits)
        check_string_limits(request, limits)
        cost = endpoint.estimate_cost(request, input_bytes)
        if cost * registry.get_cost_factor(request.model) <= MAX_EVENT_LOOP_COST:
            return compute_response(request, environ)
        return DeferredResponse(lambda: compute_response(request, environ))

    def compute_response(request: Request, environ: WSGIEnvironment) -> Response:
        served = registry.resolve_model(request.model, endpoint.is_spelling)
        model = served.select_model(endpoint, request)
        operation = endpoint.operation
        if endpoint.is_spelling:
            operation = partial(operation, **served.spelling._asdict())
        verification_count = served.check_file()
        for _ in range(MAX_ATTEMPTS):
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
        headers = [("X-Model-Fingerprint", served.fingerprint), ("X-Cache", status)]
        return JSONResponse(result, headers=headers)

    return handle_request


def add_routes(app: Flask, registry: ModelRegistry, limits: Limits) -> None:
    for endpoint in ENDPOINTS:
        view = create_view(endpoint, registry, limits)
        app.add_url_rule(endpoint.path, endpoint.operation_id, view, methods=endpoint.methods)

    @app.get("/v1/models")
    def list_models() -> Response:
        return JSONResponse(Models(list(registry.infos.values())))

    @app.get("/v1/models/<name>")
    def get_model_info(name: str) -> Response:
        info = registry.get_info(name)
        return JSONResponse(info, headers=[("X-Model-Fingerprint", info.fingerprint)])

    @app.get("/healthz")
    def get_health() -> Response:
        return JSONResponse(Health("ok"))

    @app.get("/readyz")
    def get_readiness() -> Response:
        registry.check_readiness()
        return JSONResponse(Health("ok"))
