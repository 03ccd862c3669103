"""/v1/rank implemented with KenLM, for the one form of request that the benchmarks send."""

import os
from collections.abc import Callable
from math import exp, log
from operator import itemgetter
from pathlib import Path
from typing import Any

import orjson

from benchmarks.baselines.loading import load_kenlm

LN_10 = log(10)


def make_ranker(model_path: Path, words_path: Path) -> Callable[[bytes], bytes]:
    """Return a function from a request body to its response body."""
    score, get_total = load_kenlm(model_path).score, itemgetter("total")
    # A set finds unknown words faster than KenLM's `in` or `full_scores`.
    known = frozenset(words_path.read_text(encoding="utf-8").split("\n"))

    def rank_candidates(body: bytes) -> bytes:
        ranking: list[dict[str, Any]] = []
        for index, candidate in enumerate(orjson.loads(body)["candidates"]):
            text = candidate["text"]
            words = text.split()
            log_probability = score(text) * LN_10
            ranking.append(
                {
                    "index": index,
                    "text": text,
                    "total": candidate["score"] + log_probability,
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


def make_server_ranker() -> Callable[[bytes], bytes]:
    """Return the ranker of the files named by the variables BASELINE_MODEL and BASELINE_WORDS."""
    return make_ranker(Path(os.environ["BASELINE_MODEL"]), Path(os.environ["BASELINE_WORDS"]))
