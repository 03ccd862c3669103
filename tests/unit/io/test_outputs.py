import shutil
import sys

import pytest

import ngramd


@pytest.fixture
def files(fixtures_directory, trigram_model, tmp_path, monkeypatch):
    """Create one file of each type in the working directory; afterwards, check their content."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "directory").mkdir()
    shutil.copy(fixtures_directory / "arpa/clean.arpa", "lm.arpa")
    shutil.copy(trigram_model.stored.file.path, "model.ngram")
    texts = {
        "corpus.txt": "a b\n",
        "labelled.tsv": "a good film\t1\nawful\t0\n",
        "words.txt": "a\t2\n",
        "text.arpa": "a b\n",
        "web.ngram": "a\t2\na b\t1\n",
        "directory/old.counts": "a\t2\na b\t1\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.ngram").symlink_to("corpus.txt")
    (tmp_path / "hard-link.ngram").hardlink_to("model.ngram")
    (tmp_path / "loop.ngram").symlink_to("loop.ngram")
    contents = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    yield tmp_path
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == contents


@pytest.mark.parametrize(
    ("function", "source", "output", "options"),
    [
        (ngramd.count, "corpus.txt", "directory/../corpus.txt", {}),
        (ngramd.count, "directory", "directory/old.counts", {}),
        (ngramd.count, "corpus.txt", "words.txt", {"vocabulary": "words.txt"}),
        (ngramd.train, "web.ngram", "web.ngram", {"counts": True}),
        (ngramd.train, "corpus.txt", "link.ngram", {}),
        (ngramd.train, ["a b"], "link.ngram", {"heldout": "corpus.txt"}),
        (ngramd.convert, "model.ngram", "model.ngram", {}),
        (ngramd.convert, "model.ngram", "hard-link.ngram", {}),
        (ngramd.convert, "lm.arpa", "lm.arpa", {}),
    ],
)
def test_output_that_is_an_input_is_rejected(files, function, source, output, options):
    with pytest.raises(ngramd.InputError, match="is also an input"):
        function(source, output, **options)


def test_output_that_is_standard_input_is_rejected(files, monkeypatch):
    with (files / "web.ngram").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        with pytest.raises(ngramd.InputError, match="standard input"):
            ngramd.count("-", "web.ngram")


def test_output_that_is_an_open_or_lazily_listed_input_is_rejected(files):
    with (files / "web.ngram").open() as stream:
        for corpus in (stream, files.glob("web.*")):
            with pytest.raises(ngramd.InputError, match="is also an input"):
                ngramd.count(corpus, "web.ngram")


def test_output_stream_that_appends_to_an_input_is_rejected(files):
    with (files / "corpus.txt").open("ab") as stream, pytest.raises(ngramd.InputError):
        ngramd.count("corpus.txt", stream)


@pytest.mark.parametrize(
    ("function", "source", "output"),
    [
        (ngramd.count, ["a b"], "model.ngram"),
        (ngramd.count, ["a b"], "corpus.txt"),
        (ngramd.count, ["a b"], "labelled.tsv"),
        (ngramd.count, ["a b"], "lm.arpa"),
        (ngramd.train, ["a b"], "web.ngram"),
        (ngramd.train, ["a b"], "link.ngram"),
        (ngramd.convert, "lm.arpa", "web.ngram"),
        (ngramd.convert, "model.ngram", "text.arpa"),
    ],
)
def test_output_of_another_type_is_not_replaced(files, function, source, output):
    with pytest.raises(ngramd.InputError, match="exists and is not"):
        function(source, output)


@pytest.mark.parametrize("output", ["loop.ngram", "x" * 300 + ".ngram", "missing/m.ngram"])
def test_unwritable_output_raises_input_error(files, output):
    with pytest.raises(ngramd.InputError, match=r"cannot be written|does not exist|too long"):
        ngramd.train(["a b"], output)


@pytest.mark.parametrize("name", ["counts.txt", "counts.gz"])
def test_output_of_the_same_type_or_empty_is_replaced(tmp_path, name):
    (tmp_path / name).touch()
    for corpus in (["a b"], ["c"]):
        ngramd.count(corpus, tmp_path / name)
    assert "c" in ngramd.train(tmp_path / name, tmp_path / "m.ngram", counts=True)
