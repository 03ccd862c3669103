"""Minimum error rate training (Och, 2003).

Along a line through the weights, each hypothesis's total is linear, so the best hypothesis of a
list changes at a few computable points. The error count is a step function, minimized exactly.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import BoolArray, Float64Array, Int64Array
from ngramd.jit import kernel
from ngramd.schema.results import Terms

RANDOM_DIRECTION_COUNT = 6  # in each round, besides the axes


class Pool(NamedTuple):
    """Hypotheses whose total is `fixed_scores + features @ weights`; ties go to the earlier one."""

    fixed_scores: Float64Array
    features: Float64Array
    errors: Int64Array
    bounds: Int64Array  # [lists + 1]; no list is empty


def build_pool(lists: Sequence[Sequence[Terms]], errors: Int64Array) -> Pool:
    """Return the pool of the hypotheses in `lists`, for lm_weight, word_bonus and oov_penalty."""
    all_terms = [terms for hypotheses in lists for terms in hypotheses]
    fixed_scores = np.array([(terms.score or 0.0) + terms.boost for terms in all_terms])
    features = [
        ((terms.log_probability or 0.0) - terms.spelling_cost, terms.words, -terms.oov)
        for terms in all_terms
    ]
    return Pool(fixed_scores, np.array(features), errors, np.cumsum([0, *map(len, lists)]))


def select_lists(pool: Pool, is_selected: BoolArray) -> Pool:
    """Return the pool of those lists of `pool` for which `is_selected` is true."""
    sizes = np.diff(pool.bounds)
    rows, bounds = np.repeat(is_selected, sizes), np.cumsum([0, *sizes[is_selected]])
    return Pool(pool.fixed_scores[rows], pool.features[rows], pool.errors[rows], bounds)


def minimize_errors(pool: Pool, initial_weights: list[Float64Array]) -> Float64Array:
    """Return the weights with the fewest errors on `pool` found from any of `initial_weights`.

    Line searches keep weight 0, lm_weight, non-negative.
    """
    rng = np.random.default_rng(0)
    results = (_find_local_minimum(pool, weights, rng) for weights in initial_weights)
    return min(results, key=lambda result: result[0])[1]


def _find_local_minimum(
    pool: Pool, weights: Float64Array, rng: np.random.Generator
) -> tuple[int, Float64Array]:
    """Return the error count and weights of a local minimum on `pool`, searching from `weights`."""
    error_count, axes = _count_errors(pool, weights), np.eye(len(weights))
    first_features = np.repeat(pool.features[pool.bounds[:-1]], np.diff(pool.bounds), axis=0)
    has_effect = (pool.features != first_features).any(axis=0)  # other weights keep their values
    while True:
        previous_count = error_count
        for direction in [*axes, *rng.normal(size=(RANDOM_DIRECTION_COUNT, len(weights)))]:
            new_weights = _search_line(pool, weights, direction * has_effect)
            if (new_count := _count_errors(pool, new_weights)) < error_count:
                error_count, weights = new_count, new_weights
        if error_count == previous_count:
            return error_count, weights


def _count_errors(pool: Pool, weights: Float64Array) -> int:
    totals = pool.fixed_scores + pool.features @ weights
    return _find_breakpoints(totals, np.zeros(len(totals)), pool.errors, pool.bounds)[0]


def _search_line(pool: Pool, weights: Float64Array, direction: Float64Array) -> Float64Array:
    """Return the weights with the fewest errors on `pool` along `weights + step * direction`.

    The step is the midpoint of the best interval, and each weight is rounded to 4 significant
    digits. Returns `weights` if there is no interval.
    """
    direction = -direction if direction[0] < 0 else direction
    totals, slopes = pool.fixed_scores + pool.features @ weights, pool.features @ direction
    _, points, changes = _find_breakpoints(totals, slopes, pool.errors, pool.bounds)
    if not len(points):
        return weights
    order = points.argsort()
    points, errors = points[order], np.append(0, changes[order].cumsum())
    margin = max(np.abs(points).mean(), 1e-3)
    edges = np.concatenate([[points[0] - margin], points, [points[-1] + margin]])
    if direction[0]:
        edges = np.maximum(edges, -weights[0] / direction[0])
    midpoints = (edges[:-1] + edges[1:]) / 2
    intervals = np.flatnonzero(np.diff(edges) > 1e-6 * np.abs(midpoints))
    if not len(intervals):
        return weights
    step = midpoints[intervals[np.lexsort((np.abs(midpoints[intervals]), errors[intervals]))[0]]]
    return np.array([float(f"{weight:.4g}") for weight in weights + step * direction])


@kernel
def _find_breakpoints(
    totals: Float64Array, slopes: Float64Array, errors: Int64Array, bounds: Int64Array
) -> tuple[int, Float64Array, Int64Array]:
    """Return the error count at step -inf, the steps at which it changes, and those changes.

    At step x, hypothesis i has the total `totals[i] + x * slopes[i]`.
    """
    points, changes = np.empty(len(totals), np.float64), np.empty(len(totals), np.int64)
    initial_errors = point_count = 0
    for row in range(len(bounds) - 1):
        best = bounds[row]
        for i in range(bounds[row], bounds[row + 1]):
            if (slopes[i], -totals[i]) < (slopes[best], -totals[best]):
                best = i
        initial_errors += errors[best]
        while True:
            next_point, successor = math.inf, best
            for i in range(bounds[row], bounds[row + 1]):
                if slopes[i] > slopes[best]:
                    point = (totals[best] - totals[i]) / (slopes[i] - slopes[best])
                    if point < next_point:
                        next_point, successor = point, i
            if successor == best:
                break
            points[point_count], changes[point_count] = next_point, errors[successor] - errors[best]
            point_count += changes[point_count] != 0
            best = successor
    return initial_errors, points[:point_count], changes[:point_count]
