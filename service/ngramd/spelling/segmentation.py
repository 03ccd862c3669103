"""Finding the words inside a string that lacks its spaces."""

import numpy as np

from ngramd.common.arrays import BoolArray, Float32Array, Int32Array
from ngramd.jit import kernel
from ngramd.jit.intrinsics import int64
from ngramd.spelling.lexicon import Lexicon
from ngramd.spelling.word_trie import get_ending_entry, get_start_node
from ngramd.vocabulary.prefix_trie import NO_NODE, NO_WORD, find_child

# The rarest word of 1, 2, 3 and more letters that may be a part: most short strings are some word.
MAX_PART_RARITIES = (6.5, 9.0, 13.0, 16.0)
SPACE_COST = 2.0
MAX_SPLITS = 3


@kernel
def find_parts(lexicon: Lexicon, word: Int32Array) -> Float32Array:
    """Return at [start, end] the rarity of `word[start:end]`, or inf if it cannot be a part.

    The whole of `word` is not a part.
    """
    rarities = np.full((len(word) + 1, len(word) + 1), np.inf, np.float32)
    for start in range(len(word)):
        node = get_start_node(lexicon.trie)
        for end in range(start + 1, len(word) + (start > 0)):
            if node == NO_NODE:
                break
            node = find_child(lexicon.trie, node, int64(word[end - 1]))
            entry = get_ending_entry(lexicon.trie, node)
            if entry != NO_WORD:
                rarity = lexicon.entries[entry].rarity
                if rarity <= MAX_PART_RARITIES[min(end - start, len(MAX_PART_RARITIES)) - 1]:
                    rarities[start, end] = rarity
    return rarities


@kernel
def list_splits(part_rarities: Float32Array) -> BoolArray:
    """Return the best segmentations by `part_rarities`, a result of `find_parts`.

    Each row is true at the indices that a space precedes. They are the cheapest segmentation after
    each of the best first words, up to MAX_SPLITS.
    """
    length = len(part_rarities) - 1
    costs = np.full(length + 1, np.inf)  # of the best segmentation from each index on
    next_starts = np.zeros(length + 1, np.int64)
    costs[length] = 0.0
    for start in range(length - 1, 0, -1):
        for end in range(start + 1, length + 1):
            cost = part_rarities[start, end] + SPACE_COST + costs[end]
            if cost < costs[start]:
                costs[start] = cost
                next_starts[start] = end
    for end in range(length + 1):
        costs[end] += part_rarities[0, end]

    splits = np.zeros((MAX_SPLITS, length), np.bool_)
    for count in range(MAX_SPLITS):
        start = int(costs.argmin())
        if costs[start] == np.inf:
            return splits[:count]
        costs[start] = np.inf
        while start < length:
            splits[count, start] = True
            start = next_starts[start]
    return splits
