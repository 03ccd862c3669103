"""CTC prefix beam search, frame by frame.

The search is exhaustive until the hypotheses first outnumber the beam. From then on it prunes in
three ways: by score relative to the best hypothesis, by merging hypotheses with equal states, and
by the beam. Hypotheses that a merge drops compete in a second beam for an n-best list. Otherwise
those near the best one use the first beam's spare capacity, as later frames may rank them higher.
"""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.decoding.ctc.candidate_selection import recombine_candidates, select_candidates
from ngramd.decoding.ctc.hypotheses import (
    HYPOTHESIS,
    SPELLING_CACHE_ENTRY,
    Fusion,
    add_logs,
    append_label,
    close_unit,
    end_word,
    extend_text_hash,
    floor_log_prob,
    score_open_units,
)
from ngramd.decoding.ctc.lexicon import ENDS_WORD, HAS_TEXT, IS_SILENT, IS_UNIT, STARTS_WORD
from ngramd.decoding.ctc.traces import NEW_TRACE, TRACE, compact_traces, get_best_trace
from ngramd.decoding.probing import define_bucket_search
from ngramd.decoding.search_arrays import (
    EMPTY_BUCKET,
    Record,
    find_cutoff,
    grow_array,
    hash_state,
    mix_hash,
)
from ngramd.decoding.step_scorer import (
    END,
    START,
    StepScorer,
    copy_state,
    poll_for_abort,
    score_batch,
)
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO
from ngramd.ranking.boost_automaton import SPACE, advance_automaton
from ngramd.vocabulary.character_model import START_STATE
from ngramd.vocabulary.prefix_trie import ROOT
from ngramd.vocabulary.vocabulary import EOS

MAX_ACTIVE_LABELS = 32  # per frame, once the search prunes
RUNNER_UP_THRESHOLD = 4.0  # of a 1-best search, for the hypotheses that a merge drops
MAX_SHORTFALL = 3.0  # of a frame's best score below its estimate, before the frame is repeated
SPELLING_CACHE_SIZE = 4096
INITIAL_TRACE_CAPACITY = 1 << 14


class BeamOptions(NamedTuple):
    beam: int
    alternative_beam: int  # for the hypotheses that a merge drops; 0 for a 1-best search
    threshold: float  # the maximum distance of a score from the best one
    margin: float  # once the beam is full, the threshold is its range of scores plus this
    scores_end: bool  # whether `</s>` follows the text


class Workspace(NamedTuple):
    """The arrays that each frame reuses."""

    hypotheses: Array  # of HYPOTHESIS
    candidates: Array  # of HYPOTHESIS, for the next frame
    spelling_cache: Array
    active_labels: Int64Array
    buckets: Int32Array  # two per candidate
    indices: Int64Array  # one per candidate
    scores: Float64Array  # one per candidate or label


@internal_kernel
def _select_labels(
    flags: Int64Array, log_probs: Float64Array, threshold: float, is_exact: bool, work: Workspace
) -> tuple[int, float, float]:
    """Write the non-silent labels within `threshold` of max(`log_probs`) to `work.active_labels`.

    The most probable is first, and there are at most MAX_ACTIVE_LABELS unless `is_exact`. Returns
    their count, max(`log_probs`), and the log sum of the silent labels' probabilities.
    """
    labels, best_log_prob, blank_log_prob = work.active_labels, -math.inf, -math.inf
    for log_prob in log_probs:
        best_log_prob = max(best_log_prob, log_prob)
    label_count = ZERO
    for label in range(len(log_probs)):
        if flags[label] & IS_SILENT:
            blank_log_prob = add_logs(blank_log_prob, log_probs[label])
        else:
            labels[label_count], work.scores[label_count] = label, log_probs[label]
            label_count += log_probs[label] > best_log_prob - threshold
    if label_count > MAX_ACTIVE_LABELS and not is_exact:
        cutoff, tie_count = find_cutoff(work.scores, label_count, ZERO + MAX_ACTIVE_LABELS)
        active_labels, label_count = labels[:label_count], ZERO
        for label in active_labels:
            is_retained_tie = (log_probs[label] == cutoff) & (tie_count > 0)
            labels[label_count], tie_count = label, tie_count - is_retained_tie
            label_count += (log_probs[label] > cutoff) | is_retained_tie
    for i in range(1, label_count):  # the best label raises the cutoff for the others
        if log_probs[labels[i]] > log_probs[labels[0]]:
            labels[0], labels[i] = labels[i], labels[0]
    return label_count, best_log_prob, blank_log_prob


@inline
def _has_text_and_label(index: int, key: tuple[Array, int, int]) -> bool:
    candidates, text_hash, label = key
    candidate = candidates[index]
    return bool((candidate["text_hash"] == text_hash) & (candidate["label"] == label))


_find_text_and_label = define_bucket_search(_has_text_and_label)


@inline
def _find_bucket(buckets: Int32Array, candidates: Array, text_hash: int, label: int) -> int:
    """Return the bucket of the candidate with `text_hash` and `label`, or an empty bucket."""
    return _find_text_and_label(buckets, mix_hash(text_hash, label), (candidates, text_hash, label))


@inline
def _find_units_to_close(
    fusion: Fusion,
    hypotheses: Array,
    log_probs: Float64Array,
    labels: Int64Array,
    min_score: float,
    indices: Int64Array,
) -> int:
    """Write the `indices` of the `hypotheses` whose unscored unit one of `labels` may end.

    Returns their count.
    """
    lexicon, best_label, best_closing_label, count = fusion.lexicon, labels[0], -1, 0
    for label in labels:
        is_best = best_closing_label < 0 or log_probs[label] > log_probs[best_closing_label]
        if lexicon.flags[label] & (STARTS_WORD | IS_UNIT) and is_best:
            best_closing_label = label
    closing_log_prob = log_probs[best_closing_label] if best_closing_label >= 0 else -math.inf
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        is_complete = lexicon.flags[hypothesis["label"]] & (ENDS_WORD | IS_UNIT) != 0
        log_prob = log_probs[best_label] if is_complete else closing_log_prob
        indices[count] = index
        count += (
            (hypothesis["score"] + log_prob > min_score)
            & (hypothesis["trie_node"] != ROOT)
            & math.isnan(hypothesis["closing_score"])
        )
    return count


@inline
def _continue_hypothesis(
    candidate: Record, log_probs: Float64Array, blank_log_prob: float, frame: int
) -> None:
    """Advance `candidate` through `frame` by a blank, and by a repetition of its last label."""
    candidate["blank_trace"], candidate["blank_start"] = get_best_trace(candidate, frame)
    candidate["blank_score"] = candidate["acoustic_score"] + blank_log_prob
    if candidate["label"] < len(log_probs):
        candidate["label_score"] += log_probs[candidate["label"]]
    candidate["entry_score"] = candidate["label_score"]


@inline
def _estimate_score(candidate: Record) -> float:
    """Return a lower bound on the score of `candidate` that needs no logarithm."""
    acoustic_score = max(candidate["blank_score"], candidate["label_score"])
    return float(acoustic_score + candidate["prior"] + candidate["lookahead"])


@internal_kernel
def _generate_candidates(
    fusion: Fusion,
    scorer: StepScorer,
    work: Workspace,
    states: Int64Array,
    hypotheses: Array,
    log_probs: Float64Array,
    blank_log_prob: float,
    labels: Int64Array,
    frame: int,
    min_score: float,
    threshold: float,
) -> tuple[int, float]:
    """Write the successors of `hypotheses` to `work.candidates`; return their count and best score.

    Omits extensions below `min_score`, or more than `threshold` below the best candidate so far.
    """
    lexicon, candidates, count = fusion.lexicon, work.candidates, len(hypotheses)
    if len(labels):
        unit_count = _find_units_to_close(
            fusion, hypotheses, log_probs, labels, min_score, work.indices
        )
        indices = work.indices[:unit_count]
        score_open_units(fusion, scorer, work.spelling_cache, states, hypotheses, indices)
    buckets = work.buckets[: 2 * count * (len(labels) + 1)]
    for bucket in range(len(buckets)):
        buckets[bucket] = EMPTY_BUCKET
    for index in range(count):
        candidates[index] = hypotheses[index]
        candidate = candidates[index]
        _continue_hypothesis(candidate, log_probs, blank_log_prob, frame)
        min_score = max(min_score, _estimate_score(candidate) - threshold)
        buckets[_find_bucket(buckets, candidates, candidate["text_hash"], candidate["label"])] = (
            index
        )

    for label in labels:
        log_prob, column = log_probs[label], lexicon.columns[label]
        for index in range(len(hypotheses)):
            parent = hypotheses[index]
            if not parent["score"] + log_prob > min_score:
                continue
            if label != column and lexicon.flags[parent["label"]] & ENDS_WORD:
                continue  # the label `column` gives the same text
            entry_score = parent["acoustic_score"] + log_prob
            trace, end = get_best_trace(parent, frame)
            if column == lexicon.columns[parent["label"]]:  # only a blank separates equal labels
                entry_score = parent["blank_score"] + log_prob
                trace, end = parent["blank_trace"], parent["blank_start"]
                if not entry_score + parent["prior"] + parent["lookahead"] > min_score:
                    continue
            text_hash = extend_text_hash(lexicon, parent, label)
            bucket = _find_bucket(buckets, candidates, text_hash, label)
            if buckets[bucket] == EMPTY_BUCKET:
                candidates[count] = parent
                candidate = candidates[count]
                append_label(
                    fusion, work.spelling_cache, states, candidate, label, min_score - entry_score
                )
                candidate["blank_score"], candidate["label_score"] = -math.inf, entry_score
                if not _estimate_score(candidate) > min_score:
                    continue
                min_score = max(min_score, _estimate_score(candidate) - threshold)
                candidate["text_hash"], buckets[bucket], count = text_hash, count, count + 1
            else:
                candidate = candidates[buckets[bucket]]
                candidate["label_score"] = add_logs(candidate["label_score"], entry_score)
                if entry_score <= candidate["entry_score"]:
                    continue
            candidate["entry_score"], candidate["label_trace"] = entry_score, NEW_TRACE
            candidate["parent_trace"], candidate["parent_end"] = trace, end

    best_score = -math.inf
    for index in range(count):
        candidate = candidates[index]
        candidate["acoustic_score"] = add_logs(candidate["blank_score"], candidate["label_score"])
        candidate["score"] = (
            candidate["acoustic_score"] + candidate["prior"] + candidate["lookahead"]
        )
        best_score = max(best_score, candidate["score"])
    return count, best_score


@internal_kernel
def _prune_candidates(
    work: Workspace, candidates: Array, options: BeamOptions, best_score: float, is_exact: bool
) -> tuple[int, float, bool]:
    """Write the indices of the `candidates` to retain to `work.indices`.

    Returns their count, the beam's cutoff score or -inf, and whether the search is still exact.
    """
    indices = work.indices[: len(candidates)]
    if is_exact:
        count = ZERO
        for index in range(len(candidates)):
            indices[count] = index
            count += candidates[index]["score"] > -math.inf
        if count <= options.beam:
            return count, -math.inf, True
    min_score = best_score - options.threshold
    min_other_score = min_score if options.alternative_beam else best_score - RUNNER_UP_THRESHOLD
    best_count, other_count = recombine_candidates(
        candidates, min_score, min_other_score, work.buckets, indices
    )
    count, cutoff = select_candidates(
        candidates, indices[:best_count], options.beam, indices, work.scores
    )
    if other_beam := options.alternative_beam or options.beam - count:
        others = indices[len(indices) - other_count :]
        count += select_candidates(candidates, others, other_beam, indices[count:], work.scores)[0]
    return count, cutoff, False


@internal_kernel
def _store_retained_candidates(
    work: Workspace,
    count: int,
    states: Int64Array,
    next_states: Int64Array,
    traces: Array,
    trace_count: int,
    frame: int,
) -> int:
    """Copy the `count` candidates at `work.indices` to `work.hypotheses`; return the trace count.

    Copies their `states` to `next_states`, and stores new `traces` from index `trace_count`.
    """
    for index in range(count):
        work.hypotheses[index] = work.candidates[work.indices[index]]
        hypothesis = work.hypotheses[index]
        copy_state(next_states, 2 * index, states, hypothesis["state_row"])
        if not math.isnan(hypothesis["closing_score"]):
            copy_state(next_states, 2 * index + 1, states, hypothesis["state_row"] + 1)
        hypothesis["state_row"] = 2 * index
        if hypothesis["label_trace"] == NEW_TRACE:
            trace = traces[trace_count]
            trace["parent"], trace["parent_end"] = (
                hypothesis["parent_trace"],
                hypothesis["parent_end"],
            )
            trace["label"], trace["start"] = hypothesis["label"], frame
            hypothesis["label_trace"], trace_count = trace_count, trace_count + 1
    return trace_count


@internal_kernel
def _finish_hypotheses(
    fusion: Fusion,
    scorer: StepScorer,
    work: Workspace,
    states: Int64Array,
    hypotheses: Array,
    scores_end: bool,
) -> None:
    """Add to the `prior` of each of `hypotheses` its last unit, and `</s>` if `scores_end`."""
    prevent_inlining()
    count = ZERO
    for index in range(len(hypotheses)):
        if not fusion.lexicon.flags[hypotheses[index]["label"]] & HAS_TEXT:
            hypotheses[index]["trie_node"] = ROOT  # a trailing space is no token
        work.indices[count] = index
        count += hypotheses[index]["trie_node"] != ROOT
    score_open_units(fusion, scorer, work.spelling_cache, states, hypotheses, work.indices[:count])
    for first in range(0, len(hypotheses), len(scorer.states)):
        batch = hypotheses[first : first + len(scorer.states)]
        for row in range(len(batch)):
            close_unit(states, batch[row])
            end_word(fusion, batch[row])
            copy_state(scorer.states, row, states, batch[row]["state_row"])
            scorer.spans[row, START], scorer.spans[row, END] = EOS, EOS + scores_end
        score_batch(scorer, len(batch))
        for row in range(len(batch)):
            batch[row]["prior"] += fusion.lm_weight * floor_log_prob(scorer.log_probs[0, row])


@kernel
def search_frames(
    log_probs: Float64Array,
    fusion: Fusion,
    scorer: StepScorer,
    start_states: Int64Array,
    options: BeamOptions,
) -> tuple[Array, Array, bool]:
    """Return the final hypotheses for `log_probs`, their traces, and whether none was pruned."""
    frame_count, label_count = log_probs.shape
    max_count = options.beam + options.alternative_beam
    capacity = max_count * (MAX_ACTIVE_LABELS + 1)
    work = Workspace(
        np.zeros(max_count, HYPOTHESIS),
        np.empty(capacity + 1, HYPOTHESIS),
        np.zeros(SPELLING_CACHE_SIZE, SPELLING_CACHE_ENTRY),
        np.empty(label_count, np.int64),
        np.empty(2 * capacity, np.int32),
        np.empty(capacity + 1, np.int64),
        np.empty(max(capacity, label_count), np.float64),
    )
    states = np.empty((2 * max_count, start_states.shape[1]), np.int64)
    next_states, traces = np.empty_like(states), np.empty(INITIAL_TRACE_CAPACITY, TRACE)
    copy_state(states, 0, start_states, 0)
    first = work.hypotheses[0]
    first["label"], first["label_score"], first["closing_score"] = label_count, -math.inf, math.nan
    first["state_hash"], first["spelling_state"] = hash_state(states, 0), START_STATE
    first["boost_node"] = advance_automaton(fusion.boosts, ZERO + ROOT, ZERO + SPACE)

    count = trace_count = ZERO + 1
    best_score, threshold, is_exact = 0.0, math.inf, ZERO == 0
    for frame in range(frame_count):
        if poll_for_abort(scorer, count * MAX_ACTIVE_LABELS + label_count):
            break
        if trace_count + max_count > len(traces):
            new_indices = np.zeros(trace_count, np.int32)
            trace_count = compact_traces(traces[:trace_count], work.hypotheses[:count], new_indices)
            if 2 * (trace_count + max_count) > len(traces):
                traces = grow_array(traces, 2 * (trace_count + max_count))
        row, flags, slack = log_probs[frame], fusion.lexicon.flags, 0.0
        while True:
            active_count, best_log_prob, blank_log_prob = _select_labels(
                flags, row, threshold + slack, is_exact, work
            )
            if count * (active_count + 1) > capacity:
                is_exact, threshold = False, options.threshold
                continue
            expected_score = best_score + best_log_prob - slack
            candidate_count, new_best_score = _generate_candidates(
                fusion, scorer, work, states, work.hypotheses[:count], row, blank_log_prob,
                work.active_labels[:active_count], frame, expected_score - threshold, threshold,
            )  # fmt: skip
            # If the model rejects the frame's best label, the cutoff was too high for the others.
            if is_exact or slack or new_best_score >= expected_score - MAX_SHORTFALL:
                break
            slack = expected_score - new_best_score
        best_score, candidates = new_best_score, work.candidates[:candidate_count]
        count, cutoff, is_exact = _prune_candidates(work, candidates, options, best_score, is_exact)
        trace_count = _store_retained_candidates(
            work, count, states, next_states, traces, trace_count, frame
        )
        states, next_states = next_states, states
        if not is_exact:
            threshold = min(options.threshold, best_score - cutoff + options.margin)
    hypotheses = work.hypotheses[:count]
    _finish_hypotheses(fusion, scorer, work, states, hypotheses, options.scores_end)
    return hypotheses, traces, is_exact
