"""Drawing the next token of a backoff model by rejection, without enumerating the successors.

With B the product of the longer contexts' backoff weights, P(w | h) is a base, B P(w | last word),
plus an excess that only words with a trigram can have. Each round proposes from one of:

- the base of the words that are not successors of the last word, by their unigrams;
- the base of the successors. They are sorted, so the first of a block bounds the whole block;
- the excess, by scanning the successors until it exceeds a random target.

An interpolated model's excess sums to 1 - B, up to quantization error. A slack is therefore added,
the largest such error in a sample of states, and a target within the slack is rejected. In a state
with a larger error, the last successors lose that much of their excess. With Katz backoff or
pruning the sum can be any value up to 1, and the slack covers all of it.
"""

import math
from random import Random

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array, UInt8Array
from ngramd.jit import inline, kernel
from ngramd.jit.intrinsics import ZERO, shift_right, wrapping_multiply
from ngramd.jit.pointers import allocate_on_stack, get_pointer
from ngramd.models.base import LanguageModel
from ngramd.models.ngram.lookup import check_states, read_backoff
from ngramd.models.ngram.scoring import score_alternatives, score_sequences
from ngramd.models.ngram.successors import Successors, get_successor
from ngramd.models.ngram.table import (
    ABSENT,
    CHUNK_SIZE,
    NgramTables,
    count_tables,
    find_slots,
    get_table,
)
from ngramd.vocabulary.vocabulary import BOS, EOS

NO_TOKEN = -1
MAX_ROUNDS = 1_000  # after which computing the whole distribution is faster
MIN_BATCH_SIZE = 16  # of the successors that are looked up together; it doubles up to CHUNK_SIZE
CALIBRATION_STATE_COUNT = 256
MAX_QUANTIZATION_ERROR = 0.1  # a larger error in the excess has another cause


class RejectionSampler:
    def __init__(self, model: LanguageModel, tables: NgramTables, successors: Successors) -> None:
        self._tables, self._successors = tables, successors
        unigram_sums = np.exp(model.compute_distribution(model.get_start_state(False))).cumsum()
        self._arguments = *tables, *successors, unigram_sums  # Numba is slow to unbox a named tuple
        self._slack = self._measure_probability_slack(model)

    def sample_token(self, state: Int64Array, rng: Random) -> int | None:
        """Return an id drawn from the distribution after `state`, or None after MAX_ROUNDS."""
        token = _sample_token(*self._arguments, state, self._slack, rng.getrandbits(63))
        return None if token == NO_TOKEN else token

    def _measure_probability_slack(self, model: LanguageModel) -> float:
        """Return the slack for `model`, measured on the states of sampled sentences."""
        states, max_error = model.get_start_state(True)[None], 0.0
        for seed in range(CALIBRATION_STATE_COUNT):
            weight = _compute_base_weight(self._tables, states[0])
            _, excess = _scan_excess_probability(
                self._tables, self._successors, states[0], weight, math.inf
            )
            if excess:
                max_error = max(max_error, abs(excess - max(1 - weight, 0)))
            token = _sample_token(*self._arguments, states[0], max_error, seed)
            ids = np.array([BOS if token in (EOS, NO_TOKEN) else token], np.int32)
            states = model.advance_states(states, ids, np.arange(2))
        return max_error if max_error < MAX_QUANTIZATION_ERROR else 1 + max_error


@inline
def _generate_uniform_float(seed: int, index: int) -> float:
    """Return item `index` of the SplitMix64 sequence for `seed`, in [0, 1)."""
    bits = seed ^ wrapping_multiply(index + 1, -0x61C8864680B583EB)
    bits = wrapping_multiply(bits ^ shift_right(bits, 30), -0x40A7B892E31B1A47)
    bits = wrapping_multiply(bits ^ shift_right(bits, 27), -0x6B2FB644ECCEEE15)
    return shift_right(bits ^ shift_right(bits, 31), 11) / (1 << 53)


@inline
def _find_upper_bound(sums: Float64Array, target: float) -> int:
    """Return the first index at which the ascending `sums` exceed `target`, or the last index."""
    low, high = 0, len(sums) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if sums[middle] > target else (middle + 1, high)
    return low


@kernel
def _compute_base_weight(tables: NgramTables, state: Int64Array) -> float:
    """Return the product of the backoff weights of `state`'s contexts of two or more words."""
    log10_weight = 0.0
    for length in range(2, count_tables(tables)):
        log10_weight += read_backoff(get_table(tables, length - 1), length, state[length - 1])
    return float(10.0**log10_weight)


@kernel
def _truncate_state(state: Int64Array) -> Int64Array:
    """Return the state whose context is only the last word of `state`."""
    truncated = np.full(len(state), ABSENT, np.int64)
    truncated[0] = state[0]
    return truncated


@kernel
def _scan_excess_probability(
    tables: NgramTables, successors: Successors, state: Int64Array, weight: float, target: float
) -> tuple[int, float]:
    """Return the word at which the summed excess exceeds `target`, or NO_TOKEN, and that sum.

    The sum is over the `successors` of the last word of `state`. `weight` is
    `_compute_base_weight(tables, state)`.
    """
    if count_tables(tables) < 3 or state[0] < 0 or state[1] < 0:
        return NO_TOKEN, 0.0
    bigram_state, matches = _truncate_state(state), np.empty(CHUNK_SIZE, np.int32)
    contexts = allocate_on_stack(CHUNK_SIZE, np.int64)
    slots = allocate_on_stack(CHUNK_SIZE, np.int64)
    words = allocate_on_stack(CHUNK_SIZE, np.int32)
    start, stop = successors.offsets[state[0]], successors.offsets[state[0] + 1]
    excess, batch_size = 0.0, MIN_BATCH_SIZE
    while start < stop:
        count, match_count = min(batch_size, stop - start), ZERO
        for i in range(count):
            contexts[i], words[i] = state[1], get_successor(successors, start + i)
        find_slots(get_table(tables, ZERO + 2), contexts, words, count, slots)
        for i in range(count):
            matches[match_count] = words[i]
            match_count += (slots[i] != ABSENT) & (words[i] != BOS)
        if match_count:
            log_probs = score_alternatives(tables, state, matches[:match_count])
            bigram_log_probs = score_alternatives(tables, bigram_state, matches[:match_count])
            for i in range(match_count):
                excess += max(math.exp(log_probs[i]) - weight * math.exp(bigram_log_probs[i]), 0.0)
                if excess > target:
                    return int(matches[i]), excess
        start, batch_size = start + count, min(2 * batch_size, CHUNK_SIZE)
    return NO_TOKEN, excess


@kernel
def _sample_token(
    memory: UInt8Array,
    descriptors: Array,
    offsets: Int64Array,
    packed: UInt8Array,
    bits: int,
    unigram_sums: Float64Array,
    state: Int64Array,
    slack: float,
    seed: int,
) -> int:
    """Return an id drawn from the distribution after `state`, or NO_TOKEN after MAX_ROUNDS.

    The first five parameters are the fields of `NgramTables` and `Successors`. `unigram_sums` holds
    the cumulative unigram probabilities. `slack` is added to the excess, and `seed` determines the
    draws.
    """
    tables = NgramTables(memory, descriptors)
    check_states(tables, get_pointer(state), ZERO + 1, len(state))
    successors, weight = Successors(offsets, packed, bits), _compute_base_weight(tables, state)
    last_word = state[0] if count_tables(tables) > 1 else ABSENT
    start, stop = (offsets[last_word], offsets[last_word + 1]) if last_word >= 0 else (0, 0)
    size = stop - start
    block_count = math.frexp(size)[1]  # block b starts at successor 2^b - 1
    states = np.empty((2, len(state)), np.int64)  # `state`, and its last word alone
    for column in range(len(state)):
        states[0, column], states[1, column] = state[column], ABSENT if column else state[0]
    first_ids = np.empty(block_count, np.int32)
    for block in range(block_count):
        first_ids[block] = get_successor(successors, start + (1 << block) - 1)
    upper_bounds = score_alternatives(tables, states[1], first_ids)

    sums = np.empty(block_count + 2, np.float64)  # cumulative: unigrams, each block, the excess
    unigram_backoff = read_backoff(get_table(tables, ZERO), ZERO + 1, last_word)
    sums[0] = weight * 10.0**unigram_backoff * unigram_sums[-1]
    for block in range(block_count):
        upper_bounds[block] = weight * math.exp(upper_bounds[block])
        block_size = min(1 << block, size + 1 - (1 << block))
        sums[block + 1] = sums[block] + upper_bounds[block] * block_size
    sums[-1] = sums[-2] + max(1 - weight, 0.0) + slack

    ids, id_offsets = np.empty(2, np.int32), np.arange(3)
    for random_index in range(0, 3 * MAX_ROUNDS, 3):
        target = _generate_uniform_float(seed, random_index) * sums[-1]
        fraction = _generate_uniform_float(seed, random_index + 1)
        block = _find_upper_bound(sums, target) - 1
        if block == block_count:
            word, excess = _scan_excess_probability(
                tables, successors, state, weight, target - sums[-2]
            )
            if word != NO_TOKEN:
                return word
            sums[-1] = sums[-2] + excess
            continue
        if block < 0:
            word = _find_upper_bound(unigram_sums, fraction * unigram_sums[-1])
        else:
            block_size = min(1 << block, size + 1 - (1 << block))
            word = get_successor(successors, start + (1 << block) - 1 + int(fraction * block_size))
        ids[0] = ids[1] = word
        log_probs, orders, _ = score_sequences(tables, states, ids, id_offsets)
        base = weight * math.exp(log_probs[1])
        upper_bound, order = (base, 1) if block < 0 else (upper_bounds[block], 2)
        threshold = _generate_uniform_float(seed, random_index + 2) * upper_bound
        if orders[1] == order and threshold < min(math.exp(log_probs[0]), base):
            return word
    return NO_TOKEN
