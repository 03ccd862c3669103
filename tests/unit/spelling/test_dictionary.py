import gc
import math
import weakref

import pytest

import ngramd
from ngramd import DataError, InputError
from ngramd.spelling import dictionary_files, dictionary_selection
from ngramd.spelling.dictionary import Dictionary, Entry
from ngramd.spelling.dictionary_files import load_dictionary, load_english_dictionary
from ngramd.spelling.dictionary_selection import (
    is_english_model,
    resolve_dictionaries,
    select_dictionary,
)

GERMAN_AFFIXES = (
    "SET UTF-8\nCOMPOUNDFLAG C\nONLYINCOMPOUND O\nNOSUGGEST N\nSFX E Y 1\nSFX E 0 en .\n"
)
GERMAN_ENTRIES = "6\nHaus/C\nTür/E\ntür/COE\nMist/N\nessen\nEssen\n"


@pytest.fixture
def write_file(tmp_path):
    def write_text(content, name="words.txt"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write_text


@pytest.fixture
def german_path(write_file):
    write_file(GERMAN_AFFIXES, "de.aff")
    return write_file(GERMAN_ENTRIES, "de.dic")


def test_english_dictionary_has_both_spellings_with_case_and_frequency():
    find_entry = load_english_dictionary().find_entry
    for word in ["color", "colour", "realise", "realize", "it's", "dog's", "café", "cafe"]:
        assert find_entry(word)[:2] == (True, word)
    assert [find_entry(key).spelling for key in ("lisbon", "iphone", "may")] == [
        "Lisbon",
        "iPhone",
        "may",
    ]
    assert math.exp(find_entry("the").log_frequency) == pytest.approx(0.05, rel=0.1)
    assert not find_entry("teh").is_word
    assert -math.inf < find_entry("teh").log_frequency < find_entry("ten").log_frequency
    assert find_entry("xqzrt") == Entry(False, "xqzrt", -math.inf, False)


def test_loan_word_is_valid_with_its_accents(model):
    result = model.correct("the naïve pilot runs the façade of a résumé for José")
    assert {x.original for x in (*result.corrections, *result.suggestions)}.isdisjoint(
        ["naïve", "façade", "résumé", "José"]
    )
    assert not load_english_dictionary().find_entry("thé").is_word


def test_offensive_word_is_valid_but_not_a_candidate(model, write_file):
    listed = resolve_dictionaries(write_file("ngramd\nasshole\n"))
    for dictionary in (load_english_dictionary(), select_dictionary(model.language_model, listed)):
        assert dictionary.find_entry("asshole").is_word
        assert "asshole" not in dictionary.list_candidates()[0]


def test_hunspell_dictionary_accepts_compounds_and_finds_their_neighbors(german_path):
    dictionary = load_dictionary(german_path)
    assert sorted(dictionary.list_candidates()[0]) == ["Haus", "Tür", "Türen", "essen"]
    assert dictionary.find_entry("haustüren")[:2] == (True, "Haustüren")
    assert dictionary.find_entry("mist") == Entry(True, "Mist", -math.inf, False)
    assert not dictionary.find_entry("haustr").is_word
    assert dictionary.list_unlisted_neighbors("haustr") == ["haustür"]
    assert dictionary.list_unlisted_neighbors("hsau") == []


def test_forms_beyond_the_bound_are_still_valid_and_found(write_file, monkeypatch):
    monkeypatch.setattr(dictionary_files, "MAX_LISTED_FORMS", 3)
    write_file("SET UTF-8\nSFX L Y 2\nSFX L 0 ler .\nSFX L 0 de .\n", "tr.aff")
    dictionary = load_dictionary(write_file("2\nev/L\nel/L\n", "tr.dic"))
    assert dictionary.list_candidates()[0] == ["ev", "el"]
    assert dictionary.find_entry("elde").is_word
    assert dictionary.list_unlisted_neighbors("evlr") == ["evler"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("cat 3000000\ndog 1000000\n", 0.75),
        ("word,count\ncat,2000000\nCat,1000000\ndog,1000000\n", 0.75),
        ("cat 30\ndog 10\n", 30 / 1e6),  # a short list is only a part of the language
        ("cat\t0.03\ndog\t0.01\n", 0.03),
        ("cat\t-2\ndog\t-3\n", math.exp(-2)),
    ],
)
def test_frequency_list_gives_relative_frequencies(write_file, content, expected):
    entry = load_dictionary(write_file(content)).find_entry("cat")
    assert (entry.spelling, math.exp(entry.log_frequency)) == ("cat", pytest.approx(expected))


def test_word_list_supplies_the_words_of_its_phrases(write_file):
    dictionary = load_dictionary(write_file("MacBook\nNew York\ne-mail\nB2B\nO’Neil\n"))
    assert not dictionary.has_frequencies
    assert dictionary.list_candidates()[0] == [
        "MacBook",
        "New",
        "York",
        "e",
        "mail",
        "B2B",
        "O'Neil",
    ]


def test_user_dictionaries_extend_the_english_one(model, write_file, german_path):
    dictionaries = resolve_dictionaries([write_file("MacBook\nApple\nIPhone\n"), german_path])
    dictionary = select_dictionary(model.language_model, dictionaries)
    entries = dictionary.find_entries(["macbook", "apple", "iphone", "colour", "haustür"])
    assert [x.spelling for x in entries] == ["MacBook", "apple", "IPhone", "colour", "Haustür"]
    assert all(entry.is_word for entry in entries)
    assert dictionary.find_entry("türen").log_frequency == pytest.approx(math.log(3e-6))
    assert select_dictionary(model.language_model, dictionaries) is dictionary


def test_listed_term_has_an_english_possessive(model, write_file):
    path = write_file("ngramd\nMacBook\nsleeps\n")
    result = model.correct("the ngramd's MacBook's letter", dictionaries=[path])
    assert (result.corrections, result.suggestions) == ([], [])
    dictionary = select_dictionary(model.language_model, resolve_dictionaries(path))
    assert not dictionary.find_entry("sleeps's").is_word


def test_spelling_of_a_decomposed_word_is_composed(write_file):
    assert load_dictionary(write_file("Zu\u0308rich\n")).list_candidates()[0] == ["Z\xfcrich"]


def test_rare_word_is_a_candidate_if_any_dictionary_lists_it(model, write_file):
    write_file("", "terms.aff")
    dictionaries = resolve_dictionaries(write_file("2\nabacus's\nscikit-learn\n", "terms.dic"))
    assert not load_english_dictionary().find_entry("abacus's").is_suggestible
    dictionary = select_dictionary(model.language_model, dictionaries)
    entries = dictionary.find_entries(["abacus's", "scikit", "learn"])
    assert [(x.is_word, x.is_suggestible) for x in entries] == [(1, 1), (1, 0), (1, 1)]


def test_file_is_read_again_only_after_a_change(german_path):
    first = load_dictionary(german_path)
    assert load_dictionary(german_path) is first
    german_path.with_suffix(".aff").write_text(GERMAN_AFFIXES.replace(" en ", " chen "))
    assert load_dictionary(german_path).find_entry("türchen").is_word


def test_caches_release_dictionaries_beyond_their_byte_limits(model, write_file, monkeypatch):
    assert 5e6 < load_english_dictionary().byte_count < 5e7
    # Two files fit in their cache, and one union with its two parts in the other.
    byte_count = dictionary_files.FILE_CACHE_BYTES * 2 // 5
    assert 3 * byte_count < dictionary_selection.UNION_CACHE_BYTES < 6 * byte_count
    monkeypatch.setattr(Dictionary, "byte_count", property(lambda _: byte_count))
    references = []
    for name in ("first", "second", "third"):
        dictionaries = resolve_dictionaries(write_file(name, f"{name}.txt"))
        union = select_dictionary(model.language_model, dictionaries)
        references.append([weakref.ref(dictionaries[0]), weakref.ref(union)])
    del dictionaries, union
    gc.collect()
    is_allocated = [[reference() is not None for reference in pair] for pair in references]
    assert is_allocated == [[False, False], [True, False], [True, True]]


def test_invalid_dictionary_raises_error_that_names_it(model, write_file, tmp_path):
    with pytest.raises(DataError, match=r"dictionary .*missing\.txt"):
        model.correct("a", dictionaries=[tmp_path / "missing.txt"])
    with pytest.raises(DataError, match="has no words"):
        model.complete("a", dictionaries=[write_file("+++\n***\n")])
    with pytest.raises(InputError, match="dictionaries must be"):
        model.correct("a", dictionaries=[5])


@pytest.mark.parametrize(
    ("text", "is_english"),
    [
        ("the miller sells the flour", True),
        ("THE MILLER SELLS FLOUR IN LISBON", True),
        ("Play some music. Set an alarm. Call Maria", True),
        ("the kubelet and the etcd sidecar on istio with grpc envoy", True),
        ("red running shoes\ncheap laptop bag\nnike air max", True),
        ("der Müller verkauft das Mehl in der Stadt und die Kinder sind am See", False),
        ("le chat est sur la table et il mange du pain pour son plaisir", False),
        ("el gato come pan con la familia en la casa", False),
        ("de molenaar is in het water en de man was op het land", False),
        ("ıslak buğday kuruyor\nince un pahalı", False),
        ("мельник продаёт муку the", False),
        ("a b c 1 2 3", False),
    ],
)
def test_language_of_a_tiny_model_is_recognized(tmp_path, text, is_english):
    model = ngramd.train(text.split("\n"), tmp_path / "m.ngram", order=2, smoothing="witten-bell")
    assert is_english_model(model.language_model) == is_english
    assert (select_dictionary(model.language_model) is not None) == is_english
