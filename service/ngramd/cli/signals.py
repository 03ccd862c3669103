"""Termination by a signal: temporary files are removed, and nothing is printed."""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

SIGNAL_EXIT_BASE = 128  # a shell reports termination by signal N as 128 + N
TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# `timeout` signals both the process and its group; the second signal must not abort the cleanup.
DUPLICATE_SIGNAL_WINDOW_S = 1.0
RESEND_DELAY_S = 0.02


class SignalInterrupt(BaseException):
    """The exception that a termination signal raises in the main thread.

    Raising it lets `finally` blocks run.
    """


class _SignalHandler:
    def __init__(self) -> None:
        self.signal_number, self.raised_at = 0, -DUPLICATE_SIGNAL_WINDOW_S
        self.previous_unraisable_hook = sys.unraisablehook

    def raise_interrupt(self, signal_number: int, _frame: FrameType | None) -> None:
        if time.monotonic() - self.raised_at >= DUPLICATE_SIGNAL_WINDOW_S:
            self.signal_number, self.raised_at = signal_number, time.monotonic()
            raise SignalInterrupt

    def handle_unraisable(self, unraisable: Any) -> None:
        """Resend the signal if `unraisable` is a SignalInterrupt; else call the previous hook.

        A finalizer or a C callback, such as LLVM's, discards the exceptions raised in it.
        """
        if not isinstance(unraisable.exc_value, SignalInterrupt):
            self.previous_unraisable_hook(unraisable)
            return
        self.raised_at -= DUPLICATE_SIGNAL_WINDOW_S
        timer = threading.Timer(RESEND_DELAY_S, os.kill, (os.getpid(), self.signal_number))
        timer.daemon = True
        timer.start()


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Unwind the stack on SIGINT, SIGTERM or SIGHUP, then exit with 128 + the signal number.

    A signal that the parent process ignores, as under `nohup`, stays ignored.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = _SignalHandler()
    previous_handlers = {
        number: signal.signal(number, handler.raise_interrupt)
        for number in TERMINATION_SIGNALS
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    sys.unraisablehook = handler.handle_unraisable
    try:
        yield
    except BaseException:  # an interrupted import may have replaced the SignalInterrupt
        if not handler.signal_number:
            raise
    finally:
        sys.unraisablehook = handler.previous_unraisable_hook
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)
        if signal.SIGINT in previous_handlers:  # no KeyboardInterrupt during interpreter shutdown
            atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)
    if handler.signal_number:
        raise SystemExit(SIGNAL_EXIT_BASE + handler.signal_number)
