import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ngramd.jit import kernel
from ngramd.jit.intrinsics import int64
from ngramd.vocabulary.character_model import START_STATE, advance_spelling, build_character_model

WORD_STRATEGY = st.text("abAé", min_size=1, max_size=9).map(str.encode)


@kernel
def compute_line_cost(table, line):
    state, total_cost = int64(START_STATE), 0.0
    for index in range(len(line)):
        cost, state = advance_spelling(table, state, int64(line[index]))
        total_cost += cost
    return total_cost


def build_table(words):
    offsets = np.cumsum([0, *(len(word) + 1 for word in words)])
    return build_character_model(np.frombuffer(b"\n".join(words) + b"\n", np.uint8), offsets)


def list_events(word):
    """Yield each byte of `word` with its contexts, shortest first."""
    text = b"\n" + word.lower() + b"\n"
    for end in range(1, len(text)):
        yield text[end], [text[end - length : end] for length in range(min(end, 4) + 1)]


def compute_reference_cost(words, word):
    counts = defaultdict(Counter)
    for byte, contexts in (event for known in words for event in list_events(known)):
        for context in contexts:
            counts[context][byte] += 1
    cost = 0.0
    for byte, contexts in list_events(word):
        probability = 1 / 256
        for successors in filter(None, map(counts.get, contexts)):
            numerator = successors[byte] + len(successors) * probability
            probability = numerator / (successors.total() + len(successors))
        cost -= math.log(probability)
    return cost


@settings(max_examples=150)
@given(st.lists(WORD_STRATEGY, max_size=12), WORD_STRATEGY)
def test_spelling_cost_of_any_word_equals_witten_bell_reference(words, word):
    expected = compute_reference_cost(words, word)
    assert compute_line_cost(build_table(words), word + b"\n") == pytest.approx(expected)
