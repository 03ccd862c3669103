"""Options that take a list of words also take the file of one."""

import click
import pytest

from ngramd.cli.options import derive_options
from ngramd.schema.requests import RankOptions
from ngramd.schema.spelling import CorrectRequest


@pytest.fixture(autouse=True)
def list_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "keep.txt").write_text("\ufeffferrry\r\nNew Yrok\r\n")
    (tmp_path / "fillers").write_text("[NOISE]\n<unk>\n")
    (tmp_path / "boosts.csv").write_text("phrase,weight\nacme corp,3\nzorb,-1.5\n")
    (tmp_path / "pairs.txt").write_text("acme=3\nzorb=1\n")


def parse_option(flag, value):
    @click.command()
    @derive_options(CorrectRequest if flag == "--keep-words" else RankOptions, ["texts"])
    def get_values(**values):
        return values

    return get_values([flag, value], standalone_mode=False)[flag[2:].replace("-", "_")]


@pytest.mark.parametrize(
    ("flag", "value", "expected"),
    [
        ("--keep-words", "keep.txt", ["ferrry", "New", "Yrok"]),
        ("--keep-words", "keep.txt,", ["keep.txt"]),
        ("--keep-words", "TCP/IP,node.js " + "a" * 300, ["TCP/IP", "node.js", "a" * 300]),
        ("--ignore-tokens", "./fillers", ["[NOISE]", "<unk>"]),
        ("--ignore-tokens", "</s>", ["</s>"]),
        ("--ignore-tokens", ".", ["."]),
        ("--boosts", "boosts.csv", {"acme corp": 3, "zorb": -1.5}),
        ("--boosts", "pairs.txt", {"acme": 3, "zorb": 1}),
        ("--boosts", "keep.txt=2", {"ferrry": 2, "New Yrok": 2}),
        ("--boosts", "fillers=2", {"fillers": 2}),
    ],
)
def test_value_is_a_file_or_literal_text(flag, value, expected):
    assert parse_option(flag, value) == expected


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--keep-words", "kep.txt", "the file kep.txt does not exist"),
        ("--ignore-tokens", "fillers", "both a word and a file"),
        ("--boosts", "keep.txt", "'ferrry' has no weight"),
        ("--boosts", "bosts.csv", "does not exist"),
        ("--boosts", "kep.txt=2", "does not exist"),
    ],
)
def test_missing_or_ambiguous_file_is_a_usage_error(flag, value, message):
    with pytest.raises(click.BadParameter, match=message):
        parse_option(flag, value)
