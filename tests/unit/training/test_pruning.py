import pytest
from pytest import approx

import ngramd
from tests.reference import (
    count_ngrams,
    generate_zipf_lines,
    read_arpa_entries,
    sum_next_probabilities,
)

CORPUS, TEST = generate_zipf_lines(6_000, 200, seed=0), generate_zipf_lines(300, 200, seed=1)
CONTEXTS = ["", "w1", "w1 w1", "w2 w1 w3", "w150 w7", "unknown"]


def assert_prefixes_and_suffixes_present(entries):
    for gram in entries:
        assert len(gram) == 1 or (gram[1:] in entries and gram[:-1] in entries)


@pytest.mark.parametrize("cutoffs", [[0, 0, 1], [0, 1, 2, 4], [40]])
def test_prune_removes_ngrams_at_or_below_cutoff(train, tmp_path, cutoffs):
    model = train(CORPUS, order=4, prune=cutoffs)
    counts = count_ngrams([line.split() for line in CORPUS], 4)
    expected = {g for g, count in counts.items() if count > cutoffs[: len(g)][-1]}
    assert read_arpa_entries(model, tmp_path).keys() == expected | {("<unk>",)}
    assert [sum_next_probabilities(model, context) for context in CONTEXTS] == approx(
        [1] * 6, abs=1e-5
    )


@pytest.mark.parametrize("smoothing", ["kneser-ney", "katz", "add-k"])
def test_max_size_model_fits_and_sums_to_one(train, smoothing):
    size = train(CORPUS, order=4, smoothing=smoothing).info.bytes // 3
    model = train(CORPUS, order=4, smoothing=smoothing, max_size=size)
    assert 0.9 * size < model.info.bytes <= size
    for context in CONTEXTS:
        assert sum_next_probabilities(model, context) == approx(1, abs=1e-4)


def test_max_size_prunes_singletons_first(train, tmp_path):
    unpruned, counts = train(CORPUS, order=4), count_ngrams([line.split() for line in CORPUS], 4)
    entries = read_arpa_entries(train(CORPUS, order=4, max_size=unpruned.info.bytes // 2), tmp_path)
    assert_prefixes_and_suffixes_present(entries)
    assert all(gram in entries for gram, count in counts.items() if count > 1 or len(gram) < 3)
    assert len(entries) < 0.6 * len(counts)


def test_convert_with_larger_max_size_has_lower_perplexity(train, tmp_path, heldout):
    unpruned, test = train(heldout[:5_000], order=3), heldout[5_000:5_500]
    ngramd.convert(unpruned.stored.file.path, tmp_path / "unpruned.arpa")
    perplexities = [unpruned.perplexity(test)]
    for source, fraction in [(tmp_path / "unpruned.arpa", 0.6), (unpruned.stored.file.path, 0.25)]:
        size = int(fraction * unpruned.info.bytes)
        model = ngramd.convert(source, tmp_path / "pruned.ngram", bits=32, max_size=size)
        assert model.info.bytes <= size
        assert_prefixes_and_suffixes_present(read_arpa_entries(model, tmp_path))
        assert sum_next_probabilities(model, "of the") == approx(1, abs=1e-4)
        perplexities.append(model.perplexity(test))
    assert perplexities == sorted(perplexities)


def test_max_size_above_model_size_prunes_nothing(train):
    unpruned, unchanged = train(CORPUS), train(CORPUS, max_size="1G")
    assert unchanged.info.ngrams == unpruned.info.ngrams
    assert unchanged.log_probabilities(TEST) == approx(unpruned.log_probabilities(TEST), abs=1e-4)


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_max_size_equal_to_model_size_prunes_nothing(train, tmp_path, bits):
    unpruned = train(CORPUS[:1_000], order=3, bits=bits)
    assert unpruned.info.bytes <= train(CORPUS[:1_000], order=3).info.bytes
    source, size = unpruned.stored.file.path, unpruned.info.bytes
    unchanged = ngramd.convert(source, tmp_path / "same.ngram", bits=bits, max_size=size)
    assert unchanged.info.ngrams == unpruned.info.ngrams
    pruned = ngramd.convert(source, tmp_path / "pruned.ngram", bits=bits, max_size=size - 100)
    assert pruned.info.bytes <= size - 100


def test_max_size_below_unigram_size_reports_minimum(train):
    with pytest.raises(ngramd.InputError, match=r"1-grams alone take (\d+K?)") as error:
        train(CORPUS, max_size=1_000)
    min_size = str(error.value).split()[4].rstrip(".")
    assert train(CORPUS, max_size=min_size).info.ngrams[0] == 202


@pytest.mark.parametrize("options", [{"prune": [0, 1]}, {"prune": [1]}, {"max_size": "20K"}])
def test_pruning_mle_model_in_training_is_rejected(train, options):
    with pytest.raises(ngramd.InputError, match="could not tell a pruned n-gram") as error:
        train(CORPUS, order=2, smoothing="mle", **options)
    assert error.value.field in options


def test_pruning_mle_model_in_conversion_is_rejected(train, tmp_path):
    source = train(CORPUS, order=2, smoothing="mle").stored.file.path
    with pytest.raises(ngramd.InputError, match="could not tell a pruned n-gram"):
        ngramd.convert(source, tmp_path / "pruned.ngram", max_size="20K")


def test_mle_from_incomplete_counts_gives_unlisted_ngrams_zero(train):
    counts = ["i\t2533", "want\t927", "to\t2417", "i want\t827", "want to\t608"]
    model = train(counts, counts=True, smoothing="mle")
    assert model.probability("want", context="i") == approx(827 / 2533)
    assert [model.explain(word, context="i").status for word in ("to", "zebra")] == ["zero"] * 2
