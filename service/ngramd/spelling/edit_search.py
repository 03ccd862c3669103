"""A beam search for the words within an edit cost of a typed string (Brill and Moore, 2000).

A hypothesis is a node of the vocabulary's trie, an index into the typed string, and the cost of the
edits that align the two. Each step consumes at least one typed character: a match, a default edit,
or a rule that rewrites a substring. Hypotheses at one index compete by their priority: the edit
cost plus the unigram cost of the most probable word below the node.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ngramd.common.arrays import Float32Array, Int32Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import allocate_on_stack
from ngramd.spelling.error_model import (
    BOUNDARY_SYMBOL,
    MAX_RULE_LENGTH,
    ErrorModel,
    list_builtin_rules,
)
from ngramd.vocabulary.prefix_trie import (
    NO_NODE,
    NO_WORD,
    ROOT,
    PrefixTrie,
    build_prefix_trie,
    find_child,
)

# The costs of single edits that no rule covers.
SUBSTITUTION_COST, OMISSION_COST, INSERTION_COST, TRANSPOSITION_COST = 9.0, 7.5, 9.0, 6.5
MAX_SINGLE_EDIT_COST = max(SUBSTITUTION_COST, OMISSION_COST, INSERTION_COST, TRANSPOSITION_COST)
UNIGRAM_WEIGHT = 0.6  # of the unigram cost in a priority
BEAM_WIDTH = 32  # hypotheses expanded at each index
ROW_SIZE = 256  # hash table slots at each index
MAX_ROW_LOAD = 220
STACK_SIZE = 1024
APOSTROPHE, LOWERCASE_A, LOWERCASE_Z = b"'az"
RULE_SEPARATOR = 0  # between the typed and the intended side, in the trie of rules


class Beam(NamedTuple):
    """The hypotheses of the edit search.

    Row i is a hash set of the hypotheses that have consumed i typed characters.
    """

    nodes: Int32Array  # [typed + 1, ROW_SIZE]; 0 is a free slot, since no hypothesis is at the root
    costs: Float32Array  # [typed + 1, ROW_SIZE]
    counts: Int32Array  # by row
    bounds: Float32Array  # by row: the largest priority that is still admitted
    max_cost: float
    width: int


_RULE_TRIES: WeakKeyDictionary[ErrorModel, PrefixTrie] = WeakKeyDictionary()


def get_rule_trie(error_model: ErrorModel) -> PrefixTrie:
    """Return the trie of the built-in rules and those of `error_model`, as "typed NUL intended"."""
    if (trie := _RULE_TRIES.get(error_model)) is None:
        trie = _RULE_TRIES[error_model] = _build_rule_trie(error_model)
    return trie


def _build_rule_trie(error_model: ErrorModel) -> PrefixTrie:
    rules, entries = error_model.rules, list(list_builtin_rules().items())
    entries += [((typed, text), cost) for typed, row in rules.items() for text, cost in row.items()]
    keys = [chr(RULE_SEPARATOR).join(sides) for sides, _ in entries]
    trie = build_prefix_trie(keys, -np.array([cost for _, cost in entries]))
    # In place of its index, a rule's node holds its cost in hundredths of a nat.
    costs = np.array([round(100 * cost) for _, cost in entries] + [NO_WORD], np.int32)
    node_costs = costs[trie.word_indices]
    node_costs.flags.writeable = False
    return trie._replace(word_indices=node_costs)


@inline
def _compute_priority(words: PrefixTrie, node: int, cost: float) -> float:
    return cost - UNIGRAM_WEIGHT * float(words.best_scores[node])


@internal_kernel
def _find_priority_bound(words: PrefixTrie, beam: Beam, row: int, count: int) -> float:
    """Return a priority that about `count` hypotheses of `row` do not exceed, by bisection."""
    priorities, size = allocate_on_stack(ROW_SIZE, np.float32), 0
    for slot in range(ROW_SIZE):
        priorities[size] = _compute_priority(words, beam.nodes[row, slot], beam.costs[row, slot])
        size += beam.nodes[row, slot] != 0
    low, high = 0.0, float(beam.bounds[row])
    for _ in range(9):
        middle, admitted_count = (low + high) / 2, 0
        for index in range(size):
            admitted_count += priorities[index] <= middle
        low, high = (low, middle) if admitted_count >= count else (middle, high)
    return high


@inline
def _add_hypothesis(words: PrefixTrie, beam: Beam, row: int, node: int, cost: float) -> None:
    """Add (`node`, `cost`) to `row` of `beam`, unless its cost or priority exceeds the maximum.

    NO_NODE is ignored. If `row` already has `node`, the lower cost is retained.
    """
    is_admissible = node != NO_NODE and cost <= beam.max_cost
    if is_admissible and _compute_priority(words, node, cost) <= beam.bounds[row]:
        _insert_hypothesis(words, beam, row, node, cost)


@internal_kernel
def _insert_hypothesis(words: PrefixTrie, beam: Beam, row: int, node: int, cost: float) -> None:
    slot = (node * 0x9E3779B1 >> 16) % ROW_SIZE
    while beam.nodes[row, slot] != 0 and beam.nodes[row, slot] != node:
        slot = (slot + 1) % ROW_SIZE
    if beam.nodes[row, slot] == node:
        beam.costs[row, slot] = min(beam.costs[row, slot], cost)
    elif beam.counts[row] < MAX_ROW_LOAD:
        beam.nodes[row, slot], beam.costs[row, slot] = node, cost
        beam.counts[row] += 1
        if beam.counts[row] % (2 * beam.width) == 0:
            beam.bounds[row] = _find_priority_bound(words, beam, row, beam.width)


@internal_kernel
def _apply_rules(
    words: PrefixTrie, rules: PrefixTrie, beam: Beam, row: int, node: int, rule: int, cost: float
) -> None:
    """Add to `row` each descendant of `node` that an intended side below `rule` spells."""
    word_nodes, rule_nodes = (
        allocate_on_stack(STACK_SIZE, np.int64),
        allocate_on_stack(STACK_SIZE, np.int64),
    )
    word_nodes[0], rule_nodes[0], size = node, rule, 1
    while size:
        size -= 1
        node, rule = word_nodes[size], rule_nodes[size]
        if rules.word_indices[rule] != NO_WORD:
            _add_hypothesis(words, beam, row, node, cost + 0.01 * rules.word_indices[rule])
        # Both lists of children are sorted by symbol, so they are merged.
        child, rule_child = int64(words.first_children[node]), int64(rules.first_children[rule])
        while (
            child < words.first_children[node + 1] and rule_child < rules.first_children[rule + 1]
        ):
            difference = words.symbols[child] - rules.symbols[rule_child]
            if difference == 0 and size < STACK_SIZE:
                min_cost = cost - rules.best_scores[rule_child]
                word_nodes[size], rule_nodes[size] = child, rule_child
                priority = _compute_priority(words, child, min_cost)
                size += min_cost <= beam.max_cost and priority <= beam.bounds[row]
            child += difference <= 0
            rule_child += difference >= 0


@inline
def _is_letter_or_apostrophe(symbol: int) -> bool:
    """Return whether the normalized `symbol` is neither BOUNDARY nor an ASCII digit or sign."""
    return LOWERCASE_A <= symbol <= LOWERCASE_Z or symbol == APOSTROPHE or symbol > 0x7F


@internal_kernel
def _extend_by_default_edits(
    words: PrefixTrie,
    typed: Int32Array,
    beam: Beam,
    row: int,
    node: int,
    cost: float,
) -> None:
    """Extend the hypothesis (`node`, `cost`) of `row` by a match and by each single edit.

    Only a rule removes a digit or a sign.
    """
    symbol = int64(typed[row])
    _add_hypothesis(words, beam, row + 1, find_child(words, node, symbol), cost)
    is_editable = _is_letter_or_apostrophe(symbol)
    if is_editable:
        _add_hypothesis(words, beam, row + 1, node, cost + INSERTION_COST)
    next_node = find_child(words, node, int64(typed[row + 1])) if row + 1 < len(typed) else NO_NODE
    if next_node != NO_NODE:
        swapped = find_child(words, next_node, symbol)
        _add_hypothesis(words, beam, row + 2, swapped, cost + TRANSPOSITION_COST)
    min_cost = cost + min(OMISSION_COST, SUBSTITUTION_COST)
    if min_cost > beam.max_cost or _compute_priority(words, node, min_cost) > beam.bounds[row + 1]:
        return
    for child in range(int64(words.first_children[node]), int64(words.first_children[node + 1])):
        grandchild = find_child(words, child, symbol)
        _add_hypothesis(words, beam, row + 1, grandchild, cost + OMISSION_COST)
        if is_editable and words.symbols[child] != BOUNDARY_SYMBOL:
            _add_hypothesis(words, beam, row + 1, child, cost + SUBSTITUTION_COST)


@internal_kernel
def _extend_by_rules(
    words: PrefixTrie,
    rules: PrefixTrie,
    typed: Int32Array,
    beam: Beam,
    row: int,
    node: int,
    cost: float,
) -> None:
    """Extend the hypothesis (`node`, `cost`) of `row` by each rule that applies there."""
    rule = ZERO
    for end in range(row, min(row + MAX_RULE_LENGTH, len(typed))):
        rule = find_child(rules, rule, int64(typed[end]))
        if rule == NO_NODE:
            return
        intended_sides = int64(rules.first_children[rule])  # the separator sorts first
        if rules.symbols[intended_sides] == RULE_SEPARATOR:
            min_cost = cost - rules.best_scores[intended_sides]
            priority = _compute_priority(words, node, min_cost)
            if min_cost <= beam.max_cost and priority <= beam.bounds[end + 1]:
                _apply_rules(words, rules, beam, end + 1, node, intended_sides, cost)


@kernel
def search_edits(
    words: PrefixTrie,
    rules: PrefixTrie,
    typed: Int32Array,
    max_cost: float,
    max_priority: float,
    max_count: int,
    is_single_edit: bool,
) -> tuple[Int32Array, Float32Array]:
    """Return up to `max_count` nodes of `words` reached by editing `typed`, and the edit costs.

    They are within `max_cost` and `max_priority`, and sorted by priority. `typed` starts with
    BOUNDARY, as each word in `words` does. It also ends with one if it is a complete word rather
    than a prefix. If `is_single_edit`, only matches follow an edit, and no beam prunes.
    """
    row_count = len(typed) + 1
    beam = Beam(
        np.zeros((row_count, ROW_SIZE), np.int32),
        np.zeros((row_count, ROW_SIZE), np.float32),
        np.zeros(row_count, np.int32),
        np.full(row_count, max_priority, np.float32),
        max_cost,
        ROW_SIZE if is_single_edit else BEAM_WIDTH,
    )
    _add_hypothesis(words, beam, ZERO + 1, find_child(words, ZERO + ROOT, int64(typed[0])), 0.0)
    _extend_by_rules(words, rules, typed, beam, ZERO, ZERO + ROOT, 0.0)
    for row in range(1, len(typed)):
        if beam.counts[row] > beam.width:
            beam.bounds[row] = _find_priority_bound(words, beam, row, beam.width)
        for slot in range(ROW_SIZE):
            node, cost = int64(beam.nodes[row, slot]), np.float64(beam.costs[row, slot])
            if not node:
                continue
            if is_single_edit and cost > 0:
                child = find_child(words, node, int64(typed[row]))
                _add_hypothesis(words, beam, row + 1, child, cost)
            elif _compute_priority(words, node, cost) <= beam.bounds[row]:
                _extend_by_default_edits(words, typed, beam, row, node, cost)
                _extend_by_rules(words, rules, typed, beam, row, node, cost)

    # Insertion sort, into a list with one spare item at its end.
    nodes, costs = np.empty(max_count + 1, np.int32), np.empty(max_count + 1, np.float32)
    count = 0
    for slot in range(ROW_SIZE):
        node, cost = int64(beam.nodes[-1, slot]), np.float64(beam.costs[-1, slot])
        if node:
            index, priority = count, _compute_priority(words, node, cost)
            while index and _compute_priority(words, nodes[index - 1], costs[index - 1]) > priority:
                nodes[index], costs[index] = nodes[index - 1], costs[index - 1]
                index -= 1
            nodes[index], costs[index] = node, cost
            count = min(count + 1, max_count)
    return nodes[:count], costs[:count]
