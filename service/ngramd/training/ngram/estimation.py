"""The second pass over the partitions: from the root down, each order from the one below."""

from dataclasses import dataclass

import numpy as np

from ngramd.common.arrays import Float64Array, compute_log10
from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore, StoredValue
from ngramd.models.ngram.header import NEVER_LOG10, STUPID_WEIGHT
from ngramd.training.estimators.base import Estimator, Redistribution
from ngramd.training.estimators.redistribution import redistribute_mass
from ngramd.training.ngram.counting import CountConfig, OrderCounts, PartitionCounts, count_leaf
from ngramd.training.ngram.partition_tree import Leaf, Partitions
from ngramd.training.ngram.shards import Shards, group_shards_by_order, make_shard
from ngramd.training.ngram.statistics import collect_statistics
from ngramd.training.tables.estimated_model import EstimatedModel
from ngramd.training.tables.pruning import mark_singletons
from ngramd.vocabulary.vocabulary import BOS, FIRST_WORD, Vocabulary


@dataclass(frozen=True)
class EstimationTask:
    """The state that every task needs. `vocabulary_size` is V, after unigrams are pruned."""

    config: CountConfig
    estimator: Estimator
    vocabulary_size: int
    marks_singletons: bool
    store: SpillStore

    def estimate_order(
        self, level_counts: OrderCounts, lower_probs: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        """Return P(w | h) for each n-gram of `level_counts`, and each context's backoff.

        `lower_probs` holds the probabilities of the next lower order.
        """
        order, level, ngrams, _, _ = level_counts
        redistribution, uniform_prob = self.estimator.redistribution, 1 / self.vocabulary_size
        is_flat = redistribution in (Redistribution.FLAT, Redistribution.UNSMOOTHED)
        if is_flat:
            suffix_probs = np.full(len(level.words), uniform_prob)
        else:
            suffix_probs = lower_probs.take(level.shorter)
        counts = level_counts.get_context_counts(self.estimator.is_continuation_order(order))
        with np.errstate(divide="ignore", invalid="ignore"):  # contexts that are only held out
            probs = self.estimator.compute_discounted_probs(counts)
        probs, weights = redistribute_mass(
            int(redistribution), counts, probs, ngrams.is_stored, suffix_probs, self.vocabulary_size
        )
        return probs, weights * uniform_prob if is_flat else weights

    def estimate_unigrams(self, level_counts: OrderCounts) -> Float64Array:
        level_counts.ngrams.is_stored[:FIRST_WORD] = True
        floor = 1 / self.vocabulary_size
        if self.estimator.redistribution == Redistribution.STUPID:
            floor = 1 / (STUPID_WEIGHT * int(level_counts.get_context_counts().totals[0]))
        return self.estimate_order(level_counts, np.full(self.config.vocabulary_size, floor))[0]

    def estimate_partition(
        self, partition: PartitionCounts, lower_probs: Float64Array
    ) -> tuple[Shards, Float64Array]:
        """Return the shards of `partition`, and the probabilities of its highest order."""
        shards, levels = {}, []
        for level_counts in partition.orders:
            lower_probs, backoffs = self.estimate_order(level_counts, lower_probs)
            log_probs, is_stored = compute_log10(lower_probs), level_counts.ngrams.is_stored
            if self.marks_singletons and level_counts.order > 2:
                mark_singletons(log_probs, level_counts.ngrams.counts <= 1)
            levels.append(level_counts.level)
            is_context = (
                np.ones(len(backoffs), bool)
                if is_stored.all()
                else level_counts.find_stored_contexts()
            )
            shards[level_counts.order] = make_shard(
                levels, partition.suffix, compute_log10(backoffs), is_context, log_probs, is_stored
            )
        return shards, lower_probs

    def estimate_leaf(self, task: tuple[Leaf, StoredValue[Float64Array]]) -> StoredValue[Shards]:
        leaf, lower_probs = task
        return self.store.load_or_compute(
            f"shards-{leaf.name}",
            lambda: self.estimate_partition(count_leaf(self.config, leaf), lower_probs.load())[0],
        )


def estimate_model(
    partitions: Partitions, vocabulary: Vocabulary, estimation: EstimationTask, job: Job
) -> EstimatedModel:
    """Return the probabilities and backoffs of all n-grams in `partitions`."""
    config, estimator, store = estimation.config, estimation.estimator, estimation.store
    statistics, tree, nodes = collect_statistics(
        partitions, config, estimator, len(vocabulary) - 1, job, store
    )
    smoothing = estimator.fit_smoothing(statistics)
    unigrams = estimation.estimate_unigrams(nodes.pop(()).load().orders[0])
    node_probs: dict[tuple[int, ...], StoredValue[Float64Array]] = {
        (): store.store_value("probs", np.append(unigrams, 0))
    }
    partition_shards = []
    for index, context in enumerate(sorted(nodes, key=len)):
        partition, probs = nodes[context].load(), np.zeros(config.vocabulary_size + 1)
        shards, probs[partition.orders[0].level.words] = estimation.estimate_partition(
            partition, node_probs[context[1:]].load()
        )
        partition_shards.append(store.store_value(f"node-shards-{index}", shards))
        node_probs[context] = store.store_value(f"probs-{index}", probs)
    tasks = [(leaf, node_probs[leaf.suffix]) for leaf in tree.iter_leaves()]
    partition_shards += job.cluster.map(estimation.estimate_leaf, tasks, "Estimating")
    log_unigrams = compute_log10(unigrams[: len(vocabulary)])
    log_unigrams[BOS] = NEVER_LOG10
    loaders = group_shards_by_order(partition_shards, partitions.order)
    return EstimatedModel(vocabulary, smoothing, log_unigrams, loaders)
