"""The tokens of a model that stand for each token of a generator, such as Whisper.

Both have the same pieces, but the model's text may lack most of them, capitals and punctuation.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import regex

from ngramd.errors import InputError
from ngramd.models.base import LanguageModel
from ngramd.tokenization.base import ATTACHED, SENTENCE_START, Tokenizer
from ngramd.tokenization.subwords import SubwordTokenizer
from ngramd.vocabulary.vocabulary import EOS, FIRST_WORD, UNK

Encoding: TypeAlias = tuple[int, ...]  # ids of the model; empty for a token that it skips

MIN_SHARED_TOKEN_RATIO = 0.99
MIN_PUNCTUATION_PROB = 0.01  # the total unigram probability; less is a stray mark in the corpus
TRAINING_HINT = (
    'Save the tokenizer with tokenizer.save_pretrained("tokenizer"), and run: '
    "ngramd train corpus.txt -o model.ngram --tokenizer tokenizer/tokenizer.json"
)
_PUNCTUATION = regex.compile(r' ?[\p{Terminal_Punctuation}…¿¡"“”„«»]+')
_TERMINATOR = regex.compile(r"[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\"']*$")
_LINE_BREAK = regex.compile(r"\s*[\n\r]\s*")


class TokenMapping(NamedTuple):
    """Each field is indexed by the generator's token id."""

    encodings: list[Encoding]
    start_encodings: dict[int, Encoding]  # the alternatives at the start of a sentence
    terminators: frozenset[int]  # the punctuation after which a sentence may end
    separators: frozenset[int]  # line breaks, and the punctuation of a model that has none


def map_tokens(
    model: LanguageModel,
    tokenizer: Tokenizer,
    pieces: Mapping[int, str],
    end_ids: Collection[int],
) -> TokenMapping:
    """Return the mapping of a generator's text `pieces` and `end_ids`. Other ids are skipped.

    Raises InputError unless `model`, whose tokenizer is `tokenizer`, consists of those pieces.
    """
    if not isinstance(tokenizer, SubwordTokenizer):
        raise InputError(
            f"model has the tokenizer {tokenizer.name}, but fusion needs a model of the "
            f"generator's own tokens. {TRAINING_HINT}",
            "model",
        )
    backend = tokenizer.backend
    piece_tokens = {piece: backend.tokens[index] for index, piece in backend.pieces.items()}
    tokens = {
        index: piece_tokens[piece] for index, piece in pieces.items() if piece in piece_tokens
    }
    model_ids = model.vocabulary.find_tokens(list(tokens.values())).tolist()
    _check_shared_tokens(model, list(piece_tokens.values()), model_ids)

    encodings: list[Encoding] = [()] * (max([*pieces, *end_ids]) + 1)
    for index in pieces:
        encodings[index] = (UNK,)
    for index, model_id in zip(tokens, model_ids, strict=True):
        if model_id >= FIRST_WORD:
            encodings[index] = (model_id,)
    texts = {index: tokenizer.join_tokens([token], True) for index, token in tokens.items()}
    printable_texts = {index: text for index, text in texts.items() if text.isprintable()}
    variants = _find_case_variants(printable_texts, encodings)
    for index, encoding in _encode_known_texts(model, tokenizer, variants, ATTACHED).items():
        encodings[index] = encoding
    start_encodings = {}
    if not (backend.implies_space or tokenizer.config.leading_space):
        # The model learned a sentence's first word without the space that the generator emits.
        words = {i: text for i, text in (printable_texts | variants).items() if text[:1] == " "}
        start_encodings = _encode_known_texts(model, tokenizer, words, SENTENCE_START)

    terminators = frozenset(index for index, text in texts.items() if _TERMINATOR.search(text))
    marks = [index for index, text in texts.items() if _PUNCTUATION.fullmatch(text)]
    fixed_encodings: dict[int, Encoding] = {}
    if not _has_punctuation(model, [encodings[index][0] for index in marks]):
        fixed_encodings = {index: (EOS,) if index in terminators else () for index in marks}
    line_breaks = [index for index, text in texts.items() if _LINE_BREAK.fullmatch(text)]
    fixed_encodings |= dict.fromkeys([*line_breaks, *end_ids], (EOS,))
    separators = frozenset(fixed_encodings).difference(end_ids)
    for index, encoding in fixed_encodings.items():
        encodings[index] = encoding
        start_encodings.pop(index, None)
    return TokenMapping(encodings, start_encodings, terminators, separators)


def _check_shared_tokens(
    model: LanguageModel, own_tokens: Sequence[str], shared_ids: Sequence[int]
) -> None:
    """Raise InputError unless `shared_ids` has nearly all of the `own_tokens` that `model` has."""
    own_ids = model.vocabulary.find_tokens(own_tokens)
    own_ids = own_ids[own_ids >= FIRST_WORD]
    missing_ids = np.setdiff1d(own_ids, shared_ids)
    if len(missing_ids) > (1 - MIN_SHARED_TOKEN_RATIO) * len(own_ids):
        [example] = model.vocabulary.get_words(missing_ids[:1].tolist())
        raise InputError(
            f"model was trained with another tokenizer: {len(missing_ids):,} of its "
            f"{len(own_ids):,} tokens, such as {example!r:.40}, are not in tokenizer. "
            f"{TRAINING_HINT}",
            "model",
        )


def _find_case_variants(texts: Mapping[int, str], encodings: Sequence[Encoding]) -> dict[int, str]:
    """Return the unknown `texts` in the case of most known ones, where that changes them."""
    known_texts = [text for index, text in texts.items() if encodings[index] != (UNK,)]
    is_upper = sum(map(str.isupper, known_texts)) > sum(map(str.islower, known_texts))
    convert_case = str.upper if is_upper else str.lower
    return {
        index: variant
        for index, text in texts.items()
        if encodings[index] == (UNK,) and (variant := convert_case(text)) != text
    }


def _encode_known_texts(
    model: LanguageModel, tokenizer: Tokenizer, texts: Mapping[int, str], junction: int
) -> dict[int, Encoding]:
    """Return the encoding after `junction` of each of `texts` whose tokens `model` all has."""
    if not texts:
        return {}
    joined = tokenizer.to_tokens("\0".join(texts.values()), np.array([junction], np.uint8))
    encodings = {}
    for index, line in zip(texts, joined.split("\0"), strict=True):
        ids = model.vocabulary.find_tokens([token for token in line.split(" ") if token]).tolist()
        if ids and min(ids) >= FIRST_WORD:
            encodings[index] = tuple(ids)
    return encodings


def _has_punctuation(model: LanguageModel, mark_ids: Sequence[int]) -> bool:
    """Return whether the tokens `mark_ids` are as frequent in `model` as in punctuated text."""
    log_probs = model.compute_distribution(model.get_start_state(False))
    known_ids = [index for index in mark_ids if index != UNK]
    return bool(np.exp(log_probs[known_ids]).sum() >= MIN_PUNCTUATION_PROB)
