import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ngramd.common.escapes import escape_cell


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("it's 1+1 = 2, café 日本", "it's 1+1 = 2, café 日本"),
        ("a\tb\r\nc", r"a\tb\r\nc"),
        (r"a\tb", r"a\\tb"),
        ("\x1b]0;title\x07\x9b", r"\x1b]0;title\x07\x9b"),
        ("a\u2028b\u202ec", r"a\u2028b\u202ec"),
        ("=A1", r"\=A1"),
        ("  -2+3", r"\  -2+3"),
        ('"open', r"\"open"),
    ],
)
def test_escape_cell_escapes_controls_backslashes_and_formulas(text, cell):
    assert escape_cell(text) == cell


@given(st.text() | st.text('\\\t\r\n\x1b\x85 =+-@"a'))
def test_escape_cell_output_is_one_tsv_cell_and_no_formula(text):
    cell = escape_cell(text)
    assert list(csv.reader(f"{cell}\tend".splitlines(), delimiter="\t")) == [[cell, "end"]]
    assert "\x1b" not in cell
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
