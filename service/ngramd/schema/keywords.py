"""The keyword arguments of the library's methods, as types that editors and type checkers read.

The request structs own the defaults, ranges and descriptions. A test checks that each method
accepts exactly the keys of its type.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict, TypeVar, get_args

from msgspec import Struct

from ngramd.common.offsets import OffsetUnit
from ngramd.errors import InputError
from ngramd.schema.requests import Lattice, Request, Selection
from ngramd.schema.results import Base, Id
from ngramd.schema.spelling import Markup
from ngramd.schema.validation import describe_fields, validate_struct

RequestT = TypeVar("RequestT", bound=Request)
MethodT = TypeVar("MethodT", bound=Callable[..., Any])


class CountKeywords(TypedDict, total=False):
    verbatim: bool


class OccurrenceKeywords(CountKeywords, total=False):
    base: Base


class _ContextKeywords(CountKeywords, total=False):
    bos: bool
    ignore_tokens: Iterable[str] | None


class ScoringKeywords(_ContextKeywords, total=False):
    context: str | None
    eos: bool | None
    offset_unit: OffsetUnit


class LogScoringKeywords(ScoringKeywords, total=False):
    base: Base


class _UnweightedKeywords(ScoringKeywords, total=False):
    following: str | None
    boosts: Mapping[str, float] | None


class _WeightedKeywords(_UnweightedKeywords, total=False):
    base: Base
    details: bool
    lm_weight: float | None
    word_bonus: float
    oov_penalty: float
    top_k: int | None


class _ListKeywords(TypedDict, total=False):
    id: Id | None
    reference: str | None
    document: Id | None
    defaults: Mapping[str, Any] | None


class _BatchKeywords(TypedDict, total=False):
    on_error: Literal["fail", "skip"]


class _NbestKeywords(_WeightedKeywords, total=False):
    score_weights: Mapping[str, float] | None
    selection: Selection
    posterior_scale: float
    history: str | Iterable[str] | None
    history_weight: float


class RankKeywords(_NbestKeywords, _ListKeywords, total=False):
    pass


class RankBatchKeywords(_NbestKeywords, _BatchKeywords, total=False):
    pass


class _PathKeywords(_WeightedKeywords, total=False):
    score_weights: Mapping[str, float] | None
    beam: int | None
    distinct: bool
    arc_posteriors: bool
    word_confidences: bool


class DecodeBatchKeywords(_PathKeywords, _BatchKeywords, total=False):
    pass


class DecodeKeywords(_PathKeywords, _ListKeywords, total=False):
    whole_words: bool
    slot_times: Iterable[Iterable[float]] | None
    lattice: Mapping[str, Any] | Lattice | None


class TuneKeywords(_UnweightedKeywords, total=False):
    score_weights: Mapping[str, float] | None
    beam: int | None
    selection: Selection | None
    folds: int


class _CtcSearchKeywords(TypedDict, total=False):
    blank_index: int | None
    language: str | None
    beam: int
    beam_threshold: float
    label_threshold: float | None


class DecodeCtcKeywords(_WeightedKeywords, _CtcSearchKeywords, total=False):
    pass


class PartialCtcKeywords(DecodeCtcKeywords, total=False):
    partial: bool
    max_delay: int


class TuneCtcKeywords(_UnweightedKeywords, _CtcSearchKeywords, total=False):
    pass


class NextKeywords(_ContextKeywords, total=False):
    base: Base
    top_k: int
    prefix: str


class GenerateKeywords(_ContextKeywords, total=False):
    base: Base
    samples: int
    max_tokens: int
    temperature: float
    top_k: int | None
    top_p: float
    seed: int | None


class CorrectKeywords(TypedDict, total=False):
    texts: Iterable[str] | None
    context: str | None
    bos: bool
    min_posterior: float
    keep_words: Iterable[str] | None
    markup: Markup
    offset_unit: OffsetUnit


class CompleteKeywords(TypedDict, total=False):
    bos: bool
    prefix: str
    max_words: int
    top_k: int


def validate_keywords(
    keywords: Mapping[str, Any], request_type: type[RequestT], *excluded_names: str
) -> RequestT:
    """Return `keywords` as a `request_type`.

    `excluded_names` are fields that would have no effect on the caller's result. They are
    rejected, as is `model`, which only a server reads.
    """
    for name in ("model", *excluded_names):
        if name in keywords:
            raise InputError(f"{name} is not a parameter of this method. Remove it.", name)
    return validate_struct(keywords, request_type)


def list_keywords(method: Callable[..., Any]) -> list[str]:
    """Return the keys of the type with which `method` annotates its `**options`."""
    [keywords_type] = get_args(method.__annotations__["options"])
    return list(keywords_type.__annotations__)


def document_keywords(request_type: type[Struct]) -> Callable[[MethodT], MethodT]:
    """Return a decorator that adds a function's keywords, fields of `request_type`, to `help`."""

    def extend_docstring(method: MethodT) -> MethodT:
        fields = describe_fields(request_type)
        lines = [
            f"{name}={fields[name].default!r}: {fields[name].description}"
            for name in list_keywords(method)
        ]
        method.__doc__ = "\n".join([inspect.getdoc(method) or "", "", *lines])
        return method

    return extend_docstring
