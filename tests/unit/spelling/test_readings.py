import pytest
from rapidfuzz.distance import OSA

from ngramd.spelling.candidates import list_readings
from ngramd.spelling.dictionary_selection import load_english_dictionary
from ngramd.spelling.error_model import load_default_error_model
from ngramd.spelling.word_evidence import describe_words
from ngramd.spelling.word_index import get_word_index


@pytest.fixture(scope="module")
def list_features(model):
    """A function that returns the READING_FEATURES of each replacement of a word, by its text."""
    dictionary = load_english_dictionary()
    index = get_word_index(model._scorer, dictionary, "correct")

    def list_word_features(key):
        words = describe_words(index, dictionary, [key])
        readings = list_readings(
            index.lexicon, dictionary, load_default_error_model(), [key], words
        )
        texts = list(map(readings.get_text, range(len(readings.records))))
        assert texts[0] == key
        assert len(set(texts)) == len(texts)
        return dict(zip(texts[1:], readings.features[1:], strict=True))

    return list_word_features


@pytest.mark.parametrize("key", ["teh", "recieved", "becos", "its", "x", "thequickpilot", "wor1d"])
def test_features_of_each_replacement_equal_plain_string_operations(list_features, key):
    def drop_vowels(text):
        return [letter for letter in text if letter not in "aeiouy"]

    replacements = list_features(key)

    assert replacements
    for text, features in replacements.items():
        assert features["edit_distance"] == min(OSA.distance(key, text), 4)
        assert features["vowels_changed"] == (drop_vowels(key) == drop_vowels(text))
        assert features["suffix_added"] == text.startswith(key)
        assert features["apostrophe_added"] == (text.replace("'", "") == key)
        assert features["added_spaces"] == text.count(" ")


def test_two_typed_words_have_their_merge_as_the_only_replacement(list_features):
    assert {text: x["added_spaces"] for text, x in list_features("to gether").items()} == {
        "together": -1
    }
