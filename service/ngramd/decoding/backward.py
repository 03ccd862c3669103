"""The backward pass through a lattice: each arc's posterior, and the best paths in order.

A suffix is a path from a state to the end: one arc, then a suffix of that edge's target. Suffix i
is the best one of state i. Each state's further suffixes form a linked list, best first, that is
extended on demand (the recursive enumeration algorithm of Jiménez and Marzal, 1999).
"""

import math

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.decoding.forward import NO_STATE, ArcScores, Trellis, count_states
from ngramd.decoding.graph import Graph
from ngramd.jit import inline, internal_kernel

NO_SUFFIX, NOT_COMPUTED = NO_STATE, -2
NO_ARC = -1
SUFFIX = np.dtype(
    [
        ("total", np.float64),
        ("state", np.int32),
        ("arc", np.int32),
        ("remainder", np.int32),  # the suffix after `arc`
        ("successor", np.int32),  # the next best suffix of `state`
    ]
)
# PATH_MERGED_SCORE is what the other paths of a distinct text add to its best path's score.
PATH_TOTAL, PATH_LOG_PROB, PATH_POSTERIOR, PATH_BOOST, PATH_MERGED_SCORE = range(5)
PATH_VALUE_COUNT = 5


@inline
def get_edge(graph: Graph, trellis: Trellis, state: int, arc: int) -> Array:
    edge: Array = trellis.edges[
        trellis.first_edges[arc] + state - trellis.state_bounds[graph.sources[arc]]
    ]
    return edge


@inline
def compute_edge_total(graph: Graph, arc_scores: ArcScores, arc: int, edge: Array) -> float:
    arc_score = arc_scores.scores[graph.input_arcs[arc]]
    return float(arc_score + arc_scores.lm_weight * edge["log_prob"] + edge["boost"])


@inline
def _clear_suffix(suffix: Array, state: int) -> None:
    suffix["total"], suffix["state"], suffix["arc"] = -math.inf, state, NO_ARC
    suffix["successor"] = NOT_COMPUTED


@inline
def _relax_edge(suffix: Array, suffixes: Array, arc: int, edge: Array, edge_total: float) -> None:
    """Set `suffix` to `arc` followed by `edge["next_suffix"]`, if that has a higher total."""
    total = edge_total + suffixes[edge["next_suffix"]]["total"]
    if total > suffix["total"]:
        suffix["total"], suffix["arc"], suffix["remainder"] = total, arc, edge["next_suffix"]


@internal_kernel
def run_backward_pass(
    graph: Graph,
    arc_scores: ArcScores,
    trellis: Trellis,
    lattice: int,
    suffixes: Array,
    arc_posteriors: Float64Array,
) -> None:
    """Write the best suffix of each state of `lattice` to `suffixes`, and fill `arc_posteriors`.

    The end node must have a state. Overwrites `trellis.log_masses` with the states' posteriors.
    """
    start_node, end_node = graph.node_bounds[lattice], graph.node_bounds[lattice + 1] - 1
    end_state, state_posteriors = trellis.state_bounds[end_node], trellis.log_masses
    for state in range(end_state + 1):
        _clear_suffix(suffixes[state], state)
        state_posteriors[state] = 0.0
    suffixes[end_state]["total"], suffixes[end_state]["successor"] = 0.0, NO_SUFFIX
    state_posteriors[end_state] = 1.0
    for node in range(end_node - 1, start_node - 1, -1):
        for arc in range(graph.outgoing_bounds[node], graph.outgoing_bounds[node + 1]):
            arc_posterior = 0.0
            for i in range(count_states(trellis.state_bounds, node)):
                state = trellis.state_bounds[node] + i
                edge = trellis.edges[trellis.first_edges[arc] + i]
                edge["next_suffix"] = edge["target"]
                if edge["target"] != NO_STATE:
                    edge_total = compute_edge_total(graph, arc_scores, arc, edge)
                    _relax_edge(suffixes[state], suffixes, arc, edge, edge_total)
                    posterior = edge["fraction"] * state_posteriors[edge["target"]]
                    state_posteriors[state] += posterior
                    arc_posterior += posterior
            arc_posteriors[graph.input_arcs[arc]] = min(arc_posterior, 1.0)


@internal_kernel
def compute_successor(
    graph: Graph,
    arc_scores: ArcScores,
    trellis: Trellis,
    suffixes: Array,
    suffix_count: int,
    path: int,
    stack: Int64Array,
) -> int:
    """Set the successor of suffix `path`, and return the new `suffix_count`.

    Adds at most one suffix, and uses one item of `stack`, for each arc of `path`.
    """
    depth = 0
    while suffixes[path]["successor"] == NOT_COMPUTED:
        stack[depth], depth, path = path, depth + 1, suffixes[path]["remainder"]
    for level in range(depth - 1, -1, -1):
        suffix, successor = suffixes[stack[level]], suffixes[suffix_count]
        state, node = suffix["state"], graph.sources[suffix["arc"]]
        used_edge = get_edge(graph, trellis, state, suffix["arc"])
        used_edge["next_suffix"] = suffixes[suffix["remainder"]]["successor"]
        _clear_suffix(successor, state)
        for arc in range(graph.outgoing_bounds[node], graph.outgoing_bounds[node + 1]):
            edge = get_edge(graph, trellis, state, arc)
            if edge["next_suffix"] != NO_SUFFIX:
                edge_total = compute_edge_total(graph, arc_scores, arc, edge)
                _relax_edge(successor, suffixes, arc, edge, edge_total)
        suffix["successor"] = NO_SUFFIX if successor["arc"] == NO_ARC else suffix_count
        suffix_count += successor["arc"] != NO_ARC
    return suffix_count


@internal_kernel
def trace_path(
    graph: Graph,
    arc_scores: ArcScores,
    trellis: Trellis,
    suffixes: Array,
    path: int,
    input_arcs: Int64Array,
    values: Float64Array,
) -> int:
    """Write the `input_arcs` and the `values` of suffix `path`, and return its number of arcs."""
    arc_count, total, log_prob, posterior = 0, 0.0, 0.0, 1.0
    values[PATH_BOOST] = values[PATH_MERGED_SCORE] = 0.0
    while suffixes[path]["arc"] != NO_ARC:
        arc = suffixes[path]["arc"]
        edge = get_edge(graph, trellis, suffixes[path]["state"], arc)
        total += compute_edge_total(graph, arc_scores, arc, edge)
        log_prob += edge["log_prob"]
        posterior *= edge["fraction"]
        values[PATH_BOOST] += edge["boost"]
        input_arcs[arc_count] = graph.input_arcs[arc]
        arc_count, path = arc_count + 1, suffixes[path]["remainder"]
    values[PATH_TOTAL], values[PATH_LOG_PROB], values[PATH_POSTERIOR] = total, log_prob, posterior
    return arc_count
