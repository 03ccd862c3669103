"""Texts as sequences of word ids, for comparison with each other.

Texts are folded to one case and then split into words, whatever the model's tokens are. `<s>` and
`</s>` are omitted, and unknown words are distinguished by their spelling.
"""

import itertools
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.ranking.boosts import find_unknown_words
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.encoder import TextRole
from ngramd.vocabulary.vocabulary import BOS, EOS


class EncodedWords(NamedTuple):
    """A batch of texts as word ids.

    Text i is `ids[offsets[i]:offsets[i + 1]]`. Equal words have equal ids.
    """

    ids: Int32Array
    offsets: Int64Array
    unknown_words: list[str]  # which have the ids after those of the vocabulary

    def allocate_table(self, dtype: type[np.generic]) -> Array:
        """Return an array of `dtype`, zero at each of `self.ids` and uninitialized elsewhere.

        Clearing an entry for every word of the vocabulary would dominate a small request.
        """
        table = np.empty(int(self.ids.max(initial=0)) + 1, dtype)
        table[self.ids] = 0
        return table


def split_sequences(ids: Int32Array, offsets: Int64Array) -> "list[array[int]]":
    """Return each `ids[offsets[i]:offsets[i + 1]]` as a type that rapidfuzz reads directly."""
    items = array("i", ids.astype(np.int32, copy=False).tobytes())
    return [items[start:end] for start, end in itertools.pairwise(offsets.tolist())]


def encode_words(scorer: Scorer, texts: Sequence[str], field: str) -> EncodedWords:
    """Return the word ids of the case-folded `texts`. `field` is the parameter that errors name."""
    scorer = scorer.get_word_scorer()
    folded_texts = list(map(str.casefold, texts))
    encoded = scorer.encoder.encode_texts(folded_texts, False, TextRole.PHRASE, field=field)
    ids, offsets = encoded.ids, encoded.offsets
    indices, spellings = find_unknown_words(scorer, encoded, False)
    new_ids = dict(zip(dict.fromkeys(spellings), itertools.count(len(scorer.model.vocabulary))))
    ids[indices] = list(map(new_ids.__getitem__, spellings))
    if len(boundaries := np.flatnonzero((ids == BOS) | (ids == EOS))):
        ids, offsets = np.delete(ids, boundaries), offsets - np.searchsorted(boundaries, offsets)
    return EncodedWords(ids, offsets, list(new_ids))
