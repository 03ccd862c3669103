"""`ngramd.train_errors`: fitting an error model to files of noisy and correct text."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import msgspec

from ngramd.base_model import BaseModel, StrPath
from ngramd.errors import DataError, InputError
from ngramd.formats.records.reader import read_records
from ngramd.io.atomic import atomic_write
from ngramd.io.format_detection import read_head
from ngramd.io.outputs import FileType, check_output
from ngramd.io.text_files import expand_paths
from ngramd.schema.file_keywords import TrainErrorsKeywords
from ngramd.schema.keywords import document_keywords
from ngramd.schema.records import RecordOptions
from ngramd.schema.spelling import CorrectRequest, TextPair
from ngramd.schema.validation import validate_path, validate_struct, validate_value
from ngramd.scoring.scorer import Scorer
from ngramd.spelling.corrector import Corrector
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.dictionary_selection import resolve_dictionaries, select_dictionary
from ngramd.spelling.error_model import FORMAT_VERSION, TRAINED_WEIGHTS, ErrorModel
from ngramd.spelling.word_index import get_word_index
from ngramd.training.error_model.alignment import AlignedText, align_texts
from ngramd.training.error_model.edit_costs import PairCounts, estimate_rules, estimate_word_pairs
from ngramd.training.error_model.feature_weights import Examples, build_examples, fit_weights

FOLD_COUNT = 5
MAX_WEIGHT_WORDS = 200_000  # of each file: more do not improve a few weights
ERROR_MODEL_FILE = FileType(
    "an error model", lambda path: b'"ngramd_error_model"' in read_head(path)
)

Source: TypeAlias = Sequence[AlignedText]  # the records of a file


@document_keywords(RecordOptions)
def train_errors(
    pairs: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    model: BaseModel | None = None,
    dictionaries: Iterable[StrPath] | None = None,
    **options: Unpack[TrainErrorsKeywords],
) -> ErrorModel:
    """Fit an error model to the files `pairs`, write it to `output` and return it.

    Each record has the fields `noisy` and `correct`. With `model`, the weights are fitted too, for
    correcting with it and with `dictionaries`.
    """
    if "text_field" in options:
        raise InputError("text_field is not a parameter of train_errors. Remove it.", "text_field")
    record_options = validate_struct(options, RecordOptions)
    if not isinstance(model, BaseModel | None):
        raise InputError("model must be a loaded model. Call ngramd.load(path).", "model")
    user_dictionaries = resolve_dictionaries(dictionaries)
    if user_dictionaries and model is None:
        message = "dictionaries only affect the weights, which need a model. Pass model too."
        raise InputError(message, "dictionaries")
    items = (
        [pairs]
        if isinstance(pairs, str | os.PathLike)
        else validate_value(pairs, list[Any], "pairs")
    )
    paths = expand_paths([Path(validate_path(item, "pairs")) for item in items])
    output_path = Path(validate_path(output, "output"))
    check_output(output_path, ERROR_MODEL_FILE, paths)
    sources = [list(_read_aligned_records(path, record_options)) for path in paths]
    error_model = estimate_error_model(sources)
    if not error_model.word_pairs:
        raise DataError(
            "No record has a misspelled word: noisy and correct must differ in the letters or the "
            f"spaces of a word. Other differences: {error_model.skipped_pair_count}."
        )
    if model is not None:
        scorer = model._scorer
        dictionary = select_dictionary(scorer.model, user_dictionaries)
        get_word_index(scorer, dictionary, "train_errors")  # which checks the model
        error_model.weights = fit_weights(
            list(_build_heldout_examples(sources, scorer, dictionary))
        )
    write_error_model(error_model, output_path)
    return error_model


def write_error_model(error_model: ErrorModel, path: Path) -> None:
    """Write `error_model` to `path` as JSON, with one line for each typed string."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(
            msgspec.json.encode(error_model).replace(b'},"', b'},\n"') + b"\n"
        )


def estimate_error_model(sources: Sequence[Source]) -> ErrorModel:
    """Return the error model with the costs of `sources`, and with weights that are not fitted."""
    counts = list(map(_count_pairs, sources))
    return ErrorModel(
        FORMAT_VERSION,
        dict(TRAINED_WEIGHTS),
        estimate_rules(counts),
        estimate_word_pairs(counts),
        skipped_pair_count=sum(record.skipped_count for source in sources for record in source),
    )


def _build_heldout_examples(
    sources: Sequence[Source], scorer: Scorer, dictionary: Dictionary | None
) -> Iterator[Examples]:
    """Yield the examples of `sources`.

    Costs fitted to a pair are too low for it, so each fold gets the costs of the others.
    """
    for fold in range(FOLD_COUNT):
        parts = [_split_fold(source, fold) for source in sources]
        fold_model = estimate_error_model([training for training, _ in parts])
        corrector = Corrector(scorer, CorrectRequest(text=""), fold_model, dictionary)
        yield from build_examples(corrector, itertools.chain(*(heldout for _, heldout in parts)))


def _split_fold(source: Source, fold: int) -> tuple[Source, Source]:
    """Return the training records and the held-out records of `source` for `fold`.

    Only records of several words are held out, up to MAX_WEIGHT_WORDS / FOLD_COUNT words.
    """
    inside, outside, word_count = [], [], 0
    for index, record in enumerate(source):
        if len(record.words) > 1 and index * FOLD_COUNT // len(source) == fold:
            word_count += len(record.words)
            inside += [record] if word_count * FOLD_COUNT <= MAX_WEIGHT_WORDS else []
        else:
            outside.append(record)
    return outside, inside


def _count_pairs(source: Source) -> PairCounts:
    """Return the counts of the word pairs in `source`."""
    counts = PairCounts(Counter(), Counter())
    for record in source:
        pairs = [(word.typed, word.intended) for word in record.words if word.intended is not None]
        (counts.running_text if len(record.words) > 1 else counts.isolated).update(pairs)
    return counts


def _read_aligned_records(path: Path, options: RecordOptions) -> Iterator[AlignedText]:
    for batch in read_records([path], TextPair, options):
        yield from (align_texts(pair.noisy, pair.correct) for pair in batch.items)
