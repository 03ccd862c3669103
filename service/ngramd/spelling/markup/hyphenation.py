"""Joining the words that soft hyphens and line-end hyphens divide."""

import re
from collections.abc import Callable, Iterator

import regex

from ngramd.spelling.markup.prose import SOURCE_LINE_BREAK, Prose

SOFT_HYPHEN = "\u00ad"
HYPHENS = "-\u2010¬"  # OCR programs write the last one for a line-end hyphen
CONJUNCTIONS = frozenset(["and", "or", "to", "und", "oder", "bis", "en", "of", "och", "og"])

_LINE_BREAK = rf"[ \t]*+(?:\r\n?|[\n{SOURCE_LINE_BREAK}])[ \t]*+"
_LETTERS = r"\p{L}[\p{L}\p{M}]*+"
_SOFT_HYPHEN = regex.compile(rf"{SOFT_HYPHEN}(?:{_LINE_BREAK}(?=\p{{L}}))?")
_LINE_END_HYPHEN = re.compile(rf"[{HYPHENS}]{_LINE_BREAK}")
_HEAD = regex.compile(rf"(?r){_LETTERS.replace('*+', '*')}")  # matched backwards
_TAIL = regex.compile(_LETTERS)


def has_divided_words(text: str) -> bool:
    """Return whether `join_divided_words` may change the prose `text`."""
    return SOFT_HYPHEN in text or bool(_LINE_END_HYPHEN.search(text))


def ends_with_hyphen(line: str) -> bool:
    """Return whether the last word of `line` may continue on the next line."""
    line = line.rstrip()
    return line.endswith((*HYPHENS, SOFT_HYPHEN)) and line[-2:-1].isalpha()


def join_divided_words(prose: Prose, is_word: Callable[[str], bool]) -> Prose:
    """Return `prose` without the hyphens and line breaks inside words.

    `is_word` tells a divided word from a compound such as `well-known`, which keeps its hyphen.
    """
    prose = prose.remove_spans(match.span() for match in _SOFT_HYPHEN.finditer(prose.text))
    return prose.remove_spans(_find_divisions(prose.text, is_word))


def _find_divisions(text: str, is_word: Callable[[str], bool]) -> Iterator[tuple[int, int]]:
    for hyphen in _LINE_END_HYPHEN.finditer(text):
        start, end = hyphen.span()
        head_match, tail_match = _HEAD.match(text, 0, start), _TAIL.match(text, end)
        if not (head_match and tail_match):
            continue
        head, tail = head_match[0], tail_match[0]
        if tail[0].isupper() and not head.isupper():  # anti-American
            yield start + 1, end
        elif is_word(head + tail):
            yield start, end
        elif tail not in CONJUNCTIONS:  # pre- and post-war
            yield start + (is_word(head) and is_word(tail)), end
