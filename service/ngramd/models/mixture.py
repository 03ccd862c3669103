"""Linear interpolation, token by token, over the union of several models' vocabularies.

    P(w | h) = sum over the components of weight * P_component(w | h)

A component that lacks M of the merged words divides its P(`<unk>` | h) equally among them and
`<unk>`, so each term, and therefore the mixture, sums to 1.
"""

import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.models.arguments import check_ids
from ngramd.models.base import (
    SMALL_VOCABULARY_SIZE,
    LanguageModel,
    TokenScores,
    TopTokens,
    select_top_k,
)
from ngramd.vocabulary.hash_table import build_hash_table
from ngramd.vocabulary.scanner import pad_buffer
from ngramd.vocabulary.vocabulary import UNK, Vocabulary

OVERSAMPLING = 4  # for the top k, each component lists OVERSAMPLING * (k + OVERSAMPLING) words
BLOCK_VALUE_COUNT = 1 << 15  # distributions are mixed in blocks that fit the CPU's cache
_UNK_IDS = np.array([UNK], np.int32)
_MIN_FLOAT = np.finfo(float).min


class Component(NamedTuple):
    """A model, and the mapping between its ids and those of the merged vocabulary."""

    model: LanguageModel
    columns: slice  # its items in the mixture's state
    own_ids: Int32Array  # indexed by merged id; UNK for the words that it lacks
    union_ids: Int32Array  # indexed by its own id
    unknown_ids: Int64Array  # the merged ids that it maps to UNK

    def divide_unk_probability(self, log_probs: Float64Array, own_ids: Int32Array) -> Float64Array:
        """Return `log_probs`, minus log(len(`unknown_ids`)) where `own_ids` is UNK."""
        return np.where(own_ids == UNK, log_probs - math.log(len(self.unknown_ids)), log_probs)

    def compute_weighted_probs(self, states: Int64Array, weight: float) -> Float64Array:
        """Return `weight` times the probability of every merged id after the mixture's `states`."""
        probs = self.model.compute_distributions(states[:, self.columns].copy())
        np.exp(probs, out=probs)
        probs *= weight
        probs[:, UNK] /= len(self.unknown_ids)
        return probs.take(self.own_ids, axis=1)


class MergedVocabulary:
    """The data of a mixture that is slow to build and does not depend on its weights."""

    def __init__(self, models: Sequence[LanguageModel]) -> None:
        for model in models:
            model.check_file()
        self.vocabulary, id_maps = _merge_vocabularies([model.vocabulary for model in models])
        self.components: list[Component] = []
        column = 0
        for model, union_ids in zip(models, id_maps, strict=True):
            own_ids = np.full(len(self.vocabulary), UNK, np.int32)
            own_ids[union_ids] = np.arange(len(union_ids))
            columns = slice(column, column := column + len(model.get_start_state(True)))
            unknown_ids = np.flatnonzero(own_ids == UNK)
            self.components.append(Component(model, columns, own_ids, union_ids, unknown_ids))

    def score_components(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> Iterator[TokenScores]:
        """Yield each component's `score_sequences` for the merged `states`, `ids` and `offsets`."""
        check_ids(ids, len(self.vocabulary))
        for component in self.components:
            own_states, own_ids = states[:, component.columns].copy(), component.own_ids[ids]
            scores = component.model.score_sequences(own_states, own_ids, offsets)
            log_probs = component.divide_unk_probability(scores.log_probs, own_ids)
            yield scores._replace(log_probs=log_probs)


class MixtureModel(LanguageModel):
    """A language model that linearly interpolates its components.

    Its state concatenates the components' states, and a token's order is their maximum.
    """

    normalized = True

    def __init__(self, union: MergedVocabulary, weights: Sequence[float]) -> None:
        """Mix the smoothed, normalized components of `union` by `weights`, which sum to 1."""
        self.union, self.vocabulary = union, union.vocabulary
        self._weights = weights
        self._log_weights = [math.log(weight) if weight else -math.inf for weight in weights]
        models = [component.model for component in union.components]
        self.unk_log_prob_offset = min(
            model.unk_log_prob_offset
            for model, weight in zip(models, weights, strict=True)
            if weight
        )
        self.token_cost = sum(model.token_cost for model in models)
        self.prediction_cost = sum(model.prediction_cost for model in models)

    def check_file(self) -> None:
        for component in self.union.components:
            component.model.check_file()

    def get_start_state(self, bos: bool) -> Int64Array:
        components = self.union.components
        return np.concatenate([component.model.get_start_state(bos) for component in components])

    def score_sequences(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> TokenScores:
        scores = self.union.score_components(states, ids, offsets)
        log_probs, orders, end_states = zip(*scores, strict=True)
        max_orders = np.maximum.reduce(orders)
        mixed = np.where(max_orders == 0, 0.0, self._mix_log_probs(log_probs))  # 0 for `<s>`
        return TokenScores(mixed, max_orders, np.hstack(end_states))

    def advance_states(
        self, states: Int64Array, ids: Int32Array, offsets: Int64Array
    ) -> Int64Array:
        check_ids(ids, len(self.vocabulary))
        return np.hstack(
            [
                model.advance_states(states[:, columns].copy(), own_ids[ids], offsets)
                for model, columns, own_ids, _, _ in self.union.components
            ]
        )

    def compute_distribution(self, state: Int64Array) -> Float64Array:
        log_probs: Float64Array = self.compute_distributions(state[None])[0]
        return log_probs

    def compute_distributions(self, states: Int64Array) -> Float64Array:
        probs = np.zeros((len(states), len(self.vocabulary)))
        block_size = max(BLOCK_VALUE_COUNT // len(self.vocabulary), 1)
        for start in range(0, len(states), block_size):
            rows = slice(start, start + block_size)
            for component, weight in zip(self.union.components, self._weights, strict=True):
                probs[rows] += component.compute_weighted_probs(states[rows], weight)
        with np.errstate(divide="ignore"):
            return np.log(probs, out=probs)

    def predict_top_k(self, state: Int64Array, k: int, prefix: str = "") -> TopTokens:
        """Return the `k` most probable words after `state` that start with `prefix`.

        The whole distribution is computed only if an unlisted word could outrank the candidates
        that the components list.
        """
        list_size, id_lists, upper_bounds = OVERSAMPLING * (k + OVERSAMPLING), [], []
        for component in self.union.components:
            model, own_state = component.model, state[component.columns]
            top = model.predict_top_k(own_state, min(list_size, len(model.vocabulary)), prefix)
            id_lists.append(component.union_ids[top.ids])
            unk_log_probs = model.score_sequences(own_state[None], _UNK_IDS, np.arange(2)).log_probs
            unk_log_probs = component.divide_unk_probability(unk_log_probs, _UNK_IDS)
            unlisted = np.append(unk_log_probs, top.log_probs[list_size - 1 :])
            upper_bounds.append(unlisted.max(keepdims=True))
        ids = np.unique(np.concatenate(id_lists))
        log_probs = self.score_sequences(state[None], ids, np.arange(len(ids) + 1)).log_probs
        is_exhaustive = max(map(len, id_lists)) < list_size
        if is_exhaustive or np.count_nonzero(log_probs > self._mix_log_probs(upper_bounds)) >= k:
            return self._score_top_ids(state, select_top_k(ids, log_probs, k))
        return super().predict_top_k(state, k, prefix)

    def sample_token(self, state: Int64Array, rng: Random) -> int | None:
        """Return an id drawn after `state` from one component, which `rng` selects by weight."""
        if len(self.vocabulary) <= SMALL_VOCABULARY_SIZE:
            return super().sample_token(state, rng)
        [component] = rng.choices(self.union.components, self._weights)
        token = component.model.sample_token(state[component.columns], rng)
        if token is None:
            return None
        if token == UNK:
            return int(rng.choice(component.unknown_ids))
        return int(component.union_ids[token])

    def _mix_log_probs(self, log_probs: Sequence[Float64Array]) -> Float64Array:
        """Return the log of the weighted sum of exp(`log_probs`), one array per component."""
        terms = np.stack(log_probs) + np.array(self._log_weights)[:, None]
        # Several times faster than np.logaddexp, which is not vectorized.
        max_terms = terms.max(axis=0, initial=_MIN_FLOAT)
        terms -= max_terms
        with np.errstate(divide="ignore"):
            mixed: Float64Array = max_terms + np.log(np.exp(terms, out=terms).sum(axis=0))
        return mixed


def _merge_vocabularies(vocabularies: Sequence[Vocabulary]) -> tuple[Vocabulary, list[Int32Array]]:
    """Return the union of `vocabularies`, and for each of them the merged id of each of its ids."""
    text = pad_buffer(b"".join(vocabulary.serialize_words() for vocabulary in vocabularies))
    sizes = np.concatenate([np.diff(vocabulary.hash_table.offsets) for vocabulary in vocabularies])
    ends = np.cumsum(sizes)
    hash_table, ids = build_hash_table(text, np.column_stack([ends - sizes, ends - 1]))
    return Vocabulary(hash_table), np.split(ids, np.cumsum(list(map(len, vocabularies)))[:-1])
