"""The default weight of the model, and the cost of unknown numbers."""

import json
import lzma
import math

import pytest

NUMBERS = [
    "7",
    "$20",
    "1999",
    "1,250,000",
    "3.14159",
    "10:30",
    "555-0199",
    "21st",
    "٢٠٢٤",
    "9" * 40,
]


def get_lm_weight(result):
    """Return the weight that the only hypothesis of `result`, whose scores are 0, was given."""
    [hypothesis] = result.ranking
    return hypothesis.total / hypothesis.log_probability


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("the boat", 1),
        ({"text": "the boat", "id": 3}, 1),
        ({"text": "the boat", "score": 0.0}, 0.5),
        ({"text": "the boat", "scores": {"acoustic": 0}}, 0.5),
    ],
)
def test_default_lm_weight_is_half_only_with_scores(arpa_model, item, expected):
    arc = {"from": 0, "to": 1} | (item if isinstance(item, dict) else {"text": item})
    lattice = {"start": 0, "end": 1, "arcs": [arc]}
    assert get_lm_weight(arpa_model.rank([item])) == pytest.approx(expected)
    assert get_lm_weight(arpa_model.rank([item], selection="mbr")) == pytest.approx(expected)
    assert get_lm_weight(arpa_model.decode([[item]])) == pytest.approx(expected)
    assert get_lm_weight(arpa_model.decode(lattice=lattice)) == pytest.approx(expected)
    assert get_lm_weight(arpa_model.rank([item], lm_weight=1)) == pytest.approx(1)


@pytest.mark.parametrize(("shared", "expected"), [({}, [0.5, 1, 2]), ({"lm_weight": 3}, [3, 3, 2])])
def test_each_list_of_a_batch_has_its_own_default_lm_weight(arpa_model, shared, expected):
    lists = [([{"text": "boat", "score": 0}], {}), (["boat"], {}), (["boat"], {"lm_weight": 2})]
    ranked = arpa_model.rank_batch([{"candidates": c} | o for c, o in lists], **shared)
    decoded = arpa_model.decode_batch([{"slots": [c]} | o for c, o in lists], **shared)
    assert list(map(get_lm_weight, ranked.results + decoded.results)) == pytest.approx(expected * 2)


@pytest.mark.parametrize("name", ["dev-clean", "dev-other"])
def test_default_weights_reduce_the_word_errors_of_real_lists(large_model, data, name):
    lines = lzma.decompress((data / f"asr/{name}.jsonl.xz").read_bytes()).splitlines()
    lists = list(map(json.loads, lines))
    errors = large_model.count_word_errors(lists, large_model.rank_batch(lists).results)
    assert errors.after < errors.before


def compute_total(model, word, **options):
    return model.rank([f"the {word} boat"], **options).ranking[0].total


@pytest.mark.parametrize("tokenizer", ["whitespace", "words"])
@pytest.mark.parametrize("number", NUMBERS)
def test_number_is_one_unknown_word_without_spelling_cost_if_the_model_has_no_digits(
    train, tokenizer, number
):
    model = train(["the boat drifts", "the river bends"], tokenizer=tokenizer, order=2)
    assert compute_total(model, number) == pytest.approx(model.log_probability("the <unk> boat"))
    assert compute_total(model, number) > compute_total(model, "drift")


@pytest.mark.parametrize("verbatim", [False, True])
@pytest.mark.parametrize("number", NUMBERS)
def test_unknown_number_costs_the_log_of_the_word_count(train, number, verbatim):
    model = train(["the boat has 12 oars"], order=2)
    expected = model.log_probability("the <unk> boat") - math.log(5)
    assert compute_total(model, number, verbatim=verbatim) == pytest.approx(expected)
    assert expected < compute_total(model, "12")


@pytest.mark.parametrize("word", ["b0at", "1xqzrt", "1a2b3c"])
def test_word_with_a_digit_keeps_its_spelling_cost(arpa_model, word):
    assert arpa_model.rank([word], details=True).ranking[0].terms.spelling_cost > 10


def test_spelling_cost_of_a_character_that_no_word_has_is_bounded(arpa_model):
    ranking = arpa_model.rank(["caf", "café"], details=True).ranking
    costs = {candidate.text: candidate.terms.spelling_cost for candidate in ranking}
    # "é" is two bytes, and each costs log(64) = 4.2.
    assert 0 < costs["café"] - costs["caf"] < 12
