"""`ngramd.kenlm`, against a reference backoff implementation and against KenLM's results."""

import copy
import json
import pickle
import shutil
import sys

import numpy as np
import pytest
from pytest import approx

import ngramd
from ngramd import kenlm
from tests.reference import compute_backoff_score, read_arpa_entries, write_arpa

SENTENCE = "the boat drifts zebra slowly"


@pytest.fixture(scope="module")
def model(arpa_model):
    return kenlm.Model(str(arpa_model.stored.file.path))


def score_word_by_word(model, sentence):
    """Return `BaseFullScore` for each word of `sentence` and `</s>`, reusing one state."""
    model.BeginSentenceWrite(state := kenlm.State())
    return [model.BaseFullScore(state, word, state) for word in [*sentence.split(), "</s>"]]


@pytest.mark.parametrize(("bos", "eos"), [(True, True), (False, True), (True, False)])
def test_full_scores_match_reference_backoff_in_log10(model, arpa_model, tmp_path, bos, eos):
    entries = read_arpa_entries(arpa_model, tmp_path)
    tokens = ["<s>"] * bos + SENTENCE.replace("zebra", "<unk>").split() + ["</s>"] * eos
    expected = [
        (
            *compute_backoff_score(entries, tuple(tokens[max(i - 2, 0) : i]), tokens[i]),
            tokens[i] == "<unk>",
        )
        for i in range(bos, len(tokens))
    ]
    actual = list(model.full_scores(SENTENCE, bos, eos))
    assert [row[1:] for row in actual] == [row[1:] for row in expected]
    assert [row[0] for row in actual] == approx([row[0] for row in expected], abs=1e-6)
    assert model.score(SENTENCE, bos, eos) == approx(sum(row[0] for row in expected))


def test_base_full_score_word_by_word_equals_full_scores(model):
    assert score_word_by_word(model, SENTENCE) == list(model.full_scores(SENTENCE))


def test_base_score_after_uninitialized_state_has_no_context(model):
    actual = model.BaseScore(kenlm.State(), "the", kenlm.State())
    assert actual == approx(model.score("the", bos=False, eos=False))


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda state: pickle.loads(pickle.dumps(state))]
)
def test_state_copy_is_equal_and_independent_of_later_writes(model, duplicate):
    model.BeginSentenceWrite(state := kenlm.State())
    start_state = duplicate(state)
    assert len({state, start_state}) == 1
    expected = model.BaseScore(state, "the", state)
    assert state != start_state
    assert model.BaseScore(start_state, "the", kenlm.State()) == expected


def test_base_score_with_state_of_another_model_raises_value_error(model, trigram_model):
    model.BeginSentenceWrite(state := kenlm.State())
    with pytest.raises(ValueError, match="in_state was written by another model"):
        kenlm.Model(trigram_model.stored.file.path).BaseScore(state, "the", kenlm.State())


def test_order_contains_and_perplexity_match_kenlm_definitions(model):
    assert (model.order, "boat" in model, "Boat" in model, "" in model) == (3, True, False, False)
    assert model.perplexity(SENTENCE) == approx(10 ** (-model.score(SENTENCE) / 6))


@pytest.mark.parametrize("separator", ["\n", "\t", "\v", "\f", " \r\n"])
def test_score_splits_at_every_ascii_whitespace(model, separator):
    assert model.score(SENTENCE.replace(" ", separator).encode()) == model.score(SENTENCE)


def test_non_text_argument_raises_type_error(model):
    with pytest.raises(TypeError):
        model.score(["the", "boat"])
    with pytest.raises(TypeError):
        model.BaseScore(kenlm.State(), 3, kenlm.State())


def test_model_from_binary_without_word_strings_names_convert(fixtures_directory):
    with pytest.raises(OSError, match=r"no word strings.*ngramd\.convert"):
        kenlm.Model(fixtures_directory.parent / "fixtures/kenlm/no-strings-trie.bin")


def test_model_from_unreadable_file_raises_os_error():
    with pytest.raises(OSError, match="Cannot read"):
        kenlm.Model(__file__)


def test_unpickling_after_file_changed_raises_os_error(arpa_model, trigram_model, tmp_path):
    model = kenlm.Model(shutil.copy(arpa_model.stored.file.path, tmp_path / "m.ngram"))
    pickled = pickle.dumps(model)
    assert pickle.loads(pickled).score(SENTENCE) == model.score(SENTENCE)
    (tmp_path / "m.ngram").unlink()
    shutil.copy(trigram_model.stored.file.path, tmp_path / "m.ngram")
    with pytest.raises(OSError, match="has changed"):
        pickle.loads(pickled)


def test_score_with_explicit_bos_uses_stored_probability(fixtures_directory):
    model = kenlm.Model(fixtures_directory / "kenlm/lmplz.arpa")  # lmplz stores log10 P(<s>) = 0
    actual = model.score("<s> the miller sells the flour </s>", bos=False, eos=False)
    assert actual == approx(-1.6162, abs=1e-4)  # KenLM 0.3.0


def test_inner_bos_backs_off_and_matches_stored_ngrams(tmp_path):
    entries = {
        ("<unk>",): (-2, 0),
        ("<s>",): (-1.5, -0.5),
        ("</s>",): (-1, -0.25),
        ("a",): (-0.5, -0.125),
        ("<s>", "a"): (-0.375, 0),
        ("</s>", "<s>"): (-0.0625, -0.75),
        ("</s>", "<s>", "a"): (-0.25, 0),
    }
    model, sentence = kenlm.Model(write_arpa(tmp_path / "m.arpa", 3, entries)), "a <s> </s> <s> a"
    expected = [(-0.375, 2), (-0.125 - 1.5, 1), (-0.5 - 1, 1), (-0.0625, 2), (-0.25, 3)]
    for rows in (list(model.full_scores(sentence)), score_word_by_word(model, sentence)):
        assert [row[:2] for row in rows[:-1]] == [approx(row) for row in expected]
    assert model.score(sentence, eos=False) == approx(sum(row[0] for row in expected))


def test_suffix_array_model_scores_equally_by_sentence_and_by_word(train):
    stored = train(["the boat drifts", "the boat sinks"], kind="suffix-array")
    model = kenlm.Model(stored.stored.file.path)
    assert model.score(SENTENCE) == approx(stored.log_probability(SENTENCE, base=10))
    assert score_word_by_word(model, SENTENCE) == list(model.full_scores(SENTENCE))
    assert list(model.full_scores("the <s> boat"))[1] == (approx(-99), 1, False)


def test_model_file_named_bin_loads_and_reports_that_path(model, tmp_path):
    (tmp_path / "lm.bin").symlink_to(model.path.decode())  # the name that pyctcdecode requires
    linked = kenlm.Model(tmp_path / "lm.bin")
    assert linked.path.endswith(b"lm.bin")
    assert linked.score(SENTENCE) == model.score(SENTENCE)


def test_pyctcdecode_decoder_is_unchanged_after_save_and_load(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", kenlm)
    # It pins NumPy 1, so it is not a development dependency: pip install --no-deps.
    pyctcdecode = pytest.importorskip("pyctcdecode")
    (path := tmp_path / "lm.bin").symlink_to(model.path.decode())
    labels, unigrams = ["", *" abeghot"], list(ngramd.load(path).vocabulary())
    probs = np.full((8, len(labels)), 1e-6)
    probs[range(8), [labels.index(character) for character in "the goat"]] = 0.6
    probs[4, labels.index("b")] = 0.4
    decoder = pyctcdecode.build_ctcdecoder(labels, str(path), unigrams)
    (directory := tmp_path / "decoder").mkdir()
    decoder.save_to_dir(directory)
    reloaded = pyctcdecode.BeamSearchDecoderCTC.load_from_dir(directory)
    assert pyctcdecode.build_ctcdecoder(labels).decode(np.log(probs)) == "the goat"
    assert decoder.decode(np.log(probs)) == reloaded.decode(np.log(probs)) == "the boat"


def test_full_scores_on_kenlm_test_file_match_kenlm(data):
    rows = map(json.loads, (data / "arpa/expected.jsonl").read_text().splitlines())
    rows = [row for row in rows if row["file"] == "kenlm-test.arpa"]
    model = kenlm.Model(data / "arpa/kenlm-test.arpa")
    assert len(rows) == 5
    for row in rows:
        scores, _, oov = zip(*model.full_scores(" ".join(row["tokens"][:-1])), strict=True)
        assert (scores, oov) == (approx(row["log10"], abs=1e-5), tuple(row["oov"]))
