"""The tokenizer for text that is already tokenized."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, count_ones, count_trailing_zeros, shift_right
from ngramd.jit.pointers import Pointer
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.config import TokenizerConfig
from ngramd.tokenization.state import CHUNK_SIZE
from ngramd.tokenization.unicode import LINE_BREAK, ZERO_WIDTH_SPACE, get_class_table
from ngramd.vocabulary.scanner import BLOCK_SIZE, scan_block

_UNROLLED_BITS = 16  # more than the words in a typical block, so the loop's exit is predictable


class WhitespaceTokenizer(Tokenizer):
    """A tokenizer that splits text at whitespace."""

    expects_tokens = True
    has_word_units = True

    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__(config)
        self.needs_preprocessing = self.case != "keep" or self.prose

    def normalize_corpus(self, text: str) -> str:
        """Return `text` normalized, with an ASCII space for each Unicode space.

        In a query the OOV fallback splits at those, because an imported word may contain one.
        """
        for space in _get_unicode_spaces():
            if space in text:
                text = text.replace(space, " ")
        return self.normalize_text(text)

    def join_tokens(self, tokens: Iterable[str], continues: bool = False) -> str:
        return " ".join(tokens)


@cache
def _get_unicode_spaces() -> list[str]:
    classes = get_class_table()
    codes = np.flatnonzero((classes >= ZERO_WIDTH_SPACE) & (classes < LINE_BREAK))
    return [space for space in map(chr, codes.tolist()) if space not in " \t"]


@inline
def _write_offsets(block: int, starts: int, ends: int, new: Pointer, unfinished: Pointer) -> None:
    """Write `block` plus the position of each set bit of `starts` and `ends` to spans.

    The starts go to the spans from `new` on, and the ends to those from `unfinished` on. Up to
    _UNROLLED_BITS further spans are overwritten.
    """
    while starts | ends:
        for i in range(_UNROLLED_BITS):
            new[i].start = block + count_trailing_zeros(starts)
            unfinished[i].end = block + count_trailing_zeros(ends)
            starts &= starts - 1
            ends &= ends - 1
        new += _UNROLLED_BITS
        unfinished += _UNROLLED_BITS


@internal_kernel
def split_whitespace(text: Pointer, start: Pointer, stop: Pointer, spans: Pointer) -> int:
    """Write the `spans` in `text` of the words and line breaks from `start`; return their count.

    Stops after the block that completes CHUNK_SIZE tokens, or at `stop`, which no token may cross.
    """
    start_count = end_count = in_word = after_break = ZERO
    while end_count < CHUNK_SIZE and start < stop:
        starts, ends, breaks, in_word = scan_block(start, in_word)
        starts, ends = starts | breaks, ends | breaks << 1 | after_break
        if stop - start < BLOCK_SIZE:
            starts &= (1 << stop - start) - 1
        _write_offsets(start - text, starts, ends, spans + start_count, spans + end_count)
        start_count += count_ones(starts)
        end_count += count_ones(ends)
        after_break = shift_right(breaks, BLOCK_SIZE - 1)
        start += BLOCK_SIZE
    spans[end_count].end = start - text  # of a token that ends with the last block
    return start_count if start >= stop else end_count + after_break
