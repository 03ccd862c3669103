"""Reading and writing Parquet files with pyarrow."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from ngramd.errors import DataError, InputError
from ngramd.formats.records import base
from ngramd.formats.records.base import AddedField, RecordFile, WriteFunction
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.formats.records.field_selector import FieldSelector, RecordT
from ngramd.io.text_files import (
    STANDARD_INPUT,
    describe_encoding_error,
    get_display_name,
    read_byte_chunks,
)

MAGIC = b"PAR1"
MAX_BATCH_ROWS = 1024  # dictionary encoding hides the decoded size of repeated values
READ_BUFFER_BYTES = 1 << 20
ROW_GROUP_BYTES = 1 << 24


class ParquetFile(RecordFile[RecordT]):
    """A Parquet file. The rows of a batch are one `pyarrow.RecordBatch`."""

    format = "parquet"

    def __init__(
        self, selector: FieldSelector[RecordT], errors: ErrorLog, stack: ExitStack
    ) -> None:
        """Open `errors.path` to read the fields of `selector`, until `stack` is closed."""
        super().__init__(selector, errors)
        errors.unit, self._name = "row", get_display_name(errors.path)
        try:
            import pyarrow
            import pyarrow.parquet
        except ImportError:
            message = f"Reading {self._name} requires pyarrow. Install ngramd[parquet]."
            raise DataError(message) from None
        self._arrow: Any = pyarrow
        source = stack.enter_context(self._open_seekable_file())
        with self._translate_errors():
            self._file = self._arrow.parquet.ParquetFile(
                source, buffer_size=READ_BUFFER_BYTES, pre_buffer=False
            )
        self._schema = self._file.schema_arrow
        self._columns = self._find_columns()

    @contextmanager
    def _open_seekable_file(self) -> Iterator[IO[bytes]]:
        """Yield the file, or a temporary copy if it is a pipe or is compressed."""
        path = self.errors.path
        if path != STANDARD_INPUT and path.is_file():
            with path.open("rb") as file:
                if file.read(len(MAGIC)) == MAGIC:
                    yield file
                    return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(read_byte_chunks(path, READ_BUFFER_BYTES))
            yield copy

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (self._arrow.ArrowException, OSError) as error:
            message = f"{self._name} is not a complete Parquet file ({error}). Copy it again."
            raise DataError(message) from error

    def _find_columns(self) -> list[str]:
        """Return the top-level columns that hold the selected fields."""
        columns = []
        for field, name in self.selector.input_names.items():
            column = name if name in self._schema.names else name.partition(".")[0]
            if column in self._schema.names:
                columns.append(column)
            elif field in self.selector.required_fields:
                problem = self.selector.describe_missing_field(field, self._schema.names)
                raise DataError(f"{self._name}: {problem}")
        return list(dict.fromkeys(columns))

    def read_rows(self) -> Iterator[Batch[Any]]:
        row_number = 1
        with self._translate_errors():
            for index in range(self._file.num_row_groups):
                group = self._file.metadata.row_group(index)
                row_count = base.BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
                batch_size = min(row_count + 1, MAX_BATCH_ROWS)
                for rows in self._file.iter_batches(batch_size, [index], use_threads=False):
                    yield Batch(self.errors, range(row_number, row_number + len(rows)), rows)
                    row_number += len(rows)

    def parse_rows(self, rows: Any) -> list[RecordT]:
        try:
            records = rows.select(self._columns).to_pylist()
        except UnicodeDecodeError as error:
            raise InputError(describe_encoding_error(has_nul=False)) from error
        return list(map(self.selector.select_fields, records))

    def get_layout(self) -> object:
        return self._schema

    def serialize_rows(
        self, rows: Any, indices: Sequence[int], added_field: AddedField | None
    ) -> Any:
        table = self._arrow.Table.from_batches([rows])
        selected = table.take(self._arrow.array(indices, self._arrow.int64()))
        return selected if added_field is None else self._set_column(selected, added_field)

    def _set_column(self, table: Any, field: AddedField) -> Any:
        values = self._arrow.array(field.values, self._arrow.float64(), from_pandas=True)
        if field.name in table.column_names:
            return table.set_column(table.column_names.index(field.name), field.name, values)
        return table.append_column(field.name, values)

    @contextmanager
    def open_writer(self, stream: IO[bytes], added_name: str | None) -> Iterator[WriteFunction]:
        empty_table = self._schema.empty_table()
        if added_name is not None:
            empty_table = self._set_column(empty_table, AddedField(added_name, []))
        tables, size = [], 0

        def write_table(table: Any) -> None:
            nonlocal size
            tables.append(table)
            size += table.nbytes
            if size >= ROW_GROUP_BYTES:
                write_row_group()
                size = 0

        def write_row_group() -> None:
            if any(map(len, tables)):
                writer.write_table(self._arrow.concat_tables(tables))
            tables.clear()

        with self._arrow.parquet.ParquetWriter(stream, empty_table.schema) as writer:
            yield write_table
            write_row_group()
