"""train, convert and info."""

import json

import pytest

import ngramd


def parse_fields(result):
    return dict(line.split("\t") for line in result.stdout.splitlines())


def test_train_in_a_pipe_prints_a_summary_and_no_progress(run_command, tmp_path):
    # Bigrams: <s> a, a b, b </s>, a c, c </s>. Unigrams: a, b, c, <s>, </s> and <unk>.
    result = run_command("train", "-o", tmp_path / "abc.ngram", "--order", 2, stdin="a b\na c\n")
    expected = {"name": "abc", "smoothing": "kneser-ney", "1-grams": "6", "2-grams": "5"}
    assert expected.items() <= parse_fields(result).items()
    assert float(parse_fields(result)["quantization_error_max_log10"]) == pytest.approx(0, abs=1e-6)
    assert result.stderr == ""


def test_train_defaults_to_order_5(run_command, fixtures_directory, tmp_path):
    result = run_command(
        "train", fixtures_directory / "corpus/clean.txt", "-o", tmp_path / "m.ngram", "--json"
    )
    summary = json.loads(result.stdout)
    assert summary["order"] == 5


def test_train_writes_the_same_model_as_the_library(
    run_command, fixtures_directory, trigram_model, tmp_path
):
    options = "--order", 3, "--bits", 32, "--threads", 1
    result = run_command(
        "train", fixtures_directory / "corpus/clean.txt", "-o", tmp_path / "m.ngram", *options
    )
    assert parse_fields(result)["fingerprint"] == trigram_model.info.fingerprint


@pytest.mark.parametrize(
    ("command", "source", "expected_message"),
    [
        ("train", "corpus/latin1.txt", "line 9"),
        ("train", "corpus/absent.txt", "absent.txt"),
        ("convert", "arpa/cut-off.arpa", "line 23"),
        ("convert", "arpa/absent.arpa", "absent.arpa"),
    ],
)
def test_build_with_invalid_input_leaves_no_file(
    run_failing_command, fixtures_directory, tmp_path, command, source, expected_message
):
    assert expected_message in run_failing_command(
        command, fixtures_directory / source, "-o", tmp_path / "m.ngram"
    )
    assert list(tmp_path.iterdir()) == []


def test_convert_round_trip_through_arpa_preserves_scores(
    run_command, fixtures_directory, tmp_path
):
    first, arpa, second, small = (
        tmp_path / n for n in ("a.ngram", "b.arpa.gz", "c.ngram", "d.ngram")
    )
    assert (
        parse_fields(
            run_command("convert", fixtures_directory / "arpa/clean.arpa", "-o", first, "--bits", 8)
        )["bits"]
        == "8"
    )
    run_command("convert", first, "-o", arpa)
    assert parse_fields(run_command("convert", arpa, "-o", second, "--bits", 32))["bits"] == "32"
    assert parse_fields(run_command("convert", second, "-o", small, "--bits", 16))["bits"] == "16"
    score = ngramd.load(small).log_probability("the river drifts", base=10)
    assert score == pytest.approx(-2.1993, abs=1e-4)


def test_convert_warning_is_one_line(run_command, fixtures_directory, tmp_path):
    result = run_command(
        "convert", fixtures_directory / "arpa/no-end-marker.arpa", "-o", tmp_path / "m.ngram"
    )
    [line] = result.stderr.splitlines()
    assert line.startswith("Warning: ")
    assert "</s>" in line


def test_info_prints_ngram_counts_and_file_size(run_command, model_path):
    counts = {"order": "3", "1-grams": "9", "2-grams": "12", "3-grams": "5"}
    assert counts.items() <= parse_fields(run_command("info", model_path)).items()
    result = json.loads(run_command("info", model_path, "--json").stdout)
    assert (result["ngrams"], result["bytes"]) == ([9, 12, 5], model_path.stat().st_size)


def test_info_vocabulary_is_escaped_in_tsv_and_exact_in_json(run_command, tmp_path):
    model = tmp_path / "m.ngram"
    ngramd.train(["=sum café"], model, order=1)
    markers = {"<unk>", "<s>", "</s>"}
    assert set(run_command("info", model, "--vocabulary").stdout.split()) == {
        *markers,
        r"\=sum",
        "café",
    }
    lines = run_command("info", model, "--vocabulary", "--json").stdout.splitlines()
    assert set(map(json.loads, lines)) == {*markers, "=sum", "café"}


def test_info_on_an_arpa_file_suggests_convert(run_failing_command, fixtures_directory):
    assert "ngramd convert" in run_failing_command("info", fixtures_directory / "arpa/clean.arpa")


def test_count_output_dash_writes_to_standard_output(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = run_command("count", "-o", "-", "--order", 1, stdin="a b a\n").stdout.splitlines()
    assert {"a\t2", "b\t1"} <= set(lines)
    assert list(tmp_path.iterdir()) == []


def test_train_output_dash_is_a_usage_error(run_failing_command):
    assert "standard output" in run_failing_command("train", "-o", "-", exit_code=2)


def test_count_matrix_prints_bigram_counts_and_probabilities(run_command):
    assert run_command("count", "--matrix", "a b", stdin="a b a b b\n").stdout.splitlines() == [
        *("count\ta\tb\t(all)", "a\t0\t2\t2", "b\t1\t1\t3", ""),
        *("P(column | row)\ta\tb", "a\t0.0\t1.0", f"b\t{1 / 3}\t{1 / 3}"),
    ]


def test_train_reads_corpus_and_heldout_records(run_command, tmp_path):
    (tmp_path / "heldout.csv").write_text("id,body\n1,a b\n")
    arguments = "-o", tmp_path / "m.ngram", "--heldout", tmp_path / "heldout.csv", "--json"
    record_options = "--format", "jsonl", "--text-field", "body"
    result = run_command("train", *arguments, *record_options, stdin='{"body": "a b c"}\n')
    summary = json.loads(result.stdout)
    assert summary["ngrams"][0] == 6  # a, b, c and the three special tokens
    assert (summary["heldout"]["tokens"], summary["heldout"]["oov"]) == (3, 0)


@pytest.mark.parametrize("arguments", ["train -o m.ngram", "count", "score MODEL"])
def test_json_on_stdin_without_format_error_names_the_option(
    run_failing_command, model_path, tmp_path, monkeypatch, arguments
):
    monkeypatch.chdir(tmp_path)
    arguments = arguments.replace("MODEL", str(model_path)).split()
    assert "Set --format jsonl" in run_failing_command(*arguments, stdin='{"text": "a"}\n')
