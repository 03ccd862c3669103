"""Merging backoff models into one, order by order.

The merged model lists the n-grams of all components. With h' as h without its oldest word:

    P(w | h) = sum over the components i of weight[i] P_i(w | h)
    backoff(h) = (1 - sum of P(w | h)) / (1 - sum of P(w | h')),    over the w listed after h

The components' tables serve as the index, so nothing is sorted or grouped. An n-gram belongs to
the first component that has it, and its *row* is its dense index there plus that component's
offset. P_i(w | h) is stored, or else backoff_i(h) P_i(w | h'), which the order below supplies.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import (
    Array,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    compute_exp10,
    compute_log10,
)
from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore, StoredValue
from ngramd.models.ngram.header import NEVER_LOG10, Smoothing
from ngramd.models.ngram.table import ABSENT
from ngramd.training.merging.components import (
    MergeComponent,
    compute_unigram_log_probs,
    mix_log_probs,
)
from ngramd.training.ngram.partition_tree import Partitions
from ngramd.training.ngram.rows import Rows, Slice, gather_rows
from ngramd.training.tables.estimated_model import EstimatedModel, Shard, ShardLoader
from ngramd.training.tables.export import (
    Entries,
    count_slots,
    decode_indices,
    find_entries,
    read_entries,
    split_slot_ranges,
)
from ngramd.vocabulary.vocabulary import BOS, EOS, UNK, Vocabulary

BYTES_PER_ENTRY, BYTES_PER_ENTRY_AND_COMPONENT = 40, 8  # at the peak of a merge in memory
CONTEXTS_PER_TASK = 1 << 16
MIN_UNLISTED_MASS = 1e-6  # less than this is rounding error
MAX_FALLBACK_MASS = 0.5


class _Level(NamedTuple):
    """The n-grams of one order, as the contexts and suffixes of the next."""

    matches: Array  # [rows, components]: the dense index of the n-gram in each, or ABSENT
    log_probs: Float32Array  # [rows, components + 1]: log10 P_i(w | h), then the merged value
    # For each component, by dense index:
    rows: list[Array | None]  # None where the row equals the index
    suffixes: list[Array]  # the dense index of h'w
    backoffs: list[Float32Array]

    def get_rows(self, component_index: int, indices: Array) -> Array:
        rows = self.rows[component_index]
        return indices if rows is None else rows.take(indices)


class _Chunk(NamedTuple):
    """A batch of n-grams that belong to one component."""

    component_index: int
    start: int  # of the slot range
    indices: Array  # dense indices in that component
    contexts: Array  # likewise
    words: Int32Array  # merged ids
    log_probs: Float32Array


def merge_components(
    vocabulary: Vocabulary, components: list[MergeComponent], job: Job
) -> tuple[EstimatedModel, SpillStore]:
    """Return the static interpolation of `components` over `vocabulary`, and its store."""
    job.start_input_stage()
    job.reserve_vocabulary(len(vocabulary))
    entry_bytes = BYTES_PER_ENTRY + BYTES_PER_ENTRY_AND_COMPONENT * len(components)
    store = job.create_store(entry_bytes * sum(map(MergeComponent.count_entries, components)))
    # The first component needs no search for duplicates, so the largest comes first.
    merger = _Merger(sorted(components, key=MergeComponent.count_entries, reverse=True), job, store)
    unigrams = merger.lower.log_probs[:, -1].copy()
    for token in (UNK, EOS):
        values = [component.model.unigrams[token, 0] for component in components]
        if np.isnan(values).any() and not np.isfinite(values).any():
            unigrams[token] = np.nan
    shards = [merger.merge_order(order) for order in range(2, merger.max_order + 1)]
    return EstimatedModel(vocabulary, Smoothing("merged"), unigrams, shards), store


class _Merger:
    def __init__(self, components: list[MergeComponent], job: Job, store: SpillStore) -> None:
        self.components, self.job, self.store = components, job, store
        self.max_order = max(component.model.order for component in components)
        slot_count = sum(count_slots(table) for part in components for table in part.model.tables)
        self.index_type = np.int32 if slot_count < 1 << 31 else np.int64
        log_probs = compute_unigram_log_probs(components)
        merged = compute_log10(mix_log_probs(components, log_probs))
        merged[BOS] = NEVER_LOG10
        self.unigram_probs = compute_exp10(merged)
        self.lower = _Level(
            np.column_stack([component.own_ids for component in components]),
            np.column_stack([log_probs, merged]),
            [component.merged_ids for component in components],
            [],
            [component.model.unigrams[:, 1].copy() for component in components],
        )

    def merge_order(self, order: int) -> list[ShardLoader]:
        """Return the loaders of the merged shards of `order`. Call it for 2, 3, ... in sequence."""
        sizes = [
            count_slots(component.model.tables[order - 1]) if order <= component.model.order else 0
            for component in self.components
        ]
        offsets = np.cumsum([0, *sizes]).tolist()
        level = self._allocate_level(sizes) if order < self.max_order else None
        # The real part sums P(w | h), and the imaginary part P(w | h'): one cache miss for both.
        sums = self.store.allocate_zeros(len(self.lower.matches), np.complex128)
        chunks = []
        for index, component in enumerate(self.components):
            slot_ranges = (
                split_slot_ranges(component.model.tables[order - 1]) if sizes[index] else []
            )
            task = partial(self._merge_slot_range, order, index, offsets[index], level)
            for chunk, context_rows, probs in self.job.workers.map(
                task, slot_ranges, f"Merging {order}-grams"
            ):
                np.add.at(sums, context_rows, probs)
                chunks.append(chunk)
        # Unigrams are not renormalized, so an imported model's may not sum to 1.
        lower_total = float(self.unigram_probs.sum()) if order == 2 else 1.0
        backoffs, log_scales = self._compute_backoffs(sums, lower_total)
        del sums

        def finish_chunk(stored_chunk: StoredValue[_Chunk]) -> ShardLoader:
            index, start, indices, contexts, words, log_probs = stored_chunk.load()
            context_rows = self.lower.get_rows(index, contexts)
            if log_scales is not None:
                log_probs = log_probs + log_scales.take(context_rows)
                if level is not None:
                    level.log_probs[offsets[index] + indices, -1] = log_probs
            arrays = contexts, backoffs.take(context_rows), words, log_probs
            stored_arrays = self.store.store_value(f"shard-{order}-{index}-{start}", arrays)
            stored_chunk.discard()
            return partial(_load_shard, self.components[index], order, stored_arrays)

        loaders = list(self.job.workers.map(finish_chunk, chunks))
        if order == 2:
            loaders = self._group_bigrams(loaders, backoffs, sum(sizes))
        self.lower = level or self.lower
        return loaders

    def _allocate_level(self, sizes: list[int]) -> _Level:
        zeros, row_count, width = self.store.allocate_zeros, sum(sizes), len(sizes)
        return _Level(
            zeros(row_count * width, self.index_type).reshape(row_count, width),
            zeros(row_count * (width + 1), np.float32).reshape(row_count, width + 1),
            [None, *(zeros(size, self.index_type) for size in sizes[1:])],
            [zeros(size, self.index_type) for size in sizes],
            [zeros(size, np.float32) for size in sizes],
        )

    def _merge_slot_range(
        self, order: int, index: int, offset: int, level: _Level | None, slot_range: tuple[int, int]
    ) -> tuple[StoredValue[_Chunk], Array, Array]:
        """Return the n-grams in `slot_range` that belong to component `index`, and fill `level`.

        The other results are their contexts' rows, and their terms of those contexts' sums.
        """
        component, lower = self.components[index], self.lower
        entries = read_entries(component.model.tables[order - 1], *slot_range)
        suffixes: Array = entries.words
        if order > 2:
            context_suffixes = lower.suffixes[index].take(entries.contexts).astype(np.int64)
            suffixes = find_entries(component.model.tables[order - 2], context_suffixes, suffixes)[
                0
            ]
        context_rows = lower.get_rows(index, entries.contexts)
        log_probs = lower.log_probs.take(lower.get_rows(index, suffixes), axis=0)
        suffix_probs = compute_exp10(log_probs[:, -1])
        words = component.merged_ids.take(entries.words)
        matches = self._score_components(order, index, entries, context_rows, words, log_probs)
        probs = np.minimum(mix_log_probs(self.components, log_probs), 1)
        log_probs[:, -1] = compute_log10(probs)

        rows, is_owned = offset + entries.indices, np.ones(len(words), bool)
        for other_index in range(index):
            shared = self._find_exact_matches(
                other_index, matches[:, other_index], context_rows, words
            )
            is_owned[shared] = False
            if level is not None:
                rows[shared] = level.get_rows(other_index, matches[shared, other_index])
        owned = np.flatnonzero(is_owned) if index else slice(None)
        if level is not None:
            level.matches[rows[owned]] = matches[owned]
            level.log_probs[rows[owned]] = log_probs[owned]
            level.suffixes[index][entries.indices] = suffixes
            level.backoffs[index][entries.indices] = entries.backoffs
            if (component_rows := level.rows[index]) is not None:
                component_rows[entries.indices] = rows

        terms = np.empty(len(words), np.complex128)
        terms.real, terms.imag = probs, suffix_probs
        terms[words == BOS] = 0  # some files list `<s>` as a continuation; it is never predicted
        indices, contexts = (
            array[owned].astype(self.index_type) for array in (entries.indices, entries.contexts)
        )
        start = slot_range[0]
        chunk = _Chunk(index, start, indices, contexts, words[owned], log_probs[owned, -1].copy())
        stored_chunk = self.store.store_value(f"chunk-{order}-{index}-{start}", chunk)
        return stored_chunk, context_rows[owned], terms[owned]

    def _score_components(
        self,
        order: int,
        index: int,
        entries: Entries,
        context_rows: Array,
        words: Int32Array,
        log_probs: Float32Array,
    ) -> Array:
        """Return the dense index of each of `entries` in each component, or ABSENT.

        `entries` are of `order` and from component `index`. `log_probs` is updated in place from
        log10 P_i(w | h') to log10 P_i(w | h).
        """
        context_matches = self.lower.matches.take(context_rows, axis=0)
        matches = np.full(context_matches.shape, ABSENT, self.index_type)
        for column, component in enumerate(self.components):
            if order > component.model.order:
                continue
            if column == index:
                selected = np.arange(len(words))
                contexts, found_indices, stored = (
                    entries.contexts,
                    entries.indices,
                    entries.log_probs,
                )
            else:
                selected = np.flatnonzero(context_matches[:, column] != ABSENT)
                contexts = context_matches[selected, column].astype(np.int64)
                own_words = component.own_ids.take(words.take(selected))
                found_indices, stored = find_entries(
                    component.model.tables[order - 1], contexts, own_words
                )
            values = stored + component.log_fractions.take(words.take(selected))
            unlisted = np.flatnonzero(np.isnan(stored))
            backoffs = self.lower.backoffs[column].take(contexts.take(unlisted))
            values[unlisted] = log_probs[selected.take(unlisted), column] + backoffs
            matches[selected, column], log_probs[selected, column] = found_indices, values
        return matches

    def _find_exact_matches(
        self, index: int, matches: Array, context_rows: Array, words: Int32Array
    ) -> Int64Array:
        """Return the indices of those `matches` in component `index` that have identical words.

        The n-grams are (`context_rows[i]`, `words[i]`). In the other matches, `<unk>` or a template
        replaces a word.
        """
        component, matched = self.components[index], np.flatnonzero(matches != ABSENT)
        context_rows, words = context_rows.take(matched), words.take(matched)
        own_context_rows = self.lower.get_rows(index, self.lower.matches[context_rows, index])
        own_words = component.merged_ids.take(component.own_ids.take(words))
        return matched.compress((own_context_rows == context_rows) & (own_words == words))

    def _compute_backoffs(
        self, sums: Array, lower_total: float
    ) -> tuple[Float32Array, Float32Array | None]:
        """Return the log10 backoff of each context in `sums`, and log10 scale factors or None.

        `lower_total` is the sum of P(w | h') over all words. If a context's quantized n-grams sum
        to 1 or more, it gets the mean of the components' backoffs, and its factor scales its
        n-grams to the remaining mass. The factors are None if no context is scaled.
        """
        backoffs = self.store.allocate_zeros(len(sums), np.float32)
        log_scales = self.store.allocate_zeros(len(sums), np.float32)

        def compute_chunk_backoffs(start: int) -> bool:
            rows = slice(start, start + CONTEXTS_PER_TASK)
            unlisted_mass, lower_mass = 1 - sums[rows].real, lower_total - sums[rows].imag
            with np.errstate(divide="ignore", invalid="ignore"):
                weights = unlisted_mass / lower_mass
            invalid = np.flatnonzero(np.minimum(unlisted_mass, lower_mass) < MIN_UNLISTED_MASS)
            invalid = invalid[unlisted_mass[invalid] < 1]
            if len(invalid):
                lower_mass = np.maximum(lower_mass[invalid], np.finfo(float).tiny)
                mean_weights = self._mix_backoffs(start + invalid)
                weights[invalid] = np.minimum(mean_weights, MAX_FALLBACK_MASS / lower_mass)
                scales = (1 - weights[invalid] * lower_mass) / (1 - unlisted_mass[invalid])
                log_scales[start + invalid] = compute_log10(scales)
            backoffs[rows] = np.maximum(compute_log10(weights), NEVER_LOG10)
            return bool(len(invalid))

        is_scaled = list(
            self.job.workers.map(compute_chunk_backoffs, range(0, len(sums), CONTEXTS_PER_TASK))
        )
        return backoffs, log_scales if any(is_scaled) else None

    def _mix_backoffs(self, rows: Int64Array) -> Float64Array:
        """Return the weighted mean of the components' backoffs for the contexts at `rows`."""
        matches = self.lower.matches[rows]
        backoffs = np.zeros(matches.shape, np.float32)
        for column, component_backoffs in enumerate(self.lower.backoffs):
            has_context = matches[:, column] != ABSENT
            backoffs[has_context, column] = component_backoffs[matches[has_context, column]]
        return mix_log_probs(self.components, backoffs)

    def _group_bigrams(
        self, loaders: list[ShardLoader], backoffs: Float32Array, slot_count: int
    ) -> list[ShardLoader]:
        """Return the bigrams of `loaders` in shards that have all bigrams of their contexts."""

        def build_rows(load_shard: ShardLoader) -> Rows:
            shard = load_shard()
            ids = np.column_stack([shard.words, shard.load_contexts()])
            return Rows(ids, shard.log_probs.view(np.uint32))

        def build_shard(task: tuple[str, list[Slice]]) -> StoredValue[Shard]:
            ids, values = gather_rows(task[1], 2)
            contexts, context_indices = np.unique(ids[:, 1], return_inverse=True)
            shard = Shard(
                partial(np.asarray, contexts[:, None]),
                backoffs[contexts],
                context_indices.astype(np.int32),
                ids[:, 0].copy(),
                values.astype(np.uint32).view(np.float32),
            )
            return self.store.store_value(f"bigrams-{task[0]}", shard)

        partitions = Partitions(slot_count * self.unigram_probs, 2, self.job)
        partitions.add_rows([partial(build_rows, loader) for loader in loaders], self.store, "")
        tasks = [(child.name, child.slices) for child in partitions.build_tree().children]
        shards = list(self.job.workers.map(build_shard, tasks))
        partitions.discard_runs()
        return [shard.load for shard in shards]


def _load_shard(
    component: MergeComponent,
    order: int,
    stored: StoredValue[tuple[Array, Float32Array, Int32Array, Float32Array]],
) -> Shard:
    """Return the `stored` n-grams of `component` as a shard with one context per n-gram."""
    contexts, backoffs, words, log_probs = stored.load()

    def load_contexts() -> Int32Array:
        return component.merged_ids.take(decode_indices(component.model, order - 1, contexts))

    return Shard(load_contexts, backoffs, np.arange(len(words), dtype=np.int32), words, log_probs)
