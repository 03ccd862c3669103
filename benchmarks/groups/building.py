"""The cost of building a model, and its size. Each build is a process that may use all cores."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import ngramd
from benchmarks.interleaved_timing import run_interleaved
from benchmarks.processes import ResourceUsage, run_command
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_durations, log_progress
from benchmarks.workspace import ARPA, MODEL, PROBING, TRIE, TRIE_OPTIONS, Workspace

MAX_SIZE_RATIO = 1.25
IMPORT_TOLERANCE = 0.01  # of the summed log probability; allows for the trie's quantization
READ_BYTES = 1 << 24


def measure_training(workspace: Workspace) -> Iterator[Row]:
    """Yield the time and the memory from text to a model that can be served."""
    compile_kernels(workspace)
    baseline, build = "`lmplz`, then `build_binary` probing", workspace.build_file
    usages = run_interleaved(
        {NGRAMD: lambda _: build(MODEL), baseline: lambda _: build(ARPA).add_step(build(PROBING))},
        workspace.build_rounds,
    )
    yield compare_build_times("Text to model", usages, baseline).require_speedup(6)
    peak_gb, baseline_gb = (max(u.peak_bytes for u in usages[name]) / 1e9 for name in usages)
    yield Row("Text to model, peak memory", "GB", peak_gb, baseline, baseline_gb).require_below(5)


def measure_import(workspace: Workspace) -> Iterator[Row]:
    """Yield the time to import an ARPA file, and a KenLM trie of the same model."""
    compile_kernels(workspace, ARPA, TRIE)
    baseline, trie_import = "`build_binary` probing", "trie"

    def build_probing_file(_: int) -> ResourceUsage:
        _load_page_cache(workspace.get_file(ARPA))
        return workspace.build_file(PROBING)

    implementations = {
        NGRAMD: partial(_import_model, workspace, ARPA),
        baseline: build_probing_file,
        trie_import: partial(_import_model, workspace, TRIE),
    }
    usages = run_interleaved(implementations, workspace.build_rounds)
    yield compare_build_times("ARPA to model", usages, baseline).require_speedup(2.5)
    baseline = "ARPA to model"
    usages = {NGRAMD: usages[trie_import], baseline: usages[NGRAMD]}
    yield compare_build_times("KenLM trie to model", usages, baseline).require_speedup(0.5)


def measure_probing_import(workspace: Workspace) -> Iterator[Row]:
    """Yield the time to import a KenLM probing file, which stores only hashes of its n-grams."""
    compile_kernels(workspace, PROBING)
    seconds = _import_model(workspace, PROBING, 0).seconds
    yield Row("KenLM probing to model", "s", seconds).require_below(600)


def measure_file_size(workspace: Workspace) -> Iterator[Row]:
    """Yield the size of the model file, against KenLM's smallest trie of the same precision."""
    size_mb, trie_mb = (workspace.get_file(name).stat().st_size / 1e6 for name in (MODEL, TRIE))
    baseline = f"KenLM `trie {' '.join(TRIE_OPTIONS)}`"
    row = Row("Model file at 8 bits", "MB", size_mb, baseline, trie_mb, decimals=1)
    yield row.require_below(MAX_SIZE_RATIO * trie_mb)


def compare_build_times(
    name: str, usages: Mapping[str, Sequence[ResourceUsage]], baseline: str
) -> Row:
    """Return the wall time in `usages[NGRAMD]`, against that in `usages[baseline]`."""
    durations = {key: [usage.seconds for usage in values] for key, values in usages.items()}
    return compare_durations(name, "s", durations, baseline)


def compile_kernels(workspace: Workspace, *import_formats: str) -> Path:
    """Train a small model, import it from each of `import_formats`, and return its path.

    Numba compiles once per installation, as KenLM does, so compilation is not timed.
    """
    log_progress("Filling the cache of compiled kernels")
    text = workspace.write_lines("small.txt", workspace.warm_up_sentences)
    workspace.train_model("small", "--order", workspace.order, corpus=text)
    model, arpa = workspace.work / "small.ngram", workspace.work / "small.arpa"
    if import_formats:
        workspace.run_ngramd("convert", model, "-o", arpa)
    for name in import_formats:
        source = arpa if name == ARPA else workspace.work / f"small-{name}"
        if name != ARPA:
            command = workspace.make_binary_command(name, arpa, source)
            run_command(command, workspace.work / "small.log")
        workspace.run_ngramd("convert", source, "-o", model)
    return model


def _import_model(workspace: Workspace, name: str, _round_index: int) -> ResourceUsage:
    """Return the usage of converting the file `name`, after checking the result's scores."""
    source, output = workspace.get_file(name), workspace.work / "converted.ngram"
    _load_page_cache(source)
    log_progress(f"Importing {name}")
    usage = workspace.run_ngramd("convert", source, "-o", output)
    actual, expected = (
        ngramd.load(path).log_probabilities(workspace.sentences[:1_000]).sum()
        for path in (output, workspace.get_file(MODEL))
    )
    if not abs(actual / expected - 1) < IMPORT_TOLERANCE:
        raise BenchmarkError(f"The scores of the imported {name} sum to {actual}, not {expected}.")
    return usage


def _load_page_cache(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        buffer = bytearray(READ_BYTES)
        while file.readinto(buffer):
            pass
