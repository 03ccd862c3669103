"""Back-pointers from hypotheses to their labels and frames. Common prefixes are shared."""

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.decoding.ctc.hypotheses import add_logs
from ngramd.decoding.probing import define_bucket_search
from ngramd.decoding.search_arrays import (
    EMPTY_BUCKET,
    Record,
    find_cutoff,
    mix_hash,
)
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.hints import prevent_inlining
from ngramd.jit.intrinsics import ZERO

EMPTY_TRACE = 0  # the index of the trace without labels
NEW_TRACE = -1  # the `label_trace` of a hypothesis whose last label is not stored yet
TRACE = np.dtype(
    [
        ("parent", np.int32),  # always a lower index
        ("parent_end", np.int32),  # the frame after the parent's label
        ("label", np.int32),
        ("start", np.int32),  # the first frame of `label`
    ]
)
LABEL, START_FRAME, END_FRAME, COLUMN_COUNT = range(4)  # the columns of an alignment


@inline
def get_best_trace(hypothesis: Record, frame: int) -> tuple[int, int]:
    """Return the best trace of `hypothesis` before `frame`, and the frame after its last label."""
    if hypothesis["label_score"] > hypothesis["blank_score"]:
        return int(hypothesis["label_trace"]), frame
    return int(hypothesis["blank_trace"]), int(hypothesis["blank_start"])


@internal_kernel
def compact_traces(traces: Array, hypotheses: Array, new_indices: Int32Array) -> int:
    """Remove the `traces` unreachable from `hypotheses` in place, and return the remaining count.

    `new_indices` must be zeros, one for each trace.
    """
    prevent_inlining()
    for i in range(len(hypotheses)):
        new_indices[hypotheses[i]["label_trace"]] = new_indices[hypotheses[i]["blank_trace"]] = 1
    for index in range(len(traces) - 1, EMPTY_TRACE, -1):
        new_indices[traces[index]["parent"]] |= new_indices[index]
    new_indices[EMPTY_TRACE], trace_count = EMPTY_TRACE, 1
    for index in range(1, len(traces)):
        if new_indices[index]:
            traces[trace_count] = traces[index]
            traces[trace_count]["parent"] = new_indices[traces[trace_count]["parent"]]
            new_indices[index], trace_count = trace_count, trace_count + 1
    for i in range(len(hypotheses)):
        hypothesis = hypotheses[i]
        hypothesis["label_trace"] = new_indices[hypothesis["label_trace"]]
        hypothesis["blank_trace"] = new_indices[hypothesis["blank_trace"]]
    return trace_count


@inline
def _has_text(text: int, key: tuple[Array, Int64Array, int]) -> bool:
    hypotheses, best_indices, text_hash = key
    return bool(hypotheses[best_indices[text]]["text_hash"] == text_hash)


_find_text = define_bucket_search(_has_text)


@kernel
def read_best_texts(
    hypotheses: Array, traces: Array, frame_count: int, max_text_count: int
) -> tuple[Float64Array, Int64Array, Int64Array]:
    """Return up to `max_text_count` best distinct texts of `hypotheses`, in no particular order.

    The result has their acoustic scores, their ranges of rows, and a row for each label.
    """
    buckets = np.full(2 * len(hypotheses), EMPTY_BUCKET, np.int32)
    best_indices, scores = (
        np.zeros(len(hypotheses), np.int64),
        np.zeros(len(hypotheses), np.float64),
    )
    text_count = ZERO
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        key = hypotheses, best_indices, hypothesis["text_hash"]
        bucket = _find_text(buckets, mix_hash(0, hypothesis["text_hash"]), key)
        text = buckets[bucket]
        if text != EMPTY_BUCKET:
            scores[text] = add_logs(scores[text], hypothesis["acoustic_score"])
            if hypothesis["acoustic_score"] > hypotheses[best_indices[text]]["acoustic_score"]:
                best_indices[text] = index
        else:
            buckets[bucket], best_indices[text_count] = text_count, index
            scores[text_count] = hypothesis["acoustic_score"]
            text_count += 1

    totals = np.zeros(text_count, np.float64)
    for text in range(text_count):
        totals[text] = scores[text] + hypotheses[best_indices[text]]["prior"]
    cutoff, tie_count = find_cutoff(totals, text_count, min(max_text_count, text_count))
    bounds, retained_count = np.zeros(text_count + 1, np.int64), 0
    for text in range(text_count):
        total = scores[text] + hypotheses[best_indices[text]]["prior"]
        if total > cutoff or (total == cutoff and tie_count > 0):
            tie_count -= total == cutoff
            best_indices[retained_count], scores[retained_count] = best_indices[text], scores[text]
            trace, label_count = get_best_trace(hypotheses[best_indices[text]], frame_count)[0], 0
            while trace != EMPTY_TRACE:
                trace, label_count = traces[trace]["parent"], label_count + 1
            bounds[retained_count + 1] = bounds[retained_count] + label_count
            retained_count += 1

    rows = np.empty((bounds[retained_count], COLUMN_COUNT), np.int64)
    for text in range(retained_count):
        trace, end = get_best_trace(hypotheses[best_indices[text]], frame_count)
        for row in range(bounds[text + 1] - 1, bounds[text] - 1, -1):
            record = traces[trace]
            rows[row, LABEL], rows[row, START_FRAME] = record["label"], record["start"]
            rows[row, END_FRAME], trace, end = end, record["parent"], record["parent_end"]
    return scores[:retained_count], bounds[: retained_count + 1], rows
