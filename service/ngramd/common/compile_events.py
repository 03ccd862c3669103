"""The event of a kernel cache miss. This module is separate so that listeners need no Numba."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_listeners: list[Callable[[], None]] = []


@contextmanager
def listen_for_compilation(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener` once, before the first kernel that has to be compiled in this context."""
    _listeners.append(listener)
    try:
        yield
    finally:
        with suppress(ValueError):  # it has been called
            _listeners.remove(listener)


def notify_compilation_listeners() -> None:
    """Call and remove the listeners."""
    while _listeners:
        _listeners.pop(0)()
