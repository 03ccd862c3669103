"""The LanguageModel of an n-gram file. It references the mapped arrays that its kernels read."""

import math
from functools import cached_property
from random import Random

import msgspec
import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.io.container import ModelFile
from ngramd.models.base import (
    SMALL_VOCABULARY_SIZE,
    LoadableModel,
    ModelDescription,
    TokenScores,
    TopTokens,
)
from ngramd.models.ngram.distribution import BackoffDistributions, DenseDistributions
from ngramd.models.ngram.header import NEVER_LOG10, STUPID_WEIGHT, Header
from ngramd.models.ngram.lookup import LN_10, NO_HISTORY, NO_UNK_LOG10
from ngramd.models.ngram.rejection_sampling import RejectionSampler
from ngramd.models.ngram.scoring import score_sequences
from ngramd.models.ngram.successors import Successors, compute_id_bits, compute_successor_bytes
from ngramd.models.ngram.table import (
    ABSENT,
    BACKOFF,
    BUCKET_BYTES,
    FLAT,
    STUPID,
    SUPPORTED_BITS,
    Table,
    plan_table,
    plan_unigram_table,
)
from ngramd.vocabulary.vocabulary import BOS, FIRST_WORD, UNK, Vocabulary

_LEAF_CODEBOOK = np.zeros(1, np.float32)  # of the highest order, which has no backoff weights


class NgramModel(LoadableModel):
    ngram_tables: Int64Array

    def __init__(self, file: ModelFile, vocabulary: Vocabulary) -> None:
        self.vocabulary, vocabulary_size = vocabulary, len(vocabulary)
        self.header = header = msgspec.convert(file.metadata["model"], Header)
        self.order, self.rule = len(header.entries), header.smoothing.rule
        self.normalized, self.smoothed = self.rule != "stupid", self.rule != "mle"
        if header.bits not in SUPPORTED_BITS:
            raise file.make_corruption_error(
                f"header field bits must be 4, 8, 16 or 32, got {header.bits}"
            )
        if not len(header.growth) == self.order > 0:
            raise file.make_corruption_error(
                "header fields entries and growth must have one item per order, got "
                f"{self.order} and {len(header.growth)}"
            )
        self._file = file  # the tables hold addresses in its memory map
        self.unigrams = file.get_array("unigrams", np.float32, vocabulary_size, 2)
        self._sorted_ids = file.get_array("by_probability", np.int32, vocabulary_size)
        offsets = file.get_array("follower_offsets", np.int64, vocabulary_size + 1)
        packed_size = compute_successor_bytes(vocabulary_size, int(offsets[-1]))
        packed = file.get_array("followers", np.uint8, packed_size)
        self.successors = Successors(offsets, packed, compute_id_bits(vocabulary_size))
        unigram_table = plan_unigram_table(vocabulary_size)
        self.tables = [unigram_table._replace(address=self.unigrams.ctypes.data)]
        for order in range(2, self.order + 1):
            self.tables.append(self._map_table(order))
        self.ngram_tables = np.array(self.tables)
        # Row 0 has no context, and row 1 has `<s>`.
        no_context = ABSENT if self.rule == "backoff" else NO_HISTORY
        self._start_states = np.full((2, max(self.order - 1, 1)), no_context)
        self._start_states[1, 0] = BOS if self.unigrams.view(np.uint32)[BOS, 1] else ABSENT
        if math.isnan(self.unigrams[UNK, 0]):
            log10_probs = self.unigrams[FIRST_WORD:, 0]
            min_log10_prob = log10_probs.min(where=log10_probs > NEVER_LOG10, initial=0)
            self.unk_log_prob_offset = (float(min_log10_prob) - NO_UNK_LOG10) * LN_10

    def _map_table(self, order: int) -> Table:
        """Return the table of `order`, with the addresses of its sections."""
        header, is_highest_order = self.header, order == self.order
        entry_count, growth = header.entries[order - 1], header.growth[order - 1]
        table = plan_table(self.tables[-1], entry_count, header.bits, is_highest_order, growth)
        size = table.block_count * table.buckets_per_block * BUCKET_BYTES
        backoff_codebook = _LEAF_CODEBOOK
        if not is_highest_order:
            backoff_codebook = self._file.get_array(f"backoffs_{order}", np.float32, None)
        rule, unseen_context_value = {
            "backoff": (BACKOFF, 1.0),
            "stupid": (STUPID, STUPID_WEIGHT),
            "flat": (FLAT, 1 / (table.vocabulary_size - 1)),
            "mle": (FLAT, math.nan),
        }[self.rule]
        return table._replace(
            rule=rule,
            unseen_context_bits=int(np.float32(math.log10(unseen_context_value)).view(np.uint32)),
            address=self._file.get_array(f"table_{order}", np.uint8, size).ctypes.data,
            prob_codebook=self._file.get_array(f"probs_{order}", np.float32, None).ctypes.data,
            backoff_codebook=backoff_codebook.ctypes.data,
        )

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
        return self._dense_distributions.compute_distribution(state)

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
