"""The options of reading lists of hypotheses from files, such as a speech recognizer's."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from ngramd.errors import InputError
from ngramd.schema.records import OnErrorOption
from ngramd.schema.requests import PositiveInt, describe_field

ListFormat: TypeAlias = Literal[
    "jsonl", "kaldi-nbest", "espnet", "nemo", "slf", "kaldi-lattice", "kaldi-sausage"
]

CANDIDATE_FORMATS = ("kaldi-nbest", "espnet", "nemo")
PATH_FORMATS = ("slf", "kaldi-lattice", "kaldi-sausage")
_FORMATS_BY_OPTION = {
    "words": ("kaldi-nbest", "kaldi-lattice", "kaldi-sausage"),
    "costs": ("kaldi-nbest",),
    "beam_size": ("nemo",),
    "frame_seconds": ("kaldi-lattice", "kaldi-sausage"),
    "times": ("kaldi-sausage",),
}


class ListFileOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The format of the input files, and the paths of the files that complete them."""

    format: Annotated[ListFormat, describe_field("The input format.")] = "jsonl"
    references: Annotated[
        str | None,
        describe_field(
            "A file of `id text` lines with the correct texts; for nemo, also a manifest."
        ),
    ] = None
    documents: Annotated[
        str | None, describe_field("A file of `id document` lines, such as Kaldi's utt2spk.")
    ] = None
    words: Annotated[
        str | None,
        describe_field("Kaldi's words.txt, if the input has integers in place of words."),
    ] = None
    costs: Annotated[
        dict[str, str] | None,
        describe_field(
            "For kaldi-nbest: a score's name and its cost file, instead of the usual files."
        ),
    ] = None
    beam_size: Annotated[
        PositiveInt | None,
        describe_field(
            "For nemo: the lines per utterance; by default, inferred from the references."
        ),
    ] = None
    frame_seconds: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        describe_field(
            "For Kaldi: the duration of a frame; by default 0.01. Most chain models have 0.03."
        ),
    ] = None
    times: Annotated[
        str | None,
        describe_field("For kaldi-sausage: the file of slot times that lattice-mbr-decode writes."),
    ] = None
    on_error: OnErrorOption = "fail"

    def __post_init__(self) -> None:
        for name, formats in _FORMATS_BY_OPTION.items():
            if getattr(self, name) is not None and self.format not in formats:
                expected = " or ".join(f'format="{list_format}"' for list_format in formats)
                raise InputError(f"{name} requires {expected}.", name)
