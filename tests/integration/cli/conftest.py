import os
import pty
import select
import subprocess
import sys
import termios

import pytest
from click.testing import CliRunner

from ngramd.cli import main

TIMEOUT_S = 120  # only so that a hang fails the test; a first run may compile kernels


@pytest.fixture
def run_command():
    """Run a command in this process, as if in a pipe, and check its exit code."""

    def invoke_command(*arguments, stdin="", exit_code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke_command


@pytest.fixture
def read_rows(run_command):
    """Run a command and return its rows, keyed by the header."""

    def parse_rows(*arguments, **options):
        header, *rows = run_command(*arguments, "--header", **options).stdout.split("\n")[:-1]
        return [dict(zip(header.split("\t"), row.split("\t"), strict=True)) for row in rows]

    return parse_rows


@pytest.fixture
def run_failing_command(run_command):
    """Run a command that must fail, and return its one-line error message."""

    def get_error_line(*arguments, exit_code=1, **options):
        [line] = run_command(*arguments, exit_code=exit_code, **options).stderr.splitlines()
        assert line.startswith("Error: ")
        return line

    return get_error_line


@pytest.fixture
def model_path(arpa_model):
    return arpa_model.stored.file.path


@pytest.fixture
def spawn_command():
    """Start a command in a subprocess, with pipes as its default standard streams."""
    processes = []

    def start_process(*arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "ngramd", *map(str, arguments)]
        processes.append(subprocess.Popen(command, **(pipes | options)))
        return processes[-1]

    yield start_process
    for process in processes:
        with process:
            process.kill()


class Terminal:
    """A pseudo-terminal: `device` is for the process, the methods for the test."""

    def __init__(self):
        self.controller, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (24, 100))
        self.screen = b""

    def send_input(self, text):
        os.write(self.controller, text.encode())

    def wait_for_text(self, text):
        while text.encode() not in self.screen:
            assert select.select([self.controller], [], [], TIMEOUT_S)[0], self.screen
            self.screen += os.read(self.controller, 1 << 16)
        return self.screen.decode()


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    os.close(terminal.controller)
    os.close(terminal.device)
