"""Validating the arguments of the training calls before any work is done."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from ngramd.errors import InputError
from ngramd.formats.records.texts import attach_options
from ngramd.formats.word_list import read_word_list
from ngramd.io.text_files import Source, expand_paths
from ngramd.schema.records import RecordOptions
from ngramd.schema.training import (
    DEFAULT_ORDER,
    DEFAULT_SMOOTHING,
    AdaptOptions,
    CorpusOptions,
    SmoothingName,
)
from ngramd.schema.validation import format_value, is_collection, validate_path, validate_struct
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.unicode import to_utf8
from ngramd.training.corpus import VocabularyConfig
from ngramd.training.estimators import create_estimator
from ngramd.training.estimators.base import Estimator
from ngramd.training.tables.writer import check_model_prunable

OptionsT = TypeVar("OptionsT", bound=Struct)
StrPath: TypeAlias = str | os.PathLike[str]
TextSources: TypeAlias = StrPath | Iterable[Source]


@dataclass(frozen=True)
class NgramTrainingConfig:
    """The options of `TrainOptions` that determine an n-gram model, with their defaults."""

    order: int = DEFAULT_ORDER
    smoothing: SmoothingName = DEFAULT_SMOOTHING
    bits: int | None = None
    k: float | None = None
    discount: float | None = None
    lambdas: Sequence[float] | None = None
    counts: bool = False
    prune: Sequence[int] | None = None
    max_size: int | None = None

    def __post_init__(self) -> None:
        """Raise InputError if the options contradict each other."""
        # The order of a count file is not known yet.
        self.create_estimator(len(self.lambdas) - 1 if self.counts and self.lambdas else self.order)
        check_mutually_exclusive_options(prune=self.prune, max_size=self.max_size)
        if self.prune is not None:
            self._validate_prune_option(list(self.prune))
        if self.max_size is not None or any(self.prune or []):
            check_model_prunable(self.smoothing, "prune" if self.prune else "max_size")

    def create_estimator(self, order: int) -> Estimator:
        options = {"k": self.k, "discount": self.discount, "lambdas": self.lambdas}
        return create_estimator(self.smoothing, order, **options)

    def get_cutoffs(self, order: int) -> tuple[int, ...]:
        """Return one cutoff for each order up to `order`, repeating the last value of `prune`."""
        cutoffs = list(self.prune or [0])
        return tuple(cutoffs + cutoffs[-1:] * order)[:order]

    def _validate_prune_option(self, cutoffs: list[int]) -> None:
        if not 1 <= len(cutoffs) <= self.order:
            reason = f"must have 1 to {self.order} counts, one for each order, got {len(cutoffs)}"
        elif cutoffs != sorted(cutoffs):
            reason = "must not decrease, because an n-gram needs its prefix and its suffix"
        elif cutoffs[0] and self.counts:
            reason = "must start with 0 for count files. Drop rare words with min_count"
        else:
            return
        raise InputError(f"prune {reason}.", "prune")


def validate_build_options(options: Mapping[str, Any], struct_type: type[OptionsT]) -> OptionsT:
    """Return the keyword arguments `options` as a `struct_type`, with its paths as strings."""
    paths = {
        name: validate_path(value, name)
        for name in ("temp_dir", "tokenizer")
        if (value := options.get(name)) is not None
    }
    return validate_struct({**options, **paths}, struct_type)


def validate_sources(
    sources: object, name: str, options: CorpusOptions | AdaptOptions, corpus: object = None
) -> Iterable[Source]:
    """Return `sources` as lines and paths that have the record format of `options`.

    A string is a path. The items of an iterable are checked as they are read, and errors refer to
    the parameter `name`. For held-out text, `corpus` is the argument that the format was set for.
    """
    record_options = RecordOptions(
        format=options.format, text_field=options.text_field, on_error=options.on_error
    )
    if isinstance(sources, str | os.PathLike):
        return attach_options([Path(validate_path(sources, name))], record_options, corpus)
    return attach_options(validate_lines(sources, name, allow_paths=True), record_options, corpus)


def validate_lines(lines: Any, name: str, allow_paths: bool = False) -> Iterator[Any]:
    """Return an iterator over `lines` that raises InputError about `name` at an invalid item.

    Strings are valid, and so are paths if `allow_paths` is true.
    """
    if not (is_collection(lines) or isinstance(lines, Mapping)):
        message = f"{name} must be a path or an iterable of strings, got {format_value(lines)}."
        raise InputError(message, name)

    def check_item(item: object) -> object:
        if isinstance(item, str):
            return item
        if allow_paths and isinstance(item, os.PathLike):
            validate_path(item, name)
            return item
        expected = "strings or paths" if allow_paths else "strings"
        raise InputError(f"{name} must yield {expected}, got {format_value(item)}.", name)

    return map(check_item, lines)


def validate_word_source(words: object, name: str) -> Path | Iterator[str]:
    """Return `words` as a file path or an iterator of lines. Errors refer to parameter `name`."""
    if isinstance(words, str | os.PathLike):
        path = Path(validate_path(words, name))
        if expand_paths([path]) != [path]:
            raise InputError(f"{name} must be a file, but {path} is a directory.", name)
        return path
    return validate_lines(words, name)


def build_vocabulary_config(options: CorpusOptions, tokenizer: Tokenizer) -> VocabularyConfig:
    """Return the vocabulary selection of `options`, reading its word list if it has one."""
    check_mutually_exclusive_options(
        vocabulary=options.vocabulary,
        max_vocabulary=options.max_vocabulary,
        min_count=options.min_count,
    )
    if options.vocabulary is None:
        return VocabularyConfig(None, options.max_vocabulary, options.min_count)
    source = validate_word_source(options.vocabulary, "vocabulary")
    word_list = read_word_list(source, tokenizer)
    to_utf8("\n".join(word_list), "vocabulary")  # rejects lone surrogates
    return VocabularyConfig(word_list)


def check_mutually_exclusive_options(**options: object) -> None:
    """Raise InputError if more than one of `options` is not None."""
    names = [name for name, value in options.items() if value is not None]
    if len(names) > 1:
        raise InputError(f"{' and '.join(names)} exclude each other. Set only one.", names[0])
