"""Back-pointers from hypotheses to their labels and frames. Common prefixes are shared."""

import numpy as np

from ngramd.common.arrays import Array
from ngramd.decoding.ctc.beam import EMPTY_TRACE, Beam
from ngramd.decoding.search_arrays import Record
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.hints import prevent_inlining

# An alignment is an array of these, without the blanks.
ALIGNED_LABEL = np.dtype(
    [
        ("label", np.int32),
        ("start", np.int32),
        ("end", np.int32),  # the frame after the label
        ("log_prob", np.float32),  # acoustic, of the frames from `start` up to the next label
    ]
)


@inline
def get_best_trace(hypothesis: Record, frame_count: int) -> tuple[int, int]:
    """Return the best trace of `hypothesis`, and the frame after its last label."""
    if hypothesis["label_score"] > hypothesis["blank_score"]:
        return int(hypothesis["label_trace"]), frame_count
    return int(hypothesis["blank_trace"]), int(hypothesis["blank_start"])


@inline
def count_labels(beam: Beam, hypothesis: Record) -> int:
    """Return the length of the best alignment of `hypothesis`."""
    trace = get_best_trace(hypothesis, beam.progress[0]["frame_count"])[0]
    label_count = 0
    while trace != EMPTY_TRACE:
        trace = beam.traces[trace]["parent"]
        label_count += 1
    return label_count


@internal_kernel
def write_alignment(beam: Beam, hypothesis: Record, alignment: Array) -> None:
    """Write the best alignment of `hypothesis` to `alignment`, of the length `count_labels`."""
    prevent_inlining()
    progress = beam.progress[0]
    index, end = get_best_trace(hypothesis, progress["frame_count"])
    end_score = hypothesis["acoustic_score"] - progress["silence_score"]
    for row in range(len(alignment) - 1, -1, -1):
        trace = beam.traces[index]
        alignment[row]["label"] = trace["label"]
        alignment[row]["start"] = trace["start"]
        alignment[row]["end"] = end
        alignment[row]["log_prob"] = end_score - trace["start_score"]
        index = trace["parent"]
        end = trace["parent_end"]
        end_score = trace["start_score"]


@kernel
def compact_traces(beam: Beam) -> None:
    """Remove the traces of `beam` that no hypothesis reaches."""
    progress = beam.progress[0]
    traces = beam.traces[: progress["trace_count"]]
    hypotheses = beam.hypotheses[: progress["hypothesis_count"]]
    new_indices = np.zeros(len(traces), np.int32)
    for i in range(len(hypotheses)):
        new_indices[hypotheses[i]["label_trace"]] = new_indices[hypotheses[i]["blank_trace"]] = 1
    for index in range(len(traces) - 1, EMPTY_TRACE, -1):
        new_indices[traces[index]["parent"]] |= new_indices[index]
    new_indices[EMPTY_TRACE] = EMPTY_TRACE
    trace_count = 1
    for index in range(1, len(traces)):
        if new_indices[index]:
            traces[trace_count] = traces[index]
            traces[trace_count]["parent"] = new_indices[traces[trace_count]["parent"]]
            new_indices[index] = trace_count
            trace_count += 1
    for i in range(len(hypotheses)):
        hypothesis = hypotheses[i]
        hypothesis["label_trace"] = new_indices[hypothesis["label_trace"]]
        hypothesis["blank_trace"] = new_indices[hypothesis["blank_trace"]]
    progress["trace_count"] = trace_count
