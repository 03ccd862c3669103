"""The interface of a key-value store, its in-process implementation, and the value encoding."""

from collections.abc import Iterable
from typing import Protocol

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from ngramd.common.arrays import Array
from ngramd.common.caching import BoundedCache

# Increment the number when a value's layout or meaning changes: releases may share one Redis.
KEY_PREFIX = "ngramd:2"
CHECKSUM_BYTES = 8

_decoder = msgspec.msgpack.Decoder(list[tuple[str, list[int], bytearray]])


class Store(Protocol):
    """A thread-safe mapping of bytes to bytes that may evict any entry and never raises."""

    @property
    def is_available(self) -> bool: ...

    def connect(self) -> None:
        """Prepare the store for this process. Call it once, after any fork."""

    def get(self, key: bytes) -> bytes | None: ...

    def set(self, key: bytes, value: bytes) -> None: ...


class MemoryStore(BoundedCache[bytes, bytes]):
    """An LRU cache of up to `max_bytes` in this process. Values are immutable, so none expires."""

    is_available = True

    def connect(self) -> None:
        pass


def serialize_arrays(arrays: Iterable[Array]) -> bytes:
    return msgspec.msgpack.encode(
        [(array.dtype.str, array.shape, array.tobytes()) for array in arrays]
    )


def serialize_with_checksum(key: bytes, arrays: Iterable[Array]) -> bytes:
    """Return `arrays` as bytes, prefixed with a checksum of those bytes and of `key`.

    A shared store can hold arbitrary data, including a valid value under the wrong key.
    """
    payload = serialize_arrays(arrays)
    return xxh3_64_digest(key + payload) + payload


def deserialize_verified(key: bytes, value: bytes) -> list[Array] | None:
    """Return the writable arrays in `value`, or None if its checksum for `key` does not match."""
    checksum, payload = value[:CHECKSUM_BYTES], value[CHECKSUM_BYTES:]
    if checksum != xxh3_64_digest(key + payload):
        return None
    return [
        np.frombuffer(data, dtype).reshape(shape) for dtype, shape, data in _decoder.decode(payload)
    ]
