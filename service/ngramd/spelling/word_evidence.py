"""What the lexicon and the dictionary say of typed words, as WORD_FEATURES."""

import math
from collections.abc import Sequence

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.features import WORD_FEATURES
from ngramd.spelling.lexicon import (
    MODEL_WEIGHT,
    UNCOUNTED_RARITY,
    UNKNOWN_RARITY,
    Lexicon,
    to_character_byte,
)
from ngramd.spelling.segmentation import find_parts
from ngramd.spelling.word_index import WordIndex
from ngramd.spelling.word_trie import PackedTexts, find_entries, get_text, pack_texts
from ngramd.vocabulary.character_model import START_STATE, WORD_BOUNDARY, advance_spelling
from ngramd.vocabulary.prefix_trie import NO_WORD
from ngramd.vocabulary.vocabulary import UNK

MAX_LENGTH, MAX_AFFIX_LENGTH, MIN_STEM_LENGTH = 14, 5, 3
MIN_NOUN_SHARE = 0.2  # of the running words, if a language capitalizes more than its names

_to_character_byte = inline(to_character_byte)


def describe_words(index: WordIndex, dictionary: Dictionary | None, keys: Sequence[str]) -> Array:
    """Return the WORD_FEATURES of each of the normalized words `keys`."""
    language = index.language
    entries = find_entries(index.lexicon.trie, keys)
    words = _describe_words(index.lexicon, pack_texts(keys), entries)
    words["has_dictionary"] = language.has_dictionary
    words["has_frequencies"] = language.has_frequencies
    words["log_vocabulary_size"] = math.log(len(index.vocabulary))
    words["capitalizes_nouns"] = language.capitalized_share > MIN_NOUN_SHARE
    if dictionary is not None:
        # The lexicon lacks the dictionary's compounds, and the frequencies of non-words.
        indices = np.flatnonzero(words["typed_is_word"] == 0).tolist()
        unlisted = dictionary.find_entries([keys[i] for i in indices]) if indices else []
        for word_index, entry in zip(indices, unlisted, strict=True):
            word = words[word_index]
            if entry.is_word:
                word["typed_is_word"] = 1
            if language.has_frequencies:
                general_rarity = min(-entry.log_frequency, UNKNOWN_RARITY)
                word["typed_general_rarity"] = general_rarity
                rarity = general_rarity - math.log(1 - MODEL_WEIGHT)
                word["typed_rarity"] = min(word["typed_rarity"], rarity)
            elif entry.is_word:
                rarity = min(word["typed_rarity"], UNCOUNTED_RARITY)
                word["typed_rarity"] = word["typed_general_rarity"] = rarity
    return words


@kernel
def _describe_words(lexicon: Lexicon, keys: PackedTexts, entries: Int32Array) -> Array:
    words = np.zeros(len(entries), WORD_FEATURES)
    for index in range(len(entries)):
        word, key = words[index], get_text(keys, index)
        word.length = min(len(key), MAX_LENGTH)
        word.typed_rarity = word.typed_model_rarity = word.typed_general_rarity = UNKNOWN_RARITY
        if entries[index] != NO_WORD:
            entry = lexicon.entries[entries[index]]
            word.typed_is_word = entry.is_word
            word.typed_in_model = entry.token_id != UNK
            word.typed_rarity = entry.rarity
            word.typed_model_rarity = entry.model_rarity
            word.typed_general_rarity = entry.general_rarity
        if word.typed_is_word:
            continue
        word.spelling_cost = _compute_spelling_cost(lexicon.character_model, key) / (len(key) + 1)
        word.suffix_length = word.prefix_length = MAX_AFFIX_LENGTH
        parts = find_parts(lexicon, key)
        for split in range(1, len(key)):
            has_head = split >= MIN_STEM_LENGTH and parts[0, split] < np.inf
            has_tail = len(key) - split >= MIN_STEM_LENGTH and parts[split, len(key)] < np.inf
            if has_head:
                word.suffix_length = min(word.suffix_length, len(key) - split)
            if has_tail:
                word.prefix_length = min(word.prefix_length, split)
            if has_head and has_tail:
                word.is_compound = 1
    return words


@internal_kernel
def _compute_spelling_cost(character_model: Int64Array, key: Int32Array) -> float:
    state, total_cost = ZERO + START_STATE, 0.0
    for index in range(len(key) + 1):
        byte = _to_character_byte(int64(key[index])) if index < len(key) else WORD_BOUNDARY
        cost, state = advance_spelling(character_model, state, byte)
        total_cost += cost
    return total_cost
