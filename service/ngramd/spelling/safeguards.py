"""Upper bounds on the log odds of replacing a real word or a name.

The network learns how often its training text has each error. Edited text has far fewer, so these
changes also need evidence of their own. A word that is held back can still be a suggestion.
"""

import numpy as np

from ngramd.common.arrays import Array, Float64Array
from ngramd.jit import kernel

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


@kernel
def compute_max_scores(features: Array) -> Float64Array:
    """Return the bound for each of `features`, an array of FEATURES."""
    bounds = np.full(len(features), np.inf)
    for index in range(len(features)):
        row = features[index]
        if row.typed_is_word and row.typed_rarity <= COMMON_WORD_RARITY and not row.added_spaces:
            right_gain = row.right_association - row.typed_right_association
            right_gain += row.far_association_gain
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
