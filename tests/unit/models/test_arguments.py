"""Ids, offsets and states that are out of range."""

from pathlib import Path
from random import Random

import numpy as np
import pytest

import ngramd

FIXTURES = Path(__file__).parents[2] / "fixtures/format_v1"
KINDS = ["ngram-8-bit", "suffix-array", "neural"]


@pytest.fixture(scope="module", params=[*KINDS, "mixture"])
def model(request):
    if request.param == "mixture":
        return ngramd.mix(
            [ngramd.load(FIXTURES / f"{name}.ngram") for name in KINDS], [1, 1, 1]
        ).language_model
    return ngramd.load(FIXTURES / f"{request.param}.ngram").language_model


def test_id_out_of_range_is_refused(model):
    states, size = model.get_start_state(True)[None], len(model.vocabulary)
    model.score_sequences(states, np.array([size - 1], np.int32), np.arange(2))
    for word in (size, 2**31 - 1, -1, -(2**31)):
        for method in (model.score_sequences, model.advance_states):
            with pytest.raises(ngramd.InputError, match="ids must"):
                method(states, np.array([3, word], np.int32), np.array([0, 2]))


@pytest.mark.parametrize("offsets", [[], [0, 3], [-1, 2], [0, 1 << 40, 2]])
def test_offsets_out_of_range_are_refused(model, offsets):
    states, ids = model.get_start_state(True)[None], np.array([3, 4], np.int32)
    with pytest.raises(ngramd.InputError, match="offsets must"):
        model.score_sequences(states, ids, np.array(offsets, np.int64))


def test_wrong_number_of_states_is_refused(model):
    for state_count in (0, 2):
        states = np.tile(model.get_start_state(True), (state_count, 1))
        with pytest.raises(ngramd.InputError, match="states must"):
            model.score_sequences(states, np.array([3, 4, 5], np.int32), np.arange(4))


def test_state_out_of_range_is_refused(model):
    start, ids = model.get_start_state(True), np.array([3], np.int32)
    states = [start[:-1]]
    for column in range(len(start)):
        states += [np.where(np.arange(len(start)) == column, item, start) for item in (1 << 40, -3)]
    for state in states:
        with pytest.raises(ngramd.InputError, match="states must"):
            model.score_sequences(state[None], ids, np.arange(2))
        with pytest.raises(ngramd.InputError, match="states must"):
            model.compute_distribution(state)
        with pytest.raises(ngramd.InputError, match="states must"):
            model.predict_top_k(state, 3)
        with pytest.raises(ngramd.InputError, match="states must"):
            model.sample_token(state, Random(0))
