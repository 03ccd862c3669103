"""The behavior required of every kind of model: alone, in a mixture, and in a server."""

import itertools
import math
import pickle
from collections import Counter
from random import Random

import numpy as np
import pytest
from pytest import approx

import ngramd
from ngramd.models.loader import KINDS
from ngramd.vocabulary.vocabulary import BOS, EOS

OPTIONS = {
    "ngram": {"order": 3},
    "suffix-array": {},
    "neural": {"order": 3, "embedding_size": 16, "hidden_size": 32, "epochs": 40, "threads": 1},
}
CONTEXTS = ["", "the", "the ferry leaves the", "bread the dawn", "a zeppelin"]
SEEN, SHUFFLED = "the baker sells warm bread", "warm the sells bread baker"
ROUNDING = 1e-5  # a neural model computes in single precision


@pytest.fixture(scope="module")
def models(fixtures_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("kinds")
    corpus = fixtures_directory / "corpus/clean.txt"
    return {
        kind: ngramd.train(corpus, directory / f"{kind}.ngram", kind=kind, bits=32, **OPTIONS[kind])
        for kind in KINDS
    }


@pytest.fixture(params=KINDS)
def stored_model(request, models):
    return models[request.param]


@pytest.fixture(params=[*KINDS, "mixture"])
def model(request, models):
    return models.get(request.param) or ngramd.mix(list(models.values()), [1, 2, 3])


def list_predictable_tokens(model):
    return [token for token in model.vocabulary() if token != "<s>"]


def test_stored_model_reports_its_info_and_survives_pickling(stored_model):
    info = stored_model.info
    assert (info.kind, info.order) == (stored_model.name, OPTIONS[info.kind].get("order"))
    assert info.vocabulary_size == len(list_predictable_tokens(stored_model))
    assert pickle.loads(pickle.dumps(stored_model)).log_probability(
        SEEN
    ) == stored_model.log_probability(SEEN)


def test_load_with_flipped_bit_raises_checksum_error(stored_model, tmp_path):
    content = bytearray(stored_model.stored.file.path.read_bytes())
    content[-100] ^= 1
    (tmp_path / "corrupt.ngram").write_bytes(content)
    with pytest.raises(ngramd.ModelFormatError, match="checksum"):
        ngramd.load(tmp_path / "corrupt.ngram")


def test_training_sentence_scores_higher_than_its_shuffle(model):
    assert model.perplexity(SEEN) < model.perplexity(SHUFFLED) / 3
    assert model.rank([SHUFFLED, SEEN]).ranking[0].text == SEEN


@pytest.mark.parametrize("bos", [True, False])
def test_probabilities_after_any_context_are_positive_and_sum_to_one(model, bos):
    for context in CONTEXTS:
        log_probs = model.log_probabilities(
            list_predictable_tokens(model), context=context, bos=bos
        )
        assert np.isfinite(log_probs).all()
        assert np.exp(log_probs).sum() == approx(1, abs=ROUNDING)


def test_log_probability_split_at_any_word_or_sentence_sums_to_total(model):
    words = ["the", "ferry", "leaves", "a", "zeppelin", "at", "dawn"]
    expected_total = model.log_probability(" ".join(words))
    for split_index in range(len(words)):
        left, right = " ".join(words[:split_index]), " ".join(words[split_index:])
        parts = model.log_probability(left, eos=False)
        parts += model.log_probability(right, context=left, eos=True)
        assert parts == approx(expected_total, abs=ROUNDING)
    separate_scores = model.log_probabilities([SEEN, SHUFFLED, ""])
    assert model.log_probability(f"{SEEN}\n{SHUFFLED}") == approx(
        separate_scores[:2].sum(), abs=ROUNDING
    )
    assert separate_scores[2] == approx(math.log(model.next("").end_probability), abs=ROUNDING)


def test_language_model_methods_on_same_state_are_consistent(model):
    language_model, rng = model.language_model, Random(0)
    ids, offsets = np.array([3, 5, EOS, BOS, 3, 4, 3], np.int32), np.array([0, 5, 5, 7])
    scores = language_model.score_sequences(
        language_model.get_start_state(True)[None], ids, offsets
    )
    assert (scores.log_probs[3], scores.orders[3]) == (0, 0)
    assert (scores.end_states[1] == language_model.get_start_state(True)).all()
    assert (
        scores.end_states
        == language_model.advance_states(language_model.get_start_state(True)[None], ids, offsets)
    ).all()
    all_ids = np.arange(len(language_model.vocabulary), dtype=np.int32)
    for state in [*scores.end_states, language_model.get_start_state(False)]:
        log_probs = language_model.score_sequences(
            state[None], all_ids, np.arange(len(all_ids) + 1)
        ).log_probs
        log_probs[BOS] = -math.inf
        assert language_model.compute_distribution(state) == approx(log_probs, abs=ROUNDING)
        sample_counts = Counter(language_model.sample_token(state, rng) for _ in range(1_000))
        assert BOS not in sample_counts
        assert [sample_counts[token] / 1_000 for token in all_ids] == approx(
            np.exp(log_probs), abs=0.06
        )


def test_empty_input_returns_empty_result_or_zero(model):
    assert model.log_probabilities([]).tolist() == model.rank([]).ranking == []
    assert model.log_probability("", context="the") == model.log_probability("<s>", eos=False) == 0


@pytest.mark.parametrize("prefix", ["", "b"])
def test_next_matches_exhaustive_scoring(model, prefix):
    words = [word for word in list_predictable_tokens(model)[2:] if word.startswith(prefix)]
    for context in CONTEXTS:
        best = np.sort(model.log_probabilities(words, context=context))[::-1][:4]
        listed = model.next(context, top_k=4, prefix=prefix).next
        assert [entry.log_probability for entry in listed] == approx(best, abs=ROUNDING)
        for entry in listed:
            [token] = model.explain(entry.token, context=context).per_token
            assert token.order == entry.order
            assert token.log_probability == approx(entry.log_probability, abs=ROUNDING)


def test_decode_matches_ranking_of_every_path(model):
    slots = [["the", "a", ""], ["baker", "ferry leaves"], ["sells", "zeppelin"], ["bread", ""]]
    paths = [" ".join(filter(None, path)) for path in itertools.product(*slots)]
    decoded, ranked = model.decode(slots, top_k=5), model.rank(paths, top_k=5).ranking
    assert decoded.exact
    for field in ("total", "posterior"):
        expected = [getattr(candidate, field) for candidate in ranked]
        assert [getattr(path, field) for path in decoded.ranking] == approx(expected, abs=ROUNDING)


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0}, {"top_k": 3}, {"top_p": 0.8}])
def test_generate_with_seed_is_repeatable_and_reports_text_scores(model, sampling):
    output = model.generate("the", samples=5, seed=3, **sampling)
    assert output == model.generate("the", samples=5, seed=3, **sampling)
    for sample in output.samples:
        expected = model.log_probability(sample.text, context="the", eos=sample.finished)
        assert sample.log_probability == approx(expected, abs=10 * ROUNDING)


def test_mixture_of_all_kinds_equals_weighted_sum_and_fits_heldout_text(models):
    components = list(models.values())
    probs = [
        component.probability("ferry", context="a gull follows the") for component in components
    ]
    mixed = ngramd.mix(components, [0.2, 0.3, 0.5]).probability(
        "ferry", context="a gull follows the"
    )
    assert mixed == approx(np.dot(probs, [0.2, 0.3, 0.5]))
    heldout = ["the child buys bread at dawn", "a ferry returns to the shop", SHUFFLED]
    fitted = ngramd.mix(components, heldout=heldout).perplexity(heldout)
    assert fitted <= 1.001 * min(component.perplexity(heldout) for component in components)


@pytest.mark.parametrize("kind", KINDS)
def test_model_of_one_word_corpus_sums_to_one(train, kind):
    model = train(["word"], kind=kind, **OPTIONS[kind])
    assert np.exp(
        model.log_probabilities(list_predictable_tokens(model), context="")
    ).sum() == approx(1)


@pytest.mark.parametrize("kind", ["suffix-array", "neural"])
def test_arpa_export_of_non_ngram_kind_raises_input_error(models, kind, tmp_path):
    with pytest.raises(ngramd.InputError, match="stores no n-grams"):
        ngramd.convert(models[kind].stored.file.path, tmp_path / "model.arpa")


def test_server_with_all_kinds_matches_library_results(models, serve, redis_server):
    paths = [component.stored.file.path for component in models.values()]
    server = serve(*paths, redis_url=redis_server.url)
    assert [item["kind"] for item in server.request("GET", "/v1/models").json["models"]] == [*KINDS]
    weights = dict.fromkeys(sorted(models), 1.0)
    mixture = ngramd.mix([models[name] for name in weights])
    for name, local in [*models.items(), (weights, mixture)]:
        output = server.post("/v1/perplexity", model=name, texts=[SEEN, SHUFFLED]).json
        assert output["perplexity"] == approx(local.perplexity([SEEN, SHUFFLED]))
        output = server.post("/v1/decode", model=name, slots=[["the"], ["bread", "baker"]]).json
        expected = local.decode([["the"], ["bread", "baker"]]).ranking[0]
        assert output["ranking"][0]["total"] == approx(expected.total)
        output = server.post("/v1/generate", model=name, seed=1).json
        assert output["samples"][0]["text"] == local.generate(seed=1).samples[0].text
        response = server.post("/v1/count", model=name, texts=["the ferry leaves", "ferry the"])
        if name == "suffix-array":
            assert response.json["results"] == [{"count": 2}, {"count": 0}]
        else:
            assert response.status == 422 and "suffix-array" in response.json["detail"]

    for name in models:
        for path, fields in [("/v1/next", {}), ("/v1/rank", {"candidates": ["gull", "ferry"]})]:
            first, second = (server.post(path, model=name, context="a", **fields) for _ in range(2))
            is_uncached = (name, path) == ("ngram", "/v1/rank")
            cache_statuses = [response.headers["X-Cache"] for response in (first, second)]
            assert cache_statuses == (["bypass", "bypass"] if is_uncached else ["miss", "hit"])
            assert first.status == 200 and first.json == second.json
