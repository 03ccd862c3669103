"""`ngramd.adapt`: merging new text and words into a model whose corpus is not available."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Unpack

import msgspec

from ngramd.errors import InputError
from ngramd.execution.job import Job, open_job
from ngramd.formats.records.texts import read_corpus_chunks
from ngramd.io.container import is_container
from ngramd.io.outputs import check_sources_exclude_output
from ngramd.io.text_files import Source, expand_paths, read_lines
from ngramd.mixture import Mixture, mix
from ngramd.model import Model, load
from ngramd.models.loader import SUFFIX, StoredModel
from ngramd.models.ngram.geometry import UNQUANTIZED_BITS
from ngramd.schema.file_keywords import AdaptKeywords
from ngramd.schema.keywords import document_keywords
from ngramd.schema.results import Perplexity
from ngramd.schema.training import AdaptOptions, Case
from ngramd.schema.validation import validate_path
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.factory import override_tokenizer
from ngramd.training.arguments import (
    NgramTrainingConfig,
    StrPath,
    TextSources,
    validate_build_options,
    validate_sources,
)
from ngramd.training.convert import convert
from ngramd.training.corpus import VocabularyConfig
from ngramd.training.merging.added_words import add_words
from ngramd.training.merging.components import (
    estimate_merged_perplexity,
    get_mergeable_model,
    keep_unk_probability,
    list_components,
)
from ngramd.training.merging.general_loss import limit_corpus_weight, sample_general_texts
from ngramd.training.merging.merger import merge_components
from ngramd.training.merging.raw_text import expects_split_punctuation, tokenize_lines
from ngramd.training.merging.word_file import read_terms, tokenize_terms
from ngramd.training.ngram.pipeline import train_ngram_model
from ngramd.training.tables.writer import SMALL_MODEL_BITS
from ngramd.training.targets import check_target, write_target
from ngramd.training.train import TrainedModel, read_heldout_texts
from ngramd.vocabulary.vocabulary import SPECIAL_TOKENS

MIN_FITTED_WEIGHT = 0.01  # for either model, so that a short held-out text discards neither
SAMPLE_SEGMENT_COUNT, MAX_SEGMENT_LINES = 8, 1_000
SPOOL_CHUNK_CHARACTERS = 1 << 20
IMPORTED_BASE_NAME = "imported-base.ngram"
MIN_WORDS_TO_INFER_CASE, MIN_LETTERS_TO_INFER_CASE = 1_000, 20
MAX_CASE_EXCEPTIONS = 0.001  # the fraction of words in the other case, such as [NOISE]


class AdaptedModel(TrainedModel):
    """A model that `adapt` has just written. Without held-out text, its perplexities are None."""

    weight: float = 0.0  # of the new text
    base_perplexity: Perplexity | None = None
    general_perplexity_ratio: float | None = None  # after over before, on samples of the base


class _Interpolation(NamedTuple):
    mixture: Mixture  # of the base model and, if there is a corpus, its model
    heldout_texts: list[str] | None
    # If the texts are a sample of the corpus: their perplexity when they are left out of it.
    sample_perplexity: Perplexity | None = None


@document_keywords(AdaptOptions)
def adapt(
    base: StrPath | Model,
    corpus: TextSources | None,
    output: StrPath,
    **options: Unpack[AdaptKeywords],
) -> AdaptedModel:
    """Interpolate `base` with a model of `corpus`, write the result to `output`, and return it.

    `base` is a model, an ARPA file or a KenLM binary. `corpus` is as for `train`, and may be None
    if `add_words` is set.
    """
    settings = validate_build_options(options, AdaptOptions)
    output_path = Path(validate_path(output, "output"))
    base_path = base.path if isinstance(base, Model) else Path(validate_path(base, "base"))
    sources = _validate_corpus(corpus, settings, output_path)
    inputs = base_path, corpus, settings.heldout, settings.add_words, settings.tokenizer
    check_target(output_path, settings, *inputs, parameter="output")
    terms = None if settings.add_words is None else read_terms(settings.add_words)
    with open_job(settings, output_path) as job:
        base_model = _load_base_model(base if isinstance(base, Model) else base_path, settings, job)
        tokenizer = base_model.stored.tokenizer
        corpus_tokenizer = override_tokenizer(
            tokenizer, None, settings.case or _infer_case(base_model), None
        )
        words = tokenize_terms(terms, corpus_tokenizer, job) if terms else []
        heldout_texts = None
        if settings.heldout is not None:
            heldout = validate_sources(settings.heldout, "heldout", settings, corpus)
            heldout_texts = read_heldout_texts(
                check_sources_exclude_output(output_path, heldout), tokenizer
            )
        general_texts = sample_general_texts(base_model)
        if sources is None:
            result = _Interpolation(Mixture([base_model]), heldout_texts)
        else:
            if settings.tokenizer is None and expects_split_punctuation(base_model):
                _write_spool(sources, raw_spool := job.work_directory / "raw-corpus.txt")
                sources = tokenize_lines(base_model, read_lines(raw_spool))
            trainer = _CorpusTrainer(
                base_model, corpus_tokenizer, settings.weight, general_texts, job
            )
            result = trainer.build_mixture(sources, heldout_texts)
        components = list_components(result.mixture)
        components[0] = keep_unk_probability(components[0])
        vocabulary, components = add_words(result.mixture.union.vocabulary, components, words, job)
        settings = _apply_default_bits(settings, base_model.stored)
        estimate, store = merge_components(vocabulary, components, job)
        stored = write_target(output_path, estimate, store, tokenizer, settings, job)
    model = AdaptedModel(stored)
    model.weight = result.mixture.weights.get("corpus", 0.0)
    before, after = (m.pooled_perplexity(general_texts).perplexity for m in (base_model, model))
    model.general_perplexity_ratio = after / before if after and before else None
    if (texts := result.heldout_texts) is not None:
        model.base_perplexity = base_model.pooled_perplexity(texts)
        model.heldout_perplexity = result.sample_perplexity or model.pooled_perplexity(texts)
    return model


@dataclasses.dataclass(frozen=True)
class _CorpusTrainer:
    base: Model
    tokenizer: Tokenizer
    weight: float | None
    general_texts: list[str]
    job: Job

    def build_mixture(
        self, sources: Iterable[Source], heldout_texts: list[str] | None
    ) -> _Interpolation:
        """Return `base` mixed with a model of `sources`, and the texts to evaluate it on.

        An unset `weight` is fitted on `heldout_texts` or, if that is None, on a sample of `sources`
        with a model of the other lines. In that case its loss on `general_texts` is limited.
        """
        if heldout_texts is not None:
            return _Interpolation(self._train_mixture(sources, heldout_texts), heldout_texts)
        spool = self.job.work_directory / "corpus.txt"  # read several times, unlike a pipe
        line_count = _write_spool(sources, spool)
        if line_count < 2:
            if self.weight is None and line_count:
                message = "One line is too little text to fit the weight. Set weight or heldout."
                raise InputError(message, "weight")
            return _Interpolation(self._train_mixture(read_lines(spool), []), None)
        sample_texts = read_heldout_texts(_select_lines(spool, line_count, True), self.tokenizer)
        trial = self._train_mixture(_select_lines(spool, line_count, False), sample_texts)
        final_trainer = dataclasses.replace(self, weight=trial.weights["corpus"])
        mixture = final_trainer._train_mixture(read_lines(spool), [])
        if self.weight is None:
            mixture = limit_corpus_weight(mixture, self.general_texts)
            trial = Mixture(trial.models, mixture.weights.values(), union=trial.union)
        return _Interpolation(
            mixture, sample_texts, estimate_merged_perplexity(trial, sample_texts)
        )

    def _train_mixture(self, sources: Iterable[Source], heldout_texts: list[str]) -> Mixture:
        """Return `base` mixed with a model of `sources`.

        If `weight` is None, it is fitted on `heldout_texts`.
        """
        path = self.job.work_directory / "corpus.tables"
        order = self.base.stored.get_ngram_model().order
        config = NgramTrainingConfig(order=order, bits=UNQUANTIZED_BITS)
        self.job.start_input_stage()
        train_ngram_model(config, sources, None, path, self.tokenizer, VocabularyConfig(), self.job)
        models = [self.base, _rename_model(load(path).stored, self.base.stored.tokenizer, "corpus")]
        if self.weight is not None:
            return Mixture(models, [1 - self.weight, self.weight])
        fitted = mix(models, heldout=heldout_texts)
        weight = min(max(fitted.weights["corpus"], MIN_FITTED_WEIGHT), 1 - MIN_FITTED_WEIGHT)
        return Mixture(models, [1 - weight, weight], union=fitted.union)


def _validate_corpus(
    corpus: object, options: AdaptOptions, output: Path
) -> Iterable[Source] | None:
    """Return the sources of `corpus`, or None if it is None or an empty list or tuple.

    Without a corpus, raise InputError unless `options` sets `add_words` and not `weight`.
    """
    if corpus is not None and not (isinstance(corpus, list | tuple) and not corpus):
        return check_sources_exclude_output(output, validate_sources(corpus, "corpus", options))
    if options.add_words is None:
        raise InputError("There is nothing to add. Give a corpus, add_words or both.", "corpus")
    if options.weight is not None:
        raise InputError("weight applies to a corpus, and none is given.", "weight")
    return None


def _load_base_model(base: Path | Model, options: AdaptOptions, job: Job) -> Model:
    """Return `base` with the tokenizer of `options`, importing an ARPA or KenLM file first."""
    overrides = options.tokenizer, options.case, options.prose
    if isinstance(base, Path) and not _is_model_file(base):
        names = "tokenizer", "case", "prose", "memory", "threads", "progress"
        settings = {name: getattr(options, name) for name in names}
        base = convert(base, job.work_directory / IMPORTED_BASE_NAME, bits=32, **settings)
    model = load(base) if isinstance(base, Path) else base
    get_mergeable_model(model, "base")
    tokenizer = override_tokenizer(model.stored.tokenizer, *overrides)
    return _rename_model(model.stored, tokenizer, "base")


def _is_model_file(path: Path) -> bool:
    return expand_paths([path]) == [path] and (path.suffix == SUFFIX or is_container(path))


def _rename_model(stored: StoredModel, tokenizer: Tokenizer, name: str) -> Model:
    """Return `stored` with `tokenizer`, as the component `name` of a mixture."""
    model = Model(dataclasses.replace(stored, tokenizer=tokenizer))
    model.name = name
    return model


def _apply_default_bits(options: AdaptOptions, stored: StoredModel) -> AdaptOptions:
    """Return `options` with the bits of `stored`, if it sets neither `bits` nor `max_size`.

    `options` is unchanged if `stored` was just imported or has fewer than SMALL_MODEL_BITS.
    """
    is_imported = stored.file.path.name == IMPORTED_BASE_NAME
    bits = stored.get_ngram_model().header.bits
    if options.bits or options.max_size is not None or is_imported or bits < SMALL_MODEL_BITS:
        return options
    return msgspec.structs.replace(options, bits=bits)


def _infer_case(model: Model) -> Case:
    """Return the case of `model`: its tokenizer's or, for "keep", that of nearly all words.

    The result is "keep" if the words are few or of mixed case. New text in another case would share
    no n-gram with `model`.
    """
    tokenizer = model.stored.tokenizer
    words = [word for word in model.vocabulary() if word not in SPECIAL_TOKENS]
    if tokenizer.case != "keep" or not tokenizer.has_oov_fallback:
        return tokenizer.case
    min_count = MIN_WORDS_TO_INFER_CASE if tokenizer.has_word_units else MIN_LETTERS_TO_INFER_CASE
    upper_count = sum(word != word.lower() for word in words)
    lower_count = sum(word != word.upper() for word in words)
    minority, majority = sorted([upper_count, lower_count])
    if majority < min_count or minority > MAX_CASE_EXCEPTIONS * majority:
        return "keep"
    return "lower" if lower_count > upper_count else "upper"


def _write_spool(sources: Iterable[Source], path: Path) -> int:
    """Write the text of `sources` to `path`, and return the number of non-blank lines."""
    with path.open("w", encoding="utf-8", errors="surrogatepass") as file:
        file.write("\n")  # so that no text is mistaken for the signature of a compressed file
        for source in sources:
            if isinstance(source, str):
                file.write(source if source.endswith("\n") else source + "\n")
            else:
                file.writelines(read_corpus_chunks(source, SPOOL_CHUNK_CHARACTERS))
    return sum(bool(line.strip()) for line in read_lines(path))


def _select_lines(path: Path, line_count: int, in_sample: bool) -> Iterator[str]:
    """Yield each line of `path`, or "" if its membership in the sample is not `in_sample`.

    The sample is about a tenth of the `line_count` non-blank lines, in evenly spaced segments. Long
    segments share fewer n-grams with the rest, like new text.
    """
    period = max(line_count // SAMPLE_SEGMENT_COUNT, min(line_count, 10))
    length, index = min(max(period // 10, 1), MAX_SEGMENT_LINES), 0
    for line in read_lines(path):
        yield line if (index % period >= period - length) == in_sample else ""
        index += bool(line.strip())
