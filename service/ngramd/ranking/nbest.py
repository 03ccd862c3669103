"""Ranking candidates by the language model, the caller's own scores and a few weights."""

import itertools
import math
import sys
from collections.abc import Sequence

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
    needs_word_counts,
)
from ngramd.ranking.sorting import RANKED_DTYPE, RANKED_RECORD, get_ranking_kernel
from ngramd.schema.requests import RankList, RankOptions, RankRequest
from ngramd.schema.results import Candidate, Id, Ranking
from ngramd.scoring.log_base import get_log_base_factor, get_status
from ngramd.scoring.scorer import ScoredBatch, Scorer, TextTotals
from ngramd.scoring.token_details import build_token_details
from ngramd.tokenization.boundaries import WORDS

_ONE_LIST = np.zeros(1, np.int64)
_NO_CONTEXT = [None]  # as `ContextState.oov`


def rank_candidates(scorer: Scorer, request: RankRequest) -> Ranking:
    """Return `request.candidates` in descending order of their totals."""
    candidates = read_candidates(request.candidates, request)
    scored: ScoredBatch | TextTotals
    if needs_tokens(scorer, request):
        scored = scorer.score_texts(candidates.texts, request.context, request, "candidates")
    else:
        scored = scorer.score_totals(candidates.texts, request.context, request, "candidates")
    result_count = min(len(candidates.texts), request.top_k or sys.maxsize)
    return _build_ranking(scorer, candidates, scored, _ONE_LIST, result_count, request)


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
    result_count: int,
    options: RankOptions,
) -> Ranking:
    """Return the concatenated rankings of the lists that start at `list_starts` in `candidates`.

    `result_count` is their total length. `scored` must be a ScoredBatch if `needs_tokens` is true.
    """
    if isinstance(scored, TextTotals):
        text_counts, boosts = scored.text_counts, ZEROS
    else:
        text_counts = scored.encoded.text_counts
        if needs_word_counts(scorer, options):
            text_counts[:, WORDS] = count_words(scorer, scored.encoded.source.texts)
        boosts = compute_boosts(scorer, scored.encoded, options)
    weights = get_weights(scorer, candidates.lm_weight, options)
    records = bytearray(result_count * RANKED_RECORD.size)
    has_null_total, token_count, oov_count, skipped_count = get_ranking_kernel()(
        text_counts,
        scored.totals,
        candidates.scores,
        boosts,
        weights,
        get_log_base_factor(options.base),
        list_starts,
        min(options.top_k, result_count) if options.top_k else result_count,
        records,
    )
    texts, ranked = candidates.texts, RANKED_RECORD.iter_unpack(records)
    result = Ranking(
        [
            Candidate(index, texts[row], total, posterior, log_prob, tokens, oov, "ok")
            for row, index, total, posterior, log_prob, tokens, oov in ranked
        ]
    )
    result.token_counts = token_count, oov_count
    if has_null_total:
        _set_null_totals(result.ranking)
    if skipped_count or candidates.ids or scored.start.oov != _NO_CONTEXT:
        _add_optional_fields(result.ranking, records, candidates.ids, scored.start.oov)
    if not (options.details or options.terms):
        return result
    rows = np.frombuffer(records, RANKED_DTYPE)["row"]
    table = compute_term_table(
        TextTerms(text_counts, scored.totals, candidates.scores, boosts), weights
    )[:, rows]
    all_terms = list_terms(table, scored.totals[rows].tolist(), text_counts[rows])
    for candidate, candidate_terms in zip(result.ranking, all_terms, strict=True):
        candidate.terms = candidate_terms
    if options.details and isinstance(scored, ScoredBatch):
        details = build_token_details(scorer.model.vocabulary, scored, options)
        for candidate, row in zip(result.ranking, rows.tolist(), strict=True):
            candidate.per_token = details[row]
    return result


def _set_null_totals(ranking: list[Candidate]) -> None:
    """Replace each NaN total of `ranking` by None, and set the status that explains it."""
    for candidate in ranking:
        if not math.isfinite(log_prob := candidate.log_probability or 0.0):
            candidate.total = candidate.log_probability = None
            candidate.status = get_status(log_prob)
        elif math.isnan(candidate.total or 0.0):  # the caller's score is -inf
            candidate.total, candidate.status = None, "zero"


def _add_optional_fields(
    ranking: list[Candidate],
    records: bytearray,
    ids: list[Id | None],
    context_oov: list[int | None],
) -> None:
    """Set `skipped`, `id` and `context_oov` in `ranking`, which was built from `records`."""
    ranked = np.frombuffer(records, RANKED_DTYPE)
    rows, skipped_counts = ranked["row"].tolist(), ranked["skipped_count"].tolist()
    has_one_context = len(context_oov) == 1
    for candidate, row, skipped_count in zip(ranking, rows, skipped_counts, strict=True):
        candidate.skipped = skipped_count
        candidate.id = ids[row] if ids else None
        candidate.context_oov = context_oov[0 if has_one_context else row]
