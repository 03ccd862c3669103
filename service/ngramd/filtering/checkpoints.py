"""Checkpoints, by which a rerun skips the shards that are finished."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from ngramd.filtering.counts import FilterCounts
from ngramd.io.atomic import atomic_write


class _Checkpoint(msgspec.Struct):
    digest: str
    counts: FilterCounts


def run_unless_finished(
    checkpoint_path: Path, key: object, files: Sequence[Path], task: Callable[[], FilterCounts]
) -> tuple[FilterCounts, bool]:
    """Return the result of `task`, and whether it was loaded from `checkpoint_path` instead.

    It is loaded if `key` is the same, and none of `files`, which `task` reads (the first) and
    writes (the others), has changed in content or modification time.
    """
    with suppress(OSError, msgspec.DecodeError):
        checkpoint = msgspec.json.decode(checkpoint_path.read_bytes(), type=_Checkpoint)
        if checkpoint.digest == _compute_digest(key, list(map(_get_signature, files))):
            return checkpoint.counts, True
    input_signature = _get_signature(files[0])  # before the task, in case the file then changes
    counts = task()
    digest = _compute_digest(key, [input_signature, *map(_get_signature, files[1:])])
    # A file name that is not UTF-8 cannot be encoded as JSON.
    counts.first_error = counts.first_error.encode(errors="backslashreplace").decode()
    with atomic_write(checkpoint_path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(_Checkpoint(digest, counts)))
    return counts, False


def _get_signature(path: Path) -> tuple[str, int, str]:
    with path.open("rb") as file:
        content_digest = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    return str(path.resolve()), path.stat().st_mtime_ns, content_digest


def _compute_digest(key: object, signatures: list[tuple[str, int, str]]) -> str:
    return xxhash.xxh3_128_hexdigest(ascii((key, signatures)).encode())
