"""Scoring a generator's next token under a model of single sentences.

A generator's text has many sentences and no `</s>` between them. So after a terminator, a token
either continues the sentence or follows `</s>` and starts another, whichever is more probable.
"""

import itertools
import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import torch

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.models.base import LanguageModel
from ngramd.scoring.totals import sum_segments
from ngramd.transformers.token_mapping import Encoding, TokenMapping
from ngramd.vocabulary.vocabulary import EOS, UNK

MIN_LOG_PROB = -100 * math.log(10)  # replaces an ARPA file's -inf, whose product with 0 is NaN


class Position(Enum):
    """The position of the next token in its sentence."""

    TEXT_START = auto()
    INSIDE = auto()
    AFTER_TERMINATOR = auto()
    AFTER_END = auto()  # `</s>` was scored, so the text may end at no further cost


class History(NamedTuple):
    state: Int64Array  # one row
    position: Position


class TokenTables(NamedTuple):
    """Tensors with one item per column of the generator's scores."""

    first_ids: torch.Tensor  # of each encoding; the size of the vocabulary for a skipped token
    suffix_log_probs: torch.Tensor  # of the other ids of each encoding, given only the first
    start_log_probs: torch.Tensor  # after `<s>`
    is_end: torch.Tensor
    is_text: torch.Tensor  # neither skipped nor an end
    is_unknown: torch.Tensor
    is_separator: torch.Tensor


class TokenScorer:
    """The log probabilities of a generator's tokens under a model. Threads may share it."""

    def __init__(self, model: LanguageModel, mapping: TokenMapping) -> None:
        self._model, self._mapping = model, mapping
        self.start = History(model.get_start_state(True)[None], Position.TEXT_START)
        self._start_encodings = mapping.encodings.copy()
        self._start_log_probs = self._score_encodings(self.start.state, mapping.encodings)
        alternatives = mapping.start_encodings
        log_probs = self._score_encodings(self.start.state, list(alternatives.values()))
        for token, log_prob in zip(alternatives, log_probs.tolist(), strict=True):
            if log_prob > self._start_log_probs[token]:
                self._start_encodings[token] = alternatives[token]
                self._start_log_probs[token] = log_prob
        self._tables: dict[tuple[int, torch.device], TokenTables] = {}

    def advance_history(self, history: History, token: int) -> History:
        """Return `history` followed by the generator's `token`."""
        encodings = self._mapping.encodings
        if not (0 <= token < len(encodings) and encodings[token]):
            return history
        state, encoding = history.state, encodings[token]
        if encoding == (EOS,):
            return History(self.start.state, Position.AFTER_END)
        if self._starts_sentence(history, token):
            state, encoding = self.start.state, self._start_encodings[token]
        offsets = np.array([0, len(encoding)])
        state = self._model.advance_states(state, np.array(encoding, np.int32), offsets)
        is_terminator = token in self._mapping.terminators
        return History(state, Position.AFTER_TERMINATOR if is_terminator else Position.INSIDE)

    def compute_log_probs(self, histories: Sequence[History], tables: TokenTables) -> torch.Tensor:
        """Return the log probability of each column after each of `histories`; 0 if skipped."""
        model = self._model
        distributions = model.compute_distributions(np.concatenate([h.state for h in histories]))
        distributions[:, UNK] += model.unk_log_prob_offset
        padded = np.zeros((len(histories), len(model.vocabulary) + 1), np.float32)
        np.fmax(distributions, MIN_LOG_PROB, out=padded[:, :-1])
        log_probs = torch.from_numpy(padded).to(tables.first_ids.device)
        log_probs = log_probs.gather(1, tables.first_ids.expand(len(histories), -1))
        log_probs += tables.suffix_log_probs
        for row, history in enumerate(histories):
            if history.position is Position.AFTER_TERMINATOR:
                next_sentence = tables.start_log_probs + padded.item(row, EOS)
                log_probs[row] = torch.maximum(log_probs[row], next_sentence)
            elif history.position is Position.AFTER_END:
                log_probs[row] = tables.start_log_probs.masked_fill(tables.is_end, 0)
            elif history.position is Position.TEXT_START:
                log_probs[row] = tables.start_log_probs
        return log_probs

    def get_tables(self, width: int, device: torch.device) -> TokenTables:
        """Return the tables on `device` for scores of `width` columns."""
        if (width, device) not in self._tables:
            self._tables[width, device] = self._build_tables(width, device)
        return self._tables[width, device]

    def _build_tables(self, width: int, device: torch.device) -> TokenTables:
        encodings = (self._mapping.encodings + [()] * width)[:width]
        skipped_id = len(self._model.vocabulary)
        first_ids = np.array([encoding[0] if encoding else skipped_id for encoding in encodings])
        empty_state = self._model.get_start_state(False)[None]
        suffix_log_probs = self._score_encodings(empty_state, encodings)
        suffix_log_probs -= self._score_encodings(empty_state, [ids[:1] for ids in encodings])
        start_log_probs = np.pad(self._start_log_probs, (0, width))[:width]
        is_separator = np.isin(np.arange(width), list(self._mapping.separators))
        return TokenTables(
            first_ids=torch.tensor(first_ids, device=device),
            suffix_log_probs=torch.tensor(suffix_log_probs, dtype=torch.float32, device=device),
            start_log_probs=torch.tensor(start_log_probs, dtype=torch.float32, device=device),
            is_end=torch.tensor(first_ids == EOS, device=device),
            is_text=torch.tensor((first_ids != EOS) & (first_ids != skipped_id), device=device),
            is_unknown=torch.tensor(first_ids == UNK, device=device),
            is_separator=torch.tensor(is_separator, device=device),
        )

    def _starts_sentence(self, history: History, token: int) -> bool:
        """Return whether `token`, after `history`, is the first of a sentence."""
        if history.position is not Position.AFTER_TERMINATOR:
            return history.position is not Position.INSIDE
        encodings = [self._mapping.encodings[token], (EOS,)]
        token_log_prob, end_log_prob = self._score_encodings(history.state, encodings)
        return bool(end_log_prob + self._start_log_probs[token] > token_log_prob)

    def _score_encodings(self, state: Int64Array, encodings: Sequence[Encoding]) -> Float64Array:
        """Return the log probability of each of `encodings` after `state`."""
        ids = np.fromiter(itertools.chain.from_iterable(encodings), np.int32)
        offsets = np.cumsum([0, *map(len, encodings)])
        log_probs = self._model.score_sequences(state, ids, offsets).log_probs
        log_probs[ids == UNK] += self._model.unk_log_prob_offset
        return sum_segments(np.fmax(log_probs, MIN_LOG_PROB), offsets)
