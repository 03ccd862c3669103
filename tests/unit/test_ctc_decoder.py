import pickle

import numpy as np
import pytest

import ngramd
from ngramd.ranking import boosts
from tests.emissions import LABELS, make_emissions

UTTERANCES = [make_emissions(text) for text in ("the {gb}oat", "the river bends", "", "zqx")]
OPTIONS = {"lm_weight": 0.7, "top_k": 2, "boosts": {"zqx": 3}, "base": 10}


@pytest.fixture(scope="module")
def decoder(arpa_model):
    return ngramd.CtcDecoder(arpa_model, LABELS, **OPTIONS)


@pytest.fixture(scope="module")
def expected(arpa_model):
    return [arpa_model.decode_ctc(log_probs, LABELS, **OPTIONS) for log_probs in UTTERANCES]


def test_decode_equals_decode_ctc_also_after_pickling(decoder, expected):
    assert list(map(decoder.decode, UTTERANCES)) == expected
    assert list(map(pickle.loads(pickle.dumps(decoder)).decode, UTTERANCES)) == expected


def test_decode_does_not_depend_on_earlier_calls_or_open_streams(arpa_model):
    decoder = ngramd.CtcDecoder(arpa_model, LABELS, beam=5, context="the")
    long_log_probs = np.tile(UTTERANCES[0], (1000, 1))  # its traces outgrow their first array
    for log_probs in UTTERANCES[1], long_log_probs, *UTTERANCES:
        expected = arpa_model.decode_ctc(log_probs, LABELS, beam=5, context="the")
        assert decoder.decode(log_probs) == expected
        stream = decoder.create_stream()
        stream.feed(UTTERANCES[1])
        assert decoder.decode(log_probs) == expected
        assert stream.finish().ranking[0].text == "the river bends"


def test_decode_option_applies_to_one_call(decoder):
    assert decoder.decode(UTTERANCES[0], lm_weight=0).ranking[0].text == "the goat"
    assert decoder.decode(UTTERANCES[0]).ranking[0].text == "the boat"


@pytest.mark.parametrize("threads", [1, 3])
def test_decode_batch_of_list_or_padded_array_equals_decode(decoder, expected, threads):
    assert decoder.decode_batch(UTTERANCES * 5, threads=threads) == expected * 5
    padded = np.full((len(UTTERANCES), 20, len(LABELS)), np.nan)
    for row, log_probs in zip(padded, UTTERANCES, strict=True):
        row[: len(log_probs)] = log_probs
    lengths = np.array(list(map(len, UTTERANCES)))
    assert decoder.decode_batch(padded, lengths, threads=threads) == expected
    assert decoder.decode_batch([], threads=threads) == []


def test_decode_batch_drops_padding_without_lengths(decoder):
    padded = np.full((2, 8, len(LABELS)), -100.0)
    padded[0] = UTTERANCES[0]
    assert [result.ranking[0].text for result in decoder.decode_batch(padded)] == ["the boat", ""]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"logits": UTTERANCES[0]}, "For one utterance, call decode"),
        ({"logits": "frames.npy"}, "logits must be an array"),
        ({"logits": [UTTERANCES[0], UTTERANCES[0].T]}, r"logits\[1\]: .*Transpose"),
        ({"logits": [UTTERANCES[0], UTTERANCES[0] * np.nan]}, r"logits\[1\]: .*NaN"),
        ({"lengths": [1]}, "lengths has 1 items, but logits has 4"),
        ({"lengths": [16_000, 1, 0, 1]}, "not its input samples"),
        ({"lengths": [-1, 1, 0, 1]}, r"lengths\[0\] must be an integer"),
        ({"threads": 0}, "threads must be"),
        ({"partial": True}, "partial is not a known field"),
    ],
)
def test_decode_batch_invalid_argument_raises_input_error(decoder, arguments, message):
    with pytest.raises(ngramd.InputError, match=message):
        decoder.decode_batch(**{"logits": UTTERANCES} | arguments)


def test_constructor_rejects_path_as_model_and_invalid_boost(arpa_model):
    with pytest.raises(ngramd.InputError, match="model must be a result of"):
        ngramd.CtcDecoder("books.ngram", LABELS)
    with pytest.raises(ngramd.InputError, match="Each key of boosts"):
        ngramd.CtcDecoder(arpa_model, LABELS, boosts={"": 1})


def test_equal_boosts_are_prepared_once_and_changed_ones_again(arpa_model, monkeypatch):
    patterns = []
    build_automaton = boosts.build_automaton
    monkeypatch.setattr(
        boosts, "build_automaton", lambda *args: patterns.append(args) or build_automaton(*args)
    )
    values = {"goat": 0.125}

    def decode_text():
        return arpa_model.decode_ctc(UTTERANCES[0], LABELS, boosts=values).ranking[0].text

    assert [decode_text(), decode_text()] == ["the boat"] * 2
    assert len(patterns) == 2  # for the search, and for ranking
    values["goat"] = 30
    assert (decode_text(), len(patterns)) == ("the goat", 4)
