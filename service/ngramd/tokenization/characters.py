"""The tokenizers that split text into characters or bytes. A space is also a token."""

from collections.abc import Iterable

from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import Pointer, load8
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.oov_fallback import find_exact_word
from ngramd.tokenization.state import (
    CHUNK_SIZE,
    SPACE_ID,
    SPLIT_BYTES,
    SPLIT_CHARACTERS,
    TextState,
)
from ngramd.tokenization.unicode import (
    BYTE_ORDER_MARK,
    LESS_THAN,
    LINE_BREAK,
    SPACE_SYMBOL,
    SPACE_TOKEN,
    WHITESPACE,
    compose_marks,
    match_special_token,
    read_class,
)
from ngramd.vocabulary.hash_table import NOT_FOUND
from ngramd.vocabulary.scanner import SPACE, TAB
from ngramd.vocabulary.vocabulary import FIRST_WORD, Vocabulary

# The token for each single byte, by value.
BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))
ASCII_TOKENS = tuple(SPACE_TOKEN if c in " \t\n\v\f\r\0" else c for c in map(chr, range(128)))
_BYTES_BY_TOKEN = {token: bytes([byte]) for byte, token in enumerate(BYTE_TOKENS)}


class CharacterTokenizer(Tokenizer):
    """A tokenizer that splits text into code points. A run of whitespace is one token."""

    split_mode = SPLIT_CHARACTERS
    byte_tokens = ASCII_TOKENS
    counts_spaces = True

    def normalize_text(self, text: str, max_marks: int | None = None) -> str:
        text = super().normalize_text(text)
        return (
            text if text.isascii() else compose_marks(text.replace(BYTE_ORDER_MARK, ""), max_marks)
        )

    def join_tokens(self, tokens: Iterable[str], continues: bool = False) -> str:
        return "".join(tokens).replace(SPACE_TOKEN, " ")

    def convert_prefix(self, prefix: str, vocabulary: Vocabulary, max_marks: int | None) -> str:
        return self.normalize_text(prefix, max_marks).replace(" ", SPACE_TOKEN)


class ByteTokenizer(Tokenizer):
    """A tokenizer that splits text into UTF-8 bytes."""

    split_mode = SPLIT_BYTES
    byte_tokens = BYTE_TOKENS
    counts_spaces = True
    has_oov_fallback = False

    def normalize_text(self, text: str, max_marks: int | None = None) -> str:
        return super().normalize_text(text).replace(BYTE_ORDER_MARK, "")

    def join_tokens(self, tokens: Iterable[str], continues: bool = False) -> str:
        utf8 = b"".join(_BYTES_BY_TOKEN.get(token) or token.encode() for token in tokens)
        return utf8.decode(errors="replace")

    def convert_prefix(self, prefix: str, vocabulary: Vocabulary, max_marks: int | None) -> str:
        if len(prefix) > 1 and vocabulary.match_prefix(prefix).any():  # such as "<0x4"
            return prefix
        return "".join(BYTE_TOKENS[byte] for byte in self.normalize_text(prefix).encode())


@inline
def _is_known_byte(state: TextState, position: Pointer) -> bool:
    """Return whether the byte at `position` is in the vocabulary, in 0x21-0x7F, and not "<"."""
    byte = load8(position)
    if not SPACE < byte < 0x80 or byte == LESS_THAN:
        return False
    return int64(state.call.byte_ids[byte]) >= FIRST_WORD


@internal_kernel
def encode_characters(
    state: TextState, start: Pointer, stop: Pointer, spans: Pointer, ids: Pointer
) -> int:
    """Write the `spans` and `ids` of the characters or bytes from `start`; return their count.

    Stops after CHUNK_SIZE tokens, or at `stop`, which no token may cross.
    """
    text, byte_ids, classes = state.call.text, state.call.byte_ids, state.classes
    is_bytes = state.settings.split_mode == SPLIT_BYTES
    count = ZERO
    while count < CHUNK_SIZE and start < stop:
        byte, end = load8(start), start + 1
        if byte >= 0x80 and not is_bytes:
            character_class, end = read_class(classes, start)
            is_space = character_class >= SPACE_SYMBOL
            token = SPACE_ID if is_space else find_exact_word(state, start, end)
        elif match_special_token(start):
            end = start + match_special_token(start)
            token = find_exact_word(state, start, end)
        else:
            token, character_class = int64(byte_ids[byte]), load8(classes + byte)
            if character_class == LINE_BREAK:
                token = NOT_FOUND
            elif (
                (byte == SPACE) | (byte == TAB) | ((character_class == WHITESPACE) & (not is_bytes))
            ):
                follows_word = count > 0 and ids[count - 1] >= FIRST_WORD
                if not (follows_word and token >= FIRST_WORD and _is_known_byte(state, end)):
                    token = SPACE_ID  # it may be at the edge of a sentence, or part of a run
        ids[count] = token
        spans[count].start, spans[count].end = start - text, end - text
        start, count = end, count + 1
    return count
