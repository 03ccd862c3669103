"""Linear probing, for the hash tables in which the searches merge equal hypotheses."""

from collections.abc import Callable
from typing import TypeVar

from ngramd.common.arrays import Int32Array
from ngramd.decoding.search_arrays import EMPTY_BUCKET, get_first_bucket
from ngramd.jit import inline
from ngramd.jit.intrinsics import int64

KeyT = TypeVar("KeyT")


def define_bucket_search(
    matches_key: Callable[[int, KeyT], bool],
) -> Callable[[Int32Array, int, KeyT], int]:
    """Return a kernel that finds a key's bucket, given the kernel `matches_key(item, key)`."""

    @inline
    def find_bucket(buckets: Int32Array, hash_value: int, key: KeyT) -> int:
        """Return the index of the item of `buckets` that matches `key`, or of an empty bucket.

        `hash_value` is that of `key`. At least one bucket must be empty.
        """
        bucket = get_first_bucket(hash_value, len(buckets))
        while buckets[bucket] != EMPTY_BUCKET and not matches_key(int64(buckets[bucket]), key):
            bucket = bucket + 1 if bucket + 1 < len(buckets) else 0
        return bucket

    return find_bucket
