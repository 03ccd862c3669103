import gc
import weakref

import pytest

import ngramd
from ngramd.schema.limits import Limits

PREFIX = "the boat drifts the boat drifts"
# Hypotheses that share words, and texts that the one compiled call cannot score by itself.
TEXTS = [f"{PREFIX} {word} {PREFIX}" for word in ("the", "zebra", "", "boat.", "\n")]
OTHER_TEXTS = [[], [""], ["CAFÉ"], ["the\0boat"], ["x\n" * 200]]


@pytest.mark.parametrize("other_texts", OTHER_TEXTS)
@pytest.mark.parametrize("measure", ["probability", "log_probability", "perplexity"])
@pytest.mark.parametrize(
    "options",
    [{}, {"context": "the"}, {"bos": False, "eos": False}, {"ignore_tokens": ["zebra"], "base": 2}],
)
def test_totals_equal_those_summed_by_token(arpa_model, other_texts, measure, options):
    texts = TEXTS + other_texts
    expected = arpa_model.explain(texts, measure=measure, details=True, **options)
    for result in expected.results:
        result.per_token = None
    assert arpa_model.explain(texts, measure=measure, details=False, **options) == expected


def test_token_limit_counts_the_context_once_per_text(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_tokens=6))
    assert len(model.log_probabilities(["boat drifts"] * 2, context="the")) == 2
    with pytest.raises(ngramd.LimitError, match="is 7, which exceeds max_tokens=6"):
        model.log_probabilities(["boat drifts", "boat drifts the"], context="the")


def test_token_counts_are_the_sums_over_the_items(arpa_model):
    ranked = arpa_model.rank(["the boat", "zebra", "x y z"], top_k=2)
    expected = sum(c.tokens for c in ranked.ranking), sum(c.oov for c in ranked.ranking)
    assert ranked.token_counts == expected
    assert arpa_model.explain(["the boat", "zebra"]).token_counts == (3 + 2, 1)


def test_used_model_is_freed_without_the_cycle_collector(arpa_model):
    model = ngramd.Model(arpa_model.stored)
    model.log_probability("the")
    model.rank(["the"])
    reference = weakref.ref(model._scorer.encoder)
    gc.disable()
    try:
        del model
        assert reference() is None
    finally:
        gc.enable()
