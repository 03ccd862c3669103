from functools import cache

import pytest

import ngramd


@pytest.fixture(scope="session")
def load_model(fixtures_directory, trigram_model, arpa_model):
    """Return a function that loads a small stored model by name, or "mixture"."""

    @cache
    def load_model(name):
        if name == "mixture":
            return ngramd.mix([trigram_model, arpa_model], [2, 1])
        return ngramd.load(fixtures_directory.parent / f"fixtures/format_v1/{name}.ngram")

    return load_model
