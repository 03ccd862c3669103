"""The probability, log probability and perplexity operations."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.schema.requests import ScoringOptions, TextRequest
from ngramd.schema.results import (
    LogProbabilities,
    LogProbability,
    Measure,
    ModelName,
    Perplexity,
    Probabilities,
    Probability,
    Score,
)
from ngramd.scoring.log_base import finite_or_none, get_log_base_factor, get_status, to_probability
from ngramd.scoring.scorer import Item, ScoredBatch, Scorer, are_all_strings, check_model_normalized
from ngramd.scoring.token_details import build_token_details
from ngramd.scoring.totals import sum_segments
from ngramd.tokenization.boundaries import OOV, SKIPPED, TOKENS, WORDS
from ngramd.vocabulary.vocabulary import UNK

MeasureResult: TypeAlias = (
    Probability | Probabilities | LogProbability | LogProbabilities | Perplexity
)


class TextStatistics(NamedTuple):
    """The terms of each text's perplexity, as arrays. A text without words has zero tokens."""

    log_probs: Float64Array  # natural logs
    known_log_probs: Float64Array  # without the unknown words
    token_counts: Float64Array
    word_counts: Float64Array
    oov_counts: Float64Array
    skipped_counts: Float64Array


STATISTIC_COUNT = len(TextStatistics._fields)


def compute_probability(scorer: Scorer, request: TextRequest) -> Probability | Probabilities:
    """Return the probability of `request.text`, or of each of `request.texts`."""
    check_model_normalized(scorer.model, "probability")
    scored, scale = _score_request(scorer, request), get_log_base_factor(request.base)
    results = [_build_probability(*row, scale) for row in _get_totals_and_counts(scored)]
    _add_optional_fields(results, scorer, scored, request)
    return Probabilities(results) if request.text is None else results[0]


def compute_log_probability(
    scorer: Scorer, request: TextRequest
) -> LogProbability | LogProbabilities:
    """Return the log probability of `request.text`, or of each of `request.texts`."""
    scored, scale = _score_request(scorer, request), get_log_base_factor(request.base)
    results = [
        LogProbability(finite_or_none(total * scale), token_count, oov_count, get_status(total))
        for total, token_count, oov_count in _get_totals_and_counts(scored)
    ]
    _add_optional_fields(results, scorer, scored, request)
    return LogProbabilities(results) if request.text is None else results[0]


def compute_perplexity(scorer: Scorer, request: TextRequest) -> Perplexity:
    """Return the perplexity of `request.text`, or that of `request.texts`: pooled and per text."""
    check_model_normalized(scorer.model, "perplexity")
    scored, scale = _score_request(scorer, request), get_log_base_factor(request.base)
    statistics = _compute_statistics(scored)
    results = [_build_perplexity(*row, scale=scale) for row in statistics.tolist()]
    _add_optional_fields(results, scorer, scored, request)
    if request.text is not None:
        return results[0]
    sums = _add_statistics(np.zeros(STATISTIC_COUNT), statistics)
    pooled = _build_perplexity(*sums.tolist(), scale=scale)
    pooled.results = results
    if request.context is not None and len(scored.start.oov) == 1:
        pooled.context_oov = scored.start.oov[0]
    return pooled


MEASURES: dict[Measure, Callable[[Scorer, TextRequest], MeasureResult]] = {
    "probability": compute_probability,
    "log_probability": compute_log_probability,
    "perplexity": compute_perplexity,
}


def compute_text_statistics(
    scorer: Scorer, texts: Iterable[Item], options: ScoringOptions
) -> TextStatistics:
    """Return the statistics of `texts`, without creating an object per text."""
    check_model_normalized(scorer.model, "perplexity")
    chunks = list(map(_compute_statistics, scorer.score_batches(texts, options)))
    return TextStatistics(*np.concatenate(chunks).T)


class PerplexityAccumulator:
    """An accumulator of corpus perplexity over all tokens, not the mean of per-text values."""

    def __init__(self, scorer: Scorer, options: ScoringOptions, label: ModelName) -> None:
        check_model_normalized(scorer.model, "perplexity")
        self._scorer, self._options, self._label = scorer, options, label
        self._sums = np.zeros(STATISTIC_COUNT)

    def add_texts(self, texts: str | Iterable[Item]) -> None:
        """Score `texts` and add them to the totals. If any is invalid, the totals are unchanged."""
        items = [texts] if isinstance(texts, str) else texts
        batches = self._scorer.score_batches(items, self._options)
        self._sums = reduce(_add_statistics, map(_compute_statistics, batches), self._sums)

    def get_result(self) -> Perplexity:
        """Return the perplexity of the texts added so far."""
        base = self._options.base
        result = _build_perplexity(*self._sums.tolist(), scale=get_log_base_factor(base))
        result.model, result.base = self._label, base
        return result


def _score_request(scorer: Scorer, request: TextRequest) -> ScoredBatch:
    if request.text is None:
        return scorer.score_items(request.texts or [], request, "texts")
    return scorer.score_texts([request.text], request.context, request)


def _get_totals_and_counts(scored: ScoredBatch) -> Iterable[tuple[float, int, int]]:
    """Return the log probability, token count and unknown word count of each text in `scored`."""
    text_counts = scored.encoded.text_counts.T.tolist()
    return zip(scored.totals.tolist(), text_counts[TOKENS], text_counts[OOV], strict=True)


def _add_optional_fields(
    results: Sequence[Score], scorer: Scorer, scored: ScoredBatch, request: TextRequest
) -> None:
    """Set `skipped`, `context_oov`, `id` and `per_token` in `results`, where they apply."""
    if any(skipped_counts := scored.encoded.text_counts[:, SKIPPED].tolist()):
        for result, skipped_count in zip(results, skipped_counts, strict=True):
            result.skipped = skipped_count
    if (oov_counts := scored.start.oov) != [None]:
        oov_counts = oov_counts * len(results) if len(oov_counts) == 1 else oov_counts
        for result, oov_count in zip(results, oov_counts, strict=True):
            result.context_oov = oov_count
    if request.texts and not are_all_strings(request.texts):
        for result, item in zip(results, request.texts, strict=True):
            result.id = None if isinstance(item, str) else item.id
    if request.details:
        details = build_token_details(scorer.model.vocabulary, scored, request)
        for result, tokens in zip(results, details, strict=True):
            is_blank = isinstance(result, Perplexity) and not result.tokens
            result.per_token = [] if is_blank else tokens


def _build_probability(total: float, token_count: int, oov_count: int, scale: float) -> Probability:
    probability, status = to_probability(total), get_status(total)
    if status == "ok" and probability == 0:
        status = "underflow"
    return Probability(
        finite_or_none(probability), finite_or_none(total * scale), token_count, oov_count, status
    )


def _compute_statistics(scored: ScoredBatch) -> Float64Array:
    """Return a row for each text in `scored`, with the fields of TextStatistics as columns."""
    encoded = scored.encoded
    known_log_probs = np.where(encoded.ids == UNK, 0.0, scored.log_probs)
    known_totals = sum_segments(known_log_probs, encoded.offsets)
    counts = encoded.text_counts[:, [TOKENS, WORDS, OOV, SKIPPED]]
    statistics = np.column_stack([scored.totals, known_totals, counts])
    statistics[encoded.text_counts[:, WORDS] == 0, :-1] = 0
    return statistics


def _add_statistics(sums: Float64Array, statistics: Float64Array) -> Float64Array:
    """Return `sums` plus the rows of `statistics`. The first -inf or NaN of a column is kept."""
    rows = np.vstack([sums, statistics])
    return sum_segments(rows.T.ravel(), np.arange(STATISTIC_COUNT + 1) * len(rows))


def _build_perplexity(
    total: float,
    known_total: float,
    token_count: float,
    word_count: float,
    oov_count: float,
    skipped_count: float,
    *,
    scale: float,
) -> Perplexity:
    """Return the Perplexity of `token_count` tokens with the natural log probability `total`.

    `known_total` excludes the `oov_count` unknown words. `scale` converts `total` to the log base
    of the result.
    """
    if not token_count:
        return Perplexity(
            None, None, None, None, 0, 0, None, "undefined", skipped=int(skipped_count)
        )
    entropy, known_entropy = finite_or_none(-total / token_count), None
    if oov_count < word_count:
        known_entropy = finite_or_none(-known_total / (token_count - oov_count))
    return Perplexity(
        None if entropy is None else to_probability(entropy),
        None if known_entropy is None else to_probability(known_entropy),
        None if entropy is None else entropy / math.log(2),
        finite_or_none(total * scale),
        int(token_count),
        int(oov_count),
        oov_count / token_count,
        get_status(total),
        skipped=int(skipped_count),
    )
