"""HTK's Standard Lattice Format, which SRILM, PocketSphinx, Sphinx4 and Kaldi write too.

Each score field becomes a named score, as a natural log times the header's scale, and `wdpenalty`
becomes the `score` of each word. Their sum is thus the total that HTK or SRILM computes.
"""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, TypeAlias

from ngramd.errors import InputError, NgramdWarning
from ngramd.formats.recognizers.base import (
    KALDI_ACOUSTIC_SCALE,
    NULL_WORDS,
    LineError,
    ListRecord,
    convert_to_seconds,
    mark_units,
    parse_in_batches,
    parse_node,
    parse_probability,
    parse_score,
)
from ngramd.formats.recognizers.slf_syntax import (
    LatticeText,
    Writer,
    parse_fields,
    parse_string,
    remove_quotes,
    split_lattices,
)
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.schema.requests import (
    NO_SCORE,
    SCORED_LM_WEIGHT,
    DecodeList,
    Lattice,
    LatticeArc,
    WeightDefaults,
)
from ngramd.schema.validation import format_value

Fields: TypeAlias = dict[str, str]


class ScoreField(NamedTuple):
    """A score field's name in `scores`, the header field of its scale, and that one's default."""

    name: str
    scale_field: str
    default_scale: str


SCORE_FIELDS = {
    "a": ScoreField("acoustic", "acscale", "1"),
    "l": ScoreField("language", "lmscale", "1"),
    "n": ScoreField("ngram", "ngscale", "1"),
    "r": ScoreField("pronunciation", "prscale", "1"),
    "ds": ScoreField("duration", "duscale", "0"),
    **{f"x{i}": ScoreField(f"x{i}", f"x{i}scale", "0") for i in range(1, 10)},
}
LANGUAGE_FIELDS = ("l", "n")
# Pronunciation variants, alignments and tags affect neither a path's text nor its total.
BODY_FIELDS = frozenset({"W", "p", "t", "v", "d", "s", *SCORE_FIELDS})
NODE_FIELDS, LINK_FIELDS = BODY_FIELDS | {"I"}, BODY_FIELDS | {"J", "S", "E"}
HEADER_FIELDS = frozenset(
    {"U", "N", "L", "base", "wdpenalty", "start", "end", "dir"}
    | {field.scale_field for field in SCORE_FIELDS.values()}
    # A version, the recognizer's files, and the scales of times and posteriors.
    | {"V", "lmname", "ngname", "vocab", "hmms", "engineconfig", "tscale", "amscale"}
)
# For the writers that state no scale. PocketSphinx searches its lattices with -bestpathlw 9.5.
ACOUSTIC_SCALES: dict[Writer, float] = {"pocketsphinx": 1 / 9.5, "kaldi": KALDI_ACOUSTIC_SCALE}
# A node's time is the start of its word, which thus belongs to the links that leave it.
BACKWARD_WRITERS = ("pocketsphinx", "sphinx4")
SPHINX4_UTTERANCE = "test"  # in every file
EXTRA_NODE = -1
_EXTENSIONS = re.compile(r"(\.(lat|slf|htk|gz|bz2|xz|zst))+$", re.IGNORECASE)


class _Sections(NamedTuple):
    """The fields of a lattice. Each node and link is paired with its line number."""

    header: Fields
    nodes: dict[int, tuple[int, Fields]]
    links: dict[int, tuple[int, Fields]]


def read_lattices(path: Path, skip: bool) -> Iterator[Batch[ListRecord]]:
    """Yield the lattices of `path`. The id of one without an UTTERANCE is the file's stem."""
    parse = partial(_parse_lattice, _EXTENSIONS.sub("", path.name))
    sources = ((text.lines[0][0], text) for text in split_lattices(path))
    return parse_in_batches(ErrorLog(path, skip), sources, parse)


def _parse_lattice(default_id: str, text: LatticeText) -> ListRecord:
    header, nodes, links = sections = _read_sections(text)
    _check_sizes(sections)
    parser = _ArcParser(header, text.writer)
    is_backward = _parse_direction(header, text.writer)
    node_arcs = {node: parser.parse_line(*line) for node, line in nodes.items()}
    arcs = [parser.parse_link(*line, node_arcs, is_backward) for line in links.values()]
    sources, targets = {arc.from_ for arc in arcs}, {arc.to for arc in arcs}
    linked_nodes = sources | targets or set(nodes)
    start = _find_terminal_node(header, "start", linked_nodes - targets)
    end = _find_terminal_node(header, "end", linked_nodes - sources)
    if not any(arc.scores for arc in arcs):
        _add_posterior_scores(arcs, list(links.values()))
    # No link carries the word and the scores of this one node.
    extra_arc = node_arcs.get(end if is_backward else start)
    if extra_arc and (extra_arc.text or extra_arc.scores):
        arcs.append(extra_arc)
        if is_backward:
            extra_arc.from_, end = end, EXTRA_NODE
        else:
            extra_arc.to, start = start, EXTRA_NODE
    _add_times(arcs, _parse_node_times(sections))
    request = DecodeList(
        lattice=Lattice(start, end, arcs),
        id=_parse_utterance(header, text.writer) or default_id,
        defaults=parser.compute_default_weights(),
    )
    return ListRecord(mark_units(request))


def _read_sections(text: LatticeText) -> _Sections:
    """Return the fields of `text`. Raise LineError for an unknown or a repeated one."""
    sections = _Sections({}, {}, {})
    for line_number, line in text.lines:
        try:
            fields = parse_fields(line)
            if "J" in fields:
                _add_body_line(sections.links, "J", LINK_FIELDS, line_number, fields)
            elif "I" in fields and "L" not in fields:
                _add_body_line(sections.nodes, "I", NODE_FIELDS, line_number, fields)
            elif "I" in fields or "S" in fields:
                raise InputError("sub-lattices are not supported. Expand them with HBuild.")
            elif name := next((name for name in fields if name in sections.header), None):
                raise InputError(f"the header has {name:.40}= twice. Is the file complete?")
            else:
                sections.header.update(fields)
        except InputError as error:
            raise LineError(line_number, error) from None
    if names := " ".join(sorted(sections.header.keys() - HEADER_FIELDS)):
        message = f"Dropped the unknown SLF header fields {format_value(names)}, as HTK does."
        warnings.warn(message, NgramdWarning, stacklevel=2)
    return sections


def _add_body_line(
    section: dict[int, tuple[int, Fields]],
    key_field: str,
    known_fields: frozenset[str],
    line_number: int,
    fields: Fields,
) -> None:
    """Add the node or link `fields` to `section`, under the number in its `key_field`."""
    if not known_fields.issuperset(fields):
        raise InputError(
            f"{min(fields.keys() - known_fields):.40}= is not a field of an {key_field}= line. "
            "Remove it or, if it is a score, rename it to x1= and add x1scale= to the header."
        )
    key = parse_node(fields[key_field])
    if key in section:
        raise InputError(f"{key_field}={key} is also on line {section[key][0]}.")
    section[key] = line_number, fields


def _check_sizes(sections: _Sections) -> None:
    """Raise InputError unless `sections` has as many links and nodes as its header states."""
    header, nodes, links = sections
    sizes = [("L", "links", len(links))]
    if nodes and "N" in header:  # nodes are optional if the words are on the links
        sizes.append(("N", "nodes", len(nodes)))
    for field, noun, count in sizes:
        if field not in header or parse_node(header[field]) != count:
            raise InputError(
                f"the lattice has {count:,} {noun}, but its header has "
                f"{field}={header.get(field, '(missing)'):.20}. Is it complete?"
            )


def _parse_direction(header: Fields, writer: Writer) -> bool:
    """Return whether each node describes the links that leave it, instead of those that enter."""
    direction = remove_quotes(header.get("dir", "b" if writer in BACKWARD_WRITERS else "f"))
    if direction not in ("f", "forward", "b", "backward"):
        raise InputError(f"expected dir=f or dir=b, got {format_value(direction)}.")
    return direction.startswith("b")


def _parse_utterance(header: Fields, writer: Writer) -> str:
    """Return the id in `header`, or "" if it has none."""
    value = header.get("U", "")
    # HTK prints the feature file's path as it is, so a backslash there is a separator.
    utterance = parse_string(value, writer) if writer == "srilm" else remove_quotes(value)
    if "/" in utterance or "\\" in utterance:
        return PureWindowsPath(utterance).stem
    return "" if utterance == SPHINX4_UTTERANCE else utterance


def _find_terminal_node(header: Fields, name: str, nodes: set[int]) -> int:
    """Return the node that `header` has as `name`, or else the only one of `nodes`."""
    if name in header:
        return parse_node(header[name])
    if len(nodes) != 1:
        raise InputError(
            f"expected one {name} node, found {len(nodes)}. Add {name}= to the header."
        )
    return nodes.pop()


def _parse_node_times(sections: _Sections) -> dict[int, float]:
    """Return the time in seconds of each node of `sections` that has one."""
    unit_s = parse_score(sections.header.get("tscale", "1"))
    times = {}
    for node, (line_number, fields) in sections.nodes.items():
        if "t" in fields:
            try:
                times[node] = convert_to_seconds(parse_score(fields["t"]), unit_s)
            except InputError as error:
                raise LineError(line_number, error) from None
    return times


def _add_times(arcs: list[LatticeArc], node_times: dict[int, float]) -> None:
    """Set the times of the `arcs` that have a word, unless `node_times` do not suit them all."""
    if not any(node_times.values()):
        return
    word_arcs = [arc for arc in arcs if arc.text]
    for arc in word_arcs:
        # The word of a start node begins the recording, and that of an end node has no duration.
        start = 0.0 if arc.from_ == EXTRA_NODE else node_times.get(arc.from_)
        end = start if arc.to == EXTRA_NODE else node_times.get(arc.to)
        if start is None or end is None or end < start:
            for timed_arc in word_arcs:
                timed_arc.start_time = timed_arc.end_time = None
            message = "Dropped the times of an SLF lattice in which t= is missing or decreases."
            warnings.warn(message, NgramdWarning, stacklevel=2)
            return
        arc.start_time = start
        arc.end_time = end


def _add_posterior_scores(arcs: list[LatticeArc], links: list[tuple[int, Fields]]) -> None:
    """Score each of `arcs` by its link's share of the posteriors `p` that leave its start node.

    A path's scores then sum to the log of its posterior. Nothing changes if a link has no `p`.
    """
    if not all("p" in fields for _, fields in links):
        return
    log_posteriors = [parse_probability(fields["p"]) for _, fields in links]
    totals = defaultdict[int, float](float)
    for arc, log_posterior in zip(arcs, log_posteriors, strict=True):
        totals[arc.from_] += math.exp(log_posterior)
    for arc, log_posterior in zip(arcs, log_posteriors, strict=True):
        arc.scores = {"posterior": log_posterior - math.log(totals[arc.from_] or 1)}


class _ArcParser:
    """A parser of nodes and links that applies the log base and the scales of `header`."""

    def __init__(self, header: Fields, writer: Writer) -> None:
        self._header, self._writer = header, writer
        self._base = parse_score(header.get("base", "1"))
        if self._base < 0:
            raise InputError(f"expected a base of at least 0, got {self._base}.")
        self._log_base = math.log(self._base) if self._base not in (0, 1) else 1.0
        scales = {
            name: parse_score(header.get(field.scale_field, field.default_scale))
            for name, field in SCORE_FIELDS.items()
        }
        self._scales = {name: scale for name, scale in scales.items() if scale}
        self._used_fields: set[str] = set()
        # SRILM writes the penalty in the header's base, and HTK always as a natural log.
        parse_penalty = self._parse_log if writer == "srilm" else parse_score
        penalty = parse_penalty(header["wdpenalty"]) if "wdpenalty" in header else 0.0
        self._word_penalty = penalty or NO_SCORE

    def parse_line(self, line_number: int, fields: Fields) -> LatticeArc:
        """Return the word and the scores of the node or link `fields`, as an arc without nodes."""
        scores = {}
        try:
            word = parse_string(fields["W"], self._writer) if "W" in fields else ""
            for name, value in fields.items():
                if name in self._scales:
                    scores[SCORE_FIELDS[name].name] = self._scales[name] * self._parse_log(value)
                    self._used_fields.add(name)
        except InputError as error:
            raise LineError(line_number, error) from None
        word = "" if word in NULL_WORDS else word
        penalty = self._word_penalty if word else NO_SCORE
        return LatticeArc(EXTRA_NODE, EXTRA_NODE, word, penalty, scores=scores)

    def parse_link(
        self, line_number: int, fields: Fields, node_arcs: dict[int, LatticeArc], is_backward: bool
    ) -> LatticeArc:
        """Return the arc of the link `fields`, with what it lacks taken from one of `node_arcs`.

        That is its start node if `is_backward`, or else its end node.
        """
        arc = self.parse_line(line_number, fields)
        if not ("S" in fields and "E" in fields):
            raise LineError(line_number, "the link needs both S= and E=. Is the file complete?")
        try:
            arc.from_, arc.to = parse_node(fields["S"]), parse_node(fields["E"])
        except InputError as error:
            raise LineError(line_number, error) from None
        node = arc.from_ if is_backward else arc.to
        node_arc = node_arcs.get(node)
        if node_arc is None:
            if "W" not in fields:
                raise LineError(line_number, f"the link has no W=, and there is no line I={node}.")
            return arc
        if not arc.text:
            arc.text, arc.score = node_arc.text, node_arc.score
        elif node_arc.text not in ("", arc.text):
            raise LineError(
                line_number,
                f"the link has the word {format_value(arc.text)}, but its node I={node} has "
                f"{format_value(node_arc.text)}. Keep the words on either the links or the nodes.",
            )
        if node_arc.scores:
            arc.scores = node_arc.scores | (arc.scores or {})
        return arc

    def compute_default_weights(self) -> WeightDefaults | None:
        """Return the weights that balance a model against the parsed scores as the writer would.

        The model replaces the recognizer's own if the lattice has no language scores.
        """
        used_scales = [self._scales[name] for name in LANGUAGE_FIELDS if name in self._used_fields]
        states_scale = "lmscale" in self._header or "acscale" in self._header
        if self._writer in ACOUSTIC_SCALES and not states_scale:
            score_weights = {"acoustic": ACOUSTIC_SCALES[self._writer]}
            return WeightDefaults(None if used_scales else 1.0, score_weights)
        if used_scales:
            scale = max(used_scales)
            return WeightDefaults(SCORED_LM_WEIGHT * scale) if scale > 0 and scale != 1 else None
        if "lmscale" in self._header and self._scales.get("l", 0) > 0:
            return WeightDefaults(self._scales["l"])
        return None

    def _parse_log(self, text: str) -> float:
        """Return `text` as a natural log. In HTK, base 0 denotes a probability and 1 denotes e."""
        return parse_score(text, self._log_base) if self._base else parse_probability(text)
