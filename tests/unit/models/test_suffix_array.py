import itertools
import math
import random
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import ngramd

SAM = ["I am Sam", "Sam I am", "I do not like green eggs and ham"]

# Few letters and repeated runs give matches that are longer than the 32 lengths kept.
runs = st.builds(
    lambda letters, times: letters * times,
    st.text("abc", min_size=1, max_size=3),
    st.sampled_from([1, 1, 2, 17, 45]),
)
sentences = st.lists(runs, min_size=1, max_size=3).map("".join)
corpora = st.lists(sentences, min_size=1, max_size=5)


@pytest.fixture
def train(train):
    return partial(train, kind="suffix-array")


def train_letters(shared_directory, corpus, **options):
    lines = map(" ".join, corpus)
    return ngramd.train(lines, shared_directory / "letters.ngram", kind="suffix-array", **options)


def to_text(letters):
    """Return `letters` as one word each, with `<s>` for ^ and `</s>` for $."""
    return " ".join(letters).replace("$ ^", "\n").replace("^", "<s>").replace("$", "</s>")


def join_with_boundaries(corpus):
    return "".join(f"^{sentence}$" for sentence in corpus)


def count_by_scanning(corpus, letters):
    text = join_with_boundaries(corpus)
    if not letters:
        return len(text) - len(corpus)
    return sum(map(partial(text.startswith, letters), range(len(text)))) if letters in text else 0


def find_matching_suffixes(corpus, context):
    """Return the suffixes of `context` that occur in `corpus`, shortest first."""
    suffixes = (context[start:] for start in range(len(context), -1, -1))
    return list(itertools.takewhile(join_with_boundaries(corpus).__contains__, suffixes))


def test_mle_probability_uses_longest_matching_suffix(train):
    model = train(SAM, smoothing="mle")
    assert model.probability("I", context="") == approx(2 / 3)
    assert model.probability("am", context="I") == approx(1 / 2)  # <s> I: am, do
    assert model.probability("am", context="I", bos=False) == approx(2 / 3)
    assert model.probability("Sam", context="ham I am") == approx(1 / 2)  # I am: Sam, </s>
    assert model.probability("I", context="unseen") == approx(3 / 17)  # 14 words and 3 ends
    assert model.explain("ham", context="I am").status == "zero"
    [last] = model.next("I do not like green eggs and").next
    assert (last.token, last.probability, last.order) == ("ham", 1.0, 9)


@given(corpora, st.lists(sentences, max_size=3), st.randoms(use_true_random=True))
@settings(max_examples=60)
def test_counts_on_random_corpus_match_linear_scan(shared_directory, corpus, others, rng):
    text = join_with_boundaries([*corpus, *others, *corpus])
    starts = [rng.randrange(len(text)) for _ in range(40)]
    queries = [text[start : start + rng.choice([1, 2, 3, 5, 40, 300])] for start in starts]
    # A query cannot express a sentence boundary that has no words on one side.
    queries = [q.removeprefix("$^").removesuffix("$^") or "$" for q in queries]
    queries += [f"{a[-1]}$^{b[0]}" for a, b in itertools.product(corpus, repeat=2)]
    counts = train_letters(shared_directory, corpus, smoothing="mle").counts(map(to_text, queries))
    assert counts.tolist() == [count_by_scanning(corpus, query) for query in queries]


@given(corpora, sentences, st.booleans())
@settings(max_examples=40)
def test_mle_scores_on_random_corpus_match_linear_scan(shared_directory, corpus, extra, bos):
    model = train_letters(shared_directory, corpus, smoothing="mle")
    sentence = (corpus[0] + extra)[-90:]
    text = "^" * bos + sentence + "$"
    for end, token in enumerate(model.explain(to_text(sentence), bos=bos).per_token, start=bos):
        longest = find_matching_suffixes(corpus, text[:end])[-1]
        probability = count_by_scanning(corpus, longest + text[end]) / count_by_scanning(
            corpus, longest
        )
        assert token.log_probability == (approx(math.log(probability)) if probability else None)
        assert token.order == max(len(find_matching_suffixes(corpus, text[: end + 1])[-1]), 1)


@given(corpora, sentences)
@settings(max_examples=25)
def test_interpolated_scores_with_fixed_weights_match_formula(shared_directory, corpus, extra):
    model = train_letters(shared_directory, corpus)
    model.language_model._weights[:] = 0.25
    text = "^" + (corpus[0] + extra)[:70] + "$"
    for end, token in enumerate(model.explain(to_text(text)).per_token, start=1):
        suffixes = find_matching_suffixes(corpus, text[:end])
        by_count = {
            count_by_scanning(corpus, suffix): suffix for suffix in suffixes[:31] + suffixes[-1:]
        }
        expected = 1 / model.info.vocabulary_size
        for count, suffix in by_count.items():
            expected = (
                0.25 * count_by_scanning(corpus, suffix + text[end]) / count + 0.75 * expected
            )
        assert token.log_probability == approx(math.log(expected))
        resumed = model.log_probability(to_text(text[end]), context=to_text(text[:end]))
        assert resumed == token.log_probability


@given(corpora, sentences, st.sampled_from(["mle", "jelinek-mercer"]))
@settings(max_examples=30)
def test_probabilities_after_long_context_sum_to_one(shared_directory, corpus, extra, smoothing):
    model = train_letters(shared_directory, corpus, smoothing=smoothing)
    tokens = [token for token in model.vocabulary() if token != "<s>"]
    for context in (corpus[-1], corpus[0] + extra):
        probabilities = np.exp(model.log_probabilities(tokens, context=to_text(context)))
        assert probabilities.sum() == approx(1)
        assert smoothing == "mle" or probabilities.min() > 0


def test_repeated_sentence_trains_and_scores_in_subquadratic_time(train):
    """Quadratic time would exceed the test timeout at these sizes."""
    model = train(["to be or not to be"] * 100_000)
    assert model.counts(["to be", "be\nto", "<s> to be or not to be </s>"]).tolist() == [
        200_000,
        99_999,
        100_000,
    ]
    assert model.perplexity(["to be or not to be"] * 20_000) < 1.01
    assert model.probability("not", context="to be") > 0


def test_long_repetitive_line_trains_and_scores_in_subquadratic_time(train):
    model = train([" ".join("a" * 150_000)], smoothing="mle")
    assert model.count(" ".join("a" * 100_000)) == 50_001
    # Past the corpus's length, each token loses its longest match and has to find the next one.
    tokens = model.explain(" ".join("a" * 300_000), bos=False, eos=False).per_token
    assert [token.order for token in tokens] == [min(n + 1, 150_000) for n in range(300_000)]


def test_vocabulary_above_16_bits_counts_and_predicts_correctly(train):
    words = [f"w{number}" for number in range(70_000)]
    model = train([" ".join(words), "w69998 w69999"])
    assert model.counts(["w69998 w69999", "w69997 w69998", "w69999 w0"]).tolist() == [2, 1, 0]
    assert model.next("w65535 w65536", top_k=1).next[0].token == "w65537"


def test_weights_fitted_on_heldout_text_lower_test_perplexity(train):
    rng = random.Random(0)
    corpus, novel, test = (
        [" ".join(rng.choices("abcdefgh", k=12)) for _ in range(300)] for _ in range(3)
    )
    # Every sentence occurs twice, so fitting on the corpus alone overweights long matches.
    corpus_fitted, heldout_fitted = train(corpus * 2), train(corpus * 2, heldout=novel)
    assert corpus_fitted.perplexity(corpus) < heldout_fitted.perplexity(corpus)
    assert (
        heldout_fitted.perplexity(test) < 10 < 20 < corpus_fitted.perplexity(test)
    )  # 9 tokens, about even


def test_occurrences_with_unknown_word_returns_zero_count(train):
    model = train(["a rare word", "a <unk> word", "a word"])
    output = model.count_occurrences(
        ["a strange word", {"text": "a <unk>", "id": 7}, "A Word!", ""]
    )
    assert [(item.count, item.oov, item.id) for item in output.results] == [
        (0, 1, None),
        (1, 1, 7),
        (1, 0, None),
        (0, 0, None),
    ]
    assert model.count("A word", verbatim=True) == 0


def test_counts_with_character_tokenizer_count_character_sequences(train):
    model = train(["Banana bandana"], tokenizer="characters", case="lower")
    assert model.counts(["ana", "BAN", "a b", "x"]).tolist() == [3, 2, 1, 0]


def test_count_with_unsupported_model_or_argument_raises_input_error(train, trigram_model):
    model = train(SAM)
    for call, message in [
        (lambda: trigram_model.count("the"), 'kind "suffix-array"'),
        (lambda: ngramd.mix([model, trigram_model]).count("the"), "a single model"),
        (lambda: model.count(["I"]), "text must be a string"),
        (lambda: model.counts("I"), "texts must be a list"),
        (lambda: model.counts([{"text": "am", "context": "I"}]), "context does not apply"),
    ]:
        with pytest.raises(ngramd.InputError, match=message):
            call()


def test_file_of_real_text_takes_under_seven_bytes_per_token(train, heldout):
    model = train(heldout)
    assert model.info.bytes < 7 * sum(len(line.split()) for line in heldout)
    padded = [f" {line.replace(' ', '  ')} " for line in heldout]
    assert model.count("one of the") == sum(line.count(" one  of  the ") for line in padded)
