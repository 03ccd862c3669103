"""The words of a model and of its dictionary, merged into one trie of entries.

A word's rarity is minus the natural log of its probability without context.
"""

import math
from typing import NamedTuple

import numpy as np
import regex

from ngramd.common.arrays import Array, BoolArray, Float64Array, Int32Array, Int64Array, UInt8Array
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.spelling.cloze import ClozeModel, find_cloze_id
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.error_model import BOUNDARY
from ngramd.spelling.letter_case import to_key
from ngramd.spelling.word_trie import MAX_WORD_LENGTH, WORD_PATTERN
from ngramd.vocabulary.character_model import (
    START_STATE,
    WORD_BOUNDARY,
    advance_spelling,
    build_character_model,
)
from ngramd.vocabulary.prefix_trie import PrefixTrie, build_prefix_trie, to_code_points
from ngramd.vocabulary.vocabulary import FIRST_WORD, UNK, Vocabulary

UNKNOWN_RARITY = 21.0  # of a word without a frequency or a probability
UNCOUNTED_RARITY = 15.5  # of a dictionary's word, if the dictionary has no frequencies
UNLISTED_RARITY = UNCOUNTED_RARITY + 2  # of a compound that the dictionary accepts
NON_WORD_COST = 4.0  # in the search, of a model's word that may be a misspelling in its corpus
MODEL_WEIGHT = 0.3  # of the model's probability, in the mixture with the dictionary's frequency
MIN_DICTIONARY_COVERAGE = 0.5  # of the model's probability; below it, a dictionary is a supplement
MAX_LOWERCASE_RARITY_GAP = 3.0  # a lower-case token that is rarer than this is a misspelled name
CHARACTER_SAMPLE_WORDS = 40_000

ENTRY = np.dtype(
    [
        ("token_id", np.int32),  # UNK if the model lacks the word
        ("capitalized_id", np.int32),  # for a word that is typed with a capital
        ("cloze_id", np.int32),
        ("rarity", np.float32),
        ("model_rarity", np.float32),
        ("general_rarity", np.float32),  # by the dictionary's frequency, if it has frequencies
        ("is_word", np.bool_),  # the dictionary has it or, if that is not complete, the model
        ("has_capitals", np.bool_),
    ],
    align=True,
)

_WORD = regex.compile(WORD_PATTERN)


class Lexicon(NamedTuple):
    """The arrays that kernels read."""

    trie: PrefixTrie  # its scores are minus the rarities, with NON_WORD_COST
    parents: Int32Array  # by node
    entries: Array  # of ENTRY
    character_model: Int64Array  # of the bytes that `to_character_byte` gives


class Spellings(NamedTuple):
    """The entries in their letter case: entry i is `utf8[offsets[i]:offsets[i + 1] - 1]`."""

    utf8: UInt8Array
    offsets: Int64Array


class Language(NamedTuple):
    """The properties of a lexicon as a whole."""

    has_dictionary: bool  # one that covers the language, so that a word it lacks is doubtful
    has_frequencies: bool
    has_mixed_case: bool  # of the model's tokens
    is_turkic: bool
    capitalized_share: float  # of the model's probability, in words that require capitals
    accented_share: float  # likewise in words that are not ASCII
    alphabet: str


def to_character_byte(code_point: int) -> int:
    """Return the byte that stands for `code_point`, or for each in an array, in a character model.

    One byte a letter gives every alphabet the same length of context.
    """
    return code_point & 0x7F | (code_point > 0x7F) * 0x80


_to_character_byte = inline(to_character_byte)


@internal_kernel
def compute_spelling_cost(lexicon: Lexicon, text: Int32Array) -> float:
    """Return minus the log probability of the word `text` under the lexicon's character model."""
    state, total_cost = ZERO + START_STATE, 0.0
    for index in range(len(text) + 1):
        byte = _to_character_byte(int64(text[index])) if index < len(text) else WORD_BOUNDARY
        cost, state = advance_spelling(lexicon.character_model, state, byte)
        total_cost += cost
    return total_cost


def build_lexicon(
    vocabulary: Vocabulary,
    unigram_log_probs: Float64Array,
    dictionary: Dictionary | None,
    cloze_model: ClozeModel | None,
) -> tuple[Lexicon, Spellings, Language]:
    """Return the lexicon of the words of `vocabulary` and the candidates of `dictionary`."""
    token_ids, tokens = _list_word_tokens(vocabulary, unigram_log_probs)
    probabilities = np.exp(unigram_log_probs[token_ids])
    is_turkic = vocabulary.has_dotless_i
    listed_words, log_frequencies = (
        dictionary.list_candidates() if dictionary else ([], np.empty(0))
    )

    words = [*listed_words, *tokens]
    text = "\n".join(words)
    word_keys = to_key(text, is_turkic).split()
    entry_by_key: dict[str, int] = {}
    word_entries = np.array(
        [entry_by_key.setdefault(key, len(entry_by_key)) for key in word_keys], np.int64
    )
    keys = list(entry_by_key)
    listed_entries, token_entries = np.split(word_entries, [len(listed_words)])
    is_lowercase = np.fromiter(map(str.islower, tokens), np.bool_, len(tokens))
    has_mixed_case = not is_lowercase.all() and not "".join(tokens).isupper()
    has_mixed_case &= bool(is_lowercase.any())

    entries = np.zeros(len(keys), ENTRY)
    _fill_token_ids(entries, token_entries, token_ids, is_lowercase, unigram_log_probs)
    if cloze_model is not None:
        entries["cloze_id"] = [find_cloze_id(cloze_model.token_ids, key) for key in keys]
    entries["is_word"][listed_entries] = True
    coverage = _compute_share(probabilities, entries["is_word"][token_entries])
    has_dictionary = coverage >= MIN_DICTIONARY_COVERAGE
    has_frequencies = has_dictionary and dictionary is not None and dictionary.has_frequencies
    entries["is_word"] |= not has_dictionary
    frequencies = np.zeros(len(keys))
    frequencies[listed_entries] = np.exp(log_frequencies)
    if not has_frequencies:
        frequencies[listed_entries] += math.exp(-UNCOUNTED_RARITY)
    model_probabilities = np.bincount(token_entries, probabilities, len(keys)).astype(np.float64)
    _fill_rarities(entries, model_probabilities, frequencies, has_frequencies)

    spellings = np.array(keys, object)
    spellings[listed_entries] = listed_words
    if has_mixed_case:
        _apply_model_case(spellings, keys, entries, vocabulary, listed_entries)
    entries["has_capitals"] = spellings != np.array(keys, object)

    costs = entries["rarity"] + NON_WORD_COST * ~entries["is_word"]
    trie = build_prefix_trie([f"{BOUNDARY}{key}{BOUNDARY}" for key in keys], -costs)
    characters = "".join(map(chr, np.flatnonzero(np.bincount(trie.symbols)).tolist()))
    language = Language(
        has_dictionary=has_dictionary,
        has_frequencies=has_frequencies,
        has_mixed_case=has_mixed_case,
        is_turkic=is_turkic,
        capitalized_share=_compute_share(model_probabilities, entries["has_capitals"]),
        accented_share=1 - _compute_share(probabilities, list(map(str.isascii, tokens))),
        alphabet="".join(regex.findall(r"[\p{L}\p{M}]", characters)),
    )
    lexicon = Lexicon(trie, _list_parents(trie), entries, _build_character_model(keys, entries))
    for array in lexicon[1:]:  # as in a mapped file, so that each kernel is compiled once
        array.flags.writeable = False
    utf8 = np.frombuffer("\n".join([*spellings, ""]).encode(), np.uint8)
    return lexicon, Spellings(utf8, _find_line_offsets(utf8)), language


def _list_word_tokens(
    vocabulary: Vocabulary, unigram_log_probs: Float64Array
) -> tuple[Int64Array, list[str]]:
    """Return the ids and the texts of the tokens that are words, the least probable first."""
    tokens = vocabulary.serialize_words().decode().split("\n")
    ids = [
        token_id
        for token_id in np.argsort(unigram_log_probs, kind="stable").tolist()
        if len(token := tokens[token_id]) <= MAX_WORD_LENGTH
        and (token.isalpha() or _WORD.fullmatch(token))
    ]
    return np.array(ids, np.int64), [tokens[token_id] for token_id in ids]


def _compute_share(weights: Float64Array, is_selected: BoolArray | list[bool]) -> float:
    """Return the share of `weights` where `is_selected`, or 0 if their sum is 0."""
    return float(weights[np.array(is_selected, np.bool_)].sum() / (weights.sum() or 1))


def _fill_token_ids(
    entries: Array,
    token_entries: Int64Array,
    token_ids: Int64Array,
    is_lowercase: BoolArray,
    unigram_log_probs: Float64Array,
) -> None:
    """Set the ids of `entries` from `token_ids`, which are sorted by ascending probability."""
    lowercase_ids, capitalized_ids = np.full((2, len(entries)), UNK)
    # Of the tokens of one entry, the last is assigned last.
    lowercase_ids[token_entries[is_lowercase]] = token_ids[is_lowercase]
    capitalized_ids[token_entries[~is_lowercase]] = token_ids[~is_lowercase]
    capitalized_ids = np.where(capitalized_ids == UNK, lowercase_ids, capitalized_ids)
    min_log_probs = unigram_log_probs[capitalized_ids] - MAX_LOWERCASE_RARITY_GAP
    is_usual = (lowercase_ids != UNK) & (unigram_log_probs[lowercase_ids] >= min_log_probs)
    entries["token_id"] = np.where(is_usual, lowercase_ids, capitalized_ids)
    entries["capitalized_id"] = capitalized_ids


def _fill_rarities(
    entries: Array,
    model_probabilities: Float64Array,
    frequencies: Float64Array,
    has_frequencies: bool,
) -> None:
    """Set the three rarities of `entries`."""

    def to_rarities(probabilities: Float64Array) -> Float64Array:
        return -np.log(np.maximum(probabilities, math.exp(-UNKNOWN_RARITY)))

    entries["model_rarity"] = to_rarities(model_probabilities)
    if has_frequencies:
        mixture = MODEL_WEIGHT * model_probabilities + (1 - MODEL_WEIGHT) * frequencies
        entries["rarity"] = to_rarities(mixture)
        entries["general_rarity"] = to_rarities(frequencies)
    else:
        entries["rarity"] = to_rarities(model_probabilities + frequencies)
        entries["general_rarity"] = entries["rarity"]


def _apply_model_case(
    spellings: Array,
    keys: list[str],
    entries: Array,
    vocabulary: Vocabulary,
    listed_entries: Int64Array,
) -> None:
    """Give `spellings` the case of the model's tokens.

    The dictionary's case remains against a token that is only capitalized or in upper case, which
    the start of a sentence or a heading explains.
    """
    is_listed = np.zeros(len(keys), np.bool_)
    is_listed[listed_entries] = True
    indices = np.flatnonzero(entries["token_id"] >= FIRST_WORD).tolist()
    tokens = vocabulary.get_words(entries["token_id"][indices].tolist())
    for index, token in zip(indices, tokens, strict=True):
        if token.islower():
            spellings[index] = keys[index]
        elif not is_listed[index] or not (token.isupper() or token == token.capitalize()):
            spellings[index] = token.replace("’", "'")


def _list_parents(trie: PrefixTrie) -> Int32Array:
    """Return the parent of each node of `trie`. That of the root is the root."""
    child_counts = np.diff(trie.first_children)
    child_counts[0] += 1
    return np.arange(len(child_counts), dtype=np.int32).repeat(child_counts)


def _build_character_model(keys: list[str], entries: Array) -> Int64Array:
    """Return the character model of an evenly spaced sample of those `keys` that are words."""
    indices = np.flatnonzero(entries["is_word"])
    sample = [keys[i] for i in indices[:: len(indices) // CHARACTER_SAMPLE_WORDS + 1].tolist()]
    code_points: Array = to_code_points("\n".join([*sample, "a", ""]))  # it must not be empty
    word_bytes = np.array(to_character_byte(code_points), np.uint8)  # type: ignore[arg-type]
    word_bytes.flags.writeable = False
    return build_character_model(word_bytes, _find_line_offsets(word_bytes))


def _find_line_offsets(text: UInt8Array) -> Int64Array:
    """Return 0, and the offset after each line feed of `text`."""
    return np.concatenate([[0], np.flatnonzero(text == ord("\n")) + 1])
