"""The tokenizer for text that is already tokenized."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, Pointer, count_ones, count_trailing_zeros, shift_right
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.config import TokenizerConfig
from ngramd.tokenization.state import CHUNK_SIZE
from ngramd.tokenization.unicode import LINE_BREAK, ZERO_WIDTH_SPACE, get_class_table
from ngramd.vocabulary.scanner import scan_block

_UNROLLED_BITS = 16  # more than the words in a typical block, so the loop's exit is predictable


class WhitespaceTokenizer(Tokenizer):
    """A tokenizer that splits text at whitespace."""

    expects_tokens = True
    has_word_units = True

    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__(config)
        self.is_plain = self.case == "keep" and not self.prose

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
def _write_addresses(block: int, mask: int, spans: Pointer, index: int) -> None:
    """Write `block` plus the position of each set bit of `mask` to `spans[index::2]`."""
    while mask:
        for _ in range(_UNROLLED_BITS):
            spans[index] = block + count_trailing_zeros(mask)
            index, mask = index + 2, mask & (mask - 1)


@internal_kernel
def split_whitespace(start: int, limit: int, spans: Pointer) -> int:
    """Write the `spans` of the words and line breaks from `start`, and return their count.

    Stops after the 64-byte block that completes CHUNK_SIZE tokens or contains the address `limit`.
    """
    start_count = end_count = in_word = after_break = ZERO
    while end_count < CHUNK_SIZE and start <= limit:
        starts, ends, breaks, in_word = scan_block(start, in_word)
        starts, ends = starts | breaks, ends | breaks << 1 | after_break
        _write_addresses(start, starts, spans, 2 * start_count)
        _write_addresses(start, ends, spans, 2 * end_count + 1)
        start_count, end_count = start_count + count_ones(starts), end_count + count_ones(ends)
        start, after_break = start + 64, shift_right(breaks, 63)
    spans[2 * end_count + 1] = start  # the end of a line break in the last byte of a block
    return end_count + after_break
