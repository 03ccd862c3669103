"""The trie of a model's words in lower case, in which correction and completion search."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import regex

from ngramd.common.arrays import Float64Array, Int32Array
from ngramd.jit import kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.spelling.error_model import BOUNDARY, BOUNDARY_SYMBOL
from ngramd.vocabulary.prefix_trie import (
    NO_NODE,
    NO_WORD,
    ROOT,
    PrefixTrie,
    build_prefix_trie,
    find_child,
    to_code_points,
)
from ngramd.vocabulary.vocabulary import Vocabulary

MAX_WORD_LENGTH = 40  # characters; a longer word is neither corrected nor offered
WORD_PATTERN = r"\p{L}[\p{L}\p{M}]*+(?:['’]\p{L}[\p{L}\p{M}]*+)*+"  # letters and inner apostrophes

_WORD = regex.compile(WORD_PATTERN)


def normalize_word(word: str) -> str:
    """Return `word` in lower case and NFC, with ASCII apostrophes: the form of the trie's keys."""
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFC", word.lower()).replace("’", "'")


def build_word_trie(vocabulary: Vocabulary, unigram_log_probs: Float64Array) -> PrefixTrie:
    """Return the trie of `vocabulary`'s words, each between two BOUNDARY characters.

    Its word indices are token ids, and its scores are unigram log probabilities. Of the tokens that
    differ only in case, it holds the most probable.
    """
    tokens = list(vocabulary)
    ids = [
        token_id
        for token_id, token in enumerate(tokens)
        if len(token) <= MAX_WORD_LENGTH and (token.isalpha() or _WORD.fullmatch(token))
    ]
    keys = [f"{BOUNDARY}{normalize_word(tokens[token_id])}{BOUNDARY}" for token_id in ids]
    trie = build_prefix_trie(keys, unigram_log_probs[ids])
    node_ids = np.array([*ids, NO_WORD], np.int32)[trie.word_indices]
    node_ids.flags.writeable = False
    return trie._replace(word_indices=node_ids)


def find_word_nodes(trie: PrefixTrie, words: Sequence[str]) -> Int32Array:
    """Return the node of `trie` at which each of the normalized `words` ends, or NO_NODE."""
    return _find_word_nodes(trie, to_code_points(BOUNDARY.join([*words, ""])), len(words))


@kernel
def _find_word_nodes(trie: PrefixTrie, code_points: Int32Array, word_count: int) -> Int32Array:
    nodes, word = np.empty(word_count, np.int32), 0
    node = start_node = find_child(trie, ZERO + ROOT, ZERO + BOUNDARY_SYMBOL)
    for symbol in code_points:
        node = NO_NODE if node == NO_NODE else find_child(trie, node, symbol)
        if symbol == BOUNDARY_SYMBOL and word < word_count:
            nodes[word], node = node, start_node
            word += 1
    return nodes


@kernel
def list_word_ids(trie: PrefixTrie, node: int) -> Int32Array:
    """Return the ids of all the words below `node` of `trie`."""
    # The descendants at one depth are consecutive nodes.
    start, end, node_count = node, node + 1, 0
    while start < end:
        node_count += end - start
        start, end = trie.first_children[start], trie.first_children[end]
    ids, word_count = np.empty(node_count, np.int32), 0
    start, end = node, node + 1
    while start < end:
        for descendant in range(start, end):
            ids[word_count] = trie.word_indices[descendant]
            word_count += ids[word_count] != NO_WORD
        start, end = trie.first_children[start], trie.first_children[end]
    return ids[:word_count]
