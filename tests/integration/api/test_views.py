import math
import shutil

import msgspec
import pytest

import ngramd
from ngramd.api.app import create_app


def test_probability_with_a_context_returns_the_arpa_value(client, arpa_model):
    # The file lists "<s> the boat" at -0.221849, which is log10(0.6).
    response = client.post("/v1/probability", json={"context": "the", "text": "boat"})
    assert response.json == {
        "probability": pytest.approx(0.6, rel=1e-5),
        "log_probability": pytest.approx(math.log(0.6), rel=1e-5),
        "tokens": 1,
        "oov": 0,
        "context_oov": 0,
        "status": "ok",
        "model": arpa_model.name,
        "base": "e",
    }
    assert response.content_type == "application/json"
    assert response.headers["X-Model-Fingerprint"] == arpa_model.info.fingerprint
    assert response.headers["X-Cache"] == "bypass"


@pytest.mark.parametrize("measure", ["probability", "log_probability", "perplexity"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"context": None, "eos": None},
        {"context": "the", "eos": True, "base": 10, "details": True},
        {"bos": False, "eos": False, "base": 2, "verbatim": True},
    ],
)
def test_measure_endpoint_returns_the_library_result(client, arpa_model, measure, options):
    path = "/v1/" + measure.replace("_", "-")
    items = ["The boat", {"text": "bends", "context": "the river", "id": 2**63}, ""]
    for field, texts in [("text", "The boat drifts"), ("texts", items), ("texts", [])]:
        expected = arpa_model.explain(texts, measure=measure, **{"details": False} | options)
        response = client.post(path, json={field: texts, **options})
        assert response.data == msgspec.json.encode(expected)


def test_rank_with_every_option_returns_the_library_result(client, trigram_model):
    options = {
        "candidates": ["ferry", {"text": "fery", "score": -0.2, "id": "as typed"}, "warm bread"],
        "context": "a gull follows the",
        "following": "at dawn",
        "lm_weight": 0.5,
        "word_bonus": 1,
        "oov_penalty": 2.0,
        "boosts": {"warm bread": 3},
        "top_k": 2,
        "bos": False,
        "eos": False,
        "base": 10,
        "verbatim": True,
        "details": True,
    }
    response = client.post("/v1/rank", json={"model": trigram_model.name, **options})
    assert response.data == msgspec.json.encode(trigram_model.rank(**options))
    assert response.headers["X-Model-Fingerprint"] == trigram_model.info.fingerprint


def test_base_as_a_string_is_accepted_in_a_request_and_in_a_list(client):
    body = {"candidates": ["boat"], "base": "10"}
    single = client.post("/v1/rank", json=body).json
    [listed] = client.post("/v1/rank/batch", json={"lists": [body]}).json["results"]
    assert (listed["base"], single["base"]) == (10, 10)
    assert listed["ranking"] == single["ranking"]


def test_next_with_every_option_returns_the_library_result(client, arpa_model):
    options = {"top_k": 1, "prefix": "b", "bos": False, "base": 2, "verbatim": True}
    response = client.post("/v1/next", json={"context": "the", **options})
    assert response.data == msgspec.json.encode(arpa_model.next("the", **options))


@pytest.mark.parametrize(
    ("path", "query", "body"),
    [
        ("probability", "text=10&context=", {"text": "10", "context": ""}),
        ("probability", "text=caf%C3%A9+100%&base=e", {"text": "café 100%"}),
        ("log-probability", "texts=boat&base=10", {"texts": ["boat"], "base": 10}),
        ("perplexity", "texts=the&texts=null&eos=False", {"texts": ["the", "null"], "eos": False}),
        (
            "rank",
            "candidates=boat&candidates=river&lm_weight=0.5&top_k=1&details=true",
            {"candidates": ["boat", "river"], "lm_weight": 0.5, "top_k": 1, "details": True},
        ),
        (
            "rank",
            'candidates=boat&boosts={"boat":2}',
            {"candidates": ["boat"], "boosts": {"boat": 2}},
        ),
        ("next", "", {}),
    ],
)
def test_get_returns_the_same_body_as_post(client, path, query, body):
    response = client.get(f"/v1/{path}?{query}")
    assert response.status_code == 200
    assert response.data == client.post(f"/v1/{path}", json=body).data


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "text/plain"])
@pytest.mark.parametrize("bom", [b"", b"\xef\xbb\xbf"])
def test_body_is_parsed_as_json_for_any_content_type(client, content_type, bom):
    body = bom + b'{"text": "the boat"}'
    assert client.post("/v1/probability", data=body, content_type=content_type).json["tokens"] == 3


def test_models_endpoint_lists_the_models_in_order(client, arpa_model, trigram_model):
    infos = msgspec.to_builtins([arpa_model.info, trigram_model.info])
    assert client.get("/v1/models").json == {"models": infos}
    assert client.get(f"/v1/models/{trigram_model.name}").json == infos[1]


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_health_probe_returns_ok(client, path):
    assert client.get(path).json == {"status": "ok"}


def test_model_with_a_non_ascii_name_is_served(arpa_model, tmp_path):
    model = ngramd.load(shutil.copy(arpa_model.stored.file.path, tmp_path / "港 v1.2.ngram"))
    client = create_app([model]).test_client()
    assert client.get("/v1/models/港 v1.2").json["name"] == "港 v1.2"
    assert client.get("/v1/next?model=港 v1.2").json["model"] == "港 v1.2"


def test_rank_batch_accepts_tuned_weights_and_matches_the_library(client, arpa_model):
    candidates = ["the river", {"text": "the boat", "score": -1, "scores": {"neural": 0.5}}]
    lists = [{"document": "talk", "reference": "the boat", "candidates": candidates}] * 2
    weights = arpa_model.tune(lists, selection="mbr").weights
    assert {"score_weights", "selection", "posterior_scale", "history_weight"} < set(weights)
    response = client.post("/v1/rank/batch", json={"lists": lists, **weights})
    assert response.json == msgspec.to_builtins(arpa_model.rank_batch(lists, **weights))


def test_rank_query_with_history_and_mbr_matches_the_library(client, arpa_model):
    request = {"candidates": ["boat", "river"], "history": "the river", "selection": "mbr"}
    response = client.get("/v1/rank", query_string=request)
    assert response.json == msgspec.to_builtins(arpa_model.rank(**request))
