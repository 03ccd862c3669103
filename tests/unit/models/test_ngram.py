import itertools
import math
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramd
from ngramd.models import stored_vocabulary
from ngramd.models.ngram import geometry
from tests import reference
from tests.reference import WORDS, arpa_models, corpora, generate_zipf_lines, join_sentences

LN_10 = math.log(10)


def import_entries(directory, order, entries, bits=32):
    path = reference.write_arpa(directory / "random.arpa", order, entries)
    return ngramd.convert(path, directory / "random.ngram", bits=bits)


@given(arpa_models(), corpora, st.booleans(), st.sampled_from([16, 32]))
def test_scores_of_random_model_match_reference_backoff(shared_directory, arpa, queries, bos, bits):
    order, entries = arpa
    model = import_entries(shared_directory, order, entries, bits)
    queries = [[*query[:2], "unseen", *query[2:]] for query in queries[:3]] + queries
    output = model.explain(join_sentences(queries), bos=bos, base=10, verbatim=True)
    for query, result in zip(queries, output.results, strict=True):
        tokens = ["<s>"] * bos + [w if w in WORDS else "<unk>" for w in query] + ["</s>"]
        expected = [
            reference.compute_backoff_score(
                entries, tuple(tokens[max(i - order + 1, 0) : i]), tokens[i]
            )
            for i in range(bos, len(tokens))
        ]
        assert [t.order for t in result.per_token] == [length for _, length in expected]
        assert [t.log_probability for t in result.per_token] == pytest.approx(
            [log10_prob for log10_prob, _ in expected], abs=1e-5
        )
        single_score = model.log_probability(" ".join(query), bos=bos, base=10, verbatim=True)
        assert single_score == result.log_probability


def assert_next_matches_exhaustive_scoring(model, context, k, prefix):
    all_probs = reference.compute_next_probabilities(model, context)
    words = [w for w in all_probs if w not in ("<unk>", "</s>") and w.startswith(prefix)]
    output = model.next(context, top_k=k, prefix=prefix, verbatim=True)
    assert [t.token for t in output.next] == sorted(words, key=lambda w: -all_probs[w])[:k]
    assert [t.probability for t in output.next] == pytest.approx(
        [all_probs[t.token] for t in output.next]
    )
    assert output.end_probability == pytest.approx(all_probs["</s>"])


@given(arpa_models(), st.lists(st.sampled_from(WORDS), max_size=4), st.integers(1, 9), st.data())
def test_next_on_random_model_matches_exhaustive_scoring(shared_directory, arpa, context, k, data):
    prefix = data.draw(st.sampled_from(["", "", "a", "é", "z"]))
    assert_next_matches_exhaustive_scoring(
        import_entries(shared_directory, *arpa), " ".join(context), k, prefix
    )


@pytest.mark.parametrize("bits", [4, 8, 32])
def test_next_with_long_successor_lists_matches_exhaustive_scoring(train, bits):
    model = train(generate_zipf_lines(20_000, 3000, seed=1), order=4, bits=bits)
    for context in ["", "w1", "w1 w1", "w2 w1 w3", "w900", "unseen", "unseen w1"]:
        for k, prefix in [(1, ""), (40, ""), (700, ""), (20, "w25")]:
            assert_next_matches_exhaustive_scoring(model, context, k, prefix)


@settings(max_examples=50)
@given(arpa_models(), st.sampled_from([4, 8, 16, 32]))
def test_arpa_export_and_import_preserve_entries_and_scores(shared_directory, arpa, bits):
    model = import_entries(shared_directory, *arpa, bits)
    exported = reference.read_arpa_entries(model, shared_directory)
    assert exported.keys() == arpa[1].keys()
    assert bits == 4 or exported == arpa[1]
    repeated = ngramd.convert(
        shared_directory / "entries.arpa", shared_directory / "again.ngram", bits=bits
    )
    assert reference.read_arpa_entries(repeated, shared_directory) == exported
    queries = [" ".join(ngram) for ngram in exported]
    assert repeated.log_probabilities(queries).tolist() == model.log_probabilities(queries).tolist()


def test_score_sequences_in_chunks_equals_one_call(train):
    corpus = generate_zipf_lines(300, 20, seed=2)
    model = train(corpus, order=6).language_model
    ids = np.random.default_rng(3).integers(3, len(model.vocabulary), 3000, np.int32)
    expected_total = model.score_sequences(
        model.get_start_state(True)[None], ids, np.array([0, len(ids)])
    )
    state, chunk_log_probs = model.get_start_state(True)[None], []
    for chunk in np.split(ids, [1, 1, 3, 512, 1025, 2999]):
        log_probs, _, state = model.score_sequences(state, chunk, np.array([0, len(chunk)]))
        chunk_log_probs += log_probs.tolist()
    assert chunk_log_probs == expected_total.log_probs.tolist()
    assert state.tolist() == expected_total.end_states.tolist()


def test_advance_states_with_equal_suffixes_returns_equal_states(arpa_model):
    model, words = arpa_model.language_model, list(arpa_model.vocabulary())
    texts = ["river the boat", "bends the boat", "the river bends"]
    ids = np.array([words.index(word) for text in texts for word in text.split()], np.int32)
    states = model.advance_states(
        model.get_start_state(True)[None], ids, np.array([0, 3, 6, 9])
    ).tolist()
    assert states[0] == states[1] != states[2]


def test_lookup_in_multi_block_table_finds_exactly_the_stored_ngrams(train, tmp_path):
    corpus = generate_zipf_lines(60_000, 50_000, seed=4)
    model = train(corpus, order=3, bits=8)
    assert model.language_model.ngram_tables.descriptors["block_count"][2] > 3
    stored_ngrams = reference.read_arpa_entries(model, tmp_path).keys() - {("<unk>",)}
    counted = reference.count_ngrams([line.split() for line in corpus], 3)
    assert stored_ngrams == counted.keys()
    queries = generate_zipf_lines(5000, 50_000, seed=5)
    for query, result in zip(queries, model.explain(queries).results, strict=True):
        tokens = ("<s>", *query.split(), "</s>")
        for end, token in enumerate(result.per_token, 2):
            actual = [n for n in (2, 3) if n <= end and tokens[end - n : end] in counted]
            assert token.order == max(actual, default=1)


def test_overloaded_table_grows_and_preserves_scores(train, monkeypatch):
    monkeypatch.setattr(geometry, "LOAD_FACTOR", 1.05)
    overloaded_model = train(generate_zipf_lines(2000, 500, seed=6), order=3)
    assert min(overloaded_model.language_model.header.growth[1:]) > 0
    monkeypatch.undo()
    queries = generate_zipf_lines(200, 500, seed=7)
    default_model = train(generate_zipf_lines(2000, 500, seed=6), order=3)
    assert (
        overloaded_model.log_probabilities(queries).tolist()
        == default_model.log_probabilities(queries).tolist()
    )


@pytest.mark.parametrize("bits", [4, 8, 16, 32])
@pytest.mark.parametrize("ngrams", [0, 1000, 10**9, 10**10])
def test_plan_table_for_twenty_million_words_fits_buckets_and_keys(bits, ngrams):
    bigrams = geometry.plan_table(
        geometry.plan_unigram_table(20_000_000), 10**9, bits, is_highest_order=False
    )
    planned = geometry.plan_table(bigrams, ngrams, bits, is_highest_order=False)
    buckets = planned.block_count * planned.buckets_per_block
    assert buckets * planned.bucket_size >= ngrams
    assert planned.key_bits <= 64 and buckets < 2**32
    assert buckets << planned.remainder_bits >= 1 << planned.key_bits
    assert planned.bucket_size * (planned.remainder_bits + 1 + 2 * bits) + 16 <= 512


def test_save_model_with_large_vocabulary_stores_hash_table(train, fixtures_directory, monkeypatch):
    small = train(fixtures_directory / "corpus/clean.txt")
    monkeypatch.setattr(stored_vocabulary, "MAX_VOCABULARY_HASHED_AT_LOAD", 10)
    large = train(fixtures_directory / "corpus/clean.txt")
    assert "word_slots" in large.stored.file and "word_slots" not in small.stored.file
    assert large.explain("the Ferry sinks").per_token == small.explain("the Ferry sinks").per_token


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_quantization_error_is_bounded_and_equals_reported_maximum(train, tmp_path, bits):
    corpus = generate_zipf_lines(30_000, 2000, seed=8)
    exact = reference.read_arpa_entries(train(corpus, order=3), tmp_path)
    model = train(corpus, order=3, bits=bits)
    rounded = reference.read_arpa_entries(model, tmp_path)
    errors = np.abs(np.array([exact[g] for g in exact]) - np.array([rounded[g] for g in exact]))
    assert errors.max() == pytest.approx(model.info.quantization_error.max, abs=4e-5)
    # Values span under 6 log10; the rarest lie at most 5 times further apart than even steps.
    assert errors.max() < 5 * 6 / 2**bits / 2
    assert all(exact[g] == rounded[g] for g in exact if len(g) == 1)


def test_codebook_with_outliers_keeps_error_small(tmp_path):
    words = [f"w{i}" for i in range(1000)]
    entries = {(word,): (-3, 0) for word in [*words, "<s>", "</s>", "<unk>"]}
    entries |= {("w0", word): (-1 - i / 500, 0) for i, word in enumerate(words)}
    entries |= {("w1", "w1"): (-99, 0), ("w1", "w2"): (-math.inf, 0), ("w1", "w3"): (0, 0)}
    model = import_entries(tmp_path, 2, entries, bits=8)
    assert model.info.quantization_error.max < 0.006  # 2 log10 over 250 codes, halved
    scores = model.log_probabilities(["w1", "w2", "w3"], context="w1", base=10)
    assert scores.tolist() == [pytest.approx(-99), -math.inf, 0]


@pytest.mark.parametrize(
    "options", [{"order": 1}, {"order": 4}, {"order": 3, "smoothing": "stupid-backoff"}]
)
def test_score_sequences_with_similar_sequences_equals_scoring_each_alone(train, options):
    model, rng = train(generate_zipf_lines(500, 6, seed=9), **options).language_model, Random(0)
    sequences = []
    for _ in range(40):  # n-best lists: edits of one sequence, which may contain `<s>`
        sequences.append(original := rng.choices(range(len(model.vocabulary)), k=rng.randrange(30)))
        for _ in range(15):
            start, replacement = rng.randint(0, len(original)), rng.choices([3, 4, 5], k=2)
            stop = rng.choice([start, start + 1, start + 2, len(original)])
            sequences.append(original[:start] + replacement[: rng.randrange(3)] + original[stop:])
    states = np.array([model.get_start_state(rng.random() < 0.9) for _ in sequences])
    ids, offsets = np.int32([*itertools.chain(*sequences)]), np.cumsum([0, *map(len, sequences)])
    expected = [
        model.score_sequences(state[None], np.int32(sequence), np.array([0, len(sequence)]))
        for state, sequence in zip(states, sequences, strict=True)
    ]
    actual = model.score_sequences(states, ids, offsets)
    for field, expected_fields in zip(actual, zip(*expected, strict=True), strict=True):
        np.testing.assert_array_equal(field, np.concatenate(expected_fields))
