"""The most probable texts of a lattice, each summed over its paths.

This is an A* search over prefixes of texts, which determinizes the automaton only as far as needed.
A prefix has an element for each state that its paths reach, and the states' bounds give the
heuristic. The problem is NP-hard, so the search prunes once it has used its step budget.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Int64Array
from ngramd.decoding.backward import (
    NO_ARC,
    PATH_BOOST,
    PATH_LOG_PROB,
    PATH_MERGED_SCORE,
    PATH_POSTERIOR,
    PATH_TOTAL,
    PATH_VALUE_COUNT,
)
from ngramd.decoding.lattice_search import SearchResult
from ngramd.decoding.search_arrays import grow_array
from ngramd.decoding.step_scorer import ScoringSession, StepScorer, poll_for_abort
from ngramd.decoding.text_automaton import (
    END_SYMBOL,
    EPSILON,
    FINAL_STATE,
    MIN_FACTOR,
    START_SYMBOL,
    SearchedLattice,
    TextAutomaton,
    build_automaton,
    count_transitions,
)
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.models.base import LanguageModel

# Work is counted in visited transitions. These are the costs of a step and of a stored element.
STEP_WORK, ELEMENT_WORK = 8, 64
MIN_PREFIXES_PER_LENGTH = 16  # after the budget is used; or else top_k
# After this fraction of the budget, an element this far below its prefix's best one is dropped.
UNPRUNED_BUDGET_FRACTION, LOG_MARGIN = 1 / 16, 36.0
LOG_TOLERANCE = math.log(1e-6)  # a dropped mass below this part of the last text's is disregarded
TIE_TOLERANCE = 1e-9
NO_INDEX = -1
ELEMENT = np.dtype(
    [
        ("log_mass", np.float64),
        ("best_total", np.float64),  # of one path
        ("weight", np.float64),  # mass times bound, relative to the prefix's scale; 0 if dropped
        ("state", np.int32),
        ("previous", np.int32),  # the element and the transition before it on that path
        ("transition", np.int32),
    ]
)
PREFIX = np.dtype(
    [
        ("log_scale", np.float64),
        ("first_element", np.int64),
        ("end_element", np.int64),
        ("final_element", np.int64),  # that of FINAL_STATE, or NO_INDEX
        ("length", np.int64),
    ]
)


class TextBounds(NamedTuple):
    """Limits on the search for `top_k` texts. It prunes after `budget_steps`."""

    top_k: int
    budget_steps: int
    max_steps: int


class DistinctTexts(NamedTuple):
    """If `step_count` exceeds `max_steps`, the search was abandoned and `result` has no texts."""

    result: SearchResult
    is_exact: bool
    step_count: int


def find_distinct_texts(
    model: LanguageModel, lattice: SearchedLattice, result: SearchResult, bounds: TextBounds
) -> DistinctTexts:
    """Return the `result` of searching `lattice`, with the best path of each of its best texts."""
    transition_count = count_transitions(lattice)
    if transition_count > bounds.max_steps // 4:  # each takes the memory of 4 steps or more
        return DistinctTexts(result, False, bounds.max_steps + 1)
    automaton = build_automaton(lattice, transition_count)
    with ScoringSession(model, np.zeros(0, np.int32), 1) as poller:
        elements, finals, log_missed_bound, work = _search_prefixes(automaton, bounds, poller)
    step_count = transition_count + work // STEP_WORK
    if step_count > bounds.max_steps:
        return DistinctTexts(result, False, step_count)
    bounds_by_path, transition_indices = _trace_paths(automaton, elements, finals)
    transitions = automaton.transitions[transition_indices]
    edges = lattice.trellis.edges[transitions["edge"]]
    totals = elements["log_mass"][finals]
    values = np.empty((len(finals), PATH_VALUE_COUNT))
    values[:, PATH_TOTAL] = totals
    values[:, PATH_POSTERIOR] = np.exp(np.minimum(totals - result.log_mass, 0.0))
    values[:, PATH_LOG_PROB] = np.add.reduceat(edges["log_prob"], bounds_by_path[:-1])
    values[:, PATH_BOOST] = np.add.reduceat(edges["boost"], bounds_by_path[:-1])
    values[:, PATH_MERGED_SCORE] = totals - elements["best_total"][finals]
    last_total = totals.min() if len(finals) == bounds.top_k else -math.inf
    result = result._replace(
        path_bounds=np.array([0, len(finals)]),
        arc_bounds=bounds_by_path,
        path_arcs=transitions["arc"].astype(np.int64),
        path_values=values,
    )
    return DistinctTexts(result, bool(log_missed_bound <= last_total + TIE_TOLERANCE), step_count)


@inline
def _get_transition_range(automaton: TextAutomaton, element: Array) -> range:
    """Return the indices of the transitions that leave `element`; none if it was dropped."""
    state = automaton.states[element["state"]]
    end = state["end_transition"] if element["weight"] else state["first_transition"]
    return range(state["first_transition"], end)


@internal_kernel
def _find_next_symbol(
    automaton: TextAutomaton, elements: Array, prefix: Array, previous: int, symbols: Int64Array
) -> tuple[int, float, int]:
    """Return the best symbol to extend `prefix` after `previous`, its log bound, and the work.

    Symbols are ordered by descending bound, then by id. The symbol is EPSILON if there is none, and
    `previous` is EPSILON for the first. `symbols` is scratch space.
    """
    sums = automaton.symbol_sums
    symbol_count = work = 0
    for index in range(prefix["first_element"], prefix["end_element"]):
        for i in _get_transition_range(automaton, elements[index]):
            symbol = automaton.transitions[i]["symbol"]
            work += 1
            if symbol != EPSILON:
                symbols[symbol_count] = symbol
                symbol_count += sums[symbol] == 0.0
                sums[symbol] += elements[index]["weight"] * automaton.transitions[i]["share"]
    previous_sum = math.inf if previous == EPSILON else sums[previous]
    best_symbol = int64(EPSILON)
    best_sum = 0.0
    for i in range(symbol_count):
        symbol = symbols[i]
        value = sums[symbol]
        sums[symbol] = 0.0
        is_after = value < previous_sum or (value == previous_sum and symbol > previous)
        if is_after and (value > best_sum or (value == best_sum and symbol < best_symbol)):
            best_symbol = symbol
            best_sum = value
    log_bound = prefix["log_scale"] + math.log(best_sum) if best_sum else -math.inf
    return best_symbol, log_bound, work


@internal_kernel
def _follow_symbol(
    automaton: TextAutomaton,
    elements: Array,
    source: int,
    symbol: int,
    prefix: Array,
    state_elements: Int64Array,
) -> None:
    """Add to `prefix`, the newest one, the transitions of `symbol` from the element `source`.

    `state_elements` has each state's latest element.
    """
    for i in _get_transition_range(automaton, elements[source]):
        transition = automaton.transitions[i]
        if transition["symbol"] != symbol:
            continue
        state = transition["target"]
        log_mass = elements[source]["log_mass"] + transition["total"]
        best_total = elements[source]["best_total"] + transition["total"]
        is_new = state_elements[state] < prefix["first_element"]
        if is_new:
            state_elements[state] = prefix["end_element"]
            prefix["end_element"] += 1
        element = elements[state_elements[state]]
        element["state"] = state
        element["log_mass"] = log_mass if is_new else np.logaddexp(element["log_mass"], log_mass)
        if is_new or best_total > element["best_total"]:
            element["best_total"] = best_total
            element["previous"] = source
            element["transition"] = i
        log_bound = element["log_mass"] + automaton.states[state]["log_bound"]
        if symbol != EPSILON:
            prefix["log_scale"] = max(prefix["log_scale"], log_bound)


@kernel
def _close_prefix(
    automaton: TextAutomaton,
    elements: Array,
    prefix: Array,
    state_elements: Int64Array,
    log_margin: float,
) -> float:
    """Follow the empty transitions of `prefix`, in topological order, and weigh its elements.

    Drops those below its scale by more than `log_margin`, and returns their largest log bound.
    """
    negated_states = [ZERO][:0]  # empty, with an item type for Numba
    queued_end = prefix["first_element"]
    log_dropped_bound = -math.inf
    while True:
        for index in range(queued_end, prefix["end_element"]):
            heapq.heappush(negated_states, -int64(elements[index]["state"]))
        queued_end = prefix["end_element"]
        if not negated_states:
            return log_dropped_bound
        state = -heapq.heappop(negated_states)
        index = state_elements[state]
        element = elements[index]
        log_bound = element["log_mass"] + automaton.states[state]["log_bound"]
        if log_bound < prefix["log_scale"] - log_margin:
            element["weight"] = 0.0
            log_dropped_bound = max(log_dropped_bound, log_bound)
            continue
        element["weight"] = max(math.exp(log_bound - prefix["log_scale"]), MIN_FACTOR)
        _follow_symbol(automaton, elements, index, int64(EPSILON), prefix, state_elements)
        if state == FINAL_STATE:
            prefix["final_element"] = index


@inline
def _start_prefix(prefix: Array, first_element: int, length: int) -> None:
    prefix["log_scale"] = -math.inf
    prefix["first_element"] = prefix["end_element"] = first_element
    prefix["final_element"] = NO_INDEX
    prefix["length"] = length


@kernel
def _search_prefixes(
    automaton: TextAutomaton, bounds: TextBounds, poller: StepScorer
) -> tuple[Array, Int64Array, float, int]:
    """Return the elements, each text's final element, a log bound on what was missed, and the work.

    The queue holds only the best unvisited extension of each prefix, and each complete text.
    """
    state_count = len(automaton.states)
    state_elements = np.zeros(state_count, np.int64)
    length_counts = np.zeros(state_count + 1, np.int64)
    symbols = np.empty(len(automaton.symbol_sums) + 1, np.int64)
    prefixes = np.empty(1, PREFIX)
    _start_prefix(prefixes[0], ZERO, ZERO)
    prefixes[0]["log_scale"] = 0.0
    prefixes[0]["end_element"] = 1
    elements = np.zeros(1, ELEMENT)
    elements[0]["state"] = state_count - 1
    elements[0]["weight"] = 1.0
    prefix_count = 1
    finals = np.empty(1, np.int64)
    text_count = work = polled_work = 0
    log_missed_bound = -math.inf
    # Of equal bounds the newest prefix is first, so that ties are searched depth first.
    queue = [(0.0, ZERO, int64(START_SYMBOL))]
    while queue and text_count < bounds.top_k and work // STEP_WORK <= bounds.max_steps:
        negated_bound, negated_index, symbol = heapq.heappop(queue)
        if symbol == END_SYMBOL:
            if text_count == len(finals):
                finals = grow_array(finals, text_count + 1)
            finals[text_count] = prefixes[-negated_index]["final_element"]
            text_count += 1
            continue
        length = prefixes[-negated_index]["length"] + 1
        budget_fraction = work / STEP_WORK / bounds.budget_steps
        is_full = length_counts[length] >= max(bounds.top_k, MIN_PREFIXES_PER_LENGTH)
        if is_full and budget_fraction > 1:
            log_missed_bound = max(log_missed_bound, -negated_bound)
            continue
        if poll_for_abort(poller, work - polled_work):
            break
        polled_work = work
        length_counts[length] += 1
        element_count = prefixes[prefix_count - 1]["end_element"]
        if element_count + state_count > len(elements):
            elements = grow_array(elements, element_count + state_count)
        if prefix_count == len(prefixes):
            prefixes = grow_array(prefixes, prefix_count + 1)
        parent = prefixes[-negated_index]
        child = prefixes[prefix_count]
        _start_prefix(child, element_count, length)
        for source in range(parent["first_element"], parent["end_element"]):
            _follow_symbol(automaton, elements, source, symbol, child, state_elements)
        log_margin = LOG_MARGIN if budget_fraction > UNPRUNED_BUDGET_FRACTION else math.inf
        log_dropped_bound = _close_prefix(automaton, elements, child, state_elements, log_margin)
        log_missed_bound = max(log_missed_bound, log_dropped_bound - LOG_TOLERANCE)
        work += ELEMENT_WORK * (child["end_element"] - element_count + 1)
        if child["final_element"] != NO_INDEX:
            log_mass = elements[child["final_element"]]["log_mass"]
            heapq.heappush(queue, (-log_mass, -prefix_count, int64(END_SYMBOL)))
        for index, previous in ((-negated_index, symbol), (prefix_count, int64(EPSILON))):
            next_symbol, log_bound, visit_count = _find_next_symbol(
                automaton, elements, prefixes[index], previous, symbols
            )
            work += 2 * visit_count  # each was also tested by `_follow_symbol`
            if next_symbol != EPSILON:
                heapq.heappush(queue, (-log_bound, -index, next_symbol))
        prefix_count += 1
    return elements, finals[:text_count], log_missed_bound, work


@kernel
def _trace_paths(
    automaton: TextAutomaton, elements: Array, finals: Int64Array
) -> tuple[Int64Array, Int64Array]:
    """Return each path's range, and the transitions with an arc on the best paths to `finals`."""
    bounds = np.zeros(len(finals) + 1, np.int64)
    transitions = np.empty(len(finals), np.int64)
    count = 0
    for path in range(len(finals) - 1, -1, -1):  # all is collected in reverse
        bounds[path + 1] = count
        index = finals[path]
        while index:
            transition = elements[index]["transition"]
            if automaton.transitions[transition]["arc"] != NO_ARC:
                if count == len(transitions):
                    transitions = grow_array(transitions, count + 1)
                transitions[count] = transition
                count += 1
            index = elements[index]["previous"]
    for path in range(len(finals)):
        bounds[path + 1] = count - bounds[path + 1]
    return bounds, transitions[:count][::-1]
