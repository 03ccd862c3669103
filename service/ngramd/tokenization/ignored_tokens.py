"""Removing the tokens that a request tells the model to skip, such as `[NOISE]`."""

from collections.abc import Sequence

import regex

from ngramd.common.caching import memoize
from ngramd.tokenization.unicode import WORD_CHARACTER

MAX_CACHE_BYTES = 16 << 20
_PATTERN_BYTES = 192 << 10  # measured, of a compiled pattern of 100 short tokens
_PATTERN_BYTES_PER_CHARACTER = 64


def _estimate_pattern_bytes(arguments: tuple[tuple[str, ...], bool], _: object) -> int:
    return _PATTERN_BYTES + _PATTERN_BYTES_PER_CHARACTER * sum(map(len, arguments[0]))


@memoize(MAX_CACHE_BYTES, _estimate_pattern_bytes)
def compile_ignored_tokens(tokens: tuple[str, ...], verbatim: bool) -> regex.Pattern[str]:
    """Return a pattern that matches each of `tokens`, in any case unless `verbatim` is true.

    It does not match part of a word, such as "uh" in "uh-huh". A match includes the space before
    it, unless a word follows directly, so that removing it leaves one space.
    """
    word = WORD_CHARACTER.pattern
    is_outside_word = rf"(?:(?!{word})|(?<!{word}['’-]?))"
    ends_word = rf"(?:(?<!{word})|(?!['’-]?{word}))"
    token = rf"{is_outside_word}\L<tokens>{ends_word}"
    flags = 0 if verbatim else regex.IGNORECASE
    pattern = rf" {token}(?!{word})|{token}"
    return regex.compile(pattern, flags, cache_pattern=False, tokens=tokens)


def remove_ignored_tokens(
    texts: Sequence[str], tokens: Sequence[str] | None, verbatim: bool
) -> Sequence[str]:
    """Return `texts` without `tokens`, which match in any case unless `verbatim` is true."""
    if not tokens:
        return texts
    pattern = compile_ignored_tokens(tuple(tokens), verbatim)
    return [pattern.sub("", text) for text in texts]
