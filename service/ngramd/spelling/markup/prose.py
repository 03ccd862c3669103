"""The prose of a document, with the position of each character in the document's source."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int64Array

NO_SOURCE = -1
# Whitespace that stands for markup. Two words are never merged across any of these.
WORD_BREAK, LINE_BREAK, BLOCK_BREAK = "  ", "\n", "\n\n"
SOURCE_LINE_BREAK = "\v"  # where the source has a new line, but its rendering has a space
PLACEHOLDER = "Xq_0"  # for code: an identifier, so an unknown word that is not corrected


class Prose(NamedTuple):
    """`text[i]` renders `source[starts[i]:ends[i]]`, or has no source if `starts[i]` is NO_SOURCE.

    The source between two consecutive characters is markup.
    """

    source: str
    text: str
    starts: Int64Array
    ends: Int64Array

    @classmethod
    def from_source(cls, source: str) -> "Prose":
        """Return the prose of `source`, which has no markup."""
        offsets = np.arange(len(source) + 1)
        return cls(source, source, offsets[:-1], offsets[1:])

    def remove_spans(self, spans: Iterable[tuple[int, int]]) -> "Prose":
        """Return this prose without the sorted `spans` of its text, which become markup."""
        is_kept, parts, offset = np.ones(len(self.text), np.bool_), [], 0
        for start, end in spans:
            is_kept[start:end] = False
            parts.append(self.text[offset:start])
            offset = end
        if not parts:
            return self
        text = "".join([*parts, self.text[offset:]])
        return Prose(self.source, text, self.starts[is_kept], self.ends[is_kept])

    def find_source_span(self, start: int, end: int) -> tuple[int, int] | None:
        """Return the span in the source of `text[start:end]`, or None if a part has no source."""
        if NO_SOURCE in self.starts[start:end].tolist():
            return None
        return self.starts.item(start), self.ends.item(end - 1)

    def rewrite_source(self, start: int, end: int, replacement: str) -> str | None:
        """Return the source of `text[start:end]`, edited so that it renders `replacement`.

        Markup and unchanged characters keep their source. The result is None if the edit could
        change the markup's meaning: it empties an element, or puts a word's edge at a tag.
        """
        original = self.text[start:end]
        starts, ends = self.starts[start:end].tolist(), self.ends[start:end].tolist()
        if self.source[starts[0] : ends[-1]] == original:
            return replacement
        renderings = _align_characters(original, replacement)
        runs, markup = [""], []  # the text between markup, which alternates with it
        for index, (character, rendering) in enumerate(zip(original, renderings, strict=True)):
            if index and ends[index - 1] != starts[index]:
                old_edges = original[index - 1 : index + 1]
                new_edges = renderings[index - 1][-1:] + rendering[:1]
                if old_edges.count(" ") != new_edges.count(" "):
                    return None
                markup.append(self.source[ends[index - 1] : starts[index]])
                runs.append("")
            runs[-1] += rendering.replace(character, self.source[starts[index] : ends[index]], 1)
        if not all(runs):
            return None
        return "".join(run + tags for run, tags in zip(runs, [*markup, ""], strict=True))


def _align_characters(original: str, replacement: str) -> list[str]:
    """Return the part of `replacement` that corresponds to each character of `original`."""
    from rapidfuzz.distance import Hamming, Levenshtein  # imported late: it slows every start

    metric = Hamming if len(original) == len(replacement) else Levenshtein
    parts, leading_text = list(original), ""
    for operation, index, replacement_index in metric.editops(original, replacement).as_list():
        if operation != "insert":
            parts[index] = replacement[replacement_index] if operation == "replace" else ""
        elif index:
            parts[index - 1] += replacement[replacement_index]
        else:
            leading_text += replacement[replacement_index]
    return [leading_text + parts[0], *parts[1:]]


class ProseBuilder:
    """A builder of the Prose of `source`, from the events of a parser."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._parts: list[str] = []
        self._starts, self._ends = array("q"), array("q")
        self._pending_break = ""

    def add_text(self, text: str, start: int, end: int) -> None:
        """Append `text`, which `source[start:end]` spells either literally or as an entity."""
        self._append_pending_break()
        self._parts.append(text)
        if end - start == len(text):
            self._starts.extend(range(start, end))
            self._ends.extend(range(start + 1, end + 1))
        else:
            self._starts.extend([start if len(text) == 1 else NO_SOURCE] * len(text))
            self._ends.extend([end] * len(text))

    def add_placeholder(self) -> None:
        """Append a word that stands for content that is not prose."""
        self._append_pending_break()
        self._append_without_source(PLACEHOLDER)

    def add_break(self, whitespace: str) -> None:
        """Separate the next text from the previous by `whitespace`, or by a stronger break."""
        self._pending_break = max(self._pending_break, whitespace, key=_rank_break)

    def _append_pending_break(self) -> None:
        if self._pending_break and self._parts:
            self._append_without_source(self._pending_break)
        self._pending_break = ""

    def _append_without_source(self, text: str) -> None:
        self._parts.append(text)
        self._starts.extend([NO_SOURCE] * len(text))
        self._ends.extend([NO_SOURCE] * len(text))

    def build_prose(self) -> Prose:
        starts, ends = np.array(self._starts, np.int64), np.array(self._ends, np.int64)
        return Prose(self.source, "".join(self._parts), starts, ends)


_rank_break = ("", WORD_BREAK, SOURCE_LINE_BREAK, LINE_BREAK, BLOCK_BREAK).index
