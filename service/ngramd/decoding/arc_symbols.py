"""The texts of arcs as sequences of symbols: their words or their characters, as written."""

import itertools
from collections.abc import Iterable, Sequence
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
    words = " ".join(texts).split()
    # Nearly always an arc has one word or none, and then needs no splitting of its own.
    is_split = words == list(filter(None, texts))
    counts = map(bool, texts) if is_split else map(len, map(str.split, texts))
    return _number_symbols(words, counts), words


def split_text_symbols(tokenizer: Tokenizer, texts: Sequence[str]) -> ArcSymbols:
    """Return symbols for `texts` such that two paths have equal symbols if their texts are equal.

    These are words, unless `tokenizer` joins one of `texts` to the previous one without a space.
    """
    if tokenizer.has_word_units:
        return split_words(texts)[0]
    separated = [tokenizer.concatenate_texts(["a", text])[1:] for text in texts]
    if not tokenizer.counts_spaces and all(text[0] == " " for text in separated if text):
        return split_words(texts)[0]
    return _number_symbols("".join(separated), map(len, separated))


def _number_symbols(symbols: Sequence[str], counts: Iterable[int]) -> ArcSymbols:
    ids = map(dict[str, int]().setdefault, symbols, itertools.count())
    bounds = np.fromiter(itertools.accumulate(counts, initial=0), np.int64)
    return ArcSymbols(np.fromiter(ids, np.int64, len(symbols)), bounds)
