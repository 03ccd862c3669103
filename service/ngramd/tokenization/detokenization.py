"""The conventions for spaces between words and punctuation in written text."""

from collections.abc import Iterable

import regex

from ngramd.tokenization.unicode import UNSPACED_PATTERN, WORD_CHARACTER

_QUOTES = ("'", '"')  # ASCII quotes, which alternately open and close
_UNSPACED = regex.compile(UNSPACED_PATTERN)
_IN_WORD = regex.compile(f"'|{WORD_CHARACTER.pattern}")
_CLOSING = r"\p{Terminal_Punctuation}\p{Pe}\p{Pf}\p{Pd}%…/"
_OPENING = r"\p{Ps}\p{Pi}\p{Sc}¿¡#"
_NO_SPACE_BEFORE = regex.compile(f"[{_CLOSING}]")
_NO_SPACE_AFTER = regex.compile(rf"[{_OPENING}\p{{Pd}}/]")
_ATTACHES_LEFT = regex.compile(
    rf"(?![-.]\d)[{_CLOSING}\p{{M}}]|{UNSPACED_PATTERN}|['\"](?!\w)|'(?i:s|t|d|m|re|ve|ll)\b"
)
_ATTACHES_RIGHT = regex.compile(
    rf"(?r)(?:[{_OPENING}]|{UNSPACED_PATTERN}|(?<=\S)[\p{{Pd}}/]|(?<![^\s\p{{Ps}}])['\"])"
)


def detokenize_words(tokens: Iterable[str]) -> str:
    """Return a text that the `words+punctuation` tokenizer splits into `tokens`."""
    parts, open_quotes = list[str](), set[str]()
    previous, is_attached = "", True
    for token in tokens:
        closes_quote = token in open_quotes
        if token in _QUOTES:
            open_quotes ^= {token}
        if _UNSPACED.match(previous) or _UNSPACED.match(token):
            is_attached |= not (_IN_WORD.match(previous) and _IN_WORD.match(token))
        is_attached |= closes_quote or bool(_NO_SPACE_BEFORE.match(token))
        parts.append(token if is_attached else " " + token)
        previous = token
        is_attached = token in open_quotes or bool(_NO_SPACE_AFTER.match(token))
    return "".join(parts)


def attaches_left(text: str) -> bool:
    """Return whether `text` is written with no space before it, as "," and "'s" are."""
    return bool(_ATTACHES_LEFT.match(text))


def attaches_right(text: str) -> bool:
    """Return whether `text` is written with no space after it, as "(" and "well-" are."""
    return bool(_ATTACHES_RIGHT.match(text))
