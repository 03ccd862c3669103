"""Kaldi's lattices and sausages. A cost is a negated natural log, without the acoustic scale."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ngramd.errors import DataError, InputError
from ngramd.formats.recognizers.base import (
    KALDI_ACOUSTIC_SCALE,
    LineError,
    ListRecord,
    SymbolTable,
    Table,
    mark_units,
    parse_cost,
    parse_in_batches,
    parse_node,
    parse_probability,
    read_nonblank_lines,
)
from ngramd.formats.recognizers.kaldi_times import add_arc_times, parse_slot_times
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.io.text_files import get_display_name, read_lines
from ngramd.schema.requests import CandidateItem, DecodeList, Lattice, LatticeArc, WeightDefaults
from ngramd.schema.validation import format_value

MAX_POSTERIOR = 1.1  # lattice-mbr-decode's own rounding can exceed 1
END_NODE = -1  # which each final state leads to
_TEXT_REMEDY = 'Write the lattices as text: "lattice-copy ark:1.lats ark,t:1.txt".'

Rows: TypeAlias = Sequence[tuple[int, list[str]]]  # line numbers and columns


class _ArcLine(NamedTuple):
    arc: LatticeArc
    frame_count: int
    has_input_label: bool  # which no arc of a CompactLattice has


def read_lattices(
    path: Path, skip: bool, symbols: SymbolTable, frame_seconds: float
) -> Iterator[Batch[ListRecord]]:
    """Yield the lattices of `path`. Each is an id, its arcs and states, and a blank line."""
    rows = enumerate(map(str.split, _read_archive_lines(path)), 1)
    blocks = (list(group) for has_text, group in itertools.groupby(rows, _has_columns) if has_text)
    sources = ((block[0][0], block) for block in blocks)
    parse = partial(_parse_lattice, symbols, frame_seconds)
    return parse_in_batches(ErrorLog(path, skip), sources, parse)


def _read_archive_lines(path: Path) -> Iterator[str]:
    """Yield the lines of `path`. A binary archive, such as lat.1.gz, fails on the first one."""
    lines = read_lines(path)
    try:
        yield from itertools.islice(lines, 1)
    except DataError as error:
        problem = f"{get_display_name(path)} is not a complete text archive in UTF-8."
        raise DataError(f"{problem} {_TEXT_REMEDY}") from error
    yield from lines


def _has_columns(row: tuple[int, list[str]]) -> bool:
    return bool(row[1])


def _parse_lattice(symbols: SymbolTable, frame_seconds: float, rows: Rows) -> ListRecord:
    """Return the CompactLattice or Lattice in `rows`. Its start is the first arc's source."""
    _, (key, *rest) = rows[0]
    lines = []
    if rest:
        problem = "expected an utterance id alone on the line after a blank one."
        raise InputError(f"{problem} {_TEXT_REMEDY}")
    for line_number, columns in rows[1:]:
        try:
            lines.append(_parse_arc(columns))
        except InputError as error:
            raise LineError(line_number, error) from None
    arcs = [line.arc for line in lines]
    if not arcs:  # how Kaldi writes an utterance that it failed to decode
        return ListRecord(DecodeList([], id=key))
    word_arcs = [arc for arc in arcs if arc.to != END_NODE]
    if len(word_arcs) == len(arcs):
        raise InputError(f"the lattice {format_value(key)} has no final state. Is it complete?")
    # Kaldi prints a line for every state, even for one that has no arcs and is not final.
    if missing := {arc.to for arc in word_arcs} - {arc.from_ for arc in arcs}:
        raise InputError(
            f"the lattice {format_value(key)} has no line for its state {min(missing)}. Is it "
            "complete, and free of blank lines?"
        )
    for arc, word in zip(word_arcs, symbols.get_words([a.text for a in word_arcs]), strict=True):
        arc.text = word
    lattice = Lattice(arcs[0].from_, END_NODE, arcs)
    is_compact = not any(line.has_input_label for line in lines)
    add_arc_times(lattice, [line.frame_count for line in lines], is_compact, frame_seconds)
    defaults = WeightDefaults(score_weights={"acoustic": KALDI_ACOUSTIC_SCALE})
    return ListRecord(mark_units(DecodeList(lattice=lattice, id=key, defaults=defaults)))


def _parse_arc(columns: list[str]) -> _ArcLine:
    """Return the arc in `columns`: `from to [input] word [weight]`, or a final `from [weight]`.

    A weight is `graph_cost,acoustic_cost`, followed in a CompactLattice by `,transition_ids`.
    """
    if len(columns) > 5:
        raise InputError(f"expected at most 5 columns, got {len(columns)}.")
    graph = acoustic = 0.0
    frame_count = 0
    has_two_labels = len(columns) == 4 and columns[2].isdecimal() and "," not in columns[3]
    if len(columns) in (2, 4, 5) and not has_two_labels:
        costs = (weight := columns.pop()).split(",")
        if len(costs) not in (2, 3):
            raise InputError(f"expected graph_cost,acoustic_cost, got {format_value(weight)}.")
        graph, acoustic = parse_cost(costs[0]), parse_cost(costs[1])
        if len(costs) == 3 and costs[2]:
            frame_count = costs[2].count("_") + 1
    if has_input_label := len(columns) == 4:
        frame_count = int(columns[2] not in ("0", "<eps>"))
    target, label = (parse_node(columns[1]), columns[-1]) if columns[1:] else (END_NODE, "")
    scores = {"acoustic": acoustic, "graph": graph}
    arc = LatticeArc(parse_node(columns[0]), target, label, scores=scores)
    return _ArcLine(arc, frame_count, has_input_label)


def read_sausages(
    path: Path, skip: bool, symbols: SymbolTable, frame_seconds: float, times: Table | None
) -> Iterator[Batch[ListRecord]]:
    """Yield the confusion networks of `path`: lines of `id [ word posterior ... ] [ ... ]`."""
    parse = partial(_parse_sausage, symbols, frame_seconds, times)
    return parse_in_batches(ErrorLog(path, skip), read_nonblank_lines(path), parse)


def _parse_sausage(
    symbols: SymbolTable, frame_seconds: float, times: Table | None, line: str
) -> ListRecord:
    """Return the slots in `line`. A choice's score is the log of its posterior."""
    key, *tokens = line.split()
    if key == "[":
        raise InputError("expected an utterance id before the first slot.")
    slots: list[list[CandidateItem]] = []
    start = 0
    while start < len(tokens):
        end = next((i for i in range(start + 1, len(tokens), 2) if tokens[i] == "]"), None)
        if tokens[start] != "[" or end is None:
            raise InputError(f'expected "[ word posterior ... ]" as slot {len(slots) + 1}.')
        pairs = zip(tokens[start + 1 : end : 2], tokens[start + 2 : end : 2], strict=True)
        slots.append([CandidateItem(label, _parse_posterior(text)) for label, text in pairs])
        start = end + 1
    choices = list(itertools.chain.from_iterable(slots))
    for choice, word in zip(choices, symbols.get_words([c.text for c in choices]), strict=True):
        choice.text = word
    request = DecodeList([[*slot] or [""] for slot in slots], id=key)
    if times is not None:
        parse_times = partial(parse_slot_times, slot_count=len(slots), frame_seconds=frame_seconds)
        request.slot_times = times.parse_value(key, parse_times)
    return ListRecord(mark_units(request))


def _parse_posterior(text: str) -> float:
    if (score := parse_probability(text)) > math.log(MAX_POSTERIOR):
        raise InputError(f"expected a posterior of at most 1, got {format_value(text)}.")
    return score
