"""Batched states: get_start_states, compute_next_log_probs and advance_states."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ngramd
from ngramd.models.ngram.successors import MIN_CACHED_LOOKUPS

FIXTURES = Path(__file__).parents[2] / "fixtures/format_v1"
KINDS = ["ngram-8-bit", "suffix-array", "neural"]
BOS_ID = 1


@pytest.fixture(scope="module", params=[*KINDS, "mixture"])
def model(request):
    if request.param == "mixture":
        return ngramd.mix([ngramd.load(FIXTURES / f"{name}.ngram") for name in KINDS], [1, 2, 3])
    return ngramd.load(FIXTURES / f"{request.param}.ngram")


def assert_rows_equal_text_scores(model, contexts, bos=True):
    """Advance one state through each of `contexts`, which have equal word counts."""
    tokens = list(model.vocabulary())
    states = model.get_start_states(len(contexts), bos=bos)
    for words in zip(*map(str.split, contexts), strict=True):
        states = model.advance_states(states, [tokens.index(word) for word in words])
    rows = model.compute_next_log_probs(states)
    assert rows.shape == (len(contexts), len(tokens))
    for context, row in zip(contexts, rows, strict=True):
        expected = model.log_probabilities(tokens, context=context, bos=bos, eos=False)
        expected[BOS_ID] = -math.inf
        np.testing.assert_allclose(row, expected, atol=1e-5)


def test_compute_next_log_probs_returns_relative_frequencies_of_mle_model(train):
    model = train(["a b", "a b", "a c", "b"], order=2, smoothing="mle")
    tokens = list(model.vocabulary())
    states = model.get_start_states(2)
    states[1:] = model.advance_states(states[1:], [tokens.index("a")])
    probs = np.exp(model.compute_next_log_probs(states))
    expected = [[3 / 4, 1 / 4, 0], [0, 2 / 3, 1 / 3]]
    assert probs[:, [tokens.index(word) for word in "abc"]] == approx(np.array(expected))


@pytest.mark.parametrize("bos", [True, False])
def test_compute_next_log_probs_equals_text_scores_for_every_kind(model, bos):
    words = [model.next(top_k=1).next[0].token, *list(model.vocabulary())[3:6], "<unk>"]
    assert_rows_equal_text_scores(model, [f"{a} {b}" for a in words for b in words], bos)


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("smoothing", ["kneser-ney", "laplace", "mle", "stupid-backoff"])
def test_compute_next_log_probs_equals_text_scores_for_short_and_cached_lists(
    train, order, smoothing
):
    corpus = [f"w{index % 7} a w{index} b" for index in range(MIN_CACHED_LOOKUPS + 1)]
    model = train(corpus, order=order, smoothing=smoothing)
    assert_rows_equal_text_scores(model, ["w1 a", "a w8", "b a", "w8 b", "w1 a"])


def test_states_in_any_integer_type_or_layout_give_same_result(model):
    states = model.advance_states(model.get_start_states(3), np.array([3, 4, 5], np.uint8))
    original, expected = states.copy(), model.compute_next_log_probs(states)
    for variant in (states.tolist(), np.asfortranarray(states), states.astype(">i4")):
        assert np.array_equal(model.compute_next_log_probs(variant), expected)
    assert np.array_equal(model.compute_next_log_probs(states[::-1]), expected[::-1])
    model.advance_states(states, [5, 4, 3])
    assert np.array_equal(states, original)


def test_empty_batch_returns_empty_arrays(model):
    states = model.advance_states(model.get_start_states(0), [])
    assert model.compute_next_log_probs(states).shape == (0, len(list(model.vocabulary())))
    assert model.advance_states([], []).shape == states.shape


@pytest.mark.parametrize("count", [-1, 1.5, "2", None, 2**70])
def test_invalid_count_raises_input_error(model, count):
    with pytest.raises(ngramd.InputError, match="count must"):
        model.get_start_states(count)


@pytest.mark.parametrize(
    "token_ids", [[3], [[3], [4]], 3, [3, -1], [3, 2**32 + 3], [3, 2**70], [3.0, 4.0], "ab", None]
)
def test_invalid_token_ids_raise_input_error(model, token_ids):
    with pytest.raises(ngramd.InputError, match="token_ids must"):
        model.advance_states(model.get_start_states(2), token_ids)


def test_invalid_states_raise_input_error(model):
    valid = model.get_start_states(2)
    invalid = [valid[0], valid[:, 1:], np.hstack([valid, valid]), valid * 1.0, [[1], [1, 2]], None]
    for column in range(valid.shape[1]):
        for value in (1 << 40, -3):
            invalid.append(valid.copy())
            invalid[-1][1, column] = value
    for states in invalid:
        with pytest.raises(ngramd.InputError, match="states must"):
            model.compute_next_log_probs(states)
        with pytest.raises(ngramd.InputError, match="states must"):
            model.advance_states(states, [3, 4])


def test_random_states_are_refused_or_read_within_bounds(model):
    """The checked build raises IndexError for a read out of bounds."""
    rng, start = np.random.default_rng(0), model.get_start_states(1)
    accepted_count = 0
    for _ in range(300):
        values = rng.integers(-2, 2 ** rng.integers(1, 12, start.shape))
        states = np.where(rng.random(start.shape) < 0.5, values, start)
        with suppress(ngramd.InputError):
            model.compute_next_log_probs(states)
            model.compute_next_log_probs(model.advance_states(states, [rng.integers(8)]))
            accepted_count += 1
    assert accepted_count >= 10
