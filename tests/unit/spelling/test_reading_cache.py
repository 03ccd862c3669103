import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

from ngramd.schema.spelling import CorrectRequest
from ngramd.spelling import reading_cache
from ngramd.spelling.corrector import Corrector
from ngramd.spelling.error_model import load_default_error_model

TEXTS = [
    "he recieved teh letter",
    "we went to the harbour to gether",
    "thequick pilot steers the ferrry",
    "they're going to there house",
    "",
    "teh harbour",
] * 5


def create_error_model():
    """Return a copy of the default error model, which has caches of its own."""
    return copy.copy(load_default_error_model())


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_WORDS", 9), ("MAX_READINGS", 40), ("MAX_CODE_POINTS", 1), ("MAX_WORDS", 1_000)],
)
def test_threads_that_share_a_small_cache_get_the_results_of_empty_caches(
    model, monkeypatch, limit, value
):
    expected = {x: model.correct(x, error_model=create_error_model()) for x in set(TEXTS)}
    monkeypatch.setattr(reading_cache, limit, value)
    error_model = create_error_model()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: model.correct(x, error_model=error_model), TEXTS))

    assert results == [expected[text] for text in TEXTS]


def test_keep_words_of_one_call_do_not_affect_the_next(model):
    assert model.correct("the ferrry", keep_words=["ferrry"]).text == "the ferrry"
    assert model.correct("the ferrry").text == "the ferry"
    assert model.correct("the ferrry", keep_words=["ferrry"]).text == "the ferrry"


def test_key_that_two_threads_add_keeps_its_first_index(model):
    builder = Corrector(model._scorer, CorrectRequest(text=""))._builder
    table = reading_cache.ReadingTable()

    for keys in (["teh"], ["ferrry", "teh"]):
        assert table.add_words(keys, *builder._build_readings(keys))

    assert (table.indices["teh"], table.indices["ferrry"]) == (0, 1)
