"""Cooperative cancellation of long-running library calls.

A caller runs a call through `CancellationToken.run`. Each loop that can take long calls
`check_cancellation` about every 100 ms of work or more often, between calls of compiled kernels.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

ParametersT = ParamSpec("ParametersT")
ResultT = TypeVar("ResultT")


class OperationCancelledError(Exception):
    """The error raised when the current cancellation token has been cancelled."""


class CancellationToken:
    """A token that stops a running call when any thread calls `cancel`."""

    is_cancelled = False

    def cancel(self) -> None:
        self.is_cancelled = True

    def run(
        self,
        function: Callable[ParametersT, ResultT],
        *args: ParametersT.args,
        **kwargs: ParametersT.kwargs,
    ) -> ResultT:
        """Return `function(*args, **kwargs)`, run with this as the current token."""
        previous = _current_token.set(self)
        try:
            return function(*args, **kwargs)
        finally:
            _current_token.reset(previous)


_current_token: ContextVar[CancellationToken | None] = ContextVar("token", default=None)


def check_cancellation() -> None:
    """Raise `OperationCancelledError` if this thread has a current token and it is cancelled."""
    token = _current_token.get()
    if token is not None and token.is_cancelled:
        raise OperationCancelledError
