"""How a sequence of CTC labels maps to the tokens of a language model.

The search scores one unit at a time. For a model of words, a unit is a word that labels spell along
a prefix trie of the vocabulary. For a model of characters, bytes or subwords, it is one label.
"""

import itertools
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import regex

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.decoding.ctc.labels import WORD_START, Label, parse_labels
from ngramd.errors import InputError
from ngramd.jit import kernel
from ngramd.models.base import LanguageModel
from ngramd.models.mixture import MixtureModel
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.characters import BYTE_TOKENS
from ngramd.tokenization.unicode import IDEOGRAPH_PATTERN, SPACE_TOKEN
from ngramd.vocabulary.prefix_trie import (
    NO_NODE,
    ROOT,
    PrefixTrie,
    build_prefix_trie,
    find_child,
    to_code_points,
)
from ngramd.vocabulary.vocabulary import FIRST_WORD, UNK, Vocabulary

# The flags of a label. IS_UNIT puts a unit boundary on both sides, but no space.
IS_SILENT, HAS_TEXT, STARTS_WORD, ENDS_WORD, IS_UNIT, COUNTS_AS_WORD = (1 << i for i in range(6))
# The forms of a label: its output, its path in the trie, and its lower-case UTF-8 bytes.
TEXT, TRIE_KEY, BYTES, FORM_COUNT = range(4)
MIN_LOG_PROB = -1e4  # replaces zero and undefined probabilities, so that some hypothesis survives
# The most probable word below a trie node overestimates the word that will be spelled. This factor
# on its log probability gave higher totals than 1, with fewer hypotheses.
LOOKAHEAD_SCALE = 1.25
LEXICON_CACHE_SIZE = 8  # label sets per vocabulary
IDEOGRAPH = regex.compile(IDEOGRAPH_PATTERN)
_BYTE_CHARACTERS = {token: chr(byte) * (byte < 128) for byte, token in enumerate(BYTE_TOKENS)}
_WORD_INTERNAL_PUNCTUATION = "'’-"


class LexiconArrays(NamedTuple):
    """The arrays through which the search kernels map CTC labels to tokens.

    Labels are followed by a virtual separator, which precedes the first frame.
    """

    flags: Int64Array  # by label
    form_bounds: Int64Array  # [FORM_COUNT * labels + 1], into `symbols`
    symbols: Int32Array
    trie: PrefixTrie  # of units, with unigram log probabilities; the first are the special tokens
    unit_offsets: Int64Array  # [units + 1], into `Lexicon.token_ids`
    unknown_log_prob: float  # of `<unk>`, as a unigram


class Lexicon(NamedTuple):
    arrays: LexiconArrays
    token_ids: Int32Array
    label_texts: list[str]  # with a space at each word boundary
    restores_case: bool  # whether known words are output in the case of the vocabulary

    def decode_words(self, vocabulary: Vocabulary, labels: Sequence[int]) -> list[str]:
        """Return the words that the collapsed `labels` spell."""
        words = "".join(map(self.label_texts.__getitem__, labels)).split()
        if not self.restores_case:
            return words
        ids = _find_units(self.arrays.trie, to_code_points(" ".join([*words, ""]))).tolist()
        return [
            vocabulary.get_words([word_id])[0] if word_id >= FIRST_WORD else word
            for word, word_id in zip(words, ids, strict=True)
        ]


class _VocabularyIndex:
    """The data that a vocabulary's lexicons share. It has no reference to the vocabulary."""

    def __init__(self, model: LanguageModel) -> None:
        if isinstance(model, MixtureModel):  # mixtures with any weights share their vocabulary
            count = len(model.union.components)
            model = MixtureModel(model.union, [1 / count] * count)
        log_probs = model.compute_distribution(model.get_start_state(False))
        self.log_probs: Float64Array = np.fmax(log_probs, MIN_LOG_PROB)
        self.tries: dict[Callable[[str], str], PrefixTrie] = {}
        self.lexicons: dict[tuple[tuple[str, ...], int], Lexicon] = {}


_indexes: WeakKeyDictionary[Vocabulary, _VocabularyIndex] = WeakKeyDictionary()


def get_lexicon(scorer: Scorer, label_names: Sequence[str], blank_index: int) -> Lexicon:
    """Return the cached lexicon of `scorer.model` for `label_names` and `blank_index`."""
    vocabulary, key = scorer.model.vocabulary, (tuple(label_names), blank_index)
    index = _indexes.get(vocabulary) or _indexes.setdefault(
        vocabulary, _VocabularyIndex(scorer.model)
    )
    if (lexicon := index.lexicons.get(key)) is None:
        build = _build_word_lexicon if scorer.tokenizer.has_word_units else _build_label_lexicon
        lexicon = build(scorer, index, parse_labels(label_names, blank_index))
        if len(index.lexicons) >= LEXICON_CACHE_SIZE:
            index.lexicons.clear()
        index.lexicons[key] = lexicon
    return lexicon


def build_minimal_lexicon() -> Lexicon:
    """Return a lexicon of the blank alone, which is valid for any model."""
    trie, offsets = build_prefix_trie([""], np.zeros(1)), np.arange(FIRST_WORD + 1)
    arrays = _pack_arrays(0.0, [IS_SILENT], [""], [""], trie, offsets)
    return Lexicon(arrays, np.arange(FIRST_WORD, dtype=np.int32), [""], True)


def _choose_case(
    words: Sequence[str], labels: Sequence[Label]
) -> tuple[Callable[[str], str], bool]:
    """Return the case-folding function for `labels` and `words`, and whether `labels` mix cases.

    Case is significant only if both the labels and the words distinguish it.
    """
    label_text = "".join(label.text for label in labels)
    has_two_cases = label_text not in (label_text.lower(), label_text.upper())
    upper_count, lower_count = sum(map(str.isupper, words)), sum(map(str.islower, words))
    if has_two_cases and lower_count and any(map(str.istitle, words)):
        return str, True
    return str.upper if upper_count > lower_count else str.lower, has_two_cases


def _get_text_flags(label: Label) -> int:
    if label.is_silent:
        return IS_SILENT
    return label.starts_word * STARTS_WORD | (HAS_TEXT if label.text else ENDS_WORD)


def _build_word_lexicon(scorer: Scorer, index: _VocabularyIndex, labels: list[Label]) -> Lexicon:
    vocabulary, splits_at_spaces = scorer.model.vocabulary, scorer.tokenizer.name == "whitespace"
    words = (
        vocabulary.serialize_words()
        .decode(errors="replace")
        .split("\n")[FIRST_WORD : len(vocabulary)]
    )
    fold, has_two_cases = _choose_case(words, labels)
    text = "\n".join(words)
    folded_text = fold(text)
    if fold not in index.tries:
        keys = [""] * FIRST_WORD + (folded_text.split("\n") if words else [])
        index.tries[fold] = build_prefix_trie(keys, LOOKAHEAD_SCALE * index.log_probs)
    alphabet = set(map(chr, np.unique(index.tries[fold].symbols).tolist()))
    has_separators = any(label.starts_word for label in labels)

    flags, keys = list(map(_get_text_flags, labels)), [fold(label.text) for label in labels]
    for i, key in enumerate(keys):
        if IDEOGRAPH.fullmatch(key) and not (splits_at_spaces and has_separators):
            flags[i] |= STARTS_WORD | ENDS_WORD if splits_at_spaces else IS_UNIT | COUNTS_AS_WORD
        elif key == "’" and key not in alphabet:
            keys[i] = "'"
        elif key and all(unicodedata.category(character)[0] == "P" for character in key):
            if key in vocabulary and key not in _WORD_INTERNAL_PUNCTUATION:
                flags[i] |= IS_UNIT
            elif key != "'" and not alphabet.issuperset(key):  # scoring skips it
                flags[i], keys[i] = flags[i] | IS_UNIT, ""
    texts = [label.text if has_two_cases else fold(label.text) for label in labels]
    offsets = np.arange(len(vocabulary) + 1)
    arrays = _pack_arrays(index.log_probs[UNK], flags, texts, keys, index.tries[fold], offsets)
    restores_case = not has_two_cases and folded_text != text
    return Lexicon(arrays, offsets[:-1].astype(np.int32), _add_spaces(flags, texts), restores_case)


def _build_label_lexicon(scorer: Scorer, index: _VocabularyIndex, labels: list[Label]) -> Lexicon:
    ids = {token: token_id for token_id, token in enumerate(scorer.model.vocabulary)}
    # The spelling of a byte token has no relation to the case of the byte.
    fold, has_two_cases = _choose_case(
        [_BYTE_CHARACTERS.get(t, t) for t in ids][FIRST_WORD:], labels
    )
    texts = [label.text if has_two_cases else fold(label.text) for label in labels]
    flags = [
        _get_text_flags(label) | IS_UNIT | COUNTS_AS_WORD * bool(IDEOGRAPH.fullmatch(label.text))
        for label in labels
    ]
    if scorer.tokenizer.counts_spaces:
        spaced = [" " * label.starts_word + text for label, text in zip(labels, texts, strict=True)]
        tokens = [_split_text(text, scorer.tokenizer.name == "bytes") for text in spaced]
        sequences = [[ids.get(token, UNK) for token in sequence] for sequence in tokens]
    else:
        sequences = [[token_id] for token_id in _find_pieces(ids, labels, texts)]
    sequences = [[token_id] for token_id in range(FIRST_WORD)] + sequences
    keys = [chr(i + 1) * (not label.is_silent) for i, label in enumerate(labels)]
    log_probs = np.array([index.log_probs[sequence].sum() for sequence in sequences])
    trie = build_prefix_trie([""] * FIRST_WORD + keys, log_probs)
    arrays = _pack_arrays(
        index.log_probs[UNK], flags, texts, keys, trie, np.cumsum([0, *map(len, sequences)])
    )
    token_ids = np.fromiter(itertools.chain.from_iterable(sequences), np.int32)
    return Lexicon(arrays, token_ids, _add_spaces(flags, texts), False)


def _split_text(text: str, as_bytes: bool) -> list[str]:
    """Return the byte tokens of `text` if `as_bytes`, or else its character tokens."""
    return (
        [BYTE_TOKENS[b] for b in text.encode()]
        if as_bytes
        else list(text.replace(" ", SPACE_TOKEN))
    )


def _find_pieces(ids: dict[str, int], labels: list[Label], texts: list[str]) -> list[int]:
    """Return the id in `ids` of the subword piece of each of `labels`, or UNK if it has none.

    `texts` has the text of each label. Raises an InputError unless most word-initial labels have a
    piece.
    """
    label_ids = [
        ids.get(WORD_START * label.starts_word + text, ids.get(label.name, UNK))
        for label, text in zip(labels, texts, strict=True)
    ]
    # Character labels are pieces too, but the model has not seen words spelled with them.
    word_pieces = [
        token_id
        for token_id, label in zip(label_ids, labels, strict=True)
        if label.starts_word and label.text
    ]
    if 2 * word_pieces.count(UNK) >= len(word_pieces):
        raise InputError(
            "The model's tokens are subwords, so labels must be the pieces of its tokenizer. "
            "For other labels, use a model of words or characters.",
            "labels",
        )
    return label_ids


def _add_spaces(flags: list[int], texts: list[str]) -> list[str]:
    return [
        " " * bool(label_flags & STARTS_WORD) + text + " " * bool(label_flags & ENDS_WORD)
        for label_flags, text in zip(flags, texts, strict=True)
    ]


def _pack_arrays(
    unknown_log_prob: float,
    flags: list[int],
    texts: list[str],
    keys: list[str],
    trie: PrefixTrie,
    unit_offsets: Int64Array,
) -> LexiconArrays:
    forms = [
        form
        for text, key in zip(texts, keys, strict=True)
        for form in (text, key, to_byte_string(text) if key else "")
    ]
    return LexiconArrays(
        np.array([*flags, ENDS_WORD]),
        np.cumsum([0, *map(len, forms)]),
        to_code_points("".join(forms)),
        trie,
        unit_offsets,
        float(unknown_log_prob),
    )


def to_byte_string(text: str) -> str:
    """Return a string with one code point for each UTF-8 byte of `text` in lower case."""
    return text.lower().encode(errors="replace").decode("latin-1")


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
