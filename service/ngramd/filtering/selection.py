"""The criteria that decide which records are kept."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import BoolArray, Float64Array
from ngramd.filtering.record_scores import (
    INVALID,
    NO_RECORD,
    OOV_RATE,
    PERPLEXITY,
    read_perplexities,
)
from ngramd.schema.filtering import FilterOptions

RADIX_BITS = 16


class Cutoff(NamedTuple):
    """The perplexity threshold that implements `keep_fraction` for one file.

    Records below `perplexity` are kept, as are the earliest records equal to it.
    """

    perplexity: float
    tie_end: int  # a record with exactly `perplexity` passes if its index is less than this


def select_records(
    scores: Float64Array, first_index: int, options: FilterOptions, cutoff: Cutoff | None
) -> BoolArray:
    """Return the mask of the rows of `scores` that satisfy `options` and `cutoff`.

    `first_index` is the index of the first row's record in its file.
    """
    scores = np.where(scores == NO_RECORD, np.nan, scores)  # like a record without words
    perplexities = scores[:, PERPLEXITY]
    is_kept: BoolArray = perplexities != INVALID
    if options.min_perplexity is not None:
        is_kept &= perplexities >= options.min_perplexity
    if options.max_perplexity is not None:
        is_kept &= perplexities <= options.max_perplexity
    if options.max_oov_rate is not None:
        is_kept &= scores[:, OOV_RATE] <= options.max_oov_rate
    if cutoff is not None:
        passes = perplexities < cutoff.perplexity
        tie_end = max(cutoff.tie_end - first_index, 0)
        passes[:tie_end] |= perplexities[:tie_end] == cutoff.perplexity
        is_kept &= passes
    return is_kept


def find_cutoffs(score_paths: Sequence[Path], fraction: float) -> list[Cutoff]:
    """Return a cutoff for each of `score_paths`, so that `fraction` of all valid records pass.

    The count is rounded to the nearest integer. A record without a perplexity never passes.
    """
    valid_count = defined_count = 0
    for path in score_paths:
        for perplexities in read_perplexities(path):
            valid_count += int(np.count_nonzero(~(perplexities < 0)))  # NaN is valid
            defined_count += int(np.count_nonzero(perplexities >= 0))
    keep_count = min(math.floor(fraction * valid_count + 0.5), defined_count)
    if not keep_count:
        return [Cutoff(0.0, 0)] * len(score_paths)
    perplexity, tie_count = _select_by_rank(score_paths, keep_count)
    cutoffs = []
    for path in score_paths:
        tie_end, tie_count = _find_tie_end(path, perplexity, tie_count)
        cutoffs.append(Cutoff(perplexity, tie_end))
    return cutoffs


def _select_by_rank(score_paths: Sequence[Path], rank: int) -> tuple[float, int]:
    """Return the `rank`-th lowest perplexity in `score_paths`, and its 1-based rank among ties.

    This is a radix selection, so memory does not depend on the number of records. The bits of
    non-negative floats have their numeric order, and those of NaN and the markers come after them.
    """
    prefix, digit_count = 0, 1 << RADIX_BITS
    for shift in range(64 - RADIX_BITS, -1, -RADIX_BITS):
        counts = np.zeros(digit_count, np.int64)
        for path in score_paths:
            for perplexities in read_perplexities(path):
                keys = perplexities.view(np.uint64) >> shift
                digits = keys[keys >> RADIX_BITS == prefix] % digit_count
                counts += np.bincount(digits.astype(np.int64), minlength=digit_count)
        digit = int(np.searchsorted(np.cumsum(counts), rank))
        prefix, rank = prefix << RADIX_BITS | digit, rank - int(counts[:digit].sum())
    return float(np.uint64(prefix).view(np.float64)), rank


def _find_tie_end(path: Path, perplexity: float, tie_count: int) -> tuple[int, int]:
    """Return the index after the first `tie_count` records of `path` that have `perplexity`.

    Also return the number of ties that are left for the following files.
    """
    if not tie_count:
        return 0, 0
    offset = 0
    for perplexities in read_perplexities(path):
        ties = np.flatnonzero(perplexities == perplexity)
        if len(ties) >= tie_count:
            return offset + int(ties[tie_count - 1]) + 1, 0
        offset, tie_count = offset + len(perplexities), tie_count - len(ties)
    return sys.maxsize, tie_count
