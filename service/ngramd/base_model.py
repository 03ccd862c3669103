"""The methods that a model and a mixture share. Views and commands call nothing else.

Each validates its arguments against a struct of `ngramd.schema.requests`, and passes the struct to
an operation: a function of a scorer and a request.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Literal, TypeAlias, TypeVar, Unpack, overload

from numpy.typing import ArrayLike

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.decoding.ctc.decoder import decode_ctc
from ngramd.decoding.decoder import decode_batch, decode_paths
from ngramd.errors import InputError
from ngramd.models.base import LanguageModel
from ngramd.ranking.rescoring import rank_batch, rank_candidates
from ngramd.schema import keywords
from ngramd.schema.batches import BatchRequest, load_batch, run_batch
from ngramd.schema.ctc import CtcDecoding, CtcTuneOptions, DecodeCtcRequest
from ngramd.schema.keywords import document_keywords, validate_keywords
from ngramd.schema.limits import LIBRARY_LIMITS, Limits
from ngramd.schema.requests import (
    CountRequest,
    DecodeBatchRequest,
    DecodeList,
    DecodeRequest,
    GenerateRequest,
    HypothesisOptions,
    ListOptions,
    NextRequest,
    RankBatchRequest,
    RankList,
    RankRequest,
    Request,
    ScoringOptions,
    TextRequest,
    TuneOptions,
    validate_list,
)
from ngramd.schema.results import (
    Count,
    Counts,
    Decoding,
    Decodings,
    Generation,
    Measure,
    ModelName,
    Perplexity,
    Prediction,
    Probability,
    Ranking,
    Rankings,
    TopLevelResult,
    Tuning,
    WordErrors,
)
from ngramd.schema.spelling import (
    UNUSED_FIELDS,
    CompleteRequest,
    Completions,
    CorrectedText,
    CorrectedTexts,
    CorrectRequest,
)
from ngramd.schema.validation import validate_struct, validate_value
from ngramd.scoring import batched_states
from ngramd.scoring.generation import generate_samples
from ngramd.scoring.items import Item, compute_log_probs
from ngramd.scoring.log_base import get_log_base_factor, to_probability
from ngramd.scoring.occurrences import count_occurrences, count_texts
from ngramd.scoring.perplexity import (
    MEASURES,
    MeasureResult,
    PerplexityAccumulator,
    TextStatistics,
    compute_text_statistics,
)
from ngramd.scoring.prediction import predict_tokens
from ngramd.scoring.scorer import BoundScorer, Scorer, check_model_normalized
from ngramd.spelling.dictionary_selection import resolve_dictionaries
from ngramd.spelling.documents import complete_spelling, correct_spelling, warm_up_spelling
from ngramd.spelling.error_model import ErrorModel, resolve_error_model
from ngramd.tokenization.base import Tokenizer
from ngramd.tuning.ctc_tuner import tune_ctc
from ngramd.tuning.tuner import tune
from ngramd.tuning.word_error_rate import count_word_errors

StrPath: TypeAlias = str | os.PathLike[str]
ErrorModelSource: TypeAlias = ErrorModel | StrPath | None
DictionaryPaths: TypeAlias = Iterable[StrPath] | StrPath | None
Lists: TypeAlias = Iterable[Mapping[str, Any] | ListOptions]
RequestT = TypeVar("RequestT", bound=Request)
ResultT = TypeVar("ResultT", bound=TopLevelResult)

_DEFAULT_OPTIONS = ScoringOptions()
# These read the model only through a scorer's methods, which check its file. Each check is a system
# call, and takes half as long as scoring a sentence.
_SELF_CHECKING_OPERATIONS = frozenset({rank_candidates, *MEASURES.values()})
_UNUSED_BY_TUNE = "lm_weight", "word_bonus", "oov_penalty", "top_k", "details", "base"


def _validate_text_options(options: Mapping[str, Any]) -> tuple[ScoringOptions, float]:
    """Return `options` as ScoringOptions, and the factor from natural logs to their `base`.

    Validation takes half as long as scoring a sentence, so options without text are memoized.
    """
    if "context" not in options and "model" not in options:
        try:
            return _load_text_options(**options)
        except TypeError:  # a value is not hashable
            pass
    return _load_text_options.__wrapped__(**options)


@lru_cache(maxsize=64, typed=True)
def _load_text_options(**options: Any) -> tuple[ScoringOptions, float]:
    request = validate_keywords(options, ScoringOptions, "details")
    return request, get_log_base_factor(request.base)


class BaseModel:
    """The operations of a model or a mixture. It is immutable, so threads may share it.

    An item of `texts` is a string, or a mapping with the keys `text`, `context` and `id`.
    """

    def __init__(
        self,
        label: ModelName,
        language_model: LanguageModel,
        tokenizer: Tokenizer,
        limits: Limits | None = None,
    ) -> None:
        """Score with `language_model` and `tokenizer` within `limits`; results name `label`."""
        self.label, self.language_model = label, language_model
        limits = (limits or LIBRARY_LIMITS).scale_to_costs(
            language_model.token_cost, language_model.prediction_cost
        )
        self._unchecked_scorer = Scorer(language_model, tokenizer, limits)
        # For the default options. They are bound on first use, which loads a kernel.
        self._text_scorer: BoundScorer | None = None
        self._list_scorer: BoundScorer | None = None

    @property
    def _scorer(self) -> Scorer:
        """The scorer, after a check that no file of the model was overwritten."""
        self.language_model.check_file()
        return self._unchecked_scorer

    def __contains__(self, word: str) -> bool:
        """Return whether the vocabulary has `word` exactly as written."""
        if not isinstance(word, str):
            word = validate_value(word, str, "word")
        self.language_model.check_file()
        return word in self.language_model.vocabulary

    def vocabulary(self) -> Iterator[str]:
        """Return an iterator over every token, the special tokens first."""
        self.language_model.check_file()
        return self.language_model.vocabulary.iter_words(self.language_model.check_file)

    def execute(
        self, operation: Callable[[Scorer, RequestT], ResultT], request: RequestT
    ) -> ResultT:
        """Return the result of `operation` on `request`, with its `model` and `base` fields set."""
        if hasattr(request, "lists"):
            result: ResultT = run_batch(partial(self._run_on_lists, operation), request)
        elif operation in _SELF_CHECKING_OPERATIONS:
            result = operation(self._unchecked_scorer, request)
        else:
            result = operation(self._scorer, request)
        result.model, result.base = self.label, request.base
        return result

    def _run_on_lists(self, operation: Callable[[Scorer, Any], Any], request: BatchRequest) -> Any:
        self._check_list_models(request.lists, request.model)
        return operation(self._scorer, request)

    def _check_list_models(self, lists: Sequence[ListOptions], alias: ModelName | None) -> None:
        """Raise an InputError if one of `lists` names a model other than this one or `alias`."""
        for index, item in enumerate(lists):
            if item.model is not None and item.model not in (self.label, alias):
                message = f"lists[{index}].model is not {self.label!r}. Remove the field."
                raise InputError(message, "lists")

    def _validate_lists(self, lists: Lists) -> list[RankList | DecodeList]:
        items = validate_value(lists, list[Any], "lists")
        validated = [validate_list(item, f"lists[{index}]") for index, item in enumerate(items)]
        self._check_list_models(validated, None)
        return validated

    @document_keywords(ScoringOptions)
    def log_probability(self, text: str, **options: Unpack[keywords.LogScoringKeywords]) -> float:
        """Return the log probability of `text`: -inf if it is zero, NaN if it is undefined."""
        if not isinstance(text, str):
            text = validate_value(text, str, "text")
        if options:
            request, scale = _validate_text_options(options)  # a bound scorer checks the file
            return self._unchecked_scorer.bind(request).score((text,)) * scale
        if self._text_scorer is None:
            self._text_scorer = self._scorer.bind(_DEFAULT_OPTIONS)
        return self._text_scorer.score((text,))

    @document_keywords(ScoringOptions)
    def probability(self, text: str, **options: Unpack[keywords.ScoringKeywords]) -> float:
        """Return the probability of `text`: NaN if it is undefined, 0 if it underflows."""
        check_model_normalized(self.language_model, "probability")
        if "base" in options:
            validate_keywords(options, ScoringOptions, "details", "base")
        return to_probability(self.log_probability(text, **options))

    @document_keywords(ScoringOptions)
    def log_probabilities(
        self, texts: Iterable[Item], **options: Unpack[keywords.LogScoringKeywords]
    ) -> Float64Array:
        """Return the log probability of each of `texts`. This is the fastest way to score many."""
        if options:
            request, scale = _validate_text_options(options)
            return compute_log_probs(self._unchecked_scorer.bind(request, "texts"), texts) * scale
        if self._list_scorer is None:
            self._list_scorer = self._scorer.bind(_DEFAULT_OPTIONS, "texts")
        return compute_log_probs(self._list_scorer, texts)

    @document_keywords(ScoringOptions)
    def perplexity(
        self, texts: str | Iterable[Item], **options: Unpack[keywords.ScoringKeywords]
    ) -> float:
        """Return the pooled perplexity of `texts`: inf for probability zero, NaN if undefined."""
        validate_keywords(options, ScoringOptions, "details", "base")
        pooled = self.pooled_perplexity(texts, **options)
        if pooled.perplexity is None:
            return math.inf if pooled.status == "zero" else math.nan
        return pooled.perplexity

    @document_keywords(ScoringOptions)
    def pooled_perplexity(
        self, texts: str | Iterable[Item], **options: Unpack[keywords.LogScoringKeywords]
    ) -> Perplexity:
        """Return the perplexity and related totals over all of `texts`, in constant memory."""
        accumulator = self.create_perplexity_accumulator(**options)
        accumulator.add_texts(texts)
        return accumulator.get_result()

    @document_keywords(ScoringOptions)
    def create_perplexity_accumulator(
        self, **options: Unpack[keywords.LogScoringKeywords]
    ) -> PerplexityAccumulator:
        """Return an accumulator that computes `pooled_perplexity` as texts are added to it."""
        request = validate_keywords(options, ScoringOptions, "details")
        return PerplexityAccumulator(self._scorer, request, self.label)

    @document_keywords(ScoringOptions)
    def compute_text_statistics(
        self, texts: Iterable[Item], **options: Unpack[keywords.ScoringKeywords]
    ) -> TextStatistics:
        """Return the log probability and the token counts of each of `texts`, as arrays."""
        request = validate_keywords(options, ScoringOptions, "details", "base")
        return compute_text_statistics(self._scorer, texts, request)

    @overload
    def explain(
        self,
        texts: str,
        *,
        measure: Literal["probability"] = ...,
        details: bool = ...,
        **options: Unpack[keywords.LogScoringKeywords],
    ) -> Probability: ...

    @overload
    def explain(
        self,
        texts: str | Iterable[Item],
        *,
        measure: Measure = ...,
        details: bool = ...,
        **options: Unpack[keywords.LogScoringKeywords],
    ) -> MeasureResult: ...

    @document_keywords(TextRequest)
    def explain(
        self,
        texts: str | Iterable[Item],
        *,
        measure: Measure = "probability",
        details: bool = True,
        **options: Unpack[keywords.LogScoringKeywords],
    ) -> MeasureResult:
        """Return `measure` for `texts`, a string or a list. `details` adds each token's score."""
        operation = MEASURES[validate_value(measure, Measure, "measure")]
        values = _add_texts({"details": details, **options}, texts)
        return self.execute(operation, validate_keywords(values, TextRequest))

    @document_keywords(RankRequest)
    def rank(self, candidates: Iterable[Item], **options: Unpack[keywords.RankKeywords]) -> Ranking:
        """Return `candidates` (strings, or mappings of `text`, `score`, `scores`, `id`) sorted by

        total = score + lm_weight * (log_probability - spelling_cost)
                + word_bonus * words - oov_penalty * oov + boost + history_weight * history
        """
        return self.execute(
            rank_candidates, validate_keywords({**options, "candidates": candidates}, RankRequest)
        )

    @document_keywords(RankBatchRequest)
    def rank_batch(self, lists: Lists, **options: Unpack[keywords.RankBatchKeywords]) -> Rankings:
        """Return a ranking for each of `lists`: mappings of `candidates`, `id` and any option."""
        validate = partial(validate_keywords, request_type=RankBatchRequest)
        return self.execute(rank_batch, load_batch(validate, {**options, "lists": lists}))

    @document_keywords(DecodeRequest)
    def decode(
        self,
        slots: Iterable[Iterable[Item]] | None = None,
        **options: Unpack[keywords.DecodeKeywords],
    ) -> Decoding:
        """Return the best paths through `slots` or `lattice=`, and each choice's posterior."""
        return self.execute(
            decode_paths, validate_keywords({**options, "slots": slots}, DecodeRequest)
        )

    @document_keywords(DecodeBatchRequest)
    def decode_batch(
        self, lists: Lists, **options: Unpack[keywords.DecodeBatchKeywords]
    ) -> Decodings:
        """Return a decoding for each of `lists`: mappings of `slots` or `lattice`, and options."""
        validate = partial(validate_keywords, request_type=DecodeBatchRequest)
        return self.execute(decode_batch, load_batch(validate, {**options, "lists": lists}))

    @document_keywords(DecodeCtcRequest)
    def decode_ctc(
        self,
        log_probs: ArrayLike,
        labels: Iterable[str] | Mapping[str, int],
        **options: Unpack[keywords.PartialCtcKeywords],
    ) -> CtcDecoding:
        """Return the best transcripts of `log_probs`, a CTC model's frames x `labels` output."""
        request = validate_keywords(
            {**options, "labels": labels, "log_probs": []}, DecodeCtcRequest
        )
        return self.execute(decode_ctc, request.attach_array(log_probs))

    @document_keywords(CtcTuneOptions)
    def tune_ctc(
        self,
        emissions: Iterable[ArrayLike],
        references: Iterable[str],
        labels: Iterable[str] | Mapping[str, int],
        **options: Unpack[keywords.TuneCtcKeywords],
    ) -> Tuning:
        """Return the `decode_ctc` weights that minimize word errors on `emissions`.

        `references` has the correct text of each utterance, and `labels` names the columns.
        """
        request = validate_keywords({**options, "labels": labels}, CtcTuneOptions, *_UNUSED_BY_TUNE)
        references = validate_value(references, list[str], "references")
        return tune_ctc(self._scorer, emissions, references, request)

    def count_word_errors(
        self,
        lists: Lists,
        results: Sequence[Ranking | Decoding | CtcDecoding],
        score_weights: Mapping[str, float] | None = None,
        ignore_tokens: Sequence[str] | None = None,
    ) -> WordErrors:
        """Return the word errors of `results` against the `reference` of each of `lists` with one.

        `score_weights` select the path of slots or a lattice whose errors are `before`.
        `ignore_tokens` count neither in a reference nor in a hypothesis.
        """
        fields = {"score_weights": score_weights, "ignore_tokens": ignore_tokens}
        options = validate_struct(fields, HypothesisOptions)
        validated = self._validate_lists(lists)
        results = validate_value(results, list[Any], "results")
        if len(results) != len(validated) or not all(
            isinstance(result, Ranking | Decoding | CtcDecoding) for result in results
        ):
            raise InputError("results must have one ranking or decoding per list.", "results")
        return count_word_errors(self._scorer, validated, results, options)

    @document_keywords(TuneOptions)
    def tune(self, lists: Lists, **options: Unpack[keywords.TuneKeywords]) -> Tuning:
        """Return the weights with the fewest word errors on `lists`, which have a `reference`."""
        request = validate_keywords(options, TuneOptions, *_UNUSED_BY_TUNE)
        return tune(self._scorer, self._validate_lists(lists), request)

    @document_keywords(NextRequest)
    def next(
        self, context: str | None = None, **options: Unpack[keywords.NextKeywords]
    ) -> Prediction:
        """Return the most probable tokens after `context`. `prefix` does not renormalize them."""
        return self.execute(
            predict_tokens, validate_keywords({**options, "context": context}, NextRequest)
        )

    def get_start_states(self, count: int, *, bos: bool = True) -> Int64Array:
        """Return `count` states, one per row: after `<s>`, or with no context if not `bos`."""
        return batched_states.get_start_states(self._scorer.model, count, bos)

    def compute_next_log_probs(self, states: ArrayLike) -> Float64Array:
        """Return the natural log probability of each token of `vocabulary()` after each state.

        The result has one row per row of `states`. The column of `<s>` is -inf.
        """
        return batched_states.compute_next_log_probs(self._scorer.model, states)

    def advance_states(self, states: ArrayLike, token_ids: ArrayLike) -> Int64Array:
        """Return the new states after `token_ids`: one index into `vocabulary()` per state."""
        return batched_states.advance_states(self._scorer.model, states, token_ids)

    @document_keywords(GenerateRequest)
    def generate(
        self, context: str | None = None, **options: Unpack[keywords.GenerateKeywords]
    ) -> Generation:
        """Return sampled continuations of `context`, each up to the end of its sentence."""
        return self.execute(
            generate_samples, validate_keywords({**options, "context": context}, GenerateRequest)
        )

    @overload
    def correct(
        self,
        text: str,
        *,
        error_model: ErrorModelSource = ...,
        dictionaries: DictionaryPaths = ...,
        **options: Unpack[keywords.CorrectKeywords],
    ) -> CorrectedText: ...

    @overload
    def correct(
        self,
        text: list[str] | None = ...,
        *,
        error_model: ErrorModelSource = ...,
        dictionaries: DictionaryPaths = ...,
        **options: Unpack[keywords.CorrectKeywords],
    ) -> CorrectedTexts: ...

    @document_keywords(CorrectRequest)
    def correct(
        self,
        text: str | Iterable[str] | None = None,
        *,
        error_model: ErrorModelSource = None,
        dictionaries: DictionaryPaths = None,
        **options: Unpack[keywords.CorrectKeywords],
    ) -> CorrectedText | CorrectedTexts:
        """Return `text`, a string or a list, with its spelling corrected and a list of the edits.

        `error_model` is a result of `train_errors`, or the path of one. `dictionaries` are the
        paths of Hunspell dictionaries, word lists or frequency lists.
        """
        if text is not None and "texts" in options:
            raise InputError("Exactly one of text and texts is required.", "texts")
        values = options if text is None else _add_texts(options, text)
        request = validate_keywords(values, CorrectRequest, *UNUSED_FIELDS)
        operation = partial(correct_spelling, **_load_spelling_files(error_model, dictionaries))
        return self.execute(operation, request)

    @document_keywords(CompleteRequest)
    def complete(
        self,
        context: str | None = None,
        *,
        error_model: ErrorModelSource = None,
        dictionaries: DictionaryPaths = None,
        **options: Unpack[keywords.CompleteKeywords],
    ) -> Completions:
        """Return the most probable phrases after `context` that start with the option `prefix`.

        `error_model` and `dictionaries` are those of `correct`.
        """
        request = validate_keywords(
            {**options, "context": context}, CompleteRequest, *UNUSED_FIELDS
        )
        operation = partial(complete_spelling, **_load_spelling_files(error_model, dictionaries))
        return self.execute(operation, request)

    def warm_up_spelling(
        self,
        error_model: ErrorModelSource = None,
        dictionaries: DictionaryPaths = None,
    ) -> None:
        """Build the index that the first `correct` with `error_model` and `dictionaries` needs."""
        warm_up_spelling(self._scorer, **_load_spelling_files(error_model, dictionaries))

    @document_keywords(CountRequest)
    def count(self, text: str, **options: Unpack[keywords.CountKeywords]) -> int:
        """Return the number of occurrences of `text` in the corpus of a suffix array."""
        text = validate_value(text, str, "text")
        request = validate_keywords({**options, "text": text}, CountRequest, "base", "texts")
        return int(count_texts(self._scorer, [text], request.verbatim)[0][0])

    @document_keywords(CountRequest)
    def counts(
        self, texts: Iterable[Item], **options: Unpack[keywords.CountKeywords]
    ) -> Int64Array:
        """Return the `count` of each of `texts`."""
        request = validate_keywords({**options, "texts": texts}, CountRequest, "base", "text")
        return count_texts(self._scorer, request.texts or [], request.verbatim)[0]

    @document_keywords(CountRequest)
    def count_occurrences(
        self, texts: str | Iterable[Item], **options: Unpack[keywords.OccurrenceKeywords]
    ) -> Count | Counts:
        """Return the occurrence count and unknown word count of `texts`, a string or a list."""
        request = validate_keywords(_add_texts(options, texts), CountRequest)
        return self.execute(count_occurrences, request)


def _load_spelling_files(error_model: object, dictionaries: object) -> dict[str, Any]:
    return {
        "error_model": resolve_error_model(error_model),
        "dictionaries": resolve_dictionaries(dictionaries),
    }


def _add_texts(options: Mapping[str, Any], texts: str | Iterable[Item]) -> dict[str, Any]:
    """Return `options` with `texts` as the field `text` if it is a string, else as `texts`."""
    if "text" in options:
        raise InputError("text is not a parameter of this method. Pass it as texts.", "text")
    return {**options, "text" if isinstance(texts, str) else "texts": texts}
