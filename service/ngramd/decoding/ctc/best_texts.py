"""Ending the hypotheses of a beam, and reading its best distinct texts. The beam is unchanged."""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.decoding.ctc.beam import Beam, Scratch
from ngramd.decoding.ctc.hypotheses import (
    Fusion,
    close_unit,
    end_word,
    floor_log_prob,
    score_open_units,
)
from ngramd.decoding.ctc.lexicon import HAS_TEXT, IS_UNIT
from ngramd.decoding.ctc.log_sums import add_logs
from ngramd.decoding.ctc.traces import ALIGNED_LABEL, count_labels, write_alignment
from ngramd.decoding.probing import define_bucket_search
from ngramd.decoding.search_arrays import EMPTY_BUCKET, find_cutoff, mix_hash
from ngramd.decoding.step_scorer import END, START, StepScorer, copy_state, score_batch
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO
from ngramd.vocabulary.prefix_trie import ROOT
from ngramd.vocabulary.vocabulary import EOS


class TextSelection(NamedTuple):
    max_count: int  # does not apply to an exact search
    scores_end: bool  # whether `</s>` follows the text
    includes_diverged: bool


@internal_kernel
def _copy_hypotheses(beam: Beam, includes_diverged: bool) -> tuple[int, int]:
    """Copy the hypotheses of `beam` to the space that follows them, and return that range."""
    prevent_inlining()
    first = end = beam.progress[0]["hypothesis_count"]
    for index in range(first):
        beam.hypotheses[end] = beam.hypotheses[index]
        end += includes_diverged or not beam.hypotheses[index]["is_diverged"]
    return first, end


@internal_kernel
def _finish_hypotheses(
    fusion: Fusion,
    scorer: StepScorer,
    beam: Beam,
    scratch: Scratch,
    hypotheses: Array,
    scores_end: bool,
) -> None:
    """Add to the `prior` of each of `hypotheses` its last unit, and `</s>` if `scores_end`."""
    prevent_inlining()
    unit_count = 0
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        if fusion.lexicon.flags[hypothesis["label"]] & (HAS_TEXT | IS_UNIT) == IS_UNIT:
            hypothesis["trie_node"] = ROOT  # a trailing space is no token
        scratch.open_units[unit_count] = index
        unit_count += hypothesis["trie_node"] != ROOT and math.isnan(hypothesis["closing_score"])
    units = scratch.open_units[:unit_count]
    first_free_row = beam.progress[0]["state_count"]
    cache = scratch.spelling_cache
    score_open_units(fusion, scorer, cache, beam.states, hypotheses, units, first_free_row)
    for first in range(0, len(hypotheses), len(scorer.states)):
        batch = hypotheses[first : first + len(scorer.states)]
        for row in range(len(batch)):
            close_unit(beam.states, batch[row])
            end_word(fusion, batch[row])
            copy_state(scorer.states, row, beam.states, batch[row]["state_row"])
            scorer.spans[row, START] = EOS
            scorer.spans[row, END] = EOS + scores_end
        score_batch(scorer, len(batch))
        for row in range(len(batch)):
            batch[row]["prior"] += fusion.lm_weight * floor_log_prob(scorer.log_probs[0, row])


@inline
def _has_text(text: int, key: tuple[Array, Int64Array, int]) -> bool:
    hypotheses, best_indices, text_hash = key
    return bool(hypotheses[best_indices[text]]["text_hash"] == text_hash)


_find_text = define_bucket_search(_has_text)


@internal_kernel
def _group_by_text(
    hypotheses: Array, scratch: Scratch, best_indices: Int64Array, scores: Float64Array
) -> int:
    """Write the best hypothesis and the summed acoustic score of each text; return their count."""
    prevent_inlining()
    buckets = scratch.buckets[: 2 * len(hypotheses)]
    for bucket in range(len(buckets)):
        buckets[bucket] = EMPTY_BUCKET
    text_count = ZERO
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        key = hypotheses, best_indices, hypothesis["text_hash"]
        bucket = _find_text(buckets, mix_hash(0, hypothesis["text_hash"]), key)
        text = buckets[bucket]
        if text == EMPTY_BUCKET:
            buckets[bucket] = text_count
            best_indices[text_count] = index
            scores[text_count] = hypothesis["acoustic_score"]
            text_count += 1
        else:
            scores[text] = add_logs(scores[text], hypothesis["acoustic_score"])
            if hypothesis["acoustic_score"] > hypotheses[best_indices[text]]["acoustic_score"]:
                best_indices[text] = index
    return text_count


@kernel
def read_best_texts(
    fusion: Fusion, scorer: StepScorer, beam: Beam, scratch: Scratch, selection: TextSelection
) -> tuple[Float64Array, Int64Array, Array]:
    """Return the best distinct texts of `beam` under `selection`, in no particular order.

    The result has their acoustic scores, their ranges of rows, and their concatenated alignments.
    """
    first, end = _copy_hypotheses(beam, selection.includes_diverged)
    hypotheses = beam.hypotheses[first:end]
    _finish_hypotheses(fusion, scorer, beam, scratch, hypotheses, selection.scores_end)
    best_indices = scratch.parents
    scores = np.empty(len(hypotheses), np.float64)
    text_count = _group_by_text(hypotheses, scratch, best_indices, scores)
    for text in range(text_count):
        scratch.scores[text] = scores[text] + hypotheses[best_indices[text]]["prior"]
    max_count = text_count if beam.progress[0]["is_exact"] else min(selection.max_count, text_count)
    cutoff, tie_count = find_cutoff(scratch.scores, text_count, max_count)

    bounds = np.empty(text_count + 1, np.int64)
    bounds[0] = count = 0
    for text in range(text_count):
        hypothesis = hypotheses[best_indices[text]]
        total = scores[text] + hypothesis["prior"]
        if total > cutoff or (total == cutoff and tie_count > 0):
            tie_count -= total == cutoff
            best_indices[count] = best_indices[text]
            scores[count] = scores[text]
            bounds[count + 1] = bounds[count] + count_labels(beam, hypothesis)
            count += 1
    alignments = np.empty(bounds[count], ALIGNED_LABEL)
    for text in range(count):
        hypothesis = hypotheses[best_indices[text]]
        write_alignment(beam, hypothesis, alignments[bounds[text] : bounds[text + 1]])
    return scores[:count], bounds[: count + 1], alignments
