"""Splitting UTF-8 text into lines and words, 64 bytes at a time.

Spaces and tabs separate words. LF, CR and NUL end lines, and NUL also ends a text. As in KenLM,
other whitespace is part of a word.
"""

import numpy as np

from ngramd.common.arrays import Int64Array, UInt8Array
from ngramd.jit import inline, kernel
from ngramd.jit.intrinsics import ZERO, count_ones, count_trailing_zeros, shift_right
from ngramd.jit.pointers import Pointer, compare_bytes, copy_items, get_pointer

NUL, TAB, LF, CR, SPACE = b"\0\t\n\r "
PADDING = BLOCK_SIZE = 64
PADDING_BYTES = b"\0".ljust(PADDING)


@kernel
def allocate_padded_buffer(size: int) -> UInt8Array:
    """Return `size` uninitialized bytes followed by a NUL and spaces, which wide loads may read."""
    text = np.empty(size + PADDING, np.uint8)
    for i in range(PADDING):
        text[size + i] = SPACE
    text[size] = NUL
    return text


@kernel
def pad_buffer(utf8: bytes) -> UInt8Array:
    """Return a copy of `utf8` with the padding of `allocate_padded_buffer`."""
    text = allocate_padded_buffer(len(utf8))
    copy_items(text, utf8, len(utf8))
    return text


@inline
def scan_block(block: Pointer, in_word: int) -> tuple[int, int, int, int]:
    """Return bit masks of the word starts, word ends and line breaks in the 64 bytes at `block`.

    `in_word` is 1 if the previous byte belongs to a word. The last result is its next value.
    """
    breaks = compare_bytes(block, LF) | compare_bytes(block, CR) | compare_bytes(block, NUL)
    letters = ~(breaks | compare_bytes(block, SPACE) | compare_bytes(block, TAB))
    after_letter = letters << 1 | in_word
    return letters & ~after_letter, after_letter & ~letters, breaks, shift_right(letters, 63)


@kernel
def split_text(text: UInt8Array) -> tuple[Int64Array, Int64Array]:
    """Return each word's (start, end) in the padded `text`, and each line's (word count, end).

    A line's word count includes those of the previous lines.
    """
    size = len(text) - PADDING + 1
    word_count = line = in_word = ZERO
    for offset in range(0, size, BLOCK_SIZE):
        starts, _, breaks, in_word = scan_block(get_pointer(text) + offset, in_word)
        word_count += count_ones(starts)
        line += count_ones(breaks)
    spans = np.empty((word_count, 2), np.int64)
    lines = np.empty((line, 2), np.int64)
    start_count = end_count = line = 0
    for offset in range(0, size, BLOCK_SIZE):
        starts, ends, breaks, in_word = scan_block(get_pointer(text) + offset, in_word)
        while breaks:
            lines[line, 0] = start_count + count_ones(starts & (breaks ^ (breaks - 1)))
            lines[line, 1] = offset + count_trailing_zeros(breaks)
            line += 1
            breaks &= breaks - 1
        while starts:
            spans[start_count, 0] = offset + count_trailing_zeros(starts)
            start_count += 1
            starts &= starts - 1
        while ends:
            spans[end_count, 1] = offset + count_trailing_zeros(ends)
            end_count += 1
            ends &= ends - 1
    return spans, lines
