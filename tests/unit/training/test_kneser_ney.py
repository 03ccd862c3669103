from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ngramd
from ngramd.training.estimators import kneser_ney
from tests import reference
from tests.reference import WORDS, corpora, join_sentences


def test_bigram_probabilities_match_hand_calculation(train):
    # Unigrams count predecessors: a 1, b 2, </s> 1. No count is 3, so the discounts are 0.5 and 1,
    # which free 2/4 for V = 4 tokens: P(b) = (2 - 1) / 4 + 1/8 = 3/8.
    # "a" leads once to b: P(b | a) = (1 - 0.5) / 1 + 0.5 * 3/8.
    model = train(["a b", "b"], order=2)
    assert model.probability("b", context="", bos=False) == pytest.approx(3 / 8)
    assert model.probability("b", context="a") == pytest.approx(11 / 16)
    assert model.probability("zebra", context="a") == pytest.approx(0.5 * 1 / 8)


def test_compute_discounts_matches_chen_and_goodman():
    # Y = 10 / (10 + 2 * 5) = 1/2: 1 - 2Y * 5/10, 2 - 3Y * 4/5, 3 - 4Y * 3/4.
    assert kneser_ney.compute_discounts(Counter({1: 10, 2: 5, 3: 4, 4: 3})) == pytest.approx(
        [0.5, 0.8, 1.5]
    )


@given(corpora, st.integers(1, 7), st.lists(st.sampled_from(WORDS), max_size=6), st.booleans())
def test_every_context_matches_reference_and_sums_to_one(
    shared_directory, corpus, order, words, bos
):
    model = ngramd.train(
        join_sentences(corpus), shared_directory / "kn.ngram", order=order, bits=32
    )
    expected = reference.build_kneser_ney(corpus, order)
    for context in (words, corpus[0], corpus[-1][:2]):
        history = ("<s>",) * bos + tuple(context)
        history = history[max(len(history) - order + 1, 0) :]
        actual = reference.compute_next_probabilities(model, " ".join(context), bos)
        assert actual == pytest.approx({word: expected(word, history) for word in actual}, rel=1e-5)
        assert sum(actual.values()) == pytest.approx(1, abs=1e-5)


def test_order_twenty_model_matches_longest_ngrams_and_sums_to_one(train):
    words = [f"w{i}" for i in range(25)]
    model = train([" ".join(words), " ".join(words[3:])], order=20)
    assert [token.order for token in model.explain(" ".join(words)).per_token][-8:] == [20] * 8
    assert reference.sum_next_probabilities(model, " ".join(words[:22])) == pytest.approx(
        1, abs=1e-5
    )
