import math
import pickle

import pytest

import ngramd
from tests.reference import compute_next_probabilities, generate_zipf_lines, sum_next_probabilities


def test_mixture_probability_is_weighted_sum_with_unk_divided_equally(arpa_model, trigram_model):
    mixture = ngramd.mix([arpa_model, trigram_model], [7, 3])
    assert mixture.weights == {"boat": 0.7, "harbour": 0.3}
    # They have "the" in common: boat lacks harbour's 38 other words, and harbour boat's 5.
    boat_unk, harbour_unk = (
        m.probability("<unk>", context="the") for m in (arpa_model, trigram_model)
    )
    expected = {
        "boat": 0.7 * 0.6 + 0.3 * harbour_unk / 6,
        "ferry": 0.7 * boat_unk / 39 + 0.3 * trigram_model.probability("ferry", context="the"),
        "zorp": 0.7 * boat_unk / 39 + 0.3 * harbour_unk / 6,
    }
    for word, probability in expected.items():
        assert mixture.probability(word, context="the") == pytest.approx(probability, rel=1e-5)
    assert mixture.explain("boat ferry zorp").oov == 1


@pytest.mark.parametrize("context", ["", "the", "the boat", "the ferry", "zorp"])
def test_mixture_sums_to_one_and_next_matches_exhaustive_scoring(
    arpa_model, trigram_model, context
):
    mixture = ngramd.mix([arpa_model, trigram_model])
    assert sum_next_probabilities(mixture, context) == pytest.approx(1, abs=1e-5)
    scored = compute_next_probabilities(mixture, context)
    output = mixture.next(context, top_k=5)
    assert output.end_probability == pytest.approx(scored.pop("</s>"))
    del scored["<unk>"]
    assert [t.probability for t in output.next] == pytest.approx(sorted(scored.values())[:-6:-1])


def test_mixture_scores_lines_as_independent_sentences(arpa_model, trigram_model):
    mixture, texts = (
        ngramd.mix([arpa_model, trigram_model]),
        ["the boat drifts", "the ferry leaves"],
    )
    joined_score = mixture.log_probability("\n".join(texts))
    assert joined_score == pytest.approx(mixture.log_probabilities(texts).sum())
    assert pickle.loads(pickle.dumps(mixture)).log_probability("\n".join(texts)) == joined_score


def test_mixture_of_one_component_ranks_as_that_component(trigram_model):
    candidates = ["the ferry leaves", "the zorp"]
    assert (
        ngramd.mix([trigram_model]).rank(candidates).ranking
        == trigram_model.rank(candidates).ranking
    )


def test_mix_with_heldout_text_finds_minimum_perplexity_weights(train):
    models = [train(generate_zipf_lines(300, words, seed=words), order=2) for words in (20, 200)]
    heldout = generate_zipf_lines(100, 20, seed=1) + generate_zipf_lines(100, 200, seed=2)
    fitted = ngramd.mix(models, heldout=heldout)
    grid = {n / 50: ngramd.mix(models, [n, 50 - n]).perplexity(heldout) for n in range(51)}
    assert fitted.perplexity(heldout) <= min(grid.values()) < min(grid[0], grid[1])
    assert fitted.weights[models[0].name] == pytest.approx(min(grid, key=grid.get), abs=0.02)


@pytest.mark.parametrize("weights", [[1], [0, 0], [2, -1], [1, math.nan], [1, "1"]])
def test_mix_with_invalid_weights_raises_input_error(arpa_model, trigram_model, weights):
    with pytest.raises(ngramd.InputError):
        ngramd.mix([arpa_model, trigram_model], weights)


def test_mix_with_incompatible_models_or_empty_heldout_raises_input_error(
    arpa_model, trigram_model, train
):
    with pytest.raises(ngramd.InputError, match="different tokenizers"):
        ngramd.mix([arpa_model, train(["the boat"], case="lower")])
    with pytest.raises(ngramd.InputError, match="same name"):
        ngramd.mix([arpa_model, arpa_model])
    with pytest.raises(ngramd.InputError, match="has no words"):
        ngramd.mix([arpa_model, trigram_model], heldout=["", " "])


@pytest.mark.parametrize("prefix", ["", "w1", "w49", "x"])
def test_mixture_next_on_large_vocabularies_matches_exhaustive_scoring(train, prefix):
    models = [
        train(generate_zipf_lines(2_000, words, seed=words), order=3) for words in (500, 3_000)
    ]
    mixture = ngramd.mix(models, [0.8, 0.2])
    for context in ["", "w1", "w2 w1", "w2900", "w400 w30"]:
        scored = compute_next_probabilities(mixture, context)
        words = [p for word, p in scored.items() if word.startswith(prefix) and word[0] != "<"]
        actual = [item.probability for item in mixture.next(context, prefix=prefix).next]
        assert actual == pytest.approx(sorted(words, reverse=True)[:10])
