import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from ngramd.server.runner import check_access, check_port_available, create_listeners
from ngramd.server.settings import Address, Settings, SettingsError
from tests.servers import HOST, TIMEOUT_S, find_free_port, wait_until

pytestmark = pytest.mark.server_settings(prepare_spelling=False)  # which shortens each start


def get_startup_error(server):
    """Return the only line that `server` logs before it exits with an error."""
    assert server.process.wait(TIMEOUT_S) != 0
    [line] = server.log.splitlines()
    return line


def test_workers_share_redis_survive_its_outage_and_stop_on_sigterm(
    serve, redis_server, trigram_model
):
    server = serve(trigram_model.stored.file.path, "--workers", 2, "--redis-url", redis_server.url)

    def get_cache_status():
        response = server.post("/v1/next", context="the ferry")
        assert response.body == msgspec.json.encode(trigram_model.next("the ferry"))
        return response.headers["X-Cache"]

    wait_until(lambda: get_cache_status() == "hit")
    redis_server.suspend_process()
    assert {get_cache_status() for _ in range(20)} == {"bypass"}
    redis_server.resume_process()
    wait_until(lambda: get_cache_status() == "hit")

    server.process.terminate()
    assert server.process.wait(TIMEOUT_S) == 0
    assert server.url in server.log
    assert "ferry" not in server.log


def test_settings_reach_the_application(serve, arpa_model, tmp_path):
    config = tmp_path / "ngramd.toml"
    config.write_text(f"models = ['{arpa_model.stored.file.path}']\nmax_top_k = 3")
    server = serve("--config", config, api_keys="s3cret")
    key = {"Authorization": "Bearer s3cret"}
    assert server.request("GET", "/v1/next?top_k=3").status == 401
    assert server.request("GET", "/v1/next?top_k=4", headers=key).status == 413
    responses = [server.request("GET", "/v1/next?top_k=3", headers=key) for _ in range(2)]
    assert [response.headers["X-Cache"] for response in responses] == ["miss", "hit"]
    assert "s3cret" not in server.log


def test_second_server_on_the_same_port_fails_to_start(serve, arpa_model):
    first = serve(arpa_model.stored.file.path)
    second = serve(arpa_model.stored.file.path, "--bind", f"{HOST}:{first.port}", wait=False)
    assert "in use" in get_startup_error(second)


def test_public_address_without_keys_fails_to_start(serve):
    assert "--no-auth" in get_startup_error(serve("--bind", "0.0.0.0:0", wait=False))


@pytest.mark.server_settings(prepare_spelling=True)
def test_invalid_models_fail_to_start(serve, arpa_model, fixtures_directory, tmp_path):
    path = arpa_model.stored.file.path
    assert "no model" in get_startup_error(serve(wait=False))
    assert "absent.ngram" in get_startup_error(serve(tmp_path / "absent.ngram", wait=False))
    assert "convert" in get_startup_error(serve(fixtures_directory / "arpa/clean.arpa", wait=False))
    assert "Two models" in get_startup_error(serve(path, shutil.copy(path, tmp_path), wait=False))


@pytest.mark.parametrize(
    ("bind", "resolved"),
    [("localhost:81", "127.0.0.1:81"), ("[::1]:81", "[::1]:81"), ("127.0.0.2:81", "127.0.0.2:81")],
)
def test_check_access_accepts_loopback_without_keys(bind, resolved):
    address = Address.from_bind(bind)
    check_access(address, Settings())
    assert str(address) == resolved


@pytest.mark.parametrize("bind", ["0.0.0.0:81", ":81", "[::]:81", "0:81"])
def test_check_access_requires_keys_or_no_auth_for_other_addresses(bind):
    address = Address.from_bind(bind)
    check_access(address, Settings(api_keys=("key",)))
    check_access(address, Settings(no_auth=True))
    with pytest.raises(SettingsError, match=r"NGRAMD_API_KEYS.*--no-auth"):
        check_access(address, Settings())


@pytest.mark.parametrize("bind", ["8000", "localhost", "localhost:http", "localhost:65536"])
def test_resolve_rejects_bind_without_host_and_port(bind):
    with pytest.raises(SettingsError, match="HOST:PORT"):
        Address.from_bind(bind)


def test_check_port_available_replaces_port_zero():
    assert check_port_available(Address.from_bind("127.0.0.1:0")).port > 0


@pytest.mark.parametrize(("platform", "expected_count"), [("linux", 3), ("darwin", 1)])
def test_create_listeners_uses_reuse_port_only_on_linux(monkeypatch, platform, expected_count):
    monkeypatch.setattr("sys.platform", platform)
    listeners = create_listeners(check_port_available(Address.from_bind(f"{HOST}:0")), 3)
    for listener in listeners:
        with listener:
            has_reuse_port = listener.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT)
            assert bool(has_reuse_port) == (platform == "linux")
    assert len(listeners) == expected_count


def test_healthcheck_follows_the_bind_flag_and_ignores_http_proxy(serve, arpa_model):
    server = serve(arpa_model.stored.file.path, drain_s=600)
    proxy = f"http://{HOST}:{find_free_port()}"
    environment = {name: value for name, value in os.environ.items() if name[:7] != "NGRAMD_"}
    environment |= {"HTTP_PROXY": proxy, "http_proxy": proxy, "NO_PROXY": "", "no_proxy": ""}
    environment["NGRAMD_BIND"] = f"{HOST}:{find_free_port()}"

    def run_healthcheck(pid):
        command = [sys.executable, Path(__file__).parents[3] / "deploy/healthcheck.py", str(pid)]
        return subprocess.run(command, env=environment, capture_output=True).returncode

    # The server's address is in a variable, so another process stands in for its command line.
    arguments = ["--", "serve", "--bind", f"{HOST}:{server.port}"]
    with subprocess.Popen(
        [sys.executable, "-c", "input()", *arguments], stdin=subprocess.PIPE
    ) as init:
        assert run_healthcheck(init.pid) == 0
        assert run_healthcheck(server.process.pid) == 1
        environment["NGRAMD_BIND"] = f"{HOST}:{server.port}"
        assert run_healthcheck(server.process.pid) == 0
        server.process.terminate()
        wait_until(lambda: run_healthcheck(server.process.pid) == 1)
        init.communicate(b"\n")
