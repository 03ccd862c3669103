"""Fitting the weights of rank and decode for the fewest word errors.

Slots and lattices have too many paths to enumerate. Each round therefore adds the best paths under
the current weights to a pool and fits the linear weights again, until a round finds no new path.
A grid search then chooses the history weight and the selection rule of candidate lists.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from msgspec.structs import replace

from ngramd.common.arrays import BoolArray, Float64Array, Int64Array
from ngramd.decoding.decoder import decode_lists
from ngramd.errors import InputError
from ngramd.ranking.rescoring import rank_lists
from ngramd.schema.requests import DecodeList, NbestOptions, RankList, TuneOptions
from ngramd.schema.results import Decoding, Ranking, Tuning
from ngramd.scoring.scorer import Scorer
from ngramd.tuning.grid_search import search_grid
from ngramd.tuning.hypothesis_pool import HypothesisPool, Weights
from ngramd.tuning.mert import minimize_errors, select_lists
from ngramd.tuning.word_error_rate import count_errors, count_word_errors, get_references

POOLED_PATH_COUNT = 30  # for each list of slots or lattice in a round
MAX_ROUNDS = 12
INITIAL_LM_WEIGHTS = (1.0, 0.3)  # of each fit
# A list's own values of these fields would override those being fitted.
FITTED_FIELDS = ("lm_weight", "word_bonus", "oov_penalty", "score_weights", "top_k", "details")
FITTED_RANK_FIELDS = (*FITTED_FIELDS, "selection", "posterior_scale", "history_weight")

Lists: TypeAlias = Sequence[RankList | DecodeList]


class _NbestTermsOptions(NbestOptions, kw_only=True):
    terms: ClassVar[bool] = True


def tune(scorer: Scorer, lists: Lists, options: TuneOptions) -> Tuning:
    """Return the weights with the fewest word errors on those of `lists` that have a reference."""
    lists = _prepare_lists(lists, options)
    pool = HypothesisPool(scorer, lists, options)
    vector, results = _fit_in_rounds(scorer, lists, options, pool)

    # The first row of each of these is for all lists, and the others are for one fold each.
    folds = _assign_folds(lists, options.folds)
    fold_count = int(folds.max()) + 1 if folds.any() else 0
    is_training = folds != np.arange(-1, fold_count)[:, None]
    vectors = [vector, *(_fit_weights(pool, mask, []) for mask in is_training[1:])]
    choices = search_grid(scorer, pool, results, np.array(vectors), is_training, options)
    weights, *fold_weights = (
        pool.to_request_fields(vector) | choice
        for vector, choice in zip(vectors, choices, strict=True)
    )

    results = _rank_or_decode_lists(scorer, lists, options, weights)
    tuning = Tuning(**weights, errors=count_word_errors(scorer, lists, results, options))
    if fold_count:
        tuning.cross_validated_errors = 0
        for fold, weights in enumerate(fold_weights):
            held_out = [lists[index] for index in np.flatnonzero(folds == fold).tolist()]
            results = _rank_or_decode_lists(scorer, held_out, options, weights)
            tuning.cross_validated_errors += _count_output_errors(
                scorer, held_out, results, options
            )
    return tuning


def _prepare_lists(lists: Lists, options: TuneOptions) -> Lists:
    """Return copies of the `lists` with a reference, with fitted fields None; RankLists first."""
    prepared = [
        replace(item, **dict.fromkeys(names))
        for list_type, names in ((RankList, FITTED_RANK_FIELDS), (DecodeList, FITTED_FIELDS))
        for item in lists
        if isinstance(item, list_type) and item.reference is not None
    ]
    if not prepared:
        raise InputError('No list has a "reference". Add the correct text to each.', "lists")
    if options.selection == "mbr" and isinstance(prepared[-1], DecodeList):
        raise InputError('selection="mbr" requires candidates, not slots or lattices.', "selection")
    return prepared


def _fit_in_rounds(
    scorer: Scorer, lists: Lists, options: TuneOptions, pool: HypothesisPool
) -> tuple[Float64Array, list[Ranking | Decoding]]:
    """Add hypotheses of `lists` to `pool`; return the weight vector and results of the best round.

    The best round is the one with the fewest word errors.
    """
    vector, rounds = pool.make_weight_vector(lm_weight=0.0), []
    for _ in range(MAX_ROUNDS):
        weights = pool.to_request_fields(vector) | {"history_weight": 0.0}
        results = _rank_or_decode_lists(scorer, lists, options, weights)
        rounds.append((_count_output_errors(scorer, lists, results, options), vector, results))
        rounds = [min(rounds, key=lambda entry: entry[0])]
        if not pool.add_results(results):
            break
        vector = _fit_weights(pool, np.ones(len(lists), np.bool_), [vector])
    return rounds[0][1:]


def _fit_weights(
    pool: HypothesisPool, is_training: BoolArray, starts: list[Float64Array]
) -> Float64Array:
    """Return the weight vector with the fewest errors on the lists of `pool` where `is_training`.

    The search starts from each of `starts` and from each of INITIAL_LM_WEIGHTS. If no selected list
    has a hypothesis, the first of those vectors is returned.
    """
    starts = [*starts, *map(pool.make_weight_vector, INITIAL_LM_WEIGHTS)]
    if not (is_selected := is_training[pool.list_indices]).any():
        return starts[0]
    return minimize_errors(select_lists(pool.arrays, is_selected), starts)


def _assign_folds(lists: Lists, fold_count: int) -> Int64Array:
    """Return the fold index, below `fold_count`, of each of `lists`.

    The lists of a document share a fold, unless there is only one document. Folds are contiguous,
    because adjacent utterances usually have the same speaker.
    """
    keys = [(i,) if item.document is None else item.document for i, item in enumerate(lists)]
    groups = {key: group for group, key in enumerate(dict.fromkeys(keys))}
    indices = np.array([groups[key] for key in keys]) if len(groups) > 1 else np.arange(len(keys))
    group_count = int(indices.max()) + 1
    return indices * min(fold_count, group_count) // group_count


def _rank_or_decode_lists(
    scorer: Scorer, lists: Lists, options: TuneOptions, weights: Weights
) -> list[Ranking | Decoding]:
    """Return the results of `lists` under `weights`. Each RankList must precede each DecodeList."""
    shared: dict[str, Any] = {
        name: getattr(options, name)
        for name in NbestOptions.__struct_fields__
        if name in options.__struct_fields__ and name not in FITTED_RANK_FIELDS
    }
    path_weights = {name: weights[name] for name in FITTED_FIELDS if name in weights}
    rank_options = _NbestTermsOptions(**shared, **weights)
    decode_options = replace(options, **path_weights, top_k=POOLED_PATH_COUNT)
    return [
        *rank_lists(scorer, [item for item in lists if isinstance(item, RankList)], rank_options),
        *decode_lists(scorer, [i for i in lists if isinstance(i, DecodeList)], decode_options),
    ]


def _count_output_errors(
    scorer: Scorer, lists: Lists, results: Sequence[Ranking | Decoding], options: TuneOptions
) -> int:
    """Return the word errors of the top hypotheses of `results`, by the references of `lists`."""
    outputs = [[result.ranking[0].text if result.ranking else ""] for result in results]
    return int(count_errors(scorer, get_references(lists, options), outputs).sum())
