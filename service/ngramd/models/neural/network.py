"""The forward pass, in NumPy.

    P(w | window) = softmax over w of (C[w] . P tanh(H x + d) + b[w])

x concatenates the rows of C, the embeddings, for the window's tokens. P projects the hidden layer
to the size of an embedding, so that C is also the output layer.

A window holds ids, most recent first, padded with PADDING_ID before the start of a sentence or a
fragment. It is also the model's state.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, field

from ngramd.common.arrays import Array, Float32Array, Float64Array, Int32Array, Int64Array
from ngramd.io.container import ModelFile
from ngramd.jit import kernel
from ngramd.models.arguments import check_sequences, check_state_count
from ngramd.models.base import QuantizationErrors
from ngramd.models.neural.matrix import Matrix
from ngramd.vocabulary.vocabulary import BOS, MAX_WORDS

PADDING_ID = -1  # indexes the last row of the embeddings
# The logits of one block of windows and words, and those words' embeddings, fit the CPU cache.
WINDOW_BLOCK_SIZE, WORD_BLOCK_SIZE = 256, 1_024
_ONES = np.ones(WORD_BLOCK_SIZE, np.float32)  # a product sums columns faster than `sum` does


class Shape(Struct, frozen=True):
    order: int = field(name="order")  # the window's length plus 1
    embedding_size: int = field(name="embedding_size")
    hidden_size: int = field(name="hidden_size")


class Header(Struct):
    """The `model` object in the header of a neural model's file."""

    shape: Shape = field(name="shape")
    bits: int = field(name="bits")
    training: dict[str, float] = field(name="training")  # statistics, for information only
    # Measured on the log10 probabilities of a sample of tokens.
    quantization_error: QuantizationErrors = field(name="quantization_error")


class Weights(NamedTuple):
    embeddings: Matrix  # C: a row for each word, and one for PADDING_ID
    hidden: Matrix  # H
    projection: Matrix  # P
    hidden_bias: Float32Array  # d
    output_bias: Float32Array  # b: -inf for `<s>`

    @classmethod
    def from_file(cls, file: ModelFile, shape: Shape, vocabulary_size: int, bits: int) -> Self:
        """Return the weights in `file`, validated against `shape`, `vocabulary_size` and `bits`."""
        embedding_size, hidden_size = shape.embedding_size, shape.hidden_size
        input_size = (shape.order - 1) * embedding_size
        return cls(
            Matrix.from_file(file, "embeddings", vocabulary_size + 1, embedding_size, bits),
            Matrix.from_file(file, "hidden", hidden_size, input_size, bits),
            Matrix.from_file(file, "projection", embedding_size, hidden_size, bits),
            file.get_array("hidden_bias", np.float32, hidden_size),
            file.get_array("output_bias", np.float32, vocabulary_size),
        )

    def to_sections(self) -> dict[str, Array]:
        """Return the arrays by stored section name."""
        return {
            **self.embeddings.to_sections("embeddings"),
            **self.hidden.to_sections("hidden"),
            **self.projection.to_sections("projection"),
            "hidden_bias": self.hidden_bias,
            "output_bias": self.output_bias,
        }


class Network:
    """The parameters and forward pass of the feed-forward network.

    It dequantizes the embeddings one block at a time, and the two small matrices once.
    """

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._hidden = weights.hidden.dequantize_rows()
        self._projection = weights.projection.dequantize_rows()

    def compute_distribution(self, window: Array) -> Float64Array:
        """Return the log probability of every id after `window`."""
        logits = np.concatenate([block[:, 0] for block in self._compute_logits(window[None])])
        log_probs: Float64Array = (logits - logits.max()).astype(np.float64)
        log_probs -= np.log(np.exp(log_probs).sum())
        return log_probs

    def score_windows(self, windows: Int32Array, ids: Int32Array) -> Float64Array:
        """Return log P(ids[i] | windows[i]) for each i. Equal windows are computed once."""
        sorted_indices, group_offsets = _group_windows(windows)
        log_probs = np.empty(len(ids))
        for first_group in range(0, len(group_offsets) - 1, WINDOW_BLOCK_SIZE):
            offsets = group_offsets[first_group : first_group + WINDOW_BLOCK_SIZE + 1]
            indices = sorted_indices[offsets[0] : offsets[-1]]
            columns = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
            distinct_windows = windows[sorted_indices[offsets[:-1]]]
            log_probs[indices] = self._score_block(distinct_windows, columns, ids[indices])
        return log_probs

    def _score_block(self, windows: Int32Array, columns: Array, ids: Int32Array) -> Float64Array:
        """Return log P(ids[i] | windows[columns[i]]) for each i."""
        log_probs, log_sums, blocks = np.empty(len(ids)), [], ids // WORD_BLOCK_SIZE
        for block, logits in enumerate(self._compute_logits(windows)):
            indices = np.flatnonzero(blocks == block)
            log_probs[indices] = logits[ids[indices] % WORD_BLOCK_SIZE, columns[indices]]
            max_logits = logits.max(axis=0)
            logits -= max_logits
            sums = _ONES[: len(logits)] @ np.exp(logits, out=logits)
            log_sums.append(max_logits + np.log(sums, dtype=np.float64))
        log_probs -= np.logaddexp.reduce(log_sums)[columns]
        return log_probs

    def _compute_logits(self, windows: Array) -> Iterator[Float32Array]:
        """Yield the logits of each block of words, with one column per row of `windows`."""
        embeddings, bias = self._weights.embeddings, self._weights.output_bias
        inputs = embeddings.dequantize_rows(windows.reshape(-1)).reshape(len(windows), -1)
        hidden = np.tanh(inputs @ self._hidden.T + self._weights.hidden_bias)
        features = self._projection @ hidden.T
        for start in range(0, len(bias), WORD_BLOCK_SIZE):
            rows = slice(start, min(start + WORD_BLOCK_SIZE, len(bias)))
            logits = embeddings.dequantize_rows(rows) @ features
            logits += bias[rows, None]
            yield logits


@kernel
def build_windows(
    states: Int64Array, ids: Int32Array, offsets: Int64Array
) -> tuple[Int32Array, Int64Array]:
    """Return the window before each of `ids`, and the window after each sequence.

    Sequence i is `ids[offsets[i]:offsets[i + 1]]`. It starts from `states[i]`, or from the only row
    of `states`.
    """
    check_sequences(ids, offsets, MAX_WORDS)
    check_state_count(states, offsets)
    width = states.shape[1]
    windows = np.empty((len(ids), width), np.int32)
    end_states = np.empty((len(offsets) - 1, width), np.int64)
    for row in range(len(end_states)):
        for column in range(width):
            end_states[row, column] = states[min(row, len(states) - 1), column]
        for i in range(offsets[row], offsets[row + 1]):
            for column in range(width - 1, -1, -1):
                windows[i, column] = end_states[row, column]
                is_shifted = column and ids[i] != BOS
                end_states[row, column] = end_states[row, column - 1] if is_shifted else PADDING_ID
            end_states[row, 0] = ids[i]
    return windows, end_states


def _group_windows(windows: Int32Array) -> tuple[Int64Array, Int64Array]:
    """Return the indices that sort `windows`, and the offsets of the groups of equal windows."""
    sorted_indices = np.lexsort(windows.T)
    sorted_windows = windows[sorted_indices]
    is_boundary = np.ones(len(windows) + 1, bool)
    is_boundary[1:-1] = (sorted_windows[1:] != sorted_windows[:-1]).any(axis=1)
    return sorted_indices, np.flatnonzero(is_boundary)
