"""`filter_corpus`: the passes of a filter run, on threads or on a Dask cluster."""

import os
import pickle
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, Unpack

import msgspec
import xxhash

from ngramd.base_model import BaseModel, StrPath
from ngramd.common.parallel import Workers
from ngramd.errors import InputError, NgramdWarning
from ngramd.execution.dask import connect_cluster
from ngramd.execution.work_directory import open_work_directory
from ngramd.filtering.checkpoints import run_unless_finished
from ngramd.filtering.counts import FilterCounts
from ngramd.filtering.destinations import (
    check_output_files,
    find_partition_columns,
    is_output_directory,
    plan_shard_outputs,
    plan_success_markers,
)
from ngramd.filtering.passes import Output, Pipeline, Shard
from ngramd.filtering.selection import find_cutoffs
from ngramd.filtering.text_scorer import open_text_scorer
from ngramd.formats.records.batch import describe_skipped_records
from ngramd.io.text_files import STANDARD_INPUT, expand_paths, remove_dataset_markers
from ngramd.model import load
from ngramd.schema.file_keywords import FilterKeywords
from ngramd.schema.filtering import FilterOptions, FilterSummary
from ngramd.schema.keywords import document_keywords
from ngramd.schema.validation import is_collection, validate_path, validate_struct

CHECKPOINT_DIRECTORY = ".ngramd-filter"  # hidden, so that it is not read as part of a corpus


@document_keywords(FilterOptions)
def filter_corpus(
    model: BaseModel | StrPath,
    inputs: StrPath | Iterable[StrPath],
    output: StrPath | IO[bytes],
    *,
    rejected: StrPath | IO[bytes] | None = None,
    **options: Unpack[FilterKeywords],
) -> FilterSummary:
    """Write the records of `inputs` whose scores under `model` satisfy `options` to `output`.

    `inputs` are files, directories or "-". The other records go to `rejected`, if it is set. If
    `output` is a directory, each input file gets its own output, and a rerun skips those that are
    finished. Return the counts of the records.
    """
    settings = validate_struct(options, FilterOptions)
    if not isinstance(model, BaseModel):
        model = load(validate_path(model, "model"))
    sources: Any = inputs if is_collection(inputs) else [inputs]
    input_paths = remove_dataset_markers(Path(validate_path(item, "inputs")) for item in sources)
    if not (paths := expand_paths(input_paths)):
        raise InputError("inputs must include at least one file.", "inputs")
    outputs = [_validate_output(output, "output")]
    if rejected is not None:
        outputs.append(_validate_output(rejected, "rejected"))
    with open_text_scorer(model, settings) as score_texts:
        pipeline = Pipeline(model, settings, score_texts)
        if isinstance(outputs[0], Path) and is_output_directory(output, input_paths):
            plan = plan_shard_outputs(input_paths, outputs, settings)
            markers = plan_success_markers(plan, outputs)
            for marker in markers:  # a job that waits for one must not start during this run
                marker.unlink(missing_ok=True)
            counts = _filter_to_directory(pipeline, plan, outputs[0] / CHECKPOINT_DIRECTORY)
            for marker in markers:
                marker.touch()
        else:
            check_output_files(paths, outputs, settings)
            for name in find_partition_columns(paths):
                message = (
                    f'The partition column "{name}" is not written, because its values are only '
                    'directory names. To keep it, write to a directory: end the output with "/".'
                )
                warnings.warn(message, NgramdWarning, stacklevel=2)
            counts = _filter_to_file(pipeline, paths, outputs)
    if counts.invalid_count:
        message = describe_skipped_records(counts.invalid_count, counts.first_error)
        warnings.warn(message, NgramdWarning, stacklevel=2)
    return counts.build_summary(len(paths))


def _validate_output(output: Any, name: str) -> Output:
    """Return `output` as a path, or unchanged if it is a binary stream."""
    if hasattr(output, "readinto") and not output.closed and output.writable():
        stream: IO[bytes] = output
        return stream
    return Path(validate_path(output, name))


def _filter_to_directory(
    pipeline: Pipeline, plan: dict[Path, list[Path]], checkpoint_directory: Path
) -> FilterCounts:
    """Filter each input file in `plan` to its outputs, and return the total counts.

    Finished files are recorded in `checkpoint_directory`.
    """
    checkpoint_directory.mkdir(exist_ok=True)
    shards, counts = [Shard(path, path.absolute()) for path in plan], FilterCounts()
    with ExitStack() as stack:
        runner = _ShardRunner.open_runner(stack, pipeline, checkpoint_directory)
        if pipeline.options.keep_fraction is not None:
            shards, counts = runner.score_shards(shards)
        return counts + runner.filter_shards(shards, list(plan.values()))


def _filter_to_file(pipeline: Pipeline, paths: list[Path], outputs: list[Output]) -> FilterCounts:
    """Filter `paths` to the shared `outputs`, and return the total counts.

    A cluster only computes scores; this process writes `outputs`.
    """
    options = pipeline.options
    if options.keep_fraction is None and options.scheduler is None:
        return pipeline.filter_shards([Shard(path, path) for path in paths], outputs)
    output = outputs[0] if isinstance(outputs[0], Path) else None
    parent = output.resolve().parent if output else Path(tempfile.gettempdir())
    with ExitStack() as stack:
        # Only the scores of a cluster run are retained after an interruption.
        resumable_output = output if options.scheduler is not None else None
        work_directory = stack.enter_context(open_work_directory(parent, resumable_output))
        (checkpoint_directory := work_directory / "scores").mkdir(exist_ok=True)
        shards = [Shard(path, _copy_if_pipe(stack, path, work_directory)) for path in paths]
        runner = _ShardRunner.open_runner(stack, pipeline, checkpoint_directory)
        shards, counts = runner.score_shards(shards)
        return counts + pipeline.filter_shards(shards, outputs)


def _copy_if_pipe(stack: ExitStack, path: Path, work_directory: Path) -> Path:
    """Return the absolute `path` if it is a regular file, else that of a temporary copy.

    The copy is in `work_directory`, and is deleted when `stack` is closed.
    """
    if path != STANDARD_INPUT and path.is_file():
        return path.absolute()
    directory = stack.enter_context(tempfile.TemporaryDirectory(dir=work_directory))
    copy_path = Path(directory, path.name)
    source = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
    with copy_path.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return copy_path


@dataclass(frozen=True)
class _ShardRunner:
    """A runner of checkpointed passes over shards, on a cluster or sequentially in process."""

    pipeline: Pipeline
    directory: Path
    cluster: Workers | None

    @classmethod
    def open_runner(cls, stack: ExitStack, pipeline: Pipeline, directory: Path) -> "_ShardRunner":
        """Return a runner of `pipeline` that stores checkpoints in `directory`.

        Its cluster connection, if any, stays open until `stack` is closed.
        """
        options, directory = pipeline.options, directory.absolute()
        if options.scheduler is None:
            return cls(pipeline, directory, None)
        connection = connect_cluster(options.scheduler, directory, options.progress)
        return cls(pipeline, directory, stack.enter_context(connection)[0])

    def score_shards(self, shards: Sequence[Shard]) -> tuple[list[Shard], FilterCounts]:
        """Return `shards` with their score files and cutoffs, and counts with the first error."""
        options = self.pipeline.options
        key = (
            self._make_key(),
            options.format,
            options.text_field,
            options.on_error,
            options.verbatim,
        )
        score_paths = [self._get_state_path(shard, ".scores") for shard in shards]
        tasks = [
            _ShardTask(shard, [path], path.with_suffix(".scored"), key, is_scoring=True)
            for shard, path in zip(shards, score_paths, strict=True)
        ]
        counts = sum((counts for counts, _ in self._run_tasks(tasks, "Scoring")), FilterCounts())
        cutoffs: Sequence[Any] = [None] * len(shards)
        if options.keep_fraction is not None:
            cutoffs = find_cutoffs(score_paths, options.keep_fraction)
        return [
            shard._replace(scores_path=path, cutoff=cutoff)
            for shard, path, cutoff in zip(shards, score_paths, cutoffs, strict=True)
        ], counts

    def filter_shards(self, shards: Sequence[Shard], outputs: list[list[Path]]) -> FilterCounts:
        """Filter each of `shards` to its own `outputs`, and return the total counts."""
        resource_defaults = {"threads": None, "scheduler": None, "progress": False}
        key = self._make_key(), msgspec.structs.replace(self.pipeline.options, **resource_defaults)
        tasks = [
            _ShardTask(
                shard,
                [path.absolute() for path in paths],
                self._get_state_path(shard, ".filtered"),
                (key, shard.cutoff),
                is_scoring=False,
            )
            for shard, paths in zip(shards, outputs, strict=True)
        ]
        total = FilterCounts()
        for counts, is_skipped in self._run_tasks(tasks, "Filtering"):
            total += counts + FilterCounts(skipped_shard_count=int(is_skipped))
        return total

    def _run_tasks(
        self, tasks: list["_ShardTask"], stage: str
    ) -> Iterator[tuple[FilterCounts, bool]]:
        if self.cluster is None:
            return (task.run_shard(self.pipeline) for task in tasks)
        options = msgspec.structs.replace(self.pipeline.options, threads=1, progress=False)
        # As bytes, the model is loaded by the workers and not by the scheduler too.
        execute = partial(_execute_on_worker, pickle.dumps(self.pipeline.model), options)
        return self.cluster.map(execute, tasks, stage)

    def _make_key(self) -> object:
        """Return a value that changes with the model and with the release of ngramd."""
        model = self.pipeline.model
        components = getattr(model, "models", [model])
        fingerprints = [component.info.fingerprint for component in components]
        return version("ngramd"), fingerprints, getattr(model, "weights", None)

    def _get_state_path(self, shard: Shard, suffix: str) -> Path:
        return self.directory / (
            xxhash.xxh3_128_hexdigest(os.fsencode(shard.content_path)) + suffix
        )


@dataclass(frozen=True)
class _ShardTask:
    shard: Shard
    outputs: list[Path]
    checkpoint_path: Path
    key: object
    is_scoring: bool

    def run_shard(self, pipeline: Pipeline) -> tuple[FilterCounts, bool]:
        """Run this task on `pipeline`; return its counts and whether a checkpoint had them."""
        if self.is_scoring:
            task = partial(pipeline.score_shard, self.shard, self.outputs[0])
        else:
            task = partial(pipeline.filter_shards, [self.shard], self.outputs)
        files = [self.shard.content_path, *self.outputs]
        return run_unless_finished(self.checkpoint_path, self.key, files, task)


_load_pickled_model = lru_cache(maxsize=1)(pickle.loads)


def _execute_on_worker(
    pickled_model: bytes, options: FilterOptions, task: _ShardTask
) -> tuple[FilterCounts, bool]:
    model = _load_pickled_model(pickled_model)
    with open_text_scorer(model, options) as score_texts:
        return task.run_shard(Pipeline(model, options, score_texts))
