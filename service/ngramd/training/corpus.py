"""Encoding the input once into blocks of word ids, and selecting the vocabulary."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import xxhash

from ngramd.common.arrays import Int32Array, Int64Array
from ngramd.errors import DataError
from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore, StoredValue
from ngramd.formats.count_files import read_counts
from ngramd.formats.count_parser import CountBlock, compute_word_frequencies, encode_counts
from ngramd.formats.word_list import match_normal_forms
from ngramd.io.container import is_container
from ngramd.io.text_files import Source, expand_paths
from ngramd.tokenization.base import Tokenizer
from ngramd.training.corpus_blocks import Block, encode_block, read_corpus
from ngramd.vocabulary.scanner import pad_buffer, split_text
from ngramd.vocabulary.vocabulary import FIRST_WORD, UNK, Vocabulary

ChunkT = TypeVar("ChunkT")
BLOCK_BYTES = 1 << 23  # an upper bound; blocks may take a quarter of the resident memory
WORDS_PER_MERGE = 1 << 18


class BlockRef(NamedTuple):
    """A stored block, with the metadata that is needed without loading it."""

    block: StoredValue[Block | CountBlock]
    shape: tuple[int, ...]  # of its ids
    digest: bytes


@dataclass(frozen=True)
class VocabularyConfig:
    """The words that the vocabulary keeps. All others become `<unk>`."""

    word_list: list[str] | None = None
    max_words: int | None = None
    min_count: int | None = None


class Corpus(NamedTuple):
    vocabulary: Vocabulary  # most frequent first, ties in byte order, for any line order
    frequencies: Int64Array  # by id, special tokens included
    blocks: list[BlockRef]


def encode_corpus(
    sources: Iterable[Source],
    tokenizer: Tokenizer,
    vocabulary_config: VocabularyConfig,
    job: Job,
    max_count_order: int | None = None,
) -> Corpus:
    """Return `sources` as blocks of ids, with the vocabulary that `vocabulary_config` selects.

    If `max_count_order` is set, `sources` are count files, which are read up to that order.
    """
    word_counter, sources = _WordCounter(job), _reject_model_files(sources)
    if max_count_order is None:
        encode = partial(encode_block, tokenizer=tokenizer)
        chunks = read_corpus(sources, tokenizer)
        blocks = _encode_chunks(encode, chunks, "corpus", job, word_counter)
        empty_message = "The corpus has no words. Give text with one sentence per line."
    else:
        parse = partial(encode_counts, tokenizer=tokenizer, order=max_count_order)
        blocks = _encode_chunks(parse, read_counts(sources), "corpus", job, word_counter)
        empty_message = (
            f"The counts list no n-grams of up to order={max_count_order} words. If they list "
            "only longer ones, set order to that length."
        )
    if not blocks:
        raise DataError(empty_message)
    return Corpus(*word_counter.select_vocabulary(vocabulary_config), blocks)


def encode_heldout_text(
    sources: Iterable[Source], tokenizer: Tokenizer, job: Job
) -> list[BlockRef]:
    """Return the held-out text in `sources` as blocks of ids."""
    chunks = read_corpus(_reject_model_files(sources), tokenizer)
    encode = partial(encode_block, tokenizer=tokenizer)
    blocks = _encode_chunks(encode, chunks, "heldout", job, None)
    if not blocks:
        raise DataError("The held-out text has no words. Give text with one sentence per line.")
    return blocks


def remap_block_ids(block: Block | CountBlock, vocabulary: Vocabulary) -> Int32Array:
    """Return the ids of `block` in `vocabulary`. An id of -1 is unchanged."""
    words = pad_buffer(block.words)
    ids: Int32Array = np.append(
        np.maximum(vocabulary.find_spans(words, split_text(words)[0]), UNK), np.int32(-1)
    )
    return ids.take(block.ids)


def concatenate_ids(blocks: list[BlockRef], vocabulary: Vocabulary) -> Int32Array:
    """Return the ids in `vocabulary` of all `blocks`, as one array."""
    return np.concatenate([remap_block_ids(ref.block.load(), vocabulary) for ref in blocks])


def _encode_chunks(
    encode: Callable[[ChunkT], Block | CountBlock | None],
    chunks: Iterable[ChunkT],
    name: str,
    job: Job,
    word_counter: "_WordCounter | None",
) -> list[BlockRef]:
    tasks = (
        (job.create_store(n * BLOCK_BYTES * 4), f"{name}-{n}", chunk)
        for n, chunk in enumerate(chunks)
    )
    blocks = list[BlockRef]()
    for block_ref in job.cluster.map(partial(_encode_chunk, encode), tasks, "Reading"):
        if block_ref is not None:
            blocks.append(block_ref)
            if word_counter is not None:
                word_counter.add_block(*block_ref.block.load()[:2])
    return blocks


def _encode_chunk(
    encode: Callable[[ChunkT], Block | CountBlock | None], task: tuple[SpillStore, str, ChunkT]
) -> BlockRef | None:
    store, name, chunk = task
    block = encode(chunk)
    if block is None:
        return None
    digest = xxhash.xxh3_128()
    for field in block:
        digest.update(field)  # type: ignore[arg-type]
    return BlockRef(store.store_value(name, block), block.ids.shape, digest.digest())


class _WordCounter:
    """An accumulator of word counts over the blocks' vocabularies.

    Pending vocabularies are merged whenever they exceed half the size of the merged one.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.words, self.frequencies = job, list[bytes](), list[Int64Array]()
        self.merged_count = self.pending_count = 0

    def add_block(self, words: bytes, frequencies: Int64Array) -> None:
        self.words.append(words)
        self.frequencies.append(frequencies.copy())
        self.pending_count += len(frequencies)
        if self.pending_count > max(self.merged_count // 2, WORDS_PER_MERGE):
            self._merge_vocabularies()

    def select_vocabulary(self, config: VocabularyConfig) -> tuple[Vocabulary, Int64Array]:
        """Return the vocabulary that `config` selects, and the frequency of each of its ids."""
        word_list, row_shape = config.word_list or [], self.frequencies[0].shape[1:]
        if word_list:
            word_list = match_normal_forms(word_list, self._merge_vocabularies()[0])
        self.words.append("\n".join(word_list).encode())
        self.frequencies.append(np.zeros((len(word_list), *row_shape), np.int64))
        vocabulary, ids = self._merge_vocabularies()
        (frequencies,), sorted_ids = self.frequencies, vocabulary.sort_ids_by_bytes()
        frequencies = compute_word_frequencies(frequencies) if frequencies.ndim > 1 else frequencies
        sorted_ids = sorted_ids[sorted_ids >= FIRST_WORD]
        if word_list:
            sorted_ids = sorted_ids[np.isin(sorted_ids, ids[-len(word_list) :])]
        by_frequency = np.argsort(-frequencies[sorted_ids], kind="stable")
        sorted_ids = sorted_ids[by_frequency[: config.max_words]]
        if config.min_count:
            sorted_ids = sorted_ids[frequencies[sorted_ids] >= config.min_count]
            if not len(sorted_ids):
                raise DataError(f"No word has a count of {config.min_count}. Lower min_count.")
        sorted_ids = np.append(np.arange(FIRST_WORD), sorted_ids)
        selected_frequencies = frequencies[sorted_ids]
        selected_frequencies[UNK] += frequencies.sum() - selected_frequencies.sum()
        return vocabulary.select_words(sorted_ids), selected_frequencies

    def _merge_vocabularies(self) -> tuple[Vocabulary, Int32Array]:
        vocabulary, ids = Vocabulary.from_text(b"".join(self.words))
        frequencies = np.zeros((len(vocabulary), *self.frequencies[0].shape[1:]), np.int64)
        np.add.at(frequencies, ids, np.concatenate(self.frequencies))
        self.words, self.frequencies = [vocabulary.serialize_words()], [frequencies]
        self.merged_count, self.pending_count = len(vocabulary), 0
        self.job.reserve_vocabulary(len(vocabulary))
        return vocabulary, ids


def _reject_model_files(sources: Iterable[Source]) -> Iterator[Source]:
    for source in sources:
        for path in expand_paths([Path(source)]) if isinstance(source, os.PathLike) else []:
            if is_container(path):
                raise DataError(f"{path} is a model, not text. Leave it out of the corpus.")
        yield source
