"""Making `os.fork` wait for a thread that is compiling or loading a kernel.

The child would otherwise inherit the locks of Numba and LLVM without the thread that holds them,
and their data half updated. The kernel cache's lock files are held only within the compiler lock.
"""

import os

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock


def _acquire_compiler_locks() -> None:
    global_compiler_lock.acquire()
    ffi.lib._lock.__enter__()  # finalizers take it without the compiler lock


def _release_compiler_locks() -> None:
    ffi.lib._lock.__exit__()
    global_compiler_lock.release()


def register_fork_handlers() -> None:
    os.register_at_fork(
        before=_acquire_compiler_locks,
        after_in_parent=_release_compiler_locks,
        after_in_child=_release_compiler_locks,
    )
