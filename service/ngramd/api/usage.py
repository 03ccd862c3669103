"""The data that a view records for the server's log and metrics."""

from typing import Any

from msgspec import Struct

USAGE = "ngramd.usage"  # a key of the WSGI environment
MIXTURE_NAME = "(mixture)"


class Usage(Struct, gc=False):
    model_name: str
    fingerprint: str
    cache_status: str
    token_count: int
    oov_count: int


def count_tokens(result: Any) -> tuple[int, int]:
    """Return the numbers of scored tokens and of unknown words that `result` reports."""
    sums: tuple[int, int] | None = getattr(result, "token_counts", None)
    if sums:
        return sums
    if hasattr(result, "tokens"):
        return result.tokens, result.oov
    items = getattr(result, "ranking", None) or getattr(result, "results", None)
    if not items:
        return 0, 0
    if hasattr(items[0], "tokens"):
        return sum([item.tokens for item in items]), sum([item.oov for item in items])
    token_counts, oov_counts = zip(*map(count_tokens, items), strict=True)
    return sum(token_counts), sum(oov_counts)
