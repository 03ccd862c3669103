import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ngramd.vocabulary.prefix_trie import NO_WORD, ROOT, build_prefix_trie


def walk_nodes(trie, node=ROOT, prefix=""):
    yield prefix, node
    for child in range(trie.first_children[node], trie.first_children[node + 1]):
        yield from walk_nodes(trie, child, prefix + chr(trie.symbols[child]))


@given(st.lists(st.tuples(st.text("ab😀", max_size=4), st.integers(-9, 0)), min_size=1))
def test_trie_of_any_words_holds_each_prefix_once_with_its_best_score(entries):
    words, scores = zip(*entries, strict=True)
    trie = build_prefix_trie(words, np.array(scores))

    nodes = list(walk_nodes(trie))

    prefixes = {word[:length] for word in words for length in range(len(word) + 1)}
    assert [prefix for prefix, _ in nodes] == sorted(prefixes)
    for prefix, node in nodes:
        assert trie.best_scores[node] == max(s for word, s in entries if word.startswith(prefix))
        best_entry = max((entry for entry in entries if entry[0] == prefix), default=None)
        index = trie.word_indices[node]
        assert (None if index == NO_WORD else entries[index]) == best_entry
