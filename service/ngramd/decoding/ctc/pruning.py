"""Choosing which hypotheses stay in the beam after a frame. The others get the score -inf."""

import math

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int32Array
from ngramd.decoding.ctc.beam import Beam, BeamOptions, Scratch
from ngramd.decoding.probing import define_bucket_search
from ngramd.decoding.search_arrays import EMPTY_BUCKET, Record, find_cutoff, mix_hash
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO


@inline
def _has_equal_states(index: int, key: tuple[Array, Record]) -> bool:
    hypotheses, right = key
    left = hypotheses[index]
    return bool(
        (left["state_hash"] == right["state_hash"])
        & (left["trie_node"] == right["trie_node"])
        & (left["label"] == right["label"])
        & (left["boost_node"] == right["boost_node"])
    )


_find_equal_states = define_bucket_search(_has_equal_states)


@inline
def _flag_runners_up(hypotheses: Array, min_score: float, buckets: Int32Array) -> None:
    """Group the `hypotheses` from `min_score` by states and last label; flag all but each best."""
    for bucket in range(len(buckets)):
        buckets[bucket] = EMPTY_BUCKET
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        if hypothesis["score"] < min_score:
            continue
        unit = hypothesis["trie_node"] * 65_599 + hypothesis["label"]
        hash_value = mix_hash(hypothesis["state_hash"], unit)
        bucket = _find_equal_states(buckets, hash_value, (hypotheses, hypothesis))
        hypothesis["is_runner_up"] = False
        if buckets[bucket] != EMPTY_BUCKET:
            leader = hypotheses[buckets[bucket]]
            if hypothesis["score"] <= leader["score"]:
                hypothesis["is_runner_up"] = True
                continue
            leader["is_runner_up"] = True
        buckets[bucket] = index


@internal_kernel
def _retain_best(
    hypotheses: Array, is_runner_up: np.bool_, retained_count: int, scores: Float64Array
) -> float:
    """Drop all but the `retained_count` best of the `hypotheses` that have `is_runner_up`.

    There must be more than that. Returns the lowest retained score. `scores` is scratch space.
    """
    count = ZERO
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        scores[count] = hypothesis["score"]
        count += (hypothesis["is_runner_up"] == is_runner_up) & (hypothesis["score"] > -math.inf)
    cutoff, tie_count = math.inf, 0
    if retained_count:
        cutoff, tie_count = find_cutoff(scores, count, retained_count)
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        is_member = hypothesis["is_runner_up"] == is_runner_up
        is_retained_tie = is_member & (hypothesis["score"] == cutoff) & (tie_count > 0)
        tie_count -= is_retained_tie
        is_retained = (hypothesis["score"] > cutoff) | is_retained_tie | ~is_member
        hypothesis["score"] = hypothesis["score"] if is_retained else -math.inf
    return cutoff


@inline
def prune_hypotheses(beam: Beam, count: int, options: BeamOptions, scratch: Scratch) -> None:
    """Prune the first `count` hypotheses of `beam`, and set the threshold of its next frame."""
    progress = beam.progress[0]
    hypotheses = beam.hypotheses[:count]
    if progress["is_exact"]:
        possible_count = 0
        for index in range(count):
            possible_count += hypotheses[index]["score"] > -math.inf
        if possible_count <= options.beam:
            return
        progress["is_exact"] = False
    min_score = progress["best_score"] - options.threshold
    min_runner_up_score = progress["best_score"] - options.runner_up_threshold
    if count > progress["hypothesis_count"]:  # otherwise the groups are unchanged
        _flag_runners_up(hypotheses, min_score, scratch.buckets[: 2 * count])
    leader_count = runner_up_count = 0
    for index in range(count):
        hypothesis = hypotheses[index]
        # A runner-up may have overtaken its leader since the last grouping.
        is_runner_up = hypothesis["is_runner_up"] & (hypothesis["score"] < progress["best_score"])
        is_retained = hypothesis["score"] >= (min_runner_up_score if is_runner_up else min_score)
        hypothesis["is_runner_up"] = is_runner_up
        hypothesis["score"] = hypothesis["score"] if is_retained else -math.inf
        leader_count += is_retained & ~is_runner_up
        runner_up_count += is_retained & is_runner_up

    progress["threshold"] = options.threshold
    if leader_count > options.beam:
        cutoff = _retain_best(hypotheses, np.False_, options.beam, scratch.scores)
        score_range = progress["best_score"] - cutoff
        progress["threshold"] = min(options.threshold, score_range + options.margin)
    runner_up_beam = options.alternative_beam or max(options.beam - leader_count, 0)
    if runner_up_count > runner_up_beam:
        _retain_best(hypotheses, np.True_, runner_up_beam, scratch.scores)
