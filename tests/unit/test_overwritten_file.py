"""Overwriting the file of a loaded model, as `cp` does."""

import os
import shutil
from pathlib import Path

import pytest

import ngramd
from ngramd import kenlm

FIXTURES = Path(__file__).parents[1] / "fixtures/format_v1"
TEXT = "the boat"


def write_in_place(path):
    with path.open("r+b") as file:
        file.seek(-200, os.SEEK_END)
        file.write(b"\xff" * 200)


CHANGES = {
    "cp": lambda path: shutil.copyfile(FIXTURES / "ngram-16-bit.ngram", path),
    "truncate": lambda path: os.truncate(path, 0),
    "write": write_in_place,
}
LIBRARY_CALLS = {
    "log_probability": lambda model: model.log_probability(TEXT),
    "log_probabilities": lambda model: model.log_probabilities([TEXT, TEXT]),
    "perplexity": lambda model: model.perplexity([TEXT]),
    "explain": lambda model: model.explain(TEXT),
    "rank": lambda model: model.rank([TEXT, "boat the"]),
    "decode": lambda model: model.decode([["the", "a"], ["boat"]]),
    "next": lambda model: model.next("the"),
    "generate": lambda model: model.generate(seed=0),
    "contains": lambda model: "boat" in model,
    "vocabulary": lambda model: list(model.vocabulary()),
}
KENLM_CALLS = {
    "score": lambda model: model.score(TEXT),
    "perplexity": lambda model: model.perplexity(TEXT),
    "full_scores": lambda model: model.full_scores(TEXT),
    "BaseScore": lambda model: model.BaseScore(kenlm.State(), "boat", kenlm.State()),
    "contains": lambda model: "boat" in model,
}


def copy_fixture(name, directory):
    path = Path(shutil.copyfile(FIXTURES / f"{name}.ngram", directory / "model.ngram"))
    os.utime(path, (0, 0))  # so that a write within one tick of the clock changes it
    return path


def assert_calls_are_refused(call, model, change, path):
    for _ in range(20):  # consecutive calls skip the check
        call(model)
    change(path)
    for _ in range(2):
        with pytest.raises(ngramd.ModelFormatError, match=r"model\.ngram was overwritten"):
            call(model)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("call", LIBRARY_CALLS)
def test_library_call_is_refused(tmp_path, call, change):
    path = copy_fixture("stored-word-table", tmp_path)
    assert_calls_are_refused(LIBRARY_CALLS[call], ngramd.load(path), CHANGES[change], path)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("call", KENLM_CALLS)
def test_kenlm_call_is_refused(tmp_path, call, change):
    path = copy_fixture("stored-word-table", tmp_path)
    assert_calls_are_refused(KENLM_CALLS[call], kenlm.Model(path), CHANGES[change], path)


@pytest.mark.parametrize("name", ["suffix-array", "neural"])
@pytest.mark.parametrize("is_mixed", [False, True])
def test_other_kinds_and_mixtures_are_refused(tmp_path, name, is_mixed):
    path = copy_fixture(name, tmp_path)
    model = ngramd.load(path)
    if is_mixed:
        model = ngramd.mix([ngramd.load(FIXTURES / "ngram-8-bit.ngram"), model], [1, 1])
    assert_calls_are_refused(LIBRARY_CALLS["log_probability"], model, CHANGES["truncate"], path)


def test_touch_chmod_and_rename_keep_the_old_score(tmp_path):
    path = copy_fixture("ngram-8-bit", tmp_path)
    model, kenlm_model = ngramd.load(path), kenlm.Model(path)
    expected = model.log_probability(TEXT), kenlm_model.score(TEXT)
    replacement = shutil.copyfile(FIXTURES / "add-k.ngram", tmp_path / "new.ngram")
    for change in (path.touch, lambda: path.chmod(0o400), lambda: replacement.replace(path)):
        change()
        assert (model.log_probability(TEXT), kenlm_model.score(TEXT)) == expected
