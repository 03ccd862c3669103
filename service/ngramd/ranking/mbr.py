"""Minimum Bayes risk selection (Stolcke, König and Weintraub, 1997).

The risk of a candidate is its expected number of word errors if the correct text is drawn from the
list by posterior: risk(i) = sum over j of posterior(j) * edit_distance(i, j).
"""

import numpy as np

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.ranking.edit_distance import BLOCK_ROWS, compute_distance_matrix
from ngramd.ranking.word_sequences import EncodedWords
from ngramd.scoring.scorer import Scorer

MAX_MBR_CANDIDATES = 256  # of a list, by total; comparing all pairs takes quadratic time
RISK_DECIMALS = 9  # so that equal risks compare as equal, whatever the order of summation


class DistanceCalculator:
    """A calculator of edit distances among the texts of `words`, limited by max_mbr_steps."""

    def __init__(self, scorer: Scorer, words: EncodedWords) -> None:
        self._words, self._limits, self._step_count = words, scorer.limits, 0
        self._lengths = np.diff(words.offsets)
        self._match_masks = words.allocate_table(np.int64)

    def compute_pairwise_distances(self, rows: Int64Array) -> Float64Array:
        """Return the distance between each pair of the texts at `rows`, which is not empty."""
        lengths = self._lengths[rows].tolist()
        self._step_count += (len(rows) - 1) * sum(lengths) * (1 + max(lengths) // BLOCK_ROWS)
        subject, remedy = "The number of MBR steps so far", "Send fewer or shorter candidates."
        self._limits.check_limit("max_mbr_steps", self._step_count, subject, "selection", remedy)
        ids, offsets, _ = self._words
        return compute_distance_matrix(ids, offsets, rows, self._match_masks)


def compute_posteriors(totals: Float64Array, scale: float | Float64Array) -> Float64Array:
    """Return the softmax of `scale * totals` along the last axis."""
    with np.errstate(over="ignore"):  # a product of -inf is a posterior of 0
        weights = np.exp(scale * (totals - totals.max(axis=-1, keepdims=True)))
    posteriors: Float64Array = weights / weights.sum(axis=-1, keepdims=True)
    return posteriors


def compute_risks(posteriors: Float64Array, distances: Float64Array) -> Float64Array:
    """Return each candidate's expected edit distance, `posteriors @ distances`, rounded."""
    risks: Float64Array = (posteriors @ distances).round(RISK_DECIMALS)
    return risks
