import gc
import weakref

import pytest

import ngramd
from ngramd.spelling.dictionary_selection import select_dictionary
from ngramd.spelling.word_index import WordIndex, get_word_index, share_word_indexes


@pytest.fixture
def model_path(train, monkeypatch):
    """A model that is not English, so that its index is small."""
    monkeypatch.setattr(WordIndex, "shared_directory", None)
    return train(["мы читаем книгу дома"] * 30, smoothing="witten-bell").stored.file.path


def check_correction(model_path):
    assert ngramd.load(model_path).correct("мы читаме книгу").text == "мы читаем книгу"


def test_share_word_indexes_builds_one_file_and_removes_it(model_path):
    with share_word_indexes():
        for _ in range(2):
            check_correction(model_path)
        assert len(list(WordIndex.shared_directory.glob("*.trie"))) == 1
    assert not WordIndex.shared_directory.exists()


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:20], lambda x: x[:-64], lambda x: x[:-1] + b"?", bytes.upper],
)
def test_damaged_index_file_is_written_again(model_path, damage):
    with share_word_indexes():
        check_correction(model_path)
        (path,) = WordIndex.shared_directory.glob("*.trie")
        content = path.read_bytes()
        path.unlink()
        path.write_bytes(damage(content))

        check_correction(model_path)

        assert path.read_bytes() == content


def test_index_is_built_in_memory_if_its_directory_is_unusable(model_path):
    WordIndex.shared_directory = model_path / "not-a-directory"
    check_correction(model_path)


def test_index_is_freed_with_its_model(model):
    copy = ngramd.load(model.stored.file.path)
    copy.correct("teh ferry")
    dictionary = select_dictionary(copy._scorer.model)
    index = weakref.ref(get_word_index(copy._scorer, dictionary, "correct"))

    del copy
    gc.collect()

    assert index() is None
