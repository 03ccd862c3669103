import bz2
import gzip
import lzma
import random
import unicodedata

import pytest
from xopen import xopen

import ngramd
from ngramd.training import corpus_blocks as corpus
from ngramd.training.ngram import partition_tree as tree
from tests import reference


@pytest.fixture
def clean_bytes(fixtures_directory):
    return (fixtures_directory / "corpus/clean.txt").read_bytes()


@pytest.mark.parametrize("name", ["bom-crlf-no-final-newline", "blank-lines", "sentence-markers"])
def test_train_on_unusual_layout_matches_clean_model(
    train, fixtures_directory, trigram_model, name
):
    model = train(fixtures_directory / f"corpus/{name}.txt", order=3)
    assert model.info.fingerprint == trigram_model.info.fingerprint


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("text.gz", gzip.compress),
        ("text.bz2", bz2.compress),
        ("text.xz", lzma.compress),
        ("gzip-without-extension", gzip.compress),
        ("old-mac.txt", lambda text: text.replace(b"\n", b"\r")),
        ("joined.txt", lambda text: text.replace(b"\n", b"\n\xef\xbb\xbf")),
    ],
)
def test_train_on_compressed_or_reencoded_file_matches_clean_model(
    train, tmp_path, clean_bytes, trigram_model, name, encode
):
    (tmp_path / name).write_bytes(encode(clean_bytes))
    assert train(tmp_path / name, order=3).info.fingerprint == trigram_model.info.fingerprint


def test_train_on_directory_paths_or_shuffled_lines_matches_clean_model(
    train, tmp_path, clean_bytes, trigram_model
):
    lines = clean_bytes.decode().splitlines()
    random.Random(1).shuffle(lines)
    directory = tmp_path / "corpus"
    (directory / "more").mkdir(parents=True)
    (directory / "one.txt").write_text("\n".join(lines[:5]), encoding="utf-8")
    with xopen(directory / "more/two.zst", "w") as file:
        file.write("\n".join(lines[5:]))
    (directory / ".DS_Store").write_bytes(b"\0\xff")
    for source in (lines, iter(lines), directory, str(directory), [directory / "more", *lines[:5]]):
        assert train(source, order=3).info.fingerprint == trigram_model.info.fingerprint


def test_fingerprint_is_independent_of_threads_blocks_and_partitions(train, monkeypatch):
    lines = reference.generate_zipf_lines(8000, 900, seed=1)
    expected = train(lines, bits=8, threads=1).info.fingerprint
    monkeypatch.setattr(corpus, "BLOCK_CHARACTERS", 5000)
    monkeypatch.setattr(tree, "CPU_CACHE_ROWS", 700)
    assert train(lines[::-1], bits=8, threads=3).info.fingerprint == expected


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("clean", 3),
        ("literal-unk", 3),
        ("unicode-separators", 3),
        *(("tiny-repeated", order) for order in (1, 3, 5)),
        *(("characters-one-line", order) for order in (3, 8)),
    ],
)
def test_model_of_degenerate_corpus_sums_to_one(train, fixtures_directory, name, order):
    model = train(fixtures_directory / f"corpus/{name}.txt", order=order)
    words = (
        (fixtures_directory / f"corpus/{name}.txt")
        .read_text(encoding="utf-8")
        .split("\n")[1]
        .split(" ")
    )
    words = words if words[0] else ["g", "t", "g", "g", "t", "t", "a", "a"]
    for length in range(len(words) + 1):
        assert reference.sum_next_probabilities(model, " ".join(words[:length])) == pytest.approx(
            1, abs=1e-4
        )
    assert list(model.vocabulary()).count("<unk>") == 1


def test_unicode_separators_split_identically_in_training_scoring_and_arpa(
    train, fixtures_directory, tmp_path
):
    lines = (
        (fixtures_directory / "corpus/unicode-separators.txt")
        .read_text(encoding="utf-8")
        .split("\n")[:8]
    )
    model = train(fixtures_directory / "corpus/unicode-separators.txt", order=3)
    ngramd.convert(model.stored.file.path, tmp_path / "out.arpa")
    reimported = ngramd.convert(tmp_path / "out.arpa", tmp_path / "in.ngram", bits=32)
    assert model.info.fingerprint == train(lines, order=3).info.fingerprint
    spaced_lines = [" ".join(line.split()) for line in lines]
    expected = model.log_probabilities(spaced_lines, verbatim=True).tolist()
    assert model.log_probabilities(lines).tolist() == expected
    assert model.pooled_perplexity(lines).oov == 0
    assert reimported.log_probabilities(lines).tolist() == model.log_probabilities(lines).tolist()


def test_special_tokens_inside_a_line_separate_sentences(train):
    expected = train(["a", "b", "c"]).info.fingerprint
    assert train(["a <s> b </s> c"]).info.fingerprint == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no words"),
        (b" \n<s> </s>\n", "no words"),
        ("a b\n".encode("utf-16"), "line 1: the encoding is not UTF-8"),
        ("a b\n".encode("utf-16-le"), "line 1: .*UTF-16"),
        (gzip.compress(b"a b c\n" * 1000, mtime=0)[:-12], "incomplete or corrupt"),
    ],
)
def test_unreadable_corpus_raises_data_error_and_writes_nothing(tmp_path, content, message):
    (tmp_path / "corpus").write_bytes(content)
    with pytest.raises(ngramd.DataError, match=message):
        ngramd.train(tmp_path / "corpus", tmp_path / "model.ngram")
    assert [path.name for path in tmp_path.iterdir()] == ["corpus"]


def test_latin1_corpus_raises_data_error_with_line_number(train, fixtures_directory):
    with pytest.raises(ngramd.DataError, match=r"line 9: .*UTF-8"):
        train(fixtures_directory / "corpus/latin1.txt")


def test_output_equal_to_corpus_is_rejected_and_preserved(tmp_path, clean_bytes):
    (tmp_path / "corpus.txt").write_bytes(clean_bytes)
    with pytest.raises(ngramd.InputError, match="is also an input"):
        ngramd.train(tmp_path / "corpus.txt", tmp_path / "corpus.txt")
    assert (tmp_path / "corpus.txt").read_bytes() == clean_bytes


def test_nfd_corpus_scores_like_nfc_corpus(train, trigram_model, fixtures_directory):
    text = (fixtures_directory / "corpus/clean.txt").read_text(encoding="utf-8")
    model = train(unicodedata.normalize("NFD", text).splitlines(), order=3)
    for query in ("the café opens", "The CAFÉ.", "the cafe\u0301 opens"):
        assert model.explain(query).oov == 0
        assert model.log_probability(query) == pytest.approx(trigram_model.log_probability(query))
