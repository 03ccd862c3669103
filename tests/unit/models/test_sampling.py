"""Sparse prediction and sampling on large vocabularies, against scoring each word."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given

import ngramd
from ngramd.models.base import SMALL_VOCABULARY_SIZE
from ngramd.models.sampling import sample_index
from ngramd.vocabulary.vocabulary import BOS, EOS
from tests.reference import (
    WORDS,
    arpa_models,
    compute_next_probabilities,
    generate_zipf_lines,
    passes_chi_squared_test,
    read_arpa_entries,
    write_arpa,
)

CONTEXTS = ["", "w1", "w1 w1", "w2 w1 w1", "w7 w2", "unknown"]
SAMPLE_COUNT = 10_000


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory, lines = (
        tmp_path_factory.mktemp("sampling"),
        generate_zipf_lines(5_000, 6_000, seed=0),
    )
    models = {
        f"{bits} bits": ngramd.train(lines, directory / f"{bits}.ngram", order=4, bits=bits)
        for bits in (4, 8, 32)
    }
    for order in (1, 2):
        models[f"order {order}"] = ngramd.train(lines, directory / f"o{order}.ngram", order=order)
    # Not normalized: n-grams are missing, and some are less probable than their backoff.
    rng = Random(0)
    entries = {
        ngram: (log10_prob - 2 * (len(ngram) > 1 and rng.random() < 0.2), backoff)
        for ngram, (log10_prob, backoff) in read_arpa_entries(models["32 bits"], directory).items()
        if len(ngram) == 1 or rng.random() < 0.7
    }
    arpa = write_arpa(directory / "unnormalized.arpa", 4, entries)
    models["unnormalized"] = ngramd.convert(arpa, directory / "unnormalized.ngram")
    other = ngramd.train(
        generate_zipf_lines(500, 9_000, seed=1), directory / "other.ngram", order=2
    )
    models["mixture"] = ngramd.mix([models["32 bits"], other], [1, 2])
    return models


def compute_state(model, context):
    return model._scorer.compute_context_state(
        context, ngramd.schema.requests.ScoringOptions()
    ).states[0]


@pytest.mark.parametrize(
    "name", ["4 bits", "8 bits", "32 bits", "order 1", "order 2", "unnormalized", "mixture"]
)
def test_sample_token_on_large_vocabulary_fits_scored_distribution(models, name):
    model, rng = models[name], Random(0)
    language_model = model.language_model
    assert len(language_model.vocabulary) > SMALL_VOCABULARY_SIZE
    for context in CONTEXTS:
        state = compute_state(model, context)
        ids = [language_model.sample_token(state, rng) for _ in range(SAMPLE_COUNT)]
        counts = Counter(language_model.vocabulary.get_words(ids))
        assert passes_chi_squared_test(counts, compute_next_probabilities(model, context)), context
    assert not passes_chi_squared_test(
        counts, compute_next_probabilities(models["4 bits"], "w2 w1 w1")
    )


def assert_distribution_matches_scores(model, context):
    actual = np.exp(model.language_model.compute_distribution(compute_state(model, context)))
    assert actual[BOS] == 0
    expected = list(compute_next_probabilities(model, context).values())
    np.testing.assert_allclose(np.delete(actual, BOS), expected, rtol=1e-9)


@given(arpa_models())
def test_compute_distribution_on_random_model_equals_each_word_score(shared_directory, arpa):
    model = ngramd.convert(
        write_arpa(shared_directory / "d.arpa", *arpa), shared_directory / "d.ngram", bits=32
    )
    for context in ["", *WORDS[:3], "a b", "a a", "b a c", "unknown"]:
        assert_distribution_matches_scores(model, context)


def test_sample_index_across_blocks_fits_weights():
    weights, rng = np.zeros(10_000), Random(0)
    weights[[0, 2_047, 2_048, 9_999]] = 1, 2, 3, 4
    counts = Counter(sample_index(weights, rng) for _ in range(2_000))
    assert passes_chi_squared_test(counts, {0: 1, 2_047: 2, 2_048: 3, 9_999: 4})


@pytest.mark.parametrize("name", ["4 bits", "32 bits", "order 1", "order 2", "unnormalized"])
@pytest.mark.parametrize(("temperature", "top_p"), [(0.7, 1), (1, 0.9), (2, 0.6)])
def test_sample_with_temperature_on_large_vocabulary_fits_exact_nucleus(
    models, name, temperature, top_p
):
    language_model, rng = models[name].language_model, Random(0)
    for context in ["", "w2 w1 w1", "w7 w2"]:
        probs = compute_next_probabilities(models[name], context)
        del probs["<unk>"]
        weights = {token: prob ** (1 / temperature) for token, prob in probs.items()}
        nucleus, remaining_mass = {}, top_p * sum(weights.values())
        for token in sorted(weights, key=weights.get, reverse=True):
            if remaining_mass > 0 or top_p == 1:
                nucleus[token] = weights[token]
                remaining_mass -= weights[token]
        state = compute_state(models[name], context)
        ids = [
            language_model.sample_with_temperature(state, temperature, top_p, rng)
            for _ in range(1_500)
        ]
        counts = Counter(language_model.vocabulary.get_words(ids))
        assert counts.keys() <= nucleus.keys(), context
        assert passes_chi_squared_test(counts, nucleus), context


@pytest.mark.parametrize("name", ["8 bits", "unnormalized"])
@pytest.mark.parametrize(("temperature", "top_p"), [(1e-300, 1), (1e-4, 1), (1, 1e-300)])
def test_sample_with_temperature_at_extreme_values_returns_most_probable_token(
    models, name, temperature, top_p
):
    language_model = models[name].language_model
    for context in CONTEXTS:
        state = compute_state(models[name], context)
        log_probs = language_model.compute_distribution(state)
        token = language_model.sample_with_temperature(state, temperature, top_p, Random(0))
        assert log_probs[token] == log_probs[EOS:].max()


@pytest.mark.parametrize("name", ["4 bits", "32 bits", "order 1", "unnormalized"])
@pytest.mark.parametrize(("k", "prefix"), [(1, ""), (10, ""), (3_000, ""), (5, "w3")])
def test_predict_top_k_on_large_vocabulary_matches_sorted_scores(models, name, k, prefix):
    language_model = models[name].language_model
    for context in CONTEXTS * 2:  # the second pass reads cached successor lists
        state = compute_state(models[name], context)
        words = enumerate(language_model.vocabulary)
        ids = np.array([i for i, word in words if i > EOS and word.startswith(prefix)], np.int32)
        scores = language_model.score_sequences(state[None], ids, np.arange(len(ids) + 1))
        expected = ids[np.argsort(-scores.log_probs, kind="stable")[:k]]
        assert language_model.predict_top_k(state, k, prefix).ids.tolist() == expected.tolist()
