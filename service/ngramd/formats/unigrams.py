"""The vocabulary of an imported model, which its 1-grams define."""

import warnings
from collections.abc import Sequence

import numpy as np
import regex

from ngramd.common.arrays import Float32Array
from ngramd.errors import NgramdWarning
from ngramd.formats.ngram_stream import Ngrams, NgramStream
from ngramd.tokenization.unicode import UNSPACED_PATTERN
from ngramd.vocabulary.vocabulary import EOS, FIRST_WORD, Vocabulary

# How each family of subword tokenizers marks a word boundary, and the lowest fraction of marked
# tokens that identifies it. Apart from SentencePiece's, the marks also occur in ordinary words.
SUBWORD_MARKS = [
    ("\n▁", "▁", 0.02),
    ("\nĠ", "Ġ", 0.1),
    ("\n##", "##", 0.1),
    ("@@\n", "@@", 0.1),
    ("</w>\n", "</w>", 0.1),
]
MIN_ALPHABET_SIZE = 16  # a smaller set of letters is taken for a set of symbols, such as a, b and c
MIN_CHARACTER_FRACTION = 0.9  # of the tokens of a character model, which may also have `[noise]`
_UNSPACED_CHARACTER = regex.compile(UNSPACED_PATTERN)


def build_unigrams(
    words: list[bytes], log_probs: Float32Array, backoffs: Float32Array, file_name: str
) -> tuple[Vocabulary, Ngrams]:
    """Return the vocabulary of `words`, and their 1-grams with `log_probs` and `backoffs`.

    The 1-grams are in the order of `words`. A warning names `file_name` if `</s>` is missing.
    """
    # Probable words get adjacent ids, and so share cache lines.
    by_probability = np.argsort(-log_probs, kind="stable").tolist()
    vocabulary, sorted_ids = Vocabulary.from_text(b" ".join([words[i] for i in by_probability]))
    ids = np.empty((len(words), 1), np.int32)
    ids[by_probability, 0] = sorted_ids
    if len(ids) and EOS not in ids:
        message = f"{file_name} has no </s>, so the end of a sentence is scored as <unk>."
        warnings.warn(message, NgramdWarning, stacklevel=2)
    # The hash table is rebuilt so that its size does not depend on duplicates in `words`.
    return vocabulary.select_words(np.arange(len(vocabulary))), Ngrams(ids, log_probs, backoffs)


def find_subword_mark(vocabulary: Vocabulary, unigrams: Ngrams) -> str | None:
    """Return the word boundary mark, such as ▁, if `vocabulary` has subword pieces, or None.

    The marked tokens' fraction of `vocabulary`, or their total probability in `unigrams`, must
    reach the threshold in SUBWORD_MARKS.
    """
    text = vocabulary.serialize_words()
    for pattern, mark, min_fraction in SUBWORD_MARKS:
        if marked_count := text.count(pattern.encode()):
            is_marked = vocabulary.match_prefix(mark)[unigrams.ids[:, 0]]
            probability = np.nansum(10.0 ** unigrams.log_probs[is_marked])
            if max(marked_count / len(vocabulary), probability) >= min_fraction:
                return mark
    return None


def list_tokens(vocabulary: Vocabulary) -> list[str]:
    """Return the tokens of `vocabulary` by id, without the special ones."""
    lines = vocabulary.serialize_words().decode(errors="replace").split("\n")
    return lines[FIRST_WORD : len(vocabulary)]


def needs_tokenizer(stream: NgramStream) -> bool:
    """Return whether the tokens of `stream` are parts of words, so that no default applies."""
    has_marks = find_subword_mark(stream.vocabulary, stream.unigrams) is not None
    return has_marks or has_letter_tokens(list_tokens(stream.vocabulary))


def has_letter_tokens(tokens: Sequence[str]) -> bool:
    """Return whether `tokens` are the characters of an alphabet, rather than words.

    Chinese and Japanese characters do not count, because each of them may be a word.
    """
    characters = [token for token in tokens if len(token) == 1]
    if len(characters) < MIN_CHARACTER_FRACTION * len(tokens):
        return False
    letters = [character for character in characters if character.isalpha()]
    unspaced_count = sum(bool(_UNSPACED_CHARACTER.match(letter)) for letter in letters)
    return len(letters) >= MIN_ALPHABET_SIZE and 2 * unspaced_count < len(letters)
