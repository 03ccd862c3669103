"""Ranking candidates by the language model, the caller's own scores and a few weights."""

import itertools
import math
import sys
from collections.abc import Sequence

import numpy as np

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.jit import kernel
from ngramd.ranking.batching import (
    ZEROS,
    CandidateColumns,
    deduct_token_budget,
    get_contexts,
    group_by_options,
    read_candidates,
)
from ngramd.ranking.features import (
    ROW_COUNT,
    TOTAL,
    compute_boosts,
    compute_term_table,
    count_words,
    list_terms,
    needs_tokens,
)
from ngramd.schema.requests import RankList, RankOptions, RankRequest
from ngramd.schema.results import Candidate, Ranking
from ngramd.scoring.log_base import get_log_base_factor, get_status
from ngramd.scoring.scorer import ScoredBatch, Scorer, TextTotals
from ngramd.scoring.token_details import build_token_details
from ngramd.tokenization.boundaries import OOV, SKIPPED, TOKENS

_ONE_LIST = np.zeros(1, np.int64)
_INTEGER_ROW_COUNT = 5
_OK_STATUSES, _NO_IDS = itertools.repeat("ok"), itertools.repeat(None)
_TERMS = 2  # the first row of the term table in the floats of `_rank_lists`


def rank_candidates(scorer: Scorer, request: RankRequest) -> Ranking:
    """Return `request.candidates` in descending order of their totals."""
    candidates = read_candidates(request.candidates, request)
    scored: ScoredBatch | TextTotals
    if needs_tokens(scorer, request):
        scored = scorer.score_texts(candidates.texts, request.context, request, "candidates")
    else:
        scored = scorer.score_totals(candidates.texts, request, "candidates")
    count = min(len(candidates.texts), request.top_k or sys.maxsize)
    return Ranking(_build_rankings(scorer, candidates, scored, _ONE_LIST, count, request))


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
        ranked = _build_rankings(scorer, candidates, scored, list_starts, sum(counts), options)
        offset = 0
        for rank_list, count in zip(group, counts, strict=True):
            ranking = ranked[offset : (offset := offset + count)]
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


def _build_rankings(
    scorer: Scorer,
    candidates: CandidateColumns,
    scored: ScoredBatch | TextTotals,
    list_starts: Int64Array,
    count: int,
    options: RankOptions,
) -> list[Candidate]:
    """Return the concatenated rankings of the lists that start at `list_starts` in `candidates`.

    `count` is their total length. `scored` must be a ScoredBatch if `needs_tokens` is true.
    """
    if isinstance(scored, TextTotals):
        text_counts, boosts = scored.text_counts, ZEROS
    else:
        count_words(scorer, scored.encoded, options)
        text_counts = scored.encoded.text_counts
        boosts = compute_boosts(scorer, scored.encoded, options)
    # Numba takes longer to return an array than NumPy takes to allocate one.
    integers = np.empty((_INTEGER_ROW_COUNT, count), np.int64)
    floats = np.empty((_TERMS + ROW_COUNT, count))
    has_null_total = _rank_lists(
        scored.totals,
        text_counts,
        candidates.scores,
        boosts,
        candidates.lm_weight,
        options.word_bonus,
        options.oov_penalty,
        scorer.model.unk_log_prob_offset,
        list_starts,
        min(options.top_k or count, count),
        integers,
        floats,
    )
    rows, indices, token_counts, oov_counts, skipped_counts = integers.tolist()
    posteriors, log_probs, totals = floats[: _TERMS + TOTAL + 1].tolist()
    scale, context_oov = get_log_base_factor(options.base), scored.start.oov
    texts, ids = candidates.texts, candidates.ids
    ranked = list(
        map(
            Candidate,
            indices,
            [texts[row] for row in rows],
            totals,
            posteriors,
            log_probs if scale == 1 else [log_prob * scale for log_prob in log_probs],
            token_counts,
            oov_counts,
            _OK_STATUSES,
            context_oov * count if len(context_oov) == 1 else [context_oov[row] for row in rows],
            [ids[row] for row in rows] if ids else _NO_IDS,
            skipped_counts,
        )
    )
    if has_null_total:
        for candidate, log_prob, total in zip(ranked, log_probs, totals, strict=True):
            if not math.isfinite(log_prob):
                candidate.total = candidate.log_probability = None
                candidate.status = get_status(log_prob)
            elif math.isnan(total):  # the caller's score is -inf
                candidate.total, candidate.status = None, "zero"
    if options.details or options.terms:
        all_terms = list_terms(floats[_TERMS:], log_probs, text_counts[rows])
        for candidate, terms in zip(ranked, all_terms, strict=True):
            candidate.terms = terms
    if options.details and isinstance(scored, ScoredBatch):
        details = build_token_details(scorer.model.vocabulary, scored, options)
        for candidate, row in zip(ranked, rows, strict=True):
            candidate.per_token = details[row]
    return ranked


@kernel
def _rank_lists(
    log_probs: Float64Array,
    text_counts: Int64Array,
    scores: Float64Array,
    boosts: Float64Array,
    lm_weight: float,
    word_bonus: float,
    oov_penalty: float,
    unk_log_prob_offset: float,
    list_starts: Int64Array,
    top_k: int,
    integers: Int64Array,
    floats: Float64Array,
) -> bool:
    """Fill `integers` and `floats` with each list's `top_k`; return whether any total is NaN.

    The rows of `integers` are the batch row, the index in the list, and the token, unknown word and
    skipped token counts. Those of `floats` are the posterior, the log probability, and the rows of
    `compute_term_table`, which takes the first eight arguments.
    """
    table = compute_term_table(
        log_probs,
        text_counts,
        scores,
        boosts,
        lm_weight,
        word_bonus,
        oov_penalty,
        unk_log_prob_offset,
    )
    losses, weights = np.empty(len(log_probs), np.float64), np.empty(len(log_probs), np.float64)
    column, has_null_total = 0, False
    for i in range(len(list_starts)):
        start, min_loss, weight_sum = list_starts[i], math.inf, 0.0
        stop = list_starts[i + 1] if i + 1 < len(list_starts) else len(log_probs)
        for row in range(start, stop):
            losses[row] = math.inf if math.isnan(table[TOTAL, row]) else -table[TOTAL, row]
            min_loss = min(min_loss, losses[row])
            has_null_total = has_null_total or losses[row] == math.inf
        for row in range(start, stop):
            weights[row] = math.exp(min_loss - losses[row]) if losses[row] < math.inf else 0.0
            weight_sum += weights[row]
        for index in np.argsort(losses[start:stop], kind="mergesort")[:top_k]:
            row = start + index
            integers[0, column], integers[1, column] = row, index
            integers[2, column] = text_counts[row, TOKENS]
            integers[3, column] = text_counts[row, OOV]
            integers[4, column] = text_counts[row, SKIPPED]
            floats[0, column] = weights[row] / max(weight_sum, 1.0)
            floats[1, column] = log_probs[row]
            for term in range(ROW_COUNT):
                floats[_TERMS + term, column] = table[term, row]
            column += 1
    return has_null_total
