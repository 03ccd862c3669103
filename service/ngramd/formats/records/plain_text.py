"""Plain text: each line is a record, including a blank one."""

from collections.abc import Iterator, Sequence
from typing import Any

from ngramd.formats.records.base import AddedField, RecordFile, decode_utf8, split_lines
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.formats.records.detection import HEAD_BYTES, check_plain_text
from ngramd.formats.records.field_selector import FieldSelector, RecordT
from ngramd.schema.records import RecordOptions


class PlainTextFile(RecordFile[RecordT]):
    """A plain text file, in which a row is a line with its terminator.

    Each record is a string, regardless of the record type.
    """

    format = "text"

    def __init__(
        self,
        chunks: Iterator[bytes],
        selector: FieldSelector[RecordT],
        errors: ErrorLog,
        options: RecordOptions,
    ) -> None:
        super().__init__(selector, errors)
        self._chunks, self._options = chunks, options

    def read_rows(self) -> Iterator[Batch[Any]]:
        is_checked = False
        for batch in split_lines(self._chunks, self.errors):
            if not is_checked and (head := b"".join(batch.items).lstrip()[:HEAD_BYTES]):
                check_plain_text(head.decode(errors="replace"), self.errors.path, self._options)
                is_checked = True
            yield batch

    def parse_rows(self, rows: Sequence[bytes]) -> list[str]:
        text = decode_utf8(b"".join(rows))
        if "\r" in text:
            lines = [row.decode().rstrip("\r\n") for row in rows]
        else:
            lines = text.split("\n")[:-1]
        # Concatenated files keep their byte-order marks.
        return [line.lstrip("\ufeff") for line in lines] if "\ufeff" in text else lines

    def serialize_rows(
        self, rows: Sequence[bytes], indices: Sequence[int], added_field: AddedField | None
    ) -> bytes:
        return b"".join(map(rows.__getitem__, indices))
