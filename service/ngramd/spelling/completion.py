"""Phrase completion: the most probable continuations of a context and a typed prefix."""

import heapq
import math
from typing import NamedTuple

import numpy as np
import regex

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.models.base import LanguageModel
from ngramd.schema.spelling import CompleteRequest, Completion, Completions
from ngramd.scoring.scorer import Scorer, check_model_normalized
from ngramd.spelling.candidates import WORD_ERROR_COST
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.edit_search import MAX_SINGLE_EDIT_COST, get_rule_trie, search_edits
from ngramd.spelling.error_model import BOUNDARY, ErrorModel, load_default_error_model
from ngramd.spelling.letter_case import capitalize_first, to_key, to_lowercase, to_uppercase
from ngramd.spelling.lexicon import Language
from ngramd.spelling.word_index import WordIndex, get_word_index
from ngramd.spelling.word_trie import MAX_WORD_LENGTH, list_entries
from ngramd.tokenization.unicode import to_utf8
from ngramd.vocabulary.prefix_trie import to_code_points
from ngramd.vocabulary.vocabulary import FIRST_WORD, UNK

# A completion is extended if the next words of at least MIN_BRANCH_PROBABILITY each have
# MIN_CONFIDENCE together. It is then replaced by one completion for each of them.
MIN_BRANCH_PROBABILITY, MIN_CONFIDENCE = 0.1, 0.5
MAX_BRANCHES = 5
MAX_PHRASE_LENGTH = 50  # a model of repetitive text may exceed that at every word
MIN_TYPO_PREFIX_LENGTH = 3  # one edit turns a shorter prefix into almost any other
MAX_PREFIX_READINGS = 32
MAX_PRIORITY = 40.0
DICTIONARY_SHARE = 0.05  # of its frequency, for a dictionary's word that the model lacks

_LAST_WORD = regex.compile(r"(?r)[\p{L}\p{M}\p{N}'’]*+\Z")  # matched backwards
_CLOSING_PUNCTUATION = regex.compile(r"(?r)[.,;:!?)\]”»\p{Emoji_Presentation}]\Z")


class Matches(NamedTuple):
    """The words that may complete a prefix."""

    ids: Int32Array
    entries: Int64Array  # in the lexicon, where the id is UNK
    costs: Float64Array


def complete_phrase(
    scorer: Scorer,
    request: CompleteRequest,
    error_model: ErrorModel | None = None,
    dictionary: Dictionary | None = None,
) -> Completions:
    """Return the `request.top_k` most probable completions of `request.prefix`."""
    index = get_word_index(scorer, dictionary, "complete")
    check_model_normalized(scorer.model, "completion probability")
    to_utf8(request.prefix, "prefix")
    match = _LAST_WORD.match(request.prefix)
    typed = match[0].lstrip("'’") if match else ""
    head = request.prefix[: len(request.prefix) - len(typed)]  # finished words join the context
    scorer.limits.check_limit(
        "max_path_characters",
        len(head) * request.top_k,
        "top_k times the length of prefix",
        "prefix",
    )
    context = " ".join(filter(None, [request.context, head]))
    state = scorer.compute_context_state(context or None, request).states[0]
    if typed:
        matches = _match_prefix(index, typed, error_model or load_default_error_model())
        rows, log_probs = _score_matches(scorer.model, state, matches, request.top_k)
        ids, entries = matches.ids[rows], matches.entries[rows]
        first_words = [
            index.get_spellings([entry])[0] if token_id == UNK else ""
            for token_id, entry in zip(ids.tolist(), entries.tolist(), strict=True)
        ]
    else:
        ids, log_probs, *_ = scorer.model.predict_top_k(
            state, min(request.top_k, len(index.vocabulary))
        )
        first_words = [""] * len(ids)

    if not typed and _CLOSING_PUNCTUATION.match(head):
        head += " "
    probabilities: dict[str, float] = {}
    for row, phrase, log_prob in _extend_phrases(scorer.model, state, ids, log_probs, request):
        text = scorer.tokenizer.join_tokens(index.vocabulary.get_words(phrase))
        if not index.language.has_mixed_case and not text.islower():
            text = to_lowercase(text, index.language.is_turkic)
        text = head + _match_case(first_words[row] or text, typed, context, index.language)
        probabilities[text] = min(probabilities.get(text, 0.0) + math.exp(log_prob), 1.0)
    ranked = sorted(probabilities.items(), key=lambda item: -item[1])
    return Completions([Completion(text, probability) for text, probability in ranked])


def _match_prefix(index: WordIndex, typed: str, error_model: ErrorModel) -> Matches:
    """Return the words that start with `typed` or with an edit of it."""
    trie, lexicon_entries = index.lexicon.trie, index.lexicon.entries
    costs = np.full(len(lexicon_entries), np.inf, np.float32)
    if len(typed) <= MAX_WORD_LENGTH:
        key = to_key(typed, index.language.is_turkic)
        arguments = trie, get_rule_trie(error_model), to_code_points(BOUNDARY + key)
        exact_nodes, _ = search_edits(*arguments, 0.0, MAX_PRIORITY, 1, False)
        if len(typed) >= MIN_TYPO_PREFIX_LENGTH or (len(typed) > 1 and not len(exact_nodes)):
            readings = search_edits(
                *arguments, MAX_SINGLE_EDIT_COST, MAX_PRIORITY, MAX_PREFIX_READINGS, False
            )
            # The lowest cost of a word is assigned last.
            for cost, node in sorted(
                zip(readings[1].tolist(), readings[0].tolist(), strict=True), reverse=True
            ):
                costs[list_entries(trie, node)] = cost + WORD_ERROR_COST
        for node in exact_nodes.tolist():
            costs[list_entries(trie, node)] = 0.0
    entries = np.flatnonzero(costs < np.inf)
    # "Th" is "The" rather than "the".
    ids = lexicon_entries["capitalized_id" if typed[0].isupper() else "token_id"][entries]
    match_costs = costs[entries].astype(np.float64)
    # A word that the model lacks is scored as `<unk>`, with its own frequency in place of that one.
    rows = np.flatnonzero(ids == UNK)
    match_costs[rows] += lexicon_entries["rarity"][entries[rows]] - math.log(DICTIONARY_SHARE)
    match_costs[rows] += index.unigram_log_probs[UNK]
    if len(typed) > MAX_WORD_LENGTH or typed.replace("'", "").isalpha():
        return Matches(ids, entries, match_costs)
    is_match = index.vocabulary.match_prefix(typed)  # the lexicon lacks the model's numbers
    is_match[:FIRST_WORD] = is_match[ids] = False
    other_ids = np.flatnonzero(is_match).astype(np.int32)
    padding = 0, len(other_ids)
    return Matches(
        np.append(ids, other_ids), np.pad(entries, padding), np.pad(match_costs, padding)
    )


def _score_matches(
    model: LanguageModel, state: Int64Array, matches: Matches, top_k: int
) -> tuple[Int64Array, Float64Array]:
    """Return the indices of the `top_k` best `matches` and their log posteriors, unsorted.

    A match's score is its log probability after `state` minus its cost.
    """
    ids = matches.ids
    if not len(ids):
        return matches.entries, matches.costs
    scores = model.score_sequences(state[None], ids, np.arange(len(ids) + 1)).log_probs
    scores = scores - matches.costs
    scores -= scores.max()
    scores -= np.log(np.exp(scores).sum())
    rows = np.argpartition(-scores, min(top_k, len(ids)) - 1)[:top_k]
    return rows, scores[rows]


def _extend_phrases(
    model: LanguageModel,
    state: Int64Array,
    ids: Int32Array,
    log_probs: Float64Array,
    request: CompleteRequest,
) -> list[tuple[int, tuple[int, ...], float]]:
    """Return up to `request.top_k` phrases that start with one of `ids`. `<unk>` is not extended.

    Each is the index in `ids` of its first token, its ids and its log probability.
    """
    queue: list[tuple[float, tuple[int, ...], int]] = [
        (-log_prob, (ids.item(row),), row) for row, log_prob in enumerate(log_probs.tolist())
    ]
    heapq.heapify(queue)
    phrases: list[tuple[int, tuple[int, ...], float]] = []
    while queue and len(phrases) < request.top_k:
        check_cancellation()
        cost, phrase, row = heapq.heappop(queue)
        can_grow = phrase[0] != UNK and len(phrase) < min(request.max_words, MAX_PHRASE_LENGTH)
        branches = _list_branches(model, state, phrase) if can_grow else []
        for token_id, log_prob in branches:
            heapq.heappush(queue, (cost - log_prob, (*phrase, token_id), row))
        if not branches:
            phrases.append((row, phrase, -cost))
    return phrases


def _list_branches(
    model: LanguageModel, state: Int64Array, phrase: tuple[int, ...]
) -> list[tuple[int, float]]:
    """Return (id, log probability) of the tokens of MIN_BRANCH_PROBABILITY or more after `phrase`.

    `phrase` follows `state`. The result is empty if the probabilities sum to below MIN_CONFIDENCE.
    """
    ids, offsets = np.array(phrase, np.int32), np.array([0, len(phrase)])
    top = model.predict_top_k(model.advance_states(state[None], ids, offsets)[0], MAX_BRANCHES)
    pairs = zip(top.ids.tolist(), top.log_probs.tolist(), strict=True)
    branches = [pair for pair in pairs if math.exp(pair[1]) >= MIN_BRANCH_PROBABILITY]
    return branches if sum(math.exp(pair[1]) for pair in branches) >= MIN_CONFIDENCE else []


def _match_case(text: str, typed: str, context: str, language: Language) -> str:
    """Return the completion `text` with the capitals of `typed`, or else of `context`."""
    is_turkic = language.is_turkic
    if "’" in typed:
        text = text.replace("'", "’")
    recent_text = typed if len(typed) > 1 else context[-20:] + typed
    if recent_text.isupper() and sum(map(str.isalpha, recent_text)) > 1:
        return to_uppercase(text, is_turkic)
    is_exact = to_key(text[: len(typed)], is_turkic) == to_key(typed, is_turkic)
    if is_exact and typed[1:] != typed[1:].lower():
        return typed + text[len(typed) :]
    return capitalize_first(text, is_turkic) if typed[:1].isupper() else text
