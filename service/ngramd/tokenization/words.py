"""The tokenizers that split text into words, with or without punctuation.

A word is a run of letters, digits and combining marks. It may contain an apostrophe or underscore,
and a full stop or comma between digits. Each ideograph is a word.
"""

from collections.abc import Iterable

from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, count_trailing_zeros, int64
from ngramd.jit.pointers import Pointer, load8, load64
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.detokenization import detokenize_words
from ngramd.tokenization.state import (
    CHUNK_SIZE,
    SPLIT_WORDS,
    SPLIT_WORDS_AND_PUNCTUATION,
    SYMBOLS_ID,
    TextState,
)
from ngramd.tokenization.unicode import (
    APOSTROPHE,
    BYTE_ORDER_MARK,
    COMBINING_MARK,
    DIGIT,
    FULL_STOP,
    IDEOGRAPH,
    LETTER,
    LINE_BREAK,
    LOWER_A,
    LOWER_Z,
    SOFT_HYPHEN,
    SPACE_SYMBOL,
    SYMBOL,
    TERMINATOR,
    compose_marks,
    match_special_token,
    normalize_apostrophes,
    read_class,
)
from ngramd.vocabulary.scanner import SPACE

UNDERSCORE, COMMA = b"_,"
ZERO_WIDTH_JOINER = int.from_bytes("\u200d".encode(), "little")  # combines emoji
_LOW_BITS = 0x01_0101_0101_0101  # of seven bytes, so that the constants below are positive


class WordTokenizer(Tokenizer):
    """A tokenizer that splits text into words and skips punctuation."""

    split_mode = SPLIT_WORDS
    has_word_units = True
    skips_punctuation = True

    def normalize_text(self, text: str, max_marks: int | None = None) -> str:
        text = super().normalize_text(text)
        if text.isascii():
            return text
        text = text.replace(BYTE_ORDER_MARK, "").replace(SOFT_HYPHEN, "")
        return normalize_apostrophes(compose_marks(text, max_marks))

    def join_tokens(self, tokens: Iterable[str], continues: bool = False) -> str:
        return detokenize_words(tokens)


class PunctuationTokenizer(WordTokenizer):
    """A tokenizer that splits text into words and single punctuation characters."""

    split_mode = SPLIT_WORDS_AND_PUNCTUATION
    skips_punctuation = False

    def can_find_words(self, punctuation: bool) -> bool:
        return punctuation


@internal_kernel
def split_words(state: TextState, start: Pointer, stop: Pointer, spans: Pointer) -> int:
    """Write the `spans` of the words, symbols and line breaks from `start`; return their count.

    Stops after CHUNK_SIZE tokens, or at `stop`, which no token may cross.
    """
    text, classes = state.call.text, state.classes
    end, count = start, ZERO
    while count < CHUNK_SIZE and end < stop:
        start = end + int64(load8(end) == SPACE)
        character_class, end = read_class(classes, start)
        if character_class <= DIGIT:
            end = _find_word_end(classes, character_class, end)
        elif match_special_token(start):
            end = start + match_special_token(start)
        elif IDEOGRAPH <= character_class <= TERMINATOR:
            end = _find_cluster_end(classes, end)
        elif SPACE_SYMBOL <= character_class < LINE_BREAK:
            continue
        spans[count].start, spans[count].end = start - text, end - text
        count += 1
    return count


@internal_kernel
def mark_symbols(state: TextState, spans: Pointer, count: int, ids: Pointer) -> None:
    """Set `ids[i]` to SYMBOLS_ID for each of the `count` `spans` that the split mode skips."""
    first_skipped = SYMBOL if state.settings.split_mode == SPLIT_WORDS else TERMINATOR + 1
    for i in range(count):
        start = state.call.text + spans[i].start
        character_class = read_class(state.classes, start)[0]
        is_skipped = first_skipped <= character_class < LINE_BREAK
        if is_skipped or character_class == COMBINING_MARK:
            ids[i] = ids[i] if match_special_token(start) else SYMBOLS_ID


@inline
def _count_ascii_letters(position: Pointer) -> int:
    """Return the number of consecutive ASCII letters at `position`, up to 7."""
    next_bytes = load64(position)
    lowercase = next_bytes & 0x7F * _LOW_BITS | 0x20 * _LOW_BITS
    from_a = lowercase + (0x80 - LOWER_A) * _LOW_BITS
    after_z = lowercase + (0x7F - LOWER_Z) * _LOW_BITS
    other_bytes = (~from_a | after_z | next_bytes) & 0x80 * _LOW_BITS
    return count_trailing_zeros(other_bytes | 1 << 56) >> 3


@inline
def _find_word_end(classes: Pointer, previous_class: int, end: Pointer) -> Pointer:
    """Return the end of the word whose character before `end` has `previous_class`."""
    while True:
        letter_count = _count_ascii_letters(end)
        end, previous_class = end + letter_count, LETTER if letter_count else previous_class
        character_class, next_position = read_class(classes, end)
        if character_class > COMBINING_MARK:
            byte = load8(end)
            is_word_joiner = (byte == APOSTROPHE) | (byte == UNDERSCORE)
            is_digit_joiner = (previous_class == DIGIT) & ((byte == FULL_STOP) | (byte == COMMA))
            if not (is_word_joiner | is_digit_joiner):
                return end
            character_class, next_position = read_class(classes, next_position)
            if not (character_class == DIGIT or (is_word_joiner and character_class == LETTER)):
                return end
        previous_class, end = character_class, next_position


@inline
def _find_cluster_end(classes: Pointer, end: Pointer) -> Pointer:
    """Return the position after the combining marks and joined emoji that start at `end`."""
    is_joined = False
    while True:
        character_class, next_position = read_class(classes, end)
        is_emoji = is_joined and character_class == SYMBOL and load8(end) >= 0x80
        if not (character_class == COMBINING_MARK or is_emoji):
            return end
        is_joined, end = load64(end) & 0xFF_FFFF == ZERO_WIDTH_JOINER, next_position
