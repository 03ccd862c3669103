"""Parsing the entry lines of an ARPA section: a log probability, words and an optional backoff."""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float32Array, Int32Array, Int64Array, UInt8Array
from ngramd.formats.fields import read_number
from ngramd.jit import kernel
from ngramd.jit.intrinsics import shift_right
from ngramd.jit.pointers import cast_pointer, get_pointer, load64
from ngramd.vocabulary.scanner import split_text

NO_ERROR, WRONG_FIELD_COUNT, INVALID_NUMBER, POSITIVE_LOG_PROB = range(4)
ROUNDING_TOLERANCE = 1e-3  # some toolkits write log probabilities this far above 0


class Entries(NamedTuple):
    """The parsed entries of a chunk of ARPA lines, up to the first invalid line."""

    word_spans: Int64Array  # [spans, 2]; a word that repeats the line above has no new span
    span_indices: Int32Array  # [entries, order]
    log_probs: Float32Array
    backoffs: Float32Array
    error_code: int  # of the line after the last entry
    error_offset: int  # a byte of that line; for a number, its first


@kernel
def parse_entries(text: UInt8Array, order: int) -> Entries:
    """Return the entries of `order` words each in the padded `text`, up to an invalid line.

    In a sorted file, about half of the words repeat the previous line's, and need no lookup.
    """
    spans, lines = split_text(text)
    span_indices = np.empty((len(lines), order), np.int32)
    log_probs, backoffs = np.empty(len(lines), np.float32), np.zeros(len(lines), np.float32)
    # By column, the previous word's bytes, or 0 if it has more than 8, and its span's index.
    previous_words, previous_indices = np.zeros(order, np.int64), np.zeros(order, np.int32)
    base = get_pointer(text)
    # The spans of the new words are compacted in place.
    bounds = get_pointer(spans)
    count = span_count = stop = error_code = error_offset = 0
    for line in range(len(lines)):
        first, stop = stop, lines[line, 0]
        if first == stop:
            continue
        error_offset = bounds[2 * first]
        if not order + 1 <= stop - first <= order + 2:
            error_code = WRONG_FIELD_COUNT
            break
        log_prob = read_number(base + error_offset, base + bounds[2 * first + 1])
        if not log_prob <= ROUNDING_TOLERANCE:
            error_code = INVALID_NUMBER if math.isnan(log_prob) else POSITIVE_LOG_PROB
            break
        log_probs[np.uint64(count)] = min(log_prob, 0.0)
        if stop - first == order + 2:
            backoff = read_number(base + bounds[2 * stop - 2], base + bounds[2 * stop - 1])
            if math.isnan(backoff):
                error_code, error_offset = INVALID_NUMBER, bounds[2 * stop - 2]
                break
            backoffs[np.uint64(count)] = backoff
        for column in range(order):
            start, end = bounds[2 * (first + column) + 2], bounds[2 * (first + column) + 3]
            word = load64(base + start) & shift_right(-1, 64 - 8 * min(end - start, 8))
            word *= end - start <= 8
            is_new = (word != previous_words[column]) | (word == 0)
            bounds[2 * span_count], bounds[2 * span_count + 1] = start, end
            previous_indices[column] += (span_count - previous_indices[column]) * is_new
            span_indices[np.uint64(count), column] = previous_indices[column]
            previous_words[column], span_count = word, span_count + is_new
        count += 1
    return Entries(
        spans[:span_count],
        span_indices[:count],
        log_probs[:count],
        backoffs[:count],
        error_code,
        error_offset,
    )


@kernel
def gather_ids(ids: Int32Array, indices: Int32Array) -> Int32Array:
    """Return `ids[indices]` for the matrix `indices`, which NumPy would first widen to 64 bits."""
    output = np.empty(indices.shape, np.int32)
    source, target = (cast_pointer(indices, np.uint32), get_pointer(output))
    for index in range(indices.size):
        target[index] = ids[source[index]]
    return output
