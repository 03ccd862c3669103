import asyncio
import gzip
import inspect
import json
import re
import shutil
import socket
from contextlib import ExitStack, closing
from http.client import HTTPResponse
from unittest.mock import Mock, call

import msgspec
import pytest
from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from ngramd.api.scheduling import MAX_EVENT_LOOP_COST
from ngramd.server.asgi import SMALL_RESPONSE_BYTES
from ngramd.server.protocol import BufferedWriter, HttpProtocol
from tests.servers import HOST, TIMEOUT_S, Server, wait_until

LIMIT = 2 * MAX_EVENT_LOOP_COST
POST_HEAD = b"POST /v1/next HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module")
def server(arpa_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("adapter")
    models = (
        arpa_model.stored.file.path,
        shutil.copy(arpa_model.stored.file.path, directory / "港.ngram"),
    )
    server = Server(directory / "log", *models, max_body_bytes=LIMIT, max_waiting_bytes=LIMIT)
    with closing(server):
        server.wait_until_ready()
        yield server
        assert "Traceback" not in server.log


def make_body(size):
    return b'{"text": "boat"}'.ljust(size)


def start_upload(server, size, sent_bytes, **headers):
    connection = server.connect()
    headers["Content-Length"] = size
    connection.request("POST", "/v1/probability", make_body(size)[:sent_bytes], headers)
    return closing(connection)


def test_one_connection_serves_cheap_and_expensive_requests(server, arpa_model):
    with closing(server.connect()) as connection:
        for count in (1, MAX_EVENT_LOOP_COST // 8, 1):
            candidates = ["the boat"] * count
            connection.request("POST", "/v1/rank", json.dumps({"candidates": candidates}))
            response = connection.getresponse()
            assert response.read() == msgspec.json.encode(arpa_model.rank(candidates))
            assert not response.will_close


def test_paths_and_queries_are_decoded_unchanged(server):
    assert server.request("GET", "/v1/models/%E6%B8%AF").json["name"] == "港"
    assert server.request("GET", "/v1/models/%ff%00%").status == 404
    assert server.request("GET", "/v1/probability?text=%ff").status == 400
    assert server.request("GET", "/v1/probability?text=" + "boat+" * 5000).json["tokens"] == 5001
    assert server.request("GET", "/openapi.yaml").body.startswith(b"info:")
    assert server.request("HEAD", "/healthz").body == b""


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(LIMIT, 200), (LIMIT + 1, 413), (40 * LIMIT, 413)])
def test_body_over_max_body_bytes_returns_413(server, size, status, chunked):
    body = iter([make_body(20), b" " * (size - 20)]) if chunked else make_body(size)
    assert server.request("POST", "/v1/probability", body).status == status


def test_content_length_over_limit_returns_413_before_the_body(server):
    with start_upload(server, LIMIT + 1, 0, Expect="100-continue") as connection:
        response = connection.getresponse()
        assert (response.status, response.will_close) == (413, True)


def test_large_body_over_max_waiting_bytes_returns_503(server):
    def post_body(size):
        return server.request("POST", "/v1/probability", make_body(size))

    with start_upload(server, LIMIT, LIMIT - 1):
        for _ in range(10):  # turns of the worker's loop, in which it reads the upload
            server.request("GET", "/healthz")
        wait_until(lambda: post_body(LIMIT).status == 503)
        response = post_body(LIMIT)
        assert response.headers["Retry-After"] == "1"
        assert response.headers["Content-Type"] == "application/problem+json"
        assert post_body(100).status == 200
    wait_until(lambda: post_body(LIMIT).status == 200)


def test_late_body_returns_408(serve, arpa_model):
    server = serve(arpa_model.stored.file.path, body_timeout_s=0.2)
    for sent_bytes in (0, 10):
        with start_upload(server, 100, sent_bytes) as connection:
            response = connection.getresponse()
            assert response.status == 408
            assert "body_timeout_s" in json.load(response)["detail"]


def test_request_sent_before_previous_response_is_read_is_served(server):
    # A response of 10 MB exceeds the sockets' buffers, so it stays in the worker until it is read.
    first = {"candidates": ["boat"] * 1000, "following": "boat " * 100, "details": True}
    head = "POST /v1/probability HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\n"
    with closing(server.connect()) as connection:
        connection.request("POST", "/v1/rank", json.dumps(first))
        response = connection.getresponse()
        connection.sock.sendall(head.encode() + make_body(100_000))
        responses = response.fp
        responses.read(response.length)
        assert responses.readline().startswith(b"HTTP/1.1 200")


def test_request_without_key_returns_401_before_the_body(serve, arpa_model):
    server = serve(arpa_model.stored.file.path, api_keys="key", body_timeout_s=600)
    for headers in ({"Content-Length": 100}, {"Transfer-Encoding": "chunked"}):
        with closing(server.connect()) as connection:
            connection.request("POST", "/v1/probability", headers=headers)
            assert connection.getresponse().status == 401
    assert server.request("POST", "/v1/probability", make_body(2**24)).status == 401
    key = {"Authorization": "Bearer key"}
    assert server.request("POST", "/v1/probability", make_body(2**24), key).status == 200


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (POST_HEAD + b"Content-Length: two\r\n\r\n", 400),
        (POST_HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (POST_HEAD + b"Transfer-Encoding: zip, chunked\r\n\r\n", 501),
        (b"GET /" + b"a" * 2**16 + b" HTTP/1.1\r\nHost: localhost\r\n\r\n", 414),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nCookie: " + b"a" * 10_000 + b"\r\n\r\n", 431),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nCookie: ".ljust(2**17 + 1, b"a"), 431),
        (POST_HEAD + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n", 400),
    ],
    ids=lambda value: str(value)[:12],
)
def test_invalid_http_returns_problem_document(server, request_, status):
    response = server.send_bytes(request_)
    assert response.status == response.json["status"] == status
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.headers["X-Request-ID"]


def test_absolute_form_target_is_routed_by_its_path(server):
    request = f"GET {server.url}/v1/next?top_k=1 HTTP/1.1\r\nHost: localhost\r\n\r\n"
    assert len(server.send_bytes(request.encode()).json["next"]) == 1


def test_gzip_body_returns_415(server):
    body = gzip.compress(make_body(0))
    response = server.request("POST", "/v1/probability", body, {"Content-Encoding": "gzip"})
    assert response.status == 415 and "uncompressed" in response.json["detail"]


def test_raw_utf8_in_query_returns_hint_to_percent_encode(server):
    request = "GET /v1/probability?text=café HTTP/1.1\r\nHost: localhost\r\n\r\n"
    response = server.send_bytes(request.encode())
    assert response.status == 400 and "Percent-encode" in response.json["detail"]


def test_http_1_0_keep_alive_is_announced_and_honored(server):
    with socket.create_connection((HOST, server.port), TIMEOUT_S) as client:
        for header, expected in [(b"Connection: Keep-Alive\r\n", "keep-alive"), (b"", "close")]:
            client.sendall(b"GET /healthz HTTP/1.0\r\n%s\r\n" % header)
            response = HTTPResponse(client)
            response.begin()
            assert (json.load(response), response.headers["Connection"]) == (
                {"status": "ok"},
                expected,
            )
        assert client.recv(1) == b""


def test_idle_connection_closes_after_keepalive_unless_a_request_has_started(serve, arpa_model):
    server = serve(arpa_model.stored.file.path, keepalive_s=1, header_timeout_s=600)
    with closing(server.connect()) as started, closing(server.connect()) as idle:
        for connection in (idle, started, idle):
            connection.request("GET", "/healthz")
            connection.getresponse().read()
            if connection is started:
                started.sock.sendall(POST_HEAD)
        assert idle.sock.recv(1) == b""
        started.sock.sendall(b"Content-Length: 2\r\n\r\n{}")
        assert started.sock.recv(12) == b"HTTP/1.1 200"


def test_keepalive_depends_on_a_started_request_and_not_on_packet_boundaries(serve, arpa_model):
    server = serve(arpa_model.stored.file.path, keepalive_s=1, header_timeout_s=600)
    with closing(server.connect()) as started, closing(server.connect()) as idle:
        for connection in (started, idle):
            connection.connect()
        started.sock.sendall(POST_HEAD + b"Content-Length: 2\r\n\r\n{}" + POST_HEAD)
        response = HTTPResponse(started.sock)
        response.begin()
        response.read()
        idle.request("GET", "/healthz")
        idle.getresponse().read()
        idle.sock.sendall(b"\r\n")  # RFC 9112 allows an empty line between requests
        assert idle.sock.recv(1) == b""
        started.sock.sendall(b"Content-Length: 2\r\n\r\n{}")
        assert started.sock.recv(12) == b"HTTP/1.1 200"


def test_buffered_writer_joins_small_writes_and_loses_none():
    loop, transport = Mock(), Mock(is_closing=lambda: False)
    writer, large_body = BufferedWriter(transport, loop), bytes(SMALL_RESPONSE_BYTES + 1)
    writer.write(b"head")
    writer.write(b"body")
    assert transport.method_calls == []
    loop.call_soon.assert_called_once_with(writer.flush)
    writer.write(large_body)
    writer.write(b"last")
    writer.close()
    assert transport.method_calls == [
        call.writelines([b"head", b"body", large_body]),
        call.writelines([b"last"]),
        call.close(),
    ]


def format_upgrade_request(protocol, connection="Upgrade", is_chunked=False):
    body = make_body(0)
    framing = f"Content-Length: {len(body)}"
    if is_chunked:
        framing, body = "Transfer-Encoding: chunked", b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    headers = f"Host: localhost\r\nConnection: {connection}\r\nUpgrade: {protocol}\r\n{framing}"
    return f"POST /v1/probability HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body


@pytest.mark.parametrize("protocol", ["h2c", "websocket", "TLS/1.2, HTTP/3"])
@pytest.mark.parametrize("connection", ["Upgrade, HTTP2-Settings", "close, upgrade"])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_offer_to_upgrade_keeps_the_body(server, protocol, connection, is_chunked):
    request = format_upgrade_request(protocol, connection, is_chunked)
    assert server.send_bytes(request).json["tokens"] == 2


def test_offer_to_upgrade_keeps_the_body_for_any_packet_boundary(server):
    request = format_upgrade_request("h2c")
    with socket.create_connection((HOST, server.port), TIMEOUT_S) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for boundary in range(1, len(request)):
            client.sendall(request[:boundary])
            server.request("GET", "/healthz")  # a turn of the worker's loop, which reads that part
            client.sendall(request[boundary:])
            response = HTTPResponse(client)
            response.begin()
            assert json.load(response)["tokens"] == 2


def test_pipelined_offers_to_upgrade_keep_their_bodies(server):
    requests = format_upgrade_request("h2c") * 300 + format_upgrade_request("h2c", "close, upgrade")
    with socket.create_connection((HOST, server.port), TIMEOUT_S) as client:
        client.sendall(requests)
        assert client.makefile("rb").read().count(b'"tokens":2') == 301


def test_trailers_are_not_headers(server):
    trailers = b"Host: other.example\r\nContent-Encoding: gzip\r\nX-Request-ID: trailer\r\n"
    body = b"2\r\n{}\r\n0\r\n" + trailers + b"\r\n"
    response = server.send_bytes(POST_HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + body)
    assert response.status == 200
    assert response.headers["X-Request-ID"] != "trailer"


def test_pipelined_requests_are_served_in_order(server):
    head = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX-Request-ID: %d\r\n"
    with socket.create_connection((HOST, server.port), TIMEOUT_S) as client:
        client.sendall(b"\r\n".join(head % index for index in range(300)))
        client.sendall(b"Connection: close\r\n\r\n")
        request_ids = re.findall(rb"x-request-id: (\d+)", client.makefile("rb").read())
    assert list(map(int, request_ids)) == list(range(300))


def test_concurrent_clients_that_half_close_get_their_responses(server):
    [worker] = server.workers
    with ExitStack() as stack:
        address = HOST, server.port
        clients = [
            stack.enter_context(socket.create_connection(address, TIMEOUT_S)) for _ in range(4)
        ]
        for _ in clients:  # the worker accepts one connection in each iteration of its loop
            assert server.request("GET", "/healthz").status == 200
        worker.suspend()  # so that it reads all requests in one iteration
        wait_until(lambda: worker.status() == "stopped")
        for client in clients:
            client.sendall(POST_HEAD + b"Content-Length: 2\r\n\r\n{}")
            client.shutdown(socket.SHUT_WR)
        worker.resume()
        assert [client.recv(12) for client in clients] == [b"HTTP/1.1 200"] * len(clients)


def test_untrusted_host_returns_403_by_default(server):
    assert server.request("GET", "/v1/next", headers={"Host": "other.example"}).status == 403


def test_uvicorn_protocol_has_every_member_that_the_subclass_uses():
    with closing(asyncio.new_event_loop()) as loop:
        config = Config(lambda: None, log_config=None, ws="none")
        base = HttpToolsProtocol(config, ServerState(), {}, loop)
    base.on_message_begin()
    source = inspect.getsource(HttpProtocol)
    names = set(re.findall(r"(?:self\.|super\(\)\.|def )([a-z]\w+)", source)) - {"enforce_timeouts"}
    names.add("_should_upgrade")
    assert len(names) > 10
    assert [name for name in names if not hasattr(base, name)] == []
