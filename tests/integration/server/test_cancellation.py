"""Expensive requests are bounded in number and duration, and stop when their client leaves."""

import json
import signal
import time
from contextlib import ExitStack, closing

import pytest

from tests.servers import wait_until

pytestmark = pytest.mark.server_settings(prepare_spelling=False)  # which shortens each start

# Minutes of work, so a test finishes only if the request is cancelled.
LONG_REQUEST = json.dumps({"samples": 10**6, "max_tokens": 1000, "temperature": 50, "top_p": 0.99})


@pytest.fixture
def start_server(serve, trigram_model):
    path = trigram_model.stored.file.path
    return lambda **settings: serve(path, max_generated_tokens=10**9, **settings)


def start_long_request(server):
    connection = server.connect()
    connection.request("POST", "/v1/generate", LONG_REQUEST)
    return closing(connection)


def send_small_decode(server):
    # The empty choice makes the request wait for a thread.
    return server.post("/v1/decode", slots=[["the"], ["ferry", "baker", ""]])


def wait_until_worker_is_idle(server):
    [worker] = server.workers

    def is_idle():
        cpu_s = sum(worker.cpu_times()[:2])
        time.sleep(0.3)
        return sum(worker.cpu_times()[:2]) - cpu_s < 0.025

    wait_until(is_idle, 20)


def test_abandoned_requests_are_cancelled_whether_running_or_queued(start_server):
    server = start_server(threads=2, max_queued_requests=3)
    with ExitStack() as connections:
        for _ in range(5):
            connections.enter_context(start_long_request(server))
        for _ in range(10):  # event loop iterations, in which the worker accepts the requests
            assert server.post("/v1/rank", candidates=["the ferry"]).status == 200
        response = send_small_decode(server)
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        assert "max_queued_requests" in response.json["detail"]
    for _ in range(300):
        with start_long_request(server):
            pass
    wait_until_worker_is_idle(server)
    assert send_small_decode(server).status == 200
    assert any(entry["status"] == 499 for entry in server.find_log_entries("request"))
    assert "Traceback" not in server.log and "Unexpected" not in server.log


def test_request_over_request_timeout_returns_503_and_stops(start_server):
    origin = "https://app.example.com"
    server = start_server(request_timeout_s=0.2, cors_origins=origin)
    response = server.request("POST", "/v1/generate", LONG_REQUEST, {"Origin": origin})
    assert response.status == 503 and "request_timeout_s" in response.json["detail"]
    assert response.headers["Access-Control-Allow-Origin"] == origin
    wait_until_worker_is_idle(server)


def test_sigint_stops_the_server_without_waiting_for_a_running_request(start_server):
    server = start_server(drain_s=600, request_timeout_s=600)
    with start_long_request(server):
        assert send_small_decode(server).status == 200
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(20) == 0
