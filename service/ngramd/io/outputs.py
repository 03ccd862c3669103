"""The check that every command makes on its output before it starts to work.

An output is never an input, and it replaces only a file of its own type.
"""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from ngramd.errors import InputError
from ngramd.io.container import is_container
from ngramd.io.format_detection import is_arpa_file, read_head
from ngramd.io.text_files import STANDARD_INPUT, expand_paths, get_display_name

SourceT = TypeVar("SourceT")
Output = Path | IO[Any]
COUNT_LINE = re.compile(rb"[^\t]+\t\d+\r?")


class FileType(NamedTuple):
    """A type of output file."""

    description: str  # with its article, as in "is not a model"
    matches: Callable[[Path], bool]  # whether an existing, non-empty regular file has this type


def is_count_file(path: Path) -> bool:
    """Return whether `path` starts with `n-gram<TAB>count` lines.

    The first must be a unigram, or all must have one order, which excludes labelled sentences.
    """
    lines = read_head(path).split(b"\n")[:-1]
    orders = [line.count(b" ") + 1 for line in lines]
    return all(map(COUNT_LINE.fullmatch, lines)) and (orders[:1] == [1] or len(set(orders)) == 1)


MODEL_FILE = FileType("an ngramd model", is_container)
ARPA_FILE = FileType("an ARPA file", is_arpa_file)
COUNT_FILE = FileType("a count file", is_count_file)


def check_output(
    output: Output, file_type: FileType, *inputs: object, parameter: str = "output"
) -> None:
    """Raise InputError, naming `parameter`, unless `output` can be written without losing data.

    Each of `inputs` is an argument as the caller received it: a file or directory path, "-", an
    open file, or a list or tuple of lines and paths. Other values are ignored; pass an iterator
    that may yield paths through `check_sources_exclude_output`. An `output` that is an open
    file is only compared with the inputs.
    """
    if isinstance(output, Path):
        _check_output_writable(output, parameter)
    for value in inputs:
        if isinstance(value, list | tuple):
            for _ in check_sources_exclude_output(output, value, parameter):
                pass
        else:
            _check_source_is_not_output(output, value, parameter)
    if not (isinstance(output, Path) and output.exists() and output.stat().st_size):
        return
    if not file_type.matches(output):
        raise InputError(
            f"{output} exists and is not {file_type.description}, so it is not replaced. "
            "Choose another name, or delete the file first.",
            parameter,
        )


def check_model_output(output: Path, *inputs: object, parameter: str = "output") -> None:
    """Call `check_output` on the model path `output` and `inputs`; reject an ARPA suffix."""
    if ".arpa" in output.suffixes[-2:] and output.suffix != ".ngram":
        raise InputError(
            f"A model's name ends in .ngram. Write the model first, then convert it to {output}.",
            parameter,
        )
    check_output(output, MODEL_FILE, *inputs, parameter=parameter)


def check_sources_exclude_output(
    output: Output, sources: Iterable[SourceT], parameter: str = "output"
) -> Iterator[SourceT]:
    """Yield `sources`; raise InputError, naming `parameter`, if one is or contains `output`."""
    for source in sources:
        if not isinstance(source, str):
            _check_source_is_not_output(output, source, parameter)
        yield source


def _check_output_writable(path: Path, parameter: str) -> None:
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            if not stat.S_ISREG(path.stat().st_mode):
                raise InputError(f"{path} is not a regular file. Name a file to write.", parameter)
    except InputError:
        raise
    except (OSError, ValueError) as error:  # a symlink loop, a name too long or with a NUL
        reason = getattr(error, "strerror", error)
        raise InputError(f"{path} cannot be written: {reason}.", parameter) from error
    directory = path.resolve().parent
    if not directory.is_dir():
        raise InputError(f"The directory {directory} does not exist. Create it first.", parameter)
    if not os.access(directory, os.W_OK):
        raise InputError(f"The directory {directory} is not writable. Choose another.", parameter)


def _check_source_is_not_output(output: Output, source: object, parameter: str) -> None:
    """Raise InputError if `source`, or a file below it, is the same regular file as `output`."""
    output_id = _get_file_id(output)
    if output_id is None:
        return
    files: list[Any] = [source]
    if isinstance(source, str | os.PathLike):
        # `Path.is_dir` raises for an overlong name.
        is_directory = os.path.isdir(source)  # noqa: PTH112
        files = expand_paths([Path(source)]) if is_directory else [Path(source)]
    for file in files:
        is_standard_input = isinstance(file, Path) and file == STANDARD_INPUT
        if _get_file_id(sys.stdin if is_standard_input else file) == output_id:
            name = get_display_name(file) if isinstance(file, Path) else "an open file"
            subject = output if isinstance(output, Path) else "The output stream"
            raise InputError(f"{subject} is also an input ({name}). Write elsewhere.", parameter)


def _get_file_id(file: Any) -> tuple[int, int] | None:
    """Return the device and inode of `file`, a path or stream, or None if not a regular file."""
    try:
        status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    except (AttributeError, OSError, TypeError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
