import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramd
from ngramd.schema.limits import Limits
from tests.unit.decoding.test_lattices import lattices


def make_arc(source, target, text, probability, start=None, end=None):
    times = {"start_time": start, "end_time": end}
    return {"from": source, "to": target, "text": text, "score": math.log(probability), **times}


def list_words(path):
    return [(word.text, round(word.confidence, 9), word.start, word.end) for word in path.words]


def decode_words(model, arcs):
    lattice = {"start": 0, "end": 9, "arcs": arcs}
    return list_words(model.decode(lattice=lattice, lm_weight=0).ranking[0])


def test_confidence_sums_the_same_word_at_overlapping_times_only(arpa_model):
    arcs = [
        *(make_arc(0, 1, "the", 0.5, 0, 0.3), make_arc(1, 9, "boat", 1, 0.3, 1)),
        *(make_arc(0, 2, "the", 0.3, 0.1, 0.4), make_arc(2, 9, "river", 1, 0.4, 1)),
        *(make_arc(0, 3, "boat", 0.2, 0, 0.3), make_arc(3, 9, "the", 1, 0.3, 1)),
    ]
    assert decode_words(arpa_model, arcs) == [("the", 0.8, 0, 0.3), ("boat", 0.5, 0.3, 1)]


def test_confidence_counts_a_path_that_repeats_the_word_once(arpa_model):
    arcs = [make_arc(0, 9, "the", 0.5, 0, 1), make_arc(0, 9, "boat", 0.3, 0, 1)]
    arcs += [make_arc(0, 1, "the", 0.2, 0, 0.5), make_arc(1, 9, "the", 1, 0.5, 1)]
    assert decode_words(arpa_model, arcs) == [("the", 0.7, 0, 1)]


def test_words_of_one_arc_divide_its_time_by_length(arpa_model):
    arcs = [make_arc(0, 9, "a river", 0.75, 1, 1.8), make_arc(0, 9, "river", 0.25, 1, 1.8)]
    assert decode_words(arpa_model, arcs) == [("a", 0.75, 1, 1.2), ("river", 1, 1.2, 1.8)]


def test_word_without_a_duration_has_its_posterior(arpa_model):
    arcs = [make_arc(0, 9, "the", 0.75, 2, 2), make_arc(0, 9, "", 0.25)]
    assert decode_words(arpa_model, arcs) == [("the", 0.75, 2, 2)]


def test_words_of_parallel_paths_without_times_align_by_position(arpa_model):
    arcs = [make_arc(0, 9, "the boat drifts", 0.6), make_arc(0, 1, "a", 0.4)]
    arcs += [make_arc(1, 2, "boat", 1), make_arc(2, 3, "drifts", 1), make_arc(3, 9, "the", 1)]
    expected = [("the", 0.6, None, None), ("boat", 1, None, None), ("drifts", 1, None, None)]
    assert decode_words(arpa_model, arcs) == expected


@settings(max_examples=60)
@given(lattices(["the", "boat", ""]), st.data())
def test_confidence_is_the_largest_posterior_of_the_word_at_one_time(arpa_model, lattice, data):
    for arc in lattice["arcs"]:
        times = data.draw(st.sets(st.integers(0, 6), min_size=2, max_size=2))
        arc["start_time"], arc["end_time"] = sorted(times)
    result = arpa_model.decode(lattice=lattice, top_k=5)

    def sum_posteriors(text, time):
        pairs = zip(lattice["arcs"], result.arcs, strict=True)
        return sum(
            choice.posterior
            for arc, choice in pairs
            if arc["text"] == text and arc["start_time"] <= time < arc["end_time"]
        )

    for path in result.ranking:
        arcs = [lattice["arcs"][index] for index in path.choices]
        spans = [(arc["text"], arc["start_time"], arc["end_time"]) for arc in arcs if arc["text"]]
        assert [(word.text, word.start, word.end) for word in path.words] == spans
        assert [word.confidence for word in path.words] == pytest.approx(
            [min(1, max(sum_posteriors(text, t) for t in range(*span))) for text, *span in spans]
        )


def test_lists_of_a_batch_have_their_own_confidences_and_times(arpa_model):
    slots = [["the", "the", "a", ""], ["the", "a"]]
    lists = [{"slots": slots}, {"slots": slots, "slot_times": [[0, 0.5], [0.5, 0.75]]}]
    results = arpa_model.decode_batch(lists, lm_weight=0).results
    assert [list_words(result.ranking[0]) for result in results] == [
        [("the", 0.5, None, None), ("the", 0.5, None, None)],
        [("the", 0.5, 0, 0.5), ("the", 0.5, 0.5, 0.75)],
    ]


def test_word_across_arcs_has_their_span_and_lowest_confidence(load_model):
    slots = [["t"], ["h", "x"], ["e a"]]
    times = [[0, 1], [1, 2], [2, 4]]
    [path] = load_model("characters").decode(slots, slot_times=times, lm_weight=0).ranking
    assert list_words(path) == [("the", 0.5, 0, 3), ("a", 1, 3, 4)]


@pytest.mark.parametrize("times", [(2, 1), (1, None), (None, None)])
def test_arc_with_missing_or_reversed_times_raises_input_error(arpa_model, times):
    arcs = [make_arc(0, 9, "the", 1, 0, 1), make_arc(0, 9, "boat", 1, *times)]
    with pytest.raises(ngramd.InputError, match=r"lattice.arcs\[1\] needs a start_time"):
        decode_words(arpa_model, arcs)


@pytest.mark.parametrize("times", [[], [[1]], [[2, 1]], [[-1, 1]], [[0, math.nan]]])
def test_invalid_slot_times_raise_input_error(arpa_model, times):
    with pytest.raises(ngramd.InputError, match="slot_times"):
        arpa_model.decode([["the"]], slot_times=times)


def test_options_omit_the_posteriors_and_the_words(arpa_model):
    lists = [
        {"slots": [["the"]]},
        {"lattice": {"start": 0, "end": 9, "arcs": [make_arc(0, 9, "the", 1)]}},
    ]
    batch = arpa_model.decode_batch(lists, arc_posteriors=False, word_confidences=False)
    for result in batch.results:
        assert (result.slots, result.arcs) == ([], None)
        assert [(path.text, path.words) for path in result.ranking] == [("the", None)]


def test_words_count_towards_the_size_limit_of_paths(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_path_characters=100))
    with pytest.raises(ngramd.LimitError, match="set word_confidences to false"):
        model.decode([["the " * 9]])
    assert model.decode([["the " * 9]], word_confidences=False).ranking
