"""/v1/rank implemented with KenLM, for the forms of request that the benchmarks send."""

from collections.abc import Callable
from math import exp, log
from operator import itemgetter
from pathlib import Path
from typing import Any

import orjson

from benchmarks.baselines.loading import load_kenlm

LN_10 = log(10)
LM_WEIGHT = 0.5  # the default of /v1/rank for a list with scores


def read_vocabulary(path: Path) -> frozenset[str]:
    """Return the words in `path`. A set finds unknown ones faster than KenLM's `in` does."""
    return frozenset(path.read_text(encoding="utf-8").split("\n"))


def make_ranker(model_path: Path, words_path: Path) -> Callable[[bytes], bytes]:
    """Return the `make_rank_handler` of the model and the vocabulary in these files."""
    return make_rank_handler(load_kenlm(model_path), read_vocabulary(words_path))


def make_rank_handler(model: Any, known: frozenset[str]) -> Callable[[bytes], bytes]:
    """Return a function from a request body to its response body. `known` has `model`'s words."""
    score, get_total = model.score, itemgetter("total")

    def rank_candidates(body: bytes) -> bytes:
        ranking: list[dict[str, Any]] = []
        candidates = orjson.loads(body)["candidates"]
        has_scores = not isinstance(candidates[0], str)
        for index, candidate in enumerate(candidates):
            text = candidate["text"] if has_scores else candidate
            words = text.split()
            log_probability = score(text) * LN_10
            total = (
                candidate["score"] + LM_WEIGHT * log_probability if has_scores else log_probability
            )
            ranking.append(
                {
                    "index": index,
                    "text": text,
                    "total": total,
                    "posterior": 0.0,
                    "log_probability": log_probability,
                    "tokens": len(words) + 1,
                    "oov": 0 if known.issuperset(words) else sum(w not in known for w in words),
                    "status": "ok",
                }
            )
        ranking.sort(key=get_total, reverse=True)
        best_total = ranking[0]["total"]
        weights = [exp(entry["total"] - best_total) for entry in ranking]
        weight_sum = sum(weights)
        for entry, weight in zip(ranking, weights, strict=True):
            entry["posterior"] = weight / weight_sum
        return orjson.dumps({"ranking": ranking, "model": "kenlm", "base": "e"})

    return rank_candidates
