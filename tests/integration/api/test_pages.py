import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import urljoin

import pytest

from ngramd.api.app import create_app

ROOT = Path(__file__).parents[3]


@pytest.fixture
def client(arpa_model):
    return create_app([arpa_model], api_keys=["key"]).test_client()


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/docs", "/docs/swagger-ui.css"])
def test_page_requires_no_key_and_forbids_inline_scripts(client, path):
    with client.get(path) as response:
        assert response.status_code == 200
        policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in policy
    assert ("trusted-types 'none'" in policy) == (path != "/docs")


def test_docs_with_a_trailing_slash_redirects_to_a_relative_url(client):
    response = client.get("/docs/")
    assert response.status_code == 308
    assert urljoin("/proxy/docs/", response.location) == "/proxy/docs"


@pytest.mark.parametrize("path", ["/static/../pages.py", "/static/%2e%2e/pages.py", "/static/a%00"])
def test_path_outside_the_static_directory_returns_404(client, assert_problem, path):
    assert_problem(client.get(path), 404)


def test_wheel_contains_the_static_files(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    source = ROOT / "service"
    files = {
        str(path.relative_to(source)) for path in source.glob("ngramd/api/playground/static/**/*.*")
    }
    with zipfile.ZipFile(wheel) as archive:
        assert "ngramd/api/playground/static/index.html" in files <= set(archive.namelist())
