"""Storage for the results of a build's stages: in memory, or in the files of one directory.

A file is a pickle with out-of-band buffers, so that loading maps its arrays and copies nothing.
"""

import itertools
import mmap
import os
import pickle
import secrets
import struct
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Generic, TypeVar, cast

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from ngramd.common.arrays import Array
from ngramd.io.container import ALIGNMENT
from ngramd.jit import short_kernel
from ngramd.jit.pointers import count_bytes_to_alignment

ValueT = TypeVar("ValueT")
SUFFIX = ".part"
FOOTER = struct.Struct("<QQ")  # the pickle's offset, and a checksum of the preceding bytes


@dataclass(frozen=True)
class StoredValue(Generic[ValueT]):
    """A value, or the path of the file that holds it. A path can be sent to another machine."""

    value_or_path: ValueT | Path

    def load(self) -> ValueT:
        if not isinstance(self.value_or_path, Path):
            return self.value_or_path
        content = _map_file(self.value_or_path)
        start, _ = FOOTER.unpack(content[-FOOTER.size :])
        skeleton, spans = pickle.loads(content[start:])
        return cast(
            ValueT, pickle.loads(skeleton, buffers=[content[slice(*span)] for span in spans])
        )

    def discard(self) -> None:
        if isinstance(self.value_or_path, Path):
            self.value_or_path.unlink(missing_ok=True)


@dataclass(frozen=True)
class SpillStore:
    directory: Path | None = None  # None for memory

    def store_value(self, name: str, value: ValueT) -> StoredValue[ValueT]:
        """Return a reference to `value`, written to a file for `name` if `directory` is set."""
        if self.directory is None:
            return StoredValue(value)
        _write_file(self.directory / (name + SUFFIX), value)
        return StoredValue(self.directory / (name + SUFFIX))

    def load_or_compute(self, name: str, compute: Callable[[], ValueT]) -> StoredValue[ValueT]:
        """Return the value that an earlier attempt stored under `name`, or store `compute()`."""
        if self.directory is not None and (self.directory / (name + SUFFIX)).exists():
            return StoredValue(self.directory / (name + SUFFIX))
        return self.store_value(name, compute())

    def allocate_zeros(self, count: int, dtype: DTypeLike) -> Array:
        """Return `count` zeros of `dtype`, aligned to a cache line; on disk, a mapped file."""
        size = count * np.dtype(dtype).itemsize
        if self.directory is None:
            buffer = np.zeros(size + ALIGNMENT, np.uint8)
            return buffer[_find_aligned_offset(buffer) :][:size].view(dtype)
        with tempfile.TemporaryFile(dir=self.directory) as file:
            _reserve_disk_space(file, max(size, 1))
            return np.ndarray(count, dtype, mmap.mmap(file.fileno(), 0))

    def is_intact(self) -> bool:
        """Return whether every file matches its checksum. Files are not synced to disk."""
        return self.directory is None or all(
            map(_verify_checksum, self.directory.glob("*" + SUFFIX))
        )


@short_kernel
def _find_aligned_offset(buffer: Array) -> int:
    return count_bytes_to_alignment(buffer, ALIGNMENT)


def release_pages(*arrays: Array) -> None:
    """Remove the pages of disk-backed `arrays` from the resident set, keeping their content."""
    for array in arrays:
        if isinstance(array.base, mmap.mmap):
            array.base.madvise(mmap.MADV_DONTNEED)


def _reserve_disk_space(file: IO[bytes], size: int) -> None:
    """Allocate `size` bytes of disk space for `file`.

    On a full disk, a write to a sparse mapping would raise SIGBUS.
    """
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
    else:  # macOS
        file.writelines(bytes(min(size - offset, 1 << 20)) for offset in range(0, size, 1 << 20))
        file.flush()


def _map_file(path: Path) -> memoryview:
    """Return a copy-on-write mapping of `path`: kernels are compiled for writable arrays."""
    with path.open("rb", buffering=0) as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


def _write_file(path: Path, value: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    parts, spans, size = list[bytes | memoryview](), [], 0
    for buffer in map(pickle.PickleBuffer.raw, buffers):
        parts += [buffer, bytes(-len(buffer) % ALIGNMENT)]
        spans.append((size, size + len(buffer)))
        size += len(buffer) + len(parts[-1])
    temporary_path, checksum = path.with_suffix("." + secrets.token_hex(4)), xxhash.xxh3_64()
    with temporary_path.open("wb") as file:
        for part in itertools.chain(parts, [pickle.dumps((skeleton, spans))]):
            checksum.update(part)
            file.write(part)
        file.write(FOOTER.pack(size, checksum.intdigest()))
    temporary_path.replace(path)


def _verify_checksum(path: Path) -> bool:
    if path.stat().st_size < FOOTER.size:
        return False
    content = _map_file(path)
    checksum: int = FOOTER.unpack(content[-FOOTER.size :])[1]
    return checksum == xxhash.xxh3_64_intdigest(content[: -FOOTER.size])
