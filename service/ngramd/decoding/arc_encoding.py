"""Encoding each arc separately, so that a path's tokens equal those of its whole text."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, BoolArray, Float64Array, Int32Array, Int64Array
from ngramd.decoding.graph import Graph, PositionedArcs, locate_arcs
from ngramd.decoding.inputs import LatticeColumns
from ngramd.ranking.batching import ZEROS
from ngramd.ranking.features import compute_totals, count_words
from ngramd.schema.requests import DecodeOptions
from ngramd.scoring.scorer import ContextState, Scorer
from ngramd.tokenization.base import INSIDE_SENTENCE
from ngramd.tokenization.boundaries import HAS_TERMINATOR, OOV, SPELLING_COST, TOKENS, WORDS
from ngramd.tokenization.encoder import EncodedBatch
from ngramd.tokenization.ignored_tokens import remove_ignored_tokens
from ngramd.tokenization.sentences import is_sentence_end
from ngramd.tokenization.unicode import TERMINATOR_CHARACTER, WORD_CHARACTER
from ngramd.vocabulary.vocabulary import BOS, EOS, SPECIAL_TOKENS, UNK


class EncodedArcs(NamedTuple):
    """The token ids of a graph's arcs.

    The arrays are indexed by the input arcs of `graph`, which may copy a request's arc.
    """

    graph: Graph
    original_arcs: Int64Array  # the index of each in the request
    ids: Int32Array
    offsets: Int64Array
    text_counts: Int64Array
    term_table: Float64Array  # the result of `compute_totals`, without the log probabilities


def encode_arcs(
    scorer: Scorer,
    columns: LatticeColumns,
    contexts: Sequence[str | None],
    start: ContextState,
    options: DecodeOptions,
) -> EncodedArcs:
    """Return the tokens and terms of the arcs in `columns`. List i follows `contexts[i]`."""
    texts, scores = columns.texts, columns.candidates.scores
    arcs = locate_arcs(columns.graph, len(texts), _find_empty_arcs(scorer, columns, options))
    original_arcs = np.arange(len(texts)) if arcs.original_arcs is None else arcs.original_arcs
    if arcs.original_arcs is not None:
        texts = list(map(texts.__getitem__, original_arcs.tolist()))
        scores = scores[original_arcs] if len(scores) else scores

    def expand_to_arcs(values: int | Sequence[bool] | Array) -> int | Array:
        if isinstance(values, int):
            return values
        return np.repeat(values, np.diff(columns.arc_bounds))[original_arcs]

    following, is_ended = scorer.encode_following(options), arcs.is_last
    if following is not None:
        suffix_token_count = int(np.count_nonzero(is_ended)) * (int(following.offsets[1]) - 1)
        scorer.check_token_count(start.tokens + suffix_token_count, options.details)
    elif options.eos is not None:
        is_ended = is_ended & options.eos
    elif contexts.count(None) < len(contexts):
        is_ended = is_ended & np.asarray(expand_to_arcs([text is None for text in contexts]))
    junctions = np.where(arcs.is_first, expand_to_arcs(start.continues), INSIDE_SENTENCE)
    encoded = scorer.encode_texts(
        texts, is_ended, options.verbatim, "slots", following, junctions, options.ignore_tokens
    )
    scorer.check_token_count(start.tokens + len(encoded.ids), options.details)

    if b"s>" in encoded.source.utf8:
        _replace_inner_special_tokens(encoded, arcs)
    if count_words(scorer, encoded, options) and scorer.tokenizer.counts_spaces:
        _count_split_words_once(encoded, encoded.source.texts, arcs)
    term_table = compute_totals(scorer, encoded, ZEROS, scores, options)
    ids, offsets = encoded.ids, encoded.offsets
    if scorer.tokenizer.has_word_units:
        ids, offsets = _insert_sentence_breaks(encoded, arcs)
    return EncodedArcs(arcs.graph, original_arcs, ids, offsets, encoded.text_counts, term_table)


def _find_empty_arcs(
    scorer: Scorer, columns: LatticeColumns, options: DecodeOptions
) -> BoolArray | None:
    """Return a mask of the arcs of `columns` that are empty without `options.ignore_tokens`.

    Only lists in which an arc's encoding depends on its position are included. Returns None if no
    arc is empty or there is no such list.
    """
    tokenizer = scorer.tokenizer
    texts = remove_ignored_tokens(columns.texts, options.ignore_tokens, options.verbatim)
    if "" not in texts:
        return None
    depends_on_position = np.ones(len(texts), np.bool_)
    if tokenizer.has_word_units and not tokenizer.prose:
        for start, end in itertools.pairwise(columns.arc_bounds):
            joined = "".join(texts[start:end])
            depends_on_position[start:end] = "s>" in joined or bool(
                TERMINATOR_CHARACTER.search(joined)
            )
    if not depends_on_position.any():
        return None
    depends_on_position &= [not text for text in texts]
    return depends_on_position


def _replace_inner_special_tokens(encoded: EncodedBatch, arcs: PositionedArcs) -> None:
    """Replace with UNK each `<s>` or `</s>` in `encoded` that is not at the boundary of a path.

    `arcs` flags the first and last arcs of paths. Updates `encoded.text_counts`.
    """
    ids, offsets, text_counts = encoded.ids, encoded.offsets, encoded.text_counts
    has_tokens = offsets[:-1] < offsets[1:]
    for token, is_at_edge in (BOS, arcs.is_first), (EOS, arcs.is_last):
        rows = np.flatnonzero(has_tokens & ~is_at_edge)
        indices = offsets[rows] if token == BOS else offsets[rows + 1] - 1
        rows, indices = rows[ids[indices] == token], indices[ids[indices] == token]
        ids[indices] = UNK
        text_counts[rows, TOKENS] += token == BOS
        text_counts[rows, WORDS] += 1
        text_counts[rows, OOV] += 1
        text_counts[rows, SPELLING_COST] += encoded.encoder.compute_spelling_cost(
            SPECIAL_TOKENS[token]
        )


def _count_split_words_once(
    encoded: EncodedBatch, texts: Sequence[str], arcs: PositionedArcs
) -> None:
    """Adjust the word counts in `encoded` so that a word spanning several `texts` counts once.

    It counts in the arc with the preceding space, or in the one flagged by `arcs.is_first`.
    """
    continues_word = np.array([bool(WORD_CHARACTER.match(text)) for text in texts])
    ends_with_space = np.array([text[-1:].isspace() for text in texts])
    encoded.text_counts[:, WORDS] -= continues_word & ~arcs.is_first
    encoded.text_counts[:, WORDS] += ends_with_space & ~arcs.is_last


def _insert_sentence_breaks(
    encoded: EncodedBatch, arcs: PositionedArcs
) -> tuple[Int32Array, Int64Array]:
    """Return the ids and offsets of `encoded` with `</s> <s>` after each sentence-final arc.

    Arcs flagged by `arcs.is_last` are excluded. Updates the token counts in `encoded.text_counts`.
    """
    texts, offsets = encoded.source.texts, encoded.offsets
    if encoded.encoder.tokenizer.prose:
        inner_rows = np.flatnonzero(~arcs.is_last).tolist()
        rows = [row for row in inner_rows if is_sentence_end(texts[row])]
    else:
        rows = np.flatnonzero(encoded.text_counts[:, HAS_TERMINATOR] & ~arcs.is_last).tolist()
    if not rows:
        return encoded.ids, offsets
    encoded.text_counts[rows, TOKENS] += 1
    ids = np.insert(encoded.ids, np.repeat(offsets[1:][rows], 2), [EOS, BOS] * len(rows))
    return ids, offsets + 2 * np.searchsorted(rows, np.arange(len(offsets)))
