"""Bonuses for given words and phrases, whether or not they are in the vocabulary."""

from collections.abc import Mapping

import numpy as np

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.errors import InputError
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.boundaries import COST_UNIT, SPELLING_COST, SUFFIX_SPAN, WORDS
from ngramd.tokenization.encoder import EncodedBatch
from ngramd.tokenization.unicode import compose_marks, normalize_apostrophes
from ngramd.vocabulary.character_model import compute_word_cost
from ngramd.vocabulary.vocabulary import BOS, EOS, UNK


def compute_boost_totals(
    scorer: Scorer, boosts: Mapping[str, float], candidates: EncodedBatch, verbatim: bool
) -> Float64Array:
    """Return, for each of `candidates`, the sum of `boosts` over their occurrences in it."""
    if (word_scorer := scorer.get_word_scorer(punctuation=True)) is not scorer:
        scorer = word_scorer
        candidates = scorer.encode_texts(candidates.source.texts, False, verbatim, "candidates")
    phrases = scorer.encode_texts(list(boosts), False, verbatim, "boosts")
    max_word_count = int(phrases.text_counts[:, WORDS].max())
    scorer.limits.check_limit(
        "max_boost_words", max_word_count, "The word count of a boost", "boosts"
    )
    if not phrases.text_counts[:, WORDS].all() or np.isin(phrases.ids, (BOS, EOS)).any():
        raise InputError(
            "Each key of boosts must be one line of words, without <s> or </s>.", "boosts"
        )

    # Each distinct unknown word of a phrase gets a new id, after those of the vocabulary.
    id_count = len(scorer.model.vocabulary)
    phrase_ids, ids = phrases.ids.astype(np.int64), candidates.ids.astype(np.int64)
    ids[candidates.spans[:, 0] == SUFFIX_SPAN] = UNK
    indices, unknown_words = find_unknown_words(scorer, phrases, verbatim)
    if unknown_words:
        new_ids = {word: id_count + i for i, word in enumerate(dict.fromkeys(unknown_words))}
        id_count += len(new_ids)
        phrase_ids[indices] = [new_ids[word] for word in unknown_words]
        indices, unknown_words = find_unknown_words(scorer, candidates, verbatim)
        ids[indices] = [new_ids.get(word, UNK) for word in unknown_words]

    # Traverse a trie of the phrases from every token at once, one level per iteration.
    values, lengths = np.array(list(boosts.values()), float), np.diff(phrases.offsets)
    totals = np.zeros(len(candidates.text_counts))
    token_rows = np.repeat(np.arange(len(totals)), np.diff(candidates.offsets))
    active_phrases, phrase_nodes = np.arange(len(lengths)), np.zeros(len(lengths), np.int64)
    positions, nodes = np.arange(len(ids)), np.zeros(len(ids), np.int64)
    for depth in range(max_word_count):
        edge_keys = phrase_nodes * id_count + phrase_ids[phrases.offsets[active_phrases] + depth]
        edges, phrase_nodes = np.unique(edge_keys, return_inverse=True)
        is_complete = lengths[active_phrases] == depth + 1
        node_boosts = np.bincount(
            phrase_nodes[is_complete], values[active_phrases[is_complete]], len(edges)
        )
        active_phrases, phrase_nodes = active_phrases[~is_complete], phrase_nodes[~is_complete]

        edge_keys = nodes * id_count + ids[positions]
        nodes = np.searchsorted(edges, edge_keys).clip(max=len(edges) - 1)
        matched = edges[nodes] == edge_keys
        positions, nodes = positions[matched], nodes[matched]
        totals += np.bincount(token_rows[positions], node_boosts[nodes], len(totals))
        has_next = positions + 1 < candidates.offsets[token_rows[positions] + 1]
        positions, nodes = positions[has_next] + 1, nodes[has_next]
    return totals


def subtract_boosted_spelling_costs(
    scorer: Scorer, boosts: Mapping[str, float], candidates: EncodedBatch, verbatim: bool
) -> None:
    """Subtract from `candidates.text_counts` the spelling cost of words with positive `boosts`.

    The caller has supplied that spelling, so the model need not predict it.
    """
    phrases = [phrase for phrase, boost in boosts.items() if boost > 0]
    encoded = scorer.encode_texts(phrases, False, verbatim, "boosts")
    if not (boosted_words := set(find_unknown_words(scorer, encoded, verbatim)[1])):
        return
    indices, words = find_unknown_words(scorer, candidates, verbatim)
    indices = indices[np.array([word in boosted_words for word in words], np.bool_)]
    forms, table = candidates.get_surface_forms(indices), scorer.model.vocabulary.character_model
    costs = {
        form: int(compute_word_cost(table, form.encode(errors="surrogateescape")) / COST_UNIT)
        for form in set(forms)
    }
    rows = np.searchsorted(candidates.offsets, indices, side="right") - 1
    amounts = np.array([costs[form] for form in forms], np.int64)
    np.subtract.at(candidates.text_counts[:, SPELLING_COST], rows, amounts)


def find_unknown_words(
    scorer: Scorer, encoded: EncodedBatch, verbatim: bool
) -> tuple[Int64Array, list[str]]:
    """Return the indices and texts of the unknown words in `encoded`.

    The texts are in lower case, unless `verbatim`.
    """
    indices = np.flatnonzero((encoded.ids == UNK) & (encoded.spans[:, 0] != SUFFIX_SPAN))
    words = encoded.get_surface_forms(indices)
    if words and not verbatim:
        composed = compose_marks("\n".join(words), scorer.limits.max_combining_marks)
        words = normalize_apostrophes(composed).lower().split("\n")
    return indices, words
