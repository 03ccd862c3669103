import json

import pytest

import ngramd

SENTENCES = "the boat drifts slowly\n\nthe river drifts\n"
RECORDS = (
    '{"id": "a", "text": "the boat drifts slowly", "source": "a log"}\n\n'
    '{"id": 7, "text": "the boat drifts slowly\\nthe river drifts"}\n'
)
FIRST, BOTH = pytest.approx(1.4480, abs=1e-4), pytest.approx(2.1562, abs=1e-4)


def test_perplexity_pools_tokens_and_skips_blank_lines(run_command, model_path):
    output = run_command("perplexity", model_path, stdin=SENTENCES).stdout
    fields = dict(line.split("\t") for line in output.splitlines())
    assert float(fields["perplexity"]) == BOTH
    assert (fields["tokens"], fields["oov"], fields["status"]) == ("9", "0", "ok")


def test_perplexity_json_includes_model_and_base(run_command, model_path):
    result = json.loads(
        run_command("perplexity", model_path, "--json", "--base", 10, stdin=SENTENCES).stdout
    )
    assert result["perplexity"] == BOTH
    assert result["log_probability"] == pytest.approx(-0.8039 - 2.1993, abs=1e-4)
    assert (result["model"], result["base"]) == (model_path.stem, 10)


def test_perplexity_of_empty_input_is_undefined(run_command, model_path):
    result = json.loads(run_command("perplexity", model_path, "--json").stdout)
    assert (result["perplexity"], result["status"]) == (None, "undefined")


def test_perplexity_each_prints_one_row_per_line(read_rows, model_path):
    first, blank, last = read_rows("perplexity", model_path, "--each", stdin=SENTENCES)
    assert float(first["perplexity"]) == FIRST
    assert blank["text"] == ""
    assert float(last["perplexity"]) == pytest.approx(10 ** (2.1993 / 4), abs=1e-3)


def test_perplexity_each_prints_one_row_per_record(read_rows, model_path, tmp_path):
    (tmp_path / "texts.jsonl").write_text(RECORDS)
    rows = read_rows("perplexity", model_path, tmp_path / "texts.jsonl", "--each")
    assert [(row["id"], float(row["perplexity"])) for row in rows] == [("a", FIRST), ("7", BOTH)]


def test_perplexity_jsonl_option_reads_records_from_stdin(run_command, model_path):
    each = run_command(
        "perplexity", model_path, "--jsonl", "--each", "--json", stdin=RECORDS
    ).stdout
    assert [json.loads(line)["id"] for line in each.splitlines()] == ["a", 7]
    pooled = run_command("perplexity", model_path, "--jsonl", "--json", stdin=RECORDS).stdout
    assert json.loads(pooled)["tokens"] == 5 + 9


@pytest.mark.parametrize("each", [[], ["--each"]])
@pytest.mark.parametrize(
    "line", ["the boat", "[]", '{"id": 1}', '{"text": 5}', '{"text": "a", "context": 5}']
)
def test_perplexity_invalid_record_error_names_the_line(
    run_failing_command, model_path, line, each
):
    message = run_failing_command("perplexity", model_path, "--jsonl", *each, stdin=RECORDS + line)
    assert "standard input, line 4: " in message


def test_perplexity_details_without_each_is_a_usage_error(run_failing_command, model_path):
    assert "Add --each" in run_failing_command("perplexity", model_path, "--details", exit_code=2)


def test_perplexity_rejected_text_error_names_the_line(run_failing_command, model_path):
    assert "line 2: " in run_failing_command(
        "perplexity", model_path, stdin="the\nboat" + "\u0301" * 31
    )


def test_perplexity_of_a_prose_model_joins_wrapped_lines(run_command, train):
    model = train(["The boat drifts. It turns."], tokenizer="words", prose=True)
    wrapped = "The boat\ndrifts. It\r\nturns\n\nThe boat\n"
    result = json.loads(
        run_command("perplexity", model.stored.file.path, "--json", stdin=wrapped).stdout
    )
    assert result["tokens"] == 4 + 3 + 3
    sentences = ["The boat drifts", "It turns", "The boat"]
    assert result["perplexity"] == pytest.approx(model.perplexity(sentences))


class TestAgainst:
    TEXT = "a b\n"

    @pytest.fixture
    def model_arguments(self, tmp_path):
        """Unigram models, under which each token of the text has probability 1/10, and 1/100."""
        for name, log10 in ("tenth", -1), ("hundredth", -2):
            entries = "".join(f"{log10}\t{token}\n" for token in ["<unk>", "<s>", "</s>", "a", "b"])
            arpa = tmp_path / "model.arpa"
            arpa.write_text(f"\\data\\\nngram 1=5\n\n\\1-grams:\n{entries}\n\\end\\\n")
            ngramd.convert(arpa, tmp_path / f"{name}.ngram")
        return tmp_path / "tenth.ngram", "--against", tmp_path / "hundredth.ngram"

    def test_pooled_output_has_one_column_per_model(self, run_command, model_arguments):
        result = run_command("perplexity", *model_arguments, stdin=self.TEXT)
        fields = {name: rest for name, *rest in map(str.split, result.stdout.splitlines())}
        assert fields["model"] == ["tenth", "hundredth"]
        assert list(map(float, fields["perplexity"])) == pytest.approx([10, 100])
        assert result.stderr == ""

    def test_each_output_has_one_column_per_model(self, read_rows, model_arguments):
        [row] = read_rows("perplexity", *model_arguments, "--each", stdin=self.TEXT)
        assert list(row) == ["perplexity:tenth", "perplexity:hundredth", "text"]
        assert float(row["perplexity:hundredth"]) == pytest.approx(100)

    @pytest.mark.parametrize(("each", "texts"), [([], 1), (["--each"], 2)])
    def test_json_output_has_one_line_per_model(self, run_command, model_arguments, each, texts):
        lines = run_command(
            "perplexity", *model_arguments, "--json", *each, stdin=2 * self.TEXT
        ).stdout.splitlines()
        assert [json.loads(line)["model"] for line in lines] == ["tenth", "hundredth"] * texts

    def test_models_with_equal_names_are_labelled_by_path(
        self, read_rows, model_arguments, tmp_path
    ):
        first, _, second = model_arguments
        (tmp_path / "new").mkdir()
        second = second.rename(tmp_path / "new" / first.name)
        [row] = read_rows("perplexity", first, "--against", second, "--each", stdin=self.TEXT)
        assert list(row) == [f"perplexity:{first}", f"perplexity:{second}", "text"]

    @pytest.mark.parametrize(
        ("corpus", "options", "reason"),
        [
            (["a c"], {}, "vocabularies differ in 2 of"),
            (["a b c"], {}, "vocabularies differ in 1 of"),
            (["a b"], {"case": "lower"}, "different tokens"),
            (["a b"], {"tokenizer": "characters"}, "different tokens"),
        ],
    )
    def test_incomparable_models_cause_a_warning(
        self, run_command, train, model_arguments, corpus, options, reason
    ):
        other = train(corpus, **options).stored.file.path
        [warning] = run_command(
            "perplexity", *model_arguments, "--against", other, stdin="a"
        ).stderr.splitlines()
        assert warning.startswith("Warning: The perplexities of tenth and model0 are not")
        assert reason in warning

    def test_details_option_is_a_usage_error(self, run_failing_command, model_arguments):
        assert "--against" in run_failing_command(
            "perplexity", *model_arguments, "--each", "--details", exit_code=2
        )


def test_perplexity_each_labels_a_record_without_id_by_its_line(read_rows, model_path, tmp_path):
    (tmp_path / "texts.csv").write_text("Title\nID;Text\nx;the boat\n;the boat drifts slowly\n")
    rows = read_rows("perplexity", model_path, tmp_path / "texts.csv", "--each")
    assert [row["id"] for row in rows] == ["x", "4"]
    assert float(rows[1]["perplexity"]) == FIRST


def test_perplexity_on_error_skip_reports_the_skipped_count(run_command, model_path):
    invalid_records = '{"text": null}\n' + json.dumps({"text": "a" + "\u0301" * 31}) + "\n"
    arguments = "perplexity", model_path, "--jsonl", "--on-error", "skip", "--json"
    result = run_command(*arguments, stdin=invalid_records + RECORDS)
    assert json.loads(result.stdout)["tokens"] == 5 + 9
    assert result.stderr.startswith("Warning: Skipped 2 invalid records, such as standard input")


def test_mix_train_and_perplexity_agree_on_wrapped_prose(run_command, tmp_path):
    corpus, heldout = "The boat drifts. It turns.\n", tmp_path / "heldout.txt"
    heldout.write_text("The boat\ndrifts. It\nturns.\n\nThe boat\n")
    model_path = tmp_path / "m.ngram"
    arguments = "-o", model_path, "--tokenizer", "words", "--prose", "--heldout", heldout, "--json"
    summary = json.loads(run_command("train", *arguments, stdin=corpus).stdout)
    pooled = json.loads(run_command("perplexity", model_path, heldout, "--json").stdout)
    mixed = json.loads(run_command("mix", model_path, "--heldout", heldout, "--json").stdout)
    assert pooled["tokens"] == 4 + 3 + 3
    assert mixed["perplexity"] == pytest.approx(pooled["perplexity"])
    assert summary["heldout"]["perplexity"] == pytest.approx(pooled["perplexity"])
