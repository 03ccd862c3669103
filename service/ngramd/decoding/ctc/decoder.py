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
from ngramd.decoding.ctc.emissions import Emissions, read_emissions, to_matrix
from ngramd.decoding.ctc.hypotheses import Fusion
from ngramd.decoding.ctc.lexicon import Lexicon, build_minimal_lexicon
from ngramd.decoding.ctc.lexicon_cache import get_lexicon
from ngramd.decoding.ctc.spelling_check import check_phonetic_letters
from ngramd.decoding.ctc.traces import LABEL, read_best_texts
from ngramd.decoding.step_scorer import ScoringSession
from ngramd.errors import InputError
from ngramd.ranking.boost_automaton import get_unboosted_texts
from ngramd.ranking.boosts import build_character_automaton
from ngramd.ranking.nbest import rank_lists
from ngramd.schema.ctc import CtcDecoding, CtcOptions, DecodeCtcRequest, Transcript, Word
from ngramd.schema.requests import CandidateItem, RankList
from ngramd.scoring.scorer import Scorer

# Texts ranked beyond top_k, because the search only approximates normalization and case.
EXTRA_TEXT_COUNT = 9
ADAPTIVE_MARGIN = 2.0  # see `BeamOptions.margin`; 6 found the same texts
STEPS_PER_HYPOTHESIS = 4  # the work of one frame, in the units of max_decode_steps
# Labels without a word boundary suit a recognizer of single words. A longer text that the model
# lacks is taken for several words.
MAX_SINGLE_WORD_CHARACTERS = 19


def decode_ctc(scorer: Scorer, request: DecodeCtcRequest) -> CtcDecoding:
    """Return the best transcripts of `request.log_probs`."""
    matrix = validate_matrix(scorer, request.log_probs, request)
    return decode_emissions(scorer, read_emissions(matrix, request), request)


def validate_matrix(scorer: Scorer, log_probs: object, options: CtcOptions) -> Array:
    """Return the array-like `log_probs` as a matrix that fits `options.labels` and the limits."""
    matrix = to_matrix(log_probs, options.get_label_names())
    subject, remedy = "The number of frames", "Split the audio."
    scorer.limits.check_limit("max_ctc_frames", len(matrix), subject, "log_probs", remedy)
    return matrix


def decode_emissions(scorer: Scorer, emissions: Emissions, options: CtcOptions) -> CtcDecoding:
    """Return the best transcripts of `emissions`."""
    lexicon = get_lexicon(scorer, emissions.columns)
    greedy = _decode_greedily(scorer, lexicon, emissions.top_columns)
    log_probs = emissions.log_probs
    if len(lexicon.label_texts) > log_probs.shape[1]:  # variants that share columns
        log_probs = log_probs.take(lexicon.arrays.columns[:-1], axis=1)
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
    return CtcDecoding(transcripts, greedy, is_exact, None if is_exact else beam_options.beam)


def compile_ctc_kernels(scorer: Scorer) -> None:
    """Load or compile the CTC kernels by decoding one frame with `scorer` and a minimal lexicon."""
    lexicon, options = build_minimal_lexicon(), CtcOptions(labels=[""], boosts={"a": 1.0})
    beam_options = _choose_beams(scorer, 1, options)
    hypotheses, traces, _ = _run_search(scorer, lexicon, np.zeros((1, 1)), beam_options, options)
    read_best_texts(hypotheses, traces, 1, 1)
    lexicon.decode_words(scorer.model.vocabulary, [0])


def _decode_greedily(scorer: Scorer, lexicon: Lexicon, top_columns: Int64Array) -> str:
    """Return the text of `top_columns`, the most probable label of each frame.

    Raises an InputError if it shows that the labels and the model split text differently.
    """
    vocabulary = scorer.model.vocabulary
    labels = [label for label, _ in itertools.groupby(top_columns.tolist())]
    words = lexicon.decode_words(vocabulary, labels)
    text = " ".join(words)
    if scorer.tokenizer.has_oov_fallback:  # otherwise its tokens can spell any character
        check_phonetic_letters(text, vocabulary)
    if lexicon.has_letter_words:
        unknown_words = [word for word in words if len(word) > 2 and word not in vocabulary]
        if 2 * sum(map(len, unknown_words)) > len(text):
            raise InputError(
                "The model's tokens are single letters, but its tokenizer takes them for words, so "
                'the words that the frames spell are unknown. Run "ngramd convert MODEL -o '
                'NEW.ngram --tokenizer characters".',
                "labels",
            )
    is_too_long = lexicon.lacks_boundaries and len(text) > MAX_SINGLE_WORD_CHARACTERS
    if is_too_long and text not in vocabulary:
        raise InputError(
            f"labels mark no word boundary, so the frames spell one unknown word of {len(text)} "
            'characters. Rename the separator to "|", or start each word-initial label with "▁". '
            "If there are no such labels, use a model of characters.",
            "labels",
        )
    return text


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
    automaton = get_unboosted_texts().automaton
    if options.boosts:
        automaton = build_character_automaton(scorer, options.boosts, verbatim=False)
    fusion = Fusion(
        lexicon.arrays,
        automaton,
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
