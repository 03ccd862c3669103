"""Converting an estimated model to the arrays of a model file, order by order."""

import itertools
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int32Array, Int64Array, UInt8Array
from ngramd.common.parallel import Workers
from ngramd.execution.spill import SpillStore, release_pages
from ngramd.jit import non_allocating_kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import allocate_on_stack, get_pointer, prefetch
from ngramd.models.ngram.geometry import (
    BUCKET_BYTES,
    UNQUANTIZED_BITS,
    Geometry,
    plan_table,
    plan_unigram_table,
)
from ngramd.models.ngram.header import Header
from ngramd.models.ngram.successors import compute_successor_bytes
from ngramd.models.ngram.table import (
    CHUNK_SIZE,
    LEAF_CODE,
    PREFETCH_DISTANCE,
    Location,
    NgramTables,
    describe_table,
    find_slots,
    get_bucket,
    get_table,
    write_backoff_code,
)
from ngramd.training.tables.cuckoo import fill_block, hash_by_block
from ngramd.training.tables.estimated_model import EstimatedModel, ShardLoader
from ngramd.training.tables.quantization import Codebook, ErrorStatistics, Histogram
from ngramd.training.tables.successor_lists import build_successor_lists

BLOCKS_PER_TASK = 8
PLANNED_SECTIONS = ("table_", "probs_", "backoffs_", "followers")


def pack_model(
    estimate: EstimatedModel, bits: int, workers: Workers, store: SpillStore
) -> tuple[Header, dict[str, Array]]:
    """Return the header and sections of `estimate`, with its values quantized to `bits`."""
    packer = _Packer(estimate, bits, workers, store)
    for shards in estimate.shards:
        packer.add_order(shards)
    packer.header.quantization_error = {
        "mean": packer.errors.compute_mean(),
        "max": packer.errors.maximum,
    }
    return packer.header, packer.arrays


def estimate_table_bytes(
    vocabulary_size: int, entry_counts: Sequence[int], bits: int, has_codebooks: bool = True
) -> int:
    """Return the size in bytes at `bits` of the orders from 2 up, with `entry_counts` entries.

    It assumes that no table has to grow and, if `has_codebooks`, that all values are distinct.
    """
    size = compute_successor_bytes(vocabulary_size, sum(entry_counts[:1]))
    table = plan_unigram_table(vocabulary_size)
    for order, count in enumerate(entry_counts, 2):
        is_top_order = order == len(entry_counts) + 1
        table = plan_table(table, count, bits, is_top_order)
        size += table.count_buckets() * BUCKET_BYTES
        if has_codebooks and bits != UNQUANTIZED_BITS:
            size += (2 - is_top_order) * 4 * min(1 << bits, count + 1)
    return size


class _Packer:
    def __init__(
        self, estimate: EstimatedModel, bits: int, workers: Workers, store: SpillStore
    ) -> None:
        vocabulary_size = len(estimate.vocabulary)
        self.order, self.bits = len(estimate.shards) + 1, bits
        self.workers, self.store = workers, store
        self.errors = ErrorStatistics()
        self.geometries = [plan_unigram_table(vocabulary_size)]
        self.hash_tables: list[NgramTables] = []  # from order 2
        unigram_count = int(np.count_nonzero(~np.isnan(estimate.unigrams)))
        self.header = Header(
            estimate.smoothing, bits, [unigram_count], [vocabulary_size], [0], {"mean": 0, "max": 0}
        )
        self.arrays: dict[str, Array] = {
            "unigrams": np.stack(
                [estimate.unigrams, np.zeros(vocabulary_size, np.float32)], axis=1
            ),
            "by_probability": np.argsort(-estimate.unigrams, kind="stable").astype(np.int32),
        }
        self._add_successor_lists([], self._fit_codebook([], bits, 0))

    def add_order(self, shards: list[ShardLoader]) -> None:
        """Add the table of `shards`, and write their contexts' backoffs to the table below."""
        order = len(self.geometries) + 1
        sizes = list(self.workers.map(_count_entries, shards))
        shard_offsets = np.cumsum([0, *(size for size, _ in sizes)])
        entry_count, blank_count = int(shard_offsets[-1]), sum(blanks for _, blanks in sizes)
        probs = self._fit_codebook((load().log_probs for load in shards), self.bits, 0)
        if order == 2:
            self._add_successor_lists(shards, probs)
        backoff_bits = self.geometries[-1].backoff_bits
        backoffs = self._fit_codebook(
            (load().backoffs for load in shards), backoff_bits, LEAF_CODE + 1
        )
        plan = partial(plan_table, self.geometries[-1], entry_count, self.bits, order == self.order)
        hashes, codes, starts = self._hash_shards(shards, shard_offsets, plan(), probs, backoffs)
        for growth in itertools.count():
            geometry = plan(growth)
            buckets = self.store.allocate_zeros(geometry.count_buckets() * BUCKET_BYTES, np.uint8)
            if self._fill_table(geometry, buckets, hashes, codes, starts):
                break
        self.geometries.append(geometry)
        self.hash_tables.append(_view_table(geometry, buckets))
        self.arrays |= {f"table_{order}": buckets, f"probs_{order}": probs.get_code_values()}
        if order > 2:
            self.arrays[f"backoffs_{order - 1}"] = backoffs.get_code_values()
        self.header.ngrams.append(entry_count - blank_count)
        self.header.entries.append(entry_count)
        self.header.growth.append(growth)

    def _add_successor_lists(self, bigrams: list[ShardLoader], probs: Codebook) -> None:
        vocabulary_size = self.geometries[0].vocabulary_size
        offsets, packed, _ = build_successor_lists(
            bigrams, vocabulary_size, probs, self.workers, self.store
        )
        self.arrays |= {"follower_offsets": offsets, "followers": packed}

    def _fit_codebook(
        self, value_arrays: Iterable[Float32Array], bits: int, first_code: int
    ) -> Codebook:
        if bits == UNQUANTIZED_BITS:
            return Codebook(bits, first_code, np.empty(0, np.float32))
        code_count = (1 << bits) - first_code
        histogram = Histogram.from_parts([], code_count)
        histograms = self.workers.map(
            lambda values: Histogram.from_values(values, code_count), value_arrays
        )
        while batch := list(itertools.islice(histograms, 16)):
            histogram = Histogram.from_parts([histogram, *batch], code_count)
        codebook = Codebook.from_histogram(histogram, bits, first_code)
        self.errors.add_errors(histogram, codebook)
        return codebook

    def _hash_shards(
        self,
        shards: list[ShardLoader],
        shard_offsets: Int64Array,
        geometry: Geometry,
        probs: Codebook,
        backoffs: Codebook,
    ) -> tuple[Int64Array, Array, Int64Array]:
        """Return the hash and `probs` code of each n-gram in `shards`, and the block offsets.

        The offsets have one row per shard. Each context's `backoffs` code is written to the table
        of the next lower order.
        """
        hashes = self.store.allocate_zeros(shard_offsets[-1], np.int64)
        codes = self.store.allocate_zeros(shard_offsets[-1], np.uint32)
        starts = self.store.allocate_zeros(len(shards) * (geometry.block_count + 1), np.int64)
        starts = starts.reshape(len(shards), geometry.block_count + 1)
        table = _view_table(geometry, np.empty(0, np.uint8))

        def hash_shard(index: int) -> tuple[Int64Array, Array]:
            shard, shard_range = shards[index](), slice(*shard_offsets[index : index + 2])
            contexts = shard.load_contexts()
            slots = contexts[:, 0].astype(np.int64)
            for column, lower_table in enumerate(self.hash_tables, 1):
                _extend_slots(lower_table, contexts, column, slots)
            ngrams = shard.context_indices, shard.words, probs.encode_values(shard.log_probs)
            starts[index] = shard_range.start + hash_by_block(
                table, slots, *ngrams, hashes[shard_range], codes[shard_range]
            )
            release_pages(hashes, codes)
            return slots, backoffs.encode_values(shard.backoffs)

        stage = f"Hashing {len(self.geometries) + 1}-grams"
        for slots, backoff_codes in self.workers.map(hash_shard, range(len(shards)), stage):
            # Entries share bytes, so one thread writes them all.
            if len(self.geometries) == 1:
                self.arrays["unigrams"].view(np.uint32)[slots, 1] = backoff_codes
            else:
                _write_backoffs(self.hash_tables[-1], slots, backoff_codes)
        return hashes, codes, starts

    def _fill_table(
        self,
        geometry: Geometry,
        buckets: UInt8Array,
        hashes: Int64Array,
        codes: Array,
        starts: Int64Array,
    ) -> bool:
        """Insert `hashes` and their `codes` into `buckets`, and return whether all fit."""
        table = _view_table(geometry, buckets)

        def fill_blocks(first: int) -> bool:
            blocks = range(first, min(first + BLOCKS_PER_TASK, geometry.block_count))
            filled = all(fill_block(table, block, hashes, codes, starts) for block in blocks)
            release_pages(hashes, codes)
            return filled

        stage = f"Packing {len(self.geometries) + 1}-grams"
        first_blocks = range(0, geometry.block_count, BLOCKS_PER_TASK)
        results = list(self.workers.map(fill_blocks, first_blocks, stage))
        return all(results)


def _count_entries(load: ShardLoader) -> tuple[int, int]:
    """Return the number of entries in the shard that `load` returns, and the number of blanks."""
    log_probs = load().log_probs
    return len(log_probs), int(np.count_nonzero(np.isnan(log_probs)))


def _view_table(geometry: Geometry, buckets: UInt8Array) -> NgramTables:
    """Return the table of `geometry` in `buckets`, without codebooks."""
    return NgramTables(buckets, describe_table(geometry, Location(0, len(buckets))))


@non_allocating_kernel
def _extend_slots(table: NgramTables, ids: Int32Array, column: int, slots: Int64Array) -> None:
    """Replace each `slots[i]` by the slot in `table` of (`slots[i]`, `ids[i, column]`)."""
    contexts = allocate_on_stack(CHUNK_SIZE, np.int64)
    words = allocate_on_stack(CHUNK_SIZE, np.int32)
    for first in range(0, len(ids), CHUNK_SIZE):
        count = min(CHUNK_SIZE, len(ids) - first)
        for i in range(count):
            contexts[i], words[i] = slots[first + i], ids[first + i, column]
        find_slots(get_table(table, ZERO), contexts, words, count, get_pointer(slots) + first)


@non_allocating_kernel
def _write_backoffs(tables: NgramTables, slots: Int64Array, codes: Array) -> None:
    """Write the backoff `codes` of `slots` to the only table of `tables`."""
    table = get_table(tables, ZERO)
    for i in range(len(slots)):
        prefetch(get_bucket(table, slots[min(i + PREFETCH_DISTANCE, len(slots) - 1)]))
        write_backoff_code(table, slots[i], int64(codes[i]))
