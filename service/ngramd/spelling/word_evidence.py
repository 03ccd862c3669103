"""What the lexicon and the dictionary say of typed words, as WORD_FEATURES."""

import math
from collections.abc import Sequence

import numpy as np

from ngramd.common.arrays import Array
from ngramd.jit import kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.spelling.cloze import CLASS_COUNT
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.error_model import BOUNDARY
from ngramd.spelling.features import WORD_FEATURES
from ngramd.spelling.lexicon import (
    MODEL_WEIGHT,
    UNKNOWN_RARITY,
    UNLISTED_RARITY,
    Lexicon,
    compute_spelling_cost,
)
from ngramd.spelling.segmentation import find_parts
from ngramd.spelling.word_index import WordIndex
from ngramd.spelling.word_trie import PackedTexts, find_entry, get_text, pack_texts
from ngramd.vocabulary.prefix_trie import NO_WORD
from ngramd.vocabulary.vocabulary import UNK

MAX_LENGTH, MAX_AFFIX_LENGTH, MIN_STEM_LENGTH = 14, 5, 3
MIN_NOUN_SHARE = 0.2  # of the running words, if a language capitalizes more than its names


def describe_words(index: WordIndex, dictionary: Dictionary | None, keys: Sequence[str]) -> Array:
    """Return the WORD_FEATURES of the normalized `keys`. Two words have those of the rarer."""
    if BOUNDARY not in "".join(keys):
        return _describe_single_words(index, dictionary, keys)
    first_words, last_words = _describe_single_words(
        index, dictionary, [key.split(BOUNDARY)[side] for side in (0, -1) for key in keys]
    ).reshape(2, -1)
    is_last_rarer = last_words["typed_rarity"] > first_words["typed_rarity"]
    first_words[is_last_rarer] = last_words[is_last_rarer]
    words: Array = first_words
    return words


def _describe_single_words(
    index: WordIndex, dictionary: Dictionary | None, keys: Sequence[str]
) -> Array:
    language = index.language
    words = _describe_words(
        index.lexicon,
        pack_texts(keys),
        language.has_dictionary,
        language.has_frequencies,
        index.cloze_model is not None,
        language.capitalized_share > MIN_NOUN_SHARE,
        math.log(len(index.vocabulary)),
    )
    if dictionary is not None:
        # The lexicon lacks the dictionary's compounds, and the frequencies of non-words.
        indices = [i for i, is_word in enumerate(words["typed_is_word"].tolist()) if not is_word]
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
                rarity = min(word["typed_rarity"], UNLISTED_RARITY)
                word["typed_rarity"] = word["typed_general_rarity"] = rarity
    return words


@kernel
def _describe_words(
    lexicon: Lexicon,
    keys: PackedTexts,
    has_dictionary: bool,
    has_frequencies: bool,
    has_cloze_model: bool,
    capitalizes_nouns: bool,
    log_vocabulary_size: float,
) -> Array:
    words = np.zeros(len(keys.offsets) - 1, WORD_FEATURES)
    for index in range(len(words)):
        word, key = words[index], get_text(keys, index)
        word.has_dictionary = has_dictionary
        word.has_frequencies = has_frequencies
        word.has_cloze_model = has_cloze_model
        word.capitalizes_nouns = capitalizes_nouns
        word.log_vocabulary_size = log_vocabulary_size
        word.length = min(len(key), MAX_LENGTH)
        word.typed_rarity = word.typed_model_rarity = word.typed_general_rarity = UNKNOWN_RARITY
        entry_index = find_entry(lexicon.trie, key, ZERO, len(key))
        if entry_index != NO_WORD:
            entry = lexicon.entries[entry_index]
            word.typed_is_word = entry.is_word
            word.typed_in_model = entry.token_id != UNK
            word.typed_in_cloze_model = entry.cloze_id >= CLASS_COUNT
            word.typed_rarity = entry.rarity
            word.typed_model_rarity = entry.model_rarity
            word.typed_general_rarity = entry.general_rarity
        if word.typed_is_word:
            continue
        word.spelling_cost = compute_spelling_cost(lexicon, key) / (len(key) + 1)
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
