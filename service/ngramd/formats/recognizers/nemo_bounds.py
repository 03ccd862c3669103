"""Finding where each utterance starts in a NeMo beam file, which does not mark it.

A search may return fewer hypotheses than its beam size. Beams are sorted best first, so a score
above the previous one suggests a new utterance. It is no proof: an utterance may start with a lower
score, and a transducer sorts by score per token but prints the score. Where the scores are
ambiguous, the texts decide.
"""

import itertools
import math
from collections.abc import Sequence

from ngramd.errors import DataError, InputError
from ngramd.formats.recognizers.base import parse_score
from ngramd.schema.requests import CandidateItem

# Similarities range from 0 to 1.
MIN_SIMILARITY_IN_BEAM = 0.3
MAX_NEIGHBOR_MARGIN = 0.3  # by which a text may be closer to an adjacent utterance than to its own
_REMEDY = (
    'If every beam is full, pass both beam_size="N" and references="MANIFEST". Otherwise write '
    "the beams as JSON Lines."
)


def parse_beam_line(line: str) -> CandidateItem:
    """Return the candidate in the `text<TAB>score` `line`."""
    columns = line.rstrip().split("\t")
    if len(columns) != 2:
        raise InputError("expected a text, one tab and a score.")
    return CandidateItem(columns[0].strip(), parse_score(columns[1]))


def find_beam_bounds(
    name: str, lines: Sequence[tuple[int, str]], beam_size: int | None, references: list[str] | None
) -> list[int]:
    """Return the index in `lines` at which each utterance starts, and then the number of `lines`.

    Raise DataError about the file `name` if they are ambiguous.
    """
    subject = f"{name} has {len(lines):,} lines"
    if references is not None:
        count, size = len(references), beam_size or max(len(lines) // max(len(references), 1), 1)
    elif beam_size is not None:
        count, size = len(lines) // beam_size, beam_size
    else:
        raise DataError(
            f'{subject} and does not delimit its utterances. Pass beam_size="N", or '
            'references="MANIFEST".'
        )
    beams = _Beams([line for _, line in lines], references or [])
    even_bounds = list(range(0, len(lines) + 1, size)) if len(lines) == size * count else None
    sorted_bounds = [0, *sorted(beams.increase_indices), len(lines)]
    if sorted_bounds == even_bounds:
        return sorted_bounds
    if lines and references and len(sorted_bounds) == count + 1:
        longest = max(end - start for start, end in itertools.pairwise(sorted_bounds))
        if longest <= (beam_size or longest) and beams.match_references(sorted_bounds):
            return sorted_bounds
    if even_bounds is None:
        raise DataError(
            f"{subject}, which is not {size:,} for each of {count:,} utterances, and its scores do "
            "not show where each starts. Check the beam size, and that the references are those of "
            "the whole file. Write beams of uneven length as JSON Lines."
        )
    is_full = bool(beam_size and references)  # since no beam is longer than `beam_size`
    if (index := beams.find_misassigned_line(size, is_full)) is not None:
        raise DataError(
            f"{name}, line {lines[index][0]}: with {size:,} lines for each utterance, this one is "
            f"in the beam of another, so the beams are of uneven length. {_REMEDY}"
        )
    return even_bounds


class _Beams:
    """The candidates of `lines`, and the `references` of their utterances, if there are any."""

    def __init__(self, lines: Sequence[str], references: list[str]) -> None:
        self._references = references
        self._candidates = list(map(_parse_or_ignore_line, lines))
        pairs = enumerate(itertools.pairwise(self._candidates), 1)
        self.increase_indices = {
            index for index, (previous, item) in pairs if item.score > previous.score
        }

    def match_references(self, bounds: list[int]) -> bool:
        """Return whether the first and last line between each two `bounds` suit their reference."""
        return not any(
            self._matches_neighbor(index, utterance)
            for utterance, (start, end) in enumerate(itertools.pairwise(bounds))
            for index in (start, end - 1)
        )

    def find_misassigned_line(self, size: int, is_full: bool) -> int | None:
        """Return the index of a line that beams of `size` lines give to the wrong utterance.

        If `is_full`, that takes the evidence of both its score and the references.
        """
        for index in sorted(index for index in self.increase_indices if index % size):
            texts = self._candidates[index - 1].text, self._candidates[index].text
            for line_index in index - 1, index:
                if self._matches_neighbor(line_index, index // size):
                    return line_index
            if not is_full and _compute_similarity(*texts) < MIN_SIMILARITY_IN_BEAM:
                return index
        if is_full or size == 1:
            return None
        for start in range(size, len(self._candidates), size):
            if start in self.increase_indices:
                continue
            previous_beam, next_beam = (
                range(start - 1, start - size - 1, -1),
                range(start, start + size),
            )
            for beam, adjacent_beam in (previous_beam, next_beam), (next_beam, previous_beam):
                if self._matches_neighbor(beam[0], beam[0] // size):
                    return beam[0]
                if not self._references and self._matches_adjacent_beam(beam, adjacent_beam):
                    return beam[0]
        return None

    def _matches_adjacent_beam(self, beam: range, adjacent_beam: range) -> bool:
        """Return whether line `beam[0]` resembles one of `adjacent_beam`, and not `beam[-1]`."""
        text = self._candidates[beam[0]].text
        own_similarity = _compute_similarity(text, self._candidates[beam[-1]].text)
        if own_similarity >= MIN_SIMILARITY_IN_BEAM:
            return False
        limit = own_similarity + MAX_NEIGHBOR_MARGIN
        others = (self._candidates[index].text for index in adjacent_beam)
        return any(_compute_similarity(text, other) > limit for other in others)

    def _matches_neighbor(self, index: int, utterance: int) -> bool:
        """Return whether line `index` is much closer to an adjacent reference of `utterance`."""
        if not self._references:
            return False
        text = self._candidates[index].text
        limit = _compute_similarity(text, self._references[utterance]) + MAX_NEIGHBOR_MARGIN
        nearby = self._references[max(utterance - 1, 0) : utterance + 2]
        return limit < 1 and any(_compute_similarity(text, other) > limit for other in nearby)


def _parse_or_ignore_line(line: str) -> CandidateItem:
    try:
        return parse_beam_line(line)
    except InputError:  # which is reported with the line's list
        return CandidateItem("", math.nan)


def _compute_similarity(first: str, second: str) -> float:
    """Return the Dice coefficient of the character trigrams of `first` and `second`."""
    first_trigrams, second_trigrams = _list_trigrams(first), _list_trigrams(second)
    return 2 * len(first_trigrams & second_trigrams) / (len(first_trigrams) + len(second_trigrams))


def _list_trigrams(text: str) -> set[tuple[str, str, str]]:
    padded = f"  {text.casefold()} "
    return set(zip(padded, padded[1:], padded[2:], strict=False))
