"""Writing a file so that no reader sees it partially written."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`, which replaces `path` on success."""
    path = path.resolve()
    prefix = f".partial-{xxhash.xxh32_hexdigest(os.fsencode(path.name))}-"
    for orphan in path.parent.glob(f"{prefix}*"):  # left by a killed writer, so not locked
        with suppress(OSError), orphan.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            orphan.unlink()
    temporary = path.with_name(f"{prefix}{secrets.token_hex(4)}{path.suffix}")
    try:
        # A model can reveal its training text, so a private file stays private.
        temporary.touch(path.stat().st_mode & 0o777 | 0o200 if path.exists() else 0o666)
        with temporary.open("ab") as locked_file:
            fcntl.flock(locked_file, fcntl.LOCK_EX)
            yield temporary
            os.fsync(locked_file.fileno())
            temporary.replace(path)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)
