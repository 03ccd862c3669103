"""A window of text and its competing readings, as the arrays that kernels take."""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, BoolArray, Int64Array
from ngramd.jit import inline
from ngramd.spelling.candidates import Readings
from ngramd.vocabulary.prefix_trie import NO_WORD

# A row is one reading of one or two slots. The rows of those slots are a group, whose first row is
# the text as typed.
ROW = np.dtype(
    [
        ("first_slot", np.int64),
        ("last_slot", np.int64),
        ("word", np.int64),  # the index of the typed word, or of the two
        ("reading", np.int64),
        ("typed_row", np.int64),
    ]
)


class Text(NamedTuple):
    """The slots of a window, and a table that has their words among others."""

    slots: Array  # of SLOT
    is_kept: BoolArray  # by slot: whether `keep_words` has its word
    slot_words: Int64Array  # by slot: the index of its word, or NO_WORD
    merged_words: Int64Array  # by slot: the index of its word joined with the next, or NO_WORD
    words: Array  # of WORD_FEATURES
    readings: Readings


@inline
def has_non_word(text: Text, slot: int) -> bool:
    """Return whether `slot` has a typed word that is neither valid nor in `keep_words`."""
    word = text.slot_words[slot]
    return bool(word != NO_WORD and not text.words[word].typed_is_word and not text.is_kept[slot])
