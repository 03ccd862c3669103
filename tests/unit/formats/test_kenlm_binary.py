"""KenLM binaries, against the scores of KenLM's `query`. fixtures/kenlm/build.py makes both."""

import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pytest

import ngramd
from ngramd import kenlm
from ngramd.formats.kenlm_binary import key_search, probing, trie
from tests.reference import read_arpa_entries

FIXTURES = Path(__file__).parents[2] / "fixtures/kenlm"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
SENTENCES = EXPECTED.pop("sentences")
NEEDS_VOCABULARY = ["no-strings-probing.bin", "no-strings-trie.bin", "reversed.scorer"]
UNQUANTIZED = ["probing.bin", "rest-probing.bin", "trie.bin", "array-trie.bin"]


@pytest.fixture
def convert(tmp_path):
    def convert_binary(name, content=None, **options):
        source = FIXTURES / name
        if content is not None:
            (source := tmp_path / name).write_bytes(content)
        return ngramd.convert(source, tmp_path / "model.ngram", bits=32, **options)

    return convert_binary


@pytest.fixture
def corpus_words(fixtures_directory):
    return sorted(set((fixtures_directory / "corpus/clean.txt").read_text().split()))


def assert_kenlm_scores(path, name):
    model = kenlm.Model(path)
    tokens = [token for sentence in SENTENCES for token in model.full_scores(sentence)]
    expected = EXPECTED[name]
    assert [token[0] for token in tokens] == pytest.approx([row[0] for row in expected], abs=1e-5)
    assert [list(token[1:]) for token in tokens] == [row[1:] for row in expected]


@pytest.mark.filterwarnings("ignore:.*are duplicates")
@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in NEEDS_VOCABULARY])
def test_kenlm_model_of_binary_scores_as_kenlm(name):
    assert_kenlm_scores(FIXTURES / name, name)


@pytest.mark.parametrize("name", UNQUANTIZED)
def test_binary_read_in_small_tasks_has_the_entries_of_its_arpa(
    convert, tmp_path, monkeypatch, name
):
    expected = read_arpa_entries(convert("source.arpa"), tmp_path)
    monkeypatch.setattr(trie, "RECORDS_PER_TASK", 7)
    monkeypatch.setattr(probing, "SLOTS_PER_TASK", 16)
    monkeypatch.setattr(probing, "GROUPS_PER_BLOCK", 9)
    monkeypatch.setattr(probing, "PAIRS_PER_TASK", 50)
    assert read_arpa_entries(convert(name, memory="1G"), tmp_path) == expected


def test_join_groups_in_tiles_finds_every_pair_in_the_filter():
    rng = np.random.default_rng(0)
    word_terms, suffix_terms = rng.integers(-(2**63), 2**63, (2, 1000))
    expected = rng.integers(0, 1000, (500, 2))
    keys = word_terms[expected[:, 0]] ^ suffix_terms[expected[:, 1]]
    key_search.add_to_filter(bloom_filter := np.zeros(1 << 12, np.int64), 12, keys)
    offsets, pairs, results = np.array([0, 1000]), np.empty((10_000, 2), np.int32), []
    for part in range(3):
        operands = word_terms, offsets, suffix_terms, offsets, bloom_filter, 12
        results += pairs[: key_search.join_groups(*operands, part, 3, pairs)].tolist()
    assert set(map(tuple, expected.tolist())) <= set(map(tuple, results))
    assert len(set(map(tuple, results))) == len(results) < 1500


def test_binary_converts_to_arpa_with_the_same_scores(tmp_path):
    model = ngramd.convert(FIXTURES / "quantized-trie.bin", tmp_path / "lm.arpa")
    assert model.info.order == 4
    assert_kenlm_scores(tmp_path / "lm.arpa", "quantized-trie.bin")
    assert [path.name for path in tmp_path.iterdir()] == ["lm.arpa"]


@pytest.mark.parametrize("name", NEEDS_VOCABULARY[:2])
@pytest.mark.parametrize("layout", ["{}\n", "{} ", "{},3\n", "{}\tx y |\n"])
def test_binary_without_strings_takes_them_from_vocabulary(
    convert, corpus_words, tmp_path, name, layout
):
    (tmp_path / "words").write_text("".join(map(layout.format, [*corpus_words, "extra"])))
    model = convert(name, vocabulary=tmp_path / "words")
    assert "extra" not in model
    assert_kenlm_scores(model.stored.file.path, name)


@pytest.mark.parametrize("name", NEEDS_VOCABULARY[:2])
def test_missing_word_strings_error_gives_their_number(convert, corpus_words, name):
    with pytest.raises(ngramd.InputError, match=r"build_binary -v.*vocabulary"):
        convert(name)
    with pytest.raises(ngramd.InputError, match=f"lacks 2 of the {len(corpus_words) + 2} words"):
        convert(name, vocabulary=corpus_words[2:])


def test_scorer_with_another_alphabet_takes_it_as_vocabulary(convert, tmp_path):
    with pytest.raises(ngramd.InputError, match=r"alphabet\.txt"):
        convert("reversed.scorer")
    characters = "\n".join("'zyxwvutsrqponmlkjihgfedcba ")
    (tmp_path / "alphabet.txt").write_text(f"# One label a line\n{characters}\n# The end\n")
    model = convert("reversed.scorer", vocabulary=tmp_path / "alphabet.txt")
    assert_kenlm_scores(model.stored.file.path, "reversed.scorer")


def test_vocabulary_for_arpa_source_raises_input_error(convert):
    with pytest.raises(ngramd.InputError, match="vocabulary applies only"):
        convert("source.arpa", vocabulary=["the"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"version 5", b"version 4", "version 4 of KenLM's binary format"),
        (b"format version 5\n", b"incomplete\n\0\0\0\0\0\0", "did not finish"),
        (struct.pack("<f", -0.5), struct.pack(">f", -0.5), "another architecture"),
        (b"ferry\0", b"fairy\0", "do not match their hashes"),
    ],
)
@pytest.mark.parametrize("name", ["probing.bin", "trie.bin"])
def test_invalid_binary_error_names_the_cause(convert, name, old, new, message):
    with pytest.raises(ngramd.DataError, match=message):
        convert(name, (FIXTURES / name).read_bytes().replace(old, new, 1))


def test_compressed_binary_error_suggests_decompression(convert):
    with pytest.raises(ngramd.DataError, match="Save it uncompressed"):
        convert("lm.bin.gz", gzip.compress((FIXTURES / "trie.bin").read_bytes()))


def test_load_of_binary_names_the_convert_command():
    with pytest.raises(ngramd.ModelFormatError, match=r"KenLM binary\. Convert it first"):
        ngramd.load(FIXTURES / "trie.bin")
