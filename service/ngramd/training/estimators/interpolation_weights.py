"""The E-step of expectation maximization for recursive linear interpolation.

A token has estimates e[0], e[1], ... from ever longer contexts, and each uses one weight m:

    P[k] = m e[k] + (1 - m) P[k - 1],    P[-1] = 1 / V

Jelinek-Mercer n-gram models have one weight for each order, and suffix arrays one for each group.
"""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.jit import kernel


class TokenEstimates(NamedTuple):
    """The probability estimates of each token, one per context.

    The estimates of token i are `offsets[i]:offsets[i + 1]`, shortest context first.
    """

    weight_indices: Int32Array
    estimates: Float64Array
    offsets: Int64Array


@kernel
def compute_expected_counts(
    weights: Float64Array, uniform_prob: float, tokens: TokenEstimates
) -> tuple[Float64Array, Float64Array]:
    """Return two expected counts of `tokens` for each of `weights`; their ratio is its update.

    The first counts the tokens that the weight's estimate generated. The second also counts those
    that a shorter context generated.
    """
    weight_indices, estimates, offsets = tokens
    generated, reached = np.zeros(len(weights)), np.zeros(len(weights))
    probs = np.empty(len(estimates))
    for token in range(len(offsets) - 1):
        prob = uniform_prob
        for i in range(offsets[token], offsets[token + 1]):
            prob += weights[weight_indices[i]] * (estimates[i] - prob)
            probs[i] = prob
        scale = 1 / prob
        for i in range(offsets[token + 1] - 1, offsets[token] - 1, -1):
            index = weight_indices[i]
            generated[index] += scale * weights[index] * estimates[i]
            reached[index] += scale * probs[i]
            scale *= 1 - weights[index]
    return generated, reached
