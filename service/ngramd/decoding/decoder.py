"""Finding the best paths through slots or a word lattice, by the same total as `rank`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias, cast

import numpy as np
from msgspec.structs import replace

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.decoding.arc_encoding import encode_arcs
from ngramd.decoding.arc_symbols import split_text_symbols
from ngramd.decoding.backward import PATH_BOOST, PATH_LOG_PROB, PATH_MERGED_SCORE
from ngramd.decoding.budget import RequestBudget
from ngramd.decoding.distinct_texts import find_distinct_texts
from ngramd.decoding.forward import ArcScores
from ngramd.decoding.graph import iter_paths, measure_paths
from ngramd.decoding.inputs import (
    has_only_empty_path,
    join_arc_texts,
    read_arc_times,
    read_lattices,
)
from ngramd.decoding.lattice_search import SearchResult, search_lattices
from ngramd.decoding.text_automaton import SearchedLattice
from ngramd.decoding.word_confidences import PathArcs, add_words
from ngramd.jit import kernel
from ngramd.ranking.batching import deduct_token_budget, get_contexts, group_within_limit
from ngramd.ranking.features import BOOST, SCORE, TOTAL, list_terms
from ngramd.ranking.nbest import rank_lists
from ngramd.schema.requests import (
    CandidateItem,
    DecodeBatchRequest,
    DecodeList,
    DecodeOptions,
    DecodeRequest,
    RankList,
    TuneOptions,
)
from ngramd.schema.results import Choice, Decoding, Decodings, Path, Word
from ngramd.scoring.log_base import get_log_base_factor
from ngramd.scoring.scorer import Scorer
from ngramd.scoring.token_details import build_token_details
from ngramd.tokenization.boundaries import OOV, SKIPPED, TOKENS

MAX_PATH_COUNT = 2**31 - 1
# In characters of max_path_characters: the cost of a path's fields, and of tracing a short arc.
PATH_OVERHEAD, MIN_ARC_SIZE = 200, 12

Options: TypeAlias = DecodeOptions | TuneOptions


def decode_paths(scorer: Scorer, request: DecodeRequest) -> Decoding:
    """Return the best paths through the slots or the lattice of `request`, and their posteriors."""
    item = DecodeList(
        request.slots,
        request.lattice,
        request.whole_words,
        request.slot_times,
        id=request.id,
        defaults=request.defaults,
    )
    if request.defaults:
        return decode_lists(scorer, [item], request)[0]
    return _decode_groups(scorer, [_DecodeGroup(scorer, [item], request, None)])[0]


def decode_batch(scorer: Scorer, request: DecodeBatchRequest) -> Decodings:
    """Return the decoding of each of `request.lists`."""
    return Decodings(decode_lists(scorer, request.lists, request))


def decode_lists(scorer: Scorer, lists: Sequence[DecodeList], shared: Options) -> list[Decoding]:
    """Return the decoding of each of `lists`, under `shared` overridden by its own options."""
    if not lists:  # so that options that this model rejects are reported all the same
        decode_lists(scorer, [DecodeList([])], shared)
        return []
    groups, list_index = [], 0
    for group_lists, options in _iter_groups(scorer, lists, shared):
        group = _DecodeGroup(scorer, group_lists, options, list_index if len(lists) > 1 else None)
        groups.append(group)
        if (list_index := list_index + len(group_lists)) < len(lists):
            scorer = deduct_token_budget(scorer, group.token_count, options)
    return _decode_groups(scorer, groups)


def _decode_groups(scorer: Scorer, groups: Sequence["_DecodeGroup"]) -> list[Decoding]:
    """Return the decodings of all `groups` of a request, within the limits of `scorer`."""
    character_count = sum(group.character_count for group in groups)
    subject, remedy = "The maximum size of the paths", "Lower top_k, or split the request."
    scorer.limits.check_limit("max_path_characters", character_count, subject, "top_k", remedy)

    budget = RequestBudget(scorer.limits, sum(len(group.arcs.graph.sources) for group in groups))
    return [decoding for group in groups for decoding in group.decode_lists(budget)]


def _iter_groups(
    scorer: Scorer, lists: Sequence[DecodeList], shared: Options
) -> Iterator[tuple[list[DecodeList], Options]]:
    """Yield the groups of `lists`. With `distinct`, each list is one, as it needs its trellis."""
    for group, options in group_within_limit(scorer, lists, shared):
        if options.distinct:
            yield from (([item], options) for item in group)
        else:
            yield group, options


class _DecodeGroup:
    """Consecutive lists with the same options, which are encoded and searched together."""

    def __init__(
        self,
        scorer: Scorer,
        lists: list[DecodeList],
        options: Options,
        first_list_index: int | None,
    ) -> None:
        self.scorer, self.lists, self.options = scorer, lists, options
        self.top_k = min(options.top_k or 1, MAX_PATH_COUNT)
        self.columns = read_lattices(lists, scorer, options, first_list_index)
        self.arc_times = read_arc_times(lists, self.columns, first_list_index)
        self.has_exact_texts = True
        self.contexts = get_contexts(lists, options)
        has_context = self.contexts.count(None) < len(lists)
        self.start = scorer.compute_context_state(self.contexts if has_context else None, options)
        self.context_oov = self.start.oov if has_context else [None] * len(lists)
        self.arcs = encode_arcs(scorer, self.columns, self.contexts, self.start, options)
        lm_weight = float(self.columns.candidates.lm_weight)
        self.arc_scores = ArcScores(self.arcs.offsets, self.arcs.term_table[TOTAL], lm_weight)
        self.token_count = self.start.tokens + len(self.arcs.ids)
        # The number of paths to return, and a bound on the size of those after each list's first.
        self.path_counts, self.character_count = [1] * len(lists), 0
        if self.top_k > 1:
            sizes = [max(len(text) + 2, MIN_ARC_SIZE) for text in self.columns.texts]
            counts, max_sizes = measure_paths(self.columns.graph, np.array(sizes), self.top_k)
            self.path_counts = counts.tolist()
            self.character_count = int((counts - 1.0) @ (max_sizes + PATH_OVERHEAD))

    def decode_lists(self, budget: RequestBudget) -> list[Decoding]:
        """Return the decoding of each list, and count the work in `budget`."""
        arcs = self.arcs
        options = self.options
        result = search_lattices(
            self.scorer.model,
            self.start.states,
            arcs.graph,
            arcs.ids,
            self.arc_scores,
            budget.compute_path_bounds(1 if options.distinct else self.top_k, options.beam),
            arcs.boosted_texts,
        )
        budget.add_path_steps(result.step_count)
        if options.distinct and len(result.path_values):
            result = self._search_texts(result, budget)
        if options.details:
            budget.add_detail_tokens(int(arcs.text_counts[result.path_arcs, TOKENS].sum()))
        arc_count = len(self.columns.texts)
        posteriors = cast(
            Float64Array, np.bincount(arcs.original_arcs, result.arc_posteriors, arc_count)
        )
        paths = self._build_paths(result)
        if options.word_confidences and paths:
            path_arcs = PathArcs(arcs.original_arcs[result.path_arcs], result.arc_bounds)
            add_words(paths, path_arcs, self.columns, self.arc_times, posteriors, budget)
        return self._build_decodings(result, paths, posteriors)

    def _search_texts(self, result: SearchResult, budget: RequestBudget) -> SearchResult:
        """Return `result` with the distinct texts of the group's one list, within `budget`."""
        arcs = self.arcs
        symbols = split_text_symbols(self.scorer.tokenizer, self.columns.texts)
        lattice = SearchedLattice(
            arcs.graph, self.arc_scores, result.trellis, arcs.original_arcs, symbols
        )
        bounds = budget.compute_text_bounds(self.top_k, len(arcs.graph.sources))
        texts = find_distinct_texts(self.scorer.model, lattice, result, bounds)
        budget.add_text_steps(texts.step_count)
        self.has_exact_texts = texts.is_exact
        return texts.result

    def _build_decodings(
        self, result: SearchResult, paths: list[Path], posteriors: Float64Array
    ) -> list[Decoding]:
        """Return the decoding of each list, given the `paths` of `result` and the `posteriors`."""
        texts, ids = self.columns.candidates.texts, self.columns.candidates.ids
        choices = []
        if self.options.arc_posteriors:
            posterior_list = np.minimum(posteriors, 1.0).tolist()
            choices = list(map(Choice, texts, posterior_list, ids or itertools.repeat(None)))
        path_bounds = result.path_bounds.tolist()
        decodings = []
        for index, (item, beam) in enumerate(zip(self.lists, result.beams.tolist(), strict=True)):
            ranking = paths[path_bounds[index] : path_bounds[index + 1]]
            if len(ranking) > 1:
                ranking.sort(key=lambda path: (-(path.total or 0.0), path.choices))
            path_count = 1 if self.options.distinct else self.path_counts[index]
            if len(ranking) < path_count and not beam:
                ranking += self._find_impossible_paths(index, ranking, path_count)
            if self.context_oov[index] is not None or self.options.details:
                self._add_details(index, ranking)
            if has_only_empty_path(item):
                ranking[0].choices = []
            is_exact = self.has_exact_texts and not beam
            decoding = Decoding(ranking, [], is_exact, beam or None, item.id, base=item.base)
            end = self.columns.arc_bounds[index]
            if choices and item.lattice:
                decoding.arcs = choices[end : end + len(item.lattice.arcs)]
            elif choices:
                decoding.slots = [choices[end : (end := end + len(s))] for s in item.slots or ()]
            decodings.append(decoding)
        return decodings

    def _build_paths(self, result: SearchResult) -> list[Path]:
        """Return the paths in `result`, without `context_oov`, `per_token` and `words`."""
        if not len(result.path_values):
            return []
        original_arcs = self.arcs.original_arcs[result.path_arcs]
        texts = np.array(self.columns.texts, object)[original_arcs]
        choices = self.columns.choice_indices[original_arcs]
        text_counts = _sum_rows(self.arcs.text_counts, result.path_arcs, result.arc_bounds)
        scale, paths = get_log_base_factor(self.options.base), []
        list_indices = np.repeat(np.arange(len(self.lists)), np.diff(result.path_bounds))
        for index, (first, end), (total, log_prob, posterior, _, _), counts in zip(
            list_indices.tolist(),
            itertools.pairwise(result.arc_bounds.tolist()),
            result.path_values.tolist(),
            text_counts.tolist(),
            strict=True,
        ):
            check_cancellation()
            path = Path(
                join_arc_texts(self.scorer, self.lists[index], texts[first:end].tolist()),
                choices[first:end].tolist(),
                total,
                posterior,
                log_prob * scale,
                counts[TOKENS],
                counts[OOV],
                "ok",
                skipped=counts[SKIPPED],
            )
            paths.append(path)
        if self.options.details or self.options.terms:
            first_arcs, rows = result.arc_bounds[:-1], self.arcs.term_table
            table = np.array([np.add.reduceat(row[result.path_arcs], first_arcs) for row in rows])
            table[BOOST] = result.path_values[:, PATH_BOOST]
            table[SCORE] += result.path_values[:, PATH_MERGED_SCORE]
            log_probs = result.path_values[:, PATH_LOG_PROB].tolist()
            for path, terms in zip(paths, list_terms(table, log_probs, text_counts), strict=True):
                path.terms = terms
        return paths

    def _find_impossible_paths(self, index: int, ranking: list[Path], count: int) -> list[Path]:
        """Return the first paths of list `index` that are not in `ranking`, up to `count` in all.

        The search omitted them because their probability is zero or undefined.
        """
        columns, ranked = self.columns, {tuple(path.choices) for path in ranking}
        unranked = (
            arcs
            for arcs in iter_paths(columns.graph, index)
            if tuple(columns.choice_indices[arcs].tolist()) not in ranked
        )
        paths = list(itertools.islice(unranked, count - len(ranking)))
        scores = columns.candidates.scores
        candidates: list[str | CandidateItem] = [
            CandidateItem(
                join_arc_texts(self.scorer, self.lists[index], [columns.texts[a] for a in arcs]),
                float(scores[arcs].sum()) if len(scores) else 0.0,
            )
            for arcs in paths
        ]
        has_words = self.options.word_confidences
        options = replace(self.options, context=self.contexts[index], top_k=None)
        return [
            Path(
                candidate.text,
                columns.choice_indices[paths[candidate.index]].tolist(),
                None,
                0.0,
                None,
                candidate.tokens,
                candidate.oov,
                candidate.status,
                terms=candidate.terms,
                skipped=candidate.skipped,
                words=[Word(word, 0.0) for word in candidate.text.split()] if has_words else None,
            )
            for candidate in rank_lists(self.scorer, [RankList(candidates)], options)[0].ranking
        ]

    def _add_details(self, index: int, ranking: list[Path]) -> None:
        """Set `context_oov`, and `per_token` if requested, on the `ranking` of list `index`."""
        for path in ranking:
            path.context_oov = self.context_oov[index]
        if self.options.details:
            texts = [path.text for path in ranking]
            scored = self.scorer.score_texts(texts, self.contexts[index], self.options, "slots")
            details = build_token_details(self.scorer.model.vocabulary, scored, self.options)
            for path, tokens in zip(ranking, details, strict=True):
                path.per_token = tokens


@kernel
def _sum_rows(table: Int64Array, rows: Int64Array, bounds: Int64Array) -> Int64Array:
    """Return the sum of `table[rows[bounds[i]:bounds[i + 1]]]` for each i, without gathering it."""
    sums = np.zeros((len(bounds) - 1, table.shape[1]), np.int64)
    for i in range(len(sums)):
        for row in rows[bounds[i] : bounds[i + 1]]:
            for column in range(table.shape[1]):
                sums[i, column] += table[row, column]
    return sums
