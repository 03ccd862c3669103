"""Filtering JSON Lines documents by perplexity, against a Python loop over KenLM with orjson."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import orjson

import ngramd
from benchmarks.baselines.filtering import KenlmFilter
from benchmarks.interleaved_timing import measure_seconds, run_interleaved
from benchmarks.processes import pin_to_cores, run_command
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_rates
from benchmarks.workspace import MODEL, PROBING, Workspace

BASELINE, TWO_CORES = "a Python loop over KenLM", "ngramd on two cores"
SENTENCES_PER_DOCUMENT = 40
CHECKED_DOCUMENT_COUNT = 300
SUBWORD_CORPUS_WORDS, SUBWORD_VOCABULARY_SIZE = 4_500_000, 8_000


def measure_word_model(workspace: Workspace) -> Iterator[Row]:
    """Yield the rates with the main model, and the memory at two input sizes."""
    model, size_mb = ngramd.load(workspace.get_file(MODEL)), workspace.filter_megabytes
    baseline = KenlmFilter(workspace.get_file(PROBING))
    with TemporaryDirectory(dir=workspace.work) as directory:
        source = _write_documents(workspace, Path(directory), size_mb)
        threshold = _check_perplexities(model, baseline, source, tolerance=0.02)  # for 8 bits
        rates = _measure_rates(workspace, model, baseline, source, threshold)
        yield from _make_rows("Filtering", rates, target=3)
        small_source = _write_documents(workspace, Path(directory), size_mb / 10)
        options = "--max-perplexity", threshold, "-o", Path(directory, "kept.jsonl")
        small_mb, large_mb = (
            workspace.run_ngramd("filter", model.path, path, *options).anonymous_bytes / 1e6
            for path in (small_source, source)
        )
    row = Row("Filtering, peak memory", "MB", large_mb, "a tenth of the input", small_mb)
    yield row.require_below(1.1 * small_mb)


def measure_subword_model(workspace: Workspace) -> Iterator[Row]:
    """Yield the rates with a SentencePiece model, on a tenth of `--filter-megabytes`."""
    model, baseline = _load_subword_models(workspace)
    with TemporaryDirectory(dir=workspace.work) as directory:
        source = _write_documents(workspace, Path(directory), workspace.filter_megabytes / 10)
        threshold = _check_perplexities(model, baseline, source, tolerance=1e-4)
        rates = _measure_rates(workspace, model, baseline, source, threshold)
    yield from _make_rows("Filtering with SentencePiece", rates, target=1)


def _make_rows(name: str, rates: dict[str, list[float]], target: float) -> Iterator[Row]:
    one_core = {NGRAMD: rates[NGRAMD], BASELINE: rates[BASELINE]}
    yield compare_rates(name, "MB/s", one_core).require_speedup(target)
    two_cores = {NGRAMD: rates[TWO_CORES], "ngramd on one core": rates[NGRAMD]}
    yield compare_rates(f"{name}, two cores", "MB/s", two_cores).require_speedup(1.7)


def _write_documents(workspace: Workspace, directory: Path, size_mb: float) -> Path:
    """Return a file in `directory` of `size_mb`, in which the held-out sentences repeat."""
    path = directory / f"documents-{size_mb:g}.jsonl"
    sentences = cycle(" ".join(sentence.split()) for sentence in workspace.sentences)
    with path.open("wb") as file:
        for index in count():
            text = "\n".join(islice(sentences, SENTENCES_PER_DOCUMENT))
            record = {"id": index, "url": f"https://example.org/{index}", "text": text}
            file.write(orjson.dumps(record) + b"\n")
            if file.tell() >= size_mb * 1e6:
                break
    return path


def _check_perplexities(
    model: ngramd.Model, baseline: KenlmFilter, source: Path, tolerance: float
) -> float:
    """Return the median perplexity of the first documents, if both models give the same ones."""
    with source.open("rb") as file:
        records = list(islice(file, CHECKED_DOCUMENT_COUNT))
    expected = list(map(baseline.compute_perplexity, records))
    actual = [model.perplexity(orjson.loads(record)["text"], verbatim=True) for record in records]
    if not np.allclose(actual, expected, rtol=tolerance):
        difference = np.abs(np.divide(actual, expected) - 1).max()
        raise BenchmarkError(f"ngramd's and KenLM's perplexities differ by up to {difference:.3%}.")
    return median(expected)


def _measure_rates(
    workspace: Workspace, model: ngramd.Model, baseline: KenlmFilter, source: Path, threshold: float
) -> dict[str, list[float]]:
    """Return each implementation's MB/s on `source`. Loading the models is not timed."""
    output = source.with_name("kept.jsonl")

    def measure_round(function: Callable[[], object], core_count: int, _: int) -> float:
        output.unlink(missing_ok=True)
        os.sync()
        with pin_to_cores(workspace.cores[:core_count]):
            return source.stat().st_size / 1e6 / measure_seconds(function)

    run_filter = partial(ngramd.filter_corpus, model, output=output, max_perplexity=threshold)
    run_filter(_write_documents(workspace, source.parent, 0.01))  # loads the kernels
    run_baseline = partial(baseline.filter_file, source, output, threshold)
    implementations = {
        NGRAMD: partial(measure_round, partial(run_filter, source, threads=1), 1),
        BASELINE: partial(measure_round, run_baseline, 1),
        TWO_CORES: partial(measure_round, partial(run_filter, source, threads=2), 2),
    }
    return run_interleaved(implementations, workspace.build_rounds)


def _load_subword_models(workspace: Workspace) -> tuple[ngramd.Model, KenlmFilter]:
    """Return the same unquantized subword model for ngramd and for KenLM, built on first use."""
    from sentencepiece import SentencePieceTrainer

    tokenizer, path, arpa, binary, log = (
        workspace.work / f"subwords.{suffix}"
        for suffix in ("model", "ngram", "arpa", "probing", "log")
    )
    if not binary.exists():
        corpus = workspace.write_corpus_prefix(SUBWORD_CORPUS_WORDS)
        SentencePieceTrainer.train(
            input=str(corpus),
            model_prefix=str(tokenizer.with_suffix("")),
            vocab_size=SUBWORD_VOCABULARY_SIZE,
            input_sentence_size=30_000,
            minloglevel=2,
        )
        ngramd.train(corpus, path, order=workspace.order, tokenizer=tokenizer, bits=32)
        ngramd.convert(path, arpa)
        run_command(workspace.make_binary_command(PROBING, arpa, binary), log)
        arpa.unlink()
    return ngramd.load(path), KenlmFilter(binary, tokenizer)
