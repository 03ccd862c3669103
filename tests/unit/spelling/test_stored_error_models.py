"""The error models in tests/fixtures/error_model_v1, which release 0.2.0 fitted to pairs.jsonl."""

import json
from pathlib import Path

import pytest

import ngramd
from ngramd.spelling.error_model import load_error_model

DIRECTORY = Path(__file__).parents[2] / "fixtures/error_model_v1"


@pytest.fixture(scope="module")
def harbour_model(tmp_path_factory):
    output = tmp_path_factory.mktemp("error_model_v1") / "model.ngram"
    return ngramd.train(DIRECTORY / "corpus.txt", output, order=3, smoothing="witten-bell", bits=32)


@pytest.mark.parametrize("name", ["default-weights.json", "fitted-weights.json"])
def test_correct_with_version_1_error_model_fixes_its_training_sentences(harbour_model, name):
    records = map(json.loads, (DIRECTORY / "pairs.jsonl").read_text().splitlines())
    expected = {row["noisy"]: row["correct"] for row in records if " " in row["noisy"]}
    expected["the xzqilot steers the ferry"] = "the pilot steers the ferry"  # by an edit rule

    results = harbour_model.correct(list(expected), error_model=DIRECTORY / name).results

    assert [result.text for result in results] == list(expected.values())


def test_version_1_weights_become_their_differences_from_its_defaults():
    default, fitted = (
        load_error_model(DIRECTORY / f"{x}-weights.json") for x in ("default", "fitted")
    )
    assert default.weights["channel_cost"] == 0
    assert fitted.weights["channel_cost"] == pytest.approx(-0.22 + 0.393)
