import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ngramd.spelling import edit_search
from ngramd.spelling.error_model import ErrorModel, list_builtin_rules
from ngramd.vocabulary.prefix_trie import build_prefix_trie, to_code_points

RULES = {"f": {"ph": 2.0}, " n": {" hn": 1.0}, "p ": {"f ": 3.5}}
BUILTIN_RULES = list_builtin_rules()
ERROR_MODEL = ErrorModel(2, {}, RULES, {})
WORD_STRATEGY = st.text("fpn", min_size=1, max_size=3) | st.sampled_from(["ph", "phn", "hnp"])


@cache
def compute_reference_cost(typed, intended):
    """Return the cheapest sequence of steps that each consume typed characters."""
    if not typed or not intended:
        return 0.0 if typed == intended else math.inf
    steps = [
        (typed[0], typed[0], 0.0),
        (typed[0], intended[0] + typed[0], edit_search.OMISSION_COST),
    ]
    steps += [(side, other, cost) for side, row in RULES.items() for other, cost in row.items()]
    steps += [(*sides, cost) for sides, cost in BUILTIN_RULES.items() if sides[0] == typed[0]]
    if typed[0] != " ":
        steps.append((typed[0], "", edit_search.INSERTION_COST))
        steps.append((typed[:2], typed[1::-1], edit_search.TRANSPOSITION_COST))
        if intended[0] != " ":
            steps.append((typed[0], intended[0], edit_search.SUBSTITUTION_COST))
    return min(
        (
            cost + compute_reference_cost(typed[len(side) :], intended[len(other) :])
            for side, other, cost in steps
            if typed.startswith(side) and intended.startswith(other)
        ),
        default=math.inf,
    )


@settings(max_examples=200)
@given(
    st.lists(WORD_STRATEGY, unique=True, min_size=1, max_size=6),
    st.text("fpn", min_size=1, max_size=4),
)
def test_search_edits_in_small_vocabulary_equals_exhaustive_alignment(words, typed):
    keys, rules = [f" {word} " for word in words], edit_search.get_rule_trie(ERROR_MODEL)
    trie = build_prefix_trie(keys, np.zeros(len(keys)))

    nodes, costs = edit_search.search_edits(
        trie, rules, to_code_points(f" {typed} "), 20.0, 99.0, 99, False
    )

    actual = {keys[trie.word_indices[node]]: cost for node, cost in zip(nodes, costs, strict=True)}
    expected = {key: compute_reference_cost(f" {typed} ", key) for key in keys}
    assert actual == pytest.approx({key: cost for key, cost in expected.items() if cost <= 20})
    assert list(costs) == sorted(costs)
