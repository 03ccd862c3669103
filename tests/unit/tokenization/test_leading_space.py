"""The space that Whisper emits before the first word of a transcript."""

import pytest
from msgspec.structs import replace
from pytest import approx

import ngramd
from ngramd.tokenization import factory

CORPUS = ["the boat", "the boat drifts", "boa the"]


def list_tokens(model, text, **options):
    return [score.token for score in model.explain(text, eos=False, **options).per_token]


@pytest.fixture
def whisper_model(train, tokenizers):
    return train(CORPUS, tokenizer=tokenizers["whisper"])


@pytest.fixture
def earlier_model(train, tokenizers, monkeypatch):
    """A model with Whisper's tokenizer, whose header has no `leading_space`."""
    with monkeypatch.context() as patch:
        patch.setattr(factory, "replace", lambda config, **_: replace(config, leading_space=False))
        return train(CORPUS, tokenizer=tokenizers["whisper"])


def test_first_word_has_leading_space_in_training_and_scoring(whisper_model):
    assert whisper_model.next(top_k=1).next[0].token == "Ġthe"
    assert list_tokens(whisper_model, "the boat\nthe") == ["Ġthe", "Ġboa", "t", "</s>", "Ġthe"]
    assert whisper_model.next(top_k=1).next[0].text == "the"
    assert whisper_model.explain("the boat").per_token[0].start == 0


def test_chinese_sentence_has_no_leading_space(train, tokenizers):
    assert "Ġ" not in train(["曹操"], tokenizer=tokenizers["whisper"])


def test_model_without_the_setting_scores_like_other_byte_level_models(
    earlier_model, train, tokenizers
):
    byte_level_model = train(CORPUS, tokenizer=tokenizers["byte-level"])
    assert "leading_space" not in earlier_model.stored.file.metadata["tokenizer"]
    assert list_tokens(earlier_model, "the") == ["t", "he"]
    assert earlier_model.log_probabilities(CORPUS) == approx(
        byte_level_model.log_probabilities(CORPUS)
    )


@pytest.mark.parametrize("name", ["whisper_model", "earlier_model"])
@pytest.mark.parametrize("repeats_tokenizer", [False, True])
def test_convert_and_adapt_keep_the_setting(request, tokenizers, tmp_path, name, repeats_tokenizer):
    model = request.getfixturevalue(name)
    options = {"tokenizer": tokenizers["whisper"]} if repeats_tokenizer else {}
    ngramd.convert(model.path, tmp_path / "model.arpa")
    imported = ngramd.convert(tmp_path / "model.arpa", tmp_path / "a.ngram", bits=32, **options)
    adapted = ngramd.adapt(model, CORPUS, tmp_path / "b.ngram", weight=0.5, **options)
    assert imported.log_probabilities(CORPUS) == approx(model.log_probabilities(CORPUS), abs=1e-4)
    assert list_tokens(adapted, "the") == list_tokens(model, "the")
