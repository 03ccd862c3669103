"""Mapping tokens to character offsets in the input, by inverting each preprocessing step."""

import numpy as np
import regex

from ngramd.common.arrays import Int64Array
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.boundaries import SUFFIX_SPAN
from ngramd.tokenization.encoder import EncodedBatch
from ngramd.vocabulary.prefix_trie import to_code_points
from ngramd.vocabulary.vocabulary import BOS

Replacement = tuple[int, int, int]  # the start and end of a substring, and its new length

_NON_ASCII_RUN = regex.compile(r"[ -~]?[^\0-\x7f]+")  # with the base of its combining marks
_GRAPHEME_CLUSTER = regex.compile(r"\X")


def compute_character_offsets(encoded: EncodedBatch) -> Int64Array:
    """Return the span of each token of `encoded` in the characters of its input text.

    A token of the suffix has an empty span at the end of the text.
    """
    source, tokenizer = encoded.source, encoded.encoder.tokenizer
    is_suffix = encoded.spans[:, :1] == SUFFIX_SPAN
    spans = np.where(is_suffix, 0, encoded.spans)
    if not len(spans):
        return spans
    spans = tokenizer.locate_tokens(spans, source.utf8, source.normalized, encoded.junctions)
    if source.normalized != source.segmented:
        spans = _invert_replacements(spans, _list_normalizations(source.segmented, tokenizer))
    if tokenizer.prose:
        spans = _invert_segmentation(spans, "\0".join(source.texts), source.segmented)
    if source.ignored_pattern and source.ignored_counts:
        matches = source.ignored_pattern.finditer("\0".join(source.input_texts))
        spans = _invert_replacements(spans, [(*match.span(), 0) for match in matches])
    lengths = np.fromiter(map(len, source.input_texts), np.int64, len(source.input_texts))
    rows = np.repeat(np.arange(len(lengths)), np.diff(encoded.offsets))
    spans = spans - (np.cumsum(lengths + 1) - lengths - 1)[rows, None]
    spans[encoded.ids == BOS] = 0
    located: Int64Array = np.where(is_suffix, lengths[rows, None], spans)
    return located.clip(0, lengths[rows, None])


def _list_normalizations(text: str, tokenizer: Tokenizer) -> list[Replacement]:
    """Return a Replacement for each grapheme cluster of `text` that `tokenizer` resizes."""
    replacements = []
    lengths: dict[str, int] = {}
    for run in _NON_ASCII_RUN.finditer(text):
        offset = run.start()
        for cluster in _GRAPHEME_CLUSTER.findall(run[0]):
            if cluster not in lengths:
                lengths[cluster] = len(tokenizer.normalize_text(cluster))
            if lengths[cluster] != len(cluster):
                replacements.append((offset, offset + len(cluster), lengths[cluster]))
            offset += len(cluster)
    return replacements


def _invert_replacements(spans: Int64Array, replacements: list[Replacement]) -> Int64Array:
    """Return `spans` as they were before the ordered `replacements`.

    A span that overlaps a replacement includes all of the replaced substring.
    """
    old_starts, old_ends, new_lengths = np.array([(-1, -1, 0), *replacements]).T
    new_ends = old_ends + np.cumsum(new_lengths - (old_ends - old_starts))
    new_starts = new_ends - new_lengths
    starts, ends = spans.T
    previous = np.searchsorted(new_starts, starts, "right") - 1
    distances = starts - new_ends[previous]
    old_start = np.where(distances < 0, old_starts[previous], old_ends[previous] + distances)
    previous = np.searchsorted(new_starts, ends) - 1
    old_end = old_ends[previous] + (ends - new_ends[previous]).clip(min=0)
    return np.column_stack([old_start, np.maximum(old_start, old_end)])


def _invert_segmentation(spans: Int64Array, text: str, segmented: str) -> Int64Array:
    """Return the spans in `text` of `spans` in `segmented`, which differs only in whitespace."""
    old, new = _find_non_spaces(text), _find_non_spaces(segmented)
    following = np.searchsorted(new, spans)
    after_previous = np.minimum(old[following - 1] + spans - new[following - 1], old[following])
    is_at_non_space = new[following] == spans
    starts = np.where(is_at_non_space, old[following], after_previous)[:, 0]
    ends_space = is_at_non_space & (new[following - 1] < spans - 1)
    ends = np.where(ends_space, old[following], after_previous)[:, 1]
    return np.column_stack([starts, np.maximum(starts, ends)])


def _find_non_spaces(text: str) -> Int64Array:
    """Return -1, the offsets of the non-whitespace characters of `text`, and `len(text)`."""
    return np.flatnonzero(~np.strings.isspace(to_code_points(f"\0{text}\0").view("U1"))) - 1
