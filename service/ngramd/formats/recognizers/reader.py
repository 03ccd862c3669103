"""Reading hypothesis lists in any supported format, with their references and documents."""

import os
import warnings
from collections import ChainMap
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from ngramd.errors import DataError, InputError, NgramdWarning
from ngramd.formats.recognizers import espnet, kaldi, kaldi_nbest, nemo, slf
from ngramd.formats.recognizers.base import ListRecord, SymbolTable, Table, read_nonblank_lines
from ngramd.formats.recognizers.json_lists import read_json_lists
from ngramd.formats.recognizers.kaldi_times import DEFAULT_FRAME_SECONDS
from ngramd.formats.records.batch import Batch
from ngramd.io.text_files import STANDARD_INPUT, Source, expand_paths, get_display_name
from ngramd.schema.file_keywords import ListFileKeywords
from ngramd.schema.keywords import document_keywords
from ngramd.schema.list_files import CANDIDATE_FORMATS, PATH_FORMATS, ListFileOptions
from ngramd.schema.records import RecordOptions
from ngramd.schema.requests import DecodeList, RankList
from ngramd.schema.results import Id
from ngramd.schema.validation import format_value, is_collection, validate_path, validate_struct


@document_keywords(ListFileOptions)
def read_lists(
    paths: Source | Iterable[Source], **options: Unpack[ListFileKeywords]
) -> list[RankList | DecodeList]:
    """Return the lists in the files or directories `paths`, to rank, decode or tune on."""
    sources: Any = paths if is_collection(paths) else [paths]
    if isinstance(costs := options.get("costs"), Mapping):
        options["costs"] = {name: validate_path(path, "costs") for name, path in costs.items()}
    values = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}
    batches = read_list_batches(
        [Path(validate_path(path, "paths")) for path in sources],
        validate_struct(values, ListFileOptions),
    )
    return [record.request for batch in batches for record in batch.items]


def read_list_batches(
    paths: Sequence[Path],
    options: ListFileOptions,
    list_type: type[RankList | DecodeList] | None = None,
) -> Iterator[Batch[ListRecord]]:
    """Yield the lists in `paths`, which must be of `list_type` if it is given."""
    if list_type is RankList and options.format in PATH_FORMATS:
        raise InputError(f'format="{options.format}" has lattices or slots. Use decode.', "format")
    if list_type is DecodeList and options.format in CANDIDATE_FORMATS:
        raise InputError(f'format="{options.format}" has lists of candidates. Use rank.', "format")
    tables = {}
    if options.references and options.format != "nemo":
        tables["reference"] = Table(Path(options.references))
    if options.documents:
        tables["document"] = Table(Path(options.documents))
    for field, table in tables.items():
        if not table:
            raise DataError(f"{table.path} is empty. Give it an id and a {field} on each line.")
    batches = _read_batches(paths, options, list_type, ChainMap(*tables.values()))
    if tables and options.format == "slf":
        batches = _check_ids_are_unique(batches)
    for field, table in tables.items():
        batches = _fill_field(batches, field, table)
    return batches


def _read_batches(
    paths: Sequence[Path],
    options: ListFileOptions,
    list_type: type[RankList | DecodeList] | None,
    utterance_ids: Container[str],
) -> Iterator[Batch[ListRecord]]:
    """Yield the lists in `paths`. `utterance_ids` are those of the references and documents."""
    skip, symbols = options.on_error == "skip", SymbolTable(options.words)
    if options.format in ("kaldi-nbest", "espnet"):  # whose readers search directories themselves
        if missing := [path for path in paths if not path.exists() and path != STANDARD_INPUT]:
            raise DataError(f"{missing[0]} does not exist. Check the path.")
    else:
        paths = [file for path in paths for file in _list_files(path)]
    if options.format == "kaldi-nbest":
        yield from kaldi_nbest.read_nbest(paths, skip, symbols, options.costs, utterance_ids)
        return
    frame_seconds = options.frame_seconds or DEFAULT_FRAME_SECONDS
    times = Table(Path(options.times)) if options.times else None
    for path in paths:
        match options.format:
            case "jsonl":
                json_options = RecordOptions(format="jsonl", on_error=options.on_error)
                yield from read_json_lists(path, json_options, list_type)
            case "kaldi-lattice":
                yield from kaldi.read_lattices(path, skip, symbols, frame_seconds)
            case "kaldi-sausage":
                yield from kaldi.read_sausages(path, skip, symbols, frame_seconds, times)
            case "espnet":
                yield from espnet.read_nbest(path, skip)
            case "slf":
                yield from slf.read_lattices(path, skip)
            case "nemo":
                if options.references and len(paths) > 1:
                    message = "references match a beam file by position, so pass only one file."
                    raise InputError(message, "references")
                utterances = _read_utterances(options.references) if options.references else None
                yield from nemo.read_beams(path, skip, options.beam_size, utterances)


def _list_files(path: Path) -> list[Path]:
    """Return the file `path`, or the files below the directory `path`, which must have one."""
    if not (files := expand_paths([path])):
        raise DataError(f"The directory {path} has no files. Check the path.")
    return files


def _check_ids_are_unique(batches: Iterable[Batch[ListRecord]]) -> Iterator[Batch[ListRecord]]:
    """Yield `batches`. Raise DataError if two lists have one id, as files with one stem do."""
    paths: dict[Id | None, Path] = {}
    for batch in batches:
        for line_number, record in zip(batch.line_numbers, batch.items, strict=True):
            if (key := record.request.id) in paths:
                raise DataError(
                    f"{get_display_name(batch.errors.path)}, line {line_number}: the id "
                    f"{format_value(key)} is also in {get_display_name(paths[key])}, so its "
                    "reference or document is ambiguous. Give each lattice its own UTTERANCE."
                )
            paths[key] = batch.errors.path
        yield batch


def _read_utterances(references: str) -> list[ListRecord]:
    """Return a list without candidates for each line of the file `references`.

    The file is a NeMo manifest, or has `id text` lines.
    """
    path = Path(references)
    if next(read_nonblank_lines(path), (0, ""))[1].lstrip().startswith("{"):
        return nemo.read_manifest(path)
    return [ListRecord(RankList([], id=k, reference=row.value)) for k, row in Table(path).items()]


def _fill_field(
    batches: Iterable[Batch[ListRecord]], field: str, table: Table
) -> Iterator[Batch[ListRecord]]:
    """Yield `batches` with each list's `field` set from `table`; warn if any remains None."""
    missing_count, first_id = 0, None
    for batch in batches:
        for request, _, _ in batch.items:
            if row := table.get(str(request.id)):
                setattr(request, field, row.value)
            elif getattr(request, field) is None:
                missing_count, first_id = missing_count + 1, first_id or request.id
        yield batch
    if missing_count:
        warnings.warn(
            f"{table.path} has no {field} for {missing_count:,} of the lists, such as the one with "
            f"the id {format_value(first_id)}.",
            NgramdWarning,
            stacklevel=2,
        )
