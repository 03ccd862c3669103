"""Agreement with KenLM at 32 bits, and each toolkit's error at 8 bits, on all held-out text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import ngramd
from benchmarks.baselines.loading import load_kenlm
from benchmarks.report import Row
from benchmarks.workspace import (
    ARPA,
    MODEL,
    PROBING,
    TRIE,
    UNQUANTIZED_MODEL,
    Workspace,
    read_ngram_counts,
)

EXACT_BASELINE, QUANTIZED_BASELINE = "KenLM probing", "KenLM trie, 8 bits"


class TokenScores(NamedTuple):
    log10_probs: NDArray[np.float64]
    is_oov: NDArray[np.bool_]

    def compute_perplexity(self, include_oov: bool = True) -> float:
        return float(10 ** -self.log10_probs[~self.is_oov | include_oov].mean())


def measure_accuracy(workspace: Workspace) -> Iterator[Row]:
    """Yield the counts and perplexities that must equal KenLM's, and the quantization errors."""
    sentences, get_file = workspace.all_sentences, workspace.get_file
    exact, quantized = (
        _score_with_ngramd(get_file(n), sentences) for n in (UNQUANTIZED_MODEL, MODEL)
    )
    probing, trie = (_score_with_kenlm(get_file(name), sentences) for name in (PROBING, TRIE))

    ngram_counts = zip(
        ngramd.load(get_file(UNQUANTIZED_MODEL)).info.ngrams,
        read_ngram_counts(get_file(ARPA), workspace.order),
        strict=True,
    )
    for name, (count, expected) in [
        *((f"{order}-grams", pair) for order, pair in enumerate(ngram_counts, 1)),
        ("Held-out tokens", (exact.is_oov.size, probing.is_oov.size)),
        ("Unknown words", (int(exact.is_oov.sum()), int(probing.is_oov.sum()))),
    ]:
        yield Row(name, "", count, EXACT_BASELINE, expected).require_equal()
    for name, include_oov in (("Perplexity", True), ("Perplexity of known words", False)):
        actual, expected = (scores.compute_perplexity(include_oov) for scores in (exact, probing))
        yield Row(name, "", actual, EXACT_BASELINE, expected, decimals=3).require_equal()

    pairs = (quantized, exact), (trie, probing)
    change, trie_change = (
        100 * abs(a.compute_perplexity() / b.compute_perplexity() - 1) for a, b in pairs
    )
    row = Row("Change of perplexity at 8 bits", "%", change, QUANTIZED_BASELINE, trie_change, 3)
    yield row.require_below(0.05)
    errors, trie_errors = (np.abs(a.log10_probs - b.log10_probs) for a, b in pairs)
    name = "Largest token error at 8 bits"
    row = Row(name, "log10", errors.max(), QUANTIZED_BASELINE, trie_errors.max(), 4)
    yield row.require_below(0.25)
    name = "Mean token error at 8 bits"
    yield Row(name, "log10", errors.mean(), QUANTIZED_BASELINE, trie_errors.mean(), 4)


def _score_with_ngramd(path: Path, sentences: Sequence[str]) -> TokenScores:
    model = ngramd.load(path)
    results = (model.explain(sentence, base=10, verbatim=True) for sentence in sentences)
    tokens = (token for result in results for token in result.per_token or ())
    return _collect_scores([(token.log_probability, token.oov) for token in tokens])


def _score_with_kenlm(path: Path, sentences: Sequence[str]) -> TokenScores:
    model = load_kenlm(path, huge_pages=False)
    tokens = (token for sentence in sentences for token in model.full_scores(sentence))
    return _collect_scores([(log10_prob, is_oov) for log10_prob, _, is_oov in tokens])


def _collect_scores(tokens: Sequence[tuple[float | None, bool]]) -> TokenScores:
    log10_probs, is_oov = np.array(tokens, dtype=np.float64).T
    return TokenScores(log10_probs, is_oov.astype(np.bool_))
