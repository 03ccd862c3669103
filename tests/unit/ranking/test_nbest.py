import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ngramd


def sort_by_index(result):
    return sorted(result.ranking, key=lambda candidate: candidate.index)


def test_rank_total_equals_the_weighted_sum_of_its_terms(arpa_model):
    candidates = ["boat", {"text": "old boat", "score": -0.5, "id": "x"}]
    weights = {"lm_weight": 0.5, "word_bonus": 0.25, "oov_penalty": 2, "boosts": {"boat": 3}}
    known, unknown = arpa_model.rank(
        candidates, context="the", following="drifts", base=10, details=True, **weights
    ).ranking
    # "<s> the boat", "the boat drifts", and "drifts </s>" after the backoff of "boat drifts".
    log10_prob = -0.221849 - 0.096910 - 0.124939 - 0.455932
    assert (known.log_probability, known.tokens) == (pytest.approx(log10_prob), 3)
    assert known.total == pytest.approx(0.5 * log10_prob * math.log(10) + 0.25 + 3)
    terms = unknown.terms
    assert (unknown.id, terms.words, terms.oov, terms.spelling_cost > 0) == ("x", 2, 1, True)
    assert unknown.total == pytest.approx(
        -0.5 + 0.5 * (terms.log_probability - terms.spelling_cost) + 0.5 - 2 + 3
    )
    assert known.posterior == pytest.approx(1 / (1 + math.exp(unknown.total - known.total)))
    assert [token.field for token in known.per_token] == ["text", "following", "following"]


def test_rank_is_stable_and_top_k_does_not_renormalize_posteriors(arpa_model):
    ranking = arpa_model.rank(["boat the", "the boat", "The boat"], top_k=2).ranking
    assert [candidate.index for candidate in ranking] == [1, 2]
    assert 0.49 < ranking[0].posterior == ranking[1].posterior < 0.5
    assert (
        arpa_model.rank([]).ranking
        == arpa_model.rank([], details=True, boosts={"a": 1}).ranking
        == []
    )


words = st.sampled_from(["the", "boat", "acme", "zorp"])
phrases = st.lists(words, min_size=1, max_size=3).map(tuple)


@given(st.lists(st.lists(words, max_size=7)), st.dictionaries(phrases, st.integers(-9, 9)))
def test_rank_adds_a_boost_for_each_occurrence_within_the_candidate(arpa_model, candidates, boosts):
    result = arpa_model.rank(
        [" ".join(candidate).title() + "." for candidate in candidates],
        context="the",
        following="boat acme",
        boosts={" ".join(phrase): value for phrase, value in boosts.items()},
        details=True,
    )
    assert [candidate.terms.boost for candidate in sort_by_index(result)] == [
        sum(v for p, v in boosts.items() for i in range(len(c)) if tuple(c[i : i + len(p)]) == p)
        for c in candidates
    ]


def test_rank_with_a_boost_prefers_an_unknown_word_in_a_model_without_unk(
    fixtures_directory, tmp_path
):
    model = ngramd.convert(fixtures_directory / "arpa/no-unk.arpa", tmp_path / "model.ngram")
    candidates = ["the boat drifts", "the acme drifts"]
    assert model.rank(candidates).ranking[0].index == 0
    assert model.rank(candidates, boosts={"acme": 30}).ranking[0].index == 1


@pytest.mark.parametrize(
    "options",
    [
        {"lm_weight": math.nan},
        {"word_bonus": 1e308},
        {"top_k": 0},
        {"boosts": {"a": math.inf}},
        {"boosts": {" ": 1}},
        {"candidates": "a string"},
        {"candidates": [{"score": 1}]},
        {"candidates": [{"text": "a", "score": math.nan}]},
    ],
)
def test_rank_with_an_invalid_value_raises_an_error_with_its_field(arpa_model, options):
    with pytest.raises(ngramd.InputError) as caught:
        arpa_model.rank(**{"candidates": ["a"], **options})
    assert caught.value.field in options


def test_next_with_a_prefix_applies_the_oov_fallback_and_does_not_renormalize(arpa_model):
    tokens = arpa_model.next("the", prefix="B").next
    assert [(token.token, token.order) for token in tokens] == [("boat", 3), ("bends", 1)]
    assert tokens[0].probability == pytest.approx(10**-0.221849)
    assert arpa_model.next("the", prefix="B", verbatim=True).next == []


@given(st.lists(st.sampled_from([-math.inf, -2.0, -1.0, 0.0, 3.0]), max_size=70))
def test_rank_order_equals_a_stable_sort(arpa_model, scores):
    ranking = arpa_model.rank([{"text": "the", "score": score} for score in scores]).ranking
    expected = sorted(range(len(scores)), key=lambda index: -scores[index])
    assert [candidate.index for candidate in ranking] == expected
