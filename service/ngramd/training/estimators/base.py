"""The interface of an estimator.

h is a context, h' is h without its oldest word, c(hw) a count and c(h) the context's total. V
counts the words, `</s>` and `<unk>`. n[r] is the number of n-grams of one order with count r.
An estimator gives each seen n-gram a discounted probability; `redistribute_mass` assigns the rest.
"""

from abc import ABC, abstractmethod
from collections import Counter
from enum import IntEnum
from typing import ClassVar, NamedTuple, TypeAlias

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.models.ngram.header import Rule, Smoothing
from ngramd.schema.training import SmoothingName

Parameters: TypeAlias = dict[str, float | list[float]]
FALLBACK_DISCOUNT = 0.5  # if a small, repetitive or character corpus gives no valid discount
NO_CONTEXT = -1


class Redistribution(IntEnum):
    """The words that receive the probability mass that a context's seen n-grams do not take."""

    INTERPOLATED = 0  # all words, in proportion to P(w | h')
    BACKOFF = 1  # the unseen words, in proportion to P(w | h')
    FLAT = 2  # the unseen words, uniformly
    UNSMOOTHED = 3  # none: an unseen word has probability 0, and an unseen context is undefined
    STUPID = 4  # none: an unseen word scores 0.4 S(w | h')


SCORING_RULES: dict[Redistribution, Rule] = {
    Redistribution.FLAT: "flat",
    Redistribution.UNSMOOTHED: "mle",
    Redistribution.STUPID: "stupid",
}


class ContextCounts(NamedTuple):
    """A batch of contexts of one order, with the counts of all their n-grams. A count may be 0."""

    order: int
    counts: Int64Array  # c(hw), by n-gram
    context_indices: Int32Array  # by n-gram
    totals: Int64Array  # c(h), by context

    def divide_by_context(self, numerators: Array, denominators: Array) -> Float64Array:
        """Return `numerators[i] / denominators[context_indices[i]]` for each n-gram i."""
        quotients: Float64Array = numerators / denominators.take(self.context_indices)
        return quotients


class HeldoutCounts(NamedTuple):
    """The training counts for each held-out token (row) and each order from 1 (column)."""

    counts: Int64Array  # c(hw)
    totals: Int64Array  # c(h); NO_CONTEXT if the token has too few predecessors


class CorpusStatistics(NamedTuple):
    vocabulary_size: int  # V
    counts_of_counts: list[Counter[int]]  # n[r], by order from 1
    heldout: HeldoutCounts


class Estimator(ABC):
    name: ClassVar[SmoothingName]
    redistribution: ClassVar[Redistribution]
    options: ClassVar[tuple[str, ...]] = ()  # those of k, discount and lambdas that it accepts
    uses_continuation_counts: ClassVar[bool] = False
    needs_rare_ngrams = False  # if so, it cannot use counts that have a cutoff
    needs_heldout = False
    may_split_corpus: ClassVar[bool] = False  # to obtain held-out text if none is given

    def __init__(self, order: int) -> None:
        self.order = order

    def is_continuation_order(self, order: int) -> bool:
        """Return whether `order` is estimated from continuation counts instead of raw counts."""
        return self.uses_continuation_counts and order < self.order

    def fit_parameters(self, statistics: CorpusStatistics) -> Parameters:
        """Fit the parameters to `statistics`, and return those that the model file stores."""
        return {}

    @abstractmethod
    def compute_discounted_probs(self, ngrams: ContextCounts) -> Float64Array:
        """Return the probability of each of `ngrams`, before any mass is redistributed to it."""

    def fit_smoothing(self, statistics: CorpusStatistics) -> Smoothing:
        """Fit the parameters to `statistics`, and return the description for the model header."""
        rule = SCORING_RULES.get(self.redistribution, "backoff")
        return Smoothing(self.name, rule, self.fit_parameters(statistics))


class DiscountingEstimator(Estimator):
    """An estimator whose discounts come from counts of counts, unless `discount` is set."""

    options = ("discount",)

    def __init__(self, order: int, discount: float | None = None) -> None:
        super().__init__(order)
        self.discount = discount
        self.needs_rare_ngrams = discount is None or self.uses_continuation_counts


def compute_discount(numerator: int, denominator: int) -> float:
    """Return `numerator / denominator` if strictly between 0 and 1, else FALLBACK_DISCOUNT."""
    return numerator / denominator if 0 < numerator < denominator else FALLBACK_DISCOUNT
