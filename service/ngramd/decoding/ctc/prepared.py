"""`PreparedDecoder`: what CTC decoding derives from its options, and the ranking of its texts.

The beam search proposes texts with their acoustic scores. They are then ranked like any other
candidates, so a transcript's total is exactly what `rank` gives for its text and score.
"""

import itertools
from operator import attrgetter
from typing import ClassVar

import numpy as np
import regex
from msgspec.structs import replace

from ngramd.common.arrays import Array, Int64Array
from ngramd.decoding.ctc.beam import BeamOptions, reset_beam
from ngramd.decoding.ctc.best_texts import TextSelection
from ngramd.decoding.ctc.columns import Columns
from ngramd.decoding.ctc.emissions import Emissions, read_emissions, to_matrix
from ngramd.decoding.ctc.greedy import NO_COLUMN, collapse_columns, decode_greedily
from ngramd.decoding.ctc.hypotheses import Fusion
from ngramd.decoding.ctc.lexicon import Lexicon
from ngramd.decoding.ctc.lexicon_cache import get_lexicon
from ngramd.decoding.ctc.search import Search
from ngramd.decoding.ctc.word_lexicon import UNSPACED_SCRIPTS
from ngramd.decoding.ctc.words import MAX_RIVAL_COUNT, RankedAlignments, locate_words
from ngramd.ranking.boost_automaton import get_unboosted_texts
from ngramd.ranking.boost_cache import prepare_boosts
from ngramd.ranking.boosts import get_character_automaton
from ngramd.ranking.nbest import rank_candidates
from ngramd.schema.ctc import MAX_BEAM, CtcDecoding, CtcOptions, Transcript
from ngramd.schema.requests import CandidateItem, RankOptions, RankRequest
from ngramd.schema.results import Candidate, Word
from ngramd.scoring.scorer import Scorer

# Texts ranked beyond top_k, because the search only approximates normalization and case.
EXTRA_TEXT_COUNT = 9
ADAPTIVE_MARGIN = 2.0  # see `BeamOptions.margin`; 6 found the same texts
# In a 1-best search, the threshold for runners-up is this fraction of the beam's, up to a maximum.
RUNNER_UP_FRACTION = 1 / 3
MAX_RUNNER_UP_THRESHOLD = 4.0
MAX_REUSED_BEAM = 1000  # a search takes up to 12 kB for each hypothesis
STEPS_PER_HYPOTHESIS = 4  # the work of one frame, in the units of max_decode_steps

_SPACED_CHARACTER = regex.compile(rf"[^\s{UNSPACED_SCRIPTS}]")
_get_rank_options = attrgetter(*RankOptions.__struct_fields__)


class _RankRequestWithTerms(RankRequest, kw_only=True):
    terms: ClassVar[bool] = True


def validate_matrix(scorer: Scorer, log_probs: object, options: CtcOptions) -> Array:
    """Return the array-like `log_probs` as a matrix that fits `options.labels` and the limits."""
    matrix = to_matrix(log_probs, options.get_label_names())
    subject, remedy = "The number of frames", "Split the audio."
    scorer.limits.check_limit("max_ctc_frames", len(matrix), subject, "log_probs", remedy)
    return matrix


def separate_context(scorer: Scorer, context: str | None) -> str | None:
    """Return `context` with a final space if the model scores spaces and it ends with a word.

    A stream resumes at the start of a word, where such a model would continue the last one.
    """
    if scorer.tokenizer.counts_spaces and context and _SPACED_CHARACTER.match(context[-1]):
        return context + " "
    return context


class PreparedDecoder:
    """A scorer with the options of CTC decoding. Threads may share it."""

    def __init__(self, scorer: Scorer, options: CtcOptions) -> None:
        if options.eos and options.context:  # as in the last request of a stream
            options = replace(options, context=separate_context(scorer, options.context))
        self.scorer = scorer
        self.options = options
        self._start_states = scorer.compute_context_state(options.context, options).states
        values = dict(zip(RankOptions.__struct_fields__, _get_rank_options(options), strict=True))
        self._top_k = min(options.top_k or 1, 2 * MAX_BEAM)  # no search has more hypotheses
        values["top_k"] = max(self._top_k, MAX_RIVAL_COUNT)
        self._automaton = get_unboosted_texts().automaton
        if options.boosts:
            values["boosts"] = boosts = prepare_boosts(scorer, options.boosts)
            self._automaton = get_character_automaton(scorer, boosts, verbatim=False)
        request_type = _RankRequestWithTerms if options.terms else RankRequest
        self._rank_request = request_type(candidates=[], **values)
        scores_end = options.context is None if options.eos is None else options.eos
        self._scores_end = scores_end and options.following is None
        # The blank is detected in each utterance, and is nearly always that of the last one.
        self._last_lexicon: tuple[Columns, Lexicon] | None = None
        self._idle_searches: list[Search] = []  # at most one for each concurrent call

    def decode(self, log_probs: object) -> CtcDecoding:
        """Return the best transcripts of the array-like `log_probs`."""
        matrix = validate_matrix(self.scorer, log_probs, self.options)
        return self.decode_emissions(read_emissions(matrix, self.options))

    def decode_emissions(self, emissions: Emissions) -> CtcDecoding:
        """Return the best transcripts of `emissions`."""
        greedy = self.decode_greedily(emissions)
        search = self.start_search(self.get_lexicon(emissions.columns), len(emissions.log_probs))
        search.advance(emissions.log_probs, emissions.top_columns)
        result = self.build_result(search, greedy)
        if search.options.beam <= MAX_REUSED_BEAM:
            self._idle_searches.append(search)
        return result

    def decode_greedily(self, emissions: Emissions) -> str:
        """Return the text of the most probable label of each frame of `emissions`."""
        lexicon = self.get_lexicon(emissions.columns)
        labels = collapse_columns(lexicon.arrays.flags, emissions.top_columns, NO_COLUMN)
        return decode_greedily(self.scorer, lexicon, labels.tolist())

    def get_lexicon(self, columns: Columns) -> Lexicon:
        entry = self._last_lexicon
        if entry is None or entry[0] != columns:
            entry = self._last_lexicon = columns, get_lexicon(self.scorer, columns)
        return entry[1]

    def start_search(self, lexicon: Lexicon, frame_count: int) -> Search:
        """Return a search whose beam is narrow enough for `frame_count` frames under the limits."""
        beam_options = self._choose_beams(frame_count)
        try:
            search = self._idle_searches.pop()  # atomic, unlike a check of the length before it
        except IndexError:
            return self._create_search(lexicon, beam_options)
        if search.lexicon is not lexicon or search.options != beam_options:
            return self._create_search(lexicon, beam_options)
        reset_beam(search.beam, self._start_states)
        return search

    def _create_search(self, lexicon: Lexicon, beam_options: BeamOptions) -> Search:
        model = self.scorer.model
        options = self.options
        fusion = Fusion(
            lexicon.arrays,
            self._automaton,
            model.vocabulary.character_model,
            -float(model.unk_log_prob_offset),
            float(options.lm_weight),
            float(options.word_bonus),
            float(options.oov_penalty),
        )
        return Search(self.scorer, lexicon, fusion, self._start_states, beam_options)

    def _choose_beams(self, frame_count: int) -> BeamOptions:
        step_count = STEPS_PER_HYPOTHESIS * max(frame_count, 1)
        max_beam = self.scorer.limits.max_decode_steps // step_count
        is_nbest = self._top_k > 1
        beam = min(self.options.beam, max(max_beam // 2 if is_nbest else max_beam, 1))
        threshold = float(self.options.beam_threshold)
        runner_up_threshold = min(RUNNER_UP_FRACTION * threshold, MAX_RUNNER_UP_THRESHOLD)
        return BeamOptions(
            beam,
            beam if is_nbest else 0,
            threshold,
            threshold if is_nbest else runner_up_threshold,
            float(self.options.label_threshold or threshold),
            ADAPTIVE_MARGIN,
        )

    def build_result(
        self,
        search: Search,
        greedy: str,
        prefix: Array | None = None,
        includes_diverged: bool = True,
    ) -> CtcDecoding:
        """Return the ranked texts of `search`, each after the alignment `prefix` if there is one.

        `greedy` is a field of the result, and `includes_diverged` one of TextSelection.
        """
        text_count = self._top_k + EXTRA_TEXT_COUNT
        selection = TextSelection(text_count, self._scores_end, includes_diverged)
        score_array, bounds, rows = search.read_best_texts(selection)
        if prefix is not None and len(prefix):
            rows, bounds = _prepend_rows(prefix, rows, bounds)
        scores = score_array.tolist()
        labels = rows["label"].tolist()
        vocabulary = self.scorer.model.vocabulary
        word_lists = [
            search.lexicon.decode_words(vocabulary, labels[start:end])
            for start, end in itertools.pairwise(bounds.tolist())
        ]
        items = list(map(CandidateItem, map(" ".join, word_lists), scores))
        ranking = rank_candidates(
            self.scorer, replace(self._rank_request, candidates=items)
        ).ranking
        order = [candidate.index for candidate in ranking]
        posteriors = np.array([candidate.posterior for candidate in ranking], np.float64)
        located_lists = locate_words(
            search.lexicon,
            [word_lists[index] for index in order[: self._top_k]],
            RankedAlignments(rows, bounds, np.array(order), posteriors),
        )
        transcripts = [
            _build_transcript(candidate, scores[candidate.index], words)
            for candidate, words in zip(ranking, located_lists, strict=False)
        ]
        is_exact = search.is_exact
        return CtcDecoding(transcripts, greedy, is_exact, None if is_exact else search.options.beam)


def _prepend_rows(prefix: Array, rows: Array, bounds: Int64Array) -> tuple[Array, Int64Array]:
    """Return the `rows` and `bounds` of alignments after putting `prefix` before each of them."""
    parts = [part for suffix in np.split(rows, bounds[1:-1]) for part in (prefix, suffix)]
    return np.concatenate(parts), bounds + len(prefix) * np.arange(len(bounds))


def _build_transcript(candidate: Candidate, score: float, words: list[Word]) -> Transcript:
    return Transcript(
        candidate.text,
        candidate.total,
        candidate.posterior,
        score,
        candidate.log_probability,
        candidate.tokens,
        candidate.oov,
        candidate.status,
        words,
        candidate.context_oov,
        candidate.terms,
        candidate.per_token,
        candidate.skipped,
    )
