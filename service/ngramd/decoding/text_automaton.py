"""A searched lattice as an automaton over symbols, with a bound on the best text of each state.

The mass of a text is the sum of exp(total) over its paths. A state's bound is at least the mass of
every text from it to the end. For a first symbol w it is

    H(q, w) = sum over arcs of w: weight * max_v H(target, v)
              + sum over empty arcs: weight * H(target, w)

A state stores H for its best symbol, and the second largest H in place of all others, so the
computation is linear in the edges. The bound is exact if no two paths have the same text.
"""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.decoding.arc_symbols import ArcSymbols
from ngramd.decoding.backward import NO_ARC, compute_edge_total, get_edge
from ngramd.decoding.forward import NO_STATE, ArcScores, Trellis
from ngramd.decoding.graph import Graph
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64

EPSILON, END_SYMBOL, START_SYMBOL, FIRST_SYMBOL = range(-1, 3)
FINAL_STATE = 0
# Raising a factor to this keeps a bound valid, and a product of two factors from underflowing.
MIN_FACTOR = 1e-150
TRANSITION = np.dtype(
    [
        ("total", np.float64),
        ("share", np.float64),  # exp(total) times the target's bound, relative to the source's
        ("target", np.int32),
        ("symbol", np.int32),
        ("edge", np.int32),  # of the trellis
        ("arc", np.int32),  # the input arc; NO_ARC for its symbols after the first
    ]
)
STATE = np.dtype(
    [
        ("log_bound", np.float64),
        ("runner_up_ratio", np.float64),  # the bound for any other first symbol, relative to it
        ("best_symbol", np.int32),
        ("first_transition", np.int32),
        ("end_transition", np.int32),
    ]
)


class TextAutomaton(NamedTuple):
    """An acyclic automaton whose transitions lead to lower states.

    It starts at its last state, which has one transition, of START_SYMBOL.
    """

    states: Array  # of STATE
    transitions: Array  # of TRANSITION
    symbol_sums: Float64Array  # by symbol: scratch space, which is zero between uses


class SearchedLattice(NamedTuple):
    """A graph of one lattice that has a path, after the forward pass."""

    graph: Graph
    arc_scores: ArcScores
    trellis: Trellis
    original_arcs: Int64Array  # by input arc: its index in `symbols`
    symbols: ArcSymbols


def count_transitions(lattice: SearchedLattice) -> int:
    """Return an upper bound on the number of transitions of the automaton of `lattice`."""
    graph = lattice.graph
    symbol_counts = np.diff(lattice.symbols.bounds)[lattice.original_arcs[graph.input_arcs]]
    state_counts = np.diff(lattice.trellis.state_bounds)[graph.sources]
    return int(state_counts @ np.maximum(symbol_counts, 1)) + 1


@inline
def _set_transition(
    transition: Array, symbol: int, target: int, total: float, edge: int, arc: int
) -> None:
    transition["symbol"] = symbol
    transition["target"] = target
    transition["total"] = total
    transition["edge"] = edge
    transition["arc"] = arc


@inline
def _get_first_symbol(states: Array, transition: Array) -> int:
    """Return the symbol of `transition` or, if it has none, the best symbol of its target."""
    if transition["symbol"] == EPSILON:
        return int(states[transition["target"]]["best_symbol"])
    return int(transition["symbol"])


@internal_kernel
def _add_state(automaton: TextAutomaton, index: int, transition_count: int) -> None:
    """Set state `index` to own the next `transition_count` transitions, and compute its bound."""
    states = automaton.states
    sums = automaton.symbol_sums
    state = states[index]
    state["first_transition"] = states[index - 1]["end_transition"]
    state["end_transition"] = state["first_transition"] + transition_count
    indices = range(state["first_transition"], state["end_transition"])
    log_scale = -math.inf
    for i in indices:
        transition = automaton.transitions[i]
        log_scale = max(log_scale, transition["total"] + states[transition["target"]]["log_bound"])
    common_sum = 0.0  # what the empty arcs add for every symbol
    for i in indices:
        transition = automaton.transitions[i]
        target = states[transition["target"]]
        share = max(math.exp(transition["total"] + target["log_bound"] - log_scale), MIN_FACTOR)
        transition["share"] = share
        common_share = share * target["runner_up_ratio"] if transition["symbol"] == EPSILON else 0.0
        common_sum += common_share
        sums[_get_first_symbol(states, transition)] += share - common_share
    best_sum = second_sum = 0.0
    state["best_symbol"] = END_SYMBOL
    for i in indices:
        symbol = _get_first_symbol(states, automaton.transitions[i])
        second_sum = max(second_sum, min(sums[symbol], best_sum))
        if sums[symbol] > best_sum:
            best_sum = sums[symbol]
            state["best_symbol"] = symbol
        sums[symbol] = 0.0
    bound = common_sum + best_sum
    state["log_bound"] = log_scale + math.log(bound)
    state["runner_up_ratio"] = (common_sum + second_sum) / bound
    for i in indices:
        automaton.transitions[i]["share"] /= bound


@internal_kernel
def _convert_state(
    lattice: SearchedLattice,
    automaton: TextAutomaton,
    new_states: Int64Array,
    node: int,
    state: int,
    state_count: int,
) -> int:
    """Add the trellis `state` of `node` to the `state_count` states, and return their new number.

    `new_states[state]` becomes its index, or NO_STATE if no path leads from it to the end.
    """
    graph = lattice.graph
    symbols = lattice.symbols
    arcs = range(graph.outgoing_bounds[node], graph.outgoing_bounds[node + 1])
    # An arc of several symbols becomes a chain of states. `next_suffix` holds the chain's head.
    for arc in arcs:
        edge = get_edge(graph, lattice.trellis, state, arc)
        head = NO_STATE if edge["target"] == NO_STATE else new_states[edge["target"]]
        row = lattice.original_arcs[graph.input_arcs[arc]]
        occurrence = symbols.bounds[row + 1] - 1
        while head != NO_STATE and occurrence > symbols.bounds[row]:
            transition = automaton.transitions[automaton.states[state_count - 1]["end_transition"]]
            symbol = FIRST_SYMBOL + symbols.ids[occurrence]
            _set_transition(transition, symbol, head, 0.0, ZERO, NO_ARC)
            _add_state(automaton, state_count, ZERO + 1)
            head = state_count
            state_count += 1
            occurrence -= 1
        edge["next_suffix"] = head
    first_transition = automaton.states[state_count - 1]["end_transition"]
    transition_count = ZERO
    for arc in arcs:
        edge = get_edge(graph, lattice.trellis, state, arc)
        if edge["next_suffix"] != NO_STATE:
            row = lattice.original_arcs[graph.input_arcs[arc]]
            is_empty = symbols.bounds[row] == symbols.bounds[row + 1]
            _set_transition(
                automaton.transitions[first_transition + transition_count],
                EPSILON if is_empty else FIRST_SYMBOL + symbols.ids[symbols.bounds[row]],
                int64(edge["next_suffix"]),
                compute_edge_total(graph, lattice.arc_scores, arc, edge),
                lattice.trellis.first_edges[arc] + state - lattice.trellis.state_bounds[node],
                graph.input_arcs[arc],
            )
            transition_count += 1
    if not transition_count:
        new_states[state] = NO_STATE
        return state_count
    _add_state(automaton, state_count, transition_count)
    new_states[state] = state_count
    return state_count + 1


def build_automaton(lattice: SearchedLattice, transition_count: int) -> TextAutomaton:
    """Return the automaton of `lattice`, which has at most `transition_count` transitions."""
    automaton = TextAutomaton(
        np.zeros(transition_count + 1, STATE),  # the unused pages are never touched
        np.empty(transition_count, TRANSITION),
        np.zeros(FIRST_SYMBOL + len(lattice.symbols.ids)),
    )
    new_states = np.full(lattice.trellis.state_bounds[-1], FINAL_STATE, np.int64)
    state_count = _convert_states(lattice, automaton, new_states)
    return automaton._replace(states=automaton.states[:state_count])


@kernel
def _convert_states(
    lattice: SearchedLattice, automaton: TextAutomaton, new_states: Int64Array
) -> int:
    """Fill `automaton`, whose zeroed first state is FINAL_STATE, and return its state count."""
    state_bounds = lattice.trellis.state_bounds
    state_count = ZERO + 1
    for node in range(len(state_bounds) - 3, -1, -1):  # from the one before the end node
        for state in range(state_bounds[node], state_bounds[node + 1]):
            state_count = _convert_state(lattice, automaton, new_states, node, state, state_count)
    transition = automaton.transitions[automaton.states[state_count - 1]["end_transition"]]
    _set_transition(transition, START_SYMBOL, new_states[0], 0.0, ZERO, NO_ARC)
    _add_state(automaton, state_count, ZERO + 1)
    return state_count + 1
