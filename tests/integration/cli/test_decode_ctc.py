import json

import numpy as np
import pytest

import ngramd
from tests.emissions import LABELS, make_emissions

# "b" has the probability 0.375, so the odds of an error are 0.4 * (-ln 0.375) ** 0.65 = 0.395.
BOAT_CONFIDENCE = pytest.approx(1 / 1.395, abs=1e-3)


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
    word = first["ranking"][0]["words"][1]
    assert word == {"text": "boat", "start": 4, "end": 8, "confidence": BOAT_CONFIDENCE}


def test_decode_ctc_ctm_prints_seconds_and_confidences(run_command, arguments):
    def read_second_line(*options):
        lines = run_command("decode-ctc", *arguments, "--ctm", *options).stdout.splitlines()
        assert [line.split()[4] for line in lines] == ["the", "boat", "the", "river"]
        *fields, confidence = lines[1].split()
        return [*fields, float(confidence)]

    assert read_second_line() == ["first", "1", "0.080", "0.080", "boat", BOAT_CONFIDENCE]
    assert read_second_line("--frame-seconds", "0.04")[2:4] == ["0.160", "0.160"]


@pytest.mark.parametrize(
    "options", [["--json"], ["--frame-seconds", "0"], ["--frame-seconds", "nan"]]
)
def test_decode_ctc_ctm_with_invalid_option_is_usage_error(run_command, arguments, options):
    assert (
        options[0] in run_command("decode-ctc", *arguments, "--ctm", *options, exit_code=2).stderr
    )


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


LETTERS = [*"abcdefghijklmnopqrstuvwxyz'"]
BLANK_FIRST, BLANK_LAST = ["<b>", " ", *LETTERS], [" ", *LETTERS, "<b>"]


def number_lines(labels, numbers):
    return "".join(f"{label} {number}\n" for label, number in zip(labels, numbers, strict=False))


def write_frames(path, columns):
    frames = [frame for letter in "the boat" for frame in ([letter], ["<b>"])]
    np.save(path, make_emissions(frames, columns))
    return path


LABEL_FILES = {
    "icefall/tokens.txt": (
        number_lines(["<blk>", "▁", *LETTERS, "#0", "#1"], range(99)),
        BLANK_FIRST,
    ),
    "sherpa/tokens.txt": (number_lines([" ", *LETTERS, "<blk>"], range(99)), BLANK_LAST),
    "espnet2/tokens.txt": (
        "\n".join(["<blank>", "<space>", *LETTERS, "<sos/eos>"]),
        [*BLANK_FIRST, "<e>"],
    ),
    "espnet1/units.txt": (number_lines(["<space>", *LETTERS], range(1, 99)), [*BLANK_FIRST, "<e>"]),
    "espnet2/config.yaml": (
        "token_list:\n- <blank>\n- <space>\n"
        + "".join(f"- {letter}\n" for letter in LETTERS[:-1])
        + "- ''''\ninit: null\n",
        BLANK_FIRST,
    ),
    "nemo/model_config.yaml": (f"decoder:\n  vocabulary: {BLANK_LAST[:-1]}\n", BLANK_LAST),
    "nemo/tokenizer.vocab": (
        "".join(f"{piece}\t{-i}\n" for i, piece in enumerate(["<unk>", "▁", *LETTERS])),
        ["<unk>", *BLANK_LAST],
    ),
    "wav2letter/tokens.txt": ("\n".join(["|", *LETTERS]) + "\n  \n\n", BLANK_LAST),
    "fairseq/dict.ltr.txt": (
        number_lines(["|", *LETTERS], range(28, 0, -1)),
        ["<b>", "<pad>", "</s>", "<unk>", " ", *LETTERS],
    ),
    "deepspeech/alphabet.txt": (
        "\n".join(["# One label per line", "#", " ", *LETTERS, "\\#", "# The last line", ""]),
        [" ", *LETTERS, "#", "<b>"],
    ),
    "pyctcdecode/alphabet.json": (
        json.dumps({"labels": ["", " ", *LETTERS, "⁇"], "is_bpe": False}),
        [*BLANK_FIRST, "<unk>"],
    ),
    "mms/vocab.json": (json.dumps({"eng": {s: i for i, s in enumerate(BLANK_FIRST)}}), BLANK_FIRST),
    "by-column/labels.json": (json.dumps(dict(enumerate(BLANK_FIRST))), BLANK_FIRST),
    "transformers/tokenizer.json": (
        json.dumps(
            {
                "model": {"vocab": {s: i for i, s in enumerate(["▁", *LETTERS])}},
                "added_tokens": [{"id": 28, "content": "<pad>"}],
            }
        ),
        BLANK_LAST,
    ),
}


@pytest.mark.parametrize("name", LABEL_FILES)
def test_decode_ctc_reads_label_file_of_toolkit(read_rows, model_path, tmp_path, name):
    text, columns = LABEL_FILES[name]
    labels_path = tmp_path / name.partition("/")[2]
    frames_path = write_frames(tmp_path / "1.npy", columns)
    for saved_text in (text, "\ufeff" + text.replace("\n", "\r\n")):
        labels_path.write_bytes(saved_text.encode())
        [row] = read_rows("decode-ctc", model_path, frames_path, "--labels", labels_path)
        assert row["text"] == "the boat"


def test_decode_ctc_reads_labels_from_sentencepiece_model(read_rows, fixtures_directory, tmp_path):
    directory = fixtures_directory / "reports/nemo-piece-numbers"
    labels_path, path = directory / "sp.model", tmp_path / "m.ngram"
    ngramd.convert(directory / "lm.arpa", path, tokenizer=labels_path)
    [row] = read_rows("decode-ctc", path, directory / "frames.npy", "--labels", labels_path)
    assert row["text"] == "the wind turns the sails"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("tokens.txt", "\n", "lists no labels"),
        ("tokens.txt", "<blank>\n\na\n", "line 2 is empty"),
        ("tokens.txt", "<blk> 0\na\nb 2\n", "line 1: expected one label"),
        ("tokens.txt", "<blk> 0\na 1\nb 3\n", "no label for column 2"),
        ("labels.json", '["a", ', "not valid JSON"),
        ("config.json", '{"architectures": [], "vocab_size": 32}', "Pass the vocab.json"),
        ("tokenizer.json", '{"model": {}, "added_tokens": []}', "not a valid tokenizer.json"),
        ("config.yaml", "token_list: data/tokens.txt", "no list of labels"),
        ("config.yaml", "a: [", "not valid YAML"),
        ("vocab.json", '{"eng": {"a": 0}, "fra": {"a": 0}}', "--language"),
    ],
)
def test_decode_ctc_invalid_label_file_error_names_cause(
    run_failing_command, model_path, tmp_path, name, text, message
):
    (tmp_path / name).write_text(text)
    frames_path = write_frames(tmp_path / "1.npy", BLANK_FIRST)
    error = run_failing_command("decode-ctc", model_path, frames_path, "--labels", tmp_path / name)
    assert message in error
