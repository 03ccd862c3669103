"""The requests and results of CTC decoding."""

import itertools
from typing import Annotated, Any, ClassVar, Self, TypeAlias, cast

from msgspec import Meta, Struct

from ngramd.errors import InputError, LimitError
from ngramd.schema.limits import Limits
from ngramd.schema.request_limits import check_option_limits
from ngramd.schema.requests import MAX_WEIGHT, PositiveInt, RankOptions, Weight, describe_field
from ngramd.schema.results import (
    Id,
    Result,
    SkippedCount,
    Status,
    Terms,
    Token,
    TopLevelResult,
    Word,
)

MAX_BEAM = 100_000
MAX_LABELS = 100_000
DEFAULT_MAX_DELAY = 150  # frames; 3 s of wav2vec2's
MAX_LABEL_CHARACTERS = 256  # the longest piece of GPT-2 has 128
MAX_TOTAL_LABEL_CHARACTERS = 64 * MAX_LABELS

Labels: TypeAlias = Annotated[
    list[str] | dict[str, int | dict[str, int]],
    describe_field(
        "The label of each column, or a mapping from label to column as in a vocab.json, which "
        "may be nested by language. `|`, a space or `<space>` separates words, the marks of "
        "subword pieces are detected, and a special label such as `<unk>` is never output."
    ),
]
MaxDelay: TypeAlias = Annotated[
    int,
    Meta(ge=0, le=1_000_000),
    describe_field("The number of frames after which a word is stable even if it is in doubt."),
]


class CtcOptions(RankOptions, kw_only=True):
    """The options of CTC decoding. Those of ranking apply, with the acoustic score as `score`."""

    labels: Labels
    blank_index: Annotated[
        int | None,
        describe_field(
            "The column of the blank. A negative index counts from the end. Default: detected "
            "from the labels and the frames."
        ),
    ] = None
    language: Annotated[
        str | None,
        describe_field("The vocabulary to use if the labels are nested by language, as MMS's are."),
    ] = None
    beam: Annotated[
        int, Meta(ge=1, le=MAX_BEAM), describe_field("The maximum number of hypotheses in a frame.")
    ] = 100
    beam_threshold: Annotated[
        float,
        Meta(gt=0, le=MAX_WEIGHT),
        describe_field(
            "Once the beam has overflowed, drop hypotheses this far below the best total."
        ),
    ] = 12.0
    label_threshold: Annotated[
        Annotated[float, Meta(gt=0, le=MAX_WEIGHT)] | None,
        describe_field(
            "Once the beam has overflowed, skip labels this far below the best of their frame. "
            "Default: `beam_threshold`."
        ),
    ] = None
    lm_weight: Annotated[
        float,
        Meta(ge=0, le=MAX_WEIGHT),
        describe_field("The weight of the model relative to the acoustic score."),
    ] = 0.5
    word_bonus: Annotated[Weight, describe_field("Added for each word.")] = 1.5
    top_k: Annotated[PositiveInt | None, describe_field("The number of transcripts to return.")] = 1

    def __post_init__(self) -> None:
        if not self.labels:
            raise InputError("labels is empty. Pass one label for each column.", "labels")
        if isinstance(self.labels, dict):
            self.labels = _sort_labels(_select_language(self.labels, self.language))
        lengths = list(map(len, self.labels))
        is_too_long = (
            max(lengths) > MAX_LABEL_CHARACTERS or sum(lengths) > MAX_TOTAL_LABEL_CHARACTERS
        )
        if len(lengths) > MAX_LABELS or is_too_long:
            raise LimitError(
                f"labels exceeds the limit of {MAX_LABELS:,} labels, of {MAX_LABEL_CHARACTERS} "
                f"characters each and {MAX_TOTAL_LABEL_CHARACTERS:,} in total.",
                "labels",
            )

    def get_label_names(self) -> list[str]:
        """Return `labels`, which validation has converted to a list."""
        return cast(list[str], self.labels)


def _select_language(labels: dict[str, Any], language: str | None) -> dict[str, int]:
    """Return the mapping in `labels` for `language`, or `labels` itself if it is not nested."""
    nested_count = sum(isinstance(value, dict) for value in labels.values())
    if not nested_count:
        return labels
    if nested_count < len(labels) or not all(labels.values()):
        message = "labels must map each label to a column, or each language to such a mapping."
        raise InputError(message, "labels")
    if language is None and len(labels) == 1:
        [language] = labels
    if language not in labels:
        examples = ", ".join(f"{name!r:.20}" for name in itertools.islice(labels, 5))
        actual = "" if language is None else f", got {language!r:.20}"
        raise InputError(
            f"labels has a vocabulary for each of {len(labels)} languages. Set language to one of "
            f"them (such as {examples}){actual}.",
            "language",
        )
    return cast(dict[str, int], labels[language])


def _sort_labels(columns: dict[str, int]) -> list[str]:
    """Return the labels that `columns` maps to the columns 0, 1 and so on, in that order."""
    names = sorted(columns, key=columns.__getitem__)
    if list(map(columns.get, names)) != list(range(len(names))):
        raise InputError(
            f"labels must map its {len(names)} labels to the columns 0 to {len(names) - 1}, each "
            "once.",
            "labels",
        )
    return names


class CtcTuneOptions(CtcOptions, kw_only=True):
    """The options of tuning, which decodes with weights of its own."""

    terms: ClassVar[bool] = True


class DecodeCtcRequest(CtcOptions, kw_only=True):
    """The output of a CTC acoustic model for one utterance, and the weights to decode it with."""

    log_probs: Annotated[
        list[list[float]],
        describe_field("For each frame, the natural log probability or the logit of each label."),
    ]
    partial: Annotated[
        bool,
        describe_field(
            "More frames will follow: add `stable_text` and `stable_frames` to the result. Send "
            "the last frames with `eos` true instead."
        ),
    ] = False
    max_delay: MaxDelay = DEFAULT_MAX_DELAY

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.partial and (self.eos or self.following is not None):
            raise InputError(
                "partial means that more frames follow, so it excludes eos=true and following. "
                "Send those with the last frames, without partial.",
                "partial",
            )

    def attach_array(self, log_probs: Any) -> Self:
        """Set the field `log_probs` to the array-like `log_probs`, unvalidated, and return self."""
        self.log_probs = log_probs
        return self

    def check_limits(self, limits: Limits) -> None:
        check_option_limits(self, limits, "max_decode_top_k")
        limits.check_limit("max_ctc_beam", self.beam, "beam", "beam")


class ManifestRecord(Struct, gc=False):
    """A line of a manifest. `file` is a .npy file, relative to the manifest."""

    file: str
    id: Id | None = None
    reference: str | None = None


class Transcript(Result):
    """`score` is the acoustic log probability of `text`, summed over the retained alignments."""

    text: str
    total: float | None
    posterior: float
    score: float
    log_probability: float | None
    tokens: int
    oov: int
    status: Status
    words: list[Word]
    context_oov: int | None = None
    terms: Terms | None = None
    per_token: list[Token] | None = None
    skipped: SkippedCount = 0


class PartialTranscript(Result):
    """The text of a stream so far. `text` is `stable_text` followed by the tentative words.

    `stable_text` only grows, and covers the first `stable_frames`. `new_words` are those that the
    last chunk added to it.
    """

    stable_text: str
    text: str
    stable_frames: int
    new_words: list[Word]


class CtcDecoding(TopLevelResult):
    """Transcripts, best first. `greedy` is the text of each frame's most probable label.

    `exact` is false if a hypothesis was pruned, and `beam` is then the beam that was used.

    With `partial`, the best transcript starts with `stable_text`, which covers the first
    `stable_frames`. Append that text to `context` after a space, and resend only the other frames.
    """

    ranking: list[Transcript]
    greedy: str
    exact: bool
    beam: int | None = None
    id: Id | None = None
    stable_text: str | None = None
    stable_frames: int | None = None
