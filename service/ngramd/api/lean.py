"""Overrides of Flask's public extension points, which skip work that no route needs.

Together they save about a quarter of a small request's CPU time.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import flask
from flask import Flask, Request
from flask.sessions import NullSession, SecureCookieSessionInterface
from werkzeug.routing import MapAdapter

from ngramd.common.caching import memoize

ROUTE_CACHE_SIZE = 64
ROUTE_CACHE_BYTES = 2**17

# Returns the object behind the `flask.request` proxy, whose attribute lookups are slow. Flask
# documents this method despite its underscore.
get_current_request: Callable[[], Request] = flask.request._get_current_object  # type: ignore[attr-defined]


class LeanRequest(Request):
    @property
    def blueprints(self) -> list[str]:
        rule = self.url_rule
        return super().blueprints if rule and "." in rule.endpoint else []

    def close(self) -> None:
        """Do nothing, since no route accepts uploaded files."""


class CachingMapAdapter(MapAdapter):
    """A URL map adapter that routes one path and method, and caches the match."""

    _match: Any = None

    def match(self, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs != {"return_rule": True}:
            return super().match(*args, **kwargs)
        if self._match is None:
            self._match = super().match(return_rule=True)
        rule, variables = self._match
        return rule, variables.copy()


class LeanSessionInterface(SecureCookieSessionInterface):
    """A session interface that gives all requests the same immutable null session."""

    _null_session = NullSession()

    def make_null_session(self, app: Flask) -> NullSession:
        return self._null_session


class LeanFlask(Flask):
    """Flask without file uploads and host-based routing."""

    request_class = LeanRequest
    session_interface = LeanSessionInterface()

    def __init__(self, import_name: str) -> None:
        super().__init__(import_name, static_folder=None)
        self._get_url_adapter = memoize(ROUTE_CACHE_BYTES)(self._build_url_adapter)
        vars(self)["ensure_sync"] = lru_cache(ROUTE_CACHE_SIZE)(self.ensure_sync)

    def do_teardown_request(self, *args: Any, **kwargs: Any) -> None:
        if self.teardown_request_funcs or flask.request_tearing_down.receivers:
            super().do_teardown_request(*args, **kwargs)

    def do_teardown_appcontext(self, *args: Any, **kwargs: Any) -> None:
        if self.teardown_appcontext_funcs or flask.appcontext_tearing_down.receivers:
            super().do_teardown_appcontext(*args, **kwargs)

    def create_url_adapter(self, request: Request | None) -> MapAdapter | None:
        if request is None:
            return None
        return self._get_url_adapter(request.scheme, request.path, request.method)

    def _build_url_adapter(self, scheme: str, path: str, method: str) -> MapAdapter:
        return CachingMapAdapter(self.url_map, "", "/", "", scheme, path, method)
