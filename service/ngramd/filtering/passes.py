"""The passes over input files: one thread reads and writes, and a pool parses and scores."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from tqdm import tqdm
from xopen import xopen

from ngramd.base_model import BaseModel
from ngramd.common.arrays import BoolArray, Float64Array
from ngramd.common.parallel import Workers
from ngramd.errors import DataError
from ngramd.filtering.counts import FilterCounts
from ngramd.filtering.record_scores import INVALID, PERPLEXITY, read_scores, score_rows
from ngramd.filtering.selection import Cutoff, select_records
from ngramd.filtering.text_scorer import TextScorer
from ngramd.formats.records.base import AddedField, RecordFile, WriteFunction
from ngramd.formats.records.batch import Batch
from ngramd.formats.records.reader import open_record_file
from ngramd.io.atomic import atomic_write
from ngramd.schema.filtering import FilterOptions
from ngramd.schema.records import TextRecord

Output = Path | IO[bytes]


class Shard(NamedTuple):
    """One input file, with the results of the scoring pass if there was one."""

    path: Path
    content_path: Path  # `path`, or a copy of it if it is a pipe that must be read twice
    scores_path: Path | None = None
    cutoff: Cutoff | None = None


class _Task(NamedTuple):
    file: RecordFile[Any]
    rows: Batch[Any]
    first_index: int  # of the first row, within the file
    scores: Float64Array | None
    cutoff: Cutoff | None


@dataclass(frozen=True)
class Pipeline:
    """The passes for one model and one set of options."""

    model: BaseModel
    options: FilterOptions
    score_texts: TextScorer

    def score_shard(self, shard: Shard, scores_path: Path) -> FilterCounts:
        """Write the scores of `shard` to `scores_path`, and return counts with its first error."""
        first_error = ""
        with ExitStack() as stack:
            stream = stack.enter_context(stack.enter_context(atomic_write(scores_path)).open("wb"))
            progress_bar = stack.enter_context(self._open_progress_bar("Scoring"))
            tasks = self._read_tasks([shard], [])
            for scores, error in self._map_tasks(stack, self._score_task, tasks):
                stream.write(scores.tobytes())
                first_error = first_error or error
                progress_bar.update(len(scores))
        return FilterCounts(first_error=first_error)

    def filter_shards(self, shards: Sequence[Shard], outputs: Sequence[Output]) -> FilterCounts:
        """Write the kept records of `shards` to `outputs[0]`, and any others to `outputs[1]`.

        A path receives its content only after all records are written.
        """

        def filter_task(task: _Task) -> tuple[RecordFile[Any], list[Any], FilterCounts]:
            scores, first_error = self._score_task(task)
            is_kept = select_records(scores, task.first_index, self.options, task.cutoff)
            perplexities = scores[:, PERPLEXITY]
            masks = [is_kept, ~is_kept][: len(outputs)]
            blocks = [self._serialize_rows(task, perplexities, mask) for mask in masks]
            batch_counts = FilterCounts.from_batch(perplexities, is_kept)
            batch_counts.first_error = first_error
            return task.file, blocks, batch_counts

        counts, first_file, write_functions = FilterCounts(), None, list[WriteFunction]()
        empty_files: list[RecordFile[Any]] = []
        with ExitStack() as stack:
            # All temporary files are closed before the first is renamed.
            targets = [
                stack.enter_context(atomic_write(output)) if isinstance(output, Path) else output
                for output in outputs
            ]
            streams = [
                stack.enter_context(xopen(target, "wb", threads=0))
                if isinstance(target, Path)
                else target
                for target in targets
            ]
            progress_bar = stack.enter_context(self._open_progress_bar("Filtering"))
            tasks = self._read_tasks(shards, empty_files)
            for file, blocks, batch_counts in self._map_tasks(stack, filter_task, tasks):
                if first_file is None:
                    first_file, write_functions = file, self._open_writers(stack, file, streams)
                elif file is not first_file:
                    first_file.check_same_layout(file, "Write to a directory instead.")
                for write_block, block in zip(write_functions, blocks, strict=True):
                    write_block(block)
                counts += batch_counts
                progress_bar.update(batch_counts.record_count)
            if first_file is None and empty_files:  # a table without rows still has a header
                self._open_writers(stack, empty_files[0], streams)
        return counts

    def _read_tasks(
        self, shards: Iterable[Shard], empty_files: list[RecordFile[Any]]
    ) -> Iterator[_Task]:
        """Yield the batches of `shards`. The first file without rows is added to `empty_files`."""
        for shard in shards:
            with ExitStack() as stack:
                file = stack.enter_context(
                    open_record_file(shard.content_path, TextRecord, self.options)
                )
                file.errors.path, index, scores = shard.path, 0, None
                stream = shard.scores_path and stack.enter_context(shard.scores_path.open("rb"))
                for rows in file.read_rows():
                    if stream:
                        scores = read_scores(stream, len(rows.items))
                        _check_file_unchanged(shard, len(scores) == len(rows.items))
                    yield _Task(file, rows, index, scores, shard.cutoff)
                    index += len(rows.items)
                _check_file_unchanged(shard, not (stream and stream.read(1)))
                if not (index or empty_files):
                    empty_files.append(file)

    def _map_tasks(self, stack: ExitStack, function: Any, tasks: Any) -> Iterator[Any]:
        """Return an iterator of `function(task)` over `tasks`; closing `stack` stops it."""
        stack.enter_context(closing(tasks))
        threads = self.options.threads
        results: Any = (
            (function(task) for task in tasks)
            if threads == 1
            else Workers(threads).map(function, tasks)
        )
        return stack.enter_context(closing(results))  # type: ignore[no-any-return]

    def _score_task(self, task: _Task) -> tuple[Float64Array, str]:
        if task.scores is not None:
            return task.scores, ""
        return score_rows(self.score_texts, task.file, task.rows)

    def _serialize_rows(self, task: _Task, perplexities: Float64Array, mask: BoolArray) -> Any:
        """Return the rows of `task` that `mask` selects, with `perplexities` as the added field."""
        added_field = None
        if self.options.add_field is not None:
            values = [
                math.nan if value == INVALID else value if 0 <= value < math.inf else None
                for value in perplexities[mask].tolist()
            ]
            added_field = AddedField(self.options.add_field, values)
        return task.file.serialize_rows(task.rows.items, np.flatnonzero(mask).tolist(), added_field)

    def _open_writers(
        self, stack: ExitStack, file: RecordFile[Any], streams: Sequence[Any]
    ) -> list[WriteFunction]:
        name = self.options.add_field
        return [stack.enter_context(file.open_writer(stream, name)) for stream in streams]

    def _open_progress_bar(self, stage: str) -> "tqdm[Any]":
        disable = not self.options.progress
        return tqdm(desc=stage, unit=" records", unit_scale=True, leave=False, disable=disable)


def _check_file_unchanged(shard: Shard, has_expected_row_count: bool) -> None:
    if not has_expected_row_count:
        raise DataError(f"{shard.path} changed after it was scored. Filter it again.")
