"""The first pass over the partitions, which collects the statistics that estimators need."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.errors import DataError
from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore, StoredValue
from ngramd.training.estimators.base import NO_CONTEXT, CorpusStatistics, Estimator, HeldoutCounts
from ngramd.training.ngram.counting import (
    MUST_STORE,
    CountConfig,
    OrderCounts,
    PartitionCounts,
    count_tree,
)
from ngramd.training.ngram.grouping import decode_contexts
from ngramd.training.ngram.partition_tree import Node, Partitions
from ngramd.training.ngram.prefixes import add_missing_prefixes

NodeCounts = dict[tuple[int, ...], StoredValue[PartitionCounts]]
SMALL_COUNT_LIMIT = 1 << 10  # counts below this are counted without sorting


class _HeldoutTokens(NamedTuple):
    """Held-out tokens, with their counts at the orders that have been processed."""

    values: Int64Array
    words: Int32Array
    counts: Int64Array
    totals: Int64Array


class _PartitionStatistics(NamedTuple):
    suffix: tuple[int, ...]
    counts_of_counts: dict[int, Counter[int]]
    tokens: _HeldoutTokens
    # Only for count files. By order: the number of singletons, the sum of the counts, the sum of
    # the contexts' listed totals, and the part of those totals that no n-gram accounts for.
    coverage: Float64Array
    missing_contexts: list[Int32Array]  # contexts that may not be among the n-grams that are stored


def collect_statistics(
    partitions: Partitions,
    config: CountConfig,
    estimator: Estimator,
    vocabulary_size: int,
    job: Job,
    store: SpillStore,
) -> tuple[CorpusStatistics, Node, NodeCounts]:
    """Return the statistics of `partitions` for `estimator`, their tree, and its nodes' counts."""
    visit = partial(_compute_partition_statistics, config, estimator)
    tree = partitions.build_tree()
    nodes, results = count_tree(tree, config, visit, job, store)
    if config.is_count_file and estimator.needs_rare_ngrams:
        coverage = np.sum([result.load().coverage for result in results], axis=0)
        _check_rare_ngrams(coverage, estimator)
    if add_missing_prefixes(partitions, results, np.int64(MUST_STORE), store):
        tree = partitions.build_tree()
        nodes, results = count_tree(tree, config, visit, job, store)
    counts_of_counts = [Counter[int]() for _ in config.cutoffs]
    for result in results:
        for order, counts in result.load().counts_of_counts.items():
            counts_of_counts[order - 1].update(counts)
    heldout = _merge_heldout_counts(results, nodes)
    return CorpusStatistics(vocabulary_size, counts_of_counts, heldout), tree, nodes


def _compute_partition_statistics(
    config: CountConfig, estimator: Estimator, partition: PartitionCounts
) -> _PartitionStatistics:
    counts_of_counts, missing_contexts = {}, []
    coverage = np.zeros((len(config.cutoffs), 4))
    for index, level_counts in enumerate(partition.orders):
        order, listed_totals = level_counts.order, level_counts.listed_totals
        ngrams = level_counts.get_context_counts(estimator.is_continuation_order(order))
        counts_of_counts[order] = _compute_counts_of_counts(ngrams.counts)
        if not config.is_count_file:
            continue
        counts = level_counts.ngrams.counts
        sums = level_counts.sum_by_context(counts)
        unlisted = np.maximum(listed_totals - sums, 0).sum()
        coverage[order - 1] = (counts == 1).sum(), sums.sum(), listed_totals.sum(), unlisted
        may_be_missing = listed_totals <= config.cutoffs[order - 2]
        may_be_missing &= level_counts.find_stored_contexts()
        if order > 2 and may_be_missing.any():
            contexts = [lower.level.contexts for lower in partition.orders[: index + 1]]
            indices = np.flatnonzero(may_be_missing).astype(np.int32)
            missing_contexts.append(decode_contexts(contexts, partition.suffix, indices))
    tokens = _collect_heldout_tokens(partition.orders, len(config.cutoffs))
    suffix = partition.suffix
    return _PartitionStatistics(suffix, counts_of_counts, tokens, coverage, missing_contexts)


def _compute_counts_of_counts(counts: Int64Array) -> Counter[int]:
    small = np.bincount(np.minimum(counts, SMALL_COUNT_LIMIT))[1:SMALL_COUNT_LIMIT]
    n = Counter(counts[counts >= SMALL_COUNT_LIMIT].tolist())
    n.update(dict(zip((small.nonzero()[0] + 1).tolist(), small[small > 0].tolist(), strict=True)))
    return n


def _check_rare_ngrams(coverage: Float64Array, estimator: Estimator) -> None:
    """Raise DataError if `coverage` shows that the count file omits rare n-grams.

    Counts are complete if there are singletons, or if they sum to their contexts' totals.
    """
    for order, (singletons, total, listed, unlisted) in enumerate(coverage, 1):
        unchecked = not listed and order == len(coverage)
        if total and (unlisted > total or (not singletons and (unlisted or unchecked))):
            raise DataError(
                f"The rare {order}-grams were cut off from these counts, and {estimator.name} "
                "estimates its discounts from them. Use "
                'smoothing="witten-bell", which does not.'
            )


def _collect_heldout_tokens(orders: list[OrderCounts], max_order: int) -> _HeldoutTokens:
    """Return the held-out tokens of `orders`, with the counts of their n-grams and suffixes."""
    values = np.concatenate([level_counts.heldout[1] for level_counts in reversed(orders)])
    shape = len(values), max_order
    tokens = _HeldoutTokens(
        values, np.empty(0, np.int32), np.zeros(shape, int), np.full(shape, NO_CONTEXT)
    )
    ngrams = tokens.words
    for level_counts in reversed(orders if len(values) else []):
        ngrams = np.append(ngrams, level_counts.heldout[0])
        _set_token_counts(tokens, level_counts, slice(len(ngrams)), ngrams)
        ngrams = level_counts.level.shorter[ngrams]
    return tokens._replace(words=ngrams)


def _set_token_counts(
    tokens: _HeldoutTokens,
    level_counts: OrderCounts,
    rows: slice | Int64Array,
    indices: Int32Array | Int64Array,
) -> None:
    """Set `rows` of `tokens` to the counts of `indices` in `level_counts`, where -1 is absent.

    Held-out occurrences are subtracted, so that a token is scored by the rest of the corpus.
    """
    order, level, ngrams, _, _ = level_counts
    heldout_totals = level_counts.sum_by_context(ngrams.heldout_counts)
    totals = level_counts.get_context_counts().totals - heldout_totals
    tokens.counts[rows, order - 1] = np.append(ngrams.counts - ngrams.heldout_counts, 0)[indices]
    tokens.totals[rows, order - 1] = totals[np.append(level.context_indices, 0)[indices]]


def _merge_heldout_counts(
    results: list[StoredValue[_PartitionStatistics]], nodes: NodeCounts
) -> HeldoutCounts:
    """Return the counts of the held-out tokens in `results`, with lower orders from `nodes`."""
    parts, descendant_rows, start = [], {context: list[Int64Array]() for context in nodes}, 0
    for result in (stored_result.load() for stored_result in results):
        parts.append([array.copy() for array in result.tokens])
        rows = np.arange(start, start := start + len(result.tokens.values))
        for length in range(min(result.counts_of_counts) - 1):
            descendant_rows[result.suffix[len(result.suffix) - length :]].append(rows)
    tokens = _HeldoutTokens(*map(np.concatenate, zip(*parts, strict=True)))
    for context, row_groups in descendant_rows.items():
        if start and row_groups:
            (level_counts,), rows = nodes[context].load().orders, np.concatenate(row_groups)
            words, target_words = np.append(level_counts.level.words, -1), tokens.words[rows]
            indices = level_counts.level.words.searchsorted(target_words)
            _set_token_counts(
                tokens, level_counts, rows, np.where(words[indices] == target_words, indices, -1)
            )
    sorted_indices = np.argsort(tokens.values)
    return HeldoutCounts(tokens.counts[sorted_indices], tokens.totals[sorted_indices])
