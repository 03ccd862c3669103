"""The compiled encoder: one pass from UTF-8 to ids, in chunks that stay in the CPU cache."""

from typing import TypeAlias

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array, UInt8Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import (
    ZERO,
    Pointer,
    allocate_on_stack,
    copy_bytes,
    get_address,
    int64,
    load8,
    make_pointer,
)
from ngramd.tokenization.boundaries import (
    COLUMN_COUNT,
    apply_special_token,
    defer_space,
    end_line,
    finish_text,
    write_id,
)
from ngramd.tokenization.characters import encode_characters
from ngramd.tokenization.oov_fallback import apply_oov_fallback
from ngramd.tokenization.state import (
    CHUNK_SIZE,
    COST_CACHE_SIZE,
    FIELD_COUNT,
    FIRST_TEXT_FIELD,
    SPACE_ID,
    SPLIT_CHARACTERS,
    SPLIT_WHITESPACE,
    STATE_DTYPE,
    SYMBOLS_ID,
    EncoderState,
    view_hash_table,
)
from ngramd.tokenization.symbols import append_word, defer_symbols, flush_symbols
from ngramd.tokenization.whitespace import split_whitespace
from ngramd.tokenization.words import mark_symbols, split_words
from ngramd.vocabulary.hash_table import NOT_FOUND, find_word_batch
from ngramd.vocabulary.scanner import CR, LF, NUL, PADDING, pad_buffer
from ngramd.vocabulary.vocabulary import BOS, EOS, FIRST_WORD

# The values of the `status` of `encode_utf8`. Unless it is COMPLETE, use `Encoder.encode_texts`.
COMPLETE, NEEDS_VARIANTS, HAS_EXTRA_NUL = range(3)

_CHUNK_CAPACITY = CHUNK_SIZE + 128  # the whitespace scan writes past its last token
_SPAN_CAPACITY = 2 * _CHUNK_CAPACITY


KernelOutput: TypeAlias = tuple[
    Int32Array, Int64Array, Int64Array, Int64Array, Int64Array, int, int
]


@kernel
def encode_utf8(
    settings: Int64Array,
    utf8: bytes,
    text_count: int,
    continues: UInt8Array,
    suffix_numbers: UInt8Array,
    suffix_ids: Int32Array,
    suffix_offsets: Int64Array,
) -> KernelOutput:
    """Return the ids of the `text_count` NUL-separated texts in `utf8`. Kernels may call this.

    `settings` is from `Encoder.get_settings` and `utf8` from `Encoder.prepare_texts`. Text i starts
    inside a sentence if `continues[i]` is not 0. If n = `suffix_numbers[i]` is not 0, the ids
    `suffix_ids[suffix_offsets[n - 1]:suffix_offsets[n]]` follow it. Either array may instead have
    one item for all texts.

    The result is `ids`, `offsets`, `text_counts` and `spans` as in EncodedBatch (`spans` is empty
    unless `keeps_spans` is set); the spans of the first words that need `resolve_variants`, and the
    number of all of them; and `status`.
    """
    states = np.empty(1, STATE_DTYPE)
    copy_bytes(get_address(states), get_address(settings), 8 * FIELD_COUNT)
    state = states[0]
    suffix_length = 0
    for i in range(len(suffix_offsets) - 1):
        suffix_length = max(suffix_length, suffix_offsets[i + 1] - suffix_offsets[i])
    suffix_count = 0
    for number in suffix_numbers:
        suffix_count += (number != 0) * (text_count if len(suffix_numbers) == 1 else 1)
    # Two bytes give at most a word, `</s>` and `<s>`. Unwritten pages use no physical memory.
    capacity = 3 * len(utf8) // 2 + 3 * text_count + suffix_count * suffix_length
    state.unresolved_capacity = max(state.unresolved_capacity, len(utf8) // 64 + 16)
    ids = np.empty(capacity, np.int32)
    offsets = np.empty(text_count + 1, np.int64)
    text_counts = np.empty((text_count, COLUMN_COUNT), np.int64)
    spans = np.empty((capacity * state.keeps_spans, 2), np.int64)
    unresolved_spans = np.empty((state.unresolved_capacity, 2), np.int64)
    state.ids_address, state.spans_address = get_address(ids), get_address(spans)
    state.unresolved_address = get_address(unresolved_spans)
    is_at_end = _encode_texts(
        states,
        pad_buffer(utf8),
        continues,
        suffix_numbers,
        suffix_ids,
        suffix_offsets,
        offsets,
        text_counts,
    )
    # Reading `states` keeps it alive: a record holds no reference to its array.
    id_count, unresolved_count = states[0].id_count, states[0].unresolved_count
    status = HAS_EXTRA_NUL if not is_at_end else NEEDS_VARIANTS if unresolved_count else COMPLETE
    return (
        ids[:id_count],
        offsets,
        text_counts,
        spans[:id_count],
        unresolved_spans[:unresolved_count],
        unresolved_count,
        status,
    )


@inline
def _read_chunk(state: EncoderState, start: int, limit: int, spans: Pointer, ids: Pointer) -> int:
    """Write the `spans` and `ids` of the next tokens from `start`, and return their count.

    A line break is a token. `limit` is the address of the final NUL.
    """
    if state.split_mode >= SPLIT_CHARACTERS:
        return encode_characters(state, start, limit, spans, ids)
    if state.split_mode == SPLIT_WHITESPACE:
        count = split_whitespace(start, limit, spans)
    else:
        count = split_words(state, start, limit, spans)
    find_word_batch(view_hash_table(state.vocabulary_address), ZERO, spans, count, ids)
    if state.split_mode != SPLIT_WHITESPACE:
        mark_symbols(state, spans, count, ids)
    return count


@inline
def _start_text(states: Array, start: int, continues: int) -> None:
    """Reset the per-text fields of `states[0]` for a text at the address `start`."""
    fields, state = make_pointer(get_address(states), np.int64), states[0]
    for i in range(FIRST_TEXT_FIELD, FIELD_COUNT):
        fields[i] = 0
    state.text_start = state.line_start = start
    state.text_offset, state.has_bos = state.id_count, state.is_corpus
    state.continues = state.keeps_spaces = continues


@internal_kernel
def _append_other_token(state: EncoderState, token: int, start: int, end: int) -> None:
    """Update `state` for `token` at [`start`, `end`), which is neither a known word nor NUL."""
    prevent_inlining()
    if token == SYMBOLS_ID:
        defer_symbols(state, start, end)
        return
    is_line_break = (load8(start) == LF) | (load8(start) == CR)
    if token == NOT_FOUND and state.has_oov_fallback and not is_line_break:
        apply_oov_fallback(state, start, end)
        return
    flush_symbols(state)
    if is_line_break:
        end_line(state, start)
    elif token == SPACE_ID:
        defer_space(state, start, end)
    elif not (BOS <= token <= EOS and apply_special_token(state, token, start, end)):
        append_word(state, token, start, end)


@internal_kernel
def _encode_texts(
    states: Array,
    text: UInt8Array,
    continues: UInt8Array,
    suffix_numbers: UInt8Array,
    suffix_ids: Int32Array,
    suffix_offsets: Int64Array,
    offsets: Int64Array,
    text_counts: Int64Array,
) -> bool:
    """Encode `len(text_counts)` texts of the padded `text`, and return whether none remains.

    Writes to `offsets`, `text_counts` and the buffers of `states[0]`. The other parameters are
    those of `encode_utf8`.
    """
    spans, tokens = (
        allocate_on_stack(_SPAN_CAPACITY, np.int64),
        allocate_on_stack(_CHUNK_CAPACITY, np.int32),
    )
    state = states[0]
    cost_cache = allocate_on_stack(COST_CACHE_SIZE, np.int64)
    for i in range(COST_CACHE_SIZE):
        cost_cache[i] = -1
    state.cost_cache_address = get_address(cost_cache)
    state.base_address = start = get_address(text)
    limit = start + len(text) - PADDING
    index = count = offsets[0] = 0
    for row in range(len(text_counts)):
        _start_text(states, start, int64(continues[min(row, len(continues) - 1)]))
        while True:
            if index == count:
                start = spans[2 * count - 1] if count else start
                index, count = 0, _read_chunk(state, start, limit, spans, tokens)
            token, start, end = int64(tokens[index]), spans[2 * index], spans[2 * index + 1]
            index += 1
            if token >= FIRST_WORD:
                append_word(state, token, start, end)
                index = _copy_known_words(state, spans, tokens, index, count)
            elif load8(start) == NUL:
                break
            else:
                _append_other_token(state, token, start, end)
        flush_symbols(state)
        number = int64(suffix_numbers[min(row, len(suffix_numbers) - 1)])
        finish_text(
            state,
            start,
            make_pointer(get_address(suffix_ids), np.int32),
            suffix_offsets[max(number - 1, 0)],
            suffix_offsets[number],
            make_pointer(get_address(text_counts) + 8 * COLUMN_COUNT * row, np.int64),
        )
        offsets[row + 1] = state.id_count
        start += 1
    return start > limit or len(text_counts) == 0


@inline
def _copy_known_words(
    state: EncoderState, spans: Pointer, tokens: Pointer, index: int, count: int
) -> int:
    """Append the leading known words of `tokens[index:count]`, and return the index after them.

    They follow a word, so `state` has nothing pending. This is the hot loop for normalized text.
    """
    if state.keeps_spans:
        while index < count and tokens[index] >= FIRST_WORD:
            write_id(state, int64(tokens[index]), spans[2 * index], spans[2 * index + 1])
            index += 1
        return index
    ids, id_count = make_pointer(state.ids_address, np.int32), state.id_count
    while index < count and tokens[index] >= FIRST_WORD:
        ids[id_count] = tokens[index]
        id_count, index = id_count + 1, index + 1
    state.id_count = id_count
    return index
