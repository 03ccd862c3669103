"""The kernels that score an n-gram model: sequences, (state, token) steps, and alternatives.

The hypotheses of an n-best list mostly repeat each other. A token's score depends only on the start
state or on the order - 1 preceding tokens, so a sequence is compared with an earlier one, its
reference, and copies the scores of their common prefix and of most of their common suffix.
"""

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import (
    ZERO,
    Pointer,
    allocate_on_stack,
    copy_bytes,
    get_address,
    int64,
    make_pointer,
)
from ngramd.models.ngram.lookup import Segments, score_chunk
from ngramd.models.ngram.table import ARRAY_SIZE, CHUNK_SIZE, get_table, prefetch_entry

# The columns of a plan, which has a row per sequence. The tokens before PREFIX_STOP and those from
# SUFFIX_START on copy the scores of REFERENCE. The tokens between them are scored, after enough
# preceding tokens to rebuild their context.
REFERENCE, PREFIX_STOP, SUFFIX_START, PLAN_COLUMN_COUNT = range(4)


@kernel
def score_sequences(
    tables: Int64Array, states: Int64Array, ids: Int32Array, offsets: Int64Array
) -> tuple[Float64Array, Int32Array, Int64Array]:
    """Return the fields of `TokenScores` for each `ids[offsets[i]:offsets[i + 1]]`.

    Sequence i is scored under `tables` after `states[i]`, or after the only row of `states`.
    """
    sequence_count = len(offsets) - 1
    end_states = np.empty((sequence_count, states.shape[1]), np.int64)
    for sequence in range(sequence_count):
        for column in range(states.shape[1]):
            end_states[sequence, column] = states[sequence if len(states) > 1 else 0, column]
    log_probs, orders = np.empty(len(ids), np.float64), np.empty(len(ids), np.int32)
    if sequence_count < 2 or len(ids) <= sequence_count * len(tables):
        _score_in_place(tables, end_states, ids, offsets, log_probs, orders)
        return log_probs, orders, end_states

    plan = np.empty((sequence_count, PLAN_COLUMN_COUNT), np.int64)
    new_ids, new_offsets = np.empty(len(ids), np.int32), np.empty(len(offsets), np.int64)
    _plan_reuse(len(tables) - 1, end_states, ids, offsets, plan, new_ids, new_offsets)
    _score_in_place(tables, end_states, new_ids, new_offsets, log_probs, orders)
    if new_offsets[sequence_count] == len(ids):
        return log_probs, orders, end_states
    all_log_probs, all_orders = np.empty(len(ids), np.float64), np.empty(len(ids), np.int32)
    _expand_scores(
        plan, offsets, new_offsets, log_probs, orders, all_log_probs, all_orders, end_states
    )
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


@inline
def _offset_ids(ids: Int32Array, index: int) -> Pointer:
    """Return a pointer to `ids[index]`."""
    return make_pointer(get_address(ids) + 4 * index, np.int32)


@internal_kernel
def _plan_reuse(
    context_length: int,
    states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
    plan: Int64Array,
    new_ids: Int32Array,
    new_offsets: Int64Array,
) -> None:
    """Fill `plan`, and write the `ids` that must be scored to `new_ids` and `new_offsets`.

    Sequence i is `ids[offsets[i]:offsets[i + 1]]` after `states[i]`. A score depends on
    `context_length` preceding tokens.
    """
    reference = new_offsets[0] = ZERO
    for sequence in range(len(plan)):
        start, stop = offsets[sequence], offsets[sequence + 1]
        size, reference_stop = stop - start, offsets[reference + 1]
        max_count = min(size, reference_stop - offsets[reference]) if sequence else 0
        for column in range(states.shape[1]):
            max_count *= states[sequence, column] == states[reference, column]
        prefix_size = _count_equal_items(
            _offset_ids(ids, start), _offset_ids(ids, offsets[reference]), ZERO + 1, max_count
        )
        suffix_size = _count_equal_items(
            _offset_ids(ids, stop - 1), _offset_ids(ids, reference_stop - 1), ZERO - 1, max_count
        )
        if 4 * (prefix_size + suffix_size - 1) <= size:  # unrelated: it may start another list
            reference, prefix_size, suffix_size = sequence, ZERO, ZERO
        suffix_start = size - max(suffix_size - context_length, 0)
        prefix_stop = min(prefix_size, suffix_start)
        count = suffix_start - max(prefix_stop - context_length, 0)
        if prefix_stop == suffix_start < size:  # every score and the end state are copied
            count = 0
        plan[sequence, REFERENCE] = reference
        plan[sequence, PREFIX_STOP], plan[sequence, SUFFIX_START] = prefix_stop, suffix_start
        source = get_address(ids) + 4 * (start + suffix_start - count)
        copy_bytes(get_address(new_ids) + 4 * new_offsets[sequence], source, 4 * count)
        new_offsets[sequence + 1] = new_offsets[sequence] + count


@internal_kernel
def _expand_scores(
    plan: Int64Array,
    offsets: Int64Array,
    new_offsets: Int64Array,
    new_log_probs: Float64Array,
    new_orders: Int32Array,
    log_probs: Float64Array,
    orders: Int32Array,
    end_states: Int64Array,
) -> None:
    """Fill `log_probs` and `orders`, and copy rows of `end_states`, as `plan` specifies.

    `new_log_probs` and `new_orders` hold the computed scores, delimited by `new_offsets`. `offsets`
    delimits the sequences of the output.
    """
    for sequence in range(len(plan)):
        reference, start, stop = plan[sequence, REFERENCE], offsets[sequence], offsets[sequence + 1]
        prefix_stop = start + plan[sequence, PREFIX_STOP]
        suffix_start = start + plan[sequence, SUFFIX_START]
        for source, target, item_size in (
            (get_address(new_log_probs), get_address(log_probs), ZERO + 8),
            (get_address(new_orders), get_address(orders), ZERO + 4),
        ):
            size = item_size * (prefix_stop - start)
            copy_bytes(target + item_size * start, target + item_size * offsets[reference], size)
            size = item_size * (suffix_start - prefix_stop)
            source_stop = source + item_size * new_offsets[sequence + 1]
            copy_bytes(target + item_size * prefix_stop, source_stop - size, size)
            size = item_size * (stop - suffix_start)
            reference_stop = target + item_size * offsets[reference + 1]
            copy_bytes(target + item_size * suffix_start, reference_stop - size, size)
        for column in range(end_states.shape[1] if suffix_start < stop else 0):
            end_states[sequence, column] = end_states[reference, column]


@internal_kernel
def _score_in_place(
    tables: Int64Array,
    states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
    log_probs: Float64Array,
    orders: Int32Array,
) -> None:
    """Write the scores of each `ids[offsets[i]:offsets[i + 1]]` to `log_probs` and `orders`.

    Sequence i is scored under `tables` after `states[i]`, which is replaced by its end state.
    """
    segment_offsets, addresses = (
        allocate_on_stack(ARRAY_SIZE, np.int64),
        allocate_on_stack(ARRAY_SIZE, np.int64),
    )
    sequence, segment_offsets[0], id_count = ZERO, 0, offsets[len(offsets) - 1]
    for start in range(0, id_count, CHUNK_SIZE):
        stop, position, count = min(start + CHUNK_SIZE, id_count), start, ZERO
        while position < stop:
            while offsets[sequence + 1] <= position:
                sequence += 1
            addresses[count] = get_address(states) + 8 * states.shape[1] * sequence
            position, count = min(offsets[sequence + 1], stop), count + 1
            segment_offsets[count] = position - start
        score_chunk(
            tables,
            Segments(count, segment_offsets, addresses, addresses),
            _offset_ids(ids, start),
            make_pointer(get_address(log_probs) + 8 * start, np.float64),
            make_pointer(get_address(orders) + 4 * start, np.int32),
        )


@internal_kernel
def score_steps(
    tables: Int64Array,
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
    offsets, orders = (
        allocate_on_stack(ARRAY_SIZE, np.int64),
        allocate_on_stack(ARRAY_SIZE, np.int32),
    )
    sources, targets = (
        allocate_on_stack(ARRAY_SIZE, np.int64),
        allocate_on_stack(ARRAY_SIZE, np.int64),
    )
    state_bytes, offsets[0] = 8 * states.shape[1], 0
    for start in range(0, count, CHUNK_SIZE):
        size = min(CHUNK_SIZE, count - start)
        for i in range(size):
            offsets[i + 1] = i + 1
            sources[i] = get_address(states) + state_rows[start + i] * state_bytes
            targets[i] = get_address(next_states) + (start + i) * state_bytes
        score_chunk(
            tables,
            Segments(size, offsets, sources, targets),
            _offset_ids(ids, start),
            make_pointer(get_address(log_probs) + 8 * start, np.float64),
            orders,
        )


@internal_kernel
def score_step(
    tables: Int64Array, state_address: int, word: int, next_state_address: int
) -> tuple[float, int]:
    """Return the log probability and the order of `word` after the state at `state_address`.

    The next state is written to `next_state_address`. With one token, only the lookups of different
    orders can overlap, so the entries in all `tables` are prefetched.
    """
    for length in range(1, len(tables)):
        context = make_pointer(state_address, np.int64)[length - 1]
        if context >= 0:
            prefetch_entry(get_table(tables, length), context, word)
    offsets, addresses = allocate_on_stack(2, np.int64), allocate_on_stack(2, np.int64)
    ids, log_probs, orders = (
        allocate_on_stack(1, np.int32),
        allocate_on_stack(1, np.float64),
        allocate_on_stack(1, np.int32),
    )
    offsets[0], offsets[1], ids[0] = 0, 1, word
    addresses[0], addresses[1] = state_address, next_state_address
    segments = Segments(
        ZERO + 1, offsets, addresses, make_pointer(get_address(addresses) + 8, np.int64)
    )
    score_chunk(tables, segments, ids, log_probs, orders)
    return log_probs[0], int64(orders[0])


@kernel
def score_alternatives(tables: Int64Array, state: Int64Array, ids: Int32Array) -> Float64Array:
    """Return the log probability of each of `ids` as the next token after `state`."""
    states = state.reshape(1, len(state))
    return score_sequences(tables, states, ids, np.arange(len(ids) + 1))[0]
