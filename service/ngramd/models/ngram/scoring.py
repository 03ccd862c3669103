"""The kernels that score an n-gram model: sequences, (state, token) steps, and alternatives.

The hypotheses of an n-best list mostly repeat each other. A token's score depends only on the start
state or on the order - 1 preceding tokens, so a sequence is compared with an earlier one, its
reference, and copies the scores of their common prefix and of most of their common suffix.
"""

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import Pointer, allocate_on_stack, copy_items, get_pointer
from ngramd.models.arguments import check_sequences, check_state_count
from ngramd.models.ngram.lookup import Segments, check_states, score_chunk
from ngramd.models.ngram.table import (
    ARRAY_SIZE,
    CHUNK_SIZE,
    NgramTables,
    count_tables,
    get_table,
    prefetch_entry,
)

# A sequence's tokens before `prefix_stop`, and those from `suffix_start` on, copy the scores of the
# sequence `reference`. Those between are scored, after enough tokens to rebuild their context.
PLAN_DTYPE = np.dtype([(name, np.int64) for name in ("reference", "prefix_stop", "suffix_start")])


@kernel
def score_sequences(
    tables: NgramTables, states: Int64Array, ids: Int32Array, offsets: Int64Array
) -> tuple[Float64Array, Int32Array, Int64Array]:
    """Return the fields of `TokenScores` for each `ids[offsets[i]:offsets[i + 1]]`.

    Sequence i is scored under `tables` after `states[i]`, or after the only row of `states`.
    Raises InputError if an argument is out of range.
    """
    check_state_count(states, offsets)
    check_sequences(ids, offsets, tables.descriptors[0].vocabulary_size)
    check_states(tables, get_pointer(states), len(states), states.shape[1])
    sequence_count, order = len(offsets) - 1, count_tables(tables)
    end_states = np.empty((sequence_count, states.shape[1]), np.int64)
    for sequence in range(sequence_count):
        for column in range(states.shape[1]):
            end_states[sequence, column] = states[sequence if len(states) > 1 else 0, column]
    log_probs, orders = np.empty(len(ids), np.float64), np.empty(len(ids), np.int32)
    if sequence_count < 2 or len(ids) <= sequence_count * order:
        score_in_place(tables, end_states, ids, offsets, log_probs, orders)
        return log_probs, orders, end_states

    plans = np.empty(sequence_count, PLAN_DTYPE)
    new_ids, new_offsets = np.empty(len(ids), np.int32), np.empty(len(offsets), np.int64)
    _plan_reuse(order - 1, end_states, ids, offsets, plans, new_ids, new_offsets)
    score_in_place(tables, end_states, new_ids, new_offsets, log_probs, orders)
    if new_offsets[sequence_count] == len(ids):
        return log_probs, orders, end_states
    all_log_probs, all_orders = np.empty(len(ids), np.float64), np.empty(len(ids), np.int32)
    _expand_values(plans, offsets, new_offsets, log_probs, all_log_probs)
    _expand_values(plans, offsets, new_offsets, orders, all_orders)
    for sequence in range(sequence_count):
        if offsets[sequence] + plans[sequence].suffix_start < offsets[sequence + 1]:
            for column in range(states.shape[1]):
                end_states[sequence, column] = end_states[plans[sequence].reference, column]
    return all_log_probs, all_orders, end_states


@inline
def _count_equal_items(left: Pointer, right: Pointer, step: int, max_count: int) -> int:
    """Return the length of the common prefix of `left` and `right`, at most `max_count`.

    Both are read at the indices 0, `step`, 2 * `step`, and so on.
    """
    count = ZERO
    while count < max_count and left[count * step] == right[count * step]:
        count += 1
    return count


@internal_kernel
def _plan_reuse(
    context_length: int,
    states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
    plans: Array,
    new_ids: Int32Array,
    new_offsets: Int64Array,
) -> None:
    """Fill `plans`, and write the `ids` that must be scored to `new_ids` and `new_offsets`.

    Sequence i is `ids[offsets[i]:offsets[i + 1]]` after `states[i]`. A score depends on
    `context_length` preceding tokens.
    """
    reference = new_offsets[0] = ZERO
    for sequence in range(len(plans)):
        own_ids = get_pointer(ids) + offsets[sequence]
        size = offsets[sequence + 1] - offsets[sequence]
        reference_ids = get_pointer(ids) + offsets[reference]
        reference_size = offsets[reference + 1] - offsets[reference]
        max_count = min(size, reference_size) if sequence else 0
        for column in range(states.shape[1]):
            max_count *= states[sequence, column] == states[reference, column]
        prefix_size = _count_equal_items(own_ids, reference_ids, ZERO + 1, max_count)
        suffix_size = _count_equal_items(
            own_ids + size - 1, reference_ids + reference_size - 1, ZERO - 1, max_count
        )
        if 4 * (prefix_size + suffix_size - 1) <= size:  # unrelated: it may start another list
            reference, prefix_size, suffix_size = sequence, ZERO, ZERO
        plan = plans[sequence]
        plan.reference = reference
        plan.suffix_start = size - max(suffix_size - context_length, 0)
        plan.prefix_stop = min(prefix_size, plan.suffix_start)
        count = plan.suffix_start - max(plan.prefix_stop - context_length, 0)
        if plan.prefix_stop == plan.suffix_start < size:  # all scores and the end state are copied
            count = 0
        target = get_pointer(new_ids) + new_offsets[sequence]
        copy_items(target, own_ids + plan.suffix_start - count, count)
        new_offsets[sequence + 1] = new_offsets[sequence] + count


@internal_kernel
def _expand_values(
    plans: Array, offsets: Int64Array, new_offsets: Int64Array, new_values: Array, values: Array
) -> None:
    """Fill `values`, which has one per token and is delimited by `offsets`, as `plans` specify.

    `new_values` holds those of the scored tokens, delimited by `new_offsets`.
    """
    output = get_pointer(values)
    for sequence in range(len(plans)):
        plan, target = plans[sequence], output + offsets[sequence]
        copy_items(target, output + offsets[plan.reference], plan.prefix_stop)
        scored_count = plan.suffix_start - plan.prefix_stop
        scored = get_pointer(new_values) + new_offsets[sequence + 1] - scored_count
        copy_items(target + plan.prefix_stop, scored, scored_count)
        suffix_size = offsets[sequence + 1] - offsets[sequence] - plan.suffix_start
        suffix = output + offsets[plan.reference + 1] - suffix_size
        copy_items(target + plan.suffix_start, suffix, suffix_size)


@internal_kernel
def score_in_place(
    tables: NgramTables,
    states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
    log_probs: Float64Array,
    orders: Int32Array,
) -> None:
    """Write the scores of each `ids[offsets[i]:offsets[i + 1]]` to `log_probs` and `orders`.

    Sequence i is scored under `tables` after `states[i]`, which is replaced by its end state. The
    arguments are not checked.
    """
    segment_offsets = allocate_on_stack(ARRAY_SIZE, np.int64)
    state_indices = allocate_on_stack(ARRAY_SIZE, np.int64)
    state_items = get_pointer(states)
    segment_offsets[0] = sequence = ZERO
    id_count = offsets[len(offsets) - 1]
    for start in range(0, id_count, CHUNK_SIZE):
        stop = min(start + CHUNK_SIZE, id_count)
        position, count = start, ZERO
        while position < stop:
            while offsets[sequence + 1] <= position:
                sequence += 1
            state_indices[count] = sequence * states.shape[1]
            position = min(offsets[sequence + 1], stop)
            count += 1
            segment_offsets[count] = position - start
        score_chunk(
            tables,
            Segments(
                count, segment_offsets, state_items, state_indices, state_items, state_indices
            ),
            get_pointer(ids) + start,
            get_pointer(log_probs) + start,
            get_pointer(orders) + start,
        )


@internal_kernel
def score_steps(
    tables: NgramTables,
    states: Int64Array,
    state_rows: Int32Array,
    ids: Int32Array,
    count: int,
    log_probs: Float64Array,
    next_states: Int64Array,
) -> None:
    """Score `ids[i]` after `states[state_rows[i]]` for each i below `count`.

    Writes the natural log probability to `log_probs[i]` and the new state to `next_states[i]`,
    which must not overlap a row that is read. Cache misses overlap within a call.
    """
    offsets = allocate_on_stack(ARRAY_SIZE, np.int64)
    orders = allocate_on_stack(ARRAY_SIZE, np.int32)
    sources = allocate_on_stack(ARRAY_SIZE, np.int64)
    targets = allocate_on_stack(ARRAY_SIZE, np.int64)
    offsets[0] = 0
    for start in range(0, count, CHUNK_SIZE):
        size = min(CHUNK_SIZE, count - start)
        for i in range(size):
            offsets[i + 1] = i + 1
            sources[i] = state_rows[start + i] * states.shape[1]
            targets[i] = (start + i) * states.shape[1]
        score_chunk(
            tables,
            Segments(
                size, offsets, get_pointer(states), sources, get_pointer(next_states), targets
            ),
            get_pointer(ids) + start,
            get_pointer(log_probs) + start,
            orders,
        )


@internal_kernel
def score_step(
    tables: NgramTables, state: Pointer, word: int, next_state: Pointer
) -> tuple[float, int]:
    """Return the log probability and the order of `word` after `state`, and write `next_state`.

    With one token, only the lookups of different orders can overlap, so the entries in all `tables`
    are prefetched.
    """
    for length in range(1, count_tables(tables)):
        if state[length - 1] >= 0:
            prefetch_entry(get_table(tables, length), state[length - 1], word)
    offsets, state_indices = allocate_on_stack(2, np.int64), allocate_on_stack(1, np.int64)
    offsets[0], offsets[1] = 0, 1
    state_indices[0] = 0
    ids = allocate_on_stack(1, np.int32)
    ids[0] = word
    log_probs, orders = allocate_on_stack(1, np.float64), allocate_on_stack(1, np.int32)
    segments = Segments(ZERO + 1, offsets, state, state_indices, next_state, state_indices)
    score_chunk(tables, segments, ids, log_probs, orders)
    return log_probs[0], int64(orders[0])


@kernel
def score_alternatives(tables: NgramTables, state: Int64Array, ids: Int32Array) -> Float64Array:
    """Return the log probability of each of `ids` as the next token after `state`."""
    states = state.reshape(1, len(state))
    return score_sequences(tables, states, ids, np.arange(len(ids) + 1))[0]
