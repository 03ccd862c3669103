"""Access control behind a real nginx."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from tests.servers import HOST, Server

MANUAL = (Path(__file__).parents[3] / "docs/operations.md").read_text()
SITE = "lm.example.com"


@pytest.fixture(scope="module")
def server(arpa_model, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("nginx") / "log", arpa_model.path, trusted_hosts=SITE)
    with closing(server):
        server.wait_until_ready()
        yield server


@pytest.fixture(params=["address", "upstream"])
def start_proxy(request, start_nginx):
    """Return a function that starts an nginx for `server`, by its address or as an upstream."""

    def start_process(server, location):
        address = f"{HOST}:{server.port}"
        target = address if request.param == "address" else "backend"
        upstream = f"upstream backend {{ server {address}; }}"
        return start_nginx(location.replace("127.0.0.1:8000", target), upstream)

    return start_process


def test_keyless_server_rejects_a_bare_proxy_pass_with_the_remedy(server, start_proxy):
    defaults = "proxy_http_version 1.0; proxy_set_header Connection close;"  # before nginx 1.29.7
    location = f"location / {{ proxy_pass http://127.0.0.1:8000; {defaults} }}"
    proxy = start_proxy(server, location)
    for host in (SITE, "other.example", "localhost"):
        response = proxy.request("GET", "/v1/next", headers={"Host": host})
        assert response.status == 403
        assert "proxy_set_header Host $http_host" in response.json["detail"]


def test_documented_configuration_admits_only_the_trusted_site(server, start_proxy):
    proxy = start_proxy(server, re.search(r"```nginx\n(.*?)```", MANUAL, re.DOTALL)[1])

    def get_status(**headers):
        return proxy.request("POST", "/v1/next", b"{}", headers).status

    assert get_status(Host=SITE) == 200
    assert get_status(Host=f"{SITE}:8080", Origin=f"http://{SITE}:8080") == 200
    assert get_status(Host=SITE, Origin="http://other.example") == 403
    for host in ("other.example", "localhost", "192.0.2.1"):
        assert get_status(Host=host) == 403


def test_keys_need_no_proxy_configuration(serve, arpa_model, start_nginx):
    server = serve(arpa_model.path, api_keys="key")
    proxy = start_nginx(f"location / {{ proxy_pass {server.url}; }}")
    assert proxy.request("GET", "/v1/next").status == 401
    assert proxy.request("GET", "/v1/next", headers={"Authorization": "Bearer key"}).status == 200
