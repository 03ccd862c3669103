"""`CtcStream`: CTC decoding of frames as they arrive."""

import array

import numpy as np
from numpy.typing import ArrayLike

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.decoding.ctc.columns import Columns, can_detect_blank
from ngramd.decoding.ctc.emissions import is_padding, normalize_frames, read_emissions
from ngramd.decoding.ctc.greedy import NO_COLUMN, collapse_columns, decode_greedily
from ngramd.decoding.ctc.prepared import PreparedDecoder, validate_matrix
from ngramd.decoding.ctc.stabilizer import Stabilizer
from ngramd.errors import InputError
from ngramd.schema.ctc import CtcDecoding, PartialTranscript
from ngramd.schema.results import ModelName

CHECKED_FRAME_COUNT = 256  # the first frames, which are checked against the labels together


class CtcStream:
    """One utterance or recording, decoded in chunks. Only one thread at a time may use it."""

    def __init__(self, decoder: PreparedDecoder, model_name: ModelName, max_delay: int) -> None:
        """Call `CtcDecoder.create_stream` instead."""
        self._decoder = decoder
        self._model_name = model_name
        self._max_delay = max_delay
        self._first_frames: Float64Array | None = np.empty((0, 0))  # None once they are checked
        self._column_count: int | None = None
        self._columns: Columns | None = None
        self._stabilizer: Stabilizer | None = None
        self._greedy_labels = array.array("i")
        self._last_column = NO_COLUMN
        self._is_finished = self._is_interrupted = False

    def feed(self, frames: ArrayLike) -> PartialTranscript:
        """Decode `frames`, the next rows of frames x labels, and return the text so far.

        If `frames` is invalid, it raises an InputError and leaves the stream as it was.
        """
        if self._is_finished:
            raise InputError(
                "The stream is finished. Call create_stream for more frames.", "frames"
            )
        self._check_state()
        matrix = validate_matrix(self._decoder.scorer, frames, self._decoder.options)
        if len(matrix) and not is_padding(matrix):
            self._add_frames(matrix)
        if self._stabilizer is None:
            return PartialTranscript("", "", 0, [])
        return self._stabilizer.update()

    def finish(self) -> CtcDecoding:
        """End the stream, and return the result of `decode_ctc` for all its frames.

        The best transcript starts with the last `stable_text`.
        """
        self._check_state()
        if self._stabilizer is None:
            result = self._decoder.decode(self._first_frames if self._column_count else [])
        else:
            if self._first_frames is not None:
                self._match_columns(self._first_frames)
            lexicon = self._stabilizer.search.lexicon
            greedy = decode_greedily(self._decoder.scorer, lexicon, self._greedy_labels)
            result = self._stabilizer.build_result(greedy)
        self._is_finished = True
        result.model = self._model_name
        result.base = self._decoder.options.base
        return result

    def _check_state(self) -> None:
        if self._is_interrupted:
            raise InputError("An earlier feed was interrupted. Call create_stream to start again.")
        self._decoder.scorer.model.check_file()

    def _add_frames(self, matrix: Array) -> None:
        """Search `matrix`, or store it until there are enough frames to detect the blank."""
        column_count = matrix.shape[1]
        if self._column_count not in (None, column_count):
            message = (
                f"frames has {column_count} columns, but earlier ones had {self._column_count}."
            )
            raise InputError(message, "frames")
        log_probs, top_columns = normalize_frames(matrix)
        if self._first_frames is not None:
            first_frames = np.concatenate([self._first_frames.reshape(-1, column_count), log_probs])
            is_complete = len(first_frames) >= CHECKED_FRAME_COUNT
            if self._stabilizer is None:
                log_probs, top_columns = first_frames, first_frames.argmax(axis=1)
                if can_detect_blank(self._decoder.options, first_frames.shape):
                    self._start_search(self._match_columns(first_frames))
            elif is_complete:
                self._match_columns(first_frames)
            self._first_frames = None if is_complete else first_frames
        self._column_count = column_count
        if self._stabilizer is not None:
            self._search_frames(self._stabilizer, log_probs, top_columns)

    def _match_columns(self, log_probs: Float64Array) -> Columns:
        """Return the columns of `log_probs`; raise an InputError where `decode_ctc` would."""
        emissions = read_emissions(log_probs, self._decoder.options)
        self._decoder.decode_greedily(emissions)
        columns = self._columns or emissions.columns
        lexicon = self._decoder.get_lexicon(emissions.columns)
        if lexicon.label_texts != self._decoder.get_lexicon(columns).label_texts:
            raise InputError(
                f"The first frames suggested that the blank is column {columns.blank_index}, but "
                f"later ones suggest column {emissions.columns.blank_index}. Set blank_index.",
                "blank_index",
            )
        return columns

    def _start_search(self, columns: Columns) -> None:
        self._columns = columns
        search = self._decoder.start_search(self._decoder.get_lexicon(columns), 1)
        self._stabilizer = Stabilizer(self._decoder, search, self._max_delay)

    def _search_frames(
        self, stabilizer: Stabilizer, log_probs: Float64Array, top_columns: Int64Array
    ) -> None:
        self._is_interrupted = True  # until the search has read all of `log_probs`
        stabilizer.search.advance(log_probs, top_columns)
        flags = stabilizer.search.lexicon.arrays.flags
        self._greedy_labels.extend(collapse_columns(flags, top_columns, self._last_column).tolist())
        self._last_column = int(top_columns[-1])
        self._is_interrupted = False
