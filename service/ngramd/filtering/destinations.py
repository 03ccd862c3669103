"""The output files of a filter run, and the checks that they overwrite no other data."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ngramd.errors import InputError
from ngramd.filtering.passes import Output
from ngramd.formats.records.detection import (
    FORMAT_DESCRIPTIONS,
    detect_structured_format,
    get_suffix_format,
    resolve_format,
)
from ngramd.io.container import is_container
from ngramd.io.format_detection import is_arpa_file, read_head
from ngramd.io.outputs import FileType, check_output, is_count_file
from ngramd.io.text_files import STANDARD_INPUT, SUCCESS_MARKER, expand_paths, get_display_name
from ngramd.schema.filtering import FilterOptions

OUTPUT_PARAMETERS = ("output", "rejected")


def is_output_directory(output: object, inputs: Sequence[Path]) -> bool:
    """Return whether `output` names a directory for one output file per shard.

    It does if it is a directory or ends in a slash. A path that does not exist also does if it has
    no suffix and one of `inputs` is a directory.
    """
    if not isinstance(output, str | os.PathLike):
        return False
    path = Path(output)
    if os.path.lexists(path):
        return path.is_dir() or os.fspath(output).endswith(os.sep)
    return os.fspath(output).endswith(os.sep) or (not path.suffix and any(map(Path.is_dir, inputs)))


def check_output_files(
    paths: Sequence[Path], outputs: Sequence[Output], options: FilterOptions
) -> None:
    """Raise InputError unless the records of `paths` can be written to the files `outputs`."""
    _check_distinct_outputs(outputs)
    input_format = resolve_format(paths[0], options)
    for path in paths:
        if _get_format_group(resolve_format(path, options)) != _get_format_group(input_format):
            raise InputError(
                f"{get_display_name(paths[0])} and {get_display_name(path)} differ in format, so "
                "their records cannot share one output file. Write to a directory instead.",
                "output",
            )
    if input_format == "text" and options.add_field is not None:
        message = f"{get_display_name(paths[0])} is read as plain text, which has no fields."
        raise InputError(f"{message} Remove add_field, or set format.", "add_field")
    description = FORMAT_DESCRIPTIONS[input_format]
    file_type = FileType(f"a {description} file", partial(_has_format, input_format, options))
    input_suffix_format = get_suffix_format(paths[0])
    for output, parameter in zip(outputs, OUTPUT_PARAMETERS, strict=False):
        check_output(output, file_type, list(paths), parameter=parameter)
        suffix_format = get_suffix_format(output) if isinstance(output, Path) else None
        allowed_groups = (
            "text",
            _get_format_group(input_format),
            _get_format_group(input_suffix_format),
        )
        if _get_format_group(suffix_format) not in allowed_groups:
            raise InputError(
                f"Records are written in the input's format, {description}, but the name {output} "
                "specifies another. Change its extension.",
                parameter,
            )


def plan_shard_outputs(
    inputs: Sequence[Path], outputs: Sequence[Output], options: FilterOptions
) -> dict[Path, list[Path]]:
    """Return the files in the directories `outputs` for each file of `inputs`.

    They have the file's path relative to its input directory, preceded by the name of that
    directory if there are several inputs. Their parent directories are created.
    """
    directories = _check_output_directories(inputs, outputs)
    shards_by_name: dict[Path, Path] = {}
    for input_path in inputs:
        for shard in expand_paths([input_path]):
            if shard == STANDARD_INPUT or not shard.is_file():
                message = f"{get_display_name(shard)} is not a regular file, so it is no shard."
                raise InputError(f"{message} Write to one output file instead.", "output")
            root_name = Path(os.path.abspath(input_path)).name  # noqa: PTH100
            name = shard.relative_to(input_path)
            name = name if inputs == [input_path] and input_path.is_dir() else root_name / name
            if name in shards_by_name:
                message = f"{shards_by_name[name]} and {shard} would both be written to {name}."
                raise InputError(f"{message} Filter them separately.", "output")
            shards_by_name[name] = shard
    plan = {shard: [root / name for root in directories] for name, shard in shards_by_name.items()}
    resolved_shards = {shard.resolve() for shard in plan}
    for shard, shard_outputs in plan.items():
        for output in shard_outputs:
            if output.resolve() in resolved_shards:
                raise InputError(f"{output} is also an input. Write elsewhere.", "output")
            try:
                output.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                message = f"The directory {output.parent} cannot be created: {error.strerror}."
                raise InputError(message, "output") from error
        check_output_files([shard], shard_outputs, options)
    return plan


def plan_success_markers(plan: dict[Path, list[Path]], outputs: Sequence[Output]) -> set[Path]:
    """Return the `_SUCCESS` files for `outputs`: one for each dataset that `plan` covers whole.

    Raise InputError if a marked directory has other shards, such as those of an earlier input.
    """
    directories = set()
    for shard, shard_outputs in plan.items():
        for output, root in zip(shard_outputs, outputs, strict=True):
            for source, target in zip(shard.absolute().parents, output.parents, strict=False):
                directories.add((source, target))
                if target == root:
                    break
    shards = {shard.absolute() for shard in plan}
    targets = {
        target
        for source, target in directories
        if (source / SUCCESS_MARKER).is_file() and shards.issuperset(expand_paths([source]))
    }
    planned_files = {path.absolute() for paths in plan.values() for path in paths}
    formats = set(map(get_suffix_format, planned_files))
    for path in expand_paths(sorted(targets)):
        if path.absolute() not in planned_files and get_suffix_format(path) in formats:
            raise InputError(
                f"{path} is not the output of any input, and would be read as part of the "
                "filtered dataset. Delete it, or write to another directory.",
                "output",
            )
    return {target / SUCCESS_MARKER for target in targets}


def find_partition_columns(paths: Sequence[Path]) -> list[str]:
    """Return the names in the `name=value` directories of `paths` that have several values."""
    directories = {part for path in paths for part in path.parent.parts if "=" in part}
    value_counts = Counter(directory.partition("=")[0] for directory in directories)
    return sorted(name for name, value_count in value_counts.items() if value_count > 1)


def _check_output_directories(inputs: Sequence[Path], outputs: Sequence[Output]) -> list[Path]:
    """Return `outputs`, after checking that each can be a directory outside of `inputs`."""
    _check_distinct_outputs(outputs)
    directories = []
    for output, parameter in zip(outputs, OUTPUT_PARAMETERS, strict=False):
        if not isinstance(output, Path) or not (
            output.is_dir() if os.path.lexists(output) else get_suffix_format(output) is None
        ):
            message = f"{parameter} must be a directory, because each shard has its own output."
            raise InputError(message, parameter)
        for path in inputs:
            if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
                message = f"{output} is inside the input directory {path}. Write elsewhere."
                raise InputError(message, parameter)
        directories.append(output)
    return directories


def _check_distinct_outputs(outputs: Sequence[Output]) -> None:
    targets = [os.path.realpath(item) if isinstance(item, Path) else item for item in outputs]
    if len(targets) > 1 and targets[0] == targets[1]:
        raise InputError("output and rejected must differ.", "rejected")


def _get_format_group(record_format: str | None) -> str:
    """Return `record_format`, with "jsonl" mapped to "json" and None to "text"."""
    return {None: "text", "jsonl": "json"}.get(record_format, record_format or "")


def _has_format(record_format: str, options: FilterOptions, path: Path) -> bool:
    """Return whether the existing file `path` has `record_format`, by its name or its content."""
    if is_container(path) or is_arpa_file(path) or is_count_file(path):
        return False
    head = read_head(path)
    found_format = detect_structured_format(head.decode(errors="replace"), options.text_field)
    if record_format == "text":
        return b"\0" not in head and (found_format is None or options.format == "text")
    return _get_format_group(found_format or get_suffix_format(path)) == _get_format_group(
        record_format
    )
