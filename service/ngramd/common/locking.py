"""Locks and cached attributes that stay usable in a child process after `os.fork`.

A child has only the thread that forked, so it could never acquire a lock that another one held.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

ValueT = TypeVar("ValueT")

_locks: "weakref.WeakSet[ForkSafeLock]" = weakref.WeakSet()
_registry_lock = threading.RLock()


class ForkSafeLock:
    """A lock that is released in a forked child, where its holder does not exist.

    `repair` is then called, to reset whatever the holder may have left half updated.
    """

    def __init__(self, repair: Callable[[], None] | None = None) -> None:
        self._lock, self._repair = threading.Lock(), repair
        with _registry_lock:
            _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def reset_after_fork(self) -> None:
        if self._lock.locked():
            self._lock = threading.Lock()
            if self._repair:
                self._repair()


def _reset_locks() -> None:
    _registry_lock.release()
    for lock in list(_locks):
        lock.reset_after_fork()


os.register_at_fork(
    before=_registry_lock.acquire,
    after_in_parent=_registry_lock.release,
    after_in_child=_reset_locks,
)


class cached_property(Generic[ValueT]):
    """`functools.cached_property` without the lock that it has in Python 3.11.

    Threads may compute the value concurrently. They all get the first one that is stored.
    """

    def __init__(self, compute: Callable[[Any], ValueT]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type) -> ValueT: ...

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
