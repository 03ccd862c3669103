import csv
import gzip
import io
import json
import sys

import msgspec
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ngramd import DataError, NgramdWarning
from ngramd.formats.records import base
from ngramd.formats.records.reader import read_records, read_text_records
from ngramd.formats.records.texts import get_text, read_evaluation_texts
from ngramd.schema.records import RecordOptions, ScoringRecord

TEXTS = ["the miller grinds", 'a "café", open', "two\nlines"]
OBJECTS = [{"id": index, "text": text, "score": 1.5} for index, text in enumerate(TEXTS)]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in OBJECTS)
CSV_ROWS = '0,the miller grinds,1.5\n1,"a ""café"", open",1.5\n2,"two\nlines",1.5\n'
CSV = "id,text,score\n" + CSV_ROWS


def read_numbered_texts(path, **options):
    return [
        (line_number, get_text(record))
        for batch in read_text_records([path], RecordOptions(**options))
        for line_number, record in zip(batch.line_numbers, batch.items, strict=True)
    ]


@pytest.fixture(params=[7, base.BATCH_BYTES], ids=["tiny-batches", "one-batch"])
def write_file(request, tmp_path, monkeypatch):
    """Return a function that writes a file. Each test also runs with 7-byte read buffers."""
    monkeypatch.setattr(base, "BATCH_BYTES", request.param)

    def write_content(name, content):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write_content


@pytest.fixture
def read_texts(write_file):
    def read_content(name, content, **options):
        return [text for _, text in read_numbered_texts(write_file(name, content), **options)]

    return read_content


def encode_parquet(records):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), stream, row_group_size=2)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.jsonl", JSON_LINES),
        ("d.JSONL", "\ufeff" + JSON_LINES.replace("}\n", "}\r\n  \n\ufeff", 2)),
        ("d.jsonl", JSON_LINES.replace("1.5", "NaN")),
        ("d.ndjson", JSON_LINES.replace("}\n", "}\r")),
        ("d.json.gz", JSON_LINES.rstrip()),
        ("d.json", json.dumps(OBJECTS, ensure_ascii=False)),
        ("d.json", "\n" + json.dumps(OBJECTS, indent=2)),
        ("d.jsonl", json.dumps(OBJECTS)),
        ("d.json", "\n".join(json.dumps(record, indent=2) for record in OBJECTS)),
        ("d.csv.gz", CSV),
        ("d.csv", "\ufeff" + CSV.replace(",1.5\n", ",1.5\r\n")),
        ("d.csv", "ID , Text ,Score\n" + CSV_ROWS),
        ("d.csv", 'Report\n"Exported, today"\n,,\n' + CSV),
        ("d.csv", CSV.replace("\n1,", "\n,,\n \n\n1,") + ",,\n"),
        ("d.csv", CSV.replace("\n1,", "\n\ufeffid,text,score\n1,")),
        ("d.csv", CSV.replace("score\n", "score,\n").replace("5\n", "5,\n")),
        ("d.csv", CSV.replace("1,", "1, ").replace("0,", "0, ")),
        ("d.csv", 'sep=;\nn;text\n1,5;the miller grinds\n2;"a ""café"", open"\n3;"two\nlines"'),
        ("d.csv", 'text\nthe miller grinds\na "café", open\n"two\nlines"\n'),
        ("d.tsv", 'text\tn\nthe miller grinds\t1\n"a ""café"", open"\t2\n"two\nlines"\t3\n'),
        ("d.parquet", encode_parquet(OBJECTS)),
        ("d.parquet.gz", encode_parquet(OBJECTS)),
    ],
    ids=lambda value: value if len(value) < 13 else "",
)
def test_read_text_records_gives_the_same_texts_for_each_format(read_texts, name, content):
    assert read_texts(name, content) == TEXTS


def test_plain_text_keeps_blank_lines_and_accepts_any_line_terminator(read_texts):
    assert read_texts("d.txt", "\ufeffa b\r\n\nc\rd\n\ufeffe") == ["a b", "", "c", "d", "e"]


def test_tsv_without_quoting_keeps_its_quotes_and_rows(read_texts):
    texts = ['"Yes," she said', '"Open', 'and closed"', '"never closed']
    assert read_texts("d.tsv", "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts)) == texts


@pytest.mark.parametrize("name", ["d.txt", "d.jsonl", "d.json", "d.csv"])
def test_empty_file_has_no_records(read_texts, name):
    assert read_texts(name, "") == []


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("d.jsonl", "\n" + JSON_LINES, [2, 3, 4]),
        ("d.csv", "Title\n" + CSV + "3,last,1\n", [3, 4, 5, 7]),
        ("d.json", json.dumps(OBJECTS), [1, 2, 3]),
    ],
)
def test_line_numbers_count_lines_or_array_elements(write_file, name, content, expected):
    assert [number for number, _ in read_numbered_texts(write_file(name, content))] == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.jsonl", '{"text": 1, "meta": {"body": "a"}}'),
        ("d.jsonl", '{"meta.body": "a"}'),
        ("d.csv", "text,meta.body\n1,a\n"),
        ("d.parquet", encode_parquet([{"text": 1, "meta": {"body": "a"}}])),
    ],
    ids=["nested", "dotted-key", "csv", "parquet"],
)
def test_text_field_selects_a_column_or_a_dotted_path(read_texts, name, content):
    assert read_texts(name, content, text_field="meta.body") == ["a"]


def test_text_field_named_context_is_not_also_the_context(write_file):
    path, options = write_file("d.jsonl", '{"context": "a"}'), RecordOptions(text_field="context")
    [batch] = read_text_records([path], options, ScoringRecord)
    assert batch.items == [ScoringRecord("a")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.jsonl", '{"url": "u", "body": "a"}'),
        ("d.csv", "Title\nurl;body\nu;a\n"),
        ("d.parquet", encode_parquet([{"url": "u", "body": "a"}])),
    ],
    ids=["jsonl", "csv", "parquet"],
)
def test_missing_text_field_error_lists_the_fields_found(read_texts, name, content):
    with pytest.raises(DataError, match=r'no field "text". The fields found are: "url", "body"'):
        read_texts(name, content)


@pytest.mark.parametrize(
    ("content", "expected_format"),
    [
        ("\n" + JSON_LINES, "jsonl"),
        (json.dumps(OBJECTS, indent=1), "json"),
        (CSV, "csv"),
        ('"ID"\t"Text"\n1\ta\n', "tsv"),
        (encode_parquet(OBJECTS), "parquet"),
    ],
    ids=["jsonl", "json", "csv", "tsv", "parquet"],
)
def test_structured_data_is_not_read_as_plain_text(tmp_path, content, expected_format):
    path = tmp_path / "shard-0001"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(DataError, match=f'Set format="{expected_format}"'):
        read_numbered_texts(path)
    assert read_numbered_texts(path, format=expected_format)


@pytest.mark.parametrize("line", ["{laughs} yes", "[noise] yes", "text, images, sound", "text"])
def test_prose_that_resembles_structured_data_is_plain_text(read_texts, line):
    assert read_texts("d", line) == [line]


def test_format_text_reads_structured_data_as_lines(read_texts):
    assert read_texts("d.jsonl", JSON_LINES, format="text") == JSON_LINES.splitlines()


INVALID_RECORDS = [
    ("d.jsonl", b'{"text": null}', "line 2: Expected `str`, got `null`"),
    ("d.jsonl", b'{"text": "\\ud800 a"}', "line 2: a string contains a lone surrogate"),
    ("d.jsonl", b'{"text": "trunc', "line 2: Input data was truncated"),
    ("d.jsonl", b'{"text": "caf\xe9"}', "line 2: the encoding is not UTF-8"),
    ("d.jsonl", b'{"text": "a", "x": ' + b"[" * 5_000, "line 2: "),
    ("d.jsonl", b'["a"]', "line 2: Expected `object`"),
    ("d.json", b'{"text": null}', "record 2: Expected `str`, got `null`"),
    ("d.json", b'{"text": "caf\xe9"}', "record 2: the encoding is not UTF-8"),
    ("d.txt", b"caf\xe9", "line 2: the encoding is not UTF-8"),
    ("d.csv", b"2", "line 3: expected 2 cells as in the header, got 1"),
    ("d.csv", b"2,one, two", "line 3: expected 2 cells as in the header, got 3"),
    ("d.csv", b'2,"unclosed', "line 3: the quotes are unbalanced"),
    ("d.csv", b"2,caf\xe9", "line 3: the encoding is not UTF-8"),
]
TEMPLATES = {
    "d.jsonl": b'{"text": "first"}\n%b\n{"text": "last"}\n',
    "d.json": b'[{"text": "first"}, %b, {"text": "last"}]',
    "d.txt": b"first\n%b\nlast\n",
    "d.csv": b"id,text\n1,first\n%b\n3,last\n",
}


@pytest.mark.parametrize(
    ("name", "record", "expected"), INVALID_RECORDS, ids=lambda v: repr(v)[:24]
)
def test_invalid_record_fails_by_default_and_is_counted_if_skipped(
    read_texts, name, record, expected
):
    with pytest.raises(DataError, match=f"{name}, {expected}"):
        read_texts(name, TEMPLATES[name] % record)
    with pytest.warns(NgramdWarning, match=f"Skipped 1 invalid record, .*{expected}"):
        assert read_texts(name, TEMPLATES[name] % record, on_error="skip") == ["first", "last"]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("d.csv", CSV + "Total,,4.5\n", "line 6: this row holds totals"),
        ("d.csv", "id,text,score\n,,kg\n" + CSV_ROWS, "line 2: this row holds units"),
        ("d.csv", "```csv\ntext\na\n```\n", "line 4: this line is a Markdown code fence"),
        ("d.jsonl", "```json\n" + JSON_LINES, "line 1: this line is a Markdown code fence"),
        ("d.jsonl", "// export\n" + JSON_LINES, "line 1: this line is a comment"),
        ("d.csv", "text,text\na,b\n", 'several columns named "text"'),
        ("d.csv", CSV.encode("utf-16"), "the encoding is not UTF-8"),
        ("d.json", '[{"text": "a"},\n{"text": "b"}', "line 2: JSON is malformed: expected ','"),
        ("d.json", '[{"text": "a"},\n{"text" "b"}]', "line 2: JSON is malformed"),
        ("d.json", '[{"text": "a"}]\n[{"text": "b"}]', "line 2: .* after the array"),
        ("d.parquet", encode_parquet(OBJECTS)[:-9], "not a complete Parquet file"),
        ("d.parquet", encode_parquet([{"text": "a"}, {"text": None}]), "row 2: Expected `str`"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_ambiguous_or_corrupt_file_error_names_the_cause(read_texts, name, content, expected):
    with pytest.raises(DataError, match=expected):
        read_texts(name, content)


def test_parquet_without_pyarrow_names_the_extra(read_texts, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(DataError, match=r"Install ngramd\[parquet\]"):
        read_texts("d.parquet", b"PAR1")


def test_read_records_fills_any_struct_from_columns(write_file):
    class Clip(msgspec.Struct):
        file: str
        duration: float = 0.0

    path = write_file("d.csv", "Duration;File\n2.5;a.wav\n;b.wav\n")
    clips = [clip for batch in read_records([path], Clip) for clip in batch.items]
    assert clips == [Clip("a.wav", 2.5), Clip("b.wav")]


@given(
    st.lists(st.text('ab ,;\t"\n\r\\é', min_size=1).filter(lambda text: text == text.strip())),
    st.sampled_from(",;\t"),
)
def test_csv_written_by_the_standard_library_is_read_exactly(shared_directory, texts, delimiter):
    path = shared_directory / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert [text for _, text in read_numbered_texts(path)] == texts


def test_evaluation_texts_of_prose_are_paragraphs_or_records(write_file):
    wrapped, expected = "The boat\ndrifts.\n\nIt turns.\n", ["The boat\ndrifts.", "It turns."]
    assert list(read_evaluation_texts([write_file("d.txt", wrapped)], prose=True)) == expected
    assert list(read_evaluation_texts(wrapped.splitlines(), prose=True)) == expected
    assert list(read_evaluation_texts([write_file("d.csv", CSV)], prose=True)) == TEXTS


@pytest.mark.parametrize("prose", [False, True])
def test_train_on_records_equals_train_on_their_texts(train, write_file, prose):
    expected = train([line for text in TEXTS for line in (text, "")], order=2, prose=prose)
    for path in write_file("d.jsonl", JSON_LINES), write_file("d.csv", CSV):
        assert train(path, order=2, prose=prose).info.fingerprint == expected.info.fingerprint


def test_train_rejects_json_lines_under_another_name(train, tmp_path):
    (tmp_path / "corpus.txt").write_text(JSON_LINES)
    with pytest.raises(DataError, match='Set format="jsonl"'):
        train(tmp_path / "corpus.txt")


def test_long_quoted_cell_is_read_without_changing_the_csv_field_size_limit(tmp_path):
    limit = csv.field_size_limit()
    text = "a, b\n" * (limit // 4) + "c"
    (path := tmp_path / "long.csv").write_text(f'id,text\n1,"{text}"\n2,d\n')
    assert [text for _, text in read_numbered_texts(path)] == [text, "d"]
    assert csv.field_size_limit() == limit
