"""The readings of typed words: each word itself, and its candidate corrections."""

import heapq
import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import int64
from ngramd.spelling.cloze import CLASS_COUNT
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.edit_features import fill_edit_features
from ngramd.spelling.edit_search import UNIGRAM_WEIGHT, get_rule_trie, search_edits
from ngramd.spelling.error_model import BOUNDARY, BOUNDARY_SYMBOL, ErrorModel
from ngramd.spelling.features import READING_FEATURES
from ngramd.spelling.lexicon import UNKNOWN_RARITY, UNLISTED_RARITY, Lexicon, compute_spelling_cost
from ngramd.spelling.segmentation import MAX_SPLITS, find_parts, list_splits
from ngramd.spelling.word_trie import (
    MAX_WORD_LENGTH,
    PackedTexts,
    find_entries,
    find_entry,
    get_text,
    pack_texts,
)
from ngramd.vocabulary.prefix_trie import NO_WORD, PrefixTrie, build_prefix_trie, to_code_points
from ngramd.vocabulary.vocabulary import UNK

MAX_EDITED_WORDS, MAX_SINGLE_EDIT_WORDS = 12, 4  # of each search for one typed word
MAX_FOUND_WORDS = MAX_EDITED_WORDS + MAX_SINGLE_EDIT_WORDS
MAX_LISTED_PAIRS = 50  # of one typed word, since each of its occurrences has a row for each pair
MAX_EDIT_COST, MAX_RARE_WORD_EDIT_COST, MAX_WORD_EDIT_COST = 20.0, 9.5, 7.5
RARE_WORD_RARITY = 12.0
# The bound on a candidate's priority: for a word, above its own; for a non-word, by its length.
PRIORITY_MARGIN, MIN_PRIORITY_BOUND, PRIORITY_PER_LETTER, MAX_PRIORITY_BOUND = 6.0, 16.0, 0.9, 27.0
WORD_ERROR_COST = 3.0  # edit costs are conditional on a word being wrong, which costs this much
SPACE_EDIT_COST = 6.0  # of a missing space, and of an extra one
MIN_UNLISTED_LENGTH = 6
NO_COST = math.inf

READING = np.dtype(
    [
        ("start", np.int64),  # in `code_points`, and of its words in `entries`
        ("length", np.int64),
        ("word_count", np.int64),
        ("edit_cost", np.float64),
        ("pair_cost", np.float64),
        ("is_allowed", np.bool_),  # it may replace its word, in some position
        ("is_trained_pair", np.bool_),  # the error model has the typed word only as an error
    ],
    align=True,
)


class GivenReadings(NamedTuple):
    """The readings that no search finds: those of word i are `offsets[i]` to `offsets[i + 1]`."""

    texts: PackedTexts
    offsets: Int64Array
    edit_costs: Float32Array
    pair_costs: Float32Array


class Readings(NamedTuple):
    """The readings of word i are `offsets[i]` to `offsets[i + 1]`. The first is the word itself."""

    offsets: Int64Array
    records: Array  # of READING
    features: Array  # of READING_FEATURES
    code_points: Int32Array
    entries: Int32Array  # in the lexicon, or NO_WORD

    def get_text(self, reading: int) -> str:
        """Return the normalized text of `reading`."""
        start, length, *_ = self.records.item(reading)
        return self.code_points[start : start + length].tobytes().decode("utf-32-le")


def list_readings(
    lexicon: Lexicon,
    dictionary: Dictionary | None,
    error_model: ErrorModel,
    keys: Sequence[str],
    words: Array,
) -> Readings:
    """Return the readings of the normalized `keys`, whose WORD_FEATURES are `words`.

    A key with a space is two typed words, and its only candidate is the word that they form.
    """
    rules, word_pairs = get_rule_trie(error_model), error_model.word_pairs
    texts: list[str] = []
    edit_costs: list[float] = []
    pair_costs: list[float] = []
    offsets = [0]
    for key, is_word in zip(keys, words["typed_is_word"].tolist(), strict=True):
        if pairs := word_pairs.get(key):
            if len(pairs) > MAX_LISTED_PAIRS:
                pairs = dict(heapq.nsmallest(MAX_LISTED_PAIRS, pairs.items(), key=itemgetter(1)))
            texts += pairs
            pair_costs += pairs.values()
            edit_costs += [NO_COST] * len(pairs)
        edited = {}
        if BOUNDARY in key:
            edited = {key.replace(BOUNDARY, ""): SPACE_EDIT_COST}
        elif not is_word and dictionary is not None and len(key) >= MIN_UNLISTED_LENGTH:
            edited = _find_unlisted_words(lexicon, dictionary, rules, key)
        if edited:
            texts += edited
            edit_costs += edited.values()
            pair_costs += [NO_COST] * len(edited)
        offsets.append(len(texts))
    given = GivenReadings(
        pack_texts(texts),
        np.array(offsets),
        np.array(edit_costs, np.float32),
        np.array(pair_costs, np.float32),
    )
    return Readings(*_list_readings(lexicon, rules, pack_texts(keys), words, given))


def _find_unlisted_words(
    lexicon: Lexicon, dictionary: Dictionary, rules: PrefixTrie, key: str
) -> dict[str, float]:
    """Return the edit costs of the compounds and other forms near `key` that `lexicon` lacks."""
    if not (neighbors := dictionary.list_unlisted_neighbors(key)):
        return {}
    entries = find_entries(lexicon.trie, neighbors).tolist()
    neighbors = [x for x, entry in zip(neighbors, entries, strict=True) if entry == NO_WORD]
    trie = build_prefix_trie([BOUNDARY + x + BOUNDARY for x in neighbors], np.zeros(len(neighbors)))
    typed = to_code_points(BOUNDARY + key + BOUNDARY)
    nodes, costs = search_edits(
        trie, rules, typed, MAX_EDIT_COST, MAX_EDIT_COST, MAX_EDITED_WORDS, False
    )
    texts = [neighbors[index] for index in trie.word_indices[nodes].tolist()]
    return dict(zip(texts, costs.tolist(), strict=True))


@kernel
def _list_readings(
    lexicon: Lexicon, rules: PrefixTrie, keys: PackedTexts, words: Array, given: GivenReadings
) -> tuple[Int64Array, Array, Array, Int32Array, Int32Array]:
    """Return the fields of Readings."""
    max_count = len(words) * (1 + MAX_FOUND_WORDS + MAX_SPLITS) + len(given.edit_costs)
    capacity = len(keys.code_points) * (1 + 2 * MAX_SPLITS) + len(given.texts.code_points)
    capacity += len(words) * MAX_FOUND_WORDS * 2 * MAX_WORD_LENGTH
    readings = Readings(
        np.zeros(len(words) + 1, np.int64),
        np.zeros(max_count, READING),
        np.zeros(max_count, READING_FEATURES),
        np.empty(capacity, np.int32),
        np.empty(capacity, np.int32),
    )
    for index in range(len(words)):
        key, word = get_text(keys, index), words[index]
        readings.offsets[index + 1] = readings.offsets[index]
        _add_reading(readings, index, key.copy(), 0.0, NO_COST)
        for row in range(given.offsets[index], given.offsets[index + 1]):
            text = get_text(given.texts, row).copy()
            if len(text) <= 2 * MAX_WORD_LENGTH:
                edit_cost, pair_cost = float(given.edit_costs[row]), float(given.pair_costs[row])
                if edit_cost < NO_COST or _has_entries(lexicon, text):
                    _add_reading(readings, index, text, edit_cost, pair_cost)
        has_given_readings = given.offsets[index] < given.offsets[index + 1]
        if BOUNDARY_SYMBOL not in key and (_has_evidence(word) or has_given_readings):
            if len(key) <= MAX_WORD_LENGTH:
                bounded_key = keys.code_points[keys.offsets[index] - 1 : keys.offsets[index + 1]]
                _add_edited_words(lexicon, rules, readings, index, bounded_key, word)
            if not word.typed_is_word or (
                word.typed_rarity > RARE_WORD_RARITY and not word.has_dictionary
            ):
                _add_splits(lexicon, readings, index, key)
        _describe_readings(lexicon, readings, index, word)
    count = readings.offsets[-1]
    records, features = readings.records[:count], readings.features[:count]
    length = records[-1].start + records[-1].length if count else 0
    code_points, entries = readings.code_points[:length], readings.entries[:length]
    return readings.offsets, records, features, code_points, entries


@inline
def _has_evidence(word: Any) -> bool:
    """Return whether more than the error model can show that `word`, of WORD_FEATURES, is wrong.

    No model has evidence against a listed word that it lacks. A compound may be an accident.
    """
    is_listed = word.typed_is_word and word.typed_rarity != UNLISTED_RARITY
    return bool(word.typed_in_model or word.typed_in_cloze_model or not is_listed)


@internal_kernel
def _has_entries(lexicon: Lexicon, text: Int32Array) -> bool:
    """Return whether `lexicon` has each word of `text`."""
    start = int64(0)
    for end in range(len(text) + 1):
        if end == len(text) or text[end] == BOUNDARY_SYMBOL:
            if find_entry(lexicon.trie, text, start, end) == NO_WORD:
                return False
            start = end + 1
    return True


@internal_kernel
def _add_reading(
    readings: Readings, word_index: int, text: Int32Array, edit_cost: float, pair_cost: float
) -> None:
    """Append `text` to the readings of the last word or, if it has that one, lower its costs."""
    count = readings.offsets[word_index + 1]
    for index in range(readings.offsets[word_index], count):
        record = readings.records[index]
        is_equal = record.length == len(text)
        for offset in range(len(text) if is_equal else 0):
            is_equal &= readings.code_points[record.start + offset] == text[offset]
        if is_equal:
            record.edit_cost = min(record.edit_cost, edit_cost)
            record.pair_cost = min(record.pair_cost, pair_cost)
            return
    record, previous = readings.records[count], readings.records[max(count - 1, 0)]
    record.start = previous.start + previous.length if count else 0
    record.length = len(text)
    record.edit_cost = edit_cost
    record.pair_cost = pair_cost
    for offset in range(len(text)):
        readings.code_points[record.start + offset] = text[offset]
    readings.offsets[word_index + 1] += 1


@kernel
def _add_edited_words(
    lexicon: Lexicon,
    rules: PrefixTrie,
    readings: Readings,
    word_index: int,
    bounded_key: Int32Array,
    word: Any,
) -> None:
    """Add the words of `lexicon` near `bounded_key`, whose WORD_FEATURES are `word`."""
    max_cost = MAX_EDIT_COST
    max_priority = min(MIN_PRIORITY_BOUND + PRIORITY_PER_LETTER * word.length, MAX_PRIORITY_BOUND)
    is_word = word.typed_is_word > 0
    if is_word:
        is_rare = word.typed_rarity > RARE_WORD_RARITY
        max_cost = MAX_RARE_WORD_EDIT_COST if is_rare else MAX_WORD_EDIT_COST
        max_priority = UNIGRAM_WEIGHT * word.typed_rarity + PRIORITY_MARGIN
    text = np.empty(2 * MAX_WORD_LENGTH, np.int32)
    # Chains of cheap edits can fill the beam, so the words that are one edit away are added apart.
    for search in range(1 if is_word else 2):
        is_single_edit = search == 0
        max_count = MAX_EDITED_WORDS if is_word or not is_single_edit else MAX_SINGLE_EDIT_WORDS
        nodes, costs = search_edits(
            lexicon.trie, rules, bounded_key, max_cost, max_priority, max_count, is_single_edit
        )
        for index in range(len(nodes)):
            start, node = len(text), lexicon.parents[nodes[index]]
            while lexicon.trie.symbols[node] != BOUNDARY_SYMBOL and start:
                start -= 1
                text[start] = lexicon.trie.symbols[node]
                node = lexicon.parents[node]
            _add_reading(readings, word_index, text[start:], float(costs[index]), NO_COST)


@kernel
def _add_splits(lexicon: Lexicon, readings: Readings, word_index: int, key: Int32Array) -> None:
    """Add the best segmentations of `key` into several words."""
    text = np.empty(2 * len(key), np.int32)
    for has_space in list_splits(find_parts(lexicon, key)):
        length = 0
        for index in range(len(key)):
            text[length] = BOUNDARY_SYMBOL
            length += has_space[index]
            text[length] = key[index]
            length += 1
        edit_cost = SPACE_EDIT_COST * (1 + math.log(length - len(key)))  # omissions come together
        _add_reading(readings, word_index, text[:length], edit_cost, NO_COST)


@kernel
def _describe_readings(lexicon: Lexicon, readings: Readings, word_index: int, word: Any) -> None:
    """Set the entries and the features of the readings of `word`, which is at `word_index`."""
    first, end = readings.offsets[word_index], readings.offsets[word_index + 1]
    typed_record = readings.records[first]
    typed = readings.code_points[typed_record.start : typed_record.start + typed_record.length]
    typed_spelling_cost = word.spelling_cost * (len(typed) + 1)
    _look_up_words(lexicon, readings, first, first)
    if typed_record.word_count == 1:
        is_unknown = word.typed_rarity >= UNKNOWN_RARITY
        rarity = max(word.typed_rarity, typed_spelling_cost if is_unknown else 0)
        readings.features[first].total_rarity = rarity
    for index in range(first + 1, end):
        record, features = readings.records[index], readings.features[index]
        _look_up_words(lexicon, readings, index, first)
        text = readings.code_points[record.start : record.start + record.length]
        fill_edit_features(features, typed, text)
        probability = math.exp(-record.edit_cost - WORD_ERROR_COST)
        features.channel_cost = -math.log(probability + math.exp(-record.pair_cost))
        features.edit_cost = min(record.edit_cost, MAX_EDIT_COST)
        features.is_listed_pair = record.pair_cost < NO_COST
        if not word.typed_is_word and not features.added_spaces:
            features.spelling_cost_gain = typed_spelling_cost - compute_spelling_cost(lexicon, text)
        record.is_allowed = _has_evidence(word) or record.pair_cost < NO_COST
    _compare_replacements(readings.features[first + 1 : end])


@internal_kernel
def _compare_replacements(replacements: Array) -> None:
    """Set the features that relate each of the `replacements` of one word to the others."""
    for features in replacements:
        rival_count = 0
        for other in replacements:
            gap = compute_priority(features) - compute_priority(other)
            features.priority_gap = max(features.priority_gap, gap)
            distance_gap = features.edit_distance - other.edit_distance
            features.distance_gap = max(features.distance_gap, distance_gap)
            rival_count += distance_gap >= 0
        features.log_rival_count = math.log(rival_count)


@internal_kernel
def compute_priority(features: Any) -> float:
    """Return the cost, without context, of the reading whose READING_FEATURES are `features`."""
    return float(features.channel_cost + UNIGRAM_WEIGHT * features.total_rarity)


@internal_kernel
def _look_up_words(lexicon: Lexicon, readings: Readings, index: int, typed_index: int) -> None:
    """Set the entries of the reading `index`, and the features that `lexicon` has for its words."""
    record, features = readings.records[index], readings.features[index]
    record.word_count = 0
    start, text_end = record.start, record.start + record.length
    for end in range(record.start, text_end + 1):
        if end < text_end and readings.code_points[end] != BOUNDARY_SYMBOL:
            continue
        entry_index = find_entry(lexicon.trie, readings.code_points, start, end)
        readings.entries[record.start + record.word_count] = entry_index
        record.word_count += 1
        start = end + 1
        if entry_index == NO_WORD:
            features.is_word = index != typed_index
            features.in_model = features.in_cloze_model = 0
            features.rarity = features.general_rarity = UNLISTED_RARITY
            features.model_rarity = UNKNOWN_RARITY
            features.total_rarity += UNLISTED_RARITY
            continue
        entry = lexicon.entries[entry_index]
        features.total_rarity += entry.rarity
        if entry.rarity > features.rarity:
            features.is_word = entry.is_word
            features.has_capitals = entry.has_capitals
            features.in_model = entry.token_id != UNK
            features.in_cloze_model = entry.cloze_id >= CLASS_COUNT
            features.rarity = entry.rarity
            features.model_rarity = entry.model_rarity
            features.general_rarity = entry.general_rarity
