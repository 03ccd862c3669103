"""The record that the encoding kernels share: settings, output buffers and per-text state.

One record is passed by reference, which keeps the kernels' calls and compilation cheap. All fields
are int64. A field named `*_address`, `*_start` or `*_end` is a memory address.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import carray

from ngramd.common.arrays import Int64Array
from ngramd.jit import inline_view
from ngramd.jit.intrinsics import make_pointer
from ngramd.vocabulary.hash_table import BATCH_SIZE, WordHashTable

# The values of `split_mode`, which select the kernel that finds tokens.
SPLIT_WHITESPACE, SPLIT_WORDS, SPLIT_WORDS_AND_PUNCTUATION, SPLIT_CHARACTERS, SPLIT_BYTES = range(5)
CHUNK_SIZE = BATCH_SIZE - 64  # tokens that are split together; a last block may add 64
# Ids that occur only in a chunk, in addition to NOT_FOUND.
SPACE_ID, SYMBOLS_ID = -2, -3
# The direct-mapped cache of spelling costs. An entry is a word's address, length and cost.
COST_CACHE_ENTRY_COUNT = 16
COST_CACHE_SIZE = 3 * COST_CACHE_ENTRY_COUNT

SETTINGS_FIELDS = (
    "split_mode",
    "class_table_address",
    "byte_ids_address",  # the id of each single byte, where characters or bytes are tokens
    "vocabulary_address",  # the argument of `view_hash_table`
    "variant_table_address",  # likewise, for the words whose variants Python resolved; or 0
    "variant_ids_address",
    "unresolved_capacity",  # the minimum number of unresolved words to report
    "character_model_address",  # 0 to compute no spelling cost
    "character_model_size",
    "unknown_word_cost",  # minus the unigram log probability of `<unk>`, in COST_UNIT nats
    "has_oov_fallback",
    "has_dotless_i",  # the case of "i" is not that of ASCII
    "splits_sentences",  # a skipped terminator ends the sentence
    "scores_symbols",  # a run of symbols that is not ordinary punctuation is an unknown word
    "requires_token",  # a text that is not blank has at least one token
    "is_candidate",
    "is_context",
    "is_corpus",
    "keeps_spans",
)
_OUTPUT_FIELDS = (
    "base_address",  # of the input; spans are relative to it
    "ids_address",
    "spans_address",
    "id_count",
    "unresolved_address",
    "unresolved_count",
    "cost_cache_address",  # COST_CACHE_SIZE integers, initially -1
)
_TEXT_FIELDS = (
    "text_start",
    "text_offset",  # the index of the text's first id
    "continues",  # the text starts inside a sentence
    "bos_count",
    "eos_count",
    "oov_count",
    "spelling_cost",
    "number_end",  # of the last unknown word that ends with a digit, or 0
    "skipped_count",
    "has_bos",  # the text or one of its lines starts with `<s>`
    "has_eos",  # `</s>` follows the last word
    "has_terminator",  # a skipped terminator follows the last word
    "is_punctuated",  # a skipped terminator ends any sentence of the text
    "line_start",
    "line_has_token",
    "pending_break",  # the sentence boundary to write before the next word
    "break_start",
    "break_end",
    "wrap_count",
    "keeps_spaces",
    "space_start",  # the spaces to write before the next token, or 0
    "space_end",
    "run_start",  # the unscorable characters that are not yet classified, or 0
    "run_end",
    "gap_weight",  # of the characters skipped since the last word
)
STATE_DTYPE = np.dtype(
    [(name, np.int64) for name in (*SETTINGS_FIELDS, *_OUTPUT_FIELDS, *_TEXT_FIELDS)]
)
FIELD_COUNT = STATE_DTYPE.itemsize // 8
FIRST_TEXT_FIELD = FIELD_COUNT - len(_TEXT_FIELDS)

EncoderState: TypeAlias = Any  # a record of STATE_DTYPE


@inline_view
def view_hash_table(address: int) -> WordHashTable:
    """Return the hash table that the four integers at `address` describe, for lookups only."""
    fields = make_pointer(address, np.int64)
    return WordHashTable(
        carray(make_pointer(fields[0], np.int64), (fields[1], 2)),
        carray(make_pointer(fields[2], np.uint8), 0),
        carray(make_pointer(fields[3], np.int64), 0),
    )


@inline_view
def view_character_model(state: EncoderState) -> Int64Array:
    """Return the `Vocabulary.character_model` that `state` refers to."""
    rows = make_pointer(state.character_model_address, np.int64)
    table: Int64Array = carray(rows, (state.character_model_size, 2))
    return table


def describe_hash_table(hash_table: WordHashTable) -> Int64Array:
    """Return the integers from which `view_hash_table` restores `hash_table`."""
    slots, word_bytes, offsets = hash_table
    return np.array([slots.ctypes.data, len(slots), word_bytes.ctypes.data, offsets.ctypes.data])
