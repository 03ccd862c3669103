"""Checking that labels can spell the tokens of a model. Otherwise all their words are unknown."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.errors import InputError
from ngramd.vocabulary.vocabulary import FIRST_WORD, Vocabulary

SAMPLE_SIZE = 1000  # of the most probable tokens
MIN_SPELLED_FRACTION = 0.1  # of the sample's probability
# Fewer labels may be meant to spell only a few words, such as commands. They need only share the
# model's script.
MIN_ALPHABET_SIZE = 20
MIN_PHONETIC_LETTERS = 3  # distinct ones in a text; a foreign name may have fewer
_PHONETIC_LETTER = re.compile("[ɐ-ʯˈˌː]")  # Unicode's IPA Extensions, stress and length


def select_sample(log_probs: Float64Array) -> list[int]:
    """Return the ids of the ordinary tokens with the highest unigram `log_probs`, best first."""
    ids: list[int] = (np.argsort(-log_probs[FIRST_WORD:])[:SAMPLE_SIZE] + FIRST_WORD).tolist()
    return ids


def check_spelling(
    label_keys: Collection[str], token_keys: Sequence[str], log_probs: Float64Array
) -> None:
    """Raise an InputError unless concatenations of `label_keys` give enough of `token_keys`.

    `log_probs` has the unigram log probability of each of `token_keys`.
    """
    if len(label_keys) < MIN_ALPHABET_SIZE:
        scripts = _find_scripts(label_keys)
        if not scripts or not scripts.isdisjoint(_find_scripts(token_keys)):
            return
    probabilities = np.exp(log_probs)
    missing_probability = MIN_SPELLED_FRACTION * probabilities.sum()
    max_length = max(map(len, label_keys))
    for token_key, probability in zip(token_keys, probabilities.tolist(), strict=True):
        if _can_spell(token_key, label_keys, max_length):
            missing_probability -= probability
        if missing_probability <= 0:
            return
    if token_keys:
        raise InputError(
            "labels cannot spell the model's most probable tokens, so it could not score any "
            "transcript. Use a model of the labels' language and script; for phonemes, one trained "
            "on phonemes.",
            "labels",
        )


def check_phonetic_letters(text: str, vocabulary: Vocabulary) -> None:
    """Raise an InputError if `text` is in the phonetic alphabet, and no token of `vocabulary` is.

    Such labels pass `check_spelling`, because they include most Latin letters.
    """
    if text.isascii():
        return
    letters = sorted(set(_PHONETIC_LETTER.findall(text)))
    if len(letters) < MIN_PHONETIC_LETTERS:
        return
    if not any(_PHONETIC_LETTER.search(token.lower()) for token in vocabulary):
        raise InputError(
            f"The frames spell phonemes such as {', '.join(letters[:MIN_PHONETIC_LETTERS])}, which "
            "no token of the model has. For such labels, use a model trained on phonemes.",
            "labels",
        )


def _find_scripts(keys: Collection[str]) -> set[str]:
    """Return the first word of the Unicode name of each letter in `keys`, such as LATIN."""
    letters = filter(str.isalpha, set("".join(keys)))
    return {unicodedata.name(letter, "").partition(" ")[0] for letter in letters}


def _can_spell(token_key: str, label_keys: Collection[str], max_length: int) -> bool:
    """Return whether `token_key` is a concatenation of `label_keys`, of up to `max_length`."""
    is_reachable = [True]  # for each prefix
    for end in range(1, len(token_key) + 1):
        starts = range(max(end - max_length, 0), end)
        is_reachable.append(any(is_reachable[i] and token_key[i:end] in label_keys for i in starts))
    return is_reachable[-1]
