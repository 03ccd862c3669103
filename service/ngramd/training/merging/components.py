"""The models that are merged, and the mapping between their words and the merged vocabulary."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ngramd.common.arrays import Array, Float32Array, Float64Array, Int32Array, compute_exp10
from ngramd.errors import InputError
from ngramd.mixture import Mixture
from ngramd.model import Model
from ngramd.models.ngram.lookup import NO_UNK_LOG10
from ngramd.models.ngram.model import NgramModel
from ngramd.schema.results import Perplexity
from ngramd.vocabulary.vocabulary import EOS, FIRST_WORD, UNK

KEPT_UNK_FRACTION = 0.9


class MergeComponent(NamedTuple):
    """A model that scores the merged word w as a fraction of its own word `own_ids[w]`."""

    model: NgramModel
    weight: float
    own_ids: Int32Array  # by merged id
    log_fractions: Float32Array  # by merged id, log10; they sum to 1 for each own word
    merged_ids: Int32Array  # by own id

    def count_entries(self) -> int:
        return sum(self.model.header.entries)


def get_mergeable_model(model: Model, parameter: str) -> NgramModel:
    """Return the n-gram tables of `model`.

    Raise InputError about `parameter` unless `model` is a normalized backoff model.
    """
    tables = model.stored.language_model
    tables.check_file()
    if not isinstance(tables, NgramModel):
        raise InputError(
            f"{model.name} is a {model.info.kind} model, which has no list of n-grams to merge. "
            "Mix it at query time instead.",
            parameter,
        )
    if tables.rule != "backoff":
        raise InputError(
            f"{model.name} uses {model.info.smoothing} smoothing, which is not a normalized "
            "backoff model and cannot be merged. Use kneser-ney, katz, witten-bell or "
            "jelinek-mercer.",
            parameter,
        )
    return tables


def list_components(mixture: Mixture) -> list[MergeComponent]:
    """Return a MergeComponent for each model of `mixture` that has a positive weight."""
    components = []
    for model, weight, mapping in zip(
        mixture.models, mixture.weights.values(), mixture.union.components, strict=True
    ):
        if weight > 0:
            tables, own_ids = get_mergeable_model(model, "source"), mapping.own_ids.copy()
            is_unknown = own_ids == UNK
            log_fractions = np.where(is_unknown, -np.log10(is_unknown.sum()), 0).astype(np.float32)
            if np.isnan(tables.unigrams[EOS, 0]):  # such a model scores `</s>` as `<unk>`
                own_ids[EOS] = UNK
            components.append(
                MergeComponent(tables, weight, own_ids, log_fractions, mapping.union_ids)
            )
    return components


def keep_unk_probability(component: MergeComponent) -> MergeComponent:
    """Return `component` with KEPT_UNK_FRACTION of P(`<unk>`) not shared with the words it lacks.

    Equal shares would divide the probability of every word that is still unknown by their number.
    """
    is_new = component.own_ids == UNK
    is_new[:FIRST_WORD] = False
    if (new_count := int(is_new.sum())) == 0:
        return component
    log_fractions = component.log_fractions.copy()
    log_fractions[is_new] = np.log10((1 - KEPT_UNK_FRACTION) / new_count)
    log_fractions[UNK] = np.log10(KEPT_UNK_FRACTION)
    return component._replace(log_fractions=log_fractions)


def estimate_merged_perplexity(mixture: Mixture, texts: list[str]) -> Perplexity:
    """Return the perplexity of `texts` as if `mixture`'s first model had `keep_unk_probability`."""
    result = mixture.pooled_perplexity(texts)
    share_count = len(mixture.union.components[0].unknown_ids)
    if share_count == 1 or not (result.oov and result.perplexity and result.log_probability):
        return result
    base_weight, *other_weights = mixture.weights.values()
    base = Mixture(mixture.models, [1] + [0] * len(other_weights), union=mixture.union)
    mixed_probs, base_probs = (_list_unknown_probabilities(m, texts) for m in (mixture, base))
    added_probs = base_weight * base_probs * (KEPT_UNK_FRACTION * share_count - 1)
    log_probability = result.log_probability + float(np.log1p(added_probs / mixed_probs).sum())
    cross_entropy = -log_probability / result.tokens
    return replace(
        result,
        log_probability=log_probability,
        perplexity=math.exp(cross_entropy),
        cross_entropy_bits=cross_entropy / math.log(2),
    )


def _list_unknown_probabilities(mixture: Mixture, texts: list[str]) -> Float64Array:
    """Return the probability of each unknown token of `texts`."""
    scores: Any = mixture.explain(texts, measure="log_probability")
    tokens = (token for score in scores.results for token in score.per_token)
    probabilities: Float64Array = np.exp([token.log_probability for token in tokens if token.oov])
    return probabilities


def compute_unigram_log_probs(components: list[MergeComponent]) -> Float32Array:
    """Return log10 P(w), with a row for each merged word and a column for each of `components`."""
    columns = []
    for component in components:
        log_probs = component.model.unigrams[:, 0].take(component.own_ids)
        columns.append(np.where(np.isnan(log_probs), NO_UNK_LOG10, log_probs))
        columns[-1] += component.log_fractions
    return np.column_stack(columns)


def mix_log_probs(components: list[MergeComponent], log_probs: Array) -> Float64Array:
    """Return the sum of each row of `10 ** log_probs`, weighted by the weights of `components`."""
    probs = np.zeros(len(log_probs))
    for column, component in enumerate(components):
        probs += component.weight * compute_exp10(log_probs[:, column])
    return probs
