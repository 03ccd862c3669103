"""Converting a stream of entries to an estimated model that can be packed.

Scoring reaches an n-gram through its prefix and its suffix. Pruned models lack some of those, so
they are added as blanks. An entry becomes two rows, whose values are the bits of its floats: one
for its probability, and one for its backoff, which has a wildcard as its next word. An n-gram is
then in the same partition as its suffix and as its context's backoff. A missing prefix belongs to
another partition, and takes a second pass.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xxhash

from ngramd.common.arrays import Float32Array, Int32Array
from ngramd.errors import NgramdWarning
from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore, StoredValue
from ngramd.formats.ngram_stream import Ngrams, NgramStream
from ngramd.models.ngram.header import Smoothing
from ngramd.training.ngram.partition_tree import Leaf, Node, Partitions, fold_tree
from ngramd.training.ngram.prefixes import add_missing_prefixes
from ngramd.training.ngram.row_index import (
    index_distinct_rows,
    reverse_rows,
    select_reversed_rows,
    sort_rows_by_class,
)
from ngramd.training.ngram.rows import Rows, gather_rows
from ngramd.training.ngram.shards import Shards, group_shards_by_order
from ngramd.training.tables.estimated_model import EstimatedModel, Shard
from ngramd.vocabulary.vocabulary import Vocabulary

BLANK = np.float32(np.nan).view(np.uint32)
BYTES_PER_ENTRY, BYTES_PER_WORD = 36, 10  # upper bounds, at the peak of an import in memory
MAX_RUN_ROWS = 1 << 20


class _Duplicates(NamedTuple):
    entry_count: int
    example: list[int]


class _LinkedPartition(NamedTuple):
    shards: StoredValue[Shards]
    last_words: Int32Array  # of its lowest order; the order below must have them too
    missing_contexts: list[Int32Array]  # contexts that are not listed as n-grams
    duplicates: dict[int, _Duplicates]  # by order


def complete_ngrams(
    stream: NgramStream, smoothing: Smoothing, job: Job
) -> tuple[EstimatedModel, SpillStore]:
    """Return the model of `stream`, with missing prefixes and suffixes as blanks, and its store.

    Of duplicate entries the first is used, with a warning.
    """
    vocabulary, order = stream.vocabulary, len(stream.counts)
    job.start_input_stage()
    job.reserve_vocabulary(len(vocabulary))
    size = sum(
        count * (BYTES_PER_ENTRY + BYTES_PER_WORD * length)
        for length, count in enumerate(stream.counts, 1)
    )
    unigrams = _remove_duplicate_unigrams(vocabulary, stream.unigrams)
    log_probs = np.full(len(vocabulary), np.nan, np.float32)
    log_probs[unigrams.ids[:, 0]] = unigrams.log_probs
    weights = np.nan_to_num(10 ** np.minimum(log_probs, 0).astype(np.float64)) + 1e-9
    partitions = Partitions(2 * sum(stream.counts) * weights / weights.sum(), order, job)
    digest, wildcard = xxhash.xxh3_128(), len(vocabulary)
    max_rows = min(partitions.max_task_rows, MAX_RUN_ROWS)
    runs = _collect_runs(stream.higher_orders, max_rows, digest.update)
    partitions.add_rows(
        _iter_row_sources(unigrams, runs, order, wildcard), job.create_store(size), ""
    )
    unigram_digests = [xxhash.xxh3_128_digest(array.tobytes()) for array in unigrams]
    job.resume_stage(digest.digest(), unigram_digests)
    linker = _Linker(order, wildcard, job.create_store(size))
    results = linker.link_tree(partitions.build_tree(), job)
    if add_missing_prefixes(partitions, results, BLANK, linker.store):
        if stream.missing_prefix_error:
            raise stream.missing_prefix_error
        results = linker.link_tree(partitions.build_tree(), job)
    partitions.discard_runs()
    by_partition = [result.load().duplicates for result in results]
    for length in range(2, order + 1):
        if duplicates := [by_order[length] for by_order in by_partition if length in by_order]:
            total = sum(entry_count for entry_count, _ in duplicates)
            _warn_of_duplicates(vocabulary, _Duplicates(total, duplicates[0].example))
    shards = group_shards_by_order((result.load().shards for result in results), order)
    return EstimatedModel(vocabulary, smoothing, log_probs, shards), linker.store


def _remove_duplicate_unigrams(vocabulary: Vocabulary, unigrams: Ngrams) -> Ngrams:
    _, first_rows, counts = np.unique(unigrams.ids[:, 0], return_index=True, return_counts=True)
    if duplicate_count := len(unigrams.ids) - len(first_rows):
        example = unigrams.ids[first_rows[counts.argmax()]].tolist()
        _warn_of_duplicates(vocabulary, _Duplicates(duplicate_count, example))
    return unigrams.select_rows(first_rows)


def _warn_of_duplicates(vocabulary: Vocabulary, duplicates: _Duplicates) -> None:
    warnings.warn(
        f"{duplicates.entry_count} of the {len(duplicates.example)}-grams are duplicates, such as "
        f"{' '.join(vocabulary.get_words(duplicates.example))!r}. The first entry of each is used.",
        NgramdWarning,
        stacklevel=2,
    )


def _collect_runs(
    chunks: Iterable[Ngrams], max_rows: int, update_digest: Callable[[Any], None]
) -> Iterator[list[Ngrams]]:
    """Yield `chunks` in lists of one order, each with up to `max_rows` entries or one chunk."""
    run, row_count = list[Ngrams](), 0
    for chunk in chunks:
        is_full = row_count + len(chunk.ids) > max_rows
        if run and (is_full or chunk.ids.shape[1] != run[0].ids.shape[1]):
            yield run
            run, row_count = [], 0
        run.append(chunk)
        row_count += len(chunk.ids)
        for array in chunk:
            update_digest(np.ascontiguousarray(array))
    if run:
        yield run


def _iter_row_sources(
    unigrams: Ngrams, runs: Iterable[list[Ngrams]], order: int, wildcard: int
) -> Iterator[Callable[[], Rows]]:
    if order > 1:
        yield partial(_build_rows, [unigrams], wildcard)
    for run in runs:
        yield partial(_build_rows, run, None)
        if run[0].ids.shape[1] < order:
            yield partial(_build_rows, run, wildcard)


def _build_rows(run: list[Ngrams], wildcard: int | None) -> Rows:
    """Return the probability rows of `run` or, if `wildcard` is set, its backoff rows."""
    values = np.concatenate(
        [chunk.log_probs if wildcard is None else chunk.backoffs for chunk in run]
    )
    ids, start = np.empty((len(values), run[0].ids.shape[1] + (wildcard is not None)), np.int32), 0
    for chunk in run:
        reverse_rows(np.ascontiguousarray(chunk.ids), wildcard or 0, ids[start:])
        start += len(chunk.ids)
    return Rows(ids, values.view(np.uint32))


@dataclass(frozen=True)
class _Linker:
    """A linker that maps a partition's n-grams to their contexts and adds missing suffixes."""

    order: int
    wildcard: int
    store: SpillStore

    def link_tree(self, tree: Node, job: Job) -> list[StoredValue[_LinkedPartition]]:
        """Return the linked partition of each leaf and each non-root node of `tree`."""
        results = []

        def link_leaves() -> Iterator[Int32Array]:
            for result in job.cluster.map(self._link_leaf, list(tree.iter_leaves()), "Linking"):
                results.append(result)
                yield result.load().last_words

        def merge_children(node: Node, children: Iterator[Int32Array]) -> Int32Array:
            is_required = np.zeros(self.wildcard, bool)
            for last_words in children:
                is_required[last_words] = True
            last_words = np.flatnonzero(is_required).astype(np.int32)
            if not node.context:
                return last_words
            results.append(
                self.store.store_value(f"node-{node.name}", self._link_node(node, last_words))
            )
            return results[-1].load().last_words

        fold_tree(tree, link_leaves(), merge_children)
        return results

    def _link_leaf(self, leaf: Leaf) -> StoredValue[_LinkedPartition]:
        return self.store.load_or_compute(
            f"link-{leaf.name}",
            lambda: self._link_rows(
                leaf.name, gather_rows(leaf.slices, self.order), len(leaf.suffix) + 2
            ),
        )

    def _link_node(self, node: Node, last_words: Int32Array) -> _LinkedPartition:
        """Return the linked partition of `node`, with a blank for each of `last_words`."""
        order = len(node.context) + 1
        blanks = np.empty((len(last_words), order), np.int32)
        blanks[:, 0], blanks[:, 1:] = last_words, node.context[::-1]
        ids, values = gather_rows(node.slices, self.order)
        parts = Rows(ids[:, :order], values), Rows(blanks, np.full(len(blanks), BLANK))
        return self._link_rows(
            node.name, Rows.from_parts(parts, len(ids) + len(blanks), order), order
        )

    def _link_rows(self, name: str, rows: Rows, min_order: int) -> _LinkedPartition:
        """Return the linked partition of `rows` from `min_order` up, stored under `name`.

        An n-gram or context is identified by the first row that contains it. The orders are
        processed in descending order, since the suffixes of each are n-grams of the next.
        """
        ids, values = rows.ids, rows.values.astype(np.uint32).view(np.float32)
        by_class, class_starts = sort_rows_by_class(ids, self.wildcard)
        shards, missing_contexts, duplicates = {}, [], {}
        ngram_rows = np.empty(0, np.int32)
        for order in range(ids.shape[1], min_order - 1, -1):
            start, middle, stop = class_starts[2 * order : 2 * order + 3]
            prob_rows, backoff_rows = by_class[start:middle], by_class[middle:stop]
            indices, ngram_rows = index_distinct_rows(
                ids, np.append(prob_rows, ngram_rows), 0, order
            )
            listed_count = indices[: len(prob_rows)].max(initial=-1) + 1
            log_probs = values.take(ngram_rows)
            log_probs[listed_count:] = np.nan
            if listed_count < len(prob_rows):
                repeated = prob_rows[prob_rows != ngram_rows[indices[: len(prob_rows)]]]
                if len(repeated := repeated[~np.isnan(values[repeated])]):
                    example = ids[repeated[0], :order][::-1].tolist()
                    duplicates[order] = _Duplicates(len(repeated), example)
            shards[order], unlisted = _build_shard(
                ids, values, order, backoff_rows, ngram_rows, log_probs
            )
            if order > 2 and len(unlisted):
                missing_contexts.append(unlisted)
        stored_shards = self.store.store_value(f"shards-{name}", shards)
        last_words = shards[min_order].words
        return _LinkedPartition(stored_shards, last_words, missing_contexts[::-1], duplicates)


def _build_shard(
    ids: Int32Array,
    values: Float32Array,
    order: int,
    backoff_rows: Int32Array,
    ngram_rows: Int32Array,
    log_probs: Float32Array,
) -> tuple[Shard, Int32Array]:
    """Return the shard of `ngram_rows`, and its contexts that are not among `backoff_rows`."""
    indices, context_rows = index_distinct_rows(ids, np.append(backoff_rows, ngram_rows), 1, order)
    listed_count = indices[: len(backoff_rows)].max(initial=-1) + 1
    context_indices = indices[len(backoff_rows) :].copy()
    backoffs = values.take(context_rows)
    backoffs[listed_count:] = 0
    unlisted = select_reversed_rows(ids, context_rows[listed_count:], 1, order)
    is_context = backoffs != 0
    is_context[context_indices] = True
    if not is_context.all():
        context_rows, backoffs = context_rows[is_context], backoffs[is_context]
        context_indices = (np.cumsum(is_context, dtype=np.int32) - 1).take(context_indices)
    load_contexts = partial(np.asarray, select_reversed_rows(ids, context_rows, 1, order))
    words = select_reversed_rows(ids, ngram_rows, 0, 1).reshape(-1)
    return Shard(load_contexts, backoffs, context_indices, words, log_probs), unlisted
