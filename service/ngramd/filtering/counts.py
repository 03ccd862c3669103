"""The counts of a filter run, which add up over batches and shards."""

import operator

import numpy as np
from msgspec import Struct, field

from ngramd.common.arrays import BoolArray, Float64Array
from ngramd.filtering.record_scores import INVALID
from ngramd.schema.filtering import FilterSummary, HistogramBin

# Six bins per decade, with round edges that can serve as thresholds.
BIN_EDGES = [step * 10.0**power for power in range(9) for step in (1, 1.5, 2, 3, 5, 7)] + [1e9]
_INNER_EDGES = np.array(BIN_EDGES[1:])


class FilterCounts(Struct):
    """The counts from which a FilterSummary is built. A checkpoint stores them as JSON."""

    record_count: int = 0
    kept_count: int = 0
    invalid_count: int = 0
    skipped_shard_count: int = 0
    max_kept_perplexity: float = 0.0  # of the finite ones
    first_error: str = ""
    records_by_bin: list[int] = field(default_factory=lambda: [0] * len(BIN_EDGES))
    kept_by_bin: list[int] = field(default_factory=lambda: [0] * len(BIN_EDGES))

    @classmethod
    def from_batch(cls, perplexities: Float64Array, is_kept: BoolArray) -> "FilterCounts":
        """Return the counts of the records with `perplexities`; `is_kept` masks the kept ones."""
        kept_perplexities = perplexities[is_kept]
        return cls(
            record_count=len(perplexities),
            kept_count=len(kept_perplexities),
            invalid_count=int(np.count_nonzero(perplexities == INVALID)),
            max_kept_perplexity=float(
                kept_perplexities.max(initial=0, where=np.isfinite(kept_perplexities))
            ),
            records_by_bin=_count_by_bin(perplexities),
            kept_by_bin=_count_by_bin(kept_perplexities),
        )

    def __add__(self, other: "FilterCounts") -> "FilterCounts":
        return FilterCounts(
            self.record_count + other.record_count,
            self.kept_count + other.kept_count,
            self.invalid_count + other.invalid_count,
            self.skipped_shard_count + other.skipped_shard_count,
            max(self.max_kept_perplexity, other.max_kept_perplexity),
            self.first_error or other.first_error,
            list(map(operator.add, self.records_by_bin, other.records_by_bin)),
            list(map(operator.add, self.kept_by_bin, other.kept_by_bin)),
        )

    def build_summary(self, shard_count: int) -> FilterSummary:
        """Return the summary of `shard_count` shards, trimming empty outer histogram bins."""
        upper_edges: list[float | None] = [*BIN_EDGES[1:], None]
        bins = list(
            map(HistogramBin, BIN_EDGES, upper_edges, self.records_by_bin, self.kept_by_bin)
        )
        used_indices = np.flatnonzero(self.records_by_bin)
        return FilterSummary(
            records=self.record_count,
            kept=self.kept_count,
            rejected=self.record_count - self.kept_count,
            invalid=self.invalid_count,
            undefined=self.record_count - self.invalid_count - sum(self.records_by_bin),
            max_kept_perplexity=self.max_kept_perplexity or None,
            shards=shard_count,
            skipped_shards=self.skipped_shard_count,
            histogram=bins[used_indices[0] : used_indices[-1] + 1] if len(used_indices) else [],
        )


def _count_by_bin(perplexities: Float64Array) -> list[int]:
    """Return the histogram of `perplexities`, without NaN, INVALID and NO_RECORD."""
    indices = np.searchsorted(_INNER_EDGES, perplexities[perplexities >= 0], side="right")
    counts: list[int] = np.bincount(indices, minlength=len(BIN_EDGES)).tolist()
    return counts
