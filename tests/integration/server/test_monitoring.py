import json
import os
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import HOST, TIMEOUT_S, wait_until

pytestmark = pytest.mark.server_settings(prepare_spelling=False)  # which shortens each start

KEY_HEADER = {"Authorization": "Bearer s3cret"}


def scrape_metrics(server):
    """Return the metric values by (name, *label values), with the labels sorted by name."""
    text = server.request("GET", "/metrics", headers=KEY_HEADER).body.decode()
    return {
        (name.removeprefix("ngramd_"), *(labels[key] for key in sorted(labels))): value
        for family in text_string_to_metric_families(text)
        for name, labels, value, *_ in family.samples
    }


def test_metrics_sum_over_workers_and_survive_a_killed_worker(serve, trigram_model):
    server = serve(trigram_model.stored.file.path, workers=2)
    workers = set()
    for _ in range(40):
        response = server.post("/v1/rank", candidates=["the ferry", "the zebra"])
        workers.add(response.headers["X-Request-ID"].partition("-")[0])
        server.post("/v1/perplexity", texts=["fog", "a zebra waves"])
        server.post("/v1/next", context="the")
    assert len(workers) == 2
    server.post("/v1/rank")
    killed = server.workers[0]
    killed.kill()
    wait_until(lambda: killed not in server.workers)
    values = scrape_metrics(server)
    assert values["requests_total", "/v1/rank", "200"] == 40
    assert values["requests_total", "/v1/rank", "422"] == 1
    assert values["request_duration_seconds_count", "/v1/rank"] == 41
    assert values["request_duration_seconds_bucket", "+Inf", "/v1/rank"] == 41
    assert values["request_duration_seconds_sum", "/v1/rank"] > 0
    assert values["tokens_total", "harbour"] == 40 * (3 + 3 + 2 + 4)
    assert values["oov_tokens_total", "harbour"] == 40 * 2
    assert values["cache_requests_total", "miss", "/v1/next"] == 2
    assert values["cache_requests_total", "hit", "/v1/next"] == 38
    assert values["model_info", trigram_model.info.fingerprint, "harbour"] == 1


def test_each_request_has_an_id_and_a_log_entry(serve, trigram_model):
    server = serve(trigram_model.stored.file.path)
    ids = [
        server.request("GET", "/v1/probability?text=fog", headers=headers).headers["X-Request-ID"]
        for headers in ({"X-Request-ID": "trace-7"}, {"X-Request-ID": 'a "b"'}, {})
    ]
    assert ids[0] == "trace-7" and len({*ids, 'a "b"'}) == 4
    wait_until(lambda: len(server.find_log_entries("request")) == 4)
    _, *lines = server.find_log_entries("request")
    assert [line["request_id"] for line in lines] == ids
    expected = {"route": "/v1/probability", "status": 200, "tokens": 2, "model": "harbour"}
    assert lines[0].items() >= (expected | {"client": HOST, "method": "GET"}).items()


def test_secrets_and_text_are_absent_from_logs_metrics_keys_and_responses(
    serve, start_redis, trigram_model
):
    redis = start_redis("requirepass s3cret")
    url = redis.url.replace("//", "//:s3cret@")
    server = serve(trigram_model.stored.file.path, api_keys="s3cret", redis_url=url)
    assert server.request("GET", "/metrics").status == 401
    responses = [
        server.request(method, path, body, headers)
        for headers in (KEY_HEADER, {"Authorization": "Bearer s3cret2"})
        for method, path, body in [
            ("GET", "/v1/next?context=s3cret&prefix=s3cret", None),
            ("GET", "/s3cret", None),
            ("GET", "/v1/models/s3cret", None),
            ("GET", "/v1/next?model=s3cret", None),
            ("GET", "/v1/next?context=" + "s3cret" * 11_000, None),
            ("SECRET", "/v1/next", None),
            ("POST", "/v1/next", b"s3cret"),
            ("POST", "/v1/next", json.dumps({"top_k": "s3cret"})),
        ]
    ]
    assert responses[0].headers["X-Cache"] == "miss"
    keys = type(redis.client).from_url(url).keys()
    redis.kill()
    server.request("GET", "/v1/next", headers=KEY_HEADER)
    # A validation error quotes the invalid value, to the client that sent it.
    bodies = [response.body for response in responses if response.status != 422]
    headers = [str(response.headers) for response in responses]
    output = repr([keys, scrape_metrics(server), headers, bodies])
    server.process.terminate()
    server.process.wait(TIMEOUT_S)
    assert server.find_log_entries("Redis failed")
    assert "s3cret" not in output + server.log and "SECRET" not in output + server.log


def test_metrics_and_access_log_can_be_disabled(serve, arpa_model):
    server = serve(arpa_model.stored.file.path, metrics=False, access_log=False, drain_s=0)
    assert server.request("GET", "/metrics").status == 404
    server.process.terminate()
    server.process.wait(TIMEOUT_S)
    assert not server.find_log_entries("request")


def test_access_log_does_not_block_when_its_pipe_is_full():
    script = """if True:
        from ngramd.server.access_log import AccessLog
        log = AccessLog()
        for _ in range(5000):
            log.write_line({"request_id": "id", "padding": " " * 200})
    """
    read_end, pipe = os.pipe()
    subprocess.run([sys.executable, "-c", script], stderr=pipe, timeout=60, check=True)
    assert json.loads(os.read(read_end, 1000).splitlines()[0])["request_id"] == "id"
    os.close(read_end)
    os.close(pipe)
