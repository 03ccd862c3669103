"""Each text's total log probability, from token scores or in one call from UTF-8."""

import math

import numpy as np
from numba import carray

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.jit import kernel
from ngramd.jit.intrinsics import allocate_on_stack
from ngramd.models.ngram.scoring import score_sequences
from ngramd.tokenization.boundaries import COLUMN_COUNT
from ngramd.tokenization.encoding_kernel import COMPLETE, encode_utf8
from ngramd.vocabulary.vocabulary import EOS

NOT_SCORED = math.inf


@kernel
def sum_segments(log_probs: Float64Array, offsets: Int64Array) -> Float64Array:
    """Return the sum of `log_probs[offsets[i]:offsets[i + 1]]` for each i.

    A sum stops at its first -inf or NaN, which is then its result.
    """
    totals = np.zeros(len(offsets) - 1, np.float64)
    for text in range(len(totals)):
        total = 0.0
        for i in range(offsets[text], offsets[text + 1]):
            total += log_probs[i]
            if not math.isfinite(total):
                break
        totals[text] = total
    return totals


@kernel
def score_utf8(
    tables: Int64Array,
    settings: Int64Array,
    states: Int64Array,
    junction: int,
    has_eos: bool,
    max_token_count: int,
    utf8: bytes,
    text_count: int,
    totals: Float64Array,
    text_counts: Int64Array,
) -> float:
    """Encode, score and sum the `text_count` >= 1 texts in `utf8`, and return the first total.

    Fills `totals` and `text_counts`, unless they are empty. Returns NOT_SCORED if the texts need
    `Encoder.encode_texts`, or exceed `max_token_count`. Calling the three kernels from Python would
    take longer than scoring a sentence, mostly to convert their arrays.
    """
    junctions, suffix_numbers = (
        carray(allocate_on_stack(1, np.uint8), 1),
        carray(allocate_on_stack(1, np.uint8), 1),
    )
    suffix_ids, suffix_offsets = (
        carray(allocate_on_stack(1, np.int32), 1),
        carray(allocate_on_stack(2, np.int64), 2),
    )
    junctions[0], suffix_numbers[0] = junction, has_eos
    suffix_ids[0], suffix_offsets[0], suffix_offsets[1] = EOS, 0, 1
    ids, offsets, counts, _, _, _, status = encode_utf8(
        settings, utf8, text_count, junctions, suffix_numbers, suffix_ids, suffix_offsets
    )
    if status != COMPLETE or len(ids) > max_token_count:
        return NOT_SCORED
    sums = sum_segments(score_sequences(tables, states, ids, offsets)[0], offsets)
    for text in range(len(totals)):
        totals[text] = sums[text]
    for text in range(len(text_counts)):
        for column in range(COLUMN_COUNT):
            text_counts[text, column] = counts[text, column]
    first_total: float = sums[0]
    return first_total
