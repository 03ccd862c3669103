"""The interface of KenLM's Python package, in log10: `from ngramd import kenlm`.

Text is split at ASCII whitespace and looked up as written, whatever the model's tokenizer. As in
KenLM, `<s>` within a text is predicted like any word, from the entries that the model stores.
"""

import os
import sys
from array import array
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial, total_ordering
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

import numpy as np

import ngramd
from ngramd.common.arrays import Array, Int32Array, Int64Array, UInt8Array
from ngramd.io.container import is_container
from ngramd.jit import kernel, short_kernel, specialize_kernel
from ngramd.jit.borrowing import borrowing_kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.jit.pointers import get_pointer
from ngramd.models.base import LanguageModel as _LanguageModel
from ngramd.models.base import TokenScores
from ngramd.models.ngram.header import NEVER_LOG10
from ngramd.models.ngram.lookup import LN_10, check_states
from ngramd.models.ngram.scoring import score_sequences, score_step
from ngramd.models.ngram.table import NgramTables
from ngramd.scoring.scorer import check_model_normalized
from ngramd.scoring.totals import sum_segments
from ngramd.vocabulary.hash_table import WordHashTable, find_words
from ngramd.vocabulary.scanner import PADDING, SPACE, pad_buffer, split_text
from ngramd.vocabulary.vocabulary import BOS, EOS, UNK

Text: TypeAlias = str | bytes

WORD_CACHE_SIZE = 1 << 16  # a decoder looks up the same words many times
MAX_CACHED_WORD_LENGTH = 64  # which bounds the cache at about 25 MB
_VERTICAL_TAB, _FORM_FEED = b"\v\f"
_ONE_TOKEN_OFFSETS = np.arange(2)

LoadMethod = IntEnum("LoadMethod", "LAZY POPULATE_OR_LAZY POPULATE_OR_READ READ PARALLEL_READ")
ARPALoadComplain = IntEnum("ARPALoadComplain", "ALL EXPENSIVE NONE")


class Config:
    """KenLM's loading options, which are ignored because a model is always memory-mapped."""

    load_method = LoadMethod.POPULATE_OR_READ
    arpa_complain = ARPALoadComplain.ALL
    show_progress = True


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool


@total_ordering
class State:
    """A model's context, initially empty. Equal states give equal scores to every continuation."""

    # Class attributes make construction faster than an `__init__` would.
    _fingerprint = ""  # of the model that wrote the state
    _items = array("q")  # the model's state, then the order of the last n-gram

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._items[:-1] == other._items[:-1]

    def __lt__(self, other: "State") -> bool:
        return self._items[:-1] < other._items[:-1]

    def __hash__(self) -> int:
        return hash(self._items[:-1].tobytes())

    def __getstate__(self) -> "tuple[str, array[int]]":
        return self._fingerprint, self._items

    def __setstate__(self, state: "tuple[str, array[int]]") -> None:
        """Copy the fingerprint and the items of `state`, which `BaseScore` would overwrite."""
        self._items = state[1][:]  # first, for a thread that reads this state meanwhile
        self._fingerprint = sys.intern(state[0])


class _WordIdCache(dict[Text, int]):
    """A cache of each word's id or UNK. A hit reads fewer CPU cache lines than `lru_cache`."""

    def __init__(self, find_id: Callable[[bytes], int]) -> None:
        self._find_id = find_id

    def __missing__(self, word: Text) -> int:
        if len(self) >= WORD_CACHE_SIZE:
            self.clear()
        word_id = self._find_id(_to_utf8(word))
        if len(word) <= MAX_CACHED_WORD_LENGTH:
            self[word] = word_id
        return word_id


class Model:
    def __init__(self, path: Text | os.PathLike[str], config: Config | None = None) -> None:
        """Memory-map the model at `path`, converting any other format without quantization.

        `config` is ignored.
        """
        file = Path(os.fsdecode(path)).absolute()
        try:
            model = open_model_file(file)
        except ngramd.NgramdError as error:
            message = f"Cannot read the model: {error}"
            if isinstance(error, ngramd.InputError) and error.field == "vocabulary":
                message += " That is a parameter of ngramd.convert; open the file that it writes."
            raise OSError(message) from error
        self.path, self._order = bytes(file), model.info.order or sys.maxsize
        self._model, self._fingerprint = model.language_model, sys.intern(model.info.fingerprint)
        self._start_states = np.array([self._model.get_start_state(bos) for bos in (False, True)])
        self._start_items = [array("q", [*state, 0]) for state in self._start_states.tolist()]
        hash_table = self._model.vocabulary.hash_table
        find_id = partial(specialize_kernel(_find_id, *hash_table, b""), *hash_table)
        self._ids = _WordIdCache(find_id)
        self._find_ids = partial(_find_ids, *hash_table)
        self._score_sentence: Callable[[bytes, bool, bool], float] | None = None
        self._check_file, self._tables = self._model.check_file, self._model.ngram_tables
        if self._tables is None:
            return
        self._memory, self._descriptors = self._tables.memory, self._tables.descriptors.copy()
        self._descriptors["separator_id"] = -1
        self._tables = NgramTables(self._memory, self._descriptors)
        items = self._start_items[False]
        self._score_step = specialize_kernel(_score_ngram_step, *self._tables, items, 0, items)
        arguments = self._tables, self._start_states, *hash_table
        score_sentence = specialize_kernel(_score_sentence, *arguments, b"", True, True)
        self._score_sentence = partial(score_sentence, *arguments)

    @property
    def order(self) -> int:
        """The length of the longest n-grams; `sys.maxsize` if it is unbounded."""
        return self._order

    def __repr__(self) -> str:
        return f"<Model from {Path(os.fsdecode(self.path)).name}>"

    def __reduce__(self) -> tuple[object, tuple[bytes, str]]:
        return _unpickle_model, (self.path, self._fingerprint)

    def __contains__(self, word: Text) -> bool:
        self._check_file()
        return self._ids[word] != UNK

    def score(self, sentence: Text, bos: bool = True, eos: bool = True) -> float:
        """Return the log10 probability of `sentence`: -inf if it is zero, and NaN if undefined.

        `bos` conditions on `<s>`, and `eos` also scores `</s>`.
        """
        self._check_file()
        utf8 = sentence.encode() if type(sentence) is str else _to_utf8(sentence)
        if self._score_sentence:
            log10_prob = self._score_sentence(utf8, bos, eos)
            self._model.finish_file_use()
            return log10_prob
        ids = self._find_ids(utf8, bool(eos))
        log_probs = self._score_ids(ids, bos).log_probs
        return sum_segments(log_probs, np.array([0, len(ids)])).item() / LN_10

    def perplexity(self, sentence: Text) -> float:
        """Return the perplexity of the words of `sentence` and `</s>`."""
        check_model_normalized(self._model, "perplexity")
        self._check_file()
        token_count = len(self._find_ids(_to_utf8(sentence), True))
        return float(10.0 ** (-self.score(sentence) / token_count))

    def full_scores(
        self, sentence: Text, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """Yield (log10 probability, n-gram length, is unknown) for each token of `sentence`.

        `bos` and `eos` are as in `score`.
        """
        self._check_file()
        ids = self._find_ids(_to_utf8(sentence), bool(eos))
        log_probs, orders, _ = self._score_ids(ids, bos)
        columns = log_probs / LN_10, orders, ids == UNK
        return zip(*(column.tolist() for column in columns), strict=True)

    def BeginSentenceWrite(self, state: State) -> None:
        """Set `state` to the context `<s>`."""
        state.__setstate__((self._fingerprint, self._start_items[True]))

    def NullContextWrite(self, state: State) -> None:
        """Set `state` to the empty context."""
        state.__setstate__((self._fingerprint, self._start_items[False]))

    def BaseScore(self, in_state: State, word: Text, out_state: State) -> float:
        """Return log10 P(`word` | `in_state`), and set `out_state` to the state after `word`."""
        self._check_file()
        if in_state._fingerprint is not self._fingerprint:
            if in_state._fingerprint:
                raise ValueError(
                    "in_state was written by another model. Initialize it with this model's "
                    "BeginSentenceWrite or NullContextWrite."
                )
            self.NullContextWrite(in_state := State())
        if out_state._fingerprint is not self._fingerprint:
            out_state._items = self._start_items[False][:]
            out_state._fingerprint = self._fingerprint
        if self._tables is None:
            states, ids = np.array([in_state._items[:-1]]), np.array([self._ids[word]], np.int32)
            scores = _score_any_kind(self._model, states, ids, _ONE_TOKEN_OFFSETS)
            out_state._items = array("q", [*scores.end_states[0], scores.orders[0]])
            return scores.log_probs.item() / LN_10
        return self._score_step(
            self._memory, self._descriptors, in_state._items, self._ids[word], out_state._items
        )

    def BaseFullScore(self, in_state: State, word: Text, out_state: State) -> FullScoreReturn:
        """Return `BaseScore(in_state, word, out_state)`, the n-gram length and the OOV flag."""
        log10_prob = self.BaseScore(in_state, word, out_state)
        return FullScoreReturn(log10_prob, out_state._items[-1], self._ids[word] == UNK)

    def _score_ids(self, ids: Int32Array, bos: bool) -> TokenScores:
        """Return the scores of the sequence `ids`, after `<s>` if `bos` is true."""
        states, offsets = self._start_states[int(bool(bos))][None], np.array([0, len(ids)])
        if self._tables is None:
            return _score_any_kind(self._model, states, ids, offsets)
        return TokenScores(*score_sequences(self._tables, states, ids, offsets))


LanguageModel = Model


def _to_utf8(text: Text) -> bytes:
    """Return `text` as bytes."""
    if isinstance(text, str):
        return text.encode()
    if not isinstance(text, bytes):
        raise TypeError(f"Expected str or bytes, got {type(text).__name__}.")
    return text


def open_model_file(file: Path) -> "ngramd.Model":
    """Return the model in `file`, converted first if it is not in the .ngram format."""
    if file.suffix == ".ngram" or is_container(file):
        return ngramd.load(file)
    with TemporaryDirectory() as directory:  # the memory map outlives the file's name
        target = Path(directory) / "converted.ngram"
        return ngramd.convert(file, target, bits=32, tokenizer="whitespace")


def _unpickle_model(path: bytes, fingerprint: str) -> Model:
    """Return the model at `path`, which must still have `fingerprint`."""
    model = Model(path)
    if model._fingerprint != fingerprint:
        raise OSError(
            f"{os.fsdecode(path)} has changed since the model was pickled: expected fingerprint "
            f"{fingerprint}, got {model._fingerprint}. Load it with kenlm.Model."
        )
    return model


def _score_any_kind(
    model: _LanguageModel, states: Int64Array, ids: Int32Array, offsets: Int64Array
) -> TokenScores:
    """Return `model.score_sequences(states, ids, offsets)`, with each BOS in `ids` overridden.

    `model` cannot predict `<s>`, so it gets log10 probability NEVER_LOG10 and order 1.
    """
    scores = model.score_sequences(states, ids, offsets)
    scores.log_probs[ids == BOS], scores.orders[ids == BOS] = NEVER_LOG10 * LN_10, 1
    return scores


@borrowing_kernel
def _find_id(slots: Int64Array, word_bytes: UInt8Array, offsets: Int64Array, utf8: bytes) -> int:
    """Return the id of the word `utf8`, or UNK. The other arguments are a `WordHashTable`."""
    if not len(utf8):
        return UNK
    spans = np.zeros((1, 2), np.int64)
    spans[0, 1] = len(utf8)
    word: int = find_words(WordHashTable(slots, word_bytes, offsets), pad_buffer(utf8), spans)[0]
    return max(word, UNK)


@kernel
def _find_ids(
    slots: Int64Array, word_bytes: UInt8Array, offsets: Int64Array, utf8: bytes, eos: bool
) -> Int32Array:
    """Return the id or UNK of each word of `utf8`, followed by EOS if `eos` is true."""
    text = pad_buffer(utf8)
    for i in range(len(text) - PADDING):
        text[i] = SPACE if text[i] == _VERTICAL_TAB or text[i] == _FORM_FEED else text[i]
    word_ids = find_words(WordHashTable(slots, word_bytes, offsets), text, split_text(text)[0])
    ids = np.full(len(word_ids) + eos, EOS, np.int32)
    for i in range(len(word_ids)):
        ids[i] = max(word_ids[i], UNK)
    return ids


@borrowing_kernel
def _score_sentence(
    tables: NgramTables,
    start_states: Int64Array,
    slots: Int64Array,
    word_bytes: UInt8Array,
    word_offsets: Int64Array,
    utf8: bytes,
    bos: bool,
    eos: bool,
) -> float:
    """Return `Model.score(utf8, bos, eos)` for the n-gram `tables`, in one kernel call."""
    ids, offsets = _find_ids(slots, word_bytes, word_offsets, utf8, eos), np.zeros(2, np.int64)
    offsets[1], row = len(ids), ZERO + bos
    log_probs = score_sequences(tables, start_states[row : row + 1], ids, offsets)[0]
    total: float = sum_segments(log_probs, offsets)[0]
    return total / LN_10


@short_kernel
def _score_ngram_step(
    memory: UInt8Array, descriptors: Array, items: "array[int]", word: int, next_items: "array[int]"
) -> float:
    """Return log10 P(`word` | a State's `items`) under `NgramTables(memory, descriptors)`.

    Writes the next State's items to `next_items`.
    """
    tables, width = NgramTables(memory, descriptors), len(items) - 1
    check_states(tables, get_pointer(items), ZERO + 1, width)
    if len(next_items) != len(items):
        raise ValueError("out_state must not be used with two models at once.")
    log_prob, length = score_step(tables, get_pointer(items), word, get_pointer(next_items))
    next_items[width] = length
    return log_prob / LN_10
