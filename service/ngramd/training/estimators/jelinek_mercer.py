"""Jelinek-Mercer: P(w | h) = l[0] / V + l[1] P1(w) + ... + l[n] Pn(w | h), Pk the order-k MLE.

Unseen contexts drop out and the other weights are rescaled. That is the recursion

    P(w | h) = m[k] Pk(w | h) + (1 - m[k]) P(w | h'),    m[k] = l[k] / (l[0] + ... + l[k])
"""

import math
from collections.abc import Sequence

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.errors import InputError
from ngramd.training.estimators.base import (
    ContextCounts,
    CorpusStatistics,
    Estimator,
    HeldoutCounts,
    Parameters,
    Redistribution,
)
from ngramd.training.estimators.interpolation_weights import TokenEstimates, compute_expected_counts

MAX_ITERATIONS, TOLERANCE = 300, 1e-5


class JelinekMercer(Estimator):
    name = "jelinek-mercer"
    redistribution = Redistribution.INTERPOLATED
    options = ("lambdas",)
    may_split_corpus = True

    def __init__(self, order: int, lambdas: Sequence[float] | None = None) -> None:
        super().__init__(order)
        self.needs_heldout = lambdas is None
        self.lambdas = np.full(order + 1, 1 / (order + 1))
        if lambdas is not None:
            self.lambdas = _validate_lambdas(lambdas, order)

    def fit_parameters(self, statistics: CorpusStatistics) -> Parameters:
        if len(statistics.heldout.counts):
            self.lambdas = _fit_lambdas(
                statistics.heldout, 1 / statistics.vocabulary_size, self.lambdas
            )
        self.recursive_weights = _to_recursive_weights(self.lambdas)
        return {"lambdas": self.lambdas.tolist()}

    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        return ngrams.divide_by_context(
            ngrams.counts * self.recursive_weights[ngrams.order - 1], ngrams.totals
        )


def _validate_lambdas(lambdas: Sequence[float], order: int) -> Float64Array:
    if len(lambdas) != order + 1:
        raise InputError(
            f"lambdas must have {order + 1} weights at order {order}, got {len(lambdas)}: that of "
            "the uniform distribution, then one for each order from 1.",
            "lambdas",
        )
    if not math.isclose(sum(lambdas), 1, abs_tol=0.011):
        raise InputError(f"lambdas must sum to 1, got {lambdas}.", "lambdas")
    return np.array(lambdas, np.float64)


def _to_recursive_weights(lambdas: Float64Array) -> Float64Array:
    """Return `lambdas[k] / sum(lambdas[:k + 1])`, which is m[k], for each k from 1."""
    weights: Float64Array = lambdas[1:] / np.maximum(lambdas.cumsum()[1:], 1e-300)
    return weights


def _fit_lambdas(
    heldout: HeldoutCounts, uniform_prob: float, initial_lambdas: Float64Array
) -> Float64Array:
    """Return the lambdas that maximize the likelihood of `heldout`, by expectation maximization.

    Half a token is added to each outcome, so that a short held-out text leaves no weight at 0.
    """
    is_seen = np.logical_and.accumulate(heldout.totals > 0, axis=1)
    tokens = TokenEstimates(
        np.nonzero(is_seen)[1].astype(np.int32),
        heldout.counts[is_seen] / heldout.totals[is_seen],
        np.append(0, is_seen.sum(axis=1).cumsum()),
    )
    weights = _to_recursive_weights(initial_lambdas)
    for _ in range(MAX_ITERATIONS):
        generated, reached = compute_expected_counts(weights, uniform_prob, tokens)
        previous_weights, weights = weights, (generated + 0.5) / (reached + 1)
        if np.abs(weights - previous_weights).max() < TOLERANCE:
            break
    remaining_mass = np.append(np.cumprod(1 - weights[::-1])[::-1], 1)
    return np.array([float(f"{weight:.6g}") for weight in remaining_mass * np.append(1, weights)])
