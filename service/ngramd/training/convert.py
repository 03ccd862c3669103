"""`ngramd.convert`: importing, exporting, shrinking and merging models."""

from pathlib import Path
from typing import Unpack

from ngramd.common.sizes import parse_size
from ngramd.errors import DataError, InputError
from ngramd.execution.job import Job, open_job
from ngramd.formats.arpa_reader import read_arpa
from ngramd.formats.kenlm_binary.reader import read_kenlm_binary
from ngramd.formats.ngram_stream import NgramStream
from ngramd.formats.unigrams import needs_tokenizer
from ngramd.io.container import is_container
from ngramd.io.format_detection import is_kenlm_binary
from ngramd.io.text_files import expand_paths, get_display_name
from ngramd.mixture import Mixture
from ngramd.model import Model
from ngramd.models.loader import SUFFIX, StoredModel, open_model
from ngramd.models.ngram.header import Smoothing
from ngramd.schema.file_keywords import ConvertKeywords
from ngramd.schema.keywords import document_keywords
from ngramd.schema.training import ConvertOptions
from ngramd.schema.validation import validate_path
from ngramd.tokenization.config import TokenizerConfig
from ngramd.tokenization.factory import load_tokenizer, override_tokenizer
from ngramd.training.arguments import StrPath, validate_build_options, validate_word_source
from ngramd.training.imported_tokens import check_word_tokens, rename_tokens
from ngramd.training.merging.components import list_components
from ngramd.training.merging.merger import merge_components
from ngramd.training.ngram.stream_linking import complete_ngrams
from ngramd.training.tables.export import stream_ngrams
from ngramd.training.tables.writer import select_default_bits, write_model, write_pruned_model
from ngramd.training.targets import check_target, export_arpa, is_arpa_target, write_target

RECOVERY_BYTES_PER_FILE_BYTE = 4  # while a probing file's n-grams are recovered and stored


@document_keywords(ConvertOptions)
def convert(
    source: StrPath | Model | Mixture, target: StrPath, **options: Unpack[ConvertKeywords]
) -> Model:
    """Convert `source` to the file `target`, and return the model that was written or exported.

    `source` is an ARPA file, a KenLM binary, a DeepSpeech scorer, a model, or a mixture, which is
    merged into one model. A `target` that ends in `.arpa`, compressed or not, is written as ARPA.
    """
    settings = validate_build_options(options, ConvertOptions)
    target_path = Path(validate_path(target, "target"))
    if isinstance(source, Mixture):
        return Model(_merge_mixture(source, target_path, settings))
    source_path = (
        source.path if isinstance(source, Model) else Path(validate_path(source, "source"))
    )
    if not isinstance(source, Model) and expand_paths([source_path]) != [source_path]:
        raise DataError(
            f"{source_path} is a directory. Name an ARPA file, a KenLM binary or a model."
        )
    if settings.vocabulary is not None and not is_kenlm_binary(source_path):
        raise InputError(
            f"vocabulary applies only to a KenLM binary, which {source_path} is not.", "vocabulary"
        )
    check_target(target_path, settings, source_path, settings.vocabulary, settings.tokenizer)
    with open_job(settings, target_path) as job:
        if isinstance(source, Model):  # its path may have another file by now
            source.language_model.check_file()
            return Model(_convert_model(source.stored, target_path, settings, job))
        is_model = source_path.suffix == SUFFIX and not is_kenlm_binary(source_path)
        if is_model or is_container(source_path):
            return Model(_convert_model(open_model(source_path), target_path, settings, job))
        return Model(_import_file(source_path, target_path, settings, job))


def _convert_model(
    stored: StoredModel, target: Path, options: ConvertOptions, job: Job
) -> StoredModel:
    tokenizer = override_tokenizer(stored.tokenizer, options.tokenizer, options.case, options.prose)
    if options.tokenizer is not None and not tokenizer.has_word_units:
        model = stored.get_ngram_model()
        stream = stream_ngrams(model)
        renamed = rename_tokens(stream, tokenizer, get_display_name(stored.file.path))
        if renamed is not stream:
            estimate, store = complete_ngrams(renamed, model.header.smoothing, job)
            return write_target(target, estimate, store, tokenizer, options, job)
    if is_arpa_target(target):
        export_arpa(stored, target, job, tokenizer)
        return stored
    if options.max_size is not None:
        max_size = parse_size(options.max_size, "max_size")
        write_pruned_model(target, stored, tokenizer, options.bits, max_size, job)
        return open_model(target)
    model = stored.get_ngram_model()
    bits = options.bits or min(select_default_bits(sum(model.header.entries)), model.header.bits)
    estimate, store = complete_ngrams(stream_ngrams(model), model.header.smoothing, job)
    write_model(target, estimate, tokenizer, bits, None, job, store)
    return open_model(target)


def _import_file(source: Path, target: Path, options: ConvertOptions, job: Job) -> StoredModel:
    """Write the ARPA file or KenLM binary `source` to `target`, and return its model."""
    stream = _read_stream(source, options, job)
    tokenizer = load_tokenizer(stream.tokenizer_config or TokenizerConfig())
    tokenizer = override_tokenizer(tokenizer, options.tokenizer, options.case, options.prose)
    is_unknown = False
    if options.tokenizer is not None:
        stream = rename_tokens(stream, tokenizer, get_display_name(source))
    elif stream.tokenizer_config is None and is_arpa_target(target):
        is_unknown = needs_tokenizer(stream)  # so the default must not be recorded
    elif stream.tokenizer_config is None:
        check_word_tokens(stream, get_display_name(source))
    estimate, store = complete_ngrams(stream, Smoothing("imported"), job)
    return write_target(target, estimate, store, None if is_unknown else tokenizer, options, job)


def _merge_mixture(mixture: Mixture, target: Path, options: ConvertOptions) -> StoredModel:
    if options.vocabulary is not None:
        raise InputError("vocabulary applies only to a KenLM binary.", "vocabulary")
    components = list_components(mixture)
    overrides = options.tokenizer, options.case, options.prose
    tokenizer = override_tokenizer(mixture.tokenizer, *overrides)
    check_target(target, options, [model.path for model in mixture.models], options.tokenizer)
    with open_job(options, target) as job:
        estimate, store = merge_components(mixture.union.vocabulary, components, job)
        return write_target(target, estimate, store, tokenizer, options, job)


def _read_stream(source: Path, options: ConvertOptions, job: Job) -> NgramStream:
    if not is_kenlm_binary(source):
        return read_arpa(source, job.workers)
    vocabulary = None
    if options.vocabulary is not None:
        vocabulary = validate_word_source(options.vocabulary, "vocabulary")
    size = RECOVERY_BYTES_PER_FILE_BYTE * source.stat().st_size
    return read_kenlm_binary(
        source,
        vocabulary,
        job.workers,
        lambda count, dtype: job.create_store(size).allocate_zeros(count, dtype),
    )
