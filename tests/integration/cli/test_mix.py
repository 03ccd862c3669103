import json

import pytest

import ngramd

HELDOUT = "the boat drifts\nthe ferry leaves\n"


@pytest.fixture
def model_paths(arpa_model, trigram_model):
    return arpa_model.path, trigram_model.path


def test_mix_with_weights_writes_merged_model(run_command, model_paths, tmp_path):
    output = tmp_path / "merged.ngram"
    arguments = "--weights", "0.7,0.3", "-o", output, "--bits", 32, "--json"
    summary = json.loads(run_command("mix", *model_paths, *arguments).stdout)
    mixture = ngramd.mix(map(ngramd.load, model_paths), [0.7, 0.3])
    assert (summary["order"], summary["bits"]) == (3, 32)
    expected = mixture.probability("ferry", context="the")
    assert ngramd.load(output).probability("ferry", context="the") == pytest.approx(expected)


def test_mix_with_heldout_and_output_reports_merged_perplexity(read_rows, model_paths, tmp_path):
    output = tmp_path / "merged.arpa"
    rows = read_rows("mix", *model_paths, "--heldout", "-", "-o", output, stdin=HELDOUT)
    assert [row["model"] for row in rows] == ["boat", "harbour", "(mixture)", "(merged)"]
    expected = ngramd.convert(output, tmp_path / "m.ngram").perplexity(HELDOUT.splitlines())
    assert float(rows[-1]["perplexity"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --heldout or --weights"),
        (["--weights", "1,1"], "--weights requires --output"),
        (["--heldout", "-", "--bits", "8"], "--bits requires --output"),
    ],
)
def test_mix_with_incomplete_options_is_a_usage_error(
    run_failing_command, model_paths, arguments, message
):
    assert message in run_failing_command("mix", *model_paths, *arguments, exit_code=2)


def test_adapt_prints_weight_and_perplexities(run_command, trigram_model, tmp_path):
    output, heldout = tmp_path / "adapted.ngram", tmp_path / "heldout.txt"
    heldout.write_text(HELDOUT)
    arguments = trigram_model.path, "-o", output, "--heldout", heldout, "--json"
    summary = json.loads(run_command("adapt", *arguments, stdin="the boat drifts\n").stdout)
    assert summary["perplexity_before"] == trigram_model.perplexity(HELDOUT.splitlines())
    assert summary["perplexity_after"] == ngramd.load(output).perplexity(HELDOUT.splitlines())
    assert summary["perplexity_after"] < summary["perplexity_before"]
    assert 0 < summary["weight"] < 1


def test_adapt_with_only_words_does_not_read_standard_input(run_command, trigram_model, tmp_path):
    output, words = tmp_path / "adapted.ngram", tmp_path / "words.txt"
    words.write_text("catamaran\tferry\n")
    run_command("adapt", trigram_model.path, "-o", output, "--add-words", words, stdin="zebra\n")
    adapted = ngramd.load(output)
    assert ("catamaran" in adapted, "zebra" in adapted) == (True, False)
