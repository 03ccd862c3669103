"""Extracting the prose of HTML, with a tokenizer that follows the WHATWG standard."""

import re

from turbohtml import Token, TokenType, tokenize

from ngramd.spelling.markup.prose import (
    BLOCK_BREAK,
    LINE_BREAK,
    SOURCE_LINE_BREAK,
    WORD_BREAK,
    Prose,
    ProseBuilder,
)


def _make_set(names: str) -> frozenset[str]:
    return frozenset(names.split())


# A word continues through the tags of INLINE_ELEMENTS. Any other tag ends it.
INLINE_ELEMENTS = _make_set(
    "a abbr b bdi bdo big cite data dfn em font i mark nobr q s small span strike strong time u wbr"
)
BLOCK_ELEMENTS = _make_set(
    """address article aside blockquote body button caption center dd details dialog div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hgroup hr html legend li
    main menu nav ol option p pre section summary table tbody td textarea tfoot th thead title tr
    ul"""
)
CODE_ELEMENTS = _make_set("code kbd math samp tt var")  # each is one word of its sentence
SKIPPED_ELEMENTS = CODE_ELEMENTS | _make_set(
    "iframe listing noembed noframes plaintext pre rp rt script style sub sup svg textarea xmp"
)
VOID_ELEMENTS = _make_set("area base br col embed hr img input link meta source track wbr")
OPT_OUT_ATTRIBUTES = {"spellcheck": "false", "translate": "no"}

_NEWLINE = re.compile(r"\r\n?|\n")


def extract_html_prose(source: str) -> Prose:
    """Return the text that the HTML `source` displays, without its code."""
    builder = ProseBuilder(source)
    HtmlReader(builder).read_fragment(0, len(source))
    return builder.build_prose()


class HtmlReader:
    """A reader of consecutive fragments of HTML in the source of `builder`."""

    def __init__(self, builder: ProseBuilder) -> None:
        self._builder = builder
        self._skipped_tag, self._skipped_depth = "", 0
        self._has_link_just_ended = False

    @property
    def is_skipping(self) -> bool:
        """Whether an element is open whose content is not prose."""
        return self._skipped_depth > 0

    def read_fragment(self, start: int, end: int) -> None:
        """Add the prose of `source[start:end]` to the builder."""
        fragment = self._builder.source[start:end]
        line_starts = [start, *(start + match.end() for match in _NEWLINE.finditer(fragment))]
        for token in tokenize(fragment, resolve_references=False):
            offset = line_starts[token.line - 1] + token.col
            if token.type in (TokenType.START_TAG, TokenType.END_TAG):
                self._read_tag(token)
            elif token.type == TokenType.TEXT and not self.is_skipping:
                self._read_text(token.data or "", offset)
            elif token.type == TokenType.CHARACTER_REFERENCE and not self.is_skipping:
                self._builder.add_text(token.data or "", offset, offset + len(token.source or ""))
            self._has_link_just_ended = token.type == TokenType.END_TAG and token.tag == "a"
        self._has_link_just_ended = False

    def _read_text(self, text: str, offset: int) -> None:
        """Add `text`, whose source starts at `offset` but may have other line terminators."""
        source = self._builder.source
        for index, line in enumerate(text.split("\n")):
            if index and (newline := _NEWLINE.match(source, offset)):
                self._builder.add_break(SOURCE_LINE_BREAK)
                offset = newline.end()
            if not source.startswith(line, offset):  # the tokenizer dropped invalid markup
                self._builder.add_placeholder()
                return
            if line:
                self._builder.add_text(line, offset, offset + len(line))
            offset += len(line)

    def _read_tag(self, token: Token) -> None:
        tag, is_start = token.tag or "", token.type == TokenType.START_TAG
        has_content = is_start and tag not in VOID_ELEMENTS
        if token.self_closing and tag not in ("script", "style"):  # as in XHTML
            has_content = False
        if self.is_skipping:
            if tag == self._skipped_tag:
                self._skipped_depth += has_content - (not is_start)
            return
        if tag in BLOCK_ELEMENTS:
            self._builder.add_break(BLOCK_BREAK)
        elif tag == "br":
            self._builder.add_break(LINE_BREAK)
        elif tag not in INLINE_ELEMENTS | CODE_ELEMENTS or (
            tag == "a" and self._has_link_just_ended  # the links of a menu
        ):
            self._builder.add_break(WORD_BREAK)
        if has_content and (tag in SKIPPED_ELEMENTS or _has_opted_out(token)):
            self._skipped_tag, self._skipped_depth = tag, 1
            if tag in CODE_ELEMENTS or tag not in SKIPPED_ELEMENTS:
                self._builder.add_placeholder()
            if tag in BLOCK_ELEMENTS:
                self._builder.add_break(BLOCK_BREAK)


def _has_opted_out(token: Token) -> bool:
    attributes = OPT_OUT_ATTRIBUTES.items()
    return any((token.attr(name) or "").lower() == value for name, value in attributes)
