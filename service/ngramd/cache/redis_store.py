"""The Redis cache store, which replicas share. A Redis failure does not fail a request."""

import logging
import os
import time
from collections.abc import Callable
from threading import Event, Thread
from typing import TypeVar

from ngramd.cache.redis_topology import MissingAclRulesError, SlotMap, Topology
from ngramd.common.locking import ForkSafeLock

ResultT = TypeVar("ResultT")

MAINTENANCE_INTERVAL_S = 0.25
MAX_IDLE_S = 0.5  # the shortest idle timeout that Redis supports is 1 s
FIRST_CONNECT_TIMEOUT_S = 0.25
FRAMING_BYTES = 1024  # the size of a value in addition to its arrays

log = logging.getLogger(__name__)


class RedisStore:
    """A Redis store that is disabled after a failure, until a background thread reconnects.

    An outage therefore costs one timeout, and no request ever connects or retries. The same
    thread keeps idle connections open. A forked child opens its own on first use, since replies on
    a shared socket would reach either process.
    """

    def __init__(self, url: str, ttl_s: int, timeout_s: float, value_bytes: int) -> None:
        self._topology = Topology(url, timeout_s)
        self._ttl_s = ttl_s
        self._max_value_bytes = value_bytes + FRAMING_BYTES
        self._lock = ForkSafeLock()
        self._connected_pid: int | None = None
        self._slot_map: SlotMap | None = None
        self._is_outage_logged = False
        self._first_attempt_done, self._closed = Event(), Event()

    @property
    def is_available(self) -> bool:
        return self._slot_map is not None

    def connect(self) -> None:
        with self._lock:
            self._start_maintenance()
        self._first_attempt_done.wait(FIRST_CONNECT_TIMEOUT_S)

    def close(self) -> None:
        """Stop the background thread."""
        self._closed.set()

    def get(self, key: bytes) -> bytes | None:
        return self._run_command(
            lambda slot_map: slot_map.get_node(key).read_value(key, self._max_value_bytes)
        )

    def set(self, key: bytes, value: bytes) -> None:
        self._run_command(
            lambda slot_map: slot_map.get_node(key).write_value(key, value, self._ttl_s)
        )

    def _run_command(self, command: Callable[[SlotMap], ResultT]) -> ResultT | None:
        """Return the result of `command`, or None if the store is disabled or `command` fails."""
        with self._lock:
            if self._connected_pid not in (None, os.getpid()):
                self._start_maintenance()
            if self._slot_map is None:
                return None
            try:
                return command(self._slot_map)
            except Exception as error:  # redis-py also raises exceptions that are no RedisError
                self._handle_failure(error)
                self._slot_map = None
                return None

    def _start_maintenance(self) -> None:
        """Start this process's background thread, and drop any state that a fork has copied."""
        self._connected_pid = os.getpid()
        self._slot_map = None
        self._first_attempt_done, self._closed = Event(), Event()
        Thread(target=self._maintain_connections, name="redis", daemon=True).start()

    def _maintain_connections(self) -> None:
        self._reopen_connections()
        self._first_attempt_done.set()
        while not self._closed.wait(MAINTENANCE_INTERVAL_S):
            if self.is_available:
                self._run_command(send_keepalives)
            else:
                self._reopen_connections()

    def _reopen_connections(self) -> None:
        try:
            slot_map = self._topology.connect()
        except Exception as error:
            self._handle_failure(error)
            return
        if self._is_outage_logged:
            log.info("Redis is back; caching again.")
        self._is_outage_logged = False
        self._slot_map = slot_map

    def _handle_failure(self, error: Exception) -> None:
        self._topology.handle_failure(error)
        if not self._is_outage_logged:
            log.warning("Redis failed (%s); serving without the cache.", describe_error(error))
        self._is_outage_logged = True


def send_keepalives(slot_map: SlotMap) -> None:
    for node in slot_map.nodes:
        if time.monotonic() - node.last_used_at > MAX_IDLE_S:
            node.send_keepalive()


def describe_error(error: Exception) -> str:
    """Return the type of `error`, and the message of the socket or TLS error that caused it.

    The message of `error` itself is omitted, because it may quote a password.
    """
    if isinstance(error, MissingAclRulesError):
        return str(error)
    cause = error.__context__
    while cause and not isinstance(cause, OSError):
        cause = cause.__context__
    return f"{type(error).__name__}: {cause}" if cause else type(error).__name__
