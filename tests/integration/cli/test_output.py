"""Output on a terminal. The numbers are those of cases/arpa/clean.arpa."""

import io
import subprocess
from contextlib import redirect_stdout

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ngramd.cli.output import Table
from ngramd.common.escapes import escape_cell


@pytest.fixture
def run_on_terminal(spawn_command, terminal):
    """Run a command on a terminal, and return the lines up to the one that ends with `last`."""

    def capture_lines(*arguments, stdin="", last):
        process = spawn_command(*arguments, stdout=terminal.device, stderr=subprocess.DEVNULL)
        process.communicate(stdin.encode())
        assert process.returncode == 0
        return terminal.wait_for_text(last + "\r\n").splitlines()

    return capture_lines


def test_next_on_a_terminal_draws_bars_relative_to_the_first_token(run_on_terminal, model_path):
    # 0.2545 / 0.6 of 20 cells is 8.5.
    assert run_on_terminal("next", model_path, "the", "--top-k", 2, "--base", 2, last="ok") == [
        "token  probability  log_probability  order",
        "boat        0.6000          -0.7370      3  ████████████████████",
        "river       0.2545          -1.9740      2  ████████▌",
        "",
        "end_probability  0.0399",
        "context_oov      0",
        "status           ok",
    ]


def test_score_details_on_a_terminal_draw_one_block_per_bit(run_on_terminal, model_path):
    arguments = ("score", model_path, "--details", "--base", 2)
    assert run_on_terminal(*arguments, stdin="The boat bends.", last="</s>   █") == [
        "line  log_probability  order  oov  start  end  token  surprise",
        "   1          -0.5146      2   no      0    3  the    ▌",
        "   1          -0.7370      3   no      4    8  boat   ▊",
        "   1          -5.6439      1   no      9   14  bends  █████▋",
        "   1          -1.0000      2   no     15   15  </s>   █",
    ]


def test_info_is_aligned_on_a_terminal_and_tsv_in_a_pipe(run_on_terminal, run_command, model_path):
    shown = run_on_terminal("info", model_path, last="max_log10   0.0000")
    assert "vocabulary_size                8" in shown
    assert "vocabulary_size\t8" in run_command("info", model_path).stdout.splitlines()


TEXTS = st.text(st.sampled_from('a =-"\\%,[]\t\n\x7f\u2028é'), max_size=4)
NUMBERS = st.none() | st.booleans() | st.integers() | st.floats()


@given(st.lists(st.tuples(TEXTS, NUMBERS, TEXTS | NUMBERS, st.integers())))
def test_table_in_a_pipe_equals_formatting_each_cell(rows):
    def format_tsv_cell(cell):
        return escape_cell(cell) if isinstance(cell, str) else msgspec.json.encode(cell).decode()

    columns = {str(index): [row[index] for row in rows] for index in range(4)}
    with redirect_stdout(io.StringIO()) as stream:
        Table().write_rows(columns)
    assert stream.getvalue() == "".join("\t".join(map(format_tsv_cell, row)) + "\n" for row in rows)
