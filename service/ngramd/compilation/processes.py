"""Running workloads in other processes, which fill the kernel cache.

The cache lets only one process compile each kernel, so workloads may overlap.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryDirectory, TemporaryFile

from ngramd.common.compile_events import listen_for_compilation
from ngramd.common.parallel import count_available_cores
from ngramd.errors import NgramdError

MODELS_WORKLOAD = "models"  # takes model files, and writes no file
ALL_WORKLOADS = "all"  # those that no other process with the same directory has started


class BackgroundWorkload:
    """A process that runs the workload `name`. Processes that are forked later can wait for it."""

    def __init__(self, name: str, directory: str, *model_paths: str) -> None:
        self._owner_pid = os.getpid()
        self._process = subprocess.Popen(
            _build_command(name, directory, *model_paths),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def wait_for_exit(self) -> None:
        """Wait until the process closes its output. Only its parent could use `waitpid`."""
        assert self._process.stdout
        while os.read(self._process.stdout.fileno(), 4096):
            pass

    def close(self) -> None:
        """Kill the process, unless the caller is a fork. The kernels that it finished remain."""
        if os.getpid() == self._owner_pid:
            with self._process:
                self._process.kill()


def compile_kernels(process_count: int | None = None) -> None:
    """Run every workload in `process_count` processes; by default one per core.

    A process runs several workloads, because it compiles their common internal kernels only once.
    """
    from ngramd.compilation.workloads import WORKLOADS

    process_count = min(process_count or count_available_cores(), len(WORKLOADS))
    with TemporaryDirectory() as directory, ThreadPoolExecutor(process_count) as pool:
        list(pool.map(_run_remaining_workloads, [directory] * process_count))


@contextmanager
def compile_in_background(name: str) -> Iterator[None]:
    """If a kernel is missing in this context, run the workload `name` on a second core."""
    with ExitStack() as stack:

        def start_process() -> None:
            if count_available_cores() > 1:
                directory = stack.enter_context(TemporaryDirectory())
                stack.callback(BackgroundWorkload(name, directory).close)

        stack.enter_context(listen_for_compilation(start_process))
        yield


def is_cache_writable() -> bool:
    """Return whether a kernel that one process compiles becomes available to the others."""
    from ngramd.jit.cache import list_cache_directories

    for directory in list_cache_directories():
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            with TemporaryFile(dir=directory):
                return True
    return False


def _run_remaining_workloads(directory: str) -> None:
    command = _build_command(ALL_WORKLOADS, directory)
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
        raise NgramdError(f"Compiling the kernels failed: {cause}")


def _build_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "ngramd.compilation", *arguments]
