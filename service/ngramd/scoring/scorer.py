"""Scoring texts between their context and their following text: the step all operations share."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from msgspec import Struct

from ngramd.common.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.errors import InputError
from ngramd.jit import specialize_kernel
from ngramd.models.base import LanguageModel
from ngramd.schema.limits import Limits
from ngramd.schema.requests import ContextOptions, RankOptions, ScoringOptions, Texts
from ngramd.schema.validation import format_value, is_collection, validate_value
from ngramd.scoring.totals import NOT_SCORED, score_utf8, sum_segments
from ngramd.tokenization.base import Junctions, Tokenizer
from ngramd.tokenization.boundaries import COLUMN_COUNT, OOV
from ngramd.tokenization.encoder import EncodedBatch, Encoder, TextRole
from ngramd.tokenization.factory import get_word_tokenizer
from ngramd.tokenization.unicode import to_utf8

BATCH_SIZE = 2048  # texts; larger batches are no faster

Item: TypeAlias = str | Mapping[str, Any]  # a text or a candidate, before validation

_TEXT_ROLE = TextRole.TEXT  # an enum's attributes are slow to read
_ROLES_BY_FIELD = {
    "candidates": TextRole.CANDIDATE,
    "slots": TextRole.CHOICE,
    "lattice": TextRole.CHOICE,
    "context": TextRole.CONTEXT,
    "boosts": TextRole.PHRASE,
    "reference": TextRole.PHRASE,
}


_NO_TOTALS, _NO_COUNTS = np.empty(0), np.empty((0, COLUMN_COUNT), np.int64)


class ContextState(NamedTuple):
    """The state of the model after the contexts, from which texts are scored."""

    states: Int64Array  # one row for all texts, or one for each
    oov: list[int | None]  # likewise; None without a context
    tokens: int = 0
    continues: Junctions = False  # likewise; false at the start of a sentence


class ScoredBatch(NamedTuple):
    """Encoded texts and their log probabilities, in natural logs."""

    encoded: EncodedBatch
    following: EncodedBatch | None
    start: ContextState
    log_probs: Float64Array  # by token
    orders: Int32Array
    totals: Float64Array  # by text


class TextTotals(Struct, gc=False):
    """The part of a ScoredBatch that has one item per text."""

    totals: Float64Array
    text_counts: Int64Array
    start: ContextState


class Scorer:
    """A model and tokenizer that encode and score text within a request's limits."""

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
        self._text_kernel: tuple[object, ContextState, Callable[..., float] | None]
        self._text_kernel = None, self._starts[0], None
        self._is_plain = tokenizer.is_plain
        self._tables = None if model.caches_scores else model.ngram_tables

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
        return self if tokenizer is self.tokenizer else Scorer(self.model, tokenizer, self.limits)

    def compute_context_state(
        self, context: str | list[str | None] | None, options: ContextOptions
    ) -> ContextState:
        """Return the state after `context`, or after each context if it is a list."""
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
        context: str | list[str | None] | None,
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

    def score_totals(self, texts: Sequence[str], options: ScoringOptions, field: str) -> TextTotals:
        """Return the totals and counts that `score_texts` gives `texts` after `options.context`."""
        start, text_count = self.compute_context_state(options.context, options), len(texts)
        if text_count and (bound_kernel := self._bind_kernel(start, options, field, text_count)):
            totals, counts = np.empty(text_count), np.empty((text_count, COLUMN_COUNT), np.int64)
            utf8 = self._encode_kernel_input(texts, start, options, field)
            if bound_kernel(utf8, text_count, totals, counts) != NOT_SCORED:
                return TextTotals(totals, counts, start)
        scored = self._score_texts_from_state(texts, start, options, field)
        return TextTotals(scored.totals, scored.encoded.text_counts, start)

    def score_text(self, text: str, options: ScoringOptions) -> float:
        """Return the total that `score_texts` gives `text` after `options.context`."""
        # A loop over sentences passes the same options, whose arguments are then bound only once.
        bound_options, start, bound_kernel = self._text_kernel
        if bound_options is not options:
            start, bound_kernel = self._bind_text_kernel(options, 1)
        if bound_kernel:
            is_utf8 = self._is_plain and text.isascii()
            utf8 = (
                text.encode()
                if is_utf8
                else self._encode_kernel_input([text], start, options, "text")
            )
            if (total := bound_kernel(utf8, 1, _NO_TOTALS, _NO_COUNTS)) != NOT_SCORED:
                return total
        return float(self._score_texts_from_state([text], start, options, "text").totals[0])

    def _score_strings(self, texts: list[str], options: ScoringOptions) -> Float64Array:
        """Return the total that `score_texts` gives each of `texts` after `options.context`."""
        bound_options, start, bound_kernel = self._text_kernel
        if bound_options is not options:
            start, bound_kernel = self._bind_text_kernel(options, len(texts))
        if bound_kernel and texts:
            totals, utf8 = (
                np.empty(len(texts)),
                self._encode_kernel_input(texts, start, options, "texts"),
            )
            if bound_kernel(utf8, len(texts), totals, _NO_COUNTS) != NOT_SCORED:
                return totals
        return self._score_texts_from_state(texts, start, options, "texts").totals

    def _bind_text_kernel(
        self, options: ScoringOptions, text_count: int
    ) -> tuple[ContextState, Callable[..., float] | None]:
        """Return the state after `options.context`, and the result of `_bind_kernel` for it.

        Without a context the result does not depend on `text_count`, and is cached.
        """
        start = self.compute_context_state(options.context, options)
        bound_kernel = self._bind_kernel(start, options, "text", text_count)
        if options.context is None:
            self._text_kernel = options, start, bound_kernel
        return start, bound_kernel

    def _bind_kernel(
        self, start: ContextState, options: ScoringOptions, field: str, text_count: int
    ) -> Callable[..., float] | None:
        """Return `score_utf8` bound to `start`, `options` and a budget for `text_count` texts.

        Returns None if the model has no n-gram tables or caches scores, or if `options` has
        `following` or `ignore_tokens`.
        """
        has_following = isinstance(options, RankOptions) and options.following is not None
        if self._tables is None or has_following or options.ignore_tokens:
            return None
        return partial(
            self._score_utf8,
            self._tables,
            self.encoder.get_settings(_ROLES_BY_FIELD.get(field, _TEXT_ROLE), options.verbatim),
            start.states,
            start.continues,
            options.context is None if options.eos is None else options.eos,
            self.limits.max_tokens - self.spent_token_count - start.tokens * text_count,
        )

    @cached_property
    def _score_utf8(self) -> Callable[..., float]:
        """Return `score_utf8` specialized to its argument types, which avoids Numba's dispatch."""
        settings, states = self.encoder.get_settings(_TEXT_ROLE, False), self._starts[0].states
        examples = self._tables, settings, states, 0, True, 0, b"", 0, _NO_TOTALS, _NO_COUNTS
        return specialize_kernel(score_utf8, *examples)

    def _encode_kernel_input(
        self, texts: Sequence[str], start: ContextState, options: ScoringOptions, field: str
    ) -> bytes:
        """Return `texts`, which follow `start`, as the `utf8` argument of `score_utf8`."""
        if self._is_plain:
            return to_utf8("\0".join(texts), field)
        role = _ROLES_BY_FIELD.get(field, _TEXT_ROLE)
        junctions = np.array([start.continues], np.uint8)
        return self.encoder.prepare_texts(
            texts, role, junctions, options.verbatim, None, field
        ).utf8

    def score_items(self, items: Texts, options: ScoringOptions, field: str) -> ScoredBatch:
        """Return the scores of `items`. An item's own context overrides `options.context`."""
        texts, contexts = extract_columns(items)
        if contexts.count(None) == len(contexts):
            return self.score_texts(texts, options.context, options, field)
        contexts = [options.context if context is None else context for context in contexts]
        return self.score_texts(texts, contexts, options, field)

    def score_batches(
        self, items: Iterable[Item], options: ScoringOptions, field: str = "texts"
    ) -> Iterator[ScoredBatch]:
        """Yield the scores of `items` in one or more batches. Validation errors name `field`."""
        for batch, has_only_strings in _split_batches(items, field):
            if has_only_strings:
                yield self.score_texts(batch, options.context, options, field)
            else:
                yield self.score_items(batch, options, field)

    def compute_log_probs(self, items: Iterable[Item], options: ScoringOptions) -> Float64Array:
        """Return the log probability of each of `items` under `options`. Errors name "texts"."""
        if type(items) is list and len(items) <= BATCH_SIZE and are_all_strings(items):
            return self._score_strings(items, options)
        chunks = [
            self._score_strings(batch, options)
            if has_only_strings
            else self.score_items(batch, options, "texts").totals
            for batch, has_only_strings in _split_batches(items, "texts")
        ]
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def _split_batches(items: Iterable[Item], field: str) -> Iterator[tuple[list[Any], bool]]:
    """Yield at least one validated batch of `items`, and whether it contains only strings."""
    if type(items) is not list:
        if isinstance(items, Mapping) and not isinstance(items.get("text"), str):
            items = items.keys()  # it is keyed by texts, and is not a single item
        if not is_collection(items):
            raise InputError(f"{field} must be a list, got {format_value(items)}.", field)
    iterator, first_index = iter(items), 0
    while True:
        batch = list(itertools.islice(iterator, BATCH_SIZE))
        if are_all_strings(batch):
            yield batch, True
        else:
            yield validate_value(batch, Texts, field, first_index), False
        if len(batch) < BATCH_SIZE:
            return
        first_index += BATCH_SIZE
        check_cancellation()


def check_model_normalized(model: LanguageModel, measure: str) -> None:
    """Raise an InputError that names `measure` if the scores of `model` do not sum to 1."""
    if not model.normalized:
        raise InputError(
            f"This model's scores do not sum to 1 (stupid backoff), so it has no {measure}. "
            "Request the log probability or a ranking, or train it with kneser-ney.",
            "model",
        )


def are_all_strings(items: Sequence[Any]) -> bool:
    """Return whether each of `items` is a string."""
    try:
        "".join(items)  # several times faster than a loop
    except TypeError:
        return False
    return True


def extract_columns(items: Texts) -> tuple[list[str], list[str | None]]:
    """Return the texts and the contexts of `items`; no contexts if all of them are strings."""
    if are_all_strings(items):
        return cast(list[str], items), []
    texts = [item if isinstance(item, str) else item.text for item in items]
    return texts, [None if isinstance(item, str) else item.context for item in items]
