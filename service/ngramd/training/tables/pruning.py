"""Pruning a model to a size by relative entropy (Stolcke, 1998).

With p = P(w | h), q = P(w | h'), L the mass that h leaves to unseen words and U their mass after
h', h's backoff is b = L / U. Dropping hw alone makes it b' = (L + p) / (U + q), and costs

    P(h) (p log(p / (b' q)) + L log(b / b'))

The flat rules are the case q = 1, in which U counts the unseen words. An n-gram ranks at least as
high as any that needs it as a prefix or suffix. Retained n-grams keep their probabilities, and each
context keeps its sum. Every array here is indexed by dense index.
"""

import bisect
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ngramd.common.arrays import (
    Array,
    BoolArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    compute_exp10,
)
from ngramd.common.parallel import Workers
from ngramd.execution.spill import SpillStore
from ngramd.formats.ngram_stream import Ngrams, NgramStream
from ngramd.models.ngram.header import STUPID_WEIGHT
from ngramd.models.ngram.model import NgramModel
from ngramd.training.tables.export import (
    Entries,
    count_slots,
    decode_entries,
    find_entries,
    read_entries,
    read_unigrams,
    split_slot_ranges,
)
from ngramd.training.tables.packer import estimate_table_bytes
from ngramd.vocabulary.vocabulary import BOS, EOS

ResultT = TypeVar("ResultT")
RANK_SHIFT = 12  # a rank is the top bits of a cost's float
NOT_SINGLETON = 1 << 31 - RANK_SHIFT
RANK_COUNT = 2 * NOT_SINGLETON
TIE_BREAKS = 16  # in ranks; they span under 1% of a cost
MIN_UNSEEN_MASS = 1e-12


def mark_singletons(log_probs: Float32Array, is_singleton: BoolArray) -> None:
    """Set the lowest bit of each finite value in `log_probs` to its flag in `is_singleton`."""
    bits = log_probs.view(np.uint32)
    np.copyto(bits, bits >> 1 << 1 | is_singleton, where=np.isfinite(log_probs))


class _OrderArrays(NamedTuple):
    suffixes: Int64Array  # in the order below
    ranks: Int32Array
    # For the orders below the top:
    log_probs: Float32Array  # of blanks too
    backoffs: Float32Array
    histories: Float32Array  # log P(h)
    unseen: Float64Array  # U


class Pruner:
    def __init__(
        self, model: NgramModel, has_singleton_flags: bool, workers: Workers, store: SpillStore
    ) -> None:
        """Rank the n-grams of `model`, with singletons lowest if `has_singleton_flags` is true.

        Relative entropy alone prunes a Kneser-Ney model badly.
        """
        self.model, self.has_singleton_flags = model, has_singleton_flags
        self.workers, self.store = workers, store
        self.is_flat = model.rule == "flat"
        _, log_probs, backoffs = read_unigrams(model)
        log_probs = np.nan_to_num(log_probs, nan=-99)
        histories = log_probs.copy()
        histories[BOS] = log_probs[EOS]
        vocabulary_size = len(log_probs)
        first = np.empty(0, np.int64), np.zeros(vocabulary_size, np.int32)
        self.orders = [
            _OrderArrays(*first, log_probs, backoffs, histories, np.zeros(vocabulary_size))
        ]
        for order in range(2, model.order + 1):
            self._link_suffixes(order)
            list(self._map_entries(partial(self._rank_entries, order), order, "Ranking"))
        histograms = [self._propagate_ranks(order) for order in range(model.order, 1, -1)]
        self.counts_by_min_rank = np.array(histograms[::-1]).reshape(-1, RANK_COUNT + 1)

    def prune_to_size(self, size: int, bits: int) -> NgramStream:
        """Return the highest-ranked n-grams whose tables at `bits` take at most `size` bytes."""
        vocabulary = self.model.vocabulary

        def count_retained_ngrams(rank: int) -> list[int]:
            return [count for count in self.counts_by_min_rank[:, rank].tolist() if count]

        def fits_size(rank: int) -> bool:
            return estimate_table_bytes(len(vocabulary), count_retained_ngrams(rank), bits) <= size

        min_rank = bisect.bisect_left(range(RANK_COUNT), True, key=fits_size)
        top_order = len(count_retained_ngrams(min_rank)) + 1
        backoffs = self._compute_backoffs(1, top_order, min_rank)
        unigrams = read_unigrams(self.model)._replace(backoffs=backoffs)
        counts = [len(unigrams.ids), *count_retained_ngrams(min_rank)]
        return NgramStream(
            vocabulary, counts, unigrams, self._iter_retained_ngrams(top_order, min_rank)
        )

    def _map_entries(
        self, function: Callable[[Entries], ResultT], order: int, stage: str
    ) -> Iterator[ResultT]:
        table = self.model.tables[order - 1]
        return self.workers.map(
            lambda slot_range: function(read_entries(table, *slot_range)),
            split_slot_ranges(table),
            f"{stage} {order}-grams",
        )

    def _link_suffixes(self, order: int) -> None:
        """Append the arrays of `order` to `orders`, and set `unseen` for its contexts."""
        size, zeros = count_slots(self.model.tables[order - 1]), self.store.allocate_zeros
        lower_order, context_size = self.orders[-1], size * (order < self.model.order)
        current = _OrderArrays(
            suffixes=zeros(size, np.int64),
            ranks=zeros(size, np.int32),
            log_probs=zeros(context_size, np.float32),
            backoffs=zeros(context_size, np.float32),
            histories=zeros(context_size, np.float32),
            unseen=zeros(context_size, np.float64),
        )
        self.orders.append(current)

        def link_entries(entries: Entries) -> tuple[Int64Array, Float64Array]:
            indices, contexts = entries.indices, entries.contexts
            if order == 2:
                current.suffixes[indices] = entries.words
            else:
                table, suffixes = self.model.tables[order - 2], lower_order.suffixes[contexts]
                current.suffixes[indices] = find_entries(table, suffixes, entries.words)[0]
            log_probs, lower_probs = self._compute_probs(order, entries)
            if context_size:
                current.log_probs[indices], current.backoffs[indices] = log_probs, entries.backoffs
                current.histories[indices] = lower_order.histories[contexts] + log_probs
            return contexts, lower_probs

        lower_order.unseen[:] = len(self.model.vocabulary) - 1 if self.is_flat else 1
        for contexts, lower_probs in self._map_entries(link_entries, order, "Linking"):
            np.subtract.at(lower_order.unseen, contexts, lower_probs)
        np.maximum(lower_order.unseen, MIN_UNSEEN_MASS, out=lower_order.unseen)

    def _compute_probs(self, order: int, entries: Entries) -> tuple[Float32Array, Float64Array]:
        """Return log10 P(w | h) and P(w | h') for `entries`, which are of `order`.

        The second is 1 under a flat rule.
        """
        lower_order, suffixes = self.orders[order - 2], self.orders[order - 1].suffixes
        lower_log_probs = np.zeros(len(entries.words), np.float32)
        if not self.is_flat:
            lower_log_probs = lower_order.log_probs[suffixes[entries.indices]]
        log_probs, blanks = entries.log_probs.copy(), np.flatnonzero(np.isnan(entries.log_probs))
        log_probs[blanks] = lower_order.backoffs[entries.contexts[blanks]] + lower_log_probs[blanks]
        if self.has_singleton_flags:
            mark_singletons(log_probs, np.False_)  # type: ignore[arg-type]
        return log_probs, compute_exp10(lower_log_probs)

    def _rank_entries(self, order: int, entries: Entries) -> None:
        lower_order, (log_probs, q) = self.orders[order - 2], self._compute_probs(order, entries)
        p, b = compute_exp10(log_probs), compute_exp10(lower_order.backoffs[entries.contexts])
        unseen = lower_order.unseen[entries.contexts]
        with np.errstate(all="ignore"):
            if self.model.rule == "stupid":
                cost = p * np.log(p / (STUPID_WEIGHT * q))
            else:
                leftover, new_b = b * unseen, (b * unseen + p) / (unseen + q)
                backoff_cost = np.where(b > 0, leftover * np.log(b / new_b), 0)
                cost = p * np.log(p / (new_b * q)) + backoff_cost
            history_probs = compute_exp10(lower_order.histories[entries.contexts])
            cost = np.abs(np.nan_to_num(cost * history_probs))
            ranks = cost.astype(np.float32).view(np.int32) >> RANK_SHIFT
        ranks += entries.indices % TIE_BREAKS  # or equal costs would all be pruned at once
        is_singleton = entries.log_probs.view(np.int32) & (self.has_singleton_flags and order > 2)
        self.orders[order - 1].ranks[entries.indices] = ranks + NOT_SINGLETON * (1 - is_singleton)

    def _propagate_ranks(self, order: int) -> Int64Array:
        """Return how many n-grams of `order` have at least each rank; propagate ranks down.

        Each prefix and suffix gets at least the rank of the n-grams that need it.
        """
        current, lower_order = self.orders[order - 1], self.orders[order - 2]
        counts = np.zeros(RANK_COUNT + 1, int)
        for entries in self._map_entries(lambda entries: entries, order, "Sorting"):
            ranks = current.ranks[entries.indices]
            np.maximum.at(lower_order.ranks, entries.contexts, ranks)
            np.maximum.at(lower_order.ranks, current.suffixes[entries.indices], ranks)
            np.add.at(counts, ranks, 1)
        return counts[::-1].cumsum()[::-1]

    def _compute_backoffs(self, order: int, top_order: int, min_rank: int) -> Float32Array:
        """Return the backoffs of `order` once the continuations below `min_rank` are dropped."""
        current = self.orders[order - 1]
        backoffs = self.store.allocate_zeros(len(current.ranks), np.float32)
        if order == top_order:
            return backoffs
        sums = self.store.allocate_zeros(3 * len(backoffs), float).reshape(3, -1)

        def compute_totals(entries: Entries) -> tuple[Int64Array, Array]:
            entries = entries.select_rows(
                np.flatnonzero(current.ranks[entries.contexts] >= min_rank * (order > 1))
            )
            is_retained = self.orders[order].ranks[entries.indices] >= min_rank
            log_probs, q = self._compute_probs(order + 1, entries)
            return entries.contexts, np.array(
                [compute_exp10(log_probs) * ~is_retained, q * ~is_retained, is_retained]
            )

        for contexts, values in self._map_entries(compute_totals, order + 1, "Pruning"):
            for column, column_values in zip(sums, values, strict=True):
                np.add.at(column, contexts, column_values)
        for start, stop in split_slot_ranges(self.model.tables[order - 1]):
            p, q, retained_counts = sums[:, start:stop]
            old_backoffs, unseen = current.backoffs[start:stop], current.unseen[start:stop]
            with np.errstate(divide="ignore"):
                new_backoffs = np.log10((compute_exp10(old_backoffs) * unseen + p) / (unseen + q))
            updated_backoffs = np.where(
                retained_counts > 0,
                old_backoffs if self.model.rule == "stupid" else new_backoffs,
                0,
            )
            backoffs[start:stop] = np.where(q > 0, updated_backoffs, old_backoffs)
        return backoffs

    def _iter_retained_ngrams(self, top_order: int, min_rank: int) -> Iterator[Ngrams]:
        for order in range(2, top_order + 1):
            backoffs = self._compute_backoffs(order, top_order, min_rank)
            select = partial(self._select_retained_entries, order, min_rank, backoffs)
            yield from self._map_entries(select, order, "Keeping")

    def _select_retained_entries(
        self, order: int, min_rank: int, backoffs: Float32Array, entries: Entries
    ) -> Ngrams:
        entries = entries.select_rows(self.orders[order - 1].ranks[entries.indices] >= min_rank)
        log_probs = np.minimum(self._compute_probs(order, entries)[0], 0)
        retained = entries._replace(log_probs=log_probs, backoffs=backoffs[entries.indices])
        return decode_entries(self.model, order, retained)
