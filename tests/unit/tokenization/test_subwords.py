"""Subword tokens at the junctions of context, text and following."""

import pytest

import ngramd


@pytest.mark.parametrize("name", ["byte-level", "sentencepiece", "word-piece"])
@pytest.mark.parametrize(
    ("context", "text", "following", "concatenation"),
    [
        ("The boat", ",", "and the heron", "The boat, and the heron"),
        ("The", "boat", ", and the heron", "The boat, and the heron"),
        ("The boat ", ",", " and", "The boat , and"),
        ("The", "boat ", ".", "The boat ."),
        ("The heron doesn", "'t", ".", "The heron doesn't."),
        ("The (", "boat", ")", "The (boat)"),
        ("The", "river-", "boat", "The river-boat"),
        ("The boat", "", ", and", "The boat, and"),
        ("曹", "操", "sees", "曹操sees"),
    ],
)
def test_rank_at_junctions_scores_like_concatenation(
    get_model, name, context, text, following, concatenation
):
    model = get_model(name)

    [candidate] = model.rank([text], context=context, following=following, details=True).ranking

    expected = model.explain(concatenation).per_token[-candidate.tokens :]
    total = model.log_probability(context, eos=False) + candidate.log_probability
    assert total == pytest.approx(model.log_probability(concatenation))
    assert [token.oov or token.token for token in candidate.per_token] == [
        token.oov or token.token for token in expected
    ]


@pytest.mark.parametrize("name", ["byte-level", "sentencepiece"])
def test_probability_of_punctuation_equals_that_of_next(get_model, name):
    model = get_model(name)
    [comma] = model.next("The boat drifts slowly", prefix=",").next
    result = model.explain(",", context="The boat drifts slowly")
    assert result.log_probability == pytest.approx(comma.log_probability)
    assert [(token.token, token.start, token.end) for token in result.per_token] == [(",", 0, 1)]


@pytest.mark.parametrize("name", ["byte-level", "sentencepiece"])
def test_decode_attaches_punctuation_choice_to_previous_word(get_model, name):
    model = get_model(name)
    [path] = model.decode([["The boat"], [","], ["and"]]).ranking
    assert path.text == "The boat, and"
    assert path.log_probability == pytest.approx(model.log_probability(path.text))


def test_piece_outside_sentencepiece_vocabulary_scores_like_kenlm(fixtures_directory, tmp_path):
    case = fixtures_directory / "reports/sentencepiece-rare-pieces"
    model = ngramd.convert(
        case / "lm.arpa", tmp_path / "model.ngram", bits=32, tokenizer=case / "sp.model"
    )
    texts = ["the miller grinds the wheat", "the miller sells the flour?"]

    log10_probs = model.log_probabilities(texts, base=10, verbatim=True)

    assert log10_probs == pytest.approx([-7.4839, -9.3508], abs=1e-4)  # from KenLM's `query`
    assert model.next("the flour", prefix="?").next[0].text == "?"
