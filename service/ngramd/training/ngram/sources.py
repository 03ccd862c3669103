"""Converting encoded blocks to the rows that are counted, a few blocks at a time."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array
from ngramd.execution.spill import StoredValue
from ngramd.formats.count_parser import CountBlock
from ngramd.jit import kernel
from ngramd.training.corpus import BlockRef, concatenate_ids, remap_block_ids
from ngramd.training.ngram.counting import encode_heldout_values
from ngramd.training.ngram.rows import NO_WORD, Rows
from ngramd.vocabulary.vocabulary import BOS, EOS, Vocabulary

MAX_HELDOUT_TOKENS = 1 << 18  # more would not change a few parameters
HELDOUT_SEGMENT_COUNT = 8  # of the corpus, if it must supply its own held-out text


class HeldoutSample(NamedTuple):
    """The held-out tokens: the last `length` of every `period` tokens."""

    period: int
    length: int
    in_corpus: bool

    @classmethod
    def from_heldout(cls, blocks: list[BlockRef]) -> "HeldoutSample":
        return cls(-(-count_ids(blocks) // MAX_HELDOUT_TOKENS), 1, in_corpus=False)

    @classmethod
    def from_corpus(cls, blocks: list[BlockRef]) -> "HeldoutSample":
        """Return a sample of at most a tenth of `blocks`.

        Long segments share fewer n-grams with the rest of the corpus, like new text.
        """
        period = max(count_ids(blocks) // HELDOUT_SEGMENT_COUNT, 10)
        return cls(
            period, min(period // 10, MAX_HELDOUT_TOKENS // HELDOUT_SEGMENT_COUNT), in_corpus=True
        )


def count_ids(blocks: list[BlockRef]) -> int:
    return sum(block.shape[0] for block in blocks)


def create_text_sources(
    blocks: list[BlockRef],
    vocabulary: StoredValue[Vocabulary],
    order: int,
    max_rows: int,
    sample: HeldoutSample | None,
) -> list[Callable[[], Rows]]:
    """Return loaders of about `max_rows` rows each, one row per predicted token of `blocks`.

    A row has the token and its context, up to `order` ids. `sample` selects the held-out tokens.
    """
    sources, position = list[Callable[[], Rows]](), 0
    for first, last in _group_blocks(blocks, max_rows):
        preceding_blocks = blocks[max(first - order + 1, 0) : first]
        run = blocks[first:last]
        sources.append(
            partial(_build_text_rows, preceding_blocks, run, vocabulary, order, position, sample)
        )
        position += count_ids(run)
    return sources


def find_unlisted_orders(blocks: list[BlockRef], order: int) -> tuple[int, ...]:
    """Return the orders below `order` that no count block in `blocks` lists, ascending."""
    unlisted_orders = set(range(1, order))
    for block in (part.block.load() for part in blocks):
        assert isinstance(block, CountBlock)
        unlisted_orders.difference_update(block.listed_orders.tolist())
    return tuple(sorted(unlisted_orders))


def create_count_sources(
    blocks: list[BlockRef],
    vocabulary: StoredValue[Vocabulary],
    order: int,
    derived_orders: tuple[int, ...],
    max_rows: int,
) -> list[Callable[[], Rows]]:
    """Return loaders of about `max_rows` rows each for the count blocks `blocks`.

    There is one row for each listed n-gram, each context, and each n-gram of `derived_orders`.
    """
    return [
        partial(_build_count_rows, blocks[first:last], vocabulary, order, derived_orders)
        for first, last in _group_blocks(blocks, max_rows // (2 + len(derived_orders)))
    ]


def _group_blocks(blocks: list[BlockRef], max_rows: int) -> Iterator[tuple[int, int]]:
    first = size = 0
    for index, block in enumerate(blocks):
        if size and size + block.shape[0] > max_rows:
            yield first, index
            first, size = index, 0
        size += block.shape[0]
    yield first, len(blocks)


def _build_text_rows(
    preceding_blocks: list[BlockRef],
    run: list[BlockRef],
    stored_vocabulary: StoredValue[Vocabulary],
    order: int,
    position: int,
    sample: HeldoutSample | None,
) -> Rows:
    vocabulary, earlier = stored_vocabulary.load(), list(preceding_blocks)
    ids = concatenate_ids(run, vocabulary)
    context_length = 0
    # The first sentence may have started in an earlier block.
    while context_length < order - 1 and BOS not in ids[: context_length + 1]:
        tail = remap_block_ids(earlier.pop().block.load(), vocabulary)[-order:]
        ids, context_length = np.append(tail, ids), context_length + len(tail)
    offsets = np.flatnonzero(ids[context_length:] != BOS)
    values = np.empty(0, np.int64)
    if sample is not None:
        is_heldout = (position + offsets) % sample.period >= sample.period - sample.length
        values = np.where(
            is_heldout, encode_heldout_values(position + offsets, sample.in_corpus), 1
        )
        if not sample.in_corpus:
            offsets, values = offsets[is_heldout], values[is_heldout]
    rows = np.empty((len(offsets), order), np.int32)
    _copy_rows(ids, offsets + context_length, rows)
    return Rows(rows, values)


@kernel
def _copy_rows(ids: Int32Array, offsets: Int64Array, rows: Int32Array) -> None:
    for row in range(len(offsets)):
        offset, ended = np.uint32(offsets[row]), 0
        for column in range(rows.shape[1]):
            word = ids[offset]
            rows[row, column] = word | -ended  # NO_WORD has all bits set
            ended = word == BOS
            offset = np.uint32(offset - 1 + ended)


def _build_count_rows(
    run: list[BlockRef],
    stored_vocabulary: StoredValue[Vocabulary],
    order: int,
    derived_orders: tuple[int, ...],
) -> Rows:
    vocabulary, parts = stored_vocabulary.load(), []
    for block in (part.block.load() for part in run):
        assert isinstance(block, CountBlock)
        ids = remap_block_ids(block, vocabulary)
        is_predicted = ids[:, 0] != BOS
        is_short = (ids[:, order - 1 :] == NO_WORD).all(axis=1)
        contexts = np.insert(ids[is_short, : order - 1], 0, len(vocabulary), axis=1)
        parts += [
            Rows(ids[is_predicted], block.counts[is_predicted]),
            Rows(contexts, block.counts[is_short]),
            *_derive_lower_orders(Rows(ids, block.counts), derived_orders),
        ]
    return Rows.from_parts(parts, sum(len(part.ids) for part in parts), order)


def _derive_lower_orders(listed: Rows, derived_orders: tuple[int, ...]) -> Iterator[Rows]:
    """Yield the n-grams of `derived_orders` within the `listed` n-grams of the next listed order.

    Each occurrence is yielded once: it is the prefix of a listed n-gram or, near the end of a
    sentence, a later part of the n-gram that ends with `</s>`.
    """
    if not derived_orders:
        return
    ids, counts = listed
    lengths, ends_sentence = (ids != NO_WORD).sum(axis=1), ids[:, 0] == EOS
    for order in derived_orders:
        source_order = next(n for n in itertools.count(order) if n not in derived_orders)
        is_source = (order < lengths) & (lengths <= source_order)
        for column in range(min(source_order, ids.shape[1]) - order + 1):
            stop = column + order
            is_counted = (lengths == stop) | (ends_sentence & (lengths > stop))
            is_counted &= is_source & (ids[:, column] != BOS)
            yield Rows(ids[is_counted, column:stop], counts[is_counted])
