"""The hypotheses that tuning has found for each list, with their features and word errors.

A weight vector holds lm_weight, word_bonus, oov_penalty, and then the weights of the named scores.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.errors import LimitError
from ngramd.schema.requests import DecodeList, Item, RankList, TuneOptions
from ngramd.schema.results import Candidate, Decoding, Path, Ranking
from ngramd.scoring.scorer import Scorer
from ngramd.tuning.mert import Pool, build_pool
from ngramd.tuning.word_error_rate import count_errors, get_references

MAX_SCORE_NAMES = 32
MODEL_WEIGHT_NAMES = ("lm_weight", "word_bonus", "oov_penalty")

Weights: TypeAlias = dict[str, Any]  # the fields of a request


class HypothesisPool:
    """The hypotheses that tuning has collected for each list.

    `arrays` has them in key order, for the lists at `list_indices`: those with any hypothesis.
    """

    arrays: Pool

    def __init__(
        self,
        scorer: Scorer,
        lists: Sequence[RankList | DecodeList],
        options: TuneOptions,
    ) -> None:
        """Create an empty pool for `lists`; `options.score_weights` are the initial weights."""
        self._scorer, self.lists, self._options = scorer, lists, options
        score_weights: dict[str, float] = {}
        for item in reversed(lists):  # the first list's recognizer gives the initial weights
            score_weights |= (item.defaults and item.defaults.score_weights) or {}
        score_weights |= options.score_weights or {}
        self.list_indices = np.zeros(0, np.int64)
        # The key is a candidate's index, or the choices of a path.
        self._hypotheses: list[dict[tuple[int, ...], Candidate | Path]] = [{} for _ in lists]
        items = [i for item in lists for i in item.iter_items() if not isinstance(i, str)]
        names = dict.fromkeys(name for item in items if item.scores for name in item.scores)
        if len(names) > MAX_SCORE_NAMES:
            message = f"scores has {len(names):,} names, but tune fits at most {MAX_SCORE_NAMES}."
            raise LimitError(message, "lists")
        self._score_weights = {name: score_weights.get(name, 1.0) for name in names}
        self._fitted_names = list(names)
        # Multiplying all weights by a constant changes no ranking, so one term must keep its own.
        if names and not any(item.score for item in items):
            self._fitted_names.remove("acoustic" if "acoustic" in names else next(iter(names)))

    def make_weight_vector(self, lm_weight: float) -> Float64Array:
        """Return the vector with `lm_weight`, two zeros, and the initial score weights."""
        return np.array([lm_weight, 0, 0, *map(self._score_weights.get, self._fitted_names)], float)

    def to_request_fields(self, vector: Float64Array) -> Weights:
        """Return `vector` as the fields of a request."""
        values, count = vector.tolist(), len(MODEL_WEIGHT_NAMES)
        weights: Weights = dict(zip(MODEL_WEIGHT_NAMES, values[:count], strict=True))
        if self._score_weights:
            fitted_weights = dict(zip(self._fitted_names, values[count:], strict=True))
            weights["score_weights"] = self._score_weights | fitted_weights
        return weights

    def add_results(self, results: Sequence[Ranking | Decoding]) -> bool:
        """Add the hypotheses of `results` that have a total; return whether any is new."""
        previous_count = sum(map(len, self._hypotheses))
        for hypotheses, result in zip(self._hypotheses, results, strict=True):
            for hypothesis in result.ranking:
                if hypothesis.total is not None:
                    key = hypothesis.choices if isinstance(hypothesis, Path) else [hypothesis.index]
                    hypotheses.setdefault(tuple(key), hypothesis)
        if has_new := sum(map(len, self._hypotheses)) > previous_count:
            self._build_arrays()
        return has_new

    def _build_arrays(self) -> None:
        self.list_indices = np.flatnonzero(list(map(len, self._hypotheses)))
        lists = [self.lists[index] for index in self.list_indices.tolist()]
        entries = [sorted(hypotheses.items()) for hypotheses in self._hypotheses if hypotheses]
        references = get_references(lists, self._options)
        texts = [[hypothesis.text for _, hypothesis in group] for group in entries]
        terms = [[h.terms for _, h in group if h.terms] for group in entries]
        self.arrays = build_pool(terms, count_errors(self._scorer, references, texts))
        if self._score_weights:  # `terms.score` has the weights of the round that found it
            scores = np.array(
                [
                    self._sum_scores(_select_items(item, key))
                    for item, group in zip(lists, entries, strict=True)
                    for key, _ in group
                ]
            )
            boosts = np.array([entry.boost for group in terms for entry in group])
            features = np.column_stack([self.arrays.features, scores[:, 1:]])
            self.arrays = self.arrays._replace(
                fixed_scores=scores[:, 0] + boosts, features=features
            )

    def _sum_scores(self, items: Iterable[Item]) -> list[float]:
        """Return the total fixed-weight score of `items`, then the sum of each fitted score."""
        fixed_score, sums = 0.0, dict.fromkeys(self._fitted_names, 0.0)
        for item in items:
            if not isinstance(item, str):
                fixed_score += item.score
                for name, score in (item.scores or {}).items():
                    if name in sums:
                        sums[name] += score
                    else:
                        fixed_score += self._score_weights[name] * score
        return [fixed_score, *sums.values()]


def _select_items(item: RankList | DecodeList, key: tuple[int, ...]) -> list[Item]:
    """Return the candidate, choices or arcs of `item` that form the hypothesis `key`."""
    if isinstance(item, RankList):
        return [item.candidates[key[0]]]
    if item.lattice:
        return [item.lattice.arcs[arc] for arc in key]
    return [slot[choice] for slot, choice in zip(item.slots or (), key, strict=True)]
