"""The stages of training an n-gram model: encode, partition, count, estimate and pack."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore
from ngramd.io.text_files import Source
from ngramd.tokenization.base import Tokenizer
from ngramd.training.arguments import NgramTrainingConfig
from ngramd.training.corpus import (
    BlockRef,
    Corpus,
    VocabularyConfig,
    encode_corpus,
    encode_heldout_text,
)
from ngramd.training.ngram.counting import CountConfig
from ngramd.training.ngram.estimation import EstimationTask, estimate_model
from ngramd.training.ngram.partition_tree import Partitions
from ngramd.training.ngram.sources import (
    HeldoutSample,
    count_ids,
    create_count_sources,
    create_text_sources,
    find_unlisted_orders,
)
from ngramd.training.tables.estimated_model import EstimatedModel
from ngramd.training.tables.writer import write_model
from ngramd.vocabulary.vocabulary import EOS, FIRST_WORD, Vocabulary

PEAK_BYTES_PER_NGRAM = 32  # of a build in memory


def train_ngram_model(
    config: NgramTrainingConfig,
    sources: Iterable[Source],
    heldout: Iterable[Source] | None,
    output: Path,
    tokenizer: Tokenizer,
    vocabulary_config: VocabularyConfig,
    job: Job,
) -> None:
    """Write the n-gram model of `sources` to `output`, fitting its parameters on `heldout`."""
    heldout_blocks = [] if heldout is None else encode_heldout_text(heldout, tokenizer, job)
    max_count_order = config.order if config.counts else None
    corpus = encode_corpus(sources, tokenizer, vocabulary_config, job, max_count_order)
    order = max(block.shape[1] for block in corpus.blocks) if config.counts else config.order
    store = resume_or_start(corpus, order, job, config, [block.digest for block in heldout_blocks])
    estimate = store.load_or_compute(
        "estimate", lambda: _estimate_corpus(corpus, heldout_blocks, order, config, job, store)
    ).load()
    write_model(
        output,
        estimate,
        tokenizer,
        config.bits,
        config.max_size,
        job,
        store,
        has_singleton_flags=True,
    )


def resume_or_start(corpus: Corpus, order: int, job: Job, *options: object) -> SpillStore:
    """Return the store for `corpus` and `options`, with the results of any interrupted run."""
    digests = [block.digest for block in corpus.blocks]
    job.resume_stage(digests, corpus.vocabulary.serialize_words(), order, options)
    return job.create_store(count_ids(corpus.blocks) * order * PEAK_BYTES_PER_NGRAM)


def partition_text(
    corpus: Corpus, order: int, job: Job, store: SpillStore, sample: HeldoutSample | None = None
) -> Partitions:
    """Return partitions with one row for each token of `corpus`; those in `sample` are held out."""
    weights = corpus.frequencies.copy()
    weights[EOS] = 0
    partitions = Partitions(weights, order, job)
    vocabulary = store.store_value("words", corpus.vocabulary)
    max_rows = partitions.max_task_rows
    sources = create_text_sources(corpus.blocks, vocabulary, order, max_rows, sample)
    partitions.add_rows(sources, store, "Partitioning")
    return partitions


def _partition_counts(
    corpus: Corpus, order: int, derived_orders: tuple[int, ...], job: Job, store: SpillStore
) -> Partitions:
    weights = np.sqrt(corpus.frequencies + 1)  # distinct n-grams grow more slowly than counts
    row_count = (2 + len(derived_orders)) * count_ids(corpus.blocks)
    partitions = Partitions(row_count * weights / weights.sum(), order, job)
    vocabulary = store.store_value("words", corpus.vocabulary)
    max_rows = partitions.max_task_rows
    sources = create_count_sources(corpus.blocks, vocabulary, order, derived_orders, max_rows)
    partitions.add_rows(sources, store, "Partitioning")
    return partitions


def _estimate_corpus(
    corpus: Corpus,
    heldout_blocks: list[BlockRef],
    order: int,
    config: NgramTrainingConfig,
    job: Job,
    store: SpillStore,
) -> EstimatedModel:
    """Return the estimate of `corpus`, whose blocks are discarded once they are partitioned."""
    estimator, cutoffs = config.create_estimator(order), config.get_cutoffs(order)
    derived_orders = find_unlisted_orders(corpus.blocks, order) if config.counts else ()
    if config.counts:
        partitions = _partition_counts(corpus, order, derived_orders, job, store)
    else:
        must_split = estimator.needs_heldout and estimator.may_split_corpus and not heldout_blocks
        sample = HeldoutSample.from_corpus(corpus.blocks) if must_split else None
        partitions = partition_text(corpus, order, job, store, sample)
    if estimator.needs_heldout and heldout_blocks:
        stored_vocabulary = store.store_value("words", corpus.vocabulary)
        sample, max_rows = HeldoutSample.from_heldout(heldout_blocks), partitions.max_task_rows
        sources = create_text_sources(heldout_blocks, stored_vocabulary, order, max_rows, sample)
        partitions.add_rows(sources, store, "Partitioning")
    while corpus.blocks:
        corpus.blocks.pop().block.discard()
    vocabulary = _remove_rare_words(corpus, cutoffs[0]) if cutoffs[0] else corpus.vocabulary
    count_config = CountConfig(len(corpus.vocabulary), cutoffs, config.counts, derived_orders)
    marks_singletons = config.max_size is not None
    task = EstimationTask(count_config, estimator, len(vocabulary) - 1, marks_singletons, store)
    estimate = estimate_model(partitions, vocabulary, task, job)
    partitions.discard_runs()
    return estimate


def _remove_rare_words(corpus: Corpus, cutoff: int) -> Vocabulary:
    """Return the vocabulary of `corpus` without the words of count `cutoff` or less.

    The ids of the other words are unchanged.
    """
    word_count = np.count_nonzero(corpus.frequencies[FIRST_WORD:] > cutoff)
    return corpus.vocabulary.select_words(np.arange(FIRST_WORD + word_count))
