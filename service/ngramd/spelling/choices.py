"""The choices in a window of text: for each word, the readings that compete, and their features."""

import itertools
from collections.abc import Set
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int64Array
from ngramd.jit import internal_kernel, kernel
from ngramd.models.base import LanguageModel
from ngramd.spelling.candidates import Readings, list_readings
from ngramd.spelling.context import compute_context_features, count_neighbors
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.error_model import BOUNDARY, ErrorModel, strip_accents
from ngramd.spelling.features import FEATURE_COUNT
from ngramd.spelling.letter_case import CAPITALIZED, MIXED_CASE, UPPERCASE, classify_case
from ngramd.spelling.reading_cache import ReadingCache
from ngramd.spelling.slots import SLOT, Window
from ngramd.spelling.text_arrays import ROW, Text, has_non_word
from ngramd.spelling.word_evidence import describe_words
from ngramd.spelling.word_index import WordIndex
from ngramd.spelling.word_trie import find_entries
from ngramd.vocabulary.prefix_trie import NO_WORD

NO_ROW = -1
MAX_ACRONYM_LENGTH = 5
MAX_TERM_RARITY = 11.0  # of a word that the dictionary lacks, but that is no suggestion
MIN_ACCENTED_SHARE = 0.02  # of the running words, in a language whose writers mistype accents


class Choices(NamedTuple):
    """The readings of a window. Only words that have a replacement have rows."""

    text: Text
    rows: Array  # of ROW
    group_starts: Int64Array  # the typed rows
    features: Float32Array  # [rows, FEATURE_NAMES]


class ChoiceBuilder(NamedTuple):
    """The sources of readings and of their features."""

    model: LanguageModel
    word_index: WordIndex
    dictionary: Dictionary | None
    error_model: ErrorModel
    reading_cache: ReadingCache  # of `word_index` and `error_model`
    keep_words: Set[str]  # normalized

    def _is_kept(self, key: str) -> bool:
        """Return whether `key`, or the word whose possessive it is, is in `keep_words`."""
        return key in self.keep_words or key.removesuffix("'s") in self.keep_words

    def build_choices(self, window: Window, source: str) -> Choices:
        """Return the choices of `window`, whose slots are parts of the text `source`."""
        slots = np.frombuffer(b"".join([slot.record for slot in window.slots]), SLOT)
        keys = [slot.key for slot in window.slots]
        # Two words that may be one are a further typed word.
        all_keys = keys + self._list_merged_keys(window, source, keys)
        table = self.reading_cache.get_table(all_keys, self._build_readings)
        slot_words, merged_words = np.array([table.indices[key] for key in all_keys]).reshape(2, -1)
        is_kept = np.zeros(len(keys), np.bool_)
        if self.keep_words:
            is_kept[:] = list(map(self._is_kept, keys))
        text = Text(slots, is_kept, slot_words, merged_words, table.words, table.readings)

        rows, group_starts = _list_rows(text, window.context_count)
        context_features = compute_context_features(
            self.model, self.word_index, text, rows, group_starts
        )
        features = _join_features(
            rows,
            _to_matrix(text.words),
            _to_matrix(text.readings.features),
            _to_matrix(context_features),
        )
        return Choices(text, rows, group_starts, features)

    def _build_readings(self, keys: list[str]) -> tuple[Array, Readings]:
        """Return the WORD_FEATURES and the readings of `keys`."""
        index, dictionary, error_model = self.word_index, self.dictionary, self.error_model
        words = describe_words(index, dictionary, keys)
        readings = list_readings(index.lexicon, dictionary, error_model, keys, words)
        records = readings.records
        if error_model.weights.get("trained_pair"):
            is_error = np.array([key not in error_model.intended_words for key in keys], bool)
            is_error = is_error.repeat(np.diff(readings.offsets))
            records["is_trained_pair"] = is_error & (readings.features["is_listed_pair"] > 0)
        for word_index, key in enumerate(keys):
            if dictionary is not None and key in dictionary.terms:
                key_records = records[slice(*readings.offsets[word_index : word_index + 2])]
                key_records["is_allowed"] = key_records["is_trained_pair"]
            elif not key.isascii() and (plain_key := strip_accents(key)) != key:
                for reading in range(*readings.offsets[word_index : word_index + 2]):
                    if self._drops_accents(readings.get_text(reading), plain_key):
                        records["is_allowed"][reading] = records["is_trained_pair"][reading]
        return words, readings

    def _list_merged_keys(self, window: Window, source: str, keys: list[str]) -> list[str]:
        """Return by slot its key with the next one, or no text unless they form a known word."""
        joined = [a + b if a and b else "" for a, b in itertools.pairwise(keys)]
        merged_keys = [""] * len(keys)
        for slot, entry in enumerate(find_entries(self.word_index.lexicon.trie, joined).tolist()):
            if entry != NO_WORD and slot >= window.context_count:
                start, end = window.get_span(slot, slot + 1)
                first, _, second = source[start:end].partition(" ")
                is_adjacent = len(first) == window.slots[slot].length
                is_adjacent &= len(second) == window.slots[slot + 1].length
                if is_adjacent and classify_case(first + second) != MIXED_CASE:
                    merged_keys[slot] = keys[slot] + BOUNDARY + keys[slot + 1]
        return merged_keys

    def _drops_accents(self, text: str, plain_key: str) -> bool:
        """Return whether `text` drops deliberate accents. `plain_key` is the word without them."""
        if self.word_index.language.accented_share >= MIN_ACCENTED_SHARE:
            return text == plain_key
        return strip_accents(text) == text


def _to_matrix(records: Array) -> Float32Array:
    """Return `records`, whose fields are all float32, with one column for each field."""
    return records.view(np.float32).reshape(len(records), records.itemsize // 4)


@kernel
def _join_features(
    rows: Array, words: Float32Array, readings: Float32Array, contexts: Float32Array
) -> Float32Array:
    """Return for each of `rows` the features of its word, of its reading and of its context."""
    features = np.empty((len(rows), FEATURE_COUNT), np.float32)
    for index in range(len(rows)):
        column = 0
        for part in (words[rows[index].word], readings[rows[index].reading], contexts[index]):
            for value in part:
                features[index, column] = value
                column += 1
    return features


@kernel
def _list_rows(text: Text, first_slot: int) -> tuple[Array, Int64Array]:
    """Return the rows of the slots from `first_slot` on, and the index of each group's first."""
    offsets, capacity = text.readings.offsets, 0
    for slot in range(len(text.slots)):
        for word in (text.slot_words[slot], text.merged_words[slot]):
            capacity += offsets[word + 1] - offsets[word] if word != NO_WORD else 0
    rows, group_starts = np.empty(capacity, ROW), np.empty(capacity, np.int64)
    row_count = group_count = 0
    for slot in range(first_slot, len(text.slots)):
        for last_slot, word in ((slot, text.slot_words[slot]), (slot + 1, text.merged_words[slot])):
            if word == NO_WORD or text.is_kept[slot] or text.is_kept[last_slot]:
                continue
            typed_row = row_count
            for reading in range(offsets[word], offsets[word + 1]):
                record = text.readings.records[reading]
                fits_case = record.is_trained_pair or _fits_case(text, slot, word, reading)
                if reading == offsets[word] or (record.is_allowed and fits_case):
                    row = rows[row_count]
                    row.first_slot = slot
                    row.last_slot = last_slot
                    row.word = word
                    row.reading = reading
                    row.typed_row = typed_row
                    row_count += 1
            if row_count == typed_row + 1:
                row_count = typed_row
            else:
                group_starts[group_count] = typed_row
                group_count += 1
    return rows[:row_count], group_starts[:group_count]


@internal_kernel
def _is_identifier(text: Text, slot: int) -> bool:
    """Return whether the word at `slot` is an initial, an acronym or a name such as `tehLetter`."""
    case, length = text.slots[slot].case, text.words[text.slot_words[slot]].length
    if case == UPPERCASE:  # a longer word in capitals is emphasized
        return length <= MAX_ACRONYM_LENGTH and not count_neighbors(text, slot, slot, UPPERCASE)
    return bool(case == MIXED_CASE or (case == CAPITALIZED and length == 1))


@internal_kernel
def _fits_case(text: Text, slot: int, word: int, reading: int) -> bool:
    """Return whether `reading` may replace `word`, given the capitals that it has at `slot`."""
    features = text.readings.features[reading]
    if text.slots[slot].case == MIXED_CASE and not text.words[word].typed_is_word:
        return bool(features.has_capitals and features.edit_distance == 1)  # as "MacBok" is
    return not _is_identifier(text, slot)


@kernel
def find_unknown_slots(text: Text, rows: Array, first_slot: int) -> tuple[Int64Array, Int64Array]:
    """Return the slots from `first_slot` on that hold a non-word, and each typed row or NO_ROW."""
    typed_rows = np.full(len(text.slots), NO_ROW)
    for row in rows:
        if row.first_slot == row.last_slot:
            typed_rows[row.first_slot] = row.typed_row
    slots, count = np.empty(len(text.slots), np.int64), 0
    for slot in range(first_slot, len(text.slots)):
        word = text.slot_words[slot]
        if not has_non_word(text, slot) or text.words[word].length == 1:
            continue
        if text.words[word].typed_model_rarity > MAX_TERM_RARITY and not _is_identifier(text, slot):
            slots[count] = slot
            typed_rows[count] = typed_rows[slot]
            count += 1
    return slots[:count], typed_rows[:count]
