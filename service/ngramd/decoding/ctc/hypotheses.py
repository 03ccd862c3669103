"""A hypothesis of the CTC search, and how a label changes its language model score.

A hypothesis is a text and its last label. It sums over all the alignments that produce them.
"""

import math
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Int64Array
from ngramd.decoding.ctc.lexicon import (
    BYTES,
    COUNTS_AS_WORD,
    ENDS_WORD,
    FORM_COUNT,
    HAS_TEXT,
    IS_UNIT,
    MATCH,
    MIN_LOG_PROB,
    STARTS_WORD,
    TEXT,
    TRIE_KEY,
    LexiconArrays,
)
from ngramd.decoding.search_arrays import Record, get_first_bucket, hash_state, mix_hash
from ngramd.decoding.step_scorer import END, START, StepScorer, copy_state, score_batch
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import get_pointer, prefetch
from ngramd.ranking.boost_automaton import SPACE, BoostAutomaton, match_symbol
from ngramd.tokenization.spelling_cost import advance_word_cost
from ngramd.vocabulary.character_model import START_STATE, WORD_BOUNDARY
from ngramd.vocabulary.prefix_trie import NO_NODE, ROOT, PrefixTrie, find_child
from ngramd.vocabulary.vocabulary import UNK

HYPOTHESIS = np.dtype(
    [
        ("score", np.float64),  # acoustic_score + prior + lookahead; the beam is pruned by it
        ("acoustic_score", np.float64),  # the log sum of the next two
        ("blank_score", np.float64),  # of the alignments that end in a blank
        ("label_score", np.float64),  # of those that end in `label`
        ("incoming_score", np.float64),  # of those in which `label` starts in the current frame
        ("entry_score", np.float64),  # the largest term of `incoming_score`
        ("prior", np.float64),  # the weighted terms of the completed units, words and boosts
        ("lookahead", np.float64),  # an estimate of those of the open unit
        ("closing_score", np.float64),  # those of the open unit if it ends here, or NaN
        ("spelling_cost", np.float64),  # of the open unit, in case it is an unknown word
        ("spelling_state", np.int64),
        ("text_hash", np.int64),
        ("state_hash", np.int64),
        ("state_row", np.int32),  # of the model state
        ("closed_state_row", np.int32),  # of the state after the open unit, if that is scored
        ("trie_node", np.int32),  # of the open unit, or NO_NODE outside the vocabulary
        ("boost_node", np.int32),
        ("label", np.int32),
        ("label_trace", np.int32),  # of the best alignment that ends in `label`
        ("blank_trace", np.int32),  # of the best one that ends in a blank
        ("blank_start", np.int32),  # the frame at which those blanks start
        ("parent_trace", np.int32),  # with `parent_end`, for a `label_trace` yet to be stored
        ("parent_end", np.int32),
        ("is_runner_up", np.bool_),  # a hypothesis with the same states has a higher score
        ("is_diverged", np.bool_),  # it contradicts the stable text of a stream
    ],
    align=True,
)
SPELLING_CACHE_ENTRY = np.dtype([("key", np.int64), ("cost", np.float64), ("state", np.int64)])


class Fusion(NamedTuple):
    """The inputs and weights of every term of a hypothesis's total except the acoustic score."""

    lexicon: LexiconArrays
    boosts: BoostAutomaton
    character_model: Int64Array
    spelling_cost_offset: float  # added once for each unknown word
    lm_weight: float
    word_bonus: float
    oov_penalty: float


@inline
def _get_label_form_range(lexicon: LexiconArrays, label: int, form: int) -> range:
    """Return the indices in `lexicon.symbols` of one `form` of `label`."""
    index = FORM_COUNT * label + form
    return range(lexicon.form_bounds[index], lexicon.form_bounds[index + 1])


@inline
def _starts_word(lexicon: LexiconArrays, previous_label: int, label: int) -> bool:
    at_boundary = lexicon.flags[previous_label] & ENDS_WORD | lexicon.flags[label] & STARTS_WORD
    return bool((at_boundary != 0) & (lexicon.flags[label] & HAS_TEXT != 0))


@inline
def closes_unit(lexicon: LexiconArrays, previous_label: int, label: int) -> bool:
    """Return whether `label` ends the unit of `previous_label`. A repeated separator does not."""
    before, after = lexicon.flags[previous_label], lexicon.flags[label]
    is_redundant = (before & ENDS_WORD != 0) & (after & HAS_TEXT == 0)
    at_boundary = before & (ENDS_WORD | IS_UNIT) | after & (STARTS_WORD | IS_UNIT) != 0
    return bool(at_boundary & ~is_redundant)


@inline
def hash_label_text(lexicon: LexiconArrays, text_hash: int, label: int) -> int:
    """Return the hash of a text with `text_hash` that is followed by the text of `label`."""
    for i in _get_label_form_range(lexicon, label, TEXT):
        text_hash = mix_hash(text_hash, lexicon.symbols[i])
    return text_hash


@inline
def extend_text_hash(lexicon: LexiconArrays, hypothesis: Record, label: int) -> int:
    """Return the hash of the text of `hypothesis` after `label`, ignoring trailing spaces."""
    text_hash = int(hypothesis["text_hash"])
    if _starts_word(lexicon, hypothesis["label"], label):
        text_hash = mix_hash(text_hash, SPACE)
    return hash_label_text(lexicon, text_hash, label)


@inline
def _advance_spelling(fusion: Fusion, cache: Array, state: int, byte: int) -> tuple[float, int]:
    """Return the result of `advance_word_cost` for `state` and `byte`, memoized in `cache`."""
    key = state << 8 | byte
    entry = cache[get_first_bucket(mix_hash(0, key), len(cache))]
    if entry["key"] != key:
        entry["key"] = key
        entry["cost"], entry["state"] = advance_word_cost(fusion.character_model, state, byte)
    return entry["cost"], entry["state"]


@inline
def _score_unknown_word(fusion: Fusion, log_prob: float, spelling_cost: float) -> float:
    cost = spelling_cost + fusion.spelling_cost_offset
    return fusion.lm_weight * (log_prob - cost) - fusion.oov_penalty


@inline
def _advance_boosts(fusion: Fusion, hypothesis: Record, symbol: int) -> None:
    if len(fusion.boosts.nodes) > 1:
        boost, node = match_symbol(fusion.boosts, int64(hypothesis["boost_node"]), symbol)
        hypothesis["boost_node"] = node
        hypothesis["prior"] += boost


@inline
def end_word(fusion: Fusion, hypothesis: Record) -> None:
    """Add the boosts that a word boundary after `hypothesis` completes."""
    if not fusion.lexicon.flags[hypothesis["label"]] & ENDS_WORD:
        _advance_boosts(fusion, hypothesis, ZERO + SPACE)


@inline
def close_unit(states: Int64Array, hypothesis: Record) -> None:
    """Add the `closing_score` of the open unit of `hypothesis`, and open an empty unit."""
    if hypothesis["trie_node"] != ROOT:
        hypothesis["prior"] += hypothesis["closing_score"]
        hypothesis["state_row"] = hypothesis["closed_state_row"]
        hypothesis["state_hash"] = hash_state(states, hypothesis["state_row"])
        hypothesis["trie_node"], hypothesis["spelling_cost"] = ROOT, 0.0
        hypothesis["spelling_state"] = START_STATE


@inline
def _estimate_open_unit(fusion: Fusion, node: int, flags: int, spelling_cost: float) -> float:
    """Return the weighted look-ahead score of a unit with the prefix at the trie `node`.

    An unknown word with `spelling_cost` is included, unless `node` is ROOT, which adds the word
    bonus, or `node` is in the trie and `flags` has IS_UNIT.
    """
    unknown_score = _score_unknown_word(fusion, fusion.lexicon.unknown_log_prob, spelling_cost)
    if node == NO_NODE:
        return unknown_score
    known_score = fusion.lm_weight * float(fusion.lexicon.trie.best_scores[node])
    if node == ROOT:  # the next word's bonus is not added yet
        return known_score + fusion.word_bonus
    return known_score if flags & IS_UNIT else max(unknown_score, known_score)


@inline
def _compute_lookahead(fusion: Fusion, hypothesis: Record) -> float:
    """Return an estimate of the terms of the open unit of `hypothesis`, and of a partial boost."""
    boost_node = fusion.boosts.nodes[hypothesis["boost_node"]]
    spelling_cost = 0.0 if boost_node["depth"] > 1 else hypothesis["spelling_cost"]
    flags = fusion.lexicon.flags[hypothesis["label"]]
    estimate = _estimate_open_unit(fusion, int64(hypothesis["trie_node"]), flags, spelling_cost)
    return float(estimate + boost_node["lookahead"])


@inline
def _prefetch_node(trie: PrefixTrie, node: int) -> None:
    """Prefetch the word and the children of `node` in `trie`, which a later frame reads."""
    first_child = int64(trie.first_children[node])
    prefetch(get_pointer(trie.word_indices) + node)
    prefetch(get_pointer(trie.symbols) + first_child)
    prefetch(get_pointer(trie.best_scores) + first_child)
    prefetch(get_pointer(trie.first_children) + first_child)


@inline
def append_label(
    fusion: Fusion,
    spelling_cache: Array,
    states: Int64Array,
    hypothesis: Record,
    label: int,
    min_fused_score: float,
) -> None:
    """Update the `prior` and the `lookahead` of `hypothesis`, and their inputs, for `label`.

    If their sum cannot exceed `min_fused_score`, the update may stop with a `lookahead` of -inf.
    """
    lexicon, previous_label = fusion.lexicon, hypothesis["label"]
    flags = lexicon.flags[label]
    if lexicon.flags[previous_label] & ENDS_WORD and not flags & HAS_TEXT:
        hypothesis["label"] = label
        return
    if closes_unit(lexicon, previous_label, label):
        close_unit(states, hypothesis)
    if flags & STARTS_WORD:
        end_word(fusion, hypothesis)
    if _starts_word(lexicon, previous_label, label) or flags & COUNTS_AS_WORD:
        hypothesis["prior"] += fusion.word_bonus
    node = int64(hypothesis["trie_node"])
    for i in _get_label_form_range(lexicon, label, TRIE_KEY):
        if node != NO_NODE:
            node = find_child(lexicon.trie, node, lexicon.symbols[i])
    if len(fusion.boosts.nodes) > 1:
        for i in _get_label_form_range(lexicon, label, MATCH):
            _advance_boosts(fusion, hypothesis, int64(lexicon.symbols[i]))
        if flags & ENDS_WORD and flags & HAS_TEXT:
            _advance_boosts(fusion, hypothesis, ZERO + SPACE)
    hypothesis["label"] = label
    hypothesis["trie_node"] = node
    hypothesis["closing_score"] = math.nan

    # Spelling takes most of the time, and can only lower the look-ahead.
    if hypothesis["prior"] + _compute_lookahead(fusion, hypothesis) <= min_fused_score:
        hypothesis["lookahead"] = -math.inf
        return
    if node != NO_NODE:
        _prefetch_node(lexicon.trie, node)
    for i in _get_label_form_range(lexicon, label, BYTES):
        byte, state = int64(lexicon.symbols[i]), hypothesis["spelling_state"]
        cost, hypothesis["spelling_state"] = _advance_spelling(fusion, spelling_cache, state, byte)
        hypothesis["spelling_cost"] += cost
    hypothesis["lookahead"] = _compute_lookahead(fusion, hypothesis)


@inline
def _get_unit(lexicon: LexiconArrays, hypothesis: Record) -> int:
    node = hypothesis["trie_node"]
    return UNK if node == NO_NODE else max(int64(lexicon.trie.word_indices[node]), UNK)


@inline
def _compute_spelling_cost(fusion: Fusion, spelling_cache: Array, hypothesis: Record) -> float:
    """Return the spelling cost of the open unit of `hypothesis`, or 0 if it is a boosted word."""
    node = match_symbol(fusion.boosts, int64(hypothesis["boost_node"]), ZERO + SPACE)[1]
    if fusion.boosts.nodes[node]["ends_boosted_word"]:
        return 0.0
    state = hypothesis["spelling_state"]
    end_cost = _advance_spelling(fusion, spelling_cache, state, ZERO + WORD_BOUNDARY)[0]
    return float(hypothesis["spelling_cost"] + end_cost)


@inline
def floor_log_prob(log_prob: float) -> float:
    return log_prob if log_prob > MIN_LOG_PROB else MIN_LOG_PROB


@internal_kernel
def score_open_units(
    fusion: Fusion,
    scorer: StepScorer,
    spelling_cache: Array,
    states: Int64Array,
    hypotheses: Array,
    indices: Int64Array,
    first_free_row: int,
) -> None:
    """Set the `closing_score` and the state after closing of the `hypotheses` at `indices`.

    Those states are written to `states`, from `first_free_row`.
    """
    lexicon = fusion.lexicon
    for first in range(0, len(indices), len(scorer.states)):
        batch = indices[first : first + len(scorer.states)]
        for row in range(len(batch)):
            hypothesis = hypotheses[batch[row]]
            unit = _get_unit(lexicon, hypothesis)
            copy_state(scorer.states, row, states, hypothesis["state_row"])
            scorer.spans[row, START] = lexicon.unit_offsets[unit]
            scorer.spans[row, END] = lexicon.unit_offsets[unit + 1]
        score_batch(scorer, len(batch))
        for row in range(len(batch)):
            hypothesis, log_prob = hypotheses[batch[row]], floor_log_prob(scorer.log_probs[0, row])
            hypothesis["closed_state_row"] = first_free_row + first + row
            copy_state(states, hypothesis["closed_state_row"], scorer.states, row)
            hypothesis["closing_score"] = fusion.lm_weight * log_prob
            if _get_unit(lexicon, hypothesis) == UNK:
                spelling_cost = _compute_spelling_cost(fusion, spelling_cache, hypothesis)
                hypothesis["closing_score"] = _score_unknown_word(fusion, log_prob, spelling_cost)
