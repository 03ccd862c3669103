import json

import pytest


@pytest.fixture
def harbour_path(trigram_model):
    return trigram_model.stored.file.path


def test_correct_file_prints_all_other_bytes_unchanged(run_command, harbour_path, tmp_path):
    content = "\ufeffThe bakerr sells  warm bread.\r\n\r\n\tthe café opens at noon".encode()
    (path := tmp_path / "typed.txt").write_bytes(content)
    output = run_command("correct", harbour_path, path).stdout_bytes
    assert output == content.replace(b"bakerr", b"baker")


def test_correct_file_leaves_fenced_code_block_unchanged(run_command, harbour_path):
    code = "```sh\nthe ferrry leaves\n```\n"
    output = run_command("correct", harbour_path, stdin=code + "the ferrry leaves\n").stdout
    assert output == code + "the ferry leaves\n"


def test_correct_json_prints_the_edits_of_each_line(run_command, harbour_path):
    output = run_command("correct", harbour_path, "--json", stdin="a gull\nthe ferrry leaves\n")
    first, second = map(json.loads, output.stdout.splitlines())
    assert first["corrections"] == []
    assert (
        second["corrections"][0].items() >= {"start": 4, "end": 10, "replacement": "ferry"}.items()
    )


def test_correct_records_prints_id_and_text(read_rows, run_failing_command, harbour_path):
    stdin = '{"id": "a", "text": "the ferrry leaves"}\n'
    rows = read_rows("correct", harbour_path, "--format", "jsonl", stdin=stdin)
    assert rows == [{"id": "a", "text": "the ferry leaves"}]
    assert "--format" in run_failing_command("correct", harbour_path, stdin=stdin)


def test_complete_prints_the_same_completions_as_the_library(
    read_rows, trigram_model, harbour_path
):
    expected = trigram_model.complete("the ferry", prefix="l", top_k=1).completions[0]
    rows = read_rows("complete", harbour_path, "the ferry", "--prefix", "l", "--top-k", "1")
    assert [(row["text"], float(row["probability"])) for row in rows] == [
        (expected.text, expected.probability)
    ]


def test_train_errors_from_csv_writes_model_that_correct_and_serve_use(
    run_command, serve, harbour_path, tmp_path
):
    pairs, errors = tmp_path / "pairs.csv", tmp_path / "errors.json"
    pairs.write_text("Noisy;Correct\n" + "warm brd;warm bread\nthe frr;the ferry\n" * 20)
    run_command("train-errors", pairs, "-o", errors)
    text, expected = "fog hides the frr", "fog hides the ferry"

    assert (
        run_command("correct", harbour_path, "--error-model", errors, stdin=text).stdout == expected
    )
    server = serve(harbour_path, "--error-model", errors, max_correction_characters=100)
    assert server.post("/v1/correct", text=text).json["text"] == expected
    assert server.post("/v1/complete", context="fog", prefix="hi").json["completions"]
    response = server.post("/v1/correct", text="a" * 101)
    assert response.status == 413
    assert "max_correction_characters" in response.json["detail"]
