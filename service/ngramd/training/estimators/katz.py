"""Katz backoff: P(w | h) = d[r] c(hw) / c(h) for c(hw) = r, or else in proportion to P(w | h').

    d[r] = (r* / r - A) / (1 - A),    A = (K + 1) n[K + 1] / n[1]

r* is the Good-Turing count. d[r] is 1 above K = 5, and where the formula leaves the range 0 to 1.
"""

from collections import Counter

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.training.estimators.base import (
    ContextCounts,
    CorpusStatistics,
    Estimator,
    Parameters,
    Redistribution,
)
from ngramd.training.estimators.good_turing import compute_turing_ratio

K = 5


def _compute_discounts(n: Counter[int]) -> Float64Array:
    """Return d[r] for r from 0 to K + 1, given the counts of counts `n`."""
    d = np.ones(K + 2)
    if (K + 1) * n[K + 1] < n[1]:
        a = (K + 1) * n[K + 1] / n[1]
        d[1:-1] = [(compute_turing_ratio(n, r) - a) / (1 - a) for r in range(1, K + 1)]
    return np.where((d > 0) & (d < 1), d, 1.0)


class Katz(Estimator):
    name = "katz"
    redistribution = Redistribution.BACKOFF
    needs_rare_ngrams = True

    def fit_parameters(self, statistics: CorpusStatistics) -> Parameters:
        self.discounts = [_compute_discounts(n) for n in statistics.counts_of_counts]
        return {}

    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        d = self.discounts[ngrams.order - 1].take(ngrams.counts, mode="clip")
        return ngrams.divide_by_context(d * ngrams.counts, ngrams.totals)
