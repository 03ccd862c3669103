"""Adapters that give the SentencePiece and Hugging Face libraries one interface."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from importlib import metadata
from typing import Any, ClassVar, cast

import msgspec

from ngramd.common.caching import memoize
from ngramd.common.locking import cached_property
from ngramd.errors import InputError
from ngramd.vocabulary.vocabulary import SPECIAL_TOKENS, UNK

Span = tuple[int, int]

LINE_BREAKS = "\0\n\r"
UNK_TOKEN = SPECIAL_TOKENS[UNK]
WHISPER_START_TOKEN = "<|startoftranscript|>"
# A token contains no whitespace, in a vocabulary or in an ARPA file.
_ESCAPES = {ord(space): f"<0x{ord(space):02X}>" for space in LINE_BREAKS + " \t"}
_MIN_BATCH_SIZE = 32  # texts for which the library's batch call amortizes its setup
_SEARCH_WINDOW = 200  # characters that an unknown piece may cover
MAX_BACKEND_CACHE_BYTES = 512 << 20
_BACKEND_BYTES_PER_FILE_BYTE = 40  # measured: 5 to 37 for BERT, T5, Whisper and GPT-2


class SubwordBackend(ABC):
    """A library's tokenizer, whose pieces are tokens once their whitespace is escaped."""

    package_name: ClassVar[str]

    def __init__(self, definition: bytes) -> None:
        """Load the tokenizer from `definition`, the contents of its file."""
        pieces, self._unknown_id = self._load_library(definition)
        self.tokens = {i: piece.translate(_ESCAPES) or UNK_TOKEN for i, piece in pieces.items()}
        if self._unknown_id is not None:
            self.tokens[self._unknown_id] = UNK_TOKEN
        self.pieces = pieces
        words = (
            self.decode_tokens([token]) for token in self.tokens.values() if token != UNK_TOKEN
        )
        self.sample_word = next((word for word in words if word.isalpha()), "a")
        # Whether a text's first word is encoded as if a space preceded it.
        repeated_tokens = self.encode_text(f"{self.sample_word} {self.sample_word}")
        self.implies_space = repeated_tokens == 2 * self.encode_text(self.sample_word)

    @abstractmethod
    def _load_library(self, definition: bytes) -> tuple[dict[int, str], int | None]:
        """Load the tokenizer in `definition`, and return its pieces by id and its unknown id."""

    @abstractmethod
    def encode_text(self, text: str) -> list[str]:
        """Return the tokens of `text`."""

    def encode_batch(self, texts: list[str]) -> list[list[str]]:
        """Return the tokens of each of `texts`."""
        return list(map(self.encode_text, texts))

    @abstractmethod
    def decode_tokens(self, tokens: list[str]) -> str:
        """Return the text of `tokens`."""

    @abstractmethod
    def locate_pieces(self, text: str) -> Iterable[Span]:
        """Return the character span in `text` of each token that `encode_text` returns for it."""

    @cached_property
    def word_start(self) -> str:
        """The prefix of a token that follows a space, such as ▁ or Ġ."""
        word = self.sample_word
        joined = "".join(self.encode_text(word if self.implies_space else " " + word))
        return joined.partition(word)[0] if word in joined else ""

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: i for i, token in self.tokens.items()}


class SentencePieceBackend(SubwordBackend):
    """The adapter for the SentencePiece library.

    It keeps a piece outside the library's vocabulary as written, as `spm_encode` does.
    """

    package_name = "sentencepiece"

    def _load_library(self, definition: bytes) -> tuple[dict[int, str], int | None]:
        from sentencepiece import SentencePieceProcessor

        self._library: Any = SentencePieceProcessor(model_proto=definition)
        pieces = self._library.id_to_piece(list(range(self._library.get_piece_size())))
        return dict(enumerate(pieces)), self._library.unk_id()

    def encode_text(self, text: str) -> list[str]:
        return _escape_pieces(self._library.encode(text, out_type=str))

    def encode_batch(self, texts: list[str]) -> list[list[str]]:
        if len(texts) < _MIN_BATCH_SIZE:
            return super().encode_batch(texts)
        return list(map(_escape_pieces, self._library.encode(texts, out_type=str, num_threads=1)))

    def decode_tokens(self, tokens: list[str]) -> str:
        ids = self._ids
        pieces = [self.pieces[ids[token]] if token in ids else token for token in tokens]
        return str(self._library.decode_pieces(pieces)) if pieces else ""

    def locate_pieces(self, text: str) -> Iterable[Span]:
        return list(self._library.encode_as_offset_mapping(text)["offsets"])


def _escape_pieces(pieces: list[str]) -> list[str]:
    """Return `pieces` with each space, tab and line break replaced by its `<0xNN>` escape."""
    joined = "".join(pieces)
    if " " not in joined and joined.isprintable():
        return pieces
    return [piece.translate(_ESCAPES) for piece in pieces]


class HuggingFaceBackend(SubwordBackend):
    """The adapter for the Hugging Face tokenizers library.

    It disables the file's padding, truncation and dropout, so that a text has one encoding.
    """

    package_name = "tokenizers"

    def _load_library(self, definition: bytes) -> tuple[dict[int, str], int | None]:
        import tokenizers

        settings = msgspec.json.decode(definition.decode("utf-8-sig"))
        settings |= {"padding": None, "truncation": None}
        model = dict(settings["model"])
        settings["model"] = model
        if model.get("dropout"):
            model["dropout"] = None
        self._library: Any = tokenizers.Tokenizer.from_str(msgspec.json.encode(settings).decode())
        if hasattr(self._library, "compile"):  # since 1.0, only a compiled tokenizer encodes
            self._library = self._library.compile()
        ids = self._library.get_vocab()
        pieces = {i: piece for piece, i in sorted(ids.items())}
        return pieces, ids.get(model.get("unk_token"), model.get("unk_id"))

    def encode_text(self, text: str) -> list[str]:
        return list(map(self.tokens.__getitem__, self._encode_ids(text)))

    def decode_tokens(self, tokens: list[str]) -> str:
        ids = [self._ids[token] for token in tokens if token in self._ids]
        return str(self._library.decode(ids, skip_special_tokens=False))

    def locate_pieces(self, text: str) -> Iterable[Span]:
        """Yield each piece's span in `text`, found by search: version 1 reports no offsets."""
        folded_characters = list(map(_fold_character, text))
        folded_text = "".join(folded_characters)
        starts = [i for i, folded in enumerate(folded_characters) for _ in folded] + [len(text)]
        decode_piece, offset, end = self._create_stream_decoder(), 0, 0
        unknown_count = partial_count = 0  # of the pieces that have no span yet
        for piece_id in self._encode_ids(text):
            if piece_id == self._unknown_id:
                unknown_count += 1
                continue
            partial_count += 1
            if (decoded := decode_piece(piece_id)) is None:  # an incomplete character
                continue
            piece = "".join(map(_fold_character, decoded))
            window_end = offset + _SEARCH_WINDOW + len(piece)
            index = folded_text.find(piece, offset + bool(unknown_count), window_end)
            if index < 0:  # the file has no decoder that removes an affix such as ##
                piece = piece.lstrip("#▁").removesuffix("</w>")
                index = folded_text.find(piece, offset, window_end)
            if index < 0 or not piece:
                yield from [(end, end)] * (unknown_count + partial_count)
            else:
                yield from [(end, starts[index])] * unknown_count
                offset = index + len(piece)
                end = starts[offset - 1] + 1
                while end < starts[offset] and not text[end].isspace():  # removed by folding
                    end += 1
                yield from [(starts[index], end)] * partial_count
            unknown_count = partial_count = 0
        yield from [(end, len(text))] * (unknown_count + partial_count)

    def _encode_ids(self, text: str) -> list[int]:
        ids: list[int] = self._library.encode(text, add_special_tokens=False).ids
        return ids

    def _create_stream_decoder(self) -> Callable[[int], str | None]:
        """Return a function from each next id to its text, which is None within a character."""
        if hasattr(self._library, "decode_stream"):  # since 1.0
            return cast(Callable[[int], str | None], self._library.decode_stream().step)
        from tokenizers import decoders

        stream_type: Any = decoders.DecodeStream
        return partial(stream_type(skip_special_tokens=False).step, self._library)


@lru_cache(1 << 16)
def _fold_character(character: str) -> str:
    """Return `character` in NFKD, case-folded, without Unicode categories M, Z and C."""
    decomposed = unicodedata.normalize("NFKD", character).casefold()
    return "".join(c for c in decomposed if unicodedata.category(c)[0] not in "MZC")


def _estimate_backend_bytes(arguments: tuple[type, bytes], _: SubwordBackend) -> int:
    return _BACKEND_BYTES_PER_FILE_BYTE * len(arguments[1])


@memoize(MAX_BACKEND_CACHE_BYTES, _estimate_backend_bytes)
def load_backend(backend_type: type[SubwordBackend], definition: bytes) -> SubwordBackend:
    """Return `backend_type(definition)`. Raise an InputError if that fails."""
    try:
        return backend_type(definition)
    except ImportError as error:
        raise InputError(
            f"This tokenizer requires the package {backend_type.package_name}. "
            'Run: pip install "ngramd[subwords]".',
            "tokenizer",
        ) from error
    except AttributeError as error:
        package_name = backend_type.package_name
        raise InputError(
            f"{package_name} {metadata.version(package_name)} is not supported ({error!s:.80}). "
            'Run: pip install "ngramd[subwords]".',
            "tokenizer",
        ) from error
    except Exception as error:  # each library has its own exception types
        raise InputError(
            "The tokenizer file is neither a SentencePiece model nor a Hugging Face tokenizer "
            f"({str(error).strip():.80}). Pass the .model file, or tokenizer.json.",
            "tokenizer",
        ) from error
