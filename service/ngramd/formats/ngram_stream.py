"""The entries of a backoff model, as readers produce and writers take them. Values are log10."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int32Array
from ngramd.errors import DataError
from ngramd.tokenization.config import TokenizerConfig
from ngramd.vocabulary.vocabulary import Vocabulary


class Ngrams(NamedTuple):
    """Entries of one order, as an ARPA file lists them."""

    ids: Int32Array  # [n-grams, order]
    log_probs: Float32Array
    backoffs: Float32Array

    @classmethod
    def from_parts(cls, parts: Iterable["Ngrams"], order: int) -> "Ngrams":
        """Return the concatenation of zero or more `parts`, whose n-grams have `order` words."""
        empty = cls(np.empty((0, order), np.int32), *np.empty((2, 0), np.float32))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def select_rows(self, rows: Array | slice) -> "Ngrams":
        """Return the entries at `rows`, which are indices, a mask or a slice."""
        return Ngrams(self.ids[rows], self.log_probs[rows], self.backoffs[rows])


class NgramStream(NamedTuple):
    """A model's entries, of which some may be duplicates or lack their prefix or suffix."""

    vocabulary: Vocabulary
    counts: list[int]  # by order
    unigrams: Ngrams
    higher_orders: Iterator[Ngrams]  # in chunks, by ascending order
    tokenizer_config: TokenizerConfig | None = None  # if the file records one
    missing_prefix_error: DataError | None = None  # to raise, if the format forbids that case
