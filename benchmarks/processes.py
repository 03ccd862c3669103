"""Running programs on selected cores, and measuring their time and memory."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple, TypeAlias

import psutil

from benchmarks.report import BenchmarkError

Command: TypeAlias = Sequence[str | float | Path]

NGRAMD_COMMAND = (sys.executable, "-m", "ngramd")
PROJECT_DIRECTORY = Path(__file__).parent.parent
SAMPLING_INTERVAL_S = 0.02


class ResourceUsage(NamedTuple):
    seconds: float
    peak_bytes: int
    anonymous_bytes: int = 0  # the peak without the pages of mapped files

    def add_step(self, step: "ResourceUsage") -> "ResourceUsage":
        """Return the usage of this command followed by `step`."""
        return ResourceUsage(self.seconds + step.seconds, *map(max, self[1:], step[1:]))


@contextmanager
def sample_anonymous_memory(pid: int) -> Iterator[list[int]]:
    """Yield a list that receives samples of the resident bytes of `pid`, without mapped files."""
    samples, process, stopped = [0], psutil.Process(pid), Event()

    def collect_samples() -> None:
        with suppress(psutil.Error):
            while not stopped.wait(SAMPLING_INTERVAL_S):
                memory = process.memory_info()
                samples.append(memory.rss - memory.shared)

    Thread(target=collect_samples, daemon=True).start()
    try:
        yield samples
    finally:
        stopped.set()


@contextmanager
def pin_to_cores(cores: Sequence[int]) -> Iterator[None]:
    """Restrict this process to `cores`. A child that it starts inherits them permanently."""
    previous_cores = os.sched_getaffinity(0)
    _set_affinity(cores)
    try:
        yield
    finally:
        _set_affinity(previous_cores)


def _set_affinity(cores: Iterable[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):  # the thread has exited
            os.sched_setaffinity(thread.id, cores)


def start_process(command: Command, log: Path) -> subprocess.Popen[bytes]:
    """Return the running process of `command`, whose output goes to `log`."""
    arguments = list(map(str, command))
    with log.open("wb") as output:
        try:
            return subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=PROJECT_DIRECTORY,
            )
        except FileNotFoundError as error:
            raise BenchmarkError(f"{arguments[0]} was not found. Install it first.") from error


def run_command(command: Command, log: Path) -> ResourceUsage:
    """Run `command` with its output in `log`, and return its wall time and peak memory."""
    start = time.perf_counter()
    process = start_process(command, log)
    with sample_anonymous_memory(process.pid) as samples:
        _, status, usage = os.wait4(process.pid, 0)  # unlike Popen.wait, reports the peak memory
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise BenchmarkError(f"{shlex.join(map(str, command))} failed. See {log}.")
    return ResourceUsage(seconds, usage.ru_maxrss * 1024, max(samples))


def select_release(checkout: Path | None) -> Command:
    """Return a command prefix that imports ngramd from `checkout`, or as installed if None."""
    if checkout is None:
        return []
    return ["env", "-u", "NUMBA_CACHE_DIR", f"PYTHONPATH={checkout / 'service'}"]
