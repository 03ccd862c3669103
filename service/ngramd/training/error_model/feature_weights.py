"""Fitting the weights of the corrector's features, by conditional maximum likelihood.

Each word's readings are scored between the correct words around it, so the likelihood is a product
of independent softmaxes, and concave.
"""

import itertools
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.models.base import LanguageModel
from ngramd.scoring.totals import sum_segments
from ngramd.spelling.candidates import CandidateGenerator, Reading
from ngramd.spelling.error_model import ErrorModel
from ngramd.spelling.lattice import (
    UNFINISHED_COST,
    build_lattice,
    compute_context_features,
    pack_arcs,
)
from ngramd.spelling.slots import SENTENCE_END
from ngramd.spelling.word_features import WordFeatures
from ngramd.spelling.word_index import WordIndex
from ngramd.training.error_model.edit_costs import WordPair
from ngramd.vocabulary.vocabulary import BOS, EOS

CONTEXT_WORDS = 4  # on either side of a reading
PRIOR_STRENGTH = 1.0  # of the Gaussian prior around the initial weights
MAX_ITERATIONS = 50


class Examples(NamedTuple):
    """The training examples for the feature weights.

    The readings of word i are rows `offsets[i]` to `offsets[i + 1]`, the correct one first.
    """

    features: Float64Array
    offsets: Int64Array


def build_examples(
    model: LanguageModel,
    index: WordIndex,
    error_model: ErrorModel,
    sentences: Iterable[Sequence[WordPair]],
) -> Examples:
    """Return an example for each word of `sentences` whose intended word is among its readings."""
    generator = CandidateGenerator(index, error_model)
    build_typed_reading = cache(generator.build_typed_reading)

    @cache
    def list_readings(word: str) -> list[Reading]:
        return [build_typed_reading(word), *generator.list_replacements(build_typed_reading(word))]

    slots, arc_count = [SENTENCE_END.arcs], 1
    word_features, arcs, row_counts, sequences = [], [], [], []
    for sentence in sentences:
        correct_ids = [
            BOS,
            *(build_typed_reading(intended).ids[0] for _, intended in sentence),
            EOS,
        ]
        for position, (typed, intended) in enumerate(sentence, 1):
            readings = list_readings(typed)
            slots.append(pack_arcs([(x.ids, x is not readings[0], 0.0) for x in readings]))
            rows = sorted(enumerate(readings, arc_count), key=lambda row: row[1].text != intended)
            arc_count += len(readings)
            if rows[0][1].text == intended:
                left = correct_ids[max(position - CONTEXT_WORDS, 0) : position]
                right = correct_ids[position + 1 : position + 1 + CONTEXT_WORDS]
                row_counts.append(len(rows))
                for arc, reading in rows:
                    arcs.append(arc)
                    word_features.append(reading.features)
                    sequences.append([*left, *reading.ids, *right])
        slots.append(SENTENCE_END.arcs)
        arc_count += 1

    context_features = compute_context_features(
        model, index.unigram_log_probs, build_lattice(slots)
    )
    word_matrix = np.array(word_features, np.float64).reshape(len(arcs), len(WordFeatures._fields))
    word_matrix[:, 0] += _score_sequences(model, sequences)
    return Examples(np.hstack([word_matrix, context_features[arcs]]), np.cumsum([0, *row_counts]))


def _score_sequences(model: LanguageModel, sequences: list[list[int]]) -> Float64Array:
    """Return the log probability under `model` of each of `sequences`.

    The probability of `</s>` is increased by exp(-UNFINISHED_COST).
    """
    ids = np.fromiter(itertools.chain.from_iterable(sequences), np.int32)
    offsets = np.cumsum([0, *map(len, sequences)])
    log_probs = model.score_sequences(model.get_start_state(False)[None], ids, offsets).log_probs
    log_probs[ids == EOS] = np.logaddexp(log_probs[ids == EOS], -UNFINISHED_COST)
    return sum_segments(log_probs, offsets)


def fit_weights(examples: Sequence[Examples], initial_weights: Float64Array) -> Float64Array:
    """Return the weights that maximize the posterior given `examples`, by Newton's method.

    The prior is a Gaussian with mean `initial_weights`.
    """
    features = np.concatenate([part.features for part in examples])
    row_counts = np.concatenate([np.diff(part.offsets) for part in examples])
    first_rows = np.cumsum(row_counts) - row_counts
    features = features - np.repeat(features[first_rows], row_counts, axis=0)

    def compute_loss(weights: Float64Array) -> tuple[float, Float64Array]:
        """Return the negative log posterior of `weights`, and each row's probability."""
        scores = features @ weights
        log_sums = np.logaddexp.reduceat(scores, first_rows)
        penalty = PRIOR_STRENGTH / 2 * np.square(weights - initial_weights).sum()
        return log_sums.sum() + penalty, np.exp(scores - np.repeat(log_sums, row_counts))

    weights = initial_weights
    if not len(features):
        return weights
    loss, probabilities = compute_loss(weights)
    for _ in range(MAX_ITERATIONS):
        weighted = features * probabilities[:, None]
        means = np.add.reduceat(weighted, first_rows)
        gradient = means.sum(axis=0) + PRIOR_STRENGTH * (weights - initial_weights)
        hessian = weighted.T @ features - means.T @ means + PRIOR_STRENGTH * np.eye(len(weights))
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-4:
            break
        while (trial := compute_loss(weights - step))[0] > loss:
            step /= 2
        weights, (loss, probabilities) = weights - step, trial
    return weights
