"""Words in their normalized form, and lookups of them in a trie.

The trie holds each word between two BOUNDARY characters.
"""

import itertools
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.spelling.error_model import BOUNDARY, BOUNDARY_SYMBOL
from ngramd.vocabulary.prefix_trie import (
    NO_NODE,
    NO_WORD,
    ROOT,
    PrefixTrie,
    find_child,
    to_code_points,
)

MAX_WORD_LENGTH = 40  # characters; a longer word is neither edited nor offered
WORD_PATTERN = r"\p{L}[\p{L}\p{M}]*+(?:['’]\p{L}[\p{L}\p{M}]*+)*+"  # letters and inner apostrophes


class PackedTexts(NamedTuple):
    """Strings for kernels: text i is `code_points[offsets[i]:offsets[i + 1] - 1]`.

    A BOUNDARY precedes and follows each.
    """

    code_points: Int32Array
    offsets: Int64Array


def normalize_word(word: str) -> str:
    """Return `word` in lower case and NFC, with ASCII apostrophes: the form of the trie's keys."""
    if word.isascii():
        return word.lower()
    lowercase = word.replace("İ", "i").lower()  # str.lower would add a combining dot
    return unicodedata.normalize("NFC", lowercase).replace("’", "'")


def pack_texts(texts: Sequence[str]) -> PackedTexts:
    """Return `texts` as arrays."""
    offsets = list(itertools.accumulate([len(text) + 1 for text in texts], initial=1))
    return PackedTexts(to_code_points(BOUNDARY.join(["", *texts, ""])), np.array(offsets))


@kernel
def get_text(texts: PackedTexts, index: int) -> Int32Array:
    """Return the code points of text `index`."""
    return texts.code_points[texts.offsets[index] : texts.offsets[index + 1] - 1]


@inline
def get_start_node(trie: PrefixTrie) -> int:
    """Return the node of `trie` below which the words start, or NO_NODE if it has none."""
    return find_child(trie, ZERO + ROOT, ZERO + BOUNDARY_SYMBOL)


@inline
def get_ending_entry(trie: PrefixTrie, node: int) -> int:
    """Return the index of the word whose last letter is at `node`, or NO_WORD."""
    end_node = NO_NODE if node == NO_NODE else find_child(trie, node, ZERO + BOUNDARY_SYMBOL)
    return NO_WORD if end_node == NO_NODE else int64(trie.word_indices[end_node])


@internal_kernel
def find_entry(trie: PrefixTrie, code_points: Int32Array, start: int, end: int) -> int:
    """Return the index of the word `code_points[start:end]` in `trie`, or NO_WORD."""
    node = get_start_node(trie)
    for index in range(start, end):
        if node == NO_NODE:
            break
        node = find_child(trie, node, int64(code_points[index]))
    return get_ending_entry(trie, node)


def find_entries(trie: PrefixTrie, words: Sequence[str]) -> Int32Array:
    """Return the index in `trie` of each of the normalized `words`, or NO_WORD."""
    return _find_entries(trie, pack_texts(words))


@kernel
def _find_entries(trie: PrefixTrie, words: PackedTexts) -> Int32Array:
    code_points, offsets = words
    entries = np.empty(len(offsets) - 1, np.int32)
    for index in range(len(entries)):
        entries[index] = find_entry(trie, code_points, offsets[index], offsets[index + 1] - 1)
    return entries


@kernel
def list_entries(trie: PrefixTrie, node: int) -> Int32Array:
    """Return the indices of all the words below `node` of `trie`."""
    # The descendants at one depth are consecutive nodes.
    start, end, node_count = node, node + 1, 0
    while start < end:
        node_count += end - start
        start, end = trie.first_children[start], trie.first_children[end]
    entries, word_count = np.empty(node_count, np.int32), 0
    start, end = node, node + 1
    while start < end:
        for descendant in range(start, end):
            entries[word_count] = trie.word_indices[descendant]
            word_count += entries[word_count] != NO_WORD
        start, end = trie.first_children[start], trie.first_children[end]
    return entries[:word_count]
