"""The keyword arguments of the functions that read or write files, for editors and type checkers.

As in `keywords.py`, the option structs own the defaults, ranges and descriptions, and a test checks
that each type has exactly the keys that its function accepts.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias, TypedDict

from ngramd.schema.list_files import ListFormat
from ngramd.schema.records import RecordFormat
from ngramd.schema.training import Bits, Case, ModelKind, Size, SmoothingName

_Path: TypeAlias = str | os.PathLike[str]
_Texts: TypeAlias = _Path | Iterable[_Path]  # a path, or lines and paths
_Words: TypeAlias = _Path | Iterable[str]  # a path, or lines


class _OnErrorKeywords(TypedDict, total=False):
    on_error: Literal["fail", "skip"]


class TrainErrorsKeywords(_OnErrorKeywords, total=False):
    format: RecordFormat | None


class RecordKeywords(TrainErrorsKeywords, total=False):
    text_field: str


class _ThreadKeywords(TypedDict, total=False):
    threads: int | None
    progress: bool


class _ResourceKeywords(_ThreadKeywords, total=False):
    memory: Size | None
    temp_dir: _Path | None


class CorpusKeywords(_ResourceKeywords, RecordKeywords, total=False):
    scheduler: str | None
    tokenizer: _Path
    case: Case
    prose: bool
    vocabulary: _Words | None
    max_vocabulary: int | None
    min_count: int | None


class CountCorpusKeywords(CorpusKeywords, total=False):
    order: int


class _SizeKeywords(TypedDict, total=False):
    bits: Bits | None
    max_size: Size | None


class TrainKeywords(CorpusKeywords, _SizeKeywords, total=False):
    kind: ModelKind
    order: int | None
    smoothing: SmoothingName | None
    k: float | None
    discount: float | None
    lambdas: Iterable[float] | None
    heldout: _Texts | None
    counts: bool
    prune: Iterable[int] | None
    embedding_size: int | None
    hidden_size: int | None
    epochs: int | None
    seed: int | None


class _RewriteKeywords(_ResourceKeywords, _SizeKeywords, total=False):
    tokenizer: _Path | None
    case: Case | None
    prose: bool | None


class ConvertKeywords(_RewriteKeywords, total=False):
    vocabulary: _Words | None


class AdaptKeywords(_RewriteKeywords, RecordKeywords, total=False):
    heldout: _Texts | None
    weight: float | None
    add_words: _Words | None


class FilterKeywords(RecordKeywords, _ThreadKeywords, total=False):
    min_perplexity: float | None
    max_perplexity: float | None
    max_oov_rate: float | None
    keep_fraction: float | None
    add_field: str | None
    verbatim: bool
    scheduler: str | None


class ListFileKeywords(_OnErrorKeywords, total=False):
    format: ListFormat
    references: _Path | None
    documents: _Path | None
    words: _Path | None
    costs: Mapping[str, _Path] | None
    beam_size: int | None
    frame_seconds: float | None
    times: _Path | None
