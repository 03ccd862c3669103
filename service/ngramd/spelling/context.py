"""The CONTEXT_FEATURES of readings, from the language model and from the text around them.

Each reading is scored between the typed words around it. A likely typo among those is replaced by
its best reading, so that adjacent typos do not hide each other's context.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.models.base import LanguageModel
from ngramd.spelling.candidates import Readings, compute_priority
from ngramd.spelling.cloze_features import fill_cloze_features
from ngramd.spelling.features import CONTEXT_FEATURES
from ngramd.spelling.letter_case import CAPITALIZED, LOWERCASE, UPPERCASE
from ngramd.spelling.slots import (
    LINE_BREAK,
    NO_TOKEN,
    PUNCTUATION,
    SENTENCE_BOUNDARY,
)
from ngramd.spelling.text_arrays import Text, has_non_word
from ngramd.spelling.word_index import WordIndex
from ngramd.vocabulary.prefix_trie import NO_WORD
from ngramd.vocabulary.vocabulary import BOS, EOS, UNK

LEFT_TOKENS, RIGHT_TOKENS = 4, 3
MAX_ASSOCIATION, MAX_ORDER = 12.0, 4
# A non-word is a likely typo if a reading has at most this priority, and is this much less rare.
MAX_TYPO_PRIORITY, MIN_TYPO_RARITY_GAIN = 15.5, 3.0
# The rates of a short text tend to these, as if it had PRIOR_WORD_COUNT more words.
PRIOR_TYPO_RATE, PRIOR_UNKNOWN_RATE, PRIOR_WORD_COUNT = 0.01, 0.01, 30.0
MIN_RATE = 0.002
KNOWN, TYPO, UNKNOWN = range(3)  # the kinds of word that the rates count


class Sequences(NamedTuple):
    """The tokens to score: those of row i are `ids[offsets[i]:offsets[i + 1]]`."""

    ids: Int32Array
    offsets: Int64Array
    reading_starts: Int64Array  # by row: the index in `ids` of the reading's first token


def compute_context_features(
    model: LanguageModel, index: WordIndex, text: Text, rows: Array, group_starts: Int64Array
) -> Array:
    """Return the CONTEXT_FEATURES of each of `rows`, an array of ROW."""
    typo_readings = _find_typo_readings(text)
    sequences = Sequences(*_list_sequences(index.lexicon.entries, text, typo_readings, rows))
    no_context = model.get_start_state(False)[None]
    scores = model.score_sequences(no_context, sequences.ids, sequences.offsets)
    associations = scores.log_probs - index.unigram_log_probs[sequences.ids]
    features = np.zeros(len(rows), CONTEXT_FEATURES)
    _fill_model_features(features, text.readings, rows, sequences, associations, scores.orders)
    _fill_text_features(features, text, typo_readings, rows)
    if index.cloze_model is not None:
        _, embeddings, perceptron = index.cloze_model
        entries = index.lexicon.entries
        fill_cloze_features(
            features, embeddings, perceptron, entries, text, typo_readings, rows, group_starts
        )
    return features


@internal_kernel
def starts_sentence(slots: Array, slot: int) -> bool:
    """Return whether only punctuation precedes `slot` in its sentence or line."""
    previous = slot - 1
    while previous > 0 and slots[previous].kind == PUNCTUATION:
        previous -= 1
    return slots[previous].kind in (SENTENCE_BOUNDARY, LINE_BREAK)


@internal_kernel
def count_neighbors(text: Text, first_slot: int, last_slot: int, case: int) -> int:
    """Return how many of the nearest words on either side of the slots have the class `case`."""
    count = 0
    for slot, step in ((first_slot - 1, -1), (last_slot + 1, 1)):
        neighbor = slot
        while 0 <= neighbor < len(text.slots) and text.slots[neighbor].kind == PUNCTUATION:
            neighbor += step
        if 0 <= neighbor < len(text.slots) and text.slots[neighbor].case == case:
            count += case != CAPITALIZED or not starts_sentence(text.slots, neighbor)
    return count


@kernel
def _find_typo_readings(text: Text) -> Int64Array:
    """Return by slot the best reading of its word if that is a likely typo, or else NO_WORD."""
    readings = text.readings
    typo_readings = np.full(len(text.slots), NO_WORD)
    for slot in range(len(text.slots)):
        if not has_non_word(text, slot):
            continue
        word_index = text.slot_words[slot]
        max_rarity = text.words[word_index].typed_rarity - MIN_TYPO_RARITY_GAIN
        for reading in range(readings.offsets[word_index] + 1, readings.offsets[word_index + 1]):
            features = readings.features[reading]
            is_best = features.priority_gap == 0 and features.rarity <= max_rarity
            is_near = compute_priority(features) <= MAX_TYPO_PRIORITY
            if is_best and is_near and text.slots[slot].case == LOWERCASE:
                typo_readings[slot] = reading
    return typo_readings


@inline
def _get_token_id(entries: Array, readings: Readings, reading: int, part: int, case: int) -> int:
    """Return the id of the word `part` of `reading`, which was typed with the class `case`."""
    entry = readings.entries[readings.records[reading].start + part]
    if entry == NO_WORD:
        return UNK
    is_capitalized = case != LOWERCASE and part == 0
    return int(entries[entry].capitalized_id if is_capitalized else entries[entry].token_id)


@kernel
def _list_sequences(
    entries: Array, text: Text, typo_readings: Int64Array, rows: Array
) -> tuple[Int32Array, Int64Array, Int64Array]:
    """Return the fields of Sequences for `rows`. `entries` are those of the lexicon."""
    slots, readings = text.slots, text.readings
    slot_ids = np.empty(len(slots), np.int32)
    for slot in range(len(slots)):
        slot_ids[slot] = slots[slot].token_id
        if text.slot_words[slot] != NO_WORD:
            reading = typo_readings[slot]
            if reading == NO_WORD or readings.records[reading].word_count > 1:
                reading = readings.offsets[text.slot_words[slot]]
            slot_ids[slot] = _get_token_id(entries, readings, reading, 0, slots[slot].case)

    capacity = 0
    for row in rows:
        capacity += LEFT_TOKENS + readings.records[row.reading].word_count + RIGHT_TOKENS
    ids, count = np.empty(capacity, np.int32), 0
    offsets, reading_starts = np.zeros(len(rows) + 1, np.int64), np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        row = rows[index]
        start = _find_context_edge(slots, slot_ids, row.first_slot, -1, LEFT_TOKENS)
        end = _find_context_edge(slots, slot_ids, row.last_slot, 1, RIGHT_TOKENS) + 1
        for slot in range(start, end):
            if slot == row.first_slot:
                reading_starts[index] = count
                for part in range(readings.records[row.reading].word_count):
                    case = slots[slot].case
                    ids[count] = _get_token_id(entries, readings, row.reading, part, case)
                    count += 1
            elif slot != row.last_slot and slot_ids[slot] != NO_TOKEN:
                ids[count] = slot_ids[slot]
                count += 1
        offsets[index + 1] = count
    return ids[:count], offsets, reading_starts


@internal_kernel
def _find_context_edge(
    slots: Array, slot_ids: Int32Array, slot: int, step: int, token_count: int
) -> int:
    """Return the slot that is `token_count` tokens from `slot` in the direction `step`.

    The search stops early at a line break, a sentence boundary or the window's edge.
    """
    while token_count and 0 <= slot + step < len(slots) and slots[slot + step].kind != LINE_BREAK:
        slot += step
        token_count -= slot_ids[slot] != NO_TOKEN
        if slot_ids[slot] in (BOS, EOS):
            break
    return slot


@inline
def _sum_associations(associations: Float64Array, start: int, end: int) -> float:
    total = 0.0
    for index in range(start, end):
        total += max(min(associations[index], MAX_ASSOCIATION), -MAX_ASSOCIATION)
    return total


@kernel
def _fill_model_features(
    features: Array,
    readings: Readings,
    rows: Array,
    sequences: Sequences,
    associations: Float64Array,
    orders: Int32Array,
) -> None:
    """Set those `features` that follow from the `associations` and `orders` of `sequences`."""
    ids = sequences.ids
    for index in range(len(rows)):
        row, feature = rows[index], features[index]
        start, end = sequences.reading_starts[index], sequences.offsets[index + 1]
        right = start + readings.records[row.reading].word_count
        far = min(right + 1, end)
        feature.left_association = _sum_associations(associations, start, start + 1)
        feature.right_association = _sum_associations(associations, right, far)
        feature.far_association_gain = _sum_associations(associations, far, end)
        feature.log_odds = _sum_associations(associations, start, end)
        feature.log_odds -= readings.features[row.reading].total_rarity
        feature.left_order = min(orders[start], MAX_ORDER) if ids[start] != UNK else 0
        has_right_token = right < end and ids[right] != UNK
        feature.right_order = min(orders[right], MAX_ORDER) if has_right_token else 0
    for index in range(len(rows) - 1, -1, -1):  # the typed row of a group is changed last
        feature, typed = features[index], features[rows[index].typed_row]
        feature.typed_left_association = typed.left_association
        feature.typed_right_association = typed.right_association
        feature.typed_left_order = typed.left_order
        feature.typed_right_order = typed.right_order
        feature.far_association_gain -= typed.far_association_gain
        feature.log_odds -= typed.log_odds


@inline
def _get_rarity(text: Text, slot: int) -> float:
    """Return the rarity of the word at `slot`, or 0 if there is none."""
    has_word = slot < len(text.slots) and text.slot_words[slot] != NO_WORD
    return float(text.words[text.slot_words[slot]].typed_model_rarity) if has_word else 0.0


@inline
def _compute_log_rate(count: float, word_count: float, prior_rate: float) -> float:
    rate = (count + prior_rate * PRIOR_WORD_COUNT) / (word_count + PRIOR_WORD_COUNT)
    return math.log(max(rate, MIN_RATE))


@kernel
def _fill_text_features(
    features: Array, text: Text, typo_readings: Int64Array, rows: Array
) -> None:
    """Set those `features` that depend on the rest of `text`, but not on the model."""
    readings = text.readings
    counts = np.zeros(len(text.words), np.int16)
    kinds = np.zeros(len(text.words), np.uint8)
    # Distinct words are counted, since a repeated term says nothing more about its writer.
    kind_counts = np.zeros(3, np.int64)
    typed_entries = set()
    word_count = 0
    for slot in range(len(text.slots)):
        word = text.slot_words[slot]
        if word == NO_WORD:
            continue
        word_count += 1
        counts[word] += 1
        typed_entries.add(readings.entries[readings.records[readings.offsets[word]].start])
        if has_non_word(text, slot) and text.slots[slot].case == LOWERCASE and kinds[word] == KNOWN:
            kinds[word] = UNKNOWN if typo_readings[slot] == NO_WORD else TYPO
            kind_counts[kinds[word]] += 1
    for index in range(len(rows)):
        row, feature = rows[index], features[index]
        _fill_position_features(feature, text, row.first_slot, row.last_slot)
        feature.typed_is_repeated = counts[row.word] > 1
        record = readings.records[row.reading]
        entry = readings.entries[record.start]
        is_entry = record.word_count == 1 and entry != NO_WORD
        feature.replacement_occurs = is_entry and entry in typed_entries
        other_count = kind_counts[TYPO] - (kinds[row.word] == TYPO)
        feature.log_typo_rate = _compute_log_rate(other_count, word_count, PRIOR_TYPO_RATE)
        other_count = kind_counts[UNKNOWN] - (kinds[row.word] == UNKNOWN)
        feature.log_unknown_rate = _compute_log_rate(other_count, word_count, PRIOR_UNKNOWN_RATE)


@internal_kernel
def _fill_position_features(feature: Any, text: Text, first_slot: int, last_slot: int) -> None:
    slots, case = text.slots, text.slots[first_slot].case
    is_start = starts_sentence(slots, first_slot)
    next_kind = slots[last_slot + 1].kind if last_slot + 1 < len(slots) else LINE_BREAK
    feature.previous_rarity = _get_rarity(text, first_slot - 1)
    feature.next_rarity = _get_rarity(text, last_slot + 1)
    for slot in (first_slot - 1, last_slot + 1):
        if _get_rarity(text, slot):
            feature.non_word_neighbor_count += has_non_word(text, slot)
    feature.starts_sentence = is_start
    feature.precedes_punctuation = next_kind == PUNCTUATION
    feature.is_capitalized = case not in (LOWERCASE, UPPERCASE) and not is_start
    feature.is_capitalized_start = case not in (LOWERCASE, UPPERCASE) and is_start
    feature.is_uppercase = case == UPPERCASE
    feature.capitalized_neighbor_count = count_neighbors(text, first_slot, last_slot, CAPITALIZED)
