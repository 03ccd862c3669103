"""The forward pass through a lattice. Paths that reach a node in equal states are merged.

A state is that of the model and that of the boost automaton. Each node has consecutive states, and
the end node has one. An edge is an arc taken from one state of its source node, and the edges of an
arc are consecutive, in the order of those states.
"""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.decoding.graph import Graph
from ngramd.decoding.probing import define_bucket_search
from ngramd.decoding.search_arrays import (
    EMPTY_BUCKET,
    find_cutoff,
    hash_state,
    mix_hash,
)
from ngramd.decoding.step_scorer import END, START, StepScorer, copy_state, score_batch
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.ranking.boost_automaton import BoostedTexts, match_text
from ngramd.vocabulary.prefix_trie import ROOT

NO_STATE = -1  # the target of an edge that has no probability, or whose target was pruned
EDGE = np.dtype(
    [
        ("log_prob", np.float64),
        ("boost", np.float64),  # of the phrases that end on it
        ("fraction", np.float64),  # of the probability mass that reaches its target
        ("target", np.int32),
        ("next_suffix", np.int32),  # the best suffix of its target that no path has used after it
    ]
)


class ArcScores(NamedTuple):
    """The scores of the input arcs, and the language model's weight.

    An input arc adds `scores[arc] + lm_weight * log P(its tokens | state)` to a path's total, and
    the boosts of the phrases that it completes.
    """

    token_offsets: Int64Array  # [input arcs + 1], into the scorer's token ids
    scores: Float64Array
    lm_weight: float


class SearchInputs(NamedTuple):
    """What a search reads."""

    graph: Graph
    arc_scores: ArcScores
    boosted_texts: BoostedTexts  # one for each input arc
    scorer: StepScorer


class Trellis(NamedTuple):
    """The states and edges of the lattice being searched. Indices restart for each lattice."""

    state_bounds: Int64Array  # [nodes + 1]
    first_edges: Int64Array  # by arc
    edges: Array  # of EDGE
    model_states: Int64Array  # [states, state width]
    boost_nodes: Int32Array  # by state
    log_masses: Float64Array  # by state: the log sum over the paths that reach it
    scratch_values: Float64Array  # at least one item per edge into the current node
    scratch_indices: Int32Array  # at least two items per edge into the current node


@inline
def count_states(state_bounds: Int64Array, node: int) -> int:
    return int(state_bounds[node + 1] - state_bounds[node])


@internal_kernel
def expand_node(
    inputs: SearchInputs, trellis: Trellis, node: int, first_edge: int, edge_count: int
) -> None:
    """Create the `edge_count` edges into `node`, from index `first_edge` on, and its states."""
    graph = inputs.graph
    arc_scores = inputs.arc_scores
    boosted_texts = inputs.boosted_texts
    scorer = inputs.scorer
    edges = trellis.edges
    state_bounds = trellis.state_bounds
    is_end = graph.outgoing_bounds[node] == graph.outgoing_bounds[node + 1]
    state_bounds[node + 1] = state_bounds[node]
    for bucket in range(2 * edge_count):
        trellis.scratch_indices[bucket] = EMPTY_BUCKET
    edge, end_edge, batch_size = first_edge, first_edge + edge_count, ZERO
    for i in range(graph.incoming_bounds[node], graph.incoming_bounds[node + 1]):
        arc = graph.incoming_arcs[i]
        source, input_arc = graph.sources[arc], graph.input_arcs[arc]
        trellis.first_edges[arc] = edge
        for state in range(state_bounds[source], state_bounds[source + 1]):
            copy_state(scorer.states, batch_size, trellis.model_states, state)
            scorer.spans[batch_size, START] = arc_scores.token_offsets[input_arc]
            scorer.spans[batch_size, END] = arc_scores.token_offsets[input_arc + 1]
            boost, boost_node = 0.0, int64(trellis.boost_nodes[state])
            if len(boosted_texts.offsets):
                boost, boost_node = match_text(boosted_texts, input_arc, boost_node)
            edges[edge]["boost"] = boost
            # Until `_merge_batch`, this field holds the edge's node of the boost automaton.
            edges[edge]["target"] = ROOT if is_end else boost_node
            # Until `_normalize_fractions`, this field holds the edge's log mass.
            edges[edge]["fraction"] = (
                trellis.log_masses[state] + arc_scores.scores[input_arc] + boost
            )
            edge, batch_size = edge + 1, batch_size + 1
            if batch_size == len(scorer.states) or edge == end_edge:
                score_batch(scorer, batch_size)
                batch = edges[edge - batch_size : edge]
                _merge_batch(scorer, trellis, batch, arc_scores.lm_weight, node, edge_count, is_end)
                batch_size = ZERO
    _normalize_fractions(trellis, edges[first_edge:end_edge], node)


@inline
def _merge_batch(
    scorer: StepScorer,
    trellis: Trellis,
    edges: Array,
    lm_weight: float,
    node: int,
    edge_count: int,
    is_end: bool,
) -> None:
    """Set the target of each of `edges` to a state of `node`, and update its maximum log mass."""
    for row in range(len(edges)):
        edge = edges[row]
        boost_node = int64(edge["target"])
        edge["log_prob"], edge["target"] = scorer.log_probs[0, row], NO_STATE
        edge["fraction"] += lm_weight * edge["log_prob"]
        if math.isfinite(edge["fraction"]):
            if is_end:
                copy_state(scorer.states, row, trellis.model_states, 0)
            target = _find_or_add_state(
                trellis, scorer.states, row, boost_node, node, 2 * edge_count
            )
            edge["target"] = target
            trellis.log_masses[target] = max(trellis.log_masses[target], edge["fraction"])


@inline
def _is_equal_state(state: int, key: tuple[Trellis, Int64Array, int, int]) -> bool:
    trellis, model_states, row, boost_node = key
    difference = trellis.boost_nodes[state] ^ boost_node
    for column in range(model_states.shape[1]):
        difference |= trellis.model_states[state, column] ^ model_states[row, column]
    return not difference


_find_state = define_bucket_search(_is_equal_state)


@inline
def _find_or_add_state(
    trellis: Trellis,
    model_states: Int64Array,
    row: int,
    boost_node: int,
    node: int,
    bucket_count: int,
) -> int:
    """Return the state of `node` with `model_states[row]` and `boost_node`, added if it is new."""
    buckets = trellis.scratch_indices[:bucket_count]
    hash_value = mix_hash(hash_state(model_states, row), boost_node)
    bucket = _find_state(buckets, hash_value, (trellis, model_states, row, boost_node))
    if buckets[bucket] != EMPTY_BUCKET:
        return int(buckets[bucket])
    state = int(trellis.state_bounds[node + 1])
    trellis.state_bounds[node + 1] += 1
    buckets[bucket], trellis.log_masses[state] = state, -math.inf
    trellis.boost_nodes[state] = boost_node
    copy_state(trellis.model_states, state, model_states, row)
    return state


@inline
def _normalize_fractions(trellis: Trellis, edges: Array, node: int) -> None:
    """Convert the log masses of the `edges` into `node` to fractions of their targets' masses.

    Sets `trellis.log_masses` of each state of `node` to the log sum over its edges.
    """
    first_state, sums = trellis.state_bounds[node], trellis.scratch_values
    for i in range(count_states(trellis.state_bounds, node)):
        sums[i] = 0.0
    for i in range(len(edges)):
        edge = edges[i]
        if edge["target"] != NO_STATE:
            log_ratio = edge["fraction"] - trellis.log_masses[edge["target"]]
            edge["fraction"] = math.exp(log_ratio) if log_ratio else 1.0
            sums[edge["target"] - first_state] += edge["fraction"]
    for i in range(len(edges)):
        if edges[i]["target"] != NO_STATE:
            edges[i]["fraction"] /= sums[edges[i]["target"] - first_state]
    for i in range(count_states(trellis.state_bounds, node)):
        if sums[i] != 1.0:
            trellis.log_masses[first_state + i] += math.log(sums[i])


@internal_kernel
def prune_node(trellis: Trellis, node: int, beam: int, first_edge: int, edge_count: int) -> None:
    """Retain the `beam` states of `node` with the highest log mass; ties favor lower indices.

    Updates the targets of the `edge_count` edges from index `first_edge`.
    """
    first_state, state_count = trellis.state_bounds[node], count_states(trellis.state_bounds, node)
    log_masses, new_states = trellis.log_masses, trellis.scratch_indices
    for i in range(state_count):
        trellis.scratch_values[i] = log_masses[first_state + i]
    cutoff, tie_count = find_cutoff(trellis.scratch_values, state_count, beam)
    new_state = first_state
    for i in range(state_count):
        log_mass, new_states[i] = log_masses[first_state + i], NO_STATE
        if log_mass > cutoff or (log_mass == cutoff and tie_count > 0):
            tie_count -= log_mass == cutoff
            log_masses[new_state], new_states[i] = log_mass, new_state
            copy_state(trellis.model_states, new_state, trellis.model_states, first_state + i)
            trellis.boost_nodes[new_state] = trellis.boost_nodes[first_state + i]
            new_state += 1
    trellis.state_bounds[node + 1] = new_state
    for edge in range(first_edge, first_edge + edge_count):
        if trellis.edges[edge]["target"] != NO_STATE:
            trellis.edges[edge]["target"] = new_states[trellis.edges[edge]["target"] - first_state]
