import math

import msgspec
import pytest

import ngramd
from tests import reference


def test_log_probability_applies_bos_eos_and_base(arpa_model):
    fragment = arpa_model.log_probability("the boat drifts slowly", bos=False, eos=False, base=10)
    assert fragment == pytest.approx(-1.3054, abs=1e-4)
    assert arpa_model.log_probability("the", base=2) == pytest.approx(
        math.log2(arpa_model.probability("the"))
    )
    with pytest.raises(ngramd.InputError, match="base"):
        arpa_model.log_probability("the", base=3)


def test_explain_with_a_context_scores_neither_the_context_nor_eos(arpa_model):
    result = arpa_model.explain("boat", context="heron\nthe", base=10)
    assert result.log_probability == pytest.approx(-0.221849)  # "<s> the boat"
    assert (result.tokens, result.context_oov) == (1, 0)
    assert arpa_model.explain("boat", context="the heron").context_oov == 1
    for finished in ("the boat\n", "the boat </s>"):
        after = arpa_model.log_probability("the", context=finished, bos=False, base=10)
        assert after == pytest.approx(-0.154902)  # "<s> the"


def test_explain_of_an_empty_text_scores_eos_only_without_a_context(arpa_model):
    assert arpa_model.explain("").tokens == 1
    after = arpa_model.explain("", context="the")
    assert (after.probability, after.tokens, after.status) == (1, 0, "ok")


def test_explain_applies_the_context_of_each_item(arpa_model):
    items = ["boat", {"text": "boat", "context": "the", "id": 7}, {"text": "boat", "context": ""}]
    results = arpa_model.explain(items).results
    assert [(r.tokens, r.id, r.context_oov) for r in results] == [
        (2, None, None),
        (1, 7, 0),
        (1, None, 0),
    ]
    assert results[1].probability == arpa_model.probability("boat", context="the")


def test_perplexity_pools_tokens_and_ignores_blank_texts(arpa_model):
    texts = ["the boat drifts slowly", " ", "the river drifts"]
    assert arpa_model.perplexity(texts[0]) == pytest.approx(1.4480, abs=1e-4)
    assert arpa_model.perplexity(iter(texts * 400)) == pytest.approx(2.1562, abs=1e-4)
    pooled = arpa_model.explain(texts, measure="perplexity")
    assert (pooled.tokens, [result.tokens for result in pooled.results]) == (9, [5, 0, 4])
    assert 2**pooled.cross_entropy_bits == pytest.approx(pooled.perplexity)
    assert (
        math.isnan(arpa_model.perplexity([]))
        and arpa_model.pooled_perplexity([""]).status == "undefined"
    )


def test_perplexity_without_oov_excludes_unknown_words(arpa_model):
    # P(the | <s>) = -0.154902, and after <unk>, P(</s>) = -0.698970.
    result = arpa_model.pooled_perplexity("the heron")
    assert result.perplexity_without_oov == pytest.approx(10 ** ((0.154902 + 0.698970) / 2))
    assert result.oov_rate == pytest.approx(1 / 3)
    assert arpa_model.pooled_perplexity("heron").perplexity_without_oov is None


def test_explain_status_distinguishes_underflow_from_zero(tmp_path):
    entries = {("tenth",): (-1, 0), ("never",): (-math.inf, 0), ("</s>",): (-1, 0)}
    arpa = reference.write_arpa(tmp_path / "m.arpa", 1, entries)
    model = ngramd.convert(arpa, tmp_path / "m.ngram")
    long, never = model.explain("tenth " * 399), model.explain("never")
    assert (long.probability, long.status) == (0, "underflow")
    assert long.log_probability == pytest.approx(-921.03, abs=0.005)
    assert (never.probability, never.log_probability, never.status) == (0, None, "zero")
    assert model.perplexity("tenth") == pytest.approx(10)
    assert (model.perplexity("never"), model.log_probability("never")) == (math.inf, -math.inf)


def test_per_token_truncates_a_long_unknown_word(arpa_model):
    [best] = arpa_model.rank(["the"], following="x" * 5000, details=True).ranking
    assert (len(best.per_token[1].token), best.per_token[1].end) == (100, 5000)


def test_text_statistics_equal_the_fields_of_each_perplexity(arpa_model):
    texts = ["the boat drifts slowly", " ", "the heron"]
    statistics = arpa_model.compute_text_statistics(iter(texts))
    results = arpa_model.explain(texts, measure="perplexity").results
    assert statistics.log_probs.tolist() == [result.log_probability or 0 for result in results]
    assert statistics.token_counts.tolist() == [5, 0, 3]
    assert statistics.oov_counts.tolist() == [0, 0, 1]


def test_results_count_skipped_punctuation_and_omit_a_count_of_zero(arpa_model):
    texts = ["the boat, drifts.", "the boat drifts"]
    for measure in "probability", "log_probability", "perplexity":
        results = arpa_model.explain(texts, measure=measure).results
        assert [result.skipped for result in results] == [2, 0]
        assert b"skipped" not in msgspec.json.encode(results[1])
    assert arpa_model.pooled_perplexity(texts * 2).skipped == 4
    assert {item.index: item.skipped for item in arpa_model.rank(texts).ranking} == {0: 2, 1: 0}
