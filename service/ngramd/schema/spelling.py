"""The requests and results of spelling correction and phrase completion."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from ngramd.common.offsets import OffsetUnit
from ngramd.errors import InputError
from ngramd.schema.limits import Limits
from ngramd.schema.requests import ContextOptions, PositiveInt, check_text_or_texts, describe_field
from ngramd.schema.results import Result, TopLevelResult

MIN_CHARACTERS_PER_TEXT = 20  # the work of starting a text, in characters
UNUSED_FIELDS = ("base", "verbatim", "ignore_tokens")

Markup: TypeAlias = Literal["text", "markdown", "html"]

_DEFAULT_OPTIONS = ContextOptions()


class SpellingOptions(ContextOptions, kw_only=True):
    """The options of correction and completion."""

    def __post_init__(self) -> None:
        for name in UNUSED_FIELDS:
            if getattr(self, name) != getattr(_DEFAULT_OPTIONS, name):
                raise InputError(f"{name} has no effect on this operation. Remove it.", name)


class CorrectRequest(SpellingOptions, kw_only=True):
    """One text to correct, or a list of texts."""

    text: Annotated[str | None, describe_field("Raw text, with its capitals and punctuation.")] = (
        None
    )
    texts: Annotated[
        list[str] | None, describe_field("Instead of `text`: a list. `results` has the same order.")
    ] = None
    min_posterior: Annotated[
        float,
        Meta(gt=0, le=1),
        describe_field(
            "Apply only the corrections that have at least this posterior probability. With 1, "
            "the text is only checked."
        ),
    ] = 0.5
    keep_words: Annotated[
        list[str] | None, describe_field("Words that are right as they are, in any letter case.")
    ] = None
    markup: Annotated[
        Markup, describe_field("The format of the text. Only its prose is corrected.")
    ] = "text"
    offset_unit: Annotated[
        OffsetUnit,
        describe_field("What `start` and `end` count. JavaScript and Java index by `utf-16`."),
    ] = "code-point"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_text_or_texts(self.text, self.texts)

    def check_limits(self, limits: Limits) -> None:
        name = "text" if self.texts is None else "texts"
        texts = [self.text or ""] if self.texts is None else self.texts
        size = sum(max(len(text), MIN_CHARACTERS_PER_TEXT) for text in texts)
        subject = f"The length of {name} (at least {MIN_CHARACTERS_PER_TEXT} per text)"
        limits.check_limit("max_correction_characters", size, subject, name, "Split the request.")
        word_count = len(self.keep_words or ())
        limits.check_limit("max_texts", word_count, "The number of keep_words", "keep_words")


class CompleteRequest(SpellingOptions, kw_only=True):
    """A context, and what the user has typed after it."""

    prefix: Annotated[
        str, describe_field("The typed start of the completion. Its last word may have one typo.")
    ] = ""
    max_words: Annotated[
        PositiveInt, describe_field("The maximum number of words, from the last word of prefix on.")
    ] = 3
    top_k: Annotated[PositiveInt, describe_field("The number of completions to return.")] = 5

    def check_limits(self, limits: Limits) -> None:
        word_count = self.top_k * self.max_words
        limits.check_limit("max_generated_tokens", word_count, "top_k times max_words", "top_k")


class Alternative(Result):
    """Another reading of the same characters. It may be the original."""

    text: str
    posterior: float


class Correction(Result):
    """One edit. `start` and `end` are offsets in the input, in its `offset_unit`."""

    start: int
    end: int
    original: str
    replacement: str
    posterior: float
    alternatives: list[Alternative]


class Suggestion(Result):
    """A doubtful or unknown word that was left as typed. Its offsets are those of the input."""

    start: int
    end: int
    original: str
    alternatives: list[Alternative]


class CorrectedText(TopLevelResult):
    """A text with its corrections applied. All its other characters are unchanged."""

    text: str
    corrections: list[Correction]
    suggestions: list[Suggestion]


class CorrectedTexts(TopLevelResult):
    """One result for each text, in the order sent."""

    results: list[CorrectedText]


class Completion(Result):
    """`text` replaces the prefix. `probability` is conditional on the context and the prefix."""

    text: str
    probability: float


class Completions(TopLevelResult):
    """Distinct completions, the most probable first."""

    completions: list[Completion]


class TextPair(Struct):
    """A record from which an error model is fitted."""

    noisy: str
    correct: str
