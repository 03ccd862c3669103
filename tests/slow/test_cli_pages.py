"""The commands and code in the manual, as they are written there."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def run_on_terminal(script, directory):
    """Return the standard error of the shell `script`, then its output on a pseudo-terminal."""
    controller, device = pty.openpty()
    environment = os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": device, "stderr": subprocess.PIPE}
    command, output = ["sh", "-ec", script], b""
    with subprocess.Popen(command, cwd=directory, env=environment, **streams) as process:
        os.close(device)
        with suppress(OSError):  # reading fails once the process has closed the terminal
            while chunk := os.read(controller, 1 << 16):
                output += chunk
        os.close(controller)
        errors = process.stderr.read()
    assert process.returncode == 0, (script, errors)
    return (errors + output).decode().replace("\r\n", "\n")


@pytest.mark.parametrize("page", ["cli.md", "filtering.md", "training.md", "adaptation.md"])
def test_page_commands_succeed_with_the_output_shown(page, tmp_path):
    (tmp_path / "tests").symlink_to(PROJECT / "tests")
    text = (PROJECT / "docs" / page).read_text()
    blocks = re.findall(r"^```(sh|console|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    for language, block in blocks:
        if language == "python":
            subprocess.run([sys.executable, "-c", block], cwd=tmp_path, check=True)
        elif language == "sh":
            run_on_terminal(block, tmp_path)
        else:
            for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, _, expected_output = example.partition("\n")
                assert run_on_terminal(command, tmp_path) == expected_output, command
