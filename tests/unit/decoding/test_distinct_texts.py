import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramd
from ngramd.schema.limits import Limits
from tests.unit.decoding.test_lattices import lattices, options

WORDS = ["the", "the", "ferry", "the ferry", "ferry the ferry", "The", "", "", "<eps>"]


def group_paths_by_text(result):
    groups = defaultdict(list)
    for path in result.ranking:
        groups[path.text].append(path)
    return groups


def assert_equals_grouped_paths(model, top_k, **request):
    groups = group_paths_by_text(model.decode(top_k=10**6, **request))
    totals = {text: np.logaddexp.reduce([p.total for p in paths]) for text, paths in groups.items()}
    result = model.decode(top_k=top_k, distinct=True, details=True, **request)

    assert result.exact
    expected_totals = sorted(totals.values(), reverse=True)[:top_k]
    assert [path.total for path in result.ranking] == pytest.approx(expected_totals, abs=1e-5)
    assert len(group_paths_by_text(result)) == len(expected_totals)
    for path in result.ranking:
        paths = groups[path.text]
        assert path.total == pytest.approx(totals[path.text], abs=1e-5)
        assert path.posterior == pytest.approx(sum(p.posterior for p in paths))
        [best] = [p for p in paths if p.choices == path.choices]
        assert best.total == pytest.approx(paths[0].total)
        assert path.log_probability == pytest.approx(best.log_probability)
        assert (path.tokens, path.oov) == (best.tokens, best.oov)
        assert [word.text for word in path.words] == path.text.split()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ngram-8-bit", WORDS),
        ("mixture", WORDS),
        ("ngram-32-bit", ["the", "the .", ".", ",", ""]),
        ("characters", ["t", "th", "he", "e", "h", " ", ""]),
        ("sentencepiece", ["the", ",", "the,", ""]),
    ],
)
@settings(max_examples=40)
@given(st.data(), options, st.sampled_from([1, 3, 1000]))
def test_distinct_texts_equal_all_paths_grouped_by_text(
    load_model, name, words, data, options, top_k
):
    lattice = data.draw(lattices(words))
    assert_equals_grouped_paths(load_model(name), top_k, lattice=lattice, **options)


def test_distinct_texts_of_a_confusion_network_with_boosts_equal_grouped_paths(arpa_model):
    slots = [["the", "boat", ""]] * 7
    assert_equals_grouped_paths(arpa_model, 20, slots=slots, boosts={"boat the": 2.5})


def test_distinct_prefers_two_paths_to_one_better_path(arpa_model):
    # "boat" has 0.3 + 0.3, and "river" 0.4.
    weights = [("boat", 0.3), ("river", 0.4), ("boat", 0.3)]
    slot = [{"text": text, "score": math.log(weight)} for text, weight in weights]
    [path] = arpa_model.decode([slot], lm_weight=0, distinct=True, details=True).ranking
    assert (path.text, path.choices) == ("boat", [0])
    assert (path.posterior, path.total, path.terms.score) == pytest.approx(
        (0.6, math.log(0.6), math.log(0.6))
    )


def test_distinct_finds_texts_whose_posterior_underflows(arpa_model):
    slot = ["the", {"text": "boat", "score": -1e4}, {"text": "", "score": -3e4}]
    assert_equals_grouped_paths(arpa_model, 100, slots=[slot] * 3)


def test_distinct_omits_impossible_texts_unless_all_are(arpa_model):
    impossible = {"text": "boat", "score": -math.inf}
    lists = [{"slots": [["the", impossible]]}, {"slots": [[impossible] * 2]}, {"slots": []}]
    results = arpa_model.decode_batch(lists, distinct=True, top_k=5).results
    assert [[(path.text, path.status) for path in result.ranking] for result in results] == [
        [("the", "ok")],
        [("boat", "zero")],
        [("", "ok")],
    ]


def test_distinct_sums_exponentially_many_paths(arpa_model):
    # n of 200 slots have the word on C(200, n) of 2^200 paths.
    result = arpa_model.decode([["the", ""]] * 200, lm_weight=0, distinct=True, top_k=3)
    assert result.exact
    assert {len(path.words): path.posterior for path in result.ranking} == pytest.approx(
        {count: math.comb(200, count) / 2**200 for count in (99, 100, 101)}
    )


def test_distinct_past_its_budget_returns_top_k_texts_as_inexact(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_decode_steps=100_000))
    slots = [["the", "boat", "river", ""]] * 40
    result = model.decode(slots, lm_weight=0, distinct=True, top_k=10)
    assert (result.exact, result.beam) == (False, None)
    assert len(group_paths_by_text(result)) == 10
    for better, worse in itertools.pairwise(result.ranking):
        assert better.total >= worse.total


def test_distinct_past_its_limit_raises_limit_error(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_decode_steps=2_000))
    with pytest.raises(ngramd.LimitError, match="distinct texts exceeds 8 times max_decode_steps"):
        model.decode([["the", "boat", "river", ""]] * 40, distinct=True, top_k=100)
