"""The tokenizer settings in a model file, by which queries are tokenized like its corpus."""

from typing import Literal, get_args

import msgspec

from ngramd.schema.training import Case

BuiltIn = Literal["whitespace", "words", "words+punctuation", "characters", "bytes"]
BUILT_IN, CASES = get_args(BuiltIn), get_args(Case)


class TokenizerConfig(msgspec.Struct, frozen=True, omit_defaults=True):
    """The `tokenizer` object of a model's header. `definition` is a subword tokenizer's file.

    With `leading_space`, the first word of a sentence is encoded as if a space preceded it.
    """

    name: BuiltIn | Literal["sentencepiece", "huggingface"] = msgspec.field(
        default="whitespace", name="name"
    )
    case: Case = msgspec.field(default="keep", name="case")
    prose: bool = msgspec.field(default=False, name="prose")
    definition: bytes = msgspec.field(default=b"", name="definition")
    leading_space: bool = False
