"""Each text's total log probability, from token scores or in one call from UTF-8."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.borrowing import borrowing_kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.jit.pointers import Pointer, get_pointer
from ngramd.models.ngram.reuse import Workspace, compute_scratch_size
from ngramd.models.ngram.scoring import score_unshared_tokens
from ngramd.models.ngram.table import NgramTables
from ngramd.tokenization.boundaries import COLUMN_COUNT
from ngramd.tokenization.encoding_kernel import COMPLETE, encode_utf8
from ngramd.tokenization.state import EncoderOutput, EncoderTables, TextEdges
from ngramd.vocabulary.vocabulary import UNK


class ScoringTables(NamedTuple):
    """The arguments of `score_utf8` that depend neither on the texts nor on their context."""

    encoder: EncoderTables
    edges: TextEdges
    model: NgramTables


BoundTables: TypeAlias = Any  # a struct of ScoringTables, from `bind_kernel`


@inline
def _add_finite(total: float, values: Pointer, start: int, stop: int) -> float:
    """Return `total` plus `values[start:stop]`, or the first partial sum that is not finite."""
    while start < stop and math.isfinite(total):
        total += values[start]
        start += 1
    return total


@kernel
def sum_segments(log_probs: Float64Array, offsets: Int64Array) -> Float64Array:
    """Return the sum of `log_probs[offsets[i]:offsets[i + 1]]` for each i.

    A sum stops at its first -inf or NaN, which is then its result.
    """
    totals = np.empty(len(offsets) - 1, np.float64)
    for text in range(len(totals)):
        totals[text] = _add_finite(0.0, get_pointer(log_probs), offsets[text], offsets[text + 1])
    return totals


@internal_kernel
def _sum_texts(workspace: Workspace, text_count: int, totals: Float64Array) -> float:
    """Fill `totals` as far as it has items; return the sum of `text_count` texts' totals."""
    log_probs, grand_total = workspace.segments.log_probs, 0.0
    for text in range(text_count):
        plan = workspace.plans[text]
        start, stop = (
            workspace.plans[plan.reference].unshared_start,
            workspace.plans[plan.reference].unshared_stop,
        )
        total = _add_finite(0.0, log_probs, start, start + plan.prefix_size)
        total = _add_finite(total, log_probs, plan.unshared_start, plan.unshared_stop)
        total = _add_finite(total, log_probs, stop - plan.suffix_size, stop)
        grand_total += total
        if text < len(totals):
            totals[text] = total
    return grand_total


@inline
def _encode_texts(tables: BoundTables, padded_utf8: bytes, output: EncoderOutput) -> int:
    """Return the status of `encode_utf8`.

    A kernel that can allocate would count a reference to each array that it reads from `tables`.
    """
    return encode_utf8(tables.encoder, padded_utf8, tables.edges, output)[0]


@internal_kernel
def _score_ids(
    tables: BoundTables,
    start_states: Int64Array,
    ids: Int32Array,
    offsets: Int64Array,
    scratch: Int64Array,
    totals: Float64Array,
    known_totals: Float64Array,
) -> float:
    """Fill `totals` and `known_totals` for the texts of `ids`, and return the sum of all totals."""
    workspace = score_unshared_tokens(tables.model, start_states, ids, offsets, scratch)
    text_count = len(offsets) - 1
    grand_total = _sum_texts(workspace, text_count, totals)
    if len(known_totals) and text_count:
        segments = workspace.segments
        for i in range(workspace.plans[text_count - 1].unshared_stop):
            segments.log_probs[i] = 0.0 if segments.ids[i] == UNK else segments.log_probs[i]
        _sum_texts(workspace, text_count, known_totals)
    return grand_total


@borrowing_kernel
def score_utf8(
    tables: BoundTables,
    start_states: Int64Array,
    padded_utf8: bytes,
    text_count: int,
    max_token_count: int,
    totals: Float64Array,
    text_counts: Int64Array,
    known_totals: Float64Array,
) -> tuple[int, float]:
    """Encode, score and sum the `text_count` texts of `padded_utf8`; see `BoundScorer.score`.

    `start_states` has one row. Returns the status of `encode_utf8`, and the sum of the totals if
    that is COMPLETE. It is OUTPUT_FULL for more than `max_token_count` ids. Calling the three
    kernels from Python would take longer than scoring a sentence.
    """
    capacity = max(min(len(padded_utf8) + text_count, max_token_count), ZERO)
    ids, offsets = np.empty(capacity, np.int32), np.empty(text_count + 1, np.int64)
    if len(text_counts) != text_count:
        text_counts = np.empty((text_count, COLUMN_COUNT), np.int64)
    no_spans = text_counts[:0]
    output = EncoderOutput(ids, offsets, text_counts, no_spans, no_spans)
    status = _encode_texts(tables, padded_utf8, output)
    if status != COMPLETE:
        return status, 0.0
    ids = ids[: offsets[text_count]]
    scratch = np.empty(compute_scratch_size(start_states, ids, offsets), np.int64)
    return status, _score_ids(tables, start_states, ids, offsets, scratch, totals, known_totals)
