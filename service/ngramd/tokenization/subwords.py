"""The tokenizers that an optional library defines: SentencePiece and Hugging Face."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ngramd.common.arrays import Int64Array, UInt8Array
from ngramd.common.locking import cached_property
from ngramd.tokenization.base import (
    AFTER_SPACE,
    ATTACHED,
    INSIDE_SENTENCE,
    SENTENCE_START,
    Tokenizer,
)
from ngramd.tokenization.detokenization import attaches_left, attaches_right
from ngramd.tokenization.subword_backends import (
    LINE_BREAKS,
    UNK_TOKEN,
    HuggingFaceBackend,
    SentencePieceBackend,
    Span,
    SubwordBackend,
    load_backend,
)
from ngramd.tokenization.unicode import BYTE_ORDER_MARK
from ngramd.vocabulary.scanner import pad_buffer, split_text
from ngramd.vocabulary.vocabulary import SPECIAL_TOKENS, Vocabulary

_BOUNDARY = re.compile(f"([{LINE_BREAKS}]|{'|'.join(SPECIAL_TOKENS)})")
_PUNCTUATION_ANCHORS = "(,.-"


class _Segment(NamedTuple):
    """A line break or special token, or the text between two of them without its edge spaces."""

    start: int
    text: str
    junction: int | None  # None for a line break or special token


class SubwordTokenizer(Tokenizer):
    """A tokenizer that splits text into subword pieces with an external library."""

    backend_type: ClassVar[type[SubwordBackend]]
    has_oov_fallback = False
    has_junction_tokens = True

    @cached_property
    def backend(self) -> SubwordBackend:
        """The library's tokenizer. It is loaded on first use, so a model opens without it."""
        return load_backend(self.backend_type, self.definition)

    @cached_property
    def _anchor(self) -> tuple[list[str], str]:
        """The tokens and the text of a word, after which other tokens decode as a continuation."""
        tokens = self.backend.encode_text(self.backend.sample_word)
        return tokens, self.backend.decode_tokens(tokens)

    def normalize_text(self, text: str, max_marks: int | None = None) -> str:
        return super().normalize_text(text).replace(BYTE_ORDER_MARK, "")

    def to_tokens(self, normalized: str, junctions: UInt8Array) -> str:
        parts: list[str] = []
        sentence_indices = []  # of the parts that are encoded in one call, which is faster
        for segment in _split_segments(normalized, junctions):
            if segment.junction == SENTENCE_START:
                sentence_indices.append(len(parts))
                parts.append(self._get_sentence_prefix(segment.text) + segment.text)
            elif segment.junction is None:
                parts.append(segment.text)
            else:
                parts += self._encode_segment(segment)[0] or [UNK_TOKEN]
        encoded_sentences = self.backend.encode_batch([parts[index] for index in sentence_indices])
        for index, tokens in zip(sentence_indices, encoded_sentences, strict=True):
            parts[index] = " ".join(tokens) or UNK_TOKEN
        return " ".join(parts)

    def locate_tokens(
        self, spans: Int64Array, utf8: bytes, normalized: str, junctions: UInt8Array
    ) -> Int64Array:
        token_spans, lines = split_text(pad_buffer(utf8))
        starts = np.sort(np.append(token_spans[:, 0], lines[:, 1]))
        segments = _split_segments(normalized + "\0", junctions)
        located = [span for segment in segments for span in self._locate_segment(segment)]
        return np.array(located, np.int64)[np.searchsorted(starts, spans[:, 0])]

    def find_junction(self, text: str) -> int:
        if text[-1].isspace():
            return AFTER_SPACE
        return ATTACHED if attaches_right(text) else INSIDE_SENTENCE

    def join_tokens(self, tokens: Iterable[str], continues: bool = False) -> str:
        """Return `tokens` as text. If `continues` is true, a first word starts with a space."""
        backend = self.backend
        if not continues:
            text = backend.decode_tokens(list(tokens))
            return text.removeprefix(" ") if self.config.leading_space else text
        anchor_tokens, anchor_text = self._anchor
        return backend.decode_tokens([*anchor_tokens, *tokens]).removeprefix(anchor_text)

    def concatenate_texts(self, texts: Sequence[str]) -> str:
        first, *others = list(filter(None, texts)) or [""]
        return first + "".join(text if attaches_left(text) else " " + text for text in others)

    def convert_prefix(self, prefix: str, vocabulary: Vocabulary, max_marks: int | None) -> str:
        if vocabulary.match_prefix(prefix).any():  # such as "Ġth"
            return prefix
        prefix = self.normalize_text(prefix)
        return self.backend.word_start + prefix[1:] if prefix.startswith(" ") else prefix

    def _get_sentence_prefix(self, text: str) -> str:
        """Return the space, or the empty string, that is encoded before the sentence `text`."""
        return " " if self.config.leading_space and not attaches_left(text) else ""

    def _encode_segment(self, segment: _Segment) -> tuple[list[str], str]:
        """Return the tokens of `segment`, and the text that was prepended to obtain them."""
        backend, text = self.backend, segment.text
        if segment.junction == SENTENCE_START:
            prefix = self._get_sentence_prefix(text)
            return backend.encode_text(prefix + text), prefix
        if segment.junction == AFTER_SPACE and not backend.implies_space:
            return backend.encode_text(" " + text), " "
        if segment.junction == ATTACHED and backend.implies_space:
            # The library would start a word here, so encode the text after an anchor instead.
            word_anchors = [] if text[0].isalnum() else [backend.sample_word]
            for anchor in (*word_anchors, *_PUNCTUATION_ANCHORS):
                anchor_tokens, tokens = (
                    backend.encode_text(anchor),
                    backend.encode_text(anchor + text),
                )
                if tokens[: len(anchor_tokens)] == anchor_tokens:
                    return tokens[len(anchor_tokens) :], anchor
        return backend.encode_text(text), ""

    def _locate_segment(self, segment: _Segment) -> Iterator[Span]:
        """Yield the span of each token of `segment`, without spaces; a line break's is empty."""
        start, text, junction = segment
        tokens, prefix = ([], "") if junction is None else self._encode_segment(segment)
        if not tokens:
            yield start, start if text in LINE_BREAKS else start + len(text)
            return
        start, text = start - len(prefix), prefix + text
        for first, last in list(self.backend.locate_pieces(text))[-len(tokens) :]:
            piece = text[max(first, len(prefix)) : last]  # an unknown piece may include the prefix
            first = max(last - len(piece.lstrip()), len(prefix))
            yield start + first, start + first + len(piece.strip())


class SentencePieceTokenizer(SubwordTokenizer):
    """A subword tokenizer defined by a SentencePiece `.model` file."""

    backend_type = SentencePieceBackend


class HuggingFaceTokenizer(SubwordTokenizer):
    """A subword tokenizer defined by a Hugging Face `tokenizer.json` file."""

    backend_type = HuggingFaceBackend


def _split_segments(texts: str, junctions: UInt8Array) -> Iterator[_Segment]:
    """Yield the segments of the NUL-separated `texts`, which start at `junctions`.

    INSIDE_SENTENCE is resolved to AFTER_SPACE or ATTACHED.
    """
    text_junctions = itertools.cycle(junctions.tolist() or [SENTENCE_START])
    offset, junction = 0, next(text_junctions)
    for part, is_boundary in zip(_BOUNDARY.split(texts), itertools.cycle([False, True])):
        if is_boundary:
            yield _Segment(offset, part, None)
            junction = AFTER_SPACE if part == UNK_TOKEN else SENTENCE_START
            junction = next(text_junctions) if part == "\0" else junction
        elif text := part.strip():
            if junction != SENTENCE_START and part[0].isspace():
                junction = AFTER_SPACE
            elif junction == INSIDE_SENTENCE:
                junction = ATTACHED if attaches_left(text) else AFTER_SPACE
            yield _Segment(offset + len(part) - len(part.lstrip()), text, junction)
        offset += len(part)
