"""Continuing a context by sampling: temperature first, then top-k, then top-p."""

import math
import secrets
from random import Random

import numpy as np

from ngramd.common.arrays import Int64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.errors import InputError
from ngramd.models.base import LanguageModel
from ngramd.models.sampling import sample_log_probs
from ngramd.schema.requests import GenerateRequest
from ngramd.schema.results import Generation, Sample
from ngramd.scoring.log_base import get_log_base_factor
from ngramd.scoring.scorer import Scorer
from ngramd.scoring.totals import sum_segments
from ngramd.vocabulary.vocabulary import EOS, UNK

MAX_UNK_RETRIES = 20  # after which it is faster to remove `<unk>` from the distribution
_ONE_TOKEN_OFFSETS = np.arange(2)


def generate_samples(scorer: Scorer, request: GenerateRequest) -> Generation:
    """Return `request.samples` sampled continuations of `request.context`."""
    token_count, subject = request.samples * request.max_tokens, "samples times max_tokens"
    scorer.limits.check_limit("max_generated_tokens", token_count, subject, remedy="Lower one.")
    # Any JSON reader preserves an integer of 32 bits.
    seed = secrets.randbits(32) if request.seed is None else request.seed
    model, start, rng = (
        scorer.model,
        scorer.compute_context_state(request.context, request),
        Random(seed),
    )
    sequences = [
        _sample_sequence(model, start.states, request, rng) for _ in range(request.samples)
    ]
    if not sequences[0]:
        is_undefined = math.isnan(model.compute_distribution(start.states[0])[EOS])
        cause = "is undefined" if is_undefined else "is zero for every word"
        raise InputError(
            f"Nothing can follow this context: the model's probability after it {cause}. Change "
            "the context, or use a smoothed model.",
            "context",
        )
    ids = np.concatenate(sequences, dtype=np.int32)
    offsets = np.cumsum([0, *map(len, sequences)])
    totals = sum_segments(model.score_sequences(start.states, ids, offsets).log_probs, offsets)
    totals *= get_log_base_factor(request.base)
    samples = []
    for sequence, total in zip(sequences, totals.tolist(), strict=True):
        tokens = model.vocabulary.get_words(token for token in sequence if token != EOS)
        text = scorer.tokenizer.join_tokens(tokens, bool(start.continues))
        samples.append(Sample(text, total, sequence[-1] == EOS))
    return Generation(samples, seed, start.oov[0])


def _sample_sequence(
    model: LanguageModel, states: Int64Array, request: GenerateRequest, rng: Random
) -> list[int]:
    """Return up to `request.max_tokens` ids sampled from `model` after `states[0]`.

    Sampling stops after EOS, or at a state in which no token is possible.
    """
    sequence, ids = [], np.empty(1, np.int32)
    for _ in range(request.max_tokens):
        check_cancellation()
        token = _sample_next_token(model, states[0], request, rng)
        if token is None:
            break
        sequence.append(token)
        if token == EOS:
            break
        ids[0] = token
        states = model.advance_states(states, ids, _ONE_TOKEN_OFFSETS)
    return sequence


def _sample_next_token(
    model: LanguageModel, state: Int64Array, request: GenerateRequest, rng: Random
) -> int | None:
    """Return a word id or EOS sampled after `state` under `request`; None if none is possible."""
    temperature, top_k, top_p = request.temperature, request.top_k, request.top_p
    if not temperature:
        temperature, top_k, top_p = 1.0, 1, 1.0
    if top_k is None:
        for _ in range(MAX_UNK_RETRIES if temperature == top_p == 1 else 0):
            if (token := model.sample_token(state, rng)) != UNK:
                return token
        return model.sample_with_temperature(state, temperature, top_p, rng)
    top = model.predict_top_k(state, min(top_k, len(model.vocabulary)))
    ids, log_probs = np.append(EOS, top.ids), np.append(top.end_log_prob, top.log_probs)
    top_indices = np.argsort(-log_probs, kind="stable")[:top_k]
    index = sample_log_probs(log_probs[top_indices], temperature, top_p, rng)
    return None if index is None else int(ids[top_indices[index]])
