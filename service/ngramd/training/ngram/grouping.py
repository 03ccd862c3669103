"""Finding the distinct n-grams of a leaf's rows, at every order.

Rows are grouped, never sorted: by their last but one word, then each group by the word before,
and so on. After each step a group is one context, and its distinct last words are its n-grams.
"""

from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Int32Array
from ngramd.jit import kernel
from ngramd.training.ngram.rows import NO_WORD

# The fields of a member: its row index, context index, last word and latest n-gram index.
ROW, GROUP, WORD, NGRAM, FIELD_COUNT = range(5)


class Contexts(NamedTuple):
    """The contexts h of one order. h' is h without its oldest word."""

    oldest: Int32Array
    shorter: Int32Array  # the index of h' in the order below


class Level(NamedTuple):
    """The n-grams hw of one order, grouped by context."""

    contexts: Contexts
    context_indices: Int32Array  # the index of h
    words: Int32Array  # w
    shorter: Int32Array  # the index of h'w in the order below; in the first level, w

    @classmethod
    def from_node(cls, context: tuple[int, ...], words: Int32Array) -> "Level":
        contexts = Contexts(np.array(context[:1] or [NO_WORD], np.int32), np.zeros(1, np.int32))
        return cls(contexts, np.zeros(len(words), np.int32), words, words)


class EndingRows(NamedTuple):
    """The rows whose length is that of one order, and the index of each one's n-gram."""

    rows: Int32Array
    ngrams: Int32Array


def group_rows(ids: Int32Array, depth: int, max_id: int) -> tuple[list[Level], list[EndingRows]]:
    """Return a level and its ending rows for each order of `ids` from `depth + 2` up.

    All contexts in `ids` share their last `depth` words. A level has each n-gram that is a row or a
    suffix of one. No id may exceed `max_id`.
    """
    members = np.zeros((len(ids), FIELD_COUNT), np.int32)
    members[:, ROW] = np.arange(len(members))
    members[:, WORD] = members[:, NGRAM] = ids[:, 0]
    levels, endings = [], []
    for column in range(depth + 1, ids.shape[1]):
        members, contexts, ended = _split_groups(
            ids, column, members, np.zeros(max_id + 1, np.int32)
        )
        levels.append(Level(contexts, *_merge_ngrams(members, np.zeros(max_id + 1, np.int32))))
        endings.append(ended)
    return levels, [*endings[1:], EndingRows(members[:, ROW].copy(), members[:, NGRAM].copy())]


@kernel
def _index_group_words(
    members: Int32Array, words: Int32Array, latest: Int32Array
) -> tuple[Int32Array, Int32Array]:
    """Return the distinct (group, word) pairs, and replace each of `words` by its pair's index.

    `latest` holds each word's last index plus 1, which is stale if it predates the group. Most
    groups are tiny, so one branchless loop is faster than a loop for each group.
    """
    groups, distinct = np.empty(len(words), np.int32), np.empty(len(words), np.int32)
    pair_count = first = previous = 0
    for i in range(len(words)):
        group, word = members[i, GROUP], np.uint32(words[i])
        first += (pair_count - first) * (group != previous)
        groups[np.uint32(pair_count)] = group
        distinct[np.uint32(pair_count)] = word
        previous = group
        last_pair = latest[word]
        pair_count += last_pair <= first
        latest[word] = last_pair + (pair_count - last_pair) * (last_pair <= first)
        words[i] = latest[word] - 1
    return groups[:pair_count].copy(), distinct[:pair_count].copy()


@kernel
def _split_groups(
    ids: Int32Array, column: int, members: Int32Array, latest: Int32Array
) -> tuple[Int32Array, Contexts, EndingRows]:
    """Return `members` regrouped by `column` of `ids`, their contexts, and the ended rows.

    A row has ended, and is removed from the members, if it has NO_WORD in `column`.
    """
    words, retained_count, ended_count = np.empty(len(members), np.int32), 0, 0
    for i in range(len(members)):
        words[i] = ids[np.uint32(members[i, ROW]), column]
        ended_count += words[i] == NO_WORD
    rows, ngrams = np.empty(ended_count + 1, np.int32), np.empty(ended_count + 1, np.int32)
    for i in range(len(members)):
        rows[np.uint32(i - retained_count)] = members[i, ROW]
        ngrams[np.uint32(i - retained_count)] = members[i, NGRAM]
        word = words[np.uint32(retained_count)] = words[i]
        for field in range(FIELD_COUNT):
            members[np.uint32(retained_count), field] = members[i, field]
        retained_count += word != NO_WORD
    shorter, oldest = _index_group_words(members, words[:retained_count], latest)
    starts = np.zeros(len(oldest) + 1, np.uint32)
    for i in range(retained_count):
        starts[np.uint32(words[i] + 1)] += 1
    for group in range(len(oldest)):
        starts[group + 1] += starts[group]
    regrouped = np.empty((retained_count, FIELD_COUNT), np.int32)
    for i in range(retained_count):
        write_index = starts[np.uint32(words[i])]
        starts[np.uint32(words[i])] += 1
        for field in range(FIELD_COUNT):
            regrouped[write_index, field] = members[i, field]
        regrouped[write_index, GROUP] = words[i]
    return (
        regrouped,
        Contexts(oldest, shorter),
        EndingRows(rows[:ended_count], ngrams[:ended_count]),
    )


@kernel
def _merge_ngrams(
    members: Int32Array, latest: Int32Array
) -> tuple[Int32Array, Int32Array, Int32Array]:
    """Return the context index, word and suffix index of each distinct n-gram of `members`.

    The NGRAM field of each of `members` is set to the index of its n-gram.
    """
    ngram_indices = members[:, WORD].copy()
    context_indices, words = _index_group_words(members, ngram_indices, latest)
    shorter = np.empty(len(words), np.int32)
    for i in range(len(members)):
        ngram = np.uint32(ngram_indices[i])
        shorter[ngram], members[i, NGRAM] = members[i, NGRAM], ngram
    return context_indices, words, shorter


def decode_contexts(
    orders: list[Contexts], suffix: tuple[int, ...], indices: Int32Array | None
) -> Int32Array:
    """Return the word ids, oldest first, of the contexts at `indices` in `orders[-1]`.

    Each row ends in `suffix`. If `indices` is None, all contexts are decoded.
    """
    index = np.arange(len(orders[-1].oldest), dtype=np.int32) if indices is None else indices.copy()
    ids = np.empty((len(index), len(orders) + len(suffix)), np.int32)
    for column, contexts in enumerate(reversed(orders)):
        _decode_column(contexts.oldest, contexts.shorter, index, ids, column)
    ids[:, len(orders) :] = suffix
    return ids


@kernel
def _decode_column(
    oldest: Int32Array, shorter: Int32Array, index: Int32Array, ids: Int32Array, column: int
) -> None:
    for row in range(len(ids)):
        ids[row, column], index[row] = oldest[index[row]], shorter[index[row]]
