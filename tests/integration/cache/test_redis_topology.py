"""Each Redis topology, with a password and over TLS."""

import shutil
import subprocess
from contextlib import suppress

import pytest
import redis

from ngramd.cache.redis_store import RedisStore
from tests.servers import HOST, find_free_port, wait_until

KEYS = [b"key-%d" % number for number in range(30)]
LOGIN = "requirepass s3cret\nmasterauth s3cret\nrepl-diskless-sync-delay 0\n"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    names = ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{HOST}"]
    content = subprocess.check_output(
        [*command.split(), *names, "-keyout", "-"], stderr=subprocess.DEVNULL
    )
    path.write_bytes(content)
    return path


@pytest.fixture
def start_tls_redis(start_redis, certificate):
    """Return a function that starts a TLS-only Redis, whose client has `password`."""

    def start_tls_redis(options="", password="s3cret"):
        port = find_free_port()
        files = "".join(f"tls-{name}-file {certificate}\n" for name in ("cert", "key", "ca-cert"))
        tls = f"port 0\ntls-port {port}\ntls-replication yes\ntls-cluster yes\n{files}"
        server = start_redis(f"{tls}tls-auth-clients no\n{options}", port)
        server.client = redis.Redis(
            HOST, port, password=password, ssl=True, ssl_ca_certs=str(certificate)
        )
        return server

    return start_tls_redis


@pytest.fixture
def connect_store(request, certificate):
    """Return a function that connects a store to `url`, trusting the certificate by default."""

    def connect_to_url(url, trusts_certificate=True):
        if trusts_certificate:
            url += f"{'&' if '?' in url else '?'}ssl_ca_certs={certificate}"
        store = RedisStore(url, 60, 0.5, 100)
        request.addfinalizer(store.close)
        store.connect()
        return store

    return connect_to_url


def retains_value(store, value):
    for key in KEYS:
        store.set(key, value)
    return all(store.get(key) == value for key in KEYS)


def format_hosts(*servers):
    return ",".join(f"{HOST}:{server.port}" for server in servers)


def test_single_server_certificate_is_verified_and_tls_error_is_logged(
    start_tls_redis, connect_store, caplog
):
    url = f"rediss://:s3cret@{format_hosts(start_tls_redis(LOGIN))}/3"
    store = connect_store(url)
    wait_until(lambda: retains_value(store, b"value"), 30)
    store_without_ca = connect_store(url, trusts_certificate=False)
    wait_until(lambda: "certificate verify failed" in caplog.text, 30)
    assert "s3cret" not in caplog.text
    assert not store_without_ca.is_available


def test_sentinel_failover_is_followed(start_tls_redis, connect_store):
    master = start_tls_redis(LOGIN)
    replica = start_tls_redis(f"{LOGIN}replicaof {HOST} {master.port}")
    wait_until(lambda: replica.client.info()["master_link_status"] == "up")
    monitor_options = [f"monitor cache {HOST} {master.port} 1", "auth-pass cache s3cret"]
    sentinel = start_tls_redis(
        "requirepass other\n" + "".join(f"sentinel {x}\n" for x in monitor_options), "other"
    )
    seeds = f"{HOST}:{find_free_port()},{format_hosts(sentinel)}"  # the first is down
    store = connect_store(f"rediss+sentinel://:s3cret@{seeds}/cache?sentinel_password=other")
    wait_until(lambda: retains_value(store, b"before"), 30)
    assert master.client.get(KEYS[0]) == b"before"

    def fail_over():
        with suppress(redis.ResponseError):  # until it knows the replica
            return sentinel.client.execute_command("SENTINEL", "FAILOVER", "cache")

    wait_until(fail_over, 30)
    master.kill()
    wait_until(lambda: retains_value(store, b"after"), 30)
    assert replica.client.get(KEYS[0]) == b"after"


def test_cluster_is_found_from_either_url_and_survives_a_suspended_node(
    start_tls_redis, connect_store
):
    buses = [find_free_port(), find_free_port()]
    nodes = [start_tls_redis(f"{LOGIN}cluster-enabled yes\ncluster-port {bus}") for bus in buses]
    for node, slots in zip(nodes, [(0, 8191), (8192, 16383)], strict=True):
        node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
    nodes[0].client.execute_command("CLUSTER", "MEET", HOST, nodes[1].port, buses[1])
    store = connect_store(f"rediss+cluster://:s3cret@{format_hosts(nodes[0])}")
    wait_until(lambda: retains_value(store, b"before"), 30)
    assert all(0 < node.client.dbsize() < len(KEYS) for node in nodes)
    plain_url_store = connect_store(f"rediss://:s3cret@{format_hosts(nodes[0])}")
    wait_until(lambda: retains_value(plain_url_store, b"plain"), 30)
    nodes[1].suspend_process()
    assert not retains_value(store, b"during")
    assert not store.is_available
    nodes[1].resume_process()
    wait_until(lambda: retains_value(store, b"after"), 30)
