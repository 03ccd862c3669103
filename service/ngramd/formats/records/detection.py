"""Detecting the format of a record file from its name or its first bytes."""

import re
from pathlib import Path

from ngramd.errors import DataError
from ngramd.io.text_files import get_display_name
from ngramd.schema.records import RecordFormat, RecordOptions

FORMATS_BY_SUFFIX: dict[str, RecordFormat] = {
    ".txt": "text",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
FORMAT_DESCRIPTIONS: dict[str, str] = {
    "text": "plain text",
    "jsonl": "JSON Lines",
    "json": "JSON",
    "csv": "CSV",
    "tsv": "TSV",
    "parquet": "Parquet",
}
HEAD_BYTES = 1 << 12
_JSON_OBJECT_START = re.compile(r'(\[\s*)?\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
_HEADER_ROW = re.compile(r'"?[\w.:-]*"?(?:([,;\t])"?[\w.:-]*"?)+')


def get_suffix_format(path: Path) -> RecordFormat | None:
    """Return the format of the last recognized suffix of `path`, or None if it has none."""
    suffixes = (suffix.lower() for suffix in reversed(path.suffixes))
    return next(filter(None, map(FORMATS_BY_SUFFIX.get, suffixes)), None)


def get_table_format(path: Path) -> RecordFormat | None:
    """Return "csv" or "tsv" if the name of `path` specifies that format, or else None."""
    suffix_format = get_suffix_format(path)
    return suffix_format if suffix_format in ("csv", "tsv") else None


def resolve_format(path: Path, options: RecordOptions) -> RecordFormat:
    """Return `options.format` if it is set, else the format of the name of `path`, else "text"."""
    return options.format or get_suffix_format(path) or "text"


def detect_structured_format(head: str, text_field: str) -> RecordFormat | None:
    """Return the format of a file that starts with `head`, or None if it may be plain text.

    A table is recognized by a header row that has the column `text_field`.
    """
    head = head.lstrip("\ufeff \t\r\n")
    if head.startswith("PAR1\x15"):
        return "parquet"
    if match := _JSON_OBJECT_START.match(head):
        return "json" if match[1] else "jsonl"
    first_line = re.split("[\r\n]", head, maxsplit=1)[0]
    header = _HEADER_ROW.fullmatch(first_line)
    if header and text_field.casefold() in re.split('[,;\t"]', first_line.casefold()):
        return "tsv" if header[1] == "\t" else "csv"
    return None


def check_plain_text(head: str, path: Path, options: RecordOptions) -> None:
    """Raise DataError if `options.format` is None and `head` of `path` is not plain text."""
    detected = detect_structured_format(head[:HEAD_BYTES], options.text_field)
    if detected and options.format is None:
        raise DataError(
            f"{get_display_name(path)} starts like {FORMAT_DESCRIPTIONS[detected]}, but its name "
            f'does not specify that format. Set format="{detected}" to read its records, or '
            'format="text" to read it as plain text.'
        )
