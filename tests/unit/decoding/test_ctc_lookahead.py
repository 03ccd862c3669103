import numpy as np
import pytest

from ngramd.decoding.ctc.word_lexicon import _add_lookahead
from ngramd.vocabulary.prefix_trie import build_prefix_trie


def test_lookahead_of_prefix_depends_on_summed_probability_of_its_words():
    log_probs = np.log([0.1, 0.2, 0.3, 0.4])
    trie = _add_lookahead(build_prefix_trie(["a", "abc", "ad", "b"], log_probs), log_probs)
    prefix_probabilities = [0.1 + 0.2 + 0.3, 0.4, 0.2, 0.3, 0.2]  # a, b, ab, ad, abc
    expected = [-1.5, *(-3 + 0.9 * np.log(prefix_probabilities))]
    assert trie.best_scores.tolist() == pytest.approx(expected)
