import json

import pytest


def get_probabilities(rows):
    return {row["token"]: float(row["probability"]) for row in rows}


def test_next_without_context_predicts_the_first_token(read_rows, model_path):
    rows = read_rows("next", model_path, "--top-k", 2)
    assert get_probabilities(rows) == pytest.approx({"the": 0.7, "slowly": 0.1}, abs=1e-5)
    assert [row["token"] for row in rows] == ["the", "slowly"]


def test_next_prefix_filters_without_renormalizing(read_rows, model_path):
    # "the boat" is a bigram; "bends" backs off: 10^(-0.562293 - 1.045757).
    rows = read_rows("next", model_path, "the", "--no-bos", "--prefix", "b")
    assert get_probabilities(rows) == pytest.approx({"boat": 0.45, "bends": 0.024658}, abs=1e-5)
    assert [row["order"] for row in rows] == ["2", "1"]


def test_next_json_includes_end_probability(run_command, model_path):
    result = json.loads(run_command("next", model_path, "drifts slowly", "--json").stdout)
    assert result["end_probability"] == pytest.approx(0.85, abs=1e-5)
    assert len(result["next"]) == 6  # nine unigrams, minus the three special tokens
