"""Labels that stand for UTF-8 bytes, so that one character may take several labels."""

import re
import unicodedata
from collections.abc import Sequence

from ngramd.tokenization.characters import BYTE_TOKENS
from ngramd.tokenization.word_marks import WORD_START

BYTE_VALUES = {token: byte for byte, token in enumerate(BYTE_TOKENS)}  # SentencePiece's fallback
ESCAPED_CONTINUATION_BYTE = re.compile("[\udc80-\udcbf]")
ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_CONTINUATION_BYTES = range(0x80, 0xC0)
_THREE_BYTE_LEADS = range(0xE0, 0xF0)


def _build_gpt2_alphabet() -> dict[int, int]:
    """Return the byte of each code point: a printable byte is itself, and the rest start at 256."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = sorted(set(range(256)).difference(printable))
    return {byte: byte for byte in printable} | dict(enumerate(others, 256))


def _build_icefall_alphabet() -> dict[int, int]:
    """Return the byte of each code point: printable ASCII is itself, and the rest start at 256.

    Code points that NFKC changes are unused, because SentencePiece normalizes its input.
    """
    printable = range(0x20, 0x7F)
    others = sorted(set(range(256)).difference(printable))
    codes = (code for code in range(256, 512) if unicodedata.is_normalized("NFKC", chr(code)))
    return {byte: byte for byte in printable} | dict(zip(codes, others, strict=False))


GPT2_ALPHABET = _build_gpt2_alphabet()
ICEFALL_ALPHABET = _build_icefall_alphabet()


def find_byte_alphabet(names: Sequence[str], has_byte_level_mark: bool) -> dict[int, int] | None:
    """Return the byte of each code point of `names`, or None if `names` are ordinary text.

    `has_byte_level_mark` is whether `Ġ` starts a word. Both alphabets consist of Latin letters, so
    each also needs the characters that only multibyte sequences explain.
    """
    codes = set(map(ord, "".join(names)))
    if codes <= GPT2_ALPHABET.keys():
        has_continuation = any(GPT2_ALPHABET[code] in _CONTINUATION_BYTES for code in codes)
        if (has_byte_level_mark and has_continuation) or len(codes) == len(GPT2_ALPHABET):
            return GPT2_ALPHABET
    if codes - ICEFALL_ALPHABET.keys() == {ord(WORD_START)}:
        values = set(map(ICEFALL_ALPHABET.get, codes))
        # Latvian and Lithuanian have letters among the continuation bytes, but none among these.
        if values.intersection(_THREE_BYTE_LEADS) and values.intersection(_CONTINUATION_BYTES):
            return ICEFALL_ALPHABET
    return None


def decode_bytes(utf8: bytes) -> str:
    """Return `utf8` as text, with a surrogate escape for each byte of an incomplete character."""
    return utf8.decode(errors="surrogateescape")


def encode_bytes(text: str) -> bytes:
    """Return `text`, which may have surrogate escapes, as UTF-8."""
    return text.encode(errors="surrogateescape")
