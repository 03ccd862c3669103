import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ngramd.api.app import create_app
from ngramd.api.endpoints import ENDPOINTS


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"text=boat",
        b'{"text": "boat"',
        b'{"text": "\xff"}',
        b'{"text": "\\ud800"}',
        b'{"text": "boat", "base": NaN}',
        b'{"text": "boat", "base": 1e999}',
        b'{"text": "boat", "base": ' + b"9" * 5000 + b"}",
        '{"text": "boat"}'.encode("utf-16"),
    ],
    ids=lambda body: repr(body[:36]),
)
def test_body_that_is_not_json_returns_400(client, assert_problem, body):
    assert "JSON" in assert_problem(client.post("/v1/probability", data=body), 400)["detail"]


def test_query_that_is_not_utf8_returns_400(client, assert_problem):
    response = client.get("/v1/probability", environ_overrides={"QUERY_STRING": "text=%ff"})
    assert "UTF-8" in assert_problem(response, 400)["detail"]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("probability", [], "body"),
        ("probability", {}, "text"),
        ("probability", {"text": "a", "texts": ["a"]}, "text"),
        ("probability", {"text": None}, "text"),
        ("probability", {"text": ["a"]}, "text"),
        ("probability", {"texts": "a"}, "texts"),
        ("probability", {"texts": [{"text": "a", "score": 1}]}, "texts"),
        ("probability", {"texts": [{"text": "a", "id": True}]}, "texts"),
        ("probability", {"text": "a", "following": "b"}, "following"),
        ("probability", {"text": "a", "bos": 1}, "bos"),
        ("probability", {"text": "a", "base": 3}, "base"),
        ("probability", {"text": "a", "model": {"boat": "half"}}, "model"),
        ("rank", {}, "candidates"),
        ("rank", {"candidates": [{"score": 1}]}, "candidates"),
        ("rank", {"candidates": [{"text": "a", "score": True}]}, "candidates"),
        ("rank", {"candidates": [{"text": "a", "score": 10**400}]}, "candidates"),
        ("rank", {"candidates": ["a"], "lm_weight": True}, "lm_weight"),
        ("rank", {"candidates": ["a"], "lm_weight": "1"}, "lm_weight"),
        ("rank", {"candidates": ["a"], "word_bonus": 10**400}, "word_bonus"),
        ("rank", {"candidates": ["a"], "boosts": {"a": "1"}}, "boosts"),
        ("rank", {"candidates": ["a"], "boosts": {"a": 10**400}}, "boosts"),
        ("rank", {"candidates": ["a"], "top_k": 0}, "top_k"),
        ("next", {"top_k": -(10**30)}, "top_k"),
        ("next", {"top_k": True}, "top_k"),
        ("next", {"top_k": 1.5}, "top_k"),
        ("next", {"top_k": None}, "top_k"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_invalid_field_returns_422_with_its_name(client, assert_problem, path, body, field):
    assert list(assert_problem(client.post(f"/v1/{path}", json=body), 422)["errors"]) == [field]


@pytest.mark.parametrize(
    "query", ["lm_weight=nan", "lm_weight=1e999", "bos=maybe", "context=a&context=b", "colour=red"]
)
def test_invalid_query_parameter_returns_422_with_its_name(client, assert_problem, query):
    errors = assert_problem(client.get(f"/v1/rank?candidates=a&{query}"), 422)["errors"]
    assert list(errors) == [query.partition("=")[0]]


def test_post_with_a_query_string_returns_422(client, assert_problem):
    response = client.post("/v1/probability?base=10", json={"text": "boat"})
    assert "query string" in assert_problem(response, 422)["detail"]


def test_invalid_item_is_reported_with_its_index(client, assert_problem):
    response = client.post("/v1/rank", json={"candidates": ["a", 1, {"text": 2}]})
    first, second = assert_problem(response, 422)["errors"]["candidates"]
    assert first.startswith("Item 1: ")
    assert second.startswith("Item 2.text: ")


@pytest.mark.parametrize(
    ("body", "location"),
    [
        ({"lattice": {"start": 0, "end": 1, "arcs": [{"from": 0, "to": 1}]}}, "arcs[0].text"),
        ({"lattice": {"start": "a", "end": 1, "arcs": []}}, "start"),
        ({"slots": [["a"], ["a", {"text": 1}]]}, "Item 1[1].text"),
        ({"slots": [], "boosts": {"[noise]": "a"}}, "Item '[noise]'"),
        ({"slots": [[{"text": "a", "scores": {"am": "a"}}]]}, "Item 0[0].scores['am']"),
    ],
)
def test_nested_error_is_reported_with_its_path(client, assert_problem, body, location):
    [[message]] = assert_problem(client.post("/v1/decode", json=body), 422)["errors"].values()
    assert message.startswith(f"{location}: ")


@pytest.mark.parametrize(
    "body",
    [
        {"texts": [1] * 100_000, "bos": 1},
        {"x" * 300 + str(n): 1 for n in range(30)},
        dict.fromkeys(map(str, range(200_000))),
    ],
    ids=["items", "long names", "many names"],
)
def test_problem_document_has_at_most_20_errors(client, assert_problem, body):
    response = client.post("/v1/probability", json=body)
    assert sum(map(len, assert_problem(response, 422)["errors"].values())) == 20
    assert len(response.data) < 10_000


def test_unknown_path_returns_404_and_unknown_method_405(client, assert_problem):
    assert "/docs" in assert_problem(client.get("/v2/rank"), 404)["detail"]
    assert_problem(client.get("/v1//next"), 404)
    response = client.put("/v1/rank")
    assert_problem(response, 405)
    assert {"GET", "POST"} <= set(response.allow)


def test_unexpected_exception_returns_500_without_request_text(arpa_model, assert_problem, caplog):
    app = create_app([arpa_model])
    app.add_url_rule("/bug/<text>", "bug", lambda text: int(text))
    response = app.test_client().get("/bug/private")
    assert_problem(response, 500)
    assert "ValueError" in caplog.text
    assert "private" not in caplog.text + response.text


texts = st.text() | st.sampled_from(["the boat", "<s>", "</s> <unk>", "\n", "É\u0301 \x00"])
numbers = st.integers() | st.floats() | st.sampled_from([1e308, -1e308, 10**400])
items = st.fixed_dictionaries({"text": texts}, optional={"score": numbers, "id": texts | numbers})
values = st.one_of(
    st.none(),
    st.booleans(),
    numbers,
    texts,
    st.lists(texts | items, max_size=3),
    st.dictionaries(texts, numbers, max_size=3),
)


@pytest.mark.parametrize("endpoint", ENDPOINTS, ids=lambda endpoint: endpoint.path)
def test_endpoint_with_arbitrary_fields_never_returns_500(client, endpoint):
    names = list(endpoint.request_type.__struct_fields__)
    valid_fields = {
        name: ["the boat", "zebra"] for name in ("texts", "candidates") if name in names
    }

    @settings(deadline=None, max_examples=200)
    @given(st.dictionaries(st.sampled_from(names), values, max_size=2))
    def check_status(fields):
        assert client.post(endpoint.path, json=valid_fields | fields).status_code < 500

    check_status()
