"""The input of the packer, which estimators, importers and mergers produce. Values are log10."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from ngramd.common.arrays import Float32Array, Int32Array
from ngramd.models.ngram.header import Smoothing
from ngramd.vocabulary.vocabulary import Vocabulary


class Shard(NamedTuple):
    """An unsorted batch of n-grams of one order, with their contexts and context backoffs.

    Each context, and each n-gram without its oldest word, must be an n-gram of the order below.
    The bigrams of one context must be in one shard. A longer context may be repeated, with the
    same backoff.
    """

    load_contexts: Callable[[], Int32Array]  # returns [contexts, order - 1], oldest word first
    backoffs: Float32Array  # by context
    context_indices: Int32Array  # by n-gram
    words: Int32Array  # by n-gram
    log_probs: Float32Array  # by n-gram; NaN marks a blank, which only leads to longer n-grams


ShardLoader: TypeAlias = Callable[[], Shard]


class EstimatedModel(NamedTuple):
    vocabulary: Vocabulary
    smoothing: Smoothing
    unigrams: Float32Array  # by id; NaN for a special token that the model lacks
    shards: list[list[ShardLoader]]  # by order from 2
