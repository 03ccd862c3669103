"""Fitting the weights of an error model, by conditional maximum likelihood.

They are added to the network's fixed scores, so the likelihood is a product of softmaxes, and
concave.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.spelling.choices import NO_ROW, Choices
from ngramd.spelling.corrector import Corrector
from ngramd.spelling.error_model import TRAINED_WEIGHTS, WEIGHT_NAMES
from ngramd.spelling.network import compute_network_scores, compute_softmax, list_weighted_terms
from ngramd.training.error_model.alignment import AlignedText

# The standard deviations of the Gaussian prior around TRAINED_WEIGHTS. A term with a wide range of
# values has a small one.
PRIOR_DEVIATIONS = {
    "replacement": 1.5,
    "real_word": 1.0,
    "trained_pair": 1.0,
    "channel_cost": 0.15,
    "length": 0.15,
    "language_model": 0.1,
}
MAX_ITERATIONS = 50


class Examples(NamedTuple):
    """Groups of rows that compete."""

    scores: Float64Array  # of the network
    terms: Float64Array  # [rows, WEIGHT_NAMES]
    group_sizes: Int64Array
    right_offsets: Int64Array  # by group: the index of the right row within it


def label_choices(corrector: Corrector, text: AlignedText) -> Iterator[tuple[Choices, Int64Array]]:
    """Yield the choices of each window of `text`, and by group the right row or NO_ROW.

    If no replacement of a group is right, its typed row is, so that a posterior is the probability
    of being right. A group is unlabelled if it overlaps a word that has no known correction.
    """
    errors = [word for word in text.words if word.typed != word.intended]
    intended_by_span = {(word.start, word.end): word.intended for word in errors}
    unlabelled = [word for word in errors if word.intended is None]
    unlabelled_offsets = {offset for word in unlabelled for offset in range(word.start, word.end)}
    for window, choices in corrector.list_choices(text.text):
        right_rows = choices.group_starts.copy()
        ends = [*right_rows[1:].tolist(), len(choices.rows)]
        for group, typed_row in enumerate(choices.group_starts.tolist() if errors else ()):
            start, end = window.get_span(*choices.rows.item(typed_row)[:2])
            if start in unlabelled_offsets or end - 1 in unlabelled_offsets:
                right_rows[group] = NO_ROW
            elif intended := intended_by_span.get((start, end)):
                for row in range(typed_row + 1, ends[group]):
                    if choices.text.readings.get_text(choices.rows["reading"][row]) == intended:
                        right_rows[group] = row
        yield choices, right_rows


def build_examples(corrector: Corrector, texts: Iterable[AlignedText]) -> Iterator[Examples]:
    """Yield the labelled groups of each window of `texts`."""
    for text in texts:
        for choices, right_rows in label_choices(corrector, text):
            sizes = np.diff(choices.group_starts, append=len(choices.rows))
            is_labelled = right_rows != NO_ROW
            rows = is_labelled.repeat(sizes)
            yield Examples(
                compute_network_scores(choices)[rows],
                list_weighted_terms(choices)[rows],
                sizes[is_labelled],
                (right_rows - choices.group_starts)[is_labelled],
            )


def fit_weights(examples: Sequence[Examples]) -> dict[str, float]:
    """Return the weights that maximize the posterior given `examples`, by Newton's method."""
    if not any(len(part.scores) for part in examples):
        return dict(TRAINED_WEIGHTS)
    base_scores, terms, sizes, right_offsets = map(np.concatenate, zip(*examples, strict=True))
    group_starts = np.cumsum(sizes) - sizes
    right_rows = group_starts + right_offsets
    prior_means = np.array([TRAINED_WEIGHTS.get(name, 0.0) for name in WEIGHT_NAMES])
    precisions = np.array([PRIOR_DEVIATIONS[name] ** -2 for name in WEIGHT_NAMES])

    def compute_loss(weights: Float64Array) -> float:
        """Return the negative log posterior of `weights`."""
        scores = base_scores + terms @ weights
        losses = np.logaddexp.reduceat(scores, group_starts) - scores[right_rows]
        return float(losses.sum() + precisions @ np.square(weights - prior_means) / 2)

    weights = prior_means
    for _ in range(MAX_ITERATIONS):
        weighted = terms * compute_softmax(base_scores + terms @ weights, group_starts)[:, None]
        means = np.add.reduceat(weighted, group_starts)
        gradient = (means - terms[right_rows]).sum(axis=0) + precisions * (weights - prior_means)
        hessian = weighted.T @ terms - means.T @ means + np.diag(precisions)
        step, loss = np.linalg.solve(hessian, gradient), compute_loss(weights)
        if gradient @ step < 1e-4:
            break
        while compute_loss(weights - step) > loss:
            step /= 2
        weights = weights - step
    return dict(zip(WEIGHT_NAMES, weights.round(3).tolist(), strict=True))
