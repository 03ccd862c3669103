"""CTC prefix beam search, frame by frame. It can stop after any frame, and resume.

The search is exhaustive until the hypotheses first outnumber the beam. From then on it prunes in
three ways: by score relative to the best hypothesis, by merging hypotheses with equal states, and
by the beam. Those that lose a merge are runners-up, and compete in a second beam for an n-best
list. Otherwise those near the best one use the first beam's spare capacity, as later frames may
rank them higher.
"""

import math

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.decoding.ctc.beam import (
    EMPTY_TRACE,
    MAX_ACTIVE_LABELS,
    NEW_TRACE,
    Beam,
    BeamOptions,
    Scratch,
)
from ngramd.decoding.ctc.expansion import Frame, extend_hypotheses, read_frame, update_scores
from ngramd.decoding.ctc.hypotheses import Fusion
from ngramd.decoding.ctc.pruning import prune_hypotheses
from ngramd.decoding.search_arrays import hash_state
from ngramd.decoding.step_scorer import StepScorer, copy_state, poll_for_abort
from ngramd.jit import inline, internal_kernel, non_allocating_kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO
from ngramd.ranking.boost_automaton import SPACE, advance_automaton
from ngramd.vocabulary.character_model import START_STATE
from ngramd.vocabulary.prefix_trie import ROOT

MAX_SHORTFALL = 3.0  # of a frame's best score below its estimate, before the frame is repeated
# With more paths than this for each hypothesis that the beam holds, a frame is taken to overflow
# it. Expanding it exhaustively first took a sixth of the time for an utterance.
MAX_PATHS_PER_HYPOTHESIS = 4
MIN_SILENCE_LOG_PROB = math.log(0.9)  # of the blank, in a frame that no confidence depends on


@internal_kernel
def _add_empty_hypothesis(fusion: Fusion, beam: Beam) -> None:
    """Make the empty text, which ends with the virtual separator, the only hypothesis of `beam`."""
    prevent_inlining()
    hypothesis = beam.hypotheses[0]
    hypothesis["score"] = hypothesis["acoustic_score"] = hypothesis["blank_score"] = 0.0
    hypothesis["label_score"] = -math.inf
    hypothesis["prior"] = hypothesis["lookahead"] = hypothesis["spelling_cost"] = 0.0
    hypothesis["closing_score"] = math.nan
    hypothesis["spelling_state"] = START_STATE
    hypothesis["text_hash"] = hypothesis["state_row"] = hypothesis["blank_start"] = 0
    hypothesis["state_hash"] = hash_state(beam.states, ZERO)
    hypothesis["trie_node"] = ROOT
    hypothesis["boost_node"] = advance_automaton(fusion.boosts, ZERO + ROOT, ZERO + SPACE)
    hypothesis["label"] = len(fusion.lexicon.flags) - 1
    hypothesis["label_trace"] = hypothesis["blank_trace"] = EMPTY_TRACE
    hypothesis["is_runner_up"] = hypothesis["is_diverged"] = False
    beam.progress[0]["hypothesis_count"] = 1


@inline
def _retain_hypotheses(beam: Beam, count: int, frame: Frame) -> None:
    """Remove those of the first `count` hypotheses whose score is -inf, and store new traces."""
    progress = beam.progress[0]
    index = 0
    while index < count:
        hypothesis = beam.hypotheses[index]
        if hypothesis["score"] == -math.inf:
            count -= 1
            if beam.hypotheses[count]["score"] > -math.inf:
                beam.hypotheses[index] = beam.hypotheses[count]
            continue
        index += 1
        if hypothesis["label_trace"] == NEW_TRACE:
            start_score = hypothesis["entry_score"] - frame.log_probs[hypothesis["label"]]
            trace = beam.traces[progress["trace_count"]]
            trace["text_hash"] = hypothesis["text_hash"]
            trace["start_score"] = start_score - progress["silence_score"]
            trace["parent"] = hypothesis["parent_trace"]
            trace["parent_end"] = hypothesis["parent_end"]
            trace["label"] = hypothesis["label"]
            trace["start"] = progress["frame_count"]
            trace["boost_node"] = hypothesis["boost_node"]
            hypothesis["label_trace"] = progress["trace_count"]
            progress["trace_count"] += 1
    progress["hypothesis_count"] = count


@internal_kernel
def _compact_states(beam: Beam, buffer: Int64Array) -> None:
    """Move the states that hypotheses refer to to the start of `beam.states`, through `buffer`."""
    prevent_inlining()
    progress = beam.progress[0]
    for index in range(progress["hypothesis_count"]):
        hypothesis = beam.hypotheses[index]
        copy_state(buffer, 2 * index, beam.states, hypothesis["state_row"])
        if not math.isnan(hypothesis["closing_score"]):
            copy_state(buffer, 2 * index + 1, beam.states, hypothesis["closed_state_row"])
        hypothesis["state_row"] = 2 * index
        hypothesis["closed_state_row"] = 2 * index + 1
    progress["state_count"] = 2 * progress["hypothesis_count"]
    for row in range(progress["state_count"]):
        copy_state(beam.states, row, buffer, row)


@inline
def _search_frame(
    log_probs: Float64Array,
    best_log_prob: float,
    fusion: Fusion,
    scorer: StepScorer,
    beam: Beam,
    options: BeamOptions,
    scratch: Scratch,
) -> None:
    """Advance `beam` through the frame `log_probs`, whose maximum is `best_log_prob`."""
    progress = beam.progress[0]
    flags = fusion.lexicon.flags
    slack = 0.0
    while True:
        is_exact = progress["is_exact"]
        threshold = min(progress["threshold"], math.inf if is_exact else options.label_threshold)
        frame = read_frame(flags, log_probs, best_log_prob, threshold + slack, is_exact, scratch)
        path_count = progress["hypothesis_count"] * (len(frame.labels) + 1)
        if is_exact and path_count > MAX_PATHS_PER_HYPOTHESIS * options.beam:
            progress["is_exact"] = False
            progress["threshold"] = options.threshold
            continue
        expected_score = progress["best_score"] + best_log_prob - slack
        min_score = expected_score - progress["threshold"]
        count, best_score = extend_hypotheses(fusion, scorer, beam, scratch, frame, min_score)
        # If the model rejects the frame's best label, the cutoff was too high for the others.
        if is_exact or slack or best_score >= expected_score - MAX_SHORTFALL:
            break
        slack = expected_score - best_score
    progress["best_score"] = update_scores(beam.hypotheses[:count], frame, progress["frame_count"])
    prune_hypotheses(beam, count, options, scratch)
    _retain_hypotheses(beam, count, frame)
    if progress["state_count"] + progress["hypothesis_count"] > len(beam.states):
        _compact_states(beam, scratch.states)
    if frame.blank_log_prob > MIN_SILENCE_LOG_PROB:
        progress["silence_score"] += frame.blank_log_prob
    progress["frame_count"] += 1


@non_allocating_kernel
def search_frames(
    log_probs: Float64Array,
    top_columns: Int64Array,
    fusion: Fusion,
    scorer: StepScorer,
    beam: Beam,
    options: BeamOptions,
    scratch: Scratch,
) -> int:
    """Advance `beam` through the rows of `log_probs`, and return how many were searched.

    That is fewer than all if `beam.traces` is full, or if `scorer` aborts. `top_columns` has the
    argmax of each row.
    """
    progress = beam.progress[0]
    if not progress["hypothesis_count"]:
        _add_empty_hypothesis(fusion, beam)
    for row in range(len(log_probs)):
        step_count = progress["hypothesis_count"] * MAX_ACTIVE_LABELS + log_probs.shape[1]
        is_full = progress["trace_count"] + len(scratch.parents) > len(beam.traces)
        if is_full or poll_for_abort(scorer, step_count):
            return row
        best_log_prob = log_probs[row, top_columns[row]]
        _search_frame(log_probs[row], best_log_prob, fusion, scorer, beam, options, scratch)
    return len(log_probs)
