"""The slots and lattices of a request as one graph. Slot i leads from node i to node i + 1."""

import itertools
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.decoding.graph import ArcList, Graph, build_graph
from ngramd.errors import InputError
from ngramd.ranking.batching import CandidateColumns, read_candidates
from ngramd.schema.requests import CandidateItem, DecodeList, Lattice, LatticeArc, RankOptions
from ngramd.scoring.scorer import Scorer
from ngramd.vocabulary.vocabulary import Vocabulary

# How Kaldi, HTK and SRILM write the empty choice.
EPSILON_TOKENS = frozenset({"<eps>", "!NULL", "*DELETE*"})
START, END = range(2)  # the columns of arc times
_NO_TIMES = np.empty((0, 2))


class LatticeColumns(NamedTuple):
    """The arcs of several lists as columns, in request order.

    A list whose only path is empty has one extra arc.
    """

    graph: Graph
    candidates: CandidateColumns  # as sent
    texts: Sequence[str]  # as scored: an epsilon token is ""
    choice_indices: Int64Array  # by arc: its index in its slot or in its lattice
    arc_bounds: list[int]  # [lists + 1]
    has_whole_words: list[bool]  # by list


def has_only_empty_path(item: DecodeList) -> bool:
    """Return whether `item` has no slots, or a lattice whose start is its end."""
    return item.lattice.start == item.lattice.end if item.lattice else not item.slots


def join_arc_texts(scorer: Scorer, item: DecodeList, texts: Sequence[str]) -> str:
    """Return the text of the path of `item` whose arcs have `texts` in LatticeColumns."""
    text = scorer.tokenizer.concatenate_texts(texts)
    return text.removeprefix(" ") if item.whole_words else text


def read_lattices(
    lists: Sequence[DecodeList],
    scorer: Scorer,
    options: RankOptions,
    first_list_index: int | None = None,
) -> LatticeColumns:
    """Return the graph and the arcs of `lists`. See `build_graph` for `first_list_index`."""
    items: list[str | CandidateItem | LatticeArc] = []
    # By node: the size of the slot that follows it. All arcs of a lattice count at its start.
    arc_counts: list[int] = []
    node_names: dict[int, int] = {}
    lattice_arcs: list[tuple[slice, list[int], list[int]]] = []  # with their sources and targets
    node_bounds, arc_bounds, ends = [0], [0], []
    for item in lists:
        start = node_bounds[-1]
        if item.lattice:
            sources, targets, end, nodes = _number_nodes(item.lattice, start)
            lattice_arcs.append((slice(len(items), len(items) + len(sources)), sources, targets))
            items += item.lattice.arcs
            items += [""] * (len(sources) - len(item.lattice.arcs))
            arc_counts += [len(sources)] + [0] * len(nodes)
            node_names.update(zip(nodes.values(), nodes, strict=True))
        else:
            slots = item.slots or [[""]]
            if not all(slots):
                message = f"slots[{slots.index([])}] has no choices."
                raise InputError(f'{message} Remove it, or add the choice "".', "slots")
            items += itertools.chain.from_iterable(slots)
            arc_counts += map(len, slots)
            arc_counts.append(0)
            end = start + len(slots)
        ends.append(end)
        node_bounds.append(len(arc_counts))
        arc_bounds.append(len(items))

    counts, bounds = np.array(arc_counts), np.array(node_bounds)
    all_sources = np.arange(len(counts)).repeat(counts)
    choice_indices = np.arange(len(items)) - (counts.cumsum() - counts)[all_sources]
    arcs = ArcList(all_sources, all_sources + 1, bounds, bounds[:-1], np.array(ends))
    for arc_range, sources, targets in lattice_arcs:
        arcs.sources[arc_range], arcs.targets[arc_range] = sources, targets
    graph = build_graph(arcs, node_names, first_list_index)
    candidates = read_candidates(items, options)
    texts = _replace_epsilons(candidates.texts, scorer.model.vocabulary)
    has_whole_words = [item.whole_words for item in lists]
    if scorer.tokenizer.counts_spaces:
        texts = _separate_words(texts, has_whole_words, arc_bounds)
    return LatticeColumns(graph, candidates, texts, choice_indices, arc_bounds, has_whole_words)


def read_arc_times(
    lists: Sequence[DecodeList], columns: LatticeColumns, first_list_index: int | None
) -> Float64Array:
    """Return the START and END of each arc of `lists`, NaN if unknown; no rows if none is known.

    Raises an InputError if a list has times for only some of its words, or a negative duration.
    """
    times = _NO_TIMES
    for index, item in enumerate(lists):
        if item.slot_times:
            list_times = np.repeat(item.slot_times, list(map(len, item.slots or ())), 0)
        elif item.lattice and (arc_times := _read_lattice_times(item.lattice)) is not None:
            list_times = arc_times
        else:
            continue
        first_arc = columns.arc_bounds[index]
        is_valid = list_times[:, START] <= list_times[:, END]
        for arc in np.flatnonzero(~is_valid).tolist():
            if columns.texts[first_arc + arc].strip():
                prefix = "" if first_list_index is None else f"lists[{first_list_index + index}]."
                raise _make_time_error(item, arc, prefix)
        if not len(times):
            times = np.full((len(columns.texts), 2), np.nan)
        times[first_arc : first_arc + len(list_times)] = list_times
    return times


def _read_lattice_times(lattice: Lattice) -> Float64Array | None:
    """Return the times of the arcs of `lattice` as `read_arc_times` does, or else None."""
    columns = [list(map(attrgetter(name), lattice.arcs)) for name in ("start_time", "end_time")]
    if all(column.count(None) == len(column) for column in columns):
        return None
    return np.array(columns, np.float64).T


def _make_time_error(item: DecodeList, arc: int, prefix: str) -> InputError:
    if item.lattice:
        return InputError(
            f"{prefix}lattice.arcs[{arc}] needs a start_time, and an end_time that is not before "
            "it. Set both on every arc with text, or on none.",
            "lattice",
        )
    slot = next(i for i, (start, end) in enumerate(item.slot_times or ()) if start > end)
    return InputError(f"{prefix}slot_times[{slot}] ends before it starts.", "slot_times")


def _number_nodes(lattice: Lattice, start: int) -> tuple[list[int], list[int], int, dict[int, int]]:
    """Number the nodes of `lattice` from `start`, which is the number of its start node.

    Returns each arc's source and target, the end, and each node's number. If the start is also the
    end, an extra arc leads from it to a new end with the next number.
    """
    sources, targets = [arc.from_ for arc in lattice.arcs], [arc.to for arc in lattice.arcs]
    names = dict.fromkeys([lattice.start, *sources, *targets, lattice.end])
    nodes = dict(zip(names, itertools.count(start)))
    sources, targets = list(map(nodes.__getitem__, sources)), list(map(nodes.__getitem__, targets))
    if lattice.start != lattice.end:
        return sources, targets, nodes[lattice.end], nodes
    end = start + len(nodes)
    return [*sources, start], [*targets, end], end, nodes


def _replace_epsilons(texts: Sequence[str], vocabulary: Vocabulary) -> Sequence[str]:
    """Return `texts` with "" for each epsilon token that is not a word of `vocabulary`."""
    epsilons = {token for token in EPSILON_TOKENS.intersection(texts) if token not in vocabulary}
    return ["" if text in epsilons else text for text in texts] if epsilons else texts


def _separate_words(
    texts: Sequence[str], has_whole_words: list[bool], arc_bounds: list[int]
) -> Sequence[str]:
    """Return `texts` with a space before each non-empty one in the lists of `has_whole_words`."""
    separated = list(texts)
    for start, end in itertools.compress(itertools.pairwise(arc_bounds), has_whole_words):
        separated[start:end] = [text and " " + text for text in texts[start:end]]
    return separated
