"""The `Workers` implementation for a Dask cluster, which retries the tasks of a lost worker."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ngramd.common.parallel import Workers
from ngramd.errors import InputError, NgramdError
from ngramd.execution.memory import configure_worker_malloc

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 60


@contextmanager
def connect_cluster(
    address: str, work_directory: Path, progress: bool
) -> Iterator[tuple[Workers, int]]:
    """Yield the Dask workers at `address`, and the largest thread count of any one of them.

    Raise InputError if there are none, or if one cannot access `work_directory`.
    """
    try:
        import distributed
    except ImportError:
        raise InputError("scheduler needs Dask. Install ngramd[dask].", "scheduler") from None
    dask: Any = distributed
    try:
        dask.comm.resolve_address(address)  # a Client that fails on this hangs as it closes
        client = dask.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f'No Dask scheduler responds at {address}. Start one with "dask scheduler", and give '
            "the address that it prints, such as tcp://127.0.0.1:8786.",
            "scheduler",
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except TimeoutError:
            message = f'{address} has no workers. Start some with "dask worker {address}".'
            raise InputError(message, "scheduler") from None
        _check_workers(client, work_directory)
        client.run(configure_worker_malloc, True)
        thread_counts = client.nthreads().values()
        workers = Workers(sum(thread_counts), progress, client.get_executor(pure=False))
        try:
            yield workers, max(thread_counts)
        except dask.KilledWorker as error:
            raise NgramdError(
                "One task killed several Dask workers. Give them more memory, or set "
                "memory to less than each has, then repeat the call to resume."
            ) from error
        finally:
            with suppress(OSError):  # a lost connection must not hide the original error
                client.run(configure_worker_malloc, False, on_error="ignore")


def _check_workers(client: Any, work_directory: Path) -> None:
    """Raise InputError if a worker of `client` lacks this release or `work_directory`.

    The checks call only the standard library, because a worker may lack ngramd.
    """
    local_version = version("ngramd")
    for worker, worker_version in client.run(version, "ngramd", on_error="return").items():
        if worker_version != local_version:
            message = f"The Dask worker {worker} lacks ngramd {local_version}. Install it there."
            raise InputError(message, "scheduler")
    for worker, is_shared in client.run(work_directory.is_dir).items():
        if not is_shared:
            raise InputError(
                f"The Dask worker {worker} cannot access {work_directory.parent}. Set "
                "temp_dir to a directory that every machine mounts under that path.",
                "temp_dir",
            )
