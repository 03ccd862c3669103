"""Expected scores are those of arpa/clean.arpa in tests/cases/README.md, in log10."""

import gzip
import json
from math import log

import pytest

from ngramd.formats.records import base


def approximate_score(value):
    return pytest.approx(value, abs=2e-4)


def get_log_probabilities(rows):
    return [float(row["log_probability"]) for row in rows]


def test_score_in_a_pipe_prints_one_row_per_line_without_header(run_command, model_path):
    lines = "the boat drifts slowly\n\nthe heron bends"
    output = run_command("score", model_path, "--base", 10, stdin=lines).stdout
    rows = [row.split("\t") for row in output.splitlines()]
    assert [float(row[0]) for row in rows] == approximate_score([-0.8039, -1.2304, -3.9013])
    assert [row[1:] for row in rows] == [
        ["5", "0", "ok", "the boat drifts slowly", "0"],
        ["1", "0", "ok", "", "0"],
        ["4", "1", "ok", "the heron bends", "0"],
    ]


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ([], "the river drifts", -2.1993 * log(10)),
        (["--base", "2"], "the river drifts", -2.1993 * log(10, 2)),
        (["--base", "10", "--no-bos", "--no-eos"], "the boat drifts slowly", -1.3054),
        (["--base", "10"], "The boat drifts slowly.", -0.8039),
        (["--base", "10", "--verbatim"], "The boat drifts", -3.8571),
        # P(slowly | boat drifts), and with --eos also P(</s> | drifts slowly).
        (["--base", "10", "--context", "the boat drifts"], "slowly", -0.259637),
        (["--base", "10", "--context", "the boat drifts", "--eos"], "slowly", -0.259637 - 0.070581),
    ],
)
def test_score_options_give_the_expected_log_probability(
    read_rows, model_path, options, text, expected
):
    assert get_log_probabilities(
        read_rows("score", model_path, *options, stdin=text)
    ) == approximate_score([expected])


def test_score_probability_option_adds_a_column(read_rows, model_path):
    [row] = read_rows("score", model_path, "--probability", "--context", "the boat", stdin="drifts")
    assert float(row["probability"]) == approximate_score(0.8)


def test_score_json_has_the_fields_of_the_http_response(run_command, model_path):
    output = run_command(
        "score", model_path, "--json", "--base", 10, stdin="the river drifts\n\n"
    ).stdout
    shared = {"model": model_path.stem, "base": 10, "oov": 0, "status": "ok"}
    assert list(map(json.loads, output.splitlines())) == [
        {"log_probability": approximate_score(-2.1993), "tokens": 4, **shared},
        {"log_probability": approximate_score(-1.2304), "tokens": 1, **shared},
    ]


def test_score_details_print_one_row_per_token(read_rows, model_path):
    rows = read_rows(
        "score", model_path, "--details", "--no-eos", "--base", 10, stdin="the\nthe boat"
    )
    assert get_log_probabilities(rows) == approximate_score([-0.154902, -0.154902, -0.221849])
    assert [[row[name] for name in ("line", "token", "order", "start", "end")] for row in rows] == [
        ["1", "the", "2", "0", "3"],
        ["2", "the", "2", "0", "3"],
        ["2", "boat", "3", "4", "8"],
    ]


def test_score_reads_files_directories_and_stdin_in_order(read_rows, model_path, tmp_path):
    (tmp_path / "directory").mkdir()
    (tmp_path / "directory" / "a.txt.gz").write_bytes(gzip.compress(b"boat\n"))
    (tmp_path / "windows.txt").write_bytes(b"\xef\xbb\xbfthe\r\nriver")
    rows = read_rows(
        "score", model_path, tmp_path / "windows.txt", "-", tmp_path / "directory", stdin="bends"
    )
    assert [row["text"] for row in rows] == ["the", "river", "bends", "boat"]


def test_score_is_independent_of_the_batch_size(read_rows, model_path, monkeypatch):
    monkeypatch.setattr(base, "BATCH_BYTES", 100)
    rows = read_rows("score", model_path, "--base", 10, stdin="the river drifts\n\n" * 25)
    assert get_log_probabilities(rows) == approximate_score([-2.1993, -1.2304] * 25)


def test_score_of_empty_input_prints_nothing(run_command, model_path):
    assert run_command("score", model_path).stdout == ""


def test_score_tsv_escapes_formulas_and_control_characters(read_rows, model_path):
    rows = read_rows("score", model_path, stdin="=1+1\nthe\tboat\n\x1b[2Jriver\n")
    assert [row["text"] for row in rows] == [r"\=1+1", r"the\tboat", r"\x1b[2Jriver"]


def test_score_encoding_error_names_the_line(run_failing_command, model_path, fixtures_directory):
    assert "latin1.txt, line 9" in run_failing_command(
        "score", model_path, fixtures_directory / "corpus/latin1.txt"
    )


def test_score_rejected_text_error_names_the_line(run_failing_command, model_path):
    lines = "the boat\na" + "\u0301" * 31
    assert "standard input, line 2: " in run_failing_command("score", model_path, stdin=lines)


def test_score_reports_skipped_tokens_in_the_last_column(run_command, model_path):
    row = run_command("score", model_path, stdin="the boat , drifts\n").stdout.rstrip().split("\t")
    assert row[1:] == ["4", "0", "ok", "the boat , drifts", "1"]
