"""Training under a memory limit, on Dask, and on a tenth of the corpus and ten times it."""

import random
from collections.abc import Iterator
from functools import partial

import ngramd
from benchmarks.groups.building import compare_build_times, compile_kernels
from benchmarks.interleaved_timing import run_interleaved
from benchmarks.processes import ResourceUsage, pin_to_cores, run_command
from benchmarks.report import NGRAMD, BenchmarkError, Row
from benchmarks.servers import HOST
from benchmarks.workspace import MODEL, PROBING, TEXT, Workspace
from ngramd.io.text_files import read_lines

COPY_COUNT = 10
SPECIAL_TOKEN_COUNT = 3


def measure_memory_limit(workspace: Workspace) -> Iterator[Row]:
    """Yield the time and the peak memory of training at `--memory 1G`."""

    def train_with_kenlm(_: int) -> ResourceUsage:
        arpa, binary, log = (workspace.work / f"capped.{s}" for s in ("arpa", "probing", "log"))
        usage = run_command(workspace.make_lmplz_command(arpa, "1G"), log)
        usage = usage.add_step(
            run_command(workspace.make_binary_command(PROBING, arpa, binary), log)
        )
        arpa.unlink()
        binary.unlink()
        return usage

    compile_kernels(workspace)
    name, baseline = "Text to model at `--memory 1G`", "`lmplz -S 1G`, then `build_binary` probing"
    implementations = {
        NGRAMD: lambda _: _train_and_verify(workspace, "--memory", "1G"),
        baseline: train_with_kenlm,
    }
    usages = run_interleaved(implementations, workspace.build_rounds)
    yield compare_build_times(name, usages, baseline).require_speedup(2)
    anonymous_gb = max(usage.anonymous_bytes for usage in usages[NGRAMD]) / 1e9
    yield Row(f"{name}, anonymous memory", "GB", anonymous_gb).require_below(1)
    yield Row(f"{name}, with mapped files", "GB", max(u.peak_bytes for u in usages[NGRAMD]) / 1e9)


def measure_dask(workspace: Workspace) -> Iterator[Row]:
    """Yield the training time on two Dask workers, against that on one."""
    from distributed import LocalCluster

    def train_on_cluster(worker_count: int, core_count: int, _: int) -> ResourceUsage:
        options = {"threads_per_worker": 1, "host": HOST, "dashboard_address": None}
        with (
            pin_to_cores(workspace.cores[:core_count]),
            LocalCluster(n_workers=worker_count, **options) as cluster,
        ):
            scheduler = "--scheduler", cluster.scheduler_address
            small_corpus = workspace.write_corpus_prefix(1_000_000)  # loads the workers' kernels
            workspace.train_model("other", *scheduler, corpus=small_corpus)
            return _train_and_verify(workspace, *scheduler, "--threads", str(worker_count))

    compile_kernels(workspace)
    # The scheduler and the command also use CPU time, on an idle core if there is one.
    baselines = {
        "one worker on two cores": partial(train_on_cluster, 1, 2),
        "one worker on one core": partial(train_on_cluster, 1, 1),
    }
    implementations = {NGRAMD: partial(train_on_cluster, 2, 2), **baselines}
    usages = run_interleaved(implementations, workspace.build_rounds)
    for baseline in baselines:
        row = compare_build_times("Text to model on two Dask workers", usages, baseline)
        yield row.require_speedup(1.6)


def measure_time_growth(workspace: Workspace) -> Iterator[Row]:
    """Yield the training time per token, relative to a tenth of the corpus, without start-up."""
    compile_kernels(workspace)
    text = workspace.get_file(TEXT)
    word_count = sum(len(line.split()) for line in read_lines(text))
    startup_s, tenth_s, total_s = (
        workspace.train_model("other", "--order", workspace.order, corpus=corpus).seconds
        for corpus in (*map(workspace.write_corpus_prefix, (100, word_count // 10)), text)
    )
    ratio = (total_s - startup_s) / (tenth_s - startup_s) / 10
    yield Row("Time per token, relative to a tenth of the corpus", "x", ratio).require_below(1.3)


def measure_tenfold_corpus(workspace: Workspace) -> Iterator[Row]:
    """Yield the memory of training on copies of the corpus, each with its words permuted."""
    words = list(ngramd.load(workspace.get_file(MODEL)).vocabulary())[SPECIAL_TOKEN_COUNT:]

    def generate_lines() -> Iterator[str]:
        for seed in range(COPY_COUNT):
            permuted = dict(zip(words, random.Random(seed).sample(words, len(words)), strict=True))
            for line in read_lines(workspace.get_file(TEXT)):
                yield " ".join([permuted.get(word, word) for word in line.split()])

    corpus = workspace.write_lines("tenfold.txt", generate_lines())
    options = "--order", workspace.order, "--prune", "0,0,1", "--memory", "4G"
    usage = workspace.train_model("other", *options, corpus=corpus)
    corpus.unlink()
    name, info = "Ten times the corpus at `--memory 4G`", workspace.load_model("other").info
    yield Row(f"{name}, n-grams", "", sum(info.ngrams))
    yield Row(f"{name}, size", "GB", info.bytes / 1e9)
    yield Row(f"{name}, anonymous memory", "GB", usage.anonymous_bytes / 1e9).require_below(4)


def _train_and_verify(workspace: Workspace, *options: str) -> ResourceUsage:
    """Return the usage of training with `options`, which must produce the same file as MODEL."""
    expected = ngramd.load(workspace.get_file(MODEL)).info.fingerprint
    usage = workspace.train_model("other", "--order", workspace.order, "--bits", 8, *options)
    if workspace.load_model("other").info.fingerprint != expected:
        raise BenchmarkError(f"The model trained with {options} differs from {MODEL}.")
    return usage
