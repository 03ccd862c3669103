"""The state of a CTC search between two frames, and the arrays that each frame reuses."""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.decoding.ctc.hypotheses import HYPOTHESIS

MAX_ACTIVE_LABELS = 32  # per frame, once the search prunes
STATES_PER_HYPOTHESIS = 8  # at most 2 are in use, and a frame adds at most 1
INITIAL_TRACE_CAPACITY = 1 << 12
EMPTY_TRACE = 0  # the index of the trace without labels
NEW_TRACE = -1  # the `label_trace` of a hypothesis whose last label is not stored yet

# A back-pointer: one label of an alignment.
TRACE = np.dtype(
    [
        ("text_hash", np.int64),  # of the text that ends with `label`
        ("start_score", np.float64),  # the acoustic score before `label`, less `silence_score`
        ("parent", np.int32),  # always a lower index
        ("parent_end", np.int32),  # the frame after the parent's label
        ("label", np.int32),
        ("start", np.int32),  # the first frame of `label`
        ("boost_node", np.int32),  # after `label`
    ],
    align=True,
)
PROGRESS = np.dtype(
    [
        ("frame_count", np.int64),
        ("hypothesis_count", np.int64),
        ("state_count", np.int64),
        ("trace_count", np.int64),
        ("best_score", np.float64),
        ("threshold", np.float64),  # for the next frame; inf while `is_exact`
        ("silence_score", np.float64),  # the summed log probability of the frames of clear silence
        ("is_exact", np.bool_),  # no hypothesis has been pruned
    ],
    align=True,
)


class BeamOptions(NamedTuple):
    beam: int
    alternative_beam: int  # for runners-up; 0 for a 1-best search
    threshold: float  # the maximum distance of a score from the best one
    runner_up_threshold: float  # the same, for runners-up
    label_threshold: float  # the maximum distance of a label from the best one of its frame
    margin: float  # once the beam is full, the threshold is its range of scores plus this


class Beam(NamedTuple):
    """The hypotheses after some frames. `progress` has the used length of each other array."""

    hypotheses: Array  # of HYPOTHESIS; within a frame, their extensions follow them
    states: Int64Array  # of the model
    traces: Array  # of TRACE
    progress: Array  # one record of PROGRESS


class Scratch(NamedTuple):
    """Arrays whose contents do not outlast a frame, and a cache."""

    spelling_cache: Array  # of SPELLING_CACHE_ENTRY
    active_labels: Int64Array
    parents: Int64Array  # the hypotheses that a frame may extend
    open_units: Int64Array  # those of `parents` whose last unit has to be scored
    buckets: Int32Array  # two per hypothesis or extension
    scores: Float64Array  # one per hypothesis or extension, or per label
    states: Int64Array  # two per hypothesis


def allocate_beam(options: BeamOptions, state_width: int) -> Beam:
    """Return an uninitialized beam with the capacity for `options`."""
    max_count = options.beam + options.alternative_beam
    hypotheses = np.empty(max_count * (MAX_ACTIVE_LABELS + 1) + 1, HYPOTHESIS)
    states = np.empty((STATES_PER_HYPOTHESIS * max_count, state_width), np.int64)
    traces = np.empty(INITIAL_TRACE_CAPACITY + max_count, TRACE)
    return Beam(hypotheses, states, traces, np.empty(1, PROGRESS))


def reset_beam(beam: Beam, start_states: Int64Array) -> None:
    """Put `beam` before the first frame, with the model in the first of `start_states`."""
    beam.states[0] = start_states[0]
    beam.progress[0] = (0, 0, 1, 1, 0.0, math.inf, 0.0, True)


def allocate_scratch(
    options: BeamOptions, beam: Beam, label_count: int, spelling_cache: Array
) -> Scratch:
    """Return the scratch space for searching `beam` under `options` with `label_count` labels."""
    max_count = options.beam + options.alternative_beam
    return Scratch(
        spelling_cache,
        np.empty(label_count, np.int64),
        np.empty(max_count, np.int64),
        np.empty(max_count, np.int64),
        np.empty(2 * len(beam.hypotheses), np.int32),
        np.empty(max(len(beam.hypotheses), label_count), np.float64),
        np.empty((2 * max_count, beam.states.shape[1]), np.int64),
    )
