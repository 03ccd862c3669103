import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ngramd
from tests.load_generator import LoadGenerator
from tests.servers import wait_until

pytestmark = pytest.mark.server_settings(prepare_spelling=False)  # which shortens each start


@pytest.fixture(scope="module")
def versions(fixtures_directory, tmp_path_factory):
    """Return three models that are all named `live`. The first two have the same size."""
    corpus = (fixtures_directory / "corpus/clean.txt").read_text().splitlines()
    configs = [(corpus, 3, 32), ([*corpus, corpus[0]], 3, 32), (corpus[:15], 2, 8)]
    return [
        ngramd.train(lines, tmp_path_factory.mktemp("version") / "live.ngram", order=n, bits=bits)
        for lines, n, bits in configs
    ]


@pytest.fixture
def served_path(versions, tmp_path):
    return shutil.copyfile(versions[0].stored.file.path, tmp_path / "live.ngram")


def replace_by_rename(content, path):
    path.with_name("new").write_bytes(content)
    path.with_name("new").replace(path)


def read_model_bytes(model):
    return model.stored.file.path.read_bytes()


@pytest.mark.server_settings(prepare_spelling=True)
def test_twenty_swaps_fail_no_request(serve, redis_server, versions, served_path):
    server = serve(served_path, workers=2, watch_interval_s=0.01, redis_url=redis_server.url)
    with LoadGenerator(server, *versions) as load:
        for swap in range(1, 21):
            model = versions[swap % 3]
            replace_by_rename(read_model_bytes(model), served_path)
            wait_until(lambda n=2 * swap: len(server.find_log_entries("Serving the new file")) == n)
            load.wait_for_consecutive(30, fingerprint=model.info.fingerprint)
    assert load.results.keys() == {"correct"}
    assert 'ngramd_model_swaps_total{model="live",result="swapped"} 40' in get_metrics_text(server)
    wait_until(lambda: not list_deleted_files(server), 30)


def list_deleted_files(server):
    """Return the lines of /proc for deleted model files that any process of `server` has mapped."""
    pids = [server.process.pid, *(worker.pid for worker in server.workers)]
    lines = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in pids).splitlines()
    return [line for line in lines if line.endswith("live.ngram (deleted)")]


@pytest.mark.server_settings(prepare_spelling=True)
def test_every_process_closes_the_first_model_after_a_swap(
    serve, versions, served_path, arpa_model
):
    server = serve(served_path, arpa_model.path, watch_interval_s=0.01)
    for model in ("live", {"live": 0.5, "boat": 0.5}):  # these fill the caches that refer to it
        assert server.post("/v1/correct", text="the fery", model=model).status == 200
        assert server.post("/v1/generate", temperature=0.5, model=model).status == 200
        fields = {
            "labels": ["<pad>", *"|abcdefghijklmnopqrstuvwxyz"],
            "log_probs": [[9] + [0] * 27],
        }
        assert server.post("/v1/decode/ctc", model=model, **fields).status == 200
    replace_by_rename(read_model_bytes(versions[2]), served_path)
    wait_until(lambda: not list_deleted_files(server), 30)
    restart_worker(server)
    assert get_served_fingerprint(server) == versions[2].info.fingerprint


def get_metrics_text(server):
    return server.request("GET", "/metrics").body.decode()


@pytest.mark.server_settings(prepare_spelling=True)
def test_invalid_file_is_logged_and_last_valid_model_is_served(serve, versions, served_path):
    server = serve(served_path, watch_interval_s=0.01)
    valid_content = read_model_bytes(versions[1])
    with LoadGenerator(server, *versions) as load:
        replace_by_rename(valid_content, served_path)
        load.wait_for_consecutive(30, fingerprint=versions[1].info.fingerprint)
        master = Path(f"/proc/{server.process.pid}/maps")  # where the old file is "(deleted)"
        wait_until(lambda: f"{served_path}\n" in master.read_text())
        for count, content in enumerate(
            [valid_content[:-1], valid_content[:-1] + b"?", b"", b"text", None], 1
        ):
            served_path.unlink() if content is None else replace_by_rename(content, served_path)
            wait_until(
                lambda n=count: len(server.find_log_entries("The new file is rejected")) == n
            )
            load.wait_for_consecutive(30, fingerprint=versions[1].info.fingerprint)
        assert load.results.keys() == {"correct"}
        server.workers[0].kill()  # its replacement has no valid file at the path to load
        load.wait_for_consecutive(100, result="correct", fingerprint=versions[1].info.fingerprint)
    assert "checksum" in server.find_log_entries("The new file is rejected")[1]["message"]


@pytest.mark.server_settings(prepare_spelling=True)
def test_overwrite_in_place_gives_no_wrong_score_and_recovers(serve, versions, served_path):
    server = serve(served_path, workers=2, watch_interval_s=0.01)
    with LoadGenerator(server, *versions) as load:
        for iteration in range(1, 7):
            content = read_model_bytes(versions[iteration % 3])
            with served_path.open("wb" if iteration % 2 else "r+b", buffering=0) as file:
                file.write(content[: len(content) // 2])
                load.wait_for_consecutive(10, result="503")
                file.write(content[len(content) // 2 :])
                file.truncate()
            load.wait_for_consecutive(
                50, result="correct", fingerprint=versions[iteration % 3].info.fingerprint
            )
        for iteration in range(200):
            shutil.copyfile(versions[iteration % 2].stored.file.path, served_path)
        load.wait_for_consecutive(100, result="correct", fingerprint=versions[1].info.fingerprint)
    assert load.results.keys() <= {"correct", "503", "lost"}
    wait_until(lambda: server.request("GET", "/readyz").status == 200)


def test_retargeted_symlink_updates_mixtures(serve, versions, arpa_model, tmp_path):
    link = tmp_path / "live.ngram"
    link.symlink_to(versions[0].stored.file.path)
    server = serve(link, arpa_model.stored.file.path, watch_interval_s=0.01)

    def get_mixture_fingerprint():
        response = server.post("/v1/next", model={"live": 0.5, "boat": 0.5})
        return response.headers["X-Model-Fingerprint"]

    assert versions[0].info.fingerprint in get_mixture_fingerprint()
    (tmp_path / "new").symlink_to(versions[2].stored.file.path)
    (tmp_path / "new").replace(link)
    wait_until(lambda: versions[2].info.fingerprint in get_mixture_fingerprint())


def get_served_fingerprint(server):
    """Return the fingerprint of the model that serves a request, or the status of an error."""
    response = server.post("/v1/probability", text="the ferry")
    return response.headers["X-Model-Fingerprint"] or response.status


def restart_worker(server):
    [worker] = server.workers
    worker.kill()
    wait_until(lambda: server.workers not in ([], [worker]))


@pytest.mark.parametrize("master_sees_swaps", [True, False])
def test_restarted_worker_returns_503_instead_of_an_outdated_model(
    serve, versions, served_path, master_sees_swaps
):
    server = serve(served_path, watch_interval_s=0.01)
    if not master_sees_swaps:
        server.process.send_signal(signal.SIGSTOP)
    for model in versions[1:]:
        replace_by_rename(read_model_bytes(model), served_path)
        wait_until(lambda new=model: get_served_fingerprint(server) == new.info.fingerprint)
    if master_sees_swaps:
        wait_until(
            lambda: f"{served_path}\n" in Path(f"/proc/{server.process.pid}/maps").read_text()
        )
    served_path.write_bytes(read_model_bytes(versions[1])[:1000])  # an interrupted copy
    server.process.send_signal(signal.SIGCONT)
    restart_worker(server)
    assert get_served_fingerprint(server) == server.request("GET", "/readyz").status == 503
    served_path.write_bytes(read_model_bytes(versions[1]))
    wait_until(lambda: get_served_fingerprint(server) == versions[1].info.fingerprint)


def test_touch_and_chmod_fail_no_request(serve, versions, served_path):
    server = serve(served_path, workers=2, watch_interval_s=0.05)
    with LoadGenerator(server, *versions) as load:
        for change_status in [served_path.touch, lambda: served_path.chmod(0o600)] * 5:
            change_status()
            load.wait_for_consecutive(10)
    assert load.results.keys() == {"correct"}


def test_swap_script_keeps_the_mapped_file_and_rejects_an_invalid_one(
    serve, versions, served_path, tmp_path
):
    def run_swap_script(new_path):
        script = Path(__file__).parents[3] / "deploy/swap-model.sh"
        search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": search_path}
        return subprocess.run([script, new_path, served_path], env=environment).returncode

    server = serve(served_path, watch_interval_s=0.01)
    with served_path.open("rb") as mapped_file:
        assert run_swap_script(versions[2].stored.file.path) == 0
        assert os.fstat(mapped_file.fileno()).st_nlink == 1
    wait_until(lambda: get_served_fingerprint(server) == versions[2].info.fingerprint)
    (tmp_path / "truncated.ngram").write_bytes(read_model_bytes(versions[1])[:-1])
    assert run_swap_script(tmp_path / "truncated.ngram") == 1
    assert served_path.read_bytes() == read_model_bytes(versions[2])
