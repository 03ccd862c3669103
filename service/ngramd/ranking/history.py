"""A unigram cache of a document's earlier words (Kuhn and De Mori, 1990).

The cache is smoothed towards the model's unigram distribution P:

    P_cache(w) = (count(w) + PRIOR_WORD_COUNT * P(w)) / (history_length + PRIOR_WORD_COUNT)

The history term of a text is the sum of log(P_cache(w) / P(w)) over its words.
"""

import math

import numpy as np

from ngramd.common.arrays import Float64Array, Int32Array, Int64Array
from ngramd.jit import kernel
from ngramd.ranking.nbest import rank_lists
from ngramd.ranking.word_sequences import EncodedWords
from ngramd.schema.requests import RankList, RankOptions
from ngramd.scoring.scorer import Scorer

PRIOR_WORD_COUNT = 1_000
MIN_LOG_PROB = -50.0  # bounds the term of a word whose probability is 0 or undefined


class UnigramCache:
    """A unigram cache that gives the history terms of the first `text_count` texts of `words`."""

    def __init__(self, scorer: Scorer, words: EncodedWords, text_count: int) -> None:
        self._words = words
        self._counts, self._priors = map(words.allocate_table, (np.int64, np.float64))
        ids, vocabulary = np.unique(words.ids[: words.offsets[text_count]]), scorer.model.vocabulary
        texts = vocabulary.get_words(ids[ids < len(vocabulary)].tolist())
        texts += [words.unknown_words[i] for i in ids[len(texts) :] - len(vocabulary)]
        # A total includes the spelling cost, so an unknown word gains as much as a rare one.
        [result] = rank_lists(scorer, [RankList([*texts])], RankOptions(bos=False, eos=False))
        log_probs = np.full(len(ids), MIN_LOG_PROB)
        for word in result.ranking:
            if word.total is not None:
                log_probs[word.index] = max(word.total, MIN_LOG_PROB)
        self._priors[ids] = PRIOR_WORD_COUNT * np.exp(log_probs)

    def compute_terms(self, history: Int32Array, rows: Int64Array) -> Float64Array:
        """Return the history term of each text at `rows`, given the word ids in `history`."""
        ids, offsets, _ = self._words
        return _compute_terms(history, ids, offsets, rows, self._priors, self._counts)


@kernel
def _compute_terms(
    history: Int32Array,
    ids: Int32Array,
    offsets: Int64Array,
    rows: Int64Array,
    priors: Float64Array,
    counts: Int64Array,
) -> Float64Array:
    """Return the term of each text at `rows` given `history`. `counts` is zero before and after."""
    for word in history:
        counts[word] += 1
    terms, normalizer = np.zeros(len(rows), np.float64), math.log1p(len(history) / PRIOR_WORD_COUNT)
    for i in range(len(rows)):
        for word in ids[offsets[rows[i]] : offsets[rows[i] + 1]]:
            terms[i] += math.log1p(counts[word] / priors[word]) - normalizer
    for word in history:
        counts[word] = 0
    return terms
