"""Partitioning n-grams by their second-to-last word, and frequent words by the word before it.

An n-gram shares that word with the other continuations of its context, with its suffixes down to
the bigram, and with its left extensions. So a partition is counted and estimated independently,
except for the unigrams, which are the root of a tree. A context with too many rows becomes a node
in the same way, and its longer contexts are partitioned below it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore, StoredValue
from ngramd.training.ngram.rows import Rows, Run, Slice, count_rows, distribute_rows, gather_rows

CPU_CACHE_ROWS = 1 << 18  # the number of rows that fit in the CPU cache
TARGET_PARTITION_COUNT = 512  # above this, partitions grow instead, up to the memory limit

ResultT = TypeVar("ResultT")


class Leaf(NamedTuple):
    """A leaf partition: all rows of some contexts that are longer than `suffix` and end in it."""

    name: str
    suffix: tuple[int, ...]  # oldest word first
    slices: list[Slice]


class Node(NamedTuple):
    """An internal tree node: the root, or a context that has too many rows for a leaf."""

    name: str
    context: tuple[int, ...]
    slices: list[Slice]  # the rows that have no longer context
    children: list["Leaf | Node"]  # in the order of their words

    def iter_leaves(self) -> Iterator[Leaf]:
        for child in self.children:
            yield from [child] if isinstance(child, Leaf) else child.iter_leaves()


class Partitions:
    """The partitioned n-gram rows, which are added in runs and then read as a tree."""

    def __init__(self, weights: Array, order: int, job: Job) -> None:
        """Plan empty partitions for n-grams of up to `order` words.

        `weights` estimates the number of rows after each word. It affects only speed.
        """
        self.vocabulary_size, self.order, self.job = len(weights), order, job
        self.max_task_rows = job.compute_max_task_rows(order)
        self._target_rows = min(
            max(CPU_CACHE_ROWS, weights.sum() / TARGET_PARTITION_COUNT), self.max_task_rows / 2
        )
        self._bounds = self._plan_bounds(weights)
        self._slices = [list[Slice]() for _ in self._bounds]
        self._runs: list[StoredValue[Run]] = []
        self._tree_count = 0

    def add_rows(
        self, sources: Iterable[Callable[[], Rows]], store: SpillStore, stage: str
    ) -> None:
        """Partition the rows that each of `sources` returns, and write them to `store`."""
        added = self._distribute_sources("", sources, 1, self._bounds, store, stage)
        for slices, new_slices in zip(self._slices, added, strict=True):
            slices += new_slices

    def build_tree(self) -> Node:
        """Return the tree of all rows added so far, with no leaf above `max_task_rows`."""
        self._tree_count += 1
        children = self._build_children(f"{self._tree_count}", (), self._bounds, self._slices)
        return Node(f"{self._tree_count}", (), self._slices[0], children)

    def discard_runs(self) -> None:
        for run in self._runs:
            run.discard()

    def _plan_bounds(self, weights: Array) -> Int64Array:
        """Return the bounds of id ranges whose `weights` each sum to about `_target_rows`.

        An id of at least that weight has a range of its own.
        """
        bins = (np.cumsum(weights) - weights) // self._target_rows
        starts = (np.diff(bins, prepend=-1) > 0) | (weights >= self._target_rows)
        return np.append(np.flatnonzero(starts), self.vocabulary_size)

    def _distribute_sources(
        self,
        name: str,
        sources: Iterable[Callable[[], Rows]],
        column: int,
        bounds: Int64Array,
        store: SpillStore,
        stage: str,
    ) -> list[list[Slice]]:
        first_index = len(self._runs)
        named_sources = (
            (f"rows{name}-{index}", source) for index, source in enumerate(sources, first_index)
        )
        task = partial(distribute_rows, store, column, bounds)
        partitions = [list[Slice]() for _ in bounds]
        total = len(sources) if isinstance(sources, list) else None
        for run, starts in self.job.cluster.map(task, named_sources, stage, total):
            self._runs.append(run)
            for slices, start, stop in zip(partitions, starts, starts[1:], strict=False):
                if start < stop:
                    slices.append(Slice(run, start, stop))
        return partitions

    def _build_children(
        self, name: str, suffix: tuple[int, ...], bounds: Int64Array, partitions: list[list[Slice]]
    ) -> list[Leaf | Node]:
        children: list[Leaf | Node] = []
        for index, slices in enumerate(partitions[1:]):
            child_name, (first, last) = f"{name}.{index}", bounds[index : index + 2].tolist()
            if count_rows(slices) <= self.max_task_rows:
                children += [Leaf(child_name, suffix, slices)] if slices else []
            elif last - first > 1:
                children += self._build_children(
                    child_name, suffix, *self._split_partition(slices, len(suffix) + 1)
                )
            else:
                context = (first, *suffix)
                child_bounds, parts = self._split_partition(slices, len(context) + 1)
                grandchildren = self._build_children(child_name, context, child_bounds, parts)
                children.append(Node(child_name, context, parts[0], grandchildren))
        return children

    def _split_partition(
        self, slices: list[Slice], column: int
    ) -> tuple[Int64Array, list[list[Slice]]]:
        if column == self.order:
            return np.zeros(1, np.int64), [slices]
        batches = list(group_slices(slices, self.max_task_rows))
        weights = np.zeros(self.vocabulary_size + 1, np.int64)
        for words, counts in self.job.cluster.map(partial(_count_words, column), batches):
            weights[words + 1] += counts
        bounds = self._plan_bounds(weights[1:])
        sources = [partial(gather_rows, batch, self.order) for batch in batches]
        disk_store = self.job.create_store(math.inf)
        return bounds, self._distribute_sources(
            "-split", sources, column, bounds, disk_store, "Splitting"
        )


def group_slices(slices: list[Slice], row_count: int) -> Iterator[list[Slice]]:
    """Yield `slices` in lists of `row_count` rows; the last list may have fewer."""
    batch, capacity = list[Slice](), row_count
    for run, start, stop in slices:
        while start < stop:
            taken = min(stop - start, capacity)
            batch.append(Slice(run, start, start + taken))
            start, capacity = start + taken, capacity - taken
            if not capacity:
                yield batch
                batch, capacity = [], row_count
    if batch:
        yield batch


def _count_words(column: int, slices: list[Slice]) -> tuple[Int32Array, Int64Array]:
    words = np.concatenate([part.load().get_column(column).copy() for part in slices])
    return np.unique(words, return_counts=True)


def fold_tree(
    tree: Node,
    leaf_results: Iterator[ResultT],
    reduce_node: Callable[[Node, Iterator[ResultT]], ResultT],
) -> ResultT:
    """Return the result of `tree`, by applying `reduce_node` to each node from the bottom up.

    `leaf_results` yields the results of `tree.iter_leaves()` in order.
    """
    children = (
        next(leaf_results)
        if isinstance(child, Leaf)
        else fold_tree(child, leaf_results, reduce_node)
        for child in tree.children
    )
    return reduce_node(tree, children)
