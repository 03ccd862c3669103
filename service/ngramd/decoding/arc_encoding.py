"""Encoding each arc separately, so that a path's tokens equal those of its whole text."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, BoolArray, Float64Array, Int32Array, Int64Array
from ngramd.decoding.graph import Graph, PositionedArcs, locate_arcs
from ngramd.decoding.inputs import LatticeColumns
from ngramd.ranking.batching import ZEROS
from ngramd.ranking.boost_automaton import BoostedTexts, get_unboosted_texts
from ngramd.ranking.boosts import (
    OTHER_TOKEN,
    match_characters,
    match_tokens,
    subtract_boosted_spelling_costs,
)
from ngramd.ranking.features import TextTerms, compute_term_table, count_words, get_weights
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
    term_table: Float64Array  # the result of `compute_term_table`, without model scores and boosts
    boosted_texts: BoostedTexts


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
    break_rows = _find_sentence_breaks(encoded, arcs) if scorer.tokenizer.has_word_units else []
    if break_rows:
        encoded.text_counts[break_rows, TOKENS] += 1
    ids, offsets = _append_to_rows(encoded.ids, encoded.offsets, break_rows, [EOS, BOS])
    boosted_texts = get_unboosted_texts()
    if options.boosts:
        boosted_texts = _match_arcs(
            scorer, options.boosts, encoded, arcs, break_rows, options.verbatim
        )
        subtract_boosted_spelling_costs(scorer, options.boosts, encoded, options.verbatim)
    weights = get_weights(scorer, columns.candidates.lm_weight, options)
    term_table = compute_term_table(TextTerms(encoded.text_counts, ZEROS, scores, ZEROS), weights)
    return EncodedArcs(
        arcs.graph, original_arcs, ids, offsets, encoded.text_counts, term_table, boosted_texts
    )


def _match_arcs(
    scorer: Scorer,
    boosts: Mapping[str, float],
    encoded: EncodedBatch,
    arcs: PositionedArcs,
    break_rows: list[int],
    verbatim: bool,
) -> BoostedTexts:
    """Return the automaton of `boosts`, and symbols for `arcs` that concatenate to a path's.

    No phrase continues after the arcs at `break_rows`, which end a sentence.
    """
    tokenizer = scorer.tokenizer
    if tokenizer.has_word_units:
        automaton, symbols, offsets = match_tokens(scorer, boosts, encoded, verbatim)
        return BoostedTexts(
            automaton, *_append_to_rows(symbols, offsets, break_rows, [OTHER_TOKEN])
        )
    # Each text gets the separator, if any, that it has after another text of its path.
    texts = [tokenizer.concatenate_texts(["a", text])[1:] for text in encoded.source.texts]
    return match_characters(scorer, boosts, texts, arcs.is_first, arcs.is_last, verbatim)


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


def _find_sentence_breaks(encoded: EncodedBatch, arcs: PositionedArcs) -> list[int]:
    """Return the rows of `encoded` that end a sentence, except those flagged by `arcs.is_last`."""
    if encoded.encoder.tokenizer.prose:
        inner_rows = np.flatnonzero(~arcs.is_last).tolist()
        return [row for row in inner_rows if is_sentence_end(encoded.source.texts[row])]
    rows: list[int] = np.flatnonzero(
        encoded.text_counts[:, HAS_TERMINATOR] & ~arcs.is_last
    ).tolist()
    return rows


def _append_to_rows(
    values: Int32Array, offsets: Int64Array, rows: list[int], suffix: list[int]
) -> tuple[Int32Array, Int64Array]:
    """Return `values` and their row `offsets` with `suffix` after each of the ascending `rows`."""
    if not rows:
        return values, offsets
    values = np.insert(values, np.repeat(offsets[1:][rows], len(suffix)), suffix * len(rows))
    return values, offsets + len(suffix) * np.searchsorted(rows, np.arange(len(offsets)))
