import gzip
import json
import math

import numpy as np
import pytest

import ngramd
from ngramd.formats import arpa_reader
from tests import reference

CLEAN = {
    "the boat drifts slowly": -0.8039,
    "the river drifts": -2.1993,
    "": -1.2304,
    "the heron bends": -3.9013,
}
SCORES = {
    "clean": CLEAN,
    "loose-layout": CLEAN,
    "number-forms": CLEAN,
    "odd-words": {
        "pay -0.5": -1.5229,
        "# nan 1e3": -2.9948,
        "pay voilà": -2.1432,
        "pay heron": -2.9883,
    },
    "unigram-only": {"the boat drifts": -3.1249, "the heron": -3.0},
    "order-7": {"l a n t e r n": -1.8893, "l a n t e r a": -4.0655},
    "missing-context": {
        "the boat drifts slowly": -0.9146,
        "slowly the boat drifts": -3.3460,
        "river the boat": -5.2686,
    },
    "no-unk": {"the boat drifts": -1.1795},
}


@pytest.fixture
def import_arpa(fixtures_directory, tmp_path):
    def import_arpa(name, *edits):
        text = (fixtures_directory / f"arpa/{name}.arpa").read_bytes()
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old.encode() in text
            text = text.replace(old.encode(), new.encode())
        (tmp_path / "source.arpa").write_bytes(text)
        return ngramd.convert(tmp_path / "source.arpa", tmp_path / "model.ngram", bits=32)

    return import_arpa


def assert_scores(model, expected):
    scores = model.log_probabilities(list(expected), base=10).tolist()
    assert scores == pytest.approx(list(expected.values()), abs=1e-4)


@pytest.mark.parametrize("block_size", [30, 1 << 20])
@pytest.mark.parametrize("name", SCORES)
def test_convert_irregular_arpa_gives_reference_scores(import_arpa, monkeypatch, name, block_size):
    monkeypatch.setattr(arpa_reader, "BLOCK_CHARACTERS", block_size)
    assert_scores(import_arpa(name), SCORES[name])


def test_convert_reports_the_header_ngram_counts(import_arpa):
    assert import_arpa("odd-words").info.ngrams == [13, 7]
    assert import_arpa("missing-context").info.ngrams == [9, 10, 6]
    assert import_arpa("no-unk").info.ngrams == [8, 12]


def test_arpa_without_unk_scores_unknown_word_as_minus_100(import_arpa):
    heron = import_arpa("no-unk").explain("the heron", base=10).per_token[1]
    assert heron.oov and heron.log_probability == pytest.approx(-100 - 0.562293)


def test_arpa_without_eos_warns_and_scores_it_as_unk(import_arpa):
    with pytest.warns(ngramd.NgramdWarning, match="</s>"):
        model = import_arpa("no-end-marker")
    assert model.log_probability("the boat drifts", eos=False, base=10) == pytest.approx(
        -0.7235, abs=1e-4
    )
    assert_scores(model, {"the boat drifts": -2.6128})


def test_duplicate_entry_warns_and_keeps_the_first(import_arpa):
    with pytest.warns(ngramd.NgramdWarning, match="'the boat'.*first"):
        model = import_arpa(
            "clean", "2=12", "2=13", "\n\n\\3-grams", "\n-5\tthe boat\t-3\n\n\\3-grams"
        )
    assert_scores(model, CLEAN)
    assert model.info.ngrams == [9, 12, 5]


@pytest.mark.parametrize(
    "edits",
    [
        ("\\end\\\n", ""),
        ("\n\n\\end\\\n", ""),
        ("slowly </s>\n\n", "slowly </s>\t-4\n\n"),
        ("\\data\\", "\ufeff\\data\\"),
        ("\n", "\r"),
        ("\\end\\\n", "\\end\\\nMade by hand.\n"),
        ("bends", "\\bends\\"),
    ],
)
def test_equivalent_arpa_layout_gives_same_score(import_arpa, edits):
    assert_scores(import_arpa("clean", *edits), {"the boat drifts slowly": -0.8039})


@pytest.mark.parametrize(
    ("name", "edits", "message"),
    [
        ("wrong-counts", (), "12 2-grams but the section holds 11"),
        ("cut-off", (), "line 23: the file is incomplete"),
        ("cut-off", ("-0.259637\triv", ""), "line 22: the file is incomplete"),
        ("cut-off", ("\triv", "\triver bends"), "line 12: expected a log probability"),
        ("clean", ("-0.346787", "-0,346787"), "line 20: expected a number .*'-0,346787'"),
        ("clean", ("-0.346787", "nan"), "line 20: expected a number"),
        ("clean", ("0.191886", "1e999"), "line 21: expected a number"),
        ("clean", ("-0.346787", "0.45"), "line 20: '0.45' is above 0"),
        ("clean", ("\triver the", "\triver thy"), "line 29: the word 'thy' is not among"),
        ("clean", ("\\2-grams:", "\\4-grams:"), "2-grams"),
        ("clean", ("ngram 3=5\n", ""), "line 30: the header lists no such section"),
        ("clean", ("ngram 2=12", "ngram 2=many"), "line 3: expected"),
        ("clean", ("\\data\\", "data"), "neither ARPA nor"),
    ],
)
def test_invalid_arpa_raises_data_error_and_writes_nothing(
    import_arpa, tmp_path, name, edits, message
):
    with pytest.raises(ngramd.DataError, match=message):
        import_arpa(name, *edits)
    assert [path.name for path in tmp_path.iterdir()] == ["source.arpa"]


def test_arpa_export_preserves_every_float32(tmp_path):
    rng = np.random.default_rng(1)
    values = -(10 ** rng.uniform(-12, 5, 20_000)).astype(np.float32)
    entries = {(f"w{i}",): (float(value), 0) for i, value in enumerate(values)}
    source = reference.write_arpa(tmp_path / "in.arpa", 1, entries | {("</s>",): (-math.inf, 0)})
    exported = reference.read_arpa_entries(ngramd.convert(source, tmp_path / "m.ngram"), tmp_path)
    assert [np.float32(exported[gram][0]) for gram in entries] == values.tolist()
    assert exported["</s>",][0] == -math.inf


def test_compressed_export_reimports_with_same_scores(trigram_model, tmp_path):
    ngramd.convert(trigram_model.stored.file.path, tmp_path / "out.arpa.gz")
    assert (tmp_path / "out.arpa.gz").read_bytes()[:2] == b"\x1f\x8b"
    expected = trigram_model.log_probability("the ferry leaves the shop")
    for source in (tmp_path / "out.arpa.gz", trigram_model.stored.file.path):
        small = ngramd.convert(source, tmp_path / "small.ngram")
        assert (small.info.bits, small.info.ngrams) == (16, trigram_model.info.ngrams)
        assert small.log_probability("the ferry leaves the shop") == expected


def test_arpa_of_other_toolkits_gives_expected_token_scores(data, tmp_path):
    rows = (data / "arpa/expected.jsonl").read_text(encoding="utf-8").splitlines()
    assert rows
    for row in map(json.loads, rows):
        model = ngramd.convert(data / "arpa" / row["file"], tmp_path / "model.ngram", bits=32)
        tokens = model.explain(row["sentence"], base=10, verbatim=True).per_token
        assert [t.log_probability for t in tokens] == pytest.approx(row["log10"], abs=2e-5), row
        assert [t.oov for t in tokens] == row["oov"], row


def test_unk_and_capital_unk_are_merged_as_in_kenlm(fixtures_directory, tmp_path):
    source = fixtures_directory / "reports/two-unknown-entries/lm.arpa"
    with pytest.warns(ngramd.NgramdWarning, match="both <unk> and <UNK>"):
        model = ngramd.convert(source, tmp_path / "m.ngram", bits=32)
    score = model.log_probability("donkey grinds the wheat", base=10, verbatim=True)
    assert score == pytest.approx(-1.7581, abs=1e-4)  # KenLM's `query`
    unigram = model.log_probability("donkey", bos=False, eos=False, base=10, verbatim=True)
    assert unigram == pytest.approx(-1.2146547)  # the later of the two entries


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (b"iARPA\n\n", "IRSTLM's intermediate.*compile-lm"),
        (b"\xef\xbb\xbf\r\nqARPA 3 256 256 256\r\n", "IRSTLM's intermediate"),
        (b"blmt 3 9 12 5\n\0", "IRSTLM binary"),
        (b"Trie Language Model\x02\xc8\0\0\0", "Sphinx binary.*ARPA"),
        (b"\x11\0\0\0Darpa Trigram LM\0", "Sphinx binary"),
        (b"SRILM_BINARY_NGRAM_002\n", "SRILM binary"),
        (b"\xd6\xfd\xb2\x7e\x06\0\0\0vector", "OpenFst"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_foreign_format_error_names_the_format(
    fixtures_directory, tmp_path, head, message, compress
):
    content = head + (fixtures_directory / "arpa/clean.arpa").read_bytes()
    (source := tmp_path / "lm").write_bytes(compress(content))
    with pytest.raises(ngramd.DataError, match=message):
        ngramd.convert(source, tmp_path / "m.ngram")


def test_sphinx_binary_error_does_not_mention_the_encoding(fixtures_directory, tmp_path):
    source = fixtures_directory / "reports/sphinx-binary-message/model.lm.bin"
    with pytest.raises(ngramd.DataError, match="Sphinx binary model"):
        ngramd.convert(source, tmp_path / "m.ngram")
    with pytest.raises(ngramd.ModelFormatError, match="Sphinx binary model"):
        ngramd.load(source)


@pytest.mark.parametrize(
    "edit",
    [lambda text: text, lambda text: text.replace("\n0.", "\n-0."), lambda t: t.replace("\t", " ")],
    ids=["original", "no positive value", "reformatted"],
)
def test_collapsed_values_error_names_the_lmplz_option(fixtures_directory, tmp_path, edit):
    text = (fixtures_directory / "reports/collapsed-values/collapsed.arpa").read_text()
    (source := tmp_path / "lm.arpa").write_text(edit(text))
    with pytest.raises(ngramd.DataError, match="--collapse_values"):
        ngramd.convert(source, tmp_path / "m.ngram")


@pytest.mark.parametrize("piece", ["▁{}", "Ġ{}", "##{}", "{}@@"])
def test_subword_arpa_without_tokenizer_raises_input_error(tmp_path, piece):
    words = ["</s>", "ing", *map(piece.format, ["the", "boat", "drift"])]
    source = reference.write_arpa(tmp_path / "lm.arpa", 1, {(word,): (-0.7, 0) for word in words})
    with pytest.raises(ngramd.InputError, match='tokenizer="whitespace"') as caught:
        ngramd.convert(source, tmp_path / "m.ngram")
    assert caught.value.field == "tokenizer"
    ngramd.convert(source, tmp_path / "m.ngram", tokenizer="whitespace")
    ngramd.convert(tmp_path / "m.ngram", tmp_path / "exported.arpa")
    assert ngramd.convert(tmp_path / "exported.arpa", tmp_path / "m.ngram").info.order == 1


@pytest.mark.parametrize(
    "name", ["characters", "bytes", "prose", "punctuation", "sentencepiece", "huggingface"]
)
def test_arpa_round_trip_preserves_the_tokenizer(fixtures_directory, tmp_path, name):
    original = ngramd.load(fixtures_directory.parent / f"fixtures/format_v1/{name}.ngram")
    for _ in range(2):  # the second export replaces the first
        ngramd.convert(original.stored.file.path, tmp_path / "lm.arpa")
    preamble = (tmp_path / "lm.arpa").read_text().partition("\\data\\")[0]
    assert all(line.startswith("#") for line in preamble.splitlines())  # KenLM skips only these
    imported = ngramd.convert(tmp_path / "lm.arpa", tmp_path / "m.ngram", bits=32)
    assert imported.stored.tokenizer == original.stored.tokenizer
    text = "The ferry leaves. A gull, too!"
    assert imported.log_probability(text) == pytest.approx(original.log_probability(text))


def test_import_option_overrides_only_its_part_of_the_tokenizer_comment(train, tmp_path):
    model = train(["The Ferry"], tokenizer="words", case="lower")
    ngramd.convert(model.stored.file.path, tmp_path / "lm.arpa")
    info = ngramd.convert(tmp_path / "lm.arpa", tmp_path / "m.ngram", prose=True).info
    assert (info.tokenizer, info.case, info.prose) == ("words", "lower", True)


def test_export_with_default_tokenizer_starts_with_the_header(trigram_model, tmp_path):
    ngramd.convert(trigram_model.stored.file.path, tmp_path / "lm.arpa")
    assert (tmp_path / "lm.arpa").read_text().startswith("\\data\\\n")


def test_invalid_tokenizer_comment_raises_data_error(import_arpa):
    with pytest.raises(ngramd.DataError, match="invalid tokenizer comment"):
        import_arpa("clean", "\\data\\", '# ngramd tokenizer: {"name":"wor\n\\data\\')


def test_export_beyond_the_memory_limit_writes_the_same_entries(
    trigram_model, tmp_path, monkeypatch
):
    ngramd.convert(trigram_model.stored.file.path, tmp_path / "sorted.arpa")
    monkeypatch.setattr("ngramd.training.targets.SORT_BYTES_PER_WORD", 10**12)
    ngramd.convert(trigram_model.stored.file.path, tmp_path / "streamed.arpa")
    lines = [(tmp_path / f"{name}.arpa").read_text().split("\n") for name in ("sorted", "streamed")]
    assert lines[0] != lines[1] and sorted(lines[0]) == sorted(lines[1])


def test_numbers_of_every_length_are_parsed_like_python(tmp_path):
    rng = np.random.default_rng(2)
    digits = ["".join(rng.choice(list("0123456789"), size % 20 + 1)) for size in range(400)]
    numbers = [f"-{index % 10}.{decimals}" for index, decimals in enumerate(digits)]
    lines = "".join(f"{number}\tw{index}\n" for index, number in enumerate(numbers))
    (tmp_path / "lm.arpa").write_text(f"\\data\\\nngram 1=401\n\\1-grams:\n{lines}-1\t</s>\n")
    entries = reference.read_arpa_entries(
        ngramd.convert(tmp_path / "lm.arpa", tmp_path / "m.ngram"), tmp_path
    )
    parsed = [np.float32(entries[f"w{index}",][0]) for index in range(400)]
    assert parsed == [np.float32(float(number)) for number in numbers]


@pytest.mark.parametrize(
    "number", ["-0.12:4", "-0.12345678/", "-0.1234567890123é", "-:.5", "-0.1?"]
)
def test_non_digit_among_the_decimals_raises_data_error(import_arpa, number):
    with pytest.raises(ngramd.DataError, match="line 20: expected a number"):
        import_arpa("clean", "-0.346787", number)
