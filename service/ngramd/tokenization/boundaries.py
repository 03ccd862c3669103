"""Writing a text's ids with its sentence boundaries, and its row of counts."""

from ngramd.jit import inline, internal_kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import int64
from ngramd.jit.pointers import Pointer, load8
from ngramd.tokenization.spelling_cost import IN_NUMBER, NUMBER_SEPARATORS, compute_span_cost
from ngramd.tokenization.state import (
    COST_CACHE_SIZE,
    SPLIT_BYTES,
    SPLIT_CHARACTERS,
    SPLIT_WHITESPACE,
    TextState,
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
def write_id(state: TextState, token: int, start: Pointer, end: Pointer) -> None:
    """Append `token` to `state`'s ids and, if spans are kept, the span [`start`, `end`).

    If the output is at its capacity, sets `state.call.is_full` instead.
    """
    call, index = state.call, state.id_count
    if index >= call.capacity:
        call.is_full = True
        return
    call.ids[index] = token
    if call.keeps_spans:
        span = call.spans[index]
        span.start, span.end = start - call.text, end - call.text
    state.id_count = index + 1


@inline
def _write_bos(state: TextState) -> None:
    write_id(state, int64(BOS), state.call.text, state.call.text)
    state.bos_count += 1


@inline
def _write_eos(state: TextState, token: int) -> None:
    write_id(state, token, state.break_start, state.break_end)
    state.eos_count += 1


@inline
def _continues_number(state: TextState, start: Pointer, end: Pointer) -> bool:
    """Return whether the unknown word at [`start`, `end`) is a further digit group of a number.

    Updates `state.number_end`.
    """
    if state.settings.split_mode >= SPLIT_CHARACTERS:
        return False
    previous_end = state.number_end
    ends_with_digit = read_class(state.classes, find_previous_character(end))[0] == DIGIT
    state.number_end = end if ends_with_digit else state.text_start
    if previous_end == state.text_start or start != previous_end + 1:
        return False
    return load8(previous_end) in NUMBER_SEPARATORS and read_class(state.classes, start)[0] == DIGIT


@internal_kernel
def _add_spelling_cost(state: TextState, start: Pointer, end: Pointer) -> None:
    """Add the spelling cost of the word from `start` to `end` to `state.spelling_cost`.

    The hypotheses of a list repeat their unknown words, so costs are cached within a call.
    """
    prevent_inlining()
    call = state.call
    if _continues_number(state, start, end):  # "1,000" is two tokens, but costs one unknown word
        cost = compute_span_cost(call.character_model, state.classes, int64(IN_NUMBER), start, end)
        state.spelling_cost += int64(cost / COST_UNIT) - state.settings.unknown_word_cost
        return
    length, equal_count = end - start, 0
    entry = call.cost_cache[(load8(start) + 5 * load8(end - 1) + 3 * length) % COST_CACHE_SIZE]
    if entry.length == length:
        cached_word = call.text + entry.offset
        while equal_count < length and cached_word[equal_count] == start[equal_count]:
            equal_count += 1
    if entry.length != length or equal_count != length:
        table = call.character_model
        cost = compute_span_cost(table, state.classes, int64(START_STATE), start, end)
        entry.offset, entry.length = start - call.text, length
        entry.cost = int64(cost / COST_UNIT)
    state.spelling_cost += entry.cost


@inline
def _write_word(state: TextState, word: int, start: Pointer, end: Pointer) -> None:
    """Append `word` to `state` with the span [`start`, `end`), as UNK if below FIRST_WORD."""
    if word < FIRST_WORD:
        word = UNK
        state.oov_count += 1
        if len(state.call.character_model):
            _add_spelling_cost(state, start, end)
    write_id(state, word, start, end)


@internal_kernel
def _write_spaces(state: TextState) -> None:
    """Append `state`'s pending spaces: a token per byte in SPLIT_BYTES mode, else at most one."""
    prevent_inlining()
    byte_ids = state.call.byte_ids
    if state.settings.split_mode == SPLIT_BYTES:
        space = state.space_start
        while space < state.space_end:
            _write_word(state, int64(byte_ids[load8(space)]), space, space + 1)
            space += 1
    elif byte_ids[SPACE] >= FIRST_WORD or not state.settings.has_oov_fallback:
        _write_word(state, int64(byte_ids[SPACE]), state.space_start, state.space_end)


@inline
def defer_space(state: TextState, start: Pointer, end: Pointer) -> None:
    """Add the span [`start`, `end`) to `state`'s pending spaces, if `state.keeps_spaces`."""
    if state.keeps_spaces:
        if state.space_start == state.space_end:
            state.space_start = start
        state.space_end = end


@internal_kernel
def append_token(state: TextState, word: int, start: Pointer, end: Pointer) -> None:
    """Append `state`'s pending boundary or spaces, then `word` with the span [`start`, `end`)."""
    prevent_inlining()
    if state.pending_break:
        is_wrap = state.pending_break == LINE_WRAP
        _write_eos(state, _WRAP_ID if is_wrap else EOS)
        _write_bos(state)
        state.wrap_count += is_wrap
    elif state.has_bos and state.id_count == state.text_offset:
        _write_bos(state)
    elif state.space_start != state.space_end:
        _write_spaces(state)
    _write_word(state, word, start, end)
    state.pending_break = NO_BREAK
    state.space_start = state.space_end
    state.has_eos = state.has_terminator = False
    state.line_has_token = state.keeps_spaces = True


@inline
def end_sentence(state: TextState, position: Pointer) -> None:
    """Set `state`'s pending break to a sentence break at `position`, after a skipped terminator.

    Does nothing if the text has no token yet and does not start inside a sentence.
    """
    if state.id_count > state.text_offset or state.continues:
        state.pending_break = SENTENCE_BREAK
        state.break_start = state.break_end = position
        state.has_terminator = state.is_punctuated = state.has_boundary = True


@internal_kernel
def end_line(state: TextState, position: Pointer) -> None:
    """Start a new line in `state` after `position`, with a pending break if the text has ids."""
    prevent_inlining()
    is_crlf = position > state.text_start and load8(position) == LF and load8(position - 1) == CR
    if state.id_count > state.text_offset and not is_crlf:
        if state.pending_break or state.has_eos:
            state.pending_break = SENTENCE_BREAK
        else:
            is_long = position - state.line_start >= MIN_WRAPPED_LINE_BYTES
            settings = state.settings
            may_wrap = (
                is_long & settings.splits_sentences & (settings.split_mode == SPLIT_WHITESPACE)
            )
            state.pending_break = LINE_WRAP if may_wrap else SENTENCE_BREAK
            state.break_start = state.break_end = position
    state.has_bos |= state.settings.is_context
    state.line_start = position + 1
    state.line_has_token = state.keeps_spaces = False
    state.space_start = state.space_end
    state.has_boundary = True


@internal_kernel
def apply_special_token(state: TextState, token: int, start: Pointer, end: Pointer) -> bool:
    """Apply `token`, BOS or EOS at [`start`, `end`), to `state` if it is a sentence boundary.

    Returns whether it is one. In a corpus it always is. In a query, `<s>` must start its line and
    `</s>` must end it.
    """
    prevent_inlining()
    state.has_boundary = True
    if state.settings.is_corpus:
        end_line(state, start)
        return True
    if token == BOS:
        if state.line_has_token:
            return False
        state.has_bos = True
        state.pending_break = SENTENCE_BREAK if state.pending_break else NO_BREAK
    else:
        character_class, position = read_class(state.classes, end)
        while SPACE_SYMBOL <= character_class < LINE_BREAK:
            character_class, position = read_class(state.classes, position)
        if character_class != LINE_BREAK:
            return False
        state.has_eos = True
        state.break_start, state.break_end = start, end
    state.line_has_token, state.keeps_spaces = True, False
    state.space_start = state.space_end
    return True


@inline
def _move_id(state: TextState, source: int, target: int) -> None:
    call = state.call
    call.ids[target] = call.ids[source]
    if call.keeps_spans:
        old_span, new_span = call.spans[source], call.spans[target]
        new_span.start, new_span.end = old_span.start, old_span.end


@internal_kernel
def _resolve_wraps(state: TextState) -> None:
    """Remove each _WRAP_ID and its `<s>` if `state.is_punctuated`, or else replace it by EOS."""
    prevent_inlining()
    ids = state.call.ids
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
def _keep_last_sentence(state: TextState) -> None:
    """Remove the complete sentences from the ids of `state`'s text, and update its counts."""
    prevent_inlining()
    ids, stop = state.call.ids, state.id_count
    if state.has_eos or state.pending_break:
        stop, state.has_bos = state.text_offset, True
    first = stop
    while first > state.text_offset and (first == stop or ids[first] != BOS):
        first -= 1
    state.id_count = state.text_offset
    state.bos_count = state.eos_count = state.oov_count = 0
    state.has_eos = False
    for source in range(first, stop):
        state.bos_count += ids[source] == BOS
        state.oov_count += ids[source] == UNK
        _move_id(state, source, state.id_count)
        state.id_count += 1


@internal_kernel
def _append_unk_if_nonblank(state: TextState, text_end: Pointer) -> None:
    """Append one UNK to `state` for the text that ends at `text_end`, unless it is whitespace."""
    prevent_inlining()
    first = last = position = state.text_start
    while position < text_end:
        character_class, next_position = read_class(state.classes, position)
        if character_class < WHITESPACE:
            first = position if first == last else first
            last = next_position
        position = next_position
    if first != last:
        has_terminator = state.has_terminator
        state.pending_break = NO_BREAK
        state.has_bos = False
        state.skipped_count = 0
        state.space_start = state.space_end
        append_token(state, int64(UNK), first, last)
        state.has_terminator = has_terminator


@internal_kernel
def finish_text(
    state: TextState,
    text_end: Pointer,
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
    if state.id_count == state.text_offset and state.settings.requires_token and not state.has_eos:
        is_spaces = state.space_start != state.space_end and state.skipped_count == 0
        is_scored_bos = state.has_bos and (has_suffix or not state.settings.is_candidate)
        if not (is_spaces or is_scored_bos):
            _append_unk_if_nonblank(state, text_end)
    if state.has_terminator and has_suffix and not starts_with_boundary:
        state.has_eos = True
    ends_with_space = False
    has_spaces = state.space_start != state.space_end
    if has_spaces and not (starts_with_boundary or state.has_eos or state.pending_break):
        space_id = state.call.byte_ids[SPACE]
        ends_with_space = state.settings.split_mode == SPLIT_CHARACTERS
        if not (ends_with_space and next_id == space_id):
            _write_spaces(state)
    if state.wrap_count:
        _resolve_wraps(state)
    if state.settings.is_context:
        _keep_last_sentence(state)
    word_count = state.id_count - state.text_offset - state.bos_count - state.eos_count
    if state.has_bos and state.id_count == state.text_offset:
        _write_bos(state)
    if state.has_eos:
        _write_eos(state, int64(EOS))
    if has_suffix and not (state.has_eos and next_id == EOS):
        if state.has_eos:
            _write_bos(state)
        text = state.call.text
        for i in range(suffix_start, suffix_stop):
            write_id(state, int64(suffix_ids[i]), text + SUFFIX_SPAN, text + i)
            state.bos_count += suffix_ids[i] == BOS
    is_inside = word_count > 0 or (state.continues and not state.has_bos)
    counts[TOKENS] = state.id_count - state.text_offset - state.bos_count
    counts[WORDS], counts[OOV], counts[SKIPPED] = word_count, state.oov_count, state.skipped_count
    counts[SPELLING_COST] = state.spelling_cost
    counts[CONTINUES] = is_inside and not (ends_with_space or state.has_eos)
    counts[HAS_TERMINATOR] = state.has_terminator and not (has_suffix or state.has_eos)
