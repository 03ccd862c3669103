import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ngramd
from ngramd.tokenization.boundaries import COLUMN_COUNT, OOV, SPELLING_COST, TOKENS
from ngramd.tokenization.encoder import Encoder, TextRole, build_uniform_edges, run_encoder
from ngramd.tokenization.encoding_kernel import (
    COMPLETE,
    NEEDS_VARIANTS,
    OUTPUT_FULL,
    WRONG_TEXT_COUNT,
    encode_utf8,
)
from ngramd.tokenization.factory import create_tokenizer
from ngramd.tokenization.state import EncoderOutput
from ngramd.vocabulary.scanner import PADDING_BYTES
from ngramd.vocabulary.vocabulary import BOS, Vocabulary


def get_tokens(model, text, **options):
    return [token.token for token in model.explain(text, **options).per_token]


@pytest.fixture(scope="module")
def normalized_model(tmp_path_factory):
    corpus = ["the café don't mr. 'tis NASA Paris paris , . ... οδος STRASSE"]
    return ngramd.train(
        corpus, tmp_path_factory.mktemp("normalized_model") / "normalized_model.ngram"
    )


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("The", "the"),
        ("nasa", "NASA"),
        ("Paris PARIS", "Paris paris"),
        (unicodedata.normalize("NFD", "Café"), "café"),
        ("Don’t", "don't"),
        ("ΟΔΟΣ straße", "οδος STRASSE"),
        ("“Paris,” (the).", "Paris , the ."),
        ("the.... — !", "the ... ."),
        ("(Mr.), ’Tis,", "mr. , 'tis ,"),
        ("the\u00a0café\u3000\ufeff", "the café"),
        ("“Zebra”,", "Zebra ,"),
    ],
)
def test_oov_fallback_raw_text_gives_normalized_tokens(normalized_model, raw, expected):
    assert get_tokens(normalized_model, raw, eos=False) == expected.split()
    assert normalized_model.log_probability(raw) == normalized_model.log_probability(
        expected, verbatim=True
    )


def test_verbatim_disables_oov_fallback(arpa_model):
    assert arpa_model.log_probability("The boat drifts.") == arpa_model.log_probability(
        "the boat drifts"
    )
    strict = arpa_model.explain("The boat drifts", verbatim=True, base=10)
    assert (strict.oov, strict.log_probability) == (1, pytest.approx(-3.8571, abs=1e-4))


def test_offsets_of_non_ascii_text_count_input_characters(normalized_model):
    texts = ["😀 “Cafe\u0301,”\nthe </s>", "é the"]
    first, second = (result.per_token for result in normalized_model.explain(texts).results)
    surface_forms = [texts[0][t.start : t.end] for t in first]
    assert surface_forms == [
        "😀",
        "Cafe\u0301",
        ",",
        "",
        "the",
        "</s>",
    ]
    assert [(t.start, t.end) for t in second] == [(0, 1), (2, 5), (5, 5)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<s> the boat </s>", "the boat </s>"),
        ("<s> <s> the </s> </s>", "<s> the </s> </s>"),
        ("the\r\n\n <s> boat\n", "the </s> boat </s>"),
        ("<s> </s>", "</s>"),
        ("the\0boat", "the boat </s>"),
    ],
)
def test_encode_special_tokens_and_line_breaks_give_sentence_boundaries(arpa_model, text, expected):
    assert get_tokens(arpa_model, text) == expected.split()


def test_special_tokens_override_options_at_edges_and_are_unknown_inside(arpa_model):
    marked = arpa_model.log_probability("<s> the boat </s>", bos=False, eos=False)
    assert marked == arpa_model.log_probability("the boat")
    for word in ("<s>", "</s>", "<S>", "<unk>"):
        inside = arpa_model.explain(f"the {word} boat")
        assert (inside.oov, inside.log_probability) == (1, arpa_model.log_probability("the x boat"))


@given(st.lists(st.text("the boT.“é\n\0<s>/", max_size=30), max_size=6), st.booleans())
def test_batch_scores_equal_single_text_scores(arpa_model, texts, eos):
    expected = [arpa_model.log_probability(text, eos=eos) for text in texts]
    assert arpa_model.log_probabilities(texts, eos=eos).tolist() == expected


@given(st.text())
def test_offsets_of_any_text_are_ordered(normalized_model, text):
    spans = [(t.start, t.end) for t in normalized_model.explain(text).per_token]
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges) and edges[-1] <= len(text)


def test_encode_surrogate_or_long_mark_run_raises_error(arpa_model):
    with pytest.raises(ngramd.InputError, match="surrogate U\\+D800"):
        arpa_model.log_probability("the \ud800")
    assert arpa_model.explain("e" + "\u0301" * 30).oov == 1
    with pytest.raises(ngramd.LimitError, match="30 combining marks"):
        arpa_model.log_probability("e" + "\u0301" * 31)


def test_contains_matches_only_exact_words(arpa_model):
    assert [word in arpa_model for word in ("boat", "Boat", "", "the boat", "<unk>", "\ud800")] == [
        True,
        *[False] * 5,
    ]


WORDS = ["the", "boat", "a", "zebra", "x" * 70, "<s>", "</s>", "<unk>"]
long_texts = st.lists(
    st.tuples(st.sampled_from(WORDS), st.sampled_from([" ", " ", " \t ", "\n", "\r\n"])), max_size=9
).map(lambda pairs: "".join(word + separator for word, separator in pairs))


def encode_reference(text, vocabulary):
    """Return the predicted tokens of `text`, by the documented rules for lines and `<s>`."""
    tokens = []
    for words in map(str.split, text.splitlines()):
        words = words[words[:1] == ["<s>"] :]
        words = words[: len(words) - (words[-1:] == ["</s>"])]
        tokens += [word if word in vocabulary else "<unk>" for word in words] + ["</s>"] * bool(
            words
        )
    return tokens or ["</s>"]


@pytest.mark.parametrize("name", ["whitespace", "words"])
@given(st.lists(st.tuples(long_texts, st.integers(1, 60)), min_size=1, max_size=4))
def test_encode_texts_longer_than_a_chunk_match_reference(name, items):
    texts = [(text * repeat_count).rstrip() for text, repeat_count in items]
    known_words = ["the", "boat", "a", "x" * 70]
    vocabulary, _ = Vocabulary.from_text(" ".join(known_words).encode())

    encoded = Encoder(vocabulary, create_tokenizer(name)).encode_texts(texts, True)

    for row, text in enumerate(texts):
        ids = encoded.ids[encoded.offsets[row] : encoded.offsets[row + 1]]
        expected = encode_reference(text, known_words)
        assert vocabulary.get_words(ids[ids != BOS].tolist()) == expected
        assert encoded.text_counts[row, [TOKENS, OOV]].tolist() == [
            len(expected),
            expected.count("<unk>"),
        ]


@pytest.mark.parametrize(
    ("text", "text_count", "status"),
    [
        ("The “boat”, don’t", 1, COMPLETE),
        ("CAFÉ", 1, NEEDS_VARIANTS),
        ("a\0b", 1, WRONG_TEXT_COUNT),
        ("a\0b", 300, WRONG_TEXT_COUNT),
    ],
)
def test_encode_utf8_status_reports_need_for_python(text, text_count, status):
    encoder = Encoder(Vocabulary.from_text(b"the boat")[0], create_tokenizer())
    tables, edges = encoder.get_tables(TextRole.TEXT, False), build_uniform_edges(0, False)
    assert run_encoder(tables, text.encode(), text_count, edges)[0] == status


@pytest.mark.parametrize("role", [TextRole.TEXT, TextRole.CONTEXT])
@pytest.mark.parametrize("keeps_spans", [False, True])
def test_encode_utf8_writes_nothing_past_capacity(role, keeps_spans):
    line = "the boat " * 6
    texts = [line + "x the", line + "y the", f"{line}\n{line}zebra. the </s>"]
    encoder = Encoder(Vocabulary.from_text(b"the boat")[0], create_tokenizer())
    expected = encoder.encode_texts(texts, True, role)
    padded_utf8, unwritten = expected.source.utf8 + PADDING_BYTES, -7
    statuses = []
    for capacity in range(1, 70):
        ids, spans = np.full(80, unwritten, np.int32), np.full((80, 2), unwritten)
        offsets, counts = np.empty(4, np.int64), np.empty((3, COLUMN_COUNT), np.int64)
        kept_spans = spans[: capacity * keeps_spans]
        output = EncoderOutput(ids[:capacity], offsets, counts, kept_spans, spans[:0])

        statuses.append(encode_utf8(expected.tables, padded_utf8, expected.edges, output)[0])

        assert (ids[capacity:] == unwritten).all() and (spans[len(kept_spans) :] == unwritten).all()
        if statuses[-1] == COMPLETE:
            assert ids[: offsets[-1]].tolist() == expected.ids.tolist()
    assert set(statuses[: len(expected.ids) - 1]) == {OUTPUT_FULL}
    assert statuses[-1] == COMPLETE


def test_log_probability_with_more_ids_than_bytes_is_complete(arpa_model):
    # Each line of two bytes is `<unk>`, `</s>` and `<s>`.
    expected = 500 * arpa_model.log_probability("x")
    assert arpa_model.log_probability("x\n" * 500) == pytest.approx(expected)


def test_oov_fallback_resolves_more_words_than_initial_capacity(normalized_model, monkeypatch):
    monkeypatch.setattr("ngramd.tokenization.oov_fallback.RESOLVE_BATCH_SIZE", 64)
    result = normalized_model.explain("CAFÉ-ΟΔΟΣ ÉÉ " * 500, details=False)
    assert (result.tokens, result.oov) == (1501, 500)


def test_mark_limit_error_names_setting_and_index(arpa_model):
    with pytest.raises(ngramd.LimitError, match=r"candidates\[1\] .* max_combining_marks=30"):
        arpa_model.rank(["the", "e" + "\u0301" * 5000])


def test_encode_repeated_unknown_words_gives_spelling_costs_of_separate_calls(normalized_model):
    stored = normalized_model.stored
    encoder = Encoder(stored.language_model.vocabulary, stored.tokenizer)
    # Words with the same length and the same first and last bytes share a cache entry.
    texts = ["zaq", "zxq", "zaq zaq", "zxq the zaq", *(f"z{'a' * count}q" for count in range(40))]

    def compute_costs(batch):
        return encoder.encode_texts(batch, True, TextRole.CANDIDATE).text_counts[:, SPELLING_COST]

    expected = [compute_costs([word])[0] for word in ("zaq", "zxq")]
    assert expected[0] != expected[1]
    assert compute_costs(texts[2:4]).tolist() == [2 * expected[0], sum(expected)]
    assert compute_costs(texts * 2).tolist() == [compute_costs([text])[0] for text in texts] * 2
