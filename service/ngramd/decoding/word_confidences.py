"""The words of paths, with their times and confidences.

At any time, each path is inside at most one word. So the posteriors of the arcs that have a given
word at that time sum to the probability that it is being spoken. A word's confidence is the largest
such sum over its span (C_max of Wessel, Schlüter, Macherey and Ney, 2001).

Without times, the position of a node stands in: the length of the longest text before it, as a
fraction of the longest text through it. The words of one arc divide its span by their lengths.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.decoding.arc_symbols import ArcSymbols, split_words
from ngramd.decoding.budget import RequestBudget
from ngramd.decoding.graph import Graph
from ngramd.decoding.inputs import END, START, LatticeColumns
from ngramd.jit import inline, kernel
from ngramd.schema.results import Path, Word

MIN_POSTERIOR = 1e-12  # of an arc that adds to another's confidence
MIN_DURATION = 1e-9  # so that a word without a duration still overlaps those around it
TIME_DECIMALS = 6
TIME, KEY = range(2)  # the rows of events; `np.lexsort` sorts by the last one first
# An occurrence is one word of one arc.
OCCURRENCE = np.dtype(
    [
        ("start", np.float64),
        ("end", np.float64),
        ("posterior", np.float64),
        ("confidence", np.float64),
        ("key", np.int64),  # equal for the same word in the same lattice
        ("start_event", np.int64),
    ]
)


class PathArcs(NamedTuple):
    """Path i has the request's arcs `arcs[bounds[i]:bounds[i + 1]]`."""

    arcs: Int64Array
    bounds: Int64Array


def add_words(
    paths: Sequence[Path],
    path_arcs: PathArcs,
    columns: LatticeColumns,
    arc_times: Float64Array,
    posteriors: Float64Array,
    budget: RequestBudget,
) -> None:
    """Set the `words` of `paths`, which consist of `path_arcs`, and count them in `budget`.

    `arc_times`, a result of `read_arc_times`, and `posteriors` are by arc of `columns`.
    """
    symbols, texts = split_words(columns.texts)
    budget.add_words(_count_path_words(symbols, path_arcs))
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    occurrences = np.zeros(len(texts), OCCURRENCE)
    _locate_occurrences(columns.graph, symbols, lengths, arc_times, posteriors, occurrences)
    indices, bounds, selected, events = _select_occurrences(symbols, path_arcs, occurrences)
    _compute_confidences(occurrences, selected, np.lexsort(events))
    fields = [map(texts.__getitem__, indices.tolist()), occurrences["confidence"][indices].tolist()]
    if len(arc_times):
        is_timed = ~np.isnan(arc_times[:, START]).repeat(np.diff(symbols.bounds))[indices]
        for name in "start", "end":
            times = occurrences[name][indices].round(TIME_DECIMALS)
            fields.append(np.where(is_timed, times, np.array(None)).tolist())
    words = list(map(Word, *fields))
    for path, (first, end) in zip(paths, itertools.pairwise(bounds.tolist()), strict=True):
        path.words = words[first:end]
        if len(path.words) != len(word_texts := path.text.split()):
            path.words = _join_pieces(path.words, word_texts)


def _join_pieces(pieces: Sequence[Word], texts: Sequence[str]) -> list[Word]:
    """Return the words `texts`, each with the span and lowest confidence of its `pieces`."""
    remaining = iter(pieces)
    words = []
    for text in texts:
        word = next(remaining)
        length = len(word.text)
        while length < len(text):
            piece = next(remaining)
            length += len(piece.text)
            word.end = piece.end
            word.confidence = min(word.confidence, piece.confidence)
        word.text = text
        words.append(word)
    return words


@inline
def _measure_arc(symbols: ArcSymbols, lengths: Int64Array, arc: int) -> int:
    """Return the length of the words of `arc`, each with a space."""
    length = 0
    for index in range(symbols.bounds[arc], symbols.bounds[arc + 1]):
        length += lengths[index] + 1
    return length


@kernel
def _count_path_words(symbols: ArcSymbols, path_arcs: PathArcs) -> int:
    word_count = 0
    for arc in path_arcs.arcs:
        word_count += symbols.bounds[arc + 1] - symbols.bounds[arc]
    return word_count


@kernel
def _locate_occurrences(
    graph: Graph,
    symbols: ArcSymbols,
    lengths: Int64Array,
    arc_times: Float64Array,
    posteriors: Float64Array,
    occurrences: Array,
) -> None:
    """Set the span, posterior and key of the `occurrences` on the paths of `graph`."""
    before = np.zeros(graph.node_bounds[-1], np.int64)
    after = np.zeros(graph.node_bounds[-1], np.int64)
    for arc in range(len(graph.sources)):
        length = before[graph.sources[arc]] + _measure_arc(symbols, lengths, graph.input_arcs[arc])
        before[graph.targets[arc]] = max(before[graph.targets[arc]], length)
    for arc in range(len(graph.sources) - 1, -1, -1):
        length = after[graph.targets[arc]] + _measure_arc(symbols, lengths, graph.input_arcs[arc])
        after[graph.sources[arc]] = max(after[graph.sources[arc]], length)
    lattice = 0
    for arc in range(len(graph.sources)):
        source = graph.sources[arc]
        target = graph.targets[arc]
        row = graph.input_arcs[arc]
        lattice += source >= graph.node_bounds[lattice + 1]
        if len(arc_times) and not math.isnan(arc_times[row, START]):
            start = arc_times[row, START]
            end = arc_times[row, END]
        else:
            start = before[source] / (before[source] + after[source])
            end = before[target] / (before[target] + after[target])
        remaining_length = _measure_arc(symbols, lengths, row)
        time_per_character = (end - start) / remaining_length
        for index in range(symbols.bounds[row], symbols.bounds[row + 1]):
            occurrence = occurrences[index]
            remaining_length -= lengths[index] + 1
            occurrence["start"] = start
            occurrence["end"] = start = end - remaining_length * time_per_character
            occurrence["posterior"] = posteriors[row]
            occurrence["key"] = lattice * len(occurrences) + symbols.ids[index]


@kernel
def _select_occurrences(
    symbols: ArcSymbols, path_arcs: PathArcs, occurrences: Array
) -> tuple[Int64Array, Int64Array, Int64Array, Float64Array]:
    """Return the occurrences on the paths, each path's range of them, a selection and its events.

    The selection has the occurrences that bear on the paths' confidences. The events are the rows
    TIME and KEY, for their ends and then their starts, so a stable sort puts an end before a start.
    """
    indices = np.zeros(_count_path_words(symbols, path_arcs), np.int64)
    bounds = np.zeros(len(path_arcs.bounds), np.int64)
    is_on_path = np.zeros(len(occurrences), np.bool_)
    is_output_word = np.zeros(len(occurrences), np.bool_)
    word_count = 0
    for path in range(len(bounds) - 1):
        for arc in path_arcs.arcs[path_arcs.bounds[path] : path_arcs.bounds[path + 1]]:
            for index in range(symbols.bounds[arc], symbols.bounds[arc + 1]):
                indices[word_count] = index
                word_count += 1
                is_on_path[index] = is_output_word[symbols.ids[index]] = True
        bounds[path + 1] = word_count
    selected = np.zeros(len(occurrences), np.int64)
    count = 0
    for index in range(len(occurrences)):
        is_probable = occurrences[index]["posterior"] > MIN_POSTERIOR
        if is_on_path[index] or (is_probable and is_output_word[symbols.ids[index]]):
            selected[count] = index
            count += 1
    events = np.empty((2, 2 * count), np.float64)
    for i in range(count):
        occurrence = occurrences[selected[i]]
        start = occurrence["start"]
        events[TIME, i] = max(occurrence["end"], start + MIN_DURATION * max(start, 1.0))
        events[TIME, count + i] = start
        events[KEY, i] = events[KEY, count + i] = occurrence["key"]
    return indices, bounds, selected[:count], events


@kernel
def _compute_confidences(occurrences: Array, selected: Int64Array, events: Int64Array) -> None:
    """Set the confidence of the `selected` occurrences from their `events`, by key and time.

    The stack holds the starts whose sum exceeds that of every later start. So the maximum since a
    start is at the first entry that is not before it.
    """
    stack_events = np.zeros(len(selected), np.int64)
    stack_sums = np.empty(len(selected), np.float64)
    depth = open_count = 0
    posterior_sum = 0.0
    for i in range(len(events)):
        is_start = events[i] >= len(selected)
        occurrence = occurrences[selected[events[i] - is_start * len(selected)]]
        if is_start:
            open_count += 1
            posterior_sum += occurrence["posterior"]
            while depth and stack_sums[depth - 1] <= posterior_sum:
                depth -= 1
            occurrence["start_event"] = stack_events[depth] = i
            stack_sums[depth] = posterior_sum
            depth += 1
        else:
            entry = np.searchsorted(stack_events[:depth], occurrence["start_event"])
            occurrence["confidence"] = min(max(stack_sums[entry], occurrence["posterior"]), 1.0)
            open_count -= 1
            posterior_sum = posterior_sum - occurrence["posterior"] if open_count else 0.0
