"""Reading the records of files in any format."""

import codecs
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from ngramd.errors import DataError
from ngramd.formats.records import base
from ngramd.formats.records.base import RecordFile
from ngramd.formats.records.batch import Batch, ErrorLog, ItemT
from ngramd.formats.records.csv_file import CsvFile
from ngramd.formats.records.detection import resolve_format
from ngramd.formats.records.field_selector import FieldSelector, RecordT
from ngramd.formats.records.json_files import open_json_file
from ngramd.formats.records.plain_text import PlainTextFile
from ngramd.io.text_files import expand_paths, get_display_name, read_byte_chunks
from ngramd.schema.records import RecordOptions, TextRecord

DEFAULT_OPTIONS = RecordOptions()


@contextmanager
def open_record_file(
    path: Path, record_type: type[RecordT], options: RecordOptions
) -> Iterator[RecordFile[RecordT]]:
    """Yield a reader of `record_type` records from `path`, in the format `options` selects.

    `path` may be compressed, or "-" for standard input.
    """
    selector = FieldSelector(record_type, options.text_field)
    errors = ErrorLog(path, skip=options.on_error == "skip")
    file_format = resolve_format(path, options)
    with ExitStack() as stack:
        if file_format == "parquet":
            try:
                import pyarrow  # noqa: F401
            except ImportError:
                name = get_display_name(path)
                raise DataError(
                    f"Reading {name} requires pyarrow. Install ngramd[parquet]."
                ) from None
            from ngramd.formats.records.parquet_file import ParquetFile

            yield ParquetFile(selector, errors, stack)
            return
        source: Any = read_byte_chunks(path, base.BATCH_BYTES)
        first_chunk = next(stack.enter_context(closing(source)), b"")
        content = first_chunk.removeprefix(codecs.BOM_UTF8)
        chunks = filter(None, itertools.chain([content], source))
        if file_format == "text":
            yield PlainTextFile(chunks, selector, errors, options)
        elif file_format in ("csv", "tsv"):
            yield CsvFile(chunks, selector, errors, file_format, content != first_chunk)
        else:
            yield open_json_file(chunks, selector, errors)


def read_records(
    paths: Iterable[Path], record_type: type[RecordT], options: RecordOptions = DEFAULT_OPTIONS
) -> Iterator[Batch[RecordT]]:
    """Yield the records of the structured files and directories `paths`, as `record_type`.

    A table supplies each field of `record_type` from the column of that name.
    """
    for path in expand_paths(paths):
        if resolve_format(path, options) == "text":
            fields = ", ".join(FieldSelector(record_type, options.text_field).required_fields)
            raise DataError(
                f"{get_display_name(path)} must hold records with the fields {fields}. Specify "
                'its format, such as format="jsonl" or format="csv".'
            )
        yield from _read_file(path, record_type, options)


def read_text_records(
    paths: Iterable[Path],
    options: RecordOptions = DEFAULT_OPTIONS,
    record_type: type[TextRecord] = TextRecord,
) -> Iterator[Batch[Any]]:
    """Yield the records of the files and directories `paths`.

    The items of a batch are strings for plain text, and `record_type` for any other format.
    """
    for path in expand_paths(paths):
        yield from _read_file(path, record_type, options)


def read_json_objects(
    paths: Iterable[Path], convert: Callable[[dict[str, Any]], ItemT], options: RecordOptions
) -> Iterator[Batch[ItemT]]:
    """Yield batches of `convert(object)` for the objects in the JSON or JSON Lines `paths`."""

    def parse_rows(file: Any, rows: Sequence[bytes]) -> list[ItemT]:
        return [convert(file.parse_object(row)) for row in rows]

    for path in expand_paths(paths):
        json_options = msgspec.structs.replace(options, format="jsonl")
        with open_record_file(path, TextRecord, json_options) as file:
            yield from parse_file(file, partial(parse_rows, file))


def _read_file(
    path: Path, record_type: type[RecordT], options: RecordOptions
) -> Iterator[Batch[Any]]:
    with open_record_file(path, record_type, options) as file:
        yield from parse_file(file, file.parse_rows)


def parse_file(
    file: RecordFile[Any], parse_rows: Callable[[Sequence[Any]], Sequence[ItemT]]
) -> Iterator[Batch[ItemT]]:
    """Yield `parse_rows(rows)` for the valid rows of `file`; report others to `file.errors`."""
    for rows in map(file.select_records, file.read_rows()):
        for valid_rows, records in rows.apply_function(parse_rows) if rows.items else ():
            yield valid_rows.replace_items(records)
    file.errors.warn_if_skipped()
