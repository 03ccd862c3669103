"""The command: runs the selected groups, and prints each row as soon as it is measured."""

import json
import os
import platform
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import psutil

from benchmarks.groups import (
    adaptation,
    building,
    cache,
    ctc,
    ctc_live,
    decoding,
    estimators,
    faults,
    features,
    filtering,
    fusion,
    kinds,
    library,
    production,
    quantization,
    ranking,
    release,
    rescoring,
    scaling,
    serving,
    spelling,
    suffix_array,
    tokenizers,
)
from benchmarks.report import BenchmarkError, Row, format_table_header, log_progress
from benchmarks.workspace import Workspace

# Builds are first, because a child's peak memory includes that of this process at the fork.
GROUPS: dict[str, Callable[[Workspace], Iterator[Row]]] = {
    "train": building.measure_training,
    "convert": building.measure_import,
    "convert-probing": building.measure_probing_import,
    "adapt": adaptation.measure_adaptation,
    "size": building.measure_file_size,
    "capped": scaling.measure_memory_limit,
    "dask": scaling.measure_dask,
    "growth": scaling.measure_time_growth,
    "tenfold": scaling.measure_tenfold_corpus,
    "neural-training": kinds.measure_neural_training,
    "estimators": estimators.compare_estimators,
    "estimator-scoring": estimators.measure_scoring,
    "orders": estimators.plot_orders,
    "pruning": estimators.measure_pruning,
    "library": library.measure_scoring,
    "kenlm-interface": library.measure_kenlm_interface,
    "release": release.compare_releases,
    "rank": ranking.measure_rank_endpoint,
    "measures": ranking.measure_text_endpoints,
    "serving": serving.measure_startup,
    "cold-start": serving.measure_cold_start,
    "quantization": quantization.measure_accuracy,
    "tokenizers": tokenizers.measure_tokenizers,
    "rescoring": rescoring.measure_speed,
    "word-errors": rescoring.measure_word_errors,
    "decoding": decoding.measure_decoding,
    "ctc": ctc.compare_decoders,
    "ctc-live": ctc_live.measure_live_decoding,
    "next-scores": fusion.measure_next_scores,
    "fusion-errors": fusion.measure_fusion_errors,
    "fusion-time": fusion.measure_fusion_time,
    "spelling": spelling.measure_spelling,
    "filter": filtering.measure_word_model,
    "filter-subwords": filtering.measure_subword_model,
    "overhead": production.measure_overhead,
    "workers": production.measure_second_worker,
    "soak": production.measure_memory_growth,
    "cache": cache.compare_policies,
    "faults": faults.measure_faults,
    "limits": faults.measure_limits,
    "suffix-array": suffix_array.compare_with_infini_gram,
    "kinds": kinds.compare_kinds,
    "neural-ranking": kinds.measure_neural_ranking,
    "survey": features.measure_features,
}
PACKAGES = ("ngramd", "numba", "kenlm", "flask", "gunicorn", "fastapi", "uvicorn")
INPUT = click.Path(exists=True, path_type=Path, resolve_path=True)
DIRECTORY = click.Path(file_okay=False, path_type=Path, resolve_path=True)
COUNT = click.IntRange(min=1)


@click.command(context_settings={"show_default": True, "max_content_width": 100})
@click.argument("corpus", type=INPUT)
@click.argument("heldout", type=INPUT)
@click.option("--work", type=DIRECTORY, required=True, help="The directory of models and logs.")
@click.option(
    "--only", type=click.Choice(list(GROUPS)), multiple=True, help="Run this group; repeatable."
)
@click.option(
    "--jsonl",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Append each row to this file.  [default: rows.jsonl in the work directory]",
)
@click.option(
    "--kenlm-bin",
    type=DIRECTORY,
    help="The directory of lmplz and build_binary.  [default: compile them from source]",
)
@click.option("--earlier-release", type=INPUT, help="A checkout of ngramd to compare with.")
@click.option("--lists", type=INPUT, help="JSON Lines of n-best lists, with references.")
@click.option("--emissions", type=INPUT, help="A directory with manifest.jsonl and labels.json.")
@click.option("--spelling", type=INPUT, help="A directory with the web text and the German text.")
@click.option("--speeches", type=INPUT, help="The corpus of `make run`, build/sotu.txt.")
@click.option(
    "--hunspell",
    type=DIRECTORY,
    default="/usr/share/hunspell",
    help="The directory of the dictionaries en_US, en_GB and de_DE.",
)
@click.option("--domain", type=INPUT, help="Sentences of another domain, to adapt the model to.")
@click.option("--prose", type=INPUT, help="Untokenized English text.")
@click.option("--unspaced", type=INPUT, help="Chinese or Japanese, one sentence per line.")
@click.option("--order", type=click.IntRange(2, 6), default=5, help="The n-gram order.")
@click.option("--rounds", type=COUNT, default=5, help="Timed runs of each implementation.")
@click.option("--build-rounds", type=COUNT, default=1, help="The same, for builds and filtering.")
@click.option("--seconds", type=COUNT, default=1, help="The duration of one run of wrk.")
@click.option(
    "--workers",
    type=COUNT,
    default=max(1, len(os.sched_getaffinity(0)) // 2),
    help="Workers, and cores, for each server; wrk uses the other cores.",
)
@click.option(
    "--filter-megabytes",
    type=click.FloatRange(min=1),
    default=500,
    help="The size of the documents to filter.",
)
@click.option("--soak-seconds", type=COUNT, default=600, help="The duration of the group soak.")
def main(only: tuple[str, ...], jsonl: Path | None, **settings: Any) -> None:
    """Measure ngramd and its baselines, with models of CORPUS and the sentences of HELDOUT.

    Each is a file or a directory, with one sentence per line. Models in the work directory are
    reused, except by the groups that time their construction.
    """
    workspace = Workspace(**settings)
    workspace.prepare_directory()
    failures = []
    click.echo(format_table_header())
    with (jsonl or workspace.work / "rows.jsonl").open("a", encoding="utf-8") as rows_file:
        for name in (name for name in GROUPS if not only or name in only):
            start = time.perf_counter()
            try:
                for row in GROUPS[name](workspace):
                    click.echo(row.format_markdown())
                    print(json.dumps({"group": name, **asdict(row)}), file=rows_file, flush=True)
            except BenchmarkError as error:  # the other groups do not depend on this one
                failures.append(f"{name}: {error.message}")
                log_progress(failures[-1])
            log_progress(f"The group {name} took {time.perf_counter() - start:.0f} s.")
    click.echo(f"\n{describe_run(workspace)}")
    if failures:
        raise BenchmarkError("Rows are missing.\n" + "\n".join(failures))


def describe_run(workspace: Workspace) -> str:
    """Return the settings of `workspace`, the hardware and the package versions, as text."""
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    versions = ", ".join(f"{package} {version(package)}" for package in PACKAGES)
    return (
        f"Order {workspace.order}; {len(workspace.sentences):,} distinct held-out sentences. "
        f"Medians of {workspace.rounds} rounds ({workspace.build_rounds} for builds), with the "
        f"speedup's range in parentheses. Cores: {len(workspace.cores)} to build, 1 in the "
        f"library, {workspace.workers} to serve. Each run of wrk: {workspace.seconds} s.\n"
        f"{cpu[1] if cpu else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; "
        f"Python {platform.python_version()}, {versions}."
    )


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
