"""Choosing history_weight, selection and posterior_scale, given the linear weights.

Under MBR the error count is not the step function of a linear total that `tuning.mert` minimizes.
Each list's history terms are held at the values that the best round's outputs gave them.
"""

from collections.abc import Sequence

import numpy as np

from ngramd.common.arrays import BoolArray, Float64Array
from ngramd.ranking.mbr import (
    MAX_MBR_CANDIDATES,
    DistanceCalculator,
    compute_posteriors,
    compute_risks,
)
from ngramd.ranking.rescoring import encode_rankings
from ngramd.schema.requests import NbestOptions, RankList, TuneOptions
from ngramd.schema.results import Decoding, Ranking
from ngramd.scoring.scorer import Scorer
from ngramd.tuning.hypothesis_pool import HypothesisPool, Weights

HISTORY_RATIOS = (0.0, 0.25, 0.5, 1.0, 1.5)  # of history_weight to lm_weight
POSTERIOR_SCALES = (2, 1, 0.7, 0.5, 0.35, 0.25, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.005)


def search_grid(
    scorer: Scorer,
    pool: HypothesisPool,
    results: Sequence[Ranking | Decoding],
    vectors: Float64Array,
    is_training: BoolArray,
    options: TuneOptions,
) -> list[Weights]:
    """Return the history and selection fields with the fewest errors under each of `vectors`.

    Row i of `is_training` selects the lists for `vectors[i]`. `results` are those of `pool.lists`
    under `vectors[0]`. A tie between MAP and MBR selects MAP.
    """
    lists = [item for item in pool.lists if isinstance(item, RankList)]
    rankings = [result for result in results if isinstance(result, Ranking)]
    has_history = any(item.document is not None or item.history for item in lists)
    may_use_mbr = options.selection != "map" and len(lists) == len(pool.lists)
    if not (has_history or may_use_mbr):
        return [{} for _ in vectors]
    ratios = HISTORY_RATIOS if has_history else HISTORY_RATIOS[:1]
    history_weights = np.outer(np.where(vectors[:, 0], vectors[:, 0], 1.0), ratios).round(4)
    scales = np.array(POSTERIOR_SCALES if may_use_mbr else (), float)

    shared = NbestOptions(verbatim=options.verbatim, ignore_tokens=options.ignore_tokens)
    calculator = DistanceCalculator(scorer, encode_rankings(scorer, lists, shared, rankings))
    first_rows = np.cumsum([0, *(len(result.ranking) for result in rankings)])
    errors = np.zeros((len(vectors), 1 + len(scales), len(ratios)), np.int64)  # MAP, then MBR
    for position, index in enumerate(pool.list_indices[pool.list_indices < len(lists)]):
        candidates = [c for c in rankings[index].ranking if c.total is not None]
        rows = np.argsort(np.argsort([candidate.index for candidate in candidates]))
        rows = pool.arrays.bounds[position] + rows[:MAX_MBR_CANDIDATES]
        terms = [c.terms.history for c in candidates[:MAX_MBR_CANDIDATES] if c.terms]
        totals = pool.arrays.fixed_scores[rows] + vectors @ pool.arrays.features[rows].T
        totals = totals[:, None, None] + history_weights[:, None, :, None] * np.array(terms)
        selected = totals.argmax(axis=-1)
        if may_use_mbr:
            distances = calculator.compute_pairwise_distances(
                first_rows[index] + np.arange(len(rows))
            )
            posteriors = compute_posteriors(totals, scales[:, None, None]).reshape(-1, len(rows))
            min_risks = compute_risks(posteriors, distances).argmin(axis=-1)
            selected = np.hstack([selected, min_risks.reshape(len(vectors), -1, len(ratios))])
        errors += pool.arrays.errors[rows][selected] * is_training[:, index, None, None]

    choices = []
    first_rule = int(options.selection == "mbr")
    for grid, weights in zip(errors[:, first_rule:], history_weights.tolist(), strict=True):
        rule, ratio = divmod(int(grid.argmin()), len(ratios))
        choice: Weights = {"history_weight": weights[ratio]} if has_history else {}
        if rule := rule + first_rule:
            choice |= {"selection": "mbr", "posterior_scale": float(scales[rule - 1])}
        choices.append(choice)
    return choices
