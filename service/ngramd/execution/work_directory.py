"""The directory of a build's temporary files, named after its output so that it can resume."""

import errno
import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash

from ngramd.errors import InputError, NgramdError

DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def open_work_directory(parent: Path, output: Path | None) -> Iterator[Path]:
    """Yield a private, locked directory in `parent` for the build of `output`.

    It is removed afterwards, unless the build was interrupted and has results to resume from.
    """
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"{parent} is not a writable directory. Set temp_dir to one.", "temp_dir")
    key = secrets.token_bytes() if output is None else bytes(output.resolve())
    directory = parent.resolve() / f".ngramd-{xxhash.xxh3_64_hexdigest(key)}"
    directory.mkdir(0o700, exist_ok=True)
    with _lock_directory(directory, output):
        is_resumable = False
        try:
            yield directory
        except OSError as error:
            if error.errno in DISK_FULL_ERRORS and not _is_error_outside_directory(
                error, directory
            ):
                raise NgramdError(
                    f"There is too little disk space for temporary files in {parent}. Free some, "
                    "or set temp_dir to a directory on a larger disk."
                ) from error
            raise
        except BaseException as error:
            is_resumable = output is not None and not isinstance(error, ValueError)  # bad input
            raise
        finally:
            if not (is_resumable and any(directory.glob("*/*"))):
                shutil.rmtree(directory, ignore_errors=True)


def _is_error_outside_directory(error: OSError, directory: Path) -> bool:
    return error.filename is not None and not Path(error.filename).is_relative_to(directory)


@contextmanager
def _lock_directory(directory: Path, output: Path | None) -> Iterator[None]:
    if directory.lstat().st_uid != os.geteuid():  # its files would be unpickled
        message = f"{directory} belongs to another user. Set temp_dir to another directory."
        raise InputError(message, "temp_dir")
    with (directory / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"Another run is writing {output}. Wait for it, or choose another name."
            raise InputError(message, "output") from None
        yield
