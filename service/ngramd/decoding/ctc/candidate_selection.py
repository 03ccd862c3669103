"""Choosing which candidates of a frame stay in the beam."""

import math

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.decoding.probing import define_bucket_search
from ngramd.decoding.search_arrays import (
    EMPTY_BUCKET,
    Record,
    find_cutoff,
    mix_hash,
)
from ngramd.jit import inline, internal_kernel
from ngramd.jit.intrinsics import ZERO


@inline
def _is_in_group(group: int, key: tuple[Array, Int64Array, Record]) -> bool:
    candidates, best_indices, right = key
    left = candidates[best_indices[group]]
    return bool(
        (left["state_hash"] == right["state_hash"])
        & (left["trie_node"] == right["trie_node"])
        & (left["label"] == right["label"])
        & (left["boost_node"] == right["boost_node"])
    )


_find_group = define_bucket_search(_is_in_group)


@internal_kernel
def recombine_candidates(
    candidates: Array,
    min_score: float,
    min_other_score: float,
    buckets: Int32Array,
    indices: Int64Array,
) -> tuple[int, int]:
    """Group the `candidates` that score at least `min_score` by their states and last label.

    Writes the best of each group to the start of `indices` and the others above `min_other_score`
    to its end, and returns both counts. `buckets` is scratch space of two items per candidate.
    """
    bucket_count, best_count, other_count = 2 * len(candidates), 0, 0
    for bucket in range(bucket_count):
        buckets[bucket] = EMPTY_BUCKET
    for index in range(len(candidates)):
        candidate = candidates[index]
        if candidate["score"] < min_score:
            continue
        hash_value = mix_hash(
            candidate["state_hash"], candidate["trie_node"] * 65_599 + candidate["label"]
        )
        bucket = _find_group(buckets[:bucket_count], hash_value, (candidates, indices, candidate))
        group = buckets[bucket]
        if group != EMPTY_BUCKET:
            other_index = index
            if candidate["score"] > candidates[indices[group]]["score"]:
                other_index = indices[group]
                indices[group] = index
            if candidates[other_index]["score"] > min_other_score:
                other_count += 1
                indices[len(indices) - other_count] = other_index
        else:
            buckets[bucket], indices[best_count] = best_count, index
            best_count += 1
    return best_count, other_count


@internal_kernel
def select_candidates(
    candidates: Array, indices: Int64Array, beam: int, selected: Int64Array, scores: Float64Array
) -> tuple[int, float]:
    """Write the `beam` best of the `candidates` at `indices` to `selected`.

    Returns their count, and the lowest score among them if any was dropped, or else -inf.
    `selected` may start at or before `indices` in the same array. `scores` is scratch space.
    """
    cutoff, tie_count, selected_count = -math.inf, ZERO, 0
    if len(indices) > beam:
        for i in range(len(indices)):
            scores[i] = candidates[indices[i]]["score"]
        cutoff, tie_count = find_cutoff(scores, len(indices), beam)
    for index in indices:
        score, selected[selected_count] = candidates[index]["score"], index
        is_retained_tie = (score == cutoff) & (tie_count > 0)
        selected_count += (score > cutoff) | is_retained_tie
        tie_count -= is_retained_tie
    return selected_count, cutoff
