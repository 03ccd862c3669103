"""Fitting the interpolation weights of a suffix array by expectation maximization."""

import numpy as np

from ngramd.common.arrays import Float32Array, Int32Array, Int64Array
from ngramd.jit import kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.models.suffix_array.index import StoredIndex, get_index
from ngramd.models.suffix_array.scoring import (
    COLUMN_COUNT,
    GROUP_COUNT,
    MAX_LEVELS,
    NO_GROUP,
    advance_intervals,
    count_continuations,
    count_occurrences,
    expand_state,
    get_top_level,
    get_weight_group,
    match_token,
    reset_intervals,
)
from ngramd.training.estimators.interpolation_weights import TokenEstimates, compute_expected_counts
from ngramd.vocabulary.vocabulary import BOS

SEGMENT_COUNT, SEGMENT_TOKENS = 1_000, 300  # the sample of a long text
ITERATION_COUNT = 25
PRIOR_TOKENS = 2.0  # the strength of the prior, in tokens
MAX_WEIGHT = 0.999


def fit_weights(
    stored: StoredIndex, vocabulary_size: int, ids: Int32Array, heldout: Int32Array | None
) -> Float32Array:
    """Return weights fitted on `ids` by leave-one-out, and then on `heldout` if it is set."""
    weights = np.full(GROUP_COUNT, 0.5)
    for text, held_out in ((ids, 1), (heldout, 0)):
        if text is None:
            continue
        tokens = _collect_estimates(stored, *_sample_segments(text), held_out)
        prior_weights = weights
        for _ in range(ITERATION_COUNT):
            generated, reached = compute_expected_counts(weights, 1 / (vocabulary_size - 1), tokens)
            weights = (generated + PRIOR_TOKENS * prior_weights) / (reached + PRIOR_TOKENS)
    return weights.clip(max=MAX_WEIGHT).astype(np.float32)


def _sample_segments(ids: Int32Array) -> tuple[Int32Array, Int64Array]:
    """Return SEGMENT_COUNT evenly spaced segments of `ids`, concatenated, and their offsets.

    If `ids` is no longer than that sample, it is returned as one segment.
    """
    if len(ids) <= SEGMENT_COUNT * SEGMENT_TOKENS:
        return ids, np.array([0, len(ids)])
    starts = np.linspace(0, len(ids) - SEGMENT_TOKENS, SEGMENT_COUNT).astype(np.int64)
    indices = starts[:, None] + np.arange(SEGMENT_TOKENS)
    return ids[indices.ravel()], np.arange(SEGMENT_COUNT + 1) * SEGMENT_TOKENS


@kernel
def _collect_estimates(
    stored: StoredIndex, ids: Int32Array, offsets: Int64Array, held_out: int
) -> TokenEstimates:
    """Return the relative frequencies of each of `ids` after its contexts in the index `stored`.

    `offsets` delimits the segments of `ids`. `held_out` is subtracted from each count.
    """
    index, intervals = get_index(stored), np.empty((MAX_LEVELS, COLUMN_COUNT), np.int64)
    groups = np.empty(len(ids) * MAX_LEVELS, np.int32)
    estimates = np.empty(len(ids) * MAX_LEVELS, np.float64)
    starts, estimate_count = np.zeros(len(ids) + 1, np.int64), 0
    for segment in range(len(offsets) - 1):
        length = ZERO
        expand_state(index, ZERO, index.row_count, length, intervals)
        for i in range(offsets[segment], offsets[segment + 1]):
            if ids[i] == BOS:
                length = reset_intervals(index, intervals)
            else:
                first, last, matched = match_token(index, intervals, length, ids[i])
                top_level = get_top_level(length)
                for level in range(top_level + 1):
                    group = get_weight_group(intervals, level, top_level, held_out)
                    count = count_continuations(intervals, level) - held_out
                    total = count_occurrences(intervals, level) - held_out
                    groups[estimate_count], estimates[estimate_count] = group, count / total
                    estimate_count += group != NO_GROUP
                length = advance_intervals(intervals, ids[i], first, last, matched)
            starts[i + 1] = estimate_count
    return TokenEstimates(groups[:estimate_count], estimates[:estimate_count], starts)
