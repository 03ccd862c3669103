"""Word errors: the substitutions, insertions and deletions that turn a text into its reference.

Both are folded to one case and then split into words. `<s>` and `</s>` do not count, and unknown
words are compared by their spelling. The tokens of `ignore_tokens` are removed from both.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.decoding.graph import Graph
from ngramd.decoding.inputs import read_lattices
from ngramd.errors import LimitError
from ngramd.jit import kernel
from ngramd.ranking.batching import group_by_options
from ngramd.ranking.word_sequences import encode_words, split_sequences
from ngramd.schema.ctc import CtcDecoding
from ngramd.schema.requests import DecodeList, HypothesisOptions, RankList
from ngramd.schema.results import Decoding, Ranking, WordErrors
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.ignored_tokens import remove_ignored_tokens

MAX_REFERENCE_WORDS = 100_000
EXPECTED_ERROR_COUNT = 31  # the initial band; without one, a long text takes quadratic time
MAX_ORACLE_CELLS = 1_000_000_000  # a reference's words times the words and arcs of its lattice


class Reference(NamedTuple):
    """The correct text of a list, and the tokens that count neither in it nor in a hypothesis."""

    text: str
    ignore_tokens: Sequence[str] | None


def get_references(
    lists: Sequence[RankList | DecodeList], options: HypothesisOptions
) -> list[Reference]:
    """Return the reference of each of `lists`, with its `ignore_tokens` or those of `options`."""
    return [
        Reference(
            item.reference or "",
            options.ignore_tokens if item.ignore_tokens is None else item.ignore_tokens,
        )
        for item in lists
    ]


def count_word_errors(
    scorer: Scorer,
    lists: Sequence[RankList | DecodeList],
    results: Sequence[Ranking | Decoding | CtcDecoding],
    options: HypothesisOptions,
) -> WordErrors:
    """Return the word errors of `results`, over those of `lists` that have a reference.

    `before` is that of the first candidate with the highest `score`, which is the recognizer's
    choice even if it has only named scores, or of the best path by its own scores alone.
    """
    pairs = [pair for pair in zip(lists, results, strict=True) if pair[0].reference is not None]
    outputs = [[result.ranking[0].text if result.ranking else ""] for _, result in pairs]
    references = get_references([item for item, _ in pairs], options)
    errors = WordErrors(after=int(count_errors(scorer, references, outputs).sum()))
    if rank_lists := [item for item, _ in pairs if isinstance(item, RankList)]:
        errors += _count_candidate_errors(scorer, rank_lists, options)
    decode_lists = [item for item, _ in pairs if isinstance(item, DecodeList)]
    for group, group_options in group_by_options(decode_lists, options):
        errors += _count_lattice_errors(scorer, group, group_options)
    if decode_lists and scorer.tokenizer.counts_spaces:  # the oracle takes each arc for words
        errors.best = min(errors.best, errors.before, errors.after)
    return errors


def count_errors(
    scorer: Scorer, references: Sequence[Reference], lists: Sequence[Sequence[str]]
) -> Int64Array:
    """Return the errors of each text of `lists[i]` against `references[i]`, for all i in order."""
    return compare_with_references(scorer, references, lists)[0]


def compare_with_references(
    scorer: Scorer, references: Sequence[Reference], lists: Sequence[Sequence[str]]
) -> tuple[Int64Array, int]:
    """Return the result of `count_errors`, and the number of words in `references`."""
    text_count = sum(map(len, lists))
    ids, offsets = _encode_words(scorer, lists, references)
    reference_rows = text_count + np.repeat(np.arange(len(lists)), list(map(len, lists)))
    sequences = split_sequences(ids, offsets)
    errors = cpdist(
        sequences[:text_count],
        [sequences[row] for row in reference_rows.tolist()],
        scorer=Levenshtein.distance,
        score_hint=EXPECTED_ERROR_COUNT,
        dtype=np.int64,
    )
    return errors, int(offsets[-1] - offsets[text_count])


def _count_candidate_errors(
    scorer: Scorer, lists: list[RankList], options: HypothesisOptions
) -> WordErrors:
    """Return the WordErrors of the candidates of `lists`, with `after` set to 0."""
    references, groups = get_references(lists, options), [i.candidates or [""] for i in lists]
    texts = [[c if isinstance(c, str) else c.text for c in group] for group in groups]
    scores = [[0.0 if isinstance(c, str) else c.score for c in group] for group in groups]
    errors, word_count = compare_with_references(scorer, references, texts)
    first_rows = np.cumsum([0, *map(len, texts)])[:-1]
    top_rows = first_rows + [values.index(max(values)) for values in scores]
    oracle_errors = np.minimum.reduceat(errors, first_rows)
    return WordErrors(word_count, int(errors[top_rows].sum()), 0, int(oracle_errors.sum()))


def _count_lattice_errors(
    scorer: Scorer, lists: list[DecodeList], options: HypothesisOptions
) -> WordErrors:
    """Return the WordErrors of the slots or lattices of `lists`, with `after` set to 0."""
    graph, candidates, texts, _, arc_bounds, _ = read_lattices(lists, scorer, options)
    references = get_references(lists, options)
    arc_texts = [texts[start:end] for start, end in itertools.pairwise(arc_bounds)]
    ids, offsets = _encode_words(scorer, arc_texts, references)
    lattice_sizes = np.diff(offsets[arc_bounds]) + np.diff(arc_bounds)
    cell_count = int((lattice_sizes * np.diff(offsets[len(texts) :])).max())
    if cell_count > MAX_ORACLE_CELLS:
        raise LimitError(
            f"The words of a reference times the words and choices of its list are {cell_count:,}, "
            f"which exceeds the limit of {MAX_ORACLE_CELLS:,}. Split the list into utterances.",
            "reference",
        )
    scores = candidates.scores if len(candidates.scores) else np.zeros(len(texts))
    next_arcs, top_texts = _find_best_arcs(graph, scores).tolist(), []
    targets, input_arcs = graph.targets.tolist(), graph.input_arcs.tolist()
    for node, end in itertools.pairwise(graph.node_bounds.tolist()):
        path = []
        while node < end - 1:
            path.append(texts[input_arcs[next_arcs[node]]])
            node = targets[next_arcs[node]]
        top_texts.append([scorer.tokenizer.concatenate_texts(path)])
    errors, word_count = compare_with_references(scorer, references, top_texts)
    oracle_errors = _count_oracle_errors(graph, ids, offsets, len(texts))
    return WordErrors(word_count, int(errors.sum()), 0, oracle_errors)


def _encode_words(
    scorer: Scorer, lists: Sequence[Sequence[str]], references: Sequence[Reference]
) -> tuple[Int32Array, Int64Array]:
    """Return the ids and offsets of the texts of `lists`, then of `references`."""
    texts: list[str] = []
    reference_texts: list[str] = []
    for group, (text, tokens) in zip(lists, references, strict=True):
        texts += remove_ignored_tokens(group, tokens, False)
        reference_texts += remove_ignored_tokens([text], tokens, False)
    ids, offsets, _ = encode_words(scorer, texts + reference_texts, "reference")
    word_count = int(np.diff(offsets[len(texts) :]).max(initial=0))
    if word_count > MAX_REFERENCE_WORDS:
        raise LimitError(
            f"A reference has {word_count:,} words, which exceeds the limit of "
            f"{MAX_REFERENCE_WORDS:,}. Split the list into utterances.",
            "reference",
        )
    return ids, offsets


@kernel
def _find_best_arcs(graph: Graph, scores: Float64Array) -> Int64Array:
    """Return each node's first arc towards the end on the path with the highest sum of `scores`."""
    node_count = graph.node_bounds[-1]
    totals, best_arcs = np.zeros(node_count, np.float64), np.zeros(node_count, np.int64)
    for node in range(node_count - 1, -1, -1):
        for arc in range(graph.outgoing_bounds[node], graph.outgoing_bounds[node + 1]):
            total = scores[graph.input_arcs[arc]] + totals[graph.targets[arc]]
            if arc == graph.outgoing_bounds[node] or total > totals[node]:
                totals[node], best_arcs[node] = total, arc
    return best_arcs


@kernel
def _count_oracle_errors(graph: Graph, ids: Int32Array, offsets: Int64Array, arc_count: int) -> int:
    """Return the sum over the lattices of `graph` of the minimum word errors of any path.

    `offsets` delimits the words of `arc_count` input arcs, and then those of each reference. This
    is Levenshtein's recurrence, one reference word at a time, with a cell per node and per word.
    """
    node_count, unreached, error_count = graph.node_bounds[-1], len(ids) + 1, 0
    costs, previous_costs = np.zeros(node_count, np.int64), np.zeros(node_count, np.int64)
    word_costs = np.zeros(len(ids), np.int64)
    for lattice in range(len(graph.node_bounds) - 1):
        start, end = graph.node_bounds[lattice], graph.node_bounds[lattice + 1] - 1
        reference = ids[offsets[arc_count + lattice] : offsets[arc_count + lattice + 1]]
        for prefix_length in range(len(reference) + 1):
            for node in range(start, end + 1):
                previous_costs[node], costs[node] = costs[node], unreached
            costs[start] = prefix_length
            for arc in range(graph.outgoing_bounds[start], graph.outgoing_bounds[end]):
                cost, diagonal = costs[graph.sources[arc]], previous_costs[graph.sources[arc]]
                for i in range(offsets[graph.input_arcs[arc]], offsets[graph.input_arcs[arc] + 1]):
                    cost += 1
                    if prefix_length:
                        substitution = diagonal + (ids[i] != reference[prefix_length - 1])
                        cost = min(cost, substitution, word_costs[i] + 1)
                    diagonal, word_costs[i] = word_costs[i], cost
                costs[graph.targets[arc]] = min(costs[graph.targets[arc]], cost)
        error_count += costs[end]
    return error_count
