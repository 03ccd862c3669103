"""The frames and the confidence of each word of an alignment.

A confidence is the lower of two estimates. One is the posterior of the transcripts that have the
word at that time. It misses the errors to which the beam holds no alternative, as most of those in
a long recording. The other depends on the word's own frames: with c as minus their log probability,

    odds of an error = ERROR_ODDS * c ** COST_EXPONENT
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.decoding.ctc.hypotheses import hash_label_text
from ngramd.decoding.ctc.lexicon import ENDS_WORD, HAS_TEXT, STARTS_WORD, Lexicon, LexiconArrays
from ngramd.jit import internal_kernel, kernel
from ngramd.jit.dispatch import specialize_on_first_call
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import int64
from ngramd.schema.results import Word

# Rounded from a logistic regression on half of the benchmark's utterances.
ERROR_ODDS = 0.4
COST_EXPONENT = 0.65
CONFIDENCE_STEPS = 10_000  # further digits would be noise
MAX_RIVAL_COUNT = 10  # the best transcripts, whose posteriors a confidence depends on
WORD_SPAN = np.dtype(
    [
        ("text_hash", np.int64),
        ("start", np.int64),
        ("end", np.int64),
        ("log_prob", np.float64),
        ("confidence", np.float64),
    ]
)


class RankedAlignments(NamedTuple):
    """The alignment of text i is `rows[bounds[i]:bounds[i + 1]]`."""

    rows: Array  # of ALIGNED_LABEL
    bounds: Int64Array
    order: Int64Array  # the indices of the best texts, best first
    posteriors: Float64Array  # in that order


def locate_words(
    lexicon: Lexicon, word_lists: Sequence[Sequence[str]], alignments: RankedAlignments
) -> list[list[Word]]:
    """Return the Words of `word_lists`, which are the first texts of `alignments.order`."""
    span_array = _find_word_spans_directly(lexicon.arrays, alignments, len(word_lists))
    spans = iter(span_array.tolist())
    return [
        [
            Word(text, confidence, start, end)
            for text, (_, start, end, _, confidence) in zip(texts, spans, strict=False)
        ]
        for texts in word_lists
    ]


def locate_unranked_words(lexicon: Lexicon, texts: Sequence[str], rows: Array) -> list[Word]:
    """Return the Words of `texts`, which the alignment `rows` spells, without any rival."""
    alignments = RankedAlignments(rows, np.array([0, len(rows)]), np.zeros(1, np.int64), np.ones(1))
    return locate_words(lexicon, [texts], alignments)[0]


@internal_kernel
def _write_spans(lexicon: LexiconArrays, rows: Array, spans: Array) -> int:
    """Write the words of the alignment `rows` to `spans`, and return their count."""
    prevent_inlining()
    count = 0
    end = 0  # a stream joins parts of several alignments, which may overlap
    is_inside_word = False
    for index in range(len(rows)):
        row = rows[index]
        flags = lexicon.flags[row["label"]]
        if flags & HAS_TEXT and (flags & STARTS_WORD or not is_inside_word):
            spans[count]["text_hash"] = 0
            spans[count]["start"] = max(row["start"], end)
            spans[count]["log_prob"] = 0.0
            spans[count]["confidence"] = 1.0
            count += 1
        is_inside_word = not flags & ENDS_WORD
        if count:
            span = spans[count - 1]
            span["log_prob"] += row["log_prob"]  # a separator counts toward the word before it
            if flags & HAS_TEXT:
                span["text_hash"] = hash_label_text(lexicon, span["text_hash"], int64(row["label"]))
                span["end"] = end = max(row["end"], end, span["start"] + 1)
    return count


@internal_kernel
def _subtract_rival(spans: Array, rival_spans: Array, posterior: float) -> None:
    """Subtract `posterior` from the confidence of the `spans` that no equal rival word overlaps."""
    prevent_inlining()
    first = 0
    for index in range(len(spans)):
        span = spans[index]
        while first < len(rival_spans) and rival_spans[first]["end"] <= span["start"]:
            first += 1
        is_shared = False
        rival = first
        while rival < len(rival_spans) and rival_spans[rival]["start"] < span["end"]:
            is_shared |= rival_spans[rival]["text_hash"] == span["text_hash"]
            rival += 1
        span["confidence"] -= 0.0 if is_shared else posterior


@kernel
def _find_word_spans(
    lexicon: LexiconArrays, alignments: RankedAlignments, text_count: int
) -> Array:
    """Return a WORD_SPAN for each word of the first `text_count` of `alignments.order`."""
    spans = np.empty(len(alignments.rows), WORD_SPAN)
    bounds = np.zeros(len(alignments.order) + 1, np.int64)
    for rank in range(len(alignments.order)):
        text = alignments.order[rank]
        rows = alignments.rows[alignments.bounds[text] : alignments.bounds[text + 1]]
        bounds[rank + 1] = bounds[rank] + _write_spans(lexicon, rows, spans[bounds[rank] :])
    for rank in range(text_count):
        for rival in range(min(len(alignments.order), MAX_RIVAL_COUNT)):
            rival_spans = spans[bounds[rival] : bounds[rival + 1]]
            posterior = alignments.posteriors[rival]
            _subtract_rival(spans[bounds[rank] : bounds[rank + 1]], rival_spans, posterior)
    for index in range(bounds[text_count]):
        span = spans[index]
        error_odds = ERROR_ODDS * max(-span["log_prob"], 0.0) ** COST_EXPONENT
        confidence = max(min(span["confidence"], 1 / (1 + error_odds)), 0.0)
        span["confidence"] = np.rint(confidence * CONFIDENCE_STEPS) / CONFIDENCE_STEPS
    return spans[: bounds[text_count]]


_find_word_spans_directly = specialize_on_first_call(_find_word_spans)
