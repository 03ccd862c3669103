"""Each smoothing against its formula, calculated by hand or in plain Python."""

import math
from collections import Counter
from typing import get_args

import nltk.lm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import ngramd
from ngramd.schema.training import SmoothingName
from ngramd.training.estimators import ESTIMATORS
from tests.reference import (
    WORDS,
    compute_backoff_score,
    compute_next_probabilities,
    corpora,
    count_ngrams,
    generate_zipf_lines,
    join_sentences,
    read_arpa_entries,
)

SAM = ["I am Sam", "Sam I am", "I do not like green eggs and ham"]
V = 12  # ten words, `</s>` and `<unk>`
NORMALIZED = [name for name in ESTIMATORS if name != "stupid-backoff"]
EXPORTABLE = ["kneser-ney", "katz", "witten-bell", "jelinek-mercer"]


def test_estimators_match_declared_smoothing_names():
    assert tuple(ESTIMATORS) == get_args(SmoothingName)


def test_mle_bigrams_match_textbook_values(train):
    model = train(SAM, order=2, smoothing="mle", bits=8)
    assert model.probability("I", context="") == approx(2 / 3)
    assert model.probability("am", context="I") == approx(2 / 3)
    assert model.probability("Sam", context="am") == approx(1 / 2)
    assert model.probability("</s>", context="Sam") == approx(1 / 2)
    assert model.probability("I am Sam") == approx(1 / 9)
    dogs = ["who", "The dog ran", "The cat ran", "The dog barked", "Tianjian ran"]
    model = train(dogs, order=2, smoothing="mle", bits=8)
    assert model.probability("The dog ran") == approx(1 / 5)
    assert model.perplexity("The dog ran") == approx(5**0.25)


def test_mle_distinguishes_zero_from_undefined(train):
    model = train(SAM, order=3, smoothing="mle", bits=8)
    assert model.probability("Sam", context="I am") == approx(1 / 2)
    assert model.explain("ham", context="I am").status == "zero"
    assert model.explain("ham", context="am I").status == "undefined"
    assert model.log_probability("ham", context="I am") == -math.inf
    assert math.isnan(model.probability("ham", context="am I"))
    assert (model.perplexity("I am ham"), model.perplexity("Sam I do not")) == (math.inf, math.inf)


def test_uniform_model_has_vocabulary_size_as_perplexity(train):
    model = train(["a b c d e f g h i"], order=1, smoothing="mle", bits=8)
    pooled = model.pooled_perplexity("a")  # two tokens of 1/10
    assert (pooled.tokens, pooled.perplexity) == (2, approx(10))
    assert 2**pooled.cross_entropy_bits == approx(10)
    result = model.explain("a " * 399)
    assert (result.status, result.probability) == ("underflow", 0)
    assert result.log_probability == approx(-921.03, abs=0.005)


def test_mle_unigram_equals_relative_frequency(train):
    corpus = ["rare " + "a " * 98] * 400 + ["a " * 99] * 9_600
    model = train(corpus, order=1, smoothing="mle", bits=8)
    assert model.probability("rare", context="") == approx(0.0004)


def test_mle_on_berp_matches_corpus_counts(train, data):
    model = train(data / "berp/transcripts.txt", order=2, smoothing="mle")
    assert model.probability("want", context="i") == approx(917 / 3194)
    assert model.probability("eat", context="to") == approx(765 / 2730)


# After "I": am twice and do once. Of the 17 tokens, "am" is 2 and "ham" 1, and 11 are distinct.
# Bigrams: 13 were seen once and 2 twice.
WITTEN_BELL_AM, WITTEN_BELL_HAM = (2 + 11 / V) / 28, (1 + 11 / V) / 28


@pytest.mark.parametrize(
    ("smoothing", "options", "seen", "unseen"),
    [
        ("laplace", {}, 3 / (3 + V), 1 / (3 + V)),
        ("add-k", {"k": 0.5}, 2.5 / (3 + V / 2), 0.5 / (3 + V / 2)),
        ("absolute", {"discount": 0.75}, 1.25 / 3, 0.75 * 2 / 3 / 10),
        ("absolute", {}, (2 - 13 / 17) / 3, 13 / 17 * 2 / 3 / 10),
        ("linear", {"discount": 0.2}, 0.8 * 2 / 3, 0.2 / 10),
        ("linear", {}, 4 / 17 * 2 / 3, 13 / 17 / 10),
        ("good-turing", {}, 2 / 3, (1 - 2 * 2 / 13) / 3 / 10),
        ("witten-bell", {}, (2 + 2 * WITTEN_BELL_AM) / 5, 2 * WITTEN_BELL_HAM / 5),
        (
            "jelinek-mercer",
            {"lambdas": [0.1, 0.3, 0.6]},
            0.1 / V + 0.3 * 2 / 17 + 0.6 * 2 / 3,
            0.1 / V + 0.3 / 17,
        ),
        ("stupid-backoff", {}, 2 / 3, 0.4 / 17),
    ],
)
def test_seen_and_unseen_bigram_match_hand_calculation(train, smoothing, options, seen, unseen):
    model = train(SAM, order=2, smoothing=smoothing, **options)
    scores = model.log_probabilities(["am", "ham"], context="I")
    assert scores == approx([math.log(seen), math.log(unseen)], abs=1e-6)


def test_unseen_context_matches_hand_calculation(train):
    def score_after_unknown(smoothing, **options):
        model = train(SAM, order=2, smoothing=smoothing, **options)
        return math.exp(model.log_probability("am", context="zebra"))

    assert score_after_unknown("laplace") == score_after_unknown("absolute") == approx(1 / V)
    assert score_after_unknown("stupid-backoff") == approx(0.4 * 2 / 17)
    mixed = score_after_unknown("jelinek-mercer", lambdas=[0.1, 0.3, 0.6])
    assert mixed == approx((0.1 / V + 0.3 * 2 / 17) / 0.4)


def test_katz_discounts_small_counts_and_backs_off(train):
    corpus = generate_zipf_lines(3_000, 500, seed=1)
    counts = count_ngrams([line.split() for line in corpus], 2)
    n = Counter(count for gram, count in counts.items() if len(gram) == 2)
    model, a = train(corpus, order=2, smoothing="katz"), 6 * n[6] / n[1]
    actual = compute_next_probabilities(model, "w9")
    lower, weights = compute_next_probabilities(model, "", bos=False), []
    for word, probability in actual.items():
        if r := counts["w9", word]:
            d = ((r + 1) * n[r + 1] / (r * n[r]) - a) / (1 - a) if r <= 5 else 1
            assert probability == approx(d * r / counts["w9",], rel=1e-5)
        else:
            weights.append(probability / lower[word])
    assert weights == approx(weights[:1] * len(weights), rel=1e-5)


def test_stupid_backoff_ranks_but_rejects_probability(train):
    model = train(SAM, order=2, smoothing="stupid-backoff")
    assert model.log_probability("zebra", context="", bos=False) == approx(math.log(1 / 17))
    assert model.rank(["am I", "I am"]).ranking[0].text == "I am"
    for method in (model.probability, model.perplexity, model.explain):
        with pytest.raises(ngramd.InputError, match="do not sum to 1"):
            method("I am")


@pytest.mark.parametrize("smoothing", NORMALIZED)
@settings(max_examples=25)
@given(
    corpus=corpora | st.sampled_from([[["a"]], [["a"] * 8] * 9, [WORDS] * 2]),
    order=st.integers(1, 5),
    prune=st.sampled_from([None, None, [0], [1]]),
    context=st.lists(st.sampled_from([*WORDS, "unknown"]), max_size=5),
)
def test_every_context_sums_to_one(shared_directory, smoothing, corpus, order, prune, context):
    prune = None if smoothing == "mle" else prune
    options = {"order": order, "smoothing": smoothing, "prune": prune, "bits": 32}
    model = ngramd.train(join_sentences(corpus), shared_directory / "sums.ngram", **options)
    for words in (context, *(corpus[0][:length] for length in range(order + 1))):
        for bos in (True, False):
            actual = list(compute_next_probabilities(model, " ".join(words), bos).values())
            if smoothing == "mle" and all(map(math.isnan, actual)):
                assert words is context
                continue
            assert math.fsum(actual) == approx(1, abs=1e-5)
            assert smoothing == "mle" or min(actual) > 0


@pytest.mark.parametrize("smoothing", ["mle", "add-k", "witten-bell"])
def test_probabilities_match_nltk(train, smoothing):
    corpus = generate_zipf_lines(300, 20, seed=2)
    options = {"k": 0.3} if smoothing == "add-k" else {}
    model = train(corpus, order=3, smoothing=smoothing, **options)
    # Given the same n-grams: one `<s>`, which is no word, and a vocabulary with one unknown word.
    baseline = {
        "mle": nltk.lm.MLE(3),
        "add-k": nltk.lm.Lidstone(0.3, 3),
        "witten-bell": nltk.lm.WittenBellInterpolated(3),
    }[smoothing]
    grams = count_ngrams([line.split() for line in corpus], 3)
    del grams["<s>",]
    words = [gram[0] for gram in grams if len(gram) == 1]
    baseline.fit([grams.elements()], words)
    if smoothing == "witten-bell":  # NLTK's recursion ends in the plain unigram
        baseline.estimator.unigram_score = compute_next_probabilities(model, "", bos=False).get
    for context in (gram[:2] for gram in list(grams)[:200] if len(gram) == 3 and "<s>" not in gram):
        actual = compute_next_probabilities(model, " ".join(context))
        expected = [baseline.score(word, context) for word in words]
        assert [actual[word] for word in words] == approx(expected, rel=1e-5)


@pytest.mark.parametrize("smoothing", EXPORTABLE)
def test_arpa_export_matches_model_probabilities(train, tmp_path, smoothing):
    model = train(generate_zipf_lines(200, 30, seed=3), order=3, smoothing=smoothing)
    entries = read_arpa_entries(model, tmp_path)
    for context in [("w1", "w2"), ("w29", "w1"), ("w28", "w29")]:
        for word, probability in compute_next_probabilities(model, " ".join(context)).items():
            assert 10 ** compute_backoff_score(entries, context, word)[0] == approx(
                probability, rel=1e-5
            )


@pytest.mark.parametrize("smoothing", sorted(ESTIMATORS.keys() - EXPORTABLE))
def test_arpa_export_of_inexpressible_smoothing_is_rejected(train, tmp_path, smoothing):
    model = train(SAM, order=2, smoothing=smoothing)
    with pytest.raises(ngramd.InputError, match=f"ARPA cannot express {smoothing}"):
        ngramd.convert(model.stored.file.path, tmp_path / "model.arpa")


def test_fitted_parameters_minimize_heldout_perplexity(train):
    text = [line.replace("w1 ", "w1 w2 ") for line in generate_zipf_lines(2_500, 3_000, seed=4)]
    corpus, heldout = text[500:], text[:500]

    def compute_perplexity(smoothing, **options):
        return train(corpus, order=2, smoothing=smoothing, **options).perplexity(heldout)

    k = train(corpus, order=2, smoothing="add-k", heldout=heldout).info.parameters["k"]
    nearby = [compute_perplexity("add-k", k=k * factor) for factor in (0.9, 1, 1.1)]
    assert nearby[1] == min(nearby)
    fitted = train(corpus, order=2, smoothing="jelinek-mercer", heldout=heldout)
    lambdas = fitted.info.parameters["lambdas"]
    assert sum(lambdas) == approx(1, abs=1e-5)
    for corner in ([1, 0, 0], [0, 1, 0], [0, 0, 1]):
        moved = [
            0.95 * weight + 0.05 * corner_weight
            for weight, corner_weight in zip(lambdas, corner, strict=True)
        ]
        assert compute_perplexity("jelinek-mercer", lambdas=moved) > fitted.perplexity(heldout)
    assert compute_perplexity("jelinek-mercer") == approx(fitted.perplexity(heldout), rel=0.02)


def test_perplexity_on_real_text_improves_with_order_and_smoothing(train, heldout):
    corpus, test = heldout[:20_000], heldout[20_000:21_000]

    def compute_perplexity(**options):
        # Without unknown words, to which each smoothing gives a different meaning.
        return train(corpus, **options).pooled_perplexity(test).perplexity_without_oov

    first, second, third = (compute_perplexity(order=order) for order in (1, 2, 3))
    assert first - second > second - third > 0
    katz, add_k = (
        compute_perplexity(order=3, smoothing=s, heldout=test) for s in ("katz", "add-k")
    )
    assert third < katz < add_k


def test_kneser_ney_prefers_word_with_more_distinct_predecessors(train):
    corpus = ["san francisco"] * 5 + [f"{word} glasses" for word in "abcde"]
    model = train(corpus, order=2)
    assert model.rank(["francisco", "glasses"], context="reading").ranking[0].text == "glasses"


@pytest.mark.parametrize(
    "option", [{"min_count": 2}, {"max_vocabulary": 3}, {"vocabulary": ["Sam", "am", "I"]}]
)
def test_words_outside_the_vocabulary_are_counted_as_unknown(train, option):
    model = train(SAM, order=2, smoothing="mle", **option)
    assert set(model.vocabulary()) == {"<unk>", "<s>", "</s>", "I", "am", "Sam"}
    assert model.probability("zebra", context="I") == approx(1 / 3)
    assert model.probability("<unk>", context="ham") == approx(6 / 7)
