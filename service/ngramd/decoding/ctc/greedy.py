"""Greedy decoding: the text of each frame's most probable label."""

from collections.abc import Sequence

import numpy as np

from ngramd.common.arrays import Int64Array
from ngramd.decoding.ctc.lexicon import IS_SILENT, Lexicon
from ngramd.decoding.ctc.spelling_check import check_phonetic_letters
from ngramd.errors import InputError
from ngramd.jit import kernel
from ngramd.scoring.scorer import Scorer

NO_COLUMN = -1
# Labels without a word boundary suit a recognizer of single words. A longer text that the model
# lacks is taken for several words.
MAX_SINGLE_WORD_CHARACTERS = 19


@kernel
def collapse_columns(flags: Int64Array, columns: Int64Array, previous_column: int) -> Int64Array:
    """Return `columns`, which follow `previous_column`, without repetitions and silent labels."""
    labels = np.empty(len(columns), np.int64)
    count = 0
    for column in columns:
        labels[count] = column
        count += column != previous_column and not flags[column] & IS_SILENT
        previous_column = column
    return labels[:count]


def decode_greedily(scorer: Scorer, lexicon: Lexicon, labels: Sequence[int]) -> str:
    """Return the text of `labels`, a result of `collapse_columns`.

    Raises an InputError if it shows that the labels and the model split text differently.
    """
    vocabulary = scorer.model.vocabulary
    words = lexicon.decode_words(vocabulary, labels)
    text = " ".join(words)
    if scorer.tokenizer.has_oov_fallback:  # otherwise its tokens can spell any character
        check_phonetic_letters(text, vocabulary)
    if lexicon.has_letter_words:
        unknown_words = [word for word in words if len(word) > 2 and word not in vocabulary]
        if 2 * sum(map(len, unknown_words)) > len(text):
            raise InputError(
                "The model's tokens are single letters, but its tokenizer takes them for words, so "
                'the words that the frames spell are unknown. Run "ngramd convert MODEL -o '
                'NEW.ngram --tokenizer characters".',
                "labels",
            )
    is_too_long = lexicon.lacks_boundaries and len(text) > MAX_SINGLE_WORD_CHARACTERS
    if is_too_long and text not in vocabulary:
        raise InputError(
            f"labels mark no word boundary, so the frames spell one unknown word of {len(text)} "
            'characters. Rename the separator to "|", or start each word-initial label with "▁". '
            "If there are no such labels, use a model of characters.",
            "labels",
        )
    return text
