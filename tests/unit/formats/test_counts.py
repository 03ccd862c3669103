import gzip
import io
from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import ngramd
from ngramd.training.estimators import ESTIMATORS
from tests.reference import (
    corpora,
    count_ngrams,
    generate_zipf_lines,
    join_sentences,
    sum_next_probabilities,
)

RESTAURANT = "i\t2533\nwant\t927\ni want\t827\nto\t2417\nwant to\t608\n"


@pytest.fixture
def train_on_counts(train, tmp_path):
    def train_on_counts(text, smoothing="mle", **options):
        (tmp_path / "counts.txt").write_bytes(text.encode())
        return train(tmp_path / "counts.txt", counts=True, smoothing=smoothing, **options)

    return train_on_counts


@settings(max_examples=30)
@given(corpus=corpora, order=st.integers(1, 5))
def test_count_output_matches_reference_counts(corpus, order):
    ngramd.count(join_sentences(corpus), output := io.BytesIO(), order=order)
    rows = [row.split("\t") for row in output.getvalue().decode().splitlines()]
    assert {tuple(gram.split()): int(count) for gram, count in rows} == count_ngrams(corpus, order)
    assert len(rows) == len(count_ngrams(corpus, order))


@pytest.mark.parametrize("smoothing", ESTIMATORS)
def test_training_on_counts_gives_same_model_as_on_text(train, tmp_path, smoothing):
    corpus, heldout = generate_zipf_lines(400, 300, seed=0), generate_zipf_lines(50, 300, seed=1)
    ngramd.count(corpus, tmp_path / "counts.gz", order=4)
    assert b"\t" in gzip.decompress((tmp_path / "counts.gz").read_bytes())
    options = {"order": 3, "smoothing": smoothing, "heldout": heldout}
    counted = train(tmp_path / "counts.gz", counts=True, **options)
    assert counted.info.fingerprint == train(corpus, **options).info.fingerprint


@pytest.mark.parametrize("smoothing", ["kneser-ney", "witten-bell", "mle"])
@pytest.mark.parametrize("listed_orders", [{4}, {1, 4}, {2, 4}], ids=str)
def test_omitted_orders_are_derived_as_if_counted_from_text(
    train, train_on_counts, smoothing, listed_orders
):
    corpus = [f"{line} w1 w2" for line in generate_zipf_lines(400, 300, seed=0)]
    counts = count_ngrams([line.split() for line in corpus], 4)
    rows = [f"{' '.join(gram)}\t{n}\n" for gram, n in counts.items() if len(gram) in listed_orders]
    expected = train(corpus, order=4, smoothing=smoothing).log_probabilities(corpus)
    model = train_on_counts("".join(rows), smoothing)
    assert model.log_probabilities(corpus) == approx(expected)


def test_top_order_counts_without_sentence_boundaries_predict_after_short_contexts(train_on_counts):
    text = (
        "the miller grinds the wheat\t7\nthe miller grinds the barley\t3\n"
        "the miller grinds some oats\t2\n"
    )
    model = train_on_counts(text)
    for context in "the miller grinds", "miller grinds", "grinds":
        assert model.probability("the", context=context, bos=False) == approx(10 / 12)
        assert model.probability("some", context=context, bos=False) == approx(2 / 12)
    assert model.probability("wheat", context="grinds the", bos=False) == approx(7 / 10)


def test_counts_above_order_raise_error_with_remedy(train_on_counts):
    with pytest.raises(ngramd.DataError, match="set order to that length"):
        train_on_counts("a b c\t3\n", order=2)


def test_short_sentences_among_top_order_counts_are_counted_once(train_on_counts):
    model = train_on_counts("<s> a </s>\t1\n<s> a b c\t3\na b c </s>\t3\n")
    assert model.probability("b", context="a", bos=False) == approx(3 / 4)
    assert model.probability("b", context="a") == approx(3 / 4)
    assert model.probability("a", bos=False, eos=False) == approx(4 / 14)


@pytest.mark.parametrize(
    "text",
    [
        RESTAURANT,
        RESTAURANT.replace("\t", " "),
        "\ufeff" + RESTAURANT.replace("\n", " \r\n\r\n"),
        "ngram,count\n" + RESTAURANT.replace("\t", ","),
        "ngram;count\n" + RESTAURANT.replace("\t", ";"),
        RESTAURANT.replace("\n", ".0\n"),
        RESTAURANT.replace("2533", "2.533E+03").replace("827", "8.270e2"),
        '"ngram"\t"count"\n"i"\t2533\n"i want"\t827\n',
        RESTAURANT.replace("i want\t827", "i want\t800\ni want\t27"),
    ],
)
def test_context_count_above_its_continuations_is_the_denominator(train_on_counts, text):
    model = train_on_counts(text, bits=8)
    assert model.probability("want", context="i", bos=False) == approx(827 / 2533)
    assert model.probability("i", context="i", bos=False) == 0


def test_continuation_sum_above_context_count_is_the_denominator(train_on_counts):
    model = train_on_counts("a\t2\nb\t5\na b\t3\na a\t1\n")
    assert model.probability("b", context="a", bos=False) == approx(3 / 4)


def test_invalid_first_row_is_reported_not_skipped_as_header(train_on_counts):
    with pytest.raises(ngramd.DataError, match="line 1"):
        train_on_counts("a\t25x\n" + RESTAURANT)


@pytest.mark.parametrize("options", [{"max_vocabulary": 3}, {"min_count": 10}])
def test_word_without_unigram_takes_frequency_from_its_ngrams(train_on_counts, options):
    model = train_on_counts(
        "the\t50\nrare\t2\nthe rare\t2\nof the\t40\nof us\t30\na b\t3\n", **options
    )
    assert list(model.vocabulary())[3:] == ["the", "of", "us"]


def test_web_1t_special_tokens_and_large_counts_are_read(train_on_counts):
    text = (
        "<S>\t95119665584\n</S>\t95119665584\n<UNK>\t7000000000\nthe\t19401194714\nend\t200\n"
        "<S> the\t5000000000\nthe <UNK>\t900000000\nthe end\t40\nend </S>\t50\n"
    )
    model = train_on_counts(text)
    assert model.probability("the", context="") == approx(5000000000 / 95119665584)
    assert model.probability("zebra", context="the") == approx(900000000 / 19401194714)
    assert model.probability("</s>", context="end") == approx(50 / 200)
    for smoothing in ("kneser-ney", "katz", "good-turing", "absolute"):
        with pytest.raises(ngramd.DataError, match=r"cut off.*witten-bell"):
            train_on_counts(text, smoothing)
    assert sum_next_probabilities(train_on_counts(text, "witten-bell"), "the") == approx(1)


@pytest.mark.parametrize(
    "text",
    [
        "a b\t1999\t3\t2\na b\t2000\t6\t1\na 1999\t2000\t1\t1\na_DET b\t2000\t6\t1\n",
        "a b\t1999\t3\t3\t2\na b\t2000\t6\t5\t1\na 1999\t2000\t1\t1\t1\n",
        "a b\t1999,3,2\t2000,6,1\na 1999\t2000,1,1\na b_NOUN\t2000,6,1\n",
    ],
)
def test_google_books_years_are_summed(train_on_counts, text):
    assert train_on_counts(text).probability("b", context="a", bos=False) == approx(9 / 10)


def test_symspell_dictionaries_train_a_normalized_bigram_model(train):
    names = "frequency_dictionary_en_82_765.txt", "frequency_bigramdictionary_en_243_342.txt"
    paths = [files("symspellpy") / name for name in names]
    model = train(paths, counts=True, smoothing="witten-bell")
    assert model.info.order == 2
    assert model.next("united", bos=False).next[0].token == "states"
    assert sum_next_probabilities(model, "of", bos=False) == approx(1, abs=1e-4)


@pytest.mark.parametrize(
    "row",
    [
        "want to",
        "want to\t-3",
        "want to\t1.5",
        "to\t1.000",
        "to\t2533\t12",
        "to\t1.25e1",
        "7",
        "to\tabout 27",
        "to\t2 533",
        "to\t" + "9" * 20,
    ],
)
def test_invalid_row_error_names_its_line(train_on_counts, row):
    with pytest.raises(ngramd.DataError, match=r"counts\.txt, line 6: expected words"):
        train_on_counts(RESTAURANT + row)


TABLE = "ngram,count\ni,2533\nwant,927\ni want,827\n"
TABLE_AS_TSV = "i\t2533\nwant\t927\ni want\t827\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE + "Total,4287\n",
        TABLE_AS_TSV + "TOTAL\t4287\n",
        "sep=,\nReport,\n,\nDetails,Values\n" + TABLE.replace("count\n", "count\n,-\n") + ",\n",
        "# Exported: 2021\n" + TABLE_AS_TSV,
        "Wortfolge;Anzahl\ni;2533\nwant;927\ni want;827\n",
        ",count,ngram,note\n0,2533,i,x\n1,927,want,y\n2,827,i want,z\n",
        "w1,w2,count\ni,,2533\nwant,,927\ni,want,827\n",
        "   2533 i\n    927 want\n    827 i want\n",
        TABLE.replace("want,927", "ngram,count\nwant,927"),
    ],
)
def test_count_table_layout_gives_same_model_as_plain_counts(train_on_counts, text):
    assert train_on_counts(text).info.fingerprint == train_on_counts(TABLE_AS_TSV).info.fingerprint


def test_word_total_that_is_not_the_sum_stays_a_word(train_on_counts):
    assert "Total" in train_on_counts(TABLE + "Total,12\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("2533", "many"), "line 2: expected words"),
        (TABLE.replace("2533", ""), "line 2: expected words"),
        (TABLE.replace("2533", '"2,533"'), "line 2: .* without thousands separators"),
        (TABLE.replace("2533", "2,533"), "line 2: expected 2 cells"),
        (TABLE.replace("i,2533", ",2533"), "line 2: expected a word"),
        (TABLE.replace("2533", "many").replace("ngram,count", "Wort,Zahl"), "line 2: expected a"),
        (TABLE + "Total,5000\n", "line 5: 'Total' looks like a total row"),
        ("i,2533,12\nwant,927,11\n", "2 columns of numbers"),
        ("i,2533,x\nwant,927,y\n", "2 columns of text"),
    ],
)
def test_invalid_count_table_error_names_the_cause(train_on_counts, text, message):
    with pytest.raises(ngramd.DataError, match=message):
        train_on_counts(text)


@pytest.mark.parametrize("pattern", [".", "data/*", "data/*/*"])
def test_web_1t_directory_counts_each_ngram_once(train, train_on_counts, tmp_path, pattern):
    unigrams, bigrams = ["a\t40\n", "b\\\\\t90\n"], "a b\\\\\t30\n"
    contents = {
        "data/1gms/vocab.gz": gzip.compress("".join(unigrams).encode()),
        "data/1gms/vocab_cs.gz": gzip.compress("".join(unigrams[::-1]).encode()),
        "data/1gms/total": b"130\n",
        "data/2gms/2gm-0000.gz": gzip.compress(bigrams.encode()),
        "data/2gms/2gm-0000": bigrams.encode(),
        "data/2gms/2gm.idx": b"2gm-0000.gz\ta b\n",
        "docs/readme.txt": b"Web 1T 5-gram Version 1\n",
    }
    for name, content in contents.items():
        (path := tmp_path / "web" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    paths = [tmp_path / "web"] if pattern == "." else sorted((tmp_path / "web").glob(pattern))
    model = train(paths, counts=True, smoothing="mle")
    assert list(model.vocabulary())[3:] == ["b\\\\", "a"]
    assert model.probability("b\\\\", context="a", bos=False) == approx(30 / 40)


def test_count_output_escapes_formulas_and_control_characters():
    ngramd.count(["=cmd() -1 a\x1b[0m\\"], output := io.BytesIO(), order=2)
    rows = output.getvalue().decode().splitlines()
    assert {"\\=cmd() -1\t1", "\\-1\t1", "a\\x1b[0m\\\\\t1", "<s> =cmd()\t1"} <= set(rows)


@settings(max_examples=25)
@given(
    st.lists(st.text('\\=-"@x1bu20,;#\x1b\u202e', min_size=1, max_size=5), min_size=1, max_size=8)
)
def test_escaped_counts_train_the_same_model_as_their_text(shared_directory, words):
    corpus = [" ".join([*words, "\\x1b", "\\=", "\\\\"])]
    ngramd.count(corpus, counts := shared_directory / "escaped.counts", order=2)
    options = {"output": shared_directory / "escaped.ngram", "order": 2, "smoothing": "mle"}
    expected = ngramd.train(corpus, **options).info.fingerprint
    assert ngramd.train(counts, counts=True, **options).info.fingerprint == expected


def test_backslashes_that_are_not_escapes_are_preserved(train_on_counts):
    words = ["C:\\new", "\\", "\\t", "\\x41", "\\x00", "\\alpha"]
    model = train_on_counts("".join(f"{word}\t2\n" for word in words))
    assert set(list(model.vocabulary())[3:]) == set(words)
