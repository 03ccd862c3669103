"""Good-Turing: P(w | h) = r* / c(h) for c(hw) = r, where r* = (r + 1) n[r + 1] / n[r].

r is kept where n[r + 1] is 0, and where r* would be larger.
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


def compute_turing_ratio(n: Counter[int], r: int) -> float:
    """Return r* / r for the counts of counts `n`, or 0 if n[r] is 0."""
    return (r + 1) * n[r + 1] / (r * n[r]) if n[r] else 0.0


class GoodTuring(Estimator):
    name = "good-turing"
    redistribution = Redistribution.FLAT
    needs_rare_ngrams = True

    def fit_parameters(self, statistics: CorpusStatistics) -> Parameters:
        self.tables = []  # for each order, every r and its r*
        for n in statistics.counts_of_counts:
            counts = [0, *sorted(n)]
            ratios = np.array([min(compute_turing_ratio(n, r), 1) or 1 for r in counts])
            self.tables.append((np.array(counts), ratios * counts))
        return {}

    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        counts, discounted = self.tables[ngrams.order - 1]
        numerators = np.full(len(ngrams.counts), discounted[min(1, len(counts) - 1)])
        frequent = np.flatnonzero(ngrams.counts > counts[min(1, len(counts) - 1)])
        numerators[frequent] = discounted[counts.searchsorted(ngrams.counts[frequent])]
        return ngrams.divide_by_context(numerators, ngrams.totals)
