"""Converting the chunks of raw text to slots of scored readings."""

import enum
import operator
from collections.abc import Set
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ngramd.common.cancellation import check_cancellation
from ngramd.spelling.candidates import CandidateGenerator, Reading
from ngramd.spelling.chunks import MAX_CHUNK_LENGTH, copy_style, ends_sentence, split_chunk
from ngramd.spelling.error_model import ErrorModel
from ngramd.spelling.lattice import ARC, UNFINISHED_COST, pack_arcs
from ngramd.spelling.word_features import CONTEXT_FEATURE_NAMES, WordFeatures
from ngramd.spelling.word_index import WordIndex
from ngramd.spelling.word_trie import normalize_word
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.encoder import Encoder
from ngramd.vocabulary.vocabulary import BOS, EOS, FIRST_WORD, UNK

CHUNK_CACHE_SIZE = 20_000
MAX_FIXED_TOKENS = 8  # of a long chunk that is not corrected, only the last ones matter
# The weights are fitted on text with about one wrong word in 75. Text that is sent for correction
# has more, so each replacement gets this bonus.
REPLACEMENT_BONUS = 0.64
NAME_PENALTY = 3.5  # for replacing a word whose capitals suggest a name
MAX_ACRONYM_LENGTH = 5
MAX_NAME_REPLACEMENT_RARITY = 8.5  # what may be a name is replaced only by a frequent word
SCORE_MARGIN = 11.0  # no context compensates for a score further below the typed word's


class Capitals(enum.Enum):
    """The meaning of a word's capital letters, given its position."""

    NAME = enum.auto()
    NAME_OR_SENTENCE_START = enum.auto()
    NOTHING = enum.auto()  # the whole text is in upper case


class Slot(NamedTuple):
    arcs: bytes
    offset: int = 0  # within its chunk
    word: str = ""  # as typed; empty if the slot is not corrected
    starts_sentence: bool = False  # whether the next slot does

    def drop_replacements(self) -> "Slot":
        """Return this slot with only its typed reading."""
        return Slot(self.arcs[: ARC.itemsize], starts_sentence=self.starts_sentence)


class ChunkSlots(NamedTuple):
    slots: tuple[Slot, ...]
    merge_prefix: str  # the last slot's normalized word, if it ends the chunk and may be merged
    merge_suffix: str  # likewise the first slot's
    ends_sentence: bool
    has_letters: bool

    def drop_word_replacements(self, words: Set[str] | None) -> "ChunkSlots":
        """Return these slots without replacements for the normalized `words`, or for any word."""
        slots = tuple(
            slot.drop_replacements() if _is_listed(slot.word, words) else slot
            for slot in self.slots
        )
        return (
            self
            if slots == self.slots
            else self._replace(slots=slots, merge_prefix="", merge_suffix="")
        )


def _is_listed(word: str, words: Set[str] | None) -> bool:
    return words is None or not words.isdisjoint(
        [key := normalize_word(word), key.removesuffix("'s")]
    )


def make_fixed_slot(*ids: int) -> Slot:
    """Return the slot whose only reading is the one or two tokens `ids`."""
    return Slot(pack_arcs([(ids, False, 0.0)]))


SENTENCE_START = make_fixed_slot(BOS)._replace(starts_sentence=True)
SENTENCE_END = make_fixed_slot(EOS, BOS)._replace(starts_sentence=True)


class SlotBuilder:
    """A builder and cache of the slots of chunks, for one model and one error model."""

    def __init__(self, index: WordIndex, tokenizer: Tokenizer, error_model: ErrorModel) -> None:
        self._vocabulary, self._alphabet = index.vocabulary, index.alphabet
        self._unigram_log_probs = index.unigram_log_probs
        self._encoder = Encoder(index.vocabulary, tokenizer)
        self._has_mixed_case = index.has_mixed_case
        self.generator = CandidateGenerator(index, error_model)
        self._word_weights = [error_model.weights[name] for name in WordFeatures._fields]
        self.context_weights = np.array(
            [error_model.weights[name] for name in CONTEXT_FEATURE_NAMES]
        )
        self.lm_weight = error_model.weights["language_model"]
        self.possible_sentence_end = Slot(
            pack_arcs([((EOS, BOS), False, 0.0), ((), False, -self.lm_weight * UNFINISHED_COST)]),
            starts_sentence=True,
        )
        self._get_cached_slots = lru_cache(CHUNK_CACHE_SIZE)(self._build_chunk_slots)
        self._get_word_arcs = lru_cache(CHUNK_CACHE_SIZE)(self._build_word_arcs)
        self.get_merge_arc = lru_cache(CHUNK_CACHE_SIZE)(self._build_merge_arc)
        self._get_token_ids = lru_cache(CHUNK_CACHE_SIZE)(self._encode_piece)

    def get_chunk_slots(self, chunk: str, capitals: Capitals) -> ChunkSlots:
        """Return the slots of `chunk`. `capitals` applies to its first word."""
        if len(chunk) > MAX_CHUNK_LENGTH:
            chunk = "#" + chunk[-MAX_CHUNK_LENGTH:]  # not a word, and too long to cache
        return self._get_cached_slots(chunk, capitals)

    def _build_merge_arc(self, first: str, second: str) -> bytes:
        return pack_arcs([self._to_arc(self.generator.build_merged_reading(first, second), 0.0)])

    def _to_arc(self, reading: Reading, penalty: float) -> tuple[tuple[int, ...], bool, float]:
        score = sum(map(operator.mul, reading.features, self._word_weights))
        is_replacement = bool(reading.features.replacement)
        return reading.ids, is_replacement, score + is_replacement * (REPLACEMENT_BONUS - penalty)

    def _build_chunk_slots(self, chunk: str, capitals: Capitals) -> ChunkSlots:
        check_cancellation()
        slots: list[Slot] = []
        for piece in split_chunk(chunk):
            if piece.is_correctable and (arcs := self._get_word_arcs(piece.text, capitals)):
                slots.append(Slot(arcs, piece.offset, piece.text))
            else:
                slots += map(make_fixed_slot, self._get_token_ids(piece.text))
            if capitals is not Capitals.NOTHING and piece.text[0].isalpha():
                capitals = Capitals.NAME
        first, last = (slots[0], slots[-1]) if slots else (SENTENCE_END, SENTENCE_END)
        is_last_mergeable = last.offset + len(last.word) == len(chunk)
        is_first_mergeable = first.offset == 0 and (
            capitals is Capitals.NOTHING or first.word == first.word.lower()
        )
        is_end = ends_sentence(chunk)
        return ChunkSlots(
            (*slots, SENTENCE_END) if is_end else tuple(slots),
            normalize_word(last.word) if is_last_mergeable else "",
            normalize_word(first.word) if is_first_mergeable else "",
            is_end,
            any(map(str.isalpha, chunk)),
        )

    def _encode_piece(self, text: str) -> list[int]:
        """Return the ids by which `text`, which is not corrected, takes part in the context."""
        ids = self._encoder.encode_texts([text], False).ids.tolist()
        is_word = any(map(str.isalnum, text))
        return [i for i in ids if i >= FIRST_WORD or (i == UNK and is_word)][-MAX_FIXED_TOKENS:]

    def _build_word_arcs(self, word: str, capitals: Capitals) -> bytes:
        """Return the packed readings of `word`, or b"" if it must stay as it is."""
        normalized = normalize_word(word)
        if not self._alphabet.issuperset(normalized.replace("'", "")):
            return b""
        typed = self.generator.build_typed_reading(normalized)
        is_capitalized = word[0].isupper() and capitals is not Capitals.NOTHING
        if word.isupper():  # a longer word in capitals is emphasized rather than an acronym
            is_name = is_capitalized and len(word) <= MAX_ACRONYM_LENGTH
        else:
            is_name = is_capitalized and capitals is Capitals.NAME
        if is_name and (typed.features.unknown or len(word) == 1):
            return b""
        is_infrequent = typed.features.unknown or typed.features.infrequent
        readings = self.generator.list_replacements(typed)
        if is_infrequent:  # a frequent word, such as "into", is not two words run together
            readings += self.generator.list_splits(typed)
        penalty = 0.0
        if is_name or (is_capitalized and is_infrequent):
            readings, penalty = list(filter(self._can_replace_name, readings)), NAME_PENALTY
        readings.insert(0, typed)
        if self._has_mixed_case:
            readings = [self._match_case(reading, word) for reading in readings]
        arcs = [self._to_arc(reading, penalty) for reading in readings]
        estimates = [
            score + self.lm_weight * sum(map(self._unigram_log_probs.item, ids))
            for ids, _, score in arcs
        ]
        min_estimate = estimates[0] - SCORE_MARGIN
        return pack_arcs([arc for arc, x in zip(arcs, estimates, strict=True) if x >= min_estimate])

    def _can_replace_name(self, reading: Reading) -> bool:
        rarity = -min(map(self._unigram_log_probs.item, reading.ids))
        return bool(reading.features.listed_pair) or rarity <= MAX_NAME_REPLACEMENT_RARITY

    def _match_case(self, reading: Reading, word: str) -> Reading:
        """Return `reading` with the tokens capitalized like `word`, where the model has those."""
        tokens = copy_style(reading.text, word).split()
        ids = self._vocabulary.find_tokens(tokens).tolist()
        pairs = zip(ids, reading.ids, strict=True)
        return reading._replace(ids=tuple(new if new >= FIRST_WORD else old for new, old in pairs))


_BUILDERS: WeakKeyDictionary[WordIndex, tuple[ErrorModel, SlotBuilder]] = WeakKeyDictionary()


def get_slot_builder(
    index: WordIndex, tokenizer: Tokenizer, error_model: ErrorModel
) -> SlotBuilder:
    """Return the builder for `index`, whose caches last until `error_model` changes."""
    entry = _BUILDERS.get(index)
    if entry is None or entry[0] is not error_model:
        entry = _BUILDERS[index] = error_model, SlotBuilder(index, tokenizer, error_model)
    return entry[1]
