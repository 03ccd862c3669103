"""`ngramd.train`: building a model of any kind from a corpus."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TypeAlias, Unpack

from msgspec import Struct

from ngramd.common.arrays import Array
from ngramd.common.sizes import parse_size
from ngramd.errors import DataError, InputError
from ngramd.execution.job import Job, open_job
from ngramd.formats.records.texts import read_evaluation_texts
from ngramd.io.outputs import check_model_output, check_sources_exclude_output
from ngramd.io.text_files import Source
from ngramd.model import Model
from ngramd.models.loader import open_model, save_model
from ngramd.schema.file_keywords import TrainKeywords
from ngramd.schema.keywords import document_keywords
from ngramd.schema.results import Perplexity
from ngramd.schema.training import ModelKind, TrainOptions
from ngramd.schema.validation import validate_path
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.factory import create_tokenizer
from ngramd.training.arguments import (
    NgramTrainingConfig,
    StrPath,
    TextSources,
    build_vocabulary_config,
    validate_build_options,
    validate_sources,
)
from ngramd.training.corpus import (
    VocabularyConfig,
    concatenate_ids,
    encode_corpus,
    encode_heldout_text,
)
from ngramd.training.neural.builder import NeuralConfig, build_neural_model
from ngramd.training.ngram.pipeline import train_ngram_model
from ngramd.training.suffix_array.builder import SuffixArrayConfig, build_suffix_array

# (corpus, heldout, output, tokenizer, vocabulary_config, job)
Trainer: TypeAlias = Callable[
    [Iterable[Source], Iterable[Source] | None, Path, Tokenizer, VocabularyConfig, Job], None
]

CONFIG_TYPES: dict[ModelKind, type] = {
    "ngram": NgramTrainingConfig,
    "suffix-array": SuffixArrayConfig,
    "neural": NeuralConfig,
}
PARTITION_OPTIONS = ("memory", "scheduler")  # only n-gram partitions can spill or be distributed


class TrainedModel(Model):
    """A model that `train` has just written."""

    heldout_perplexity: Perplexity | None = None  # if `heldout` was set, and scores sum to 1


@document_keywords(TrainOptions)
def train(corpus: TextSources, output: StrPath, **options: Unpack[TrainKeywords]) -> TrainedModel:
    """Train a model on `corpus`, write it to `output`, and return it loaded.

    As `corpus` or `heldout`, a string or path is a file, a directory or "-"; any other iterable
    yields lines or paths.
    """
    settings = validate_build_options(options, TrainOptions)
    output_path = Path(validate_path(output, "output"))
    sources = check_sources_exclude_output(
        output_path, validate_sources(corpus, "corpus", settings)
    )
    trainer = _create_trainer(settings)
    tokenizer = create_tokenizer(settings.tokenizer, settings.case, settings.prose)
    vocabulary_config = build_vocabulary_config(settings, tokenizer)
    check_model_output(
        output_path, corpus, settings.heldout, settings.vocabulary, settings.tokenizer
    )
    heldout_texts = heldout_lines = None
    if settings.heldout is not None:
        heldout_sources = validate_sources(settings.heldout, "heldout", settings, corpus)
        heldout_texts = read_heldout_texts(
            check_sources_exclude_output(output_path, heldout_sources), tokenizer
        )
        heldout_lines = [line for text in heldout_texts for line in (text, "")]
    with open_job(settings, output_path) as job:
        trainer(sources, heldout_lines, output_path, tokenizer, vocabulary_config, job)
    model = TrainedModel(open_model(output_path))
    if heldout_texts is not None and model.language_model.normalized:
        model.heldout_perplexity = model.pooled_perplexity(heldout_texts)
    return model


def read_heldout_texts(sources: Iterable[Source], tokenizer: Tokenizer) -> list[str]:
    """Return the non-blank texts of `sources`, or raise DataError if there are none."""
    texts = [text for text in read_evaluation_texts(sources, tokenizer.prose) if text.strip()]
    if not texts:
        raise DataError("The held-out text has no words. Give text with one sentence per line.")
    return texts


def _create_trainer(settings: TrainOptions) -> Trainer:
    """Return the trainer for `settings.kind`; raise InputError for an option of another kind."""
    kinds_by_option: dict[str, list[str]] = {name: ["ngram"] for name in PARTITION_OPTIONS}
    for kind, config_type in CONFIG_TYPES.items():
        for field in fields(config_type):
            kinds_by_option.setdefault(field.name, []).append(kind)
    values = {}
    for name, kinds in kinds_by_option.items():
        if (value := getattr(settings, name)) is None or value is False:
            continue
        if settings.kind not in kinds:
            message = f"{name} applies to kind {' or '.join(kinds)}, not {settings.kind}."
            raise InputError(message, name)
        if name not in PARTITION_OPTIONS:
            values[name] = parse_size(value, name) if name == "max_size" else value
    if settings.counts:
        _reject_record_options(settings)
    config = CONFIG_TYPES[settings.kind](**values)
    if settings.kind == "ngram":
        return partial(train_ngram_model, config)
    if settings.kind == "neural":
        return partial(_train_in_memory, settings.kind, partial(build_neural_model, config))
    return partial(_train_in_memory, settings.kind, partial(build_suffix_array, config))


def _reject_record_options(settings: TrainOptions) -> None:
    defaults = TrainOptions()
    for name in ("format", "text_field", "on_error"):
        if getattr(settings, name) != getattr(defaults, name):
            raise InputError(f"{name} applies to a corpus of text, not to count files.", name)


def _train_in_memory(
    kind: ModelKind,
    build_model: Callable[..., tuple[Struct, dict[str, Array]]],
    sources: Iterable[Source],
    heldout: Iterable[Source] | None,
    output: Path,
    tokenizer: Tokenizer,
    vocabulary_config: VocabularyConfig,
    job: Job,
) -> None:
    """Write to `output` the model of `kind` that `build_model` builds from all of `sources`."""
    heldout_blocks = None if heldout is None else encode_heldout_text(heldout, tokenizer, job)
    vocabulary, _, blocks = encode_corpus(sources, tokenizer, vocabulary_config, job)
    ids = concatenate_ids(blocks, vocabulary)
    heldout_ids = None if heldout_blocks is None else concatenate_ids(heldout_blocks, vocabulary)
    header, arrays = build_model(vocabulary, ids, heldout_ids, job.workers)
    save_model(output, kind, tokenizer, vocabulary, header, arrays)
