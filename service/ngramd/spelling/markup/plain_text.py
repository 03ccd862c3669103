"""Extracting the prose of plain text, into which writers paste emphasis and code."""

import re
from collections.abc import Iterator

from ngramd.spelling.markup.prose import Prose

# The patterns have a bounded length, so that a search takes linear time.
# Emphasis is a pair of delimiters on one line, which excludes `**kwargs`, `a**b` and `List<b>`.
# Single asterisks and underscores are also globs and identifiers, so they are not emphasis.
_EMPHASIS = re.compile(
    r"""\*\*(?<![\w*/]\*\*)(?P<starred>[^\W_][^*\r\n]{0,500}+(?<![\s/(,]))\*\*(?![\w*/])
    |<(?P<tag>b|i|u|em|strong)>(?P<tagged>[^<>\r\n]{1,500}+)</(?P=tag)>""",
    re.VERBOSE | re.IGNORECASE,
)
# Code that contains spaces: a tag with attributes, an attribute's value, a template's expression.
_EMBEDDED_CODE = re.compile(
    r"""<[A-Za-z][^<>=]{0,200}+=[^<>]{0,1000}+>
    |=(?<=[\w\]]=)(?:"[^"\n]{0,500}+"|'[^'\n]{0,500}+')
    |\{[{%][^{}]{0,500}+\}""",
    re.VERBOSE,
)
_WHITESPACE = re.compile(r"\s")


def has_emphasis(text: str) -> bool:
    """Return whether the prose of the plain `text` differs from `text`."""
    return bool(_EMPHASIS.search(text))


def extract_plain_prose(source: str) -> Prose:
    """Return the plain text `source` without the delimiters of its emphasis."""
    return Prose.from_source(source).remove_spans(_find_delimiters(source))


def _find_delimiters(source: str) -> Iterator[tuple[int, int]]:
    for match in _EMPHASIS.finditer(source):
        start, end = match.span("tagged" if match["tag"] else "starred")
        yield match.start(), start
        yield end, match.end()


def join_embedded_code(text: str) -> str:
    """Return `text` with each piece of code as one identifier of the same length."""
    return _EMBEDDED_CODE.sub(lambda match: _WHITESPACE.sub("_", match[0]), text)
