"""The tokenizers that split text into characters or bytes. A space is also a token."""

from collections.abc import Iterable

import numpy as np

from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, Pointer, int64, load8, make_pointer
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.oov_fallback import find_exact_word
from ngramd.tokenization.state import (
    CHUNK_SIZE,
    SPACE_ID,
    SPLIT_BYTES,
    SPLIT_CHARACTERS,
    EncoderState,
)
from ngramd.tokenization.unicode import (
    BYTE_ORDER_MARK,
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
def _is_known_byte(state: EncoderState, address: int) -> bool:
    """Return whether the byte at `address` is in the vocabulary, in 0x21-0x7F, and not "<"."""
    byte = load8(address)
    if not SPACE < byte < 0x80 or byte == ord("<"):
        return False
    return int64(make_pointer(state.byte_ids_address, np.int32)[byte]) >= FIRST_WORD


@internal_kernel
def encode_characters(
    state: EncoderState, start: int, limit: int, spans: Pointer, ids: Pointer
) -> int:
    """Write the `spans` and `ids` of the characters or bytes from `start`; return their count.

    Stops after CHUNK_SIZE tokens, or after the address `limit`.
    """
    byte_ids, is_bytes = (
        make_pointer(state.byte_ids_address, np.int32),
        state.split_mode == SPLIT_BYTES,
    )
    class_table, count = state.class_table_address, ZERO
    while count < CHUNK_SIZE and start <= limit:
        byte, end = load8(start), start + 1
        if byte >= 0x80 and not is_bytes:
            character_class, end = read_class(class_table, start)
            is_space = character_class >= SPACE_SYMBOL
            token = SPACE_ID if is_space else find_exact_word(state, start, end)
        elif match_special_token(start):
            end = start + match_special_token(start)
            token = find_exact_word(state, start, end)
        else:
            token, character_class = int64(byte_ids[byte]), load8(class_table + byte)
            if character_class == LINE_BREAK:
                token = NOT_FOUND
            elif (
                (byte == SPACE) | (byte == TAB) | ((character_class == WHITESPACE) & (not is_bytes))
            ):
                follows_word = count > 0 and ids[count - 1] >= FIRST_WORD
                if not (follows_word and token >= FIRST_WORD and _is_known_byte(state, end)):
                    token = SPACE_ID  # it may be at the edge of a sentence, or part of a run
        ids[count], spans[2 * count], spans[2 * count + 1] = token, start, end
        start, count = end, count + 1
    return count
