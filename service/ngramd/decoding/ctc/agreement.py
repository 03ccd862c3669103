"""Kernels that compare the hypotheses of a beam with a prefix of its best text, a cut."""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Int64Array
from ngramd.decoding.ctc.beam import EMPTY_TRACE, Beam
from ngramd.decoding.ctc.hypotheses import Fusion, end_word
from ngramd.decoding.ctc.lexicon import ENDS_WORD, HAS_TEXT, STARTS_WORD
from ngramd.decoding.ctc.traces import ALIGNED_LABEL, get_best_trace, write_alignment
from ngramd.jit import inline, internal_kernel, kernel, non_allocating_kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.ranking.boost_automaton import SPACE, BoostAutomaton, match_symbol

# The kinds of cut: at a word boundary of the labels, at one that a pause implies, or at none.
WORD_END, PAUSE, INSIDE_WORD = range(3)
EMPTY_TEXT_HASH = 0
# A label of the best alignment. `is_inside_phrase` is whether a boost may span its end.
PREFIX = np.dtype([("text_hash", np.int64), ("is_inside_phrase", np.bool_)], align=True)


class Cut(NamedTuple):
    text_hash: int  # of the text before the cut
    kind: int


@inline
def _ends_prefix(flags: Int64Array, traces: Array, trace: int, text_hash: int) -> bool:
    """Return whether `trace` is the last label with text of the prefix that has `text_hash`."""
    if trace == EMPTY_TRACE or traces[trace]["text_hash"] != text_hash:
        return False
    return bool(flags[traces[trace]["label"]] & HAS_TEXT)


@internal_kernel
def _has_prefix(flags: Int64Array, traces: Array, trace: int, cut: Cut) -> bool:
    """Return whether the text of `trace` starts with the text before `cut`, and its boundary."""
    prevent_inlining()
    next_flags = STARTS_WORD if cut.kind == PAUSE else 0
    while trace != EMPTY_TRACE:
        label_flags = flags[traces[trace]["label"]]
        if _ends_prefix(flags, traces, trace, cut.text_hash):
            has_boundary = label_flags & ENDS_WORD or next_flags & STARTS_WORD
            return bool(has_boundary or cut.kind == INSIDE_WORD)
        next_flags = label_flags
        trace = traces[trace]["parent"]
    return False


@inline
def _get_trace(beam: Beam, index: int) -> int:
    return int64(get_best_trace(beam.hypotheses[index], beam.progress[0]["frame_count"])[0])


@inline
def _is_inside_phrase(boosts: BoostAutomaton, node: int) -> bool:
    """Return whether a word boundary after the automaton's `node` is inside a boosted phrase."""
    node = match_symbol(boosts, node, ZERO + SPACE)[1]
    has_children = boosts.trie.first_children[node] < boosts.trie.first_children[node + 1]
    return bool(has_children and boosts.nodes[node]["depth"] > 1)


@kernel
def read_best_path(
    flags: Int64Array, boosts: BoostAutomaton, beam: Beam, text_hash: int
) -> tuple[Array, Array]:
    """Return the best alignment of `beam` after the prefix with `text_hash`, and a PREFIX per row.

    The whole alignment is returned if it lacks that prefix.
    """
    best = 0
    best_score = -math.inf
    for index in range(beam.progress[0]["hypothesis_count"]):
        hypothesis = beam.hypotheses[index]
        if hypothesis["score"] > best_score and not hypothesis["is_diverged"]:
            best = index
            best_score = hypothesis["score"]
    trace = _get_trace(beam, best)
    label_count = 0
    while trace != EMPTY_TRACE and not _ends_prefix(flags, beam.traces, trace, text_hash):
        trace = beam.traces[trace]["parent"]
        label_count += 1
    alignment = np.empty(label_count, ALIGNED_LABEL)
    write_alignment(beam, beam.hypotheses[best], alignment)
    prefixes = np.empty(label_count, PREFIX)
    trace = _get_trace(beam, best)
    for row in range(label_count - 1, -1, -1):
        record = beam.traces[trace]
        prefixes[row]["text_hash"] = record["text_hash"]
        prefixes[row]["is_inside_phrase"] = _is_inside_phrase(boosts, int64(record["boost_node"]))
        trace = record["parent"]
    return alignment, prefixes


@non_allocating_kernel
def is_contested(flags: Int64Array, beam: Beam, cut: Cut, margin: float) -> bool:
    """Return whether a hypothesis within `margin` of the best one lacks the text before `cut`.

    Runners-up do not count, because later words add the same scores to them as to their leaders.
    """
    progress = beam.progress[0]
    for index in range(progress["hypothesis_count"]):
        hypothesis = beam.hypotheses[index]
        is_close = hypothesis["score"] >= progress["best_score"] - margin
        is_contender = is_close and not (hypothesis["is_runner_up"] or hypothesis["is_diverged"])
        if is_contender and not _has_prefix(flags, beam.traces, _get_trace(beam, index), cut):
            return True
    return False


@non_allocating_kernel
def flag_diverged(flags: Int64Array, beam: Beam, cut: Cut) -> None:
    """Set `is_diverged` in the hypotheses of `beam` that lack the text before `cut`."""
    for index in range(beam.progress[0]["hypothesis_count"]):
        hypothesis = beam.hypotheses[index]
        if not hypothesis["is_diverged"]:
            trace = _get_trace(beam, index)
            hypothesis["is_diverged"] = not _has_prefix(flags, beam.traces, trace, cut)


@non_allocating_kernel
def remove_prefix(fusion: Fusion, beam: Beam, cut: Cut) -> None:
    """Drop the hypotheses that lack the text before `cut`, and remove it from the others' traces.

    A word that a PAUSE ends is followed by the virtual separator.
    """
    flags = fusion.lexicon.flags
    progress = beam.progress[0]
    traces = beam.traces
    count = 0
    for index in range(progress["hypothesis_count"]):
        best_trace = _get_trace(beam, index)
        if not _has_prefix(flags, traces, best_trace, cut):
            continue
        beam.hypotheses[count] = beam.hypotheses[index]
        hypothesis = beam.hypotheses[count]
        count += 1
        if _ends_prefix(flags, traces, best_trace, cut.text_hash):
            hypothesis["label_trace"] = hypothesis["blank_trace"] = EMPTY_TRACE
            if cut.kind == PAUSE:
                end_word(fusion, hypothesis)
                hypothesis["label"] = len(flags) - 1
                hypothesis["blank_score"] = hypothesis["acoustic_score"]
                hypothesis["label_score"] = -math.inf
            continue
        # The hypothesis's other alignment may split the text into labels that span the cut.
        if not _extends_prefix(flags, traces, int64(hypothesis["label_trace"]), cut):
            hypothesis["label_trace"] = best_trace
        if not _extends_prefix(flags, traces, int64(hypothesis["blank_trace"]), cut):
            hypothesis["blank_trace"] = best_trace
    progress["hypothesis_count"] = count
    for trace in range(EMPTY_TRACE + 1, progress["trace_count"]):
        if _ends_prefix(flags, traces, int64(traces[trace]["parent"]), cut.text_hash):
            traces[trace]["parent"] = EMPTY_TRACE


@inline
def _extends_prefix(flags: Int64Array, traces: Array, trace: int, cut: Cut) -> bool:
    """Return whether the text of `trace` has labels after `cut`."""
    if _ends_prefix(flags, traces, trace, cut.text_hash):
        return False
    return _has_prefix(flags, traces, trace, cut)
