"""A trie of words by code point, in which each node stores the maximum score of its subtree.

Searches that spell words symbol by symbol use that score as a look-ahead estimate. Nodes are
numbered breadth first, so a node's children are consecutive, in the order of their symbols.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int32Array, Int64Array
from ngramd.jit import inline, kernel

ROOT = 0
NO_NODE = NO_WORD = -1


class PrefixTrie(NamedTuple):
    """A trie of words by code point, stored as arrays.

    The children of node i are `first_children[i]` to `first_children[i + 1] - 1`.
    """

    first_children: Int32Array  # [nodes + 1]
    symbols: Int32Array  # the code point on the edge into each node
    word_indices: Int32Array  # the word that ends at each node, or NO_WORD
    best_scores: Float32Array  # the maximum score of the words at or below each node


def to_code_points(text: str) -> Int32Array:
    """Return the code points of `text` as a read-only array."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


def build_prefix_trie(words: Sequence[str], scores: Array) -> PrefixTrie:
    """Return the read-only trie of `words`, where `words[i]` has the score `scores[i]`.

    Of equal words, the one with the highest score is stored.
    """
    order = np.array(sorted(range(len(words)), key=words.__getitem__), np.int64)
    offsets = np.zeros(len(words) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, words), np.int64, len(words)), out=offsets[1:])
    code_points = to_code_points("".join(words))
    arrays = _fill_nodes(code_points, offsets, order, np.array(scores, np.float32))
    trie = PrefixTrie._make(array.copy() for array in arrays)  # without their spare capacity
    for array in trie:  # as in a mapped file, so that each kernel is compiled once
        array.flags.writeable = False
    return trie


@inline
def find_child(trie: PrefixTrie, node: int, symbol: int) -> int:
    """Return the child of `node` along the code point `symbol`, or NO_NODE."""
    low, high = int(trie.first_children[node]), int(trie.first_children[node + 1])
    end = high
    while low < high:
        middle = (low + high) >> 1
        if trie.symbols[middle] < symbol:
            low = middle + 1
        else:
            high = middle
    return low if low < end and trie.symbols[low] == symbol else NO_NODE


@kernel
def _fill_nodes(
    code_points: Int32Array, offsets: Int64Array, order: Int64Array, scores: Float32Array
) -> tuple[Array, Array, Array, Array]:
    """Return the arrays of the PrefixTrie of the words `code_points[offsets[i]:offsets[i + 1]]`.

    Word i has the score `scores[i]`. `order` sorts the words, so those below a node are a range of
    `order`.
    """
    capacity = len(code_points) + 2
    first_children, symbols = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    word_indices, best_scores = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    starts, ends = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    symbols[ROOT], starts[ROOT], ends[ROOT] = 0, 0, len(order)
    node, node_count, depth, level_end = 0, 1, 0, 1
    while node < node_count:
        if node == level_end:
            depth, level_end = depth + 1, node_count
        first_children[node], word_indices[node], best_scores[node] = node_count, NO_WORD, -np.inf
        for rank in range(starts[node], ends[node]):
            word = order[rank]
            best_scores[node] = max(best_scores[node], scores[word])
            if offsets[word] + depth == offsets[word + 1]:
                if word_indices[node] == NO_WORD or scores[word] > scores[word_indices[node]]:
                    word_indices[node] = word
                continue
            symbol = code_points[offsets[word] + depth]
            if node_count == first_children[node] or symbols[node_count - 1] != symbol:
                symbols[node_count], starts[node_count] = symbol, rank
                node_count += 1
            ends[node_count - 1] = rank + 1
        node += 1
    first_children[node_count] = node_count
    return (
        first_children[: node_count + 1],
        symbols[:node_count],
        word_indices[:node_count],
        best_scores[:node_count],
    )
