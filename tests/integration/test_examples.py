"""The programs in examples/, against a real server."""

import json
import os
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.servers import HOST, find_free_port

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


def start_rescore(url, weights, lists, *arguments, api_key="secret-key-0123456789"):
    """Start the example on `lists`, with the file `weights` as its only file."""
    input_path = weights.with_name("lists.jsonl")
    input_path.write_text("".join(f"{json.dumps(item)}\n" for item in lists))
    with input_path.open() as stdin:
        return subprocess.Popen(
            [sys.executable, EXAMPLES / "rescore.py", url, weights, *arguments],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"NGRAMD_API_KEY": api_key},
        )


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "weights.json").write_text('{"lm_weight": 0, "history_weight": 1}')
    return tmp_path / "weights.json"


def test_rescore_example_keeps_histories_and_reports_errors(serve, trigram_model, weights):
    url = serve(trigram_model.path, api_keys="secret-key-0123456789").url
    ambiguous = [{"text": "zorb", "score": 0}, {"text": "zorp", "score": -0.1}]
    lists = [{"document": "a", "candidates": ["zorp"]}, *[{"candidates": ["the"]}] * 99]
    lists += [{"document": "a", "candidates": 1}, {"document": "a", "candidates": ambiguous}]
    lists += [{"id": "other", "document": "b", "candidates": ambiguous}]
    process = start_rescore(url, weights, lists)
    output, errors = process.communicate()
    assert output.splitlines()[99:] == ["100 the", "102 zorp", "other zorb"]
    assert (process.returncode, errors) == (1, "101: candidates must be a list, got 1.\n")

    process = start_rescore(url, weights, lists, api_key="wrong")
    output, errors = process.communicate()
    assert (process.returncode, output, errors.count("\n")) == (1, "", 1)
    assert "401" in errors
    assert "Bearer" in errors


def test_rescore_example_isolates_lists_that_fail_a_request(serve, trigram_model, weights):
    url = serve(trigram_model.path, max_texts=4).url
    lists = [{"id": None, "candidates": ["a", "a a"]}] * 6  # together they exceed max_texts
    lists[1] = {"candidates": [{"text": "a", "score": float("nan")}]}
    lists[3] = ["a"]
    process = start_rescore(url, weights, lists)
    output, errors = process.communicate()
    assert (process.returncode, output) == (1, "1 a\n3 a\n5 a\n6 a\n")
    assert [line[:11] for line in errors.splitlines()] == ["Line 4: not", "2: 400 The "]

    weights.write_text('{"top_k": 1000000}')
    process = start_rescore(url, weights, [lists[0]] * 3)
    output, errors = process.communicate()
    assert (process.returncode, output, errors.count("max_top_k")) == (1, "", 1)


def test_rescore_example_waits_for_retry_after(weights):
    request_times = []

    class BusyOnceHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            request_times.append(time.monotonic())
            is_busy = len(request_times) == 1
            self.send_response(503 if is_busy else 200)
            self.send_header("Retry-After", "1")
            self.end_headers()
            body = {"detail": "Busy."} if is_busy else {"results": [{"ranking": [{"text": "a"}]}]}
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer((HOST, 0), BusyOnceHandler) as server:
        server.timeout = 30
        url = f"http://{HOST}:{server.server_port}"
        process = start_rescore(url, weights, [{"candidates": ["a"]}])
        server.handle_request()
        server.handle_request()
    assert process.communicate() == ("1 a\n", f"{url}/v1/rank/batch: 503 Busy. (retrying)\n")
    assert request_times[1] - request_times[0] >= 1  # the first backoff alone is 0.5 s


def test_rescore_example_retries_after_a_timeout(serve, trigram_model, weights):
    server = serve(trigram_model.path)
    [worker] = server.workers
    worker.suspend()
    try:
        process = start_rescore(server.url, weights, [{"candidates": ["a"]}], "--timeout=0.5")
        assert "timed out (retrying)" in process.stderr.readline()
    finally:
        worker.resume()
    assert (process.communicate()[0], process.returncode) == ("1 a\n", 0)


def test_rescore_example_fails_after_its_retries(weights):
    url = f"http://{HOST}:{find_free_port()}"
    process = start_rescore(url, weights, [{"candidates": ["a"]}], "--retries=1")
    assert (process.communicate()[1].count("refused"), process.returncode) == (2, 1)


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
