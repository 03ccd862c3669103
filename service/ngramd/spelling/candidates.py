"""Generating the readings of a typed word: the word itself and its candidate corrections."""

import math
from typing import NamedTuple

import numpy as np

from ngramd.spelling.edit_search import UNIGRAM_WEIGHT, get_rule_trie, search_edits
from ngramd.spelling.error_model import BOUNDARY, ErrorModel, strip_accents
from ngramd.spelling.word_features import (
    INFREQUENT_RARITY,
    WordFeatures,
    compute_replacement_features,
)
from ngramd.spelling.word_index import WordIndex
from ngramd.spelling.word_trie import find_word_nodes, normalize_word
from ngramd.vocabulary.character_model import compute_word_cost
from ngramd.vocabulary.prefix_trie import NO_NODE, to_code_points
from ngramd.vocabulary.vocabulary import UNK

MAX_REPLACEMENTS = 12
MAX_EDIT_COST, MAX_FREQUENT_EDIT_COST = 20.0, 7.5  # in an infrequent word, and in any other
PRIORITY_MARGIN = 7.0  # by which a replacement's priority may exceed the typed word's
UNKNOWN_SEARCH_RARITY = 22.0  # the rarity of an unknown word in that bound
WORD_ERROR_COST = 3.0  # edit costs are conditional on a word being wrong, which costs this much
SPLIT_COST, MERGE_COST = 8.0, 9.0  # of a missing space, and of an extra one
MAX_SPLIT_ASSOCIATION = 3.0
FUNCTION_WORD_RARITY, COMPOUND_COST = 6.5, 3.0  # the cost is per nat of rarity beyond that


class Reading(NamedTuple):
    text: str  # normalized
    ids: tuple[int, ...]
    features: WordFeatures


class CandidateGenerator:
    """A generator of candidate corrections of normalized words, for one model and error model."""

    def __init__(self, index: WordIndex, error_model: ErrorModel) -> None:
        self._model, self._unigram_log_probs = index.model, index.unigram_log_probs
        self._vocabulary, self._trie = index.vocabulary, index.trie
        self._unk_log_prob = float(index.unigram_log_probs[UNK])
        self._rules, self._word_pairs = get_rule_trie(error_model), error_model.word_pairs

    def build_typed_reading(self, word: str) -> Reading:
        """Return the reading that leaves `word` unchanged."""
        node = find_word_nodes(self._trie, [word]).item()
        if node != NO_NODE:
            rarity = -self._trie.best_scores.item(node)
            features = WordFeatures(rarity=rarity, infrequent=max(rarity - INFREQUENT_RARITY, 0))
            return Reading(word, (self._trie.word_indices.item(node),), features)
        features = WordFeatures(
            language_model=-self._unk_log_prob,  # which depends on how the model was trained
            unknown=1,
            spelling_cost=compute_word_cost(self._vocabulary.character_model, word.encode()),
        )
        return Reading(word, (UNK,), features)

    def list_replacements(self, typed: Reading) -> list[Reading]:
        """Return the single-word readings that may replace `typed`, from edits and word pairs."""
        word, trie = typed.text, self._trie
        typed_rarity = UNKNOWN_SEARCH_RARITY if typed.features.unknown else typed.features.rarity
        nodes, edit_costs = search_edits(
            trie,
            self._rules,
            to_code_points(BOUNDARY + word + BOUNDARY),
            MAX_EDIT_COST if typed_rarity > INFREQUENT_RARITY else MAX_FREQUENT_EDIT_COST,
            UNIGRAM_WEIGHT * typed_rarity + PRIORITY_MARGIN,
            MAX_REPLACEMENTS + 1,
        )
        costs = {
            node: cost + WORD_ERROR_COST
            for node, cost in zip(nodes.tolist(), edit_costs.tolist(), strict=True)
        }
        if pair_costs := self._word_pairs.get(word, {}):
            pair_costs = {text: cost for text, cost in pair_costs.items() if BOUNDARY not in text}
            pair_nodes = find_word_nodes(trie, list(pair_costs)).tolist()
            for node, cost in zip(pair_nodes, pair_costs.values(), strict=True):
                costs[node] = -math.log(math.exp(-cost) + math.exp(-costs.get(node, math.inf)))
            costs.pop(NO_NODE, None)
        ids = list(map(trie.word_indices.item, costs))
        texts = map(normalize_word, self._vocabulary.get_words(ids))
        has_accents = strip_accents(word) != word  # which is unlikely to be a typo
        return [
            Reading(
                text,
                (token_id,),
                compute_replacement_features(
                    word,
                    typed.features,
                    text,
                    -trie.best_scores.item(node),
                    cost,
                    text in pair_costs,
                ),
            )
            for (node, cost), token_id, text in zip(costs.items(), ids, texts, strict=True)
            if text != word and not (has_accents and strip_accents(text) == text)
        ]

    def list_splits(self, typed: Reading) -> list[Reading]:
        """Return each reading of `typed` as two frequent words."""
        word, trie, readings = typed.text, self._trie, []
        parts = [part for index in range(1, len(word)) for part in (word[:index], word[index:])]
        for index, nodes in enumerate(find_word_nodes(trie, parts).reshape(-1, 2).tolist(), 1):
            if NO_NODE in nodes:
                continue
            min_rarity, rarity = sorted(-trie.best_scores.item(node) for node in nodes)
            if rarity > INFREQUENT_RARITY:
                continue
            text = f"{word[:index]} {word[index:]}"
            ids = tuple(map(trie.word_indices.item, nodes))
            # Two content words are more likely a compound that the model lacks.
            cost = SPLIT_COST + COMPOUND_COST * max(min_rarity - FUNCTION_WORD_RARITY, 0)
            cost -= min(self._compute_association(ids), MAX_SPLIT_ASSOCIATION)
            cost = min(cost, pair_cost := self._word_pairs.get(word, {}).get(text, math.inf))
            is_listed = pair_cost < math.inf
            features = compute_replacement_features(
                word, typed.features, text, rarity, cost, is_listed
            )
            readings.append(Reading(text, ids, features))
        return readings

    def _compute_association(self, ids: tuple[int, ...]) -> float:
        """Return the pointwise mutual information of the bigram `ids`, in nats."""
        no_context = self._model.get_start_state(False)[None]
        scores = self._model.score_sequences(no_context, np.array(ids, np.int32), np.array([0, 2]))
        return float(scores.log_probs[1] - self._unigram_log_probs[ids[1]])

    def find_merges(self, word_pairs: list[tuple[str, str]]) -> list[int]:
        """Return the indices of those `word_pairs` that are a known word when joined."""
        nodes = find_word_nodes(self._trie, list(map("".join, word_pairs)))
        indices: list[int] = np.flatnonzero(nodes != NO_NODE).tolist()
        return indices

    def build_merged_reading(self, first: str, second: str) -> Reading:
        """Return the reading of `first + second` as one known word.

        Its features are those of a replacement for the rarer of `first` and `second`.
        """
        merged, parts = (
            self.build_typed_reading(first + second),
            map(self.build_typed_reading, (first, second)),
        )
        rarer = max((part.features for part in parts), key=lambda x: (x.unknown, x.rarity))
        features = compute_replacement_features(
            f"{first} {second}", rarer, merged.text, merged.features.rarity, MERGE_COST, False
        )
        return merged._replace(features=features)
