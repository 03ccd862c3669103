"""Converting raw text to slots: its words, other tokens, punctuation and sentence boundaries."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import regex

from ngramd.common.caching import memoize
from ngramd.common.cancellation import check_cancellation
from ngramd.spelling.chunks import (
    CHUNK_PATTERN,
    MAX_CHUNK_LENGTH,
    Piece,
    ends_sentence,
    split_chunk,
)
from ngramd.spelling.cloze import BOUNDARY_ID, MASK_ID, SKIPPED_ID, find_cloze_id
from ngramd.spelling.error_model import LOOKALIKE_APOSTROPHES, LOOKALIKE_LETTERS, ErrorModel
from ngramd.spelling.letter_case import LOWERCASE, classify_case, to_key
from ngramd.spelling.word_index import WordIndex
from ngramd.spelling.word_trie import normalize_word
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.encoder import Encoder
from ngramd.vocabulary.vocabulary import BOS, EOS, FIRST_WORD, UNK

WINDOW_SLOTS = 1_000  # a longer text is corrected in parts, which end with a sentence if possible
CACHE_BYTES = 8 << 20
SLOT_BYTES = 250  # an estimate for the cache, without the slot's text
MAX_FIXED_TOKENS = 8  # of a long chunk that is not corrected, only the last ones matter
MAX_RUN_LENGTH = 100  # of words that lack their spaces
NO_TOKEN = -1

# The kinds of slot. No context crosses a LINE_BREAK, since it may or may not end a sentence.
WORD, OTHER_TOKEN, PUNCTUATION, SENTENCE_BOUNDARY, LINE_BREAK = range(5)

SLOT = np.dtype([(name, np.int32) for name in ("kind", "case", "token_id", "cloze_id")])
_SLOT_STRUCT = struct.Struct("=4i")

# A digit that OCR read for a letter is between letters: at the edge of a word it is a number.
_LOOKALIKE_WORD = regex.compile(
    rf"""(?=(?:\P{{L}}*+\p{{L}}){{3}})\p{{L}}++(?:[{"".join(LOOKALIKE_LETTERS)}]{{1,2}}\p{{Ll}}++)++
    |\p{{L}}++[{LOOKALIKE_APOSTROPHES}]\p{{Ll}}{{1,2}}""",
    regex.VERBOSE,
)


class Slot(NamedTuple):
    record: bytes  # of SLOT, so that joining them gives the array of a whole text
    key: str = ""  # the normalized word; empty if the slot is not a word
    offset: int = 0  # within its chunk
    length: int = 0


class Window(NamedTuple):
    """Consecutive slots of a text, which are corrected together."""

    slots: list[Slot]
    chunk_starts: list[int]  # by slot
    context_count: int  # the number of initial slots that are context, and are not corrected

    def get_span(self, first_slot: int, last_slot: int) -> tuple[int, int]:
        """Return the start of `first_slot` and the end of `last_slot` in the text."""
        first, last = self.slots[first_slot], self.slots[last_slot]
        start = self.chunk_starts[first_slot] + first.offset
        return start, self.chunk_starts[last_slot] + last.offset + last.length


def _pack_slot(kind: int, cloze_id: int, token_id: int = NO_TOKEN, case: int = LOWERCASE) -> bytes:
    return _SLOT_STRUCT.pack(kind, case, token_id, cloze_id)


SENTENCE_START = Slot(_pack_slot(SENTENCE_BOUNDARY, BOUNDARY_ID, BOS))
SENTENCE_END = (Slot(_pack_slot(SENTENCE_BOUNDARY, BOUNDARY_ID, EOS)), SENTENCE_START)
UNKNOWN_START = Slot(_pack_slot(OTHER_TOKEN, MASK_ID))  # of a text that continues a sentence
_LINE_BREAK_SLOT = Slot(_pack_slot(LINE_BREAK, MASK_ID))


def _estimate_bytes(arguments: tuple[str], slots: tuple[Slot, ...]) -> int:
    return 8 * len(arguments[0]) + SLOT_BYTES * (len(slots) + 1)


class SlotReader:
    """A reader of the slots of texts, for one index and one error model."""

    def __init__(self, index: WordIndex, tokenizer: Tokenizer, error_model: ErrorModel) -> None:
        self._alphabet, self._is_turkic = index.alphabet, index.language.is_turkic
        self._symbols, self._word_pairs = error_model.typed_symbols, error_model.word_pairs
        self._cloze_model = index.cloze_model
        self._encoder = Encoder(index.vocabulary, tokenizer)
        self._get_chunk_slots = memoize(CACHE_BYTES, _estimate_bytes)(self._build_chunk_slots)
        self._get_fixed_slots = memoize(CACHE_BYTES, _estimate_bytes)(self._build_fixed_slots)

    def read_windows(self, text: str, context: list[Slot]) -> Iterator[Window]:
        """Yield the slots of `text` in windows. The first starts with the slots `context`."""
        window = Window(list(context), [0] * len(context), len(context))
        slots, chunk_starts, _ = window
        for match in CHUNK_PATTERN.finditer(text):
            gap, chunk = match.groups()
            if gap != " ":
                slots += (boundary := self.read_gap(gap, slots[-1]))
                chunk_starts += [0] * len(boundary)
            if len(slots) >= (WINDOW_SLOTS if slots[-1] is SENTENCE_START else 2 * WINDOW_SLOTS):
                yield window
                slots, chunk_starts, _ = window = Window([slots[-1]], [0], 1)
            if len(chunk) > MAX_CHUNK_LENGTH:
                chunk = "#" + chunk[-MAX_CHUNK_LENGTH:]  # not a word, and too long to cache
            chunk_slots = self._get_chunk_slots(chunk)
            slots += chunk_slots
            chunk_starts += [match.start(2)] * len(chunk_slots)
        yield window

    @staticmethod
    def read_gap(gap: str, previous: Slot) -> tuple[Slot, ...]:
        """Return the slots of the whitespace `gap`, which follows the slot `previous`."""
        line_break_count = max(gap.count("\n"), gap.count("\r"))
        if previous is SENTENCE_START or not line_break_count:
            return ()
        return (_LINE_BREAK_SLOT,) if line_break_count == 1 else (_LINE_BREAK_SLOT, SENTENCE_START)

    def _build_chunk_slots(self, chunk: str) -> tuple[Slot, ...]:
        if chunk.isalpha():
            return self._build_word_slots(Piece(0, chunk, True))
        check_cancellation()
        pieces = split_chunk(chunk)
        if len(pieces) == 1 and not pieces[0].is_correctable:
            pieces = split_chunk(chunk, has_symbols=True)
            if not all(self._is_scanned_word(x.text) for x in pieces if x.is_correctable):
                pieces = [Piece(0, chunk, False)]
        slots: list[Slot] = []
        for piece in pieces:
            if piece.is_correctable:
                slots += self._build_word_slots(piece)
            else:
                slots += self._get_fixed_slots(piece.text)
        return (*slots, *SENTENCE_END) if ends_sentence(chunk) else tuple(slots)

    def _is_scanned_word(self, word: str) -> bool:
        """Return whether OCR or the error model's writer may have made `word` of letters alone."""
        key = to_key(word, self._is_turkic)
        if key != key.strip("'"):  # a quotation mark is no part of a word
            return False
        symbols = [character for character in key if character not in self._alphabet]
        if self._symbols.issuperset(symbols):
            return 2 * len(symbols) <= len(key) or key in self._word_pairs
        return bool(_LOOKALIKE_WORD.fullmatch(word))

    def _build_word_slots(self, piece: Piece) -> tuple[Slot, ...]:
        key = to_key(piece.text, self._is_turkic)
        is_known_script = self._alphabet.issuperset(key) or self._is_scanned_word(piece.text)
        if len(key) > MAX_RUN_LENGTH or not (is_known_script or key in self._word_pairs):
            return self._get_fixed_slots(piece.text)
        record = _pack_slot(WORD, self._find_cloze_id(key), case=classify_case(piece.text))
        return (Slot(record, key, piece.offset, len(piece.text)),)

    def _build_fixed_slots(self, text: str) -> tuple[Slot, ...]:
        """Return the slots by which `text`, which is not corrected, takes part in the context."""
        kind = OTHER_TOKEN if any(map(str.isalnum, text)) else PUNCTUATION
        ids = self._encoder.encode_texts([text], False).ids.tolist()
        ids = [i for i in ids if i >= FIRST_WORD or (i == UNK and kind == OTHER_TOKEN)]
        ids = ids[-MAX_FIXED_TOKENS:] or [UNK if kind == OTHER_TOKEN else NO_TOKEN]
        cloze_ids = [self._find_cloze_id(normalize_word(text)), *[SKIPPED_ID] * (len(ids) - 1)]
        return tuple(Slot(_pack_slot(kind, *pair)) for pair in zip(cloze_ids, ids, strict=True))

    def _find_cloze_id(self, key: str) -> int:
        return find_cloze_id(self._cloze_model.token_ids, key) if self._cloze_model else MASK_ID
