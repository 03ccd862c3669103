"""A merged model lists the mixture's probabilities, and each of its contexts sums to 1."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import ngramd
from ngramd.execution import job
from ngramd.training.tables import export
from tests.reference import (
    WORDS,
    arpa_models,
    corpora,
    generate_zipf_lines,
    join_sentences,
    read_arpa_entries,
    sum_next_probabilities,
    write_arpa,
)


def compute_log10_prob(model, ngram):
    bos = ngram[0] == "<s>"
    options = {"context": " ".join(ngram[bos:-1]), "bos": bos, "verbatim": True, "base": 10}
    return model.log_probability(ngram[-1], **options)


def assert_contexts_sum_to_one(model, contexts, tolerance=1e-5):
    for context in contexts:
        bos = context[:1] == ("<s>",)
        assert sum_next_probabilities(model, " ".join(context[bos:]), bos) == approx(
            1, abs=tolerance
        ), context


@pytest.fixture
def report_models(fixtures_directory, tmp_path):
    directory = fixtures_directory / "reports/mixture-as-model"
    return [
        ngramd.convert(directory / f"{name}.arpa", tmp_path / f"{name}.ngram", bits=32)
        for name in ("one", "two")
    ]


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(corpora, st.integers(1, 4), st.sampled_from([None, 3]), st.integers(1, 9)),
        min_size=1,
        max_size=3,
    )
)
def test_merged_model_matches_mixture_and_sums_to_one(shared_directory, components):
    models = [
        ngramd.train(
            join_sentences(corpus),
            shared_directory / f"{index}.ngram",
            order=order,
            max_vocabulary=size,
        )
        for index, (corpus, order, size, _) in enumerate(components)
    ]
    mixture = ngramd.mix(models, [weight for *_, weight in components])
    merged = ngramd.convert(mixture, shared_directory / "merged.ngram", bits=32)
    entries = read_arpa_entries(merged, shared_directory)
    assert entries.keys() == set().union(*(read_arpa_entries(m, shared_directory) for m in models))
    assert len(entries) == sum(merged.info.ngrams)
    for ngram in entries.keys() - {("<s>",)}:
        assert entries[ngram][0] == approx(compute_log10_prob(mixture, ngram), abs=1e-5), ngram
    assert_contexts_sum_to_one(merged, [(), *(g for g in entries if g[-1] != "</s>")][::3])


@settings(max_examples=15)
@given(arpa_models(), corpora)
def test_merge_of_unnormalized_arpa_normalizes_listed_contexts(shared_directory, arpa, corpus):
    source = write_arpa(shared_directory / "ragged.arpa", *arpa)
    imported = ngramd.convert(source, shared_directory / "ragged.ngram", bits=32)
    trained = ngramd.train(join_sentences(corpus), shared_directory / "trained.ngram", order=3)
    merged = ngramd.convert(ngramd.mix([imported, trained]), shared_directory / "merged.ngram")
    entries = read_arpa_entries(merged, shared_directory)
    assert entries.keys() >= arpa[1].keys()
    assert_contexts_sum_to_one(merged, sorted({g[:-1] for g in entries if len(g) > 1})[::3], 1e-4)


def test_merge_of_one_model_reproduces_it(train, tmp_path):
    model, text = train(generate_zipf_lines(500, 80, seed=0)), generate_zipf_lines(100, 90, seed=1)
    merged = ngramd.convert(ngramd.mix([model]), tmp_path / "merged.ngram", bits=32)
    assert merged.info.ngrams == model.info.ngrams
    assert merged.log_probabilities(text) == approx(model.log_probabilities(text), abs=1e-3)


def test_merge_of_coarsely_quantized_models_sums_to_one(train, tmp_path):
    corpus = [*generate_zipf_lines(300, 12, seed=0), *["w1 w2 w3"] * 500, *["w1 w2 w4"] * 500]
    mixture = ngramd.mix([train(corpus, order=3, bits=4), train(corpus[::2], order=2, bits=4)])
    merged = ngramd.convert(mixture, tmp_path / "merged.ngram", bits=32)
    contexts = {ngram[:-1] for ngram in read_arpa_entries(merged, tmp_path)}
    assert sum_next_probabilities(mixture, "w1 w2") != approx(1, abs=0.01)
    assert_contexts_sum_to_one(merged, contexts, 1e-4)


def test_context_with_no_mass_left_is_scaled_to_sum_to_one(tmp_path):
    # After "a", 0.8 + 0.4 is listed. Its backoff of 0.5 gives the other words 0.5 * 0.4 = 0.2.
    unigrams = {(word,): (math.log10(0.2), 0) for word in ("<unk>", "</s>", "b")}
    unigrams |= {("a",): (math.log10(0.4), math.log10(0.5)), ("<s>",): (-99, 0)}
    bigrams = {("a", "a"): (math.log10(0.8), 0), ("a", "b"): (math.log10(0.4), 0)}
    source = write_arpa(tmp_path / "source.arpa", 2, unigrams | bigrams)
    mixture = ngramd.mix([ngramd.convert(source, tmp_path / "source.ngram")])
    merged = ngramd.convert(mixture, tmp_path / "merged.ngram")
    probs = [merged.probability(word, context="a") for word in ("a", "b", "</s>")]
    assert probs == approx([0.8 * 0.8 / 1.2, 0.4 * 0.8 / 1.2, 0.1])


def test_merged_bytes_do_not_depend_on_threads_or_memory(train, tmp_path, monkeypatch):
    mixture = ngramd.mix(
        [train(generate_zipf_lines(800, size, seed=size)) for size in (50, 300)], [1, 3]
    )
    monkeypatch.setattr(export, "SLOTS_PER_RANGE", 500)
    expected = ngramd.convert(mixture, tmp_path / "merged.ngram", threads=1).info.fingerprint
    monkeypatch.setattr(job, "MAX_TASK_ROWS", 100)
    merged = ngramd.convert(mixture, tmp_path / "merged.ngram", threads=3, memory="1G")
    assert merged.info.fingerprint == expected


@pytest.mark.parametrize("module_name", ["ngramd.kenlm", "kenlm"])
def test_merged_arpa_loads_in_kenlm_with_mixture_probability(report_models, tmp_path, module_name):
    kenlm = pytest.importorskip(module_name)  # KenLM needs a compiler, so only `bench` installs it
    ngramd.convert(ngramd.mix(report_models, [0.5, 0.5]), tmp_path / "both.arpa")
    [(log10_prob, _, _)] = kenlm.Model(str(tmp_path / "both.arpa")).full_scores("the", eos=False)
    assert 10**log10_prob == approx((0.6045 + 0.4310) / 2, abs=1e-4)


def test_nested_mixture_multiplies_weights(report_models):
    one, _ = report_models
    nested = ngramd.mix([ngramd.mix(report_models), one], [0.5, 0.5])
    assert nested.weights == {"one": 0.75, "two": 0.25}
    assert nested.probability("the", context="") == approx(0.5612, abs=1e-4)


def test_fitting_nested_mixture_keeps_inner_weight_ratio(train):
    first, second, third = (
        train(generate_zipf_lines(200, size, seed=size)) for size in (10, 30, 300)
    )
    heldout = generate_zipf_lines(50, 20, seed=1) + generate_zipf_lines(50, 300, seed=2)
    weights = ngramd.mix([ngramd.mix([first, second], [1, 3]), third], heldout=heldout).weights
    assert weights[second.name] == approx(3 * weights[first.name])
    assert 0.05 < weights[third.name] < 0.95


def test_whitespace_and_words_models_mix_with_the_words_tokenizer(train, tmp_path):
    corpus = join_sentences([WORDS[:4], WORDS[3::-1]])
    tokenized, raw = train(corpus), train(["A b, c d."], tokenizer="words", case="lower")
    mixture = ngramd.mix([tokenized, raw])
    expected = (tokenized.probability("b", context="a") + raw.probability("b", context="a")) / 2
    for model in (mixture, ngramd.convert(mixture, tmp_path / "merged.ngram")):
        assert model.probability("B!", context="A") == approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": "words", "case": "upper"}, "never produces"),
        ({"tokenizer": "characters"}, "different tokenizers"),
    ],
)
def test_mixing_disagreeing_tokenizers_is_rejected(train, options, message):
    with pytest.raises(ngramd.InputError, match=message):
        ngramd.mix([train(["a b c"]), train(["a b c"], **options)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "suffix-array"}, "no list of n-grams"),
        ({"smoothing": "add-k"}, "not a normalized"),
    ],
)
def test_merging_model_without_backoffs_is_rejected(train, tmp_path, options, message):
    mixture = ngramd.mix([train(["a b c"]), train(["a b d"], **options)])
    with pytest.raises(ngramd.InputError, match=message):
        ngramd.convert(mixture, tmp_path / "merged.ngram")


def test_merging_over_a_component_is_rejected(report_models):
    with pytest.raises(ngramd.InputError, match="is also an input"):
        ngramd.convert(ngramd.mix(report_models), report_models[1].path)
