"""The LanguageModel of a suffix-array file."""

import math
from random import Random

import msgspec
import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.common.locking import cached_property
from ngramd.common.packed_array import compute_packed_size
from ngramd.io.container import ModelFile
from ngramd.models.base import LoadableModel, ModelDescription, TokenScores
from ngramd.models.sampling import sample_index
from ngramd.models.suffix_array.index import (
    Header,
    accumulate_successors,
    build_stored_index,
    count_sequences,
    get_next_id,
    plan_packed_sections,
)
from ngramd.models.suffix_array.scoring import (
    GROUP_COUNT,
    START,
    STOP,
    compute_mixture_weights,
    score_sequences,
)
from ngramd.vocabulary.vocabulary import BOS, EOS, UNK, Vocabulary


class SuffixArrayModel(LoadableModel):
    normalized = True
    token_cost = 20

    def __init__(self, file: ModelFile, vocabulary: Vocabulary) -> None:
        super().__init__(file, vocabulary)
        vocabulary_size = len(vocabulary)
        self.header = header = msgspec.convert(file.metadata["model"], Header)
        self.smoothed = header.smoothing != "mle"
        self._first_rows = file.get_offsets("first_rows", vocabulary_size)
        if self._first_rows[-1] != header.row_count:
            raise file.make_corruption_error(
                f"header field rows must be {self._first_rows[-1]}, got {header.row_count}"
            )
        if self._first_rows[EOS] == self._first_rows[EOS + 1]:
            raise file.make_corruption_error("its section first_rows lists no sentence")
        for name, value in (("last_end", header.last_eos_row), ("longest_repeat", header.max_lcp)):
            if not 0 <= value <= header.row_count:
                raise file.make_corruption_error(
                    f"header field {name} must be from 0 to {header.row_count}, got {value}"
                )
        arrays = {
            name: file.get_array(name, np.uint8, compute_packed_size(*size))
            for name, size in plan_packed_sections(header, vocabulary_size).items()
        }
        self._index = build_stored_index(header, {"first_rows": self._first_rows, **arrays})
        self._uniform_prob = 1 / (vocabulary_size - 1)
        self._weights = np.ones(GROUP_COUNT, np.float32)
        if self.smoothed:
            self._weights[:] = file.get_array("weights", np.float32, GROUP_COUNT)
        if not ((self._weights >= 0) & (self._weights <= 1)).all():
            raise file.make_corruption_error("its section weights has values outside 0 to 1")
        # A distribution visits every word, and each occurrence of the context's last word.
        self.prediction_cost = self.token_cost + vocabulary_size // 4 + header.row_count // 4_000

    def get_description(self) -> ModelDescription:
        sentence_count = int(self._first_rows[EOS + 1] - self._first_rows[EOS])
        return ModelDescription(
            order=None,
            smoothing=self.header.smoothing,
            parameters={"tokens": self.header.row_count, "sentences": sentence_count},
            ngrams=[],
            bits=32,
            quantization_error={"mean": 0.0, "max": 0.0},
        )

    def get_start_state(self, bos: bool) -> Int64Array:
        if bos:
            return np.array([*self._first_rows[EOS : EOS + 2], 1])
        return np.array([0, self.header.row_count, 0])

    def score_sequences(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> TokenScores:
        return TokenScores(
            *score_sequences(self._index, self._weights, self._uniform_prob, states, ids, offsets)
        )

    def compute_distribution(self, state: Int64Array) -> Float64Array:
        intervals, weights, uniform_weight = compute_mixture_weights(
            self._index, self._weights, state
        )
        successor_probs = np.zeros(len(self.vocabulary))
        for level in np.flatnonzero(weights[1:]) + 1:
            start, stop = intervals[level, START], intervals[level, STOP]
            weight = weights[level] / (stop - start)
            accumulate_successors(self._index, start, stop, weight, successor_probs)
        # Any other word's probability depends only on its count, which saves most logarithms.
        counts, count_indices = self._distinct_counts
        count_probs = counts * (weights[0] / self.header.row_count)
        count_probs += uniform_weight * self._uniform_prob
        with np.errstate(divide="ignore"):
            log_probs: Float64Array = np.log(count_probs).take(count_indices)
        [ids] = (successor_probs > 0).nonzero()
        log_probs[ids] = np.log(successor_probs[ids] + count_probs[count_indices[ids]])
        log_probs[BOS] = -math.inf
        return log_probs

    def sample_token(self, state: Int64Array, rng: Random) -> int:
        """Return an id drawn after `state` from one suffix's occurrences or the uniform term."""
        intervals, weights, uniform_weight = compute_mixture_weights(
            self._index, self._weights, state
        )
        level = sample_index(np.append(weights, uniform_weight), rng)
        if level < len(weights):
            row = rng.randrange(intervals[level, START], intervals[level, STOP])
            return get_next_id(self._index, row)
        token = rng.randrange(BOS, len(self.vocabulary))
        return UNK if token == BOS else token

    def count_occurrences(self, ids: Int32Array, offsets: Int64Array) -> Int64Array:
        return count_sequences(self._index, ids, offsets)

    @cached_property
    def _distinct_counts(self) -> tuple[Int64Array, Int64Array]:
        """The distinct unigram counts, and for each id the index of its count."""
        return np.unique(np.diff(self._first_rows), return_inverse=True)
