"""Kernels that read and write the fields of a line: decimal numbers and the words of an n-gram."""

import math

import numpy as np

from ngramd.common.arrays import Int32Array, UInt8Array
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import int64, shift_right, wrapping_multiply
from ngramd.jit.pointers import Pointer, copy_items, get_pointer, load8, load64
from ngramd.vocabulary.hash_table import WordHashTable
from ngramd.vocabulary.scanner import SPACE, TAB

MINUS, PLUS, POINT, DIGIT_0 = b"-+.0"
LETTER_E, LETTER_F, LETTER_I, LETTER_N = b"efin"
FLOAT_POWERS = 10.0 ** np.arange(100)
INTEGER_POWERS = 10 ** np.arange(19)
MAX_MAGNITUDE = 1e9  # a lower log10 denotes probability 0
MIN_MAGNITUDE = 1e-30
MAX_NUMBER_BYTES = 48  # that `write_number` writes
EACH_BYTE = 0x0101010101010101
LOWERCASE_BITS = 0x2020202020202020
INF, INFINITY = (int.from_bytes(word, "little") for word in (b"inf", b"infinity"))


@inline
def _apply_exponent(digits: int, exponent: int) -> float:
    power: float = FLOAT_POWERS[min(abs(exponent), len(FLOAT_POWERS) - 1)]
    return digits / power if exponent < 0 else digits * power


@inline
def _read_sign(cursor: Pointer) -> tuple[int, Pointer]:
    """Return the optional sign at `cursor` as 1 or -1, and the position after it."""
    byte = load8(cursor)
    return 1 - 2 * (byte == MINUS), cursor + int64((byte == MINUS) | (byte == PLUS))


@inline
def _load_digits(cursor: Pointer, count: int) -> int:
    """Return the `count` (0 to 8) digits at `cursor`, one value per byte, zero-padded to 8."""
    half_shift = 32 - 4 * count  # a single shift by 64 bits would be undefined
    return (load64(cursor) ^ DIGIT_0 * EACH_BYTE) << half_shift << half_shift


@inline
def _combine_digits(digits: int) -> int:
    """Return the integer whose 8 decimal digits are the bytes of `digits`, lowest byte first."""
    pairs = shift_right(wrapping_multiply(digits, 10 << 8 | 1), 8) & 0x00FF00FF00FF00FF
    quads = shift_right(wrapping_multiply(pairs, 100 << 16 | 1), 16) & 0x0000FFFF0000FFFF
    return shift_right(wrapping_multiply(quads, 10_000 << 32 | 1), 32)


@inline
def read_number(start: Pointer, end: Pointer) -> float:
    """Return the number between `start` and `end` of padded text.

    The result is NaN if the text is not a number, or if it exceeds MAX_MAGNITUDE. The usual form,
    one digit and up to 16 decimals, is read without a loop, whose length would be mispredicted.
    """
    is_negative = load8(start) == MINUS
    first = start + int64(is_negative)
    units, decimals = load8(first) - DIGIT_0, end - first - 2
    if (load8(first + 1) == POINT) & (0 <= units <= 9) & (0 < decimals <= 16):
        high_count, low_count = min(decimals, 8), max(decimals - 8, 0)
        high, low = _load_digits(first + 2, high_count), _load_digits(first + 10, low_count)
        # Adding 6 to a digit's value does not reach the high half of its byte.
        overflows = high | low | (high & 15 * EACH_BYTE) + 6 * EACH_BYTE
        if (overflows | (low & 15 * EACH_BYTE) + 6 * EACH_BYTE) & ~(15 * EACH_BYTE) == 0:
            digits = units * INTEGER_POWERS[high_count] + _combine_digits(high)
            digits = digits * INTEGER_POWERS[low_count] + _combine_digits(low)
            value: float = (1 - 2 * is_negative) * digits / FLOAT_POWERS[decimals]
            return value
    return _read_any_number(start, end)


@internal_kernel
def _read_any_number(start: Pointer, end: Pointer) -> float:
    sign, first = _read_sign(start)
    cursor, digits, exponent, has_point = first, 0, 0, False
    while True:
        byte = load8(cursor)
        if DIGIT_0 <= byte <= DIGIT_0 + 9:
            if digits < 10**17:
                digits, exponent = 10 * digits + byte - DIGIT_0, exponent - has_point
            else:
                exponent += not has_point
        elif byte == POINT and not has_point:
            has_point = True
        else:
            break
        cursor += 1
    if cursor - first == has_point:
        letters = load64(first) | LOWERCASE_BITS
        is_infinite = (end - first == 3 and letters & 0xFFFFFF == INF) or (
            end - first == 8 and letters == INFINITY
        )
        return -math.inf if is_infinite and sign < 0 else math.nan
    if byte | 0x20 == LETTER_E:
        exponent_sign, cursor = _read_sign(cursor + 1)
        first, explicit_exponent = cursor, 0
        while DIGIT_0 <= load8(cursor) <= DIGIT_0 + 9:
            explicit_exponent = min(10 * explicit_exponent + load8(cursor) - DIGIT_0, 1000)
            cursor += 1
        if cursor == first:
            return math.nan
        exponent += exponent_sign * explicit_exponent
    value = sign * _apply_exponent(digits, exponent)
    if cursor != end or value > MAX_MAGNITUDE:
        return math.nan
    return -math.inf if value < -MAX_MAGNITUDE else value if abs(value) >= MIN_MAGNITUDE else 0.0


@internal_kernel
def write_number(value: float, text: UInt8Array, offset: int) -> int:
    """Write the float32 `value` to `text` at `offset`, and return the offset of its end.

    It is written with the fewest decimals that preserve it, as 0 below MIN_MAGNITUDE, and as
    infinite above MAX_MAGNITUDE.
    """
    if value < 0:
        text[offset] = MINUS
        offset += 1
    if abs(value) > MAX_MAGNITUDE:
        text[offset], text[offset + 1], text[offset + 2] = LETTER_I, LETTER_N, LETTER_F
        return offset + 3
    magnitude = np.float64(abs(value))
    digits = decimals = 0
    if magnitude >= MIN_MAGNITUDE:
        decimals = max(5 - math.floor(math.log10(magnitude)), 0)
        digits = round(magnitude * FLOAT_POWERS[decimals])
        while np.float32(_apply_exponent(digits, -decimals)) != magnitude and digits < 10**10:
            decimals += 1
            digits = round(magnitude * FLOAT_POWERS[decimals])
    while decimals and digits % 10 == 0:
        digits, decimals = digits // 10, decimals - 1
    return write_decimal(digits, decimals, text, offset)


@internal_kernel
def write_decimal(digits: int, decimals: int, text: UInt8Array, offset: int) -> int:
    """Write `digits / 10**decimals` to `text` at `offset`, and return the offset of its end."""
    length = decimals + 1
    while length < len(INTEGER_POWERS) and digits >= INTEGER_POWERS[length]:
        length += 1
    end = offset + length + (decimals > 0)
    for index in range(length):
        text[end - 1 - index - (0 < decimals <= index)] = DIGIT_0 + digits % 10
        digits //= 10
    if decimals:
        text[end - 1 - decimals] = POINT
    return end


@inline
def count_word_bytes(words: WordHashTable, ids: Int32Array) -> int:
    """Return the number of bytes that `write_words` writes for all the rows of `ids`."""
    size = 0
    for row in range(len(ids)):
        for column in range(ids.shape[1]):
            size += words.offsets[ids[row, column] + 1] - words.offsets[ids[row, column]]
    return size


@inline
def write_words(
    words: WordHashTable, ids: Int32Array, row: int, text: UInt8Array, offset: int
) -> int:
    """Write the `words` of `ids[row]` and a tab to `text` at `offset`; return the end offset."""
    for column in range(ids.shape[1]):
        start, end = words.offsets[ids[row, column]], words.offsets[ids[row, column] + 1]
        copy_items(get_pointer(text) + offset, get_pointer(words.spellings) + start, end - start)
        offset += end - start
        text[offset - 1] = SPACE
    text[offset - 1] = TAB
    return offset
