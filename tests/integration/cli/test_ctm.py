import json
import re
import shutil
import subprocess

import pytest

SCLITE = ["sctk", "sclite"] if shutil.which("sctk") else ["sclite"]  # Debian has a wrapper
LISTS = [
    {
        "id": ";a b",
        "slots": [["the", "the", "the", "a"], ["boat"]],
        "slot_times": [[0, 0.5], [0.5, 2]],
    },
    {"id": "empty", "slots": [[""]]},
    {"id": 7, "slots": [["the river"]], "word_confidences": False},
    {"slots": [["café"]]},
]


@pytest.fixture
def ctm(run_command, model_path):
    stdin = "".join(f"{json.dumps(item)}\n" for item in LISTS)
    return run_command("decode", model_path, "--ctm", "--lm-weight", 0, stdin=stdin).stdout


def test_decode_ctm_has_a_line_for_each_word_and_for_an_empty_result(ctm):
    assert ctm.splitlines() == [
        "_;a_b 1 0.000 0.500 the 0.7500",
        "_;a_b 1 0.500 1.500 boat 1.0000",
        "empty 1 0.000 0.000 @ 1.0000",
        "7 1 0.000 0.010 the 1.0000",
        "7 1 0.010 0.010 river 1.0000",
        "4 1 0.000 0.010 café 1.0000",
    ]


@pytest.mark.skipif(not shutil.which(SCLITE[0]), reason="install sctk")
@pytest.mark.parametrize("reference_format", ["stm", "ctm"])
def test_sclite_scores_the_ctm(ctm, tmp_path, reference_format):
    references = {"_;a_b": "a boat", "empty": "the", "7": "the river", "4": "café"}
    lines = [f"{key} 1 speaker 0 2 {text}\n" for key, text in references.items()]
    if reference_format == "ctm":
        lines = [
            f"{key} 1 {index} 1 {word}\n"
            for key, text in references.items()
            for index, word in enumerate(text.split())
        ]
    (tmp_path / "reference").write_text("".join(lines))
    (tmp_path / "hypothesis").write_text(ctm)
    arguments = f"-r reference {reference_format} -h hypothesis ctm -o rsum stdout".split()
    output = subprocess.check_output([*SCLITE, *arguments], cwd=tmp_path, text=True)
    # The segments, the words, and of those the correct, substituted, deleted and inserted ones.
    counts = re.findall(r"\d+", re.search(r"\| Sum .*", output)[0])[:6]
    assert list(map(int, counts)) == [4, 6, 4, 1, 1, 0]


def test_decode_ctm_with_json_is_a_usage_error(run_command, model_path):
    result = run_command("decode", model_path, "--ctm", "--json", exit_code=2)
    assert "--json contradicts --ctm" in result.stderr
