"""Fitting a mixture's weights to held-out text, by expectation maximization."""

from collections.abc import Iterable

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.errors import InputError
from ngramd.models.mixture import MergedVocabulary
from ngramd.schema.requests import ScoringOptions
from ngramd.scoring.items import read_batches
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.boundaries import WORDS
from ngramd.vocabulary.vocabulary import BOS

TOLERANCE = 1e-6  # the maximum distance from the optimal log likelihood, in nats per token
MAX_ITERATIONS = 2_000


def fit_weights(
    scorer: Scorer, vocabulary: MergedVocabulary, member_weights: Float64Array, texts: Iterable[str]
) -> list[float]:
    """Return the weights of a mixture's members that minimize perplexity on `texts`.

    Each row of `member_weights` defines a member as a mixture of the components of `vocabulary`.
    `scorer` is that of any mixture of these components.
    """
    chunks = [np.empty((len(vocabulary.components), 0))]
    is_used = member_weights.any(axis=0)
    options = ScoringOptions()
    for batch, context in read_batches(texts, options, "heldout"):
        scored = scorer.score_texts(batch, context, options, "heldout")
        ids, offsets = scored.encoded.ids, scored.encoded.offsets
        has_words = np.repeat(scored.encoded.text_counts[:, WORDS] > 0, np.diff(offsets))
        component_scores = vocabulary.score_components(scored.start.states, ids, offsets)
        log_probs = np.stack([scores.log_probs for scores in component_scores])
        log_probs = log_probs[
            :, has_words & (ids != BOS) & np.isfinite(log_probs[is_used]).any(axis=0)
        ]
        chunks.append(np.exp(log_probs - log_probs.max(axis=0)))  # only the ratios matter
    probs = np.hstack(chunks)
    if not probs.size:
        raise InputError("heldout has no words. Provide text like that to be scored.", "heldout")
    weights: list[float] = _maximize_likelihood(member_weights @ probs).tolist()
    return weights


def _maximize_likelihood(probs: Float64Array) -> Float64Array:
    """Return the weights w that maximize sum(log(w @ `probs`)); `probs` is components x tokens.

    Each iteration sets a weight to its component's mean posterior over the tokens.
    """
    weights = np.full(len(probs), 1 / len(probs))
    for _ in range(MAX_ITERATIONS):
        gradient = probs @ (1 / (weights @ probs)) / probs.shape[1]
        weights *= gradient
        if gradient.max() < 1 + TOLERANCE:  # the likelihood is concave, so this bounds the gap
            break
    return weights
