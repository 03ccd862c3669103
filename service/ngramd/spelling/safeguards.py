"""Corrections of the network's log odds: bounds for real words and names, and bonuses.

The network learns how often its training text has each error. Edited text has far fewer, so a real
word or a name also needs evidence of its own. One that is held back can still be a suggestion.
"""

from typing import Any

import numpy as np

from ngramd.common.arrays import Array, Float64Array
from ngramd.jit import inline, kernel
from ngramd.spelling.candidates import UNLISTED_RARITY

COMMON_WORD_RARITY = 10.5
# The gain in association, in nats, from which a common word may change. An apostrophe changes what
# may follow a word ("its tail", "it's late"), so there only the gain on the right counts.
MIN_CONTEXT_GAIN, MIN_RIGHT_CONTEXT_GAIN = 2.5, 2.4
# A text with fewer typos than a sentence without any suggests needs more, per nat of its rate.
SENTENCE_LOG_TYPO_RATE, GAIN_PER_LOG_RATE = -5.1, 2.0
LOG_ODDS_PER_GAIN = 2.0
MAX_NAME_LOG_ODDS = -0.5
MAX_SHORT_NAME_LENGTH = 6
MAX_ATTESTED_RARITY = 20.0
# For a non-word that a merge or a listed split ("alot") corrects: the treebank annotates few.
MERGE_BONUS, LISTED_SPLIT_BONUS = 1.5, 3.0
# For a listed word one edit from a long non-word, in a language that capitalizes its nouns: a name
# is seldom that near, and the compounds that a dictionary accepts there are mostly accidents.
NOUN_BONUS, MIN_NOUN_LENGTH = 1.2, 8
# For a listed confusion of real words, with more evidence than the training text often has.
DECISIVE_BONUS, MIN_DECISIVE_GAIN = 1.0, 10.0


@inline
def _compute_right_gain(row: Any) -> float:
    """Return the gain in association of the tokens after the replacement of FEATURES `row`."""
    return float(row.right_association - row.typed_right_association + row.far_association_gain)


@kernel
def compute_bonuses(features: Array) -> Float64Array:
    """Return the log odds to add for each of `features`, an array of FEATURES."""
    bonuses = np.zeros(len(features))
    for index in range(len(features)):
        row = features[index]
        if row.typed_is_word:
            gain = row.left_association - row.typed_left_association + _compute_right_gain(row)
            is_decisive = row.is_listed_pair and gain >= MIN_DECISIVE_GAIN
            bonuses[index] = DECISIVE_BONUS if is_decisive else 0
        elif row.added_spaces:
            split_bonus = LISTED_SPLIT_BONUS * row.is_listed_pair
            bonuses[index] = MERGE_BONUS if row.added_spaces < 0 else split_bonus
        elif row.capitalizes_nouns and row.is_word and row.rarity != UNLISTED_RARITY:
            is_near = row.edit_distance == 1 and row.length >= MIN_NOUN_LENGTH
            bonuses[index] = NOUN_BONUS if is_near and not row.typed_in_model else 0
    return bonuses


@kernel
def compute_max_scores(features: Array) -> Float64Array:
    """Return the bound for each of `features`, an array of FEATURES."""
    bounds = np.full(len(features), np.inf)
    for index in range(len(features)):
        row = features[index]
        if row.typed_is_word and row.typed_rarity <= COMMON_WORD_RARITY and not row.added_spaces:
            right_gain = _compute_right_gain(row)
            left_gain = row.left_association - row.typed_left_association
            margin = left_gain + right_gain - MIN_CONTEXT_GAIN
            if row.apostrophe_added:
                margin = right_gain - MIN_RIGHT_CONTEXT_GAIN
            margin -= GAIN_PER_LOG_RATE * max(SENTENCE_LOG_TYPO_RATE - row.log_typo_rate, 0)
            bounds[index] = LOG_ODDS_PER_GAIN * margin
        if row.has_frequencies and (row.is_capitalized or row.is_capitalized_start):
            # The frequency list has a name, and the error model does not have it as a typo.
            is_attested = row.typed_general_rarity <= MAX_ATTESTED_RARITY and not row.is_listed_pair
            is_name = is_attested and not row.apostrophe_added
            # Neither the replacement, nor a heading, nor the sentence's start explains the capital.
            is_explained = (
                row.has_capitals or row.capitalized_neighbor_count or row.capitalizes_nouns
            )
            is_short = row.length <= MAX_SHORT_NAME_LENGTH
            if is_name or (row.is_capitalized and is_short and not is_explained):
                bounds[index] = min(bounds[index], MAX_NAME_LOG_ODDS)
    return bounds
