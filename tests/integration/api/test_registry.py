import errno
import os
import shutil

import pytest

import ngramd
from ngramd.api.app import create_app
from ngramd.cache.cached_model import Cache
from ngramd.cache.store import MemoryStore

SCORE_URL = "/v1/probability?text=boat"


@pytest.fixture
def model(arpa_model, tmp_path):
    """Return a model whose file the test may modify."""
    return ngramd.load(shutil.copy(arpa_model.stored.file.path, tmp_path / "live.ngram"))


def flip_bit_preserving_mtime(path):
    status = path.stat()
    with path.open("r+b", buffering=0) as file:
        file.seek(-1, os.SEEK_END)
        last_byte = file.read()[0]
        file.seek(-1, os.SEEK_END)
        file.write(bytes([last_byte ^ 1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # the clock can be coarse
        path.chmod(status.st_mode)


def assert_unavailable(response, reason):
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert reason in response.json["detail"]


def test_unknown_model_returns_404_with_the_known_names(client, arpa_model, trigram_model):
    for response in (client.get("/v1/next?model=nope"), client.get("/v1/models/nope")):
        assert response.status_code == 404
        assert f"{arpa_model.name}, {trigram_model.name}" in response.json["detail"]


def test_create_app_rejects_unprintable_model_name(arpa_model, tmp_path):
    model = ngramd.load(shutil.copy(arpa_model.stored.file.path, tmp_path / "a\r\nb.ngram"))
    with pytest.raises(ngramd.InputError, match="Rename"):
        create_app([model])


@pytest.mark.parametrize("preserves_size_and_mtime", [False, True])
def test_overwritten_model_returns_503(model, trigram_model, preserves_size_and_mtime):
    client = create_app([model, trigram_model]).test_client()
    assert client.get(SCORE_URL).status_code == 200
    if preserves_size_and_mtime:
        flip_bit_preserving_mtime(model.stored.file.path)
    else:
        shutil.copyfile(trigram_model.stored.file.path, model.stored.file.path)
    for url in (SCORE_URL, "/readyz"):
        assert_unavailable(client.get(url), "overwritten")
    assert client.get("/healthz").status_code == 200
    assert client.get(f"/v1/next?model={trigram_model.name}").status_code == 200


def test_stale_file_handle_returns_503(model, monkeypatch):
    def raise_stale_error(descriptor):
        raise OSError(errno.ESTALE, "Stale file handle")

    client = create_app([model]).test_client()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fstat", raise_stale_error)
        responses = [client.get(SCORE_URL), client.get("/readyz")]
    for response in responses:
        assert_unavailable(response, "Stale file handle")
    assert client.get(SCORE_URL).status_code == 200


@pytest.mark.parametrize(
    ("modify_file", "expected_status"),
    [(flip_bit_preserving_mtime, 503), (lambda path: os.utime(path, (0, 0)), 200)],
)
def test_file_change_during_request_fails_it_only_if_content_changed(
    model, modify_file, expected_status
):
    class ModifyingStore(MemoryStore):
        key = None

        def get(self, key):
            if self.key is None:
                self.key = key
                modify_file(model.stored.file.path)
            return super().get(key)

    store = ModifyingStore(2**20)
    response = create_app([model], cache=Cache(store)).test_client().get("/v1/next")
    assert response.status_code == expected_status
    assert (store.get(store.key) is not None) == (expected_status == 200)


def test_rename_over_model_file_changes_no_result(model, trigram_model, tmp_path):
    client = create_app([model]).test_client()
    expected = client.get(SCORE_URL).json
    shutil.copy(trigram_model.stored.file.path, tmp_path / "new").replace(model.stored.file.path)
    assert client.get(SCORE_URL).json == expected
    assert model.stored.file.verification_count == 1
