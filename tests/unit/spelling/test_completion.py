import pytest


def list_texts(result):
    return [completion.text for completion in result.completions]


def test_complete_prefix_returns_phrases_with_chain_rule_probabilities(model):
    context = "as a matter"
    words = [word for word in model.vocabulary() if word.startswith("o")]
    prefix_probability = sum(model.probability(word, context=context) for word in words)

    first, second, *_ = model.complete(context, prefix="o").completions

    assert (first.text, second.text) == ("of fact", "of course")
    for completion in (first, second):
        expected = model.probability(completion.text, context=context) / prefix_probability
        assert completion.probability == pytest.approx(expected)


def test_complete_returns_top_k_distinct_phrases_in_order_within_max_words(model):
    completions = model.complete("the", top_k=8, max_words=2).completions
    probabilities = [completion.probability for completion in completions]
    assert len({completion.text for completion in completions}) == 8
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) <= 1
    assert max(len(completion.text.split()) for completion in completions) == 2


def test_complete_stops_where_no_next_word_is_probable(train):
    model = train([f"alpha beta {word}" for word in "abcdefghijklmnop"], smoothing="witten-bell")
    assert list_texts(model.complete(prefix="al", max_words=9, top_k=1)) == ["alpha beta"]


@pytest.mark.parametrize("prefix", ["recie", "rceei", "rwcei", "reei", "reccei", "xecei"])
def test_complete_prefix_with_one_typo_finds_the_word(model, prefix):
    assert list_texts(model.complete("he", prefix=prefix))[0] == "received the letter"


@pytest.mark.parametrize(
    ("context", "prefix", "expected"),
    [
        (None, "As a ma", "As a matter of fact"),
        ("as a", "Ma", "Matter of fact"),
        ("as a", "MA", "MATTER OF FACT"),
        ("AS A", "M", "MATTER OF FACT"),
        ("as", "a ", "a matter of fact"),
        ("I", "don’", "don’t think the"),
    ],
)
def test_complete_follows_the_typed_capitals_and_words(model, context, prefix, expected):
    assert expected in list_texts(model.complete(context, prefix=prefix))[:2]


@pytest.mark.parametrize("prefix", ["zzzzzz", "z" * 10_000])
def test_complete_prefix_of_no_word_returns_no_completions(model, prefix):
    assert model.complete("the", prefix=prefix).completions == []


def test_complete_prefix_ending_in_closing_punctuation_gets_a_space(model):
    assert all(
        text.startswith("fact, ") for text in list_texts(model.complete("of", prefix="fact,"))
    )
    assert all(text[1] != " " for text in list_texts(model.complete("of", prefix="(")))


def test_complete_offers_dictionary_words_that_the_model_lacks(model, tmp_path):
    (path := tmp_path / "terms.txt").write_text("MacBook\n")
    assert list_texts(model.complete("on", prefix="wednes"))[0] == "Wednesday"
    assert list_texts(model.complete("the", prefix="macboo", dictionaries=[path]))[0] == "MacBook"


@pytest.mark.parametrize(
    ("prefix", "expected"), [("İn", "İnce"), ("Is", "Islak"), ("İN", "İNCE"), ("DEĞ", "DEĞİRMENCİ")]
)
def test_complete_with_turkish_model_uses_its_capitals(train, fixtures_directory, prefix, expected):
    model = train(fixtures_directory / "reports/turkish-capitals/corpus.txt", order=3, bits=32)
    assert list_texts(model.complete(prefix=prefix, top_k=1, max_words=1)) == [expected]
