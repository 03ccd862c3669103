"""The labels of an acoustic model: what each one adds to the text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ngramd.errors import InputError

WORD_START = "▁"  # SentencePiece's prefix of a word's first piece
CONTINUATION = "##"  # WordPiece's prefix of a word's other pieces
SEPARATORS = ("|", "<space>")
_SPECIAL_LABEL = re.compile(r"<.+>|\[.+\]|")
_BLANK_LABEL = re.compile(r"[<\[](pad|blank|blk|b)[>\]]|", re.IGNORECASE)


class Label(NamedTuple):
    name: str  # as given
    text: str  # empty for a separator and for a silent label
    starts_word: bool
    is_silent: bool  # the blank, or a special label, which acts as a blank


def parse_labels(names: Sequence[str], blank_index: int) -> list[Label]:
    """Return a Label for each of `names`. A negative `blank_index` counts from the end."""
    if not -len(names) <= blank_index < len(names):
        message = f"blank_index must be an index into the {len(names)} labels, got {blank_index}."
        raise InputError(message, "blank_index")
    blank_index %= len(names)
    _check_blank(names, blank_index)
    is_wordpiece = any(name.startswith(CONTINUATION) and name.strip("#") for name in names)
    is_wordpiece &= not any(name.startswith(WORD_START) for name in names)
    labels = []
    for index, name in enumerate(names):
        if index == blank_index or (_SPECIAL_LABEL.fullmatch(name) and name not in SEPARATORS):
            labels.append(Label(name, "", False, True))
            continue
        if is_wordpiece:
            text, starts_word = name.removeprefix(CONTINUATION), not name.startswith(CONTINUATION)
        else:
            text = "" if name in SEPARATORS else name.replace(WORD_START, " ").lstrip()
            starts_word = text != name
        if re.search(r"[\s\0\ud800-\udfff]", text):
            raise InputError(
                f"labels[{index}] is {name!r:.40}, but a label must be valid Unicode without NUL, "
                f"and may have a space or {WORD_START} only at its start.",
                "labels",
            )
        labels.append(Label(name, text, starts_word, False))
    return labels


def _check_blank(names: Sequence[str], blank_index: int) -> None:
    """Raise an InputError if `names[blank_index]` is a text label and another name is a blank."""
    name = names[blank_index]
    if _BLANK_LABEL.fullmatch(name) or name in ("-", "_"):
        return
    is_special = _SPECIAL_LABEL.fullmatch(name) and name not in SEPARATORS
    for index, other_name in enumerate(() if is_special else names):
        if _BLANK_LABEL.fullmatch(other_name):
            raise InputError(
                f"blank_index={blank_index} selects the label {name!r:.40}, but the blank appears "
                f"to be {other_name!r}. Set blank_index={index}.",
                "blank_index",
            )
