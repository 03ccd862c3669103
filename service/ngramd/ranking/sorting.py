"""The kernel that sorts n-best lists by their totals, and computes their posteriors."""

import math
import struct
from collections.abc import Callable
from functools import cache

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.jit import inline, specialize_kernel
from ngramd.jit.borrowing import borrowing_kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.jit.pointers import Pointer, cast_pointer, get_pointer, view_as_array
from ngramd.ranking.features import TextTerms, Weights, compute_total
from ngramd.tokenization.boundaries import OOV, SKIPPED, TOKENS

RANKED_DTYPE = np.dtype(
    [
        ("row", np.int64),  # of the candidate in the batch
        ("index", np.int64),  # in its list
        ("total", np.float64),  # NaN if it is not finite
        ("posterior", np.float64),
        ("log_prob", np.float64),  # in the base of the request
        ("token_count", np.int64),
        ("oov_count", np.int64),
        ("skipped_count", np.int64),
    ]
)
# A record for Python, without `skipped_count`: reading the fields of an array takes much longer.
RANKED_RECORD = struct.Struct("qqdddqq8x")
_RECORD_SIZE = RANKED_DTYPE.itemsize


@inline
def _sort_rows(negated_totals: Pointer, count: int, rows: Pointer, scratch: Pointer) -> Pointer:
    """Return the indices that sort `count` `negated_totals` stably, in either `rows` or `scratch`.

    This merge sort compiles in a tenth of the time of Numba's `argsort`.
    """
    for i in range(count):
        rows[i] = i
    width = ZERO + 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for target in range(start, stop):
                is_left = right == stop or (
                    left < middle and negated_totals[rows[left]] <= negated_totals[rows[right]]
                )
                scratch[target] = rows[left if is_left else right]
                left += is_left
                right += not is_left
        rows, scratch = scratch, rows
        width *= 2
    return rows


@inline
def _rank_list(
    terms: TextTerms,
    weights: Weights,
    log_base_factor: float,
    start: int,
    stop: int,
    ranked: Array,
    float_scratch: Float64Array,
    integer_scratch: Int64Array,
) -> None:
    """Fill `ranked` with the best of the rows from `start` to `stop` of `terms`.

    Each scratch buffer has two items per row.
    """
    count, min_negated_total, normalizer = stop - start, math.inf, 0.0
    negated_totals, probabilities = get_pointer(float_scratch), get_pointer(float_scratch) + count
    for i in range(count):
        total = compute_total(terms, start + i, weights)
        negated_totals[i] = math.inf if math.isnan(total) else -total
        min_negated_total = (
            negated_totals[i] if negated_totals[i] < min_negated_total else min_negated_total
        )
    for i in range(count):
        probabilities[i] = (
            math.exp(min_negated_total - negated_totals[i]) if negated_totals[i] < math.inf else 0.0
        )
        normalizer += probabilities[i]
    rows = get_pointer(integer_scratch)
    order = _sort_rows(negated_totals, count, rows, rows + count)
    for rank in range(len(ranked)):
        index, candidate = order[rank], ranked[rank]
        row = start + index
        candidate.row, candidate.index = row, index
        candidate.total = -negated_totals[index] if negated_totals[index] < math.inf else math.nan
        candidate.posterior = probabilities[index] / normalizer if normalizer else 0.0
        candidate.log_prob = terms.log_probs[row] * log_base_factor
        candidate.token_count = terms.text_counts[row, TOKENS]
        candidate.oov_count = terms.text_counts[row, OOV]
        candidate.skipped_count = terms.text_counts[row, SKIPPED]


@borrowing_kernel
def _rank_lists(
    text_counts: Int64Array,
    log_probs: Float64Array,
    scores: Float64Array,
    boosts: Float64Array,
    weights: Weights,
    log_base_factor: float,
    list_starts: Int64Array,
    top_k: int,
    records: bytearray,
) -> tuple[bool, int, int, int]:
    """Fill `records` with the best `top_k` of each list. The lists begin at `list_starts`.

    The first four arguments are a TextTerms. Returns whether a total in `records` is NaN, and the
    sums of their three counts.
    """
    terms = TextTerms(text_counts, log_probs, scores, boosts)
    ranked = view_as_array(cast_pointer(records, RANKED_DTYPE), len(records) // _RECORD_SIZE)
    row_count, first = len(text_counts), ZERO
    float_scratch, integer_scratch = (
        np.empty(2 * row_count, np.float64),
        np.empty(2 * row_count, np.int64),
    )
    for i in range(len(list_starts)):
        start = list_starts[i]
        stop = list_starts[i + 1] if i + 1 < len(list_starts) else row_count
        best = ranked[first : first + min(top_k, stop - start)]
        _rank_list(
            terms, weights, log_base_factor, start, stop, best, float_scratch, integer_scratch
        )
        first += len(best)
    has_null_total = False
    token_count = oov_count = skipped_count = ZERO
    for rank in range(len(ranked)):
        has_null_total |= math.isnan(ranked[rank].total)
        token_count += ranked[rank].token_count
        oov_count += ranked[rank].oov_count
        skipped_count += ranked[rank].skipped_count
    return has_null_total, token_count, oov_count, skipped_count


@cache
def get_ranking_kernel() -> Callable[..., tuple[bool, int, int, int]]:
    """Return the one compiled version of `_rank_lists`, without Numba's slow type dispatch."""
    floats, integers = np.empty(0), np.empty(0, np.int64)
    terms = TextTerms(np.empty((0, 0), np.int64), floats, floats, floats)
    examples = *terms, Weights(0.0, 0.0, 0.0, 0.0), 0.0, integers, 0, bytearray()
    return specialize_kernel(_rank_lists, *examples)
