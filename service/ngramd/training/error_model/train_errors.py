"""`ngramd.train_errors`: fitting an error model to files of noisy and correct text."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
import regex
from rapidfuzz.distance import Levenshtein

from ngramd.errors import DataError, InputError
from ngramd.formats.records.reader import read_records
from ngramd.io.atomic import atomic_write
from ngramd.io.format_detection import read_head
from ngramd.io.outputs import FileType, check_output
from ngramd.io.text_files import expand_paths
from ngramd.model import BaseModel, StrPath
from ngramd.schema.records import RecordOptions
from ngramd.schema.spelling import TextPair
from ngramd.schema.validation import validate_path, validate_struct, validate_value
from ngramd.scoring.scorer import Scorer
from ngramd.spelling.error_model import ErrorModel, load_default_error_model
from ngramd.spelling.word_features import FEATURE_NAMES
from ngramd.spelling.word_index import get_word_index
from ngramd.spelling.word_trie import MAX_WORD_LENGTH, WORD_PATTERN, normalize_word
from ngramd.training.error_model.edit_costs import (
    PairCounts,
    WordPair,
    estimate_rules,
    estimate_word_pairs,
)
from ngramd.training.error_model.feature_weights import build_examples, fit_weights

FOLD_COUNT = 5
MAX_WEIGHT_WORDS = 200_000  # of each file: more do not improve a few dozen weights
ERROR_MODEL_FILE = FileType(
    "an error model", lambda path: b'"ngramd_error_model"' in read_head(path)
)

Source: TypeAlias = Sequence[Sequence[WordPair]]  # the aligned words of each record of a file

_WORD = regex.compile(WORD_PATTERN)


def train_errors(
    pairs: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    model: BaseModel | None = None,
    dictionaries: Iterable[StrPath] | None = None,
    **options: Any,
) -> ErrorModel:
    """Fit an error model to the files `pairs`, write it to `output` and return it.

    Each record has the fields `noisy` and `correct`. With `model`, the features' weights are fitted
    too; otherwise they are the default ones. `options` are `format` and `on_error`.
    """
    if "text_field" in options:
        raise InputError("text_field is not a parameter of train_errors. Remove it.", "text_field")
    record_options = validate_struct(options, RecordOptions)
    if not isinstance(model, BaseModel | None):
        raise InputError("model must be a loaded model. Call ngramd.load(path).", "model")
    items = (
        [pairs]
        if isinstance(pairs, str | os.PathLike)
        else validate_value(pairs, list[Any], "pairs")
    )
    paths = expand_paths([Path(validate_path(item, "pairs")) for item in items])
    output_path = Path(validate_path(output, "output"))
    check_output(output_path, ERROR_MODEL_FILE, paths)
    sources = [list(_read_aligned_records(path, record_options)) for path in paths]
    if all(
        typed == intended for source in sources for record in source for typed, intended in record
    ):
        raise DataError("No record has a misspelled word: noisy and correct must differ in some.")
    error_model = fit_error_model(sources, None if model is None else model._scorer)
    write_error_model(error_model, output_path)
    return error_model


def write_error_model(error_model: ErrorModel, path: Path) -> None:
    """Write `error_model` to `path` as JSON, with one line for each typed string."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(
            msgspec.json.encode(error_model).replace(b'},"', b'},\n"') + b"\n"
        )


def fit_error_model(sources: Sequence[Source], scorer: Scorer | None) -> ErrorModel:
    """Return the error model of `sources`. If `scorer` is None, it has the default weights."""
    weights = load_default_error_model().weights

    def estimate_costs(selected_sources: Iterable[Source]) -> ErrorModel:
        counts = list(map(_count_pairs, selected_sources))
        return ErrorModel(1, weights, estimate_rules(counts), estimate_word_pairs(counts))

    if scorer is not None:
        # Costs fitted to a pair are too low for it, so each fold gets the costs of the others.
        index, examples = get_word_index(scorer, "train_errors"), []
        for fold in range(FOLD_COUNT):
            parts = [_split_fold(source, fold) for source in sources]
            heldout = itertools.chain.from_iterable(part[1] for part in parts)
            fold_model = estimate_costs(part[0] for part in parts)
            examples.append(build_examples(scorer.model, index, fold_model, heldout))
        fitted = fit_weights(examples, np.array([weights[name] for name in FEATURE_NAMES]))
        weights = dict(zip(FEATURE_NAMES, fitted.round(3).tolist(), strict=True))
    return estimate_costs(sources)


def _split_fold(source: Source, fold: int) -> tuple[Source, Source]:
    """Return the training records and the held-out records of `source` for `fold`.

    Only records of several words are held out, up to MAX_WEIGHT_WORDS / FOLD_COUNT words.
    """
    inside, outside, word_count = [], [], 0
    for index, record in enumerate(source):
        if len(record) > 1 and index * FOLD_COUNT // len(source) == fold:
            word_count += len(record)
            inside += [record] if word_count * FOLD_COUNT <= MAX_WEIGHT_WORDS else []
        else:
            outside.append(record)
    return outside, inside


def _count_pairs(source: Source) -> PairCounts:
    """Return the counts of the word pairs in those records of `source` that have an error."""
    counts = PairCounts(Counter(), Counter())
    for record in source:
        if any(typed != intended for typed, intended in record):
            (counts.running_text if len(record) > 1 else counts.isolated).update(record)
    return counts


def _read_aligned_records(path: Path, options: RecordOptions) -> Iterator[list[WordPair]]:
    for batch in read_records([path], TextPair, options):
        yield from filter(None, (align_words(pair.noisy, pair.correct) for pair in batch.items))


def align_words(noisy: str, correct: str) -> list[WordPair]:
    """Return the pairs of normalized words of `noisy` and `correct` that align one to one."""
    typed, intended = (_WORD.findall(normalize_word(text)) for text in (noisy, correct))
    if len(typed) == len(intended):
        pairs = list(zip(typed, intended, strict=True))
    elif len(typed) == 1 and len(intended) == 2 and typed[0] == "".join(intended):
        pairs = [(typed[0], " ".join(intended))]
    else:  # words were added, dropped, split or merged, and only the others can be paired
        opcodes = list(Levenshtein.opcodes(typed, intended))
        gaps = [op.tag in ("insert", "delete") for op in opcodes]
        pairs = [
            pair
            for index, op in enumerate(opcodes)
            if op.tag == "equal" or not any(gaps[max(index - 1, 0) : index + 2])
            for pair in zip(
                typed[op.src_start : op.src_end], intended[op.dest_start : op.dest_end], strict=True
            )
        ]
    return [pair for pair in pairs if max(map(len, pair)) <= MAX_WORD_LENGTH]
