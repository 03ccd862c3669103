"""One struct for each operation: the types, defaults, ranges and descriptions of its fields.

The library's validation, the marshmallow schemas, the OpenAPI document and the CLI options all
derive from these. An operation receives its request validated, and does not check it again.
"""

import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeAlias

from msgspec import Meta, Struct, defstruct
from msgspec.structs import fields

from ngramd.common.offsets import OffsetUnit
from ngramd.errors import InputError
from ngramd.schema.limits import Limits
from ngramd.schema.request_limits import (
    check_choice_limits,
    check_decode_list_limits,
    check_option_limits,
    check_rank_list_limits,
)
from ngramd.schema.results import Base, Id, ModelName
from ngramd.schema.validation import validate_value

MAX_WEIGHT = 1e100  # so that no total overflows
MAX_TIME_S = 1e12
MAX_HISTORY_WORDS = 2_000  # earlier words of a history are disregarded
SCORED_LM_WEIGHT = 0.5  # the default where the caller's scores already include some language model
# The default `score`. It equals 0.0 but is another object, so `is` tells that a score was omitted.
NO_SCORE = float("0")

Weight: TypeAlias = Annotated[float, Meta(ge=-MAX_WEIGHT, le=MAX_WEIGHT)]
LogScore: TypeAlias = Annotated[float, Meta(le=MAX_WEIGHT)]  # -inf denotes probability 0
Seconds: TypeAlias = Annotated[float, Meta(ge=0, le=MAX_TIME_S)]
Selection: TypeAlias = Literal["map", "mbr"]
PositiveInt: TypeAlias = Annotated[int, Meta(ge=1)]
IgnoredTokens: TypeAlias = Annotated[
    list[Annotated[str, Meta(min_length=1, max_length=100, pattern=r"^[^\s\x00]+$")]],
    Meta(max_length=100),
]


def describe_field(description: str) -> Meta:
    """Return the annotation that gives a field its `description`."""
    return Meta(description=description)


class TextItem(Struct, forbid_unknown_fields=True, gc=False):
    """A text with its own context, or with an id that its result repeats."""

    text: str
    context: str | None = None
    id: Id | None = None


class CandidateItem(Struct, forbid_unknown_fields=True, gc=False):
    """A candidate with the caller's own scores (natural logs; higher is better), or an id.

    Each of the named `scores` is multiplied by its entry of `score_weights` and added to `score`.
    """

    text: str
    score: LogScore = NO_SCORE
    id: Id | None = None
    scores: dict[str, LogScore] | None = None


class LatticeArc(Struct, forbid_unknown_fields=True, gc=False, rename={"from_": "from"}):
    """A candidate that leads from one node of a lattice to another. Its times are in seconds."""

    from_: int
    to: int
    text: str
    score: LogScore = NO_SCORE
    id: Id | None = None
    scores: dict[str, LogScore] | None = None
    start_time: Seconds | None = None
    end_time: Seconds | None = None


class Lattice(Struct, forbid_unknown_fields=True, gc=False):
    """An acyclic graph whose paths from `start` to `end` are the candidates."""

    start: int
    end: int
    arcs: list[LatticeArc]


Item: TypeAlias = str | CandidateItem | LatticeArc  # a candidate, a choice or an arc
Texts: TypeAlias = list[str | TextItem]
Candidates: TypeAlias = Annotated[list[str | CandidateItem], describe_field("The texts to rank.")]
Slots: TypeAlias = Annotated[
    list[list[str | CandidateItem]] | None,
    describe_field("The choices of each slot. A choice is a candidate: any words, or none."),
]
OptionalLattice: TypeAlias = Annotated[
    Lattice | None,
    describe_field("Instead of `slots`: a word lattice, with any integers as nodes."),
]
SlotTimes: TypeAlias = Annotated[
    list[Annotated[list[Seconds], Meta(min_length=2, max_length=2)]] | None,
    describe_field("The start and the end of each slot, in seconds."),
]
WholeWords: TypeAlias = Annotated[
    bool,
    describe_field(
        "Each choice or arc is whole words, so a model of characters or bytes "
        "scores a space between two of them."
    ),
]
ListId: TypeAlias = Annotated[Id | None, describe_field("A label that the result repeats.")]
Reference: TypeAlias = Annotated[
    str | None, describe_field("The correct text, for tuning. It changes no result.")
]
Document: TypeAlias = Annotated[
    Id | None,
    describe_field(
        "In a rank, the best outputs of this document's earlier lists in the batch are the history."
    ),
]
OnListError: TypeAlias = Annotated[
    Literal["fail", "skip"],
    describe_field(
        "Whether an invalid list fails the request, or is skipped: its result then has an `error`."
    ),
]


class Request(Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    """The options of every operation."""

    model: Annotated[
        ModelName | None,
        describe_field(
            "A model's name, by default the first; or names with weights, for a mixture."
        ),
    ] = None
    base: Annotated[Base, describe_field("The base of log probabilities.")] = "e"
    verbatim: Annotated[bool, describe_field("Look up words exactly as they are written.")] = False

    def check_limits(self, limits: Limits) -> None:
        """Raise a LimitError if a size that is known before tokenization exceeds `limits`."""


class ContextOptions(Request, kw_only=True):
    """The options of every operation that conditions on a context."""

    context: Annotated[
        str | None,
        describe_field("The preceding text. Its last sentence is conditioned on, and not scored."),
    ] = None
    bos: Annotated[
        bool, describe_field("Start a sentence before the context, or else before the text.")
    ] = True
    ignore_tokens: Annotated[
        IgnoredTokens | None,
        describe_field("Tokens that the model skips and the output keeps, such as `[NOISE]`."),
    ] = None


class ScoringOptions(ContextOptions, kw_only=True):
    """The options of every operation that scores text."""

    eos: Annotated[
        bool | None,
        describe_field(
            "Score the end of the sentence. The default is true, unless there is a context and "
            "no following text."
        ),
    ] = None
    details: Annotated[bool, describe_field("Add the score of each token.")] = False
    offset_unit: Annotated[
        OffsetUnit,
        describe_field("What `start` and `end` count. JavaScript and Java index by `utf-16`."),
    ] = "code-point"


class RankOptions(ScoringOptions, kw_only=True):
    """The options of ranking. Decoding, and each list of a batch, have them too."""

    terms: ClassVar[bool] = False  # whether results have `terms` even without `details`

    following: Annotated[
        str | None, describe_field("The rest of the sentence, scored after each candidate.")
    ] = None
    lm_weight: Annotated[
        Weight | None,
        describe_field(
            "The weight of the model relative to a candidate's score. The default is 0.5 for a "
            "list that has scores, and otherwise 1."
        ),
    ] = None
    word_bonus: Annotated[Weight, describe_field("Added for each word of a candidate.")] = 0.0
    oov_penalty: Annotated[Weight, describe_field("Subtracted for each unknown word.")] = 0.0
    boosts: Annotated[
        dict[str, Weight] | None,
        describe_field("Words or phrases, and the amount to add for each occurrence."),
    ] = None
    top_k: Annotated[
        PositiveInt | None, describe_field("The number of candidates to return; by default all.")
    ] = None


class HypothesisOptions(RankOptions, kw_only=True):
    """The options of every operation whose caller supplies the hypotheses and their scores."""

    score_weights: Annotated[
        dict[str, Weight] | None,
        describe_field("The weight of each name in `scores`; 1 for a name that is absent."),
    ] = None


class NbestOptions(HypothesisOptions, kw_only=True):
    """The options of ranking a list of candidates."""

    selection: Annotated[
        Selection,
        describe_field("Order by total (map), or by the expected number of word errors (mbr)."),
    ] = "map"
    posterior_scale: Annotated[
        float,
        Meta(gt=0, le=MAX_WEIGHT),
        describe_field("Multiplies the totals from which posteriors are computed."),
    ] = 1.0
    history: Annotated[
        str | list[str] | None,
        describe_field("The earlier text of the same document, whose words become more probable."),
    ] = None
    history_weight: Annotated[Weight, describe_field("The weight of the history in a total.")] = 0.5


class PathOptions(HypothesisOptions, kw_only=True):
    """The options of the search through slots or a lattice."""

    top_k: Annotated[PositiveInt | None, describe_field("The number of paths to return.")] = 1
    beam: Annotated[
        PositiveInt | None,
        describe_field(
            "The maximum number of states at a node; by default, what the step limit allows."
        ),
    ] = None


class DecodeOptions(PathOptions, kw_only=True):
    """The options of decoding."""

    distinct: Annotated[
        bool,
        describe_field("`top_k` counts distinct texts, each with the posterior of all its paths."),
    ] = False
    arc_posteriors: Annotated[
        bool, describe_field("Return the posterior of each arc or choice.")
    ] = True
    word_confidences: Annotated[
        bool, describe_field("Return the `words` of each path, with confidences and times.")
    ] = True


class TuneOptions(PathOptions, kw_only=True):
    """The options of tuning, which ranks and decodes with weights of its own."""

    terms: ClassVar[bool] = True
    distinct: ClassVar[bool] = False
    arc_posteriors: ClassVar[bool] = False
    word_confidences: ClassVar[bool] = False

    selection: Annotated[
        Selection | None,
        describe_field("How candidates are ordered; by default, whichever gives fewer errors."),
    ] = None
    folds: Annotated[
        int, Meta(ge=1, le=100), describe_field("The number of cross-validation folds; 1 for none.")
    ] = 5


class WeightDefaults(Struct, forbid_unknown_fields=True, gc=False):
    """The weights of a list's recognizer, for those that neither the list nor its request sets."""

    lm_weight: Weight | None = None
    score_weights: dict[str, Weight] | None = None


Defaults: TypeAlias = Annotated[
    WeightDefaults | None,
    describe_field("The weights to use where neither this list nor the request sets one."),
]


class ListOptions(Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    """The fields of one list of a batch, besides its items and its option overrides."""

    id: ListId = None
    reference: Reference = None
    document: Document = None
    defaults: Defaults = None

    if TYPE_CHECKING:  # the overrides that are read by name
        model: ModelName | None = None
        base: Base | None = None
        context: str | None = None
        lm_weight: float | None = None
        boosts: dict[str, float] | None = None
        top_k: int | None = None
        ignore_tokens: list[str] | None = None
        selection: Selection | None = None
        posterior_scale: float | None = None
        history: str | list[str] | None = None


def define_overrides(options_type: type[Request]) -> type[Struct]:
    """Return a subclass of ListOptions with each field of `options_type`, None by default."""
    overrides = [(field.name, field.type | None, None) for field in fields(options_type)]
    name = f"{options_type.__name__}Overrides"
    return defstruct(name, overrides, bases=(ListOptions,), module=__name__, kw_only=True)


if TYPE_CHECKING:
    RankOverrides = ListOptions
    DecodeOverrides = ListOptions
else:
    RankOverrides, DecodeOverrides = define_overrides(NbestOptions), define_overrides(DecodeOptions)


class RankList(RankOverrides):
    """Candidates to rank. An option that is set here overrides the shared one."""

    candidates: Candidates

    def iter_items(self) -> Iterable[Item]:
        """Return the candidates."""
        return self.candidates


class DecodeList(DecodeOverrides):
    """Slots or a lattice to decode. An option that is set here overrides the shared one."""

    slots: Slots = None
    lattice: OptionalLattice = None
    whole_words: WholeWords = False
    slot_times: SlotTimes = None

    def __post_init__(self) -> None:
        _check_slots_or_lattice(self)

    def iter_items(self) -> Iterable[Item]:
        """Return the arcs of the lattice, or the choices of all slots."""
        return self.lattice.arcs if self.lattice else itertools.chain(*self.slots or ())


class TextRequest(ScoringOptions, kw_only=True):
    """One text, or a list of texts."""

    text: Annotated[
        str | None, describe_field("The text to score. A line break ends a sentence.")
    ] = None
    texts: Annotated[
        Texts | None, describe_field("Instead of `text`: a list. `results` has the same order.")
    ] = None

    def __post_init__(self) -> None:
        check_text_or_texts(self.text, self.texts)

    def check_limits(self, limits: Limits) -> None:
        limits.check_limit("max_texts", len(self.texts or ()), "The number of texts", "texts")


class CountRequest(Request, kw_only=True):
    """One string to count, or a list of them."""

    text: Annotated[
        str | None,
        describe_field("Consecutive words. A leading `<s>` or a trailing `</s>` anchors them."),
    ] = None
    texts: Annotated[
        Texts | None, describe_field("Instead of `text`: a list. `results` has the same order.")
    ] = None

    def __post_init__(self) -> None:
        check_text_or_texts(self.text, self.texts)

    def check_limits(self, limits: Limits) -> None:
        limits.check_limit("max_texts", len(self.texts or ()), "The number of texts", "texts")


class RankRequest(NbestOptions, kw_only=True):
    """Candidates for one position in a sentence, and the weights to rank them by."""

    candidates: Candidates
    id: ListId = None
    reference: Reference = None
    document: Document = None
    defaults: Defaults = None

    def check_limits(self, limits: Limits) -> None:
        check_option_limits(self, limits, "max_top_k")
        limits.check_limit(
            "max_texts", len(self.candidates), "The number of candidates", "candidates"
        )


class RankBatchRequest(NbestOptions, kw_only=True):
    """Lists of candidates, and the options that they share."""

    lists: Annotated[
        list[RankList], describe_field("The lists to rank. `results` has the same order.")
    ]
    on_error: OnListError = "fail"

    def check_limits(self, limits: Limits) -> None:
        check_option_limits(self, limits, "max_top_k")
        check_rank_list_limits(self.lists, limits)


class DecodeRequest(DecodeOptions, kw_only=True):
    """Slots of choices or a word lattice, and the weights to rank their paths by."""

    slots: Slots = None
    lattice: OptionalLattice = None
    whole_words: WholeWords = False
    slot_times: SlotTimes = None
    id: ListId = None
    reference: Reference = None
    document: Document = None
    defaults: Defaults = None

    def __post_init__(self) -> None:
        _check_slots_or_lattice(self)

    def check_limits(self, limits: Limits) -> None:
        check_option_limits(self, limits, "max_decode_top_k")
        check_choice_limits(self, limits, "", "lattice" if self.lattice else "slots")


class DecodeBatchRequest(DecodeOptions, kw_only=True):
    """Lists of slots or lattices, and the options that they share."""

    lists: Annotated[
        list[DecodeList], describe_field("The lists to decode. `results` has the same order.")
    ]
    on_error: OnListError = "fail"

    def check_limits(self, limits: Limits) -> None:
        check_option_limits(self, limits, "max_decode_top_k")
        check_decode_list_limits(self.lists, limits)


class NextRequest(ContextOptions, kw_only=True):
    """A context to continue."""

    top_k: Annotated[PositiveInt, describe_field("The number of tokens to return.")] = 10
    prefix: Annotated[str, describe_field("Return only tokens that start with this string.")] = ""

    def check_limits(self, limits: Limits) -> None:
        limits.check_limit("max_top_k", self.top_k, "top_k", "top_k")


class GenerateRequest(ContextOptions, kw_only=True):
    """A context to continue, and how to sample: temperature first, then top_k, then top_p."""

    samples: Annotated[PositiveInt, describe_field("The number of continuations.")] = 1
    max_tokens: Annotated[
        PositiveInt, describe_field("The maximum number of tokens in a continuation.")
    ] = 50
    temperature: Annotated[
        float, Meta(ge=0, le=MAX_WEIGHT), describe_field("Divides log probabilities; 0 is greedy.")
    ] = 1.0
    top_k: Annotated[
        PositiveInt | None,
        describe_field("Sample from this number of most probable tokens; by default all."),
    ] = None
    top_p: Annotated[
        float,
        Meta(gt=0, le=1),
        describe_field("Sample from the most probable tokens that have this total probability."),
    ] = 1.0
    seed: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        describe_field("The same seed gives the same samples; by default a random one."),
    ] = None

    def __post_init__(self) -> None:
        if self.seed is not None and self.seed >= 2**64:  # a bound of Meta must fit an int64
            raise InputError("seed must be less than 2^64.", "seed")

    def check_limits(self, limits: Limits) -> None:
        limits.check_limit("max_top_k", self.top_k or 0, "top_k", "top_k")


def validate_list(value: Any, name: str = "") -> RankList | DecodeList:
    """Return `value` as a DecodeList if it has slots or a lattice, else as a RankList.

    If it is invalid, raise an InputError about the parameter `name`.
    """
    has_paths = isinstance(value, DecodeList) or (
        isinstance(value, Mapping) and ("slots" in value or "lattice" in value)
    )
    result: RankList | DecodeList = validate_value(
        value, DecodeList if has_paths else RankList, name
    )
    return result


def check_text_or_texts(text: str | None, texts: Texts | list[str] | None) -> None:
    if (text is None) == (texts is None):
        raise InputError("Exactly one of text and texts is required.", "text")


def _check_slots_or_lattice(item: DecodeList | DecodeRequest) -> None:
    if (item.slots is None) == (item.lattice is None):
        raise InputError("Exactly one of slots and lattice is required.", "slots")
    if item.slot_times is not None and (
        item.lattice or len(item.slot_times) != len(item.slots or ())
    ):
        message = "slot_times must have one [start, end] pair for each of slots."
        raise InputError(f"{message} In a lattice, set start_time and end_time.", "slot_times")
