"""Reading text files: UTF-8, plain or compressed, with any line ends."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from ngramd.errors import DataError, NgramdError

STANDARD_INPUT = Path("-")
Source = str | os.PathLike[str]  # a line, or the path of a file or directory
# What Spark, Hadoop and Databricks write beside the shards of a dataset.
SUCCESS_MARKER = "_SUCCESS"
DATASET_MARKER = re.compile(
    rf"{SUCCESS_MARKER}|_(common_|spark_)?metadata|_temporary|_(started|committed)_\w+"
)


def expand_paths(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` with each directory replaced by its sorted files.

    Hidden files in a directory are omitted, and so are the markers of a dataset.
    """
    files = []
    for path in remove_dataset_markers(paths):
        try:
            is_directory = path != STANDARD_INPUT and stat.S_ISDIR(path.stat().st_mode)
        except FileNotFoundError as error:
            raise DataError(f"{path} does not exist. Check the path.") from error
        except (OSError, ValueError) as error:  # a symlink loop, a name too long or with a NUL
            reason = getattr(error, "strerror", error)
            raise DataError(f"{path} cannot be read: {reason}. Check the path.") from error
        if is_directory:
            descendants = (file for file in sorted(path.rglob("*")) if file.is_file())
            files += [
                file
                for file in descendants
                if not any(map(_is_hidden, file.relative_to(path).parts))
            ]
        else:
            files.append(path)
    return files


def remove_dataset_markers(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` without the markers that a shell's `*` matches, unless all are markers."""
    paths = list(paths)
    return [path for path in paths if not DATASET_MARKER.fullmatch(path.name)] or paths


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or bool(DATASET_MARKER.fullmatch(name))


def get_display_name(path: Path) -> str:
    """Return the name of `path` in error messages."""
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_lines(path: Path) -> Iterator[str]:
    """Yield each line of `path` as it is read, without its terminator or byte-order mark."""
    with _open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            if not line.isascii() or "\0" in line:
                _encode_valid_utf8(line, path, line_number)
            yield line.removesuffix("\n").lstrip("\ufeff")


def read_raw_lines(path: Path) -> Iterator[str]:
    """Yield each line of `path` as it is read, with its terminator and byte-order mark."""
    with _open_text(path, encoding="utf-8", newline="") as file:
        for line_number, line in enumerate(file, 1):
            _encode_valid_utf8(line, path, line_number)
            yield line


def read_chunks(path: Path, size: int) -> Iterator[str]:
    """Yield the text of `path`, `size` characters at a time, with LF for every line terminator."""
    line_number = 1
    with _open_text(path) as file:
        while text := file.read(size):
            if not text.isascii() or "\0" in text:
                _encode_valid_utf8(text, path, line_number)
            yield text
            line_number += text.count("\n")


def read_blocks(path: Path, size: int) -> Iterator[tuple[int, bytes]]:
    """Yield the first line number and the UTF-8 bytes of each block of `path`.

    A block is `size` characters, extended to the end of a line.
    """
    import numpy as np  # imported late, so that `--help` starts quickly

    line_number = 1
    with _open_text(path) as file:
        while text := file.read(size):
            block = _encode_valid_utf8(text + file.readline(), path, line_number)
            yield line_number, block
            # NumPy counts five times faster than `bytes.count`.
            line_number += int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10))


def read_byte_chunks(path: Path, size: int) -> Iterator[bytes]:
    """Yield the decompressed bytes of `path`, at most `size` at a time.

    For a pipe or terminal, the available bytes are yielded without blocking for `size` bytes.
    """
    with _open_text(path) as file:
        stream: Any = file.buffer  # type: ignore[attr-defined]
        read = stream.read if path.is_file() and path != STANDARD_INPUT else stream.read1
        while chunk := read(size):
            yield chunk


def describe_encoding_error(has_nul: bool) -> str:
    """Return the error message for a NUL byte if `has_nul`, else for invalid UTF-8."""
    cause = "a NUL byte, as UTF-16 and binary files have" if has_nul else "an invalid byte"
    return (
        f"the encoding is not UTF-8 ({cause}). Save the file as UTF-8, or convert it: "
        '"iconv -f latin1 -t utf-8" or "iconv -f utf-16 -t utf-8".'
    )


@contextmanager
def _open_text(
    path: Path, encoding: str = "utf-8-sig", newline: str | None = None
) -> Iterator[IO[str]]:
    source = sys.stdin.buffer if path == STANDARD_INPUT else path
    try:
        # Invalid bytes are preserved, so that `_encode_valid_utf8` can report their line.
        with xopen(
            source, "rt", encoding=encoding, newline=newline, errors="surrogateescape", threads=0
        ) as file:
            yield file
    except (NgramdError, MemoryError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:  # each codec has its own errors
        raise DataError(
            f"{get_display_name(path)} is incomplete or corrupt ({error}). Copy it again."
        ) from error


def _encode_valid_utf8(text: str, path: Path, first_line: int) -> bytes:
    """Return `text` as UTF-8, or raise DataError if it has an invalid byte or NUL.

    `text` starts at line `first_line` of `path`; the error names the file and the line.
    """
    try:
        encoded = text.encode()
        error_index = text.find("\0")  # valid UTF-8, but only UTF-16 and binary files hold it
    except UnicodeEncodeError as error:
        error_index = error.start
    if error_index < 0:
        return encoded
    line = first_line + text.count("\n", 0, error_index)
    problem = describe_encoding_error(has_nul=text[error_index] == "\0")
    raise DataError(f"{get_display_name(path)}, line {line}: {problem}")
