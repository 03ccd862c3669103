"""The search through a batch of lattices of token ids, as one compiled call."""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.decoding.backward import (
    NO_SUFFIX,
    PATH_VALUE_COUNT,
    SUFFIX,
    compute_successor,
    run_backward_pass,
    trace_path,
)
from ngramd.decoding.forward import (
    EDGE,
    ArcScores,
    SearchInputs,
    Trellis,
    count_states,
    expand_node,
    prune_node,
)
from ngramd.decoding.graph import Graph
from ngramd.decoding.search_arrays import grow_array
from ngramd.decoding.step_scorer import ScoringSession, copy_state, poll_for_abort
from ngramd.jit import inline, kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.models.base import LanguageModel
from ngramd.ranking.boost_automaton import BoostedTexts
from ngramd.vocabulary.prefix_trie import ROOT

INITIAL_CAPACITY = 256
NOT_PRUNED = 0
SYMBOLS_PER_STEP = 16  # of the boost automaton


class SearchBounds(NamedTuple):
    """Limits on a search. A step is one token of one edge, or an edge without tokens.

    A lattice may take what earlier ones have left of `shared_steps`, and at least `min_steps` plus
    `min_steps_per_arc` for each of its arcs. Its beam narrows to fit.
    """

    top_k: int
    beam: int  # the maximum number of states at a node
    shared_steps: int
    min_steps: int
    min_steps_per_arc: float


class SearchResult(NamedTuple):
    """The best paths of each lattice, best first. Paths without a probability are omitted."""

    path_bounds: Int64Array  # [lattices + 1]: each lattice's range of paths
    arc_bounds: Int64Array  # [paths + 1]: each path's range of `path_arcs`
    path_arcs: Int64Array  # input arcs
    path_values: Float64Array  # [paths, PATH_VALUE_COUNT]
    arc_posteriors: Float64Array  # by input arc
    beams: Int64Array  # by lattice: the narrowest beam that pruned a state, or NOT_PRUNED
    step_count: int
    trellis: Trellis  # of the last lattice
    log_mass: float  # of all paths of the last lattice, if it has one


def search_lattices(
    model: LanguageModel,
    start_states: Int64Array,
    graph: Graph,
    token_ids: Int32Array,
    arc_scores: ArcScores,
    bounds: SearchBounds,
    boosted_texts: BoostedTexts,
) -> SearchResult:
    """Return the best paths and arc posteriors of `graph` under `model`.

    `start_states` has one row for each lattice, or one row for all. `boosted_texts` has one text
    for each input arc.
    """
    with ScoringSession(model, token_ids, start_states.shape[1]) as scorer:
        inputs = SearchInputs(graph, arc_scores, boosted_texts, scorer)
        return _search_lattices(inputs, start_states, bounds)


@inline
def _count_steps(graph: Graph, arc_steps: Int64Array, first_node: int, end_node: int) -> int:
    """Return the steps of the arcs out of nodes [`first_node`, `end_node`), at one state each."""
    step_count = 0
    for arc in range(graph.outgoing_bounds[first_node], graph.outgoing_bounds[end_node]):
        step_count += arc_steps[graph.input_arcs[arc]]
    return step_count


@inline
def _fill_arc_steps(
    token_offsets: Int64Array, symbol_offsets: Int64Array, arc_steps: Int64Array
) -> None:
    """Write the steps of each input arc to `arc_steps`. `symbol_offsets` may be empty."""
    for arc in range(len(arc_steps)):
        arc_steps[arc] = max(token_offsets[arc + 1] - token_offsets[arc], 1)
        if len(symbol_offsets):
            arc_steps[arc] += (symbol_offsets[arc + 1] - symbol_offsets[arc]) // SYMBOLS_PER_STEP


@inline
def _count_incoming_edges(graph: Graph, state_bounds: Int64Array, node: int) -> int:
    edge_count = 0
    for i in range(graph.incoming_bounds[node], graph.incoming_bounds[node + 1]):
        edge_count += count_states(state_bounds, graph.sources[graph.incoming_arcs[i]])
    return edge_count


@kernel
def _reserve_capacity(
    trellis: Trellis, state_count: int, edge_count: int, new_edges: int
) -> Trellis:
    """Return `trellis` with capacity for `new_edges` more edges, and a new state for each."""
    edges = trellis.edges
    if edge_count + new_edges > len(edges):
        edges = grow_array(edges, edge_count + new_edges)
    model_states = trellis.model_states
    boost_nodes = trellis.boost_nodes
    log_masses = trellis.log_masses
    if state_count + new_edges > len(log_masses):
        model_states = grow_array(model_states, state_count + new_edges)
        boost_nodes = grow_array(boost_nodes, state_count + new_edges)
        log_masses = grow_array(log_masses, state_count + new_edges)
    scratch_values = trellis.scratch_values
    scratch_indices = trellis.scratch_indices
    if new_edges > len(scratch_values):
        scratch_values = np.empty(2 * new_edges, np.float64)
        scratch_indices = np.empty(4 * new_edges, np.int32)
    return Trellis(
        state_bounds=trellis.state_bounds,
        first_edges=trellis.first_edges,
        edges=edges,
        model_states=model_states,
        boost_nodes=boost_nodes,
        log_masses=log_masses,
        scratch_values=scratch_values,
        scratch_indices=scratch_indices,
    )


@inline
def _has_capacity(trellis: Trellis, state_count: int, edge_count: int, new_edges: int) -> bool:
    return (
        edge_count + new_edges <= len(trellis.edges)
        and state_count + new_edges <= len(trellis.log_masses)
        and new_edges <= len(trellis.scratch_values)
    )


@kernel
def _search_lattices(
    inputs: SearchInputs, start_states: Int64Array, bounds: SearchBounds
) -> SearchResult:
    graph = inputs.graph
    arc_scores = inputs.arc_scores
    scorer = inputs.scorer
    arc_steps = np.empty(len(arc_scores.scores), np.int64)
    _fill_arc_steps(arc_scores.token_offsets, inputs.boosted_texts.offsets, arc_steps)
    node_bounds, lattice_count = graph.node_bounds, len(graph.node_bounds) - 1
    state_bounds = np.empty(node_bounds[-1] + 1, np.int64)
    trellis = Trellis(
        state_bounds=state_bounds,
        first_edges=np.empty(len(graph.sources), np.int64),
        edges=np.empty(INITIAL_CAPACITY, EDGE),
        model_states=np.empty((INITIAL_CAPACITY, start_states.shape[1]), np.int64),
        boost_nodes=np.empty(INITIAL_CAPACITY, np.int32),
        log_masses=np.empty(INITIAL_CAPACITY, np.float64),
        scratch_values=np.empty(INITIAL_CAPACITY, np.float64),
        scratch_indices=np.empty(2 * INITIAL_CAPACITY, np.int32),
    )
    suffixes, stack = np.empty(INITIAL_CAPACITY, SUFFIX), np.empty(node_bounds[-1], np.int64)
    path_bounds, beams = np.zeros(lattice_count + 1, np.int64), np.zeros(lattice_count, np.int64)
    arc_bounds, path_arcs = np.zeros(lattice_count + 1, np.int64), np.empty(len(stack), np.int64)
    path_values = np.empty((lattice_count, PATH_VALUE_COUNT), np.float64)
    arc_posteriors = np.zeros(len(arc_scores.scores), np.float64)
    path_count = step_count = ZERO
    log_mass = 0.0

    for lattice in range(lattice_count):
        start, end = node_bounds[lattice], node_bounds[lattice + 1] - 1
        arc_count = graph.outgoing_bounds[end] - graph.outgoing_bounds[start]
        min_steps = bounds.min_steps + int(bounds.min_steps_per_arc * arc_count)
        max_step_count = max(bounds.shared_steps, step_count + min_steps)
        state_bounds[start], state_bounds[start + 1], trellis.log_masses[0] = 0, 1, 0.0
        trellis.boost_nodes[0] = ROOT
        copy_state(trellis.model_states, 0, start_states, min(lattice, len(start_states) - 1))
        step_count += _count_steps(graph, arc_steps, start, start + 1)
        remaining_steps, edge_count = _count_steps(graph, arc_steps, start + 1, end), ZERO
        for node in range(start + 1, end + 1):
            new_edges = _count_incoming_edges(graph, state_bounds, node)
            if poll_for_abort(scorer, new_edges):
                state_bounds[end] = state_bounds[end + 1] = 0
                break
            if not _has_capacity(trellis, state_bounds[node], edge_count, new_edges):
                trellis = _reserve_capacity(trellis, state_bounds[node], edge_count, new_edges)
            expand_node(inputs, trellis, node, edge_count, new_edges)
            affordable_states = (max_step_count - step_count) // max(remaining_steps, 1)
            beam = max(min(bounds.beam, affordable_states), 1)
            if count_states(state_bounds, node) > beam:
                prune_node(trellis, node, beam, edge_count, new_edges)
                beams[lattice] = beam if beams[lattice] == NOT_PRUNED else min(beam, beams[lattice])
            node_steps = _count_steps(graph, arc_steps, node, node + 1)
            step_count += count_states(state_bounds, node) * node_steps
            remaining_steps, edge_count = remaining_steps - node_steps, edge_count + new_edges

        suffix_count, max_path_length = state_bounds[end + 1], end - start
        path = ZERO if count_states(state_bounds, end) else NO_SUFFIX
        while path != NO_SUFFIX:
            if suffix_count + max_path_length > len(suffixes):
                suffixes = grow_array(suffixes, suffix_count + max_path_length)
            if path_count == len(path_values):
                path_values = grow_array(path_values, path_count + 1)
                arc_bounds = grow_array(arc_bounds, len(path_values) + 1)
            first_arc = arc_bounds[path_count]
            if first_arc + max_path_length > len(path_arcs):
                path_arcs = grow_array(path_arcs, first_arc + max_path_length)
            if path_count == path_bounds[lattice]:
                log_mass = trellis.log_masses[state_bounds[end]]
                run_backward_pass(graph, arc_scores, trellis, lattice, suffixes, arc_posteriors)
            arcs, values = path_arcs[first_arc:], path_values[path_count]
            length = trace_path(graph, arc_scores, trellis, suffixes, path, arcs, values)
            path_count += 1
            arc_bounds[path_count] = first_arc + length
            if path_count - path_bounds[lattice] == bounds.top_k or poll_for_abort(scorer, length):
                break
            suffix_count = compute_successor(
                graph, arc_scores, trellis, suffixes, suffix_count, path, stack
            )
            path = suffixes[path]["successor"]
        path_bounds[lattice + 1] = path_count

    return SearchResult(
        path_bounds,
        arc_bounds[: path_count + 1],
        path_arcs[: arc_bounds[path_count]],
        path_values[:path_count],
        arc_posteriors,
        beams,
        step_count,
        trellis,
        log_mass,
    )
