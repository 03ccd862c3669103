"""Reading and writing Parquet files. Importing this module requires pyarrow."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from ngramd.errors import DataError, InputError
from ngramd.formats.records import arrow_arrays, base, parquet_encoding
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
        source = stack.enter_context(self._open_seekable_file())

        def open_file(int96_unit: str) -> Any:
            return pyarrow.parquet.ParquetFile(
                source,
                buffer_size=READ_BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit=int96_unit,
            )

        with self._translate_errors():
            self._file = open_file(parquet_encoding.choose_int96_unit(open_file, self._name))
        self._schema = self._file.schema_arrow
        # As a column, each value of the index stays with its row when other rows are removed.
        if index := parquet_encoding.find_range_index(self._file):
            self._schema = self._schema.append(pyarrow.field(index.name, pyarrow.int64()))
        self._range_index = index
        self._paths = self._find_paths()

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
        except (pyarrow.ArrowException, OSError) as error:
            message = f"{self._name} is not a complete Parquet file ({error}). Copy it again."
            raise DataError(message) from error

    def _find_paths(self) -> dict[str, list[str]]:
        """Return the keys of each selected field that has a column, by its name in the input."""
        paths = {}
        for field, name in self.selector.input_names.items():
            keys = arrow_arrays.split_path(name, self._schema.names)
            if keys[0] in self._schema.names:
                paths[name] = keys
            elif field in self.selector.required_fields:
                problem = self.selector.describe_missing_field(field, self._schema.names)
                raise DataError(f"{self._name}: {problem}")
        return paths

    def read_rows(self) -> Iterator[Batch[Any]]:
        row_number = 1
        with self._translate_errors():
            for index in range(self._file.num_row_groups):
                group = self._file.metadata.row_group(index)
                row_count = base.BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
                batch_size = min(row_count + 1, MAX_BATCH_ROWS)
                for rows in self._file.iter_batches(batch_size, [index], use_threads=False):
                    row_numbers = range(row_number, row_number + len(rows))
                    yield Batch(self.errors, row_numbers, self._append_index(rows, row_number - 1))
                    row_number += len(rows)

    def _append_index(self, rows: Any, offset: int) -> Any:
        """Return `rows`, which start at `offset` in the file, with a column for its RangeIndex."""
        if self._range_index is None:
            return rows
        values = pyarrow.array(self._range_index.values[offset : offset + len(rows)], "int64")
        return rows.append_column(self._range_index.name, values)

    def parse_rows(self, rows: Any) -> list[RecordT]:
        try:
            columns = [arrow_arrays.get_values(rows, keys) for keys in self._paths.values()]
        except UnicodeDecodeError as error:
            raise InputError(describe_encoding_error(has_nul=False)) from error
        except (ValueError, OverflowError) as error:
            raise InputError(f"a selected field has an unsupported value ({error}).") from error
        records = (
            dict(zip(self._paths, values, strict=True)) for values in zip(*columns, strict=True)
        )
        return list(map(self.selector.select_fields, records))

    def parse_fields(self, rows: Any) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = arrow_arrays.format_times(rows).to_pylist()
        return records

    def get_layout(self) -> object:
        return self._schema

    def serialize_rows(
        self, rows: Any, indices: Sequence[int], added_field: AddedField | None
    ) -> Any:
        selected = arrow_arrays.take_rows(rows, indices)
        # The order of a dictionary survives the merging of batches only if they all share it.
        selected = arrow_arrays.remove_unused_values(selected, include_ordered=False)
        return selected if added_field is None else arrow_arrays.set_field(selected, added_field)

    @contextmanager
    def open_writer(self, stream: IO[bytes], added_name: str | None) -> Iterator[WriteFunction]:
        schema, added_keys = self._schema, []
        if added_name is not None:
            columns = [pyarrow.nulls(0, field.type) for field in schema]
            no_rows = pyarrow.record_batch(columns, schema=schema)
            added_keys = arrow_arrays.split_path(added_name, schema.names)
            schema = arrow_arrays.set_field(no_rows, AddedField(added_name, [])).schema
        schema = schema.with_metadata(parquet_encoding.get_metadata(self._file, added_keys))
        options = parquet_encoding.get_writer_options(self._file, self._name, added_name)
        batches, size = [], 0

        def write_rows(rows: Any) -> None:
            nonlocal size
            batches.append(rows)
            size += rows.get_total_buffer_size()
            if size >= ROW_GROUP_BYTES:
                write_row_group()
                size = 0

        def write_row_group() -> None:
            for rows in pyarrow.Table.from_batches(batches, schema).combine_chunks().to_batches():
                writer.write_batch(arrow_arrays.remove_unused_values(rows, include_ordered=True))
            batches.clear()

        with pyarrow.parquet.ParquetWriter(stream, schema, **options) as writer:
            yield write_rows
            write_row_group()
