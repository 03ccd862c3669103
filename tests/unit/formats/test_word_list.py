import pytest

import ngramd
from ngramd.formats.word_list import read_words

WORDS = ["the", "ferry", "gull"]


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, name="words.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return read_words(tmp_path / name)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "the\nferry\ngull\n",
        "\ufeff the \r\n\r\nferry\r\ngull",
        "# My words\nthe\nferry\ngull\n",
        '"the"\n"ferry"\n"gull"\n',
        "sep=,\nthe\nferry\ngull\n",
        "Entry\tSpelling\nthe\tt h e\nferry\tf e r r y\ngull\tg u l l\n",
        "the,\nferry,\ngull,\n",
        "the ferry\tgull\n",
        "the, ferry, gull\n",
        "the;ferry;gull\n",
        '["the", "ferry", "gull"]',
        '{\n"the": 0,\n"ferry": 1,\n"gull": 2\n}',
        "word,count\nthe,27\nferry,6\ngull,\n",
        "the,n/a\nferry,6\ngull,1\n",
        "word,count\nthe,27\nferry,6\ngull,1\nTotal,34\n",
        'word,count\nthe,"2,700"\nferry,6\ngull,1\nTotal,"2,707"\n,\n',
        "sep=;\nReport;\n;\nWort;Anzahl\nthe;2.700\nferry;6\ngull;1\n",
        ",count,word,note\n0,27,the,x\n1,6,ferry,y\n2,1,gull,z\n",
        "word,tag\nthe,DET\nferry,NOUN\ngull,NOUN\n",
        "word count\nthe 27\nferry 6\ngull 1\n",
        "the\t-1.5\nferry\t-2\ngull\t-3e0\n",
        "3 2\nthe 0.1 0.2\nferry -0.3 1\ngull 1 2\n",
        "the 27 3\nferry 6 2\ngull 1 1\n",
        "     27 the\n      6 ferry\n      1 gull\n",
        "<eps> 0\nthe 1\nferry 2\ngull 3\n#0 4\n",
        "the\tt h e |\nferry\tf e r r y |\ngull\tg u l l |\n",
        ";;; Pronunciations\nthe  DH AH0\nferry  F EH1 R IY0\ngull(1)  G AH1 L\n",
    ],
)
def test_read_words_returns_only_the_words(read_text, text):
    assert read_text(text) == WORDS


@pytest.mark.parametrize(
    "words",
    [
        ["word", "count", "total"],
        ["1,000", "2,000", "3"],
        [",", '"', ";", "#", "a,b", "[", "Total"],
        ["[noise]", "{breath}"],
        ["1,000"],
    ],
)
def test_plain_list_of_unusual_words_is_unchanged(read_text, words):
    assert read_text("\n".join(words)) == words


def test_lexicon_entry_for_word_is_not_a_header(read_text):
    assert read_text("word\tw o r d |\na\ta |\n") == ["word", "a"]


def test_single_column_csv_header_is_skipped(read_text):
    assert read_text("Word\nthe\nferry\ngull\n", "words.csv") == WORDS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("the\nNew York\ngull\n", "line 2: expected one word"),
        ("the cat sat\nthe dog ran\n", "line 1: expected one word"),
        ("word,count\nthe,27\nNew York,6\n", "line 3: expected one word"),
        ("the,ferry\ngull,boat\n", "2 columns of text"),
        ("word,count\nthe,27\nTotal,\n", "line 3: 'Total' looks like a total row"),
        (",27\n,6\n", "line 1: expected a word"),
        ("word,count\n", "has no words"),
        ("\n", "has no words"),
    ],
)
def test_ambiguous_list_raises_data_error(read_text, text, message):
    with pytest.raises(ngramd.DataError, match=message):
        read_text(text)


def test_training_with_lexicon_keeps_its_words(fixtures_directory, train):
    case = fixtures_directory / "reports/lexicon-as-vocabulary"
    model = train(case / "corpus.txt", vocabulary=case / "words.txt", order=2)
    assert model.info.ngrams[0] == 9  # 6 words and 3 special tokens, as with lmplz


def test_unigram_count_output_is_a_vocabulary_with_escapes_undone(tmp_path):
    ngramd.count(["=a b\\c"], tmp_path / "counts", order=1)
    assert read_words(tmp_path / "counts") == ["<s>", "</s>", "=a", "b\\c"]


def test_single_lexicon_entry_gives_one_word(read_text):
    assert read_text("the\tt h e |\n") == ["the"]


@pytest.mark.parametrize(
    ("corpus_word", "listed_word"),
    [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9"), ("cafe", "cafe\xa0")],
)
def test_listed_word_matches_corpus_word_that_looks_the_same(train, corpus_word, listed_word):
    model = train([f"the {corpus_word}"], vocabulary=["the", listed_word], smoothing="mle")
    assert set(list(model.vocabulary())[3:]) == {"the", corpus_word}
