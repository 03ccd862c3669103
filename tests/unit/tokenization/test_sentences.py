import pytest
import sentencex
from hypothesis import given
from hypothesis import strategies as st

from ngramd.tokenization import sentences as prose

prose_texts = st.lists(
    st.sampled_from([*' \n\r."。曹\xa0', "\r\n", "It", "is", "Mr.", "</s>", ". "]), max_size=60
).map("".join)


def split_lines(text):
    return [line.strip() for line in text.split("\n") if line.strip()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mr. Smith paid\r\n   3.50 for it. Did\nhe?", "Mr. Smith paid 3.50 for it.|Did he?"),
        ("CHAPTER ONE\n \n\nIt\rrained", "CHAPTER ONE|It rained"),
        ("曹操大\n怒。吕布\nOK！好", "曹操大怒。|吕布 OK！|好"),
        ("<s> a b </s>\n<s> c </s>", "<s> a b </s>|<s> c </s>"),
    ],
)
def test_segment_sentences_wrapped_text_gives_one_sentence_per_line(text, expected):
    assert split_lines(prose.segment_sentences(text)) == expected.split("|")


@given(st.text() | prose_texts)
def test_segment_sentences_changes_only_whitespace(text):
    assert "".join(prose.segment_sentences(text).split()) == "".join(text.split())


@given(prose_texts, st.integers(1, 20))
def test_segment_stream_result_is_independent_of_chunk_size(text, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prose, "WINDOW_CHARACTERS", 24)
        chunks = [text[start : start + size] for start in range(0, len(text), size)]
        assert split_lines("".join(prose.segment_stream(chunks))) == split_lines(
            prose.segment_sentences(text)
        )


def test_train_prose_wrapped_files_give_same_model_as_sentences(train, tmp_path):
    first, second = tmp_path / "1.txt", tmp_path / "2.txt"
    first.write_bytes(b"\xef\xbb\xbfThe boat\r\ndrifts. It\r\nturns\r\n\r\nThe End")
    second.write_text("A heron\nwaits.\n")
    options = {"tokenizer": "words", "prose": True}
    clean = ["The boat drifts", "", "It turns", "", "The End", "", "A heron waits"]
    with second.open() as lines:
        for corpus in ([first, second], [first, *lines]):
            fingerprint = train(corpus, **options).info.fingerprint
            assert fingerprint == train(clean, **options).info.fingerprint


def test_prose_context_conditions_only_on_incomplete_sentence(get_model):
    model = get_model("words", "lower", True)

    def score_after(context):
        return model.log_probability("boat", context=context)

    assert score_after("It bends. The\n") == score_after("the") != score_after("")
    assert score_after("It bends.") == score_after("It bends\n\n") == score_after("")
    assert score_after("It is Mr.") == score_after("it is mr") != score_after("")


def test_prose_model_of_raw_books_ranks_grammatical_sentence_first(data, train):
    model = train(data / "books/raw", tokenizer="words+punctuation", case="lower", prose=True)
    typed = "“I don’t know,” said Alice, and she went on."
    result = model.explain(typed.replace("“", "").replace("”", ""))
    assert [token.token for token in result.per_token] == [
        *("i", "don't", "know", ",", "said", "alice", ",", "and", "she", "went", "on", ".", "</s>")
    ]
    assert result.oov == 0
    ranking = model.rank(["Know I, don’t Alice said she, and on went.", typed]).ranking
    assert ranking[0].index == 1
    # No sentence ends where a line was wrapped.
    assert model.next("of the").end_probability < 0.001


def test_group_paragraphs_splits_long_paragraph_at_sentence_end(monkeypatch):
    monkeypatch.setattr(prose, "WINDOW_CHARACTERS", 12)
    lines = ["", "It is", "late.", "We saw Mr.", "Grey there.", "He left", " ", "The End"]
    assert list(prose.group_paragraphs(lines)) == [
        (2, "It is\nlate.\nWe saw Mr.\nGrey there."),
        (6, "He left"),
        (8, "The End"),
    ]


@given(st.lists(prose_texts | st.text("aB1 ,'-.?曹", max_size=12), max_size=4), st.booleans())
def test_segment_texts_equals_segmenting_each_text(texts, is_context):
    segmented = prose.segment_texts(texts, "\0".join(texts), is_context).split("\0")
    for text, result in zip(texts, segmented, strict=False):
        assert split_lines(result) == split_lines(prose.segment_sentences(text, is_context))


def test_segment_sentences_non_ascii_space_before_full_stop_is_preserved():
    assert prose.segment_sentences("B\xa0.)") == "B\xa0.)"


@pytest.mark.parametrize("sentence", ["你。", "「你。」", "你好世界！", "A!"])
def test_unspaced_text_reaches_the_segmenter_in_short_runs(monkeypatch, sentence):
    def segment_and_check_runs(language, text):
        assert max(map(len, text.split())) <= 257  # its time is quadratic in this length
        return sentencex.segment(language, text)

    text = sentence * 1000
    monkeypatch.setattr("ngramd.tokenization.sentences.segment", segment_and_check_runs)
    assert prose.segment_sentences(text).split("\n") == sentencex.segment("en", text)
