"""The inputs of ranking and decoding: candidates as columns, and lists grouped by options."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ngramd.common.arrays import Float64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.schema.requests import (
    NO_SCORE,
    SCORED_LM_WEIGHT,
    CandidateItem,
    DecodeList,
    HypothesisOptions,
    ListOptions,
    RankList,
    RankOptions,
)
from ngramd.schema.results import Id
from ngramd.scoring.items import are_all_strings
from ngramd.scoring.scorer import Scorer

ZEROS = np.zeros(0)  # denotes an array of zeros of any length
# Text that is encoded again for each group counts as at least one token per this many characters.
MAX_CHARACTERS_PER_TOKEN = 8
LISTS_PER_OPTION_CHANGE = 4  # of max_lists; each change starts another encoding and search

ListT = TypeVar("ListT", bound=RankList | DecodeList)
OptionsT = TypeVar("OptionsT", bound=RankOptions)

_NON_GROUPING_FIELDS = frozenset({"context", "model", "slots", "lattice", "history", "lm_weight"})


class CandidateColumns(Struct, gc=False):
    """Candidates, or the choices of slots, as columns."""

    texts: Sequence[str]
    scores: Float64Array  # or ZEROS
    ids: list[Id | None]  # empty if no candidate has an id
    lm_weight: float


def read_candidates(items: Sequence[Any], options: RankOptions) -> CandidateColumns:
    """Return the columns of `items`, which are validated strings, CandidateItems or LatticeArcs.

    A score includes the item's named scores, under `options.score_weights`.
    """
    if not items or (isinstance(items[0], str) and are_all_strings(items)):
        return CandidateColumns(items, ZEROS, [], _choose_lm_weight((), options.lm_weight))
    try:
        texts = [item.text for item in items]
    except AttributeError:
        items = [CandidateItem(item) if isinstance(item, str) else item for item in items]
        return read_candidates(items, options)
    ids = []
    values = [item.score for item in items if item.id is None and item.scores is None]
    if len(values) < len(items):
        ids = [item.id for item in items]
        ids = ids if ids.count(None) < len(ids) else []
        weights = options.score_weights if isinstance(options, HypothesisOptions) else None
        values = [
            item.score if item.scores is None else _sum_scores(item, weights) for item in items
        ]
    scores = np.fromiter(values, np.float64, len(values))
    return CandidateColumns(texts, scores, ids, _choose_lm_weight(items, options.lm_weight))


def _choose_lm_weight(items: Iterable[Any], lm_weight: float | None) -> float:
    """Return `lm_weight`, or if it is None, the default for the list of `items`."""
    if lm_weight is not None:
        return lm_weight
    for item in items:
        if type(item) is not str and (item.score is not NO_SCORE or item.scores):
            return SCORED_LM_WEIGHT
    return 1.0


def _sum_scores(item: Any, weights: Mapping[str, float] | None) -> float:
    """Return `item.score` plus `item.scores` times `weights` (default 1), or -inf if not finite."""
    total: float = item.score
    for name, score in item.scores.items():
        total += weights.get(name, 1.0) * score if weights else score
    return total if total < math.inf else -math.inf


def group_by_options(
    lists: Sequence[ListT], shared: OptionsT
) -> Iterator[tuple[list[ListT], OptionsT]]:
    """Yield each group of consecutive `lists` whose options differ at most in `context`.

    Each is paired with `shared`, overridden by the group's options, and is scored in one call.
    """
    if not lists:
        return
    common_names = set(shared.__struct_fields__).intersection(lists[0].__struct_fields__)
    names = list(common_names - _NON_GROUPING_FIELDS)
    get_values = attrgetter("defaults", *names)

    def get_key(item: ListT) -> tuple[float, tuple[Any, ...]]:
        lm_weight = shared.lm_weight if item.lm_weight is None else item.lm_weight
        if lm_weight is None and item.defaults:
            lm_weight = item.defaults.lm_weight
        return _choose_lm_weight(item.iter_items(), lm_weight), get_values(item)

    for (lm_weight, (defaults, *values)), group in itertools.groupby(lists, get_key):
        check_cancellation()
        pairs = zip(names, values, strict=True)
        overrides = {name: value for name, value in pairs if value is not None}
        if defaults and defaults.score_weights and isinstance(shared, HypothesisOptions):
            given_weights = overrides.get("score_weights", shared.score_weights)
            overrides["score_weights"] = defaults.score_weights | (given_weights or {})
        yield list(group), replace(shared, lm_weight=lm_weight, **overrides)


def group_within_limit(
    scorer: Scorer, lists: Sequence[ListT], shared: OptionsT
) -> list[tuple[list[ListT], OptionsT]]:
    """Return `group_by_options(lists, shared)` as a list.

    Raises a LimitError if LISTS_PER_OPTION_CHANGE times the number of option changes exceeds
    `scorer.limits.max_lists`.
    """
    if len(groups := list(group_by_options(lists, shared))) > 1:
        scorer.limits.check_limit(
            "max_lists",
            LISTS_PER_OPTION_CHANGE * (len(groups) - 1),
            f"{LISTS_PER_OPTION_CHANGE} times the number of option changes between lists",
            "lists",
            "Sort the lists by their options, or split the request.",
        )
    return groups


def get_contexts(lists: Sequence[ListOptions], options: RankOptions) -> list[str | None]:
    """Return the context of each of `lists`: its own, or else `options.context`.

    Equal contexts are one object, so that comparing them later takes constant time.
    """
    contexts = [options.context if item.context is None else item.context for item in lists]
    interned: dict[str | None, str | None] = {}
    return list(map(interned.setdefault, contexts, contexts))


def deduct_token_budget(scorer: Scorer, token_count: int, options: RankOptions) -> Scorer:
    """Return a copy of `scorer` for the rest of a batch, after a group of `token_count` tokens.

    The texts in `options` are encoded again for each group. They count by their length, even if
    they have few tokens or the group has no candidates, so that the token limit bounds the work
    of the whole batch.
    """
    phrases = (*(options.boosts or ()), *(options.ignore_tokens or ()))
    character_count = sum(map(len, (options.context or "", options.following or "", *phrases)))
    spent_count = len(phrases) + max(token_count, character_count // MAX_CHARACTERS_PER_TOKEN)
    return scorer.deduct_tokens(spent_count)
