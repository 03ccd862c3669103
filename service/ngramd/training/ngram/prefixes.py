"""Adding the prefixes that count files and pruned models omit.

Scoring reaches an n-gram through its prefix, which belongs to another partition. A pass over the
partitions reports the missing contexts, their rows are added, and the pass runs again.
"""

from collections.abc import Iterable
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from ngramd.common.arrays import Int32Array
from ngramd.execution.spill import SpillStore, StoredValue
from ngramd.training.ngram.partition_tree import Partitions
from ngramd.training.ngram.rows import NO_WORD, Rows


class PartitionResult(Protocol):
    @property
    def missing_contexts(self) -> list[Int32Array]:
        """Return one [contexts, length] array per length, ascending, oldest word first."""


ResultT = TypeVar("ResultT", bound=PartitionResult)


def add_missing_prefixes(
    partitions: Partitions,
    results: Iterable[StoredValue[ResultT]],
    value: np.generic,
    store: SpillStore,
) -> bool:
    """Add a row of `value` for each missing context in `results`, and for each of its prefixes.

    Return whether any row was added, in which case the caller must repeat its pass.
    """
    sources = [
        partial(_build_missing_rows, result, value)
        for result in results
        if result.load().missing_contexts
    ]
    if sources:
        partitions.add_rows(sources, store, "Completing")
    return bool(sources)


def _build_missing_rows(result: StoredValue[ResultT], value: np.generic) -> Rows:
    parts = [_build_prefix_rows(contexts, value) for contexts in result.load().missing_contexts]
    return Rows.from_parts(parts, sum(len(part.ids) for part in parts), parts[-1].ids.shape[1])


def _build_prefix_rows(contexts: Int32Array, value: np.generic) -> Rows:
    """Return a row of `value` for each of `contexts`, and for its prefixes down to the bigram."""
    context_count, length = contexts.shape
    ids = np.full((length - 1, context_count, length), NO_WORD, np.int32)
    for prefix_length in range(2, length + 1):
        ids[prefix_length - 2, :, :prefix_length] = contexts[:, :prefix_length][:, ::-1]
    return Rows(ids.reshape(-1, length), np.full(context_count * (length - 1), value))
