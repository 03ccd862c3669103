"""The behaviour of all commands: help, errors, pipes, signals and terminals."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import click
import pytest
from click.testing import CliRunner

from ngramd.cli.options import derive_options
from ngramd.schema.requests import RankOptions, describe_field
from ngramd.schema.validation import validate_struct


def test_version_option_prints_the_package_version(run_command):
    assert run_command("--version").stdout == f"ngramd {version('ngramd')}\n"


def test_help_imports_neither_numpy_nor_flask():
    command = [sys.executable, "-X", "importtime", "-m", "ngramd", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "perplexity" in result.stdout
    assert "click" in imported
    assert imported.isdisjoint({"numpy", "numba", "flask", "marshmallow", "redis", "gunicorn"})


def test_missing_command_prints_help(run_command):
    assert "Commands:" in run_command(exit_code=2).output


@pytest.mark.parametrize(
    ("arguments", "expected_message", "command"),
    [
        (["--colour"], "--colour", "ngramd"),
        (["scroe"], "scroe", "ngramd"),
        (["score"], "MODEL", "ngramd score"),
        (["score", "m.ngram", "--base", "3"], "--base", "ngramd score"),
        (["train", "-o", "m.ngram", "--bits", "7"], "--bits", "ngramd train"),
        (["train", "-o", "m.ngram", "--smoothing", "some"], "kneser-ney", "ngramd train"),
    ],
)
def test_usage_error_is_one_line_with_exit_code_2(
    run_failing_command, arguments, expected_message, command
):
    message = run_failing_command(*arguments, exit_code=2)
    assert expected_message in message
    assert message.endswith(f'See "{command} --help".')


def test_error_escapes_a_line_break_in_a_file_name(run_failing_command, tmp_path):
    assert r"two\nlines.ngram" in run_failing_command("info", tmp_path / "two\nlines.ngram")


def test_closed_pipe_exits_141_without_a_message(spawn_command, model_path, tmp_path):
    (tmp_path / "long.txt").write_text("the boat\n" * 100_000)
    process = spawn_command("score", model_path, tmp_path / "long.txt")
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has /dev/full")
def test_full_disk_error_is_one_line(spawn_command, model_path):
    with Path("/dev/full").open("wb") as full:
        process = spawn_command("info", model_path, stdout=full)
    [line] = process.stderr.read().decode().splitlines()
    assert "Free some space" in line
    assert process.wait() == 1


def test_output_is_utf8_in_an_ascii_locale(spawn_command, model_path):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    process = spawn_command("score", model_path, env=os.environ | ascii_only)
    assert process.communicate("café\n".encode())[0].endswith("\tcafé\t0\n".encode())


def test_score_responds_per_line_and_exits_130_on_sigint(spawn_command, model_path, terminal):
    process = spawn_command(
        *("score", model_path, "--base", 10),
        stdout=terminal.device,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a CI job may ignore it
    )
    os.write(process.stdin.fileno(), b"the river drifts\n")
    terminal.wait_for_text("-2.1993")
    process.send_signal(signal.SIGINT)
    assert (process.stderr.read(), process.wait()) == (b"", 130)


def test_score_on_a_terminal_prints_a_row_after_each_line(spawn_command, model_path, terminal):
    process = spawn_command(
        "score", model_path, "--base", 10, stdin=terminal.device, stdout=terminal.device
    )
    terminal.send_input("\n")
    terminal.wait_for_text("-1.2304")
    terminal.send_input("the river drifts\n")
    screen = terminal.wait_for_text("ok      the river drifts        0\r\n").splitlines()
    assert "log_probability  tokens  oov  status  text  skipped" in screen
    assert "        -2.1993       4    0  ok      the river drifts        0" in screen
    terminal.send_input("\x04")
    assert process.wait() == 0


def test_train_shows_progress_on_a_terminal(spawn_command, fixtures_directory, terminal, tmp_path):
    process = spawn_command(
        "train",
        fixtures_directory / "corpus/clean.txt",
        "-o",
        tmp_path / "m.ngram",
        stderr=terminal.device,
    )
    assert terminal.wait_for_text("%")
    assert process.wait() == 0


def test_new_struct_field_becomes_an_option_without_cli_changes():
    class ExtendedOptions(RankOptions, kw_only=True):
        length_penalty: Annotated[float, describe_field("Subtracted per token.")] = 0.5
        score_weights: dict[str, float] | None = None
        ignore_tokens: list[str] | None = None

    @click.command()
    @derive_options(ExtendedOptions)
    def build_options(**values):
        return validate_struct(values, ExtendedOptions)

    arguments = ["--score-weight", "am=0.1", "--ignore-tokens", "<noise>,uh ,", "--base", "10"]
    assert build_options(arguments, standalone_mode=False) == ExtendedOptions(
        score_weights={"am": 0.1}, ignore_tokens=["<noise>", "uh", ","], base=10
    )
    assert "Subtracted per token." in CliRunner().invoke(build_options, ["--help"]).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "info LOOP",
        "score MODEL LOOP",
        "rank MODEL LOOP",
        "train LOOP -o new.ngram",
        "train - -o LOOP",
        "train - -o LOOP/new.ngram",
        "train - -o new.ngram --temp-dir LOOP",
        "train - -o new.ngram --vocabulary LOOP",
        "train - -o new.ngram --tokenizer LOOP",
        "count - -o LOOP",
        "convert LOOP -o new.ngram",
        "convert MODEL -o LOOP",
        "mix MODEL --heldout LOOP",
    ],
)
def test_symlink_loop_error_is_one_line(
    run_failing_command, model_path, tmp_path, monkeypatch, arguments
):
    monkeypatch.chdir(tmp_path)
    Path("loop.ngram").symlink_to("loop.ngram")
    arguments = arguments.replace("LOOP", "loop.ngram").replace("MODEL", str(model_path))
    assert "loop.ngram" in run_failing_command(*arguments.split(), stdin="a b\n")


def run_with_hook(hook, *arguments):
    """Run a command in a subprocess after the Python code `hook`, which may call `send_signal`."""
    script = (
        "import os, runpy, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "def send_signal(name): os.kill(os.getpid(), getattr(signal, name))\n"
        f"{hook}\n"
        "runpy.run_module('ngramd', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, input=b"a b\n", timeout=200)


@pytest.mark.parametrize("module", ["click", "ngramd.cli.options", "numpy._core.multiarray"])
def test_sigint_during_an_import_exits_130_without_a_traceback(model_path, module):
    hook = f"""
def interrupt_import(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        send_signal("SIGINT")
sys.addaudithook(interrupt_import)"""
    result = run_with_hook(hook, "info", model_path)
    assert (result.stderr, result.returncode) == (b"", 130)


def test_signal_discarded_by_a_finalizer_still_stops_the_command(model_path):
    hook = """
import ngramd, time
class Finalized:
    def __del__(self):
        send_signal("SIGINT")
ngramd.load = lambda path: [Finalized().__class__, time.sleep(100)]"""
    result = run_with_hook(hook, "info", model_path)
    assert (result.stderr, result.returncode) == (b"", 130)


@pytest.mark.parametrize(
    ("arguments", "signal_name"),
    [
        ("count -o OUTPUT/counts.txt", "SIGTERM"),
        ("train -o OUTPUT/new.ngram", "SIGTERM"),
        ("convert MODEL -o OUTPUT/new.arpa", "SIGHUP"),
    ],
)
def test_termination_signal_during_a_write_leaves_no_file(
    model_path, tmp_path, arguments, signal_name
):
    hook = f"os.fsync = lambda descriptor: send_signal({signal_name!r})"
    arguments = arguments.replace("OUTPUT", str(tmp_path)).replace("MODEL", str(model_path))
    result = run_with_hook(hook, *arguments.split())
    assert (result.stderr, result.returncode) == (b"", 128 + getattr(signal, signal_name))
    assert list(tmp_path.iterdir()) == []
