"""The compiled encoder: one pass from UTF-8 to ids, in chunks that stay in the CPU cache."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ngramd.jit import inline, internal_kernel, non_allocating_kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import Pointer, allocate_on_stack, get_pointer, load8
from ngramd.jit.structs import make_struct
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
from ngramd.tokenization.reuse import (
    CHECKPOINT_DTYPE,
    MAX_CHECKPOINTS,
    Reference,
    ReferenceFields,
    add_checkpoint,
    copy_segment,
    count_checkpoints,
    is_similar,
    measure_overlap,
    measure_text,
    select_reference,
    start_reference,
)
from ngramd.tokenization.state import (
    CHUNK_SIZE,
    COST_CACHE_DTYPE,
    COST_CACHE_SIZE,
    SPACE_ID,
    SPLIT_CHARACTERS,
    SPLIT_WHITESPACE,
    SYMBOLS_ID,
    EncoderOutput,
    EncoderTables,
    TextEdges,
    TextState,
    build_call_fields,
    build_text_fields,
)
from ngramd.tokenization.symbols import append_word, defer_symbols, flush_symbols
from ngramd.tokenization.whitespace import split_whitespace
from ngramd.tokenization.words import mark_symbols, split_words
from ngramd.vocabulary.hash_table import NOT_FOUND, SPAN_DTYPE, find_word_batch
from ngramd.vocabulary.scanner import BLOCK_SIZE, CR, LF, NUL, PADDING
from ngramd.vocabulary.vocabulary import BOS, EOS, FIRST_WORD

# The statuses of `encode_utf8`. `Encoder.encode_texts` handles those other than COMPLETE.
COMPLETE, NEEDS_VARIANTS, WRONG_TEXT_COUNT, OUTPUT_FULL = range(4)

_CHUNK_CAPACITY = CHUNK_SIZE + 2 * BLOCK_SIZE  # the whitespace scan writes past its last token


class _ReaderFields(NamedTuple):
    """The tokens of a range of the input, which are split and looked up a chunk at a time."""

    position: Pointer  # of the next chunk
    stop: Pointer
    spans: Pointer  # of the chunk's tokens
    ids: Pointer
    next_index: int
    token_count: int


_Reader: TypeAlias = Any  # a struct of _ReaderFields


@non_allocating_kernel
def encode_utf8(
    tables: EncoderTables, padded_utf8: bytes, edges: TextEdges, output: EncoderOutput
) -> tuple[int, int]:
    """Encode the NUL-separated texts of `padded_utf8`, one per row of `output.text_counts`.

    `padded_utf8` is from `Encoder.prepare_texts`, followed by PADDING_BYTES. Returns the status,
    and the number of words that need `resolve_variants`.
    """
    text_count, settings = len(output.text_counts), make_struct(tables.settings)
    start = get_pointer(padded_utf8)
    stop = start + (len(padded_utf8) - PADDING + 1)
    cost_cache = allocate_on_stack(COST_CACHE_SIZE, COST_CACHE_DTYPE)
    call = make_struct(build_call_fields(tables, start, output, cost_cache))
    spans = allocate_on_stack(_CHUNK_CAPACITY, SPAN_DTYPE)
    ids = allocate_on_stack(_CHUNK_CAPACITY, np.int32)
    reader = make_struct(_ReaderFields(start, start, spans, ids, 0, 0))
    checkpoints = allocate_on_stack(MAX_CHECKPOINTS, CHECKPOINT_DTYPE)
    reference = make_struct(ReferenceFields(stop, 0, False, 0, checkpoints, 0))
    # Spans differ between texts, and a context's ids are moved after they are written.
    if text_count == 1 or call.keeps_spans or settings.is_context:
        reader.stop = stop
    classes, offsets = get_pointer(tables.classes), get_pointer(output.offsets)
    offsets[0] = 0
    for row in range(text_count):
        if start >= stop:
            return WRONG_TEXT_COUNT, ZERO
        junction = int64(edges.junctions[row if len(edges.junctions) > 1 else 0])
        state = make_struct(
            build_text_fields(call, settings, classes, start, offsets[row], junction)
        )
        end = _encode_text(state, reader, reference, stop)
        flush_symbols(state)
        suffix_number = int64(edges.suffix_numbers[row if len(edges.suffix_numbers) > 1 else 0])
        finish_text(
            state,
            end,
            get_pointer(edges.suffix_ids),
            edges.suffix_offsets[suffix_number - 1] if suffix_number else ZERO,
            edges.suffix_offsets[suffix_number],
            get_pointer(output.text_counts) + COLUMN_COUNT * row,
        )
        offsets[row + 1] = state.id_count
        start = end + 1
    if text_count and start != stop:
        return WRONG_TEXT_COUNT, ZERO
    if call.is_full:
        return OUTPUT_FULL, ZERO
    return NEEDS_VARIANTS if call.unresolved_count else COMPLETE, call.unresolved_count


@internal_kernel
def _encode_text(state: TextState, reader: _Reader, reference: Reference, stop: Pointer) -> Pointer:
    """Append the tokens of `state`'s text, and return the position of its NUL.

    A text outside the range of `reader` copies what it shares with `reference`. If that is little,
    the range is extended to the next reference, or to `stop`, the end of all texts.
    """
    start = state.text_start
    if start >= reader.stop:
        size = measure_text(start)
        if reference.checkpoint_count > 1 and reference.continues == state.continues:
            overlap = measure_overlap(reference.start, reference.size, start, size)
            prefix_size, suffix_size = overlap
            if is_similar(prefix_size + suffix_size, size):
                _encode_difference(state, reader, reference, size, prefix_size, suffix_size)
                return start + size
        _set_range(reader, start, select_reference(reference, start, size, stop))
    if start == reference.start:
        start_reference(reference, state)
    return _encode_tokens(state, reader, reference)


@internal_kernel
def _encode_difference(
    state: TextState,
    reader: _Reader,
    reference: Reference,
    size: int,
    prefix_size: int,
    suffix_size: int,
) -> None:
    """Append the tokens of `state`'s text of `size` bytes, which is similar to `reference`.

    Its first `prefix_size` and its last `suffix_size` bytes are those of `reference`.
    """
    start, shift = state.text_start, size - reference.size
    prefix_last = count_checkpoints(reference, prefix_size) - 1
    position = copy_segment(reference, ZERO, prefix_last, state, start)
    suffix_offset = max(reference.size - suffix_size, position - start - shift)
    suffix_first = count_checkpoints(reference, suffix_offset)
    suffix_last = reference.checkpoint_count - 1
    if suffix_first < suffix_last:
        suffix_start = start + (reference.checkpoints[suffix_first].offset + shift)
        _set_range(reader, position, suffix_start)
        _encode_tokens(state, reader, reference)
        position = suffix_start
        if state.word_end == suffix_start:  # otherwise it is no checkpoint of this text
            position = copy_segment(reference, suffix_first, suffix_last, state, position)
    _set_range(reader, position, start + (size + 1))
    if position < start + size:
        _encode_tokens(state, reader, reference)


@inline
def _set_range(reader: _Reader, start: Pointer, stop: Pointer) -> None:
    reader.position, reader.stop = start, stop
    reader.next_index = reader.token_count = 0


@inline
def _read_chunk(state: TextState, reader: _Reader) -> int:
    """Replace the chunk of `reader` by its next tokens, and return their count.

    A line break is a token, and so is NUL.
    """
    text, split_mode = state.call.text, state.settings.split_mode
    start, stop, spans, ids = reader.position, reader.stop, reader.spans, reader.ids
    if split_mode >= SPLIT_CHARACTERS:
        count = encode_characters(state, start, stop, spans, ids)
    else:
        if split_mode == SPLIT_WHITESPACE:
            count = split_whitespace(text, start, stop, spans)
        else:
            count = split_words(state, start, stop, spans)
        find_word_batch(state.call.vocabulary, text, spans, count, ids)
        if split_mode != SPLIT_WHITESPACE:
            mark_symbols(state, spans, count, ids)
    reader.position = text + spans[count - 1].end if count else stop
    reader.next_index, reader.token_count = 0, count
    return count


@internal_kernel
def _encode_tokens(state: TextState, reader: _Reader, reference: Reference) -> Pointer:
    """Append the tokens of `reader` to `state`, up to NUL or `reader.stop`; return that position.

    If the text is `reference`, its checkpoints are added.
    """
    text, is_reference = state.call.text, state.text_start == reference.start
    visits_each_word = is_reference or state.call.keeps_spans
    follows_word = False
    while True:
        is_exhausted = reader.next_index == reader.token_count
        if is_exhausted and (reader.position >= reader.stop or not _read_chunk(state, reader)):
            return reader.stop
        token, span = int64(reader.ids[reader.next_index]), reader.spans[reader.next_index]
        start, end = text + span.start, text + span.end
        reader.next_index += 1
        if token < FIRST_WORD:
            if load8(start) == NUL:
                return start
            _append_other_token(state, token, start, end)
        elif follows_word:  # so `state` has nothing pending
            write_id(state, token, start, end)
            state.word_end = end
        else:
            append_word(state, token, start, end)
        follows_word = token >= FIRST_WORD
        if is_reference:
            add_checkpoint(reference, state, end)
        if follows_word and not visits_each_word:
            _copy_known_words(state, reader)


@inline
def _copy_known_words(state: TextState, reader: _Reader) -> None:
    """Append the next known words of `reader`'s chunk, without spans, to `state`.

    They follow a word, so `state` has nothing pending. This is the hot loop for normalized text.
    """
    call, index, tokens = state.call, reader.next_index, reader.ids
    stop = min(reader.token_count, index + call.capacity - state.id_count)
    targets = call.ids + (state.id_count - index)
    while index < stop and tokens[index] >= FIRST_WORD:
        targets[index] = tokens[index]
        index += 1
    state.id_count += index - reader.next_index
    state.word_end = call.text + reader.spans[index - 1].end
    reader.next_index = index


@internal_kernel
def _append_other_token(state: TextState, token: int, start: Pointer, end: Pointer) -> None:
    """Update `state` for `token` at [`start`, `end`), which is neither a known word nor NUL."""
    prevent_inlining()
    if token == SYMBOLS_ID:
        defer_symbols(state, start, end)
        return
    is_line_break = (load8(start) == LF) | (load8(start) == CR)
    if token == NOT_FOUND and state.settings.has_oov_fallback and not is_line_break:
        apply_oov_fallback(state, start, end)
        return
    flush_symbols(state)
    if is_line_break:
        end_line(state, start)
    elif token == SPACE_ID:
        defer_space(state, start, end)
    elif not (BOS <= token <= EOS and apply_special_token(state, token, start, end)):
        append_word(state, token, start, end)
