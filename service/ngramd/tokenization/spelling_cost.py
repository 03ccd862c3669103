"""The spelling cost of an unknown word, in nats.

A word is scored by the vocabulary's character model. A number is not: that model has seen few
digits or none, and no digit string is a misspelling. A number is digits with separators, then at
most two letters ("1,000", "21st"), and has one cost whatever its digits.
"""

import math

from ngramd.common.arrays import Int64Array, UInt8Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import Pointer, get_pointer, load8
from ngramd.tokenization.unicode import DASH, DIGIT, LOWER_A, LOWER_Z, SYMBOL, read_class
from ngramd.vocabulary.character_model import (
    EMPTY_NGRAM,
    START_STATE,
    WORD_BOUNDARY,
    advance_spelling,
    get_byte_count,
    prefetch_ngrams,
)

# States in addition to the character model's, which are positive. Each suffix letter subtracts 1.
IN_NUMBER, AFTER_LAST_SUFFIX_LETTER = -1, -3
NUMBER_SEPARATORS = tuple(b".,:/-%")
# Of a non-ASCII byte that no word has, as one of the 64 UTF-8 continuation bytes. Backing off
# through every order would make one accent cost more than a word of random letters.
_UNSEEN_BYTE_COST = math.log(64)
_DIGIT_ZERO, _DIGIT_NINE = b"09"


@inline
def _compute_number_cost(table: Int64Array) -> float:
    """Return the log of the word count of `table`, or 0 if none of its words has a digit.

    No distribution gives N words a lower mean cost than log N, so a typical word costs more.
    """
    digit_count = 0
    for digit in range(_DIGIT_ZERO, _DIGIT_NINE + 1):
        digit_count += get_byte_count(table, digit)
    return math.log(get_byte_count(table, ZERO + WORD_BOUNDARY)) if digit_count else 0.0


@internal_kernel
def advance_word_cost(table: Int64Array, state: int, byte: int) -> tuple[float, int]:
    """Return the cost of `byte` after `state` under the character model `table`, and the new state.

    A word starts in START_STATE and ends with WORD_BOUNDARY.
    """
    is_digit = _DIGIT_ZERO <= byte <= _DIGIT_NINE
    if state == START_STATE and is_digit:
        return _compute_number_cost(table), IN_NUMBER
    if byte >= 0x80 and get_byte_count(table, byte) == 0:
        return _UNSEEN_BYTE_COST, EMPTY_NGRAM
    if state > 0:
        return advance_spelling(table, state, byte)
    if byte == WORD_BOUNDARY or byte in NUMBER_SEPARATORS or (is_digit and state == IN_NUMBER):
        return 0.0, state
    if LOWER_A <= byte | 0x20 <= LOWER_Z and state > AFTER_LAST_SUFFIX_LETTER:
        return 0.0, state - 1
    return advance_spelling(table, ZERO + EMPTY_NGRAM, byte)


@internal_kernel
def compute_span_cost(
    table: Int64Array, classes: Pointer, state: int, start: Pointer, end: Pointer
) -> float:
    """Return the cost of the word at [`start`, `end`) after `state`; see `advance_word_cost`.

    A number may have the digits of any script, and a sign or a currency symbol before them.
    """
    prevent_inlining()
    first_class, second_start = read_class(classes, start)
    has_sign = SYMBOL <= first_class <= DASH and second_start < end
    if has_sign and read_class(classes, second_start)[0] == DIGIT:
        start = second_start
    prefetch_ngrams(table, start, end - start)
    total_cost, position = 0.0, start
    while position < end:
        byte, next_position = load8(position), position + 1
        if byte >= 0xC0 and (state == IN_NUMBER or position == start):
            character_class, character_end = read_class(classes, position)
            if character_class == DIGIT and character_end <= end:
                byte, next_position = _DIGIT_ZERO, character_end
        cost, state = advance_word_cost(table, state, byte)
        total_cost += cost
        position = next_position
    return total_cost + advance_word_cost(table, state, ZERO + WORD_BOUNDARY)[0]


@kernel
def compute_unknown_word_cost(
    table: Int64Array, class_table: UInt8Array, utf8: bytes, start: int, end: int
) -> float:
    """Return the cost of the word `utf8[start:end]`, where `utf8` is valid UTF-8."""
    text, classes = get_pointer(utf8), get_pointer(class_table)
    return compute_span_cost(table, classes, int64(START_STATE), text + start, text + end)
