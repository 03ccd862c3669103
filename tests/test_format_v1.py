"""Files written by release 0.1.0 (commit 03cf12f) must open and score alike in every release.

Each was trained on tests/cases/corpus/clean.txt, and expected.json holds that release's results.
Never write them again.
"""

import json
from pathlib import Path

import msgspec
import pytest

import ngramd

DIRECTORY = Path(__file__).parent / "fixtures/format_v1"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_load_version_1_file_returns_released_scores_and_info(name):
    model, expected = ngramd.load(DIRECTORY / f"{name}.ngram"), EXPECTED["models"][name]

    log_probs = model.log_probabilities(EXPECTED["texts"]).tolist()
    next_tokens = {item.token: item.log_probability for item in model.next("the", top_k=3).next}

    expected_log_probs = list(map(float, expected["log_probabilities"]))
    assert log_probs == pytest.approx(expected_log_probs, abs=1e-5, nan_ok=True)
    assert next_tokens == pytest.approx(expected["next_after_the"], abs=1e-5)
    assert json.loads(msgspec.json.encode(model.info)).items() >= expected["info"].items()
