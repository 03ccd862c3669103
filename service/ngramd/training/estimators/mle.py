"""Maximum likelihood: P(w | h) = c(hw) / c(h), which is undefined if h is unseen."""

from typing import ClassVar

from ngramd.common.arrays import Float64Array
from ngramd.schema.training import SmoothingName
from ngramd.training.estimators.base import ContextCounts, Estimator, Redistribution


class MaximumLikelihood(Estimator):
    name: ClassVar[SmoothingName] = "mle"
    redistribution = Redistribution.UNSMOOTHED

    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        return ngrams.divide_by_context(ngrams.counts, ngrams.totals)
