"""A server whose kernel cache is incomplete. A held lock file stands for a slow compilation."""

import fcntl
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

import ngramd
from ngramd.compilation.workloads import run_model_workload
from ngramd.jit.cache import list_cache_directories
from tests.servers import TIMEOUT_S, is_listening, wait_until

MISSING_KERNEL = "match_prefix"  # of a prediction with a prefix


@pytest.fixture
def incomplete_cache(trigram_model, tmp_path, monkeypatch):
    """The cache directory of servers, and the paths of MISSING_KERNEL's files, which it lacks."""
    run_model_workload([trigram_model.path])
    directory, missing_paths = tmp_path / "kernels", []
    directory.mkdir()
    for source in list_cache_directories():
        for path in source.glob("*.kernel"):
            if path.name.startswith(f"{MISSING_KERNEL}-"):
                missing_paths.append(directory / path.name)
            elif not (directory / path.name).exists():
                (directory / path.name).symlink_to(path)
    assert missing_paths
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(directory))
    return directory, missing_paths


@pytest.fixture
def compilation_locks(incomplete_cache):
    """The locks of the missing kernel, which are held until they are closed."""
    with ExitStack() as locks:
        for path in incomplete_cache[1]:
            lock_file = locks.enter_context(path.with_suffix(".kernel.lock").open("wb"))
            fcntl.lockf(lock_file, fcntl.LOCK_EX)
        yield locks


def start_cold_server(serve, model, **settings):
    server = serve(model.path, wait=False, **settings)
    wait_until(lambda: server.process.poll() is not None or is_listening(server.port))
    assert server.request("GET", "/readyz").status == 200
    assert server.find_log_entries("Compiling kernels in the background")
    return server


def list_compilers(server):
    return [child for child in server.workers if "ngramd.compilation" in child.cmdline()]


def test_scoring_is_served_while_other_requests_wait_past_the_timeout(
    serve, trigram_model, compilation_locks
):
    server = start_cold_server(serve, trigram_model, request_timeout_s=2, threads=1)
    with ThreadPoolExecutor() as pool:
        cheap = [pool.submit(server.post, "/v1/next", prefix="f") for _ in range(3)]
        expensive = pool.submit(server.post, "/v1/next", prefix="f", top_k=10_000)
        deadline = time.monotonic() + 3
        while time.monotonic() < deadline:
            assert server.post("/v1/rank", candidates=["the ferry", "the"]).status == 200
            for path in ("/v1/probability", "/v1/log-probability", "/v1/perplexity"):
                assert server.post(path, text="the ferry").status == 200
            assert server.request("GET", "/readyz").status == 200
            time.sleep(0.1)
        assert not any(future.done() for future in [*cheap, expensive])
        compilation_locks.close()
        assert [future.result().status for future in [*cheap, expensive]] == [200] * 4
    server.wait_until_kernels_load(1)
    assert server.post("/v1/correct", text="the ferrry").json["text"] == "the ferry"


def test_one_process_compiles_for_all_workers(
    serve, trigram_model, incomplete_cache, compilation_locks
):
    server = start_cold_server(serve, trigram_model, workers=2)
    wait_until(lambda: len(server.workers) == 3)
    [compiler] = list_compilers(server)

    def is_waiting_for_lock(process):
        return any(file.path.endswith(".kernel.lock") for file in process.open_files())

    wait_until(lambda: is_waiting_for_lock(compiler))
    assert list(filter(is_waiting_for_lock, server.workers)) == [compiler]
    compilation_locks.close()
    server.wait_until_kernels_load(2)
    assert any(path.exists() for path in incomplete_cache[1])


def test_compiler_outlives_a_worker_but_not_the_master(serve, trigram_model, compilation_locks):
    server = start_cold_server(serve, trigram_model, drain_s=0)
    [compiler] = list_compilers(server)
    [worker] = set(server.workers) - {compiler}
    worker.terminate()
    worker.wait(TIMEOUT_S)
    assert server.post("/v1/rank", candidates=["the ferry"]).status == 200
    assert compiler.is_running()
    server.process.terminate()
    assert server.process.wait(TIMEOUT_S) == 0
    assert not psutil.pid_exists(compiler.pid)


def test_model_is_replaced_while_kernels_compile(
    serve, trigram_model, arpa_model, compilation_locks, tmp_path
):
    path = shutil.copy(trigram_model.path, tmp_path / "served.ngram")
    server = start_cold_server(serve, ngramd.load(path), watch_interval_s=0.1)
    Path(shutil.copy(arpa_model.path, tmp_path / "new")).replace(path)

    def get_fingerprint():
        return server.post("/v1/rank", candidates=["boat"]).headers["X-Model-Fingerprint"]

    wait_until(lambda: get_fingerprint() == arpa_model.info.fingerprint, 60)
    assert not server.find_log_entries("The kernels are loaded")


def test_workers_compile_if_the_compiler_dies(serve, trigram_model, compilation_locks):
    server = start_cold_server(serve, trigram_model)
    [compiler] = list_compilers(server)
    compiler.kill()
    compilation_locks.close()
    server.wait_until_kernels_load(1)
    assert server.post("/v1/next", prefix="f").status == 200
