"""Interpolated modified Kneser-Ney (Chen and Goodman), with KenLM's conventions.

    P(w | h) = (a(hw) - D[a(hw)]) / a(h) + b(h) P(w | h'),    b(h) = sum of D[a(hw)] / a(h)
    D[r] = r - (r + 1) Y n[r + 1] / n[r] up to r = 3,         Y = n[1] / (n[1] + 2 n[2])

a(hw) is the count at the top order and for n-grams that start with `<s>`, and otherwise the number
of distinct words seen before hw. a(h) sums a(hw) over w.
"""

from collections import Counter

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.training.estimators.base import (
    ContextCounts,
    CorpusStatistics,
    DiscountingEstimator,
    Parameters,
    Redistribution,
)

FALLBACK_DISCOUNTS = [0.5, 1.0, 1.5]


def compute_discounts(n: Counter[int]) -> list[float]:
    """Return D[1], D[2] and D[3] for the counts of counts `n`, or FALLBACK_DISCOUNTS.

    The formula gives invalid discounts for small, repetitive and character corpora.
    """
    if n[1] and n[2] and n[3]:
        y = n[1] / (n[1] + 2 * n[2])
        estimated = [r - (r + 1) * y * n[r + 1] / n[r] for r in (1, 2, 3)]
        if min(estimated) > 1e-9:
            return estimated
    return FALLBACK_DISCOUNTS


class KneserNey(DiscountingEstimator):
    name = "kneser-ney"
    redistribution = Redistribution.INTERPOLATED
    uses_continuation_counts = True

    def fit_parameters(self, statistics: CorpusStatistics) -> Parameters:
        by_order = [
            [self.discount] * 3 if self.discount else compute_discounts(n)
            for n in statistics.counts_of_counts
        ]
        self.discounts = np.array([[0, *discounts] for discounts in by_order])
        if self.discount:
            return {"discount": self.discount}
        return {f"discounts_{order}": discounts for order, discounts in enumerate(by_order, 1)}

    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        d = self.discounts[ngrams.order - 1].take(ngrams.counts, mode="clip")
        return ngrams.divide_by_context(ngrams.counts - d, ngrams.totals)
