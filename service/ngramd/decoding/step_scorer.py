"""Scoring tokens from inside a search kernel, with any kind of language model.

An n-gram model is scored in compiled code. For other kinds and mixtures, the kernel calls back into
Python once per batch. Either way, a search is written once.
"""

import itertools
from types import TracebackType
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.jit import inline, internal_kernel
from ngramd.jit.callbacks import export_callback
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.models.base import LanguageModel
from ngramd.models.ngram.scoring import score_steps
from ngramd.models.ngram.table import (
    DESCRIPTOR_DTYPE,
    NgramTables,
    count_tables,
    get_table,
    prefetch_entry,
)

NGRAM_BATCH_SIZE = 256  # sequences; their arrays stay in the first-level cache
CALLBACK_BATCH_SIZE = 4096  # sequences; this amortizes the call into Python
MAX_PREFETCHED_STEPS = 16  # in a larger batch, the lookups of one order overlap enough
POLL_INTERVAL = 1 << 18  # units of work, of about one n-gram lookup each
START, END = range(2)  # the columns of `StepScorer.spans`
CONTROL_DTYPE = np.dtype([(name, np.int64) for name in ("handle", "is_aborted", "work_since_poll")])
# Like a mapped file, the memory is read-only, so that each search is compiled once.
_NO_TABLES = NgramTables(np.frombuffer(b"", np.uint8), np.empty(0, DESCRIPTOR_DTYPE))


class StepScorer(NamedTuple):
    """A model and the buffers of one batch. The caller fills `states` and `spans`."""

    tables: NgramTables  # empty unless the model is an n-gram model
    token_ids: Int32Array
    states: Int64Array  # [batch size, state width]
    spans: Int64Array  # [batch size, 2]: each sequence's range of `token_ids`
    log_probs: Float64Array  # [2, batch size]: each sequence's sum, then scratch space
    scratch_states: Int64Array
    scratch_indices: Int32Array  # [2, batch size]
    control: Array  # one record of CONTROL_DTYPE


_handles = itertools.count()
_open_sessions: dict[int, "ScoringSession"] = {}  # by handle


class ScoringSession:
    """A context manager that provides a StepScorer, and raises the error that aborted a search."""

    def __init__(self, model: LanguageModel, token_ids: Int32Array, state_width: int) -> None:
        self._model = model
        # The default covers a KeyboardInterrupt that arrives before the callback's `try`.
        self._error: BaseException = KeyboardInterrupt()
        self._handle = next(_handles)
        tables = model.ngram_tables
        batch_size = CALLBACK_BATCH_SIZE if tables is None else NGRAM_BATCH_SIZE
        self._scorer = StepScorer(
            _NO_TABLES if tables is None else tables,
            token_ids,
            np.empty((batch_size, state_width), np.int64),
            np.empty((batch_size, 2), np.int64),
            np.empty((2, batch_size)),
            np.empty((batch_size, state_width), np.int64),
            np.empty((2, batch_size), np.int32),
            np.array([(self._handle, 0, 0)], CONTROL_DTYPE),
        )

    def __enter__(self) -> StepScorer:
        _open_sessions[self._handle] = self
        return self._scorer

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        del _open_sessions[self._handle]
        if error is None and self._scorer.control["is_aborted"][0]:
            raise self._error

    def handle_callback(self, sequence_count: int) -> None:
        """Score the first `sequence_count` sequences, and clear `is_aborted` on success."""
        try:
            check_cancellation()
            if sequence_count:
                self._score_batch(sequence_count)
            self._scorer.control["is_aborted"] = 0
        except BaseException as error:  # an exception cannot unwind through compiled code
            self._error = error

    def _score_batch(self, sequence_count: int) -> None:
        scorer = self._scorer
        starts, ends = scorer.spans[:sequence_count].T
        lengths, offsets = ends - starts, np.zeros(sequence_count + 1, np.int64)
        lengths.cumsum(out=offsets[1:])
        sequences = np.arange(sequence_count).repeat(lengths)
        ids = scorer.token_ids[(starts - offsets[:-1])[sequences] + np.arange(len(sequences))]
        states = scorer.states[:sequence_count]
        log_probs, _, states[:] = self._model.score_sequences(states, ids, offsets)
        scorer.log_probs[0, :sequence_count] = np.bincount(sequences, log_probs, sequence_count)


def _dispatch_callback(handle: int, sequence_count: int) -> None:
    _open_sessions[handle].handle_callback(sequence_count)


_invoke_callback = export_callback("ngramd_step_scorer_callback", _dispatch_callback)


@inline
def _call_python(scorer: StepScorer, sequence_count: int) -> None:
    control = scorer.control[0]
    if not control.is_aborted:
        control.is_aborted = 1  # until the callback succeeds
        control.work_since_poll = 0
        _invoke_callback(control.handle, sequence_count)


@inline
def poll_for_abort(scorer: StepScorer, work: int) -> bool:
    """Add `work` to `scorer`'s poll counter; return whether an error or cancellation occurred."""
    control = scorer.control[0]
    control.work_since_poll += work
    if control.work_since_poll > POLL_INTERVAL:
        _call_python(scorer, ZERO)
    return bool(control.is_aborted)


@inline
def copy_state(target: Int64Array, target_row: int, source: Int64Array, source_row: int) -> None:
    for column in range(source.shape[1]):
        target[target_row, column] = source[source_row, column]


@inline
def _prefetch_all_orders(
    tables: NgramTables, states: Int64Array, rows: Int32Array, ids: Int32Array
) -> None:
    """Prefetch each entry of `tables` that `ids[i]` may match after `states[rows[i]]`."""
    for length in range(1, count_tables(tables)):
        table = get_table(tables, length)
        for i in range(len(rows)):
            if states[rows[i], length - 1] >= 0:
                prefetch_entry(table, states[rows[i], length - 1], int64(ids[i]))


@internal_kernel
def score_batch(scorer: StepScorer, sequence_count: int) -> None:
    """Score the first `sequence_count` spans, each from its row of `scorer.states`.

    Advances those rows, and writes each span's log probability to `scorer.log_probs[0]`.
    """
    if not count_tables(scorer.tables):
        _call_python(scorer, sequence_count)
        return
    states, spans, next_states = scorer.states, scorer.spans, scorer.scratch_states
    rows, ids = scorer.scratch_indices[0], scorer.scratch_indices[1]
    totals, log_probs = scorer.log_probs[0], scorer.log_probs[1]
    active_count = ZERO
    for row in range(sequence_count):
        totals[row], rows[active_count] = 0.0, row
        active_count += spans[row, START] < spans[row, END]
    position = 0
    while active_count:
        for i in range(active_count):
            ids[i] = scorer.token_ids[spans[rows[i], START] + position]
        if active_count <= MAX_PREFETCHED_STEPS:
            _prefetch_all_orders(scorer.tables, states, rows[:active_count], ids)
        score_steps(scorer.tables, states, rows, ids, active_count, log_probs, next_states)
        position, scored_count, active_count = position + 1, active_count, ZERO
        for i in range(scored_count):
            row = rows[active_count] = rows[i]
            totals[row] += log_probs[i]
            copy_state(states, row, next_states, i)
            active_count += spans[row, START] + position < spans[row, END]
