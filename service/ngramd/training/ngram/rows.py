"""Rows of word ids, and runs of rows that are grouped by partition."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.execution.spill import SpillStore, StoredValue
from ngramd.jit import kernel

NO_WORD = -1
IMPLICIT_ONES = np.empty(0, np.int64)


class Rows(NamedTuple):
    ids: Int32Array  # [rows, columns], newest word first; shorter n-grams are padded with NO_WORD
    values: Array = IMPLICIT_ONES  # one integer for each row, or empty if all are 1

    @classmethod
    def from_parts(cls, parts: Iterable["Rows"], row_count: int, column_count: int) -> "Rows":
        """Return the `row_count` rows of `parts`, which may be lazy, padded to `column_count`."""
        ids, values, start = np.empty((row_count, column_count), np.int32), IMPLICIT_ONES, 0
        for part in parts:
            target = slice(start, start + len(part.ids))
            if part.ids.shape[1] == column_count:
                ids[target] = part.ids
            else:
                _copy_rows_with_padding(np.ascontiguousarray(part.ids, np.int32), ids[target])
            if len(part.values):
                values = np.ones(row_count, np.int64) if values is IMPLICIT_ONES else values
                values[target] = part.values
            start = target.stop
        return cls(ids, values)

    def get_column(self, index: int) -> Int32Array:
        if index < self.ids.shape[1]:
            return self.ids[:, index]
        return np.full(len(self.ids), NO_WORD, np.int32)

    def get_values(self, row_indices: Int32Array) -> Int64Array:
        return self.values[row_indices] if len(self.values) else np.ones(len(row_indices), np.int64)


class Run(NamedTuple):
    rows: Rows
    starts: Int64Array  # [partitions + 1]


class Slice(NamedTuple):
    """One partition's rows in one run."""

    run: StoredValue[Run]
    start: int
    stop: int

    def load(self) -> Rows:
        ids, values = self.run.load().rows
        return Rows(ids[self.start : self.stop], values[self.start : self.stop])


def count_rows(slices: Iterable[Slice]) -> int:
    return sum(stop - start for _, start, stop in slices)


def gather_rows(slices: list[Slice], column_count: int) -> Rows:
    """Return the rows of `slices`, padded to `column_count`."""
    return Rows.from_parts(map(Slice.load, slices), count_rows(slices), column_count)


def distribute_rows(
    store: SpillStore, column: int, bounds: Int64Array, named_source: tuple[str, Callable[[], Rows]]
) -> tuple[StoredValue[Run], list[int]]:
    """Return the rows of `named_source` as a run in `store`, and each partition's offset.

    Rows are grouped by the id in `column`. Partition 0 is for NO_WORD, and partition i for the ids
    in `range(bounds[i - 1], bounds[i])`.
    """
    name, load_rows = named_source

    def make_run() -> Run:
        rows = load_rows()
        partition_by_word = np.repeat(
            np.arange(len(bounds), dtype=np.int32), np.diff(bounds, prepend=-1)
        )
        partitions = partition_by_word.take(rows.get_column(column) + 1)
        starts = np.append(0, np.bincount(partitions, minlength=len(bounds)).cumsum())
        grouped = Rows(np.empty_like(rows.ids), np.empty_like(rows.values))
        _scatter_rows(rows, partitions, starts.copy(), grouped)
        return Run(grouped, starts)

    run = store.load_or_compute(name, make_run)
    return run, run.load().starts.tolist()


@kernel
def _scatter_rows(rows: Rows, partitions: Int32Array, cursors: Int64Array, grouped: Rows) -> None:
    (ids, values), (grouped_ids, grouped_values) = rows, grouped
    for row in range(len(ids)):
        write_index = np.uint64(cursors[partitions[row]])
        cursors[partitions[row]] += 1
        for column in range(ids.shape[1]):
            grouped_ids[write_index, column] = ids[row, column]
        if len(values):
            grouped_values[write_index] = values[row]


@kernel
def _copy_rows_with_padding(ids: Int32Array, output: Int32Array) -> None:
    """Copy `ids` to the wider `output`, padded with NO_WORD. NumPy is slow on such short rows."""
    for column in range(output.shape[1]):
        for row in range(len(ids)):
            output[row, column] = ids[row, column] if column < ids.shape[1] else NO_WORD
