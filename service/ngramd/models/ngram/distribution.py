"""Computing the next-token distribution of a state, without a lookup for every word.

Only the successors of the last word can match more than a unigram. The other words, the tail, are
in proportion to their unigram probabilities, or all equal under the flat rule.
"""

import math
from functools import lru_cache, partial
from random import Random
from typing import NamedTuple, Self

import numpy as np

from ngramd.common.arrays import Array, BoolArray, Float64Array, Int32Array, Int64Array, UInt8Array
from ngramd.jit import kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.jit.pointers import get_pointer
from ngramd.models.base import find_top_k_candidates, select_top_k
from ngramd.models.ngram.lookup import LN_10, NO_HISTORY, check_states, read_backoff
from ngramd.models.ngram.scoring import score_alternatives, score_sequences
from ngramd.models.ngram.successors import (
    MIN_CACHED_LOOKUPS,
    SuccessorFinder,
    SuccessorList,
    Successors,
    filter_successors,
    get_successor,
    unpack_successors,
)
from ngramd.models.ngram.table import NgramTables, count_tables, get_table
from ngramd.models.sampling import is_preceding, sample_nucleus
from ngramd.vocabulary.vocabulary import BOS, EOS, FIRST_WORD, UNK

CACHED_TEMPERATURE_COUNT = 4
MIN_MASS = 1e-200  # below it, weights that matter may have underflowed
_EOS_IDS = np.array([EOS], np.int32)
_NO_IDS = np.empty(0, np.int32)


class DenseDistributions:
    """A calculator of the log probability of every token id after a state, under any rule.

    `BackoffDistributions` is faster under the backoff rule.
    """

    def __init__(
        self, tables: NgramTables, successors: Successors, empty_state: Int64Array, is_flat: bool
    ) -> None:
        self._tables, self._successors = tables, successors
        self._is_flat = is_flat and len(tables.descriptors) > 1
        all_ids = np.arange(len(successors.offsets) - 1, dtype=np.int32)
        self._unigram_log_probs = score_alternatives(tables, empty_state, all_ids)

    def compute_distribution(self, state: Int64Array) -> Float64Array:
        """Return the log probability of every id after `state`, with -inf for `<s>`."""
        _sum_backoffs(*self._tables, state)  # which checks `state`
        listed_ids = _list_special_tokens_and_successors(self._successors, state[0])
        log_probs = self._unigram_log_probs.copy()
        if self._is_flat and state[0] != NO_HISTORY:
            log_probs[:] = 0
        log_probs[listed_ids] = -math.inf
        tail_id = np.array([log_probs.argmax()], np.int32)  # its score scales the whole tail
        if log_probs[tail_id] > -math.inf:
            log_probs += score_alternatives(self._tables, state, tail_id) - log_probs[tail_id]
        log_probs[listed_ids] = score_alternatives(self._tables, state, listed_ids)
        log_probs[BOS] = -math.inf
        return log_probs


@kernel
def _list_special_tokens_and_successors(successors: Successors, word: int) -> Int32Array:
    """Return the ids of the special tokens, then the successors of `word` unless it is negative."""
    offsets = successors.offsets
    start, stop = (offsets[word], offsets[word + 1]) if word >= 0 else (0, 0)
    ids = np.arange(FIRST_WORD + stop - start, dtype=np.int32)
    for index in range(start, stop):
        ids[FIRST_WORD + index - start] = get_successor(successors, index)
    return ids


class UnigramWeights(NamedTuple):
    """The sampling weights of the words at one temperature, indexed by unigram rank."""

    ids: Int32Array
    weights: Float64Array  # relative to that of rank 0
    suffix_sums: Float64Array  # with a final 0; unlike prefix sums, they preserve small weights


class UnigramTail(NamedTuple):
    """The words of a rank below `stop` and not in `excluded_ranks`, with weights times `scale`."""

    unigrams: UnigramWeights
    excluded_ranks: Int32Array  # ascending
    stop: int
    scale: float
    mass: float

    def sample_token(self, rng: Random) -> tuple[int, float]:
        """Return the id and the weight of one word, drawn in proportion to its weight."""
        ids, weights, suffix_sums = self.unigrams
        target = rng.random() * self.mass / self.scale
        rank, _ = _accumulate_tail(suffix_sums, self.excluded_ranks, self.stop, target)
        return int(ids[rank]), weights.item(rank) * self.scale

    def select_higher_ranked_tokens(self, token: int, weight: float) -> Self:
        """Return the words with a weight above `weight`, or equal to it and an id below `token`."""
        ids, weights, suffix_sums = self.unigrams
        stop = _count_preceding_ranks(ids, weights, self.stop, self.scale, token, weight)
        _, mass = _accumulate_tail(suffix_sums, self.excluded_ranks, stop, math.inf)
        return type(self)(self.unigrams, self.excluded_ranks, stop, self.scale, mass * self.scale)


class BackoffDistributions:
    """Next-token prediction and sampling under the backoff rule.

    Both take time proportional to the successor count, except where every id is written.
    """

    def __init__(
        self,
        tables: NgramTables,
        successors: Successors,
        sorted_ids: Int32Array,
        unigram_log10_probs: Float64Array,
    ) -> None:
        """`sorted_ids` lists all ids by descending `unigram_log10_probs`, then by id."""
        self._tables, self._finder = tables, SuccessorFinder(tables, successors)
        self._successors, self._unigram_log10_probs = successors, unigram_log10_probs
        self._sorted_ids = sorted_ids[sorted_ids >= FIRST_WORD]
        self._sorted_log10_probs = unigram_log10_probs[self._sorted_ids]
        self._ranks = np.zeros(len(sorted_ids), np.int32)
        self._ranks[self._sorted_ids] = np.arange(len(self._sorted_ids))
        self._all_allowed = np.ones(len(sorted_ids), bool)
        self._get_unigram_weights = lru_cache(CACHED_TEMPERATURE_COUNT)(
            partial(_compute_unigram_weights, self._sorted_ids, self._sorted_log10_probs)
        )

    def compute_distributions(self, states: Int64Array) -> Float64Array:
        """Return the log probability of every id after each of `states`, with -inf for `<s>`."""
        log_probs = np.empty((len(states), len(self._unigram_log10_probs)))
        memory, descriptors = self._tables
        incomplete_rows = _write_distributions(
            memory, descriptors, *self._successors, self._unigram_log10_probs, states, log_probs
        )
        for row in incomplete_rows.tolist():
            offsets = _sum_backoffs(*self._tables, states[row]) * LN_10
            for length, item in enumerate(self._finder.find_successor_lists(states[row]), 1):
                _scatter_values(item.ids, item.log10_probs, LN_10, offsets[length], log_probs[row])
        sequence_offsets = np.arange(len(states) + 1)
        for token in (UNK, EOS):  # successor lists have no special tokens
            ids = np.full(len(states), token, np.int32)
            log_probs[:, token] = score_sequences(self._tables, states, ids, sequence_offsets)[0]
        log_probs[:, BOS] = -math.inf
        return log_probs

    def find_top_k(self, state: Int64Array, k: int, is_allowed: BoolArray | None) -> Int32Array:
        """Return the `k` most probable words after `state`, of the ids for which `is_allowed`."""
        offsets = _sum_backoffs(*self._tables, state)
        lists = self._finder.find_successor_lists(state)
        ids, log10_probs, excluded_ranks = _NO_IDS, np.empty(0), _NO_IDS
        if lists:
            ids, log10_probs = lists[0].ids, lists[0].log10_probs + offsets[1]
            excluded_ranks = self._get_unigram_ranks(lists[0])
        for length, successors in enumerate(lists[1:], 2):
            _scatter_values(
                successors.indices, successors.log10_probs, 1.0, offsets[length], log10_probs
            )
        if is_allowed is None:
            is_allowed = self._all_allowed
        else:
            [indices] = is_allowed.take(ids).nonzero()
            ids, log10_probs = ids[indices], log10_probs[indices]
        ranks = _find_tail_ranks(self._sorted_ids, is_allowed, excluded_ranks, k)
        tail_log10_probs = self._sorted_log10_probs[ranks] + offsets[0]
        indices = find_top_k_candidates(log10_probs, k)
        ids = np.concatenate([ids[indices], self._sorted_ids[ranks]])
        return select_top_k(ids, np.concatenate([log10_probs[indices], tail_log10_probs]), k)

    def sample_token(
        self, state: Int64Array, temperature: float, top_p: float, rng: Random
    ) -> int | None:
        """Return a word's id or EOS, drawn after `state` with `temperature`, then `top_p`.

        Returns None if the weights underflow.
        """
        offsets = _sum_backoffs(*self._tables, state).tolist()
        lists = self._finder.find_successor_lists(state)
        maxima = [
            self._sorted_log10_probs.item(0) + offsets[0],
            *[item.max_log10_prob + offsets[length] for length, item in enumerate(lists, 1)],
            score_alternatives(self._tables, state, _EOS_IDS).item() / LN_10,
        ]
        maximum = max(maxima)
        scales = [10 ** ((value - maximum) / temperature) for value in maxima]
        unigrams = self._get_unigram_weights(temperature)
        ids = np.concatenate([lists[0].ids if lists else _NO_IDS, _EOS_IDS])
        weights = np.empty(len(ids))
        weights[-1], excluded_ranks, tail_mass = scales[-1], _NO_IDS, unigrams.suffix_sums[0]
        for length, successors in enumerate(lists, 1):
            cached = successors.sampling_weights
            if cached is None or cached[0] != temperature:
                cached = self._compute_sampling_weights(successors, length, temperature)
                successors.sampling_weights = cached
            if length == 1:
                excluded_ranks, tail_mass = self._get_unigram_ranks(successors), cached[2]
                np.multiply(cached[1], scales[1], out=weights[:-1])
            else:
                _scatter_values(successors.indices, cached[1], scales[length], 0.0, weights)
        tail_mass *= scales[0]
        # Longer contexts overwrite the other maxima, which can then exceed every final weight.
        if not (max(scales[-2:]) > MIN_MASS or weights.sum() + tail_mass > MIN_MASS):
            return None
        tail = UnigramTail(unigrams, excluded_ranks, len(unigrams.ids), scales[0], tail_mass)
        return sample_nucleus(ids, weights, top_p, rng, tail)

    def _get_unigram_ranks(self, successors: SuccessorList) -> Int32Array:
        """Return the unigram ranks of `successors`, in ascending order."""
        if successors.unigram_ranks is None:
            ranks = self._ranks.take(successors.ids)
            ranks.sort()
            successors.unigram_ranks = ranks
        return successors.unigram_ranks

    def _compute_sampling_weights(
        self, successors: SuccessorList, length: int, temperature: float
    ) -> tuple[float, Float64Array, float]:
        """Return `temperature`, the sampling weights of `successors`, and the tail mass.

        The tail mass is the total unigram weight of the words that are not in `successors`. It is
        computed only if the context's `length` is 1, and is 0 otherwise.
        """
        weights = _compute_weights(successors.log10_probs, successors.max_log10_prob, temperature)
        tail_mass = 0.0
        if length == 1:
            suffix_sums = self._get_unigram_weights(temperature).suffix_sums
            ranks = self._get_unigram_ranks(successors)
            _, tail_mass = _accumulate_tail(suffix_sums, ranks, len(self._sorted_ids), math.inf)
        return temperature, weights, tail_mass


def _compute_unigram_weights(
    ids: Int32Array, log10_probs: Float64Array, temperature: float
) -> UnigramWeights:
    """Return the weights at `temperature` of `ids`, whose `log10_probs` are descending."""
    weights = _compute_weights(log10_probs, log10_probs[0], temperature)
    return UnigramWeights(ids, weights, np.append(weights[::-1].cumsum()[::-1], 0.0))


@kernel
def _sum_backoffs(memory: UInt8Array, descriptors: Array, state: Int64Array) -> Float64Array:
    """Return, for each length from 0, the summed log10 backoffs of `state`'s longer contexts.

    Raises InputError unless `state` is valid in `NgramTables(memory, descriptors)`.
    """
    tables = NgramTables(memory, descriptors)
    check_states(tables, get_pointer(state), ZERO + 1, len(state))
    sums = np.zeros(count_tables(tables), np.float64)
    for length in range(count_tables(tables) - 1, 0, -1):
        backoff = read_backoff(get_table(tables, length - 1), length, state[length - 1])
        sums[length - 1] = sums[length] + backoff
    return sums


@kernel
def _write_distributions(
    memory: UInt8Array,
    descriptors: Array,
    successor_offsets: Int64Array,
    packed: UInt8Array,
    bits: int,
    unigram_log10_probs: Float64Array,
    states: Int64Array,
    log_probs: Float64Array,
) -> Int64Array:
    """Write the log probability of each word after `states[row]` to `log_probs[row]`.

    Returns the rows in which only the tail is written, because `SuccessorFinder` caches their
    successor lists.
    """
    incomplete_rows, incomplete_count = np.empty(len(states), np.int64), ZERO
    for row in range(len(states)):
        state, target = states[row], log_probs[row]
        offsets = _sum_backoffs(memory, descriptors, state)
        tail_offset = offsets[0]
        for token in range(len(target)):
            target[token] = (unigram_log10_probs[token] + tail_offset) * LN_10
        word = state[0]
        if word < 0:
            continue
        if successor_offsets[word + 1] - successor_offsets[word] >= MIN_CACHED_LOOKUPS:
            incomplete_rows[incomplete_count] = row
            incomplete_count += 1
            continue
        ids, indices, log10_probs = unpack_successors(
            memory, descriptors, successor_offsets, packed, bits, word
        )
        for length in range(1, len(descriptors)):
            if state[length - 1] < 0:
                break
            ids, indices, log10_probs, _ = filter_successors(
                memory, descriptors, length, state[length - 1], ids, indices, log10_probs
            )
            _scatter_values(ids, log10_probs, LN_10, offsets[length] * LN_10, target)
    return incomplete_rows[:incomplete_count]


@kernel
def _compute_weights(log10_probs: Float64Array, maximum: float, temperature: float) -> Float64Array:
    """Return 10 ** ((`log10_probs` - `maximum`) / `temperature`), and 0 for a probability of 0."""
    weights, previous, weight = np.empty(len(log10_probs), np.float64), -math.inf, 0.0
    for i in range(len(log10_probs)):
        if log10_probs[i] != previous:  # a sorted list repeats most values
            previous = log10_probs[i]
            weight = math.exp((previous - maximum) / temperature * LN_10)
        weights[i] = weight
    return weights


@kernel
def _scatter_values(
    indices: Int32Array, values: Float64Array, scale: float, offset: float, target: Float64Array
) -> None:
    """Set `target[indices]` to `values` * `scale` + `offset`."""
    for i in range(len(indices)):
        target[indices[i]] = values[i] * scale + offset


@kernel
def _find_tail_ranks(
    sorted_ids: Int32Array, is_allowed: BoolArray, excluded_ranks: Int32Array, max_count: int
) -> Int64Array:
    """Return the first `max_count` ranks r where `is_allowed[sorted_ids[r]]` is true.

    The ranks in the ascending `excluded_ranks` are skipped.
    """
    ranks = np.empty(max_count, np.int64)
    count = position = ZERO
    for rank in range(len(sorted_ids)):
        if count == max_count:
            break
        if is_allowed[sorted_ids[rank]]:
            while position < len(excluded_ranks) and excluded_ranks[position] < rank:
                position += 1
            ranks[count] = rank
            count += position == len(excluded_ranks) or excluded_ranks[position] != rank
    return ranks[:count]


@kernel
def _accumulate_tail(
    suffix_sums: Float64Array, excluded_ranks: Int32Array, stop: int, target: float
) -> tuple[int, float]:
    """Sum the weights of the ranks below `stop` and not in `excluded_ranks`, up to `target`.

    Rank r has the weight `suffix_sums[r] - suffix_sums[r + 1]`. Returns the rank at which the sum
    exceeds `target`, and the sum up to the last excluded rank before it. If the sum never exceeds
    `target`, returns the last rank of positive weight and the total.
    """
    total, gap_start, low, high = 0.0, ZERO, ZERO, ZERO
    for i in range(len(excluded_ranks) + 1):
        gap_stop = min(excluded_ranks[i], stop) if i < len(excluded_ranks) else stop
        gap_mass = suffix_sums[gap_start] - suffix_sums[gap_stop]
        low, high = (gap_start, gap_stop - 1) if gap_mass > 0 else (low, high)
        if total + gap_mass > target:
            break
        total, gap_start = total + gap_mass, gap_stop + 1
        if gap_stop == stop:
            break
    threshold = max(suffix_sums[low] - (target - total), suffix_sums[high + 1])
    while low < high:
        middle = (low + high) >> 1
        is_reached = suffix_sums[middle + 1] < threshold or suffix_sums[middle + 1] == 0
        low, high = (low, middle) if is_reached else (middle + 1, high)
    return low, total


@kernel
def _count_preceding_ranks(
    ids: Int32Array, weights: Float64Array, stop: int, scale: float, token: int, weight: float
) -> int:
    """Return the number of ranks below `stop` that precede (`token`, `weight`).

    Rank r is (`ids[r]`, `weights[r] * scale`), and the ranks are in the order of `is_preceding`.
    """
    low, high = ZERO, stop
    while low < high:
        middle = (low + high) >> 1
        if is_preceding(ids[middle], weights[middle] * scale, token, weight):
            low = middle + 1
        else:
            high = middle
    return low
