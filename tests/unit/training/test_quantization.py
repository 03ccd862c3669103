import numpy as np
import pytest
from pytest import approx

import ngramd
from ngramd.training.tables import writer
from ngramd.training.tables.quantization import Codebook, Histogram
from tests.reference import generate_zipf_lines, read_arpa_entries


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_codebook_maps_only_probability_one_to_one(bits):
    rng = np.random.default_rng(0)
    values = np.append(-rng.uniform(0, 6, 100_000), [0, -1e-3, -1e-6, -1e-30]).astype(np.float32)
    codebook = Codebook.from_histogram(Histogram.from_values(values, 1 << bits), bits, 0)
    assert ((codebook.round_values(values) == 0) == (values == 0)).all()


@pytest.mark.parametrize("bits", [4, 8])
def test_nearly_certain_ngram_has_probability_below_one(train, tmp_path, bits):
    corpus = [*generate_zipf_lines(3_000, 300, seed=0), *["thank you very much"] * 100_000]
    model = train(corpus, order=4, bits=bits)
    assert 0.3 < model.probability("much", context="thank you very") < 1
    assert max(log_prob for log_prob, _ in read_arpa_entries(model, tmp_path).values()) < 0


def test_small_model_defaults_to_16_bits_and_matches_its_counts(tmp_path):
    corpus = [*generate_zipf_lines(6_000, 300, seed=0), *["a b"] * 7, *["a c"] * 18]
    model = ngramd.train(corpus, tmp_path / "model.ngram", order=2, smoothing="mle")
    assert model.info.bits == 16
    assert model.probability("b", context="a") == approx(7 / 25, abs=1e-6)


def test_default_bits_depend_on_ngram_count_in_train_and_convert(tmp_path, monkeypatch):
    corpus, arpa = generate_zipf_lines(200, 30, seed=0), tmp_path / "model.arpa"
    exact = ngramd.train(corpus, tmp_path / "exact.ngram", bits=32)
    ngramd.convert(exact.stored.file.path, arpa)
    ngram_count = sum(exact.info.ngrams)
    for threshold, expected_bits in [(ngram_count + 1, 16), (ngram_count, 8)]:
        monkeypatch.setattr(writer, "SMALL_MODEL_NGRAMS", threshold)
        assert ngramd.train(corpus, tmp_path / "m.ngram").info.bits == expected_bits
        for source in (arpa, exact.stored.file.path):
            assert ngramd.convert(source, tmp_path / "m.ngram").info.bits == expected_bits


def test_default_bits_with_max_size_are_8_only_if_pruning_is_needed(train):
    corpus = generate_zipf_lines(2_000, 100, seed=0)
    assert train(corpus, bits=None, max_size="1G").info.bits == 16
    assert train(corpus, bits=None, max_size="50K").info.bits == 8
