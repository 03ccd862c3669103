"""Reading hypothesis lists from JSON Lines. Extra fields are kept for the output."""

import codecs
import difflib
import itertools
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from ngramd.common.caching import memoize
from ngramd.errors import InputError, NgramdWarning
from ngramd.formats.recognizers.base import Fields, ListRecord
from ngramd.formats.records.batch import Batch
from ngramd.formats.records.json_files import DECODE_ERRORS
from ngramd.formats.records.reader import open_record_file, parse_file
from ngramd.io.text_files import get_display_name
from ngramd.schema.records import RecordOptions, TextRecord
from ngramd.schema.requests import DecodeList, LatticeArc, RankList, validate_list
from ngramd.schema.validation import format_value, validate_struct

MIN_MISSPELLED_LENGTH = 4
_LIST_FIELDS = frozenset(RankList.__struct_fields__ + DecodeList.__struct_fields__)
_ARC_FIELDS = frozenset(LatticeArc.__struct_encode_fields__)
_CANDIDATE_FIELDS = _ARC_FIELDS - {"start_time", "end_time"}
_SCORE_NAME = re.compile(r"score|prob|confidence|likelihood|cost", re.IGNORECASE)


def read_json_lists(
    path: Path, options: RecordOptions, list_type: type[RankList | DecodeList] | None
) -> Iterator[Batch[ListRecord]]:
    """Yield the lists in `path`, as `list_type` or else as the type that their fields imply."""
    decode_list = msgspec.json.Decoder(list_type or RankList).decode

    def parse_rows(rows: Sequence[bytes]) -> list[ListRecord]:
        with suppress(*DECODE_ERRORS):
            return [ListRecord(decode_list(row)) for row in rows]
        return [_split_extra_fields(_parse_object(file, row), list_type) for row in rows]

    unused_scores = Counter[str]()
    with open_record_file(path, TextRecord, options) as file:
        for batch in parse_file(file, parse_rows):
            for record in batch.items:
                unused_scores.update(_find_score_names(record))
            yield batch
    for name, count in unused_scores.most_common(1):
        warnings.warn(
            f"{get_display_name(path)}: the field {format_value(name)} in {count:,} of the lists "
            'is no part of a total. To use it, write it as a natural log in "score" or "scores".',
            NgramdWarning,
            stacklevel=2,
        )


def _find_score_names(record: ListRecord) -> list[str]:
    """Return the names of the extra fields of the items of `record` that suggest a score."""
    names = dict.fromkeys(itertools.chain.from_iterable(record.item_fields))
    return list(filter(_SCORE_NAME.search, names))


def _parse_object(file: Any, row: bytes) -> dict[str, Any]:
    """Return the object in `row`, which may have the `-Infinity` that Python's json writes."""
    try:
        values: dict[str, Any] = file.parse_object(row)
    except InputError:
        if b"-Infinity" not in row:
            raise
        file.parse_object(row.replace(b"-Infinity", b"0"))  # raises for any other error
        values = json.loads(row.removeprefix(codecs.BOM_UTF8).decode())
    return values


def _split_extra_fields(
    values: dict[str, Any], list_type: type[RankList | DecodeList] | None
) -> ListRecord:
    """Return `values` validated as `list_type`, with unknown fields as the record's extras.

    If `list_type` is None, it is inferred from the fields.
    """
    extra_fields = _pop_extra_fields(values, _LIST_FIELDS)
    items = values.get("candidates")
    item_names = _CANDIDATE_FIELDS
    if isinstance(lattice := values.get("lattice"), dict):
        items = lattice.get("arcs")
        item_names = _ARC_FIELDS
    elif isinstance(slots := values.get("slots"), list):
        items = list(itertools.chain.from_iterable(s for s in slots if isinstance(s, list)))
    item_fields = [
        _pop_extra_fields(item, item_names) for item in (items if isinstance(items, list) else ())
    ]
    request = validate_struct(values, list_type) if list_type else validate_list(values)
    return ListRecord(request, extra_fields, item_fields if any(item_fields) else ())


def _pop_extra_fields(values: object, known_names: frozenset[str]) -> Fields:
    """Remove and return the entries of `values` whose keys fuzzy-match none of `known_names`."""
    if not isinstance(values, dict) or values.keys() <= known_names:
        return {}
    names = [name for name in values if not _fuzzy_matches_name(name, known_names)]
    return {name: values.pop(name) for name in names}


@memoize(1 << 20)
def _fuzzy_matches_name(name: str, known_names: frozenset[str]) -> bool:
    """Return whether `name` is one of `known_names`, or a probable misspelling of one."""
    if len(name) < MIN_MISSPELLED_LENGTH:
        return name in known_names
    similar_names = [known for known in known_names if abs(len(known) - len(name)) <= 1]
    return bool(similar_names and difflib.get_close_matches(name, similar_names, 1, 0.8))
