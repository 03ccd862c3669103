"""The text before each arc, for models of characters or bytes.

Their arcs are joined without a separator, so a word or a run of spaces may span several arcs. A
prefix represents all texts after which an arc has the same tokens and adds as many words.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import regex

from ngramd.common.arrays import Int64Array
from ngramd.tokenization.unicode import WORD_CHARACTER

_WORD = WORD_CHARACTER.pattern
# Each prefix, with the pattern of the texts that it represents. The first match applies.
_PATTERNS = {
    "": r"^",
    " ": r"^\s+",
    "a ": r"\s",
    "0": r"\d",
    "0.": r"\d[.,]",
    "a": _WORD,
    "a'": rf"{_WORD}['’]",
    "a-": r"",
}
PREFIXES = tuple(_PATTERNS)
_ENDINGS = [regex.compile(rf"{pattern}\Z") for pattern in _PATTERNS.values()]


def compute_transitions(texts: Sequence[str]) -> Int64Array:
    """Return, at [i, j], the index in PREFIXES of the prefix of `PREFIXES[j] + texts[i]`."""
    # Only the last two characters of a text matter, and whether it is blank.
    endings = [text[-2:] if text.isspace() else "a"[: len(text) > 2] + text[-2:] for text in texts]
    rows = {ending: row for row, ending in enumerate(dict.fromkeys(endings))}
    table = list(map(_list_next_prefixes, rows))
    transitions: Int64Array = np.array(table, np.int64)[[rows[ending] for ending in endings]]
    return transitions


@lru_cache(maxsize=4096)
def _list_next_prefixes(ending: str) -> list[int]:
    return [_classify_text(prefix + ending) for prefix in PREFIXES]


def _classify_text(text: str) -> int:
    """Return the index in PREFIXES of the prefix that represents `text`."""
    return next(index for index, ending in enumerate(_ENDINGS) if ending.search(text))
