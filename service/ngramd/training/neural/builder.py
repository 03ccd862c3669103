"""Building the header and arrays of a neural model from an encoded corpus."""

import math
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int32Array
from ngramd.common.parallel import Workers
from ngramd.errors import InputError, NgramdError
from ngramd.models.base import QuantizationErrors
from ngramd.models.neural.matrix import Matrix
from ngramd.models.neural.network import PADDING_ID, Header, Network, Shape, Weights, build_windows
from ngramd.schema.training import (
    DEFAULT_EMBEDDING_SIZE,
    DEFAULT_EPOCHS,
    DEFAULT_HIDDEN_SIZE,
    DEFAULT_ORDER,
)
from ngramd.vocabulary.vocabulary import BOS, Vocabulary

HELDOUT_TOKENS = 50_000  # evenly spaced, to evaluate each epoch
ERROR_SAMPLE_TOKENS = 2_000  # to measure the quantization error


@dataclass(frozen=True)
class NeuralConfig:
    """The options of a neural model. They are checked before the corpus is read."""

    order: int = DEFAULT_ORDER
    bits: int = 8
    embedding_size: int = DEFAULT_EMBEDDING_SIZE
    hidden_size: int = DEFAULT_HIDDEN_SIZE
    epochs: int = DEFAULT_EPOCHS
    seed: int = 0

    def __post_init__(self) -> None:
        if self.order < 2:
            message = f"order must be at least 2 for a neural model, got {self.order}."
            raise InputError(message, "order")
        if find_spec("torch") is None:
            raise NgramdError(
                "Training a neural model needs PyTorch. Install it, or ngramd with its extra: "
                'pip install ".[neural]"'
            )


def build_neural_model(
    config: NeuralConfig,
    vocabulary: Vocabulary,
    ids: Int32Array,
    heldout: Int32Array | None,
    workers: Workers,
) -> tuple[Header, dict[str, Array]]:
    """Return the header and sections of a neural model that is trained on `ids`."""
    # PyTorch takes seconds to import.
    from ngramd.training.neural.trainer import Examples, fit_network

    shape = Shape(config.order, config.embedding_size, config.hidden_size)
    training = Examples(*_build_examples(ids, shape))
    evaluation = None
    if heldout is not None:
        evaluation = Examples(*_sample_examples(*_build_examples(heldout, shape), HELDOUT_TOKENS))
    fitted = fit_network(
        training, evaluation, len(vocabulary), shape, config.epochs, config.seed, workers
    )
    fitted.parameters["output_bias"][BOS] = -math.inf
    exact, weights = (_quantize_parameters(fitted.parameters, bits) for bits in (32, config.bits))
    error_sample = _sample_examples(*(evaluation or training), ERROR_SAMPLE_TOKENS)
    errors = np.abs(
        Network(weights).score_windows(*error_sample) - Network(exact).score_windows(*error_sample)
    )
    errors /= math.log(10)
    parameters: dict[str, float] = {"epochs": fitted.epochs}
    if fitted.heldout_perplexity is not None:
        parameters["heldout_perplexity"] = fitted.heldout_perplexity
    error: QuantizationErrors = {"mean": float(errors.mean()), "max": float(errors.max())}
    return Header(shape, config.bits, parameters, error), weights.to_sections()


def _build_examples(ids: Int32Array, shape: Shape) -> tuple[Int32Array, Int32Array]:
    """Return the context window of each predicted token in `ids`, and those tokens."""
    windows, _ = build_windows(
        np.full((1, shape.order - 1), PADDING_ID), ids, np.array([0, len(ids)])
    )
    return windows[ids != BOS], ids[ids != BOS]


def _sample_examples(
    windows: Int32Array, ids: Int32Array, max_count: int
) -> tuple[Int32Array, Int32Array]:
    """Return at most `max_count` evenly spaced rows of `windows` and `ids`."""
    indices = np.linspace(0, len(ids) - 1, min(len(ids), max_count)).round().astype(np.int64)
    return windows[indices], ids[indices]


def _quantize_parameters(parameters: dict[str, Float32Array], bits: int) -> Weights:
    return Weights._make(
        Matrix.from_values(values, bits) if values.ndim == 2 else values
        for values in map(parameters.__getitem__, Weights._fields)
    )
