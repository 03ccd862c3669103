"""Building the lexicon of a model of characters, bytes or subwords, in which a label is a unit."""

import itertools
from collections.abc import Sequence

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.decoding.ctc.byte_labels import (
    BYTE_VALUES,
    ESCAPED_CONTINUATION_BYTE,
    decode_bytes,
    encode_bytes,
)
from ngramd.decoding.ctc.labels import Label
from ngramd.decoding.ctc.lexicon import (
    COUNTS_AS_WORD,
    IDEOGRAPH,
    IS_UNIT,
    KeyFormat,
    LabelEntry,
    Lexicon,
    choose_case,
    get_text_flags,
    has_partial_characters,
    list_label_texts,
    pack_arrays,
)
from ngramd.decoding.ctc.spelling_check import check_spelling, select_sample
from ngramd.errors import InputError
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.characters import BYTE_TOKENS
from ngramd.tokenization.unicode import SPACE_TOKEN
from ngramd.tokenization.word_marks import WORD_START
from ngramd.vocabulary.prefix_trie import build_prefix_trie
from ngramd.vocabulary.vocabulary import FIRST_WORD, UNK

# The spelling of a byte token has no relation to the case of the byte.
_BYTE_CHARACTERS = {token: chr(byte) * (byte < 128) for token, byte in BYTE_VALUES.items()}


def build_token_lexicon(scorer: Scorer, log_probs: Float64Array, labels: list[Label]) -> Lexicon:
    """Return the lexicon of `labels` for `scorer`, whose unigrams have `log_probs`.

    Raises an InputError if the labels do not spell its tokens.
    """
    ids = {token: token_id for token_id, token in enumerate(scorer.model.vocabulary)}
    case = choose_case([_BYTE_CHARACTERS.get(token, token) for token in ids][FIRST_WORD:], labels)
    entries = [
        LabelEntry(
            column,
            get_text_flags(label)
            | IS_UNIT
            | COUNTS_AS_WORD * bool(IDEOGRAPH.fullmatch(label.text)),
            case.convert_text(label.text),
            "" if label.is_silent else chr(column + 1),
        )
        for column, label in enumerate(labels)
    ]
    has_bytes = has_partial_characters(labels)
    if scorer.tokenizer.counts_spaces:
        split = _split_bytes if scorer.tokenizer.name == "bytes" else _split_characters
        # The tokens are in the model's case, even where the output keeps that of the labels.
        texts = [case.fold(entry.add_spaces() if entry.text else " ") for entry in entries]
        sequences = [split(ids, text) for text in texts]
        if not has_bytes:
            _check_characters(scorer, log_probs, "".join(texts))
    else:
        sequences = [[token_id] for token_id in _find_pieces(ids, labels, entries)]
    sequences = [[token_id] for token_id in range(FIRST_WORD)] + sequences
    keys = [""] * FIRST_WORD + [entry.key for entry in entries]
    trie = build_prefix_trie(keys, np.array([log_probs[sequence].sum() for sequence in sequences]))
    unit_offsets = np.cumsum([0, *map(len, sequences)])
    return Lexicon(
        pack_arrays(entries, trie, unit_offsets, log_probs[UNK]),
        np.fromiter(itertools.chain.from_iterable(sequences), np.int32),
        list_label_texts(entries),
        KeyFormat(str, has_bytes),
    )


def _split_bytes(ids: dict[str, int], text: str) -> list[int]:
    """Return the id in `ids` of each UTF-8 byte of `text`."""
    return [ids.get(BYTE_TOKENS[byte], UNK) for byte in encode_bytes(text)]


def _split_characters(ids: dict[str, int], text: str) -> list[int]:
    """Return the id in `ids` of each character of `text`. An incomplete one is UNK, once.

    As in scoring, a model without a token for the space skips it.
    """
    text = text.replace(" ", SPACE_TOKEN if SPACE_TOKEN in ids else "")
    return [ids.get(character, UNK) for character in ESCAPED_CONTINUATION_BYTE.sub("", text)]


def _check_characters(scorer: Scorer, log_probs: Float64Array, label_text: str) -> None:
    """Raise an InputError unless `label_text` has the probable characters or bytes of `scorer`."""
    sample_ids = np.array(select_sample(log_probs), np.int64)
    tokens = scorer.model.vocabulary.get_words(sample_ids.tolist())
    label_keys = set(label_text) - {" "}
    if scorer.tokenizer.name == "bytes":
        tokens = [decode_bytes(bytes([BYTE_VALUES.get(token, 0)])) for token in tokens]
        label_keys = {decode_bytes(bytes([byte])) for byte in "".join(label_keys).encode()}
    check_spelling(label_keys, tokens, log_probs[sample_ids])


def _find_pieces(
    ids: dict[str, int], labels: Sequence[Label], entries: Sequence[LabelEntry]
) -> list[int]:
    """Return the id in `ids` of the subword piece of each of `labels`, or UNK if it has none.

    Raises an InputError unless most labels at a word boundary have a piece.
    """
    label_ids = []
    for label, entry in zip(labels, entries, strict=True):
        cased_name = label.name.replace(label.text, entry.text, 1)
        sentencepiece_name = WORD_START * label.starts_word + entry.text
        names = (cased_name, label.name, sentencepiece_name)
        label_ids.append(next((ids[name] for name in names if name in ids), UNK))
    # Character labels are pieces too, but the model has not seen words spelled with them.
    word_pieces = [
        token_id
        for token_id, label in zip(label_ids, labels, strict=True)
        if label.text and (label.starts_word or label.ends_word)
    ]
    # A model lacks the pieces that its corpus lacks, so its own tokens are counted too.
    if 2 * (len(word_pieces) - word_pieces.count(UNK)) <= min(len(word_pieces), len(ids) // 4):
        raise InputError(
            "The model's tokens are subwords, so labels must be the pieces of its tokenizer. "
            "For other labels, use a model of words or characters.",
            "labels",
        )
    return label_ids
