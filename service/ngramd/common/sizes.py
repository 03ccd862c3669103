"""Parsing and formatting sizes such as 100M, 1.5G and 2GiB."""

import re

from ngramd.errors import InputError

_SIZE = re.compile(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", re.IGNORECASE)


def parse_size(size: float | str, field: str) -> int:
    """Return `size` in bytes, or raise an InputError about the parameter `field`.

    K, M, G and T are powers of 1,000, and Ki, Mi, Gi and Ti of 1,024.
    """
    match = (
        _SIZE.fullmatch(str(size).strip()) if isinstance(size, str) or abs(size) < 1e18 else None
    )
    if not match:
        value = f"{size!r:.40}" if isinstance(size, str) or abs(size) < 1e18 else "a larger number"
        raise InputError(f"{field} must be a size such as 100M or 2G, got {value}.", field)
    number, prefix, binary = match.groups()
    power = " kmgt".index((prefix or " ").lower())
    return int(float(number) * (1024 if binary else 1000) ** power)


def format_size(size: int) -> str:
    """Return `size` bytes, rounded up, in a form that `parse_size` accepts."""
    power = min(max(len(str(size)) - 2, 0) // 3, 4)
    return f"{-(-size // 1000**power)}{' KMGT'[power]}".strip()
