"""Codebooks: the few values that represent all probabilities, or all backoffs, of one order."""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Float64Array, Int64Array
from ngramd.jit import kernel
from ngramd.models.ngram.geometry import UNQUANTIZED_BITS

GRID = np.float32(1 << 15)  # cells per log10, for histograms of too many distinct values
CELLS_PER_LOG10 = 16  # for measuring density; finer cells would follow noise
NEGATIVE_ZERO = -np.finfo(np.float64).tiny  # above every negative float32, and below 0
TAIL_DENSITY = 0.2  # the minimum, relative to the peak: it bounds the error of rare values


class Histogram(NamedTuple):
    values: Float32Array  # sorted and distinct, NaN last
    counts: Int64Array
    is_exact: bool  # or else rounded to GRID

    @classmethod
    def from_values(cls, values: Float32Array, code_count: int) -> "Histogram":
        return cls(*np.unique(values, return_counts=True), is_exact=True)._limit_size(code_count)

    @classmethod
    def from_parts(cls, parts: list["Histogram"], code_count: int) -> "Histogram":
        """Return the sum of `parts`, which does not depend on how the values were split."""
        values = np.concatenate([np.empty(0, np.float32), *(part.values for part in parts)])
        counts = np.concatenate([np.empty(0, np.int64), *(part.counts for part in parts)])
        is_exact = all(part.is_exact for part in parts)
        return cls(
            *_sum_duplicates(values if is_exact else _round_to_grid(values), counts), is_exact
        )._limit_size(code_count)

    def _limit_size(self, code_count: int) -> "Histogram":
        if self.is_exact and len(self.values) > code_count:
            return Histogram(
                *_sum_duplicates(_round_to_grid(self.values), self.counts), is_exact=False
            )
        return self


def _round_to_grid(values: Float32Array) -> Float32Array:
    """Return `values` rounded to multiples of 1 / GRID; negative values remain negative."""
    rounded: Float32Array = np.rint(values * GRID) / GRID
    return np.minimum(rounded, -1 / GRID, out=rounded, where=values < 0)


def _sum_duplicates(values: Float32Array, counts: Int64Array) -> tuple[Float32Array, Int64Array]:
    """Return the distinct `values`, sorted with NaN last, and the sum of `counts` for each."""
    order = np.argsort(values, kind="stable")  # a merge sort, since `values` has sorted runs
    values = values.take(order)
    is_first = np.ones(len(values), bool)
    is_first[1:] = (values[1:] != values[:-1]) & ~np.isnan(values[:-1])
    starts = np.flatnonzero(is_first)
    return values.take(starts) + np.float32(0), np.add.reduceat(counts.take(order), starts)


class Codebook(NamedTuple):
    """The quantization levels of one order's probabilities or backoffs.

    Code `first_code + i` represents `centres[i]`. At 32 bits a code is its float's bits.
    """

    bits: int
    first_code: int
    centres: Float32Array  # sorted, NaN last

    @classmethod
    def from_histogram(cls, histogram: Histogram, bits: int, first_code: int) -> "Codebook":
        """Return the codebook of `bits` for `histogram`, which is exact if it has few values.

        Zero, -inf and NaN are always exact.
        """
        values, code_count = histogram.values, (1 << bits) - first_code
        if len(values) <= code_count:
            return cls(bits, first_code, values)
        is_special = ~np.isfinite(values) | (values == 0)
        ordinary = values[~is_special].astype(np.float64)
        centres = _compute_centres(
            ordinary, histogram.counts[~is_special], code_count - int(is_special.sum())
        )
        return cls(
            bits, first_code, np.unique(np.append(centres.astype(np.float32), values[is_special]))
        )

    def encode_values(self, values: Float32Array) -> Array:
        """Return the code of the nearest centre to each of `values`."""
        if self.bits == UNQUANTIZED_BITS:
            # A context's backoff of 0 is written as -0, because code 0 marks a leaf.
            values = np.where(values == 0, np.float32(-0.0), values) if self.first_code else values
            return values.view(np.uint32)
        centres = self.centres[~np.isnan(self.centres)].astype(np.float64)
        bounds = np.full(1 << self.bits, np.inf)
        bounds[: max(len(centres) - 1, 0)] = (centres[:-1] + centres[1:]) / 2
        if not self.first_code and (negative_count := np.count_nonzero(centres < 0)):
            # A probability below 1 is never stored as 1, which would exclude every other word.
            bounds[negative_count - 1] = max(bounds[negative_count - 1], NEGATIVE_ZERO)
        return _search_bounds(bounds, values, self.first_code, self.first_code + len(centres))

    def round_values(self, values: Float32Array) -> Float32Array:
        """Return `values` as they will be read back after quantization."""
        if self.bits == UNQUANTIZED_BITS:
            return values
        return self.get_code_values()[self.encode_values(values)]

    def get_code_values(self) -> Float32Array:
        """Return the value of each code that is in use."""
        values = np.zeros(
            0 if self.bits == UNQUANTIZED_BITS else self.first_code + len(self.centres), np.float32
        )
        values[self.first_code :] = self.centres
        return values


def _compute_centres(values: Float64Array, counts: Int64Array, code_count: int) -> Float64Array:
    """Return the centres of at most `code_count` bins of the sorted log10 `values`.

    A centre is the log10 of its bin's mean probability, weighted by `counts`. Bins are spaced by
    the cube root of the density, which minimizes the squared error (Panter and Dite).
    """
    _, cell = np.unique(np.floor(values * CELLS_PER_LOG10), return_inverse=True)
    density = np.cbrt(np.bincount(cell, counts))[cell]
    gaps = np.diff(values, prepend=values[0]) * np.maximum(density / density.max(), TAIL_DENSITY)

    def assign_bins(step: float) -> Int64Array:
        # An empty interval of any width costs one code.
        return np.cumsum(np.minimum(gaps / step, 1)).astype(np.int64)

    low, high = 1e-9, gaps.sum() + 1
    for _ in range(24):
        step = np.sqrt(low * high)
        low, high = (low, step) if assign_bins(step)[-1] < code_count else (step, high)
    # Averaging probabilities, not their logs, keeps each bin's mass. Its maximum is factored out.
    _, bins = np.unique(assign_bins(high), return_inverse=True)
    largest = values[np.cumsum(np.bincount(bins)) - 1]
    mean_probs = np.bincount(bins, counts * 10 ** (values - largest[bins])) / np.bincount(
        bins, counts
    )
    centres: Float64Array = largest + np.log10(mean_probs)
    return centres


@kernel
def _search_bounds(
    bounds: Float64Array, values: Float32Array, first_code: int, nan_code: int
) -> Array:
    """Return `first_code + searchsorted(bounds, values)`, and `nan_code` for NaN.

    It takes each bisection step for many values at once, without branches.
    """
    codes = np.zeros(len(values), np.uint32)
    for start in range(0, len(values), 1024):
        chunk, chunk_codes = values[start : start + 1024], codes[start : start + 1024]
        step = np.uint32(len(bounds) >> 1)
        while step:
            for i in range(len(chunk)):
                chunk_codes[i] += step * (chunk[i] > bounds[np.uint32(chunk_codes[i] + step - 1)])
            step = np.uint32(step >> 1)
        for i in range(len(chunk)):
            chunk_codes[i] = nan_code if np.isnan(chunk[i]) else chunk_codes[i] + first_code
    return codes


class ErrorStatistics:
    """The absolute errors of all the values quantized so far, in log10."""

    def __init__(self) -> None:
        self.count, self.total, self.maximum = 0, 0.0, 0.0

    def add_errors(self, histogram: Histogram, codebook: Codebook) -> None:
        is_finite = np.isfinite(histogram.values)
        values, counts = histogram.values[is_finite], histogram.counts[is_finite]
        if len(values):
            errors = np.abs(codebook.round_values(values) - values).astype(np.float64)
            errors = errors if histogram.is_exact else np.maximum(errors, 0.25 / GRID)
            self.count += int(counts.sum())
            self.total += float((errors * counts).sum())
            self.maximum = max(self.maximum, float(errors.max()))

    def compute_mean(self) -> float:
        return self.total / max(self.count, 1)
