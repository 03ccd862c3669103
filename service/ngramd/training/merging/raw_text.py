"""Tokenizing raw text for a model whose own corpus another program had tokenized.

Such a model scores `market,` as `market`, by the OOV fallback. If it learned `market,` as a word,
that word would have none of the contexts of `market`. So new text is split as a query is.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import regex

from ngramd.formats.records.texts import read_evaluation_texts
from ngramd.model import Model
from ngramd.schema.results import Token
from ngramd.tokenization.state import SPLIT_CHARACTERS
from ngramd.tokenization.unicode import SPACE_TOKEN, normalize_apostrophes
from ngramd.vocabulary.vocabulary import EOS, SPECIAL_TOKENS

# Fractions of the vocabulary. A model of untokenized text has several times the first.
MIN_PUNCTUATED_FRACTION = 0.05
MIN_COMPOUND_FRACTION = 0.001
TEXTS_PER_BATCH = 1_000
_PUNCTUATED_WORD = re.compile(r"\w[,.;:!?]$", re.MULTILINE)
_CLAUSE_PUNCTUATION = regex.compile(r"\p{Terminal_Punctuation}")
_PUNCTUATION = regex.compile(r"\p{P}")
_JOINER = re.compile(r"(?<=[^\W_])(?:[^\w\s']|_)(?=[^\W_])")
_SYMBOL = re.compile(r"[^\w\s']|_|\B'|'\B")  # anything but an apostrophe inside a word
_TAG = r"(?<!\S)(?:\[[\w/-]+\]|<[\w/-]+>)(?!\S)"  # such as [noise]
_SYMBOL_TOKEN = r"(?<!\S)[^\w\s]+(?!\S)"
_WORD_CHARACTER = re.compile(r"[^\W_]")


def expects_split_punctuation(base: Model) -> bool:
    """Return whether `base` is a `whitespace` model whose words do not end in punctuation.

    So does a model of characters that has no punctuation.
    """
    if base.stored.tokenizer.split_mode == SPLIT_CHARACTERS:
        return not any(map(_CLAUSE_PUNCTUATION.fullmatch, base.vocabulary()))
    if not base.stored.tokenizer.expects_tokens:
        return False
    words = list(base.vocabulary())
    punctuated_count = len(_PUNCTUATED_WORD.findall("\n".join(words)))
    return punctuated_count <= max(MIN_PUNCTUATED_FRACTION * len(words), 1)


def tokenize_lines(base: Model, lines: Iterable[str]) -> Iterator[str]:
    """Yield the sentences of `lines`, with a space between the tokens that `base` would score."""
    prose, kept_pattern = base.stored.tokenizer.prose, _compile_kept_pattern(base)
    texts = read_evaluation_texts(lines, prose)
    while batch := list(itertools.islice(texts, TEXTS_PER_BATCH)):
        raw_indices = [index for index, text in enumerate(batch) if _SYMBOL.search(text)]
        raw_texts = [batch[index] for index in raw_indices]
        scores: Any = base.explain(raw_texts, measure="log_probability")
        for index, score in zip(raw_indices, scores.results, strict=True):
            if base.stored.tokenizer.counts_spaces:
                batch[index] = _join_characters(batch[index], score.per_token)
            else:
                batch[index] = _join_tokens(batch[index], score.per_token, kept_pattern)
        for sentence in "\n".join(batch).split("\n"):
            yield from (sentence, "") if prose else (sentence,)


def _compile_kept_pattern(base: Model) -> re.Pattern[str]:
    """Return the pattern of the new tokens that stay whole, because `base` has others like them.

    These are tags, compounds such as `e-mail`, and symbols if `base` has punctuation tokens.
    """
    words = list(base.vocabulary())
    joiner_counts = Counter(_JOINER.findall("\n".join(words)))
    min_count = MIN_COMPOUND_FRACTION * len(words)
    patterns = [_TAG]
    if joiners := "".join(joiner for joiner, count in joiner_counts.items() if count >= min_count):
        part = r"[^\W_]+(?:'[^\W_]+)?"
        patterns.append(rf"(?<![^\W_]){part}(?:[{re.escape(joiners)}]{part})+")
    if "," in base or "." in base:
        patterns.append(_SYMBOL_TOKEN)
    return re.compile("|".join(patterns))


def _join_tokens(text: str, tokens: list[Token], kept_pattern: re.Pattern[str]) -> str:
    """Return the `tokens` of `text` as they are written, with a line for each sentence.

    A match of `kept_pattern` replaces the tokens in it. An unknown token of symbols is omitted.
    """
    pieces = [(*match.span(), match[0]) for match in kept_pattern.finditer(text)]
    for token in tokens:
        if token.token == SPECIAL_TOKENS[EOS] and not token.oov:
            pieces.append((token.start, token.start, "\n"))
        elif not token.oov:
            pieces.append((token.start, token.end, _get_spelling(text, token)))
        elif _WORD_CHARACTER.search(word := text[token.start : token.end]):
            pieces.append((token.start, token.end, normalize_apostrophes(word)))
    pieces.sort(key=lambda piece: (piece[0], piece[2] != "\n", -piece[1]))
    words, previous_end = [], 0
    for start, end, word in pieces:
        if start >= previous_end:
            words.append(word)
            previous_end = end
    return " ".join(words)


def _join_characters(text: str, tokens: list[Token]) -> str:
    """Return the `tokens` of `text`, a line for each sentence, without unknown punctuation."""
    characters = []
    for token in tokens:
        if token.token == SPECIAL_TOKENS[EOS] and not token.oov:
            characters.append("\n")
        elif not token.oov:
            characters.append(_get_spelling(text, token))
        else:
            characters.append(_PUNCTUATION.sub("", text[token.start : token.end]))
    return "".join(characters).replace(SPACE_TOKEN, " ")


def _get_spelling(text: str, token: Token) -> str:
    """Return the known `token` of `text` as the model spells it, unless they differ only in case.

    The case of new text is converted later, if at all.
    """
    written = text[token.start : token.end]
    return written if written.lower() == token.token.lower() else token.token
