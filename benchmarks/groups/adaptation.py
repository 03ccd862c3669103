"""Adapting the model to another domain, against training it and against a query-time mixture."""

from collections.abc import Iterator

import ngramd
from benchmarks.groups.building import compare_build_times, compile_kernels
from benchmarks.interleaved_timing import run_interleaved
from benchmarks.report import NGRAMD, Row
from benchmarks.workspace import MODEL, Workspace, read_sentences

PERPLEXITY_TOLERANCE = 0.03


def measure_adaptation(workspace: Workspace) -> Iterator[Row]:
    """Yield the time and the perplexity. The first tenth of `--domain` is held out."""
    sentences = list(read_sentences(workspace.require_option("domain")))
    heldout, training = sentences[: len(sentences) // 10], sentences[len(sentences) // 10 :]
    training_set = set(training)
    heldout = [sentence for sentence in heldout if sentence not in training_set]
    corpus, output = workspace.write_lines("domain.txt", training), workspace.work / "adapted.ngram"
    heldout_path = workspace.write_lines("domain-heldout.txt", heldout)
    arguments = corpus, "-o", output, "--heldout", heldout_path
    workspace.run_ngramd("adapt", compile_kernels(workspace), *arguments)

    baseline, base_path = "training the base model", workspace.get_file(MODEL)
    implementations = {
        NGRAMD: lambda _: workspace.run_ngramd("adapt", base_path, *arguments),
        baseline: lambda _: workspace.train_model("other", "--order", workspace.order),
    }
    usages = run_interleaved(implementations, workspace.build_rounds)
    yield compare_build_times("Adapting to a domain", usages, baseline).require_speedup(0.5)

    base = ngramd.load(base_path)
    domain = ngramd.train(corpus, workspace.work / "domain.ngram", order=workspace.order, bits=32)
    before, after, mixed = (
        model.perplexity(heldout)
        for model in (base, ngramd.load(output), ngramd.mix([base, domain], heldout=heldout))
    )
    yield Row("Domain perplexity before adapting", "", before, decimals=2)
    row = Row("Domain perplexity after adapting", "", after, "query-time mixture", mixed, 2)
    yield row.require_below(mixed * (1 + PERPLEXITY_TOLERANCE))
