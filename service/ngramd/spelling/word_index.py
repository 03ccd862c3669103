"""The index of a model's words for correction and completion, built on first use.

The processes of a server share the trie, which is its largest part, through a mapped file.
"""

import fcntl
import os
import secrets
import shutil
import string
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import xxhash

from ngramd.common.locking import ForkSafeLock
from ngramd.errors import InputError
from ngramd.io.container import ModelFile, write_container
from ngramd.models.base import LanguageModel
from ngramd.scoring.scorer import Scorer
from ngramd.spelling.word_trie import build_word_trie
from ngramd.vocabulary.prefix_trie import PrefixTrie
from ngramd.vocabulary.vocabulary import FIRST_WORD

CASE_SAMPLE_BYTES = 1 << 20
MAX_SHARED_FILES = 8  # older ones belong to models that have been replaced


class WordIndex:
    """A model's vocabulary, its unigram log probabilities and the trie of its words."""

    shared_directory: Path | None = None  # see share_word_indexes

    def __init__(self, model: LanguageModel) -> None:
        self.model: LanguageModel = weakref.proxy(model)  # the index lasts as long as its model
        self.vocabulary = model.vocabulary
        self.unigram_log_probs = model.compute_distribution(model.get_start_state(False))
        self.trie = self._load_or_build_trie()
        sample = self.vocabulary.serialize_words()[:CASE_SAMPLE_BYTES].decode(errors="ignore")
        words = sample.split("\n", FIRST_WORD)[-1]
        self.has_mixed_case = words not in (words.lower(), words.upper())
        self.alphabet = frozenset(map(chr, np.flatnonzero(np.bincount(self.trie.symbols)).tolist()))
        if not self.alphabet.isdisjoint(string.ascii_lowercase):  # a small model lacks some
            self.alphabet |= frozenset(string.ascii_lowercase)

    def _load_or_build_trie(self) -> PrefixTrie:
        build_trie = partial(build_word_trie, self.vocabulary, self.unigram_log_probs)
        if self.shared_directory is not None:
            digest = xxhash.xxh3_128(
                self.vocabulary.serialize_words() + self.unigram_log_probs.tobytes()
            )
            with suppress(OSError):  # the disk is full: this process keeps a copy of its own
                return _map_trie(self.shared_directory / f"{digest.hexdigest()}.trie", build_trie)
        return build_trie()


def _map_trie(path: Path, build_trie: Callable[[], PrefixTrie]) -> PrefixTrie:
    """Return the trie mapped from `path`, first writing `build_trie()` there if it is missing."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with path.with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            paths = sorted(path.parent.glob("*.trie"), key=lambda other: -other.stat().st_mtime)
            for old_path in paths[MAX_SHARED_FILES - 1 :]:
                old_path.unlink()
            write_container(path, {}, build_trie()._asdict())
        file = ModelFile(path)
    *integer_names, score_name = PrefixTrie._fields
    integer_arrays = [file.get_array(name, np.int32, None) for name in integer_names]
    return PrefixTrie._make([*integer_arrays, file.get_array(score_name, np.float32, None)])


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


_INDEXES: weakref.WeakKeyDictionary[LanguageModel, WordIndex] = weakref.WeakKeyDictionary()
_LOCK = ForkSafeLock()


def get_word_index(scorer: Scorer, operation: str) -> WordIndex:
    """Return the index of `scorer`'s model, or raise an InputError if `operation` cannot use it."""
    model = scorer.model
    if (index := _INDEXES.get(model)) is not None:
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
        if model not in _INDEXES:
            _INDEXES[model] = WordIndex(model)
        return _INDEXES[model]
