"""Memory-mapping a container, verifying its checksum, and detecting that it is overwritten."""

import mmap
import os
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import xxhash

from ngramd.common.locking import ForkSafeLock
from ngramd.errors import ModelFormatError
from ngramd.io.container.huge_pages import collapse_small_pages, request_huge_pages
from ngramd.io.container.layout import FORMAT_VERSION, MAGIC, PREAMBLE, RECOVERY_HINT, is_container
from ngramd.io.format_detection import describe_unsupported_file

READ_BYTES = 2**20
# Longer than a tick of the clock for file timestamps: a write after this delay changes them.
DEBOUNCE_S = 0.012
# Reading the file's status takes as long as scoring a sentence, so it is skipped between calls that
# follow each other within this time. Opening and overwriting a file takes 7 to 50 microseconds.
MAX_UNCHECKED_GAP_S = 2.5e-6
MAX_UNCHECKED_RUN_S = 200e-6  # of such calls; it bounds the delay for a concurrent write


class MappedFile:
    """A verified container's bytes, mapped read-only so that all processes share one copy."""

    def __init__(self, path: Path, volatile: bool = False) -> None:
        """Open and verify `path`.

        If `volatile` is true, it is verified with reads. They are slower than the memory map, but
        do not raise SIGBUS if another process truncates the file.
        """
        self.path = path
        if not is_container(path):
            raise ModelFormatError(describe_unsupported_file(path))
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._verified_status = self._read_status()
        self.size = self._verified_status[0]
        self._verification_lock = ForkSafeLock()
        self._is_overwritten = False
        self._last_call_time = self._next_check_time = 0.0
        self.verification_count = 1
        header_size, checksum = self._read_preamble()
        self._preamble = PREAMBLE.pack(MAGIC, FORMAT_VERSION, self.size, header_size, checksum)
        self._map = mmap.mmap(self._descriptor, self.size, access=mmap.ACCESS_READ)
        request_huge_pages(self._map)
        read = self._read_bytes if volatile else self._view_bytes
        if self._compute_checksum(read) != checksum:
            raise self.make_corruption_error("its checksum does not match")
        collapse_small_pages(self._map)
        self.fingerprint = checksum.hex()
        self._header_bytes = bytes(read(PREAMBLE.size, header_size))

    def check_unchanged(self) -> None:
        """Raise ModelFormatError if the file was overwritten. Call it before reading the map."""
        now = perf_counter()
        if now - self._last_call_time > MAX_UNCHECKED_GAP_S or now > self._next_check_time:
            self._check_status()
            now = perf_counter()
            self._next_check_time = now + MAX_UNCHECKED_RUN_S
        self._last_call_time = now

    def finish_use(self) -> None:
        """Record the end of the call that `check_unchanged` began, so a loop can skip checks."""
        self._last_call_time = perf_counter()

    def _check_status(self) -> None:
        try:
            # A write within one tick of the clock for timestamps can leave the status as it is.
            if self.is_intact() and self._map[: PREAMBLE.size] == self._preamble:
                return
            problem = "was overwritten"
        except OSError as error:
            problem = f"became unreadable ({error.strerror})"
        self._next_check_time = 0.0
        raise ModelFormatError(
            f"{self.path} {problem} after it was loaded. Load it again. To replace a model that is "
            'in use, write the new one under another name and rename it, as "mv" does.'
        )

    def has_changed(self) -> bool:
        """Return whether the file's status differs from when its content was last verified."""
        try:
            return self._read_status() != self._verified_status
        except OSError:
            return True

    def is_intact(self) -> bool:
        """Return whether the mapped file still has the content that was verified.

        A write can preserve the size and mtime, and `touch` changes timestamps without a write,
        so any change of status repeats the verification. Once false, the result stays false.
        Raises `OSError` if the file is unreadable, as a stale NFS file is.
        """
        if self._read_status() != self._verified_status:
            with self._verification_lock:
                status = self._read_status()
                if not self._is_overwritten and status != self._verified_status:
                    self._is_overwritten = not self._reverify_content(status)
                    if not self._is_overwritten:
                        self._verified_status = status
        return not self._is_overwritten

    def make_corruption_error(self, reason: str) -> ModelFormatError:
        """Return the error for invalid content, which `reason` describes."""
        return ModelFormatError(f"{self.path} is corrupt: {reason}. {RECOVERY_HINT}")

    def _read_bytes(self, start: int, size: int) -> bytes:
        return os.pread(self._descriptor, min(size, self.size), start)

    def _view_bytes(self, start: int, size: int) -> memoryview:
        return memoryview(self._map)[start : start + size]

    def _read_status(self) -> tuple[int, int, int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_nlink

    def _reverify_content(self, status: tuple[int, int, int, int]) -> bool:
        """Return whether the file, whose status has become `status`, has its original content."""
        if status[0] != self.size or self._read_bytes(0, PREAMBLE.size) != self._preamble:
            return False
        # Renaming another file over this one unlinks it, which changes ctime. That is how models
        # are swapped, so it must not delay requests.
        _, mtime_ns, _, link_count = self._verified_status
        if status[1] == mtime_ns and status[3] < link_count:
            return True
        time.sleep(DEBOUNCE_S)
        self.verification_count += 1
        return self._compute_checksum(self._read_bytes).hex() == self.fingerprint

    def _compute_checksum(self, read: Callable[[int, int], bytes | memoryview]) -> bytes:
        digest = xxhash.xxh3_128()
        for start in range(PREAMBLE.size, self.size, READ_BYTES):
            digest.update(read(start, READ_BYTES))
        return digest.digest()

    def _read_preamble(self) -> tuple[int, bytes]:
        preamble = self._read_bytes(0, PREAMBLE.size)
        if len(preamble) < PREAMBLE.size:
            raise ModelFormatError(
                f"{self.path} is truncated after {self.size} bytes. {RECOVERY_HINT}"
            )
        _, version, size, header_size, checksum = PREAMBLE.unpack(preamble)
        if version != FORMAT_VERSION:
            raise ModelFormatError(
                f"{self.path} has format version {version}, and this release reads version "
                f"{FORMAT_VERSION}. Upgrade ngramd, or copy the file again."
            )
        if size != self.size:
            raise ModelFormatError(
                f"{self.path} is {'truncated' if self.size < size else 'corrupt'}: it holds "
                f"{self.size:,} bytes but its header lists {size:,}. {RECOVERY_HINT}"
            )
        return header_size, checksum
