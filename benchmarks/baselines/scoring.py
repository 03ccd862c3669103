"""/v1/probability, /v1/log-probability and /v1/perplexity implemented with KenLM."""

from collections.abc import Callable
from math import exp, log
from typing import Any

import orjson

LN_2, LN_10 = log(2), log(10)

Result = dict[str, Any]
Handler = Callable[[bytes], bytes]


def make_scoring_handlers(model: Any, known: frozenset[str]) -> dict[str, Handler]:
    """Return, by path, a function from a request body to its response body.

    `known` is the vocabulary of KenLM's `model`.
    """
    score = model.score

    def compute_log_probability(text: str) -> Result:
        words = text.split()
        return {
            "log_probability": score(text) * LN_10,
            "tokens": len(words) + 1,
            "oov": 0 if known.issuperset(words) else sum(w not in known for w in words),
            "status": "ok",
        }

    def compute_probability(text: str) -> Result:
        result = compute_log_probability(text)
        result["probability"] = exp(result["log_probability"])
        return result

    def sum_terms(text: str) -> tuple[float, float, int, int]:
        words = text.split()
        if known.issuperset(words):  # `score` is much faster than `full_scores`
            total = score(text) * LN_10
            return total, total, len(words) + 1, 0
        scores = list(model.full_scores(text))
        known_scores = [log10_prob for log10_prob, _, is_oov in scores if not is_oov]
        total = sum([log10_prob for log10_prob, _, _ in scores]) * LN_10
        return total, sum(known_scores) * LN_10, len(scores), len(scores) - len(known_scores)

    def handle_perplexity(body: bytes) -> bytes:
        request = orjson.loads(body)
        if "text" in request:
            return encode_result(build_perplexity(*sum_terms(request["text"])))
        terms = list(map(sum_terms, request["texts"]))
        pooled = build_perplexity(*map(sum, zip(*terms, strict=True)))
        pooled["results"] = [build_perplexity(*text_terms) for text_terms in terms]
        return encode_result(pooled)

    return {
        "/v1/probability": make_handler(compute_probability),
        "/v1/log-probability": make_handler(compute_log_probability),
        "/v1/perplexity": handle_perplexity,
    }


def make_handler(compute_result: Callable[[str], Result]) -> Handler:
    def handle_request(body: bytes) -> bytes:
        request = orjson.loads(body)
        if "text" in request:
            return encode_result(compute_result(request["text"]))
        return encode_result({"results": list(map(compute_result, request["texts"]))})

    return handle_request


def build_perplexity(total: float, known_total: float, token_count: int, oov_count: int) -> Result:
    entropy = -total / token_count
    return {
        "perplexity": exp(entropy),
        "perplexity_without_oov": exp(-known_total / (token_count - oov_count)),
        "cross_entropy_bits": entropy / LN_2,
        "log_probability": total,
        "tokens": token_count,
        "oov": oov_count,
        "oov_rate": oov_count / token_count,
        "status": "ok",
    }


def encode_result(result: Result) -> bytes:
    result["model"], result["base"] = "kenlm", "e"
    return orjson.dumps(result)
