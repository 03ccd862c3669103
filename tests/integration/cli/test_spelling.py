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


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", '{"n":1.50,"text":"the ferrry leaves","tags":["ferrry"]}\n', []),
        ("a.jsonl", '{"doc":{"body":"the ferrry leaves"},"text":"x"}\n', ["--text-field=doc.body"]),
        ("a.csv", 'text;note\r\nthe ferrry leaves;"a;b"\r\n;\r\na gull;007\r\n', []),
    ],
)
def test_correct_records_keeps_their_format_and_other_fields(
    run_command, harbour_path, tmp_path, name, content, options
):
    (path := tmp_path / name).write_bytes(content.encode())
    output = run_command("correct", harbour_path, path, *options).stdout_bytes
    assert output.decode() == content.replace("ferrry", "ferry", 1)


def test_correct_records_as_json_keeps_their_other_fields(run_command, harbour_path):
    stdin = '{"model": "mine", "text": "the ferrry leaves", "tags": [1]}\n'
    output = run_command("correct", harbour_path, "--jsonl", "--json", stdin=stdin).stdout
    expected = {"id": 1, "model": "mine", "text": "the ferry leaves", "tags": [1]}
    assert json.loads(output).items() >= expected.items()
    assert json.loads(output)["corrections"][0]["replacement"] == "ferry"


def test_correct_records_rejects_files_with_different_columns(
    run_failing_command, harbour_path, tmp_path
):
    (tmp_path / "a.csv").write_text("id,text\n1,a gull\n")
    (tmp_path / "b.csv").write_text("text,id\na gull,2\n")
    assert "differ in format or columns" in run_failing_command("correct", harbour_path, tmp_path)


def test_correct_markup_that_spans_lines(run_command, harbour_path):
    stdin = '<p\n title="\nthe ferrry leaves">\n<!--\nthe ferrry\n-->the <b>ferrry</b>\nleaves</p>'
    output = run_command("correct", harbour_path, "--markup", "html", stdin=stdin).stdout
    assert output == stdin.replace("<b>ferrry", "<b>ferry")


def test_correct_hyphenated_word_across_blocks_reports_offsets_by_line(
    run_command, harbour_path, monkeypatch
):
    monkeypatch.setattr("ngramd.cli.correct_files.BLOCK_BYTES", 4)
    stdin = "the fer-\nry leaves 😀 the frer-\nry leaves"
    arguments = "correct", harbour_path, "--json", "--offset-unit", "utf-16"
    results = list(map(json.loads, run_command(*arguments, stdin=stdin).stdout.splitlines()))
    assert "".join(result["text"] for result in results) == stdin.replace("frer", "fer")
    edits = [[(x["start"], x["original"]) for x in result["corrections"]] for result in results]
    assert edits == [[], [(17, "frer-")], []]


def test_correct_and_complete_take_dictionaries(
    run_command, run_failing_command, harbour_path, tmp_path
):
    (path := tmp_path / "terms.txt").write_text("ferrry\nkubernetes\n")
    stdin = "the ferrry leaves for kubernets"
    output = run_command("correct", harbour_path, "--dictionary", path, stdin=stdin).stdout
    assert output == "the ferrry leaves for kubernetes"
    for command in ("correct", "complete"):
        assert "no.dic" in run_failing_command(command, harbour_path, "--dictionary", "no.dic")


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
