"""Timing implementations in alternation, so that a machine's drift affects them all equally."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TypeVar

from ngramd.cli import main

T = TypeVar("T")


def run_interleaved(
    implementations: Mapping[str, Callable[[int], T]], round_count: int
) -> dict[str, list[T]]:
    """Return each implementation's result for each round index. Each round reverses the order."""
    results: dict[str, list[T]] = {name: [] for name in implementations}
    names = list(implementations)
    for round_index in range(round_count):
        for name in names:
            results[name].append(implementations[name](round_index))
        names.reverse()
    return results


def split_into_shards(items: Sequence[T], shard_count: int) -> list[Sequence[T]]:
    """Return `items` as `shard_count` contiguous slices of nearly equal length."""
    bounds = [len(items) * index // shard_count for index in range(shard_count + 1)]
    return [items[bounds[index] : bounds[index + 1]] for index in range(shard_count)]


def split_into_batches(items: Sequence[T], batch_size: int) -> list[Sequence[T]]:
    """Return `items` as contiguous slices of `batch_size`. The last may be shorter."""
    return [items[start : start + batch_size] for start in range(0, len(items), batch_size)]


def call_for_each(function: Callable[[T], object], items: Sequence[T]) -> list[object]:
    """Return `function(item)` for each of `items`."""
    return list(map(function, items))


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    """Return the wall time of `function(*arguments)`."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_rate(
    function: Callable[[T], object], shards: Sequence[T], sizes: Sequence[float], index: int
) -> float:
    """Return `sizes[index]` divided by the wall time of `function(shards[index])`."""
    return sizes[index] / measure_seconds(function, shards[index])


def measure_rates(
    functions: Mapping[str, Callable[[T], object]], shards: Sequence[T], sizes: Sequence[float]
) -> dict[str, list[float]]:
    """Return the `measure_rate` of each of `functions` on each of `shards`, one per round."""
    implementations = {
        name: partial(measure_rate, function, shards, sizes) for name, function in functions.items()
    }
    return run_interleaved(implementations, len(shards))


def measure_without_output(function: Callable[[], object]) -> float:
    """Return the wall time of `function()`, whose standard output is discarded."""
    with Path(os.devnull).open("w") as output, redirect_stdout(output):
        return measure_seconds(function)


def measure_subcommand(arguments: Sequence[str | Path], path: Path, minimal_path: Path) -> float:
    """Return the wall time of `ngramd ARGUMENTS path`, minus that with `minimal_path`."""
    total_s, startup_s = (
        measure_without_output(partial(main, [*map(str, [*arguments, p])], standalone_mode=False))
        for p in (path, minimal_path)
    )
    return total_s - startup_s
