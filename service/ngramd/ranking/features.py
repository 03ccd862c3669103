"""The total score by which rank and decode sort hypotheses, in natural logs:

total = score + lm_weight * (log_probability - spelling_cost)
        + word_bonus * words - oov_penalty * oov + boost
"""

import math

import numpy as np

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.jit import kernel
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
    if options.boosts or options.details:
        return True
    return bool(options.word_bonus or options.terms) and scorer.get_word_scorer() is not scorer


def count_words(scorer: Scorer, encoded: EncodedBatch, options: RankOptions) -> bool:
    """Write word counts into `encoded.text_counts` if `options` use them and tokens are not words.

    Return whether they were written.
    """
    if not (options.word_bonus or options.details or options.terms):
        return False
    if (word_scorer := scorer.get_word_scorer()) is scorer:
        return False
    words = word_scorer.encode_texts(encoded.source.texts, False, True, "candidates")
    encoded.text_counts[:, WORDS] = words.text_counts[:, WORDS]
    return True


def list_terms(table: Float64Array, log_probs: list[float], text_counts: Int64Array) -> list[Terms]:
    """Return the Terms of each text i from `table[:, i]`, `log_probs[i]` and `text_counts[i]`.

    `table` is a result of `compute_term_table`.
    """
    _, scores, costs, boosts = table.tolist()
    words, oov = text_counts[:, WORDS].tolist(), text_counts[:, OOV].tolist()
    nullable_terms = map(finite_or_none, scores), map(finite_or_none, log_probs)
    return list(map(Terms, *nullable_terms, costs, words, oov, boosts))


@kernel
def compute_term_table(
    log_probs: Float64Array,
    text_counts: Int64Array,
    scores: Float64Array,
    boosts: Float64Array,
    lm_weight: float,
    word_bonus: float,
    oov_penalty: float,
    unk_log_prob_offset: float,
) -> Float64Array:
    """Return the rows TOTAL, SCORE, COST and BOOST, with a column for each row of `text_counts`.

    An empty `log_probs`, `scores` or `boosts` denotes zeros. A non-finite total is stored as NaN.
    """
    table = np.empty((ROW_COUNT, len(text_counts)), np.float64)
    for i in range(len(text_counts)):
        score = table[SCORE, i] = scores[i] if len(scores) else 0.0
        boost = table[BOOST, i] = boosts[i] if len(boosts) else 0.0
        # The probability of `<unk>` covers all unknown words, so each also has a spelling cost.
        spelling_cost = COST_UNIT * text_counts[i, SPELLING_COST]
        table[COST, i] = spelling_cost - unk_log_prob_offset * text_counts[i, OOV]
        total = score + lm_weight * ((log_probs[i] if len(log_probs) else 0.0) - table[COST, i])
        total += word_bonus * text_counts[i, WORDS] - oov_penalty * text_counts[i, OOV] + boost
        table[TOTAL, i] = total if math.isfinite(total) else math.nan
    return table
