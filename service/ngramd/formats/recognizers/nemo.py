"""NeMo's beam files: `text<TAB>score` lines, one utterance after another, without ids."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from ngramd.errors import InputError
from ngramd.formats.recognizers.base import (
    Fields,
    LineError,
    ListRecord,
    parse_in_batches,
    read_nonblank_lines,
)
from ngramd.formats.recognizers.nemo_bounds import find_beam_bounds, parse_beam_line
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.formats.records.reader import read_json_objects
from ngramd.io.text_files import get_display_name
from ngramd.schema.records import RecordOptions
from ngramd.schema.requests import CandidateItem, RankList
from ngramd.schema.validation import validate_struct


def read_manifest(path: Path) -> list[ListRecord]:
    """Return a list without candidates for each utterance of the NeMo manifest `path`."""
    batches = read_json_objects([path], _parse_manifest_entry, RecordOptions())
    return [record for batch in batches for record in batch.items]


def _parse_manifest_entry(fields: Fields) -> ListRecord:
    """Return a list without candidates, whose reference is `fields["text"]`.

    Its id is `fields["id"]`, or else the stem of `fields["audio_filepath"]`.
    """
    if not isinstance(fields.get("text"), str):
        raise InputError('expected the reference as the string field "text".')
    audio_path = fields.get("audio_filepath")
    default_id = PurePath(audio_path).stem if isinstance(audio_path, str) else None
    values = {"candidates": [], "id": fields.get("id", default_id), "reference": fields["text"]}
    extra_fields = {name: value for name, value in fields.items() if name not in ("id", "text")}
    return ListRecord(validate_struct(values, RankList), extra_fields)


def read_beams(
    path: Path, skip: bool, beam_size: int | None, utterances: Sequence[ListRecord] | None
) -> Iterator[Batch[ListRecord]]:
    """Yield `utterances`, each with its candidates from `path`: at most `beam_size`, if it is set.

    If `utterances` is None, lists have exactly `beam_size` candidates, and are numbered from 1.
    """
    lines = list(read_nonblank_lines(path))
    references = None if utterances is None else [u.request.reference or "" for u in utterances]
    bounds = find_beam_bounds(get_display_name(path), lines, beam_size, references)
    if utterances is None:
        utterances = [ListRecord(RankList([], id=number)) for number in range(1, len(bounds))]
    sources = (
        (lines[start][0], (utterance, lines[start:end]))
        for utterance, (start, end) in zip(utterances, itertools.pairwise(bounds), strict=True)
    )
    return parse_in_batches(ErrorLog(path, skip), sources, lambda pair: _parse_list(*pair))


def _parse_list(utterance: ListRecord, lines: Sequence[tuple[int, str]]) -> ListRecord:
    candidates: list[str | CandidateItem] = []
    for line_number, line in lines:
        try:
            candidates.append(parse_beam_line(line))
        except InputError as error:
            raise LineError(line_number, error) from None
    request = RankList(candidates, id=utterance.request.id, reference=utterance.request.reference)
    return utterance._replace(request=request)
