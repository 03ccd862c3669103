"""The cost of characters that a model cannot score."""

import pytest

import ngramd

CORPUS = ["he opened the door", "i do not know", "he said no", "the door opened"]
UNSCORABLE = ["???", "***", "😀", "+", "#", "\x01", "-----", ",;,;,"]


@pytest.fixture(scope="module")
def model(tokenizers, tokenizer_name, tmp_path_factory):
    """Return a model that has no punctuation."""
    output = tmp_path_factory.mktemp("symbols") / "model.ngram"
    return ngramd.train(CORPUS, output, order=3, bits=32, tokenizer=tokenizers[tokenizer_name])


@pytest.fixture(scope="module", params=["whitespace", "words", "words+punctuation"])
def word_model(request, tmp_path_factory):
    output = tmp_path_factory.mktemp("symbols") / "model.ngram"
    return ngramd.train(CORPUS, output, order=3, bits=32, tokenizer=request.param)


@pytest.mark.parametrize("text", [*UNSCORABLE, ",", "...", "\xad", "\ufeff", "\u200b", "\u200e"])
def test_text_without_words_costs_at_least_an_unknown_word(model, text):
    context = "he opened the "
    result = model.explain(text, context=context)

    assert result.oov >= 1 and result.log_probability < 0
    assert model.rank([text, "door"], context=context).ranking[0].text == "door"
    assert model.decode([[text, "door"]], context=context).ranking[0].choices == [1]


def test_rank_lone_bos_candidate_is_not_free(model):
    assert model.rank(["<s>", "door"], context="he opened the ").ranking[0].text == "door"


def test_perplexity_counts_each_run_of_symbols(model):
    result = model.explain("i do not know" + " !!! ??? ... *** ---" * 100, measure="perplexity")
    assert result.oov >= 500
    assert result.perplexity > 3 * model.pooled_perplexity(["i do not know"]).perplexity


@pytest.mark.parametrize("symbols", UNSCORABLE)
def test_detached_symbols_score_as_an_unknown_word(word_model, symbols):
    result = word_model.explain(f"he opened {symbols} the door")
    assert result.log_probability == word_model.log_probability("he opened zebra the door")
    assert (result.oov, result.skipped) == (1, 0)


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("he opened the door", 0),
        ("He opened the door.", 1),
        ("“He opened—the (door)!”", 4),
        ("he , opened -- the door . . .", 5),
        ("he _opened_ the *door*?!", 4),
        ("he opened the door!!!", 1),
    ],
)
def test_ordinary_punctuation_is_free_and_reported(word_model, text, skipped):
    result = word_model.explain(text)
    assert result.log_probability == word_model.log_probability("he opened the door")
    assert (result.oov, result.skipped) == (0, skipped)


def test_ordinary_punctuation_is_not_free_when_repeated(word_model):
    # A detached comma weighs 2, and 10 is free between two words.
    result = word_model.explain("he opened" + " ," * 8 + " the door")
    assert (result.skipped, result.oov) == (5, 3)
    assert word_model.explain("he opened the door" + "!" * 11).oov == 1


def test_punctuation_alone_in_context_or_following_is_free(word_model):
    [candidate] = word_model.rank(["he said no"], context="“", following=".”").ranking
    assert candidate.log_probability == word_model.log_probability("he said no")
