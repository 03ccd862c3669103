import pytest

from ngramd.api.app import create_app


@pytest.fixture
def client(arpa_model):
    return create_app([arpa_model], api_keys=["old-key", "new-key"]).test_client()


@pytest.mark.parametrize("header", ["Bearer old-key", "bearer new-key"])
def test_any_configured_key_is_accepted(client, header):
    assert client.get("/v1/next", headers={"Authorization": header}).status_code == 200


@pytest.mark.parametrize("header", [None, "Bearer ", "Bearer old", "Bearer é", "Basic old-key"])
@pytest.mark.parametrize("path", ["/v1/next", "/v1/models", "/v1/models/nope", "/nowhere"])
def test_invalid_key_returns_401(client, path, header):
    response = client.get(path, headers={"Authorization": header} if header else {})
    assert (response.status_code, response.content_type) == (401, "application/problem+json")
    assert response.headers["WWW-Authenticate"].startswith("Bearer")


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/openapi.yaml"])
def test_probes_and_openapi_document_need_no_key(client, path):
    assert client.get(path).status_code == 200


def test_cors_headers_are_sent_only_for_listed_origins(client, arpa_model):
    def get_status_and_allowed_origin(client, method, origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        headers["Access-Control-Request-Headers"] = "authorization"
        response = client.open("/v1/next", method=method, headers=headers)
        return response.status_code, response.headers.get("Access-Control-Allow-Origin")

    origin = "https://app.example.com"
    assert get_status_and_allowed_origin(client, "OPTIONS", origin) == (401, None)
    client = create_app([arpa_model], api_keys=["key"], cors_origins=[origin]).test_client()
    assert get_status_and_allowed_origin(client, "OPTIONS", origin) == (200, origin)
    assert get_status_and_allowed_origin(client, "GET", origin) == (401, origin)
    for other in ("https://app.example.com.example.org", "https://app-example.com"):
        assert get_status_and_allowed_origin(client, "OPTIONS", other) == (200, None)


@pytest.mark.parametrize(
    ("host", "expected_status"),
    [
        *((host, 200) for host in ["localhost", "LocalHost.:81", "127.0.0.1:8000", "[::1]:8000"]),
        *((host, 200) for host in ["192.0.2.1", "lm.example.com", "LM.example.com:8443"]),
        *((host, 403) for host in ["other.example", "other.example:8000", "[other.example]", ""]),
        *((host, 403) for host in ["localhost.other.example", "127.0.0.1.other.example"]),
        *((host, 403) for host in ["a.lm.example.com", "localhost:80@other.example"]),
    ],
)
@pytest.mark.parametrize("path", ["/v1/next", "/v1/models", "/"])
def test_keyless_server_accepts_only_trusted_hosts(arpa_model, path, host, expected_status):
    client = create_app([arpa_model], trusted_hosts=["lm.example.com"]).test_client()
    response = client.get(path, environ_overrides={"HTTP_HOST": host})
    assert response.status_code == expected_status


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Origin": "http://localhost"}, 200),
        ({"Origin": "https://app.example.com", "Sec-Fetch-Site": "cross-site"}, 200),
        ({"Origin": "https://proxy.example.com", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "none"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_keyless_server_accepts_only_own_and_listed_origins(arpa_model, headers, expected_status):
    client = create_app([arpa_model], cors_origins=["https://app.example.com"]).test_client()
    assert client.get("/v1/next", headers=headers).status_code == expected_status
    assert client.post("/v1/next", data="{}", headers=headers).status_code == expected_status


@pytest.mark.parametrize(
    ("peer", "expected_status"),
    [
        *((peer, 200) for peer in ["127.0.0.1", "127.0.1.1", "::1", "::ffff:127.0.0.1", ""]),
        *((peer, 403) for peer in ["192.0.2.7", "2001:db8::7", "::ffff:192.0.2.7", "unknown"]),
    ],
)
@pytest.mark.parametrize("host", ["192.0.2.1:8000", "localhost", "lm.example.com"])
def test_keyless_application_serves_only_local_peers(arpa_model, host, peer, expected_status):
    def get_status(path, **settings):
        client = create_app(
            [arpa_model], trusted_hosts=["lm.example.com"], **settings
        ).test_client()
        overrides = {"HTTP_HOST": host, "REMOTE_ADDR": peer}
        return client.get(path, environ_overrides=overrides).status_code

    assert get_status("/v1/next") == expected_status
    assert get_status("/v1/next", no_auth=True) == get_status("/readyz") == 200


@pytest.mark.parametrize("header", ["Forwarded", "Via", "X-Forwarded-For", "X-Real-IP"])
def test_proxied_request_needs_a_trusted_host(arpa_model, header):
    client = create_app([arpa_model], trusted_hosts=["lm.example.com"]).test_client()
    for host, expected_status in [("localhost", 403), ("127.0.0.1", 403), ("lm.example.com", 200)]:
        headers = {header: "192.0.2.7", "Host": host}
        assert client.get("/v1/next", headers=headers).status_code == expected_status


def test_link_from_another_site_opens_the_playground(arpa_model):
    client = create_app([arpa_model]).test_client()
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


@pytest.mark.parametrize("settings", [{"no_auth": True}, {"api_keys": ["key"]}])
def test_keys_or_no_auth_disable_host_and_origin_checks(arpa_model, settings):
    headers = {"Host": "a.example", "Origin": "https://b.example", "Authorization": "Bearer key"}
    client = create_app([arpa_model], **settings).test_client()
    assert client.get("/v1/next", headers=headers).status_code == 200
