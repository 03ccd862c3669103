"""Scoring texts between their context and their following text: the step all operations share.

`Scorer.score_texts` encodes texts, and has the model score each token. `BoundScorer.score` is for
callers that need only totals. With an n-gram model it runs the same kernels in one compiled call.
"""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from ngramd.common.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from ngramd.errors import InputError
from ngramd.jit.binding import bind_kernel
from ngramd.models.base import LanguageModel
from ngramd.schema.limits import Limits
from ngramd.schema.requests import ContextOptions, RankOptions, ScoringOptions
from ngramd.scoring.totals import ScoringTables, score_utf8, sum_segments
from ngramd.tokenization.base import Junctions, Tokenizer
from ngramd.tokenization.boundaries import COLUMN_COUNT, OOV
from ngramd.tokenization.encoder import (
    EncodedBatch,
    Encoder,
    TextRole,
    build_uniform_edges,
    to_flag_array,
)
from ngramd.tokenization.encoding_kernel import COMPLETE
from ngramd.tokenization.factory import get_word_tokenizer
from ngramd.vocabulary.scanner import PADDING_BYTES
from ngramd.vocabulary.vocabulary import UNK

Context: TypeAlias = str | list[str | None] | None  # one for all texts, or one for each
EntryPoint: TypeAlias = Callable[..., tuple[int, float]]  # `score_utf8`, bound to its tables

_TEXT_ROLE = TextRole.TEXT  # an enum's attributes are slow to read
_ROLES_BY_FIELD = {
    "candidates": TextRole.CANDIDATE,
    "slots": TextRole.CHOICE,
    "lattice": TextRole.CHOICE,
    "context": TextRole.CONTEXT,
    "boosts": TextRole.PHRASE,
    "reference": TextRole.PHRASE,
}
_MAX_KERNEL_TOKENS = 2**30 - 1  # the largest integer that CPython computes with in one digit
_NO_TOTALS, _NO_COUNTS = np.empty(0), np.empty((0, COLUMN_COUNT), np.int64)


class ContextState(NamedTuple):
    """The state of the model after the contexts, from which texts are scored."""

    states: Int64Array  # one row for all texts, or one for each
    oov: list[int | None]  # the unknown word count of each row's context; None without a context
    tokens: int = 0  # the token count of the contexts
    continues: Junctions = False  # one for all texts or for each; false at the start of a sentence


class ScoredBatch(NamedTuple):
    """Encoded texts and their log probabilities, in natural logs."""

    encoded: EncodedBatch
    following: EncodedBatch | None
    start: ContextState
    log_probs: Float64Array  # by token
    orders: Int32Array
    totals: Float64Array  # by text

    def sum_known_words(self) -> Float64Array:
        """Return the total of each text without its unknown words."""
        known_log_probs = np.where(self.encoded.ids == UNK, 0.0, self.log_probs)
        return sum_segments(known_log_probs, self.encoded.offsets)


class TextTotals(Struct, gc=False):
    """The totals of texts, in natural logs, and their counts."""

    totals: Float64Array
    text_counts: Int64Array
    known_totals: Float64Array  # without the unknown words; empty unless requested
    start: ContextState
    batch: ScoredBatch | None = None  # the scores of the tokens, if they were computed


class Scorer:
    """A model and tokenizer that encode and score text within a request's limits.

    A method that reads the model first checks that its file is unchanged.
    """

    def __init__(self, model: LanguageModel, tokenizer: Tokenizer, limits: Limits) -> None:
        self.model, self.tokenizer, self.limits = model, tokenizer, limits
        self._starts = [
            ContextState(model.get_start_state(bos)[None], [None], 0, not bos)
            for bos in (False, True)
        ]
        self.encoder = Encoder(
            model.vocabulary, tokenizer, limits.max_combining_marks, lambda: model.unknown_word_cost
        )
        self.spent_token_count = 0  # by the earlier lists of a batch
        self._bound_scorers: dict[tuple[str, bool, bool, bool | None], BoundScorer] = {}
        self._entry_points: dict[tuple[TextRole, bool, int, bool], EntryPoint] = {}

    def bind(self, options: ScoringOptions, field: str = "text") -> "BoundScorer":
        """Return the scorer of texts under `options`, whose errors name `field`."""
        if options.context is not None or _needs_python_encoding(options):
            return BoundScorer(self, options, field)
        key = field, options.verbatim, options.bos, options.eos
        bound = self._bound_scorers.get(key)
        if bound is None:
            # The copies keep no request's texts alive, and form no reference cycle.
            options = ScoringOptions(verbatim=options.verbatim, bos=options.bos, eos=options.eos)
            bound = self._bound_scorers[key] = BoundScorer(self._copy(), options, field)
        return bound

    def deduct_tokens(self, token_count: int) -> "Scorer":
        """Return a copy of this scorer whose token limit is lower by `token_count`."""
        remainder = self._copy()
        remainder.spent_token_count += token_count
        return remainder

    def _copy(self) -> "Scorer":
        """Return a copy that refers to none of this scorer's bound scorers."""
        scorer = copy.copy(self)
        scorer._bound_scorers = {}
        return scorer

    def get_entry_point(
        self, role: TextRole, verbatim: bool, junction: int, has_eos: bool
    ) -> EntryPoint | None:
        """Return `score_utf8` bound to the tables for these options, if it can score the model."""
        if self.model.ngram_tables is None or self.model.caches_scores:
            return None
        key = role, verbatim, junction, has_eos
        if key not in self._entry_points:
            edges = build_uniform_edges(junction, has_eos)
            encoder_tables = self.encoder.get_tables(role, verbatim)
            tables = ScoringTables(encoder_tables, edges, self.model.ngram_tables)
            examples = self._starts[True].states, b"", 0, 0, _NO_TOTALS, _NO_COUNTS, _NO_TOTALS
            self._entry_points[key] = bind_kernel(score_utf8, tables, *examples)
        return self._entry_points[key]

    def check_token_count(self, token_count: int, details: bool) -> None:
        """Raise a LimitError if `token_count` more tokens exceed the request's token limit."""
        self.limits.check_token_count(self.spent_token_count + token_count, details)

    def encode_texts(
        self,
        texts: Sequence[str],
        has_suffix: bool | BoolArray,
        verbatim: bool,
        field: str,
        following: EncodedBatch | None = None,
        junctions: Junctions = False,
        ignore_tokens: Sequence[str] | None = None,
    ) -> EncodedBatch:
        """Return `Encoder.encode_texts` of `texts`, in the role of the request's `field`."""
        self.model.check_file()
        role = _ROLES_BY_FIELD.get(field, _TEXT_ROLE)
        return self.encoder.encode_texts(
            texts, has_suffix, role, following, junctions, verbatim, ignore_tokens, field
        )

    def encode_following(self, options: ScoringOptions) -> EncodedBatch | None:
        """Return `options.following` as the `following` of `encode_texts`, or else None."""
        if not isinstance(options, RankOptions) or options.following is None:
            return None
        eos = options.eos is None or options.eos
        return self.encoder.encode_following(
            options.following, eos, options.verbatim, options.ignore_tokens
        )

    def get_word_scorer(self, punctuation: bool = False) -> "Scorer":
        """Return a scorer whose tokens are words, and punctuation characters if `punctuation`."""
        tokenizer = get_word_tokenizer(self.tokenizer, punctuation)
        if tokenizer is self.tokenizer:
            return self
        self.model.check_file()
        return Scorer(self.model, tokenizer, self.limits)

    def compute_context_state(self, context: Context, options: ContextOptions) -> ContextState:
        """Return the state after `context`, or after each context if it is a list."""
        self.model.check_file()
        start = self._starts[options.bos]
        if context is None:
            return start
        contexts = context if isinstance(context, list) else [context]
        # Texts often share a long context, which is then encoded once.
        rows = {text: row for row, text in enumerate(dict.fromkeys(contexts))}
        texts = [text or "" for text in rows]
        encoded = self.encode_texts(
            texts, False, options.verbatim, "context", None, start.continues, options.ignore_tokens
        )
        if len(contexts) == 1:
            index: slice | list[int] = slice(None)
            token_count = len(encoded.ids)
        else:
            index = [rows[text] for text in contexts]
            token_count = int(np.diff(encoded.offsets)[index].sum())
        self.check_token_count(token_count, isinstance(options, ScoringOptions) and options.details)
        states = self.model.advance_states(start.states, encoded.ids, encoded.offsets)[index]
        oov = encoded.text_counts[index, OOV].tolist()
        oov = [None if c is None else n for c, n in zip(contexts, oov, strict=True)]
        junctions = self.encoder.find_junctions(encoded)[index]
        return ContextState(
            states, oov, token_count, int(junctions[0]) if len(oov) == 1 else junctions
        )

    def score_texts(
        self,
        texts: Sequence[str],
        context: Context,
        options: ScoringOptions,
        field: str = "text",
    ) -> ScoredBatch:
        """Return the scores of `texts` after `context`, which is shared or has one entry per text.

        `field` is the parameter that errors name.
        """
        return self._score_texts_from_state(
            texts, self.compute_context_state(context, options), options, field
        )

    def _score_texts_from_state(
        self, texts: Sequence[str], start: ContextState, options: ScoringOptions, field: str
    ) -> ScoredBatch:
        """Return the scores of `texts` after `start`."""
        context_token_count = start.tokens * (len(texts) if len(start.states) == 1 else 1)
        following = self.encode_following(options)
        has_suffix: bool | BoolArray = True
        if following is not None:
            suffix_token_count = len(texts) * int(following.offsets[1])
            self.check_token_count(context_token_count + suffix_token_count, options.details)
        elif options.eos is not None:
            has_suffix = options.eos
        elif len(start.oov) == 1:
            has_suffix = start.oov[0] is None
        else:
            has_suffix = np.array([count is None for count in start.oov], bool)
        encoded = self.encode_texts(
            texts,
            has_suffix,
            options.verbatim,
            field,
            following,
            start.continues,
            options.ignore_tokens,
        )
        self.check_token_count(context_token_count + len(encoded.ids), options.details)
        log_probs, orders, _ = self.model.score_sequences(
            start.states, encoded.ids, encoded.offsets
        )
        totals = sum_segments(log_probs, encoded.offsets)
        return ScoredBatch(encoded, following, start, log_probs, orders, totals)

    def score_totals(
        self,
        texts: Sequence[str],
        context: Context,
        options: ScoringOptions,
        field: str,
        needs_known_totals: bool = False,
    ) -> TextTotals:
        """Return the totals and counts of `score_texts`, with its result if `options.details`.

        `context` is `options.context`, or a list.
        """
        if options.details or isinstance(context, list):
            batch = self.score_texts(texts, context, options, field)
            known_totals = batch.sum_known_words() if needs_known_totals else _NO_TOTALS
            text_counts = batch.encoded.text_counts
            return TextTotals(batch.totals, text_counts, known_totals, batch.start, batch)
        bound = self.bind(options, field)
        text_count = len(texts)
        totals = np.empty(text_count)
        text_counts = np.empty((text_count, COLUMN_COUNT), np.int64)
        known_totals = np.empty(text_count) if needs_known_totals else _NO_TOTALS
        bound.score(texts, totals, text_counts, known_totals)
        return TextTotals(totals, text_counts, known_totals, bound.start)


class BoundScorer:
    """A scorer that is bound to options, and to the state after their context."""

    def __init__(self, scorer: Scorer, options: ScoringOptions, field: str) -> None:
        """Bind `scorer` to `options`. `field` is the parameter that errors name."""
        self.scorer, self.options, self._field = scorer, options, field
        self.start = start = scorer.compute_context_state(options.context, options)
        model = scorer.model
        self._check_file, self._finish_file_use = model.check_file, model.finish_file_use
        self._needs_preprocessing = scorer.tokenizer.needs_preprocessing
        self._role = _ROLES_BY_FIELD.get(field, _TEXT_ROLE)
        remaining_count = scorer.limits.max_tokens - scorer.spent_token_count
        self._max_token_count = min(remaining_count, _MAX_KERNEL_TOKENS)
        self._states, self._context_token_count = start.states, start.tokens
        self._entry_point: EntryPoint | None = None
        if not _needs_python_encoding(options):
            has_eos = options.context is None if options.eos is None else options.eos
            key = self._role, options.verbatim, int(start.continues), has_eos
            self._entry_point = scorer.get_entry_point(*key)

    def score(
        self,
        texts: Sequence[str],
        totals: Float64Array = _NO_TOTALS,
        text_counts: Int64Array = _NO_COUNTS,
        known_totals: Float64Array = _NO_TOTALS,
    ) -> float:
        """Return the summed log probability of `texts`. Raises TypeError if one is no string.

        The arrays receive the fields of TextTotals. Each is contiguous, with a row for each text
        or none: allocating them would take a fifth of the time for one sentence.
        """
        if (entry_point := self._entry_point) and (text_count := len(texts)):
            self._check_file()
            joined = "\0".join(texts)
            is_prepared = joined.isascii() and not self._needs_preprocessing
            utf8 = joined.encode() if is_prepared else self._prepare_texts(texts)
            status, total = entry_point(
                self._states,
                utf8 + PADDING_BYTES,
                text_count,
                self._max_token_count - self._context_token_count * text_count,
                totals,
                text_counts,
                known_totals,
            )
            if status == COMPLETE:
                self._finish_file_use()
                return total
        # No entry point applies to this model and these options, or `status` is not COMPLETE.
        batch = self.scorer._score_texts_from_state(texts, self.start, self.options, self._field)
        if len(totals):
            totals[:] = batch.totals
        if len(text_counts):
            text_counts[:] = batch.encoded.text_counts
        if len(known_totals):
            known_totals[:] = batch.sum_known_words()
        return sum(batch.totals.tolist(), 0.0)

    def _prepare_texts(self, texts: Sequence[str]) -> bytes:
        """Return the UTF-8 that the kernel reads for `texts`."""
        junctions = to_flag_array(self.start.continues)
        encoder, verbatim = self.scorer.encoder, self.options.verbatim
        return encoder.prepare_texts(texts, self._role, junctions, verbatim, None, self._field).utf8


def _needs_python_encoding(options: ScoringOptions) -> bool:
    """Return whether `options` has a field that only `Encoder.encode_texts` applies."""
    return bool(options.ignore_tokens) or getattr(options, "following", None) is not None


def check_model_normalized(model: LanguageModel, measure: str) -> None:
    """Raise an InputError that names `measure` if the scores of `model` do not sum to 1."""
    if not model.normalized:
        raise InputError(
            f"This model's scores do not sum to 1 (stupid backoff), so it has no {measure}. "
            "Request the log probability or a ranking, or train it with kneser-ney.",
            "model",
        )
