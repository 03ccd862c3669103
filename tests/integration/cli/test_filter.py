"""Under tests/cases/arpa/clean.arpa, the perplexities of the records are 1.448 and 9.447."""

import gzip
import json
import signal

import psutil
import pytest

from tests.servers import wait_until

KEPT, REJECTED = '{"text": "the boat drifts slowly"}\n', '{"text": "the heron bends"}\n'


def test_filter_prints_counts_and_a_histogram(run_command, model_path, tmp_path):
    arguments = "-o", tmp_path / "kept.jsonl", "--rejected", tmp_path / "rejected.jsonl"
    result = run_command(
        "filter", model_path, *arguments, "--jsonl", "--max-perplexity", 5, stdin=REJECTED + KEPT
    )
    expected_lines = {"records\t2", "kept\t1", "1 to 1.5\t1\t1", "7 to 10\t1\t0"}
    assert expected_lines <= set(result.stdout.splitlines())
    assert (tmp_path / "kept.jsonl").read_text() == KEPT
    assert (tmp_path / "rejected.jsonl").read_text() == REJECTED


def test_filter_to_stdout_prints_the_summary_on_stderr(run_command, model_path):
    arguments = "-o", "-", "--format", "jsonl", "--keep-fraction", 0.5, "--json"
    stdin = gzip.compress((REJECTED + KEPT).encode())
    result = run_command("filter", model_path, *arguments, stdin=stdin)
    assert result.stdout == KEPT
    assert json.loads(result.stderr)["max_kept_perplexity"] == pytest.approx(1.448, abs=1e-3)


def test_filter_shows_progress_and_leaves_no_file_on_sigterm(
    spawn_command, model_path, terminal, tmp_path
):
    arguments = (
        "-o",
        tmp_path / "kept.jsonl",
        "--rejected",
        tmp_path / "rejected.jsonl",
        "--jsonl",
        "--threads",
        1,
    )
    process = spawn_command("filter", model_path, *arguments, stderr=terminal.device)
    terminal.wait_for_text("Filtering")
    process.stdin.write(KEPT.encode() * 50_000)
    process.stdin.flush()
    wait_until(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
    assert all(path.name.startswith(".partial") for path in tmp_path.iterdir())
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def prose_model_path(train):
    return train(
        ["The boat drifts slowly. It turns."], tokenizer="words", prose=True
    ).stored.file.path


def test_filter_in_processes_equals_filter_in_one_thread(
    run_command, spawn_command, prose_model_path
):
    records = (KEPT + REJECTED) * 8_000 + json.dumps({"text": "a" + "\u0301" * 31})
    arguments = "filter", prose_model_path, "-o", "-", "--jsonl", "--on-error", "skip"
    expected = run_command(*arguments, "--add-field", "ppl", "--threads", 1, stdin=records)
    process = spawn_command(*arguments, "--add-field", "ppl", "--threads", 2)
    assert process.communicate(records.encode()) == (expected.stdout_bytes, expected.stderr_bytes)
    assert "Skipped 1 invalid record" in expected.stderr


def test_filter_processes_exit_when_the_command_is_killed(spawn_command, prose_model_path):
    process = spawn_command("filter", prose_model_path, "-o", "-", "--threads", 2)
    wait_until(lambda: len(psutil.Process(process.pid).children()) == 2)
    process.kill()
    assert process.stdout.read() == b""  # returns once no process has the pipe open
