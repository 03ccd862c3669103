"""Reading a KenLM binary file as an n-gram stream."""

from pathlib import Path

import numpy as np

from ngramd.common.parallel import Workers
from ngramd.formats.kenlm_binary.binary_file import BinaryFile
from ngramd.formats.kenlm_binary.probing import Allocator, ProbingReader
from ngramd.formats.kenlm_binary.trie import TrieReader
from ngramd.formats.kenlm_binary.word_strings import WordSource, read_word_strings
from ngramd.formats.ngram_stream import NgramStream
from ngramd.formats.unigrams import build_unigrams


def read_kenlm_binary(
    path: Path, vocabulary: WordSource, workers: Workers, allocate_zeros: Allocator
) -> NgramStream:
    """Return the entries of the KenLM binary `path`. Orders above the first are read lazily.

    `vocabulary` supplies the words of a file that has only their hashes. `allocate_zeros` provides
    the arrays whose size depends on the number of n-grams.
    """
    file = BinaryFile(path)
    reader = TrieReader(file) if file.is_trie else ProbingReader(file, allocate_zeros)
    file.check_values(reader.log_probs, reader.backoffs, 1)
    words = read_word_strings(file, reader.end_offset, reader.word_hashes, vocabulary)
    model_vocabulary, unigrams = build_unigrams(words, reader.log_probs, reader.backoffs, str(path))
    word_ids = unigrams.ids[:, 0].copy()
    # A word that the ARPA file listed twice has two ids, of which KenLM uses one.
    by_preference = np.argsort(~reader.is_preferred_id, kind="stable")
    used_ids = by_preference[np.unique(word_ids[by_preference], return_index=True)[1]]
    return NgramStream(
        model_vocabulary,
        file.counts,
        unigrams.select_rows(used_ids),
        reader.read_ngrams(word_ids, workers),
        missing_prefix_error=file.make_corruption_error("an n-gram's context is missing"),
    )
