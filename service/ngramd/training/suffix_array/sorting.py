"""Sorting a corpus into the arrays that `models.suffix_array.index` describes."""

from typing import NamedTuple

import numpy as np
from pydivsufsort import divsufsort, kasai

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.jit import kernel
from ngramd.models.suffix_array.index import FAN_OUT
from ngramd.vocabulary.vocabulary import BOS, EOS


class SortedCorpus(NamedTuple):
    first_rows: Int64Array
    previous: Array
    following: Int32Array
    lcp: Array  # followed by its levels of range minima
    last_end: int


def sort_corpus(ids: Int32Array, vocabulary_size: int) -> SortedCorpus:
    """Return the index arrays of the suffix array of `ids`, reversed and without `</s>`."""
    reversed_ids = ids[::-1][ids[::-1] != EOS]
    suffix_array = divsufsort(reversed_ids)
    lcp = _compute_lcp_array(reversed_ids, suffix_array)
    following = reversed_ids[suffix_array - 1]  # the last token's wraps around to the first `<s>`
    following[following == BOS] = EOS
    first_rows = np.append(0, np.bincount(following, minlength=vocabulary_size).cumsum())
    previous = np.empty_like(suffix_array)
    _sort_by_successor(following, first_rows.copy(), previous)
    ends = previous[first_rows[EOS] : first_rows[EOS + 1]]
    last_end = first_rows[EOS] + ends.searchsorted(suffix_array.argmin())
    return SortedCorpus(first_rows, previous, following, lcp, int(last_end))


def _compute_lcp_array(reversed_ids: Int32Array, suffix_array: Array) -> Array:
    """Return the LCP array of `suffix_array` within sentences, followed by its range minima."""
    starts = np.flatnonzero(reversed_ids == BOS).astype(suffix_array.dtype) + 1
    depths = np.repeat(starts, np.diff(starts, prepend=0))  # tokens back to `<s>`, inclusive
    depths -= np.arange(len(depths), dtype=suffix_array.dtype)
    next_lcp = np.minimum(kasai(reversed_ids, suffix_array), depths[suffix_array])
    next_lcp[-1] = 0
    rmq_levels = [np.insert(next_lcp, 0, 0)]
    while len(rmq_levels[-1]) > 1:
        rmq_levels.append(
            np.minimum.reduceat(rmq_levels[-1], np.arange(0, len(rmq_levels[-1]), FAN_OUT))
        )
    return np.concatenate(rmq_levels)


@kernel
def _sort_by_successor(following: Int32Array, next_rows: Int64Array, previous: Array) -> None:
    """Write the stable argsort of `following` to `previous`, by a counting sort.

    `next_rows` holds the first output index of each word, and is modified.
    """
    for row in range(len(following)):
        previous[next_rows[following[row]]] = row
        next_rows[following[row]] += 1
