import pytest

from ngramd.schema.spelling import CorrectRequest
from ngramd.spelling.candidates import MAX_LISTED_PAIRS
from ngramd.spelling.corrector import Corrector
from ngramd.spelling.dictionary_files import load_english_dictionary
from ngramd.spelling.error_model import TRAINED_WEIGHTS, ErrorModel
from ngramd.spelling.features import FEATURES


def build_choices(model, text, error_model=None, **options):
    request = CorrectRequest(text="", **options)
    corrector = Corrector(model._scorer, request, error_model, load_english_dictionary())
    ((_, choices),) = corrector.list_choices(text)
    return choices


def write_list(directory, content):
    path = directory / "terms.txt"
    path.write_text(content)
    return [path]


@pytest.mark.parametrize("term", ["thier", "Thier"])
def test_term_of_a_word_list_is_kept_although_it_is_a_built_in_typo(model, tmp_path, term):
    text = "they're going to thier house"
    assert model.correct(text).text == "they're going to their house"

    result = model.correct(text, dictionaries=write_list(tmp_path, term), min_posterior=0.001)

    assert "thier" not in [x.original for x in (*result.corrections, *result.suggestions)]


@pytest.mark.parametrize(
    ("content", "typed"), [("thier 1\nhouse 9\n", "thier"), ("there", "there")]
)
def test_counted_word_or_english_word_of_a_list_is_still_corrected(model, tmp_path, content, typed):
    dictionaries = write_list(tmp_path, content)

    result = model.correct(f"going to {typed} house", dictionaries=dictionaries, min_posterior=0.01)

    assert result.text == "going to their house"


def test_trained_pair_replaces_a_term(model, tmp_path):
    error_model = ErrorModel(2, TRAINED_WEIGHTS, {}, {"thier": {"their": 1.0}})
    dictionaries = write_list(tmp_path, "thier")

    result = model.correct("to thier house", dictionaries=dictionaries, error_model=error_model)

    assert result.text == "to their house"


@pytest.mark.parametrize("name", ["log_typo_rate", "log_unknown_rate", "non_word_neighbor_count"])
def test_keep_words_are_no_evidence_against_other_words(model, name):
    def get_feature(text, **options):
        return build_choices(model, text, **options).features.view(FEATURES)[name][-1]

    text = "xqzrt teh ferrry leter"
    expected = get_feature("well the ferry leter")

    assert get_feature(text) > expected
    assert get_feature(text, keep_words=["xqzrt", "teh", "ferrry"]) == expected


def test_only_the_cheapest_pairs_of_a_word_are_candidates(model):
    words = [x for x in load_english_dictionary().list_candidates()[0][:2_000] if x.islower()]
    pairs = {word: 50 - index / 100 for index, word in enumerate(words)}

    choices = build_choices(model, "xqzrtxqzrt", ErrorModel(2, {}, {}, {"xqzrtxqzrt": pairs}))

    candidates = {choices.text.readings.get_text(x) for x in choices.rows["reading"][1:]}
    assert candidates == set(words[-MAX_LISTED_PAIRS:])
