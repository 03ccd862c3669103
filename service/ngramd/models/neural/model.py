"""The LanguageModel of a neural model's file."""

import math

import msgspec
import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.errors import InputError
from ngramd.io.container import ModelFile
from ngramd.models.arguments import INVALID_STATE, check_ids
from ngramd.models.base import LoadableModel, ModelDescription, TokenScores, TopTokens, select_top_k
from ngramd.models.neural.matrix import CODE_DTYPES
from ngramd.models.neural.network import PADDING_ID, Header, Network, Weights, build_windows
from ngramd.vocabulary.vocabulary import BOS, EOS, Vocabulary

# The weights applied in the time of one n-gram lookup: to a batch of windows, and to one window.
BATCHED_WEIGHTS_PER_LOOKUP, UNBATCHED_WEIGHTS_PER_LOOKUP = 2_000, 100


class NeuralModel(LoadableModel):
    """A feed-forward neural language model.

    It computes in single precision, so a score can vary by 1e-5 with the rest of its batch.
    """

    normalized = True

    def __init__(self, file: ModelFile, vocabulary: Vocabulary) -> None:
        super().__init__(file, vocabulary)
        self.header = header = msgspec.convert(file.metadata["model"], Header)
        if header.bits not in CODE_DTYPES:
            raise file.make_corruption_error(
                f"header field bits must be 4, 8, 16 or 32, got {header.bits}"
            )
        if header.shape.order < 2:
            raise file.make_corruption_error(
                f"header field order must be at least 2, got {header.shape.order}"
            )
        if min(header.shape.embedding_size, header.shape.hidden_size) < 1:
            raise file.make_corruption_error(
                "header fields embedding_size and hidden_size must be at least 1, got "
                f"{header.shape.embedding_size} and {header.shape.hidden_size}"
            )
        self.weights = Weights.from_file(file, header.shape, len(vocabulary), header.bits)
        self._network = Network(self.weights)
        weight_count = sum(len(matrix.codes) * matrix.column_count for matrix in self.weights[:3])
        self.token_cost = math.ceil(weight_count / BATCHED_WEIGHTS_PER_LOOKUP)
        self.prediction_cost = math.ceil(weight_count / UNBATCHED_WEIGHTS_PER_LOOKUP)

    def get_description(self) -> ModelDescription:
        header, shape = self.header, self.header.shape
        sizes = {"embedding_size": shape.embedding_size, "hidden_size": shape.hidden_size}
        return ModelDescription(
            order=shape.order,
            smoothing="softmax",
            parameters={**sizes, **header.training},
            ngrams=[],
            bits=header.bits,
            quantization_error=header.quantization_error,
        )

    def get_start_state(self, bos: bool) -> Int64Array:
        state = np.full(self.header.shape.order - 1, PADDING_ID)
        state[0] = BOS if bos else PADDING_ID
        return state

    def score_sequences(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> TokenScores:
        windows, end_states = self._build_windows(states, ids, offsets)
        is_predicted, log_probs = ids != BOS, np.zeros(len(ids))
        log_probs[is_predicted] = self._network.score_windows(
            windows[is_predicted], ids[is_predicted]
        )
        orders = ((windows != PADDING_ID).sum(axis=1) + 1) * is_predicted
        return TokenScores(log_probs, orders.astype(np.int32), end_states)

    def advance_states(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> Int64Array:
        return self._build_windows(states, ids, offsets)[1]

    def compute_distribution(self, state: Int64Array) -> Float64Array:
        self._check_states(state[None])
        return self._network.compute_distribution(state)

    def predict_top_k(self, state: Int64Array, k: int, prefix: str = "") -> TopTokens:
        # Every word has the same order, so one forward pass is sufficient.
        log_probs, ids = self.compute_distribution(state), self._find_word_ids(prefix)
        top_ids = select_top_k(ids, log_probs[ids], k)
        orders = np.full(len(top_ids), np.count_nonzero(state != PADDING_ID) + 1, np.int32)
        return TopTokens(top_ids, log_probs[top_ids], orders, float(log_probs[EOS]))

    def _check_states(self, states: Int64Array) -> None:
        is_in_range = (states >= PADDING_ID) & (states < len(self.vocabulary))
        if states.shape[1] != self.header.shape.order - 1 or not is_in_range.all():
            raise InputError(INVALID_STATE, "states")

    def _build_windows(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> tuple[Int32Array, Int64Array]:
        self._check_states(states)
        check_ids(ids, len(self.vocabulary))
        return build_windows(states, ids, offsets)
