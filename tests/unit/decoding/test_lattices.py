import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramd
from ngramd.common.cancellation import CancellationToken, OperationCancelledError
from ngramd.schema.limits import Limits
from tests.reference import compute_edit_distance

WORDS = ["the", "ferry", "harbour", "at dawn", "leaves the", "The", "zorp", "dusk.", "", "<eps>"]
scores = st.integers(-300, 100).map(lambda numerator: numerator / 97)
options = st.fixed_dictionaries(
    {},
    optional={
        "context": st.just("a gull"),
        "following": st.just("leaves"),
        "bos": st.booleans(),
        "eos": st.booleans(),
        "lm_weight": st.sampled_from([0.0, 0.3, -1.0]),
        "word_bonus": scores,
        "oov_penalty": scores,
    },
)


@st.composite
def lattices(draw, words=WORDS):
    """Arcs and node numbers are in any order, and some arcs lie on no path from start to end."""
    nodes = draw(st.lists(st.integers(-5, 10**12), min_size=4, max_size=7, unique=True))
    start, end = draw(st.integers(0, 1)), len(nodes) - draw(st.integers(1, 2))
    indices = st.integers(0, len(nodes) - 1)
    pairs = draw(st.lists(st.sets(indices, min_size=2, max_size=2).map(sorted), max_size=9))
    pairs += [(index, index + 1) for index in range(start, end)]
    texts = st.sampled_from(words)
    arcs = [
        {"from": nodes[source], "to": nodes[target], "text": draw(texts), "score": draw(scores)}
        for source, target in draw(st.permutations(pairs))
    ]
    return {"start": nodes[start], "end": nodes[end], "arcs": arcs}


def make_lattice(*arcs, start=0, end=2):
    return {
        "start": start,
        "end": end,
        "arcs": [dict(zip(("from", "to", "text"), arc, strict=True)) for arc in arcs],
    }


def list_paths(lattice, node):
    if node == lattice["end"]:
        return [()]
    arcs = [(index, arc) for index, arc in enumerate(lattice["arcs"]) if arc["from"] == node]
    return [(index, *rest) for index, arc in arcs for rest in list_paths(lattice, arc["to"])]


def list_candidates(lattice, separator=" "):
    """Return every path of `lattice` as a candidate, keyed by its arc indices."""
    candidates = {}
    for path in list_paths(lattice, lattice["start"]):
        arcs = [lattice["arcs"][index] for index in path]
        text = separator.join(arc["text"] for arc in arcs if arc["text"] not in ("", "<eps>"))
        candidates[path] = {"text": text, "score": sum(arc["score"] for arc in arcs)}
    return candidates


def assert_equals_exhaustive_ranking(model, lattice, options, top_k, separator=" "):
    candidates = list_candidates(lattice, separator)
    ranking = model.rank(list(candidates.values()), **options).ranking
    expected = {list(candidates)[candidate.index]: candidate for candidate in ranking}
    result = model.decode(lattice=lattice, top_k=top_k, **options)

    assert result.exact
    expected_totals = [candidate.total for candidate in ranking[:top_k]]
    assert [path.total for path in result.ranking] == pytest.approx(expected_totals, abs=1e-4)
    assert len({tuple(path.choices) for path in result.ranking}) == len(expected_totals)
    for path in result.ranking:
        for field in ("text", "total", "posterior", "log_probability", "tokens", "oov", "status"):
            expected_value = getattr(expected[tuple(path.choices)], field)
            assert getattr(path, field) == pytest.approx(expected_value, abs=1e-4), field
    expected_posteriors = [
        sum(candidate.posterior for path, candidate in expected.items() if index in path)
        for index in range(len(lattice["arcs"]))
    ]
    assert [arc.posterior for arc in result.arcs] == pytest.approx(expected_posteriors, abs=1e-4)


@pytest.mark.parametrize(
    "name", ["ngram-8-bit", "stupid-backoff", "mle", "suffix-array", "neural", "mixture"]
)
@settings(max_examples=40)
@given(lattices(), options, st.sampled_from([1, 4, 1000]))
def test_decode_lattice_equals_ranking_all_paths(load_model, name, lattice, options, top_k):
    assert_equals_exhaustive_ranking(load_model(name), lattice, options, top_k)


@pytest.mark.parametrize(
    ("name", "words", "separator"),
    [
        ("ngram-32-bit", ["<s>", "</s>", "the", "ferry", "<eps>"], " "),
        ("prose", ["The", "Ferry", "Dusk.", "<eps>"], " "),
        ("sentencepiece", ["the", "ferry", "zorp", ""], " "),
        ("huggingface", ["the", "ferry", "zorp", ""], " "),
        ("characters", ["th", "e f", "erry", ""], ""),
    ],
)
@settings(max_examples=25)
@given(st.data())
def test_decode_lattice_with_empty_arcs_at_the_edges_equals_ranking_all_paths(
    load_model, name, words, separator, data
):
    lattice = data.draw(lattices(words))
    assert_equals_exhaustive_ranking(load_model(name), lattice, {"word_bonus": 0.5}, 99, separator)


@pytest.mark.parametrize("name", ["characters", "bytes"])
@settings(max_examples=60)
@given(
    lattices(["the ", " the", " ", "", "ferry,", "it'", "s", "1,", "2", "(a"]),
    st.fixed_dictionaries(
        {},
        optional={
            "context": st.sampled_from(["a", "a "]),
            "following": st.just("s leave"),
            "eos": st.booleans(),
            "word_bonus": scores,
        },
    ),
)
def test_decode_spaces_and_words_across_arcs_equals_ranking_all_paths(
    load_model, name, lattice, options
):
    assert_equals_exhaustive_ranking(load_model(name), lattice, options, 99, "")


@pytest.mark.parametrize("name", ["characters", "bytes", "ngram-32-bit"])
@pytest.mark.parametrize("context", [None, "a ", "a"])
def test_decode_whole_words_equals_ranking_them_with_spaces(load_model, name, context):
    model, options = load_model(name), {"context": context, "boosts": {"the ferry": 2}}
    lists = [{"slots": [["the", ""], ["ferry"], [""]], "whole_words": True}]
    [result] = model.decode_batch(lists, top_k=2, word_bonus=1, **options).results
    expected = model.rank(["the ferry", "ferry"], word_bonus=1, **options).ranking
    assert {path.text: path.total for path in result.ranking} == pytest.approx(
        {candidate.text: candidate.total for candidate in expected}, abs=1e-4
    )


@pytest.mark.parametrize("name", ["punctuation", "bytes", "sentencepiece"])
def test_decode_gives_no_word_bonus_to_an_arc_of_punctuation(load_model, name):
    [path] = load_model(name).decode([["the ferry"], ["."]], details=True).ranking
    assert path.terms.words == 2


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("ngram-32-bit", ["The", "Ferry.", ",", ".", "?”", "—", ""]),
        ("punctuation", ["The", "Ferry.", ",", ".", "—", ""]),
        ("prose", ["The", ",", ".", "—", ""]),
        ("characters", [" The", " a", ",", "—", ""]),
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {"word_bonus": 1, "boosts": {"the ferry": 1}},
        {"context": "a gull", "following": "leaves"},
        {"bos": False, "eos": False},
    ],
)
def test_decode_arcs_of_punctuation_equal_ranking_the_whole_text(
    load_model, name, choices, options
):
    model = load_model(name)
    paths = model.decode([choices] * 3, top_k=999, **options).ranking
    assert len({tuple(path.choices) for path in paths}) == len(paths) == len(choices) ** 3
    for expected in model.rank([path.text for path in paths], **options).ranking:
        path = paths[expected.index]
        assert path.oov == expected.oov, path.text
        # Of a path of several arcs that are all punctuation, only the last is the unknown word.
        if any(map(str.isalpha, path.text)) or path.text in choices:
            assert path.tokens == expected.tokens, path.text
            assert path.total == pytest.approx(expected.total, abs=1e-4), path.text


def test_decode_scores_an_arc_of_a_symbol_as_an_unknown_word(load_model):
    [path] = load_model("ngram-32-bit").decode([["the"], ["*"], ["ferry"]]).ranking
    assert (path.oov, path.skipped) == (1, 0)


def test_decode_counts_skipped_arcs_and_keeps_them_in_the_text(load_model):
    model = load_model("ngram-32-bit")
    [path] = model.decode([["."], ["the"], [","], ["ferry"], ["!"], ["."], ["leaves"]]).ranking
    [expected] = model.rank([". the , ferry ! . leaves"]).ranking
    assert (path.text, path.skipped, path.oov) == (expected.text, 4, 0)
    assert (path.total, path.posterior) == pytest.approx((expected.total, 1))


def test_decode_takes_a_blank_arc_for_an_empty_one(load_model):
    model = load_model("ngram-32-bit")
    [path] = model.decode([["at dusk."], [" "]]).ranking
    assert path.total == pytest.approx(model.rank(["at dusk."]).ranking[0].total)


def test_best_word_errors_of_character_slots_do_not_exceed_those_of_the_output(load_model):
    model, lists = load_model("characters"), [{"reference": "the", "slots": [["t"], ["h"], ["e"]]}]
    assert model.count_word_errors(lists, model.decode_batch(lists).results).best == 0


@settings(max_examples=40)
@given(lattices(["the", "boat", "zorp acme", "<eps>"]), st.lists(st.sampled_from(["the", "zorp"])))
def test_word_errors_of_lattice_match_enumerated_paths(arpa_model, lattice, reference):
    lists = [{"reference": " ".join(reference), "lattice": lattice}]
    errors = arpa_model.count_word_errors(lists, arpa_model.decode_batch(lists).results)
    candidates = list_candidates(lattice).values()
    counts = [
        compute_edit_distance(candidate["text"].split(), reference) for candidate in candidates
    ]
    top_score = max(candidate["score"] for candidate in candidates)
    assert errors.best == min(counts)
    assert errors.before in [
        count
        for count, candidate in zip(counts, candidates, strict=True)
        if candidate["score"] == pytest.approx(top_score)
    ]


def test_decode_batch_of_slots_and_lattices_equals_single_requests(arpa_model):
    lattice = make_lattice((0, 1, "the"), (1, 2, "boat"), (0, 2, "river"))
    lists = [
        {"lattice": lattice},
        {"slots": [["the", "a"]]},
        {"lattice": lattice, "context": "the"},
    ]
    results = arpa_model.decode_batch(lists, top_k=2).results
    for item, result in zip(lists, results, strict=True):
        expected = arpa_model.decode(**item, top_k=2)
        assert (result.ranking, result.slots) == (expected.ranking, expected.slots)
        assert result.arcs == expected.arcs


def test_decode_lattice_whose_start_is_its_end_returns_the_empty_path(arpa_model):
    result = arpa_model.decode(lattice=make_lattice((0, 1, "the"), end=0))
    assert result.ranking == arpa_model.decode([]).ranking
    assert [arc.posterior for arc in result.arcs] == [0]


@pytest.mark.parametrize(
    ("arcs", "message"),
    [
        ([(0, 1, "a"), (1, 7, "a"), (7, 1, "a"), (1, 2, "a")], "cycle (1 -> 7 -> 1|7 -> 1 -> 7)"),
        ([(0, 2, "a"), (2, 2, "a")], "cycle 2 -> 2"),
        ([(0, 1, "a"), (2, 1, "a")], "no path from start=0 to end=2"),
        ([], "no path from start=0 to end=2"),
    ],
)
def test_decode_invalid_lattice_raises_input_error_with_nodes(arpa_model, arcs, message):
    with pytest.raises(ngramd.InputError, match=message) as caught:
        arpa_model.decode(lattice=make_lattice(*arcs))
    assert caught.value.field == "lattice"
    with pytest.raises(ngramd.InputError, match=r"lists\[1\]\.lattice"):
        arpa_model.decode_batch([{"slots": [], "top_k": 2}, {"lattice": make_lattice(*arcs)}])


def test_decode_arc_without_source_names_the_missing_field(arpa_model):
    with pytest.raises(ngramd.InputError, match=r"lattice\.arcs\[0\]\.from is required"):
        arpa_model.decode(lattice={"start": 0, "end": 1, "arcs": [{"to": 1, "text": "a"}]})


@pytest.mark.parametrize("options", [{}, {"slots": [], "lattice": make_lattice(end=0)}])
def test_decode_without_exactly_one_input_raises_input_error(arpa_model, options):
    with pytest.raises(ngramd.InputError, match="Exactly one of slots and lattice"):
        arpa_model.decode(**options)


def test_decode_large_lattice_narrows_beam_to_step_limit(arpa_model):
    words = ["the", "boat", "river", "drifts"]
    arcs = [(node, node + 1 + i % 2, word) for node in range(999) for i, word in enumerate(words)]
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_decode_steps=2 * len(arcs)))
    result = model.decode(lattice=make_lattice(*arcs, end=999))
    assert (result.exact, result.beam) == (False, 2)
    assert sum(arc.posterior for arc in result.arcs[:4]) == pytest.approx(1)
    assert math.isfinite(result.ranking[0].total)


@pytest.mark.parametrize("name", ["ngram-8-bit", "mixture"])
def test_search_under_cancelled_token_raises_cancellation_error(load_model, name, monkeypatch):
    # Otherwise the check before the search would raise it.
    monkeypatch.setattr("ngramd.ranking.batching.check_cancellation", lambda: None)
    token = CancellationToken()
    token.cancel()
    with pytest.raises(OperationCancelledError) as caught:
        token.run(load_model(name).decode, [["the", "ferry", "harbour", "at", "a"] * 50] * 300)
    assert caught.traceback[-2].name == "handle_callback"
