"""The commands, requests and code of the README and the tutorial, as they are written there."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import find_free_port

PROJECT = Path(__file__).parents[2]


def read_code_blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """`make run`, in a directory of its own but with the packages installed here."""
    directory, port = tmp_path_factory.mktemp("readme"), find_free_port()
    shutil.copy(PROJECT / "Makefile", directory)
    (directory / "service").mkdir()
    (directory / "examples").symlink_to(PROJECT / "examples")
    assert read_code_blocks("README.md")[0][1].startswith("make run ")
    command = ["make", "run", f"PORT={port}", f"VENV={sys.prefix}", "-o", f"{sys.prefix}/.runtime"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=directory, start_new_session=True, **pipes) as make:
        try:
            output = []
            while not (output and output[-1].startswith("curl ")):
                output.append(make.stdout.readline())
                assert output[-1], "".join(output)
            yield directory, port, output[-1]
        finally:
            os.killpg(make.pid, signal.SIGKILL)


def run_script(demo, script):
    directory, port, _ = demo
    environment = os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    command = ["sh", "-ec", script.replace(":8000", f":{port}")]
    return subprocess.check_output(command, cwd=directory, env=environment, text=True)


def test_make_run_prints_request_that_ranks_union_first(demo):
    assert json.loads(run_script(demo, demo[2]))["ranking"][0]["text"] == "union"


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/spelling.md"])
def test_page_code_blocks_run_and_print_what_they_show(demo, page):
    for language, code in read_code_blocks(page):
        if language == "python":
            subprocess.run([sys.executable, "-c", code], cwd=demo[0], check=True)
        elif language == "sh" and not code.startswith("make run "):
            assert '"detail":' not in run_script(demo, code)  # as an error response has
        elif language == "console":
            for request, shown in re.findall(r"\$ (.*)\n(.*)", code):
                response, expected = json.loads(run_script(demo, request)), json.loads(shown)
                assert {key: response[key] for key in expected} == pytest.approx(expected, abs=5e-5)


def test_manual_links_resolve_to_files_and_headings():
    for page in [*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page.name, anchor)  # GitHub drops a title's punctuation
