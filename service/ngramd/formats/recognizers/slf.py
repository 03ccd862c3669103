"""HTK's Standard Lattice Format, which SRILM and PocketSphinx write too.

A link's `a`, `l` and `r` become named scores, in natural logs and times the header's scales, and
`wdpenalty` becomes the `score` of each word. Their sum is thus the total that HTK computes.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import TypeAlias

from ngramd.errors import InputError
from ngramd.formats.recognizers.base import (
    NULL_WORDS,
    LineError,
    ListRecord,
    parse_in_batches,
    parse_node,
    parse_probability,
    parse_score,
    read_nonblank_lines,
)
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.schema.requests import DecodeList, Lattice, LatticeArc
from ngramd.schema.validation import format_value

SCORE_FIELDS = {"a": "acoustic", "l": "language", "r": "pronunciation"}
SCALE_FIELDS = {"a": "acscale", "l": "lmscale", "r": "prscale"}
SHORT_NAMES = {
    **{"UTTERANCE": "U", "NODES": "N", "LINKS": "L", "SUBLAT": "S"},
    **{"WORD": "W", "START": "S", "END": "E", "acoustic": "a", "language": "l"},
}
EXTRA_START_NODE = -1
_FIELD = re.compile(r'\s*(?:(\w+)=("(?:\\.|[^"\\])*"(?!\S)|\S+)|#.*|(\S+))')
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
_EXTENSIONS = re.compile(r"(\.(lat|slf|htk|gz|bz2|xz|zst))+$", re.IGNORECASE)

Lines: TypeAlias = Sequence[tuple[int, str]]


def read_lattices(path: Path, skip: bool) -> Iterator[Batch[ListRecord]]:
    """Yield the lattices of `path`. The id of one without an UTTERANCE is the file's stem."""
    parse = partial(_parse_lattice, _EXTENSIONS.sub("", path.name))
    sources = ((lines[0][0], lines) for lines in _split_lattices(path))
    return parse_in_batches(ErrorLog(path, skip), sources, parse)


def _split_lattices(path: Path) -> Iterator[Lines]:
    """Yield the lines of each lattice of `path`, splitting where a header follows a body line."""
    lines, has_body = list[tuple[int, str]](), False
    for line_number, line in read_nonblank_lines(path):
        if (line := line.strip()).startswith("#") or line == ".":
            continue
        is_body = line.startswith(("I=", "J="))
        if has_body and not is_body:
            yield lines
            lines = []
        has_body = is_body
        lines.append((line_number, line))
    if lines:
        yield lines


def _parse_fields(line: str) -> dict[str, str]:
    """Return the `name=value` fields of `line`, by their short names."""
    fields = {}
    for name, value, invalid in _FIELD.findall(line):
        if invalid:
            raise InputError(f"expected a field such as W=word, got {format_value(invalid)}.")
        fields[SHORT_NAMES.get(name, name)] = value
    return fields


def _parse_string(text: str) -> str:
    """Return `text` without its quotes and escapes. An octal escape is a byte of UTF-8."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1]
    if "\\" not in text:
        return text
    try:
        return _ESCAPE.sub(lambda m: m[2] or bytes([int(m[1], 8)]), text.encode()).decode()
    except UnicodeDecodeError:
        raise InputError(f"the octal escapes of {format_value(text)} are not UTF-8.") from None


def _parse_lattice(default_id: str, lines: Lines) -> ListRecord:
    header, node_words, links = dict[str, str](), dict[int, str](), []
    line_number = lines[0][0]
    try:
        for line_number, line in lines:
            fields = _parse_fields(line)
            if line.startswith("J="):
                links.append((line_number, fields))
            elif line.startswith("I=") and "L" not in fields:
                node_words[parse_node(fields["I"])] = _parse_word(fields.get("W", ""))
            elif line.startswith("I=") or "S" in fields:
                raise InputError("sub-lattices are not supported. Expand them with HBuild.")
            else:
                header |= fields
        line_number = lines[0][0]
        if "L" not in header or parse_node(header["L"]) != len(links):
            raise InputError(
                f"the lattice has {len(links):,} links, but its header has "
                f"L={header.get('L', '(missing)'):.20}. Is it complete?"
            )
        parser, arcs = _LinkParser(header, node_words), []
        for line_number, fields in links:  # noqa: B007 - the handler reports it
            arcs.append(parser.parse_link(fields))
    except InputError as error:
        raise LineError(line_number, error) from None
    sources, targets = {arc.from_ for arc in arcs}, {arc.to for arc in arcs}
    nodes = sources | targets or set(node_words)
    start = _find_terminal_node(header, "start", nodes - targets)
    end = _find_terminal_node(header, "end", nodes - sources)
    if word := node_words.get(start):  # no link ends at the start node to carry its word
        arcs.append(LatticeArc(EXTRA_START_NODE, start, word))
        start = EXTRA_START_NODE
    utterance = _parse_string(header.get("U", default_id))
    utterance = PurePath(utterance).stem if "/" in utterance else utterance  # HVite writes a path
    return ListRecord(DecodeList(lattice=Lattice(start, end, arcs), id=utterance))


def _parse_word(text: str) -> str:
    """Return `text` unquoted and unescaped, or "" if that is one of NULL_WORDS."""
    return "" if (word := _parse_string(text)) in NULL_WORDS else word


def _find_terminal_node(header: dict[str, str], name: str, nodes: set[int]) -> int:
    """Return the node that `header` has as `name`, or else the only one of `nodes`."""
    if name in header:
        return parse_node(header[name])
    if len(nodes) != 1:
        raise InputError(
            f"expected one {name} node, found {len(nodes)}. Add {name}= to the header."
        )
    return nodes.pop()


class _LinkParser:
    """A parser of SLF links that applies the log base and the scales of `header`."""

    def __init__(self, header: dict[str, str], node_words: dict[int, str]) -> None:
        self._node_words, self._base = node_words, parse_score(header.get("base", "1"))
        if self._base < 0:
            raise InputError(f"expected a base of at least 0, got {self._base}.")
        self._scales = {name: parse_score(header.get(s, "1")) for name, s in SCALE_FIELDS.items()}
        self._word_penalty = parse_score(header.get("wdpenalty", "0"))

    def parse_link(self, fields: dict[str, str]) -> LatticeArc:
        """Return the arc of the link `fields`. Its word is `W`, or else that of its end node."""
        source, target = parse_node(fields.get("S", "")), parse_node(fields.get("E", ""))
        if "W" not in fields and target not in self._node_words:
            raise InputError(f"the link has no W=, and its end node has no line I={target}.")
        word = _parse_word(fields["W"]) if "W" in fields else self._node_words[target]
        scores = {
            name: self._scales[field] * self._parse_log(fields[field])
            for field, name in SCORE_FIELDS.items()
            if field in fields and self._scales[field]
        }
        return LatticeArc(source, target, word, self._word_penalty if word else 0.0, scores=scores)

    def _parse_log(self, text: str) -> float:
        """Return `text` as a natural log. In HTK, base 0 denotes a probability and 1 denotes e."""
        if self._base == 0:
            return parse_probability(text)
        return parse_score(text, math.log(self._base) if self._base != 1 else 1.0)
