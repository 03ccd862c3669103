"""Connections to a single Redis server, to Sentinel's master, or to the masters of a Cluster.

All discovery happens in `Topology.connect`, which no request calls. redis-py's own clients do it
inside a command, whatever their timeouts and retry policy: `RedisCluster` sleeps for 250 ms if the
cluster is down, and `Sentinel.master_for` waits for each unresponsive sentinel in turn.
"""

import re
import time
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from redis import Connection, RedisError, ResponseError, Sentinel, SSLConnection
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import (
    AskError,
    ClusterDownError,
    MovedError,
    NoPermissionError,
    OutOfMemoryError,
)
from redis.retry import Retry

from ngramd.cache.store import KEY_PREFIX
from ngramd.errors import InputError

NodeAddress: TypeAlias = tuple[str, int]

CONNECT_TIMEOUT_S = 1.0
LAST_SLOT = REDIS_CLUSTER_HASH_SLOTS - 1
SENTINEL_PORT, REDIS_PORT = 26379, 6379
PROBE_KEY = f"{KEY_PREFIX}:probe".encode()
# A URL that other programs share may have these. Each node has one connection and no pool, and
# a health check would send PING, which the ACL may not allow.
UNUSED_URL_OPTIONS = ("max_connections", "timeout", "health_check_interval")
ACL_RULES = "~ngramd:* +set +getrange"
MULTI_HOST_URL = re.compile(
    r"(?P<scheme>rediss?)\+(?:sentinel|(?P<cluster>cluster))://(?P<login>[^/?]*@)?(?P<hosts>[^/?]+)"
    r"(?(cluster)|/(?P<service>[^/?]+))(?P<rest>.*)"
)


class MissingAclRulesError(Exception):
    """An error for a command that the ACL denies. Its message quotes nothing from the URL."""


class Node:
    """A connection to one Redis server, used by one thread at a time."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._has_unread_reply = False
        self._is_getrange_allowed = True
        self.last_used_at = time.monotonic()

    def read_value(self, key: bytes, max_bytes: int) -> bytes | None:
        """Return the value of `key`, truncated to `max_bytes` if the ACL allows GETRANGE."""
        if self._is_getrange_allowed:  # GET would transfer a foreign value of any size
            return self.execute_command("GETRANGE", key, 0, max_bytes - 1) or None
        return self.execute_command("GET", key) or None

    def write_value(self, key: bytes, value: bytes, ttl_s: int) -> None:
        """Send a SET of `key` to `value` that expires in `ttl_s`, without reading the reply.

        The next command reads the reply, and raises its error.
        """
        self._send_command("SET", key, value, "EX", ttl_s)

    def check_commands(self) -> None:
        """Raise unless the node accepts the commands of `write_value` and `read_value`."""
        with suppress(MovedError):  # Redis checks the ACL before it redirects
            self.execute_command("SET", PROBE_KEY, b"", "XX")  # a replica rejects it
        try:
            self.send_keepalive()
        except NoPermissionError:
            self._is_getrange_allowed = False
            self.send_keepalive()

    def send_keepalive(self) -> None:
        """Read PROBE_KEY to keep the connection open, since the ACL may not allow PING."""
        with suppress(MovedError):
            self.read_value(PROBE_KEY, 1)

    def execute_command(self, *command: object) -> Any:
        """Return the reply to `command`, or None if it is an OOM, ASK or WRONGTYPE error."""
        self._send_command(*command)
        return self._read_reply()

    def _send_command(self, *command: object) -> None:
        if self._has_unread_reply:
            self._read_reply()
        self._connection.send_command(*command)
        self._has_unread_reply = True
        self.last_used_at = time.monotonic()

    def _read_reply(self) -> Any:
        self._has_unread_reply = False
        try:
            return self._connection.read_response()
        except ResponseError as error:
            is_transient = type(error) in (OutOfMemoryError, AskError)  # ASK: the key is migrating
            if is_transient or str(error).startswith("WRONGTYPE"):
                return None
            raise


class SlotMap:
    """A mapping of keys to nodes. `nodes_by_last_slot` has an entry per range of hash slots."""

    def __init__(self, nodes_by_last_slot: dict[int, Node]) -> None:
        self._last_slots = sorted(nodes_by_last_slot)
        self.nodes = [nodes_by_last_slot[slot] for slot in self._last_slots]

    def get_node(self, key: bytes) -> Node:
        return self.nodes[bisect_left(self._last_slots, key_slot(key))]


class Topology:
    """The Redis deployment that `url` names. The constructor validates it without connecting."""

    def __init__(self, url: str, timeout_s: float) -> None:
        self._seeds: list[NodeAddress] = []
        self._service_name: str | None = None
        self._options: dict[str, Any] = {}
        try:
            self._parse_url(url)
            self._options |= {
                "socket_timeout": timeout_s,
                "socket_connect_timeout": CONNECT_TIMEOUT_S,
                "retry": Retry(NoBackoff(), 0),
                "protocol": 2,  # under RESP3 the server may ask the client to relax its timeouts
                "decode_responses": False,  # values are binary, whatever a shared URL says
            }
            self._create_node()
        except (ValueError, TypeError, KeyError, RedisError):
            # The original message may quote a password.
            raise InputError(
                "redis_url is invalid. Write it as redis://[:PASSWORD@]HOST[:PORT][/DB], "
                "redis+sentinel://[:PASSWORD@]HOST,.../SERVICE, "
                "redis+cluster://[:PASSWORD@]HOST,... or unix://PATH, with rediss for TLS."
            ) from None

    def connect(self) -> SlotMap:
        """Return connections to all masters. Raise unless each accepts reads and writes."""
        if self._service_name:
            return SlotMap({LAST_SLOT: self._open_checked_node(self._discover_sentinel_master())})
        if not self._seeds:
            return SlotMap({LAST_SLOT: self._open_checked_node()})
        masters = self._discover_cluster_masters()
        nodes = {address: self._open_checked_node(address) for address in set(masters.values())}
        return SlotMap({slot: nodes[address] for slot, address in masters.items()})

    def handle_failure(self, error: Exception) -> None:
        """Treat a single-server URL as a Cluster seed from now on if `error` is a redirection."""
        if isinstance(error, MovedError) and not self._seeds:
            self._seeds = [(self._options.get("host", ""), self._options.get("port", REDIS_PORT))]

    def _parse_url(self, url: str) -> None:
        urls = [url]
        if match := MULTI_HOST_URL.fullmatch(url):
            scheme, _, login, hosts, self._service_name, rest = match.groups("")
            urls = [f"{scheme}://{login}{host}{rest}" for host in hosts.split(",")]
        parsed_urls: list[dict[str, Any]] = list(map(parse_url, urls))
        self._options = parsed_urls[0]
        if match:
            default_port = SENTINEL_PORT if self._service_name else REDIS_PORT
            self._seeds = [(seed["host"], seed.get("port", default_port)) for seed in parsed_urls]
            if self._options.get("db") and not self._service_name:
                raise ValueError("a cluster has one database")
        for name in UNUSED_URL_OPTIONS:
            self._options.pop(name, None)
        self._client_name = self._options.pop("client_name", None)
        self._sentinel_credentials = {
            name: self._options.pop(f"sentinel_{name}", None) for name in ("username", "password")
        }

    def _create_node(self, address: Iterable[Any] = ()) -> Node:
        options = self._options | dict(zip(("host", "port"), address, strict=False))
        return Node(options.pop("connection_class", Connection)(**options))

    def _open_checked_node(self, address: Iterable[Any] = ()) -> Node:
        node = self._create_node(address)
        try:
            node.check_commands()
        except NoPermissionError:
            rules = f"{ACL_RULES} +select" if self._options.get("db") else ACL_RULES
            raise MissingAclRulesError(f"the Redis user needs the ACL rules {rules}") from None
        if self._client_name:
            with suppress(NoPermissionError):  # the cache works without a name
                node.execute_command("CLIENT", "SETNAME", self._client_name)
        return node

    def _discover_sentinel_master(self) -> NodeAddress:
        options = {
            name: value
            for name, value in self._options.items()
            if name.startswith(("ssl_", "socket_", "retry", "protocol"))
        }
        options["ssl"] = self._options.get("connection_class") is SSLConnection
        options |= self._sentinel_credentials
        with Sentinel(self._seeds, sentinel_kwargs=options) as sentinel:
            address: NodeAddress = sentinel.discover_master(str(self._service_name))
            return address

    def _discover_cluster_masters(self) -> dict[int, NodeAddress]:
        """Return each slot range's master by last slot, from the first seed that maps all slots."""
        last_error: RedisError = ClusterDownError("some slots have no master")
        for seed in self._seeds:
            try:
                ranges = self._create_node(seed).execute_command("CLUSTER", "SLOTS")
            except RedisError as error:
                last_error = error
                continue
            if sum(last - first + 1 for first, last, *_ in ranges) == REDIS_CLUSTER_HASH_SLOTS:
                # An empty host means the seed's own host.
                return {
                    last: (host.decode() if host else seed[0], port)
                    for _, last, (host, port, *_), *_ in ranges
                }
        raise last_error
