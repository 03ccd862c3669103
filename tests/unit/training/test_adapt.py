import math

import pytest
from pytest import approx

import ngramd
from ngramd.schema.training import AdaptOptions
from ngramd.training.merging import added_words
from tests.reference import generate_zipf_lines, read_arpa_entries, sum_next_probabilities
from tests.unit.training.test_options import INVALID_VALUES

BASE_CORPUS = generate_zipf_lines(1_000, 200, seed=0)
DOMAIN = [line.replace("w1 ", "w1 new ") for line in generate_zipf_lines(300, 60, seed=1)]
CORPUS, HELDOUT = DOMAIN[50:], DOMAIN[:50] + generate_zipf_lines(10, 200, seed=2)
NAMES = ["mister smith said so", "john smith met mister jones", "we met john", "smith met smith"]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return ngramd.train(BASE_CORPUS, tmp_path_factory.mktemp("adapt") / "base.ngram", order=3)


@pytest.fixture(scope="module")
def names_model(tmp_path_factory):
    output = tmp_path_factory.mktemp("adapt") / "names.ngram"
    return ngramd.train(NAMES, output, order=3, tokenizer="words", case="lower", bits=32)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "adapted.ngram"


def assert_all_contexts_sum_to_one(model, directory):
    contexts = {ngram[:-1] for ngram in read_arpa_entries(model, directory)} | {("zebra",)}
    for context in contexts:
        bos = context[:1] == ("<s>",)
        assert sum_next_probabilities(model, " ".join(context[bos:]), bos) == approx(1, abs=1e-5), (
            context
        )


def test_adapt_with_heldout_matches_fitted_mixture(base, train, output):
    adapted = ngramd.adapt(base.path, iter(CORPUS), output, heldout=HELDOUT)
    mixture = ngramd.mix([base, train(CORPUS, order=3)], heldout=HELDOUT)
    assert adapted.weight == approx(list(mixture.weights.values())[1])
    assert adapted.base_perplexity.perplexity == base.perplexity(HELDOUT)
    assert adapted.heldout_perplexity.perplexity == adapted.perplexity(HELDOUT)
    assert adapted.perplexity(HELDOUT) == approx(mixture.perplexity(HELDOUT), rel=0.03)
    assert adapted.perplexity(HELDOUT) < base.perplexity(HELDOUT)


def test_adapt_without_heldout_fits_on_sample_and_trains_on_all_text(base, output, tmp_path):
    corpus = [f"{line} line{index}" for index, line in enumerate(CORPUS)]
    adapted = ngramd.adapt(base, iter(corpus), output)
    assert all(f"line{index}" in adapted for index in range(len(corpus)))
    assert adapted.heldout_perplexity.oov == 24  # eight segments of three lines
    assert 0.5 < adapted.weight < 1
    fixed = ngramd.adapt(base, corpus, tmp_path / "fixed.ngram", weight=adapted.weight)
    assert fixed.info.fingerprint == adapted.info.fingerprint


def test_adapt_keeps_tokenizer_order_and_bits_of_base(names_model, output):
    adapted = ngramd.adapt(names_model, ["Mister Okonkwo, we met!"], output, weight=0.25)
    info = adapted.info
    assert (info.tokenizer, info.case, info.order, info.bits) == ("words", "lower", 3, 32)
    assert (adapted.weight, adapted.heldout_perplexity) == (0.25, None)
    assert adapted.explain("mister okonkwo", context="").per_token[-1].order == 3


def test_adapt_reads_and_writes_arpa(base, output, tmp_path):
    ngramd.convert(base.path, tmp_path / "base.arpa")
    ngramd.adapt(tmp_path / "base.arpa", CORPUS, tmp_path / "adapted.arpa.gz", weight=0.5)
    imported = ngramd.convert(tmp_path / "adapted.arpa.gz", tmp_path / "imported.ngram")
    expected = ngramd.adapt(base, CORPUS, output, weight=0.5).perplexity(HELDOUT)
    assert imported.perplexity(HELDOUT) == approx(expected, rel=1e-4)
    assert not list(tmp_path.glob(".ngramd-*"))


def test_adapt_converts_corpus_to_the_case_of_a_single_case_base(train, output):
    upper = train([f"THE W{index}" for index in range(1_000)])
    adapted = ngramd.adapt(upper, ["the boat", "The Boat"], output)
    assert ("BOAT" in adapted, "boat" in adapted, "the" in adapted) == (True, False, False)


def test_word_with_template_takes_half_of_it_and_shares_its_contexts(names_model, output, tmp_path):
    adapted = ngramd.adapt(names_model, None, output, add_words=["Chinua Okonkwo\tJohn Smith"])
    for text, original, word_count in [
        ("mister okonkwo said so", "mister smith said so", 1),
        ("chinua okonkwo met mister jones", "john smith met mister jones", 2),
        ("okonkwo met smith", "smith met smith", 2),
        ("so said okonkwo we", "so said smith we", 1),
        ("we met mister jones zebra", "we met mister jones zebra", 0),
    ]:
        expected = names_model.log_probability(original) - word_count * math.log(2)
        assert adapted.log_probability(text) == approx(expected, abs=1e-4)
    assert_all_contexts_sum_to_one(adapted, tmp_path)


def test_many_words_with_one_template_share_half_of_it(names_model, output, tmp_path, monkeypatch):
    monkeypatch.setattr(added_words, "MAX_COMBINATIONS", 10)
    adapted = ngramd.adapt(names_model, [], output, add_words=dict.fromkeys("abcd", "smith"))
    expected = names_model.probability("smith", context="mister")
    assert adapted.probability("smith", context="mister") == approx(expected / 2)
    assert adapted.probability("c", context="mister") == approx(expected / 8)
    entries = read_arpa_entries(adapted, tmp_path)
    assert (("a", "met", "smith") in entries, ("a", "met", "b") in entries) == (True, False)
    assert_all_contexts_sum_to_one(adapted, tmp_path)


def test_word_without_template_gets_median_unigram_probability(names_model, output, tmp_path):
    adapted = ngramd.adapt(names_model, None, output, add_words=["Okonkwo", "", "smith"])
    words = list(names_model.vocabulary())[3:]
    probs = sorted(names_model.probability(word, context="", bos=False) for word in words)
    assert adapted.probability("okonkwo", context="", bos=False) == approx(
        (probs[3] + probs[4]) / 2
    )
    assert adapted.explain("mister okonkwo").oov == 0
    assert_all_contexts_sum_to_one(adapted, tmp_path)


def test_adapt_with_corpus_and_words_sums_to_one(names_model, output, tmp_path):
    words = {"achebe": "okonkwo", "umuofia": None, "ezinma": "john"}
    adapted = ngramd.adapt(names_model, ["we met okonkwo"], output, weight=0.3, add_words=words)
    assert adapted.probability("we met achebe") == approx(adapted.probability("we met okonkwo"))
    assert_all_contexts_sum_to_one(adapted, tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("words.txt", '\ufeff"okonkwo"\tsmith \r\n\r\numuofia\t\r\n'),
        ("words.csv", "okonkwo,smith\numuofia,\n"),
        ("words.csv", "Our names,\n,\nWord,Template\nokonkwo,smith\numuofia,\n"),
        ("words.tsv", "like\tnew word\nsmith\tokonkwo\numuofia\n"),
        ("words.txt", "Words:\nokonkwo\tsmith\numuofia\n"),
        ("words.csv", "sep=;\n# names\nokonkwo;smith\numuofia;"),
    ],
)
def test_word_file_variants_give_the_same_model(names_model, output, tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    expected = ngramd.adapt(names_model, None, output, add_words=["okonkwo\tsmith", "umuofia"])
    actual = ngramd.adapt(names_model, None, output, add_words=tmp_path / name)
    assert actual.info.fingerprint == expected.info.fingerprint


def test_word_file_with_title_and_no_header_is_rejected(names_model, output, tmp_path):
    (path := tmp_path / "words.txt").write_text("Our names\n\nokonkwo\numuofia\n")
    with pytest.raises(ngramd.DataError, match="line 1: 'Our names' may be a title"):
        ngramd.adapt(names_model, None, output, add_words=path)


def test_template_in_another_case_is_found(base, output):
    adapted = ngramd.adapt(base, None, output, add_words={"Okonkwo": "W1"})
    assert adapted.probability("Okonkwo", context="w2") == adapted.probability("w1", context="w2")


def test_known_word_with_template_warns_and_keeps_its_contexts(names_model, output):
    with pytest.warns(ngramd.NgramdWarning, match="'jones', are already in the model"):
        adapted = ngramd.adapt(names_model, None, output, add_words={"jones": "smith"})
    assert adapted.info.ngrams == names_model.info.ngrams


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        (None, {}, "nothing to add"),
        (["one line"], {}, "too little text"),
        ([" "], {}, "no words"),
        (NAMES, {"weight": 1}, "weight must be a number"),
        (None, {"weight": 0.5, "add_words": ["a"]}, "weight applies to a corpus"),
        (None, {"add_words": [""]}, "has no words"),
        (
            None,
            {"add_words": ["a", "b\tzebra"]},
            "line 2: the model does not have the word 'zebra'",
        ),
        (None, {"add_words": ["a\tsmith", "a\tjohn"]}, "line 2: 'a' already shares"),
        (None, {"add_words": ["a\tjohn smith"]}, "got 1 and 2 words"),
        (None, {"add_words": ["a,smith"]}, "comma or semicolon is ambiguous"),
        (None, {"add_words": ["a\tsmith\t3"]}, "expected 1 or 2 columns"),
        (None, {"add_words": ["\tsmith"]}, "first column"),
        (None, {"add_words": ['"a', 'b"']}, "line 1 cannot be parsed"),
        (None, {"add_words": ["</s>"]}, "special token"),
        (None, {"add_words": ["a"], "tokenizer": "bytes"}, "needs a model of words"),
    ],
)
def test_adapt_with_invalid_input_names_the_cause(names_model, output, corpus, options, message):
    with pytest.raises(ngramd.NgramdError, match=message):
        ngramd.adapt(names_model, corpus, output, **options)
    assert not list(output.parent.iterdir())


def test_add_words_above_ngram_limit_is_rejected(names_model, output, monkeypatch):
    monkeypatch.setattr(added_words, "MIN_NGRAM_LIMIT", 0)
    with pytest.raises(ngramd.InputError, match="would add more than"):
        ngramd.adapt(names_model, None, output, add_words=dict.fromkeys("abcdef", "smith"))


def test_adapt_over_its_base_is_rejected(base):
    with pytest.raises(ngramd.InputError, match="is also an input"):
        ngramd.adapt(base, CORPUS, base.path)


@pytest.mark.parametrize("name", ["base", "corpus", "output", *AdaptOptions.__struct_fields__])
def test_adapt_with_wrongly_typed_argument_gives_result_or_ngramd_error(
    names_model, tmp_path, monkeypatch, name
):
    monkeypatch.chdir(tmp_path)
    arguments = {"base": names_model, "corpus": NAMES, "output": "m.ngram"}
    error_count = 0
    for value in INVALID_VALUES:
        try:
            ngramd.adapt(**arguments | {name: value})
        except ngramd.NgramdError:
            error_count += 1
    assert error_count >= len(INVALID_VALUES) // 2


@pytest.mark.parametrize(
    ("base_lines", "raw_line", "tokenized_lines"),
    [
        (NAMES, "we met at the market, (again).", ["we met at the market again"]),
        (NAMES, "smith\u2019s well-known. we met * so", ["smith's well known", "we met so"]),
        (NAMES, "[noise] we met!", ["[noise] we met"]),
        ([*NAMES, "so , we co-opt ."], "we e-mail, so == met.", ["we e-mail , so == met ."]),
        (["so, we met.", "smith said: so"], "the market, again.", ["the market, again."]),
    ],
)
def test_adapt_splits_punctuation_as_the_corpus_of_the_base_did(
    train, output, tmp_path, base_lines, raw_line, tokenized_lines
):
    base = train(base_lines, order=3)
    adapted = ngramd.adapt(base, [raw_line], output, weight=0.5)
    options = {"weight": 0.5, "tokenizer": "whitespace"}
    expected = ngramd.adapt(base, tokenized_lines, tmp_path / "expected.ngram", **options)
    assert set(" ".join(tokenized_lines).split()) <= set(expected.vocabulary())
    assert adapted.info.fingerprint == expected.info.fingerprint


@pytest.mark.parametrize(("line_count", "max_ratio"), [(4, 1.1), (1_000, 2)])
def test_default_weight_limits_the_loss_on_general_text(base, output, line_count, max_ratio):
    lines = [f"order {index % 7} item{index % 300} now {index % 11}" for index in range(line_count)]
    adapted = ngramd.adapt(base, lines, output)
    general = generate_zipf_lines(500, 200, seed=3)
    ratio = adapted.perplexity(general) / base.perplexity(general)
    assert 1 < ratio < max_ratio
    assert adapted.general_perplexity_ratio == approx(ratio, rel=0.1)
    assert adapted.perplexity(lines) < base.perplexity(lines) / 5


def test_unknown_word_keeps_most_of_its_probability_from_the_base(base, output):
    adapted = ngramd.adapt(base, [f"new{index}" for index in range(500)], output, weight=0.5)
    before, after = (model.probability("zebra", context="", bos=False) for model in (base, adapted))
    assert after == approx(0.5 * 0.9 * before, rel=0.05)


def test_adapt_reports_the_sample_perplexity_of_the_merged_model(base, output):
    lines = [" ".join(f"w{row} new{row}x{column}" for column in range(20)) for row in range(4)]
    adapted = ngramd.adapt(base, lines, output, weight=0.1)
    without_sample = ngramd.adapt(base, lines[:-1], output.with_stem("trial"), weight=0.1)
    expected = without_sample.perplexity(lines[-1])
    # A merged model only approximates its mixture. Equal shares of <unk> are off by a factor.
    assert adapted.heldout_perplexity.perplexity == approx(expected, rel=0.3)


def test_adapt_normalizes_raw_text_for_a_model_of_lowercase_letters(train, output):
    corpus = ["the quick brown fox jumps over the lazy dog", "it's a fox"]
    base = train(corpus, order=3, tokenizer="characters", smoothing="witten-bell")
    raw = ngramd.adapt(base, ["The café, however, shut. It\u2019s late!"], output, weight=0.5)
    clean_lines = ["the café however shut", "it's late"]
    clean = ngramd.adapt(base, clean_lines, output.with_stem("clean"), weight=0.5)
    assert raw.info.fingerprint == clean.info.fingerprint
