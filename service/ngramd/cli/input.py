"""The input of commands: files, and their texts in batches."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ngramd.formats.records.batch import Batch
from ngramd.formats.records.detection import resolve_format
from ngramd.formats.records.reader import read_text_records
from ngramd.formats.records.texts import read_evaluation_batches
from ngramd.io.text_files import STANDARD_INPUT, expand_paths
from ngramd.schema.records import RecordOptions, ScoringRecord
from ngramd.schema.requests import TextItem


def resolve_inputs(files: Sequence[Path]) -> list[Path]:
    """Return `files` with each directory replaced by its files, or standard input if empty."""
    return expand_paths(files or [STANDARD_INPUT])


class TextInput:
    """The texts of a command's FILE arguments."""

    def __init__(self, files: Sequence[Path], options: RecordOptions) -> None:
        self.paths, self.options = resolve_inputs(files), options
        # A record may be a whole document, so its output row has its id instead of its text.
        self.has_ids = any(resolve_format(path, options) != "text" for path in self.paths)

    def read_batches(self) -> Iterator[Batch[Any]]:
        """Yield each line as a string or, if `has_ids`, each record as a TextItem."""
        batches = read_text_records(self.paths, self.options, ScoringRecord)
        return map(_convert_to_items, batches) if self.has_ids else batches

    def read_pooled_batches(self, prose: bool) -> Iterator[Batch[Any]]:
        """Yield the texts like `read_batches`, but plain text as paragraphs if `prose` is true."""
        batches = read_evaluation_batches(self.paths, self.options, prose, ScoringRecord)
        return map(_convert_to_items, batches) if self.has_ids else batches


def _convert_to_items(batch: Batch[Any]) -> Batch[TextItem]:
    """Return `batch` with its records as TextItems, whose default id is the line number."""
    items = [
        TextItem(record, None, number)
        if isinstance(record, str)
        else TextItem(record.text, record.context, number if record.id is None else record.id)
        for number, record in zip(batch.line_numbers, batch.items, strict=True)
    ]
    return batch.replace_items(items)
