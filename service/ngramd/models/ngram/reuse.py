"""Planning which tokens of an n-best list to score, since its hypotheses mostly repeat each other.

A token's score depends only on the start state or on the order - 1 preceding tokens. So a sequence
is compared with an earlier one, its reference, and shares the scores of their common prefix and of
most of their common suffix. The other tokens continue from the reference's state after the prefix.
"""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.jit.pointers import Pointer, cast_pointer, copy_items, get_pointer, slice_pointer

# The scores of a sequence are the first `prefix_size` of its reference, then its own, then the last
# `suffix_size` of its reference. A sequence that shares nothing is its own reference.
_PLAN_FIELDS = (
    "reference",
    "prefix_size",
    "suffix_size",
    "unshared_start",  # in `SegmentWork.ids`
    "unshared_stop",
    "end_row",  # of `SegmentWork.states`
    "is_shared",  # 1 if it is the reference of another sequence
)
PLAN_DTYPE = np.dtype([(name, np.int64) for name in _PLAN_FIELDS])
_PLAN_SIZE = len(_PLAN_FIELDS)


class SegmentWork(NamedTuple):
    """The tokens to score, in segments that each continue one state, and their scores."""

    offsets: Pointer  # [segments + 1], into `ids`
    start_rows: Pointer  # by segment, of `states`
    states: Pointer
    ids: Pointer
    log_probs: Pointer
    orders: Pointer


class Workspace(NamedTuple):
    plans: Pointer  # by sequence
    branch_rows: Pointer  # by token of a reference: the state after it, if a prefix ends there
    segments: SegmentWork  # its states are the start states, and then each segment's end state


@inline
def compute_scratch_size(states: Int64Array, ids: Int32Array, offsets: Int64Array) -> int:
    """Return the length of the array that `create_workspace` divides."""
    count, width = len(offsets), states.shape[1]
    size: int = _PLAN_SIZE * count + 4 * count + (len(states) + 2 * count) * width
    return size + len(ids) + 3 * (len(ids) // 2 + 1)


@inline
def create_workspace(
    states: Int64Array, ids: Int32Array, offsets: Int64Array, scratch: Int64Array
) -> Workspace:
    """Return buffers in `scratch`. One allocation is faster than eight, for a single sentence."""
    count, int32_size = len(offsets), len(ids) // 2 + 1
    segment_capacity = 2 * count  # a sequence adds its own, and splits one of its reference
    plans, start = _take_items(scratch, ZERO, _PLAN_SIZE * count)
    segment_offsets, start = _take_items(scratch, start, segment_capacity)
    start_rows, start = _take_items(scratch, start, segment_capacity)
    rows, start = _take_items(scratch, start, (len(states) + segment_capacity) * states.shape[1])
    log_probs, start = _take_items(scratch, start, len(ids))
    unshared_ids, start = _take_items(scratch, start, int32_size)
    orders, start = _take_items(scratch, start, int32_size)
    branch_rows, start = _take_items(scratch, start, int32_size)
    segments = SegmentWork(
        offsets=segment_offsets,
        start_rows=start_rows,
        states=rows,
        ids=cast_pointer(unshared_ids, np.int32),
        log_probs=cast_pointer(log_probs, np.float64),
        orders=cast_pointer(orders, np.int32),
    )
    return Workspace(cast_pointer(plans, PLAN_DTYPE), cast_pointer(branch_rows, np.int32), segments)


@inline
def _take_items(scratch: Int64Array, start: int, count: int) -> tuple[Pointer, int]:
    return slice_pointer(scratch, start, count), start + count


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
def _compare_sequences(
    context_length: int, states: Int64Array, ids: Pointer, offsets: Int64Array, workspace: Workspace
) -> None:
    """Set the references and shared sizes in `workspace.plans`, and mark its `branch_rows`."""
    bounds, width, reference = get_pointer(offsets), states.shape[1], ZERO
    for sequence in range(len(offsets) - 1):
        start, stop = bounds[sequence], bounds[sequence + 1]
        reference_start, reference_stop = bounds[reference], bounds[reference + 1]
        max_count = min(stop - start, reference_stop - reference_start) if sequence else ZERO
        if len(states) > 1:
            state = get_pointer(states) + sequence * width
            other = get_pointer(states) + reference * width
            for column in range(width):
                max_count *= state[column] == other[column]
        prefix_size = _count_equal_items(ids + start, ids + reference_start, ZERO + 1, max_count)
        suffix_size = _count_equal_items(
            ids + (stop - 1), ids + (reference_stop - 1), ZERO - 1, max_count
        )
        if 4 * (prefix_size + suffix_size - 1) <= stop - start:  # it may start another list
            reference, prefix_size, suffix_size = sequence, ZERO, ZERO
        plan = workspace.plans[sequence]
        plan.reference, plan.is_shared = reference, 0
        plan.suffix_size = max(suffix_size - context_length, ZERO)
        plan.prefix_size = min(prefix_size, stop - start - plan.suffix_size)
        if plan.prefix_size:
            if not workspace.plans[reference].is_shared:
                workspace.plans[reference].is_shared = 1
                for i in range(reference_start, reference_stop):
                    workspace.branch_rows[i] = 0
            workspace.branch_rows[reference_start + plan.prefix_size - 1] = 1


@internal_kernel
def plan_segments(
    context_length: int,
    states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
    workspace: Workspace,
) -> int:
    """Fill `workspace`, except for its scores and end states, and return the number of segments.

    Sequence i is `ids[offsets[i]:offsets[i + 1]]` after `states[i]`, or after the only row of
    `states`. A score depends on `context_length` preceding tokens.
    """
    _compare_sequences(context_length, states, get_pointer(ids), offsets, workspace)
    bounds, segments = get_pointer(offsets), workspace.segments
    copy_items(segments.states, states, len(states) * states.shape[1])
    segment_count = id_count = segments.offsets[0] = ZERO
    for sequence in range(len(offsets) - 1):
        plan = workspace.plans[sequence]
        first = bounds[sequence] + plan.prefix_size
        count = bounds[sequence + 1] - plan.suffix_size - first
        copy_items(segments.ids + id_count, get_pointer(ids) + first, count)
        plan.unshared_start, plan.unshared_stop = id_count, id_count + count
        row = sequence if len(states) > 1 else ZERO
        if plan.prefix_size:
            row = ZERO + workspace.branch_rows[bounds[plan.reference] + plan.prefix_size - 1]
        # A segment ends with the unshared tokens, and wherever another sequence branches off.
        for i in range(ZERO if plan.is_shared else max(count - 1, ZERO), count):
            if i == count - 1 or workspace.branch_rows[first + i]:
                segments.start_rows[segment_count] = row
                row = len(states) + segment_count
                workspace.branch_rows[first + i] = row
                segment_count += 1
                segments.offsets[segment_count] = id_count + i + 1
        plan.end_row = workspace.plans[plan.reference].end_row if plan.suffix_size else row
        id_count += count
    return segment_count


@inline
def expand_values(
    workspace: Workspace, sequence: int, unshared_values: Pointer, target: Pointer
) -> None:
    """Write the values of all tokens of `sequence` to `target`, from those of the scored ones."""
    plan = workspace.plans[sequence]
    reference, own_count = workspace.plans[plan.reference], plan.unshared_stop - plan.unshared_start
    copy_items(target, unshared_values + reference.unshared_start, plan.prefix_size)
    target += plan.prefix_size
    copy_items(target, unshared_values + plan.unshared_start, own_count)
    suffix = unshared_values + (reference.unshared_stop - plan.suffix_size)
    copy_items(target + own_count, suffix, plan.suffix_size)
