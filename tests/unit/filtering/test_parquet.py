"""Under tests/cases/arpa/clean.arpa, the perplexity of KEPT is 1.448 and that of REJECTED 9.447."""

import datetime
import decimal
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

import ngramd
from ngramd.formats.records import base

KEPT, REJECTED = "the boat drifts slowly", "the heron bends"
TEXTS = [KEPT, REJECTED, KEPT]
PERPLEXITY = approx(1.448, abs=1e-3)
SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"


@pytest.fixture(params=[1, base.BATCH_BYTES], ids=["row-batches", "one-batch"])
def filter_table(request, arpa_model, tmp_path, monkeypatch):
    """Return a function that writes a table, filters it, and returns the path of the kept rows."""
    monkeypatch.setattr(base, "BATCH_BYTES", request.param)

    def filter_table(table, write_options=None, **options):
        source, kept = tmp_path / "in.parquet", tmp_path / "kept.parquet"
        pq.write_table(pa.table(table), source, **write_options or {})
        ngramd.filter_corpus(arpa_model, source, kept, max_perplexity=4, **options)
        return kept

    return filter_table


def get_chunks(path):
    group = pq.read_metadata(path).row_group(0)
    return [group.column(index) for index in range(group.num_columns)]


COLUMNS = {
    "string_view": pa.array(["a", "b" * 20, "c" * 20], pa.string_view()),
    "nested_view": pa.array([["a"], None, []], pa.list_(pa.binary_view())),
    "large_string": pa.array(["a", "b", None], pa.large_string()),
    "nanoseconds": pa.array([1, 2, 3], pa.timestamp("ns", "Asia/Tokyo")),
    "duration": pa.array([1, 2, 3], pa.duration("ns")),
    "uint64": pa.array([2**64 - 1, 0, 1], pa.uint64()),
    "decimal": pa.array([decimal.Decimal("1.10")] * 3, pa.decimal128(5, 2)),
    "map": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int8())),
    "fixed_list": pa.array([[1, 2]] * 3, pa.list_(pa.float32(), 2)),
    "null": pa.nulls(3),
    "json": pa.array(["{}", "1", None], pa.json_()),
    "uuid": pa.array([b"a" * 16] * 3, pa.uuid()),
    "null_dictionary": pa.array([None, "a", None]).dictionary_encode(),
}


@pytest.mark.parametrize("add_field", [None, "ppl"])
def test_types_values_and_metadata_are_preserved(filter_table, tmp_path, add_field):
    table = pa.table({"text": TEXTS} | COLUMNS, metadata={"license": "CC0"})
    kept = pq.read_table(filter_table(table, add_field=add_field)).select(table.column_names)
    source = pq.read_table(tmp_path / "in.parquet")
    assert kept.schema.equals(source.schema, check_metadata=True)
    expected = pa.concat_tables([source[:1], source[2:]])
    assert kept.drop_columns("null_dictionary") == expected.drop_columns("null_dictionary")
    assert kept["null_dictionary"].to_pylist() == [None, None]


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("unit", "values"),
    [
        ("us", [datetime.datetime(9999, 12, 31), None, datetime.datetime(1, 1, 1, 0, 0, 0, 5)]),
        ("ns", [1_700_000_000_123_456_789, 0, 1]),
    ],
)
def test_int96_timestamps_are_preserved(filter_table, unit, values, is_nested):
    column = pa.array(values, pa.timestamp(unit))
    if is_nested:
        column = pa.StructArray.from_arrays([column, pa.array([1, 2, 3])], ["time", "n"])
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    kept = filter_table({"text": TEXTS, "end": column}, options)
    actual = pq.read_table(kept, coerce_int96_timestamp_unit=unit)["end"]
    assert actual.combine_chunks() == column.take([0, 2])
    assert get_chunks(kept)[1].physical_type == "INT96"


def test_dictionaries_keep_their_order_and_no_rejected_value(filter_table):
    texts = pa.array(TEXTS).dictionary_encode()
    levels = pa.DictionaryArray.from_arrays([2, 1, 0], ["low", REJECTED, "high"], ordered=True)
    nested = pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 1, 2, 3], texts)], ["all"])
    table = pa.table({"text": texts, "level": levels, "nested": nested})
    kept = filter_table(table, {"compression": "none"})
    assert REJECTED.encode() not in kept.read_bytes()
    actual = pq.read_table(kept)
    assert actual.to_pylist() == table.take([0, 2]).to_pylist()
    assert actual["text"].type == texts.type
    assert actual["level"].chunk(0).dictionary.to_pylist() == ["low", "high"]


@pytest.mark.parametrize(
    "compression", ["zstd", "gzip", "brotli", "lz4", "none", {"text": "zstd", "n": "gzip"}], ids=str
)
def test_compression_is_preserved(filter_table, tmp_path, compression):
    table = {"text": TEXTS, "n": [1, 2, 3]}
    kept = filter_table(table, {"compression": compression}, add_field="ppl")
    expected = [chunk.compression for chunk in get_chunks(tmp_path / "in.parquet")]
    assert [chunk.compression for chunk in get_chunks(kept)] == [*expected, expected[0]]


@pytest.mark.parametrize("text_field", ["meta.body", "turns.0.body", "tags.body"])
def test_nested_text_is_read_beside_a_nanosecond_timestamp(filter_table, text_field):
    times = pa.array([1, 2, 3], pa.timestamp("ns"))
    meta = pa.StructArray.from_arrays([pa.array(TEXTS), times], ["body", "time"])
    turns = pa.ListArray.from_arrays([0, 1, 2, 3], meta)
    tags = pa.MapArray.from_arrays([0, 1, 2, 3], ["body"] * 3, TEXTS)
    kept = filter_table({"meta": meta, "turns": turns, "tags": tags}, text_field=text_field)
    assert pq.read_table(kept)["meta"].combine_chunks() == meta.take([0, 2])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("meta.ppl", {"meta": [{"n": 1, "ppl": PERPLEXITY}, {"n": None, "ppl": PERPLEXITY}]}),
        ("meta.n", {"meta": [{"n": PERPLEXITY}] * 2}),
        ("a.b.c", {"a": [{"b": {"c": PERPLEXITY}}] * 2}),
        (
            "turns.0.ppl",
            {"turns": [[{"n": 1, "ppl": PERPLEXITY}, {"n": 1, "ppl": None}]] * 2},
        ),
        ("x.y", {"x.y": [PERPLEXITY] * 2}),
    ],
)
def test_added_field_nests(filter_table, path, expected):
    table = {"text": TEXTS, "meta": [{"n": 1}, {"n": 2}, None], "turns": [[{"n": 1}] * 2] * 3}
    table["x.y"] = [1, 2, 3]
    actual = pq.read_table(filter_table(table, add_field=path)).to_pydict()
    assert actual == {name: values[::2] for name, values in table.items()} | expected


def test_added_field_inside_a_string_is_rejected(filter_table):
    with pytest.raises(ngramd.InputError, match=r'"url\.ppl" cannot be stored'):
        filter_table({"text": TEXTS, "url": TEXTS}, add_field="url.ppl")


def test_added_field_is_in_the_schema_that_spark_reads(filter_table):
    def make_struct(**types):
        fields = [
            {"name": name, "type": value, "nullable": True, "metadata": {}}
            for name, value in types.items()
        ]
        return {"type": "struct", "fields": fields}

    metadata = {SPARK_SCHEMA_KEY: json.dumps(make_struct(text="string"))}
    kept = filter_table(pa.table({"text": TEXTS}, metadata=metadata), add_field="lm.ppl")
    actual = json.loads(pq.read_metadata(kept).metadata[SPARK_SCHEMA_KEY])
    assert actual == make_struct(text="string", lm=make_struct(ppl="double"))


@pytest.fixture
def spark_directory(tmp_path):
    (directory := tmp_path / "dataset/_temporary").mkdir(parents=True)
    table = pa.table({"text": TEXTS})
    for parent in directory, directory.parent:
        pq.write_table(table, parent / "part-0.zstd.parquet")
    for name in "_metadata", "_common_metadata":
        pq.write_metadata(table.schema, directory.parent / name)
    for name in "_SUCCESS", "_started_1", "_committed_1":
        (directory.parent / name).touch()
    return directory.parent


@pytest.mark.parametrize("output", ["kept.parquet", "kept/"])
@pytest.mark.parametrize("is_glob", [False, True])
def test_spark_markers_are_not_shards(arpa_model, spark_directory, tmp_path, output, is_glob):
    inputs = sorted(spark_directory.iterdir()) if is_glob else spark_directory
    summary = ngramd.filter_corpus(arpa_model, inputs, f"{tmp_path}/{output}")
    assert (summary.shards, summary.records) == (1, 3)


def test_success_marker_exists_only_after_a_successful_run(arpa_model, spark_directory, tmp_path):
    outputs = {"output": tmp_path / "kept", "rejected": tmp_path / "rejected"}
    ngramd.filter_corpus(arpa_model, spark_directory, **outputs)
    for directory in outputs.values():
        assert {path.name for path in directory.glob("[!.]*")} == {
            "_SUCCESS",
            "part-0.zstd.parquet",
        }
    (spark_directory / "part-1.parquet").write_bytes(b"PAR1")
    with pytest.raises(ngramd.DataError, match="not a complete Parquet file"):
        ngramd.filter_corpus(arpa_model, spark_directory, **outputs)
    assert not any((directory / "_SUCCESS").exists() for directory in outputs.values())


def test_success_marker_needs_all_shards_of_the_dataset(arpa_model, spark_directory, tmp_path):
    pq.write_table(pa.table({"text": TEXTS}), spark_directory / "part-1.parquet")
    ngramd.filter_corpus(arpa_model, spark_directory / "part-1.parquet", f"{tmp_path}/kept/")
    assert [path.name for path in (tmp_path / "kept").glob("[!.]*")] == ["part-1.parquet"]


def test_output_of_a_deleted_shard_is_rejected(arpa_model, spark_directory, tmp_path):
    ngramd.filter_corpus(arpa_model, spark_directory, tmp_path / "kept")
    (tmp_path / "kept/summary.tsv").touch()
    assert ngramd.filter_corpus(arpa_model, spark_directory, tmp_path / "kept").skipped_shards == 1
    (spark_directory / "part-0.zstd.parquet").rename(spark_directory / "part-1.parquet")
    with pytest.raises(ngramd.InputError, match=r"part-0.zstd.parquet is not the output of any"):
        ngramd.filter_corpus(arpa_model, spark_directory, tmp_path / "kept")


def test_partition_column_that_one_file_lacks_is_reported(arpa_model, tmp_path):
    for language in "de", "en":
        (directory := tmp_path / f"dataset/year=2020/lang={language}").mkdir(parents=True)
        pq.write_table(pa.table({"text": TEXTS}), directory / "part-0.parquet")
    with pytest.warns(ngramd.NgramdWarning, match='partition column "lang" is not written'):
        ngramd.filter_corpus(arpa_model, tmp_path / "dataset", tmp_path / "kept.parquet")


def test_pandas_schema_agrees_with_the_columns(filter_table):
    index = {"kind": "range", "name": "id", "start": 10, "stop": 16, "step": 2}
    schema = {"index_columns": [index], "columns": [{"name": "ppl", "numpy_type": "Int64"}]}
    table = pa.table({"text": TEXTS, "ppl": [1, 2, 3]}, metadata={"pandas": json.dumps(schema)})
    kept = pq.read_table(filter_table(table, add_field="ppl"))
    assert kept["id"].to_pylist() == [10, 14]
    assert kept.schema.pandas_metadata["index_columns"] == ["id"]
    assert [column["name"] for column in kept.schema.pandas_metadata["columns"]] == ["id"]


def test_time_with_a_time_zone_is_preserved(arpa_model, tmp_path):
    table = pa.table({"text": TEXTS, "time": pa.array([1, 2, 3], pa.time64("us"))})
    pq.write_table(table, tmp_path / "times.parquet", write_time_adjusted_to_utc=True)
    ngramd.filter_corpus(arpa_model, tmp_path / "times.parquet", tmp_path / "kept.parquet")
    column = pq.read_metadata(tmp_path / "kept.parquet").schema.column(1)
    assert json.loads(column.logical_type.to_json())["isAdjustedToUTC"]


@pytest.mark.parametrize("name", ["interval.parquet", "mixed-times.parquet"])
def test_type_that_pyarrow_cannot_write_is_rejected(arpa_model, pytestconfig, tmp_path, name):
    path = pytestconfig.rootpath / "tests/fixtures/duckdb" / name
    with pytest.raises(ngramd.DataError, match="whose types pyarrow cannot write"):
        ngramd.filter_corpus(arpa_model, path, tmp_path / "kept.parquet")
    assert not (tmp_path / "kept.parquet").exists()
