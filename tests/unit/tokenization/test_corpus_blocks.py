"""A sentence that is longer than a block."""

import random

import pytest

import ngramd
from ngramd.tokenization.factory import create_tokenizer
from ngramd.training import corpus_blocks as corpus

PARTS = ["the", "boat", "doesn’t", "3.50", "ΟΔΟΣ", "e\u0301", "曹操", ",", ". ", "<unk>", "</s>"]


def read_tokens(sources, tokenizer):
    chunks, tokens = list(corpus.read_corpus(sources, tokenizer)), []
    for block in filter(None, (corpus.encode_block(chunk, tokenizer) for chunk in chunks)):
        words = block.words.decode().split("\n")
        assert block.frequencies[3:].all() and block.frequencies.sum() == len(block.ids)
        tokens += [words[i] for i in block.ids]
    return tokens, max(len(chunk.text) for chunk in chunks)


@pytest.mark.parametrize("prose", [False, True])
@pytest.mark.parametrize("spaces", [["", " ", " ", "  \t"], [""]])
def test_read_corpus_small_chunks_give_same_tokens_as_one_chunk(
    tokenizers, tokenizer_name, prose, spaces, monkeypatch, tmp_path
):
    rng = random.Random(1)
    line = "".join(rng.choice(PARTS) + rng.choice(spaces) for _ in range(6000))
    text = f"a b\n\n<s> {line} </s>\nc"
    (tmp_path / "corpus").write_text(text, encoding="utf-8")
    tokenizer = create_tokenizer(tokenizers[tokenizer_name], "lower", prose)
    expected, _ = read_tokens([text], tokenizer)
    monkeypatch.setattr(corpus, "BLOCK_CHARACTERS", 1500)
    for source in (text, tmp_path / "corpus"):
        tokens, max_length = read_tokens([source], tokenizer)
        assert tokens == expected
        assert prose or max_length < 4000


@pytest.mark.parametrize("name", ["words", "characters", "bytes"])
def test_read_corpus_splits_long_line_without_spaces(name, monkeypatch):
    monkeypatch.setattr(corpus, "BLOCK_CHARACTERS", 1500)
    tokens, max_length = read_tokens(["曹操" * 5000], create_tokenizer(name))
    assert len(tokens) == 2 + (30_000 if name == "bytes" else 10_000) and max_length < 4000


def test_train_word_over_length_limit_raises_data_error(monkeypatch, train):
    monkeypatch.setattr(corpus, "BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr(corpus, "MAX_UNSPLIT_CHARACTERS", 5000)
    assert "a" * 4000 in train(["b " * 900 + "a" * 4000 + " b" * 900])
    with pytest.raises(ngramd.DataError, match="use the tokenizer characters"):
        train(["a" * 10_000])


@pytest.mark.parametrize("space", ["\xa0", "\u2009", "\u3000", "\u200b", "\x85", "\f"])
def test_train_splits_at_unicode_space_like_a_query(train, space):
    model = train([f"the{space}cat sat"], order=2)
    assert model.info.fingerprint == train(["the cat sat"], order=2).info.fingerprint
    assert model.log_probability(f"the{space}cat sat") == model.log_probability("the cat sat")


@pytest.mark.parametrize(
    "line",
    [
        "<s> <s> the boat </s> </s>\n<s> <s> it drifts </s> </s>",
        "<s> the boat </s> <s> it drifts </s>",
        "the boat </s> it drifts </s>",
    ],
)
def test_train_special_tokens_inside_a_line_are_boundaries(train, tokenizers, tokenizer_name, line):
    options = {"tokenizer": tokenizers[tokenizer_name], "order": 2}
    expected = train(["the boat", "it drifts"], **options).info.fingerprint
    assert train([line], **options).info.fingerprint == expected


def test_train_padded_corpus_scores_like_lmplz_skip_symbols(train, fixtures_directory):
    model = train(fixtures_directory / "reports/markers-inside-corpus-lines/marked.txt", order=3)
    assert model.log_probability("the miller sells the flour", base=10) == pytest.approx(
        -1.6162, abs=1e-4
    )
