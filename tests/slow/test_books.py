"""A 5-gram of 45 million words against KenLM's figures for the same text."""

import itertools
import lzma
import random
import string

import numpy as np
import pytest

import ngramd


def test_large_model_counts_and_perplexity_match_kenlm(large_model, heldout):
    assert large_model.info.ngrams == [224_205, 6_030_256, 21_033_729, 33_373_108, 37_505_557]
    result = large_model.pooled_perplexity(heldout)
    assert (result.tokens, result.oov) == (1_596_877, 7412)
    assert result.perplexity == pytest.approx(224.468, abs=5e-4)
    assert result.perplexity_without_oov == pytest.approx(211.346, abs=5e-4)


def test_8_bit_model_scores_are_close_to_32_bit_scores(heldout, data, train):
    with lzma.open(data / "books/train.txt.xz", "rt", encoding="utf-8") as file:
        corpus = list(itertools.islice(file, 0, None, 10))  # the benchmarks quantize all of it
    exact_model, quantized_model = train(corpus), train(corpus, bits=8)
    assert quantized_model.perplexity(heldout) == pytest.approx(
        exact_model.perplexity(heldout), rel=5e-4
    )
    exact, rounded = (
        np.array([t.log_probability for t in m.explain("\n".join(heldout), base=10).per_token])
        for m in (exact_model, quantized_model)
    )
    assert np.abs(exact - rounded).max() < 0.25


def misspell_word(words, index, rng):
    word, offset, letter = (
        words[index],
        rng.randrange(len(words[index])),
        rng.choice(string.ascii_lowercase),
    )
    edits = [
        word[:offset] + word[offset + 1 :],
        word[:offset] + letter + word[offset:],
        word[:offset] + letter + word[offset + 1 :],
        word[:offset] + word[offset : offset + 2][::-1] + word[offset + 2 :],
    ]
    return [*words[:index], rng.choice([e for e in edits if e and e != word]), *words[index + 1 :]]


def join_words(words, index, rng):
    return [*words[:index], words[index] + words[index + 1], *words[index + 2 :]]


@pytest.fixture(scope="module")
def model_with_unk(large_model, heldout, tmp_path_factory):
    """A small model in which all but 5,000 words became `<unk>`."""
    frequent_words = set(list(large_model.vocabulary())[:5000])
    corpus = (
        " ".join(w if w in frequent_words else "<unk>" for w in s.split()) for s in heldout[::2]
    )
    return ngramd.train(corpus, tmp_path_factory.mktemp("unk") / "unk.ngram")


@pytest.mark.parametrize("punctuation", ["", ","])
@pytest.mark.parametrize("corrupt_words", [misspell_word, join_words])
@pytest.mark.parametrize("name", ["large_model", "model_with_unk"])
def test_rank_rarely_prefers_a_corrupted_sentence_to_its_original(
    request, heldout, name, corrupt_words, punctuation
):
    model, rng, best_indices = request.getfixturevalue(name), random.Random(1), []
    for sentence in rng.sample(heldout[1::2], 3000):
        words = sentence.split()
        index = rng.randrange(len(words))
        # A model of words cannot distinguish two unknown words.
        if index + 1 < len(words) and words[index] in model and words[index + 1] in model:
            corrupted = corrupt_words(words, index, rng)
            corrupted[index] += punctuation
            words[index + len(words) - len(corrupted)] += punctuation
            best_indices.append(model.rank([" ".join(words), " ".join(corrupted)]).ranking[0].index)
    assert np.mean(best_indices) < 0.03
