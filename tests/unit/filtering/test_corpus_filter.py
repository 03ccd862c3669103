"""Under tests/cases/arpa/clean.arpa, the log10 probabilities of LOW, MEDIUM and HIGH are -0.8039
(5 tokens), -2.1993 (4 tokens) and -3.9013 (4 tokens, 1 unknown)."""

import csv
import gzip
import io
import json
import math
import os

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ngramd
from ngramd import DataError, InputError, NgramdWarning
from ngramd.filtering import record_scores
from ngramd.filtering.selection import find_cutoffs, select_records
from ngramd.formats.records import base
from ngramd.schema.filtering import FilterOptions

LOW, MEDIUM, HIGH = "the boat drifts slowly", "the river drifts", "the heron bends"
PERPLEXITIES = {LOW: 10 ** (0.8039 / 5), MEDIUM: 10 ** (2.1993 / 4), HIGH: 10 ** (3.9013 / 4)}
TEXTS = [HIGH, LOW, "", MEDIUM, LOW, HIGH]
RECORDS = [{"n": str(n), "text": text, "note": 'é, "q"\nb'} for n, text in enumerate(TEXTS)]
STRUCTURED_SUFFIXES = [".jsonl", ".jsonl.gz", ".json", ".csv", ".tsv", ".parquet"]


def write_records(path, records):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
        return path
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        if path.suffix == ".json":
            json.dump(records, file, indent=2)
        elif ".jsonl" in path.suffixes:
            file.writelines(json.dumps(record) + "\n" for record in records)
        else:
            writer = csv.DictWriter(file, records[0], delimiter=",\t"[path.suffix == ".tsv"])
            writer.writeheader()
            writer.writerows(records)
    return path


def load_records(path):
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        if path.suffix == ".json":
            return json.load(file)
        if ".jsonl" in path.suffixes:
            return list(map(json.loads, file))
        return list(csv.DictReader(file, delimiter=",\t"[path.suffix == ".tsv"]))


@pytest.fixture(autouse=True)
def use_small_batches(monkeypatch):
    monkeypatch.setattr(base, "BATCH_BYTES", 100)
    monkeypatch.setattr(record_scores, "RECORDS_PER_READ", 3)


@pytest.fixture
def shard_directory(tmp_path):
    (tmp_path / "shards/b").mkdir(parents=True)
    write_records(tmp_path / "shards/a.jsonl.gz", RECORDS[:3])
    write_records(tmp_path / "shards/b/c.csv", RECORDS[3:])
    return tmp_path / "shards"


@pytest.mark.parametrize("suffix", STRUCTURED_SUFFIXES)
@pytest.mark.parametrize("criterion", [{"max_perplexity": 4}, {"keep_fraction": 0.5}])
def test_kept_and_rejected_records_partition_the_input(arpa_model, tmp_path, suffix, criterion):
    source, kept, rejected = (tmp_path / f"{name}{suffix}" for name in ("in", "kept", "rejected"))
    for _ in range(2):  # the second run replaces the outputs of the first
        write_records(source, RECORDS)
        summary = ngramd.filter_corpus(arpa_model, source, kept, rejected=rejected, **criterion)
    assert load_records(kept) == [RECORDS[index] for index in (1, 3, 4)]
    assert load_records(rejected) == [RECORDS[index] for index in (0, 2, 5)]
    assert (summary.records, summary.kept, summary.rejected, summary.undefined) == (6, 3, 3, 1)
    assert summary.max_kept_perplexity == pytest.approx(PERPLEXITIES[MEDIUM], abs=1e-3)
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [
        ({}, TEXTS),
        ({"min_perplexity": 2}, [HIGH, MEDIUM, HIGH]),
        ({"min_perplexity": 2, "max_perplexity": 4}, [MEDIUM]),
        ({"max_oov_rate": 0.2}, [LOW, MEDIUM, LOW]),
        ({"max_oov_rate": 0.25}, [HIGH, LOW, MEDIUM, LOW, HIGH]),
        ({"keep_fraction": 0}, []),
        ({"keep_fraction": 0.67}, [HIGH, LOW, MEDIUM, LOW]),
        ({"keep_fraction": 0.5, "min_perplexity": 2}, [MEDIUM]),
    ],
)
def test_criteria_select_the_expected_lines(arpa_model, tmp_path, criteria, expected):
    (tmp_path / "in.txt").write_text("\n".join(TEXTS))
    ngramd.filter_corpus(arpa_model, tmp_path / "in.txt", output := io.BytesIO(), **criteria)
    assert output.getvalue().decode().splitlines() == expected


def test_histogram_counts_records_and_kept_records_by_bin(arpa_model, tmp_path):
    source = write_records(tmp_path / "in.jsonl", RECORDS)
    histogram = ngramd.filter_corpus(arpa_model, source, io.BytesIO(), max_perplexity=4).histogram
    assert [(item.min, item.max, item.records, item.kept) for item in histogram] == [
        *((1, 1.5, 2, 2), (1.5, 2, 0, 0), (2, 3, 0, 0)),
        *((3, 5, 1, 1), (5, 7, 0, 0), (7, 10, 2, 0)),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.jsonl", b'{ "x":1.10, "big":123456789012345678901234567890,"text":"\\u0074he" }\r\n'),
        ("in.csv", b'\xef\xbb\xbfTitle\r\n\r\n"ID";Text\r\n"007"; the boat\r\n'),
        ("in.csv", b"id,text\n"),
    ],
)
def test_kept_records_are_copied_byte_for_byte(arpa_model, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    ngramd.filter_corpus(arpa_model, tmp_path / name, output := io.BytesIO())
    assert output.getvalue() == content


@pytest.mark.parametrize("suffix", STRUCTURED_SUFFIXES)
def test_add_field_appends_or_replaces_the_perplexity(arpa_model, tmp_path, suffix):
    source, first, second = (tmp_path / f"{name}{suffix}" for name in ("in", "first", "second"))
    ngramd.filter_corpus(arpa_model, write_records(source, RECORDS), first, add_field="ppl")
    ngramd.filter_corpus(arpa_model, first, second, add_field="ppl")
    for records in load_records(first), load_records(second):
        values = [float(record.pop("ppl") or 0) for record in records]
        assert values == pytest.approx([PERPLEXITIES.get(text, 0) for text in TEXTS], abs=1e-3)
        assert records == RECORDS


def test_perplexity_pools_the_lines_of_a_record_and_ignores_other_fields(arpa_model, tmp_path):
    record = {"text": f"{LOW}\n{MEDIUM}", "context": {"a": 1}, "id": 1.5}
    source = write_records(tmp_path / "in.jsonl", [record])
    summary = ngramd.filter_corpus(arpa_model, source, io.BytesIO())
    assert summary.max_kept_perplexity == pytest.approx(10 ** ((0.8039 + 2.1993) / 9), abs=1e-3)


@pytest.mark.parametrize("criterion", [{}, {"keep_fraction": 1}])
@pytest.mark.parametrize(
    "line",
    ['{"text": null}', '{"text": "\\ud800"}', '{"text": "cu', '{"text": "a%s"}' % ("\u0301" * 31)],
    ids=["null", "surrogate", "truncated", "combining-marks"],
)
def test_invalid_record_stops_the_run_or_is_rejected(arpa_model, tmp_path, line, criterion):
    source, kept, rejected = (tmp_path / f"{name}.jsonl" for name in ("in", "kept", "rejected"))
    source.write_text(f'{{"text": "{LOW}"}}\n\n{line}\n{{"text": "{HIGH}"}}\n')
    options = {"rejected": rejected, "add_field": "ppl", **criterion}
    with pytest.raises(DataError, match=r"in\.jsonl, line 3: "):
        ngramd.filter_corpus(arpa_model, source, kept, **options)
    assert list(tmp_path.iterdir()) == [source]
    with pytest.warns(NgramdWarning, match="Skipped 1 invalid record, .*line 3: "):
        summary = ngramd.filter_corpus(arpa_model, source, kept, on_error="skip", **options)
    assert (summary.kept, summary.rejected, summary.invalid) == (2, 1, 1)
    assert [record["text"] for record in load_records(kept)] == [LOW, HIGH]
    assert rejected.read_text() == line + "\n"


@pytest.mark.parametrize("suffix", [".json", ".csv", ".parquet"])
def test_several_inputs_are_concatenated_into_one_valid_file(arpa_model, tmp_path, suffix):
    sources = [write_records(tmp_path / f"{n}{suffix}", RECORDS) for n in range(2)]
    ngramd.filter_corpus(arpa_model, sources, tmp_path / f"kept{suffix}", threads=2)
    assert load_records(tmp_path / f"kept{suffix}") == RECORDS * 2


def test_tables_with_different_columns_cannot_share_an_output(arpa_model, tmp_path):
    sources = [write_records(tmp_path / f"{key}.csv", [{key: 1, "text": LOW}]) for key in "ab"]
    with pytest.raises(DataError, match="differ in format or columns"):
        ngramd.filter_corpus(arpa_model, sources, tmp_path / "kept.csv")
    assert sorted(tmp_path.iterdir()) == sources


def test_keep_fraction_applies_to_all_shards_together(arpa_model, shard_directory, tmp_path):
    kept, rejected = tmp_path / "kept", tmp_path / "rejected"
    ngramd.filter_corpus(arpa_model, shard_directory, kept, rejected=rejected, keep_fraction=0.5)
    assert load_records(kept / "a.jsonl.gz") == [RECORDS[1]]
    assert load_records(kept / "b/c.csv") == RECORDS[3:5]
    assert load_records(rejected / "b/c.csv") == RECORDS[5:]


def test_rerun_skips_only_the_shards_that_are_still_valid(
    arpa_model, trigram_model, shard_directory, tmp_path
):
    def count_skipped_shards(model=arpa_model, max_perplexity=4):
        kept = tmp_path / "kept"
        summary = ngramd.filter_corpus(model, shard_directory, kept, max_perplexity=max_perplexity)
        assert summary.records == 6
        return summary.skipped_shards

    assert [count_skipped_shards(), count_skipped_shards()] == [0, 2]
    (tmp_path / "kept/a.jsonl.gz").unlink()
    assert count_skipped_shards() == 1
    os.utime(shard_directory / "b/c.csv", (0, 0))
    assert count_skipped_shards() == 1
    assert count_skipped_shards(max_perplexity=5) == 0
    assert count_skipped_shards(trigram_model, max_perplexity=5) == 0


@pytest.mark.parametrize(
    ("inputs", "output", "options", "expected"),
    [
        ("in.jsonl", "in.jsonl", {}, "also an input"),
        ("in.jsonl", "kept.jsonl", {"rejected": "./kept.jsonl"}, "must differ"),
        ("in.jsonl", "notes.txt", {}, "is not a JSON Lines file"),
        ("in.jsonl", "kept.csv", {}, "Change its extension"),
        ("in.jsonl", ".", {}, "also an input"),
        ("in.jsonl", "kept/", {"rejected": "rejected.jsonl"}, "rejected must be a directory"),
        ("shards", "shards/kept", {}, "inside the input directory"),
        ("shards", "kept.jsonl", {}, "differ in format"),
        ([], "kept.jsonl", {}, "at least one file"),
        ("notes.txt", "kept.txt", {"add_field": "ppl"}, "has no fields"),
        ("in.jsonl", "kept.jsonl", {"add_field": "text"}, "overwrite the text"),
        ("in.jsonl", "kept.jsonl", {"keep_fraction": 30}, "keep_fraction must be"),
        ("in.jsonl", "kept.jsonl", {"max_perplexity": math.nan}, "max_perplexity must be"),
        ("in.jsonl", "kept.jsonl", {"min_perplexity": 3, "max_perplexity": 2}, "must not exceed"),
        ("in.jsonl", "kept.jsonl", {"max_perplexty": 3}, "not a known field"),
        ("in.jsonl", "kept.jsonl", {"add_field": "\ud800"}, "add_field"),
        ("in.jsonl", "x" * 300, {}, "too long"),
        ("x" * 300, "kept.jsonl", {}, "too long"),
        ("shards", "x" * 300, {}, "too long"),
        ("shards", "notes.txt/kept", {}, "cannot be created"),
        ([None], "kept.jsonl", {}, "inputs must be a file path"),
        ("in.jsonl", io.StringIO(), {}, "output must be a file path"),
        ("in.jsonl", None, {}, "output must be a file path"),
    ],
)
def test_invalid_arguments_raise_before_any_file_changes(
    arpa_model, shard_directory, tmp_path, monkeypatch, inputs, output, options, expected
):
    def read_all_files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    monkeypatch.chdir(tmp_path)
    write_records(tmp_path / "in.jsonl", RECORDS)
    (tmp_path / "notes.txt").write_text("irreplaceable\n")
    original_files = read_all_files()
    with pytest.raises((InputError, DataError), match=expected):
        ngramd.filter_corpus(arpa_model, inputs, output, **options)
    assert read_all_files() == original_files


SCORES = st.sampled_from([1.0, 2.0, 2.0 + 2**-51, math.inf, math.nan, -math.nan, -1.0])


@given(st.lists(st.lists(SCORES | st.floats(1, 1e9), max_size=8), max_size=3), st.floats(0, 1))
def test_cutoffs_select_the_same_records_as_a_stable_sort(shared_directory, shards, fraction):
    paths = [shared_directory / f"{index}.scores" for index in range(len(shards))]
    arrays = [np.column_stack([shard, shard]) for shard in shards]
    for path, scores in zip(paths, arrays, strict=True):
        scores.tofile(path)
    is_kept = [
        select_records(scores[index : index + 1], index, FilterOptions(), cutoff)[0]
        for scores, cutoff in zip(arrays, find_cutoffs(paths, fraction), strict=True)
        for index in range(len(scores))
    ]
    values = [value for shard in shards for value in shard]
    ranked = sorted((value, index) for index, value in enumerate(values) if value >= 0)
    keep_count = math.floor(fraction * sum(value != -1 for value in values) + 0.5)
    assert np.flatnonzero(is_kept).tolist() == sorted(index for _, index in ranked[:keep_count])


def test_rerun_filters_a_changed_shard_of_the_same_size_and_time(arpa_model, tmp_path):
    (shard := tmp_path / "a.txt").write_text("the boat\n")
    ngramd.filter_corpus(arpa_model, shard, f"{tmp_path}/kept/", keep_fraction=1)
    status = shard.stat()
    shard.write_text("the gull\n")
    os.utime(shard, ns=(status.st_atime_ns, status.st_mtime_ns))
    summary = ngramd.filter_corpus(arpa_model, shard, f"{tmp_path}/kept/", keep_fraction=1)
    assert (summary.skipped_shards, (tmp_path / "kept/a.txt").read_text()) == (0, "the gull\n")


@pytest.mark.parametrize("criterion", [{"max_perplexity": 4}, {"keep_fraction": 0.5}])
def test_empty_row_and_repeated_header_are_counted_and_written(arpa_model, tmp_path, criterion):
    content = f"id,text\n,\n1,{LOW}\n\nid,text\n2,{HIGH}\n,\n"
    (source := tmp_path / "in.csv").write_text(content)
    kept, rejected = io.BytesIO(), io.BytesIO()
    summary = ngramd.filter_corpus(arpa_model, source, kept, rejected=rejected, **criterion)
    assert (summary.records, summary.kept, summary.undefined, summary.invalid) == (6, 1, 4, 0)
    assert kept.getvalue().decode() == f"id,text\n1,{LOW}\n"
    assert rejected.getvalue().decode() == content.replace(f"1,{LOW}\n", "")


def test_rows_without_a_record_stay_so_with_an_added_field(arpa_model, tmp_path):
    (source := tmp_path / "in.csv").write_text("id,text\n,\n\nid,text\n")
    ngramd.filter_corpus(arpa_model, source, output := io.BytesIO(), add_field="a.b")
    assert output.getvalue() == b"id,text,a.b\n,,\n\nid,text,a.b\n"


@pytest.mark.parametrize(
    ("path", "members", "expected"),
    [
        ("a.b", '"x":1.10', '"x":1.10, "a": {"b": null}'),
        ("a.b", '"a":{ "x":1e2 }', '"a":{ "x":1e2, "b": null }'),
        ("a.b", '"a":{}, "x":NaN', '"a":{"b": null}, "x":NaN'),
        ("a.b.c", '"a": null', '"a": {"b": {"c": null}}'),
        ("a.b", '"a":{"b":[1], "c":"}"}', '"a":{"b":null, "c":"}"}'),
        ("a.b", '"a.b": 1', '"a.b": null'),
        ("a.1.b", '"a":[{}, {}]', '"a":[{}, {"b": null}]'),
        ("é", '"\\u00e9" :1, "x":NaN', '"\\u00e9" :null, "x":NaN'),
        ("a", '"x":{"a":1}', '"x":{"a":1}, "a": null'),
    ],
)
def test_add_field_nests_and_keeps_other_bytes(arpa_model, tmp_path, path, members, expected):
    (source := tmp_path / "in.jsonl").write_text(f'{{"text":"", {members}}}\r\n')
    ngramd.filter_corpus(arpa_model, source, output := io.BytesIO(), add_field=path)
    assert output.getvalue().decode() == f'{{"text":"", {expected}}}\r\n'


def test_add_field_may_be_a_sibling_of_the_text_but_not_part_of_a_string(arpa_model, tmp_path):
    source = write_records(tmp_path / "in.json", [{"meta": {"body": ""}, "url": "a"}])
    output, options = tmp_path / "kept.json", {"text_field": "meta.body"}
    ngramd.filter_corpus(arpa_model, source, output, add_field="meta.ppl", **options)
    assert load_records(output) == [{"meta": {"body": "", "ppl": None}, "url": "a"}]
    for path, message in [
        ("url.ppl", "cannot be stored"),
        ("meta", "overwrite the text"),
        ("meta.body.ppl", "overwrite the text"),
    ]:
        with pytest.raises(InputError, match=message):
            ngramd.filter_corpus(arpa_model, source, output, add_field=path, **options)
