"""Decoding frame log probabilities to ranked transcripts.

The beam search proposes texts with their acoustic scores. They are then ranked like any other
candidates, so a transcript's total is exactly what `rank` gives for its text and score.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.decoding.ctc.beam_search import BeamOptions, search_frames
from ngramd.decoding.ctc.boosts import build_boost_automaton
from ngramd.decoding.ctc.emissions import normalize_frames, to_matrix
from ngramd.decoding.ctc.hypotheses import Fusion
from ngramd.decoding.ctc.lexicon import Lexicon, build_minimal_lexicon, get_lexicon
from ngramd.decoding.ctc.traces import LABEL, read_best_texts
from ngramd.decoding.step_scorer import ScoringSession
from ngramd.ranking.nbest import rank_lists
from ngramd.schema.ctc import CtcDecoding, CtcOptions, DecodeCtcRequest, Transcript, Word
from ngramd.schema.requests import CandidateItem, RankList
from ngramd.scoring.scorer import Scorer

# Texts ranked beyond top_k, because the search only approximates normalization and case.
EXTRA_TEXT_COUNT = 9
ADAPTIVE_MARGIN = 2.0  # see `BeamOptions.margin`; 6 found the same texts
STEPS_PER_HYPOTHESIS = 4  # the work of one frame, in the units of max_decode_steps


def decode_ctc(scorer: Scorer, request: DecodeCtcRequest) -> CtcDecoding:
    """Return the best transcripts of `request.log_probs`."""
    return decode_emissions(scorer, read_emissions(scorer, request.log_probs, request), request)


def read_emissions(scorer: Scorer, log_probs: object, options: CtcOptions) -> Float64Array:
    """Return the array-like `log_probs` as validated natural log probabilities."""
    matrix = to_matrix(log_probs, len(options.labels))
    subject, remedy = "The number of frames", "Split the audio."
    scorer.limits.check_limit("max_ctc_frames", len(matrix), subject, "log_probs", remedy)
    return normalize_frames(matrix)


def decode_emissions(scorer: Scorer, log_probs: Float64Array, options: CtcOptions) -> CtcDecoding:
    """Return the best transcripts of `log_probs`, a result of `read_emissions`."""
    if options.boosts:  # rejects invalid boosts before the search
        rank_lists(scorer, [], options)
    lexicon = get_lexicon(scorer, list(options.labels), options.blank_index)
    top_k = options.top_k or 1
    beam_options = _choose_beams(scorer, len(log_probs), options)
    hypotheses, traces, is_exact = _run_search(scorer, lexicon, log_probs, beam_options, options)
    text_count = len(hypotheses) if is_exact else min(top_k + EXTRA_TEXT_COUNT, len(hypotheses))
    scores, bounds, rows = read_best_texts(hypotheses, traces, len(log_probs), text_count)

    vocabulary, labels, bound_list = (
        scorer.model.vocabulary,
        rows[:, LABEL].tolist(),
        bounds.tolist(),
    )
    words = [
        lexicon.decode_words(vocabulary, labels[a:b]) for a, b in itertools.pairwise(bound_list)
    ]
    score_list = scores.tolist()
    candidates = RankList(list(map(CandidateItem, map(" ".join, words), score_list)))
    transcripts = [
        Transcript(
            candidate.text,
            candidate.total,
            candidate.posterior,
            score_list[index := candidate.index],
            candidate.log_probability,
            candidate.tokens,
            candidate.oov,
            candidate.status,
            _locate_words(lexicon, words[index], rows[bound_list[index] : bound_list[index + 1]]),
            candidate.context_oov,
            candidate.terms,
            candidate.per_token,
            candidate.skipped,
        )
        for candidate in rank_lists(scorer, [candidates], replace(options, top_k=top_k))[0].ranking
    ]
    greedy_labels = [label for label, _ in itertools.groupby(log_probs.argmax(axis=1).tolist())]
    greedy = " ".join(lexicon.decode_words(vocabulary, greedy_labels))
    return CtcDecoding(transcripts, greedy, is_exact, None if is_exact else beam_options.beam)


def compile_ctc_kernels(scorer: Scorer) -> None:
    """Load or compile the CTC kernels by decoding one frame with `scorer` and a minimal lexicon."""
    lexicon, options = build_minimal_lexicon(), CtcOptions(labels=[""], boosts={"a": 1.0})
    beam_options = _choose_beams(scorer, 1, options)
    hypotheses, traces, _ = _run_search(scorer, lexicon, np.zeros((1, 1)), beam_options, options)
    read_best_texts(hypotheses, traces, 1, 1)
    lexicon.decode_words(scorer.model.vocabulary, [0])


def _choose_beams(scorer: Scorer, frame_count: int, options: CtcOptions) -> BeamOptions:
    """Return the beams of `options`, reduced so that `frame_count` frames fit max_decode_steps."""
    top_k = options.top_k or 1
    max_beam = scorer.limits.max_decode_steps // (STEPS_PER_HYPOTHESIS * max(frame_count, 1))
    max_beam = max(max_beam // 2 if top_k > 1 else max_beam, 1)
    beam = min(options.beam, max_beam)
    scores_end = options.context is None if options.eos is None else options.eos
    scores_end &= options.following is None
    return BeamOptions(
        beam, beam if top_k > 1 else 0, float(options.beam_threshold), ADAPTIVE_MARGIN, scores_end
    )


def _run_search(
    scorer: Scorer,
    lexicon: Lexicon,
    log_probs: Float64Array,
    beam_options: BeamOptions,
    options: CtcOptions,
) -> tuple[Array, Array, bool]:
    model, start_states = (
        scorer.model,
        scorer.compute_context_state(options.context, options).states,
    )
    fusion = Fusion(
        lexicon.arrays,
        build_boost_automaton(options.boosts),
        model.vocabulary.character_model,
        -float(model.unk_log_prob_offset),
        float(options.lm_weight),
        float(options.word_bonus),
        float(options.oov_penalty),
    )
    with ScoringSession(model, lexicon.token_ids, start_states.shape[1]) as step_scorer:
        return search_frames(log_probs, fusion, step_scorer, start_states, beam_options)


def _locate_words(lexicon: Lexicon, words: Sequence[str], alignment: Int64Array) -> list[Word]:
    """Return `words` with their frames. `alignment` has each label and its range of frames."""
    located: list[Word] = []
    is_inside_word = False
    for label, start, end in alignment.tolist():
        text = lexicon.label_texts[label]
        if text.strip():
            if text[0] == " " or not is_inside_word:
                located.append(Word(words[len(located)], start, end))
            located[-1].end = end
        is_inside_word = text[-1] != " "
    return located
