import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramd
from ngramd.spelling import slots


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
        ("I don`t think they`re going", "I don't think they're going"),
        ("the parnets' house", "the parents' house"),
        ("# Instalation", "# Installation"),
        ("we went to Califonia", "we went to California"),
        ("the ferry leaves on wendesday", "the ferry leaves on Wednesday"),
        ("he recieved the pakage", "he received the package"),
        ("the pi1ot steers the ferry", "the pilot steers the ferry"),
        ("wewenttotheharbourtogether", "we went to the harbour together"),
        ("he saw the ferry,wich leaves", "he saw the ferry,which leaves"),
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
        "id,lettr,ferrry",
        "the letter'--the ferry--'and the pilot",
        "the mp3, utf8, md5sum, i18n, l10n, B2B, 1st, 10s and h2o",
        "The dog wagged its tail. We had steak and fries.",
        "the colour of the color",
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


def test_correct_lists_unknown_words_that_it_leaves_as_suggestions(model):
    result = model.correct("xqzrtvw lettr and Xqzrtvw, NASDX or tehLetter", min_posterior=1)

    assert result.corrections == []
    spans = [(x.start, x.end, x.original) for x in result.suggestions]
    assert spans == [(0, 7, "xqzrtvw"), (8, 13, "lettr"), (18, 25, "Xqzrtvw")]
    posteriors = [x.posterior for x in result.suggestions[1].alternatives]
    assert result.suggestions[1].alternatives[0].text == "letter"
    assert posteriors == sorted(posteriors, reverse=True)


@pytest.mark.parametrize("text", ["they're going to there house", "the harbour to gether"])
def test_correction_below_min_posterior_is_a_suggestion_with_the_same_posterior(model, text):
    corrected = model.correct(text)
    (correction,) = corrected.corrections
    (suggestion,) = model.correct(text, min_posterior=1).suggestions

    assert corrected.suggestions == []
    assert (suggestion.start, suggestion.end) == (correction.start, correction.end)
    best = suggestion.alternatives[0]
    assert (best.text, best.posterior) == (correction.replacement, correction.posterior)


def test_keep_words_are_not_suggestions(model):
    assert model.correct("the xqzrtvw's ferry", keep_words=["Xqzrtvw"]).suggestions == []


def test_text_full_of_non_words_raises_the_posterior_of_its_other_errors(model):
    def get_posterior(first_sentence):
        result = model.correct(f"{first_sentence} The bote is red.", min_posterior=1)
        return sum(x.posterior for x in result.suggestions[-1].alternatives)

    right = "My friend and his brother walked to school because they wanted to."
    wrong = "My frend and his bruther warked to skool becos they wantid to."
    assert get_posterior(wrong) > get_posterior(right)


def test_word_of_user_dictionary_is_kept_and_is_a_candidate_in_its_case(model, tmp_path):
    (path := tmp_path / "terms.txt").write_text("ferrry\nMacBook\nkubelet\n")
    text = "the ferrry leaves. the macbok, the MacBok and the kubelte"
    expected = "the ferrry leaves. the MacBook, the MacBook and the kubelet"
    assert model.correct(text, dictionaries=[path]).text == expected


@pytest.mark.parametrize("case", ["keep", "lower"])
def test_correct_fixes_german_nouns_and_keeps_names(train, tmp_path, case):
    sentences = ["der Müller verkauft das Getreide", "der Bäcker kauft das Getreide vom Müller"]
    model = train(sentences * 20, case=case, smoothing="witten-bell")
    words = " ".join(sentences).split()
    (path := tmp_path / "german.txt").write_text("\n".join(words), "utf-8")

    result = model.correct("Kowalski verkauft das Getriede vom Mülller", dictionaries=[path])

    assert result.text == "Kowalski verkauft das Getreide vom Müller"


def test_correct_with_turkish_model_uses_its_capitals(train):
    model = train(["ince un pahalı", "ıslak buğday kuruyor"] * 20, smoothing="witten-bell")
    texts = ["İnec un pahalı", "Islka buğday kuruyor", "İNEC UN PAHALI", "İnce un pahalı"]
    expected = ["İnce un pahalı", "Islak buğday kuruyor", "İNCE UN PAHALI", "İnce un pahalı"]
    assert [result.text for result in model.correct(texts).results] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("capitalized-replacement", "the baker lives in Lisbon\n"),
        ("several-missing-spaces", "the miller sells the flour\nthe wind turns the sails\n"),
        ("soft-hyphen-typo", "the miller sells the flour\nthe miller sells the flour\n"),
        ("turkish-capitals", "Islak buğday kuruyor\nİnce un pahalı\n"),
    ],
)
def test_correct_reported_case_gives_its_right_result(train, fixtures_directory, name, expected):
    directory = fixtures_directory / "reports" / name
    model = train(directory / "corpus.txt", order=3, bits=32)
    result = model.correct((directory / "text.txt").read_text("utf-8"))
    assert result.text.replace("\xad", "") == expected


def test_correct_with_model_without_words_returns_text_unchanged(train):
    assert train(["1 2 3"] * 3, smoothing="witten-bell").correct("1 teh 3").text == "1 teh 3"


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
    monkeypatch.setattr(slots, "WINDOW_SLOTS", 5)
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


def test_correct_with_books_model_fixes_the_documented_errors(large_model):
    pairs = {
        "He recieved teh letter.": "He received the letter.",
        "Their going to there house": "They're going to their house",
        "thequick brown fox": "the quick brown fox",
        "I like it alot.": "I like it a lot.",
        "We went to gether.": "We went together.",
        "I sent a leter on Wendesday.": "I sent a letter on Wednesday.",
        "The dog wagged its tail. We ate at a bar.": "The dog wagged its tail. We ate at a bar.",
        "Mariam sat in the café with --verbse.": "Mariam sat in the café with --verbse.",
    }
    assert [result.text for result in large_model.correct(list(pairs)).results] == [*pairs.values()]


def test_correct_with_books_model_keeps_most_right_words(large_model, data):
    rows = map(json.loads, (data / "spelling/ewt-train.jsonl").read_text().splitlines())
    texts = [row["correct"] for row in rows]
    change_count = sum(len(result.corrections) for result in large_model.correct(texts).results)
    assert change_count <= 0.003 * sum(len(text.split()) for text in texts)
