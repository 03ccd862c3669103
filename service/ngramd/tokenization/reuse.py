"""Copying the ids that a text shares with an earlier one, its reference.

The hypotheses of an n-best list differ in a few words, so only those are encoded.

A checkpoint is the end of a word that a space or the end of the text follows. There the encoder has
nothing pending, and no rule reads across that space. So equal bytes between two checkpoints give
equal ids and counts, with every tokenizer. Sentence boundaries do depend on distant text, so a
reference has no checkpoint after its first one. What no checkpoints enclose is encoded as usual.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, count_trailing_zeros, shift_right
from ngramd.jit.pointers import Pointer, compare_bytes, copy_items, load8, load64
from ngramd.tokenization.state import TextState
from ngramd.vocabulary.scanner import BLOCK_SIZE, NUL, SPACE

MAX_CHECKPOINTS = 512
# A text that shares less is encoded faster in one chunk with its neighbors.
MIN_SHARED_BYTES, MAX_SIZE_PER_SHARED_BYTE = 16, 4
# Each field counts from the start of the reference.
CHECKPOINT_DTYPE = np.dtype(
    [
        ("offset", np.int64),  # in bytes
        ("id_count", np.int64),
        ("oov_count", np.int64),
        ("skipped_count", np.int64),
        ("spelling_cost", np.int64),
    ]
)


class ReferenceFields(NamedTuple):
    start: Pointer
    size: int  # in bytes, without the NUL
    continues: bool  # as in its TextState
    text_offset: int  # likewise
    checkpoints: Pointer  # MAX_CHECKPOINTS items; the first is the start of the text
    checkpoint_count: int


Reference: TypeAlias = Any  # a struct of ReferenceFields


@inline
def measure_text(start: Pointer) -> int:
    """Return the number of bytes from `start` to the next NUL, in padded text."""
    size = ZERO
    while True:
        mask = compare_bytes(start + size, NUL)
        if mask:
            return size + count_trailing_zeros(mask)
        size += BLOCK_SIZE


@internal_kernel
def measure_overlap(
    left: Pointer, left_size: int, right: Pointer, right_size: int
) -> tuple[int, int]:
    """Return lower bounds for the common prefix and suffix of the texts `left` and `right`.

    Both are in bytes. The prefix of equal texts includes their NUL.
    """
    max_size = min(left_size, right_size)
    prefix_size = suffix_size = difference = ZERO
    while prefix_size <= max_size and not difference:
        difference = load64(left + prefix_size) ^ load64(right + prefix_size)
        prefix_size += 8
    prefix_size += (count_trailing_zeros(difference) >> 3) - 8
    while suffix_size + 8 <= max_size:
        suffix_size += 8
        left_bytes = load64(left + (left_size - suffix_size))
        difference = left_bytes ^ load64(right + (right_size - suffix_size))
        if difference:
            for shift in range(0, 64, 8):  # subtracts the bytes up to the last that differs
                suffix_size -= shift_right(difference, shift) != 0
            break
    return min(prefix_size, max_size + 1), suffix_size


@inline
def is_similar(shared_size: int, size: int) -> bool:
    """Return whether a text of `size` bytes gains from copying `shared_size` of them."""
    return (shared_size >= MIN_SHARED_BYTES) & (MAX_SIZE_PER_SHARED_BYTE * shared_size > size)


@inline
def select_reference(reference: Reference, start: Pointer, size: int, stop: Pointer) -> Pointer:
    """Set `reference` to the first text from `start` to which the next text is similar.

    The text at `start` has `size` bytes. Returns the position after the NUL of the reference; or
    `stop`, the end of all texts, if there is none.
    """
    while size + 1 < stop - start:
        next_start = start + (size + 1)
        next_size = measure_text(next_start)
        prefix_size, suffix_size = measure_overlap(start, size, next_start, next_size)
        if is_similar(prefix_size + suffix_size, next_size):
            reference.start, reference.size = start, size
            return next_start
        start, size = next_start, next_size
    return stop


@inline
def _write_checkpoint(reference: Reference, state: TextState, position: Pointer) -> None:
    checkpoint = reference.checkpoints[reference.checkpoint_count]
    checkpoint.offset = position - state.text_start
    checkpoint.id_count = state.id_count - state.text_offset
    checkpoint.oov_count = state.oov_count
    checkpoint.skipped_count = state.skipped_count
    checkpoint.spelling_cost = state.spelling_cost
    reference.checkpoint_count += 1


@inline
def start_reference(reference: Reference, state: TextState) -> None:
    """Replace the checkpoints of `reference` by the start of its text, whose state is `state`."""
    reference.continues, reference.text_offset = state.continues, state.text_offset
    reference.checkpoint_count = 0
    _write_checkpoint(reference, state, state.text_start)


@inline
def add_checkpoint(reference: Reference, state: TextState, end: Pointer) -> None:
    """Add `end`, where the last token of `state` ends, to `reference` if it is a checkpoint."""
    is_word_end = (state.word_end == end) & ((load8(end) == SPACE) | (load8(end) == NUL))
    has_capacity = reference.checkpoint_count < MAX_CHECKPOINTS
    if is_word_end & has_capacity & (not state.has_boundary):
        _write_checkpoint(reference, state, end)


@inline
def count_checkpoints(reference: Reference, offset: int) -> int:
    """Return the number of checkpoints of `reference` before `offset`, and at least 1."""
    first, count = ZERO, reference.checkpoint_count
    while count > 1:  # a binary search without an unpredictable branch
        half = count >> 1
        first += half * (reference.checkpoints[first + half].offset < offset)
        count -= half
    return first + 1


@inline
def copy_segment(
    reference: Reference, first: int, last: int, state: TextState, start: Pointer
) -> Pointer:
    """Append the tokens between the checkpoints `first` and `last` of `reference` to `state`.

    `state` is at `start`, where the same bytes follow. Returns the position after them.
    """
    call, source, target = state.call, reference.checkpoints[first], reference.checkpoints[last]
    count = target.id_count - source.id_count
    if first == last or state.id_count + count > call.capacity:
        return start
    source_ids = call.ids + (reference.text_offset + source.id_count)
    copy_items(call.ids + state.id_count, source_ids, count)
    state.id_count += count
    state.oov_count += target.oov_count - source.oov_count
    state.skipped_count += target.skipped_count - source.skipped_count
    state.spelling_cost += target.spelling_cost - source.spelling_cost
    state.line_has_token = state.keeps_spaces = True
    state.word_end = start + (target.offset - source.offset)
    return state.word_end
