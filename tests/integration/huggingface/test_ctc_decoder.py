"""The methods and options of pyctcdecode that create_ctc_decoder's result has."""

import numpy as np
import pytest

import ngramd

LABELS = ["<pad>", "|", "a", "b", "c"]
# "a", a separator, then "b" or slightly less probably "c".
LOG_PROBS = np.log(np.array([[0, 0, 1, 0, 0], [0, 1, 0, 0, 0], [0, 0, 0, 0.6, 0.4]]) + 1e-9)


@pytest.fixture
def create_decoder(train):
    from ngramd.transformers import create_ctc_decoder

    model = train(["a c", "a c", "b a"], order=2)
    return lambda labels=LABELS, **options: create_ctc_decoder(model, labels, **options)


def test_decode_beams_returns_tuples_of_pyctcdecode(create_decoder):
    decoder = create_decoder(alpha=2, beta=0.5, beam_prune_logp=-50, token_min_logp=-5)
    best, second, *_ = decoder.decode_beams(LOG_PROBS)
    total = np.log(0.4) + 2 * decoder.decoder.model.log_probability("a c") + 2 * 0.5
    assert best[:3] == ("a c", None, [("a", (0, 1)), ("c", (2, 3))])
    assert best[3:] == pytest.approx((np.log(0.4), total), abs=1e-4)
    assert second.text == "a b"


def test_options_of_one_call_replace_those_of_the_decoder(create_decoder):
    decoder = create_decoder(lm_weight=2)
    assert decoder.decode(LOG_PROBS, alpha=0) == "a b"
    assert decoder.decode(LOG_PROBS, hotwords=["b", " "]) == "a b"
    assert decoder.decode(LOG_PROBS, hotwords=["b"], hotword_weight=0.1) == "a c"
    assert decoder.decode_batch(None, [LOG_PROBS, LOG_PROBS[:1]], hotwords=None) == ["a c", "a"]
    assert decoder.decode(LOG_PROBS[:0]) == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1, "lm_weight": 1}, "Pass only one"),
        ({"hotwords": "ferry"}, "hotwords must be a list"),
        ({"beam_prune_logp": 10}, "beam_prune_logp must"),
        ({"unk_score_offset": -10}, "unk_score_offset"),
    ],
)
def test_invalid_option_raises_input_error(create_decoder, options, message):
    with pytest.raises(ngramd.InputError, match=message):
        create_decoder(**options)
