"""The resources of one build: threads or a cluster, a memory limit, and a work directory."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import xxhash

from ngramd.common.parallel import Workers, count_available_cores
from ngramd.common.sizes import format_size, parse_size
from ngramd.errors import InputError
from ngramd.execution.dask import connect_cluster
from ngramd.execution.memory import get_memory_limit
from ngramd.execution.spill import SpillStore
from ngramd.execution.work_directory import open_work_directory
from ngramd.schema.training import CorpusOptions, ResourceOptions

DEFAULT_MEMORY_FRACTION = 0.7  # of the machine's memory
RESIDENT_FRACTION = 0.67  # of the memory limit, for results that stay in memory
RUNTIME_BYTES = 150_000_000  # Python, NumPy and Numba
MIN_THREAD_BYTES = 100_000_000
MIN_MEMORY_BYTES = RUNTIME_BYTES + MIN_THREAD_BYTES
BYTES_PER_WORD = 200  # while vocabularies are merged and sorted
BYTES_PER_ROW, BYTES_PER_ROW_AND_ORDER = 60, 70  # while rows are counted and estimated
MAX_TASK_ROWS = 1 << 22
INPUT_STAGE = "input"  # the stage, and its directory, before the input's digest is known


@dataclass
class Job:
    workers: Workers  # the threads of this process
    cluster: Workers  # Dask's workers, or else the same as `workers`
    work_directory: Path
    memory_limit: int
    resident_limit: int  # the size of the results that may stay in memory
    max_process_threads: int
    vocabulary_size: int = 0
    stage: str = INPUT_STAGE

    def create_store(self, size: float) -> SpillStore:
        """Return a store for `size` bytes: in memory below `resident_limit`, else on disk."""
        if size < self.resident_limit:
            return SpillStore()
        (self.work_directory / self.stage).mkdir(exist_ok=True)
        return SpillStore(self.work_directory / self.stage)

    def reserve_vocabulary(self, vocabulary_size: int) -> None:
        """Reserve memory for `vocabulary_size` words, or raise InputError. Words never spill."""
        self.vocabulary_size = vocabulary_size
        available_bytes = self._compute_working_bytes()
        if available_bytes < MIN_THREAD_BYTES // 2:
            shortfall = self.max_process_threads * MIN_THREAD_BYTES - available_bytes
            raise InputError(
                f"{vocabulary_size:,} distinct words or more do not fit in "
                f"{format_size(self.memory_limit)} of memory. "
                f"Set memory to at least {format_size(self.memory_limit + shortfall)}.",
                "memory",
            )

    def compute_max_task_rows(self, order: int) -> int:
        """Return the maximum number of n-gram rows of `order` that one task may process."""
        row_bytes = BYTES_PER_ROW + BYTES_PER_ROW_AND_ORDER * order
        thread_bytes = self._compute_working_bytes() // self.max_process_threads
        return min(thread_bytes // row_bytes, MAX_TASK_ROWS)

    def start_input_stage(self) -> None:
        """Delete any stored input. Input is always read again, so that a change is detected."""
        self.stage = INPUT_STAGE
        shutil.rmtree(self.work_directory / INPUT_STAGE, ignore_errors=True)

    def resume_stage(self, *key: object) -> None:
        """Enter the stage for `key`, keeping its files from an earlier run and deleting all others.

        `key` must identify the input and every option that affects the results.
        """
        description = repr((version("ngramd"), self.memory_limit, self.max_process_threads, key))
        self.stage = xxhash.xxh3_128_hexdigest(description.encode())
        for path in self.work_directory.iterdir():
            is_resumable = path.name == self.stage and SpillStore(path).is_intact()
            if path.is_dir() and path.name != INPUT_STAGE and not is_resumable:
                shutil.rmtree(path)

    def _compute_working_bytes(self) -> int:
        reserved_bytes = self.resident_limit + RUNTIME_BYTES + BYTES_PER_WORD * self.vocabulary_size
        return self.memory_limit - reserved_bytes


@contextmanager
def open_job(options: ResourceOptions, output: Path | None) -> Iterator[Job]:
    """Yield the job that builds `output` with the threads and memory that `options` sets.

    Results stay in memory only if none of `memory`, `temp_dir` and `scheduler` is set.
    """
    scheduler = options.scheduler if isinstance(options, CorpusOptions) else None
    memory_limit = _select_memory_limit(options)
    must_spill = (options.memory, options.temp_dir, scheduler) != (None, None, None)
    resident_limit = 0 if must_spill else int(RESIDENT_FRACTION * (memory_limit - MIN_MEMORY_BYTES))
    max_threads = max((memory_limit - resident_limit - RUNTIME_BYTES) // MIN_THREAD_BYTES // 2, 1)
    threads = min(options.threads or count_available_cores(), max_threads)
    cluster = workers = Workers(threads, options.progress)
    parent = options.temp_dir or (output.resolve().parent if output else tempfile.gettempdir())
    with open_work_directory(Path(parent), output) as work_directory, ExitStack() as stack:
        if scheduler is not None:
            connection = connect_cluster(scheduler, work_directory, options.progress)
            cluster, max_worker_threads = stack.enter_context(connection)
            threads = max(threads, max_worker_threads)
        job = Job(workers, cluster, work_directory, memory_limit, resident_limit, threads)
        job.start_input_stage()
        yield job


def _select_memory_limit(options: ResourceOptions) -> int:
    if options.memory is None:
        return max(int(DEFAULT_MEMORY_FRACTION * get_memory_limit()), MIN_MEMORY_BYTES)
    memory_limit = parse_size(options.memory, "memory")
    if memory_limit < MIN_MEMORY_BYTES:
        message = f"memory must be at least {format_size(MIN_MEMORY_BYTES)}, got {options.memory}."
        raise InputError(message, "memory")
    return memory_limit
