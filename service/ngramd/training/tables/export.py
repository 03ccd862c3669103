"""Reading n-grams back from the tables, where each is identified by its slot's dense index.

A parameter `table` of the type NgramTables is an item of `NgramModel.tables`, and holds one table.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int32Array, Int64Array
from ngramd.errors import ModelFormatError
from ngramd.formats.ngram_stream import Ngrams, NgramStream
from ngramd.io.container import RECOVERY_HINT
from ngramd.jit import inline, kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.jit.pointers import allocate_on_stack, prefetch
from ngramd.models.ngram.geometry import POSITION_BITS
from ngramd.models.ngram.model import NgramModel
from ngramd.models.ngram.table import (
    ABSENT,
    CHUNK_SIZE,
    PREFETCH_DISTANCE,
    NgramTables,
    Table,
    decode_backoff,
    find_slots,
    get_bucket,
    get_table,
    read_backoff_code,
    read_key,
    read_log_prob,
    to_dense_index,
    unhash_key,
)

SLOTS_PER_RANGE = 1 << 16
_INVALID_KEY = f"The model is corrupt: an n-gram has an invalid context. {RECOVERY_HINT}"


class Entries(NamedTuple):
    """A batch of entries read from one table."""

    indices: Int64Array
    contexts: Int64Array  # dense indices in the table below
    words: Int32Array
    log_probs: Float32Array
    backoffs: Float32Array

    def select_rows(self, rows: Array) -> "Entries":
        return Entries._make(array[rows] for array in self)


def count_slots(table: NgramTables) -> int:
    [descriptor] = table.descriptors
    return int(
        descriptor["block_count"] * descriptor["buckets_per_block"] * descriptor["bucket_size"]
    )


def split_slot_ranges(table: NgramTables) -> list[tuple[int, int]]:
    """Return the (start, stop) ranges of dense indices, one for each task, that cover `table`."""
    starts = range(0, count_slots(table), SLOTS_PER_RANGE)
    return [(start, min(start + SLOTS_PER_RANGE, count_slots(table))) for start in starts]


def read_unigrams(model: NgramModel) -> Ngrams:
    return Ngrams(np.arange(len(model.unigrams), dtype=np.int32)[:, None], *model.unigrams.T.copy())


def decode_indices(model: NgramModel, order: int, indices: Array) -> Int32Array:
    """Return the word ids, oldest first, of the n-grams at `indices` in the table of `order`."""
    ids = np.empty((len(indices), order), np.int32)
    _decode_indices(model.ngram_tables, order, indices.astype(np.int64), ids)
    return ids


def decode_entries(model: NgramModel, order: int, entries: Entries) -> Ngrams:
    """Return `entries`, from the table of `order`, with their word ids."""
    ids = np.empty((len(entries.words), order), np.int32)
    ids[:, -1] = entries.words
    _decode_indices(model.ngram_tables, order - 1, entries.contexts.copy(), ids)
    return Ngrams(ids, entries.log_probs, entries.backoffs)


def stream_ngrams(model: NgramModel) -> NgramStream:
    """Return all entries of `model`, including blanks, in chunks and unsorted."""
    higher_orders = (
        decode_entries(model, order, read_entries(table, *slot_range))
        for order, table in enumerate(model.tables[1:], 2)
        for slot_range in split_slot_ranges(table)
    )
    return NgramStream(model.vocabulary, model.header.entries, read_unigrams(model), higher_orders)


def iter_sorted_ngrams(model: NgramModel) -> Iterator[Ngrams]:
    """Yield the n-grams of each order of `model`, without blanks, sorted by their words' bytes."""
    sorted_ids = model.vocabulary.sort_ids_by_bytes()
    word_ranks = np.argsort(sorted_ids)
    ngrams = read_unigrams(model).select_rows(sorted_ids)
    rows = word_ranks  # of `ngrams`, by dense index
    for table in model.tables[1:]:
        yield _remove_blanks(ngrams)
        indices, contexts, words, log_probs, backoffs = read_entries(table, 0, count_slots(table))
        prefixes = rows[contexts]
        permutation = np.argsort(prefixes * len(sorted_ids) + word_ranks[words])
        ids = np.column_stack([ngrams.ids.take(prefixes[permutation], axis=0), words[permutation]])
        ngrams = Ngrams(ids, log_probs[permutation], backoffs[permutation])
        rows = np.zeros(count_slots(table), np.int64)
        rows[indices[permutation]] = np.arange(len(permutation))
    yield _remove_blanks(ngrams)


def _remove_blanks(ngrams: Ngrams) -> Ngrams:
    is_blank = np.isnan(ngrams.log_probs)
    return ngrams.select_rows(~is_blank) if is_blank.any() else ngrams


@inline
def _to_slot(index: int, bucket_size: int) -> int:
    """Return the slot that has the dense `index`; the inverse of `to_dense_index`."""
    return index // bucket_size << POSITION_BITS | index % bucket_size


@inline
def _decode_key(table: Table, slot: int, key: int) -> tuple[int, int]:
    """Return the context's dense index and the word of `key`, which is stored at `slot`."""
    context, word = unhash_key(table, slot >> POSITION_BITS, key)
    if not 0 <= context < table.context_count:
        raise ModelFormatError(_INVALID_KEY)
    return context, word


@kernel
def read_entries(tables: NgramTables, start: int, stop: int) -> Entries:
    """Return the entries of the only table of `tables` at the dense indices `start:stop`."""
    table = get_table(tables, ZERO)
    indices, contexts = np.empty(stop - start, np.int64), np.empty(stop - start, np.int64)
    words = np.empty(stop - start, np.int32)
    log_probs, backoffs = np.empty(stop - start, np.float32), np.empty(stop - start, np.float32)
    n = 0
    for index in range(start, stop):
        slot = _to_slot(index, table.bucket_size)
        key = read_key(table, slot)
        if key:
            indices[n] = index
            contexts[n], words[n] = _decode_key(table, slot, key)
            log_probs[n] = read_log_prob(table, slot)
            backoffs[n] = decode_backoff(table, read_backoff_code(table, slot))
            n += 1
    return Entries(indices[:n], contexts[:n], words[:n], log_probs[:n], backoffs[:n])


@kernel
def find_entries(
    tables: NgramTables, contexts: Int64Array, words: Int32Array
) -> tuple[Int64Array, Float32Array]:
    """Return the dense index and log probability of each n-gram (`contexts[i]`, `words[i]`).

    They are looked up in the only table of `tables`, and `contexts` are dense indices in the table
    below. A missing n-gram gives ABSENT and NaN.
    """
    table = get_table(tables, ZERO)
    indices, log_probs = np.empty(len(words), np.int64), np.empty(len(words), np.float32)
    context_slots = allocate_on_stack(CHUNK_SIZE, np.int64)
    slots = allocate_on_stack(CHUNK_SIZE, np.int64)
    chunk_words = allocate_on_stack(CHUNK_SIZE, np.int32)
    for start in range(0, len(words), CHUNK_SIZE):
        count = min(CHUNK_SIZE, len(words) - start)
        for i in range(count):
            context_slots[i] = _to_slot(contexts[start + i], table.context_bucket_size)
            chunk_words[i] = words[start + i]
        find_slots(table, context_slots, chunk_words, count, slots)
        for i in range(count):
            if slots[i] == ABSENT:
                indices[start + i], log_probs[start + i] = ABSENT, np.nan
            else:
                indices[start + i] = to_dense_index(slots[i], table.bucket_size)
                log_probs[start + i] = read_log_prob(table, slots[i])
    return indices, log_probs


@kernel
def _decode_indices(tables: NgramTables, order: int, indices: Int64Array, ids: Int32Array) -> None:
    """Write the words of the n-grams of `order` at `indices` to `ids`. Modifies `indices`."""
    for column in range(order - 1, 0, -1):
        table = get_table(tables, column)
        for row in range(len(ids)):
            indices[row] = _to_slot(indices[row], table.bucket_size)
        for row in range(len(ids)):
            prefetch(get_bucket(table, indices[min(row + PREFETCH_DISTANCE, len(ids) - 1)]))
            slot = indices[row]
            key = read_key(table, slot)
            indices[row], ids[row, column] = _decode_key(table, slot, key)
    for row in range(len(ids)):
        ids[row, 0] = indices[row]
