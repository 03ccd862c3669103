"""Counting the occurrences of strings in a model's training corpus."""

import numpy as np

from ngramd.common.arrays import Int64Array
from ngramd.errors import InputError
from ngramd.schema.requests import CountRequest, Texts
from ngramd.schema.results import Count, Counts
from ngramd.scoring.items import extract_columns
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.boundaries import OOV, SKIPPED
from ngramd.tokenization.encoder import EncodedBatch
from ngramd.vocabulary.vocabulary import SPECIAL_TOKENS, UNK


def count_occurrences(scorer: Scorer, request: CountRequest) -> Count | Counts:
    """Return the count of `request.text`, or of each of `request.texts`."""
    items: Texts = (request.texts or []) if request.text is None else [request.text]
    counts, text_counts = count_texts(scorer, items, request.verbatim)
    ids = [None if isinstance(item, str) else item.id for item in items]
    columns = text_counts.T.tolist()
    results = list(map(Count, counts.tolist(), columns[OOV], ids, columns[SKIPPED]))
    return Counts(results) if request.text is None else results[0]


def count_texts(scorer: Scorer, items: Texts, verbatim: bool) -> tuple[Int64Array, Int64Array]:
    """Return the corpus count and the row of `text_counts` of each of `items`.

    No `<s>` or `</s>` is added to a text.
    """
    texts, contexts = extract_columns(items)
    for index, context in enumerate(contexts):
        if context is not None:
            message = f"texts[{index}].context does not apply to a count. Prepend it to the text."
            raise InputError(message, "texts")
    encoded = scorer.encode_texts(texts, False, verbatim, "texts")
    scorer.check_token_count(len(encoded.ids), False)
    counts = scorer.model.count_occurrences(encoded.ids, encoded.offsets)
    if counts is None:
        raise InputError(
            "Only a suffix array stores its corpus and can count in it. "
            'Use a single model of the kind "suffix-array".',
            "model",
        )
    if counts.dot(encoded.text_counts[:, OOV]):
        counts[_find_texts_with_unknown_words(encoded)] = 0
    return counts, encoded.text_counts


def _find_texts_with_unknown_words(encoded: EncodedBatch) -> Int64Array:
    """Return the rows of `encoded` with an unknown word other than a literal `<unk>`.

    Such a word must not match every `<unk>` of the corpus.
    """
    indices = np.flatnonzero(encoded.ids == UNK)
    indices = indices[[word != SPECIAL_TOKENS[UNK] for word in encoded.get_surface_forms(indices)]]
    return encoded.offsets.searchsorted(indices, side="right") - 1
