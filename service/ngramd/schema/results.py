"""The results of the operations. Their JSON encoding, which omits defaults, is the HTTP body."""

import operator
from typing import Annotated, Any, Literal, TypeAlias, cast

from msgspec import Meta, Struct
from msgspec.structs import asdict, astuple

Base: TypeAlias = Literal["e", 10, 2]
Status: TypeAlias = Literal["ok", "underflow", "zero", "undefined"]
Measure: TypeAlias = Literal["probability", "log_probability", "perplexity"]
Id: TypeAlias = str | int
ModelName: TypeAlias = str | dict[str, float]  # a mixture is its models' names and weights
SkippedCount: TypeAlias = Annotated[
    int, Meta(description="The number of tokens that were not scored, such as punctuation.")
]
ListError: TypeAlias = Annotated[
    str | None, Meta(description='Why the list was skipped, if `on_error` is "skip".')
]
ErrorCount: TypeAlias = Annotated[int, Meta(description="The number of results with an `error`.")]


class Result(Struct, omit_defaults=True, gc=False):
    """A result has no reference cycles, so the garbage collector does not track it."""


class TopLevelResult(Result, kw_only=True):
    """A result that can be a response body, in which case `model` and `base` are set."""

    model: ModelName | None = None
    base: Base | None = None


class ListResult(TopLevelResult, gc=True, dict=True):
    """A result whose items report `tokens` and `oov`."""

    # Their sums, if the operation had them at hand. Without an annotation it is no field.
    token_counts = cast(tuple[int, int] | None, None)


class Token(Result):
    """One predicted token. `start` and `end` count characters in `field` as it was sent."""

    token: str
    field: Literal["text", "following"]
    start: int
    end: int
    log_probability: float | None
    order: int
    oov: bool


class Score(TopLevelResult, kw_only=True):
    """The optional fields of every measure of a text."""

    skipped: SkippedCount = 0
    context_oov: int | None = None
    id: Id | None = None
    per_token: list[Token] | None = None


class LogProbability(Score):
    """The log probability of a text; null if `status` is "zero" or "undefined"."""

    log_probability: float | None
    tokens: int
    oov: int
    status: Status


class Probability(Score):
    """The probability of a text and its log. `status` explains a null or a zero."""

    probability: float | None
    log_probability: float | None
    tokens: int
    oov: int
    status: Status


class Perplexity(Score):
    """The perplexity of one text, or pooled over the tokens of the texts in `results`."""

    perplexity: float | None
    perplexity_without_oov: float | None
    cross_entropy_bits: float | None
    log_probability: float | None
    tokens: int
    oov: int
    oov_rate: float | None
    status: Status
    results: "list[Perplexity] | None" = None


class Probabilities(ListResult):
    """The probability of each text, in request order."""

    results: list[Probability]


class LogProbabilities(ListResult):
    """The log probability of each text, in request order."""

    results: list[LogProbability]


Scores: TypeAlias = Probabilities | LogProbabilities


class Terms(Result):
    """The terms of a candidate's total, in natural logs, before their weights.

    `score` includes the weighted named scores. It is null for -infinity.
    """

    score: float | None
    log_probability: float | None
    spelling_cost: float
    words: int
    oov: int
    boost: float
    history: float = 0.0


class Candidate(Result):
    """A ranked candidate. `index` is its position in the request."""

    index: int
    text: str
    total: float | None
    posterior: float
    log_probability: float | None
    tokens: int
    oov: int
    status: Status
    context_oov: int | None = None
    id: Id | None = None
    skipped: SkippedCount = 0
    terms: Terms | None = None
    per_token: list[Token] | None = None
    risk: Annotated[
        float | None, Meta(description='The expected word errors, if `selection` is "mbr".')
    ] = None


class Ranking(ListResult):
    """Candidates, best first."""

    ranking: list[Candidate]
    id: Id | None = None
    error: ListError = None


class Rankings(TopLevelResult):
    """One ranking for each list, in request order."""

    results: list[Ranking]
    error_count: ErrorCount = 0


class Word(Result):
    """A word of a transcript or path. `confidence` is the posterior probability of the word.

    It spans `start` up to but excluding `end`: frames of a CTC input, or seconds of a lattice.
    Both are absent if the input has no times.
    """

    text: str
    confidence: float
    start: int | float | None = None
    end: int | float | None = None


class Path(Result):
    """`choices` has an index into each slot, or the indices of the arcs of a lattice.

    With `distinct`, they are of the text's best path; `total` and `posterior` sum over its paths.
    """

    text: str
    choices: list[int]
    total: float | None
    posterior: float
    log_probability: float | None
    tokens: int
    oov: int
    status: Status
    context_oov: int | None = None
    terms: Terms | None = None
    per_token: list[Token] | None = None
    skipped: SkippedCount = 0
    words: list[Word] | None = None


class Choice(Result):
    """`posterior` is the total posterior of the paths through this choice or arc."""

    text: str
    posterior: float
    id: Id | None = None


class Decoding(TopLevelResult):
    """The best paths, and the `slots` or the lattice's `arcs` in request order.

    `exact` is false if a path was pruned. `beam` is set if it was the cause.
    """

    ranking: list[Path]
    slots: list[list[Choice]]
    exact: bool
    beam: int | None = None
    id: Id | None = None
    arcs: list[Choice] | None = None
    error: ListError = None


class Decodings(TopLevelResult):
    """One decoding for each list, in request order."""

    results: list[Decoding]
    error_count: ErrorCount = 0


class WordErrors(Result):
    """The reference word count, and the errors when ranked by `score`, by total and by oracle."""

    words: int = 0
    before: int = 0
    after: int = 0
    best: int = 0

    def __add__(self, other: "WordErrors") -> "WordErrors":
        return WordErrors(*map(operator.add, astuple(self), astuple(other)))


class Tuning(Result):
    """The weights with the fewest word errors. Those that the lists have no use for are None.

    `cross_validated_errors` counts each list's errors under weights fitted to the other folds.
    """

    lm_weight: float
    word_bonus: float
    oov_penalty: float
    errors: WordErrors
    score_weights: dict[str, float] | None = None
    selection: Literal["map", "mbr"] | None = None
    posterior_scale: float | None = None
    history_weight: float | None = None
    cross_validated_errors: int | None = None

    @property
    def weights(self) -> dict[str, Any]:
        """The fitted fields, as keyword arguments or as fields of a request."""
        fields = asdict(self).items()
        return {k: v for k, v in fields if v is not None and not k.endswith("errors")}


class NextToken(Result):
    """`probability` is null under stupid backoff, whose scores are not normalized.

    Where tokens are characters, bytes or subwords, `text` is what the token appends to the context.
    """

    token: str
    probability: float | None
    log_probability: float
    order: int
    text: str | None = None


class Prediction(TopLevelResult):
    """The most probable next tokens, and the probability that the sentence ends instead."""

    next: list[NextToken]
    end_probability: float | None
    status: Status
    context_oov: int | None = None


class Sample(Result):
    """A continuation, `finished` if it reached `</s>`. Its log probability is at temperature 1."""

    text: str
    log_probability: float
    finished: bool


class Generation(TopLevelResult):
    """Sampled continuations, and the seed that reproduces them."""

    samples: list[Sample]
    seed: int
    context_oov: int | None = None


class Count(TopLevelResult):
    """The number of occurrences of a text in the corpus. `oov` counts its unknown words."""

    count: int
    oov: int = 0
    id: Id | None = None
    skipped: SkippedCount = 0


class Counts(TopLevelResult):
    """The count of each text, in request order."""

    results: list[Count]


class QuantizationError(Result):
    """The absolute error of the stored probabilities and backoffs, in log10."""

    mean: float
    max: float


class ModelInfo(Result):
    """A suffix array's `order` is null, as it has no bound. Only an n-gram model has `ngrams`."""

    name: str
    kind: str
    order: int | None
    smoothing: str
    tokenizer: str
    vocabulary_size: int
    ngrams: list[int]
    bits: int
    bytes: int
    fingerprint: str
    quantization_error: QuantizationError
    parameters: dict[str, float | list[float]] = {}
    case: str = "keep"
    prose: bool = False
