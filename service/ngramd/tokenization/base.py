"""The interface that every tokenizer implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from ngramd.common.arrays import Array, Int64Array, UInt8Array
from ngramd.tokenization.config import TokenizerConfig
from ngramd.tokenization.state import SPLIT_WHITESPACE
from ngramd.tokenization.unicode import fold_case
from ngramd.vocabulary.vocabulary import Vocabulary

# A junction classifies the boundary before a text. False and True are the first two, and only
# subword tokenizers distinguish the last three.
JUNCTIONS = SENTENCE_START, INSIDE_SENTENCE, AFTER_SPACE, ATTACHED = range(4)
Junctions: TypeAlias = int | Array  # one for all texts, or one for each


class Tokenizer(ABC):
    """A converter between text and tokens. Two tokenizers are equal if their `config` is."""

    split_mode: ClassVar[int] = SPLIT_WHITESPACE  # how the kernel splits the result of `to_tokens`
    byte_tokens: ClassVar[tuple[str, ...]] = ()  # the token of each single byte, if it has one
    expects_tokens: ClassVar[bool] = False  # the corpus was tokenized by another program
    has_word_units: ClassVar[bool] = False  # whitespace at the edges of a text has no effect
    counts_spaces: ClassVar[bool] = False  # a space is a token
    has_oov_fallback: ClassVar[bool] = True  # false where a token has no variants
    skips_punctuation: ClassVar[bool] = False  # in the corpus too
    has_junction_tokens: ClassVar[bool] = False  # a text's first token depends on its junction

    def __init__(self, config: TokenizerConfig) -> None:
        self.config = config
        self.name, self.case, self.prose = config.name, config.case, config.prose
        self.definition = config.definition
        self.needs_preprocessing = True  # false if the kernel can read a text as it is

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.config == other.config

    def __hash__(self) -> int:
        return hash(self.config)

    def __reduce__(self) -> tuple[type, tuple[TokenizerConfig]]:
        return type(self), (self.config,)

    def normalize_text(self, text: str, max_marks: int | None = None) -> str:
        """Return `text` normalized for splitting. See `compose_marks` for `max_marks`."""
        return fold_case(text, self.case)

    def normalize_corpus(self, text: str) -> str:
        """Return the training text `text` normalized for splitting."""
        return self.normalize_text(text)

    def to_tokens(self, normalized: str, junctions: UInt8Array) -> str:
        """Return the kernel's input for the NUL-separated `normalized` texts and `junctions`."""
        return normalized

    def locate_tokens(
        self, spans: Int64Array, utf8: bytes, normalized: str, junctions: UInt8Array
    ) -> Int64Array:
        """Return the character spans in `normalized` of the byte `spans` in `utf8`.

        `utf8` is the encoded result of `to_tokens`. A byte maps to its whole character.
        """
        continuation_bytes = np.flatnonzero(np.frombuffer(utf8, np.uint8) & 0xC0 == 0x80)
        shifts: Int64Array = np.searchsorted(continuation_bytes, spans + np.array([1, 0]))
        return spans - shifts

    def find_junction(self, text: str) -> int:
        """Return the junction after `text`, which is not empty and ends inside a sentence."""
        return INSIDE_SENTENCE

    @abstractmethod
    def join_tokens(self, tokens: Iterable[str], continues: bool = False) -> str:
        """Return `tokens` as text. If `continues` is true, the text follows a context."""

    def concatenate_texts(self, texts: Sequence[str]) -> str:
        """Return one text whose tokens are those of `texts`, in order."""
        return ("" if self.counts_spaces else " ").join(filter(None, texts))

    def convert_prefix(self, prefix: str, vocabulary: Vocabulary, max_marks: int | None) -> str:
        """Return the text `prefix` as a prefix of tokens of `vocabulary`."""
        return self.normalize_text(prefix, max_marks)

    def can_find_words(self, punctuation: bool) -> bool:
        """Return whether the tokens are words, plus punctuation if `punctuation` is true."""
        return self.has_word_units
