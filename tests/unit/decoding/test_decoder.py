import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

import ngramd
from ngramd.schema.limits import Limits

words = st.sampled_from(["the", "ferry", "harbour", "at", "dawn", "leaves", "The", "zorp", "dusk."])
phrases = st.lists(words, max_size=3).map(" ".join)
scores = st.integers(-300, 100).map(lambda n: n / 97)
choices = st.fixed_dictionaries({"text": phrases, "score": scores})
slot_lists = st.lists(st.lists(choices, min_size=1, max_size=3), min_size=1, max_size=4)
options = st.fixed_dictionaries(
    {},
    optional={
        "context": phrases,
        "following": phrases,
        "bos": st.booleans(),
        "eos": st.booleans(),
        "verbatim": st.booleans(),
        "base": st.just(10),
        "lm_weight": st.sampled_from([0.0, 0.3, -1.0]),
        "word_bonus": scores,
        "oov_penalty": scores,
        "boosts": st.dictionaries(st.lists(words, min_size=1, max_size=3).map(" ".join), scores),
    },
)


def rank_all_paths(model, slots, **options):
    """Return every path of `slots` as a ranked candidate, keyed by its choices."""
    paths = list(itertools.product(*(range(len(slot)) for slot in slots)))
    path_choices = [[slot[i] for slot, i in zip(slots, path, strict=True)] for path in paths]
    candidates = [
        {
            "text": " ".join(choice["text"] for choice in path if choice["text"]),
            "score": sum(choice["score"] for choice in path),
        }
        for path in path_choices
    ]
    return {paths[item.index]: item for item in model.rank(candidates, **options).ranking}


def assert_equals_exhaustive_ranking(model, slots, options, top_k):
    expected = rank_all_paths(model, slots, **options)
    result = model.decode(slots, top_k=top_k, **options)
    assert result.exact
    expected_totals = [candidate.total for candidate in expected.values()][:top_k]
    assert [path.total for path in result.ranking] == pytest.approx(expected_totals)
    assert len({tuple(path.choices) for path in result.ranking}) == len(expected_totals)
    for path in result.ranking:
        candidate = expected[tuple(path.choices)]
        for field in ("text", "total", "posterior", "log_probability", "tokens", "oov", "status"):
            assert getattr(path, field) == pytest.approx(getattr(candidate, field)), field
        assert path.context_oov == candidate.context_oov
    for slot_index, slot in enumerate(result.slots):
        assert [choice.text for choice in slot] == [choice["text"] for choice in slots[slot_index]]
        for i, choice in enumerate(slot):
            posterior = sum(
                item.posterior for path, item in expected.items() if path[slot_index] == i
            )
            assert choice.posterior == pytest.approx(posterior, abs=1e-9)


@given(slot_lists, options, st.sampled_from([1, 4, 100]))
def test_decode_slots_equals_ranking_all_paths(trigram_model, slots, options, top_k):
    assert_equals_exhaustive_ranking(trigram_model, slots, options, top_k)


@given(slot_lists, options)
def test_mixture_decode_equals_ranking_all_paths(trigram_model, arpa_model, slots, options):
    assert_equals_exhaustive_ranking(
        ngramd.mix([trigram_model, arpa_model], [2, 1]), slots, options, 5
    )


def test_decode_tied_paths_keeps_request_order(arpa_model):
    result = arpa_model.decode([["the", "The"], ["boat", "Boat"]], top_k=3)
    assert [path.choices for path in result.ranking] == [[0, 0], [0, 1], [1, 0]]
    assert [path.posterior for path in result.ranking] == pytest.approx([1 / 4] * 3)


def test_decode_details_equal_rank_details(arpa_model):
    options = {"following": "drifts", "boosts": {"baot": 1}, "details": True}
    [path] = arpa_model.decode(
        [["The"], [{"text": "baot", "score": 0.5, "id": 7}]], **options
    ).ranking
    [candidate] = arpa_model.rank([{"text": "The baot", "score": 0.5}], **options).ranking
    assert astuple(path.terms) == pytest.approx(astuple(candidate.terms))
    assert path.per_token == candidate.per_token


def test_decode_phrase_boost_spans_slots(arpa_model):
    slots = [["the boat", "the"], ["", "boat"]]
    result = arpa_model.decode(slots, boosts={"the boat": 5}, top_k=4, details=True)
    boosts = {tuple(path.choices): path.terms.boost for path in result.ranking}
    assert boosts == {(0, 0): 5, (0, 1): 5, (1, 0): 0, (1, 1): 5}


@pytest.mark.parametrize(
    "texts",
    [
        ["<s>", "the", "boat", "</s>"],
        ["the", "<s> boat </s>", "drifts"],
        ["the boat\nthe", "river"],
    ],
)
def test_decode_path_with_sentence_boundaries_scores_as_its_text(arpa_model, texts):
    [path] = arpa_model.decode([[text] for text in texts]).ranking
    [candidate] = arpa_model.rank([path.text]).ranking
    assert (path.total, path.tokens, path.oov) == pytest.approx(
        (candidate.total, candidate.tokens, candidate.oov)
    )


@pytest.mark.parametrize("epsilon", ["<eps>", "!NULL", "*DELETE*"])
def test_decode_epsilon_token_is_empty_choice(arpa_model, epsilon):
    result = arpa_model.decode([["the"], ["river", epsilon], ["boat"]], top_k=2)
    assert result.ranking == arpa_model.decode([["the"], ["river", ""], ["boat"]], top_k=2).ranking
    assert (result.ranking[0].text, result.ranking[0].oov) == ("the boat", 0)
    assert result.slots[1][1].text == epsilon


def test_decode_epsilon_token_in_vocabulary_is_word(train):
    model = train(["a <eps> b"], order=2, smoothing="witten-bell")
    [path] = model.decode([["a"], ["<eps>", "!NULL"], ["b"]]).ranking
    assert (path.text, path.tokens) == ("a <eps> b", 4)


def test_decode_without_slots_returns_empty_sentence(arpa_model):
    result = arpa_model.decode([])
    [path] = result.ranking
    assert (path.text, path.choices, path.posterior, result.slots) == ("", [], 1, [])
    assert path.total == pytest.approx((-0.531479 - 0.698970) * math.log(10))


def test_decode_merges_equal_states_and_stays_exact_within_linear_steps(arpa_model):
    # Of 6^2000 paths, at most a dozen states survive a slot: the model has no more contexts.
    slot = ["the", "boat", "river", "drifts", "slowly", ""]
    bounded = ngramd.Model(
        arpa_model.stored, limits=Limits(max_decode_steps=2 * 2000 * 12 * len(slot))
    )
    result = bounded.decode([slot] * 2000)
    assert result.exact
    assert all(sum(c.posterior for c in slot) == pytest.approx(1) for slot in result.slots)


def test_decode_with_pruned_state_reports_inexact_and_beam(arpa_model):
    # "river" scores below "boat" until "bends" follows.
    slots = [["the"], ["boat", "river"], ["bends"]]
    narrow, wide = arpa_model.decode(slots, beam=1), arpa_model.decode(slots, beam=2)
    assert (narrow.ranking[0].text, narrow.exact, narrow.beam) == ("the boat bends", False, 1)
    assert (wide.ranking[0].text, wide.exact, wide.beam) == ("the river bends", True, None)
    bounded = ngramd.Model(arpa_model.stored, limits=Limits(max_decode_steps=5))
    assert bounded.decode(slots) == narrow


@pytest.mark.parametrize(
    "options",
    [
        {"slots": [["a"], []]},
        {"slots": ["a", "b"]},
        {"slots": "a"},
        {"slots": [[1]]},
        {"slots": [[{"text": "a", "score": math.inf}]]},
        {"beam": 0},
        {"top_k": 0},
        {"lm_weight": math.nan},
    ],
)
def test_decode_invalid_option_raises_input_error_with_field(arpa_model, options):
    with pytest.raises(ngramd.InputError) as caught:
        arpa_model.decode(**{"slots": [["a"]], **options})
    assert caught.value.field in options


list_options = st.fixed_dictionaries(
    {}, optional={"context": phrases, "top_k": st.integers(1, 3), "word_bonus": scores}
)


@given(st.lists(st.tuples(slot_lists, list_options), max_size=4), options)
def test_batch_results_equal_single_requests(trigram_model, lists, shared):
    list_fields = [
        overrides | {"id": i, "reference": "x"} for i, (_, overrides) in enumerate(lists)
    ]
    decoded = trigram_model.decode_batch(
        [
            overrides | {"slots": slots}
            for overrides, (slots, _) in zip(list_fields, lists, strict=True)
        ],
        **shared,
    )
    ranked = trigram_model.rank_batch(
        [
            overrides | {"candidates": slots[0][1:]}
            for overrides, (slots, _) in zip(list_fields, lists, strict=True)
        ],
        **shared,
    )
    assert [item.id for item in decoded.results + ranked.results] == [*range(len(lists))] * 2
    for (slots, overrides), decoding, ranking in zip(
        lists, decoded.results, ranked.results, strict=True
    ):
        single = trigram_model.decode(slots, **shared | overrides)
        assert (decoding.ranking, decoding.slots) == (single.ranking, single.slots)
        assert ranking.ranking == trigram_model.rank(slots[0][1:], **shared | overrides).ranking


@pytest.mark.parametrize(
    ("slots", "size"),
    [([["a", "b"]], 12 + 200), ([["a", ""], [""], [""]], 36 + 200), ([["a", "b" * 50]], 52 + 200)],
)
def test_decode_path_size_counts_path_overhead_and_min_arc_size(arpa_model, slots, size):
    def decode_within(limit):
        return ngramd.Model(arpa_model.stored, limits=Limits(max_path_characters=limit)).decode(
            slots, top_k=2
        )

    assert len(decode_within(size).ranking) == 2
    with pytest.raises(ngramd.LimitError, match="max_path_characters"):
        decode_within(size - 1)


def test_decode_batch_details_limit_applies_to_paths_of_all_lists(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_detail_tokens=100))
    item = {"slots": [["the", "a"]] * 3}  # 8 paths of 4 tokens
    assert len(model.decode_batch([item] * 3, top_k=8, details=True).results) == 3
    with pytest.raises(ngramd.LimitError, match="max_detail_tokens"):
        model.decode_batch([item] * 4, top_k=8, details=True)


def test_decode_batch_option_changes_count_towards_max_lists(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_lists=8))
    lists = [{"slots": [["the"]], "lm_weight": weight} for weight in (1, 2, 1, 2)]
    assert len(model.decode_batch(lists[::2] + lists[1::2] + lists[:1]).results) == 5
    with pytest.raises(ngramd.LimitError, match="option changes between lists is 12"):
        model.decode_batch(lists)
