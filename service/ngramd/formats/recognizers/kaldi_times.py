"""The times of Kaldi's lattices and sausages, which count frames."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ngramd.errors import InputError
from ngramd.formats.recognizers.base import convert_to_seconds, parse_score
from ngramd.schema.requests import Lattice
from ngramd.schema.validation import format_value

DEFAULT_FRAME_SECONDS = 0.01  # the --frame-shift of Kaldi's programs


def add_arc_times(
    lattice: Lattice, frame_counts: Sequence[int], is_compact: bool, frame_seconds: float
) -> None:
    """Set the times of the arcs of `lattice` that have a word, given all arcs' `frame_counts`.

    Unless `is_compact`, an arc has one frame at most. A word then continues through the chain of
    arcs without a word or a cost into which Kaldi expands a compact arc.
    """
    if not any(frame_counts):
        return
    outgoing = defaultdict[int, list[int]](list)
    for index, arc in enumerate(lattice.arcs):
        outgoing[arc.from_].append(index)
    node_frames = {lattice.start: 0}
    nodes = [lattice.start]
    for node in nodes:
        for index in outgoing[node]:
            if (target := lattice.arcs[index].to) not in node_frames:
                node_frames[target] = node_frames[node] + frame_counts[index]
                nodes.append(target)
    in_degrees = Counter(() if is_compact else (arc.to for arc in lattice.arcs))
    for arc, frame_count in zip(lattice.arcs, frame_counts, strict=True):
        if not arc.text:
            continue
        start = node_frames.get(arc.from_, 0)
        end = start + frame_count
        node = arc.to
        while in_degrees[node] == 1 and len(outgoing[node]) == 1:
            [index] = outgoing[node]
            next_arc = lattice.arcs[index]
            if next_arc.text or any((next_arc.scores or {}).values()):
                break
            end += frame_counts[index]
            node = next_arc.to
        arc.start_time = convert_to_seconds(start, frame_seconds)
        arc.end_time = convert_to_seconds(end, frame_seconds)


def parse_slot_times(text: str, slot_count: int, frame_seconds: float) -> list[list[float]]:
    """Return the `slot_count` pairs of seconds in `text`, which has `start end ; start end ...`."""
    pairs = [pair.split() for pair in text.split(";")] if text else []
    if len(pairs) != slot_count or any(len(pair) != 2 for pair in pairs):
        raise InputError(
            f'expected "start end" for each of the {slot_count:,} slots, separated by ";", got '
            f"{format_value(text)}. Use the sausage's times, not --one-best-times."
        )
    return [[convert_to_seconds(parse_score(t), frame_seconds) for t in pair] for pair in pairs]
