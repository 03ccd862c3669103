"""The features that compare the spelling of a replacement with that of the typed word."""

from typing import Any

import numpy as np

from ngramd.common.arrays import Int32Array
from ngramd.jit import inline, internal_kernel
from ngramd.jit.pointers import allocate_on_stack
from ngramd.spelling.edit_search import APOSTROPHE
from ngramd.spelling.error_model import BOUNDARY_SYMBOL

MAX_DISTANCE = 4
ROW_SIZE = 256  # exceeds the length of any reading
TABLE_SIZE = 3 * ROW_SIZE
LOWERCASE_S = ord("s")
VOWELS = tuple(b"aeiouy")
# The characters that a comparison skips.
SKIP_APOSTROPHES, SKIP_REPEATS, SKIP_VOWELS = range(3)


@internal_kernel
def fill_edit_features(features: Any, typed: Int32Array, text: Int32Array) -> None:
    """Set the fields of the READING_FEATURES record `features` that compare `text` with `typed`."""
    difference = len(text) - len(typed)
    common_length = 0
    while common_length < min(len(typed), len(text)):
        if typed[common_length] != text[common_length]:
            break
        common_length += 1
    features.length_difference = max(min(difference, MAX_DISTANCE), -MAX_DISTANCE)
    features.edit_distance = min(_compute_distance(typed, text), MAX_DISTANCE)
    features.first_letter_changed = common_length == 0
    features.last_letter_changed = typed[-1] != text[-1]
    features.suffix_added = common_length == len(typed)
    features.suffix_removed = common_length == len(text)
    features.doubling_changed = _are_equal(typed, text, SKIP_REPEATS)
    features.vowels_changed = _are_equal(typed, text, SKIP_VOWELS)
    if _are_equal(typed, text, SKIP_APOSTROPHES):
        features.apostrophe_added = difference > 0
        is_possessive = len(text) > 2 and text[-2] == APOSTROPHE and text[-1] == LOWERCASE_S
        features.possessive_added = difference > 0 and is_possessive
    features.added_spaces = min(_count_spaces(text) - _count_spaces(typed), MAX_DISTANCE)
    if features.added_spaces:
        features.min_word_length = _find_min_word_length(text if difference > 0 else typed)


@internal_kernel
def _compute_distance(first: Int32Array, second: Int32Array) -> int:
    """Return the edit distance of `first` and `second`, in which a transposition is one edit."""
    rows = allocate_on_stack(TABLE_SIZE, np.int64)  # the last three, in rotation
    for i in range(len(first) + 1):
        row, previous, earlier = i % 3 * ROW_SIZE, (i + 2) % 3 * ROW_SIZE, (i + 1) % 3 * ROW_SIZE
        for j in range(len(second) + 1):
            distance = i + j
            if i and j:
                distance = min(rows[previous + j], rows[row + j - 1]) + 1
                distance = min(distance, rows[previous + j - 1] + (first[i - 1] != second[j - 1]))
            if i > 1 and j > 1 and first[i - 1] == second[j - 2] and first[i - 2] == second[j - 1]:
                distance = min(distance, rows[earlier + j - 2] + 1)
            rows[row + j] = distance
    return int(rows[len(first) % 3 * ROW_SIZE + len(second)])


@inline
def _skip_characters(text: Int32Array, index: int, skipped: int) -> int:
    """Return the first index of `text`, from `index` on, whose character is not `skipped`."""
    while index < len(text) and (
        (skipped == SKIP_APOSTROPHES and text[index] == APOSTROPHE)
        or (skipped == SKIP_REPEATS and index > 0 and text[index] == text[index - 1])
        or (skipped == SKIP_VOWELS and text[index] in VOWELS)
    ):
        index += 1
    return index


@internal_kernel
def _are_equal(first: Int32Array, second: Int32Array, skipped: int) -> bool:
    """Return whether `first` equals `second`, apart from the `skipped` characters."""
    i = j = -1
    while True:
        i = _skip_characters(first, i + 1, skipped)
        j = _skip_characters(second, j + 1, skipped)
        if i == len(first) or j == len(second):
            return i == len(first) and j == len(second)
        if first[i] != second[j]:
            return False


@inline
def _count_spaces(text: Int32Array) -> int:
    count = 0
    for index in range(len(text)):
        count += text[index] == BOUNDARY_SYMBOL
    return count


@inline
def _find_min_word_length(text: Int32Array) -> int:
    """Return the length of the shortest word of `text`, up to MAX_DISTANCE + 1."""
    min_length, start = MAX_DISTANCE + 1, 0
    for index in range(len(text) + 1):
        if index == len(text) or text[index] == BOUNDARY_SYMBOL:
            min_length = min(min_length, index - start)
            start = index + 1
    return min_length
