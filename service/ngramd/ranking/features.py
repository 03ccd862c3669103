"""The total score by which rank and decode sort hypotheses, in natural logs:

total = score + lm_weight * (log_probability - spelling_cost)
        + word_bonus * words - oov_penalty * oov + boost
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.jit import inline, kernel
from ngramd.ranking.batching import ZEROS
from ngramd.ranking.boost_automaton import sum_boosts
from ngramd.ranking.boosts import match_candidates, subtract_boosted_spelling_costs
from ngramd.schema.requests import RankOptions
from ngramd.schema.results import Terms
from ngramd.scoring.log_base import finite_or_none
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.boundaries import COST_UNIT, OOV, SPELLING_COST, WORDS
from ngramd.tokenization.encoder import EncodedBatch

TOTAL, SCORE, COST, BOOST, ROW_COUNT = range(5)  # the rows that `compute_term_table` returns


class TextTerms(NamedTuple):
    """The terms of each text's total. An empty array denotes zeros."""

    text_counts: Int64Array
    log_probs: Float64Array
    scores: Float64Array
    boosts: Float64Array


class Weights(NamedTuple):
    """The factors of a total."""

    lm_weight: float
    word_bonus: float
    oov_penalty: float
    unk_log_prob_offset: float  # the model's


_make_weights = lru_cache(maxsize=16)(Weights)  # a hit is faster than the constructor


def get_weights(scorer: Scorer, lm_weight: float, options: RankOptions) -> Weights:
    """Return `lm_weight` with the other weights of `options` and of `scorer`'s model."""
    offset = scorer.model.unk_log_prob_offset
    return _make_weights(float(lm_weight), options.word_bonus, options.oov_penalty, offset)


def compute_boosts(scorer: Scorer, encoded: EncodedBatch, options: RankOptions) -> Float64Array:
    """Return the summed `options.boosts` of each text in `encoded`, or ZEROS if there are none.

    The spelling costs of boosted words are subtracted from `encoded.text_counts`.
    """
    if not options.boosts:
        return ZEROS
    boosts = sum_boosts(match_candidates(scorer, options.boosts, encoded, options.verbatim))
    subtract_boosted_spelling_costs(scorer, options.boosts, encoded, options.verbatim)
    return boosts


def needs_tokens(scorer: Scorer, options: RankOptions) -> bool:
    """Return whether ranking with `options` reads more of a text than its total and counts."""
    return bool(options.boosts or options.details) or needs_word_counts(scorer, options)


def needs_word_counts(scorer: Scorer, options: RankOptions) -> bool:
    """Return whether `options` use word counts, and the tokens of `scorer` are not words."""
    uses_words = bool(options.word_bonus or options.details or options.terms)
    return uses_words and scorer.get_word_scorer() is not scorer


def count_words(scorer: Scorer, texts: Sequence[str]) -> Int64Array:
    """Return the number of words in each of `texts`, whatever the tokens of `scorer` are."""
    encoded = scorer.get_word_scorer().encode_texts(texts, False, True, "candidates")
    return encoded.text_counts[:, WORDS]


def list_terms(table: Float64Array, log_probs: list[float], text_counts: Int64Array) -> list[Terms]:
    """Return the Terms of each text i from `table[:, i]`, `log_probs[i]` and `text_counts[i]`.

    `table` is a result of `compute_term_table`.
    """
    _, scores, costs, boosts = table.tolist()
    words, oov = text_counts[:, WORDS].tolist(), text_counts[:, OOV].tolist()
    nullable_terms = map(finite_or_none, scores), map(finite_or_none, log_probs)
    return list(map(Terms, *nullable_terms, costs, words, oov, boosts))


@inline
def _compute_cost(text_counts: Int64Array, row: int, weights: Weights) -> float:
    """Return the spelling cost of `text_counts[row]`: `<unk>` alone covers all unknown words."""
    spelling_cost: float = COST_UNIT * text_counts[row, SPELLING_COST]
    offset: float = weights.unk_log_prob_offset * text_counts[row, OOV]
    return spelling_cost - offset


@inline
def compute_total(terms: TextTerms, row: int, weights: Weights) -> float:
    """Return the total of the text at `row` of `terms`, or NaN if it is not finite."""
    counts = terms.text_counts
    score = terms.scores[row] if len(terms.scores) else 0.0
    log_prob = terms.log_probs[row] if len(terms.log_probs) else 0.0
    boost = terms.boosts[row] if len(terms.boosts) else 0.0
    total = score + weights.lm_weight * (log_prob - _compute_cost(counts, row, weights))
    bonus = weights.word_bonus * counts[row, WORDS] - weights.oov_penalty * counts[row, OOV]
    total += bonus + boost
    return total if math.isfinite(total) else math.nan


@kernel
def compute_term_table(terms: TextTerms, weights: Weights) -> Float64Array:
    """Return the rows TOTAL, SCORE, COST and BOOST, with a column for each text of `terms`."""
    table = np.empty((ROW_COUNT, len(terms.text_counts)), np.float64)
    for i in range(len(terms.text_counts)):
        table[TOTAL, i] = compute_total(terms, i, weights)
        table[SCORE, i] = terms.scores[i] if len(terms.scores) else 0.0
        table[COST, i] = _compute_cost(terms.text_counts, i, weights)
        table[BOOST, i] = terms.boosts[i] if len(terms.boosts) else 0.0
    return table
