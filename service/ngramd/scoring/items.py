"""Lists whose items are strings, or mappings of a text and a few more fields."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

from ngramd.errors import InputError

Item: TypeAlias = str | Mapping[str, Any]


def are_all_strings(items: Sequence[Item]) -> bool:
    try:
        "".join(items)  # type: ignore[arg-type]  # several times quicker than a loop
    except TypeError:
        return False
    return True


def extract_texts(items: Sequence[Item], field: str) -> Sequence[str]:
    """`items` itself, if all of them are strings."""
    if are_all_strings(items):
        return cast(Sequence[str], items)
    try:
        texts = [item if isinstance(item, str) else item["text"] for item in items]
        if are_all_strings(texts):
            return texts
    except (KeyError, TypeError, IndexError):
        pass
    raise InputError(f'Each of {field} must be a string, or a mapping with a "text".', field)


def column(items: Sequence[Item], key: str, default: Any = None) -> list[Any]:
    """One optional field of each item."""
    return [default if isinstance(item, str) else item.get(key, default) for item in items]
