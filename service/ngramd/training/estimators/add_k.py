"""Additive smoothing: P(w | h) = (c(hw) + k) / (c(h) + k V)."""

from typing import ClassVar

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.schema.training import SmoothingName
from ngramd.training.estimators.base import (
    NO_CONTEXT,
    ContextCounts,
    CorpusStatistics,
    Estimator,
    Parameters,
    Redistribution,
)

MIN_LOG10_K, MAX_LOG10_K = -9.0, 6.0


def _fit_k(statistics: CorpusStatistics) -> float:
    """Return the k that maximizes the likelihood of `statistics.heldout`, by bisection.

    Tokens with an unseen context are excluded, because their probability does not depend on k.
    """
    counts, totals = statistics.heldout
    top_order = np.arange(len(counts)), (totals != NO_CONTEXT).sum(axis=1) - 1
    is_seen = totals[top_order] > 0
    counts, totals = counts[top_order][is_seen], totals[top_order][is_seen]
    low, high = MIN_LOG10_K, MAX_LOG10_K
    for _ in range(24):
        middle = (low + high) / 2
        k = 10**middle
        slope = (1 / (counts + k) - 1 / (totals / statistics.vocabulary_size + k)).sum()
        low, high = (middle, high) if slope > 0 else (low, middle)
    return float(f"{10**middle:.5g}") if len(counts) else 1.0


class AddK(Estimator):
    name: ClassVar[SmoothingName] = "add-k"
    redistribution = Redistribution.FLAT
    options: ClassVar[tuple[str, ...]] = ("k",)

    def __init__(self, order: int, k: float | None = None) -> None:
        super().__init__(order)
        self.k = 1.0 if k is None else k
        self.needs_heldout = k is None

    def fit_parameters(self, statistics: CorpusStatistics) -> Parameters:
        self.vocabulary_size = statistics.vocabulary_size
        if self.needs_heldout:
            self.k = _fit_k(statistics)
        return {"k": self.k}

    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        return ngrams.divide_by_context(
            ngrams.counts + self.k, ngrams.totals + self.k * self.vocabulary_size
        )


class Laplace(AddK):
    name = "laplace"
    options = ()

    def __init__(self, order: int) -> None:
        super().__init__(order, k=1)
