"""Runs of characters that the model cannot score.

Ordinary punctuation is skipped. Any other run is an unknown word, so that it has a cost.
"""

from ngramd.jit import inline, internal_kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import int64
from ngramd.jit.pointers import Pointer, load8
from ngramd.tokenization.boundaries import append_token, defer_space, end_sentence
from ngramd.tokenization.state import SPLIT_CHARACTERS, TextState
from ngramd.tokenization.unicode import (
    AFFIX,
    COMBINING_MARK,
    DASH,
    DIGIT,
    FORMAT,
    FULL_STOP,
    LOWER_A,
    LOWER_Z,
    SPACE_SYMBOL,
    TERMINATOR,
    UPPER_I,
    UPPER_Z,
    WHITESPACE,
    decode_character,
    find_previous_character,
    read_class,
)
from ngramd.vocabulary.vocabulary import UNK

# Between two words, characters are skipped up to this total weight. It admits `." . . . "`.
MAX_GAP_WEIGHT = 10
AFFIX_WEIGHT = 4  # any other character weighs 1, and a run between two spaces 1 more
MAX_DETACHED_LENGTH = 4  # of a run between two spaces
MAX_DETACHED_REPEATS = 2  # of one character in such a run, except in an ellipsis

_MAX_ABBREVIATION_BYTES = 4
_ABBREVIATIONS = tuple(
    int.from_bytes(word, "little")
    for word in (b"mr", b"mrs", b"ms", b"dr", b"st", b"mt", b"prof", b"rev", b"capt", b"vs")
)


@inline
def is_skippable(character_class: int) -> bool:
    """Return whether ordinary punctuation may contain a character of `character_class`."""
    return AFFIX <= character_class <= FORMAT


@inline
def _get_previous_class(state: TextState, position: Pointer) -> int:
    """Return the class of the character before `position`; WHITESPACE at the start of the text."""
    if position == state.text_start:
        return WHITESPACE
    return read_class(state.classes, find_previous_character(position))[0]


@internal_kernel
def _follows_abbreviation(state: TextState, position: Pointer) -> bool:
    """Return whether a title, an initial or the "g" of "e.g." ends at `position`."""
    prevent_inlining()
    start, letters = position, 0
    while start > state.text_start and position - start < _MAX_ABBREVIATION_BYTES:
        letter = load8(start - 1) | 0x20
        if not LOWER_A <= letter <= LOWER_Z:
            break
        start, letters = start - 1, letters << 8 | letter
    previous_class = _get_previous_class(state, start)
    if position - start == 1:
        is_initial = load8(start) <= UPPER_Z and load8(start) != UPPER_I
        return previous_class == TERMINATOR or (is_initial and previous_class >= SPACE_SYMBOL)
    return previous_class > COMBINING_MARK and letters in _ABBREVIATIONS


@internal_kernel
def _classify_run(state: TextState) -> None:
    """Skip `state`'s pending run, or append it as UNK.

    It is UNK if `state.settings.scores_symbols` is set and the run is not ordinary punctuation.
    """
    prevent_inlining()
    start, end = state.run_start, state.run_end
    state.run_start = end
    next_class = read_class(state.classes, end)[0]
    is_detached = min(_get_previous_class(state, start), next_class) >= SPACE_SYMBOL
    is_ordinary, has_terminator, has_dash = True, False, False
    position = start
    length = previous_code = repeat_count = 0
    state.gap_weight += is_detached
    while position < end and is_ordinary:
        code, position = decode_character(position)
        character_class = load8(state.classes + code)
        repeat_count = repeat_count + 1 if code == previous_code and code != FULL_STOP else 1
        length, previous_code = length + 1, code
        state.gap_weight += AFFIX_WEIGHT if character_class == AFFIX else 1
        is_ordinary = is_skippable(character_class) and state.gap_weight <= MAX_GAP_WEIGHT
        if is_detached:
            is_ordinary &= (character_class != AFFIX) & (length <= MAX_DETACHED_LENGTH)
            is_ordinary &= repeat_count <= MAX_DETACHED_REPEATS
        has_terminator |= character_class == TERMINATOR
        has_dash |= character_class == DASH
    if state.settings.scores_symbols and not is_ordinary:
        append_token(state, int64(UNK), start, end)
        state.gap_weight = MAX_GAP_WEIGHT  # no more is skipped before the next word
        return
    state.skipped_count += 1
    if has_dash and state.settings.split_mode == SPLIT_CHARACTERS:
        defer_space(state, start, end)
    if has_terminator and state.settings.splits_sentences:
        is_full_stop = load8(start) == FULL_STOP
        is_inside_word = is_full_stop and length == 1 and next_class <= DIGIT
        if not (is_inside_word or (is_full_stop and _follows_abbreviation(state, start))):
            end_sentence(state, end)


@inline
def flush_symbols(state: TextState) -> None:
    """Call `_classify_run` if `state` has a pending run of unscorable characters."""
    if state.run_start != state.run_end:
        _classify_run(state)


@inline
def defer_symbols(state: TextState, start: Pointer, end: Pointer) -> None:
    """Add the unscorable characters from `start` to `end` to the pending run, or start a run."""
    if state.run_end != start:
        flush_symbols(state)
        state.run_start = start
    state.run_end = end


@inline
def append_word(state: TextState, word: int, start: Pointer, end: Pointer) -> None:
    """Classify `state`'s pending run, and append `word` with the span [`start`, `end`)."""
    flush_symbols(state)
    append_token(state, word, start, end)
    state.gap_weight = 0
    state.word_end = end
