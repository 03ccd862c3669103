"""The options and the result of `filter_corpus`."""

from typing import Annotated

from msgspec import Meta, Struct

from ngramd.errors import InputError
from ngramd.schema.records import RecordOptions
from ngramd.schema.requests import describe_field

Threshold = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]


class FilterOptions(RecordOptions, frozen=True, kw_only=True):
    """A record is kept if it meets every criterion that is set."""

    min_perplexity: Annotated[
        Threshold | None, describe_field("Keep records with at least this perplexity.")
    ] = None
    max_perplexity: Annotated[
        Threshold | None, describe_field("Keep records with at most this perplexity.")
    ] = None
    max_oov_rate: Annotated[
        Fraction | None,
        describe_field("Keep records with at most this fraction of unknown tokens."),
    ] = None
    keep_fraction: Annotated[
        Fraction | None,
        describe_field("Keep this fraction of records: those of lowest perplexity."),
    ] = None
    add_field: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        describe_field("Store the perplexity in this field, or dotted path, of each record."),
    ] = None
    verbatim: Annotated[bool, describe_field("Look up words exactly as they are written.")] = False
    threads: Annotated[
        Annotated[int, Meta(ge=1, le=65_536)] | None,
        describe_field("The number of threads. Default: one for each core."),
    ] = None
    scheduler: Annotated[
        str | None,
        describe_field(
            "The address of a Dask scheduler whose workers share the model and the files."
        ),
    ] = None
    progress: Annotated[bool, describe_field("Show progress on standard error.")] = False

    def __post_init__(self) -> None:
        if self.max_perplexity is not None and (self.min_perplexity or 0) > self.max_perplexity:
            raise InputError("min_perplexity must not exceed max_perplexity.", "min_perplexity")
        if self.add_field is not None:
            if not self.add_field.isprintable():
                raise InputError("add_field must consist of printable characters.", "add_field")
            keys, text_keys = (
                name.strip().casefold().split(".") for name in (self.add_field, self.text_field)
            )
            if not all(keys):
                raise InputError("add_field must be a name or a dotted path of names.", "add_field")
            if keys[: len(text_keys)] == text_keys[: len(keys)]:
                message = "add_field would overwrite the text of each record. Choose another name."
                raise InputError(message, "add_field")


class HistogramBin(Struct):
    """The records with `min <= perplexity < max`. `max` is None in the unbounded last bin."""

    min: float
    max: float | None
    records: int
    kept: int


class FilterSummary(Struct):
    """`records` is `kept` plus `rejected`. The rejected records include the `invalid` ones."""

    records: int
    kept: int
    rejected: int
    invalid: int
    undefined: int  # valid records without a perplexity, and the empty rows of tables
    max_kept_perplexity: float | None
    shards: int
    skipped_shards: int  # finished by an earlier run, and included in the other counts
    histogram: list[HistogramBin]
