"""Fitting the weights of CTC decoding for the fewest word errors.

Each round decodes n-best lists under the current weights, adds them to a pool, and fits the weights
to that pool. The result is the round whose own decoding had the fewest errors.

The error count is nearly flat around its minimum, so a few words decide where that minimum lies.
A fit is therefore the mean of the minima of random halves of the utterances (subsample bagging).
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import replace

from ngramd.common.arrays import Array
from ngramd.decoding.ctc.emissions import read_emissions
from ngramd.decoding.ctc.prepared import PreparedDecoder, validate_matrix
from ngramd.errors import InputError
from ngramd.schema.ctc import CtcDecoding, CtcTuneOptions
from ngramd.schema.results import Terms, Tuning, WordErrors
from ngramd.schema.validation import is_collection
from ngramd.scoring.scorer import Scorer
from ngramd.tuning.mert import Pool, build_pool, minimize_errors, select_lists
from ngramd.tuning.word_error_rate import Reference, compare_with_references, count_errors

Weights: TypeAlias = tuple[float, float, float]  # lm_weight, word_bonus, oov_penalty

POOLED_TRANSCRIPT_COUNT = 30  # for each utterance in a round
MAX_ROUNDS = 8
MAX_ROUNDS_AFTER_BEST = 2  # of fitted weights
SUBSAMPLE_COUNT = 16
MIN_SUBSAMPLE_SIZE = 10  # utterances, unless there are fewer
# Pools that start at several weights keep the fit from extrapolating beyond its hypotheses.
INITIAL_WEIGHTS = ((0.5, 1.5, 0.0), (1.0, 0.0, 0.0))


def tune_ctc(
    scorer: Scorer, emissions: Any, reference_texts: Sequence[str], options: CtcTuneOptions
) -> Tuning:
    """Return the weights that minimize the word errors of `emissions` against `reference_texts`.

    In the result's errors, `before` is the count for greedy decoding, and `best` the count for each
    utterance's transcript with the fewest errors in any round.
    """
    references = [Reference(text, options.ignore_tokens) for text in reference_texts]
    matrices = _validate_emissions(scorer, emissions, len(references), options)
    pooled: list[dict[str, Terms]] = [{} for _ in matrices]
    error_counts: dict[Weights, int] = {}
    pending = list(INITIAL_WEIGHTS)
    while pending and len(error_counts) < MAX_ROUNDS:
        weights = pending.pop(0)
        results = _decode_utterances(scorer, matrices, options, weights, pooled)
        outputs = [[result.ranking[0].text] for result in results]
        error_counts[weights] = int(count_errors(scorer, references, outputs).sum())
        if not pending and any(pooled) and not _has_converged(list(error_counts.values())):
            fitted = _fit_weights(_build_hypothesis_pool(scorer, references, pooled))
            pending += [] if fitted in error_counts else [fitted]

    lists = [
        [result.greedy, result.ranking[0].text, *texts]
        for result, texts in zip(results, pooled, strict=True)
    ]
    errors, word_count = compare_with_references(scorer, references, lists)
    greedy_rows = np.cumsum([0, *map(len, lists)])[:-1]
    greedy_count, oracle_count = (
        errors[greedy_rows].sum(),
        np.minimum.reduceat(errors, greedy_rows).sum(),
    )
    weights = min(error_counts, key=error_counts.__getitem__)
    counts = WordErrors(word_count, int(greedy_count), error_counts[weights], int(oracle_count))
    return Tuning(*weights, counts)


def _has_converged(error_counts: list[int]) -> bool:
    """Return whether the last rounds of fitted weights failed to lower their `error_counts`."""
    best_round = max(error_counts.index(min(error_counts)), len(INITIAL_WEIGHTS) - 1)
    return len(error_counts) - 1 - best_round >= MAX_ROUNDS_AFTER_BEST


def _fit_weights(pool: Pool) -> Weights:
    """Return the mean of the weights with the fewest errors on subsamples of `pool`."""
    list_count = len(pool.bounds) - 1
    sample_size = max(list_count // 2, MIN_SUBSAMPLE_SIZE)
    rng = np.random.default_rng(0)
    samples = (
        select_lists(pool, rng.permutation(list_count) < sample_size)
        for _ in range(SUBSAMPLE_COUNT)
    )
    starts = list(map(np.array, INITIAL_WEIGHTS))
    minima = [minimize_errors(sample, starts) for sample in samples]
    lm_weight, word_bonus, oov_penalty = (float(f"{mean:.4g}") for mean in np.mean(minima, axis=0))
    return lm_weight, word_bonus, oov_penalty


def _validate_emissions(
    scorer: Scorer, emissions: Any, reference_count: int, options: CtcTuneOptions
) -> list[Array]:
    """Return `emissions` as validated matrices, each in its original data type.

    Raises an InputError unless there are `reference_count` of them, and at least one.
    """
    matrices = []
    for index, log_probs in enumerate(emissions if is_collection(emissions) else ()):
        try:
            matrices.append(validate_matrix(scorer, log_probs, options))
            read_emissions(matrices[-1], options)
        except InputError as error:
            raise type(error)(f"emissions[{index}]: {error}", "emissions") from None
    if not 0 < len(matrices) == reference_count:
        raise InputError(
            "emissions must be a non-empty list with one array for each of references: got "
            f"{len(matrices)} arrays and {reference_count} references.",
            "emissions",
        )
    return matrices


def _decode_utterances(
    scorer: Scorer,
    matrices: list[Array],
    options: CtcTuneOptions,
    weights: Weights,
    pooled: list[dict[str, Terms]],
) -> list[CtcDecoding]:
    """Return the 1-best result of each of `matrices` under `weights`; add its n-best to `pooled`.

    The two use separate searches, because an n-best search sums over more alignments.
    """
    lm_weight, word_bonus, oov_penalty = weights
    options = replace(options, lm_weight=lm_weight, word_bonus=word_bonus, oov_penalty=oov_penalty)
    decoder = PreparedDecoder(scorer, options)
    nbest_decoder = PreparedDecoder(scorer, replace(options, top_k=POOLED_TRANSCRIPT_COUNT))
    results = []
    for matrix, transcripts in zip(matrices, pooled, strict=True):
        emissions = read_emissions(matrix, options)
        for transcript in nbest_decoder.decode_emissions(emissions).ranking:
            if transcript.total is not None and transcript.terms:
                transcripts.setdefault(transcript.text, transcript.terms)
        results.append(decoder.decode_emissions(emissions))
    return results


def _build_hypothesis_pool(
    scorer: Scorer, references: Sequence[Reference], pooled: list[dict[str, Terms]]
) -> Pool:
    pairs = [
        (reference, texts) for reference, texts in zip(references, pooled, strict=True) if texts
    ]
    lists = [list(texts) for _, texts in pairs]
    errors = count_errors(scorer, [reference for reference, _ in pairs], lists)
    return build_pool([list(texts.values()) for _, texts in pairs], errors)
