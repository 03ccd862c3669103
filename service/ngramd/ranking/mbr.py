"""Minimum Bayes risk selection (Stolcke, König and Weintraub, 1997).

The risk of a candidate is its expected number of word errors if the correct text is drawn from the
list by posterior: risk(i) = sum over j of posterior(j) * edit_distance(i, j).
"""

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.ranking.word_sequences import EncodedWords, split_sequences
from ngramd.scoring.scorer import Scorer

MAX_MBR_CANDIDATES = 256  # of a list, by total; comparing all pairs takes quadratic time
WORDS_PER_STEP = 64  # which a bit-parallel comparison takes at once
RISK_DECIMALS = 9  # so that equal risks compare as equal, whatever the order of summation


class DistanceCalculator:
    """A calculator of edit distances among the texts of `words`, limited by max_mbr_steps."""

    def __init__(self, scorer: Scorer, words: EncodedWords) -> None:
        self._limits, self._step_count = scorer.limits, 0
        self._sequences = split_sequences(words.ids, words.offsets)

    def compute_pairwise_distances(self, rows: Int64Array) -> Float64Array:
        """Return the distance between each pair of the texts at `rows`, which is not empty."""
        sequences = [self._sequences[row] for row in rows.tolist()]
        lengths = list(map(len, sequences))
        self._step_count += (len(rows) - 1) * sum(lengths) * (1 + max(lengths) // WORDS_PER_STEP)
        subject, remedy = "The number of MBR steps so far", "Send fewer or shorter candidates."
        self._limits.check_limit("max_mbr_steps", self._step_count, subject, "selection", remedy)
        return cdist(sequences, sequences, scorer=Levenshtein.distance, dtype=np.float64)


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
