"""The units in which results count offsets in a text."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import Literal, Protocol, TypeAlias

OffsetUnit: TypeAlias = Literal["code-point", "utf-16"]

_SURROGATE_PAIR_CHARACTER = re.compile("[\U00010000-\U0010ffff]")


class Span(Protocol):
    start: int
    end: int


def convert_offsets(spans: Iterable[Span], text: str, unit: OffsetUnit) -> None:
    """Convert the offsets of `spans` in place, from the code points of `text` to `unit`."""
    if unit == "code-point" or text.isascii():
        return
    pair_offsets = [match.start() for match in _SURROGATE_PAIR_CHARACTER.finditer(text)]
    for span in spans:
        span.start += bisect_left(pair_offsets, span.start)
        span.end += bisect_left(pair_offsets, span.end)
