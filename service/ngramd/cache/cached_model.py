"""Language models that read results from a cache before they compute them.

Keys contain the model state rather than the context, so contexts that differ only beyond the
model's order share an entry.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import blake2b
from random import Random
from typing import Literal, TypeAlias

import numpy as np

from ngramd.cache import CachePolicy
from ngramd.cache.store import (
    KEY_PREFIX,
    Store,
    deserialize_verified,
    serialize_arrays,
    serialize_with_checksum,
)
from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.common.locking import cached_property
from ngramd.models.base import LanguageModel, TokenScores, TopTokens

CacheStatus: TypeAlias = Literal["hit", "miss", "bypass"]

BYTES_PER_PREDICTION = 16  # id, log probability and order
BYTES_PER_TOKEN_SCORE = 12  # log probability and order

# The current request's status: "miss" if any of its lookups missed. The caller resets it.
cache_status: ContextVar[CacheStatus] = ContextVar("cache_status", default="bypass")


@dataclass(frozen=True)
class Cache:
    """A store that all models share, and the settings for its use."""

    store: Store
    policy: CachePolicy = "auto"
    max_value_bytes: int = 2**18


class ModelCache:
    """The entries of `cache` for the model with `fingerprint`.

    A result is not stored if `has_file_changed` returns true after it was computed.
    """

    def __init__(
        self, cache: Cache, fingerprint: str, has_file_changed: Callable[[], bool]
    ) -> None:
        self._store = cache.store
        self._max_value_bytes = cache.max_value_bytes
        self._key_prefix = f"{KEY_PREFIX}:{fingerprint}:"
        self._has_file_changed = has_file_changed

    def get_or_compute(
        self,
        operation: str,
        key_arrays: Sequence[Array],
        max_result_bytes: int,
        compute_result: Callable[[], Sequence[Array]],
    ) -> Sequence[Array]:
        """Return the cached result of `operation` on `key_arrays`, or else `compute_result()`.

        A computed result is stored. The cache is bypassed if `max_result_bytes` exceeds its value
        size limit.
        """
        if max_result_bytes > self._max_value_bytes or not self._store.is_available:
            return compute_result()
        # A cryptographic hash, so that one client cannot construct a collision with another's key.
        digest = blake2b(serialize_arrays(key_arrays), digest_size=16).hexdigest()
        key = f"{self._key_prefix}{operation}:{digest}".encode()
        if (value := self._store.get(key)) and (arrays := deserialize_verified(key, value)):
            if cache_status.get() == "bypass":
                cache_status.set("hit")
            return arrays
        result = compute_result()
        if not self._has_file_changed():  # a wrong value would reach other processes
            self._store.set(key, serialize_with_checksum(key, result))
        if self._store.is_available:
            cache_status.set("miss")
        return result


class PredictionCachingModel(LanguageModel):
    """A model wrapper that caches `predict_top_k` and delegates other methods to `inner`."""

    def __init__(self, inner: LanguageModel, cache: ModelCache) -> None:
        self._inner = inner
        self._cache = cache
        self.vocabulary = inner.vocabulary
        self.normalized = inner.normalized
        self.ngram_tables = inner.ngram_tables
        self.check_file = inner.check_file  # type: ignore[method-assign]
        self.finish_file_use = inner.finish_file_use  # type: ignore[method-assign]
        self.smoothed = inner.smoothed
        self.unk_log_prob_offset = inner.unk_log_prob_offset
        self.token_cost, self.prediction_cost = inner.token_cost, inner.prediction_cost

    @cached_property
    def unknown_word_cost(self) -> float:
        return self._inner.unknown_word_cost

    def check_file(self) -> None:
        self._inner.check_file()

    def get_start_state(self, bos: bool) -> Int64Array:
        return self._inner.get_start_state(bos)

    def score_sequences(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> TokenScores:
        return self._inner.score_sequences(states, ids, offsets)

    def compute_distribution(self, state: Int64Array) -> Float64Array:
        return self._inner.compute_distribution(state)

    def advance_states(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> Int64Array:
        return self._inner.advance_states(states, ids, offsets)

    def sample_token(self, state: Int64Array, rng: Random) -> int | None:
        return self._inner.sample_token(state, rng)

    def sample_with_temperature(
        self, state: Int64Array, temperature: float, top_p: float, rng: Random
    ) -> int | None:
        return self._inner.sample_with_temperature(state, temperature, top_p, rng)

    def count_occurrences(self, ids: Int32Array, offsets: Int64Array) -> Int64Array | None:
        return self._inner.count_occurrences(ids, offsets)

    def predict_top_k(self, state: Int64Array, k: int, prefix: str = "") -> TopTokens:
        def compute_result() -> list[Array]:
            return [np.asarray(field) for field in self._inner.predict_top_k(state, k, prefix)]

        key_arrays = [state, np.array(k), np.frombuffer(prefix.encode(), np.uint8)]
        ids, log_probs, orders, end_log_prob = self._cache.get_or_compute(
            "top", key_arrays, k * BYTES_PER_PREDICTION, compute_result
        )
        return TopTokens(ids, log_probs, orders, float(end_log_prob))


class ScoreCachingModel(PredictionCachingModel):
    """A model wrapper that caches `score_sequences` in addition to `predict_top_k`."""

    caches_scores = True

    def score_sequences(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> TokenScores:
        size = len(ids) * BYTES_PER_TOKEN_SCORE + (len(offsets) - 1) * states[:1].nbytes
        arrays = self._cache.get_or_compute(
            "score",
            [states, ids, offsets],
            size,
            lambda: self._inner.score_sequences(states, ids, offsets),
        )
        return TokenScores(*arrays)
