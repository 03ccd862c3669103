"""Limits on the network's log odds for real words and for names.

The network learns how often its training text has each error. Edited text has far fewer, so a real
word or a name also needs evidence of its own. One that is held back can still be a suggestion.
"""

from typing import Any

from ngramd.jit import inline, internal_kernel

# Near a posterior of 0.5, most of the network's changes to real words are wrong without this.
REAL_WORD_COST = 0.4
COMMON_WORD_RARITY = 10.5
MIN_CONTEXT_GAIN = 3.0  # the gain in association, in nats, from which a common word may change
MODEL_GAIN_WEIGHT = 0.5  # beside the cloze model's gain, which sees the same words
# A text with fewer typos than a sentence without any suggests needs more, per nat of its rate.
SENTENCE_LOG_TYPO_RATE, GAIN_PER_LOG_RATE = -5.1, 2.0
LOG_ODDS_PER_GAIN = 2.0
MAX_DOUBTFUL_LOG_ODDS = -0.5
NAME_COST = 2.0  # the network gives real names log odds of up to 1.2
MAX_SHORT_NAME_LENGTH = 6
MAX_ATTESTED_RARITY = 20.0


@internal_kernel
def limit_score(score: float, row: Any) -> float:
    """Return the network's `score` for the replacement whose FEATURES are `row`, limited."""
    if row.typed_is_word:
        score -= REAL_WORD_COST
    if row.typed_is_word and row.typed_rarity <= COMMON_WORD_RARITY and not row.added_spaces:
        min_gain = MIN_CONTEXT_GAIN
        min_gain += GAIN_PER_LOG_RATE * max(SENTENCE_LOG_TYPO_RATE - row.log_typo_rate, 0)
        score = min(score, LOG_ODDS_PER_GAIN * (_compute_context_gain(row) - min_gain))
        # Only the next word tells "its tail" from "it's late". Code or a line break does not.
        if row.apostrophe_added and not row.next_rarity:
            score = min(score, MAX_DOUBTFUL_LOG_ODDS)
    return _limit_name_score(score, row) if row.has_frequencies else score


@inline
def _compute_context_gain(row: Any) -> float:
    """Return how much better than the typed word the replacement of `row` fits its context."""
    gain = row.left_association - row.typed_left_association
    gain += row.right_association - row.typed_right_association + row.far_association_gain
    if row.has_cloze_model:
        return float(MODEL_GAIN_WEIGHT * gain + row.cloze_association - row.typed_cloze_association)
    return float(gain)


@inline
def _limit_name_score(score: float, row: Any) -> float:
    """Return `score`, lowered if the capital of the typed word of `row` suggests a name."""
    is_short = row.length <= MAX_SHORT_NAME_LENGTH
    # At a sentence's start, it does only for a short word or one that resembles another name.
    is_doubtful_start = row.is_capitalized_start and (is_short or row.has_capitals)
    # The frequency list has it, and the error model does not have it as a typo.
    is_attested = row.typed_general_rarity <= MAX_ATTESTED_RARITY and not row.is_listed_pair
    if (row.is_capitalized or is_doubtful_start) and is_attested and not row.apostrophe_added:
        score -= NAME_COST
    # Neither the replacement, nor a heading, nor the language explains the capital.
    is_explained = row.has_capitals or row.capitalized_neighbor_count or row.capitalizes_nouns
    if row.is_capitalized and is_short and not is_explained:
        return min(score, MAX_DOUBTFUL_LOG_ODDS)
    return score
