import itertools
import json
import lzma
import math
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ngramd
from tests.reference import compute_edit_distance

phrases = st.lists(st.sampled_from(["the", "boat", "Boat", "zorp", "ZORP", "acme"]), max_size=4)
choices = st.fixed_dictionaries({"text": phrases.map(" ".join), "score": st.integers(-2, 0)})


def count_errors(text, reference):
    return compute_edit_distance(text.lower().split(), reference.lower().split())


@given(phrases.map(" ".join), st.lists(st.lists(choices, min_size=1, max_size=3), max_size=3))
def test_word_errors_of_slots_and_candidates_match_reference_distance(arpa_model, reference, slots):
    texts = [" ".join(c["text"] for c in path) for path in itertools.product(*slots)]
    first = " ".join(max(slot, key=lambda choice: choice["score"])["text"] for slot in slots)
    lists = [{"reference": reference, "slots": slots}, {"slots": [["not counted"]]}]
    results = arpa_model.decode_batch(lists).results
    errors = arpa_model.count_word_errors(lists, results)
    assert (errors.words, errors.before) == (len(reference.split()), count_errors(first, reference))
    assert errors.after == count_errors(results[0].ranking[0].text, reference)
    assert errors.best == min(count_errors(text, reference) for text in texts)

    lists = [{"reference": reference, "candidates": texts}]
    ranked = arpa_model.count_word_errors(lists, arpa_model.rank_batch(lists).results)
    assert (ranked.before, ranked.best) == (count_errors(texts[0], reference), errors.best)


def test_word_errors_ignore_case_and_punctuation(arpa_model):
    lists = [{"reference": "<s> The BOAT, Zorp! </s>", "candidates": ["the boat zorp"]}]
    errors = arpa_model.count_word_errors(lists, arpa_model.rank_batch(lists).results)
    assert (errors.words, errors.after) == (3, 0)


def test_word_errors_of_long_reference_count_scattered_edits(arpa_model):
    words = [f"w{index}" for index in range(50_000)]
    edited = ["boat" if index % 10 == 0 else word for index, word in enumerate(words)]
    lists = [
        {"reference": " ".join(words), "candidates": [" ".join(edited), "", " ".join(words[7:])]}
    ]
    errors = arpa_model.count_word_errors(lists, arpa_model.rank_batch(lists).results)
    assert (errors.words, errors.before, errors.after, errors.best) == (50_000, 5_000, 50_000, 7)


@pytest.mark.parametrize(
    ("word_count", "paths"),
    [(100_001, {"candidates": ["a"]}), (50_000, {"slots": [["a"]] * 10_001})],
)
def test_word_errors_past_size_limit_raise_limit_error(arpa_model, word_count, paths):
    with pytest.raises(ngramd.LimitError, match="Split the list"):
        arpa_model.tune([{"reference": "a " * word_count, **paths}])


@pytest.fixture(scope="module")
def noisy_lists(fixtures_directory):
    """Slots of the correct word, a random one and none; the correct one has a higher mean score."""
    rng, lines = Random(0), (fixtures_directory / "corpus/clean.txt").read_text().splitlines()
    vocabulary = sorted({word for line in lines for word in line.split()} | {"zorp", "acme"})

    def make_slot(word):
        texts = [word, rng.choice(vocabulary), ""]
        return [{"text": text, "score": rng.gauss(0.1 * (text == word), 0.1)} for text in texts]

    references = [" ".join(line.split()[:4]) for line in lines * 2]
    return [{"reference": text, "slots": list(map(make_slot, text.split()))} for text in references]


def enumerate_paths(item):
    candidates = [
        {"text": " ".join(c["text"] for c in path), "score": sum(c["score"] for c in path)}
        for path in itertools.product(*item["slots"])
    ]
    return {"reference": item["reference"], "candidates": candidates}


@pytest.mark.parametrize("kind", ["slots", "candidates"])
def test_tune_matches_grid_search_and_reports_reproducible_errors(trigram_model, noisy_lists, kind):
    lists = noisy_lists if kind == "slots" else list(map(enumerate_paths, noisy_lists))
    run_batch = trigram_model.decode_batch if kind == "slots" else trigram_model.rank_batch

    def count_errors_at(**weights):
        results = run_batch(lists, top_k=1, **weights).results
        pairs = zip(results, lists, strict=True)
        return sum(
            count_errors(result.ranking[0].text, item["reference"]) for result, item in pairs
        )

    tuning = trigram_model.tune(lists)
    assert count_errors_at(**tuning.weights) == tuning.errors.after
    grid = itertools.product([0.01, 0.03, 0.1, 0.3, 1], [0, 0.1, 0.3, 1])
    grid_errors = min(count_errors_at(lm_weight=a, word_bonus=b) for a, b in grid)
    assert tuning.errors.after <= grid_errors < min(tuning.errors.before, count_errors_at())


def test_tune_with_correct_top_scores_adds_no_errors(arpa_model):
    candidates = [{"text": "boat the", "score": -1}, {"text": "the boat", "score": -1.001}]
    tuning = arpa_model.tune([{"reference": "boat the", "candidates": candidates}])
    assert (tuning.errors.before, tuning.errors.after) == (0, 0)


def test_tune_without_references_raises_input_error(arpa_model):
    with pytest.raises(ngramd.InputError, match="reference"):
        arpa_model.tune([{"candidates": ["a"]}])


@pytest.mark.parametrize("kind", ["candidates", "slots", "lattice"])
def test_tune_fits_named_score_weights_relative_to_acoustic(arpa_model, kind):
    """The reference wins if -1 + 1 * w > 0 in the first list, and 3 - 1 * w > 0 in the second."""

    def make_list(acoustic, neural):
        items = ["b", {"text": "a", "scores": {"neural": neural, "acoustic": acoustic}}]
        if kind == "lattice":
            arcs = [{"from": 0, "to": 1, "text": "b"}, {"from": 0, "to": 1, **items[1]}]
            return {"reference": "a", kind: {"start": 0, "end": 1, "arcs": arcs}}
        return {"reference": "a", kind: items if kind == "candidates" else [items]}

    lists = [make_list(-2000, 1000), make_list(3000, -1000)]
    tuning = arpa_model.tune(lists)
    assert tuning.score_weights["acoustic"] == 1
    run_batch = arpa_model.rank_batch if kind == "candidates" else arpa_model.decode_batch
    assert [r.ranking[0].text for r in run_batch(lists, **tuning.weights).results] == ["a", "a"]
    assert tuning.errors.after == 0


def make_candidates(scores):
    return [{"text": text, "score": score} for text, score in scores.items()]


def test_tune_selects_mbr_only_if_it_has_fewer_errors(arpa_model):
    """Each list is the other's mirror image, so no linear weights get both right."""
    lists = [
        {"reference": "a b", "candidates": make_candidates({"x y": 0, "a b": -1, "a c": -1.1})},
        {"reference": "x y", "candidates": make_candidates({"a b": 0, "x y": -1, "x z": -1.1})},
    ]
    tuning = arpa_model.tune(lists)
    assert (tuning.selection, tuning.errors.after) == ("mbr", 0)
    assert arpa_model.tune(lists, selection="map").errors.after > 0
    correct = [{"reference": "a", "candidates": ["a"]}]
    assert set(arpa_model.tune(correct).weights) == {"lm_weight", "word_bonus", "oov_penalty"}
    assert arpa_model.tune(correct, selection="mbr").selection == "mbr"
    with pytest.raises(ngramd.InputError, match="requires candidates"):
        arpa_model.tune([{"reference": "a", "slots": [["a"]]}], selection="mbr")


def test_tune_with_documents_fits_history_weight(arpa_model):
    lists = []
    for name, other in ("zorp", "zarp"), ("zarp", "zorp"):
        for scores in {name: 0}, {other: 0, name: -0.5}:
            lists += [{"document": name, "reference": name, "candidates": make_candidates(scores)}]
    tuning = arpa_model.tune(lists)
    assert tuning.history_weight > 0
    assert (tuning.errors.before, tuning.errors.after) == (2, 0)


def test_tune_cross_validation_counts_errors_that_the_other_fold_does_not_predict(arpa_model):
    """The first list needs a word bonus above 50, which makes the second one wrong."""
    lists = [
        {"reference": "the the", "candidates": make_candidates({"the": 0, "the the": -50})},
        {"reference": "the", "candidates": make_candidates({"the": 0, "the the": -1})},
    ]
    tuning = arpa_model.tune(lists, selection="map")
    assert (tuning.errors.after, tuning.cross_validated_errors) == (1, 2)
    assert arpa_model.tune(lists, folds=1).cross_validated_errors is None


def test_tune_with_no_possible_hypothesis_counts_the_errors(arpa_model):
    lists = [{"reference": "a", "candidates": c} for c in ([], [{"text": "b", "score": -math.inf}])]
    tuning = arpa_model.tune(lists)
    assert (tuning.errors.after, tuning.cross_validated_errors) == (2, 2)


def test_tune_books_model_reduces_dev_other_word_errors(large_model, data):
    with lzma.open(data / "asr/dev-other.jsonl.xz") as file:
        lists = [item | {"document": item["id"].split("-")[0]} for item in map(json.loads, file)]
    tuning = large_model.tune(lists)  # whose folds are thus sets of speakers
    assert tuning.errors.before / tuning.errors.words == pytest.approx(0.0403, abs=1e-4)
    assert tuning.cross_validated_errors / tuning.errors.words <= 0.0366


@pytest.mark.parametrize(
    "hypotheses",
    [{"candidates": ["the [NOISE] boat"]}, {"slots": [["the"], ["[NOISE]"], ["boat"]]}],
)
def test_word_errors_omit_ignore_tokens_of_reference_and_hypotheses(arpa_model, hypotheses):
    item, tokens = {"reference": "[noise] the boat uh", **hypotheses}, ["[NOISE]", "uh"]
    shared = arpa_model.tune([item], ignore_tokens=tokens).errors
    assert (shared.words, shared.before, shared.after, shared.best) == (2, 0, 0, 0)
    assert arpa_model.tune([item | {"ignore_tokens": tokens}]).errors == shared
    overridden = arpa_model.tune([item | {"ignore_tokens": []}], ignore_tokens=tokens).errors
    assert (overridden.words, overridden.after) == (4, 3)
