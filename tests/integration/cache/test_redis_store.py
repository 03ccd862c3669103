import multiprocessing
import re
import time
from contextlib import nullcontext
from pathlib import Path

import msgspec
import pytest

from ngramd.api.app import create_app
from ngramd.cache.cached_model import Cache
from ngramd.cache.redis_store import RedisStore
from ngramd.errors import InputError
from tests.servers import wait_until

MANUAL = (Path(__file__).parents[3] / "docs/operations.md").read_text()
DOCUMENTED_ACL_RULES = re.search(r"`(~ngramd:.*?)`", MANUAL)[1]


@pytest.fixture
def start_replica(request, trigram_model, redis_server):
    """Return a function that starts a replica, which is a function that returns X-Cache."""

    def start_app(url=redis_server.url):
        store = RedisStore(url, ttl_s=60, timeout_s=0.5, value_bytes=2**18)
        store.connect()
        request.addfinalizer(store.close)
        client = create_app([trigram_model], cache=Cache(store)).test_client()

        def get_cache_status():
            response = client.get("/v1/next?context=the+ferry")
            assert response.data == msgspec.json.encode(trigram_model.next("the ferry"))
            return response.headers["X-Cache"]

        return get_cache_status

    return start_app


def test_replicas_share_values_that_expire_and_contain_no_text(
    start_replica, redis_server, trigram_model
):
    first, second = start_replica(), start_replica()
    assert first() == "miss"
    wait_until(redis_server.client.keys)
    assert second() == "hit"
    [key] = redis_server.client.keys()
    assert trigram_model.info.fingerprint.encode() in key
    assert b"ferry" not in key + redis_server.client.get(key)
    assert 0 < redis_server.client.ttl(key) <= 60


@pytest.mark.parametrize("command", ["set", "append", "rpush"])
def test_corrupt_value_is_a_miss_and_is_replaced(start_replica, redis_server, command):
    get_cache_status = start_replica()
    assert [get_cache_status(), get_cache_status()] == ["miss", "hit"]
    [key] = redis_server.client.keys()
    if command == "rpush":
        redis_server.client.delete(key)
    getattr(redis_server.client, command)(key, b"garbage")
    assert [get_cache_status(), get_cache_status()] == ["miss", "hit"]


def test_full_redis_causes_only_misses(start_replica, redis_server):
    get_cache_status = start_replica()
    redis_server.client.config_set("maxmemory", 1)
    assert [get_cache_status(), get_cache_status()] == ["miss", "miss"]
    redis_server.client.config_set("maxmemory", 0)
    assert [get_cache_status(), get_cache_status()] in (
        ["miss", "hit"],
        ["hit", "hit"],
    )  # no request waits for its write


@pytest.mark.parametrize(
    ("fail", "recover"), [("kill", "start"), ("suspend_process", "resume_process")]
)
@pytest.mark.parametrize("is_down_at_start", [False, True])
def test_outage_fails_no_request_and_caching_resumes(
    start_replica, redis_server, caplog, fail, recover, is_down_at_start
):
    if not is_down_at_start:
        get_cache_status = start_replica()
        assert get_cache_status() == "miss"
    getattr(redis_server, fail)()
    if is_down_at_start:
        get_cache_status = start_replica()
    assert {get_cache_status() for _ in range(50)} == {"bypass"}
    wait_until(lambda: "Redis failed" in caplog.text)
    assert caplog.text.count("Redis failed") == 1  # no later request waited for it
    getattr(redis_server, recover)()
    wait_until(lambda: get_cache_status() == "hit")


def test_wrong_password_is_an_outage_and_is_not_logged(start_replica, redis_server, caplog):
    redis_server.client.config_set("requirepass", "other")
    get_cache_status = start_replica(redis_server.url.replace("//", "//:s3cret@"))
    assert get_cache_status() == "bypass"
    assert "AuthenticationError" in caplog.text
    assert "s3cret" not in caplog.text
    redis_server.client.config_set("requirepass", "s3cret")
    wait_until(lambda: get_cache_status() == "hit")


@pytest.mark.parametrize("url", ["s3cret", "redis://:s3cret/x@host", "redis://host?s3cret=1"])
def test_invalid_url_is_rejected_without_being_quoted(url):
    with pytest.raises(InputError, match="redis_url") as raised:
        RedisStore(url, ttl_s=60, timeout_s=1, value_bytes=1)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("acl_rules", "query"),
    [
        ("~ngramd:* +get +set", ""),
        ("~* +getrange +set", ""),
        ("~* +@all", "?decode_responses=true"),
        (DOCUMENTED_ACL_RULES, "?db=1"),
        (DOCUMENTED_ACL_RULES, "?max_connections=10&timeout=5"),
        (DOCUMENTED_ACL_RULES, "?health_check_interval=1&client_name=app&protocol=3"),
        (DOCUMENTED_ACL_RULES, "?retry_on_timeout=true&socket_keepalive=true&socket_timeout=5"),
    ],
)
def test_minimal_acl_and_url_options_cause_no_outage(
    start_replica, redis_server, caplog, acl_rules, query
):
    redis_server.client.execute_command(f"ACL SETUSER app on >s3cret {acl_rules}")
    get_cache_status = start_replica(redis_server.url.replace("//", "//app:s3cret@") + query)
    wait_until(lambda: get_cache_status() == "hit", 30)
    assert "Redis failed" not in caplog.text


@pytest.mark.parametrize("acl_rules", ["~* +set", "~* +@read", "~other:* +@all"])
def test_insufficient_acl_is_one_lasting_outage(start_replica, redis_server, caplog, acl_rules):
    redis_server.client.execute_command(f"ACL SETUSER app on >s3cret {acl_rules}")
    get_cache_status = start_replica(redis_server.url.replace("//", "//app:s3cret@"))
    initial_count = redis_server.client.info()["total_connections_received"]

    def has_retried_twice():
        assert get_cache_status() == "bypass"
        return redis_server.client.info()["total_connections_received"] > initial_count + 1

    wait_until(has_retried_twice, 30)
    assert caplog.text.count("Redis failed (the Redis user needs the ACL rules ~ngramd:*") == 1


def test_denied_database_is_logged_with_the_missing_rule(start_replica, redis_server, caplog):
    redis_server.client.execute_command("ACL SETUSER app on >s3cret ~ngramd:* +set +getrange")
    get_cache_status = start_replica(redis_server.url.replace("//", "//app:s3cret@") + "?db=1")
    wait_until(lambda: "+select" in caplog.text, 30)
    assert get_cache_status() == "bypass"
    redis_server.client.execute_command("ACL SETUSER app +select")
    wait_until(lambda: get_cache_status() == "hit", 30)
    assert list(redis_server.client.info("keyspace")) == ["db1"]


def test_client_name_is_set_if_the_acl_allows_it(start_replica, redis_server):
    get_cache_status = start_replica(redis_server.url + "?client_name=scorer")
    wait_until(lambda: get_cache_status() == "hit", 30)
    assert "scorer" in [client["name"] for client in redis_server.client.client_list()]


def test_idle_timeout_of_redis_causes_no_outage(start_replica, redis_server, caplog):
    redis_server.client.config_set("timeout", 1)
    get_cache_status = start_replica()
    wait_until(lambda: get_cache_status() == "hit")
    time.sleep(2.5)  # Redis compares integer seconds
    assert get_cache_status() == "hit"
    assert "Redis failed" not in caplog.text


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("is_command_running", [False, True])
def test_forked_child_opens_its_own_connection(request, redis_server, is_command_running):
    store = RedisStore(redis_server.url, ttl_s=60, timeout_s=5, value_bytes=2**10)
    store.connect()
    request.addfinalizer(store.close)
    redis_server.client.set(b"key", b"value")
    wait_until(lambda: store.get(b"key") == b"value")

    def count_connections():
        return redis_server.client.info("stats")["total_connections_received"]

    connection_count = count_connections()
    child = multiprocessing.get_context("fork").Process(
        target=wait_until, args=(lambda: store.get(b"key") == b"value", 30)
    )
    request.addfinalizer(child.kill)
    with store._lock if is_command_running else nullcontext():
        child.start()
    child.join(60)
    assert child.exitcode == 0
    assert count_connections() == connection_count + 1
    assert store.get(b"key") == b"value"
