"""Writing `n-gram<TAB>count`, with the n-gram escaped as a TSV cell."""

import numpy as np

from ngramd.common.arrays import BoolArray, Int32Array, Int64Array, UInt8Array
from ngramd.common.escapes import ACTIVE_STARTS, escape_text
from ngramd.formats.fields import MAX_NUMBER_BYTES, count_word_bytes, write_decimal, write_words
from ngramd.jit import kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.vocabulary.hash_table import WordHashTable
from ngramd.vocabulary.scanner import LF
from ngramd.vocabulary.vocabulary import FIRST_WORD, Vocabulary

BACKSLASH = ord("\\")


class CountFormatter:
    """A formatter of count lines for one vocabulary, whose words are escaped once."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        words = list(map(escape_text, vocabulary))
        # Escaping is injective, so each word keeps its id.
        self._words = Vocabulary.from_text(" ".join(words[FIRST_WORD:]).encode())[0].hash_table
        self._needs_prefix = np.array([word.lstrip().startswith(ACTIVE_STARTS) for word in words])

    def format_lines(self, ids: Int32Array, counts: Int64Array) -> bytes:
        """Return one line for each row of `ids` and its item of `counts`."""
        rows = np.ascontiguousarray(ids)
        return _format_lines(self._words, self._needs_prefix, rows, counts).tobytes()


@kernel
def _format_lines(
    words: WordHashTable, needs_prefix: BoolArray, ids: Int32Array, counts: Int64Array
) -> UInt8Array:
    text, offset = (
        np.empty(count_word_bytes(words, ids) + MAX_NUMBER_BYTES * len(ids), np.uint8),
        ZERO,
    )
    for row in range(len(ids)):
        text[offset] = BACKSLASH
        offset = write_words(words, ids, row, text, offset + needs_prefix[ids[row, 0]])
        offset = write_decimal(counts[row], ZERO, text, offset)
        text[offset] = LF
        offset += 1
    return text[:offset]
