"""Access control: API keys, and for a server without keys, checks of Host and Origin."""

import ipaddress
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from hmac import compare_digest
from wsgiref.types import WSGIEnvironment

from flask import Request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from ngramd.api.playground.views import pages

# A key of the WSGI environment: an error that the server detected, for the application to raise.
PENDING_HTTP_ERROR = "ngramd.pending_http_error"
PUBLIC_PATHS = frozenset({"/healthz", "/readyz", "/openapi.yaml"})
HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]+))(?::\d*)?")


def make_key_validator(api_keys: Iterable[str]) -> Callable[[WSGIEnvironment], bool]:
    """Return a predicate: whether a request has one of `api_keys`, or `api_keys` is empty."""
    keys = [key.encode() for key in api_keys]

    def has_valid_key(environ: WSGIEnvironment) -> bool:
        scheme, _, token = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() == "bearer":
            sent_key = token.strip().encode()
            for key in keys:
                if compare_digest(sent_key, key):
                    return True
        return not keys

    return has_valid_key


def make_key_check(api_keys: Iterable[str], allows_preflight: bool) -> Callable[[Request], None]:
    """Return a function that raises 401 for a request without one of `api_keys`.

    A browser's CORS preflight carries no key; it passes if `allows_preflight` is true.
    """
    has_valid_key = make_key_validator(api_keys)

    def check_key(request: Request) -> None:
        if has_valid_key(request.environ) or (allows_preflight and request.method == "OPTIONS"):
            return
        if not is_public(request):
            raise Unauthorized(
                "Send a valid API key in the header 'Authorization: Bearer KEY'.",
                www_authenticate=WWWAuthenticate("Bearer"),
            )

    return check_key


def make_origin_check(
    trusted_hosts: Iterable[str], cors_origins: Sequence[str]
) -> Callable[[Request], None]:
    """Return a function that raises 403 unless a request's Host and Origin are allowed.

    Host must be localhost, an IP address or in `trusted_hosts`, which prevents DNS rebinding. A
    cross-origin request, per Origin or Sec-Fetch-Site, must match `cors_origins`, unless it has no
    Origin and its route is public.
    """
    trusted_names = {"localhost", *(name.lower().removesuffix(".") for name in trusted_hosts)}
    allowed_origins = {origin.lower() for origin in cors_origins}

    @lru_cache(64)
    def is_trusted_host(host: str) -> bool:
        match = HOST_HEADER.fullmatch(host.lower())
        name = match["ipv6"] or match["name"].removesuffix(".") if match else ""
        return name in trusted_names or is_ip_address(name)

    def check_origin(request: Request) -> None:
        environ = request.environ
        host = environ.get("HTTP_HOST", "localhost")  # browsers always send it
        if not is_trusted_host(host):
            raise Forbidden(
                "Without API keys, the Host header must be localhost, an IP address or a name in "
                "trusted_hosts. Add the name to trusted_hosts, or set api_keys."
            )
        origin, site = environ.get("HTTP_ORIGIN"), environ.get("HTTP_SEC_FETCH_SITE")
        if origin is None:  # not a browser, or a link, an image or a script tag
            is_allowed = site not in ("cross-site", "same-site") or is_public(request)
        else:  # a proxy may have rewritten Host, but not Sec-Fetch-Site
            is_same_origin = site == "same-origin" or origin.partition("://")[2] == host
            is_allowed = is_same_origin or origin.lower() in allowed_origins
        if not is_allowed and "*" not in allowed_origins:
            raise Forbidden(
                "Without API keys, a web page of another origin must be listed in cors_origins."
            )

    return check_origin


def is_public(request: Request) -> bool:
    """Return whether `request` is for a probe or a static page. Any other route is protected."""
    return request.path in PUBLIC_PATHS or request.blueprint == pages.name


def is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
