"""Predicting the most probable next tokens."""

import math

from ngramd.schema.requests import NextRequest
from ngramd.schema.results import NextToken, Prediction
from ngramd.scoring.log_base import finite_or_none, get_log_base_factor, to_probability
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.oov_fallback import generate_variants
from ngramd.tokenization.unicode import to_utf8


def predict_tokens(scorer: Scorer, request: NextRequest) -> Prediction:
    """Return the `request.top_k` most probable tokens after `request.context`."""
    model, tokenizer = scorer.model, scorer.tokenizer
    start, scale = (
        scorer.compute_context_state(request.context, request),
        get_log_base_factor(request.base),
    )
    prefix = _convert_prefix(scorer, request.prefix, request.verbatim) if request.prefix else ""
    top = model.predict_top_k(start.states[0], min(request.top_k, len(model.vocabulary)), prefix)

    def get_probability(log_prob: float) -> float | None:
        return finite_or_none(to_probability(log_prob)) if model.normalized else None

    columns = (
        model.vocabulary.get_words(top.ids.tolist()),
        top.log_probs.tolist(),
        top.orders.tolist(),
    )
    next_tokens = [
        NextToken(token, get_probability(log_prob), log_prob * scale, order)
        for token, log_prob, order in zip(*columns, strict=True)
    ]
    for next_token in () if tokenizer.has_word_units else next_tokens:
        next_token.text = tokenizer.join_tokens([next_token.token], bool(start.continues))
    return Prediction(
        next_tokens,
        get_probability(top.end_log_prob),
        "undefined" if math.isnan(top.end_log_prob) else "ok",
        start.oov[0],
    )


def _convert_prefix(scorer: Scorer, prefix: str, verbatim: bool) -> str:
    """Return `prefix` converted by `scorer.tokenizer`, or its first variant that starts a token.

    Variants are tried only if `verbatim` is false and the converted `prefix` starts no token.
    """
    to_utf8(prefix, "prefix")
    tokenizer, vocabulary = scorer.tokenizer, scorer.model.vocabulary
    max_marks = scorer.limits.max_combining_marks
    if tokenizer.needs_preprocessing:
        prefix = tokenizer.convert_prefix(prefix, vocabulary, None if verbatim else max_marks)
    if not prefix or verbatim or not tokenizer.has_oov_fallback:
        return prefix
    variants = dict.fromkeys(
        [prefix, *generate_variants(prefix, max_marks, vocabulary.has_dotless_i)]
    )
    return next((variant for variant in variants if vocabulary.match_prefix(variant).any()), prefix)
