"""The labels of an acoustic model: what each one adds to the text.

The result depends only on the names and the blank's index, not on a language model or on frames.
"""

import re
import string
from collections.abc import Sequence
from typing import NamedTuple

from ngramd.decoding.ctc.byte_labels import BYTE_VALUES, decode_bytes, find_byte_alphabet
from ngramd.errors import InputError
from ngramd.tokenization.word_marks import WORD_START, is_separator

# `⁇` is how SentencePiece and pyctcdecode print the unknown token.
_SPECIAL_LABEL = re.compile(r"<.+>|\[.+\]|⁇|▁⁇▁|", re.DOTALL)
_INVALID_TEXT = re.compile(r"[\s\0]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_CONTROL_CHARACTERS = re.compile(r"[\0-\x08\x0e-\x1b\x7f]")  # other than whitespace
_REPETITION_LABEL = "<1>"  # wav2letter's first replabel
MIN_PUNCTUATION_COUNT = 10


class Label(NamedTuple):
    """`text` is empty for a separator and for a silent label.

    It has a surrogate escape for each byte of an incomplete UTF-8 character.
    """

    name: str  # as given
    text: str
    starts_word: bool
    ends_word: bool
    is_silent: bool  # the blank, or a special label, which acts as a blank


class PieceMark(NamedTuple):
    """The affix by which a family of subword tokenizers marks word boundaries."""

    affix: str
    is_prefix: bool
    is_boundary: bool  # if false, the labels without `affix` are those at a boundary

    def remove_affix(self, name: str) -> str:
        return name.removeprefix(self.affix) if self.is_prefix else name.removesuffix(self.affix)

    def count_pieces(self, names: Sequence[str]) -> int:
        """Return the number of `names` that have `affix`, and other characters than its own."""
        has_affix = str.startswith if self.is_prefix else str.endswith
        return sum(bool(name.strip(self.affix)) for name in names if has_affix(name, self.affix))


SENTENCEPIECE_MARK = PieceMark(WORD_START, is_prefix=True, is_boundary=True)
BYTE_LEVEL_MARK = PieceMark("Ġ", is_prefix=True, is_boundary=True)
PIECE_MARKS = (
    SENTENCEPIECE_MARK,
    BYTE_LEVEL_MARK,
    PieceMark("##", is_prefix=True, is_boundary=False),  # WordPiece
    PieceMark("@@", is_prefix=False, is_boundary=False),  # subword-nmt
    PieceMark("</w>", is_prefix=False, is_boundary=True),
    PieceMark("_EOW", is_prefix=False, is_boundary=True),  # fairseq
    PieceMark("|", is_prefix=True, is_boundary=True),  # wav2letter's separators, on either side
    PieceMark("|", is_prefix=False, is_boundary=True),
    PieceMark("_", is_prefix=True, is_boundary=True),
    PieceMark("_", is_prefix=False, is_boundary=True),
)


def is_special(name: str) -> bool:
    """Return whether the label `name`, such as `<unk>`, adds neither text nor a word boundary."""
    if not _SPECIAL_LABEL.fullmatch(name):
        return False
    return not (is_separator(name) or name in BYTE_VALUES or name.endswith("</w>"))


def parse_labels(names: Sequence[str], blank_index: int) -> list[Label]:
    """Return a Label for each of `names`, of which the one at `blank_index` is the blank."""
    if _REPETITION_LABEL in names:
        raise InputError(
            f"labels has {_REPETITION_LABEL}, which repeats the previous letter in wav2letter's "
            "ASG criterion. Only CTC output is supported: use a model trained with replabel=0.",
            "labels",
        )
    is_silent = list(map(is_special, names))
    is_silent[blank_index] = True
    text_names = [name for name, silent in zip(names, is_silent, strict=True) if not silent]
    if _SURROGATE.search("".join(text_names)):
        raise InputError("labels must be valid Unicode, but has a lone surrogate.", "labels")
    mark = _find_piece_mark(text_names)
    byte_alphabet = find_byte_alphabet(text_names, mark is BYTE_LEVEL_MARK)
    labels = []
    for index, name in enumerate(names):
        label = Label(name, "", False, False, True)
        if not is_silent[index]:
            label = _parse_label(name, mark, byte_alphabet)
        if _INVALID_TEXT.search(label.text):
            raise InputError(
                f"labels[{index}] is {name!r:.40}, but a label may have a space or {WORD_START} "
                "only at its start or end, and no NUL.",
                "labels",
            )
        labels.append(label)
    return labels


def _find_piece_mark(names: Sequence[str]) -> PieceMark:
    """Return the mark that most of `names` have, or one that is the only separator among them."""
    has_separator = any(map(is_separator, names))
    # Beside a separator, an underscore is part of a name such as `_noise`.
    marks = [mark for mark in PIECE_MARKS if not (has_separator and mark.affix == "_")]
    counts = [mark.count_pieces(names) for mark in marks]
    if max(counts):
        return marks[counts.index(max(counts))]
    # In a full character set, as of text recognition, `_` is one punctuation character among many.
    if (
        not has_separator
        and len(set(string.punctuation).intersection(names)) < MIN_PUNCTUATION_COUNT
    ):
        for mark in marks:
            if mark.is_boundary and mark.affix in names:
                return mark
    return SENTENCEPIECE_MARK


def _parse_label(name: str, mark: PieceMark, byte_alphabet: dict[int, int] | None) -> Label:
    """Return the Label of `name`. `byte_alphabet` maps its characters to bytes, if it has bytes."""
    is_text_byte = name == "|" and byte_alphabet is not None
    if is_separator(name) and not is_text_byte:
        return Label(name, "", True, True, False)
    if name in BYTE_VALUES:
        spaced_text = decode_bytes(bytes([BYTE_VALUES[name]]))
    else:
        spaced_text = _replace_mark(name, mark)
        if byte_alphabet is not None:
            spaced_text = decode_bytes(spaced_text.translate(byte_alphabet).encode("latin-1"))
    if name in BYTE_VALUES or byte_alphabet is not None:
        spaced_text = _CONTROL_CHARACTERS.sub("", spaced_text)
    starts_word, ends_word = spaced_text[:1].isspace(), spaced_text[-1:].isspace()
    return Label(name, spaced_text.strip(), starts_word, ends_word, not spaced_text)


def _replace_mark(name: str, mark: PieceMark) -> str:
    """Return `name` without the affix of `mark`, and with a space at each word boundary."""
    text = mark.remove_affix(name) if mark.is_boundary or name != mark.affix else name
    if (text != name) == mark.is_boundary:
        text = " " + text if mark.is_prefix else text + " "
    return text.replace(WORD_START, " ")
