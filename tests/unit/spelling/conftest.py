import pytest

import ngramd

SENTENCES = [
    "he received the letter",
    "i don't think the ferry leaves at dawn",
    "we went to the harbour together",
    "the quick pilot steers the ferry",
    "they're going to their house",
    "maria runs the cafe in a verse",
    "as a matter of fact",
    "as a matter of fact",
    "as a matter of course",
    "it is a well known fact",
]


@pytest.fixture(scope="session")
def corpus(fixtures_directory):
    return SENTENCES * 20 + (fixtures_directory / "corpus/clean.txt").read_text().splitlines()


@pytest.fixture(scope="session")
def model(corpus, tmp_path_factory):
    output = tmp_path_factory.mktemp("spelling") / "model.ngram"
    return ngramd.train(corpus, output, order=3, smoothing="witten-bell", bits=32)
