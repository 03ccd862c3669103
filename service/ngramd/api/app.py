"""The application factory."""

from collections.abc import Iterable, Sequence

from flask import Response
from flask_cors import CORS

from ngramd.api.auth import make_key_check, make_keyless_check
from ngramd.api.dispatch import Application
from ngramd.api.errors import build_problem_response
from ngramd.api.openapi import build_openapi_yaml
from ngramd.api.playground.views import pages
from ngramd.api.registry import ModelRegistry
from ngramd.api.scheduling import defer_response
from ngramd.api.spelling import DictionariesOption, ErrorModelOption
from ngramd.api.views import add_routes
from ngramd.cache.cached_model import Cache
from ngramd.model import Model
from ngramd.schema.limits import Limits

EXPOSED_HEADERS = ["X-Model-Fingerprint", "X-Cache", "X-Request-ID", "Retry-After"]


def create_app(
    models: Iterable[Model],
    *,
    limits: Limits | None = None,
    cache: Cache | None = None,
    api_keys: Sequence[str] = (),
    cors_origins: Sequence[str] = (),
    trusted_hosts: Sequence[str] = (),
    no_auth: bool = False,
    error_model: ErrorModelOption = None,
    dictionaries: DictionariesOption = None,
) -> Application:
    """Return a WSGI application that serves `models`, of which the first is the default.

    `limits` bounds each request, and `cache` stores results. `api_keys`, `cors_origins`,
    `trusted_hosts` and `no_auth` are the server settings of the same names. `error_model` (a path)
    and `dictionaries` (paths) apply to all `models`, unless they map model names to such values.
    """
    limits = limits or Limits()
    check_access = None
    if api_keys:
        check_access = make_key_check(api_keys, allows_preflight=bool(cors_origins))
    elif not no_auth:
        check_access = make_keyless_check(trusted_hosts, cors_origins)

    app = Application(__name__, check_access, limits)
    app.url_map.merge_slashes = False  # a redirect would repeat the query's text in a header
    app.register_error_handler(Exception, build_problem_response)
    if cors_origins:
        CORS(
            app,
            origins=list(cors_origins),
            methods=["GET", "POST"],
            expose_headers=EXPOSED_HEADERS,
            max_age=600,
            always_send=False,
        )
    registry = ModelRegistry(models, limits, cache, error_model, dictionaries)
    app.extensions["registry"] = registry
    add_routes(app, registry, limits)
    app.register_blueprint(pages)

    @app.get("/openapi.yaml")
    def get_openapi_document() -> Response:
        return defer_response(
            lambda: Response(build_openapi_yaml(), content_type="application/yaml")
        )

    app.enable_direct_dispatch()
    return app
