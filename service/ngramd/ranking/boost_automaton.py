"""The Aho-Corasick automaton with which ranking, decoding and the CTC search match boosts.

A pattern is a string of symbols. Consecutive SPACE symbols in a text count as one.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, BoolArray, Float64Array, Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.vocabulary.prefix_trie import (
    NO_NODE,
    NO_WORD,
    ROOT,
    PrefixTrie,
    build_prefix_trie,
    find_child,
)

SPACE = ord(" ")
BOOST_NODE = np.dtype(
    [
        ("boost", np.float64),  # the sum over the patterns that end here
        ("lookahead", np.float64),  # the fraction of a boost that a partial match has earned
        ("failure", np.int32),  # the node of the longest proper suffix
        ("depth", np.int32),
        ("ends_boosted_word", np.bool_),
    ],
    align=True,
)


class BoostAutomaton(NamedTuple):
    """A trie of patterns with failure links. A state is a node, and the first one is ROOT."""

    trie: PrefixTrie
    nodes: Array  # of BOOST_NODE


class BoostedTexts(NamedTuple):
    """An automaton and the texts to match. Text i is `symbols[offsets[i]:offsets[i + 1]]`."""

    automaton: BoostAutomaton
    symbols: Int32Array
    offsets: Int64Array  # empty if there are no boosts


def build_automaton(
    boosts: Mapping[str, float], boosted_words: Collection[str] = ()
) -> BoostAutomaton:
    """Return the automaton of the patterns in `boosts`, which also flags `boosted_words`."""
    values = dict.fromkeys(sorted(boosted_words), 0.0) | dict(boosts)
    rates = np.array([value / len(pattern) for pattern, value in values.items()])
    trie = build_prefix_trie(list(values), rates.clip(0, np.finfo(np.float32).max))
    is_boosted_word = np.array([pattern in boosted_words for pattern in values], np.bool_)
    automaton = BoostAutomaton(trie, np.zeros(len(trie.symbols), BOOST_NODE))
    if values:
        _link_nodes(automaton, np.array(list(values.values()), np.float64), is_boosted_word)
    return automaton


@cache
def get_unboosted_texts() -> BoostedTexts:
    """Return the BoostedTexts of any number of texts in a request without boosts."""
    return BoostedTexts(build_automaton({}), np.zeros(0, np.int32), np.zeros(0, np.int64))


@internal_kernel
def advance_automaton(automaton: BoostAutomaton, node: int, symbol: int) -> int:
    """Return the node of the longest suffix, after `node` and `symbol`, that starts a pattern."""
    prevent_inlining()
    while True:
        child = find_child(automaton.trie, node, symbol)
        if child != NO_NODE or node == ROOT:
            return max(child, ROOT)
        node = automaton.nodes[node]["failure"]


@inline
def match_symbol(automaton: BoostAutomaton, node: int, symbol: int) -> tuple[float, int]:
    """Return the sum of the boosts that `symbol` completes after `node`, and the next node."""
    if symbol == SPACE and automaton.trie.symbols[node] == SPACE:
        return 0.0, node
    node = advance_automaton(automaton, node, symbol)
    return automaton.nodes[node]["boost"], node


@internal_kernel
def match_text(texts: BoostedTexts, row: int, node: int) -> tuple[float, int]:
    """Return the sum of the boosts that text `row` completes after `node`, and the next node."""
    prevent_inlining()
    total = 0.0
    for i in range(texts.offsets[row], texts.offsets[row + 1]):
        boost, node = match_symbol(texts.automaton, node, int64(texts.symbols[i]))
        total += boost
    return total, node


@kernel
def sum_boosts(texts: BoostedTexts) -> Float64Array:
    """Return, for each of `texts`, the sum of the boosts over their occurrences in it."""
    totals = np.empty(len(texts.offsets) - 1, np.float64)
    for row in range(len(totals)):
        totals[row] = match_text(texts, row, ZERO + ROOT)[0]
    return totals


@kernel
def _link_nodes(
    automaton: BoostAutomaton, values: Float64Array, is_boosted_word: BoolArray
) -> None:
    """Fill `automaton.nodes` from `values` and `is_boosted_word`, which are indexed by pattern."""
    trie, nodes = automaton
    for parent in range(len(nodes)):
        for child in range(trie.first_children[parent], trie.first_children[parent + 1]):
            node, pattern = nodes[child], trie.word_indices[child]
            node["depth"] = nodes[parent]["depth"] + 1
            if parent != ROOT:
                failure, symbol = int64(nodes[parent]["failure"]), int64(trie.symbols[child])
                node["failure"] = advance_automaton(automaton, failure, symbol)
            node["boost"] = nodes[node["failure"]]["boost"]
            node["ends_boosted_word"] = nodes[node["failure"]]["ends_boosted_word"]
            if pattern != NO_WORD:
                node["boost"] += values[pattern]
                node["ends_boosted_word"] |= is_boosted_word[pattern]
            lookahead = trie.best_scores[child] * max(nodes[parent]["depth"] - 1, 0)
            nodes[parent]["lookahead"] = max(nodes[parent]["lookahead"], lookahead)
