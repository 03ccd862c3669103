"""Named scores, MBR selection, histories and boosted unknown words."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ngramd
from ngramd.ranking.mbr import MAX_MBR_CANDIDATES
from ngramd.schema.limits import Limits
from tests.reference import compute_edit_distance

P_RIVER = 10**-0.920819
phrases = st.lists(st.sampled_from(["the", "boat", "Boat", "zorp", "acme"]), max_size=4).map(
    " ".join
)
candidate_lists = st.lists(
    st.fixed_dictionaries({"text": phrases, "score": st.floats(-3, 0)}), max_size=5
)


def get_totals(result):
    return {hypothesis.text: hypothesis.total for hypothesis in result.ranking}


def test_named_scores_are_weighted_and_added_to_score(arpa_model):
    item = {"text": "boat", "score": -1, "scores": {"acoustic": -20, "graph": -3}}
    options = {"lm_weight": 0, "score_weights": {"acoustic": 0.1}}
    lattice = {"start": 0, "end": 1, "arcs": [{"from": 0, "to": 1, **item}]}
    results = [
        arpa_model.rank([item, "river"], **options),
        arpa_model.rank_batch([{"candidates": [item], **options}]).results[0],
        arpa_model.decode([[item]], **options),
        arpa_model.decode(lattice=lattice, **options),
    ]
    assert [get_totals(result)["boat"] for result in results] == [-1 - 2 - 3] * 4


@pytest.mark.parametrize("weight", [1, 0, -1])
@pytest.mark.parametrize("scores", [{"score": -math.inf}, {"scores": {"a": -math.inf}}])
def test_score_of_minus_infinity_ranks_last_without_a_total(arpa_model, scores, weight):
    items = [{"text": "boat", **scores}, {"text": "zorp", "score": -1e6}]
    options = {"score_weights": {"a": weight}, "details": True}
    for result in (
        arpa_model.rank(items, **options),
        arpa_model.rank(items, selection="mbr", history="boat", **options),
        arpa_model.decode([items], top_k=2, **options),
    ):
        best, last = result.ranking
        assert (best.text, best.posterior) == ("zorp", 1)
        assert (last.total, last.posterior, last.status, last.terms.score) == (
            None,
            0,
            "zero",
            None,
        )


@pytest.mark.parametrize("score", [math.nan, math.inf])
def test_score_of_nan_or_infinity_raises_input_error(arpa_model, score):
    with pytest.raises(ngramd.InputError, match=r"candidates\[0\].scores\['a'\] must be"):
        arpa_model.rank([{"text": "boat", "scores": {"a": score}}])


def test_mbr_prefers_the_candidate_closest_to_the_others(arpa_model):
    posteriors = {"x y": 0.4, "a b": 0.35, "a c": 0.25}
    items = [{"text": text, "score": math.log(p)} for text, p in posteriors.items()]
    ranking = arpa_model.rank(items, lm_weight=0, selection="mbr").ranking
    assert [candidate.text for candidate in ranking] == ["a b", "a c", "x y"]
    # 0.4 * 2 + 0.25 * 1; 0.4 * 2 + 0.35 * 1; 0.6 * 2.
    assert [candidate.risk for candidate in ranking] == pytest.approx([1.05, 1.15, 1.2])
    [best] = arpa_model.rank(items, lm_weight=0, selection="mbr", top_k=1).ranking
    assert best == ranking[0]


@given(candidate_lists, st.floats(0.1, 3))
def test_mbr_risks_match_reference_distances(arpa_model, items, scale):
    ranking = arpa_model.rank(items, selection="mbr", posterior_scale=scale).ranking
    weights = [math.exp(scale * candidate.total) for candidate in ranking]
    posteriors = [weight / sum(weights) for weight in weights]
    words = [candidate.text.lower().split() for candidate in ranking]
    risks = [
        sum(
            p * compute_edit_distance(left, right)
            for p, right in zip(posteriors, words, strict=True)
        )
        for left in words
    ]
    assert [candidate.posterior for candidate in ranking] == pytest.approx(posteriors)
    assert [candidate.risk for candidate in ranking] == pytest.approx(risks, abs=1e-8)
    assert [candidate.risk for candidate in ranking] == sorted(c.risk for c in ranking)


def test_mbr_of_a_long_list_reorders_only_the_best_totals(arpa_model):
    items = [{"text": f"w{i}", "score": -i} for i in range(MAX_MBR_CANDIDATES + 2)]
    ranking = arpa_model.rank(items, lm_weight=0, selection="mbr").ranking
    assert [c.risk is None for c in ranking] == [False] * MAX_MBR_CANDIDATES + [True] * 2


def test_mbr_past_max_mbr_steps_raises_limit_error(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_mbr_steps=7))
    lists = [{"candidates": ["the boat", "the river"]}] * 2  # 4 steps each
    model.rank_batch(lists[:1], selection="mbr")
    with pytest.raises(ngramd.LimitError, match="max_mbr_steps=7"):
        model.rank_batch(lists, selection="mbr")


def test_history_term_is_the_log_ratio_of_cache_to_unigram_probability(arpa_model):
    options = {"lm_weight": 0, "history_weight": 2, "details": True}
    result = arpa_model.rank(["boat", "river"], history=["The river", "river"], **options)
    expected = {
        "river": math.log((2 + 1000 * P_RIVER) / 1003 / P_RIVER),
        "boat": math.log(1000 / 1003),
    }
    assert {c.text: c.terms.history for c in result.ranking} == pytest.approx(expected)
    assert get_totals(result) == pytest.approx({k: 2 * v for k, v in expected.items()})
    assert result.ranking[0].text == "river"


def test_history_disregards_ignored_tokens_and_all_but_the_last_words(arpa_model):
    history = "boat " + "the [NOISE] " * 2000
    options = {"lm_weight": 0, "history_weight": 1, "ignore_tokens": ["[NOISE]"]}
    [candidate] = arpa_model.rank(["boat [NOISE]"], history=history, **options).ranking
    assert candidate.total == pytest.approx(math.log(1000 / 3000))


def test_history_with_an_unknown_word_favors_only_that_spelling(arpa_model):
    plain = get_totals(arpa_model.rank(["zorp", "zarp"]))
    cached = get_totals(arpa_model.rank(["zorp", "zarp"], history="Zorp"))
    assert cached["zorp"] - plain["zorp"] > 1 > 0 > cached["zarp"] - plain["zarp"]


@given(st.lists(st.tuples(st.sampled_from([None, "a", 0]), candidate_lists), max_size=6), phrases)
def test_documents_of_a_batch_equal_single_requests_with_history(arpa_model, pairs, history):
    options = {"selection": "mbr", "history_weight": 3}
    lists = [{"document": document, "candidates": items} for document, items in pairs]
    results = arpa_model.rank_batch(lists, history=history, **options).results
    outputs = {}
    for (document, items), result in zip(pairs, results, strict=True):
        texts = [history] if document is None else outputs.setdefault(document, [history])
        assert result.ranking == arpa_model.rank(items, history=texts, **options).ranking
        texts += [candidate.text for candidate in result.ranking[:1]]


@pytest.mark.parametrize("phrase", ["okonkwo", "Okonkwo", "the okonkwo"])
def test_positive_boost_waives_the_spelling_cost_of_its_words(arpa_model, phrase):
    options = {"boosts": {phrase: 3, "zorp": -1}, "details": True}
    [expected] = arpa_model.rank(["the zorp"], details=True).ranking
    for result in (
        arpa_model.rank(["the OKONKWO okonkwo zorp"], **options),
        arpa_model.decode([["the OKONKWO"], ["okonkwo"], ["zorp"]], **options),
    ):
        assert result.ranking[0].terms.spelling_cost == expected.terms.spelling_cost > 0
        assert result.ranking[0].oov == 3


@pytest.mark.parametrize(
    "options", [{"tokenizer": "characters"}, {"prose": True}, {"smoothing": "mle"}], ids=str
)
def test_history_and_mbr_compare_words_under_any_model(train, options):
    model = train(["the boat", "the goat"], order=2, **options)
    candidates, request = ["the boat", "the goat"], {"selection": "mbr", "lm_weight": 0}
    assert [c.risk for c in model.rank(candidates, **request).ranking] == [0.5, 0.5]
    assert model.rank(candidates, history="A goat. Zorp!", **request).ranking[0].text == "the goat"


def test_rank_batch_with_mbr_limits_option_changes(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_lists=8))
    lists = [{"candidates": ["the"], "lm_weight": weight} for weight in (1, 2, 1, 2)]
    assert len(model.rank_batch(lists).results) == 4
    with pytest.raises(ngramd.LimitError, match="option changes between lists is 12"):
        model.rank_batch(lists, selection="mbr")
