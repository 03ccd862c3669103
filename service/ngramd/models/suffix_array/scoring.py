"""Interpolation over the suffixes of a context, starting from the empty suffix:

    P(w | h) = weight(h) c(hw) / c(h) + (1 - weight(h)) P(w | h')

The recursion ends in 1/V. Suffixes with identical occurrences give the same estimate, so only the
longest of them is used. With every weight at 1, this is Infini-gram's longest match.

A state is (start row, stop row, length) of the longest suffix that occurs in the corpus. Scoring
expands it to `intervals`, whose level k holds the rows of the suffix of length k. If there are more
than MAX_LEVELS suffixes, the top level holds the longest, and the lengths below it are omitted.
"""

import math

import numpy as np

from ngramd.common.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from ngramd.errors import InputError
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.models.arguments import INVALID_STATE, check_sequences, check_state_count
from ngramd.models.suffix_array.index import (
    Index,
    StoredIndex,
    get_index,
    get_word_rows,
    narrow_interval,
    widen_interval,
)
from ngramd.vocabulary.vocabulary import BOS, EOS

MAX_LEVELS = 32
# The columns of `intervals`: the rows of a suffix, and of that suffix followed by the next word.
START, STOP, NEXT_START, NEXT_STOP, COLUMN_COUNT = range(5)
LENGTH, STATE_SIZE = 2, 3  # a state is (START, STOP, LENGTH)
LENGTH_CLASSES, COUNT_CLASSES = 12, 16
GROUP_COUNT = LENGTH_CLASSES * COUNT_CLASSES * COUNT_CLASSES
NO_GROUP = -1
MAX_STATE_LENGTH = 1 << 31  # in tokens


@inline
def get_top_level(length: int) -> int:
    """Return the level of `intervals` that holds a longest suffix of `length` tokens."""
    return min(length, MAX_LEVELS - 1)


@inline
def count_occurrences(intervals: Int64Array, level: int) -> int:
    """Return c(h) for the suffix h at `intervals[level]`."""
    count: int = intervals[level, STOP] - intervals[level, START]
    return count


@inline
def count_continuations(intervals: Int64Array, level: int) -> int:
    """Return c(hw) for the suffix h at `intervals[level]` and `match_token`'s last word w."""
    count: int = intervals[level, NEXT_STOP] - intervals[level, NEXT_START]
    return count


@internal_kernel
def _check_state(index: Index, state: Int64Array) -> None:
    """Raise InputError unless `state` is in the range of `index`."""
    if not (
        len(state) == STATE_SIZE
        and 0 <= state[START] < state[STOP] <= index.row_count
        and 0 <= state[LENGTH] <= MAX_STATE_LENGTH
    ):
        raise InputError(INVALID_STATE, "states")


@internal_kernel
def expand_state(index: Index, start: int, stop: int, length: int, intervals: Int64Array) -> None:
    """Fill `intervals` with the rows of each suffix of the state (`start`, `stop`, `length`)."""
    top_level = get_top_level(length)
    intervals[top_level, START], intervals[top_level, STOP] = start, stop
    for level in range(top_level - 1, 0, -1):
        start, stop = widen_interval(index, start, stop, level)
        intervals[level, START], intervals[level, STOP] = start, stop
    intervals[0, START], intervals[0, STOP] = 0, index.row_count


@inline
def reset_intervals(index: Index, intervals: Int64Array) -> int:
    """Fill `intervals` with the rows in `index` of the context `<s>`, and return its length, 1."""
    start, stop = get_word_rows(index, BOS)
    expand_state(index, start, stop, ZERO + 1, intervals)
    return 1


@internal_kernel
def match_token(
    index: Index, intervals: Int64Array, length: int, word: int
) -> tuple[int, int, int]:
    """Return the state after appending `word` to the context of `length` tokens in `intervals`.

    Also sets the NEXT_START and NEXT_STOP columns of `intervals` to rows of `index`.
    """
    low, high = get_word_rows(index, word)
    start, stop, match_length = ZERO, index.row_count, ZERO
    for level in range(get_top_level(length) + 1):
        if (
            level
            and low < high
            and count_occurrences(intervals, level) < count_occurrences(intervals, level - 1)
        ):
            low, high = narrow_interval(
                index, low, high, intervals[level, START], intervals[level, STOP]
            )
        intervals[level, NEXT_START], intervals[level, NEXT_STOP] = low, high
        if low < high:
            start, stop, match_length = low, high, level + 1
    if match_length == MAX_LEVELS:
        return start, stop, length + 1
    if match_length == MAX_LEVELS - 1 and length >= MAX_LEVELS:  # bisect the omitted lengths
        max_length, longest = length, intervals[MAX_LEVELS - 1]
        while match_length < max_length:
            middle = (match_length + max_length) >> 1
            suffix_start, suffix_stop = widen_interval(index, longest[START], longest[STOP], middle)
            low, high = narrow_interval(index, start, stop, suffix_start, suffix_stop)
            if low < high:
                start, stop, match_length = low, high, middle + 1
            else:
                max_length = middle
    return start, stop, match_length


@internal_kernel
def advance_intervals(intervals: Int64Array, word: int, start: int, stop: int, length: int) -> int:
    """Append `word` to the context in `intervals`, and return the new context's length.

    `start`, `stop` and `length` are the result of `match_token` for `word`.
    """
    if word == EOS or not length:
        return ZERO
    top_level = get_top_level(length)
    for level in range(1, top_level):
        intervals[level, START] = intervals[level - 1, NEXT_START]
        intervals[level, STOP] = intervals[level - 1, NEXT_STOP]
    intervals[top_level, START], intervals[top_level, STOP] = start, stop
    return length


@inline
def get_weight_group(intervals: Int64Array, level: int, top_level: int, held_out: int) -> int:
    """Return the weight index of the suffix at `intervals[level]`, or NO_GROUP if redundant.

    Suffixes share a weight if their length, their count and the count of the next longer suffix (0
    at `top_level`) are in the same classes. `held_out` is subtracted from both counts, and a suffix
    is redundant if they are equal.
    """
    count = count_occurrences(intervals, level) - held_out
    longer_count = count_occurrences(intervals, level + 1) - held_out if level < top_level else 0
    if count == longer_count:
        return NO_GROUP
    group = min(level, LENGTH_CLASSES - 1) * COUNT_CLASSES + _classify_count(count)
    return group * COUNT_CLASSES + _classify_count(longer_count)


@inline
def _classify_count(count: int) -> int:
    """Return 0 for a `count` of 0, else ceil(log2(count)) + 1, capped at the last class."""
    return min(math.frexp(count - 1)[1] + 1, COUNT_CLASSES - 1) if count else 0


@kernel
def score_sequences(
    stored: StoredIndex,
    weights: Float32Array,
    uniform_prob: float,
    states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
) -> tuple[Float64Array, Int32Array, Int64Array]:
    """Return the fields of `TokenScores` for each `ids[offsets[i]:offsets[i + 1]]`.

    Sequence i is scored after `states[i]`, or after the only row of `states`. The counts in the
    index `stored` are interpolated by `weights`, starting from `uniform_prob`.
    """
    index, intervals = get_index(stored), np.empty((MAX_LEVELS, COLUMN_COUNT), np.int64)
    check_sequences(ids, offsets, index.vocabulary_size)
    check_state_count(states, offsets)
    log_probs, orders = np.zeros(len(ids), np.float64), np.zeros(len(ids), np.int32)
    end_states = np.empty((len(offsets) - 1, STATE_SIZE), np.int64)
    start_intervals, expanded_state = np.empty_like(intervals), (-1, -1, -1)
    for sequence in range(len(end_states)):
        state = states[min(sequence, len(states) - 1)]
        _check_state(index, state)
        length = state[LENGTH]
        if expanded_state != (state[START], state[STOP], length):
            expanded_state = state[START], state[STOP], length
            expand_state(index, state[START], state[STOP], length, start_intervals)
        for level in range(get_top_level(length) + 1):
            intervals[level, START] = start_intervals[level, START]
            intervals[level, STOP] = start_intervals[level, STOP]
        for i in range(offsets[sequence], offsets[sequence + 1]):
            if ids[i] == BOS:
                length = reset_intervals(index, intervals)
                continue
            start, stop, match_length = match_token(index, intervals, length, ids[i])
            prob, top_level = uniform_prob, get_top_level(length)
            for level in range(top_level + 1):
                group = get_weight_group(intervals, level, top_level, ZERO)
                if group != NO_GROUP:
                    context_count = count_occurrences(intervals, level)
                    estimate = count_continuations(intervals, level) / context_count
                    prob = weights[group] * estimate + (1.0 - weights[group]) * prob
            log_probs[i], orders[i] = math.log(prob), max(match_length, 1)
            length = advance_intervals(intervals, ids[i], start, stop, match_length)
        end_states[sequence, START] = intervals[get_top_level(length), START]
        end_states[sequence, STOP] = intervals[get_top_level(length), STOP]
        end_states[sequence, LENGTH] = length
    return log_probs, orders, end_states


@kernel
def compute_mixture_weights(
    stored: StoredIndex, weights: Float32Array, state: Int64Array
) -> tuple[Int64Array, Float64Array, float]:
    """Return the intervals of `state`, each level's total weight, and the uniform term's weight."""
    index, intervals = get_index(stored), np.zeros((MAX_LEVELS, COLUMN_COUNT), np.int64)
    _check_state(index, state)
    expand_state(index, state[START], state[STOP], state[LENGTH], intervals)
    top_level = get_top_level(state[LENGTH])
    level_weights, remaining_weight = np.zeros(top_level + 1, np.float64), 1.0
    for level in range(top_level, -1, -1):
        group = get_weight_group(intervals, level, top_level, ZERO)
        if group != NO_GROUP:
            level_weights[level] = remaining_weight * weights[group]
            remaining_weight *= 1.0 - weights[group]
    return intervals, level_weights, remaining_weight
