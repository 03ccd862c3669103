"""The `model` object in the header of an n-gram file."""

from typing import Literal, TypeAlias

from msgspec import Struct, field

from ngramd.models.base import QuantizationErrors

# The score of a word whose n-gram is not stored:
#   backoff: the context's weight, or 1 if the context is unseen, times the lower order's score.
#   stupid:  0.4 times the lower order's score.
#   flat:    a value stored with the context, or 1 / V if the context is unseen.
#   mle:     as flat, but undefined if the context is unseen.
Rule: TypeAlias = Literal["backoff", "stupid", "flat", "mle"]
STUPID_WEIGHT = 0.4
NEVER_LOG10 = -99.0  # the conventional log10 probability of `<s>` in ARPA files


class Smoothing(Struct):
    name: str = field(name="name")
    rule: Rule = field(name="rule", default="backoff")
    parameters: dict[str, float | list[float]] = field(name="parameters", default_factory=dict)


class Header(Struct):
    smoothing: Smoothing = field(name="smoothing")
    bits: int = field(name="bits")
    ngrams: list[int] = field(name="ngrams")  # the count per order, excluding blanks
    entries: list[int] = field(name="entries")  # the count per order, including blanks
    growth: list[int] = field(name="growth")  # per order: see `plan_table`
    quantization_error: QuantizationErrors = field(name="quantization_error")
