"""Seeded mutations of each input format give a model or an NgramdError, never another error."""

import os
from pathlib import Path

import numpy as np
import pytest

import ngramd
from ngramd.formats.word_list import read_words
from ngramd.training.tables.export import stream_ngrams

FIXTURES = Path(__file__).parents[2] / "fixtures/kenlm"
EXAMPLE_COUNT = int(os.environ.get("NGRAMD_FUZZ_EXAMPLES", "40"))
BINARIES = [
    *("probing.bin", "rest-probing.bin", "trie.bin", "quantized-trie.bin", "array-trie.bin"),
    *("quantized-array-trie.bin", "english.scorer"),
]
FRAGMENTS = [
    *(bytes([byte]) for byte in b'\t\n\r ,;"\\-.e09#\0\xff'),
    *(b"<s>", b"</s>", b"<UNK>", b"-inf", b"nan", b"9" * 30, b"\\2-grams:\n", b"\\end\\\n"),
    *(b"Total", b"\xef\xbb\xbf", b"\xc2\xa0", b"\xc2\x85", b"\\x1b", b"\x0c"),
]
TABLES = [
    b"<s>\t3\nthe\t27\nthe ferry\t6\nferry </s>\t2\n\\=a\t1\n",
    b'Report,\nword,count\nthe,27\n"ferry",6\ngull,1\nTotal,34\n',
    b"a b\t1999,3,2\t2000,6,1\na c\t2000,1,1\na b_NOUN\t2000,6,1\n",
]

pytestmark = pytest.mark.filterwarnings("ignore::ngramd.NgramdWarning")


def mutate_text(content, rng):
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(content) + 1)
        stop = start + rng.choice([0, 1, 2, 10])
        content = content[:start] + FRAGMENTS[rng.integers(len(FRAGMENTS))] + content[stop:]
    return content


def convert_or_none(content, directory):
    (directory / "source").write_bytes(content)
    try:
        return ngramd.convert(directory / "source", directory / "m.ngram", bits=32, threads=1)
    except ngramd.NgramdError:
        return None


def list_ngrams(model):
    stream = stream_ngrams(model.language_model)
    rows = [row for ngrams in (stream.unigrams, *stream.higher_orders) for row in ngrams.ids]
    return {tuple(stream.vocabulary.get_words(row)) for row in rows}


@pytest.mark.parametrize("name", BINARIES)
def test_truncated_binary_is_rejected(tmp_path, name):
    content = (FIXTURES / name).read_bytes()
    for size in np.linspace(0, len(content) - 1, EXAMPLE_COUNT, dtype=int):
        assert convert_or_none(content[:size], tmp_path) is None, size
    assert not (tmp_path / "m.ngram").exists()


@pytest.mark.parametrize("name", BINARIES)
def test_corrupt_binary_is_rejected_or_keeps_its_ngrams(tmp_path, name):
    """Without a checksum, a changed value is undetectable, as is a change to another n-gram."""
    content, rng = (FIXTURES / name).read_bytes(), np.random.default_rng(0)
    expected = list_ngrams(convert_or_none(content, tmp_path))
    rejected_count = 0
    for example in range(EXAMPLE_COUNT):
        corrupt = bytearray(content)
        offset = rng.integers(150 if example % 4 == 0 else len(content))
        if example % 2:
            corrupt[offset : offset + 64] = bytes(64) if example % 3 else rng.bytes(64)
        else:
            corrupt[offset] ^= 1 << rng.integers(8)
        model = convert_or_none(corrupt, tmp_path)
        rejected_count += model is None
        if model is not None:
            max_changed_count = 0 if "probing" in name else 1
            assert len(list_ngrams(model) - expected) <= max_changed_count, (example, offset)
    assert rejected_count > EXAMPLE_COUNT // 4


def test_mutated_arpa_gives_a_model_or_an_ngramd_error(fixtures_directory, tmp_path):
    content, rng = (fixtures_directory / "arpa/clean.arpa").read_bytes(), np.random.default_rng(0)
    models = (
        convert_or_none(mutate_text(content, rng), tmp_path) for _ in range(4 * EXAMPLE_COUNT)
    )
    scores = [model.log_probability("the boat drifts") for model in models if model is not None]
    assert scores and not np.isnan(scores).any()


@pytest.mark.parametrize("content", TABLES)
def test_mutated_table_gives_a_result_or_an_ngramd_error(tmp_path, content):
    rng, path, result_count = np.random.default_rng(0), tmp_path / "table", 0
    for _ in range(EXAMPLE_COUNT):
        path.write_bytes(mutate_text(content, rng))
        for read in (
            lambda: read_words(path),
            lambda: ngramd.train(path, tmp_path / "m.ngram", counts=True, smoothing="mle"),
        ):
            try:
                result_count += read() is not None
            except ngramd.NgramdError as error:
                assert str(error)
    assert result_count
