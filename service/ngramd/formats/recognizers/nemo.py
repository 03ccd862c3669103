"""NeMo's beam files: `text<TAB>score` lines, the same number for each utterance, without ids."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from ngramd.errors import DataError, InputError
from ngramd.formats.recognizers.base import (
    Fields,
    LineError,
    ListRecord,
    parse_in_batches,
    parse_score,
    read_nonblank_lines,
)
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
    """Yield `utterances`, each with its `beam_size` candidates from `path`.

    If `utterances` is None, lists are numbered from 1. If `beam_size` is None, it is the line count
    divided by the utterance count.
    """
    lines = list(read_nonblank_lines(path))
    subject = f"{get_display_name(path)} has {len(lines):,} lines"
    if utterances is None:
        if beam_size is None:
            raise DataError(
                f'{subject} and does not delimit its utterances. Pass beam_size="N", or '
                'references="MANIFEST".'
            )
        utterance_count = len(lines) // beam_size
        utterances = [ListRecord(RankList([], id=i + 1)) for i in range(utterance_count)]
    size = beam_size or max(len(lines) // max(len(utterances), 1), 1)
    if len(lines) != size * len(utterances):
        raise DataError(
            f"{subject}, which is not {size:,} for each of {len(utterances):,} utterances. Check "
            "the beam size, and that the references are those of the whole file."
        )
    sources = (
        (lines[index * size][0], (utterance, lines[index * size : (index + 1) * size]))
        for index, utterance in enumerate(utterances)
    )
    return parse_in_batches(ErrorLog(path, skip), sources, lambda pair: _parse_list(*pair))


def _parse_list(utterance: ListRecord, lines: Sequence[tuple[int, str]]) -> ListRecord:
    candidates: list[str | CandidateItem] = []
    for line_number, line in lines:
        columns = line.rstrip().split("\t")
        try:
            if len(columns) != 2:
                raise InputError("expected a text, one tab and a score.")
            candidates.append(CandidateItem(columns[0].strip(), parse_score(columns[1])))
        except InputError as error:
            raise LineError(line_number, error) from None
    request = RankList(candidates, id=utterance.request.id, reference=utterance.request.reference)
    return utterance._replace(request=request)
