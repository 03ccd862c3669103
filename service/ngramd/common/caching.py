"""Thread-safe caches that are bounded by the bytes of their keys and values."""

import sys
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar, TypeVarTuple

from cachetools import LRUCache

from ngramd.common.locking import ForkSafeLock

ENTRY_OVERHEAD_BYTES = 512  # of one entry, in the cache's own data structures

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Arguments = TypeVarTuple("Arguments")


def estimate_bytes(value: object) -> int:
    """Return the memory of `value`, including the items of built-in containers and array data.

    Any other object counts without its attributes. An item counts once per reference.
    """
    size = sys.getsizeof(value)
    if isinstance(value, (tuple, list, set, frozenset)):
        return size + sum(map(estimate_bytes, value))
    if isinstance(value, dict):
        return size + sum(map(estimate_bytes, value)) + sum(map(estimate_bytes, value.values()))
    if getattr(value, "base", None) is not None:  # an array view; the CLI must not import NumPy
        return size + getattr(value, "nbytes", 0)
    return size


def estimate_entry_bytes(key: object, value: object) -> int:
    return estimate_bytes(key) + estimate_bytes(value)


class _EntrySizes(LRUCache[Any, int]):
    """The size of each entry of `entries`. Evicting a size removes its entry."""

    def __init__(self, max_bytes: int, entries: dict[Any, Any]) -> None:
        super().__init__(max_bytes, getsizeof=int)
        self._entries = entries

    def reset(self) -> None:
        """Remove all entries, even if an update was interrupted."""
        self._entries.clear()
        super().__init__(self.maxsize, getsizeof=int)

    def popitem(self) -> tuple[Any, int]:
        key, size = super().popitem()
        del self._entries[key]
        return key, size


class BoundedCache(Generic[Key, Value]):
    """An LRU cache of at most `max_bytes`. `get_size(key, value)` is the memory of one entry."""

    def __init__(
        self, max_bytes: int, get_size: Callable[[Key, Value], int] = estimate_entry_bytes
    ) -> None:
        self.entries: dict[Key, Value] = {}  # for reading without the lock or the LRU update
        self._sizes = _EntrySizes(max_bytes, self.entries)
        self._get_size = get_size
        self._lock = ForkSafeLock(self._sizes.reset)

    def get(self, key: Key) -> Value | None:
        """Return the value of `key` and mark it as recently used, or return None."""
        with self._lock:
            self._sizes.get(key)
            return self.entries.get(key)

    def set(self, key: Key, value: Value) -> None:
        """Store `value`, unless the entry is larger than the whole cache."""
        size = self._get_size(key, value) + ENTRY_OVERHEAD_BYTES
        if size <= self._sizes.maxsize:
            with self._lock:
                self._sizes[key] = size
                self.entries[key] = value


def memoize(
    max_bytes: int, get_size: Callable[[Any, Any], int] = estimate_entry_bytes
) -> Callable[[Callable[[*Arguments], Value]], Callable[[*Arguments], Value]]:
    """Return a decorator that caches up to `max_bytes` of results by positional arguments.

    `get_size(arguments, result)` is the memory of one entry. A hit is one dictionary lookup and
    takes no lock, so entries are evicted in the order of insertion.
    """

    def decorate(function: Callable[[*Arguments], Value]) -> Callable[[*Arguments], Value]:
        cache = BoundedCache[Any, Any](max_bytes, get_size)
        get_result, missing = cache.entries.get, object()

        def call_cached(*arguments: *Arguments) -> Value:
            result: Value = get_result(arguments, missing)
            if result is missing:
                result = function(*arguments)
                cache.set(arguments, result)
            return result

        return call_cached

    return decorate
