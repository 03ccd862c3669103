import itertools
import math
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from pytest import approx

import ngramd
from ngramd.models.neural import network
from ngramd.models.neural.matrix import Matrix
from ngramd.training.neural import trainer

SMALL_OPTIONS = {"kind": "neural", "embedding_size": 15, "hidden_size": 24, "threads": 1}
PETS, TOOLS = ["cat", "dog", "hen", "pig"], ["saw", "axe", "awl", "hoe"]
# Every pet sleeps and every tool rusts, but only the last of each kind is never said to.
CORPUS = [
    f"{verb} the {noun} and it {result}"
    for nouns, verbs, result in [(PETS, "feed pat", "sleeps"), (TOOLS, "grind oil", "rusts")]
    for noun, verb in itertools.product(nouns[:-1], verbs.split())
] + ["feed the pig", "pat the pig", "grind the hoe", "oil the hoe"]


@pytest.fixture(scope="module")
def multi_block_model(tmp_path_factory):
    """Return a model whose words and windows span several blocks, its network, and its corpus."""
    rng, networks = random.Random(0), []
    words = [f"w{number}" for number in range(2 * network.WORD_BLOCK_SIZE + 50)]
    lines = [" ".join(rng.sample(words[:40], 3) + words[i : i + 3]) for i in range(len(words))]

    class RecordedNetwork(trainer.FeedForwardLM):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            networks.append(self)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "FeedForwardLM", RecordedNetwork)
        path = tmp_path_factory.mktemp("neural") / "wide.ngram"
        return (
            ngramd.train(lines, path, order=4, bits=32, epochs=1, **SMALL_OPTIONS),
            networks[0],
            lines,
        )


def test_neural_scores_match_pytorch_forward_pass(multi_block_model):
    model, fitted, lines = multi_block_model
    ids = {word: number for number, word in enumerate(model.vocabulary())}
    texts = lines[::17]
    for bos in (True, False):
        windows, targets = [], []
        for text in texts:
            tokens = [-1, -1, ids["<s>"] if bos else -1, *map(ids.get, text.split()), ids["</s>"]]
            windows += [tokens[end - 3 : end][::-1] for end in range(3, len(tokens))]
            targets += tokens[3:]
        with torch.no_grad():
            expected = fitted(torch.tensor(windows))[range(len(targets)), targets]
        results = model.explain(texts, bos=bos).results
        served = [token.log_probability for result in results for token in result.per_token]
        assert len(set(map(tuple, windows))) > 2 * network.WINDOW_BLOCK_SIZE
        assert served == approx(expected.tolist(), abs=1e-5)


def test_rank_with_repeated_windows_computes_each_once(multi_block_model, monkeypatch):
    multi_block_model[0].rank(["w0"])  # the first ranking also computes the cost of `<unk>`
    computed, logits = [], network.Network._compute_logits
    monkeypatch.setattr(
        network.Network,
        "_compute_logits",
        lambda self, w: computed.append(len(w)) or logits(self, w),
    )
    multi_block_model[0].rank(
        [f"w1 w2 w3 {word} w4 w5 w6 w7" for word in ("w8", "w9", "w9")], context="w0"
    )
    # Four windows precede the varying word, three contain it, and the last is shared again.
    assert computed == [4 + 2 * 3 + 1]


def test_token_order_equals_unpadded_window_length_plus_one(multi_block_model):
    tokens = multi_block_model[0].explain("w1 w2 w3\nw4").per_token
    assert [token.order for token in tokens] == [2, 3, 4, 4, 2, 3]
    assert multi_block_model[0].next("w1", bos=False).next[0].order == 2


@pytest.mark.parametrize("bits", [4, 8, 16, 32])
def test_matrix_quantization_error_is_at_most_half_a_step(bits):
    values = np.random.default_rng(0).normal(size=(6, 7)).astype(np.float32)
    values[2] = 0
    matrix = Matrix.from_values(values, bits)
    step = np.abs(values).max(axis=1, keepdims=True) / (2 ** (bits - 1) - 1)
    assert (np.abs(matrix.dequantize_rows() - values) <= step * 0.51).all()
    assert matrix.codes.nbytes == 6 * math.ceil(7 * bits / 8)


def test_reported_quantization_error_equals_measured_error(train):
    exact, *rounded = (train(CORPUS, bits=bits, epochs=30, **SMALL_OPTIONS) for bits in (32, 8, 4))

    def compute_scores(model):
        results = model.explain(CORPUS, base=10).results
        return np.array([token.log_probability for item in results for token in item.per_token])

    for model, max_error in zip(rounded, (0.02, 0.3), strict=True):
        errors, reported = (
            np.abs(compute_scores(model) - compute_scores(exact)),
            model.info.quantization_error,
        )
        assert (reported.mean, reported.max) == approx((errors.mean(), errors.max()), abs=1e-5)
        assert 0 < errors.max() < max_error


def test_neural_model_generalizes_to_words_with_similar_contexts(train):
    model = train(CORPUS * 6, order=4, epochs=20, **SMALL_OPTIONS)
    for noun, likely, unlikely in [("pig", "sleeps", "rusts"), ("hoe", "rusts", "sleeps")]:
        assert model.rank([unlikely, likely], context=f"{noun} and it").ranking[0].text == likely


def test_training_with_same_seed_gives_same_fingerprint(train):
    before = torch.get_rng_state(), torch.get_num_threads()
    first, repeated, other = (
        train(CORPUS, seed=seed, **SMALL_OPTIONS).info.fingerprint for seed in (1, 1, 2)
    )
    assert first == repeated != other
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.get_num_threads() == before[1]


def test_training_with_worsening_heldout_stops_early_at_best_epoch(train, capsys):
    # Training only raises the perplexity of reversed lines.
    heldout = [" ".join(reversed(line.split())) for line in CORPUS]
    model = train(CORPUS, heldout=heldout, epochs=100_000, progress=True, **SMALL_OPTIONS)
    assert model.info.parameters["epochs"] < 20
    assert model.perplexity(heldout) == approx(model.info.parameters["heldout_perplexity"], 1e-5)
    assert "held-out perplexity" in capsys.readouterr().err


def test_without_pytorch_scoring_works_and_training_fails(multi_block_model, tmp_path):
    program = (
        "import sys; sys.modules['torch'] = None; import ngramd;"
        "print(ngramd.load(sys.argv[1]).log_probability('w1 w2'));"
        "ngramd.train(['a'], sys.argv[2], kind='neural')"
    )
    paths = multi_block_model[0].stored.file.path, tmp_path / "new.ngram"
    process = subprocess.run(
        [sys.executable, "-c", program, *paths], capture_output=True, text=True
    )
    assert float(process.stdout) == approx(multi_block_model[0].log_probability("w1 w2"))
    assert "needs PyTorch" in process.stderr.splitlines()[-1]
