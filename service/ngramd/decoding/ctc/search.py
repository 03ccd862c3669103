"""`Search`: the Python side of one resumable beam search."""

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.decoding.ctc.beam import TRACE, BeamOptions, allocate_beam, allocate_scratch, reset_beam
from ngramd.decoding.ctc.beam_search import search_frames
from ngramd.decoding.ctc.best_texts import TextSelection, read_best_texts
from ngramd.decoding.ctc.hypotheses import Fusion
from ngramd.decoding.ctc.lexicon import Lexicon
from ngramd.decoding.ctc.lexicon_cache import get_spelling_cache
from ngramd.decoding.ctc.traces import compact_traces
from ngramd.decoding.step_scorer import ScoringSession
from ngramd.jit.dispatch import specialize_on_first_call
from ngramd.scoring.scorer import Scorer

_search_frames = specialize_on_first_call(search_frames)
_read_best_texts = specialize_on_first_call(read_best_texts)


class Search:
    """A beam and the inputs that advance it. Any thread may use it, but only one at a time."""

    def __init__(
        self,
        scorer: Scorer,
        lexicon: Lexicon,
        fusion: Fusion,
        start_states: Int64Array,
        options: BeamOptions,
    ) -> None:
        self.lexicon = lexicon
        self.fusion = fusion
        self.options = options
        self.beam = allocate_beam(options, start_states.shape[1])
        reset_beam(self.beam, start_states)
        self._scorer = scorer
        self._session = ScoringSession(scorer.model, lexicon.token_ids, start_states.shape[1])
        self._label_count = len(lexicon.label_texts) - 1
        cache = get_spelling_cache(scorer)
        self._scratch = allocate_scratch(options, self.beam, self._label_count, cache)

    @property
    def frame_count(self) -> int:
        return int(self.beam.progress["frame_count"][0])

    @property
    def is_exact(self) -> bool:
        return bool(self.beam.progress["is_exact"][0])

    def advance(self, log_probs: Float64Array, top_columns: Int64Array) -> None:
        """Search the frames `log_probs`, whose argmax is `top_columns`. Call it before the rest.

        Both arrays must be C-contiguous, like the results of `normalize_frames`.
        """
        if self._label_count > log_probs.shape[1]:  # variants that share columns
            log_probs = log_probs.take(self.lexicon.arrays.columns[:-1], axis=1)
        self._use_thread_cache()
        while True:
            with self._session as step_scorer:
                searched_count = _search_frames(
                    log_probs,
                    top_columns,
                    self.fusion,
                    step_scorer,
                    self.beam,
                    self.options,
                    self._scratch,
                )
            if searched_count == len(log_probs):
                return
            log_probs = log_probs[searched_count:]
            top_columns = top_columns[searched_count:]
            self._free_traces()

    def read_best_texts(self, selection: TextSelection) -> tuple[Float64Array, Int64Array, Array]:
        """Return the result of `best_texts.read_best_texts` for `selection`."""
        self._use_thread_cache()
        with self._session as step_scorer:
            return _read_best_texts(self.fusion, step_scorer, self.beam, self._scratch, selection)

    def _use_thread_cache(self) -> None:
        """Switch to the spelling cache of the calling thread, as a stream may change threads."""
        cache = get_spelling_cache(self._scorer)
        if cache is not self._scratch.spelling_cache:
            self._scratch = self._scratch._replace(spelling_cache=cache)

    def _free_traces(self) -> None:
        """Remove unused traces, and enlarge their array unless half of it is then free."""
        compact_traces(self.beam)
        trace_count = int(self.beam.progress["trace_count"][0])
        min_length = 2 * (trace_count + self.options.beam + self.options.alternative_beam)
        if len(self.beam.traces) < min_length:
            traces = np.empty(2 * min_length, TRACE)
            traces[:trace_count] = self.beam.traces[:trace_count]
            self.beam = self.beam._replace(traces=traces)
