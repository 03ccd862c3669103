"""Phrase completion: the most probable continuations of a context and a typed prefix."""

import heapq
import math

import numpy as np
import regex

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.models.base import LanguageModel
from ngramd.schema.spelling import CompleteRequest, Completion, Completions
from ngramd.scoring.scorer import Scorer, check_model_normalized
from ngramd.spelling.candidates import WORD_ERROR_COST
from ngramd.spelling.edit_search import MAX_SINGLE_EDIT_COST, get_rule_trie, search_edits
from ngramd.spelling.error_model import BOUNDARY, ErrorModel, load_default_error_model
from ngramd.spelling.word_index import WordIndex, get_word_index
from ngramd.spelling.word_trie import (
    MAX_WORD_LENGTH,
    list_word_ids,
    normalize_word,
)
from ngramd.tokenization.unicode import to_utf8
from ngramd.vocabulary.prefix_trie import to_code_points
from ngramd.vocabulary.vocabulary import FIRST_WORD

# A completion is extended if the next words of at least MIN_BRANCH_PROBABILITY each have
# MIN_CONFIDENCE together. It is then replaced by one completion for each of them.
MIN_BRANCH_PROBABILITY, MIN_CONFIDENCE = 0.1, 0.5
MAX_BRANCHES = 5
MAX_PHRASE_LENGTH = 50  # a model of repetitive text may exceed that at every word
MIN_TYPO_PREFIX_LENGTH = 3  # one edit turns a shorter prefix into almost any other
MAX_PREFIX_READINGS = 32
MAX_PRIORITY = 40.0
MAX_CASE_VARIANTS = 2_000

_LAST_WORD = regex.compile(r"(?r)[\p{L}\p{M}\p{N}'’]*+\Z")  # matched backwards
_CLOSING_PUNCTUATION = regex.compile(r"(?r)[.,;:!?)\]”»\p{Emoji_Presentation}]\Z")


def complete_phrase(
    scorer: Scorer,
    request: CompleteRequest,
    error_model: ErrorModel | None = None,
    dictionary: object = None,
) -> Completions:
    """Return the `request.top_k` most probable completions of `request.prefix`."""
    index = get_word_index(scorer, "complete")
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
        ids, costs = _match_prefix(index, typed, error_model or load_default_error_model())
        ids, log_probs = _score_matches(scorer.model, state, ids, costs, request.top_k)
    else:
        ids, log_probs, *_ = scorer.model.predict_top_k(
            state, min(request.top_k, len(index.vocabulary))
        )

    if not typed and _CLOSING_PUNCTUATION.match(head):
        head += " "
    probabilities: dict[str, float] = {}
    for phrase, log_prob in _extend_phrases(scorer.model, state, ids, log_probs, request):
        text = scorer.tokenizer.join_tokens(index.vocabulary.get_words(phrase))
        text = head + _match_case(text, typed, context, index.has_mixed_case)
        probabilities[text] = min(probabilities.get(text, 0.0) + math.exp(log_prob), 1.0)
    ranked = sorted(probabilities.items(), key=lambda item: -item[1])
    return Completions([Completion(text, probability) for text, probability in ranked])


def _match_prefix(
    index: WordIndex, typed: str, error_model: ErrorModel
) -> tuple[Int32Array, Float64Array]:
    """Return the ids and edit costs of the words that start with `typed` or an edit of it."""
    costs = np.full(len(index.vocabulary), np.inf)
    if len(typed) <= MAX_WORD_LENGTH:
        arguments = (
            index.trie,
            get_rule_trie(error_model),
            to_code_points(BOUNDARY + normalize_word(typed)),
        )
        exact_nodes, _ = search_edits(*arguments, 0.0, MAX_PRIORITY, 1)
        if len(typed) >= MIN_TYPO_PREFIX_LENGTH or (len(typed) > 1 and not len(exact_nodes)):
            readings = search_edits(
                *arguments, MAX_SINGLE_EDIT_COST, MAX_PRIORITY, MAX_PREFIX_READINGS
            )
            # The lowest cost of a word is assigned last.
            for cost, node in sorted(
                zip(readings[1].tolist(), readings[0].tolist(), strict=True), reverse=True
            ):
                costs[list_word_ids(index.trie, node)] = cost + WORD_ERROR_COST
        for node in exact_nodes.tolist():
            costs[list_word_ids(index.trie, node)] = 0.0
        if not typed.replace("'", "").isalpha():  # the trie has no numbers
            costs[FIRST_WORD:][index.vocabulary.match_prefix(typed)[FIRST_WORD:]] = 0.0
    ids = np.flatnonzero(costs < np.inf).astype(np.int32)
    costs = costs[ids]
    if index.has_mixed_case and typed[0].isupper() and len(ids):  # "Th" is "The" rather than "the"
        rows = np.argsort(costs - index.unigram_log_probs[ids])[:MAX_CASE_VARIANTS]
        tokens = map(str.capitalize, index.vocabulary.get_words(ids[rows].tolist()))
        variant_ids = index.vocabulary.find_tokens(list(tokens))
        ids[rows] = np.where(variant_ids >= FIRST_WORD, variant_ids, ids[rows])
    return ids, costs


def _score_matches(
    model: LanguageModel, state: Int64Array, ids: Int32Array, costs: Float64Array, top_k: int
) -> tuple[Int32Array, Float64Array]:
    """Return the `top_k` best of `ids` and their log posteriors, unsorted.

    An id's score is its log probability after `state` minus its entry in `costs`.
    """
    if not len(ids):
        return ids, costs
    scores = model.score_sequences(state[None], ids, np.arange(len(ids) + 1)).log_probs - costs
    scores -= scores.max()
    scores -= np.log(np.exp(scores).sum())
    rows = np.argpartition(-scores, min(top_k, len(ids)) - 1)[:top_k]
    return ids[rows], scores[rows]


def _extend_phrases(
    model: LanguageModel,
    state: Int64Array,
    ids: Int32Array,
    log_probs: Float64Array,
    request: CompleteRequest,
) -> list[tuple[tuple[int, ...], float]]:
    """Return up to `request.top_k` (phrase, log probability) pairs that start with one of `ids`."""
    queue: list[tuple[float, tuple[int, ...]]] = [
        (-log_prob, (token_id,))
        for token_id, log_prob in zip(ids.tolist(), log_probs.tolist(), strict=True)
    ]
    heapq.heapify(queue)
    phrases: list[tuple[tuple[int, ...], float]] = []
    while queue and len(phrases) < request.top_k:
        check_cancellation()
        cost, phrase = heapq.heappop(queue)
        branches = (
            _list_branches(model, state, phrase)
            if len(phrase) < min(request.max_words, MAX_PHRASE_LENGTH)
            else []
        )
        for token_id, log_prob in branches:
            heapq.heappush(queue, (cost - log_prob, (*phrase, token_id)))
        if not branches:
            phrases.append((phrase, -cost))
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


def _match_case(text: str, typed: str, context: str, has_mixed_case: bool) -> str:
    """Return the completion `text` in the letter case of `typed`, or else of `context`."""
    if "’" in typed:
        text = text.replace("'", "’")
    recent_text = typed if len(typed) > 1 else context[-20:] + typed
    if recent_text.isupper() and sum(map(str.isalpha, recent_text)) > 1:
        return text.upper()
    text = text if has_mixed_case else text.lower()
    if text.lower().startswith(typed.lower()) and typed != typed.lower():
        return typed + text[len(typed) :]
    return text[:1].upper() + text[1:] if typed[:1].isupper() else text
