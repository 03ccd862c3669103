import json

import numpy as np
import pytest

from tests.emissions import LABELS, make_emissions


@pytest.fixture
def arguments(model_path, tmp_path):
    """The model, a manifest of two utterances, and the --labels option."""
    (tmp_path / "audio").mkdir()
    np.save(tmp_path / "audio/1.npy", make_emissions("the {gb}oat").astype(np.float16))
    np.save(tmp_path / "audio/2.npy", make_emissions("the river"))
    (tmp_path / "vocab.json").write_text(json.dumps({s: i for i, s in enumerate(LABELS)}))
    (tmp_path / "manifest.jsonl").write_text(
        '{"file": "audio/1.npy", "id": "first", "reference": "THE BOAT", "duration": 1.5}\n'
        '{"file": "audio/2.npy", "reference": "the river"}\n'
    )
    return model_path, tmp_path / "manifest.jsonl", "--labels", tmp_path / "vocab.json"


def test_decode_ctc_manifest_prints_rows_and_word_error_rate(read_rows, run_command, arguments):
    rows = read_rows("decode-ctc", *arguments, "--details")
    assert [(row["id"], row["text"], row["words"]) for row in rows] == [
        ("first", "the boat", "2"),
        ("audio/2.npy", "the river", "2"),
    ]
    assert "4 words: 25.00% before, 0.00% after" in run_command("decode-ctc", *arguments).stderr


def test_decode_ctc_directory_prints_json_with_word_frames(run_command, arguments, tmp_path):
    output = run_command("decode-ctc", arguments[0], tmp_path / "audio", *arguments[2:], "--json")
    first, second = map(json.loads, output.stdout.splitlines())
    assert (first["id"], second["greedy"]) == (str(tmp_path / "audio/1.npy"), "the river")
    assert first["ranking"][0]["words"][1] == {"text": "boat", "start": 4, "end": 8}


def test_decode_ctc_reads_tuned_weights_and_options_override_them(
    run_command, read_rows, arguments, tmp_path
):
    tuning = run_command("tune", *arguments, "--json")
    assert json.loads(tuning.stdout).keys() == {"lm_weight", "word_bonus", "oov_penalty"}
    assert "25.00% before, 0.00% after" in tuning.stderr
    (weights_path := tmp_path / "weights.json").write_text('{"lm_weight": 0}')
    command = "decode-ctc", *arguments, "--weights", weights_path
    assert read_rows(*command)[0]["text"] == "the goat"
    assert read_rows(*command, "--lm-weight", "0.5")[0]["text"] == "the boat"


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"text", "not a complete .npy file"), (np.nan, "NaN in frame 0")],
)
def test_decode_ctc_invalid_npy_fails_with_line_or_is_skipped(
    run_command, run_failing_command, arguments, tmp_path, content, message
):
    (path := tmp_path / "audio/1.npy").unlink()
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        np.save(path, np.full((2, len(LABELS)), content))
    error = run_failing_command("decode-ctc", *arguments)
    assert "manifest.jsonl, line 1" in error and message in error
    result = run_command("decode-ctc", *arguments, "--on-error", "skip")
    assert len(result.stdout.splitlines()) == 1
    assert "Skipped 1 invalid record" in result.stderr


def test_tune_with_ctc_option_but_no_labels_is_usage_error(run_command, model_path):
    result = run_command("tune", model_path, "--blank-index", "1", exit_code=2)
    assert "--blank-index requires --labels" in result.stderr
