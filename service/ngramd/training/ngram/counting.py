"""Counting: each leaf independently, and each node from its own rows and its children's counts.

A row's value is its count. A row of value 0 counts nothing, but its n-gram must be stored. A row
whose last word is the id `vocabulary_size` gives the count that a file lists for a context.
Held-out tokens are rows of negative value.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ngramd.common.arrays import BoolArray, Int32Array, Int64Array
from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore, StoredValue
from ngramd.jit import kernel
from ngramd.training.estimators.base import ContextCounts
from ngramd.training.ngram.grouping import Level, group_rows
from ngramd.training.ngram.partition_tree import Leaf, Node, fold_tree
from ngramd.training.ngram.rows import gather_rows

ResultT = TypeVar("ResultT")
MUST_STORE = 0


def encode_heldout_values(positions: Int64Array, in_corpus: bool) -> Int64Array:
    """Return a distinct negative row value for each of `positions`, which defines their order.

    If `in_corpus` is true, each row also counts 1.
    """
    return ~(2 * positions + in_corpus)


@dataclass(frozen=True)
class CountConfig:
    vocabulary_size: int
    cutoffs: tuple[int, ...]  # by order from 1: an n-gram is stored if its count is greater
    is_count_file: bool = False  # if so, a row gives the total count of its n-gram
    derived_orders: tuple[int, ...] = ()  # absent from the count file; rows give a lower bound


class NgramCounts(NamedTuple):
    """The counts of each n-gram of a level."""

    counts: Int64Array
    row_counts: Int64Array  # from its own rows, excluding longer n-grams
    extension_counts: Int64Array  # the distinct words seen before it
    heldout_counts: Int64Array  # the part of its count that is held out
    is_stored: BoolArray

    @classmethod
    def allocate_zeros(cls, size: int) -> "NgramCounts":
        return cls._make(np.zeros(size, dtype) for dtype in (int, int, int, int, bool))


class SuffixCounts(NamedTuple):
    """The counts that n-grams contribute to their suffixes."""

    shorter: Int32Array
    counts: Int64Array
    heldout_counts: Int64Array
    is_stored: BoolArray


class OrderCounts(NamedTuple):
    """The counts of one n-gram order in a partition."""

    order: int
    level: Level
    ngrams: NgramCounts
    listed_totals: Int64Array  # by context: the count that a file gives it, or 0
    heldout: tuple[Int32Array, Int64Array]  # the n-gram and value of each held-out row

    def get_context_counts(self, continuation: bool = False) -> ContextCounts:
        """Return the counts by context; if `continuation`, Kneser-Ney's continuation counts."""
        ngrams = self.ngrams
        if continuation:
            counts = np.where(ngrams.extension_counts > 0, ngrams.extension_counts, ngrams.counts)
            totals = self.sum_by_context(counts)
        else:
            counts = ngrams.counts
            totals = np.maximum(self.sum_by_context(counts), self.listed_totals)
        return ContextCounts(self.order, counts, self.level.context_indices, totals)

    def sum_by_context(self, values: Int64Array) -> Int64Array:
        return _sum_by_group(self.level.context_indices, values, len(self.listed_totals))

    def find_stored_contexts(self) -> BoolArray:
        """Return a mask of the contexts that have a stored continuation."""
        is_stored = np.zeros(len(self.listed_totals), np.bool_)
        is_stored[self.level.context_indices[self.ngrams.is_stored]] = True
        return is_stored

    def get_suffix_counts(self) -> SuffixCounts:
        counts, _, _, heldout_counts, is_stored = self.ngrams
        return SuffixCounts(self.level.shorter, counts, heldout_counts, is_stored)


class PartitionCounts(NamedTuple):
    suffix: tuple[int, ...]  # the last words of all contexts of the first order
    orders: list[OrderCounts]


def count_leaf(config: CountConfig, leaf: Leaf) -> PartitionCounts:
    """Return the counts of all orders of `leaf`."""
    rows = gather_rows(leaf.slices, len(config.cutoffs))
    levels, endings = group_rows(rows.ids, len(leaf.suffix), config.vocabulary_size)
    orders: list[OrderCounts] = []
    for order in range(len(config.cutoffs), len(leaf.suffix) + 1, -1):
        level, ended = levels.pop(), endings.pop()
        ngrams = NgramCounts.allocate_zeros(len(level.words))
        heldout = _add_rows(ngrams, ended.ngrams, rows.get_values(ended.rows))
        if orders:
            _add_suffix_counts(ngrams, orders[0].get_suffix_counts())
        orders.insert(0, _finalize_counts(config, order, level, ngrams, heldout))
    return PartitionCounts(leaf.suffix, orders)


def count_node(
    config: CountConfig, node: Node, children: Iterator[SuffixCounts]
) -> PartitionCounts:
    """Return the counts of the continuations of `node`, from its rows and `children`."""
    ngrams = NgramCounts.allocate_zeros(config.vocabulary_size + 1)
    heldout = [(np.empty(0, np.int32), np.empty(0, int))]
    for suffix_counts in children:
        _add_suffix_counts(ngrams, suffix_counts)
    for rows in (part.load() for part in node.slices):
        values = rows.get_values(np.arange(len(rows.ids), dtype=np.int32))
        heldout.append(_add_rows(ngrams, rows.get_column(0).copy(), values))
    heldout_words, heldout_values = map(np.concatenate, zip(*heldout, strict=True))
    is_present = (ngrams.counts > 0) | (ngrams.row_counts > 0) | ngrams.is_stored
    is_present[heldout_words] = True
    if not node.context:
        is_present[:-1] = True
    words = np.flatnonzero(is_present).astype(np.int32)
    level = Level.from_node(node.context, words)
    ngrams = NgramCounts._make(array[words] for array in ngrams)
    heldout_rows = words.searchsorted(heldout_words).astype(np.int32), heldout_values
    order_counts = _finalize_counts(config, len(node.context) + 1, level, ngrams, heldout_rows)
    return PartitionCounts(node.context[1:], [order_counts])


def count_tree(
    tree: Node,
    config: CountConfig,
    visit: Callable[[PartitionCounts], ResultT],
    job: Job,
    store: SpillStore,
) -> tuple[dict[tuple[int, ...], StoredValue[PartitionCounts]], list[StoredValue[ResultT]]]:
    """Return each node's counts by context, and `visit(counts)` of each partition of `tree`.

    The results of `visit` cover leaves and nodes, in post-order.
    """
    nodes, results, leaves = {}, [], list(tree.iter_leaves())

    def count_leaves() -> Iterator[SuffixCounts]:
        task = partial(_visit_leaf, config, visit, store)
        for stored_result in job.cluster.map(task, leaves, "Counting"):
            suffix_counts, result = stored_result.load()
            results.append(result)
            yield suffix_counts

    def reduce_node(node: Node, children: Iterator[SuffixCounts]) -> SuffixCounts:
        partition = count_node(config, node, children)
        nodes[node.context] = store.store_value(f"node-{node.name}", partition)
        results.append(store.store_value(f"visit-{node.name}", visit(partition)))
        return partition.orders[0].get_suffix_counts()

    fold_tree(tree, count_leaves(), reduce_node)
    return nodes, results


def _visit_leaf(
    config: CountConfig, visit: Callable[[PartitionCounts], ResultT], store: SpillStore, leaf: Leaf
) -> StoredValue[tuple[SuffixCounts, StoredValue[ResultT]]]:
    def count_and_visit_leaf() -> tuple[SuffixCounts, StoredValue[ResultT]]:
        partition = count_leaf(config, leaf)
        result = store.store_value(f"visit-{leaf.name}", visit(partition))
        return partition.orders[0].get_suffix_counts(), result

    return store.load_or_compute(f"count-{leaf.name}", count_and_visit_leaf)


def _add_rows(
    ngrams: NgramCounts, indices: Int32Array, values: Int64Array
) -> tuple[Int32Array, Int64Array]:
    """Add `values` to `ngrams` at `indices`; return the indices and values of held-out rows."""
    _add_values(ngrams, indices, values)
    heldout_rows = np.flatnonzero(values < 0)
    return indices[heldout_rows], values[heldout_rows]


def _finalize_counts(
    config: CountConfig,
    order: int,
    level: Level,
    ngrams: NgramCounts,
    heldout: tuple[Int32Array, Int64Array],
) -> OrderCounts:
    listed_totals = np.zeros(len(level.contexts.oldest), np.int64)
    if config.is_count_file:  # an n-gram that is not listed takes the sum of the longer ones
        lower_bound = ngrams.counts if order in config.derived_orders else 0
        np.copyto(ngrams.counts, ngrams.row_counts, where=ngrams.row_counts > lower_bound)
        is_context_total = level.words == config.vocabulary_size
        listed_totals[level.context_indices[is_context_total]] = ngrams.row_counts[is_context_total]
        ngrams.counts[is_context_total] = 0
    else:
        np.add(ngrams.counts, ngrams.row_counts, out=ngrams.counts)
    ngrams.is_stored[...] |= ngrams.counts > config.cutoffs[order - 1]
    return OrderCounts(order, level, ngrams, listed_totals, heldout)


@kernel
def _add_values(ngrams: NgramCounts, indices: Int32Array, values: Int64Array) -> None:
    _, row_counts, _, heldout_counts, is_stored = ngrams
    for row in range(len(indices)):
        ngram, value = np.uint32(indices[row]), values[row]
        if value > 0:
            row_counts[ngram] += value
        elif value == MUST_STORE:
            is_stored[ngram] = True
        else:
            row_counts[ngram] += ~value & 1
            heldout_counts[ngram] += ~value & 1


@kernel
def _add_suffix_counts(ngrams: NgramCounts, suffix_counts: SuffixCounts) -> None:
    counts, _, extension_counts, heldout_counts, is_stored = ngrams
    suffixes, longer_counts, longer_heldout_counts, is_longer_stored = suffix_counts
    for i, shorter in enumerate(suffixes):
        ngram = np.uint32(shorter)
        counts[ngram] += longer_counts[i]
        extension_counts[ngram] += longer_counts[i] > 0
        is_stored[ngram] |= is_longer_stored[i]
        if longer_heldout_counts[i]:
            heldout_counts[ngram] += longer_heldout_counts[i]


@kernel
def _sum_by_group(groups: Int32Array, values: Int64Array, size: int) -> Int64Array:
    sums = np.zeros(size, np.int64)
    for i in range(len(values)):
        sums[np.uint32(groups[i])] += values[i]
    return sums
