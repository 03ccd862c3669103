"""Witten-Bell: P(w | h) = (c(hw) + T(h) P(w | h')) / (c(h) + T(h)).

T(h) is the number of distinct words seen after h.
"""

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.training.estimators.base import ContextCounts, Estimator, Redistribution


class WittenBell(Estimator):
    name = "witten-bell"
    redistribution = Redistribution.INTERPOLATED

    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        successor_counts = np.bincount(
            ngrams.context_indices[ngrams.counts > 0], minlength=len(ngrams.totals)
        )
        return ngrams.divide_by_context(ngrams.counts, ngrams.totals + successor_counts)
