"""The options of every operation that reads text files, and the records that they select."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from ngramd.schema.results import Id

RecordFormat: TypeAlias = Literal["text", "jsonl", "json", "csv", "tsv", "parquet"]
FormatOption: TypeAlias = Annotated[
    RecordFormat | None,
    Meta(description="The input format. Default: that of the file extension, else text."),
]
TextFieldOption: TypeAlias = Annotated[
    str, Meta(description="The column with the text, or a dotted path into a JSON object.")
]
OnErrorOption: TypeAlias = Annotated[
    Literal["fail", "skip"],
    Meta(description="Whether an invalid record stops the run, or is counted and skipped."),
]


class RecordOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How input files are parsed into records. Other option structs may inherit these fields."""

    format: FormatOption = None
    text_field: TextFieldOption = "text"
    on_error: OnErrorOption = "fail"


class TextRecord(Struct, gc=False):
    """The text of a record. Its other fields are ignored."""

    text: str


class ScoringRecord(TextRecord, gc=False):
    """The text of a record, with the optional fields that the scoring commands use."""

    context: str | None = None
    id: Id | None = None
