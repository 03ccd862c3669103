"""Overwriting the file of a loaded model, as `cp` does."""

import gc
import os
import shutil
import weakref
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
    "correct": lambda model: model.correct("the baot"),
    "complete": lambda model: model.complete("the", prefix="b"),
    "decode_ctc": lambda model: model.decode_ctc([[0, 1, 0]], ["<pad>", "a", "|"]),
    "tune": lambda model: model.tune([{"candidates": [TEXT], "reference": TEXT}]),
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


FIRST_CALLS = LIBRARY_CALLS | {
    "info": lambda model: model.info,
    "mix": lambda model: ngramd.mix([model]),
    "convert": lambda model: ngramd.convert(model, model.path.with_suffix(".arpa")),
    "adapt": lambda model: ngramd.adapt(model, [TEXT], model.path.with_stem("adapted")),
}


@pytest.mark.parametrize("name", ["ngram-8-bit", "suffix-array"])
@pytest.mark.parametrize("call", FIRST_CALLS)
def test_first_call_after_truncation_is_refused(tmp_path, name, call):
    model = ngramd.load(path := copy_fixture(name, tmp_path))
    os.truncate(path, 0)
    with pytest.raises(ngramd.ModelFormatError, match="was overwritten"):
        FIRST_CALLS[call](model)


@pytest.mark.parametrize("change", CHANGES)
def test_vocabulary_iterator_is_refused_after_a_later_change(tmp_path, change):
    words = ngramd.load(path := copy_fixture("stored-word-table", tmp_path)).vocabulary()
    CHANGES[change](path)
    with pytest.raises(ngramd.ModelFormatError, match="was overwritten"):
        list(words)


def test_merging_a_mixture_after_truncation_is_refused(tmp_path):
    path = copy_fixture("ngram-8-bit", tmp_path)
    mixture = ngramd.mix([ngramd.load(FIXTURES / "ngram-16-bit.ngram"), ngramd.load(path)])
    os.truncate(path, 0)
    with pytest.raises(ngramd.ModelFormatError, match="was overwritten"):
        ngramd.convert(mixture, tmp_path / "merged.arpa")


def test_convert_writes_the_loaded_model_after_its_path_is_replaced(tmp_path):
    model = ngramd.load(path := copy_fixture("ngram-8-bit", tmp_path))
    shutil.copyfile(FIXTURES / "add-k.ngram", tmp_path / "new.ngram").replace(path)
    converted = ngramd.convert(model, tmp_path / "converted.ngram", bits=32)
    assert converted.log_probability(TEXT) == pytest.approx(model.log_probability(TEXT))


def test_touch_chmod_and_rename_keep_the_old_score(tmp_path):
    path = copy_fixture("ngram-8-bit", tmp_path)
    model, kenlm_model = ngramd.load(path), kenlm.Model(path)
    expected = model.log_probability(TEXT), kenlm_model.score(TEXT)
    replacement = shutil.copyfile(FIXTURES / "add-k.ngram", tmp_path / "new.ngram")
    for change in (path.touch, lambda: path.chmod(0o400), lambda: replacement.replace(path)):
        change()
        assert (model.log_probability(TEXT), kenlm_model.score(TEXT)) == expected


@pytest.mark.parametrize(
    "options",
    [{}, {"context": "the"}, {"boosts": {"boat": 1}}, {"history": "a"}, {"details": True}],
)
@pytest.mark.parametrize("name", ["stored-word-table", "suffix-array"])
def test_each_route_of_rank_is_refused(tmp_path, name, options):
    model = ngramd.load(path := copy_fixture(name, tmp_path))
    assert_calls_are_refused(
        lambda model: model.rank([TEXT], **options), model, CHANGES["truncate"], path
    )


def test_deleting_a_model_unmaps_its_file(tmp_path):
    model = ngramd.load(copy_fixture("ngram-8-bit", tmp_path))
    model.log_probability(TEXT)
    model.rank([TEXT], context="the")
    memory = weakref.ref(model.stored.file.memory)
    del model
    gc.collect()
    assert memory() is None
