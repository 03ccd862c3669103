import math
from collections import Counter

import pytest

import ngramd
from tests.reference import compute_next_probabilities, passes_chi_squared_test


def count_first_tokens(model, context, count, **options):
    samples = model.generate(context, samples=count, max_tokens=1, seed=1, **options).samples
    return Counter(sample.text or "</s>" for sample in samples)


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(1, None, 1), (0.5, None, 1), (3, None, 1), (1, 3, 1), (1, None, 0.9), (2, 5, 0.7)],
)
def test_generate_token_frequencies_fit_scored_distribution(arpa_model, temperature, top_k, top_p):
    probabilities = compute_next_probabilities(arpa_model, "river")
    del probabilities["<unk>"]
    top_tokens = sorted(probabilities, key=probabilities.get, reverse=True)[:top_k]
    weights = {token: probabilities[token] ** (1 / temperature) for token in top_tokens}
    nucleus = {}
    for token in top_tokens:
        if sum(nucleus.values()) < top_p * sum(weights.values()):
            nucleus[token] = weights[token]
    options = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    assert passes_chi_squared_test(
        count_first_tokens(arpa_model, "river", 3000, **options), nucleus
    )


def test_generate_with_top_p_on_tied_words_keeps_fewest_words(train):
    model = train(["a b c d"], order=1)  # each word, and the end, has a fifth of what is drawn
    assert len(count_first_tokens(model, "", 200, top_p=0.5)) == 3


@pytest.mark.parametrize("options", [{"temperature": 0}, {"top_k": 1}, {"top_p": 1e-300}])
def test_generate_with_greedy_options_returns_most_probable_tokens(arpa_model, options):
    [sample] = arpa_model.generate("the", base=10, **options).samples
    assert (sample.text, sample.finished) == ("boat drifts slowly", True)
    assert sample.log_probability == pytest.approx(-0.221849 - 0.096910 - 0.259637 - 0.070581)


def test_sample_log_probability_equals_score_of_its_text(trigram_model):
    samples = trigram_model.generate("a", samples=50, max_tokens=4, temperature=1.5, seed=3).samples
    assert {sample.finished for sample in samples} == {True, False}
    for sample in samples:
        assert len(sample.text.split()) + sample.finished <= 4
        expected = trigram_model.log_probability(sample.text, context="a", eos=sample.finished)
        assert sample.log_probability == pytest.approx(expected)


def test_generate_with_dominant_unk_never_returns_unk(train):
    model = train(["x <unk>"] * 500 + ["x y"], order=2)
    assert model.probability("<unk>", context="x") > 0.99
    assert count_first_tokens(model, "x", 50).keys() == {"x", "y", "</s>"}


def test_generate_with_same_seed_returns_same_result(trigram_model):
    first = trigram_model.generate(samples=5)
    assert trigram_model.generate(samples=5, seed=first.seed) == first
    assert trigram_model.generate(samples=5, seed=1) != trigram_model.generate(samples=5, seed=2)


@pytest.mark.parametrize(
    "options",
    [
        {"samples": 0},
        {"max_tokens": 0},
        {"temperature": -1},
        {"temperature": math.nan},
        {"top_k": 0},
        {"top_p": 0},
        {"top_p": 1.1},
        {"seed": -1},
        {"seed": 0.5},
    ],
)
def test_generate_with_invalid_option_raises_error_naming_the_field(arpa_model, options):
    with pytest.raises(ngramd.InputError) as caught:
        arpa_model.generate(**options)
    assert caught.value.field in options
