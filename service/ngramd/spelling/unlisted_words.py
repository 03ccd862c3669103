"""The words of a Hunspell dictionary that are too many to list: compounds and inflected forms."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from ngramd.common.caching import estimate_bytes
from ngramd.common.cancellation import check_cancellation
from ngramd.formats.hunspell import HunspellDictionary, WordForms
from ngramd.spelling.word_trie import MAX_WORD_LENGTH, normalize_word
from ngramd.vocabulary.prefix_trie import to_code_points

MIN_EDIT_LETTER_SHARE = 2e-4  # rarer letters occur only in loan words and names
MIN_PART_LENGTH = 2
MAX_TRIGRAM_SAMPLE_WORDS = 200_000
LIBRARY_BYTES_PER_STEM = 150  # an estimate for Hunspell's hash table and affixes


def _count_letters(text: str) -> Counter[str]:
    """Return the number of occurrences of each letter of `text`."""
    counts = np.bincount(to_code_points(text))
    letters = filter(str.isalpha, map(chr, np.flatnonzero(counts).tolist()))
    return Counter({letter: counts.item(ord(letter)) for letter in letters})


class UnlistedWordChecker:
    """A checker of the words of `hunspell`, whose `forms` are listed as the normalized `keys`.

    Hunspell takes up to 0.2 ms to reject a word, and a word has hundreds of neighbors. So those
    are filtered first: a compound must consist of known parts, any other form of known trigrams.
    """

    def __init__(self, hunspell: HunspellDictionary, forms: WordForms, keys: list[str]) -> None:
        self._hunspell = hunspell
        counts = _count_letters("".join(keys))
        min_count = MIN_EDIT_LETTER_SHARE * counts.total()
        self._letters = [letter for letter, count in counts.items() if count >= min_count]
        self._parts = self._trigrams = frozenset[str]()
        if forms.omitted_forms:
            words = keys + forms.omitted_forms
            sample = words[:: len(words) // MAX_TRIGRAM_SAMPLE_WORDS + 1]
            self._trigrams = frozenset(_list_trigrams(normalize_word(" ".join(sample))))
        elif hunspell.has_compounds:
            self._parts = frozenset(keys + normalize_word(" ".join(forms.stems)).split())
        filter_bytes = estimate_bytes((self._parts, self._trigrams))
        self.byte_count = filter_bytes + LIBRARY_BYTES_PER_STEM * len(forms.stems)

    def find_spelling(self, key: str) -> str | None:
        """Return `key` if it is valid, or else its capitalized form if that is, or else None."""
        if len(key) > MAX_WORD_LENGTH:
            return None
        # Hunspell accepts every valid word with a capital. In Turkish, that of `i` is `İ`.
        capitals = ("I", "İ") if key[0] == "i" else (key[0].upper(),)
        forms = (capital + key[1:] for capital in capitals)
        form = next(filter(self._hunspell.check_word, forms), None)
        return key if form and self._hunspell.check_word(key) else form

    def list_neighbors(self, key: str) -> list[str]:
        """Return the valid keys that are one edit from `key`, unless all valid keys are listed."""
        if len(key) > MAX_WORD_LENGTH or not (self._parts or self._trigrams):
            return []
        check_cancellation()
        is_plausible = self._make_compound_filter() if self._parts else self._has_known_trigrams
        neighbors = filter(is_plausible, _list_edits(key, self._letters))
        return list(filter(self.find_spelling, neighbors))

    def _has_known_trigrams(self, key: str) -> bool:
        return self._trigrams.issuperset(_list_trigrams(key))

    def _make_compound_filter(self) -> Callable[[str], bool]:
        """Return a memoizing function that tells whether a key is a sequence of parts."""
        parts = self._parts

        @cache
        def is_sequence(key: str) -> bool:
            return key in parts or any(
                is_sequence(key[length:])
                for length in range(MIN_PART_LENGTH, len(key) - MIN_PART_LENGTH + 1)
                if key[:length] in parts
            )

        return is_sequence


def _list_trigrams(text: str) -> Iterable[str]:
    return map("".join, zip(text, text[1:], text[2:], strict=False))


def _list_edits(key: str, letters: list[str]) -> list[str]:
    """Return the strings that are one edit from `key`. An edit may introduce one of `letters`."""
    edits = []
    for index in range(len(key) + 1):
        head, tail = key[:index], key[index:]
        edits += [head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]]
        edits += [head + letter + rest for letter in letters for rest in (tail, tail[1:])]
    return [edit for edit in dict.fromkeys(edits) if edit and edit != key]
