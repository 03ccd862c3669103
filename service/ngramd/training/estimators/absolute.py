"""Absolute discounting: P(w | h) = (c(hw) - b) / c(h), where b = n[1] / (n[1] + 2 n[2])."""

from ngramd.common.arrays import Float64Array
from ngramd.training.estimators.base import (
    ContextCounts,
    CorpusStatistics,
    DiscountingEstimator,
    Parameters,
    Redistribution,
    compute_discount,
)


class Absolute(DiscountingEstimator):
    name = "absolute"
    redistribution = Redistribution.FLAT

    def fit_parameters(self, statistics: CorpusStatistics) -> Parameters:
        self.discounts = [
            self.discount or compute_discount(n[1], n[1] + 2 * n[2])
            for n in statistics.counts_of_counts
        ]
        return {"discounts": self.discounts}

    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        return ngrams.divide_by_context(
            ngrams.counts - self.discounts[ngrams.order - 1], ngrams.totals
        )
