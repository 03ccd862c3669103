"""Faults of Redis, workers and clients, under load. The `faults` benchmark times them."""

import resource
import signal
import socket
import time
from contextlib import ExitStack, closing

import pytest

from benchmarks.largest_requests import generate_largest_requests
from tests.load_generator import LoadGenerator
from tests.servers import HOST, TIMEOUT_S, is_listening, wait_until

pytestmark = pytest.mark.server_settings(prepare_spelling=False)  # which shortens each start


@pytest.mark.parametrize("policy", ["auto", "always"])
def test_redis_faults_fail_no_request(serve, redis_server, trigram_model, policy):
    path, redis = trigram_model.stored.file.path, redis_server.client
    server = serve(path, workers=2, redis_url=redis_server.url, cache_policy=policy)

    def fill_memory():
        redis.flushall()
        redis.config_set("maxmemory", 1)

    def corrupt_values():
        keys = redis.keys()
        values = redis.mget(keys)
        redis.mset(dict(zip(keys, values[1:] + values[:1], strict=True)))  # valid for another key
        redis.set(keys[0], b"\xff" * 2**24)
        redis.setrange(keys[1], 20, b"garbage")
        redis.pipeline().delete(keys[2]).rpush(keys[2], b"garbage").execute()

    with LoadGenerator(server, trigram_model) as load:
        for fail, recover in [
            (redis_server.kill, redis_server.start),
            (redis_server.suspend_process, redis_server.resume_process),
        ]:
            load.wait_for_cache_status("hit")
            fail()
            load.wait_for_consecutive(100, cache="bypass")
            recover()
        for fail, recover in [
            (corrupt_values, redis.ping),
            (fill_memory, lambda: redis.config_set("maxmemory", 0)),
        ]:
            load.wait_for_cache_status("hit")
            wait_until(lambda: redis.dbsize() >= 8)
            fail()
            load.wait_for_consecutive(200)
            recover()
        load.wait_for_consecutive(20)
        load.wait_for_cache_status("hit")
    assert load.results.keys() == {"correct"}
    assert server.find_log_entries("Redis failed") and server.find_log_entries("Redis is back")


def test_killed_worker_fails_only_its_own_requests(serve, trigram_model):
    server = serve(trigram_model.stored.file.path, workers=2)
    killed, survivor = server.workers
    with LoadGenerator(server, trigram_model, client_count=16) as load:
        killed.suspend()  # so that its connections do not change while they are counted
        killed_client_count = sum(c.status == "ESTABLISHED" for c in killed.net_connections())
        surviving_clients = {
            c.raddr for c in survivor.net_connections() if c.status == "ESTABLISHED"
        }
        killed.kill()
        wait_until(lambda: killed not in server.workers and len(server.workers) == 2)
        load.wait_for_consecutive(200, result="correct")
        assert surviving_clients <= {c.raddr for c in survivor.net_connections()}
    assert load.results.keys() <= {"correct", "lost"}
    assert load.results["lost"] >= killed_client_count
    assert killed_client_count + len(surviving_clients) == 16


def test_sigterm_fails_readiness_and_completes_requests(serve, trigram_model):
    server = serve(trigram_model.stored.file.path, workers=2, drain_s=1.5, keepalive_s=600)
    with LoadGenerator(server, trigram_model) as load, closing(server.connect()) as idle:
        idle.request("GET", "/healthz")
        idle.getresponse().read()
        with closing(server.connect()) as slow:
            slow.request("POST", "/v1/next", b"{", {"Content-Length": 2})
            drain_deadline = time.monotonic() + 1.5
            server.process.terminate()
            wait_until(lambda: server.request("GET", "/readyz").status == 503)
            assert server.request("GET", "/healthz").status == 200
            load.wait_for_consecutive(20, result="correct", closed=True)
            wait_until(lambda: not is_listening(server.port))
            slow.send(b"}")
            assert slow.getresponse().status == 200
        assert idle.sock.recv(1) == b""
        assert server.process.wait(TIMEOUT_S) == 0
    assert {entry.result for entry in load.exchanges if entry.sent_at < drain_deadline} == {
        "correct"
    }
    assert len(server.find_log_entries("request")) > load.results["correct"]


def test_idle_and_slow_connections_block_no_request_and_time_out(serve, trigram_model):
    server = serve(
        trigram_model.stored.file.path, header_timeout_s=2, body_timeout_s=2, keepalive_s=2
    )
    prefixes = [
        b"",
        b"POST /v1/next HTTP/1.1\r\nHost: localhost\r\nX-Slow: ",
        b"POST /v1/next HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
    ]
    with LoadGenerator(server, trigram_model) as load, ExitStack() as stack:
        clients = []
        for prefix in prefixes * 125:
            clients.append(stack.enter_context(socket.create_connection((HOST, server.port), 60)))
            clients[-1].sendall(prefix)
        load.wait_for_consecutive(200, result="correct")
        statuses = [client.makefile("rb").read()[9:12] for client in clients]
    assert statuses == [b"", b"", b"408", b"200"] * 125
    assert load.results.keys() == {"correct"}


@pytest.mark.server_settings(prepare_spelling=True)
def test_largest_requests_finish_under_memory_limit_while_others_are_served(serve, trigram_model):
    server = serve(trigram_model.stored.file.path)
    [worker] = server.workers
    worker.rlimit(resource.RLIMIT_DATA, (worker.memory_info().data + 2**30,) * 2)
    with LoadGenerator(server, trigram_model, client_count=1) as load:
        for path, fields in generate_largest_requests(["the", "a", "at", "fog", "to", "zz", "in"]):
            response = server.post(path, **fields)
            assert response.status == 200, response.body
        for body in (b"[" * 2**24, b"[" + b"0," * 2**22 + b"0]", b" " * 2**25):
            assert server.request("POST", "/v1/rank", body).status == 413
    assert load.results.keys() == {"correct"} and server.workers == [worker]


def test_unread_response_is_dropped_after_body_timeout(serve, arpa_model):
    server = serve(arpa_model.stored.file.path, body_timeout_s=0.5)
    body = b'{"candidates": [%s""], "following": "%s", "details": true}'
    [worker] = server.workers
    with closing(server.connect()) as connection:
        connection.request("POST", "/v1/rank", body % (b'"boat",' * 1500, b"boat " * 100))
        assert connection.sock.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: all(c.status != "ESTABLISHED" for c in worker.net_connections()), 20)


def test_sighup_replaces_workers_without_failing_a_request_or_readiness(serve, trigram_model):
    server = serve(trigram_model.stored.file.path, workers=2, drain_s=0.5)
    old_workers = set(server.workers)
    with LoadGenerator(server, trigram_model) as load:
        server.process.send_signal(signal.SIGHUP)
        while old_workers & set(server.workers):
            assert server.request("GET", "/readyz").status == 200
        request_ids = [server.request("GET", "/readyz").headers["X-Request-ID"] for _ in range(40)]
    assert len({request_id.partition("-")[0] for request_id in request_ids}) == 2
    assert load.results.keys() == {"correct"}


def test_workers_exit_when_the_master_is_killed(serve, arpa_model):
    server = serve(arpa_model.stored.file.path, drain_s=0)
    server.process.kill()
    wait_until(lambda: not is_listening(server.port), 20)
