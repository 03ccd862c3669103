"""Dictionaries: which words exist, in which letter case, and how frequent they are."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import xxhash

from ngramd.common.arrays import Float32Array, UInt8Array
from ngramd.common.caching import estimate_bytes
from ngramd.common.locking import cached_property
from ngramd.spelling.unlisted_words import UnlistedWordChecker
from ngramd.spelling.word_trie import normalize_word
from ngramd.vocabulary.vocabulary import FIRST_WORD, UNK, Vocabulary

# The status of a key. A NON_WORD is listed for its frequency alone. A RARE_WORD is valid but not
# worth searching, and an OFFENSIVE_WORD must not be suggested, whatever other dictionaries say.
NON_WORD, RARE_WORD, OFFENSIVE_WORD, SUGGESTIBLE_WORD = range(4)
# Beside dictionaries with frequencies, the words of one without them share this probability.
UNCOUNTED_PROBABILITY, MAX_UNCOUNTED_FREQUENCY = 0.05, 3e-6


class Entry(NamedTuple):
    """What a dictionary has for a key, which is a word in the form of `normalize_word`."""

    is_word: bool
    spelling: str  # in lower case if that is valid; the key if it is not a word
    log_frequency: float  # the natural log of the relative frequency, or -inf if it is unknown
    is_suggestible: bool


class WordTable(NamedTuple):
    """Distinct keys without whitespace, and their properties."""

    keys: list[str]
    statuses: UInt8Array
    log_frequencies: Float32Array
    spellings: dict[str, str]  # by key, for the words that require capitals

    @classmethod
    def from_forms(cls, statuses: Mapping[str, int], frequencies: Mapping[str, float]) -> Self:
        """Return the table of the forms in `statuses`, some of which have `frequencies`.

        A key has the highest status and the total frequency of its forms. Its spelling is that of
        the most frequent form or, failing that, of the one with the fewest capitals.
        """
        forms_by_key: dict[str, list[str]] = {}
        for form in statuses:
            forms_by_key.setdefault(normalize_word(form), []).append(form)

        def rank_form(form: str) -> tuple[int, float, int]:
            return statuses[form], frequencies.get(form, 0), -sum(map(str.isupper, form))

        best_forms = [x[0] if len(x) == 1 else max(x, key=rank_form) for x in forms_by_key.values()]
        totals = np.zeros(len(best_forms))
        if frequencies:
            totals[:] = [sum(frequencies.get(x, 0) for x in xs) for xs in forms_by_key.values()]
        with np.errstate(divide="ignore"):
            log_frequencies = np.log(totals).astype(np.float32)
        return cls(
            list(forms_by_key),
            np.array([statuses[form] for form in best_forms], np.uint8),
            log_frequencies,
            {
                key: unicodedata.normalize("NFC", form).replace("’", "'")
                for key, form in zip(forms_by_key, best_forms, strict=True)
                if form != form.lower()
            },
        )


class Dictionary:
    """An immutable dictionary: the words of `table`, and those that one of `checkers` accepts.

    `terms` are the keys that the user declared valid, which only a trained pair may replace.
    """

    def __init__(
        self,
        table: WordTable,
        checkers: Sequence[UnlistedWordChecker] = (),
        terms: Iterable[str] = (),
    ) -> None:
        self.terms = frozenset(terms)
        self._keys, ids = Vocabulary.from_text("\n".join(table.keys).encode())
        self._statuses = np.zeros(len(self._keys), np.uint8)
        self._statuses[ids] = table.statuses
        self._log_frequencies = np.full(len(self._keys), -np.inf, np.float32)
        self._log_frequencies[ids] = table.log_frequencies
        self._spellings = table.spellings
        self._checkers = tuple(checkers)
        self.has_frequencies = bool(np.isfinite(table.log_frequencies).any())

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the result of `list_candidates`."""
        arrays = self._statuses.tobytes() + self._log_frequencies.tobytes()
        spellings = " ".join(self._spellings.values()).encode()
        return xxhash.xxh3_128_hexdigest(self._keys.serialize_words() + spellings + arrays)

    @cached_property
    def byte_count(self) -> int:
        """An estimate of the memory that this dictionary keeps allocated."""
        arrays = (*self._keys.hash_table, self._statuses, self._log_frequencies)
        checker_bytes = sum(checker.byte_count for checker in self._checkers)
        string_bytes = estimate_bytes((self._spellings, self.terms))
        return sum(x.nbytes for x in arrays) + string_bytes + checker_bytes

    def find_entry(self, key: str) -> Entry:
        """Return the entry of `key`."""
        return self.find_entries([key])[0]

    def find_entries(self, keys: Sequence[str]) -> list[Entry]:
        """Return the entry of each of `keys`, which are not empty and contain no whitespace."""
        ids = np.maximum(self._keys.find_tokens(keys), UNK)
        rows = zip(
            keys, self._statuses[ids].tolist(), self._log_frequencies[ids].tolist(), strict=True
        )
        return [
            Entry(True, self._spellings.get(key, key), log_frequency, status == SUGGESTIBLE_WORD)
            if status != NON_WORD
            else self._check_unlisted_key(key, log_frequency)
            for key, status, log_frequency in rows
        ]

    def _check_unlisted_key(self, key: str, log_frequency: float) -> Entry:
        for checker in self._checkers:
            if spelling := checker.find_spelling(key):
                return Entry(True, spelling, log_frequency, True)
        return Entry(False, key, log_frequency, False)

    def list_candidates(self) -> tuple[list[str], Float32Array]:
        """Return the spellings of the listed words that may be suggested, and log frequencies."""
        ids = np.flatnonzero(self._statuses == SUGGESTIBLE_WORD)
        all_keys = self._keys.serialize_words().decode().split("\n")
        keys = [all_keys[index] for index in ids.tolist()]
        return list(map(self._spellings.get, keys, keys)), self._log_frequencies[ids]

    def list_unlisted_neighbors(self, key: str) -> list[str]:
        """Return the valid keys that are one edit from `key`, and are not listed."""
        neighbors = [word for checker in self._checkers for word in checker.list_neighbors(key)]
        statuses = self._find_statuses(neighbors).tolist()
        pairs = zip(neighbors, statuses, strict=True)
        return list({neighbor: None for neighbor, status in pairs if status == NON_WORD})

    def build_supplement(self, english: "Dictionary") -> "Dictionary":
        """Return the possessives of this list's words that `english` lacks, and those as `terms`.

        A Hunspell dictionary has neither, because its affix rules decide which forms exist.
        A frequency list has no `terms`, because it may count the typos of its corpus.
        """
        keys = [] if self._checkers else self._export_table().keys
        indexes = np.flatnonzero(english._find_statuses(keys) == NON_WORD).tolist()
        added_keys = [keys[index] for index in indexes]
        forms = [f"{self._spellings.get(key, key)}'s" for key in added_keys if "'" not in key]
        table = WordTable.from_forms(dict.fromkeys(forms, RARE_WORD), {})
        return Dictionary(table, terms=() if self.has_frequencies else added_keys)

    def _find_statuses(self, keys: Sequence[str]) -> UInt8Array:
        return self._statuses[np.maximum(self._keys.find_tokens(keys), UNK)]

    def _export_table(self) -> WordTable:
        keys = self._keys.serialize_words().decode().split("\n")[FIRST_WORD : len(self._keys)]
        statuses, log_frequencies = self._statuses[FIRST_WORD:], self._log_frequencies[FIRST_WORD:]
        return WordTable(keys, statuses, log_frequencies, self._spellings)

    @classmethod
    def merge(cls, dictionaries: Sequence["Dictionary"]) -> Self:
        """Return the union of `dictionaries`. Each word has its highest frequency among them.

        A word that one of them has in lower case requires no capitals; otherwise the first decides
        its spelling.
        """
        tables = [dictionary._export_table() for dictionary in dictionaries]
        keys, all_ids = Vocabulary.from_text(
            "\n".join(key for table in tables for key in table.keys).encode()
        )
        statuses = np.zeros(len(keys), np.uint8)
        log_frequencies = np.full(len(keys), -np.inf, np.float32)
        table_ids = np.split(all_ids, np.cumsum([len(table.keys) for table in tables])[:-1])
        has_frequencies = any(dictionary.has_frequencies for dictionary in dictionaries)
        for dictionary, table, ids in zip(dictionaries, tables, table_ids, strict=True):
            is_offensive = (statuses[ids] == OFFENSIVE_WORD) | (table.statuses == OFFENSIVE_WORD)
            statuses[ids] = np.maximum(statuses[ids], table.statuses)
            statuses[ids[is_offensive]] = OFFENSIVE_WORD
            values = table.log_frequencies
            if has_frequencies and not dictionary.has_frequencies:
                frequency = min(UNCOUNTED_PROBABILITY / max(len(ids), 1), MAX_UNCOUNTED_FREQUENCY)
                values = np.full_like(values, math.log(frequency))
            log_frequencies[ids] = np.maximum(log_frequencies[ids], values)
        merged_table = WordTable(
            keys.serialize_words().decode().split("\n")[FIRST_WORD : len(keys)],
            statuses[FIRST_WORD:],
            log_frequencies[FIRST_WORD:],
            cls._merge_spellings(dictionaries),
        )
        checkers = [checker for dictionary in dictionaries for checker in dictionary._checkers]
        terms = [term for dictionary in dictionaries for term in dictionary.terms]
        return cls(merged_table, checkers, terms)

    @staticmethod
    def _merge_spellings(dictionaries: Sequence["Dictionary"]) -> dict[str, str]:
        spellings: dict[str, str] = {}
        for dictionary in reversed(dictionaries):
            spellings |= dictionary._spellings
        for dictionary in dictionaries:
            keys = [key for key in spellings if key not in dictionary._spellings]
            statuses = dictionary._find_statuses(keys)
            for index in np.flatnonzero(statuses != NON_WORD).tolist():
                del spellings[keys[index]]
        return spellings
