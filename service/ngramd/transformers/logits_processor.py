"""Shallow fusion: a LogitsProcessor that adds a model's log probabilities to a generator's."""

import math
import re
import threading
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Annotated, Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from msgspec import Meta, Struct
from msgspec.structs import asdict
from transformers import LogitsProcessor, PreTrainedTokenizerBase

from ngramd.errors import InputError
from ngramd.mixture import Mixture
from ngramd.model import Model
from ngramd.schema.requests import MAX_WEIGHT, Weight
from ngramd.schema.validation import format_value, validate_struct
from ngramd.tokenization.subword_backends import WHISPER_START_TOKEN
from ngramd.transformers.token_mapping import TRAINING_HINT, map_tokens
from ngramd.transformers.token_scorer import History, TokenScorer

_CONTROL_TOKEN = re.compile(r"<\|.+\|>")  # Whisper's timestamps are not marked as special

TokenId = Annotated[int, Meta(ge=0, lt=1 << 24)]
TokenIds = TokenId | tuple[TokenId, ...] | None
# The latest scorer of each model, and the arguments that it was built for.
_SCORERS: WeakKeyDictionary[Model | Mixture, tuple[object, TokenScorer]] = WeakKeyDictionary()


class FusionOptions(Struct, frozen=True):
    lm_weight: Annotated[float, Meta(ge=0, le=MAX_WEIGHT)]
    token_bonus: Weight
    oov_penalty: Weight
    eos_token_id: TokenIds
    prompt_length: Annotated[int, Meta(ge=0)] | None


class _Step(NamedTuple):
    """One call of the processor."""

    prompt_length: int
    histories: dict[tuple[int, ...], History]  # by row of `input_ids`


class NgramLogitsProcessor(LogitsProcessor):  # type: ignore[misc]
    """A logits processor for greedy search, sampling and beam search. To each text token it adds

        lm_weight * log P(token | generated text) + token_bonus - oov_penalty * is_unknown

    and to an end-of-text token, lm_weight * log P(`</s>` | generated text). Other special tokens
    keep their scores. Punctuation and line breaks that the model does not score keep their margin
    to the best other token. One processor may serve many `generate` calls, on any threads.
    """

    supports_continuous_batching = False  # it needs each sequence as one row

    def __init__(
        self,
        model: Model | Mixture,
        tokenizer: PreTrainedTokenizerBase,
        lm_weight: float = 0.3,
        *,
        token_bonus: float = 0.0,
        oov_penalty: float = 0.0,
        eos_token_id: int | Iterable[int] | None = None,
        prompt_length: int | None = None,
    ) -> None:
        """Fuse `model` with a generator whose tokenizer, or processor, is `tokenizer`.

        `eos_token_id` defaults to the tokenizer's. `prompt_length` is the number of leading columns
        of `input_ids` that are not scored. By default the prompt ends with Whisper's
        `<|startoftranscript|>`, or else is all that a `generate` call starts with.
        """
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
        _check_arguments(model, tokenizer)
        values = {
            "lm_weight": lm_weight,
            "token_bonus": token_bonus,
            "oov_penalty": oov_penalty,
            "eos_token_id": tokenizer.eos_token_id if eos_token_id is None else eos_token_id,
            "prompt_length": prompt_length,
        }
        self.model, self.tokenizer = model, tokenizer
        self.options = validate_struct(values, FusionOptions)
        model.language_model.check_file()
        self._scorer = _get_scorer(model, tokenizer, self.options.eos_token_id)
        self._start_token_id = tokenizer.convert_tokens_to_ids(WHISPER_START_TOKEN)
        if self._start_token_id == tokenizer.unk_token_id:
            self._start_token_id = None
        self._thread_data = threading.local()

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return partial(type(self), **asdict(self.options)), (self.model, self.tokenizer)

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Return new `scores`, of the same shape, dtype and device, for the rows of `input_ids`."""
        if input_ids.ndim != 2 or scores.ndim != 2 or len(input_ids) != len(scores):
            raise InputError(
                "input_ids and scores must have two dimensions and equal row counts, got the "
                f"shapes {tuple(input_ids.shape)} and {tuple(scores.shape)}.",
                "input_ids",
            )
        if not len(scores):
            return scores
        self.model.language_model.check_file()
        options, tables = self.options, self._scorer.get_tables(scores.shape[1], scores.device)
        histories = self._compute_histories(list(map(tuple, input_ids.tolist())))
        terms = self._scorer.compute_log_probs(histories, tables)
        is_unscored = tables.is_separator & (terms == 0)
        terms *= options.lm_weight
        if options.token_bonus or options.oov_penalty:
            terms += options.token_bonus * tables.is_text - options.oov_penalty * tables.is_unknown
        terms = torch.where(is_unscored, _compute_neutral_terms(scores, terms, is_unscored), terms)
        return (scores + terms).to(scores.dtype)

    def _compute_histories(self, rows: Sequence[tuple[int, ...]]) -> list[History]:
        """Return the history of each of `rows`, from this thread's previous call if it extends it.

        Rows are matched by content, because beam search reorders them.
        """
        previous: _Step | None = getattr(self._thread_data, "step", None)
        if previous and rows[0] and all(row[:-1] in previous.histories for row in rows):
            prompt_length, parents = previous
        else:
            prompt_length, parents = len(rows[0]), {}
        histories = {}
        for row in dict.fromkeys(rows):
            start = self._find_text_start(row, prompt_length)
            if parents and start < len(row):
                history, tokens = parents[row[:-1]], row[-1:]
            else:
                history, tokens = self._scorer.start, row[start:]
            histories[row] = reduce(self._scorer.advance_history, tokens, history)
        self._thread_data.step = _Step(prompt_length, histories)
        return [histories[row] for row in rows]

    def _find_text_start(self, row: tuple[int, ...], detected_prompt_length: int) -> int:
        """Return the index of the first token of `row` that follows the prompt."""
        if self.options.prompt_length is not None:
            return self.options.prompt_length
        if self._start_token_id is None:
            return detected_prompt_length
        if self._start_token_id in row:
            return len(row) - row[::-1].index(self._start_token_id)
        return 0


def _compute_neutral_terms(
    scores: torch.Tensor, terms: torch.Tensor, is_unscored: torch.Tensor
) -> torch.Tensor:
    """Return how much `terms` change each row's highest score among the columns not `is_unscored`.

    Adding it to the unscored columns keeps their margin to the best other token. With a term of 0
    they would outrank improbable words, whose terms are negative.
    """
    other_scores = scores.to(terms.dtype).masked_fill(is_unscored, -math.inf)
    best_scores = other_scores.amax(1, keepdim=True)
    other_scores += terms
    return (other_scores.amax(1, keepdim=True) - best_scores).nan_to_num(0)  # NaN if all are -inf


def _check_arguments(model: object, tokenizer: object) -> None:
    if not isinstance(model, Model | Mixture):
        raise InputError(
            f"model must be a result of ngramd.load or ngramd.mix, got {format_value(model)}.",
            "model",
        )
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise InputError(
            "tokenizer must be a tokenizer or a processor of Transformers, got "
            f"{format_value(tokenizer)}. Load it with AutoTokenizer.from_pretrained.",
            "tokenizer",
        )
    if not model.language_model.smoothed:
        raise InputError(
            f"model is not smoothed, so it would forbid every unseen n-gram. {TRAINING_HINT}",
            "model",
        )


def _get_scorer(model: Model | Mixture, tokenizer: Any, end_ids: TokenIds) -> TokenScorer:
    """Return the cached `_build_scorer`, so that a processor for each `generate` call is cheap."""
    key = tokenizer, len(tokenizer), end_ids  # tokens can be added to a tokenizer
    entry = _SCORERS.get(model)
    if entry is None or entry[0] != key:
        entry = _SCORERS[model] = key, _build_scorer(model, tokenizer, end_ids)
    return entry[1]


def _build_scorer(model: Model | Mixture, tokenizer: Any, end_ids: TokenIds) -> TokenScorer:
    """Return the scorer under `model` of the text tokens of `tokenizer`, and of `end_ids`."""
    token_ids = tokenizer.get_vocab()
    special_ids = set(tokenizer.all_special_ids)
    for index, token in tokenizer.added_tokens_decoder.items():
        if token.special or _CONTROL_TOKEN.fullmatch(token.content):
            special_ids.add(index)
    pieces = {index: piece for piece, index in token_ids.items() if index not in special_ids}
    end_ids = (end_ids,) if isinstance(end_ids, int) else end_ids or ()
    own_tokenizer = model.tokenizer if isinstance(model, Mixture) else model.stored.tokenizer
    mapping = map_tokens(model.language_model, own_tokenizer, pieces, end_ids)
    return TokenScorer(model.language_model, mapping)
