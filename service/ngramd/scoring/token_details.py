"""`per_token`: each predicted token, its character offsets in its field, and its score."""

import itertools

import numpy as np

from ngramd.common.arrays import Int64Array
from ngramd.common.offsets import convert_offsets
from ngramd.schema.requests import ScoringOptions
from ngramd.schema.results import Token
from ngramd.scoring.log_base import finite_or_none, get_log_base_factor
from ngramd.scoring.scorer import ScoredBatch
from ngramd.tokenization.boundaries import SUFFIX_SPAN
from ngramd.tokenization.encoder import EncodedBatch
from ngramd.tokenization.offsets import compute_character_offsets
from ngramd.vocabulary.vocabulary import BOS, UNK, Vocabulary

MAX_UNKNOWN_WORD_LENGTH = 100  # characters shown; one in `following` is repeated per candidate


def build_token_details(
    vocabulary: Vocabulary, scored: ScoredBatch, options: ScoringOptions
) -> list[list[Token]]:
    """Return the predicted tokens of each text in `scored`, in the units of `options`."""
    encoded, following = scored.encoded, scored.following
    scale = get_log_base_factor(options.base)
    spans = compute_character_offsets(encoded)
    tokens, fields = (
        _get_token_texts(vocabulary, encoded, spans),
        np.full(len(spans), "text", object),
    )
    if following is not None:
        suffix_indices = np.flatnonzero(encoded.spans[:, 0] == SUFFIX_SPAN)
        source_indices, following_spans = (
            encoded.spans[suffix_indices, 1],
            compute_character_offsets(following),
        )
        tokens[suffix_indices] = _get_token_texts(vocabulary, following, following_spans)[
            source_indices
        ]
        spans[suffix_indices], fields[suffix_indices] = following_spans[source_indices], "following"
    is_predicted = encoded.ids != BOS
    all_tokens = list(
        map(
            Token,
            tokens[is_predicted].tolist(),
            fields[is_predicted].tolist(),
            *spans[is_predicted].T.tolist(),
            map(finite_or_none, (scored.log_probs[is_predicted] * scale).tolist()),
            scored.orders[is_predicted].tolist(),
            (encoded.ids[is_predicted] == UNK).tolist(),
        )
    )
    bounds = np.append(0, np.cumsum(is_predicted))[encoded.offsets].tolist()
    details = [all_tokens[start:end] for start, end in itertools.pairwise(bounds)]
    if (unit := options.offset_unit) != "code-point":
        for text, text_tokens in zip(encoded.source.input_texts, details, strict=True):
            convert_offsets((token for token in text_tokens if token.field == "text"), text, unit)
        if following is not None:
            suffix_tokens = (token for token in all_tokens if token.field == "following")
            convert_offsets(suffix_tokens, following.source.input_texts[0], unit)
    return details


def _get_token_texts(
    vocabulary: Vocabulary, encoded: EncodedBatch, spans: Int64Array
) -> np.ndarray:
    """Return each token of `encoded` as in `vocabulary`, or if unknown, its text at `spans`."""
    ids = encoded.ids.tolist()
    distinct_ids = dict.fromkeys(ids)
    words_by_id = dict(zip(distinct_ids, vocabulary.get_words(distinct_ids), strict=True))
    tokens = np.fromiter(map(words_by_id.__getitem__, ids), object, len(ids))
    unknown = np.flatnonzero((encoded.ids == UNK) & (encoded.spans[:, 0] != SUFFIX_SPAN))
    rows = np.searchsorted(encoded.offsets, unknown, "right") - 1
    texts = encoded.source.input_texts
    tokens[unknown] = [
        texts[row][start : min(end, start + MAX_UNKNOWN_WORD_LENGTH)]
        for row, (start, end) in zip(rows.tolist(), spans[unknown].tolist(), strict=True)
    ]
    return tokens
