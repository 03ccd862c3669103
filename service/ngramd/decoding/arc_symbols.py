"""The texts of arcs as sequences of symbols: their words or their characters, as written."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int64Array
from ngramd.tokenization.base import Tokenizer


class ArcSymbols(NamedTuple):
    """Arc i has the occurrences from `bounds[i]` to `bounds[i + 1]`."""

    ids: Int64Array  # by occurrence: the index of the first occurrence of the same symbol
    bounds: Int64Array


def split_words(texts: Sequence[str]) -> tuple[ArcSymbols, list[str]]:
    """Return the symbols of `texts` split at whitespace, and the text of each occurrence."""
    words = list(itertools.chain.from_iterable(map(str.split, texts)))
    counts = map(len, map(str.split, texts))  # keeping the lists would run the garbage collector
    return _number_symbols(words, np.fromiter(counts, np.int64, len(texts))), words


def split_text_symbols(tokenizer: Tokenizer, texts: Sequence[str]) -> ArcSymbols:
    """Return symbols for `texts` such that two paths have equal symbols if their texts are equal.

    These are words, unless `tokenizer` joins one of `texts` to the previous one without a space.
    """
    if tokenizer.has_word_units:
        return split_words(texts)[0]
    separated = [tokenizer.concatenate_texts(["a", text])[1:] for text in texts]
    if not tokenizer.counts_spaces and all(text[0] == " " for text in separated if text):
        return split_words(texts)[0]
    return _number_symbols("".join(separated), np.fromiter(map(len, separated), np.int64))


def _number_symbols(symbols: Sequence[str], counts: Int64Array) -> ArcSymbols:
    ids = map(dict[str, int]().setdefault, symbols, itertools.count())
    bounds = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=bounds[1:])
    return ArcSymbols(np.fromiter(ids, np.int64, len(symbols)), bounds)
