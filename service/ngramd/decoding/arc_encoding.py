"""Encoding each arc separately, so that a path's tokens equal those of its whole text."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, BoolArray, Float64Array, Int32Array, Int64Array
from ngramd.decoding.arc_prefixes import PREFIXES, compute_transitions
from ngramd.decoding.graph import Graph, PositionedArcs, locate_arcs, split_by_state
from ngramd.decoding.inputs import LatticeColumns
from ngramd.decoding.punctuation_arcs import rewrite_punctuation_arcs
from ngramd.ranking.batching import ZEROS
from ngramd.ranking.boost_automaton import BoostedTexts, get_unboosted_texts
from ngramd.ranking.boosts import (
    OTHER_TOKEN,
    match_characters,
    match_tokens,
    subtract_boosted_spelling_costs,
)
from ngramd.ranking.features import (
    TextTerms,
    compute_term_table,
    count_words,
    get_weights,
    needs_word_counts,
)
from ngramd.schema.requests import PathOptions
from ngramd.scoring.scorer import ContextState, Scorer
from ngramd.tokenization.base import INSIDE_SENTENCE, SENTENCE_START, Tokenizer
from ngramd.tokenization.boundaries import (
    HAS_TERMINATOR,
    OOV,
    SKIPPED,
    SPELLING_COST,
    TOKENS,
    WORDS,
)
from ngramd.tokenization.encoder import EncodedBatch
from ngramd.tokenization.ignored_tokens import remove_ignored_tokens
from ngramd.tokenization.sentences import is_sentence_end
from ngramd.tokenization.state import SPLIT_CHARACTERS
from ngramd.tokenization.unicode import TERMINATOR_CHARACTER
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
    options: PathOptions,
) -> EncodedArcs:
    """Return the tokens and terms of the arcs in `columns`. List i follows `contexts[i]`."""
    rewritten = rewrite_punctuation_arcs(scorer, columns, options)
    if rewritten is None:
        return _encode_columns(scorer, columns, contexts, start, options)
    arcs = _encode_columns(scorer, rewritten.columns, contexts, start, options)
    arcs.text_counts[:, SKIPPED] += rewritten.skipped_counts[arcs.original_arcs]
    return arcs._replace(original_arcs=rewritten.original_arcs[arcs.original_arcs])


def _encode_columns(
    scorer: Scorer,
    columns: LatticeColumns,
    contexts: Sequence[str | None],
    start: ContextState,
    options: PathOptions,
) -> EncodedArcs:
    tokenizer = scorer.tokenizer
    counts_words = needs_word_counts(scorer, options)
    arcs, prefixes = _position_arcs(scorer, columns, options, counts_words)
    texts, scores = columns.texts, columns.candidates.scores
    original_arcs = np.arange(len(texts)) if arcs.original_arcs is None else arcs.original_arcs
    if arcs.original_arcs is not None:
        texts = list(map(texts.__getitem__, original_arcs.tolist()))
        scores = scores[original_arcs] if len(scores) else scores

    def expand_to_arcs(values: int | Sequence[bool] | Array) -> int | Array:
        if isinstance(values, int):
            return values
        return np.repeat(values, np.diff(columns.arc_bounds))[original_arcs]

    following = scorer.encode_following(options)
    has_suffix: int | Array = True
    if following is not None:
        suffix_token_count = int(np.count_nonzero(arcs.is_last)) * (int(following.offsets[1]) - 1)
        scorer.check_token_count(start.tokens + suffix_token_count, options.details)
    elif options.eos is not None:
        has_suffix = options.eos
    elif contexts.count(None) < len(contexts):
        has_suffix = expand_to_arcs([text is None for text in contexts])
    is_ended = np.logical_and(arcs.is_last, has_suffix)
    start_junctions = expand_to_arcs(start.continues)
    if prefixes is None:
        junctions = np.where(arcs.is_first, start_junctions, INSIDE_SENTENCE)
    else:
        # Spaces at SENTENCE_START are no tokens. Nor are those before a first word, or `</s>`.
        has_added_space = expand_to_arcs(columns.has_whole_words)
        start_junctions = np.where(has_added_space, SENTENCE_START, start_junctions)
        junctions = _compute_junctions(tokenizer, prefixes, start_junctions)
        junctions[np.logical_and(arcs.is_trailing, has_suffix)] = SENTENCE_START
    encoded = scorer.encode_texts(
        texts, is_ended, options.verbatim, "slots", following, junctions, options.ignore_tokens
    )
    scorer.check_token_count(start.tokens + len(encoded.ids), options.details)

    if b"s>" in encoded.source.utf8:
        _replace_inner_special_tokens(encoded, arcs)
    if counts_words:
        encoded.text_counts[:, WORDS] = _count_arc_words(
            scorer, encoded.source.texts, arcs, prefixes
        )
    break_rows = _find_sentence_breaks(encoded, arcs) if tokenizer.has_word_units else []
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


def _position_arcs(
    scorer: Scorer, columns: LatticeColumns, options: PathOptions, counts_words: bool
) -> tuple[PositionedArcs, Int64Array | None]:
    """Return the arcs of `columns`, and each one's index in PREFIXES if its encoding needs that."""
    tokenizer = scorer.tokenizer
    texts = remove_ignored_tokens(columns.texts, options.ignore_tokens, options.verbatim)
    # Spaces before `following` are tokens of a model whose units are not words.
    ignores_spaces = tokenizer.has_word_units or (
        tokenizer.counts_spaces and options.following is None
    )
    stripped_texts = list(map(str.strip, texts))
    is_empty = _find_empty_arcs(
        tokenizer, stripped_texts if ignores_spaces else texts, columns.arc_bounds
    )
    arcs = locate_arcs(columns.graph, len(texts), is_empty)
    if not tokenizer.counts_spaces or (not counts_words and stripped_texts == list(texts)):
        return arcs, None
    transitions = compute_transitions(texts)
    if arcs.original_arcs is not None:
        transitions = transitions[arcs.original_arcs]
    return split_by_state(arcs, transitions)


def _find_empty_arcs(
    tokenizer: Tokenizer, texts: Sequence[str], arc_bounds: list[int]
) -> BoolArray | None:
    """Return a mask of the empty `texts`, which belong to the lists between `arc_bounds`.

    Only lists in which an arc's encoding depends on its position are included. Returns None if no
    arc is empty or there is no such list.
    """
    if "" not in texts:
        return None
    depends_on_position = np.ones(len(texts), np.bool_)
    if tokenizer.has_word_units and not tokenizer.prose:
        for start, end in itertools.pairwise(arc_bounds):
            joined = "".join(texts[start:end])
            depends_on_position[start:end] = "s>" in joined or bool(
                TERMINATOR_CHARACTER.search(joined)
            )
    if not depends_on_position.any():
        return None
    depends_on_position &= [not text for text in texts]
    return depends_on_position


def _compute_junctions(tokenizer: Tokenizer, prefixes: Int64Array, start_junctions: Array) -> Array:
    """Return the junction of each arc after its item of `prefixes`, which index PREFIXES.

    If a run of spaces is one token, an arc that continues the run starts at SENTENCE_START.
    """
    is_blank = np.array([not prefix.strip() for prefix in PREFIXES])[prefixes]
    junctions = np.where(is_blank, start_junctions, INSIDE_SENTENCE)
    if tokenizer.split_mode == SPLIT_CHARACTERS:
        follows_space = np.array([prefix.endswith(" ") for prefix in PREFIXES])[prefixes]
        junctions[follows_space] = SENTENCE_START
    return junctions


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


def _count_arc_words(
    scorer: Scorer, texts: Sequence[str], arcs: PositionedArcs, prefixes: Int64Array | None
) -> Int64Array:
    """Return the number of words that start in each of `texts`, those of `arcs`.

    Each is counted beside a placeholder word on each side where its path has more text, because
    punctuation is a word only if it is the whole text.
    """
    padded = list(texts)
    for row in np.flatnonzero(~arcs.is_first).tolist():
        prefix = "a" if prefixes is None else PREFIXES[prefixes[row]]
        padded[row] = scorer.tokenizer.concatenate_texts([prefix, padded[row]])
    for row in np.flatnonzero(~arcs.is_last).tolist():
        padded[row] += " a"
    has_prefix = ~arcs.is_first
    if prefixes is not None:
        has_prefix &= np.array([bool(prefix.strip()) for prefix in PREFIXES])[prefixes]
    word_counts: Int64Array = count_words(scorer, padded) - has_prefix - ~arcs.is_last
    return word_counts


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
