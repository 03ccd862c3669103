"""Advancing the hypotheses of a beam through one frame, in place.

`extend_hypotheses` reads their scores and appends the new texts. `update_scores` then overwrites
the scores, so the former can be repeated with a lower cutoff.
"""

import math
from typing import NamedTuple

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.decoding.ctc.beam import MAX_ACTIVE_LABELS, NEW_TRACE, Beam, Scratch
from ngramd.decoding.ctc.hypotheses import Fusion, append_label, extend_text_hash, score_open_units
from ngramd.decoding.ctc.lexicon import ENDS_WORD, IS_SILENT, IS_UNIT, STARTS_WORD
from ngramd.decoding.ctc.log_sums import add_logs
from ngramd.decoding.ctc.traces import get_best_trace
from ngramd.decoding.probing import define_bucket_search
from ngramd.decoding.search_arrays import EMPTY_BUCKET, Record, find_cutoff, mix_hash
from ngramd.decoding.step_scorer import StepScorer
from ngramd.jit import inline
from ngramd.jit.intrinsics import ZERO
from ngramd.vocabulary.prefix_trie import ROOT


class Frame(NamedTuple):
    """One row of log probabilities, and the labels by which it extends hypotheses."""

    log_probs: Float64Array
    labels: Int64Array  # the most probable is first
    blank_log_prob: float  # the log sum over the silent labels


@inline
def read_frame(
    flags: Int64Array,
    log_probs: Float64Array,
    best_log_prob: float,
    threshold: float,
    is_exact: bool,
    scratch: Scratch,
) -> Frame:
    """Return the frame `log_probs` with the non-silent labels within `threshold` of the best.

    There are at most MAX_ACTIVE_LABELS of them unless `is_exact`.
    """
    labels = scratch.active_labels
    blank_log_prob = -math.inf
    label_count = ZERO
    for label in range(len(log_probs)):
        if flags[label] & IS_SILENT:
            blank_log_prob = add_logs(blank_log_prob, log_probs[label])
        else:
            labels[label_count] = label
            label_count += log_probs[label] > best_log_prob - threshold
    if label_count > MAX_ACTIVE_LABELS and not is_exact:
        for i in range(label_count):
            scratch.scores[i] = log_probs[labels[i]]
        cutoff, tie_count = find_cutoff(scratch.scores, label_count, ZERO + MAX_ACTIVE_LABELS)
        active_labels = labels[:label_count]
        label_count = ZERO
        for label in active_labels:
            is_retained_tie = (log_probs[label] == cutoff) & (tie_count > 0)
            tie_count -= is_retained_tie
            labels[label_count] = label
            label_count += (log_probs[label] > cutoff) | is_retained_tie
    for i in range(1, label_count):  # the best label raises the cutoff for the others
        if log_probs[labels[i]] > log_probs[labels[0]]:
            labels[0], labels[i] = labels[i], labels[0]
    return Frame(log_probs, labels[:label_count], blank_log_prob)


@inline
def _has_text_and_label(index: int, key: tuple[Array, int, int]) -> bool:
    hypotheses, text_hash, label = key
    hypothesis = hypotheses[index]
    return bool((hypothesis["text_hash"] == text_hash) & (hypothesis["label"] == label))


_find_text_and_label = define_bucket_search(_has_text_and_label)


@inline
def _find_bucket(buckets: Int32Array, hypotheses: Array, text_hash: int, label: int) -> int:
    """Return the bucket of the hypothesis with `text_hash` and `label`, or an empty bucket."""
    return _find_text_and_label(buckets, mix_hash(text_hash, label), (hypotheses, text_hash, label))


@inline
def _compute_repetition_score(hypothesis: Record, frame: Frame) -> float:
    """Return the acoustic score of `hypothesis` if `frame` repeats its last label."""
    if hypothesis["label"] < len(frame.log_probs):
        return float(hypothesis["label_score"] + frame.log_probs[hypothesis["label"]])
    return -math.inf  # the virtual separator


@inline
def _estimate_best_continuation(hypotheses: Array, frame: Frame) -> float:
    """Return a lower bound on the best score of `hypotheses` if `frame` adds no label to them.

    Also clears their incoming scores.
    """
    best_score = -math.inf
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        hypothesis["incoming_score"] = hypothesis["entry_score"] = -math.inf
        blank_score = hypothesis["acoustic_score"] + frame.blank_log_prob
        acoustic_score = max(blank_score, _compute_repetition_score(hypothesis, frame))
        score = acoustic_score + hypothesis["prior"] + hypothesis["lookahead"]
        best_score = max(best_score, -math.inf if hypothesis["is_diverged"] else score)
    return best_score


@inline
def _select_parents(hypotheses: Array, min_score: float, indices: Int64Array) -> int:
    """Write the `indices` of the `hypotheses` that exceed `min_score`, and return their count."""
    count = 0
    for index in range(len(hypotheses)):
        indices[count] = index
        count += hypotheses[index]["score"] > min_score
    return count


@inline
def _select_open_units(
    flags: Int64Array,
    hypotheses: Array,
    parents: Int64Array,
    frame: Frame,
    min_score: float,
    indices: Int64Array,
) -> int:
    """Write to `indices` the `parents` whose unscored unit `frame` may end; return their count."""
    closing_log_prob = -math.inf
    for label in frame.labels:
        if flags[label] & (STARTS_WORD | IS_UNIT):
            closing_log_prob = max(closing_log_prob, frame.log_probs[label])
    count = 0
    for index in parents:
        hypothesis = hypotheses[index]
        is_complete = flags[hypothesis["label"]] & (ENDS_WORD | IS_UNIT) != 0
        log_prob = frame.log_probs[frame.labels[0]] if is_complete else closing_log_prob
        indices[count] = index
        count += (
            (hypothesis["score"] + log_prob > min_score)
            & (hypothesis["trie_node"] != ROOT)
            & math.isnan(hypothesis["closing_score"])
        )
    return count


@inline
def _index_hypotheses(hypotheses: Array, buckets: Int32Array) -> None:
    """Fill `buckets` with the indices of `hypotheses`, by text and last label."""
    for bucket in range(len(buckets)):
        buckets[bucket] = EMPTY_BUCKET
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        bucket = _find_bucket(buckets, hypotheses, hypothesis["text_hash"], hypothesis["label"])
        buckets[bucket] = index


@inline
def extend_hypotheses(
    fusion: Fusion, scorer: StepScorer, beam: Beam, scratch: Scratch, frame: Frame, min_score: float
) -> tuple[int, float]:
    """Extend the hypotheses of `beam` by the labels of `frame`, appending those that are new.

    Omits extensions below `min_score`, or more than the beam's threshold below the best so far.
    Returns the count of old and new hypotheses, and a lower bound on the best score after `frame`.
    """
    lexicon = fusion.lexicon
    progress = beam.progress[0]
    hypotheses = beam.hypotheses
    count = progress["hypothesis_count"]
    best_score = _estimate_best_continuation(hypotheses[:count], frame)
    if not len(frame.labels):
        return count, best_score
    min_score = max(min_score, best_score - progress["threshold"])
    min_parent_score = min_score - frame.log_probs[frame.labels[0]]
    parent_count = _select_parents(hypotheses[:count], min_parent_score, scratch.parents)
    if not parent_count:
        return count, best_score
    parents = scratch.parents[:parent_count]
    unit_count = _select_open_units(
        lexicon.flags, hypotheses, parents, frame, min_score, scratch.open_units
    )
    cache = scratch.spelling_cache
    if unit_count:
        units = scratch.open_units[:unit_count]
        first_free_row = progress["state_count"]
        score_open_units(fusion, scorer, cache, beam.states, hypotheses, units, first_free_row)
        progress["state_count"] += unit_count
    buckets = scratch.buckets[: 2 * (count + len(parents) * len(frame.labels))]
    is_indexed = False  # a frame that only repeats a label needs no index

    for label in frame.labels:
        log_prob = frame.log_probs[label]
        column = lexicon.columns[label]
        for index in parents:
            parent = hypotheses[index]
            if not parent["score"] + log_prob > min_score:
                continue
            if label != column and lexicon.flags[parent["label"]] & ENDS_WORD:
                continue  # the label `column` gives the same text
            entry_score = parent["acoustic_score"] + log_prob
            trace, end = get_best_trace(parent, progress["frame_count"])
            if column == lexicon.columns[parent["label"]]:  # only a blank separates equal labels
                entry_score = parent["blank_score"] + log_prob
                trace, end = parent["blank_trace"], parent["blank_start"]
                if not entry_score + parent["prior"] + parent["lookahead"] > min_score:
                    continue
            if not is_indexed:
                _index_hypotheses(hypotheses[:count], buckets)
                is_indexed = True
            text_hash = extend_text_hash(lexicon, parent, label)
            bucket = _find_bucket(buckets, hypotheses, text_hash, label)
            if buckets[bucket] == EMPTY_BUCKET:
                hypotheses[count] = parent
                child = hypotheses[count]
                append_label(fusion, cache, beam.states, child, label, min_score - entry_score)
                if not entry_score + child["prior"] + child["lookahead"] > min_score:
                    continue
                child["text_hash"] = text_hash
                child["acoustic_score"] = child["blank_score"] = child["label_score"] = -math.inf
                child["incoming_score"] = entry_score
                buckets[bucket] = count
                count += 1
            else:
                child = hypotheses[buckets[bucket]]
                child["is_diverged"] &= parent["is_diverged"]  # it may only have lagged behind
                child["incoming_score"] = add_logs(child["incoming_score"], entry_score)
                if entry_score <= child["entry_score"]:
                    continue
            child["entry_score"] = entry_score
            child["parent_trace"] = trace
            child["parent_end"] = end
            if not child["is_diverged"]:
                best_score = max(best_score, entry_score + child["prior"] + child["lookahead"])
                min_score = max(min_score, best_score - progress["threshold"])
    return count, best_score


@inline
def update_scores(hypotheses: Array, frame: Frame, frame_index: int) -> float:
    """Advance `hypotheses` through `frame` by a blank, a repetition or their incoming alignments.

    Returns the best score. If a diverged hypothesis reaches it, all of those get the score -inf.
    """
    best_score = best_diverged_score = -math.inf
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        trace, end = get_best_trace(hypothesis, frame_index)
        hypothesis["blank_trace"] = trace
        hypothesis["blank_start"] = end
        hypothesis["blank_score"] = hypothesis["acoustic_score"] + frame.blank_log_prob
        repetition_score = _compute_repetition_score(hypothesis, frame)
        if hypothesis["entry_score"] > repetition_score:
            hypothesis["label_trace"] = NEW_TRACE
        hypothesis["label_score"] = add_logs(repetition_score, hypothesis["incoming_score"])
        acoustic_score = add_logs(hypothesis["blank_score"], hypothesis["label_score"])
        hypothesis["acoustic_score"] = acoustic_score
        hypothesis["score"] = acoustic_score + hypothesis["prior"] + hypothesis["lookahead"]
        if hypothesis["is_diverged"]:
            best_diverged_score = max(best_diverged_score, hypothesis["score"])
        else:
            best_score = max(best_score, hypothesis["score"])
    if best_diverged_score >= best_score:
        for index in range(len(hypotheses)):
            if hypotheses[index]["is_diverged"]:
                hypotheses[index]["score"] = -math.inf
    return best_score
