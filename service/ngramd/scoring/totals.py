"""Each text's total log probability, from token scores or in one call from UTF-8."""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.jit import inline, kernel
from ngramd.jit.borrowing import borrowing_kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.jit.pointers import Pointer, get_pointer
from ngramd.models.ngram.scoring import score_sequences
from ngramd.models.ngram.table import NgramTables
from ngramd.tokenization.boundaries import COLUMN_COUNT
from ngramd.tokenization.encoding_kernel import COMPLETE, encode_utf8
from ngramd.tokenization.state import EncoderOutput, EncoderTables, TextEdges
from ngramd.vocabulary.vocabulary import UNK


class ScoringTables(NamedTuple):
    """The arguments of `score_utf8` that do not depend on the texts."""

    encoder: EncoderTables
    edges: TextEdges
    model: NgramTables
    start_states: Int64Array  # one row


@inline
def _sum_finite(values: Pointer, start: int, stop: int) -> float:
    """Return the sum of `values[start:stop]`, or its first partial sum that is not finite."""
    total = 0.0
    for i in range(start, stop):
        total += values[i]
        if not math.isfinite(total):
            break
    return total


@kernel
def sum_segments(log_probs: Float64Array, offsets: Int64Array) -> Float64Array:
    """Return the sum of `log_probs[offsets[i]:offsets[i + 1]]` for each i.

    A sum stops at its first -inf or NaN, which is then its result.
    """
    totals = np.empty(len(offsets) - 1, np.float64)
    for text in range(len(totals)):
        totals[text] = _sum_finite(get_pointer(log_probs), offsets[text], offsets[text + 1])
    return totals


@inline
def _sum_texts(
    log_probs: Float64Array,
    ids: Int32Array,
    offsets: Int64Array,
    totals: Float64Array,
    known_totals: Float64Array,
) -> float:
    """Fill `totals` and `known_totals`, as far as they have items; return the sum of all totals.

    The `log_probs` of unknown `ids` are set to 0 for `known_totals`.
    """
    values, grand_total = get_pointer(log_probs), 0.0
    for text in range(len(offsets) - 1):
        start, stop = offsets[text], offsets[text + 1]
        total = _sum_finite(values, start, stop)
        grand_total += total
        if text < len(totals):
            totals[text] = total
        if text < len(known_totals):
            for i in range(start, stop):
                values[i] = 0.0 if get_pointer(ids)[i] == UNK else values[i]
            known_totals[text] = _sum_finite(values, start, stop)
    return grand_total


@borrowing_kernel
def score_utf8(
    tables: ScoringTables,
    padded_utf8: bytes,
    text_count: int,
    max_token_count: int,
    totals: Float64Array,
    text_counts: Int64Array,
    known_totals: Float64Array,
) -> tuple[int, float]:
    """Encode, score and sum the `text_count` texts of `padded_utf8`; see `BoundScorer.score`.

    Returns the status of `encode_utf8`, and the sum of the totals if that is COMPLETE. It is
    OUTPUT_FULL for more than `max_token_count` ids. Calling the three kernels from Python would
    take longer than scoring a sentence.
    """
    capacity = max(min(len(padded_utf8) + text_count, max_token_count), ZERO)
    ids, offsets = np.empty(capacity, np.int32), np.empty(text_count + 1, np.int64)
    if len(text_counts) != text_count:
        text_counts = np.empty((text_count, COLUMN_COUNT), np.int64)
    no_spans = text_counts[:0]
    output = EncoderOutput(ids, offsets, text_counts, no_spans, no_spans)
    status = encode_utf8(tables.encoder, padded_utf8, tables.edges, output)[0]
    if status != COMPLETE:
        return status, 0.0
    ids = ids[: offsets[text_count]]
    log_probs = score_sequences(tables.model, tables.start_states, ids, offsets)[0]
    return status, _sum_texts(log_probs, ids, offsets, totals, known_totals)
