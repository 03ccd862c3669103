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
from ngramd.spelling.perceptron import Perceptron, compute_outputs, pack_layers
from ngramd.spelling.safeguards import limit_score

NETWORK_FILE_NAME = "network.json"
MAX_POSTERIOR = 1 - 1e-9  # so that min_posterior=1 changes nothing


class StoredNetwork(msgspec.Struct):
    """The content of NETWORK_FILE_NAME."""

    credit: str
    ranges: dict[str, tuple[float, float]]  # by feature: its range in the training data
    weights: list[list[list[float]]]  # by layer, input and output
    biases: list[list[float]]  # by layer and output


class Network(NamedTuple):
    """A perceptron with one output, and the ranges to which its inputs are limited."""

    minimums: Float32Array
    maximums: Float32Array
    perceptron: Perceptron

    def compute_scores(self, features: Float32Array) -> Float64Array:
        """Return the output for each row of `features`."""
        values = features.clip(self.minimums, self.maximums)
        return compute_outputs(self.perceptron, values).ravel().astype(np.float64)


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
    return Network(minimums.copy(), maximums.copy(), pack_layers(layers))


def list_weighted_terms(choices: Choices) -> Float64Array:
    """Return the terms in WEIGHT_NAMES for each row of `choices`. A typed row has zeros."""

    def get_feature(name: str) -> Float32Array:
        return choices.features[:, FEATURE_NAMES.index(name)]

    terms: dict[str, Array] = {
        "replacement": np.ones(len(choices.rows)),
        "real_word": get_feature("typed_is_word"),
        "trained_pair": choices.text.readings.records["is_trained_pair"][choices.rows["reading"]],
        "channel_cost": get_feature("channel_cost"),
        "length": get_feature("length"),
        "language_model": get_feature("log_odds"),
    }
    matrix: Float64Array = np.stack([terms[name] for name in WEIGHT_NAMES], axis=1)
    matrix[choices.group_starts] = 0
    return matrix


def compute_network_scores(choices: Choices) -> Float64Array:
    """Return the network's limited score of each row of `choices`. That of a typed row is 0."""
    scores = load_network().compute_scores(choices.features)
    _limit_scores(scores, choices.features.view(FEATURES).ravel(), choices.group_starts)
    return scores


@kernel
def _limit_scores(scores: Float64Array, features: Array, group_starts: Int64Array) -> None:
    for row in range(len(scores)):
        scores[row] = limit_score(scores[row], features[row])
    for typed_row in group_starts:
        scores[typed_row] = 0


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
