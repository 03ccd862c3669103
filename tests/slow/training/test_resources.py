"""Memory limits, interruptions and Dask change how a model is built, and never its bytes."""

import errno
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from threading import Thread

import pytest
from distributed import Client, LocalCluster

import ngramd
from ngramd.execution import job, memory, spill
from ngramd.training.estimators import ESTIMATORS
from ngramd.training.ngram import estimation
from tests.reference import generate_zipf_lines
from tests.servers import HOST, wait_until

CORPUS, HELDOUT = generate_zipf_lines(1_500, 300, seed=0), generate_zipf_lines(100, 300, seed=1)


@pytest.fixture
def low_memory_limit(monkeypatch):
    """Limit the rows of a task, so that the partitions of frequent words are split."""

    @contextmanager
    def limit_task_rows(rows=700):
        with monkeypatch.context() as patch:
            patch.setattr(job, "MAX_TASK_ROWS", rows)
            yield {"memory": "1G"}

    return limit_task_rows


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 1, "host": HOST, "dashboard_address": None}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster:
        yield cluster


def list_work_directories(directory):
    return list(directory.glob(".ngramd-*"))


@pytest.mark.parametrize("smoothing", ESTIMATORS)
def test_model_bytes_are_identical_in_memory_on_disk_and_on_dask(
    train, tmp_path, low_memory_limit, cluster, smoothing
):
    options = {"order": 3, "smoothing": smoothing, "bits": 8}
    options["heldout"] = HELDOUT if smoothing == "add-k" else None
    models = [train(CORPUS, threads=1, **options)]
    with low_memory_limit(2_000) as limit:
        models.append(train(CORPUS, threads=3, **limit, **options))
        models.append(train(CORPUS, scheduler=cluster.scheduler_address, **options))
    assert len({model.stored.file.path.read_bytes() for model in models}) == 1
    assert not list_work_directories(tmp_path)


@pytest.mark.parametrize(
    ("corpus", "options"),
    [
        (CORPUS, {"prune": [0, 0, 1]}),
        (CORPUS, {"max_size": "60K"}),
        (CORPUS, {"tokenizer": "characters", "order": 6}),
        ([" ".join(CORPUS)], {}),
        (["a " * 50] * 200, {}),
    ],
    ids=["prune", "max_size", "characters", "one line", "one word"],
)
def test_skewed_corpus_under_memory_limit_gives_identical_model(
    train, low_memory_limit, corpus, options
):
    expected = train(corpus, **options).info.fingerprint
    with low_memory_limit() as limit:
        assert train(corpus, **limit, **options).info.fingerprint == expected


def test_count_and_convert_under_memory_limit_give_identical_output(
    train, tmp_path, low_memory_limit
):
    ngramd.convert(train(CORPUS).stored.file.path, tmp_path / "model.arpa")

    def build_outputs(name, **limit):
        counts, model = tmp_path / f"{name}.txt", tmp_path / f"{name}.ngram"
        ngramd.count(CORPUS, counts, **limit)
        imported = ngramd.convert(tmp_path / "model.arpa", model, **limit)
        counted = train(counts, counts=True, **limit)
        return counts.read_bytes(), imported.info.fingerprint, counted.info.fingerprint

    expected = build_outputs("free")
    with low_memory_limit() as limit:
        assert build_outputs("capped", **limit) == expected


def test_killed_dask_worker_does_not_change_model(train, tmp_path, low_memory_limit, cluster):
    expected, killed = train(CORPUS).info.fingerprint, []
    with Client(cluster, set_as_default=False) as client:
        worker_pid = next(iter(client.run(os.getpid).values()))

    def kill_worker():
        wait_until(lambda: any(tmp_path.glob(".ngramd-*/*/count-*")))
        os.kill(worker_pid, 9)
        killed.append(bool(list_work_directories(tmp_path)))

    killer = Thread(target=kill_worker)
    killer.start()
    with low_memory_limit(300):
        assert train(CORPUS, scheduler=cluster.scheduler_address).info.fingerprint == expected
    killer.join()
    assert killed == [True]


@pytest.fixture
def estimated_leaves(monkeypatch):
    """The leaves that were estimated. The run is interrupted once `limit` of them are."""

    class Leaves(list):
        limit = None

    leaves, count_leaf = Leaves(), estimation.count_leaf

    def count_leaf_or_interrupt(counting, leaf):
        if len(leaves) == leaves.limit:
            raise KeyboardInterrupt
        leaves.append(leaf.name)
        return count_leaf(counting, leaf)

    monkeypatch.setattr(estimation, "count_leaf", count_leaf_or_interrupt)
    return leaves


@pytest.mark.parametrize("change", [None, "corpus", "option", "damage"])
def test_interrupted_run_resumes_unless_input_or_options_changed(
    train, tmp_path, low_memory_limit, estimated_leaves, change
):
    corpus = [*CORPUS[:-1], CORPUS[-1] + " w1"] if change == "corpus" else CORPUS
    options = {"discount": 0.5} if change == "option" else {}
    with low_memory_limit() as limit:
        expected = train(corpus, **limit, threads=1, **options).info.fingerprint
        leaves, output = len(estimated_leaves), tmp_path / "resumed.ngram"
        estimated_leaves[:], estimated_leaves.limit = [], 10
        with pytest.raises(KeyboardInterrupt):
            ngramd.train(CORPUS, output, bits=32, threads=1, **limit)
        assert list_work_directories(tmp_path) and not output.exists()
        if change == "damage":
            with next(tmp_path.glob(".ngramd-*/*/shards-*")).open("r+b") as file:
                file.write(b"corrupted")
        estimated_leaves[:], estimated_leaves.limit = [], None
        model = ngramd.train(corpus, output, bits=32, threads=1, **limit, **options)
    assert model.info.fingerprint == expected
    assert len(estimated_leaves) == (leaves if change else leaves - 10)
    assert not list_work_directories(tmp_path)


def test_full_disk_raises_error_that_names_temp_dir(train, tmp_path, monkeypatch):
    def write_to_full_disk(path, value):
        with open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
            full.write(b"x")

    monkeypatch.setattr(spill, "_write_file", write_to_full_disk)
    with pytest.raises(ngramd.NgramdError, match=r"too little disk space.*temp_dir") as error:
        train(CORPUS, memory="1G")
    assert error.value.__cause__.errno == errno.ENOSPC
    assert not list(tmp_path.iterdir())


def test_failed_write_preserves_existing_model(train, tmp_path, fixtures_directory):
    path = train(CORPUS[:5]).stored.file.path
    before = path.read_bytes()
    failed = subprocess.run(
        [
            sys.executable,
            "-m",
            "ngramd",
            "train",
            fixtures_directory / "corpus/clean.txt",
            "-o",
            path,
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4_000, 4_000)),
        capture_output=True,
        text=True,
    )
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1), failed.stderr
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_process_killed_during_write_preserves_existing_model(train, tmp_path, fixtures_directory):
    path = train(CORPUS[:5]).stored.file.path
    before = path.read_bytes()
    program = "import ngramd, os, sys; os.fsync = lambda _: os.kill(os.getpid(), 9); "
    program += "ngramd.train(*sys.argv[1:])"
    command = [sys.executable, "-c", program, fixtures_directory / "corpus/clean.txt", path]
    assert subprocess.run(command).returncode == -9
    assert path.read_bytes() == before
    assert ngramd.train(fixtures_directory / "corpus/clean.txt", path).info.vocabulary_size == 41
    assert list(tmp_path.iterdir()) == [path]


def test_get_memory_limit_returns_lowest_cgroup_limit(tmp_path, monkeypatch):
    (tmp_path / "pods/ours").mkdir(parents=True)
    (tmp_path / "pods/ours/memory.max").write_text("max\n")
    (tmp_path / "pods/memory.max").write_text("500000000\n")
    (tmp_path / "membership").write_text("0::/pods/ours\n")
    monkeypatch.setattr("ngramd.common.cgroups.CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("ngramd.common.cgroups.CGROUP_MEMBERSHIP", tmp_path / "membership")
    assert memory.get_memory_limit() == 500_000_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "10M"}, "memory must be at least 250M"),
        ({"temp_dir": "/no/such/directory"}, "not a writable directory"),
        ({"scheduler": "nonsense://x"}, "No Dask scheduler responds"),
        ({"kind": "neural", "memory": "1G"}, "memory applies to kind ngram"),
    ],
)
def test_invalid_resource_option_raises_input_error(train, options, message):
    with pytest.raises(ngramd.InputError, match=message):
        train(CORPUS, **options)
