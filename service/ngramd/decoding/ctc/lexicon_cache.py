"""The lexicons of each vocabulary, cached by their labels."""

import threading
from weakref import WeakKeyDictionary

import numpy as np

from ngramd.common.arrays import Array
from ngramd.common.caching import BoundedCache, estimate_bytes, estimate_entry_bytes
from ngramd.decoding.ctc.columns import Columns
from ngramd.decoding.ctc.hypotheses import SPELLING_CACHE_ENTRY
from ngramd.decoding.ctc.labels import parse_labels
from ngramd.decoding.ctc.lexicon import MIN_LOG_PROB, Lexicon
from ngramd.decoding.ctc.token_lexicon import build_token_lexicon
from ngramd.decoding.ctc.word_lexicon import WordIndex
from ngramd.models.mixture import MixtureModel
from ngramd.scoring.scorer import Scorer
from ngramd.vocabulary.vocabulary import Vocabulary

MAX_CACHE_BYTES = 32 << 20  # for each vocabulary; 50,000 subword labels take about 11 MB
SPELLING_CACHE_SIZE = 1 << 14


class _ThreadCaches(threading.local):
    """Kernels write to these without a lock, so each thread has its own."""

    def __init__(self) -> None:
        self.spelling_costs = np.zeros(SPELLING_CACHE_SIZE, SPELLING_CACHE_ENTRY)


class _VocabularyLexicons:
    """The lexicons of one vocabulary and their shared data, with no reference to the vocabulary."""

    def __init__(self, scorer: Scorer) -> None:
        model = scorer.model
        if isinstance(model, MixtureModel):  # mixtures with any weights share their vocabulary
            count = len(model.union.components)
            model = MixtureModel(model.union, [1 / count] * count)
        log_probs = model.compute_distribution(model.get_start_state(False))
        self._log_probs = np.fmax(log_probs, MIN_LOG_PROB)
        self._word_index = WordIndex(self._log_probs) if scorer.tokenizer.has_word_units else None
        get_size = _estimate_word_entry_bytes if self._word_index else estimate_entry_bytes
        self._cache = BoundedCache[Columns, Lexicon](MAX_CACHE_BYTES, get_size)

    def get_lexicon(self, scorer: Scorer, columns: Columns) -> Lexicon:
        lexicon = self._cache.entries.get(columns)
        if lexicon is None:
            labels = parse_labels(*columns)
            if self._word_index is None:
                lexicon = build_token_lexicon(scorer, self._log_probs, labels)
            else:
                lexicon = self._word_index.build_lexicon(scorer, labels)
            self._cache.set(columns, lexicon)
        return lexicon


def _estimate_word_entry_bytes(columns: Columns, lexicon: Lexicon) -> int:
    """Return the memory of `columns` and `lexicon`, without the arrays of its WordIndex."""
    shared_arrays = lexicon.arrays.trie, lexicon.arrays.unit_offsets, lexicon.token_ids
    return estimate_entry_bytes(columns, lexicon) - sum(map(estimate_bytes, shared_arrays))


_lexicons: WeakKeyDictionary[Vocabulary, _VocabularyLexicons] = WeakKeyDictionary()
_thread_caches: WeakKeyDictionary[Vocabulary, _ThreadCaches] = WeakKeyDictionary()


def get_spelling_cache(scorer: Scorer) -> Array:
    """Return the calling thread's cache of spelling costs under the vocabulary of `scorer`."""
    vocabulary = scorer.model.vocabulary
    caches = _thread_caches.get(vocabulary)
    if caches is None:
        caches = _thread_caches.setdefault(vocabulary, _ThreadCaches())
    return caches.spelling_costs


def get_lexicon(scorer: Scorer, columns: Columns) -> Lexicon:
    """Return the cached lexicon of `scorer.model` for the labels of `columns`."""
    vocabulary = scorer.model.vocabulary
    lexicons = _lexicons.get(vocabulary)
    if lexicons is None:
        lexicons = _lexicons.setdefault(vocabulary, _VocabularyLexicons(scorer))
    return lexicons.get_lexicon(scorer, columns)
