"""Extracting the prose of Markdown: CommonMark with GitHub's extensions, math and front matter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pyromark import Options, events_with_range

from ngramd.spelling.markup.html import HtmlReader
from ngramd.spelling.markup.prose import (
    BLOCK_BREAK,
    LINE_BREAK,
    SOURCE_LINE_BREAK,
    WORD_BREAK,
    Prose,
    ProseBuilder,
)

EXTENSIONS = (
    Options.ENABLE_FOOTNOTES
    | Options.ENABLE_GFM
    | Options.ENABLE_HEADING_ATTRIBUTES
    | Options.ENABLE_MATH
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TABLES
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_WIKILINKS
)
FRONT_MATTER = (
    Options.ENABLE_YAML_STYLE_METADATA_BLOCKS | Options.ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
)
INLINE_TAGS = ("Emphasis", "Strong", "Strikethrough", "Link")
SKIPPED_BLOCKS = ("CodeBlock", "MetadataBlock", "HtmlBlock")
CODE_EVENTS = ("Code", "InlineMath", "DisplayMath")
BREAKS = {
    "SoftBreak": SOURCE_LINE_BREAK,
    "HardBreak": LINE_BREAK,
    "FootnoteReference": WORD_BREAK,
    "Rule": BLOCK_BREAK,
}
# The text of any other type of link is also its target or its label.
LINK_TYPES_WITH_PROSE = ("Inline", "Reference", {"WikiLink": {"has_pothole": True}})


def extract_markdown_prose(source: str) -> Prose:
    """Return the text that the Markdown `source` displays, without its code."""
    builder = ProseBuilder(source)
    html_reader, skipped_depth = HtmlReader(builder), 0
    for kind, content, start, end in _read_events(source):
        if skipped_depth:
            skipped_depth += (kind == "Start") - (kind == "End")
        elif kind in ("Start", "End"):
            tag, attributes = _split_variant(content)
            if tag not in INLINE_TAGS:
                builder.add_break(WORD_BREAK if tag == "Image" else BLOCK_BREAK)
            if kind == "Start" and tag in SKIPPED_BLOCKS:
                skipped_depth = 1
            if kind == "Start" and tag == "HtmlBlock":
                html_reader.read_fragment(start, end)
                builder.add_break(BLOCK_BREAK)
            is_link = kind == "Start" and tag in ("Link", "Image")
            if is_link and attributes["link_type"] not in LINK_TYPES_WITH_PROSE:
                builder.add_placeholder()
                skipped_depth = 1
        elif kind == "InlineHtml":
            html_reader.read_fragment(start, end)
        elif html_reader.is_skipping:
            continue
        elif kind == "Text":
            builder.add_text(content, start, end)
        elif kind in CODE_EVENTS:
            builder.add_placeholder()
        elif kind in BREAKS:
            builder.add_break(BREAKS[kind])
    return builder.build_prose()


def _read_events(source: str) -> Iterator[tuple[str, Any, int, int]]:
    """Yield the kind, the content and the span in code points of each event of `source`."""
    body = source.removeprefix("\ufeff")
    # The parser would also take two thematic breaks in the middle of a document for front matter.
    options = EXTENSIONS | FRONT_MATTER if body.startswith(("---", "+++")) else EXTENSIONS
    is_first_byte = np.frombuffer(body.encode(), np.uint8) & 0xC0 != 0x80
    offsets = np.concatenate([[len(source) - len(body)], is_first_byte]).cumsum()  # by byte offset
    for event, span in events_with_range(body, options=options):
        yield *_split_variant(event), offsets.item(span["start"]), offsets.item(span["end"])


def _split_variant(variant: Any) -> tuple[str, Any]:
    """Return the name and the content of `variant`, which is a name or a mapping of one."""
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))
