import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramd
from ngramd.spelling import corrector
from ngramd.spelling.word_index import WordIndex, share_word_indexes


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("He recieved teh letter.", "He received the letter."),
        ("Teh ferry leaves.", "The ferry leaves."),
        ("HE RECIEVED TEH LETTER", "HE RECEIVED THE LETTER"),
        ("I dont think", "I don't think"),
        ("I don’tt think", "I don’t think"),
        ("thequick pilot", "the quick pilot"),
        ("we went to the harbour to gether", "we went to the harbour together"),
        ("Their going to there house", "They're going to their house"),
        ("it is a well-knwon fact", "it is a well-known fact"),
        ('\t"He  recieved (teh) letter,"\r\n\r\n', '\t"He  received (the) letter,"\r\n\r\n'),
        ("😀 the ferrry\u00a0leaves", "😀 the ferry\u00a0leaves"),
        ("👍teh ferrry❤️", "👍the ferry❤️"),
        (
            "x = teh + 1\nteh ferry (a boat); teh letter",
            "x = teh + 1\nthe ferry (a boat); the letter",
        ),
        ("", ""),
    ],
)
def test_correct_misspelled_text_changes_only_the_errors(model, typed, expected):
    assert model.correct(typed).text == expected


@pytest.mark.parametrize(
    "text",
    [
        "maria runs the café",
        "maria runs the cafe\u0301",
        "Mariam runs the cafe",
        "he received the Lettre",
        "he received the LETTR",
        "in a --verbse",
        "he received teh@letter.com http://teh.letter/teh teh/letter teh_letter teh() tehLetter",
        "he received `teh letter` and ```\nteh letter\n```",
        "lettr = 3teh",
        "def send(ferry): return teh lettr\n  count += teh + lettr\r\n$ cat teh lettr",
        "if teh lettr {\n  return teh send(lettr);\n}",
        "the 曹操 leaves, the паром leaves",
        "they're goin' to their house",
        "the " + "ferry" * 2000,
    ],
)
def test_correct_names_code_and_accents_returns_text_unchanged(model, text):
    result = model.correct(text)
    assert (result.text, result.corrections) == (text, [])


def test_keep_words_entry_with_punctuation_keeps_each_of_its_words(model):
    text = "it is a well-knwon fact, teh letter"
    assert model.correct(text, keep_words=["well-knwon", "teh,"]).text == text


def test_correct_text_with_a_million_trailing_spaces_returns(model):
    """A quadratic search would take half an hour."""
    assert model.correct("teh letter" + " " * 10**6).text.rstrip() == "the letter"


def test_correct_reports_character_offsets_and_posteriors_that_sum_to_one(model):
    first, second = model.correct("😀 he recieved teh letter").corrections

    assert (first.start, first.end, first.original, first.replacement) == (
        5,
        13,
        "recieved",
        "received",
    )
    assert (second.start, second.end) == (14, 17)
    for correction in (first, second):
        total = correction.posterior + sum(other.posterior for other in correction.alternatives)
        assert total == pytest.approx(1, abs=0.02)


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*"  \n\r.'`-=é\0", "teh", "to", "gether", "Ferrry", "<s>"])).map(
        "".join
    )
)
def test_correct_any_text_equals_input_with_the_listed_edits_applied(model, text):
    result, expected = model.correct(text, min_posterior=0.1), text
    for correction in reversed(result.corrections):
        assert text[correction.start : correction.end] == correction.original
        expected = (
            expected[: correction.start] + correction.replacement + expected[correction.end :]
        )
    assert result.text == expected


def test_correct_with_keep_words_or_high_min_posterior_keeps_the_word(model):
    assert (
        model.correct("he recieved teh letter", keep_words=["TEH"]).text == "he received teh letter"
    )
    assert model.correct("harbour to gether", keep_words=["gether"]).text == "harbour to gether"
    assert model.correct("going to there house", min_posterior=1).text == "going to there house"


def test_correct_with_context_chooses_by_it_and_does_not_correct_it(model):
    assert model.correct("there", context="teh pilot. they're going to").text == "their"
    assert model.correct("Teh ferry", context="He received the").text == "Teh ferry"  # a name
    assert model.correct("Teh ferry", context="He received the letter.").text == "The ferry"


def test_correct_list_equals_correcting_each_text(model):
    texts = ["teh ferry", "", "he recieved"]
    assert [x.text for x in model.correct(texts).results] == ["the ferry", "", "he received"]
    assert model.correct(texts=texts) == model.correct(texts)


@pytest.mark.parametrize("separator", [". ", " "])
def test_correct_text_of_many_windows_corrects_all_of_it(model, monkeypatch, separator):
    monkeypatch.setattr(corrector, "WINDOW_SLOTS", 5)
    result = model.correct(f"he recieved the letter{separator}" * 30)
    assert result.text == f"he received the letter{separator}" * 30


@pytest.mark.parametrize(
    "options",
    [
        {"case": "upper"},
        {"tokenizer": "words+punctuation", "prose": True},
        {"kind": "suffix-array"},
    ],
)
def test_correct_with_other_model_keeps_the_typed_capitals(corpus, tmp_path, options):
    sentences = [sentence.capitalize() + "." * ("prose" in options) for sentence in corpus]
    model = ngramd.train(sentences, tmp_path / "model.ngram", **options)
    assert model.correct("He recieved teh letter.").text == "He received the letter."


def test_correct_with_model_of_another_language_uses_its_vocabulary(train):
    model = train(["мы читаем книгу дома", "l'élève lit le résumé"] * 30, smoothing="witten-bell")
    assert model.correct("Мы читаме книгу").text == "Мы читаем книгу"
    assert model.correct("l'eleve lit le resumé").text == "l'élève lit le résumé"


def test_correct_with_mixture_uses_the_words_of_both_models(model, arpa_model):
    mixture = ngramd.mix([model, arpa_model])
    assert mixture.correct("he recieved the letter. the baot drifts").text.endswith("boat drifts")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tokenizer": "characters"}, "vocabulary of words"), ({"smoothing": "mle"}, "smoothed")],
)
def test_correct_with_unsuitable_model_raises_input_error(train, options, message):
    with pytest.raises(ngramd.InputError, match=message):
        train(["a b"], **options).correct("a")


@pytest.mark.parametrize(
    "options", [{"text": "\ud800"}, {"text": "a", "base": 10}, {"text": "a", "texts": []}, {}]
)
def test_correct_with_invalid_argument_raises_input_error(model, options):
    with pytest.raises(ngramd.InputError):
        model.correct(**options)


def test_share_word_indexes_builds_one_file_and_removes_it(model, monkeypatch):
    monkeypatch.setattr(WordIndex, "shared_directory", None)
    with share_word_indexes():
        for _ in range(2):
            assert ngramd.load(model.stored.file.path).correct("teh ferry").text == "the ferry"
        assert len(list(WordIndex.shared_directory.glob("*.trie"))) == 1
    assert not WordIndex.shared_directory.exists()


def test_correct_with_books_model_fixes_the_documented_errors(large_model):
    pairs = {
        "He recieved teh letter.": "He received the letter.",
        "Their going to there house": "They're going to their house",
        "thequick brown fox": "the quick brown fox",
        "I like it alot.": "I like it a lot.",
        "We went to gether.": "We went together.",
        "Mariam sat in the café with --verbse.": "Mariam sat in the café with --verbse.",
    }
    assert [result.text for result in large_model.correct(list(pairs)).results] == [*pairs.values()]


def test_correct_with_books_model_keeps_most_right_words(large_model, data):
    rows = map(json.loads, (data / "spelling/ewt-train.jsonl").read_text().splitlines())
    texts = [row["correct"] for row in rows]
    change_count = sum(len(result.corrections) for result in large_model.correct(texts).results)
    assert change_count <= 0.006 * sum(len(text.split()) for text in texts)
