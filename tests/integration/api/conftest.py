import pytest

from ngramd.api.app import create_app


@pytest.fixture
def client(arpa_model, trigram_model):
    return create_app([arpa_model, trigram_model]).test_client()


@pytest.fixture
def assert_problem():
    """A function that asserts that `response` is a problem with `status`, and returns its body."""

    def check_response(response, status):
        assert response.status_code == status, response.text
        assert response.content_type == "application/problem+json"
        assert response.json.keys() == {"status", "title", "detail", "errors"}
        assert response.json["status"] == status
        return response.json

    return check_response
