"""The on-disk cache of compiled kernels: one file per kernel, signature and processor.

A file's name is a hash of all that determines its content. No index exists that could be corrupt or
stale, and installations and concurrent processes can share a directory.
"""

import fcntl
import os
import pickle
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numba
import numpy as np
import xxhash
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from ngramd.common.compile_events import notify_compilation_listeners
from ngramd.jit.build import IS_CHECKED_BUILD
from ngramd.jit.fingerprint import compute_fingerprint

CHECKSUM_SIZE = 8
LOCK_TIMEOUT_S = 180  # a process whose compilation failed may keep its lock
LOCK_POLL_INTERVAL_S = 0.1


def list_cache_directories() -> list[Path]:
    """Return the directories to search, in order. The first writable one receives new files."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR)]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [Path(__file__).with_name("__pycache__"), Path(user_cache, "ngramd")]


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The cache through which a Numba dispatcher loads and saves a kernel's machine code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._lock_file: IO[bytes] | None = None

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the compiled kernel for `signature`, or None if this process must compile it."""
        file_name = self._build_file_name(signature, target_context.codegen())
        if (payload := _read_payload(file_name)) is None:
            notify_compilation_listeners()
            self._lock_file = _acquire_lock(file_name)  # another process may be compiling it
            if (payload := _read_payload(file_name)) is None:
                return None
            self._release_lock()
        # Machine code needs only Numba's runtime. `refresh` would import all its code generators.
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store `result` atomically. Without a writable directory, each process compiles again."""
        if not result.library.has_dynamic_globals:  # addresses that are valid in this process only
            file_name = self._build_file_name(signature, result.codegen)
            _write_payload(file_name, serialize.dumps(result._reduce()))
        self._release_lock()

    def _release_lock(self) -> None:
        if self._lock_file is not None:
            with suppress(OSError):
                Path(self._lock_file.name).unlink()
            self._lock_file.close()
            self._lock_file = None

    def _build_file_name(self, signature: Any, codegen: Any) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, np.__version__
        environment = (
            versions,
            codegen.magic_tuple(),
            IS_CHECKED_BUILD,
            numba.config.BOUNDSCHECK,
            int(numba.config.OPT),
        )
        # A signature is a tuple of types, or an object that holds them as `args`.
        argument_types = [str(type_) for type_ in getattr(signature, "args", signature)]
        key = repr((compute_fingerprint(self._function), argument_types, environment))
        return f"{self._function.__name__}-{xxhash.xxh3_128_hexdigest(key.encode())}.kernel"


def _read_payload(file_name: str) -> bytes | None:
    """Return the content of the first cache file called `file_name` whose checksum matches."""
    for directory in list_cache_directories():
        with suppress(OSError):
            content = (directory / file_name).read_bytes()
            checksum, payload = content[:CHECKSUM_SIZE], content[CHECKSUM_SIZE:]
            if checksum == xxhash.xxh3_64_digest(payload):
                return payload
    return None


def _write_payload(file_name: str, payload: bytes) -> None:
    for directory in list_cache_directories():
        temporary_path = directory / f"{secrets.token_hex(8)}.tmp"
        try:
            temporary_path.write_bytes(xxhash.xxh3_64_digest(payload) + payload)
            temporary_path.replace(directory / file_name)
            return
        except OSError:
            with suppress(OSError):
                temporary_path.unlink()


def _acquire_lock(file_name: str) -> IO[bytes] | None:
    """Return the lock file of `file_name` once no other process holds it; None if unwritable."""
    for directory in list_cache_directories():
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            lock_file = (directory / f"{file_name}.lock").open("wb")
            deadline = time.monotonic() + LOCK_TIMEOUT_S
            while not _try_lock(lock_file) and time.monotonic() < deadline:
                time.sleep(LOCK_POLL_INTERVAL_S)
            return lock_file
    return None


def _try_lock(file: IO[bytes]) -> bool:
    """Return False if another process holds the lock on `file`."""
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # any other error means that the file system has no locks
        return not isinstance(error, BlockingIOError | PermissionError)
    return True
