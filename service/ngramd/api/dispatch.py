"""Calling an operation's view without Flask's request context.

An operation needs only the WSGI environment. The context, the routing and Werkzeug's request and
response would together take as long as ranking an n-best list.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import flask
from flask import Flask

from ngramd.api.auth import AccessCheck, is_public
from ngramd.api.buffered_request import create_request_class
from ngramd.api.responses import Reply
from ngramd.api.views import OperationView
from ngramd.schema.limits import Limits

# A key of the WSGI environment: an exception for Flask to raise, and so to handle, in its context.
PENDING_ERROR = "ngramd.pending_error"
# The test client sets this key in order to keep the context after the request.
PRESERVE_CONTEXT = "werkzeug.debug.preserve_context"
# A request with one of these keys needs Flask. CORS applies only to a request with an Origin.
CONTEXT_KEYS = frozenset({PENDING_ERROR, PRESERVE_CONTEXT, "HTTP_ORIGIN"})
# Instrumentation replaces these on an application.
DISPATCH_METHODS = ("full_dispatch_request", "dispatch_request", "process_response")
SIGNAL_RECEIVERS = [
    signal.receivers
    for signal in (
        flask.request_started,
        flask.request_finished,
        flask.request_tearing_down,
        flask.appcontext_pushed,
        flask.appcontext_popped,
        flask.appcontext_tearing_down,
    )
]


class Application(Flask):
    """A Flask application that calls an operation's view directly, if nothing can observe that.

    `check_access`, if it is set, is called for every request. `limits` bounds the size of a body.
    """

    def __init__(self, import_name: str, check_access: AccessCheck | None, limits: Limits) -> None:
        super().__init__(import_name, static_folder=None)
        self.request_class = create_request_class(limits.max_body_bytes)
        self._check_access = check_access
        self._direct_views: dict[tuple[str, str], OperationView] = {}  # by method and path
        self._flask_views: Mapping[str, object] = self.view_functions
        self._hooks: list[list[Any]] = [
            self.url_value_preprocessors[None],
            self.before_request_funcs[None],
            self.after_request_funcs[None],
            self.teardown_request_funcs[None],
            self.teardown_appcontext_funcs,
        ]
        self._built_in_hooks: list[list[Any]] = []
        self.before_request(self._admit_request)

    def enable_direct_dispatch(self) -> None:
        """Call the operations' views directly from now on, until another hook is registered."""
        self._built_in_hooks = list(map(copy, self._hooks))
        for view in self.view_functions.values():
            if isinstance(view, OperationView):
                for method in view.endpoint.methods:
                    self._direct_views[method, view.endpoint.path] = view

    def select_wsgi_callable(self) -> WSGIApplication:
        """Return the fastest WSGI callable that is valid while the application stays as it is."""
        return self if self._needs_context() else self._dispatch_directly

    def wsgi_app(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if self._needs_context():
            return super().wsgi_app(environ, start_response)
        return self._dispatch_directly(environ, start_response)

    def _needs_context(self) -> bool:
        """Return whether a hook, a signal, instrumentation or a setting applies to each request."""
        return bool(
            self._hooks != self._built_in_hooks
            or any(SIGNAL_RECEIVERS)
            or not vars(self).keys().isdisjoint(DISPATCH_METHODS)
            or self.config["TRUSTED_HOSTS"]
        )

    def _dispatch_directly(
        self, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        view = self._direct_views.get((environ["REQUEST_METHOD"], environ.get("PATH_INFO", "")))
        if (
            view is None
            or not environ.keys().isdisjoint(CONTEXT_KEYS)
            or self._flask_views[view.endpoint.operation_id] is not view  # it was decorated
        ):
            return super().wsgi_app(environ, start_response)
        try:
            if self._check_access:
                self._check_access(environ, False)
            reply = view.handle_request(environ)
        except Exception as error:
            environ[PENDING_ERROR] = error
            return self._report_error(environ, start_response)
        if not isinstance(reply, Reply):
            return self._send_deferred_reply(reply, environ, start_response)
        start_response("200 OK", reply.headers)
        return [reply.body]

    def _send_deferred_reply(
        self,
        compute_reply: Callable[[], Reply],
        environ: WSGIEnvironment,
        start_response: StartResponse,
    ) -> Iterator[bytes]:
        """Yield the body of `compute_reply()`. The server's iteration calls it."""
        try:
            reply = compute_reply()
        except Exception as error:
            environ[PENDING_ERROR] = error
            yield from self._report_error(environ, start_response)
        else:
            start_response("200 OK", reply.headers)
            yield reply.body

    def _report_error(
        self, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        """Let Flask handle the pending error. As an argument it would be in a reference cycle."""
        try:
            return super().wsgi_app(environ, start_response)
        finally:
            environ.pop(PENDING_ERROR, None)  # its traceback refers to `environ`

    def _admit_request(self) -> None:
        environ = flask.request.environ
        if self._check_access:
            self._check_access(environ, is_public(flask.request))
        if PENDING_ERROR in environ:
            raise environ.pop(PENDING_ERROR)
