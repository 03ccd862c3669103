"""The cache's effect on HTTP responses, in process and in Redis."""

import pytest

from ngramd import convert
from ngramd.api.app import create_app
from ngramd.cache.cached_model import Cache, ModelCache, ScoreCachingModel
from ngramd.cache.redis_store import RedisStore
from ngramd.cache.store import MemoryStore

NEXT = "/v1/next", {"context": "the ferry"}
EMPTY_NEXT = "/v1/next", {"context": "the ferry", "prefix": "zz"}
RANK = "/v1/rank", {"context": "the", "candidates": ["ferry", "fery", ""], "details": True}
UNKNOWN_CONTEXT = "/v1/probability", {"context": "zebra", "text": "ferry"}
ITEM_CONTEXTS = "/v1/perplexity", {"texts": [{"context": "the", "text": "baker"}, "a gull"]}
NO_CONTEXT = "/v1/log-probability", {"text": "the ferry"}


@pytest.fixture(params=["memory", "redis"])
def store(request):
    if request.param == "memory":
        return MemoryStore(2**20)
    store = RedisStore(request.getfixturevalue("redis_server").url, 60, 10, 2**18)
    store.connect()
    request.addfinalizer(store.close)
    return store


def get_cache_status(client, path, body):
    response = client.post(path, json=body)
    assert response.status_code == 200
    return response.headers["X-Cache"]


@pytest.mark.parametrize(
    ("policy", "cached"),
    [
        ("off", []),
        ("auto", [NEXT, EMPTY_NEXT]),
        ("always", [NEXT, EMPTY_NEXT, RANK, UNKNOWN_CONTEXT, ITEM_CONTEXTS]),
    ],
)
def test_cache_policy_changes_header_but_not_body(trigram_model, store, policy, cached):
    plain = create_app([trigram_model]).test_client()
    client = create_app([trigram_model], cache=Cache(store, policy)).test_client()
    for path, body in (NEXT, EMPTY_NEXT, RANK, UNKNOWN_CONTEXT, ITEM_CONTEXTS, NO_CONTEXT):
        for expected in ("miss", "hit") if (path, body) in cached else ("bypass", "bypass"):
            response = client.post(path, json=body)
            assert (response.status_code, response.headers["X-Cache"]) == (200, expected), body
            assert response.data == plain.post(path, json=body).data


def test_cache_key_depends_on_model_state_and_options(trigram_model, arpa_model, store):
    client = create_app([trigram_model, arpa_model], cache=Cache(store)).test_client()
    first = {"context": "a gull follows the ferry"}
    assert get_cache_status(client, "/v1/next", first) == "miss"
    # A trigram model sees only "the ferry", and the base is applied afterwards.
    assert (
        get_cache_status(client, "/v1/next", {"context": "dawn at the ferry", "base": 2}) == "hit"
    )
    for change in (
        {"context": "the baker"},
        {"top_k": 3},
        {"prefix": "l"},
        {"model": arpa_model.name},
    ):
        assert get_cache_status(client, "/v1/next", first | change) == "miss"


def test_values_over_max_value_bytes_are_not_cached(trigram_model, store):
    client = create_app(
        [trigram_model], cache=Cache(store, "always", max_value_bytes=200)
    ).test_client()
    assert get_cache_status(client, "/v1/next", {"top_k": 100}) == "bypass"
    assert (
        get_cache_status(client, "/v1/rank", {"context": "the", "candidates": ["ferry"] * 50})
        == "bypass"
    )
    assert (
        get_cache_status(client, "/v1/rank", {"context": "the", "candidates": ["ferry"]}) == "miss"
    )


def test_caching_model_keeps_unk_log_prob_offset(fixtures_directory, tmp_path):
    inner = convert(
        fixtures_directory / "arpa/no-unk.arpa", tmp_path / "no-unk.ngram"
    ).language_model
    wrapper = ScoreCachingModel(inner, ModelCache(Cache(MemoryStore(1)), "", lambda: False))
    assert wrapper.unk_log_prob_offset == inner.unk_log_prob_offset > 0
