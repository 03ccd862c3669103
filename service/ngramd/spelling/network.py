"""The posteriors of readings, from a small neural network of their features.

A replacement's score is its log odds against the word as typed: the network's output, plus the
terms that an error model weights. benchmarks/spelling_data.py fits the network.
"""

import math
from functools import cache
from importlib import resources
from typing import NamedTuple

import msgspec
import numpy as np

from ngramd.common.arrays import Array, Float32Array, Float64Array, Int64Array
from ngramd.jit import kernel
from ngramd.spelling.choices import Choices
from ngramd.spelling.error_model import WEIGHT_NAMES, ErrorModel
from ngramd.spelling.features import FEATURE_NAMES, FEATURES
from ngramd.spelling.safeguards import compute_bonuses, compute_max_scores

NETWORK_FILE_NAME = "network.json"
MAX_POSTERIOR = 1 - 1e-9  # so that min_posterior=1 changes nothing


class StoredNetwork(msgspec.Struct):
    """The content of NETWORK_FILE_NAME."""

    credit: str
    ranges: dict[str, tuple[float, float]]  # by feature: its range in the training data
    weights: list[list[list[float]]]  # by layer, input and output
    biases: list[list[float]]  # by layer and output


class Network(NamedTuple):
    """A multilayer perceptron with rectified linear units and one output."""

    minimums: Float32Array
    maximums: Float32Array
    layers: list[tuple[Float32Array, Float32Array]]  # weights and biases

    def compute_scores(self, features: Float32Array) -> Float64Array:
        """Return the output for each row of `features`."""
        values = np.minimum(np.maximum(features, self.minimums), self.maximums)
        for depth, (weights, biases) in enumerate(self.layers):
            values = (np.maximum(values, 0) if depth else values) @ weights + biases
        return values[:, 0].astype(np.float64)


@cache
def load_network() -> Network:
    """Return the network that ships in the package."""
    content = resources.files(__package__).joinpath(NETWORK_FILE_NAME).read_bytes()
    stored = msgspec.json.decode(content, type=StoredNetwork)
    minimums, maximums = np.array([stored.ranges[name] for name in FEATURE_NAMES], np.float32).T
    layers = [
        (np.array(weights, np.float32), np.array(biases, np.float32))
        for weights, biases in zip(stored.weights, stored.biases, strict=True)
    ]
    return Network(minimums.copy(), maximums.copy(), layers)


def list_weighted_terms(choices: Choices) -> Float64Array:
    """Return the terms in WEIGHT_NAMES for each row of `choices`. A typed row has zeros."""

    def get_feature(name: str) -> Float32Array:
        return choices.features[:, FEATURE_NAMES.index(name)]

    terms: dict[str, Array] = {
        "replacement": np.ones(len(choices.rows)),
        "real_word": get_feature("typed_is_word"),
        "trained_pair": choices.is_trained_pair,
        "channel_cost": get_feature("channel_cost"),
        "length": get_feature("length"),
        "language_model": get_feature("log_odds"),
    }
    matrix: Float64Array = np.stack([terms[name] for name in WEIGHT_NAMES], axis=1)
    matrix[choices.group_starts] = 0
    return matrix


def compute_network_scores(choices: Choices) -> Float64Array:
    """Return the network's bounded score of each row of `choices`. That of a typed row is 0."""
    scores = load_network().compute_scores(choices.features)
    features = choices.features.view(FEATURES)[:, 0]
    scores += compute_bonuses(features)
    np.minimum(scores, compute_max_scores(features), out=scores)
    scores[choices.group_starts] = 0
    return scores


def compute_posteriors(choices: Choices, error_model: ErrorModel) -> Float64Array:
    """Return the probability that each row of `choices` is the right one of its group."""
    scores = compute_network_scores(choices)
    if error_model.weights:
        weights = np.array([error_model.weights.get(name, 0.0) for name in WEIGHT_NAMES])
        scores += list_weighted_terms(choices) @ weights
    return np.minimum(compute_softmax(scores, choices.group_starts), MAX_POSTERIOR)


@kernel
def compute_softmax(scores: Float64Array, group_starts: Int64Array) -> Float64Array:
    """Return the softmax of `scores` within each of the groups that start at `group_starts`."""
    probabilities = np.empty(len(scores))
    for group in range(len(group_starts)):
        start = group_starts[group]
        end = group_starts[group + 1] if group + 1 < len(group_starts) else len(scores)
        max_score, total = scores[start:end].max(), 0.0
        for row in range(start, end):
            probabilities[row] = math.exp(scores[row] - max_score)
            total += probabilities[row]
        for row in range(start, end):
            probabilities[row] /= total
    return probabilities
