"""Drawing an index in proportion to its weight, with a temperature and a nucleus (top-p)."""

import math
from random import Random
from typing import Protocol, Self

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array
from ngramd.jit import inline, kernel

SUM_BLOCK_SIZE = 2_048
TIE_TOLERANCE = 1e-12  # relative: equal probabilities of different orders are rounded differently


class Tail(Protocol):
    """The interface of the tokens of a distribution that are sampled without enumeration."""

    @property
    def mass(self) -> float:
        """The sum of their weights."""

    def sample_token(self, rng: Random) -> tuple[int, float]:
        """Return the id and the weight of one token, drawn in proportion to its weight."""

    def select_higher_ranked_tokens(self, token: int, weight: float) -> Self:
        """Return the tokens with a weight above `weight`, or equal and an id below `token`."""


def sample_index(weights: Float64Array, rng: Random) -> int:
    """Return an index of `weights`, drawn in proportion to its value."""
    if len(weights) <= SUM_BLOCK_SIZE:
        cumulative = weights.cumsum()
        return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
    # Block sums are vectorized, and a cumulative sum is not.
    starts = np.arange(0, len(weights), SUM_BLOCK_SIZE)
    start = int(starts[sample_index(np.add.reduceat(weights, starts), rng)])
    return start + sample_index(weights[start : start + SUM_BLOCK_SIZE], rng)


def sample_nucleus(
    ids: Int32Array, weights: Float64Array, top_p: float, rng: Random, tail: Tail | None = None
) -> int:
    """Return an id drawn from the top-ranked tokens that hold `top_p` of the total weight.

    The tokens are `ids`, with `weights`, and those of `tail`, ranked by `is_preceding`. No sort is
    needed: a token is in the nucleus if those before it hold less than `top_p`. Otherwise they
    contain the nucleus, and the draw is repeated among them.
    """
    listed_mass, tail_mass = float(weights.sum()), tail.mass if tail else 0.0
    nucleus_mass, last_token, last_weight = top_p * (listed_mass + tail_mass), 0, 0.0
    while True:
        target = rng.random() * (listed_mass + tail_mass)
        if tail and tail_mass and target >= listed_mass:
            last_token, last_weight = tail.sample_token(rng)
        else:
            index, _ = _accumulate_preceding_weights(ids, weights, last_token, last_weight, target)
            last_token, last_weight = ids.item(index), weights.item(index)
        if top_p == 1:
            return last_token
        _, listed_mass = _accumulate_preceding_weights(
            ids, weights, last_token, last_weight, math.inf
        )
        if tail:
            tail = tail.select_higher_ranked_tokens(last_token, last_weight)
            tail_mass = tail.mass
        if listed_mass + tail_mass < nucleus_mass or not listed_mass + tail_mass:
            return last_token


@inline
def is_preceding(token: int, weight: float, other_token: int, other_weight: float) -> bool:
    """Return whether `token` ranks before `other_token`.

    It does if `weight` exceeds `other_weight`, or if they are equal within TIE_TOLERANCE and
    `token` is the lower id.
    """
    if weight < other_weight * (1 - TIE_TOLERANCE):
        return False
    return weight > other_weight * (1 + TIE_TOLERANCE) or token < other_token


@kernel
def _accumulate_preceding_weights(
    ids: Int32Array, weights: Float64Array, token: int, weight: float, target: float
) -> tuple[int, float]:
    """Sum the `weights` of the `ids` that precede (`token`, `weight`), until above `target`.

    Returns the last index that was added, and the sum.
    """
    index, total = 0, 0.0
    for i in range(len(weights)):
        if is_preceding(ids[i], weights[i], token, weight):
            index, total = i, total + weights[i]
            if total > target:
                break
    return index, total


def sample_log_probs(
    log_probs: Float64Array, temperature: float, top_p: float, rng: Random
) -> int | None:
    """Return an index drawn from `log_probs` after applying `temperature`, then `top_p`.

    Returns None if every probability is zero, or if any is undefined.
    """
    max_log_prob = log_probs.max()
    if not math.isfinite(max_log_prob):
        return None
    weights = log_probs - max_log_prob
    with np.errstate(over="ignore"):
        weights /= temperature
    np.exp(weights, out=weights)
    return sample_nucleus(np.arange(len(weights), dtype=np.int32), weights, top_p, rng)
