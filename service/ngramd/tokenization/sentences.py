"""Segmenting hard-wrapped prose into one sentence per line. Only whitespace changes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import regex
from sentencex import segment

from ngramd.common.arrays import Int64Array, UInt8Array
from ngramd.common.cancellation import check_cancellation
from ngramd.jit import kernel
from ngramd.jit.pointers import get_pointer, load8
from ngramd.tokenization.unicode import (
    IDEOGRAPH,
    LOWER_A,
    LOWER_Z,
    UNSPACED_PATTERN,
    decode_character,
    get_class_table,
    read_class,
)
from ngramd.vocabulary.scanner import NUL, SPACE

LANGUAGE = "en"  # of the abbreviations; the terminators of other scripts count too
WINDOW_CHARACTERS = 1 << 15  # of a paragraph, that the segmenter receives at once

_UNSPACED_WRAP = regex.compile(rf"\n(?<={UNSPACED_PATTERN}\n)(?={UNSPACED_PATTERN})")
_WIDE_SPACE = regex.compile(r"[^\S\0-\x7f]")
_PADDING = "\f"
_MAX_UNPADDED_TERMINATORS = 64
# Ends between a terminator and a letter, where whitespace changes no boundary, if it can.
_UNSPACED_RUN = regex.compile(r"(?:\G|(?<!\S))\S{64}(?:\S{0,192}?[。！？।](?=\p{Lo})|\S{192})")
_INNER_PUNCTUATION = tuple(map(ord, ",'-’"))  # which never ends a sentence
_FINAL_PUNCTUATION = tuple(map(ord, ".!?"))


def segment_texts(texts: Sequence[str], joined: str, is_context: bool) -> str:
    """Return `segment_sentences` of each of `texts`, NUL-separated as they are in `joined`."""
    utf8 = joined.encode() + b"\0"
    rows = _find_segmentable_texts(utf8, len(texts), get_class_table(), is_context)
    if not len(rows):
        return joined
    segmented = list(texts)
    for row in rows.tolist():
        segmented[row] = segment_sentences(texts[row], is_context)
    return "\0".join(segmented)


@kernel
def _find_segmentable_texts(
    utf8: bytes, text_count: int, class_table: UInt8Array, is_context: bool
) -> Int64Array:
    """Return the indices of the `text_count` texts in `utf8` that segmentation may change.

    Each text ends with NUL. The others have only words, spaces, inner punctuation and, unless
    `is_context` is true, at most one final terminator.
    """
    rows, count = np.empty(text_count, np.int64), 0
    position = get_pointer(utf8)
    for row in range(text_count):
        is_segmentable = False
        while load8(position) != NUL:
            byte = load8(position)
            if (LOWER_A <= byte | 0x20 <= LOWER_Z) | (byte == SPACE):
                position += 1
                continue
            code = decode_character(position)[0]
            character_class, position = read_class(get_pointer(class_table), position)
            is_final = code in _FINAL_PUNCTUATION and load8(position) == NUL and not is_context
            is_segmentable |= not (
                character_class <= IDEOGRAPH or code in _INNER_PUNCTUATION or is_final
            )
        if is_segmentable:
            rows[count] = row
            count += 1
        position += 1
    return rows[:count]


def segment_sentences(text: str, is_context: bool = False) -> str:
    """Return `text` with one sentence per line.

    If `is_context` is true and the last sentence is complete, a line break follows it.
    """
    stripped = text.strip()
    if not stripped:
        return _collapse_whitespace(text)
    lines = "\n".join(map(_segment_paragraph, _split_paragraphs(stripped)))
    if is_context and is_sentence_end(lines.rpartition("\n")[2]):
        return lines + "\n"
    if len(stripped) == len(text):
        return lines
    leading, trailing = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
    return _collapse_whitespace(leading) + lines + _collapse_whitespace(trailing)


def segment_stream(chunks: Iterable[str]) -> Iterator[str]:
    """Yield `segment_sentences` of the concatenated `chunks`, in bounded memory."""
    remainder = ""
    for chunk in chunks:
        text = remainder + chunk
        if stripped := text.strip():
            *complete_paragraphs, last_paragraph = _split_paragraphs(stripped)
            prefix, remainder = _segment_prefix(last_paragraph)
            yield "\n".join([*map(_segment_paragraph, complete_paragraphs), prefix])
            trailing = text[len(text.rstrip()) :]
            if len(trailing) >= WINDOW_CHARACTERS:
                trailing = "\n" * min(trailing.count("\n"), 2) or " "
            remainder += trailing
    yield _segment_paragraph(remainder.strip())


def group_paragraphs(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the first line number and the text of each paragraph of `lines`.

    A paragraph of more than WINDOW_CHARACTERS is split at the next line that ends a sentence.
    """
    buffered, size, first_number = list[str](), 0, 0
    for number, line in enumerate(itertools.chain(lines, [""]), 1):
        is_blank = not line.strip()
        if buffered and (is_blank or (size > WINDOW_CHARACTERS and is_sentence_end(buffered[-1]))):
            yield first_number, "\n".join(buffered)
            buffered, size = [], 0
        if not is_blank:
            first_number = first_number if buffered else number
            buffered.append(line.rstrip("\r\n"))
            size += len(line)


def is_sentence_end(line: str) -> bool:
    """Return whether a capitalized word after `line` would start a new sentence."""
    if not line.strip():
        return False
    return _split_sentences(line[-WINDOW_CHARACTERS:] + " Name")[-1].strip() == "Name"


def _collapse_whitespace(whitespace: str) -> str:
    """Return a line break if `whitespace` contains a blank line, or else at most one space."""
    return "\n" if _normalize_line_breaks(whitespace).count("\n") > 1 else whitespace and " "


def _normalize_line_breaks(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _split_paragraphs(text: str) -> list[str]:
    """Return each paragraph of `text` as one line. A blank line or a final `</s>` ends one."""
    if "\n" not in (text := _normalize_line_breaks(text)):
        return [text]
    text = "\n".join(map(str.strip, text.split("\n"))).replace("</s>\n", "</s>\n\n")
    if not text.isascii():
        text = _UNSPACED_WRAP.sub("", text)
    return [part.lstrip("\n").replace("\n", " ") for part in text.split("\n\n") if part]


def _split_sentences(text: str) -> list[str]:
    """Return the sentences of `text`, whose concatenation is `text`."""
    if text.isascii() and text.count("!") + text.count("?") <= _MAX_UNPADDED_TERMINATORS:
        return list(segment(LANGUAGE, text))
    # sentencex panics on some whitespace of several bytes, as in "B\xa0.". And at each boundary it
    # scans back to the previous whitespace, which takes quadratic time in unspaced text.
    normalized = _WIDE_SPACE.sub(" ", text).replace(_PADDING, " ")
    padded = _UNSPACED_RUN.sub(rf"\g<0>{_PADDING}", normalized)
    lengths = (len(sentence) - sentence.count(_PADDING) for sentence in segment(LANGUAGE, padded))
    return [
        text[start:end] for start, end in itertools.pairwise([0, *itertools.accumulate(lengths)])
    ]


def _segment_paragraph(paragraph: str) -> str:
    prefix, remainder = _segment_prefix(paragraph)
    return prefix + "\n".join(_split_sentences(remainder))


def _segment_prefix(paragraph: str) -> tuple[str, str]:
    """Return the segmented prefix of `paragraph` that later text cannot change, and the rest.

    The rest has at most WINDOW_CHARACTERS.
    """
    parts, offset = [], 0
    while len(paragraph) - offset > WINDOW_CHARACTERS:
        check_cancellation()
        sentences = _split_sentences(paragraph[offset : offset + WINDOW_CHARACTERS])[:-1]
        end = offset + sum(map(len, sentences))
        parts += [sentence + "\n" for sentence in sentences]
        offset = end if sentences else offset + WINDOW_CHARACTERS // 2
        while paragraph[offset].isspace():
            offset += 1
        parts.append(paragraph[end:offset])
    return "".join(parts), paragraph[offset:]
