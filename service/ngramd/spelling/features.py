"""The features from which the network scores a replacement for a typed word.

Each is a float32, and a flag is 1 or 0. A word's association is ln P(word | context) - ln P(word).
"""

import numpy as np


def _create_dtype(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.float32) for name in names])


WORD_FEATURES = _create_dtype(
    # Of the typed word:
    "typed_is_word",
    "typed_in_model",
    "typed_in_cloze_model",
    "typed_rarity",
    "typed_model_rarity",
    "typed_general_rarity",
    "length",
    # Of a typed non-word:
    "spelling_cost",  # per letter, under the lexicon's character model
    "suffix_length",  # after its longest prefix that is a word
    "prefix_length",  # before its longest suffix that is a word
    "is_compound",  # of two words of three letters or more
    # Of the lexicon:
    "has_dictionary",
    "has_frequencies",
    "has_cloze_model",
    "log_vocabulary_size",
    "capitalizes_nouns",
)
READING_FEATURES = _create_dtype(
    # Of the replacement; of its rarest word if it has several:
    "is_word",
    "has_capitals",
    "in_model",
    "in_cloze_model",
    "rarity",
    "model_rarity",
    "general_rarity",
    "total_rarity",
    "added_spaces",  # -1 for a merge
    "min_word_length",  # on the side that has the spaces
    # Of the error:
    "channel_cost",  # -ln P(typed | replacement), by edits and by the listed pair
    "edit_cost",
    "is_listed_pair",
    "priority_gap",  # from the best replacement, by channel cost and rarity
    "spelling_cost_gain",  # of a non-word, under the lexicon's character model
    "edit_distance",
    "distance_gap",  # from the nearest replacement
    "log_rival_count",  # of the replacements that are as near
    "length_difference",
    "first_letter_changed",
    "last_letter_changed",
    "suffix_added",
    "suffix_removed",
    "doubling_changed",
    "vowels_changed",
    "apostrophe_added",
    "possessive_added",
)
CONTEXT_FEATURES = _create_dtype(
    # Of the language model, for the typed word and for the replacement:
    "log_odds",  # the change in the text's log probability
    "typed_left_association",
    "left_association",
    "typed_right_association",  # that of the next token
    "right_association",
    "far_association_gain",  # of the tokens after the next
    "typed_left_order",  # the length of the n-gram that matched
    "left_order",
    "typed_right_order",
    "right_order",
    "previous_rarity",  # 0 if no word precedes
    "next_rarity",
    # Of the cloze model, for single words. One that it lacks has the association of its class.
    "typed_cloze_association",
    "cloze_association",
    # Of the position:
    "starts_sentence",
    "precedes_punctuation",
    "is_capitalized",  # inside a sentence
    "is_capitalized_start",
    "is_uppercase",
    "capitalized_neighbor_count",
    "non_word_neighbor_count",
    # Of the text:
    "typed_is_repeated",
    "replacement_occurs",
    "log_typo_rate",  # of the other non-words that are near a frequent word
    "log_unknown_rate",  # of the other non-words that are not
)
FEATURE_NAMES = tuple(
    name
    for features in (WORD_FEATURES, READING_FEATURES, CONTEXT_FEATURES)
    for name in features.names or ()
)
FEATURES = _create_dtype(*FEATURE_NAMES)
FEATURE_COUNT = len(FEATURE_NAMES)
