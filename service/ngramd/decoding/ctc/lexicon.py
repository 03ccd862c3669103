"""How a sequence of CTC labels maps to the tokens of a language model.

The search scores one unit at a time. For a model of words, a unit is a word that labels spell along
a prefix trie of the vocabulary. For a model of characters, bytes or subwords, it is one label.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import regex

from ngramd.common.arrays import Int32Array, Int64Array
from ngramd.decoding.ctc.byte_labels import BYTE_VALUES, ESCAPED_BYTE, encode_bytes
from ngramd.decoding.ctc.labels import Label
from ngramd.jit import kernel
from ngramd.ranking.boosts import to_match_bytes
from ngramd.tokenization.unicode import IDEOGRAPH_PATTERN
from ngramd.vocabulary.prefix_trie import (
    NO_NODE,
    ROOT,
    PrefixTrie,
    build_prefix_trie,
    find_child,
    to_code_points,
)
from ngramd.vocabulary.vocabulary import FIRST_WORD, Vocabulary

# The flags of a label. IS_UNIT puts a unit boundary on both sides, but no space.
IS_SILENT, HAS_TEXT, STARTS_WORD, ENDS_WORD, IS_UNIT, COUNTS_AS_WORD = (1 << i for i in range(6))
# The forms of a label: its output, its path in the trie, its lower-case UTF-8 bytes for the
# spelling cost, and its symbols for the boost automaton.
TEXT, TRIE_KEY, BYTES, MATCH, FORM_COUNT = range(5)
MIN_LOG_PROB = -1e4  # replaces zero and undefined probabilities, so that some hypothesis survives
IDEOGRAPH = regex.compile(IDEOGRAPH_PATTERN)


class LexiconArrays(NamedTuple):
    """The arrays through which the search kernels map CTC labels to tokens.

    Label i has column i. In a script without spaces, these are followed by variants that share
    their columns and start a word. Last is a virtual separator, which precedes the first frame.
    """

    flags: Int64Array  # by label
    columns: Int64Array  # by label
    form_bounds: Int64Array  # [FORM_COUNT * labels + 1], into `symbols`
    symbols: Int32Array
    trie: PrefixTrie  # of units, with look-ahead log probabilities; the first are special tokens
    unit_offsets: Int64Array  # [units + 1], into `Lexicon.token_ids`
    unknown_log_prob: float  # of `<unk>`, as a unigram


class LabelEntry(NamedTuple):
    """A label as the search uses it. `key` is its path in the trie."""

    column: int
    flags: int
    text: str
    key: str

    def add_spaces(self) -> str:
        """Return `text` with a space at each word boundary."""
        prefix = " " if self.flags & STARTS_WORD else ""
        return prefix + self.text + (" " if self.flags & ENDS_WORD else "")


class KeyFormat(NamedTuple):
    """How a word is written as a path in the trie."""

    fold: Callable[[str], str]
    has_bytes: bool  # a symbol is a UTF-8 byte, because some labels are parts of characters

    def to_key(self, text: str) -> str:
        return _to_byte_symbols(self.fold(text)) if self.has_bytes else self.fold(text)


class Lexicon(NamedTuple):
    arrays: LexiconArrays
    token_ids: Int32Array
    label_texts: list[str]  # of `list_label_texts`
    key_format: KeyFormat
    restores_case: bool = False  # whether known words are output in the case of the vocabulary
    lacks_boundaries: bool = False  # whether the model has words, and any output is a single one
    has_letter_words: bool = False  # whether the model's words are the letters of an alphabet

    def decode_words(self, vocabulary: Vocabulary, labels: Sequence[int]) -> list[str]:
        """Return the words that the collapsed `labels` spell. Invalid UTF-8 becomes U+FFFD."""
        label_texts = self.label_texts
        words = "".join([label_texts[label] for label in labels]).split()
        if self.key_format.has_bytes:
            words = [encode_bytes(word).decode(errors="replace") for word in words]
        if not self.restores_case:
            return words
        keys = self.key_format.to_key(" ".join([*words, ""]))
        ids = _find_units(self.arrays.trie, to_code_points(keys)).tolist()
        return [
            vocabulary.get_words([word_id])[0] if word_id >= FIRST_WORD else word
            for word, word_id in zip(words, ids, strict=True)
        ]


class LetterCase(NamedTuple):
    """How the case of labels is converted to that of a model."""

    fold: Callable[[str], str]  # to the model's case
    label_fold: Callable[[str], str]  # to the labels' case, or to the model's if they have two
    has_two_cases: bool  # whether the labels do, in which case they are output as they are

    def convert_text(self, text: str) -> str:
        return text if self.has_two_cases else self.fold(text)


def choose_case(words: Sequence[str], labels: Sequence[Label]) -> LetterCase:
    """Return the case conversion from `labels` to `words`.

    Case is significant only if both distinguish it. A byte fallback has both cases in any
    tokenizer, so it counts only if there are no other labels.
    """
    label_text = "".join(label.text for label in labels if label.name not in BYTE_VALUES)
    label_text = label_text or "".join(label.text for label in labels)
    has_two_cases = label_text not in (label_text.lower(), label_text.upper())
    upper_count, lower_count = sum(map(str.isupper, words)), sum(map(str.islower, words))
    if has_two_cases and lower_count and any(map(str.istitle, words)):
        return LetterCase(str, str, True)
    fold = str.upper if upper_count > lower_count else str.lower
    if has_two_cases:
        return LetterCase(fold, fold, True)
    return LetterCase(fold, str.upper if label_text.isupper() else str.lower, False)


def has_partial_characters(labels: Sequence[Label]) -> bool:
    """Return whether one of `labels` has only some of the bytes of a character."""
    return bool(ESCAPED_BYTE.search("".join(label.text for label in labels)))


def get_text_flags(label: Label) -> int:
    if label.is_silent:
        return IS_SILENT
    return (
        label.starts_word * STARTS_WORD | label.ends_word * ENDS_WORD | bool(label.text) * HAS_TEXT
    )


def list_label_texts(entries: Sequence[LabelEntry]) -> list[str]:
    """Return the text of each of `entries` and of the virtual separator, with their spaces."""
    return [*(entry.add_spaces() for entry in entries), " "]


def build_minimal_lexicon() -> Lexicon:
    """Return a lexicon of the blank alone, which is valid for any model."""
    trie, offsets = build_prefix_trie([""], np.zeros(1)), np.arange(FIRST_WORD + 1)
    arrays = pack_arrays([LabelEntry(0, IS_SILENT, "", "")], trie, offsets, 0.0)
    token_ids = np.arange(FIRST_WORD, dtype=np.int32)
    return Lexicon(arrays, token_ids, ["", " "], KeyFormat(str, False), restores_case=True)


def pack_arrays(
    entries: Sequence[LabelEntry],
    trie: PrefixTrie,
    unit_offsets: Int64Array,
    unknown_log_prob: float,
) -> LexiconArrays:
    """Return the arrays of the labels `entries`. The other parameters are fields of the result."""
    forms = [form for entry in entries for form in _list_forms(entry)]
    return LexiconArrays(
        np.array([*(entry.flags for entry in entries), ENDS_WORD]),
        np.array([*(entry.column for entry in entries), len(entries)]),
        np.cumsum([0, *map(len, forms)]),
        to_code_points("".join(forms)),
        trie,
        unit_offsets,
        float(unknown_log_prob),
    )


def _to_byte_symbols(text: str) -> str:
    """Return a string with one code point for each UTF-8 byte of `text`."""
    return encode_bytes(text).decode("latin-1")


def _list_forms(entry: LabelEntry) -> tuple[str, str, str, str]:
    """Return the forms TEXT, TRIE_KEY, BYTES and MATCH of `entry`."""
    if entry.key and entry.text.isascii() and entry.text.isalnum():  # most labels, and much faster
        spelling = entry.text.lower()
        return entry.text, entry.key, spelling, spelling
    output = _to_byte_symbols(entry.text)
    if not entry.key:  # scoring skips it, and splits a word there
        return output, "", "", " " if entry.text else ""
    spelling = _to_byte_symbols(entry.text.lower())
    if ESCAPED_BYTE.search(entry.text):
        return output, entry.key, spelling, spelling
    return output, entry.key, spelling, to_match_bytes(entry.text).decode("latin-1")


@kernel
def _find_units(trie: PrefixTrie, code_points: Int32Array) -> Int32Array:
    """Return the unit of each space-terminated word in `code_points`; negative if there is none."""
    units, word_count, node = np.empty(len(code_points), np.int32), 0, ROOT
    for symbol in code_points:
        if symbol == 32:
            units[word_count] = NO_NODE if node == NO_NODE else trie.word_indices[node]
            word_count, node = word_count + 1, ROOT
        elif node != NO_NODE:
            node = find_child(trie, node, symbol)
    return units[:word_count]
