"""Finding the words of raw text that may be corrected.

A chunk is a run of characters without whitespace. Only words with nothing but the punctuation of
prose around them are corrected, which leaves numbers, addresses, paths and code as they are.
"""

from typing import NamedTuple

import regex

from ngramd.spelling.word_trie import WORD_PATTERN
from ngramd.tokenization.sentences import is_sentence_end

MIN_COMPOUND_PART_LENGTH = 4  # a shorter part of a hyphenated word is usually an affix
MAX_CHUNK_LENGTH = 200
CODE_FENCE = "```"

# A line of code starts with a prompt, a definition or an assignment, or ends with `{`, `();` or so.
_CODE_LINE = r"""(?=(?:\$|>>>)[ ][A-Za-z_.]|(?:def|class|fn|func|function)[ ]\w++\(
    |(?:(?:let|var|const)[ ])?[a-z_][\w.\[\]]*+[ ][-+*/:]?=[ ]
    |[^\r\n`]*+(?<=[{]|\w\([^()]{0,80}\);)(?!`))[^\r\n`]++"""
# Group 1 is the whitespace before a chunk. A line of code and code in backticks are one chunk each,
# and so is a name with the assignment operator after it. Without \G, a search through trailing
# whitespace would take quadratic time. A backtick after a letter is an apostrophe.
CHUNK_PATTERN = regex.compile(
    rf"""\G(\s*+)((?<=(?:\A|[\r\n])[ \t]*){_CODE_LINE}
    |(?:[^\s`]++|{CODE_FENCE}.*?{CODE_FENCE}
    |(?<!\p{{L}})`[^`\n]*+`|`)++(?:[ \t]*+[-+*/:=!<>]?=(?=\s))?)""",
    regex.DOTALL | regex.VERBOSE,
)
_EMOJI = r"\p{Emoji_Presentation}\u2600-\u27bf\ufe0f\u200d"
_OPENING = rf"""[\ufeff"'“‘„«(\[¿¡—–{_EMOJI}]*+"""
# One comma lacks its space. Several are a row of a table.
_SEPARATOR = r"(?:--?|[—–…]|\.\.\.++|,(?<!,.+)(?=\p{L}))"
_CLOSING = rf"""(?:["'”’“»)\].,;:!?…—–{_EMOJI}]|--)*+"""
_PROSE_CHUNK = regex.compile(
    rf"{_OPENING}(?<word>{WORD_PATTERN})(?:{_SEPARATOR}(?<word>{WORD_PATTERN}))*+{_CLOSING}"
)
_SCANNED_WORD = rf"(?>[^\s—–…-]+?(?={_SEPARATOR}|{_CLOSING}\Z))"
_SCANNED_CHUNK = regex.compile(
    rf"{_OPENING}(?<word>{_SCANNED_WORD})(?:{_SEPARATOR}(?<word>{_SCANNED_WORD}))*{_CLOSING}"
)
_SENTENCE_END = regex.compile(r"""[.!?…。！？؟।]["'”’“»)\]]*+$""")
_APOSTROPHES = ("'", "’")


class Piece(NamedTuple):
    """A part of a chunk."""

    offset: int
    text: str
    is_correctable: bool


def split_chunk(chunk: str, has_symbols: bool = False) -> list[Piece]:
    """Return the pieces of `chunk`: its words, and the punctuation or other text around them.

    If `has_symbols`, a word may have any characters, as the output of OCR does.
    """
    pattern = _SCANNED_CHUNK if has_symbols else _PROSE_CHUNK
    if len(chunk) > MAX_CHUNK_LENGTH or not (match := pattern.fullmatch(chunk)):
        return [Piece(0, chunk, False)]
    pieces, offset = [], 0
    for start, end in match.spans("word"):
        word, before, after = chunk[start:end], chunk[offset:start], chunk[end:]
        is_opened, is_closed = before.endswith(_APOSTROPHES), after.startswith(_APOSTROPHES)
        is_possessive = is_closed and word.endswith("s")
        is_elided = is_opened != is_closed and not is_possessive  # 'em, goin'
        is_hyphenated = before == "-" or (after[:1] == "-" and after[:2] != "--")
        is_affix = is_hyphenated and len(word) < MIN_COMPOUND_PART_LENGTH
        pieces += [Piece(offset, before, False)] if before else []
        pieces.append(Piece(start, word, not (is_elided or is_affix)))
        offset = end
    return [*pieces, Piece(offset, chunk[offset:], False)] if offset < len(chunk) else pieces


def list_words(text: str) -> list[str]:
    """Return the words of `text`, without punctuation. A hyphen separates two words."""
    return regex.findall(WORD_PATTERN, text)


def ends_sentence(chunk: str) -> bool:
    """Return whether `chunk` ends with a sentence terminator and is not an abbreviation."""
    tail = chunk[-MAX_CHUNK_LENGTH:]
    return bool(_SENTENCE_END.search(tail)) and is_sentence_end(f"the {tail}")
