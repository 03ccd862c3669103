"""The rank operations: `ranking.nbest`, then the options that relate candidates or lists.

A history changes totals, `posterior_scale` posteriors, and `selection` the order. A request with
none of these gets the result of `ranking.nbest` as it is.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ngramd.common.arrays import Int32Array
from ngramd.common.cancellation import check_cancellation
from ngramd.common.locking import cached_property
from ngramd.ranking import nbest
from ngramd.ranking.batching import group_within_limit
from ngramd.ranking.history import UnigramCache
from ngramd.ranking.mbr import (
    MAX_MBR_CANDIDATES,
    DistanceCalculator,
    compute_posteriors,
    compute_risks,
)
from ngramd.ranking.word_sequences import EncodedWords, encode_words
from ngramd.schema.requests import (
    MAX_HISTORY_WORDS,
    NbestOptions,
    RankBatchRequest,
    RankList,
    RankRequest,
)
from ngramd.schema.results import Candidate, Id, Ranking, Rankings
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.ignored_tokens import remove_ignored_tokens

MAX_HISTORY_CHARACTERS = 50 * MAX_HISTORY_WORDS  # earlier text is not tokenized
_LIST_FIELDS = ("selection", "posterior_scale", "history_weight", "top_k")


def rank_candidates(scorer: Scorer, request: RankRequest) -> Ranking:
    """Return `request.candidates`, best first."""
    is_rescored = request.history or request.selection == "mbr" or request.posterior_scale != 1
    if is_rescored or request.defaults:
        rank_list = RankList(request.candidates, defaults=request.defaults)
        result = rank_lists(scorer, [rank_list], request)[0]
    else:
        result = nbest.rank_candidates(scorer, request)
    result.id = request.id
    return result


def rank_batch(scorer: Scorer, request: RankBatchRequest) -> Rankings:
    """Return the ranking of each of `request.lists`."""
    return Rankings(rank_lists(scorer, request.lists, request))


def rank_lists(scorer: Scorer, lists: Sequence[RankList], shared: NbestOptions) -> list[Ranking]:
    """Return the ranking of each of `lists`, under `shared` overridden by its own options.

    A list's history is its own `history`; else that of the previous list of its document, plus
    that list's best candidate; else `shared.history`.
    """
    if not (shared.history or shared.selection == "mbr" or shared.posterior_scale != 1) and not any(
        item.document is not None or item.history or item.selection or item.posterior_scale
        for item in lists
    ):
        return nbest.rank_lists(scorer, lists, shared)
    untruncated_lists = [replace(item, top_k=None) if item.top_k else item for item in lists]
    group_within_limit(scorer, untruncated_lists, shared)  # a group costs more here than above
    results = nbest.rank_lists(scorer, untruncated_lists, replace(shared, top_k=None))
    rescorer = _Rescorer(scorer, lists, shared, results)
    for index, (item, result) in enumerate(zip(lists, results, strict=True)):
        check_cancellation()
        values = ((name, getattr(item, name)) for name in _LIST_FIELDS)
        options = replace(shared, **{name: value for name, value in values if value is not None})
        result.ranking = rescorer.rescore_list(index, options)[: options.top_k]
    return results


def encode_rankings(
    scorer: Scorer, lists: Sequence[RankList], shared: NbestOptions, results: Sequence[Ranking]
) -> EncodedWords:
    """Return the words of the candidates in `results`, then the histories of `lists` and `shared`.

    The `ignore_tokens` of each list, or else of `shared`, are omitted.
    """
    groups = [[candidate.text for candidate in result.ranking] for result in results]
    sources: list[RankList | NbestOptions] = [*lists, shared]
    groups += [[_join_history(source.history)] for source in sources]
    texts: list[str] = []
    for group, source in zip(groups, [*lists, *sources], strict=True):
        tokens = shared.ignore_tokens if source.ignore_tokens is None else source.ignore_tokens
        texts += remove_ignored_tokens(group, tokens, shared.verbatim)
    words = encode_words(scorer, texts, "history")
    scorer.check_token_count(len(words.ids), False)
    return words


def _join_history(history: str | list[str] | None) -> str:
    """Return the end of `history` as one text, which has the words that the cache can hold."""
    text = " ".join(history) if isinstance(history, list) else history or ""
    return text[-MAX_HISTORY_CHARACTERS:]


class _Rescorer:
    """A rescorer of the `results` of `lists`, in order, that keeps each document's history."""

    def __init__(
        self,
        scorer: Scorer,
        lists: Sequence[RankList],
        shared: NbestOptions,
        results: Sequence[Ranking],
    ) -> None:
        self._scorer, self._lists = scorer, lists
        self._rankings = [result.ranking for result in results]
        self._first_rows = np.cumsum([0, *map(len, self._rankings)]).tolist()
        self._words = encode_rankings(scorer, lists, shared, results)
        self._distances = DistanceCalculator(scorer, self._words)
        self._histories: dict[Id | None, Int32Array] = {}

    @cached_property
    def _cache(self) -> UnigramCache:
        return UnigramCache(self._scorer, self._words, self._first_rows[-1])

    def rescore_list(self, index: int, options: NbestOptions) -> list[Candidate]:
        """Return the ranking of list `index` under `options`, and update its document's history.

        Candidates without a total are last.
        """
        ranking, first_row = self._rankings[index], self._first_rows[index]
        totals = np.array([c.total for c in ranking if c.total is not None])
        rows, history = first_row + np.arange(len(totals)), self._get_history(index)
        best_row = first_row
        if len(totals):
            if len(history):
                terms = self._cache.compute_terms(history, rows)
                totals += options.history_weight * terms
                for candidate, term in zip(ranking, terms.tolist(), strict=False):
                    if candidate.terms:
                        candidate.terms.history = term
            posteriors = compute_posteriors(totals, options.posterior_scale).tolist()
            for candidate, total, posterior in zip(
                ranking, totals.tolist(), posteriors, strict=False
            ):
                candidate.total, candidate.posterior = total, posterior
            order = np.argsort(-totals, kind="stable")
            if options.selection == "mbr":
                top = order[:MAX_MBR_CANDIDATES]
                risks = compute_risks(
                    compute_posteriors(totals[top], options.posterior_scale),
                    self._distances.compute_pairwise_distances(rows[top]),
                )
                for position, risk in zip(top.tolist(), risks.tolist(), strict=True):
                    ranking[position].risk = risk
                order[: len(top)] = top[np.argsort(risks, kind="stable")]
            best_row = rows[order[0]]
            ranking = [*map(ranking.__getitem__, order.tolist()), *ranking[len(order) :]]
        if (document := self._lists[index].document) is not None:
            output = self._get_words(best_row) if ranking else history[:0]
            self._histories[document] = np.concatenate([history, output])[-MAX_HISTORY_WORDS:]
        return ranking

    def _get_history(self, index: int) -> Int32Array:
        """Return the word ids of the history of list `index`."""
        item, first_history_row = self._lists[index], self._first_rows[-1]
        if item.history is not None:
            return self._get_words(first_history_row + index)
        if item.document in self._histories:
            return self._histories[item.document]
        return self._get_words(first_history_row + len(self._lists))

    def _get_words(self, row: int) -> Int32Array:
        """Return at most the last MAX_HISTORY_WORDS ids of the text at `row`."""
        ids, offsets, _ = self._words
        return ids[offsets[row] : offsets[row + 1]][-MAX_HISTORY_WORDS:]
