"""Exporting the raw counts of a corpus."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array
from ngramd.execution.job import Job
from ngramd.execution.spill import StoredValue
from ngramd.formats.count_writer import CountFormatter
from ngramd.training.corpus import Corpus, remap_block_ids
from ngramd.training.ngram.counting import CountConfig, PartitionCounts, count_tree
from ngramd.training.ngram.grouping import Contexts, decode_contexts
from ngramd.training.ngram.pipeline import partition_text, resume_or_start
from ngramd.vocabulary.scanner import pad_buffer, split_text
from ngramd.vocabulary.vocabulary import BOS, EOS

LINES_PER_TASK = 1 << 16


class _SortedCounts(NamedTuple):
    """A partition's counts of one order, sorted by context (newest word first), then last word."""

    suffix: tuple[int, ...]
    contexts: list[Contexts]
    context_indices: Int32Array
    words: Int32Array
    counts: Int64Array


def iter_count_lines(corpus: Corpus, order: int, job: Job) -> Iterator[bytes]:
    """Yield the count file of `corpus` up to `order`, independently of its partitioning."""
    store = resume_or_start(corpus, order, job, "count")
    tree = partition_text(corpus, order, job, store).build_tree()
    config = CountConfig(len(corpus.vocabulary), (0,) * order)
    parts = count_tree(tree, config, _sort_partition, job, store)[1]
    words = np.flatnonzero(corpus.frequencies).astype(np.int32)
    formatter = CountFormatter(corpus.vocabulary)
    yield formatter.format_lines(words[:, None], corpus.frequencies[words])
    for length in range(2, order + 1):
        write = partial(_format_chunk, formatter)
        yield from job.workers.map(write, _iter_chunks(parts, length), f"Writing {length}-grams")


def _sort_partition(partition: PartitionCounts) -> dict[int, _SortedCounts]:
    by_order, contexts, ranks = {}, list[Contexts](), np.zeros(1, np.int64)
    for level_counts in partition.orders:
        level = level_counts.level
        contexts = [*contexts, level.contexts]
        keys = ranks[level.contexts.shorter] << 32 | level.contexts.oldest
        ranks = np.empty(len(keys), np.int64)
        ranks[np.argsort(keys)] = np.arange(len(keys))
        rows = np.argsort(ranks[level.context_indices] << 32 | level.words)
        ngrams = level.context_indices[rows], level.words[rows], level_counts.ngrams.counts[rows]
        by_order[level_counts.order] = _SortedCounts(partition.suffix, contexts, *ngrams)
    return by_order


def _iter_chunks(
    parts: list[StoredValue[dict[int, _SortedCounts]]], order: int
) -> Iterator[tuple[_SortedCounts, slice]]:
    for ngrams in filter(None, (part.load().get(order) for part in parts)):
        for first in range(0, len(ngrams.words), LINES_PER_TASK):
            yield ngrams, slice(first, first + LINES_PER_TASK)


def _format_chunk(formatter: CountFormatter, chunk: tuple[_SortedCounts, slice]) -> bytes:
    ngrams, rows = chunk
    contexts = decode_contexts(ngrams.contexts, ngrams.suffix, ngrams.context_indices[rows])
    ids = np.column_stack([contexts, ngrams.words[rows]])
    return formatter.format_lines(ids, ngrams.counts[rows])


class BigramTable(NamedTuple):
    words: list[str]
    totals: list[int]  # the count of each word as a context
    counts: list[list[int]]  # of the row's word followed by the column's


def count_bigrams(corpus: Corpus, words: Sequence[str]) -> BigramTable:
    """Return the count in `corpus` of every ordered pair of `words`."""
    text = pad_buffer("\n".join(words).encode())
    ids = corpus.vocabulary.find_spans(text, split_text(text)[0])
    distinct, index = np.unique(ids, return_inverse=True)
    table_indices = np.full(len(corpus.vocabulary) + 1, len(distinct))  # NOT_FOUND is the last
    table_indices[distinct] = np.arange(len(distinct))
    counts, previous = np.zeros((len(distinct) + 1,) * 2, np.int64), np.array([EOS])
    for part in corpus.blocks:
        tokens = np.append(previous, remap_block_ids(part.block.load(), corpus.vocabulary))
        is_predicted, previous = tokens[1:] != BOS, tokens[-1:]
        indices = table_indices[tokens]
        np.add.at(counts, (indices[:-1][is_predicted], indices[1:][is_predicted]), 1)
    return BigramTable(
        list(words), counts.sum(axis=1)[index].tolist(), counts[index][:, index].tolist()
    )
