import json

import pytest
from distributed import LocalCluster

import ngramd
from tests.servers import HOST

TEXTS = ["the heron bends", "the boat drifts slowly", "the river drifts"]  # 9.4, 1.4 and 3.5
LINES = [json.dumps({"text": text}) + "\n" for text in TEXTS]


@pytest.fixture(scope="module")
def scheduler():
    options = {"threads_per_worker": 2, "host": HOST, "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=True, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def shard_directory(tmp_path, monkeypatch):
    """Return a relative path, which the workers cannot resolve by themselves."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shards").mkdir()
    for index in range(3):
        (tmp_path / f"shards/{index}.jsonl").write_text("".join(LINES))
    return "shards"


def test_rerun_after_a_failed_shard_skips_the_finished_ones(
    arpa_model, scheduler, shard_directory, tmp_path
):
    options = {"max_perplexity": 4, "scheduler": scheduler}
    (tmp_path / "shards/2.jsonl").write_text(LINES[0] + '{"text": null}\n')
    with pytest.raises(ngramd.DataError, match=r"2\.jsonl, line 2: "):
        ngramd.filter_corpus(arpa_model, shard_directory, "kept", **options)
    assert not (tmp_path / "kept/2.jsonl").exists()
    (tmp_path / "shards/2.jsonl").write_text("".join(LINES))
    summary = ngramd.filter_corpus(arpa_model, shard_directory, "kept", **options)
    assert (summary.records, summary.kept, summary.skipped_shards) == (9, 6, 2)
    assert [path.read_text() for path in tmp_path.glob("kept/*.jsonl")] == ["".join(LINES[1:])] * 3


def test_keep_fraction_on_a_cluster_writes_one_file_in_input_order(
    arpa_model, scheduler, shard_directory, tmp_path
):
    options = {"keep_fraction": 4 / 9, "scheduler": scheduler}
    ngramd.filter_corpus(arpa_model, shard_directory, "kept.jsonl", **options)
    assert (tmp_path / "kept.jsonl").read_text() == "".join(LINES[i] for i in (1, 2, 1, 1))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept.jsonl", "shards"]
