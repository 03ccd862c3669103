"""Linear discounting: P(w | h) = (1 - a) c(hw) / c(h), where a = n[1] / N for N n-gram tokens."""

from ngramd.common.arrays import Float64Array
from ngramd.training.estimators.base import (
    ContextCounts,
    CorpusStatistics,
    DiscountingEstimator,
    Parameters,
    Redistribution,
    compute_discount,
)


class Linear(DiscountingEstimator):
    name = "linear"
    redistribution = Redistribution.FLAT

    def fit_parameters(self, statistics: CorpusStatistics) -> Parameters:
        self.discounts = [
            self.discount or compute_discount(n[1], sum(r * n[r] for r in n))
            for n in statistics.counts_of_counts
        ]
        return {"discounts": self.discounts}

    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        return ngrams.divide_by_context(
            ngrams.counts * (1 - self.discounts[ngrams.order - 1]), ngrams.totals
        )
