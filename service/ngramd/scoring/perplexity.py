"""The probability, log probability and perplexity operations."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.jit import non_allocating_kernel
from ngramd.schema.requests import ScoringOptions, TextRequest
from ngramd.schema.results import (
    ListResult,
    LogProbabilities,
    LogProbability,
    Measure,
    ModelName,
    Perplexity,
    Probabilities,
    Probability,
    Score,
    Status,
)
from ngramd.scoring.items import Item, are_all_strings, read_batches, resolve_contexts
from ngramd.scoring.log_base import (
    finite_or_none,
    get_log_base_factor,
    get_status,
    to_probability,
)
from ngramd.scoring.scorer import Scorer, TextTotals, check_model_normalized
from ngramd.scoring.token_details import build_token_details
from ngramd.tokenization.boundaries import OOV, SKIPPED, TOKENS, WORDS

MeasureResult: TypeAlias = (
    Probability | Probabilities | LogProbability | LogProbabilities | Perplexity
)
ListResultT = TypeVar("ListResultT", bound=ListResult)


class TextStatistics(NamedTuple):
    """The terms of each text's perplexity, as arrays. A text without words has zero tokens."""

    log_probs: Float64Array  # natural logs
    known_log_probs: Float64Array  # without the unknown words
    token_counts: Float64Array
    word_counts: Float64Array
    oov_counts: Float64Array
    skipped_counts: Float64Array


# The sums of those terms over texts.
_SUMS_DTYPE = np.dtype(
    [
        ("total", np.float64),
        ("known_total", np.float64),
        ("token_count", np.int64),
        ("word_count", np.int64),
        ("oov_count", np.int64),
        ("skipped_count", np.int64),
    ]
)
_LN_2 = math.log(2)


def compute_probability(scorer: Scorer, request: TextRequest) -> Probability | Probabilities:
    """Return the probability of `request.text`, or of each of `request.texts`."""
    check_model_normalized(scorer.model, "probability")
    scored, scales = _score_request(scorer, request), repeat(get_log_base_factor(request.base))
    counts = scored.text_counts.T.tolist()
    totals = scored.totals.tolist()
    results = list(map(_build_probability, totals, counts[TOKENS], counts[OOV], scales))
    _add_optional_fields(results, scorer, scored, counts[SKIPPED], request)
    return _attach_counts(Probabilities(results), counts) if request.text is None else results[0]


def compute_log_probability(
    scorer: Scorer, request: TextRequest
) -> LogProbability | LogProbabilities:
    """Return the log probability of `request.text`, or of each of `request.texts`."""
    scored, scale = _score_request(scorer, request), get_log_base_factor(request.base)
    counts = scored.text_counts.T.tolist()
    totals = (scored.totals if scale == 1 else scored.totals * scale).tolist()
    is_finite = math.isfinite(sum(totals))
    log_probs = totals if is_finite else map(finite_or_none, totals)
    statuses: Iterable[Status] = repeat("ok") if is_finite else map(get_status, totals)
    results = list(map(LogProbability, log_probs, counts[TOKENS], counts[OOV], statuses))
    _add_optional_fields(results, scorer, scored, counts[SKIPPED], request)
    return _attach_counts(LogProbabilities(results), counts) if request.text is None else results[0]


def compute_perplexity(scorer: Scorer, request: TextRequest) -> Perplexity:
    """Return the perplexity of `request.text`, or that of `request.texts`: pooled and per text."""
    check_model_normalized(scorer.model, "perplexity")
    scored, scale = _score_request(scorer, request, True), get_log_base_factor(request.base)
    counts = scored.text_counts.T.tolist()
    results = list(
        map(
            _build_perplexity,
            scored.totals.tolist(),
            scored.known_totals.tolist(),
            counts[TOKENS],
            counts[WORDS],
            counts[OOV],
            repeat(scale),
        )
    )
    _add_optional_fields(results, scorer, scored, counts[SKIPPED], request)
    if request.text is not None:
        return results[0]
    sums = np.zeros(1, _SUMS_DTYPE)
    _add_to_sums(sums, scored.totals, scored.known_totals, scored.text_counts)
    pooled = _build_pooled_perplexity(sums, scale)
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
    chunks = list(map(_compute_statistics, _score_batches(scorer, texts, options)))
    return TextStatistics(*np.concatenate(chunks).T)


class PerplexityAccumulator:
    """An accumulator of corpus perplexity over all tokens, not the mean of per-text values."""

    def __init__(self, scorer: Scorer, options: ScoringOptions, label: ModelName) -> None:
        check_model_normalized(scorer.model, "perplexity")
        self._scorer, self._options, self._label = scorer, options, label
        self._sums = np.zeros(1, _SUMS_DTYPE)

    def add_texts(self, texts: str | Iterable[Item]) -> None:
        """Score `texts` and add them to the totals. If any is invalid, the totals are unchanged."""
        items = [texts] if isinstance(texts, str) else texts
        sums = self._sums.copy()
        for scored in _score_batches(self._scorer, items, self._options):
            _add_to_sums(sums, scored.totals, scored.known_totals, scored.text_counts)
        self._sums = sums

    def get_result(self) -> Perplexity:
        """Return the perplexity of the texts added so far."""
        base = self._options.base
        result = _build_pooled_perplexity(self._sums, get_log_base_factor(base))
        result.model, result.base = self._label, base
        return result


def _score_request(
    scorer: Scorer, request: TextRequest, needs_known_totals: bool = False
) -> TextTotals:
    if request.text is None:
        texts, context = resolve_contexts(request.texts or [], request)
        return scorer.score_totals(texts, context, request, "texts", needs_known_totals)
    return scorer.score_totals([request.text], request.context, request, "text", needs_known_totals)


def _score_batches(
    scorer: Scorer, items: Iterable[Item], options: ScoringOptions
) -> Iterator[TextTotals]:
    for texts, context in read_batches(items, options):
        yield scorer.score_totals(texts, context, options, "texts", needs_known_totals=True)


def _add_optional_fields(
    results: Sequence[Score],
    scorer: Scorer,
    scored: TextTotals,
    skipped_counts: list[int],
    request: TextRequest,
) -> None:
    """Set `skipped`, `context_oov`, `id` and `per_token` in `results`, where they apply."""
    if any(skipped_counts):
        for result, skipped_count in zip(results, skipped_counts, strict=True):
            result.skipped = skipped_count
    if (oov_counts := scored.start.oov) != [None]:
        oov_counts = oov_counts * len(results) if len(oov_counts) == 1 else oov_counts
        for result, oov_count in zip(results, oov_counts, strict=True):
            result.context_oov = oov_count
    if request.texts and not are_all_strings(request.texts):
        for result, item in zip(results, request.texts, strict=True):
            result.id = None if isinstance(item, str) else item.id
    if request.details and scored.batch:
        details = build_token_details(scorer.model.vocabulary, scored.batch, request)
        for result, tokens in zip(results, details, strict=True):
            is_blank = isinstance(result, Perplexity) and not result.tokens
            result.per_token = [] if is_blank else tokens


def _attach_counts(result: ListResultT, counts: list[list[int]]) -> ListResultT:
    """Return `result` with its `token_counts`. `counts` has the columns of `text_counts`."""
    result.token_counts = sum(counts[TOKENS]), sum(counts[OOV])
    return result


def _build_probability(total: float, token_count: int, oov_count: int, scale: float) -> Probability:
    probability = to_probability(total)
    if not math.isfinite(total):
        status = get_status(total)
        return Probability(finite_or_none(probability), None, token_count, oov_count, status)
    return Probability(
        probability, total * scale, token_count, oov_count, "ok" if probability else "underflow"
    )


def _compute_statistics(scored: TextTotals) -> Float64Array:
    """Return a row for each text in `scored`, with the fields of TextStatistics as columns."""
    counts = scored.text_counts[:, [TOKENS, WORDS, OOV, SKIPPED]]
    statistics = np.column_stack([scored.totals, scored.known_totals, counts])
    statistics[scored.text_counts[:, WORDS] == 0, :-1] = 0
    return statistics


@non_allocating_kernel
def _add_to_sums(
    sums: Array, totals: Float64Array, known_totals: Float64Array, text_counts: Int64Array
) -> None:
    """Add the fields of a TextTotals to `sums[0]`. The first -inf or NaN of a sum is kept."""
    pooled = sums[0]
    for text in range(len(totals)):
        pooled.skipped_count += text_counts[text, SKIPPED]
        if text_counts[text, WORDS] == 0:
            continue
        if math.isfinite(pooled.total):
            pooled.total += totals[text]
        if math.isfinite(pooled.known_total):
            pooled.known_total += known_totals[text]
        pooled.token_count += text_counts[text, TOKENS]
        pooled.word_count += text_counts[text, WORDS]
        pooled.oov_count += text_counts[text, OOV]


def _build_pooled_perplexity(sums: Array, scale: float) -> Perplexity:
    """Return the Perplexity of `sums`, which has one item of _SUMS_DTYPE."""
    total, known_total, token_count, word_count, oov_count, skipped_count = sums.item()
    pooled = _build_perplexity(total, known_total, token_count, word_count, oov_count, scale)
    pooled.skipped = skipped_count
    return pooled


def _build_perplexity(
    total: float,
    known_total: float,
    token_count: int,
    word_count: int,
    oov_count: int,
    scale: float,
) -> Perplexity:
    """Return the Perplexity of `token_count` tokens with the natural log probability `total`.

    `known_total` excludes the `oov_count` unknown words. `scale` converts `total` to the log base
    of the result.
    """
    if not word_count:
        return Perplexity(None, None, None, None, 0, 0, None, "undefined")
    known_perplexity, oov_rate = None, oov_count / token_count
    if oov_count < word_count and math.isfinite(known_total):
        known_entropy = -known_total / (token_count - oov_count)
        known_perplexity = to_probability(known_entropy)
    if not math.isfinite(total):
        status = get_status(total)
        return Perplexity(
            None, known_perplexity, None, None, token_count, oov_count, oov_rate, status
        )
    entropy = -total / token_count
    return Perplexity(
        to_probability(entropy),
        known_perplexity,
        entropy / _LN_2,
        total * scale,
        token_count,
        oov_count,
        oov_rate,
        "ok",
    )
