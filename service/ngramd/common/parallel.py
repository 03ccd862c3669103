"""Running a function over many work items. Kernels release the GIL, so threads suffice."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from tqdm import tqdm

from ngramd.common.cgroups import read_cpu_quotas
from ngramd.errors import InputError

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def count_available_cores() -> int:
    """Return the number of cores that the CPU affinity and quota allow, rounded up."""
    has_affinity = hasattr(os, "sched_getaffinity")
    core_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return math.ceil(min([core_count, *read_cpu_quotas()]))


@dataclass(frozen=True)
class Workers:
    threads: int | None = None  # by default one for each core
    progress: bool = False  # show each stage on standard error
    executor: Executor | None = None  # of a cluster with `threads` in total; None for local

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be at least 1, got {self.threads}.", "threads")

    def map(
        self,
        function: Callable[[ItemT], ResultT],
        items: Iterable[ItemT],
        stage: str = "",
        total: int | None = None,
    ) -> Iterator[ResultT]:
        """Yield `function(item)` for each of `items` in order, with a bounded task queue.

        `stage` labels the progress bar, and `total` is the item count if `items` has no length.
        """
        yield from tqdm(
            self._run_tasks(function, items),
            desc=stage,
            total=len(items) if isinstance(items, list | range) else total,
            unit=" tasks",
            leave=False,
            disable=not (self.progress and stage),
        )

    def _run_tasks(
        self, function: Callable[[ItemT], ResultT], items: Iterable[ItemT]
    ) -> Iterator[ResultT]:
        threads = self.threads or count_available_cores()
        pool = self.executor or ThreadPoolExecutor(threads)
        pending: deque[Future[ResultT]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 4 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
            if pool is not self.executor:
                pool.shutdown()
