"""Creating a tokenizer from a user's options or from a model's stored configuration."""

import os
import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ngramd.errors import InputError
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.characters import ByteTokenizer, CharacterTokenizer
from ngramd.tokenization.config import BUILT_IN, CASES, BuiltIn, TokenizerConfig
from ngramd.tokenization.subword_backends import WHISPER_START_TOKEN, load_backend
from ngramd.tokenization.subwords import HuggingFaceTokenizer, SentencePieceTokenizer
from ngramd.tokenization.whitespace import WhitespaceTokenizer
from ngramd.tokenization.words import PunctuationTokenizer, WordTokenizer

TOKENIZER_CLASSES: dict[str, type[Tokenizer]] = {
    "whitespace": WhitespaceTokenizer,
    "words": WordTokenizer,
    "words+punctuation": PunctuationTokenizer,
    "characters": CharacterTokenizer,
    "bytes": ByteTokenizer,
    "sentencepiece": SentencePieceTokenizer,
    "huggingface": HuggingFaceTokenizer,
}
# A SentencePiece model starts with a line feed and a length byte, which may equal "{".
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*{\s*"')


def load_tokenizer(config: TokenizerConfig) -> Tokenizer:
    """Return the tokenizer that `config` describes."""
    return TOKENIZER_CLASSES[config.name](config)


def create_tokenizer(
    name_or_file: str | os.PathLike[str] = "whitespace", case: str = "keep", prose: bool = False
) -> Tokenizer:
    """Return the built-in tokenizer named `name_or_file`, or the subword tokenizer in that file."""
    if case not in CASES:
        raise InputError(f"case must be keep, lower or upper, got {case!r:.40}.", "case")
    if not isinstance(prose, bool):
        raise InputError(f"prose must be true or false, got {prose!r:.40}.", "prose")
    fields: dict[str, object] = {"name": name_or_file, "case": case, "prose": prose}
    if name_or_file in BUILT_IN:
        return load_tokenizer(msgspec.convert(fields, TokenizerConfig))
    if not (isinstance(name_or_file, str | os.PathLike) and os.path.isfile(name_or_file)):  # noqa: PTH113
        raise InputError(
            f"tokenizer must be {', '.join(BUILT_IN)}, or the path of a SentencePiece or Hugging "
            f"Face file, got {name_or_file}.",
            "tokenizer",
        )
    definition = Path(name_or_file).read_bytes()
    subclass = HuggingFaceTokenizer if _JSON_START.match(definition) else SentencePieceTokenizer
    name = next(name for name, candidate in TOKENIZER_CLASSES.items() if candidate is subclass)
    config = msgspec.convert(fields | {"name": name, "definition": definition}, TokenizerConfig)
    backend = load_backend(subclass.backend_type, definition)  # rejects an invalid file early
    # Whisper emits a space before a transcript's first word, but its tokenizer file adds none.
    leading_space = WHISPER_START_TOKEN in backend.pieces.values() and not backend.implies_space
    return subclass(replace(config, leading_space=leading_space))


def override_tokenizer(
    tokenizer: Tokenizer,
    name_or_file: str | os.PathLike[str] | None,
    case: str | None,
    prose: bool | None,
) -> Tokenizer:
    """Return `tokenizer` rebuilt with each of `name_or_file`, `case`, `prose` that is not None.

    It keeps `leading_space`, which describes the n-grams that are already stored.
    """
    overridden = create_tokenizer(
        "whitespace" if name_or_file is None else name_or_file,
        tokenizer.case if case is None else case,
        tokenizer.prose if prose is None else prose,
    )
    if name_or_file is None:
        config = replace(tokenizer.config, case=overridden.case, prose=overridden.prose)
    else:
        leading_space = tokenizer.config.leading_space and bool(overridden.definition)
        config = replace(overridden.config, leading_space=leading_space)
    return load_tokenizer(config)


def get_word_tokenizer(tokenizer: Tokenizer, punctuation: bool = False) -> Tokenizer:
    """Return `tokenizer` if it `can_find_words(punctuation)`, or else a word tokenizer.

    That has the same `case` and `prose`, and emits punctuation if `punctuation` is true.
    """
    if tokenizer.can_find_words(punctuation):
        return tokenizer
    name: BuiltIn = "words+punctuation" if punctuation else "words"
    return load_tokenizer(TokenizerConfig(name, tokenizer.case, tokenizer.prose))
