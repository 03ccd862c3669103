"""Matching the tokens of another toolkit's model to a tokenizer.

Toolkits write the units of a character or subword model in their own notations. A token that the
tokenizer never produces is unreachable, so such tokens are renamed, or the model is rejected.
"""

from collections.abc import Sequence

import numpy as np

from ngramd.errors import InputError
from ngramd.formats.ngram_stream import NgramStream
from ngramd.formats.unigrams import find_subword_mark, has_letter_tokens, list_tokens
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.characters import BYTE_TOKENS
from ngramd.tokenization.subwords import SubwordTokenizer
from ngramd.tokenization.unicode import SPACE_TOKEN
from ngramd.tokenization.word_marks import is_separator
from ngramd.vocabulary.vocabulary import SPECIAL_TOKENS, Vocabulary

NEMO_CODE_OFFSET = 100  # NeMo writes the piece with the id n as the code point n + 100
_NEMO_CONTROL_CHARACTERS = frozenset(map(chr, range(0x7F, 0xA0)))  # the ids 27 to 59
_SEPARATOR_SYMBOLS = ("|", "_", "#")  # which may also be characters of the text
MIN_SEPARATOR_LOG10_PROB = -2.0  # as a 1-gram, of one of those symbols
MIN_CHARACTER_ORDER = 3  # below it, letters without a separator are the words of a spelling task
MIN_MATCHING_FRACTION = 0.5  # of the tokens, which the tokenizer must be able to produce


def check_word_tokens(stream: NgramStream, file_name: str) -> None:
    """Raise an InputError if the tokens of `stream`, the file `file_name`, are parts of words.

    Its tokenizer then depends on whether the text that it will score is already split.
    """
    tokens = list_tokens(stream.vocabulary)
    remedy = 'tokenizer="FILE" to the model\'s SentencePiece or Hugging Face file'
    if _has_nemo_codes(tokens):
        units = "the ids of subword pieces, as NeMo writes them"
    elif has_letter_tokens(tokens):
        separator = _find_separator(stream, tokens)
        if separator is None and len(stream.counts) < MIN_CHARACTER_ORDER:
            return
        units = f"characters, with {separator} for the space" if separator else "characters"
        remedy = 'tokenizer="characters"'
    elif mark := find_subword_mark(stream.vocabulary, stream.unigrams):
        units = f"subword pieces, marked with {mark}"
    else:
        return
    raise InputError(
        f"The tokens of {file_name} are {units}, so raw text would be scored as unknown words. Set "
        f'{remedy}, or tokenizer="whitespace" if your text is already split into those tokens.',
        "tokenizer",
    )


def rename_tokens(stream: NgramStream, tokenizer: Tokenizer, file_name: str) -> NgramStream:
    """Return `stream`, the file `file_name`, with its tokens as `tokenizer` writes them.

    Returns `stream` itself if they already are. Raises an InputError if most have no such form.
    """
    if tokenizer.has_word_units:
        return stream
    tokens = list_tokens(stream.vocabulary)
    if isinstance(tokenizer, SubwordTokenizer):
        new_tokens = _replace_piece_ids(tokens, tokenizer.backend.tokens)
        matching_count = _count_pieces(new_tokens, tokenizer)
        units = "pieces of that tokenizer, or their ids"
    elif tokenizer.name == "characters":
        separator = _find_separator(stream, tokens)
        new_tokens = [SPACE_TOKEN if token == separator else token for token in tokens]
        matching_count = 0 if _has_nemo_codes(tokens) else sum(len(t) == 1 for t in new_tokens)
        units = "characters of a text"
    else:
        new_tokens = tokens
        matching_count = len(set(BYTE_TOKENS).intersection(tokens))
        units = "bytes such as <0x61>"
    if matching_count < MIN_MATCHING_FRACTION * len(tokens):
        raise InputError(
            f"Only {matching_count:,} of the {len(tokens):,} tokens of {file_name} are {units}, so "
            "text would be scored as unknown words. Set tokenizer to the one that split the "
            'model\'s corpus, or to "whitespace" if your text is already split.',
            "tokenizer",
        )
    if new_tokens == tokens:
        return stream
    return stream._replace(vocabulary=Vocabulary.from_text(" ".join(new_tokens).encode())[0])


def _find_separator(stream: NgramStream, tokens: Sequence[str]) -> str | None:
    """Return the one of `tokens` that stands for the space in the character model `stream`."""
    if SPACE_TOKEN in tokens:
        return SPACE_TOKEN
    for token in tokens:
        if len(token) > 1 and is_separator(token):
            return token
    unigrams = stream.unigrams
    for symbol in _SEPARATOR_SYMBOLS:
        is_symbol = unigrams.ids[:, 0] == stream.vocabulary.find_tokens([symbol])[0]
        if np.any(unigrams.log_probs[is_symbol] >= MIN_SEPARATOR_LOG10_PROB):
            return symbol
    return None


def _has_nemo_codes(tokens: Sequence[str]) -> bool:
    """Return whether `tokens` are piece ids as code points. No text has such control characters."""
    are_codes = all(len(token) == 1 and ord(token) >= NEMO_CODE_OFFSET for token in tokens)
    return are_codes and not _NEMO_CONTROL_CHARACTERS.isdisjoint(tokens)


def _count_pieces(tokens: Sequence[str], tokenizer: SubwordTokenizer) -> int:
    """Return the number of `tokens` that `tokenizer` produces, or 0 if they are bare letters."""
    if has_letter_tokens(tokens) and tokenizer.backend.word_start not in "".join(tokens):
        return 0
    pieces = set(tokenizer.backend.tokens.values())
    # SentencePiece keeps an unknown character as a token, and a corpus may have very many.
    keeps_characters = tokenizer.name == "sentencepiece" and any(len(token) > 1 for token in tokens)
    return sum(token in pieces or (keeps_characters and len(token) == 1) for token in tokens)


def _replace_piece_ids(tokens: list[str], pieces: dict[int, str]) -> list[str]:
    """Return the piece of each of `tokens` if they are ids of `pieces`, or else `tokens`.

    An id is a decimal number, or a code point as NeMo writes it.
    """
    if set(pieces.values()).issuperset(tokens):
        return tokens
    if all(token.isascii() and token.isdecimal() and len(token) < 10 for token in tokens):
        ids = list(map(int, tokens))
    elif all(len(token) == 1 for token in tokens):
        ids = [ord(token) - NEMO_CODE_OFFSET for token in tokens]
    else:
        return tokens
    if not pieces.keys() >= set(ids):
        return tokens
    # The model has its own special tokens, and each word needs a distinct name.
    new_tokens = [f"<id:{i}>" if pieces[i] in SPECIAL_TOKENS else pieces[i] for i in ids]
    return new_tokens if len(set(new_tokens)) == len(tokens) else tokens
