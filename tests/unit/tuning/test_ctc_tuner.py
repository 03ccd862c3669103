import numpy as np
import pytest

import ngramd
from ngramd.tuning.ctc_tuner import _fit_weights
from ngramd.tuning.mert import Pool, minimize_errors
from tests.emissions import LABELS, make_emissions

WEIGHT_NAMES = ("lm_weight", "word_bonus", "oov_penalty")


def test_tune_ctc_reports_errors_that_its_weights_reproduce(arpa_model):
    emissions = [make_emissions("the boat {_t}{_h}{_e}"), make_emissions("the ri{bv}er bends")] * 2
    references = ["the boat", "the river bends"] * 2
    tuning = arpa_model.tune_ctc(emissions, references, LABELS)
    weights = {name: getattr(tuning, name) for name in WEIGHT_NAMES}
    results = [arpa_model.decode_ctc(log_probs, LABELS, **weights) for log_probs in emissions]
    assert [result.ranking[0].text for result in results] == references
    errors = tuning.errors
    assert (errors.words, errors.before, errors.after, errors.best) == (10, 2, 0, 0)


def test_tune_ctc_finds_weights_that_keep_unknown_word(arpa_model):
    log_probs = make_emissions("the {gb}oat drifts")
    assert arpa_model.decode_ctc(log_probs, LABELS).ranking[0].text == "the boat drifts"
    assert arpa_model.tune_ctc([log_probs], ["the goat drifts"], LABELS).errors.after == 0


def test_fit_weights_is_mean_over_subsamples_with_and_without_outlier():
    # Only list 0 depends on the weights: it has no error if word_bonus exceeds 10.
    features = np.zeros((80, 3))
    features[1, 1] = 1
    pool = Pool(np.tile([0.0, -10.0], 40), features, np.tile([1, 0], 40), np.arange(0, 81, 2))
    minimum = minimize_errors(pool, [np.array([0.5, 1.5, 0.0])])
    assert minimum[1] > 10
    lm_weight, word_bonus, oov_penalty = _fit_weights(pool)
    assert (lm_weight, oov_penalty) == (0.5, 0)
    assert 1.5 < word_bonus < minimum[1]


@pytest.mark.parametrize(
    ("emissions", "message"),
    [([], "non-empty list"), ([make_emissions("a")] * 2, "2 arrays"), ([[[0]]], r"emissions\[0\]")],
)
def test_tune_ctc_invalid_emissions_raise_input_error(arpa_model, emissions, message):
    with pytest.raises(ngramd.InputError, match=message):
        arpa_model.tune_ctc(emissions, ["a"], LABELS)
