import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ngramd.api.app import create_app
from ngramd.api.json_input import check_structure
from ngramd.errors import LimitError
from ngramd.schema.limits import Limits

# For each limit, a ranking request of size n.
REQUESTS = {
    "max_body_bytes": lambda n: {"candidates": ["a" * (n - len('{"candidates": [""]}'))]},
    "max_json_values": lambda n: {"candidates": ["a"] * (n - 2)},
    "max_texts": lambda n: {"candidates": ["a"] * n},
    "max_tokens": lambda n: {"candidates": ["the " * n], "eos": False},
    "max_detail_tokens": lambda n: {"candidates": ["the " * n], "eos": False, "details": True},
    "max_boosts": lambda n: {"candidates": ["a"], "boosts": {f"w{i}": 1 for i in range(n)}},
    "max_boost_words": lambda n: {"candidates": ["a"], "boosts": {"the " * n: 1}},
    "max_top_k": lambda n: {"candidates": ["a"], "top_k": n},
    "max_combining_marks": lambda n: {"candidates": ["a" + "\u0301" * n]},
    "max_id_characters": lambda n: {"candidates": [{"text": "a", "id": "é" * n}]},
    "max_name_characters": lambda n: {"candidates": ["a"], "boosts": {"é" * n: 1}},
}


@pytest.mark.parametrize("name", REQUESTS)
def test_request_at_a_limit_returns_200_and_above_it_413(arpa_model, assert_problem, name):
    client = create_app([arpa_model], limits=Limits(**{name: 40})).test_client()
    assert client.post("/v1/rank", json=REQUESTS[name](40)).status_code == 200
    detail = assert_problem(client.post("/v1/rank", json=REQUESTS[name](41)), 413)["detail"]
    assert f"{name}=40" in detail


LONG_ID = {"text": "a", "id": "x" * 4}


@pytest.mark.parametrize(
    ("path", "body", "name", "location"),
    [
        ("rank", {"candidates": ["a", LONG_ID]}, "max_id_characters", "candidates[1].id"),
        ("perplexity", {"texts": ["a", "b", LONG_ID]}, "max_id_characters", "texts[2].id"),
        ("decode", {"slots": [["a"], list("abcd")]}, "max_slot_choices", "slots[1]"),
        (
            "rank/batch",
            {"lists": [{"candidates": []}, {"candidates": [], "top_k": 4}]},
            "max_top_k",
            "lists[1].top_k",
        ),
        (
            "decode/batch",
            {"lists": [{"slots": []}, {"slots": [["a"], ["b", LONG_ID]]}]},
            "max_id_characters",
            "lists[1].slots[1][1].id",
        ),
    ],
)
def test_413_names_the_setting_and_the_item(arpa_model, assert_problem, path, body, name, location):
    client = create_app([arpa_model], limits=Limits(**{name: 3})).test_client()
    detail = assert_problem(client.post(f"/v1/{path}", json=body), 413)["detail"]
    assert f"{location} is 4, which exceeds {name}=3." in detail


@pytest.mark.parametrize(
    "shared",
    [
        {"following": "boat " * 2000},
        {"context": "x" * 10_000},
        {"boosts": {f"{index:x<250}": 1 for index in range(100, 140)}},
        {"ignore_tokens": ["x" * 100] * 100},
    ],
    ids=lambda shared: next(iter(shared)),
)
@pytest.mark.parametrize("candidates", [[], ["a"]], ids=["empty lists", "one candidate"])
def test_rank_batch_counts_shared_text_for_each_change_of_options(
    arpa_model, assert_problem, shared, candidates
):
    client = create_app([arpa_model], limits=Limits(max_tokens=10_000)).test_client()
    lists = [{"candidates": candidates, "lm_weight": index % 2} for index in range(20)]
    assert client.post("/v1/rank/batch", json={"lists": lists[:2], **shared}).status_code == 200
    response = client.post("/v1/rank/batch", json={"lists": lists, **shared})
    assert "max_tokens=10000" in assert_problem(response, 413)["detail"]


def test_max_tokens_is_scaled_down_for_a_costly_model(train, assert_problem):
    sizes = {"embedding_size": 100, "hidden_size": 400}  # a token costs just over 100 lookups
    model = train(["the boat"], kind="neural", epochs=1, **sizes)
    client = create_app([model], limits=Limits(max_tokens=200)).test_client()
    assert client.post("/v1/rank", json=REQUESTS["max_tokens"](40)).status_code == 200
    response = client.post("/v1/rank", json=REQUESTS["max_tokens"](41))
    assert "max_tokens=40" in assert_problem(response, 413)["detail"]


def test_integer_id_above_64_bits_returns_413(client, assert_problem):
    response = client.post("/v1/rank", json={"candidates": [{"text": "a", "id": 2**64}]})
    assert "64 bits" in assert_problem(response, 413)["detail"]


def test_chunked_body_above_max_body_bytes_returns_413(arpa_model, assert_problem):
    client = create_app([arpa_model], limits=Limits(max_body_bytes=40)).test_client()
    response = client.post(
        "/v1/probability",
        input_stream=io.BytesIO(b'{"text": "boat"}' + b" " * 40),
        headers={"Transfer-Encoding": "chunked"},
        environ_overrides={"wsgi.input_terminated": True},
    )
    assert "max_body_bytes" in assert_problem(response, 413)["detail"]


@pytest.mark.parametrize("body", [b"[" * 33, b"[" * 2**24, b'{"a":' * 10**5], ids=len)
def test_body_above_max_json_depth_returns_413(client, assert_problem, body):
    assert "max_json_depth" in assert_problem(client.post("/v1/rank", data=body), 413)["detail"]


def count_values_and_depth(value):
    """Return the number of JSON values in `value`, and its nesting depth."""
    if not isinstance(value, list | dict):
        return 1, 0
    counts, depths = zip(
        *map(count_values_and_depth, value.values() if isinstance(value, dict) else value),
        strict=True,
    )
    return 1 + sum(counts), 1 + max(depths)


punctuation_texts = st.text('\\"[]{},:a')


@given(
    st.recursive(
        punctuation_texts | st.integers(),
        lambda inner: (
            st.lists(inner, min_size=1) | st.dictionaries(punctuation_texts, inner, min_size=1)
        ),
    )
)
def test_check_structure_checks_the_exact_value_count_and_depth(value):
    body = json.dumps([value]).encode()
    values, depth = count_values_and_depth([value])
    check_structure(body, Limits(max_json_values=values, max_json_depth=depth))
    with pytest.raises(LimitError, match="max_json_values"):
        check_structure(body, Limits(max_json_values=values - 1))
    with pytest.raises(LimitError, match="max_json_depth"):
        check_structure(body, Limits(max_json_depth=depth - 1))
