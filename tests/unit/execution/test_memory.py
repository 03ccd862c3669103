import ctypes
import os
from types import SimpleNamespace

import numpy as np
import pytest

import ngramd
from ngramd.execution.memory import configure_worker_malloc
from ngramd.execution.spill import SpillStore


@pytest.fixture
def mallopt_calls(monkeypatch):
    """The arguments of each call of `mallopt`, which has no effect."""
    calls, load_library = [], ctypes.CDLL
    libc = SimpleNamespace(mallopt=lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: libc if name is None else load_library(name))
    for name in [name for name in os.environ if name.startswith("MALLOC_")]:
        monkeypatch.delenv(name)
    return calls


def test_library_calls_do_not_change_malloc_settings(train, tmp_path, mallopt_calls):
    ngramd.convert(train(["a b c"]).stored.file.path, tmp_path / "small.ngram")
    ngramd.count(["a b c"], tmp_path / "counts.txt")
    configure_worker_malloc(True)
    assert mallopt_calls == []


def test_worker_malloc_settings_return_to_their_environment(monkeypatch, mallopt_calls):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    configure_worker_malloc(True)
    assert dict(mallopt_calls)[-1] == 128 << 20
    configure_worker_malloc(False)
    assert dict(mallopt_calls) == {-1: 65536, -2: 128 << 10, -3: 128 << 10}


@pytest.mark.parametrize("count", [0, 5, 300_000])
def test_allocate_zeros_on_disk_works_without_posix_fallocate(tmp_path, monkeypatch, count):
    monkeypatch.delattr(os, "posix_fallocate", raising=False)
    array = SpillStore(tmp_path).allocate_zeros(count, np.int64)
    array += 1
    assert array.sum() == count
