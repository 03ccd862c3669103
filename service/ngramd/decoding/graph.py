"""Word lattices as arrays: validation, topological order and path statistics.

Several lattices share one set of arrays, so that a batch takes one call of each kernel.
"""

import graphlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import BoolArray, Int64Array
from ngramd.errors import InputError
from ngramd.jit import kernel

VALID, CYCLE, UNREACHABLE_END = range(3)
MAX_REPORTED_NODES = 8
# The phases of a path: before its first non-empty arc, between those arcs, and after its last one.
BEFORE_TEXT, INSIDE_TEXT, AFTER_TEXT, PHASE_COUNT = range(4)


class ArcList(NamedTuple):
    """The arcs of a batch of lattices, in input order.

    Lattice i has the nodes from `node_bounds[i]` to `node_bounds[i + 1]`.
    """

    sources: Int64Array  # by arc
    targets: Int64Array
    node_bounds: Int64Array
    starts: Int64Array  # by lattice; a start differs from its end
    ends: Int64Array


class Graph(NamedTuple):
    """Lattices without the arcs that lie on no path, with their nodes in topological order.

    A lattice starts at its first node and ends at its last. Arcs are sorted by source, and then by
    their order in the ArcList.
    """

    node_bounds: Int64Array  # [lattices + 1]
    outgoing_bounds: Int64Array  # [nodes + 1]: each node's range of arcs
    incoming_bounds: Int64Array  # [nodes + 1]: each node's range of `incoming_arcs`
    incoming_arcs: Int64Array
    sources: Int64Array  # by arc
    targets: Int64Array
    input_arcs: Int64Array  # by arc: its index in the ArcList


class PositionedArcs(NamedTuple):
    """A graph in which each arc has the same position in the text of every path through it.

    The arrays are indexed by the input arcs of `graph`.
    """

    graph: Graph
    original_arcs: Int64Array | None  # None if no arc was copied
    is_first: BoolArray  # whether no text precedes it
    is_last: BoolArray  # whether it carries the end of the text
    is_trailing: BoolArray  # whether it follows the end of the text


def build_graph(
    arcs: ArcList, node_names: Mapping[int, int] | None = None, first_list_index: int | None = None
) -> Graph:
    """Return `arcs` in topological order, without those on no path from a start to an end.

    Raises an InputError if a lattice has a cycle or no path. The message refers to node i as
    `node_names[i]`, and to lattice 0 as `lists[first_list_index].lattice`.
    """
    status, lattice, graph = _sort_arcs(arcs)
    if status == VALID:
        return graph
    names = range(arcs.node_bounds[-1]) if node_names is None else node_names
    subject = (
        "lattice" if first_list_index is None else f"lists[{first_list_index + lattice}].lattice"
    )
    if status == UNREACHABLE_END:
        raise InputError(
            f"{subject} has no path from start={names[arcs.starts[lattice]]} to "
            f"end={names[arcs.ends[lattice]]}. Check start, end and the direction of the arcs.",
            "lattice",
        )
    cycle = [str(names[node]) for node in _find_cycle(arcs, lattice)]
    if len(cycle) > MAX_REPORTED_NODES:
        cycle[MAX_REPORTED_NODES - 1 : -1] = ["..."]
    message = f"{subject} must be acyclic, but has the cycle {' -> '.join(cycle)}."
    raise InputError(f"{message} Remove one of those arcs.", "lattice")


def _find_cycle(arcs: ArcList, lattice: int) -> list[int]:
    """Return the nodes of one cycle of `lattice`, with the first one repeated at the end."""
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    first_node, end_node = arcs.node_bounds[lattice : lattice + 2].tolist()
    for source, target in zip(arcs.sources.tolist(), arcs.targets.tolist(), strict=True):
        if first_node <= source < end_node:
            sorter.add(target, source)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


def locate_arcs(graph: Graph, arc_count: int, is_empty: BoolArray | None = None) -> PositionedArcs:
    """Return `graph` with flags for the input arcs that start and end a path's text.

    `arc_count` is the number of input arcs. If `is_empty` marks those without text, the flags
    refer to a path's first and last non-empty arcs. Each node is then split into three copies
    (before, inside and after the text), and the paths map one to one to those of `graph`.
    """
    leaves_start, enters_end = flag_outer_arcs(graph, arc_count)
    if is_empty is None:
        return PositionedArcs(graph, None, leaves_start, enters_end, np.zeros_like(enters_end))
    enters_end, is_empty = enters_end[graph.input_arcs], is_empty[graph.input_arcs]
    # A path without text changes phase on its final arc, which thus carries the end of the text.
    transitions = [
        (BEFORE_TEXT, BEFORE_TEXT, is_empty),
        (BEFORE_TEXT, INSIDE_TEXT, ~is_empty),
        (BEFORE_TEXT, AFTER_TEXT, ~is_empty | enters_end),
        (INSIDE_TEXT, INSIDE_TEXT, np.ones_like(is_empty)),
        (INSIDE_TEXT, AFTER_TEXT, ~is_empty),
        (AFTER_TEXT, AFTER_TEXT, is_empty),
    ]
    source_phases, target_phases, is_allowed = map(np.array, zip(*transitions, strict=True))
    arcs, transition_indices = np.nonzero(is_allowed.T)
    sources, targets = source_phases[transition_indices], target_phases[transition_indices]
    copies, retained = split_nodes(graph, PHASE_COUNT, arcs, sources, targets)
    is_trailing = sources[retained] == AFTER_TEXT
    return PositionedArcs(
        copies,
        graph.input_arcs[arcs[retained]],
        sources[retained] == BEFORE_TEXT,
        ~is_trailing & (targets[retained] == AFTER_TEXT),
        is_trailing,
    )


def split_by_state(
    arcs: PositionedArcs, next_states: Int64Array
) -> tuple[PositionedArcs, Int64Array]:
    """Return `arcs` with a copy of each for every automaton state before it, and those states.

    A path starts in state 0, and input arc i leads from state s to `next_states[i, s]`.
    """
    graph, state_count = arcs.graph, next_states.shape[1]
    copied_arcs, states = np.divmod(np.arange(len(graph.sources) * state_count), state_count)
    input_arcs = graph.input_arcs[copied_arcs]
    enters_end = flag_outer_arcs(graph, len(next_states))[1][input_arcs]
    targets = np.where(enters_end, state_count - 1, next_states[input_arcs, states])
    copies, retained = split_nodes(graph, state_count, copied_arcs, states, targets)
    rows = input_arcs[retained]
    original_arcs = rows if arcs.original_arcs is None else arcs.original_arcs[rows]
    flags = arcs.is_first[rows], arcs.is_last[rows], arcs.is_trailing[rows]
    return PositionedArcs(copies, original_arcs, *flags), states[retained]


def split_nodes(
    graph: Graph,
    copy_count: int,
    arcs: Int64Array,
    source_copies: Int64Array,
    target_copies: Int64Array,
) -> tuple[Graph, Int64Array]:
    """Return a graph with `copy_count` copies of each node, and its arcs' indices in `arcs`.

    Arc `arcs[i]` of `graph` leads from copy `source_copies[i]` to copy `target_copies[i]`. A path
    leads from the first copy of a start node to the last copy of an end node.
    """
    node_bounds = graph.node_bounds * copy_count
    sources = graph.sources[arcs] * copy_count + source_copies
    targets = graph.targets[arcs] * copy_count + target_copies
    copies = build_graph(
        ArcList(sources, targets, node_bounds, node_bounds[:-1], node_bounds[1:] - 1)
    )
    return copies._replace(input_arcs=np.arange(len(copies.input_arcs))), copies.input_arcs


def iter_paths(graph: Graph, lattice: int) -> Iterator[list[int]]:
    """Yield the input arcs of each path of `lattice`, in lexicographic order."""
    node, end_node = graph.node_bounds[lattice], graph.node_bounds[lattice + 1] - 1
    path: list[int] = []
    while True:
        while node != end_node:
            path.append(graph.outgoing_bounds[node])
            node = graph.targets[path[-1]]
        yield graph.input_arcs[path].tolist()
        while path and path[-1] + 1 == graph.outgoing_bounds[graph.sources[path[-1]] + 1]:
            path.pop()
        if not path:
            return
        path[-1] += 1
        node = graph.targets[path[-1]]


@kernel
def measure_paths(
    graph: Graph, arc_sizes: Int64Array, max_count: int
) -> tuple[Int64Array, Int64Array]:
    """Return each lattice's number of paths, up to `max_count`, and its largest sum of `arc_sizes`.

    `arc_sizes` is indexed by input arc, and `max_count` is below 2**62.
    """
    lattice_count, node_count = len(graph.node_bounds) - 1, graph.node_bounds[-1]
    counts, sizes = np.zeros(node_count, np.int64), np.zeros(node_count, np.int64)
    path_counts, path_sizes = np.zeros(lattice_count, np.int64), np.zeros(lattice_count, np.int64)
    for lattice in range(lattice_count):
        start, end = graph.node_bounds[lattice], graph.node_bounds[lattice + 1] - 1
        counts[start] = 1
        for arc in range(graph.outgoing_bounds[start], graph.outgoing_bounds[end]):
            source, target = graph.sources[arc], graph.targets[arc]
            counts[target] = min(counts[target] + counts[source], max_count)
            sizes[target] = max(sizes[target], sizes[source] + arc_sizes[graph.input_arcs[arc]])
        path_counts[lattice], path_sizes[lattice] = counts[end], sizes[end]
    return path_counts, path_sizes


@kernel
def flag_outer_arcs(graph: Graph, arc_count: int) -> tuple[BoolArray, BoolArray]:
    """Return masks of the `arc_count` input arcs of `graph`: from a start node, to an end node."""
    leaves_start, enters_end = np.zeros(arc_count, np.bool_), np.zeros(arc_count, np.bool_)
    for lattice in range(len(graph.node_bounds) - 1):
        start, end = graph.node_bounds[lattice], graph.node_bounds[lattice + 1] - 1
        for arc in range(graph.outgoing_bounds[start], graph.outgoing_bounds[start + 1]):
            leaves_start[graph.input_arcs[arc]] = True
        for i in range(graph.incoming_bounds[end], graph.incoming_bounds[end + 1]):
            enters_end[graph.input_arcs[graph.incoming_arcs[i]]] = True
    return leaves_start, enters_end


@kernel
def _group_indices(keys: Int64Array, key_count: int) -> tuple[Int64Array, Int64Array]:
    """Return each key's range in the stable sort order of `keys`, and that order."""
    bounds, order = np.zeros(key_count + 2, np.int64), np.zeros(len(keys), np.int64)
    for key in keys:
        bounds[key + 2] += 1
    for key in range(key_count):
        bounds[key + 2] += bounds[key + 1]
    for index in range(len(keys)):
        order[bounds[keys[index] + 1]] = index
        bounds[keys[index] + 1] += 1
    return bounds[:-1], order


@kernel
def _sort_arcs(arcs: ArcList) -> tuple[int, int, Graph]:
    """Return a status, a lattice index, and the Graph of `arcs` (Kahn's algorithm).

    Unless the status is VALID, the index is that of the first invalid lattice.
    """
    node_count, arc_count = arcs.node_bounds[-1], len(arcs.sources)
    bounds, outgoing = _group_indices(arcs.sources, node_count)
    in_degrees, order = np.zeros(node_count, np.int64), np.zeros(node_count, np.int64)
    new_nodes, node_bounds = np.zeros(node_count, np.int64), np.zeros(len(arcs.ends) + 1, np.int64)
    follows_start, precedes_end = np.zeros(node_count, np.bool_), np.zeros(node_count, np.bool_)
    for target in arcs.targets:
        in_degrees[target] += 1

    status, lattice, retained_count = VALID, 0, 0
    for lattice in range(len(arcs.starts)):
        first_node, end_node = arcs.node_bounds[lattice], arcs.node_bounds[lattice + 1]
        follows_start[arcs.starts[lattice]] = precedes_end[arcs.ends[lattice]] = True
        head = tail = first_node
        for node in range(first_node, end_node):
            if not in_degrees[node]:
                order[tail], tail = node, tail + 1
        while head < tail:
            node, head = order[head], head + 1
            for i in range(bounds[node], bounds[node + 1]):
                target = arcs.targets[outgoing[i]]
                follows_start[target] |= follows_start[node]
                in_degrees[target] -= 1
                if not in_degrees[target]:
                    order[tail], tail = target, tail + 1
        if tail < end_node or not follows_start[arcs.ends[lattice]]:
            status, node_count = CYCLE if tail < end_node else UNREACHABLE_END, 0
            break
        for rank in range(end_node - 1, first_node - 1, -1):
            for i in range(bounds[order[rank]], bounds[order[rank] + 1]):
                precedes_end[order[rank]] |= precedes_end[arcs.targets[outgoing[i]]]
        for rank in range(first_node, end_node):
            new_nodes[order[rank]] = retained_count
            retained_count += follows_start[order[rank]] & precedes_end[order[rank]]
        node_bounds[lattice + 1] = retained_count

    sources, targets = np.zeros(arc_count, np.int64), np.zeros(arc_count, np.int64)
    input_arcs, arc_count = np.zeros(arc_count, np.int64), 0
    for node in order[:node_count]:
        for i in range(bounds[node], bounds[node + 1]):
            target = arcs.targets[outgoing[i]]
            if follows_start[node] and precedes_end[target]:
                sources[arc_count], targets[arc_count] = new_nodes[node], new_nodes[target]
                input_arcs[arc_count] = outgoing[i]
                arc_count += 1
    sources, targets, input_arcs = sources[:arc_count], targets[:arc_count], input_arcs[:arc_count]
    outgoing_bounds = _group_indices(sources, retained_count)[0]
    incoming_bounds, incoming = _group_indices(targets, retained_count)
    graph = Graph(
        node_bounds, outgoing_bounds, incoming_bounds, incoming, sources, targets, input_arcs
    )
    return status, lattice, graph
