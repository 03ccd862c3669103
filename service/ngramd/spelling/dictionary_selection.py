"""Choosing the dictionary of a model: the user's files and, for English, the built-in one."""

import math
import os
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ngramd.common.caching import BoundedCache
from ngramd.models.base import LanguageModel
from ngramd.schema.validation import validate_path, validate_value
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.dictionary_files import (
    DICTIONARY_WORD,
    load_dictionary,
    load_english_dictionary,
)
from ngramd.spelling.word_trie import normalize_word

SAMPLE_TOKEN_COUNT = 1_000
# By length. Short words of other languages (`la`, `est`) are also rare English words or acronyms.
MIN_SHORT_WORD_FREQUENCIES = {2: 2e-4, 3: 5e-6}
UNION_CACHE_BYTES = 1 << 30
# A model is English if this share of its frequent words is; less suffices with function words.
MIN_ENGLISH_SHARE, MIN_JARGON_ENGLISH_SHARE, MIN_FUNCTION_WORD_SHARE = 0.65, 0.3, 0.05
FUNCTION_WORDS = frozenset(["the", "and", "with", "that", "this", "from", "you", "have", "not"])

_IS_ENGLISH: WeakKeyDictionary[LanguageModel, bool] = WeakKeyDictionary()
# An entry also keeps its key's dictionaries allocated.
_UNIONS = BoundedCache[tuple[Dictionary, ...], Dictionary](
    UNION_CACHE_BYTES, lambda parts, union: sum(x.byte_count for x in (*parts, union))
)


def resolve_dictionaries(value: object) -> tuple[Dictionary, ...]:
    """Return the dictionaries of `value`: None, or one or more paths or loaded dictionaries."""
    if value is None:
        return ()
    if isinstance(value, str | os.PathLike | Dictionary):
        value = [value]
    return tuple(
        item
        if isinstance(item, Dictionary)
        else load_dictionary(Path(validate_path(item, "dictionaries")))
        for item in validate_value(value, list[Any], "dictionaries")
    )


def select_dictionary(
    model: LanguageModel, dictionaries: tuple[Dictionary, ...] = ()
) -> Dictionary | None:
    """Return the union of `dictionaries` and, if `model` is English, the built-in dictionary."""
    english = load_english_dictionary() if is_english_model(model) else None
    if english:
        dictionaries = (*dictionaries, english)
    if len(dictionaries) > 1:
        return _merge_dictionaries(dictionaries, english)
    return dictionaries[0] if dictionaries else None


def _merge_dictionaries(
    dictionaries: tuple[Dictionary, ...], english: Dictionary | None
) -> Dictionary:
    """Return the union of `dictionaries`, whose last is `english` unless that is None."""
    if (union := _UNIONS.get(dictionaries)) is None:
        supplements = [x.build_supplement(english) for x in dictionaries[:-1]] if english else []
        union = Dictionary.merge([*dictionaries, *supplements])
        _UNIONS.set(dictionaries, union)
    return union


def is_english_model(model: LanguageModel) -> bool:
    """Return whether the most probable words of `model` are English, in any letter case."""
    if (is_english := _IS_ENGLISH.get(model)) is None:
        top = model.predict_top_k(model.get_start_state(False), SAMPLE_TOKEN_COUNT)
        tokens = model.vocabulary.get_words(top.ids.tolist())
        is_english = _IS_ENGLISH[model] = is_english_sample(tokens, np.exp(top.log_probs).tolist())
    return is_english


def is_english_sample(tokens: list[str], probabilities: list[float]) -> bool:
    """Return whether a language whose frequent `tokens` have `probabilities` is English."""
    keys, weights = [], []
    for token, probability in zip(tokens, probabilities, strict=True):
        is_single_letter = len(token) == 1 and token.isascii()
        if not is_single_letter and DICTIONARY_WORD.fullmatch(token):
            keys.append(normalize_word(token))
            weights.append(probability)
    total = sum(weights)
    if not total:
        return False
    english_share = name_share = function_share = 0.0
    entries = load_english_dictionary().find_entries(keys)
    for key, weight, entry in zip(keys, weights, entries, strict=True):
        min_frequency = MIN_SHORT_WORD_FREQUENCIES.get(len(key), 0)
        if not entry.is_word or math.exp(entry.log_frequency) < min_frequency:
            continue
        if entry.spelling == key:
            english_share += weight / total
        else:  # a name or an acronym can be in any language
            name_share += weight / total
        if key in FUNCTION_WORDS:
            function_share += weight / total
    if function_share >= MIN_FUNCTION_WORD_SHARE:
        return english_share + name_share >= MIN_JARGON_ENGLISH_SHARE
    return english_share > MIN_ENGLISH_SHARE * (1 - name_share)
