"""Which tokens a boosted phrase matches."""

import pytest


def get_boosts(model, texts, boosts, **options):
    ranking = model.rank(texts, boosts=boosts, details=True, **options).ranking
    return [candidate.terms.boost for candidate in sorted(ranking, key=lambda c: c.index)]


def test_boost_waives_the_spelling_cost_of_unknown_bytes_of_a_character(train):
    model = train(["abc"], tokenizer="bytes")
    boosted, other = model.rank(["É", "我"], boosts={"É": 1.0}, details=True).ranking
    assert (boosted.text, boosted.terms.spelling_cost) == ("É", 0)
    assert other.terms.spelling_cost > 0


@pytest.mark.parametrize("boost", ["o'neil", "o’neil"])
def test_boost_matches_both_apostrophes_of_a_vocabulary(train, boost):
    model = train(["o'neil o’neil"], order=1)
    assert get_boosts(model, ["o'neil", "o’neil", "oneil"], {boost: 2}) == [2, 2, 0]


def test_boost_distinguishes_only_the_cases_that_the_model_has(train):
    model = train(["Apple apple Acme"], order=1)
    texts = ["Apple", "apple", "Acme", "ACME"]
    assert get_boosts(model, texts, {"Apple": 1, "acme": 10}) == [1, 0, 10, 10]
    assert get_boosts(model, texts, {"Apple": 1, "acme": 10}, verbatim=True) == [1, 0, 0, 0]


def test_boost_matches_a_token_with_attached_punctuation(train):
    model = train(["the blue nile, and the nile"], order=1)
    assert get_boosts(model, ["the blue nile, and"], {"blue nile": 3}) == [3]


def test_boost_does_not_extend_into_the_following_text(arpa_model):
    assert get_boosts(arpa_model, ["the"], {"the boat": 1, "boat": 2}, following="boat") == [0]


def test_lattice_phrase_boost_spans_arcs_and_empty_arcs(arpa_model):
    arcs = [(0, 1, "blue", 0), (1, 2, "", 0), (2, 3, "nile", -20), (2, 3, "sky", 0)]
    arcs = [dict(zip(("from", "to", "text", "score"), arc, strict=True)) for arc in arcs]
    lattice = {"start": 0, "end": 3, "arcs": arcs}
    assert arpa_model.decode(lattice=lattice).ranking[0].text == "blue sky"
    result = arpa_model.decode(lattice=lattice, boosts={"blue nile": 100})
    assert (result.ranking[0].text, result.arcs[2].posterior) == ("blue nile", pytest.approx(1))


def test_boosts_accept_an_unknown_word_of_punctuation_on_two_lines(arpa_model):
    assert get_boosts(arpa_model, ["-\n,", "boat"], {"boat": 1}) == [0, 1]
