"""The choices in a window of text: for each word, the readings that compete, and their features."""

import itertools
from collections.abc import Set
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, BoolArray, Float32Array, Int64Array
from ngramd.jit import internal_kernel, kernel
from ngramd.models.base import LanguageModel
from ngramd.spelling.candidates import Readings, list_readings
from ngramd.spelling.context import ROW, Text, compute_context_features, count_neighbors
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.error_model import BOUNDARY, ErrorModel, strip_accents
from ngramd.spelling.letter_case import CAPITALIZED, LOWERCASE, MIXED_CASE, UPPERCASE
from ngramd.spelling.slots import SLOT, Window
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
    keys: list[str]  # by word index
    rows: Array  # of ROW
    group_starts: Int64Array  # the typed rows
    features: Float32Array  # [rows, FEATURE_NAMES]
    is_trained_pair: BoolArray  # by row: the error model has the typed word only as an error


class ChoiceBuilder(NamedTuple):
    """The sources of readings and of their features."""

    model: LanguageModel
    word_index: WordIndex
    dictionary: Dictionary | None
    error_model: ErrorModel
    keep_words: Set[str] = frozenset()  # normalized

    def is_kept(self, key: str) -> bool:
        """Return whether `key`, or the word whose possessive it is, is in `keep_words`."""
        return key in self.keep_words or key.removesuffix("'s") in self.keep_words

    def build_choices(self, window: Window, source: str) -> Choices:
        """Return the choices of `window`, whose slots are parts of the text `source`."""
        slots = np.frombuffer(b"".join([slot.record for slot in window.slots]), SLOT)
        word_indices = {"": NO_WORD}
        slot_words = [word_indices.setdefault(x.key, len(word_indices) - 1) for x in window.slots]
        keys = list(word_indices)[1:]
        words = describe_words(self.word_index, self.dictionary, keys)

        # Two words that may be one are a further typed word, with the features of the rarer.
        merged_words, feature_rows = np.full(len(slots), NO_WORD), list(range(len(keys)))
        for slot in self._find_merges(window, source, slots):
            parts = slot_words[slot : slot + 2]
            key = BOUNDARY.join(keys[part] for part in parts)
            if key not in word_indices:
                word_indices[key] = len(keys)
                keys.append(key)
                feature_rows.append(max(parts, key=words["typed_rarity"].item))
            merged_words[slot] = word_indices[key]
        words = words[feature_rows]

        readings = list_readings(
            self.word_index.lexicon, self.dictionary, self.error_model, keys, words
        )
        text = Text(slots, np.array(slot_words), merged_words, words, readings)
        is_trained_pair = self._find_trained_pairs(keys, readings)
        is_allowed = self._find_allowed_readings(keys, words, readings, is_trained_pair)
        rows, group_starts = _list_rows(text, is_allowed, is_trained_pair, window.context_count)
        parts_of_features = (
            words[rows["word"]],
            readings.features[rows["reading"]],
            compute_context_features(self.model, self.word_index, text, rows),
        )
        features = np.concatenate(list(map(_to_matrix, parts_of_features)), axis=1)
        return Choices(text, keys, rows, group_starts, features, is_trained_pair[rows["reading"]])

    def _find_merges(self, window: Window, source: str, slots: Array) -> list[int]:
        """Return the slots whose word forms a known word with that after the following space."""
        pairs = itertools.pairwise(window.slots)
        joined = [a.key + b.key if a.key and b.key else "" for a, b in pairs]
        entries = find_entries(self.word_index.lexicon.trie, joined)
        merges = []
        for slot in np.flatnonzero(entries != NO_WORD).tolist():
            first, second = window.slots[slot : slot + 2]
            start, end = window.get_span(slot, slot + 1)
            cases = slots["case"][slot : slot + 2].tolist()
            if (
                slot >= window.context_count
                and source[start + first.length : end - second.length] == " "
                and cases in ([LOWERCASE] * 2, [CAPITALIZED, LOWERCASE], [UPPERCASE] * 2)
                and not (self.is_kept(first.key) or self.is_kept(second.key))
            ):
                merges.append(slot)
        return merges

    def _find_trained_pairs(self, keys: list[str], readings: Readings) -> BoolArray:
        """Return by reading whether it is a pair that has the weight "trained_pair"."""
        is_trained_pair = np.zeros(len(readings.features), np.bool_)
        if self.error_model.weights.get("trained_pair"):
            is_error = np.array([key not in self.error_model.intended_words for key in keys], bool)
            is_trained_pair = is_error.repeat(np.diff(readings.offsets))
            is_trained_pair &= readings.features["is_listed_pair"] > 0
        return is_trained_pair

    def _find_allowed_readings(
        self, keys: list[str], words: Array, readings: Readings, is_trained_pair: BoolArray
    ) -> BoolArray:
        """Return by reading whether it may replace its word, in some position."""
        counts = readings.offsets[1:] - readings.offsets[:-1]
        # The model has no evidence against a real word that it lacks; the error model may have.
        has_evidence = (words["typed_in_model"] >= words["typed_is_word"]).repeat(counts)
        is_allowed: BoolArray = has_evidence | (readings.features["is_listed_pair"] > 0)
        if self.keep_words:
            is_allowed &= ~np.array(list(map(self.is_kept, keys)), bool).repeat(counts)
        for word_index, key in enumerate(keys):
            if not key.isascii() and (plain_key := strip_accents(key)) != key:
                for reading in range(*readings.offsets[word_index : word_index + 2]):
                    if self._drops_accents(readings.get_text(reading), plain_key):
                        is_allowed[reading] = is_trained_pair[reading]
        return is_allowed

    def _drops_accents(self, text: str, plain_key: str) -> bool:
        """Return whether `text` drops deliberate accents. `plain_key` is the word without them."""
        if self.word_index.language.accented_share >= MIN_ACCENTED_SHARE:
            return text == plain_key
        return strip_accents(text) == text


def _to_matrix(records: Array) -> Float32Array:
    """Return `records`, whose fields are all float32, with one column for each field."""
    return records.view(np.float32).reshape(len(records), records.itemsize // 4)


@kernel
def _list_rows(
    text: Text, is_allowed: BoolArray, is_trained_pair: BoolArray, first_slot: int
) -> tuple[Array, Int64Array]:
    """Return the rows of the slots from `first_slot` on, and the index of each group's first."""
    offsets, capacity = text.readings.offsets, 0
    for slot in range(first_slot, len(text.slots)):
        for word in (text.slot_words[slot], text.merged_words[slot]):
            capacity += offsets[word + 1] - offsets[word] if word != NO_WORD else 0
    rows, group_starts = np.empty(capacity, ROW), np.empty(capacity, np.int64)
    row_count = group_count = 0
    for slot in range(first_slot, len(text.slots)):
        for last_slot, word in ((slot, text.slot_words[slot]), (slot + 1, text.merged_words[slot])):
            if word == NO_WORD:
                continue
            typed_row = row_count
            for reading in range(offsets[word], offsets[word + 1]):
                fits_case = is_trained_pair[reading] or _fits_case(text, slot, word, reading)
                if reading == offsets[word] or (is_allowed[reading] and fits_case):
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
        if word == NO_WORD or text.words[word].typed_is_word or text.words[word].length == 1:
            continue
        if text.words[word].typed_model_rarity > MAX_TERM_RARITY and not _is_identifier(text, slot):
            slots[count] = slot
            typed_rows[count] = typed_rows[slot]
            count += 1
    return slots[:count], typed_rows[:count]
