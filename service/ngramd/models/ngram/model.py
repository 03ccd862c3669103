"""The LanguageModel of an n-gram file. It checks all that its kernels rely on in that file."""

import math
from random import Random

import msgspec
import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.common.locking import cached_property
from ngramd.io.container import ModelFile
from ngramd.models.base import (
    SMALL_VOCABULARY_SIZE,
    LoadableModel,
    ModelDescription,
    TokenScores,
    TopTokens,
)
from ngramd.models.ngram.distribution import BackoffDistributions, DenseDistributions
from ngramd.models.ngram.header import NEVER_LOG10, Header
from ngramd.models.ngram.lookup import LN_10, NO_HISTORY, NO_UNK_LOG10
from ngramd.models.ngram.rejection_sampling import RejectionSampler
from ngramd.models.ngram.scoring import score_sequences
from ngramd.models.ngram.sections import map_successors, map_tables, map_words_by_probability
from ngramd.models.ngram.table import ABSENT, NgramTables
from ngramd.vocabulary.vocabulary import BOS, FIRST_WORD, UNK, Vocabulary


class NgramModel(LoadableModel):
    ngram_tables: NgramTables

    def __init__(self, file: ModelFile, vocabulary: Vocabulary) -> None:
        super().__init__(file, vocabulary)
        vocabulary_size = len(vocabulary)
        self.header = header = msgspec.convert(file.metadata["model"], Header)
        self.order, self.rule = len(header.entries), header.smoothing.rule
        self.normalized, self.smoothed = self.rule != "stupid", self.rule != "mle"
        self.unigrams = file.get_array("unigrams", np.float32, vocabulary_size, 2)
        self.ngram_tables = map_tables(file, header, vocabulary_size)
        self.tables = [self.ngram_tables.select_table(row) for row in range(self.order)]
        self.successors = map_successors(file, vocabulary_size)
        self._sorted_ids = map_words_by_probability(file, vocabulary_size)
        # Row 0 has no context, and row 1 has `<s>`.
        no_context = ABSENT if self.rule == "backoff" else NO_HISTORY
        self._start_states = np.full((2, max(self.order - 1, 1)), no_context)
        self._start_states[1, 0] = BOS if self.unigrams.view(np.uint32)[BOS, 1] else ABSENT
        if math.isnan(self.unigrams[UNK, 0]):
            log10_probs = self.unigrams[FIRST_WORD:, 0]
            min_log10_prob = log10_probs.min(where=log10_probs > NEVER_LOG10, initial=0)
            self.unk_log_prob_offset = (float(min_log10_prob) - NO_UNK_LOG10) * LN_10

    def get_description(self) -> ModelDescription:
        return ModelDescription(
            order=self.order,
            smoothing=self.header.smoothing.name,
            parameters=self.header.smoothing.parameters,
            ngrams=self.header.ngrams,
            bits=self.header.bits,
            quantization_error=self.header.quantization_error,
        )

    def get_start_state(self, bos: bool) -> Int64Array:
        return np.array(self._start_states[1 if bos else 0])

    def score_sequences(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> TokenScores:
        return TokenScores(*score_sequences(self.ngram_tables, states, ids, offsets))

    def compute_distribution(self, state: Int64Array) -> Float64Array:
        if self.rule != "backoff":
            return self._dense_distributions.compute_distribution(state)
        log_probs: Float64Array = self.compute_distributions(state[None])[0]
        return log_probs

    def compute_distributions(self, states: Int64Array) -> Float64Array:
        if self.rule != "backoff":
            return super().compute_distributions(states)
        return self._backoff_distributions.compute_distributions(states)

    def predict_top_k(self, state: Int64Array, k: int, prefix: str = "") -> TopTokens:
        if self.rule != "backoff":
            return super().predict_top_k(state, k, prefix)
        is_allowed = self.vocabulary.match_prefix(prefix) if prefix else None
        k = min(k, len(self.vocabulary))
        top_ids = self._backoff_distributions.find_top_k(state, k, is_allowed)
        return self._score_top_ids(state, top_ids)

    def sample_token(self, state: Int64Array, rng: Random) -> int | None:
        token = self._rejection_sampler.sample_token(state, rng) if self._is_sparse else None
        return super().sample_token(state, rng) if token is None else token

    def sample_with_temperature(
        self, state: Int64Array, temperature: float, top_p: float, rng: Random
    ) -> int | None:
        if self._is_sparse:
            token = self._backoff_distributions.sample_token(state, temperature, top_p, rng)
            if token is not None:
                return token
        return super().sample_with_temperature(state, temperature, top_p, rng)

    @cached_property
    def _is_sparse(self) -> bool:
        """Whether sampling is faster without the whole distribution."""
        return self.rule == "backoff" and len(self.vocabulary) > SMALL_VOCABULARY_SIZE

    @cached_property
    def _dense_distributions(self) -> DenseDistributions:
        is_flat, empty_state = self.rule in ("flat", "mle"), self.get_start_state(False)
        return DenseDistributions(self.ngram_tables, self.successors, empty_state, is_flat)

    @cached_property
    def _backoff_distributions(self) -> BackoffDistributions:
        log10_probs = self.unigrams[:, 0].astype(np.float64)
        log10_probs[np.isnan(log10_probs)] = NO_UNK_LOG10
        return BackoffDistributions(
            self.ngram_tables, self.successors, self._sorted_ids, log10_probs
        )

    @cached_property
    def _rejection_sampler(self) -> RejectionSampler:
        return RejectionSampler(self, self.ngram_tables, self.successors)
