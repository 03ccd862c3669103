"""The interface of a language model of any kind."""

import math
from abc import ABC, abstractmethod
from random import Random
from typing import NamedTuple, TypedDict

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.common.locking import cached_property
from ngramd.io.container import ModelFile
from ngramd.models.ngram.table import NgramTables
from ngramd.models.sampling import sample_index, sample_log_probs
from ngramd.vocabulary.vocabulary import EOS, FIRST_WORD, UNK, Vocabulary

# Up to this size, computing the whole distribution is as fast as any sparse method.
SMALL_VOCABULARY_SIZE = 2_048
MAX_UNKNOWN_WORD_COST = 1e4  # in nats; the encoder sums costs as fixed-point integers


class TokenScores(NamedTuple):
    log_probs: Float64Array  # one per id
    orders: Int32Array  # the length of the n-gram that matched
    end_states: Int64Array  # one row per sequence


class TopTokens(NamedTuple):
    ids: Int32Array  # by descending probability, then by id
    log_probs: Float64Array
    orders: Int32Array
    end_log_prob: float  # of `</s>`


class LanguageModel(ABC):
    """The interface of a model that computes P(token | state).

    Values are natural logarithms: -inf denotes zero, and NaN denotes undefined.

    A state is a row of integers, and equal states give equal scores to every continuation. A model
    is immutable, so threads can share it.
    """

    vocabulary: Vocabulary
    normalized: bool  # whether the probabilities after every state sum to 1
    smoothed: bool = True  # if false, a probability can be zero or undefined
    # For a model that has no estimate for `<unk>`: its rarest word's log probability minus the
    # placeholder that `<unk>` scores.
    unk_log_prob_offset: float = 0.0
    # The approximate time to score one token of a batch, and to predict one token, in units of an
    # n-gram lookup (about 50 ns). Servers limit and schedule requests by them.
    token_cost: int = 1
    prediction_cost: int = 1
    # The `tables` argument of the kernels in `models.ngram.scoring`. Other kinds have None.
    ngram_tables: NgramTables | None = None
    caches_scores: bool = False  # if true, those kernels would bypass `score_sequences`'s cache

    def check_file(self) -> None:  # noqa: B027
        """Raise ModelFormatError if the model's file was overwritten. Operations call it first."""

    def finish_file_use(self) -> None:  # noqa: B027
        """Record the end of an operation. If the next follows at once, `check_file` is faster."""

    @abstractmethod
    def get_start_state(self, bos: bool) -> Int64Array:
        """Return the state after `<s>` if `bos` is true, else the state with no context."""

    @abstractmethod
    def score_sequences(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> TokenScores:
        """Return the scores of each sequence `ids[offsets[i]:offsets[i + 1]]` after `states[i]`.

        A single row of `states` applies to all sequences. `<s>` in `ids` starts a new sentence and
        is not predicted: its log probability and its order are 0.
        """

    @abstractmethod
    def compute_distribution(self, state: Int64Array) -> Float64Array:
        """Return the log probability of every id after `state`, with -inf for `<s>`."""

    def compute_distributions(self, states: Int64Array) -> Float64Array:
        """Return an array whose row i is `compute_distribution(states[i])`."""
        log_probs = np.empty((len(states), len(self.vocabulary)))
        for row, state in enumerate(states):
            log_probs[row] = self.compute_distribution(state)
        return log_probs

    @cached_property
    def unknown_word_cost(self) -> float:
        """Minus the log probability of `<unk>` after itself, as in a total; 0 if it is infinite."""
        state, ids = self.get_start_state(False)[None], np.full(2, UNK, np.int32)
        log_prob = self.score_sequences(state, ids, np.array([0, 2])).log_probs[1]
        cost = -float(log_prob) - self.unk_log_prob_offset
        return min(max(cost, 0.0), MAX_UNKNOWN_WORD_COST) if math.isfinite(cost) else 0.0

    def advance_states(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> Int64Array:
        """Return the `end_states` of `score_sequences(states, ids, offsets)`."""
        return self.score_sequences(states, ids, offsets).end_states

    def predict_top_k(self, state: Int64Array, k: int, prefix: str = "") -> TopTokens:
        """Return the `k` most probable words after `state` that start with `prefix`.

        Special tokens and words of zero or undefined probability are omitted.
        """
        log_probs, ids = self.compute_distribution(state), self._find_word_ids(prefix)
        return self._score_top_ids(state, select_top_k(ids, log_probs[ids], k))

    def sample_token(self, state: Int64Array, rng: Random) -> int | None:
        """Return an id, possibly UNK, drawn from the distribution after `state`.

        Returns None if no token has a positive probability.
        """
        weights = np.exp(self.compute_distribution(state))
        return sample_index(weights, rng) if weights.sum() > 0 else None

    def sample_with_temperature(
        self, state: Int64Array, temperature: float, top_p: float, rng: Random
    ) -> int | None:
        """Return a word's id or EOS, drawn after applying `temperature`, then `top_p`.

        Returns None if none of them has a positive probability after `state`.
        """
        index = sample_log_probs(self.compute_distribution(state)[EOS:], temperature, top_p, rng)
        return None if index is None else EOS + index

    def count_occurrences(self, ids: Int32Array, offsets: Int64Array) -> Int64Array | None:
        """Return the corpus count of each `ids[offsets[i]:offsets[i + 1]]`, or None if unknown."""
        return None

    def _find_word_ids(self, prefix: str) -> Int32Array:
        """Return the ids of the words that start with `prefix`, without special tokens."""
        is_match = self.vocabulary.match_prefix(prefix)
        is_match[:FIRST_WORD] = False
        return np.flatnonzero(is_match).astype(np.int32)

    def _score_top_ids(self, state: Int64Array, top_ids: Int32Array) -> TopTokens:
        """Return `top_ids` with their scores, and that of `</s>`, after `state`."""
        ids = np.empty(len(top_ids) + 1, np.int32)
        ids[:-1], ids[-1] = top_ids, EOS
        log_probs, orders, _ = self.score_sequences(state[None], ids, np.arange(len(ids) + 1))
        return TopTokens(top_ids, log_probs[:-1], orders[:-1], float(log_probs[-1]))


class QuantizationErrors(TypedDict):
    """The absolute errors of the quantized values, in log10. The keys are stored in the header."""

    mean: float
    max: float


class ModelDescription(NamedTuple):
    """The fields of `ModelInfo` that depend on a model's kind."""

    order: int | None  # None if it is unbounded
    smoothing: str
    parameters: dict[str, float | list[float]]
    ngrams: list[int]  # the count per order; empty for a kind that stores no n-grams
    bits: int
    quantization_error: QuantizationErrors


class LoadableModel(LanguageModel):
    """A language model that is mapped from a file."""

    def __init__(self, file: ModelFile, vocabulary: Vocabulary) -> None:
        """Map the sections of `file`, and check all that the model's kernels rely on."""
        self.vocabulary = vocabulary
        # Delegating from a method would double the time of the check.
        self.check_file = file.check_unchanged  # type: ignore[method-assign]
        self.finish_file_use = file.finish_use  # type: ignore[method-assign]

    @abstractmethod
    def get_description(self) -> ModelDescription:
        """Return the kind-specific fields of the model's `ModelInfo`."""


def select_top_k(ids: Int32Array, log_probs: Float64Array, k: int) -> Int32Array:
    """Return the `k` `ids` of highest finite `log_probs`, in descending order, ties by id."""
    indices = find_top_k_candidates(log_probs, k)
    indices = indices[np.lexsort((ids[indices], -log_probs[indices]))[:k]]
    return ids[indices[np.isfinite(log_probs[indices])]]


def find_top_k_candidates(log_probs: Float64Array, k: int) -> Int64Array:
    """Return the indices of the `k` highest `log_probs`, all their ties, and possibly others."""
    if len(log_probs) <= 4 * k:
        return np.arange(len(log_probs))
    # Lists are roughly sorted by frequency, so their first items give a tight lower bound.
    indices: Int64Array = (log_probs >= np.partition(log_probs[: 16 * k], -k)[-k]).nonzero()[0]
    if len(indices) > 4 * k:
        log_probs = log_probs[indices]
        indices = indices[log_probs >= np.partition(log_probs, -k)[-k]]
    return indices
