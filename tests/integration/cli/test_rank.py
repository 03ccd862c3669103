"""After "the", P(boat) = 0.6 and P(river) = 10^(-0.138303 - 0.455932) = 0.254545."""

import json
from math import inf, log

import pytest

import ngramd

BOAT, RIVER = log(0.6), log(0.254545)
LIST = {"id": "utt-1", "reference": "boat", "context": "the", "candidates": ["river", "boat"]}


def encode_lists(*lists):
    return "".join(f"{json.dumps(rank_list)}\n" for rank_list in lists)


def get_totals(rows):
    return {row["text"]: pytest.approx(float(row["total"]), abs=1e-4) for row in rows}


def test_rank_prints_one_row_per_candidate_best_first(read_rows, model_path):
    unnamed = {"context": "the", "candidates": [{"text": "boat", "score": -1, "id": "b"}]}
    rows = read_rows("rank", model_path, stdin=encode_lists(LIST) + "\n" + encode_lists(unnamed))
    assert [[row[name] for name in ("list", "rank", "index", "id", "text")] for row in rows] == [
        ["utt-1", "1", "1", "null", "boat"],
        ["utt-1", "2", "0", "null", "river"],
        ["3", "1", "0", "b", "boat"],
    ]
    assert [float(row["total"]) for row in rows] == pytest.approx(
        [BOAT, RIVER, BOAT / 2 - 1], abs=1e-4
    )
    assert float(rows[0]["posterior"]) == pytest.approx(0.6 / 0.854545, abs=1e-4)


def test_rank_adds_weights_and_boosts_to_the_total(read_rows, model_path):
    options = "--lm-weight", 0.5, "--word-bonus", 2, "--boost", "river=3", "--boost", "a=b=-1"
    rows = read_rows("rank", model_path, *options, "--details", stdin=encode_lists(LIST))
    assert get_totals(rows) == {"river": RIVER / 2 + 2 + 3, "boat": BOAT / 2 + 2}
    assert [(float(row["boost"]), row["words"]) for row in rows] == [(3, "1"), (0, "1")]


def test_rank_subtracts_oov_penalty_per_unknown_word(read_rows, model_path):
    options = "--lm-weight", 0, "--oov-penalty", 4
    rows = read_rows(
        "rank", model_path, *options, stdin=encode_lists({"candidates": ["heron", "boat"]})
    )
    assert get_totals(rows) == {"boat": 0, "heron": -4}


def test_rank_line_fields_override_the_options(read_rows, model_path):
    options = "--context", "river", "--lm-weight", 2, "--top-k", 1
    rows = read_rows("rank", model_path, *options, stdin=encode_lists(LIST | {"lm_weight": 3}))
    assert get_totals(rows) == {"boat": 3 * BOAT}


def test_rank_scores_following_text_with_each_candidate(read_rows, model_path):
    options = "--following", "drifts slowly", "--base", 10, "--top-k", 1
    [row] = read_rows("rank", model_path, *options, stdin=encode_lists(LIST))
    assert float(row["log_probability"]) == pytest.approx(-0.8039 + 0.154902, abs=1e-4)


def test_rank_json_prints_one_unescaped_result_per_list(run_command, model_path):
    odd = {"id": 7, "candidates": ["=the\tboat\x1b"]}
    output = run_command(
        "rank", model_path, "--json", stdin=encode_lists(odd, {"candidates": []})
    ).stdout
    first, second = map(json.loads, output.splitlines())
    assert (first["id"], first["ranking"][0]["text"]) == (7, "=the\tboat\x1b")
    assert second == {"ranking": [], "model": model_path.stem, "base": "e"}


def test_rank_tsv_escapes_ids_and_texts(read_rows, model_path):
    [row] = read_rows(
        "rank", model_path, stdin=encode_lists({"id": "@a\tb", "candidates": ["the\r\nboat"]})
    )
    assert (row["list"], row["text"]) == (r"\@a\tb", r"the\r\nboat")


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ('{"candidates": ["a"', "one complete JSON object"),
        ('["a"]', "one complete JSON object"),
        ('{"candidates": ' + "[" * 100_000, "nested too deeply"),
        ("{}", "candidates is required"),
        ('{"candidates": [{"text": "a", "score": "high"}]}', "candidates[0].score must be"),
        ('{"candidates": [], "lm_wieght": 1}', "lm_wieght is not a known field"),
        ('{"candidates": [], "top_k": 0}', "top_k"),
        ('{"candidates": [], "id": [1]}', "id must be"),
        ('{"candidates": [], "model": "other"}', "model is not 'boat'"),
    ],
    ids=lambda value: value[:30],
)
def test_rank_invalid_line_is_reported_after_the_preceding_results(
    run_command, model_path, tmp_path, line, expected_message
):
    path = tmp_path / "lists.jsonl"
    path.write_text(encode_lists(LIST) + line)
    result = run_command("rank", model_path, path, exit_code=1)
    [message] = result.stderr.splitlines()
    assert message.startswith(f"Error: {path}, line 2: ")
    assert expected_message in message
    assert len(result.stdout.splitlines()) == 2


def test_rank_invalid_option_error_has_no_line_number(run_failing_command, model_path):
    message = run_failing_command(
        "rank", model_path, "--lm-weight", "nan", stdin=encode_lists(LIST)
    )
    assert message.startswith("Error: lm_weight must be a number")


@pytest.mark.parametrize("boost", ["river", "=2", "river=much"])
def test_rank_malformed_boost_is_a_usage_error(run_failing_command, model_path, boost):
    assert "--boost" in run_failing_command("rank", model_path, "--boost", boost, exit_code=2)


def test_decode_prints_the_best_path(read_rows, model_path):
    slots = {"context": "the", "slots": [["river", "boat"]]}
    [row] = read_rows("decode", model_path, "--beam", 10, stdin=encode_lists(slots))
    assert (row["choices"], row["exact"], row["text"]) == ("1", "true", "boat")
    assert float(row["total"]) == pytest.approx(BOAT, abs=1e-4)


def test_tune_prints_weights_that_select_the_reference(run_command, model_path):
    candidates = [{"text": "river", "score": 0}, {"text": "boat", "score": -0.1}]
    result = run_command("tune", model_path, stdin=encode_lists(LIST | {"candidates": candidates}))
    weights, flags = result.stdout.splitlines()
    assert json.loads(weights)["lm_weight"] * (BOAT - RIVER) > 0.1
    assert flags.startswith("--lm-weight ")
    assert "100.00% before, 0.00% after" in result.stderr


@pytest.mark.parametrize("command", ["rank", "tune"])
def test_list_with_rejected_text_is_reported_or_skipped(run_command, model_path, command):
    lists = encode_lists(LIST, LIST | {"candidates": ["a" + "\u0301" * 31]})
    assert "input, line 2: " in run_command(command, model_path, stdin=lists, exit_code=1).stderr
    result = run_command(command, model_path, "--on-error", "skip", stdin=lists)
    assert "Skipped 1 invalid record" in result.stderr


def test_rank_json_repeats_extra_fields_and_ranks_minus_infinity_last(run_command, model_path):
    candidates = [{"text": "boat", "score": -inf, "frames": [1]}, "river"]
    lists = encode_lists({"candidates": candidates, "duration": 1.5, "ranking": "ignored"})
    result = json.loads(run_command("rank", model_path, "--json", stdin=lists).stdout)
    assert result["duration"] == 1.5
    assert [(c["text"], c.get("frames")) for c in result["ranking"]] == [
        ("river", None),
        ("boat", [1]),
    ]
    assert result["ranking"][1]["total"] is None


def test_decode_json_repeats_extra_fields_of_choices(run_command, model_path):
    lists = encode_lists({"slots": [["the"], ["river", {"text": "boat", "time": 0.5}]]})
    result = json.loads(run_command("decode", model_path, "--json", stdin=lists).stdout)
    assert [[c.get("time") for c in slot] for slot in result["slots"]] == [[None], [None, 0.5]]


def test_rank_carries_a_document_across_files(run_command, arpa_model, model_path, tmp_path):
    texts = [["zorp"], ["acme"], ["zarp", "zorp", "acme"], ["boat", "zorp"]]
    lists = [{"document": d, "candidates": c} for d, c in zip("abaa", texts, strict=True)]
    for index, item in enumerate(lists):
        (tmp_path / f"{index}.jsonl").write_text(encode_lists(item))
    output = run_command("rank", model_path, tmp_path, "--history", "boat", "--json").stdout
    expected = arpa_model.rank_batch(lists, history="boat").results
    assert [[c["total"] for c in json.loads(line)["ranking"]] for line in output.splitlines()] == [
        [candidate.total for candidate in result.ranking] for result in expected
    ]


def test_tune_weights_file_takes_a_kaldi_directory_to_transcripts(
    run_command, model_path, tmp_path
):
    files = {
        "words_text": "u-1 the river\nu-2 the boat\nv-1 river\nv-2 boat\n",
        "acwt": "u-1 10\nu-2 40\nv-1 10\nv-2 90\n",
        "lmwt": "u-1 2\nu-2 1\nv-1 2\nv-2 1\n",
        "references": "u the boat\nv river\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    inputs = (
        model_path,
        tmp_path,
        "--format",
        "kaldi-nbest",
        "--references",
        tmp_path / "references",
    )
    tuned = run_command("tune", *inputs)
    weights, flags = tuned.stdout.splitlines()
    assert "Cross-validated word error rate: " in tuned.stderr
    (tmp_path / "weights.json").write_text(weights)
    for options in ["--weights", tmp_path / "weights.json"], flags.split():
        result = run_command("rank", *inputs, *options, "--kaldi-text")
        assert result.stdout == files["references"]
        assert "33.33% before, 0.00% after" in result.stderr


def test_decode_with_mix_equals_the_library_mixture(read_rows, arpa_model, trigram_model):
    options = "--format", "kaldi-sausage", "--mix", f"{trigram_model.path}=0.3"
    [row] = read_rows("decode", arpa_model.path, *options, stdin="u [ the 1 ] [ boat 1 ]\n")
    mixture = ngramd.mix([arpa_model, trigram_model], [0.7, 0.3])
    assert float(row["total"]) == pytest.approx(mixture.log_probability("the boat") / 2)


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_message"),
    [
        (["rank", "--format", "slf"], 1, "--format slf has lattices or slots. Use decode."),
        (["decode", "--format", "nemo"], 1, "Use rank."),
        (["rank", "--mix", "other.ngram=1.5"], 2, "sum to at most 1"),
        (["rank", "--json", "--kaldi-text"], 2, "contradicts"),
        (["tune", "--labels", "labels.json", "--folds", 2], 2, "does not apply with --labels"),
    ],
)
def test_contradictory_list_options_are_rejected(
    run_failing_command, model_path, arguments, exit_code, expected_message
):
    assert expected_message in run_failing_command(*arguments, model_path, exit_code=exit_code)


def test_decode_scales_a_pocketsphinx_lattice_and_explains_before(
    run_command, model_path, tmp_path
):
    # "river" leads by 4 / 9.5 = 0.42, and the model prefers "boat" by log(0.6 / 0.254545) = 0.86.
    links = "J=0 S=0 E=1 W=river a=-100\nJ=1 S=0 E=1 W=boat a=-104\n"
    (tmp_path / "u.slf").write_text(f"# Lattice generated by PocketSphinx\nN=2 L=2\n{links}")
    (tmp_path / "references").write_text("u boat\n")
    (tmp_path / "weights.json").write_text('{"lm_weight": 2, "score_weights": {"acoustic": 1}}')
    arguments = "decode", model_path, tmp_path / "u.slf", "--format", "slf", "--context", "the"
    result = run_command(*arguments, "--kaldi-text", "--references", tmp_path / "references")
    assert result.stdout == "u boat\n"
    assert "100.00% before, 0.00% after" in result.stderr
    assert '"Before" is the best path by the input\'s own scores' in result.stderr
    weighted = run_command(*arguments, "--json", "--weights", tmp_path / "weights.json")
    [path] = json.loads(weighted.stdout)["ranking"]
    assert (path["text"], path["total"]) == ("river", pytest.approx(2 * RIVER - 100, abs=1e-3))


def test_before_rate_of_a_lattice_is_under_its_default_weights(run_command, model_path, tmp_path):
    # Scaled by 0.1, "boat" costs 1 + 3 and "river" 4 + 1.
    (tmp_path / "references").write_text("u boat\n")
    options = "--format", "kaldi-lattice", "--references", tmp_path / "references"
    lattice = "u\n0 1 boat 1,30,\n0 1 river 4,10,\n1\n"
    for command in "decode", "tune":
        assert ": 0.00% before" in run_command(command, model_path, *options, stdin=lattice).stderr
