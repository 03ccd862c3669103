"""Building the successor lists that `models.ngram.successors` describes."""

import numpy as np

from ngramd.common.arrays import Float32Array, Int32Array, Int64Array
from ngramd.common.packed_array import PackedArray, write_packed_item
from ngramd.common.parallel import Workers
from ngramd.execution.spill import SpillStore
from ngramd.jit import kernel
from ngramd.jit.pointers import get_pointer
from ngramd.models.ngram.successors import Successors, compute_id_bits, compute_successor_bytes
from ngramd.training.tables.estimated_model import Shard, ShardLoader
from ngramd.training.tables.quantization import Codebook


def build_successor_lists(
    bigram_loaders: list[ShardLoader],
    vocabulary_size: int,
    prob_codebook: Codebook,
    workers: Workers,
    store: SpillStore,
) -> Successors:
    """Return the successors of each word in the shards of `bigram_loaders`.

    Each list is sorted by descending probability, as quantized by `prob_codebook`.
    """
    sizes = np.zeros(vocabulary_size + 1, np.int64)
    for shard in (load() for load in bigram_loaders):
        contexts = shard.load_contexts()[:, 0]
        sizes[contexts + 1] = np.bincount(shard.context_indices, minlength=len(contexts))
    offsets = np.cumsum(sizes)
    packed = store.allocate_zeros(
        compute_successor_bytes(vocabulary_size, int(offsets[-1])), np.uint8
    )
    successors = Successors(offsets, packed, compute_id_bits(vocabulary_size))

    def sort_shard(load: ShardLoader) -> tuple[Int32Array, Int32Array]:
        shard = load()
        indices = _argsort_bigrams(shard, prob_codebook.round_values(shard.log_probs))
        return shard.load_contexts()[shard.context_indices[indices], 0], shard.words[indices]

    for context_ids, ids in workers.map(sort_shard, bigram_loaders):
        _write_successors(successors, context_ids, ids)
    return successors


def _argsort_bigrams(shard: Shard, log_probs: Float32Array) -> Int64Array:
    """Return the indices that sort `shard` by context, descending `log_probs`, and word.

    Two integer sorts take a tenth of the time of `np.lexsort`.
    """
    costs = np.abs(log_probs).view(np.uint32).astype(np.int64)  # ordered like the floats, NaN last
    indices = np.argsort(costs << 32 | shard.words)
    keys = shard.context_indices[indices].astype(np.int64) << 32 | np.arange(len(indices))
    return indices.take(np.sort(keys) & 0xFFFFFFFF)


@kernel
def _write_successors(successors: Successors, context_ids: Int32Array, ids: Int32Array) -> None:
    """Append `ids[i]` to the list of `context_ids[i]`. Equal contexts must be consecutive."""
    index = 0
    for i in range(len(ids)):
        is_same_context = i and context_ids[i] == context_ids[i - 1]
        index = index + 1 if is_same_context else successors.offsets[context_ids[i]]
        write_packed_item(
            PackedArray(get_pointer(successors.packed), successors.bits), index, ids[i]
        )
