"""Scoring a chunk of tokens: P(w | h) is the stored value, or h's backoff weight times P(w | h').

A chunk of tokens is looked up one order at a time, so that its cache misses overlap. A token is
looked up at order n only if it matched at order n - 1 and its context is stored. The loops over
all tokens are vectorized, and the others visit lists of indices instead of branching on a lookup's
result, which is unpredictable.

Item k of a state is the slot of the history's suffix of length k + 1, or ABSENT if that suffix is
not a context. The stupid and flat rules distinguish an unseen context from a history that is
shorter than k + 1 tokens, which they represent by NO_HISTORY.
"""

import math
from typing import NamedTuple

import numpy as np

from ngramd.errors import InputError
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, bits_to_float, int64, shift_right
from ngramd.jit.pointers import Pointer, allocate_on_stack, cast_pointer
from ngramd.models.arguments import INVALID_STATE
from ngramd.models.ngram.geometry import MAX_BUCKET_SIZE, POSITION_BITS
from ngramd.models.ngram.table import (
    ABSENT,
    ARRAY_SIZE,
    BACKOFF,
    LEAF_CODE,
    STUPID,
    NgramTables,
    Table,
    collect_indices,
    count_tables,
    decode_backoff,
    find_entries,
    get_table,
    read_backoff_code,
    unpack_codes,
)
from ngramd.vocabulary.vocabulary import BOS, EOS, UNK

NO_HISTORY = -2
LN_10 = math.log(10)
NO_UNK_LOG10 = -100.0  # the conventional score of an unknown word in a model without `<unk>`


class Segments(NamedTuple):
    """A chunk's groups of consecutive tokens. Each continues one state, and is not empty."""

    size: int
    offsets: Pointer  # [size + 1], into the chunk
    start_states: Pointer
    start_indices: Pointer  # [size]: the first item of each segment's state in `start_states`
    end_states: Pointer  # a segment's end state may replace its start state
    end_indices: Pointer


class Tokens(NamedTuple):
    """The lookup state of each token of a chunk.

    Token i writes item i + 1 of the last two arrays.
    """

    words: Pointer
    matched_orders: Pointer  # of the longest entry found, including blank entries
    orders: Pointer  # of the longest entry found that has a probability
    log10_probs: Pointer  # that probability, times the backoff weights of the longer contexts
    contexts: Pointer  # the context for the next order: a slot, ABSENT or NO_HISTORY
    backoffs: Pointer  # the log10 backoff weight of that context, or 0


@inline
def read_unigram(unigrams: Table, word: int) -> tuple[float, int]:
    """Return the log10 probability and the backoff code of `word` in `unigrams`."""
    entry = cast_pointer(unigrams.buckets, np.int64)[word]
    return bits_to_float(entry), shift_right(entry, 32)


@inline
def read_unigram_log_prob(unigrams: Table, word: int) -> float:
    """Return the log10 probability of `word` in `unigrams`, or NO_UNK_LOG10 if it is NaN."""
    log10_prob = read_unigram(unigrams, word)[0]
    return NO_UNK_LOG10 if math.isnan(log10_prob) else log10_prob


@inline
def read_backoff(table: Table, order: int, slot: int) -> float:
    """Return the log10 backoff weight at `slot` in `table`, of `order`, or 0 if `slot` < 0."""
    if slot < 0:
        return 0.0
    if order == 1:
        return bits_to_float(read_unigram(table, slot)[1])
    return decode_backoff(table, read_backoff_code(table, slot))


@internal_kernel
def check_states(tables: NgramTables, states: Pointer, count: int, width: int) -> None:
    """Raise InputError unless `count` `states` of `width` items each are valid in `tables`."""
    is_valid = width == max(count_tables(tables) - 1, 1)
    for column in range(width if is_valid else 0):
        table = tables.descriptors[column]
        slot_count = table.block_count * table.buckets_per_block << POSITION_BITS
        if column == 0:
            slot_count = table.vocabulary_size
        for row in range(count):
            slot = states[row * width + column]
            is_in_bucket = (slot < 0) | (slot & MAX_BUCKET_SIZE - 1 < table.bucket_size)
            is_valid &= (slot >= NO_HISTORY) & (slot < slot_count) & is_in_bucket
    if not is_valid:
        raise InputError(INVALID_STATE, "states")


@inline
def _match_unigrams(unigrams: Table, ids: Pointer, count: int, tokens: Tokens) -> None:
    """Initialize the first `count` `tokens` with the entries of `ids` in `unigrams`."""
    eos_id = UNK if math.isnan(read_unigram(unigrams, EOS)[0]) else EOS
    entries = allocate_on_stack(ARRAY_SIZE, np.int64)
    for i in range(count):
        tokens.words[i] = np.int32(eos_id) if ids[i] == EOS else ids[i]
        tokens.matched_orders[i] = tokens.orders[i] = ids[i] != unigrams.separator_id
    for i in range(count):
        entries[i] = cast_pointer(unigrams.buckets, np.int64)[tokens.words[i]]
    for i in range(count):
        log10_prob, code = bits_to_float(entries[i]), shift_right(entries[i], 32)
        tokens.log10_probs[i] = NO_UNK_LOG10 if math.isnan(log10_prob) else log10_prob
        tokens.contexts[i + 1] = ABSENT if code == LEAF_CODE else tokens.words[i]
        tokens.backoffs[i + 1] = bits_to_float(code)


@inline
def _exchange_states(context_table: Table, length: int, segments: Segments, tokens: Tokens) -> None:
    """Store each of `segments`' end context from `tokens`, and load its start context into them.

    Both contexts have `length` words. `context_table` supplies the start context's backoff weight.
    """
    for segment in range(segments.size):
        start, stop = segments.offsets[segment], segments.offsets[segment + 1]
        context = segments.start_states[segments.start_indices[segment] + length - 1]
        segments.end_states[segments.end_indices[segment] + length - 1] = tokens.contexts[stop]
        tokens.contexts[start] = context
        tokens.backoffs[start] = read_backoff(context_table, length, context)


@inline
def _apply_backoff(table: Table, count: int, tokens: Tokens) -> None:
    """Update `count` `tokens` as if `table` contained none of their n-grams."""
    if table.rule == BACKOFF:
        for i in range(count):
            tokens.log10_probs[i] += tokens.backoffs[i]
        for i in range(count + 1):
            tokens.contexts[i], tokens.backoffs[i] = ABSENT, 0
        return
    for i in range(count - 1, -1, -1):
        context = tokens.contexts[i]
        if context != NO_HISTORY:
            value = tokens.backoffs[i] if context >= 0 else table.unseen_context_value
            tokens.log10_probs[i] = value + (tokens.log10_probs[i] if table.rule == STUPID else 0.0)
        has_history = context != NO_HISTORY and tokens.words[i] != BOS
        tokens.contexts[i + 1] = ABSENT if has_history else NO_HISTORY


@inline
def _match_order(table: Table, order: int, count: int, tokens: Tokens) -> None:
    """Advance `count` `tokens` from `order` - 1 to `order`, whose table is `table`."""
    flags = allocate_on_stack(ARRAY_SIZE, np.uint8)
    indices = allocate_on_stack(ARRAY_SIZE, np.uint16)
    contexts = allocate_on_stack(ARRAY_SIZE, np.int64)
    words = allocate_on_stack(ARRAY_SIZE, np.int32)
    slots = allocate_on_stack(ARRAY_SIZE, np.int64)
    codes = allocate_on_stack(ARRAY_SIZE, np.int64)
    for i in range(count):
        flags[i] = (tokens.contexts[i] >= 0) & (tokens.matched_orders[i] == np.uint8(order - 1))
    lookup_count = collect_indices(flags, count, indices)
    for lookup in range(lookup_count):
        i = int64(indices[lookup])
        contexts[lookup], words[lookup] = tokens.contexts[i], tokens.words[i]
    _apply_backoff(table, count, tokens)
    if not lookup_count:
        return
    find_entries(table, contexts, words, lookup_count, slots, codes)
    for lookup in range(lookup_count):
        flags[lookup] = slots[lookup] >= 0
    matches = allocate_on_stack(ARRAY_SIZE, np.uint16)
    for match in range(collect_indices(flags, lookup_count, matches)):
        lookup = int64(matches[match])
        i, slot = int64(indices[lookup]), slots[lookup]
        log10_prob, code = unpack_codes(table, codes[lookup])
        tokens.matched_orders[i] = order
        if not math.isnan(log10_prob):
            tokens.log10_probs[i], tokens.orders[i] = log10_prob, order
        tokens.contexts[i + 1] = slot | (code != LEAF_CODE) - 1
        tokens.backoffs[i + 1] = decode_backoff(table, code)


@internal_kernel
def score_chunk(
    tables: NgramTables, segments: Segments, ids: Pointer, log_probs: Pointer, orders: Pointer
) -> None:
    """Write the natural `log_probs` and the `orders` of at most CHUNK_SIZE `ids` under `tables`.

    Each of `segments` is scored after its start state, and its end state is written.
    """
    count = segments.offsets[segments.size]
    tokens = Tokens(
        allocate_on_stack(ARRAY_SIZE, np.int32),
        allocate_on_stack(ARRAY_SIZE, np.uint8),
        orders,
        log_probs,
        allocate_on_stack(ARRAY_SIZE, np.int64),
        allocate_on_stack(ARRAY_SIZE, np.float32),
    )
    _match_unigrams(get_table(tables, ZERO), ids, count, tokens)
    for length in range(1, count_tables(tables)):
        _exchange_states(get_table(tables, length - 1), length, segments, tokens)
        _match_order(get_table(tables, length), length + 1, count, tokens)
    if count_tables(tables) == 1:  # a unigram model's state has one unused item
        for segment in range(segments.size):
            unused_item = segments.start_states[segments.start_indices[segment]]
            segments.end_states[segments.end_indices[segment]] = unused_item
    for i in range(count):
        log_probs[i] = log_probs[i] * LN_10 if orders[i] else 0.0
