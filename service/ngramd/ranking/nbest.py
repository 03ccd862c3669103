"""Ranking candidates by the language model, the caller's own scores and a few weights."""

import itertools
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ngramd.common.arrays import Int64Array
from ngramd.ranking.batching import (
    ZEROS,
    CandidateColumns,
    deduct_token_budget,
    get_contexts,
    group_by_options,
    read_candidates,
)
from ngramd.ranking.features import (
    TextTerms,
    compute_boosts,
    compute_term_table,
    count_words,
    get_weights,
    list_terms,
    needs_tokens,
)
from ngramd.ranking.sorting import RANKED_DTYPE, get_ranking_kernel
from ngramd.schema.requests import RankList, RankOptions, RankRequest
from ngramd.schema.results import Candidate, Ranking
from ngramd.scoring.log_base import get_log_base_factor, get_status
from ngramd.scoring.scorer import ScoredBatch, Scorer, TextTotals
from ngramd.scoring.token_details import build_token_details

_ONE_LIST = np.zeros(1, np.int64)
_NO_CONTEXT = [None]  # as `ContextState.oov`
_OK_STATUSES, _NO_IDS = itertools.repeat("ok"), itertools.repeat(None)


def rank_candidates(scorer: Scorer, request: RankRequest) -> Ranking:
    """Return `request.candidates` in descending order of their totals."""
    candidates = read_candidates(request.candidates, request)
    scored: ScoredBatch | TextTotals
    if needs_tokens(scorer, request):
        scored = scorer.score_texts(candidates.texts, request.context, request, "candidates")
    else:
        scored = scorer.score_totals(candidates.texts, request.context, request, "candidates")
    count = min(len(candidates.texts), request.top_k or sys.maxsize)
    return _build_ranking(scorer, candidates, scored, _ONE_LIST, count, request)


def rank_lists(scorer: Scorer, lists: Sequence[RankList], shared: RankOptions) -> list[Ranking]:
    """Return the ranking of each of `lists`, under `shared` overridden by its own options."""
    if not lists:  # so that options that this model rejects are reported all the same
        rank_lists(scorer, [RankList([])], shared)
    results = []
    for group, options in group_by_options(lists, shared):
        items = [rank_list.candidates for rank_list in group]
        candidates = read_candidates(list(itertools.chain.from_iterable(items)), options)
        sizes = list(map(len, items))
        context = _expand_contexts(get_contexts(group, options), sizes)
        scored = scorer.score_texts(candidates.texts, context, options, "candidates")
        list_starts = np.cumsum([0, *sizes[:-1]])
        counts = [min(size, options.top_k or size) for size in sizes]
        joined = _build_ranking(scorer, candidates, scored, list_starts, sum(counts), options)
        offset = 0
        for rank_list, count in zip(group, counts, strict=True):
            ranking = joined.ranking[offset : (offset := offset + count)]
            results.append(Ranking(ranking, rank_list.id, base=rank_list.base))
        context_use_count = 1 if isinstance(context, list) else sum(sizes)
        token_count = scored.start.tokens * context_use_count + len(scored.encoded.ids)
        scorer = deduct_token_budget(scorer, token_count, options)
    return results


def _expand_contexts(contexts: list[str | None], sizes: list[int]) -> str | list[str | None] | None:
    """Return the context that all lists share, or else `contexts[i]` repeated `sizes[i]` times."""
    if contexts.count(contexts[0]) == len(contexts) or not any(sizes):
        return contexts[0]
    return list(itertools.chain.from_iterable(map(itertools.repeat, contexts, sizes)))


def _build_ranking(
    scorer: Scorer,
    candidates: CandidateColumns,
    scored: ScoredBatch | TextTotals,
    list_starts: Int64Array,
    count: int,
    options: RankOptions,
) -> Ranking:
    """Return the concatenated rankings of the lists that start at `list_starts` in `candidates`.

    `count` is their total length. `scored` must be a ScoredBatch if `needs_tokens` is true.
    """
    if isinstance(scored, TextTotals):
        text_counts, boosts = scored.text_counts, ZEROS
    else:
        count_words(scorer, scored.encoded, options)
        text_counts = scored.encoded.text_counts
        boosts = compute_boosts(scorer, scored.encoded, options)
    terms = TextTerms(text_counts, scored.totals, candidates.scores, boosts)
    weights = get_weights(scorer, candidates.lm_weight, options)
    ranked, top_k = np.empty(count, RANKED_DTYPE), min(options.top_k or count, count)
    has_null_total, token_count, oov_count, skipped_count = get_ranking_kernel()(
        terms, weights, list_starts, top_k, ranked
    )
    rows, log_probs = ranked["row"].tolist(), ranked["log_prob"].tolist()
    texts, ids = candidates.texts, candidates.ids
    scale, context_oov = get_log_base_factor(options.base), scored.start.oov
    columns: list[Iterable[Any]] = [
        rows if len(list_starts) == 1 else ranked["index"].tolist(),
        [texts[row] for row in rows],
        ranked["total"].tolist(),
        ranked["posterior"].tolist(),
        log_probs if scale == 1 else [log_prob * scale for log_prob in log_probs],
        ranked["token_count"].tolist(),
        ranked["oov_count"].tolist(),
        _OK_STATUSES,
    ]
    if skipped_count or ids or context_oov != _NO_CONTEXT:
        columns += (
            context_oov * count if len(context_oov) == 1 else [context_oov[row] for row in rows],
            [ids[row] for row in rows] if ids else _NO_IDS,
            ranked["skipped_count"].tolist(),
        )
    result = Ranking(list(map(Candidate, *columns)))
    result.token_counts = token_count, oov_count
    if has_null_total:
        _set_null_totals(result.ranking, log_probs)
    if options.details or options.terms:
        table = compute_term_table(terms, weights)[:, rows]
        all_terms = list_terms(table, log_probs, text_counts[rows])
        for candidate, candidate_terms in zip(result.ranking, all_terms, strict=True):
            candidate.terms = candidate_terms
    if options.details and isinstance(scored, ScoredBatch):
        details = build_token_details(scorer.model.vocabulary, scored, options)
        for candidate, row in zip(result.ranking, rows, strict=True):
            candidate.per_token = details[row]
    return result


def _set_null_totals(ranking: list[Candidate], log_probs: list[float]) -> None:
    """Replace each NaN total of `ranking` by None, with the status that `log_probs` implies."""
    for candidate, log_prob in zip(ranking, log_probs, strict=True):
        if not math.isfinite(log_prob):
            candidate.total = candidate.log_probability = None
            candidate.status = get_status(log_prob)
        elif math.isnan(candidate.total or 0.0):  # the caller's score is -inf
            candidate.total, candidate.status = None, "zero"
