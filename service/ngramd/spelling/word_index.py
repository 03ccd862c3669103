"""The index of a model's and a dictionary's words for correction and completion.

It is built on first use. The processes of a server share its arrays through a mapped file.
"""

import os
import secrets
import shutil
import string
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import xxhash

from ngramd.common.locking import ForkSafeLock
from ngramd.errors import InputError, ModelFormatError
from ngramd.models.base import LanguageModel
from ngramd.scoring.scorer import Scorer
from ngramd.spelling.cloze import load_cloze_model
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.dictionary_selection import is_english_model
from ngramd.spelling.index_file import IndexContent, map_or_write_content
from ngramd.spelling.lexicon import build_lexicon


class WordIndex:
    """A model's vocabulary and unigram log probabilities, and its lexicon with one dictionary."""

    shared_directory: Path | None = None  # see share_word_indexes

    def __init__(self, model: LanguageModel, dictionary: Dictionary | None) -> None:
        self.vocabulary = model.vocabulary
        self.unigram_log_probs = model.compute_distribution(model.get_start_state(False))
        is_english = dictionary and dictionary.has_frequencies and is_english_model(model)
        self.cloze_model = load_cloze_model() if is_english else None
        self.lexicon, self._spellings, self.language = self._load_or_build_content(dictionary)
        self.alphabet = frozenset(self.language.alphabet) | {"'"}
        if not self.alphabet.isdisjoint(string.ascii_lowercase):  # a small model lacks some
            self.alphabet |= frozenset(string.ascii_lowercase)

    def get_spellings(self, entries: Iterable[int]) -> list[str]:
        """Return each of the lexicon's `entries` in its letter case."""
        utf8, offsets = self._spellings.utf8.data, self._spellings.offsets.data
        return [str(utf8[offsets[entry] : offsets[entry + 1] - 1], "utf-8") for entry in entries]

    def _load_or_build_content(self, dictionary: Dictionary | None) -> IndexContent:
        build_content = partial(
            build_lexicon, self.vocabulary, self.unigram_log_probs, dictionary, self.cloze_model
        )
        if self.shared_directory is not None:
            digest = xxhash.xxh3_128(self.vocabulary.serialize_words())
            digest.update(self.unigram_log_probs.tobytes())
            digest.update(dictionary.fingerprint.encode() if dictionary else b"")
            path = self.shared_directory / f"{digest.hexdigest()}.trie"
            # If the disk is full or read-only, this process keeps a copy of its own.
            with suppress(OSError, ModelFormatError):
                return map_or_write_content(path, build_content)
        return build_content()


@contextmanager
def share_word_indexes() -> Iterator[None]:
    """Let the processes that are forked in this context share tries, in a temporary directory."""
    with suppress(OSError):  # no directory is writable
        WordIndex.shared_directory = Path(tempfile.gettempdir(), f"ngramd-{secrets.token_hex(16)}")
    owner_pid = os.getpid()
    try:
        yield
    finally:  # which a forked process also reaches when it exits
        if WordIndex.shared_directory and os.getpid() == owner_pid:
            shutil.rmtree(WordIndex.shared_directory, ignore_errors=True)


# By model, then by dictionary or, without one, by the model again. An index refers to neither.
_INDEXES: weakref.WeakKeyDictionary[LanguageModel, weakref.WeakKeyDictionary[object, WordIndex]] = (
    weakref.WeakKeyDictionary()
)
_LOCK = ForkSafeLock()


def get_word_index(scorer: Scorer, dictionary: Dictionary | None, operation: str) -> WordIndex:
    """Return the index of `scorer`'s model, or raise an InputError if `operation` cannot use it."""
    model = scorer.model
    key = dictionary or model
    if (indexes := _INDEXES.get(model)) and (index := indexes.get(key)):
        return index
    if not scorer.tokenizer.has_word_units:
        raise InputError(
            f"{operation} needs a vocabulary of words, but this model has the tokenizer "
            f'{scorer.tokenizer.name}. Train one with tokenizer="words".',
            "model",
        )
    if not model.smoothed:
        message = f"{operation} needs a smoothed model, but this one has the smoothing mle."
        raise InputError(f"{message} Train one with kneser-ney.", "model")
    with _LOCK:
        indexes = _INDEXES.setdefault(model, weakref.WeakKeyDictionary())
        if key not in indexes:
            indexes[key] = WordIndex(model, dictionary)
        return indexes[key]
