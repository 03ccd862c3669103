"""Unicode character classes, UTF-8 decoding in kernels, and text normalization."""

import sys
import unicodedata
from functools import cache

import numpy as np
import regex

from ngramd.common.arrays import UInt8Array
from ngramd.errors import InputError, LimitError
from ngramd.jit import inline
from ngramd.jit.pointers import Pointer, load8, load64
from ngramd.vocabulary.vocabulary import SPECIAL_TOKENS

# Kernels test ranges of classes, so their order matters.
(
    LETTER,
    DIGIT,
    COMBINING_MARK,
    IDEOGRAPH,
    SYMBOL,  # the class of every character that no pattern matches
    AFFIX,  # punctuation that prose has only next to a word, as in "$5" and "_very_"
    PUNCTUATION,
    DASH,
    TERMINATOR,
    FORMAT,
    CONTROL,
    SPACE_SYMBOL,
    ZERO_WIDTH_SPACE,
    WHITESPACE,
    LINE_BREAK,
) = range(15)

SPACE_TOKEN, BYTE_ORDER_MARK, SOFT_HYPHEN = "▁", "\ufeff", "\xad"
# `ord` in a kernel would compile Numba's string functions.
APOSTROPHE, FULL_STOP, LESS_THAN, UPPER_A, UPPER_I, UPPER_Z = b"'.<AIZ"
LOWER_A, LOWER_I, LOWER_Z = b"aiz"
APOSTROPHE_VARIANTS = "’‘ʼ"
MAX_MARKS = 30  # Unicode's bound for "stream-safe" text: NFC is quadratic in a run of marks
IDEOGRAPH_PATTERN = r"[\p{Han}\p{Hiragana}\p{Ideographic}]"
# Scripts that are written without spaces, and their punctuation.
UNSPACED_PATTERN = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\u30fb\u30fc\uff01-\uff65]"
# A character that would extend a word before it.
WORD_CHARACTER = regex.compile(rf"(?!{IDEOGRAPH_PATTERN})\w")
TERMINATOR_CHARACTER = regex.compile(r"\p{Sentence_Terminal}")

_CLASS_PATTERNS = {  # a later pattern overrides an earlier one
    PUNCTUATION: r"[\p{P}`]",
    AFFIX: r"[\p{Sc}\p{Pc}*#@%\\°‰†‡§¶•]",
    DASH: r"[\p{Pd}/]",
    TERMINATOR: TERMINATOR_CHARACTER.pattern,
    LETTER: r"[\p{L}\p{N}]",
    DIGIT: r"\d",
    IDEOGRAPH: IDEOGRAPH_PATTERN,
    FORMAT: r"\p{Cf}",
    CONTROL: r"\p{Cc}",
    COMBINING_MARK: r"[\p{M}\p{Grapheme_Cluster_Break=Extend}\u200d]",
    SPACE_SYMBOL: SPACE_TOKEN,
    ZERO_WIDTH_SPACE: r"\u200b",
    WHITESPACE: r"\s",
    LINE_BREAK: r"[\0\n\r]",
}
# Outside these ranges a code point is unassigned or for private use.
_MATCHED_RANGES = (range(0xD800), range(0xF900, 0x20000), range(0xE0000, 0xE0200))
_IDEOGRAPHIC_PLANES = slice(0x20000, 0x40000)
_UNK_BYTES, _BOS_BYTES, _EOS_BYTES = (
    int.from_bytes(token.encode(), "little") for token in SPECIAL_TOKENS
)
_APOSTROPHE_CODES = tuple(map(ord, "'" + APOSTROPHE_VARIANTS))
_MARK_RUN = regex.compile(r"\p{M}+")
_LONG_MARK_RUN = regex.compile(rf"((?<!\p{{M}})\p{{M}}{{{MAX_MARKS + 1},}})")


@cache
def get_class_table() -> UInt8Array:
    """Return the class of each code point."""
    table = np.full(sys.maxunicode + 1, SYMBOL, np.uint8)
    table[_IDEOGRAPHIC_PLANES] = IDEOGRAPH
    for codes in _MATCHED_RANGES:
        utf32 = np.arange(codes.start, codes.stop, dtype=np.uint32).tobytes()
        characters = utf32.decode("utf-32-le")
        for character_class, pattern in _CLASS_PATTERNS.items():
            for run in regex.finditer(pattern + "+", characters):
                table[codes.start + run.start() : codes.start + run.end()] = character_class
    table.flags.writeable = False
    return table


@inline
def decode_character(position: Pointer) -> tuple[int, Pointer]:
    """Return the code point at `position` in valid UTF-8, and the position of the next one."""
    code, size = load8(position), 1
    if code >= 0xC0:
        size = 2 + (code >= 0xE0) + (code >= 0xF0)
        code &= 0x7F >> size
        code = code << 6 | load8(position + 1) & 0x3F
        if size > 2:
            code = code << 6 | load8(position + 2) & 0x3F
        if size > 3:
            code = code << 6 | load8(position + 3) & 0x3F
    return code, position + size


@inline
def read_class(classes: Pointer, position: Pointer) -> tuple[int, Pointer]:
    """Return the class of the character at `position`, and the position after it.

    `classes` points to the result of `get_class_table`.
    """
    code, next_position = decode_character(position)
    return load8(classes + code), next_position


@inline
def find_previous_character(position: Pointer) -> Pointer:
    """Return the position of the character that ends at `position`."""
    position -= 1
    while load8(position) & 0xC0 == 0x80:
        position -= 1
    return position


@inline
def is_apostrophe(code: int) -> bool:
    """Return whether the code point `code` is the ASCII apostrophe or a variant of it."""
    straight, right, left, modifier = _APOSTROPHE_CODES
    return (code == straight) | (code == right) | (code == left) | (code == modifier)


@inline
def match_special_token(position: Pointer) -> int:
    """Return the length of the special token at `position` in padded text, or else 0."""
    next_bytes = load64(position)
    if next_bytes & 0xFF != LESS_THAN:
        return 0
    if next_bytes & 0xFF_FFFF == _BOS_BYTES:
        return 3
    if next_bytes & 0xFFFF_FFFF == _EOS_BYTES:
        return 4
    return 5 if next_bytes & 0xFF_FFFF_FFFF == _UNK_BYTES else 0


def to_utf8(text: str, field: str) -> bytes:
    """Return `text` as UTF-8. Raise an InputError that names `field` if it has a surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        code = ord(text[error.start])
        message = f"{field} contains the lone surrogate U+{code:04X}. Send valid Unicode."
        raise InputError(message, field) from None


def fold_case(text: str, case: str) -> str:
    """Return `text` in `case` (keep, lower or upper), with special tokens in lowercase."""
    if case == "lower":
        return text.lower()
    if case == "upper":
        text = text.upper()
        for token in SPECIAL_TOKENS if "<" in text else ():
            text = text.replace(token.upper(), token)
    return text


def normalize_apostrophes(text: str) -> str:
    """Return `text` with each of APOSTROPHE_VARIANTS replaced by the ASCII apostrophe."""
    for variant in APOSTROPHE_VARIANTS:
        text = text.replace(variant, "'")
    return text


def compose_marks(text: str, max_marks: int | None) -> str:
    """Return `text` in NFC. Raise LimitError if it has over `max_marks` consecutive marks.

    If `max_marks` is None, a run of more than MAX_MARKS combining marks is left unchanged.
    """
    if max_marks is not None:
        check_mark_runs(text, max_marks)
    elif has_long_mark_run(text, MAX_MARKS):
        parts = _LONG_MARK_RUN.split(text)
        parts[::2] = [unicodedata.normalize("NFC", part) for part in parts[::2]]
        return "".join(parts)
    return unicodedata.normalize("NFC", text)


def check_mark_runs(text: str, max_marks: int) -> None:
    """Raise LimitError if `text` has more than `max_marks` consecutive combining marks."""
    if has_long_mark_run(text, max_marks):
        raise make_mark_limit_error("The text", max_marks)


def make_mark_limit_error(subject: str, max_marks: int, field: str | None = None) -> LimitError:
    """Return the error for `subject`, a text in `field` with a run of over `max_marks` marks."""
    return LimitError(
        f"{subject} has more than max_combining_marks={max_marks} combining marks in a row. "
        "Remove them, or set verbatim.",
        field,
    )


def has_long_mark_run(text: str, max_marks: int) -> bool:
    """Return whether `text` has more than `max_marks` consecutive combining marks."""
    # A longer run must include one of the sampled characters.
    if len(text) <= max_marks or not _MARK_RUN.search(text[:: max_marks + 1]):
        return False
    return bool(regex.search(rf"(?<!\p{{M}})\p{{M}}{{{max_marks + 1}}}", text))
