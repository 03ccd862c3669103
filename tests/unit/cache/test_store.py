import numpy as np

from ngramd.cache.store import (
    MemoryStore,
    deserialize_verified,
    serialize_with_checksum,
)
from ngramd.common.caching import ENTRY_OVERHEAD_BYTES, estimate_entry_bytes

ARRAYS = [np.array([-0.0, np.nan, -np.inf, 0.1]), np.zeros((2, 0), np.int64), np.array(7, np.int32)]


def test_memory_store_evicts_least_recently_used_value():
    store = MemoryStore(2 * (estimate_entry_bytes(b"a", b"1") + ENTRY_OVERHEAD_BYTES))
    store.set(b"a", b"1")
    store.set(b"b", b"2")
    store.get(b"a")
    store.set(b"c", b"3")
    store.set(b"d", b"too large" * 1000)
    assert [store.get(key) for key in (b"a", b"b", b"c", b"d")] == [b"1", None, b"3", None]


def test_serialization_preserves_arrays_bit_for_bit():
    for before, after in zip(
        ARRAYS, deserialize_verified(b"key", serialize_with_checksum(b"key", ARRAYS)), strict=True
    ):
        assert (after.dtype, after.shape) == (before.dtype, before.shape)
        assert after.tobytes() == before.tobytes()
        assert after.flags.writeable  # a kernel would be compiled anew for a read-only array


def test_deserialize_verified_rejects_any_corruption():
    value = serialize_with_checksum(b"key", ARRAYS)
    assert deserialize_verified(b"other key", value) is None
    for offset in range(len(value)):
        assert deserialize_verified(b"key", value[:offset]) is None
        assert (
            deserialize_verified(
                b"key", value[:offset] + bytes([value[offset] ^ 1]) + value[offset + 1 :]
            )
            is None
        )
