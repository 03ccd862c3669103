"""Converting the levels of a partition to the shards that the packer takes."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from ngramd.common.arrays import BoolArray, Float32Array, Int32Array
from ngramd.execution.spill import StoredValue
from ngramd.training.ngram.grouping import Level, decode_contexts
from ngramd.training.tables.estimated_model import Shard, ShardLoader

# A partition's shards, by order.
Shards = dict[int, Shard]


def make_shard(
    levels: list[Level],
    suffix: tuple[int, ...],
    backoffs: Float32Array,
    is_context: BoolArray,
    log_probs: Float32Array,
    is_stored: BoolArray,
) -> Shard:
    """Return the part of `levels[-1]` that the masks `is_context` and `is_stored` select."""
    context_indices, words = levels[-1].context_indices, levels[-1].words
    decode = partial(decode_contexts, [level.contexts for level in levels], suffix)
    if is_stored.all() and is_context.all():
        return Shard(partial(decode, None), backoffs, context_indices, words, log_probs)
    retained_contexts = np.flatnonzero(is_context).astype(np.int32)
    retained_ngrams = np.flatnonzero(is_stored)
    contexts: Callable[[], Int32Array] = partial(decode, retained_contexts)
    if 2 * len(retained_contexts) < len(
        is_context
    ):  # the decoded words are smaller than the levels
        contexts = partial(np.asarray, contexts())
    renumbered = (np.cumsum(is_context, dtype=np.int32) - 1).take(
        context_indices.take(retained_ngrams)
    )
    return Shard(
        contexts,
        backoffs[retained_contexts],
        renumbered,
        words.take(retained_ngrams),
        log_probs.take(retained_ngrams),
    )


def group_shards_by_order(
    partitions: Iterable[StoredValue[Shards]], order: int
) -> list[list[ShardLoader]]:
    """Return the loaders of the shards in `partitions`, for each order from 2 to `order`."""
    loaders = [list[ShardLoader]() for _ in range(order - 1)]
    for partition in partitions:
        for length in partition.load():
            loaders[length - 2].append(partial(_load_shard, partition, length))
    return loaders


def _load_shard(partition: StoredValue[Shards], order: int) -> Shard:
    return partition.load()[order]
