"""The words of a model and their ids."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self
from unicodedata import is_normalized

import numpy as np

from ngramd.common.arrays import Array, BoolArray, Int32Array, Int64Array, UInt8Array
from ngramd.common.locking import cached_property
from ngramd.errors import DataError
from ngramd.vocabulary.character_model import build_character_model
from ngramd.vocabulary.hash_table import (
    NOT_FOUND,
    WordHashTable,
    build_hash_table,
    find_words,
    match_prefix,
)
from ngramd.vocabulary.scanner import PADDING, pad_buffer, split_text

UNK, BOS, EOS, FIRST_WORD = range(4)
SPECIAL_TOKENS = ("<unk>", "<s>", "</s>")
MAX_WORDS = 1 << 28
MIN_TURKISH_I_RATIO = 0.1  # of the letters that only Turkic alphabets have, to "i" and "I"
_WORDS_PER_READ = 1 << 16


class Vocabulary:
    """A mapping between words and ids. Ids 0, 1 and 2 are always `<unk>`, `<s>` and `</s>`."""

    def __init__(self, hash_table: WordHashTable) -> None:
        for array in hash_table:  # as in a mapped file, so that each kernel is compiled once
            array.flags.writeable = False
        self.hash_table = hash_table
        if len(self) > MAX_WORDS:
            raise DataError(f"The vocabulary exceeds {MAX_WORDS:,} words. Remove rare words.")

    @classmethod
    def from_text(cls, utf8: bytes) -> tuple[Self, Int32Array]:
        """Return the words of `utf8` in the order of first occurrence, and `utf8` as their ids."""
        text = pad_buffer(" ".join(SPECIAL_TOKENS).encode() + b" " + utf8)
        hash_table, ids = build_hash_table(text, split_text(text)[0])
        return cls(hash_table), ids[FIRST_WORD:]

    @classmethod
    def from_word_bytes(cls, word_bytes: UInt8Array) -> Self:
        """Return the vocabulary of `word_bytes`, a padded text with one word per line."""
        text = pad_buffer(word_bytes[:-PADDING].tobytes())
        hash_table = build_hash_table(text, split_text(text)[0])[0]
        # NumPy requests huge pages, which spare a lookup its TLB miss. Numba does not.
        return cls(hash_table._replace(slots=hash_table.slots.copy()))

    def select_words(self, ids: Array) -> Self:
        """Return a vocabulary whose word i is word `ids[i]`. The special ids must come first."""
        offsets = self.hash_table.offsets
        spans = np.stack([offsets[ids], offsets[ids + 1] - 1], axis=1)
        return type(self)(build_hash_table(self.hash_table.spellings.copy(), spans)[0])

    def __len__(self) -> int:
        return len(self.hash_table.offsets) - 1

    def __iter__(self) -> Iterator[str]:
        return self.iter_words(lambda: None)

    def iter_words(self, check_file: Callable[[], None]) -> Iterator[str]:
        """Yield the words in the order of their ids. `check_file` precedes each read of them."""
        for first in range(0, len(self), _WORDS_PER_READ):
            check_file()
            yield from self.get_words(range(first, min(first + _WORDS_PER_READ, len(self))))

    def __contains__(self, word: str) -> bool:
        """Return whether `word` is in the vocabulary. As in KenLM, `<unk>` is not."""
        utf8 = word.encode(errors="surrogatepass")
        return bool(utf8) and self.find_spans(pad_buffer(utf8), np.array([[0, len(utf8)]]))[0] > UNK

    def find_spans(self, text: UInt8Array, spans: Int64Array) -> Int32Array:
        """Return the id of each of `spans` in the padded `text`, or NOT_FOUND."""
        return find_words(self.hash_table, text, spans)

    def find_tokens(self, tokens: Sequence[str]) -> Int32Array:
        """Return the id of each of `tokens`, or NOT_FOUND. A token contains no ASCII whitespace."""
        if not tokens:
            return np.empty(0, np.int32)
        text = pad_buffer(" ".join(tokens).encode())
        return self.find_spans(text, split_text(text)[0])

    def add_unknown_words(self, utf8: bytes, spans: Int64Array, ids: Int32Array) -> Self:
        """Return this vocabulary plus the words at `spans` in `utf8` where `ids` is UNK.

        Those `ids` are replaced in place.
        """
        offsets, indices = self.hash_table.offsets + len(utf8), np.flatnonzero(ids == UNK)
        all_spans = np.empty((len(self) + len(indices), 2), np.int64)
        all_spans[: len(self), 0], all_spans[: len(self), 1] = offsets[:-1], offsets[1:] - 1
        spans.take(indices, axis=0, out=all_spans[len(self) :], mode="clip")
        hash_table, new_ids = build_hash_table(pad_buffer(utf8 + self.serialize_words()), all_spans)
        ids[indices] = new_ids[len(self) :]
        return type(self)(hash_table)

    def count_shared_tokens(self, other: "Vocabulary") -> int:
        """Return the number of tokens, special ones included, that `other` also has."""
        text = self.hash_table.spellings.copy()
        return int((other.find_spans(text, split_text(text)[0]) != NOT_FOUND).sum())

    def get_words(self, ids: Iterable[int]) -> list[str]:
        """Return the word of each of `ids`."""
        word_bytes, offsets = self.hash_table.spellings.data, self.hash_table.offsets.data
        return [str(word_bytes[offsets[i] : offsets[i + 1] - 1], "utf-8") for i in ids]

    def serialize_words(self) -> bytes:
        """Return the words in the order of their ids, one per line."""
        return self.hash_table.spellings[:-PADDING].tobytes()

    def sort_ids_by_bytes(self) -> Int64Array:
        """Return the ids in the byte order of their words."""
        words = self.serialize_words().split(b"\n")
        return np.array(sorted(range(len(self)), key=words.__getitem__))

    def match_prefix(self, prefix: str) -> BoolArray:
        """Return, for each id, whether its word starts with `prefix`."""
        return match_prefix(self.hash_table, prefix.encode())

    @cached_property
    def is_decomposed(self) -> bool:
        """Whether the words are in NFD, judging by the first megabyte."""
        sample = self.hash_table.spellings[: 1 << 20].tobytes().decode(errors="ignore")
        return is_normalized("NFD", sample) and not is_normalized("NFC", sample)

    @cached_property
    def has_dotless_i(self) -> bool:
        """Whether the lowercase of "I" has no dot, as in Turkish, judging by the first megabyte."""
        sample = self.hash_table.spellings[: 1 << 20].tobytes()
        turkish_count = sample.count("ı".encode()) + sample.count("İ".encode())
        return turkish_count > MIN_TURKISH_I_RATIO * (sample.count(b"i") + sample.count(b"I"))

    @cached_property
    def character_model(self) -> Int64Array:
        """The table from which `advance_spelling` scores an unknown word."""
        offsets = self.hash_table.offsets
        return build_character_model(self.hash_table.spellings, offsets[FIRST_WORD:])
