"""Completing the discounted probabilities of seen n-grams to a distribution over all words.

Two corrections keep each context's sum at 1 and every word above 0. If no mass is discounted,
c(h) + 1 replaces c(h). If no word is unseen, the seen words are scaled to sum to 1.
"""

import numpy as np

from ngramd.common.arrays import BoolArray, Float64Array
from ngramd.jit import kernel
from ngramd.models.ngram.header import STUPID_WEIGHT
from ngramd.training.estimators.base import ContextCounts, Redistribution

# Fixed-point sums do not depend on the order of the n-grams, so neither does the model.
FIXED_ONE = 1 << 62
ROUNDING_ERROR = FIXED_ONE >> 50  # a bound on the total rounding error of a context's probabilities
INTERPOLATED, _, _, UNSMOOTHED, STUPID = map(int, Redistribution)
DISCOUNTED_SUM, LOWER_SUM, SEEN_COUNT = range(3)


@kernel
def redistribute_mass(
    redistribution: int,
    counts: ContextCounts,
    discounted_probs: Float64Array,
    is_stored: BoolArray,
    lower_probs: Float64Array,
    vocabulary_size: int,
) -> tuple[Float64Array, Float64Array]:
    """Return P(w | h) for each n-gram of `counts`, and each context's weight for unseen words.

    `lower_probs` holds each n-gram's P(w | h'). An n-gram is unseen if its count is 0 or
    `is_stored` is false.
    """
    context_indices, totals = counts.context_indices, counts.totals
    is_seen = is_stored & (counts.counts > 0)
    sums = np.zeros((len(totals), 3), np.int64)
    for i in range(len(discounted_probs)):
        context = np.uint32(context_indices[i])
        seen_prob = discounted_probs[i] if is_seen[i] else 0.0
        sums[context, DISCOUNTED_SUM] += np.int64(FIXED_ONE * seen_prob)
        sums[context, LOWER_SUM] += np.int64(FIXED_ONE * (lower_probs[i] if is_seen[i] else 0.0))
        sums[context, SEEN_COUNT] += is_seen[i]
    weights, scales = np.empty(len(totals)), np.ones(len(totals))
    for h in range(len(totals)):
        free_mass = (FIXED_ONE - sums[h, DISCOUNTED_SUM]) / FIXED_ONE
        if redistribution == STUPID:
            weights[h] = STUPID_WEIGHT
        elif redistribution == UNSMOOTHED:
            weights[h] = 0.0 if sums[h, SEEN_COUNT] else np.nan
        elif not sums[h, SEEN_COUNT]:
            weights[h] = 1.0
        elif redistribution != INTERPOLATED and sums[h, SEEN_COUNT] == vocabulary_size:
            weights[h], scales[h] = 1.0, FIXED_ONE / sums[h, DISCOUNTED_SUM]
        else:
            if FIXED_ONE - sums[h, DISCOUNTED_SUM] <= ROUNDING_ERROR + sums[h, SEEN_COUNT]:
                free_mass = 1 / (totals[h] + 1)
                scales[h] = 1 - free_mass
            lower_sum = 0 if redistribution == INTERPOLATED else sums[h, LOWER_SUM]
            unseen_mass = max(FIXED_ONE - lower_sum, ROUNDING_ERROR)
            weights[h] = free_mass * (FIXED_ONE / unseen_mass)
    probs = np.empty(len(discounted_probs))
    for i in range(len(discounted_probs)):
        context = np.uint32(context_indices[i])
        backoff_prob = weights[context] * lower_probs[i]
        interpolated_prob = backoff_prob if redistribution == INTERPOLATED else 0.0
        seen_prob = scales[context] * discounted_probs[i] + interpolated_prob
        probs[i] = seen_prob if is_seen[i] else backoff_prob
    return probs, weights
