"""Writing a text's ids with its sentence boundaries, and its row of counts."""

import numpy as np

from ngramd.jit import inline, internal_kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO, Pointer, int64, load8, make_pointer
from ngramd.tokenization.spelling_cost import IN_NUMBER, NUMBER_SEPARATORS, compute_span_cost
from ngramd.tokenization.state import (
    COST_CACHE_ENTRY_COUNT,
    SPLIT_BYTES,
    SPLIT_CHARACTERS,
    SPLIT_WHITESPACE,
    EncoderState,
    view_character_model,
)
from ngramd.tokenization.unicode import (
    DIGIT,
    LINE_BREAK,
    SPACE_SYMBOL,
    WHITESPACE,
    find_previous_character,
    read_class,
)
from ngramd.vocabulary.character_model import START_STATE
from ngramd.vocabulary.scanner import CR, LF, SPACE
from ngramd.vocabulary.vocabulary import BOS, EOS, FIRST_WORD, UNK

# The columns of `text_counts`. Only TOKENS includes `</s>` and the suffix.
(
    TOKENS,
    WORDS,
    OOV,
    SPELLING_COST,  # of the unknown words of a candidate or choice, in COST_UNIT nats
    SKIPPED,  # runs of punctuation, and ignored tokens
    CONTINUES,  # 1 if a next text would start inside a sentence, and not after a space token
    HAS_TERMINATOR,  # 1 if a skipped terminator ends the text, and no `</s>` is written for it
    COLUMN_COUNT,
) = range(8)
COST_UNIT = 2.0**-24
SUFFIX_SPAN = -1  # the span (SUFFIX_SPAN, i) denotes token i of the suffixes

NO_BREAK, LINE_WRAP, SENTENCE_BREAK = range(3)  # the values of `pending_break`
MIN_WRAPPED_LINE_BYTES = 40
_WRAP_ID = -1  # replaces `</s>` until the end of the text shows whether its lines are wrapped


@inline
def write_id(state: EncoderState, token: int, start: int, end: int) -> None:
    """Append `token` to `state`'s ids and, if it keeps spans, the span [`start`, `end`)."""
    make_pointer(state.ids_address, np.int32)[state.id_count] = token
    if state.keeps_spans:
        spans = make_pointer(state.spans_address, np.int64)
        spans[2 * state.id_count] = start - state.base_address
        spans[2 * state.id_count + 1] = end - state.base_address
    state.id_count += 1


@inline
def _write_bos(state: EncoderState) -> None:
    write_id(state, int64(BOS), state.base_address, state.base_address)
    state.bos_count += 1


@inline
def _write_eos(state: EncoderState, token: int) -> None:
    write_id(state, token, state.break_start, state.break_end)
    state.eos_count += 1


@inline
def _continues_number(state: EncoderState, start: int, end: int) -> bool:
    """Return whether the unknown word at [`start`, `end`) is a further digit group of a number.

    Updates `state.number_end`.
    """
    if state.split_mode >= SPLIT_CHARACTERS:
        return False
    class_table, previous_end = state.class_table_address, state.number_end
    ends_with_digit = read_class(class_table, find_previous_character(end))[0] == DIGIT
    state.number_end = end * ends_with_digit
    if start != previous_end + 1 or load8(previous_end) not in NUMBER_SEPARATORS:
        return False
    return read_class(class_table, start)[0] == DIGIT


@internal_kernel
def _add_spelling_cost(state: EncoderState, start: int, end: int) -> None:
    """Add the spelling cost of the word from `start` to `end` to `state.spelling_cost`.

    The hypotheses of a list repeat their unknown words, so costs are cached within a call.
    """
    prevent_inlining()
    table, class_table = view_character_model(state), state.class_table_address
    if _continues_number(state, start, end):  # "1,000" is two tokens, but costs one unknown word
        cost = compute_span_cost(table, class_table, ZERO + IN_NUMBER, start, end)
        state.spelling_cost += int64(cost / COST_UNIT) - state.unknown_word_cost
        return
    length, equal_count = end - start, 0
    slot = (load8(start) + 5 * load8(end - 1) + 3 * length) % COST_CACHE_ENTRY_COUNT
    entry = make_pointer(state.cost_cache_address + 24 * slot, np.int64)
    if entry[1] == length:
        while equal_count < length and load8(entry[0] + equal_count) == load8(start + equal_count):
            equal_count += 1
    if equal_count != entry[1] or equal_count != length:
        cost = compute_span_cost(table, class_table, ZERO + START_STATE, start, end)
        entry[0], entry[1], entry[2] = start, length, int64(cost / COST_UNIT)
    state.spelling_cost += entry[2]


@inline
def _write_word(state: EncoderState, word: int, start: int, end: int) -> None:
    """Append `word` to `state` with the span [`start`, `end`), as UNK if below FIRST_WORD."""
    if word < FIRST_WORD:
        word = UNK
        state.oov_count += 1
        if state.character_model_address:
            _add_spelling_cost(state, start, end)
    write_id(state, word, start, end)


@internal_kernel
def _write_spaces(state: EncoderState) -> None:
    """Append `state`'s pending spaces: a token per byte in SPLIT_BYTES mode, else at most one."""
    prevent_inlining()
    byte_ids = make_pointer(state.byte_ids_address, np.int32)
    if state.split_mode == SPLIT_BYTES:
        for address in range(state.space_start, state.space_end):
            _write_word(state, int64(byte_ids[load8(address)]), address, address + 1)
    elif byte_ids[SPACE] >= FIRST_WORD or not state.has_oov_fallback:
        _write_word(state, int64(byte_ids[SPACE]), state.space_start, state.space_end)


@inline
def defer_space(state: EncoderState, start: int, end: int) -> None:
    """Add the span [`start`, `end`) to `state`'s pending spaces, if `state.keeps_spaces`."""
    if state.keeps_spaces:
        state.space_start, state.space_end = state.space_start or start, end


@internal_kernel
def append_token(state: EncoderState, word: int, start: int, end: int) -> None:
    """Append `state`'s pending boundary or spaces, then `word` with the span [`start`, `end`)."""
    prevent_inlining()
    if state.pending_break:
        is_wrap = state.pending_break == LINE_WRAP
        _write_eos(state, _WRAP_ID if is_wrap else EOS)
        _write_bos(state)
        state.wrap_count += is_wrap
    elif state.has_bos and state.id_count == state.text_offset:
        _write_bos(state)
    elif state.space_start:
        _write_spaces(state)
    _write_word(state, word, start, end)
    state.pending_break = state.space_start = state.has_eos = state.has_terminator = 0
    state.line_has_token = state.keeps_spaces = 1


@inline
def end_sentence(state: EncoderState, address: int) -> None:
    """Set `state`'s pending break to a sentence break at `address`, after a skipped terminator.

    Does nothing if the text has no token yet and does not start inside a sentence.
    """
    if state.id_count > state.text_offset or state.continues:
        state.pending_break, state.break_start, state.break_end = SENTENCE_BREAK, address, address
        state.has_terminator = state.is_punctuated = 1


@internal_kernel
def end_line(state: EncoderState, address: int) -> None:
    """Start a new line in `state` after `address`, with a pending break if the text has ids."""
    prevent_inlining()
    is_crlf = address > state.text_start and load8(address) == LF and load8(address - 1) == CR
    if state.id_count > state.text_offset and not is_crlf:
        if state.pending_break or state.has_eos:
            state.pending_break = SENTENCE_BREAK
        else:
            is_long = address - state.line_start >= MIN_WRAPPED_LINE_BYTES
            may_wrap = is_long and state.splits_sentences and state.split_mode == SPLIT_WHITESPACE
            state.pending_break = LINE_WRAP if may_wrap else SENTENCE_BREAK
            state.break_start = state.break_end = address
    state.has_bos |= state.is_context
    state.line_start = address + 1
    state.line_has_token = state.keeps_spaces = state.space_start = 0


@internal_kernel
def apply_special_token(state: EncoderState, token: int, start: int, end: int) -> bool:
    """Apply `token`, BOS or EOS at [`start`, `end`), to `state` if it is a sentence boundary.

    Returns whether it is one. In a corpus it always is. In a query, `<s>` must start its line and
    `</s>` must end it.
    """
    prevent_inlining()
    if state.is_corpus:
        end_line(state, start)
        return True
    if token == BOS:
        if state.line_has_token:
            return False
        state.has_bos = 1
        state.pending_break = SENTENCE_BREAK if state.pending_break else NO_BREAK
    else:
        character_class, address = read_class(state.class_table_address, end)
        while SPACE_SYMBOL <= character_class < LINE_BREAK:
            character_class, address = read_class(state.class_table_address, address)
        if character_class != LINE_BREAK:
            return False
        state.has_eos, state.break_start, state.break_end = 1, start, end
    state.line_has_token = 1
    state.keeps_spaces = state.space_start = 0
    return True


@inline
def _move_id(state: EncoderState, source: int, target: int) -> None:
    ids, spans = (
        make_pointer(state.ids_address, np.int32),
        make_pointer(state.spans_address, np.int64),
    )
    ids[target] = ids[source]
    if state.keeps_spans:
        spans[2 * target], spans[2 * target + 1] = spans[2 * source], spans[2 * source + 1]


@internal_kernel
def _resolve_wraps(state: EncoderState) -> None:
    """Remove each _WRAP_ID and its `<s>` if `state.is_punctuated`, or else replace it by EOS."""
    prevent_inlining()
    ids = make_pointer(state.ids_address, np.int32)
    source = target = state.text_offset
    while source < state.id_count:
        if ids[source] == _WRAP_ID and state.is_punctuated:
            source += 2
            state.bos_count -= 1
            state.eos_count -= 1
            continue
        ids[source] = EOS if ids[source] == _WRAP_ID else ids[source]
        _move_id(state, source, target)
        source, target = source + 1, target + 1
    state.id_count = target


@internal_kernel
def _keep_last_sentence(state: EncoderState) -> None:
    """Remove the complete sentences from the ids of `state`'s text, and update its counts."""
    prevent_inlining()
    ids, stop = make_pointer(state.ids_address, np.int32), state.id_count
    if state.has_eos or state.pending_break:
        stop, state.has_bos = state.text_offset, 1
    first = stop
    while first > state.text_offset and (first == stop or ids[first] != BOS):
        first -= 1
    state.id_count = state.text_offset
    state.bos_count = state.eos_count = state.oov_count = state.has_eos = 0
    for source in range(first, stop):
        state.bos_count += ids[source] == BOS
        state.oov_count += ids[source] == UNK
        _move_id(state, source, state.id_count)
        state.id_count += 1


@internal_kernel
def _append_unk_if_nonblank(state: EncoderState, text_end: int) -> None:
    """Append one UNK to `state` for the text that ends at `text_end`, unless it is whitespace."""
    prevent_inlining()
    first = last = 0
    address = state.text_start
    while address < text_end:
        character_class, next_address = read_class(state.class_table_address, address)
        if character_class < WHITESPACE:
            first, last = first or address, next_address
        address = next_address
    if first:
        has_terminator = state.has_terminator
        state.pending_break = state.has_bos = state.skipped_count = state.space_start = 0
        append_token(state, int64(UNK), first, last)
        state.has_terminator = has_terminator


@internal_kernel
def finish_text(
    state: EncoderState,
    text_end: int,
    suffix_ids: Pointer,
    suffix_start: int,
    suffix_stop: int,
    counts: Pointer,
) -> None:
    """Write the pending tokens of `state`'s text, which ends at `text_end`, and fill `counts`.

    `suffix_ids[suffix_start:suffix_stop]` follows them, unless it would repeat a final `</s>`.
    """
    prevent_inlining()
    has_suffix = suffix_start < suffix_stop
    next_id = int64(suffix_ids[suffix_start]) if has_suffix else UNK
    starts_with_boundary = (next_id == BOS) | (next_id == EOS)
    if state.id_count == state.text_offset and state.requires_token and not state.has_eos:
        is_spaces = state.space_start != 0 and state.skipped_count == 0
        is_scored_bos = state.has_bos != 0 and (has_suffix or state.is_candidate == 0)
        if not (is_spaces or is_scored_bos):
            _append_unk_if_nonblank(state, text_end)
    if state.has_terminator and has_suffix and not starts_with_boundary:
        state.has_eos = 1
    ends_with_space = False
    if state.space_start and not (starts_with_boundary or state.has_eos or state.pending_break):
        space_id = make_pointer(state.byte_ids_address, np.int32)[SPACE]
        ends_with_space = state.split_mode == SPLIT_CHARACTERS
        if not (ends_with_space and next_id == space_id):
            _write_spaces(state)
    if state.wrap_count:
        _resolve_wraps(state)
    if state.is_context:
        _keep_last_sentence(state)
    word_count = state.id_count - state.text_offset - state.bos_count - state.eos_count
    if state.has_bos and state.id_count == state.text_offset:
        _write_bos(state)
    if state.has_eos:
        _write_eos(state, int64(EOS))
    if has_suffix and not (state.has_eos and next_id == EOS):
        if state.has_eos:
            _write_bos(state)
        for i in range(suffix_start, suffix_stop):
            write_id(
                state,
                int64(suffix_ids[i]),
                state.base_address + SUFFIX_SPAN,
                state.base_address + i,
            )
            state.bos_count += suffix_ids[i] == BOS
    is_inside = word_count > 0 or (state.continues != 0 and state.has_bos == 0)
    counts[TOKENS] = state.id_count - state.text_offset - state.bos_count
    counts[WORDS], counts[OOV], counts[SKIPPED] = word_count, state.oov_count, state.skipped_count
    counts[SPELLING_COST] = state.spelling_cost
    counts[CONTINUES] = is_inside and not (ends_with_space or state.has_eos != 0)
    counts[HAS_TERMINATOR] = state.has_terminator != 0 and not (has_suffix or state.has_eos != 0)
