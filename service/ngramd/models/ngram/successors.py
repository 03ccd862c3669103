"""The successors of a context: the words that are stored after it.

The file lists the successors of each word, sorted by descending stored probability and then by id,
with blank entries last. The lists are concatenated and bit-packed. A longer context's successors
are a subset of its suffix's, and are found by looking those up.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array, UInt8Array
from ngramd.common.locking import ForkSafeLock
from ngramd.common.packed_array import PackedArray, compute_packed_size, read_packed_item
from ngramd.errors import ModelFormatError
from ngramd.io.container import RECOVERY_HINT
from ngramd.jit import inline, kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.jit.pointers import allocate_on_stack, get_pointer
from ngramd.models.ngram.lookup import read_backoff, read_unigram_log_prob
from ngramd.models.ngram.table import (
    ARRAY_SIZE,
    CHUNK_SIZE,
    NgramTables,
    collect_indices,
    find_entries,
    get_table,
    unpack_codes,
)
from ngramd.vocabulary.vocabulary import FIRST_WORD

CACHE_BYTES = 24 << 20  # of each of a model's two caches, in each process
MIN_CACHED_LOOKUPS = 1_024  # a list that takes fewer lookups is not cached
BYTES_PER_LIST, BYTES_PER_SUCCESSOR = 1_000, 28  # with the arrays that sampling adds
_INVALID_SUCCESSOR = (
    f"The model is corrupt: its section followers has an invalid id. {RECOVERY_HINT}"
)


class Successors(NamedTuple):
    """The file's lists of each word's successors."""

    offsets: Int64Array  # [vocabulary_size + 1]
    packed: UInt8Array
    bits: int


def compute_id_bits(vocabulary_size: int) -> int:
    """Return the number of bits that an id below `vocabulary_size` needs."""
    return (vocabulary_size - 1).bit_length()


def compute_successor_bytes(vocabulary_size: int, bigram_count: int) -> int:
    """Return the size of `Successors.packed` for `bigram_count` bigrams."""
    return compute_packed_size(bigram_count, compute_id_bits(vocabulary_size))


@inline
def get_successor(successors: Successors, index: int) -> int:
    """Return the id at `index` in the concatenated lists of `successors`."""
    word = read_packed_item(PackedArray(get_pointer(successors.packed), successors.bits), index)
    if word >= len(successors.offsets) - 1:  # checking all of them would slow down every load
        raise ModelFormatError(_INVALID_SUCCESSOR)
    return word


class SuccessorList:
    """The successors of one context under the backoff rule, without special tokens."""

    def __init__(
        self, ids: Int32Array, indices: Int32Array, log10_probs: Float64Array, maximum: float
    ) -> None:
        self.ids = ids
        self.indices = indices  # into the list of the context's last word
        self.log10_probs = log10_probs  # after this context, without any longer one's backoff
        self.max_log10_prob = maximum
        # Set on first use by `BackoffDistributions`. The tuple starts with the temperature.
        self.unigram_ranks: Int32Array | None = None
        self.sampling_weights: tuple[float, Float64Array, float] | None = None


class SuccessorFinder:
    """A builder of successor lists, which caches those that take many lookups."""

    def __init__(self, tables: NgramTables, successors: Successors) -> None:
        self._tables, self._successors = tables, successors
        # Words have their own cache: their lists are large, and would evict those of longer
        # contexts, which save many more lookups per byte.
        self._caches: list[LRUCache[tuple[int, int], SuccessorList]] = []
        _replace_caches(self._caches)
        self._lock = ForkSafeLock(partial(_replace_caches, self._caches))

    def find_successor_lists(self, state: Int64Array) -> list[SuccessorList]:
        """Return the successor list of each suffix of `state`, shortest first.

        The result ends before the first suffix that has no successors.
        """
        lists: list[SuccessorList] = []
        for length, context in enumerate(state[: len(self._tables.descriptors) - 1].tolist(), 1):
            if context < 0:
                break
            successor_list = self._find_successor_list(
                length, context, lists[-1] if lists else None
            )
            if not len(successor_list.ids):
                break
            lists.append(successor_list)
        return lists

    def _find_successor_list(
        self, length: int, context: int, suffix: SuccessorList | None
    ) -> SuccessorList:
        """Return the successor list of the slot `context` of order `length`.

        `suffix` is the list of that context without its first word, or None if `length` is 1.
        """
        offsets = self._successors.offsets
        lookup_count = len(suffix.ids) if suffix else offsets[context + 1] - offsets[context]
        cache, is_cacheable = self._caches[length > 1], lookup_count >= MIN_CACHED_LOOKUPS
        if is_cacheable:
            with self._lock:
                if (cached := cache.get((length, context))) is not None:
                    return cached
        memory, descriptors = self._tables
        if suffix:
            candidates = suffix.ids, suffix.indices, suffix.log10_probs
        else:
            candidates = unpack_successors(memory, descriptors, *self._successors, context)
        result = SuccessorList(
            *filter_successors(memory, descriptors, length, context, *candidates)
        )
        if is_cacheable and _estimate_bytes(result) <= CACHE_BYTES:
            with self._lock:
                cache[length, context] = result
        return result


def _replace_caches(caches: list[LRUCache[tuple[int, int], SuccessorList]]) -> None:
    """Replace the items of `caches` by two empty caches."""
    caches[:] = [LRUCache(CACHE_BYTES, _estimate_bytes) for _ in range(2)]


def _estimate_bytes(successor_list: SuccessorList) -> int:
    """Return an upper bound on the memory that `successor_list` holds."""
    return BYTES_PER_LIST + BYTES_PER_SUCCESSOR * len(successor_list.ids)


@kernel
def unpack_successors(
    memory: UInt8Array,
    descriptors: Array,
    offsets: Int64Array,
    packed: UInt8Array,
    bits: int,
    word: int,
) -> tuple[Int32Array, Int32Array, Float64Array]:
    """Return the ids, the indices and the unigram log10 probabilities of `word`'s successors."""
    unigrams = get_table(NgramTables(memory, descriptors), ZERO)
    successors, size = Successors(offsets, packed, bits), offsets[word + 1] - offsets[word]
    ids, indices = np.empty(size, np.int32), np.empty(size, np.int32)
    log10_probs, count = np.empty(size, np.float64), ZERO
    for index in range(offsets[word], offsets[word + 1]):
        successor = get_successor(successors, index)
        ids[count], indices[count] = successor, count
        log10_probs[count] = read_unigram_log_prob(unigrams, successor)
        count += successor >= FIRST_WORD
    return ids[:count], indices[:count], log10_probs[:count]


@kernel
def filter_successors(
    memory: UInt8Array,
    descriptors: Array,
    length: int,
    context: int,
    ids: Int32Array,
    indices: Int32Array,
    log10_probs: Float64Array,
) -> tuple[Int32Array, Int32Array, Float64Array, float]:
    """Return the arguments of the `SuccessorList` of the slot `context` of order `length`.

    `ids`, `indices` and `log10_probs` are those of the context without its first word.
    """
    tables = NgramTables(memory, descriptors)
    table = get_table(tables, length)
    backoff = read_backoff(get_table(tables, length - 1), length, context)
    contexts = allocate_on_stack(ARRAY_SIZE, np.int64)
    slots = allocate_on_stack(ARRAY_SIZE, np.int64)
    codes, flags = allocate_on_stack(ARRAY_SIZE, np.int64), allocate_on_stack(ARRAY_SIZE, np.uint8)
    matches = allocate_on_stack(ARRAY_SIZE, np.uint16)
    for i in range(min(CHUNK_SIZE, len(ids))):
        contexts[i] = context
    sources, values = np.empty(len(ids), np.int32), np.empty(len(ids), np.float32)
    count = ZERO
    for start in range(0, len(ids), CHUNK_SIZE):
        size = min(CHUNK_SIZE, len(ids) - start)
        words = get_pointer(ids) + start
        find_entries(table, contexts, words, size, slots, codes)
        for i in range(size):
            flags[i] = slots[i] >= 0
        for match in range(collect_indices(flags, size, matches)):
            sources[count] = start + matches[match]
            values[count] = unpack_codes(table, codes[matches[match]])[0]
            count += 1
    new_ids, new_indices = np.empty(count, np.int32), np.empty(count, np.int32)
    new_log10_probs, maximum = np.empty(count, np.float64), -math.inf
    for i in range(count):
        source = sources[i]
        new_ids[i] = ids[source]
        new_indices[i] = indices[source] if length > 1 else i  # a corrupt list has extra words
        new_log10_probs[i] = log10_probs[source] + backoff if math.isnan(values[i]) else values[i]
        maximum = max(maximum, new_log10_probs[i])
    return new_ids, new_indices, new_log10_probs, maximum
