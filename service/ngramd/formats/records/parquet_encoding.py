"""The encoding of a Parquet file, for reading it exactly and writing others like it.

Importing this module requires pyarrow.
"""

import json
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow

from ngramd.errors import DataError

SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
PANDAS_SCHEMA_KEY = b"pandas"
AVRO_SCHEMA_KEYS = (b"parquet.avro.schema", b"avro.schema")
# The codecs that pyarrow reports under another name than it writes them, or cannot write.
_CODEC_NAMES = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "LZ4_HADOOP": "LZ4", "UNKNOWN": "LZ4"}


class RangeIndex(NamedTuple):
    """A named index of pandas with a constant step, which it stores in the metadata only."""

    name: str
    values: range


def find_range_index(file: Any) -> RangeIndex | None:
    """Return the RangeIndex of the rows of `file`, or None if it has none."""
    with suppress(LookupError, TypeError, ValueError):
        (index,) = file.schema_arrow.pandas_metadata["index_columns"]
        name, values = index["name"], range(index["start"], index["stop"], index["step"])
        is_new_name = isinstance(name, str) and name not in file.schema_arrow.names
        if is_new_name and len(values) == file.metadata.num_rows:
            return RangeIndex(name, values)
    return None


def choose_int96_unit(open_file: Any, name: str) -> str:
    """Return the unit, "us" or "ns", that holds every INT96 timestamp of the file `name`.

    `open_file(unit)` returns its `pyarrow.parquet.ParquetFile`. INT96 has any date to the
    nanosecond, whereas 64 bits of nanoseconds end in the years 1677 and 2262.
    """
    file = open_file("us")
    paths = [column.path for column in file.schema if column.physical_type == "INT96"]
    has_nanoseconds = has_distant_dates = False
    for path in paths:
        batches = [open_file(unit).iter_batches(columns=[path]) for unit in ("us", "ns")]
        for pair in zip(*batches, strict=True):
            microseconds, nanoseconds = (_get_timestamps(batch.column(0)) for batch in pair)
            has_nanoseconds |= (microseconds * 1000 != nanoseconds).any()  # both wrap alike
            has_distant_dates |= (abs(microseconds) >= 2**63 // 1000).any()
    if has_nanoseconds and has_distant_dates:
        raise DataError(
            f"{name} has INT96 timestamps with nanoseconds and others outside the years 1677 to "
            "2262, which no Arrow type holds together. Round them to microseconds."
        )
    return "ns" if has_nanoseconds else "us"


def _get_timestamps(array: Any) -> Any:
    """Return the non-null values of the timestamp column nested in `array`, as NumPy integers."""
    while array.type.num_fields:
        array = array.flatten()[-1] if isinstance(array, pyarrow.StructArray) else array.values
    return array.drop_null().cast(pyarrow.int64()).to_numpy()


def get_writer_options(file: Any, name: str, added_name: str | None) -> dict[str, Any]:
    """Return the options of a `ParquetWriter` for the codecs and physical types of `file`.

    The column `added_name` gets the codec of the first column. Errors call the file `name`.
    """
    columns = list(file.schema)
    times = [column.logical_type for column in columns if column.logical_type.type == "TIME"]
    utc_flags = {json.loads(time.to_json())["isAdjustedToUTC"] for time in times}
    if len(utc_flags) > 1 or any(column.converted_type == "INTERVAL" for column in columns):
        raise DataError(
            f"{name} has an INTERVAL column, or TIME columns both with and without a time zone, "
            "whose types pyarrow cannot write. Cast those columns to strings."
        )
    timestamps = [column for column in columns if column.logical_type.type == "TIMESTAMP"]
    decimals = [column for column in columns if column.logical_type.type == "DECIMAL"]
    has_int96 = any(column.physical_type == "INT96" for column in columns)
    options: dict[str, Any] = {
        "use_deprecated_int96_timestamps": has_int96 and not timestamps,  # it applies to all
        "store_decimal_as_integer": any("INT" in column.physical_type for column in decimals),
        "write_time_adjusted_to_utc": any(utc_flags),
        "use_compliant_nested_type": not any(".list.item" in column.path for column in columns),
    }
    if file.num_row_groups:
        chunks = map(file.metadata.row_group(0).column, range(len(columns)))
        codecs = {chunk.path_in_schema: chunk.compression for chunk in chunks}
        codecs = {path: _CODEC_NAMES.get(codec, codec) for path, codec in codecs.items()}
        first_codec = next(iter(codecs.values()))
        if added_name is not None:
            codecs.setdefault(added_name, first_codec)
        options["compression"] = codecs if len(set(codecs.values())) > 1 else first_codec
    return options


def get_metadata(file: Any, added_keys: list[str]) -> dict[bytes, bytes]:
    """Return the key-value metadata of `file`, for a copy with a number at the path `added_keys`.

    Spark, Avro and pandas read their own schema from it, which must agree with the columns.
    """
    metadata = (file.metadata.metadata or {}) | (file.schema_arrow.metadata or {})
    metadata.pop(b"ARROW:schema", None)
    if (index := find_range_index(file)) or added_keys:
        with suppress(LookupError, TypeError, ValueError):
            pandas_schema = json.loads(metadata[PANDAS_SCHEMA_KEY])
            pandas_schema = _update_pandas_schema(pandas_schema, index, added_keys)
            metadata[PANDAS_SCHEMA_KEY] = json.dumps(pandas_schema).encode()
    if not added_keys:
        return metadata
    with suppress(LookupError, TypeError, ValueError):
        spark_schema = json.loads(metadata.pop(SPARK_SCHEMA_KEY))
        metadata[SPARK_SCHEMA_KEY] = json.dumps(_add_spark_field(spark_schema, added_keys)).encode()
    return {key: value for key, value in metadata.items() if key not in AVRO_SCHEMA_KEYS}


def _update_pandas_schema(schema: Any, index: RangeIndex | None, added_keys: list[str]) -> Any:
    """Return `schema` with `index` as a column, and no type for the column of `added_keys`."""
    columns = [column for column in schema["columns"] if [column["name"]] != added_keys[:1]]
    if index is None:
        return schema | {"columns": columns}
    names = {"name": index.name, "field_name": index.name}
    columns.append(names | {"pandas_type": "int64", "numpy_type": "int64", "metadata": None})
    return schema | {"columns": columns, "index_columns": [index.name]}


def _add_spark_field(spark_type: Any, keys: list[str]) -> Any:
    """Return `spark_type`, or a struct if it is None, with a double at the path `keys`."""
    if not keys:
        return "double"
    spark_type = spark_type or {"type": "struct", "fields": []}
    if spark_type["type"] == "array":
        return spark_type | {"elementType": _add_spark_field(spark_type["elementType"], keys[1:])}
    fields = {field["name"]: field for field in spark_type["fields"]}
    field = fields.setdefault(keys[0], {"name": keys[0], "type": None, "metadata": {}})
    field |= {"type": _add_spark_field(field["type"], keys[1:]), "nullable": True}
    return spark_type | {"fields": list(fields.values())}
