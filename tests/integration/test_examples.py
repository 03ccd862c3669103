"""The programs in examples/, against a real server."""

import json
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_program(*command, stdin=""):
    return subprocess.run(command, input=stdin, text=True, capture_output=True, check=True).stdout


def test_rescore_example_with_tuned_weights_prints_the_references(serve, trigram_model, tmp_path):
    reference, hypothesis = "the baker sells warm bread", "the baker cells worm bread"
    candidates = [{"text": hypothesis, "score": -1}, {"text": reference, "score": -2}]
    lists = [
        {"id": f"utt-{n}", "reference": reference, "candidates": candidates} for n in range(150)
    ]
    stdin = "".join(f"{json.dumps(item)}\n" for item in lists)
    path, weights = trigram_model.stored.file.path, tmp_path / "weights.json"
    weights.write_text(
        run_program(sys.executable, "-m", "ngramd", "tune", path, "--json", stdin=stdin)
    )
    output = run_program(
        sys.executable, EXAMPLES / "rescore.py", serve(path).url, weights, stdin=stdin
    )
    assert output.splitlines() == [f"utt-{n} {reference}" for n in range(150)]


def test_spell_example_keeps_capitals_and_punctuation(serve, train):
    model = train(["i don't think the ferry leaves at dawn", "the baker sells warm bread"] * 30)
    typed = 'I dont think the FERRRY leaves at dawn.  "The bakerr sells warm bread," (see a.b/c)\n'
    server = serve(model.stored.file.path)
    corrected = run_program(sys.executable, EXAMPLES / "spell.py", server.url, stdin=typed)
    fixed = typed.replace("dont", "don't").replace("FERRRY", "FERRY")
    assert corrected == fixed.replace("bakerr", "baker")


def test_tour_example_gets_a_response_to_each_request(serve, trigram_model):
    output = run_program("sh", EXAMPLES / "tour.sh", serve(trigram_model.stored.file.path).url)
    responses = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert [response["model"] for response in responses] == ["harbour"] * 8
