"""Access control: API keys, and for a server without keys, checks of the peer, Host and Origin."""

import ipaddress
import re
from collections.abc import Callable, Iterable, Sequence
from hmac import compare_digest
from typing import TypeAlias
from wsgiref.types import WSGIEnvironment

from flask import Request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from ngramd.api.playground.views import pages
from ngramd.common.caching import memoize

# Raises an HTTP error unless a request may proceed. The flag is true if its route is public.
AccessCheck: TypeAlias = Callable[[WSGIEnvironment, bool], None]

PUBLIC_PATHS = frozenset({"/healthz", "/readyz", "/openapi.yaml"})
HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]+))(?::\d*)?")
PROXY_HEADERS = (
    "HTTP_FORWARDED",
    "HTTP_VIA",
    "HTTP_X_FORWARDED_FOR",
    "HTTP_X_FORWARDED_HOST",
    "HTTP_X_FORWARDED_PROTO",
    "HTTP_X_REAL_IP",
)
UNIX_SOCKET_PEERS = (None, "", "localhost", "<local>")  # REMOTE_ADDR, by WSGI server
ADDRESS_CACHE_BYTES = 2**16
PROXY_REMEDY = (
    "Behind a proxy, set api_keys. If the proxy restricts access itself, make it forward Host (in "
    "nginx: proxy_set_header Host $http_host) and add the site's name to trusted_hosts, never the "
    "name of an upstream block."
)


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


def make_key_check(api_keys: Iterable[str], allows_preflight: bool) -> AccessCheck:
    """Return a function that raises 401 for a request without one of `api_keys`.

    A browser's CORS preflight carries no key; it passes if `allows_preflight` is true.
    """
    has_valid_key = make_key_validator(api_keys)

    def check_key(environ: WSGIEnvironment, is_public_route: bool) -> None:
        if has_valid_key(environ) or is_public_route:
            return
        if not (allows_preflight and environ["REQUEST_METHOD"] == "OPTIONS"):
            raise Unauthorized(
                "Send a valid API key in the header 'Authorization: Bearer KEY'.",
                www_authenticate=WWWAuthenticate("Bearer"),
            )

    return check_key


def make_keyless_check(trusted_hosts: Iterable[str], cors_origins: Sequence[str]) -> AccessCheck:
    """Return a function that raises 403 unless a request's peer, Host and Origin are allowed.

    Host must be localhost, an IP address or in `trusted_hosts`, which prevents DNS rebinding. The
    peer must be local, and if it is a proxy, Host must be in `trusted_hosts`. A cross-origin
    request, per Origin or Sec-Fetch-Site, must match `cors_origins`. A public route accepts any
    peer, and any request without Origin.
    """
    trusted_names = {name.lower().removesuffix(".") for name in trusted_hosts}
    allowed_origins = {origin.lower() for origin in cors_origins}

    def check_request(environ: WSGIEnvironment, is_public_route: bool) -> None:
        if is_remote_peer(environ.get("REMOTE_ADDR")) and not is_public_route:
            raise Forbidden(
                "Without API keys, only clients on the server's machine are served, because a "
                "model can reveal its training text. Set api_keys, or no_auth."
            )
        host = environ.get("HTTP_HOST", "localhost")  # browsers always send it
        name, is_literal = parse_host(host)
        if name not in trusted_names:
            if not is_literal:
                raise Forbidden(
                    "Without API keys, the Host header must be localhost, an IP address or a name "
                    f"in trusted_hosts. Add the name there, or set api_keys. {PROXY_REMEDY}"
                )
            if is_proxied(environ) and not is_public_route:
                raise Forbidden(
                    "Without API keys, a request through a proxy must have a Host that is in "
                    f"trusted_hosts. {PROXY_REMEDY}"
                )
        origin, site = environ.get("HTTP_ORIGIN"), environ.get("HTTP_SEC_FETCH_SITE")
        if origin is None:  # not a browser, or a link, an image or a script tag
            is_allowed = site not in ("cross-site", "same-site") or is_public_route
        else:  # a proxy may have rewritten Host, but not Sec-Fetch-Site
            is_same_origin = site == "same-origin" or origin.partition("://")[2] == host
            is_allowed = is_same_origin or origin.lower() in allowed_origins
        if not is_allowed and "*" not in allowed_origins:
            raise Forbidden(
                "Without API keys, a web page of another origin must be listed in cors_origins."
            )

    return check_request


@memoize(ADDRESS_CACHE_BYTES)
def parse_host(host: str) -> tuple[str, bool]:
    """Return the name in the header `host`, and whether it is localhost or an IP address."""
    match = HOST_HEADER.fullmatch(host.lower())
    name = match["ipv6"] or match["name"].removesuffix(".") if match else ""
    return name, name == "localhost" or parse_ip_address(name) is not None


@memoize(ADDRESS_CACHE_BYTES)
def is_remote_peer(remote_address: str | None) -> bool:
    """Return whether `remote_address` is neither a loopback address nor that of a Unix socket."""
    if remote_address in UNIX_SOCKET_PEERS:
        return False
    address = parse_ip_address(remote_address)
    address = getattr(address, "ipv4_mapped", None) or address  # from a dual-stack socket
    return address is None or not address.is_loopback


def is_proxied(environ: WSGIEnvironment) -> bool:
    """Return whether the request `environ` has the signs of a reverse proxy.

    By default nginx adds no header. Before 1.29.7 it sends HTTP/1.0 with `Connection: close`,
    which is redundant in that version, so that other clients seldom send it.
    """
    if environ.get("SERVER_PROTOCOL") == "HTTP/1.0" and environ.get("HTTP_CONNECTION") == "close":
        return True
    return not environ.keys().isdisjoint(PROXY_HEADERS)


def is_public(request: Request) -> bool:
    """Return whether `request` is for a probe or a static page. Any other route is protected."""
    return request.path in PUBLIC_PATHS or request.blueprint == pages.name


def parse_ip_address(text: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text or "")
    except ValueError:
        return None
