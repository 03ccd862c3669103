"""Bonuses for given words and phrases, whether or not they are in the vocabulary.

Phrases and texts become the symbols of one automaton. For a model of words, a symbol is a token.
For any other model, a word may span the arcs of a lattice, so a symbol is a byte of the text.
"""

import itertools
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex

from ngramd.common.arrays import BoolArray, Int32Array, Int64Array
from ngramd.errors import InputError, LimitError
from ngramd.ranking.boost_automaton import SPACE, BoostAutomaton, BoostedTexts, build_automaton
from ngramd.ranking.boost_cache import prepare_boosts
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.boundaries import COST_UNIT, SPELLING_COST, SUFFIX_SPAN, WORDS
from ngramd.tokenization.encoder import EncodedBatch
from ngramd.tokenization.spelling_cost import compute_unknown_word_cost
from ngramd.tokenization.unicode import (
    IDEOGRAPH_PATTERN,
    compose_marks,
    fold_case,
    get_class_table,
    normalize_apostrophes,
)
from ngramd.vocabulary.vocabulary import BOS, EOS, FIRST_WORD, UNK

UNRESOLVED = 0  # in `_TokenPatterns.symbols_by_id`, until a text has the token
OTHER_TOKEN = 1  # the symbol of a token that is in no phrase
FIRST_WORD_SYMBOL = SPACE + 1

_EDGE_PUNCTUATION = regex.compile(r"^\p{P}+|(?<!\p{P})\p{P}+$")
_SPACE_CHARACTER = regex.compile(r"[^\S\n ]")
# A character that is a word by itself. An apostrophe is not: that depends on its neighbors.
_SINGLE_CHARACTER_WORD = regex.compile(rf"[^\w '\0]|{IDEOGRAPH_PATTERN}")


class _TokenPatterns(NamedTuple):
    automaton: BoostAutomaton
    symbols: dict[str, int]  # of each word of a phrase
    unknown_words: set[str]  # those that the model lacks
    symbols_by_id: Int32Array


def match_candidates(
    scorer: Scorer, boosts: Mapping[str, float], candidates: EncodedBatch, verbatim: bool
) -> BoostedTexts:
    """Return the automaton of `boosts`, and `candidates` as its symbols."""
    if scorer.tokenizer.has_word_units:
        return match_tokens(scorer, boosts, candidates, verbatim)
    is_whole = np.ones(len(candidates.text_counts), np.bool_)
    return match_characters(scorer, boosts, candidates.source.texts, is_whole, is_whole, verbatim)


def match_tokens(
    scorer: Scorer, boosts: Mapping[str, float], encoded: EncodedBatch, verbatim: bool
) -> BoostedTexts:
    """Return the automaton of `boosts`, and a symbol for each id of `encoded`.

    A token matches the phrase word that equals it. Failing that, and unless `verbatim`, its case is
    ignored for words that the model lacks, and then the punctuation at its edges.
    """
    prepared = prepare_boosts(scorer, boosts)
    patterns = prepared.get_derived(_build_token_patterns, scorer, verbatim)
    ids = encoded.ids
    symbols = patterns.symbols_by_id.take(ids)
    if not symbols.all():
        new_ids = list(set(ids[symbols == UNRESOLVED].tolist()))
        words = _get_normalized_words(scorer, new_ids, verbatim)
        patterns.symbols_by_id[new_ids] = [_find_symbol(patterns, word, verbatim) for word in words]
        symbols = patterns.symbols_by_id.take(ids)
    symbols[encoded.spans[:, 0] == SUFFIX_SPAN] = OTHER_TOKEN
    indices, words = find_unknown_words(scorer, encoded, verbatim)
    if words:
        unknown_symbols = {word: _find_symbol(patterns, word, verbatim) for word in set(words)}
        symbols[indices] = [unknown_symbols[word] for word in words]
    return BoostedTexts(patterns.automaton, symbols, encoded.offsets)


def _find_symbol(patterns: _TokenPatterns, word: str, verbatim: bool) -> int:
    """Return the symbol of the phrase word of `patterns` that the token `word` matches."""
    if word in patterns.symbols or verbatim:
        return patterns.symbols.get(word, OTHER_TOKEN)
    if word.lower() in patterns.unknown_words:
        return patterns.symbols[word.lower()]
    core = word if word.isalnum() else _EDGE_PUNCTUATION.sub("", word)
    return _find_symbol(patterns, core, verbatim) if core != word else OTHER_TOKEN


def _build_token_patterns(
    scorer: Scorer, boosts: Mapping[str, float], verbatim: bool
) -> _TokenPatterns:
    phrases = _encode_phrases(scorer, boosts, verbatim)
    words, word_indices = _list_distinct_words(scorer, phrases, verbatim)
    symbols = dict(zip(dict.fromkeys(words), itertools.count(FIRST_WORD_SYMBOL)))
    if FIRST_WORD_SYMBOL + len(symbols) > sys.maxunicode:
        raise LimitError("boosts has over a million distinct words. Send fewer.", "boosts")
    pattern_text = "".join([chr(symbols[words[index]]) for index in word_indices.tolist()])
    patterns: dict[str, float] = defaultdict(float)
    bounds = itertools.pairwise(phrases.offsets.tolist())
    for (start, end), boost in zip(bounds, boosts.values(), strict=True):
        patterns[pattern_text[start:end]] += boost
    unknown_words = {words[index] for index in word_indices[phrases.ids == UNK].tolist()}
    symbols_by_id = np.zeros(len(scorer.model.vocabulary), np.int32)
    symbols_by_id[:FIRST_WORD] = OTHER_TOKEN
    return _TokenPatterns(build_automaton(patterns), symbols, unknown_words, symbols_by_id)


def match_characters(
    scorer: Scorer,
    boosts: Mapping[str, float],
    texts: Sequence[str],
    is_first: BoolArray,
    is_last: BoolArray,
    verbatim: bool,
) -> BoostedTexts:
    """Return the automaton of `boosts`, and the bytes of `texts` as its symbols.

    A text may be part of a hypothesis; `is_first` and `is_last` flag those that start and end one.
    """
    automaton = get_character_automaton(scorer, boosts, verbatim)
    padded = [
        " " * starts + text + " " * ends + "\0"
        for text, starts, ends in zip(texts, is_first.tolist(), is_last.tolist(), strict=True)
    ]
    joined = "".join(padded)
    joined = joined.replace("\n", " ") if scorer.tokenizer.prose else joined
    joined = fold_case(joined, scorer.tokenizer.case)
    symbols = np.frombuffer(to_match_bytes(joined, verbatim), np.uint8).astype(np.int32)
    ends = np.flatnonzero(symbols == 0)
    return BoostedTexts(automaton, symbols[symbols != 0], np.append(0, ends - np.arange(len(ends))))


def get_character_automaton(
    scorer: Scorer, boosts: Mapping[str, float], verbatim: bool
) -> BoostAutomaton:
    """Return the automaton that matches `boosts` in the result of `to_match_bytes`."""
    return prepare_boosts(scorer, boosts).get_derived(_build_character_automaton, scorer, verbatim)


def _build_character_automaton(
    scorer: Scorer, boosts: Mapping[str, float], verbatim: bool
) -> BoostAutomaton:
    encoded = _encode_phrases(scorer, boosts, verbatim)
    typed_phrases = [fold_case(text, scorer.tokenizer.case) for text in encoded.source.texts]
    phrases = list(zip(typed_phrases, boosts.values(), strict=True))
    if scorer.tokenizer.has_word_units:  # a phrase also matches without its skipped punctuation
        words, indices = _list_distinct_words(scorer, encoded, verbatim)
        tokens = [words[index] for index in indices.tolist()]
        bounds = itertools.pairwise(encoded.offsets.tolist())
        for (start, end), (typed, boost) in zip(bounds, phrases.copy(), strict=True):
            phrase = " ".join(tokens[start:end])
            if _split_match_bytes(phrase, verbatim) != _split_match_bytes(typed, verbatim):
                phrases.append((phrase, boost))
    patterns: dict[str, float] = defaultdict(float)
    boosted_words: set[str] = set()
    for phrase, boost in phrases:
        parts = _split_match_bytes(phrase, verbatim)
        for opening_quote, closing_quote in itertools.product(("", "'"), repeat=2):
            patterns[f" {opening_quote}{' '.join(parts)}{closing_quote} "] += boost
        if boost > 0:
            boosted_words.update(f" {part} " for part in parts)
    return build_automaton(patterns, boosted_words)


def to_match_bytes(text: str, verbatim: bool = False) -> bytes:
    """Return `text` as UTF-8 with a space at each word boundary, in one case unless `verbatim`."""
    if not verbatim:
        text = normalize_apostrophes(compose_marks(text, None)).casefold()
    text = _SINGLE_CHARACTER_WORD.sub(r" \g<0> ", _SPACE_CHARACTER.sub(" ", text))
    return text.encode(errors="surrogateescape")


def _split_match_bytes(phrase: str, verbatim: bool) -> list[str]:
    """Return the words of `to_match_bytes(phrase, verbatim)`, with a code point for each byte."""
    return [word.decode("latin-1") for word in to_match_bytes(phrase, verbatim).split()]


def subtract_boosted_spelling_costs(
    scorer: Scorer, boosts: Mapping[str, float], candidates: EncodedBatch, verbatim: bool
) -> None:
    """Subtract from `candidates.text_counts` the spelling cost of words with positive `boosts`.

    The caller has supplied that spelling, so the model need not predict it.
    """
    boosted_words = prepare_boosts(scorer, boosts).get_derived(
        _list_boosted_words, scorer, verbatim
    )
    if not boosted_words:
        return
    indices, words = find_unknown_words(scorer, candidates, verbatim)
    if boosted_words.isdisjoint(words):
        return
    indices = indices[np.array([word in boosted_words for word in words], np.bool_)]
    arguments = scorer.model.vocabulary.character_model, get_class_table(), candidates.source.utf8
    costs = [
        int(compute_unknown_word_cost(*arguments, start, end) / COST_UNIT)
        for start, end in candidates.spans[indices].tolist()
    ]
    rows = np.searchsorted(candidates.offsets, indices, side="right") - 1
    np.subtract.at(candidates.text_counts[:, SPELLING_COST], rows, np.array(costs, np.int64))


def _list_boosted_words(scorer: Scorer, boosts: Mapping[str, float], verbatim: bool) -> set[str]:
    """Return the unknown words of the phrases with positive `boosts`."""
    phrases = [phrase for phrase, boost in boosts.items() if boost > 0]
    encoded = scorer.encode_texts(phrases, False, verbatim, "boosts")
    return set(find_unknown_words(scorer, encoded, verbatim)[1])


def find_unknown_words(
    scorer: Scorer, encoded: EncodedBatch, verbatim: bool
) -> tuple[Int64Array, list[str]]:
    """Return the indices and texts of the unknown words in `encoded`.

    The texts are in lower case, unless `verbatim`.
    """
    [indices] = (encoded.ids == UNK).nonzero()
    if not len(indices):
        return indices, []
    indices = indices[encoded.spans[indices, 0] != SUFFIX_SPAN]
    words = encoded.get_surface_forms(indices)
    if words and not verbatim:
        composed = compose_marks("\0".join(words), scorer.limits.max_combining_marks)
        words = normalize_apostrophes(composed).lower().split("\0")  # a word may span lines
    return indices, words


def _encode_phrases(scorer: Scorer, boosts: Mapping[str, float], verbatim: bool) -> EncodedBatch:
    """Return the keys of `boosts` as words. Raise an InputError if one is not a valid phrase."""
    word_scorer = scorer.get_word_scorer(punctuation=True)
    phrases = word_scorer.encode_texts(list(boosts), False, verbatim, "boosts")
    max_word_count = int(phrases.text_counts[:, WORDS].max())
    scorer.limits.check_limit(
        "max_boost_words", max_word_count, "The word count of a boost", "boosts"
    )
    if not phrases.text_counts[:, WORDS].all() or np.isin(phrases.ids, (BOS, EOS)).any():
        raise InputError(
            "Each key of boosts must be one line of words, without <s> or </s>.", "boosts"
        )
    return phrases


def _get_normalized_words(scorer: Scorer, ids: list[int], verbatim: bool) -> list[str]:
    """Return the words with `ids`, with composed marks and one apostrophe unless `verbatim`."""
    words = scorer.model.vocabulary.get_words(ids)
    if words and not verbatim:
        return normalize_apostrophes(compose_marks("\n".join(words), None)).split("\n")
    return words


def _list_distinct_words(
    scorer: Scorer, encoded: EncodedBatch, verbatim: bool
) -> tuple[list[str], Int32Array]:
    """Return the texts of the distinct tokens of `encoded`, and each token's index among them.

    The index is -1 for a sentence boundary and for a token of the following text.
    """
    indices = np.full(len(encoded.ids), -1, np.int32)
    is_known = (encoded.ids >= FIRST_WORD) & (encoded.spans[:, 0] != SUFFIX_SPAN)
    known_ids, indices[is_known] = np.unique(encoded.ids[is_known], return_inverse=True)
    words = _get_normalized_words(scorer, known_ids.tolist(), verbatim)
    unknown_indices, unknown_words = find_unknown_words(scorer, encoded, verbatim)
    numbers = dict(zip(dict.fromkeys(unknown_words), itertools.count(len(words))))
    indices[unknown_indices] = [numbers[word] for word in unknown_words]
    return [*words, *numbers], indices
