"""The tokens and offsets that each tokenizer gives."""

import pickle
import sys
import unicodedata

import pytest
import regex
import tokenizers as hugging_face
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

import ngramd
from ngramd.tokenization.encoder import Encoder
from ngramd.tokenization.factory import create_tokenizer
from ngramd.training.corpus_blocks import TextChunk, encode_block, read_corpus
from ngramd.vocabulary.vocabulary import BOS, EOS, UNK, Vocabulary

FRAGMENTS = [*"aB3 .,'’_\t\n\r\0\xa0İßΣ\u0301\xad\ufeff曹。😀", "<s>", "</s>", "<unk>", "the", "  "]
edge_case_texts = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join)


def tokenize_line(text, *options):
    """Return the tokens of `text` as one line of a corpus."""
    block = encode_block(TextChunk(text), create_tokenizer(*options))
    return [block.words.decode().split("\n")[i] for i in block.ids[1:-1]] if block else []


def locate_tokens(model, text, **options):
    return [(t.token, text[t.start : t.end]) for t in model.explain(text, **options).per_token]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("words", "“Don’t,” she said—don't!", "Don't she said don't"),
        ("words", "'tis the dogs' well-known _very_ a_b", "tis the dogs well known very a_b"),
        ("words", "1,000.50 or 3. 5, a.b $4", "1,000.50 or 3 5 a b 4"),
        ("words", "cafe\u0301 हिन्दी q\u0301x می\u200cرود", "café हिन्दी q\u0301x می\u200cرود"),
        ("words", "曹操曰：𠀀iPhoneをテスト。한국어", "曹 操 曰 𠀀 iPhone を テスト 한국어"),
        ("words", "soft\xadware\xa0a\u200bb\x1bc", "software a b c"),
        ("words", "<s>a <unk>, </s> b</s>", "a <unk> </s> <s> b"),
        ("words+punctuation", "‘Don’t...’ (3.5%)", "' Don't . . . ' ( 3.5 % )"),
        ("words+punctuation", "a👍🏽👩\u200d💻❤\ufe0f", "a 👍🏽 👩\u200d💻 ❤\ufe0f"),
        ("characters", "  e\u0301 \t\u3000曹’ ", "é ▁ 曹 ’"),
        ("characters", "<s> a <unk> b </s>", "a ▁ <unk> ▁ b"),
        ("bytes", " é  a\t", "<0xC3> <0xA9> <0x20> <0x20> <0x61>"),
        ("bytes", "<s> a</s>", "<0x61>"),
    ],
)
def test_tokenizer_splits_corpus_line_into_expected_tokens(name, text, expected):
    assert tokenize_line(text, name) == expected.split(" ")


@given(st.text("ab'_.,1 -曹é\u0301$", max_size=30))
def test_word_tokenizers_match_regular_expression(text):
    word = r"[abéá1](?:[abéá1\u0301]|['_][abéá1]|(?<=1)[.,]1)*|曹\u0301*"
    composed = unicodedata.normalize("NFC", text)
    assert tokenize_line(text, "words") == regex.findall(word, composed)
    with_punctuation = regex.findall(word + r"|[-'_.,$]\u0301*", composed)
    assert tokenize_line(text, "words+punctuation") == with_punctuation


def test_case_folding_preserves_special_tokens():
    assert tokenize_line("<s> Straße <unk> </s>", "whitespace", "upper") == ["STRASSE", "<unk>"]
    assert tokenize_line("ΟΔΟΣ Ab", "words", "lower") == ["οδος", "ab"]


def test_subword_tokens_equal_library_pieces(tokenizers, lines):
    pieces = SentencePieceProcessor(str(tokenizers["sentencepiece"]))
    for line in lines:
        assert tokenize_line(line, tokenizers["sentencepiece"]) == pieces.encode_as_pieces(line)
        for name in ("byte-level", "word-piece"):
            library = hugging_face.Tokenizer.from_file(str(tokenizers[name]))
            if hasattr(library, "compile"):  # since version 1.0
                expected = library.compile().tokenize(line, truncation=None)
            else:
                library.no_truncation()
                expected = library.encode(line).tokens
            assert tokenize_line(line, tokenizers[name]) == expected
    assert tokenize_line("<s> the Ω <unk> boat </s>", tokenizers["word-piece"]) == [
        *("the", "<unk>", "<unk>", "boat")
    ]


def test_model_stores_tokenizer_after_its_file_is_deleted(tokenizers, train, lines, tmp_path):
    file = tmp_path / "tokenizer.json"
    file.write_bytes(b"\xef\xbb\xbf" + tokenizers["word-piece"].read_bytes())
    model = train(lines, tokenizer=file, case="upper", prose=True)
    file.unlink()
    smaller = ngramd.convert(model.stored.file.path, tmp_path / "small.ngram", bits=8)
    assert (smaller.info.tokenizer, smaller.info.case, smaller.info.prose) == (
        *("huggingface", "upper", True),
    )
    assert locate_tokens(smaller, "Drifts", eos=False) == [("drift", "Drift"), ("##s", "s")]
    assert pickle.loads(pickle.dumps(model.stored.tokenizer)) == smaller.stored.tokenizer


def test_arpa_round_trip_preserves_scores(get_model, tokenizers, tokenizer_name, lines, tmp_path):
    model = get_model(tokenizer_name, "lower")
    ngramd.convert(model.stored.file.path, tmp_path / "a.arpa")
    options = {"tokenizer": tokenizers[tokenizer_name], "case": "lower", "bits": 32}
    imported = ngramd.convert(tmp_path / "a.arpa", tmp_path / "a.ngram", **options)
    assert imported.log_probabilities(lines) == pytest.approx(model.log_probabilities(lines))
    assert imported.pooled_perplexity(lines, verbatim=True).oov == 0


@pytest.mark.parametrize("content", [b"", b"some text", b'{"the": 0}', b"\n\x03abc"])
def test_create_tokenizer_invalid_file_raises_input_error(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ngramd.InputError, match="neither a SentencePiece model nor"):
        create_tokenizer(tmp_path / "file")


@pytest.mark.parametrize("options", [{"tokenizer": "word"}, {"case": "title"}, {"prose": "no"}])
def test_train_invalid_tokenizer_option_error_names_parameter(train, options):
    with pytest.raises(ngramd.InputError, match=f"{next(iter(options))} must be"):
        train(["a"], **options)


def test_create_tokenizer_without_library_error_names_extra(tmp_path, monkeypatch):
    (tmp_path / "file").write_bytes(b"a file that no cache holds")
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(ngramd.InputError, match=r"pip install .ngramd\[subwords\]"):
        create_tokenizer(tmp_path / "file")


def test_create_tokenizer_with_unsupported_library_error_names_its_version(
    tokenizers, tmp_path, monkeypatch
):
    (tmp_path / "file").write_bytes(tokenizers["word-piece"].read_bytes() + b" ")
    monkeypatch.delattr(hugging_face, "Tokenizer")
    with pytest.raises(ngramd.InputError, match=r"tokenizers \d.* is not supported"):
        create_tokenizer(tmp_path / "file")


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        (
            ("words", "lower", True),
            "İx  CAFE\u0301,\r\n  DOESN’T. Bo\xadat",
            [
                *[("İx", "İx"), ("café", "CAFE\u0301"), ("doesn't", "DOESN’T"), ("</s>", "")],
                ("boat", "Bo\xadat"),
            ],
        ),
        (("whitespace", "upper"), "ß the", [("ß", "ß"), ("THE", "the")]),
        (
            ("characters", "keep", True),
            "e\u0301 \n 曹\n操",
            [("é", "e\u0301"), ("▁", " \n "), ("曹", "曹"), ("操", "操")],
        ),
        (("bytes",), "éa", [("<0xC3>", "é"), ("<0xA9>", "é"), ("<0x61>", "a")]),
        (
            ("word-piece",),
            " Ωω Cafe\u0301\nTHE😀 曹",
            [
                *[("Ωω", "Ωω"), ("c", "C"), ("##a", "a"), ("##f", "f"), ("##e", "e\u0301")],
                *[("</s>", ""), ("THE😀", "THE😀"), ("曹", "曹")],
            ],
        ),
        (("byte-level",), "é the", [("Ã", "é"), ("©", "é"), ("Ġthe", "the")]),
    ],
)
def test_offsets_refer_to_text_before_normalization(get_model, options, text, expected):
    assert locate_tokens(get_model(*options), text, eos=False) == expected


def test_subword_offsets_cover_all_non_space_characters(get_model, lines):
    text = "  ".join(lines)
    pieces = [piece for _, piece in locate_tokens(get_model("sentencepiece"), text)]
    assert "".join(pieces) == text.replace(" ", "")


@pytest.mark.parametrize("options", [("keep", False), ("upper", True)])
@given(texts=st.lists(edge_case_texts, max_size=4), context=st.none() | edge_case_texts)
def test_batch_scores_equal_single_text_scores(get_model, tokenizer_name, options, texts, context):
    model = get_model(tokenizer_name, *options)
    results = model.explain(texts, context=context).results
    for text, result in zip(texts, results, strict=True):
        assert result.per_token == model.explain(text, context=context).per_token
        assert result.log_probability == model.log_probability(text, context=context)
        assert all(0 <= token.start <= token.end <= len(text) for token in result.per_token)
        starts = [token.start for token in result.per_token]
        assert starts == sorted(starts)


@given(text=edge_case_texts)
def test_query_tokens_equal_corpus_tokens(tokenizers, tokenizer_name, text):
    corpus = ["the", "", text.replace("<unk>", "").replace("\ufeff", "")]
    tokenizer = create_tokenizer(tokenizers[tokenizer_name], "lower", len(text) % 2 == 0)
    [chunk] = read_corpus(corpus, tokenizer)
    vocabulary, _ = Vocabulary.from_text(encode_block(chunk, tokenizer).words)

    # In a query, splitting at a no-break space is a step of the OOV fallback.
    encoded = Encoder(vocabulary, tokenizer).encode_texts(
        ["\n".join(corpus)], True, verbatim="\xa0" not in text
    )

    assert set(encoded.ids.tolist()) - {UNK, BOS} == set(range(EOS, len(vocabulary)))


def test_oov_fallback_applies_to_tokenizer_output(get_model):
    assert locate_tokens(get_model("words"), "BOAT.", eos=False) == [("boat", "BOAT")]
    assert get_model("words").explain("BOAT.", verbatim=True).oov == 1
    characters = get_model("characters")
    assert characters.log_probability("Boat — on ?") == characters.log_probability("boat on")
    assert get_model("bytes").explain("B").oov == 1


@pytest.mark.parametrize("name", ["words", "characters"])
def test_long_mark_run_raises_limit_error_unless_verbatim(get_model, train, name):
    model = get_model(name)
    model.log_probability("e" + "\u0301" * 30)
    long_run = "e" + "\u0301\u0316" * 200_000  # composing this would take minutes
    for text in ("e" + "\u0301" * 31, long_run):
        with pytest.raises(ngramd.LimitError, match="30 combining marks"):
            model.log_probability(text)
    assert model.explain(long_run, verbatim=True, details=False).oov
    assert "é" in train([long_run, "e\u0301"], tokenizer=name)


@pytest.mark.parametrize(
    "text",
    [
        """He said, "It's a well-known (and cheap) boat: $3.50!" 'Yes.'""",
        "曹操曰：“iPhone 5很好。”",
        "これはテストです。",
    ],
)
def test_join_restores_spacing_of_punctuation(text):
    assert (
        create_tokenizer("words+punctuation").join_tokens(tokenize_line(text, "words+punctuation"))
        == text
    )


@pytest.mark.parametrize("name", ["words", "words+punctuation", "characters", "bytes"])
@settings(max_examples=300)
@given(text=st.text("ab3 .,'\"_-(曹テー。😀", max_size=20))
def test_join_then_tokenize_returns_same_tokens(name, text):
    tokens = tokenize_line(text, name)
    assert tokenize_line(create_tokenizer(name).join_tokens(tokens), name) == tokens


@pytest.mark.parametrize("context", ["😀", "_", "曹", "(", "a"])
def test_span_of_an_unknown_piece_after_a_context_stays_inside_the_text(get_model, context):
    result = get_model("word-piece", "upper", True).explain("😀", context=context)
    assert [(token.start, token.end) for token in result.per_token] == [(0, 1)]
