"""The kernels that score an n-gram model: sequences, (state, token) steps, and alternatives."""

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.jit import internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import Pointer, allocate_on_stack, copy_items, get_pointer
from ngramd.models.arguments import check_sequences, check_state_count
from ngramd.models.base import TokenScores
from ngramd.models.ngram.lookup import Segments, check_states, score_chunk
from ngramd.models.ngram.reuse import (
    SegmentWork,
    Workspace,
    compute_scratch_size,
    create_workspace,
    expand_values,
    plan_segments,
)
from ngramd.models.ngram.table import (
    ARRAY_SIZE,
    CHUNK_SIZE,
    NgramTables,
    count_tables,
    get_table,
    prefetch_entry,
)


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
    sequence_count, width = len(offsets) - 1, states.shape[1]
    log_probs, orders = np.empty(len(ids), np.float64), np.empty(len(ids), np.int32)
    scores = TokenScores(log_probs, orders, np.empty((sequence_count, width), np.int64))
    if len(ids) <= sequence_count * count_tables(tables):  # too short to share scores
        _score_short_sequences(
            tables, states, ids, offsets, np.empty(sequence_count, np.int64), scores
        )
    else:
        scratch = np.empty(compute_scratch_size(states, ids, offsets), np.int64)
        _score_long_sequences(tables, states, ids, offsets, scratch, scores)
    return scores.log_probs, scores.orders, scores.end_states


@internal_kernel
def _score_short_sequences(
    tables: NgramTables,
    states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
    start_rows: Int64Array,
    scores: TokenScores,
) -> None:
    """Fill `scores`, with each sequence as one segment. `start_rows` is scratch space."""
    width, end_states = states.shape[1], get_pointer(scores.end_states)
    for sequence in range(len(start_rows)):
        start_rows[sequence] = sequence
        state = get_pointer(states) + (sequence * width if len(states) > 1 else ZERO)
        for column in range(width):
            end_states[sequence * width + column] = state[column]
    work = SegmentWork(
        offsets=get_pointer(offsets),
        start_rows=get_pointer(start_rows),
        states=end_states,
        ids=get_pointer(ids),
        log_probs=get_pointer(scores.log_probs),
        orders=get_pointer(scores.orders),
    )
    _score_segments(tables, work, len(start_rows), ZERO, width)


@internal_kernel
def _score_long_sequences(
    tables: NgramTables,
    states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
    scratch: Int64Array,
    scores: TokenScores,
) -> None:
    """Fill `scores` from the result of `score_unshared_tokens`."""
    workspace, width = score_unshared_tokens(tables, states, ids, offsets, scratch), states.shape[1]
    for sequence in range(len(offsets) - 1):
        start = offsets[sequence]
        expand_values(
            workspace, sequence, workspace.segments.log_probs, get_pointer(scores.log_probs) + start
        )
        expand_values(
            workspace, sequence, workspace.segments.orders, get_pointer(scores.orders) + start
        )
        end_state = workspace.segments.states + workspace.plans[sequence].end_row * width
        copy_items(get_pointer(scores.end_states) + sequence * width, end_state, width)


@internal_kernel
def score_unshared_tokens(
    tables: NgramTables,
    states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
    scratch: Int64Array,
) -> Workspace:
    """Score the tokens that the sequences do not share, and return their workspace in `scratch`.

    The arguments are those of `score_sequences`, and are not checked.
    """
    workspace = create_workspace(states, ids, offsets, scratch)
    segment_count = plan_segments(count_tables(tables) - 1, states, ids, offsets, workspace)
    _score_segments(tables, workspace.segments, segment_count, len(states), states.shape[1])
    return workspace


@internal_kernel
def _score_segments(
    tables: NgramTables, work: SegmentWork, segment_count: int, first_end_row: int, width: int
) -> None:
    """Score the segments of `work` in order, a chunk at a time. A state has `width` items.

    Segment i writes the state `first_end_row` + i, from which a later one may start.
    """
    chunk_offsets = allocate_on_stack(ARRAY_SIZE, np.int64)
    sources = allocate_on_stack(ARRAY_SIZE, np.int64)
    targets = allocate_on_stack(ARRAY_SIZE, np.int64)
    offsets, id_count = work.offsets, work.offsets[segment_count]
    chunk_offsets[0] = segment = ZERO
    for start in range(0, id_count, CHUNK_SIZE):
        stop = min(start + CHUNK_SIZE, id_count)
        position, count = start, ZERO
        while position < stop:
            while offsets[segment + 1] <= position:
                segment += 1
            targets[count] = (first_end_row + segment) * width
            is_continued = offsets[segment] < position  # from the previous chunk
            sources[count] = targets[count] if is_continued else work.start_rows[segment] * width
            position = min(offsets[segment + 1], stop)
            count += 1
            chunk_offsets[count] = position - start
        segments = Segments(count, chunk_offsets, work.states, sources, work.states, targets)
        score_chunk(
            tables,
            segments,
            work.ids + start,
            work.log_probs + start,
            work.orders + start,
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
