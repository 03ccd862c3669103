"""The limits on strings, for each position of a string in each request type."""

import pytest
from msgspec import inspect

from ngramd.api.endpoints import ENDPOINTS
from ngramd.api.openapi import load_examples
from ngramd.api.string_limits import TEXT_FIELDS

EXAMPLES = load_examples()
MARK_RUN = "a" + "\u0315\u0301\u0316" * 11
REQUIRED_FIELDS = {
    "CandidateItem": {"text": "a"},
    "TextItem": {"text": "a"},
    "LatticeArc": {"from": 0, "to": 1, "text": "a"},
    "Lattice": {"start": 0, "end": 1},
    "RankList": {"candidates": ["a"]},
    "DecodeList": {"slots": [["a"]]},
}
ALTERNATIVE_FIELDS = {"text": "texts", "texts": "text", "lattice": "slots"}


def iter_positions(info, string, field="", base_fields=None):
    """Yield (field name, value of the type `info`) for each position that `string` can have."""
    match info:
        case inspect.Metadata():
            yield from iter_positions(info.type, string, field)
        case inspect.UnionType():
            for member in info.types:
                yield from iter_positions(member, string, field)
        case inspect.StrType():
            yield field, string
        case inspect.DictType():
            yield field, {string: 0}
        case inspect.ListType():
            for name, item in iter_positions(info.item_type, string, field):
                yield name, [item]
        case inspect.StructType():
            for child in info.fields:
                fields = dict(base_fields or REQUIRED_FIELDS.get(info.cls.__name__, {}))
                fields.pop(ALTERNATIVE_FIELDS.get(child.name), None)
                for name, value in iter_positions(child.type, string, child.name):
                    yield name, fields | {child.encode_name: value}


def list_bodies(endpoint, string):
    info = inspect.type_info(endpoint.request_type)
    return list(iter_positions(info, string, "", EXAMPLES[endpoint.path]["request"]))


@pytest.mark.parametrize("endpoint", ENDPOINTS, ids=lambda endpoint: endpoint.path)
def test_mark_run_in_any_string_is_rejected(client, endpoint):
    bodies = list_bodies(endpoint, MARK_RUN)
    assert len(bodies) > 3
    for field, body in bodies:
        response = client.post(endpoint.path, json=body)
        if "has no effect" not in response.text:
            assert response.status_code == 413, field
            assert "max_combining_marks=30" in response.json["detail"], field


@pytest.mark.parametrize("endpoint", ENDPOINTS, ids=lambda endpoint: endpoint.path)
def test_long_string_is_rejected_unless_it_is_text(client, endpoint):
    for field, body in list_bodies(endpoint, "a" * 257):
        response = client.post(endpoint.path, json=body)
        if field in TEXT_FIELDS:
            assert "max_name_characters" not in response.text, field
        else:  # the type of ignore_tokens has a lower bound
            assert response.status_code == (422 if field == "ignore_tokens" else 413), field


@pytest.mark.parametrize(
    ("path", "body", "field", "location"),
    [
        ("correct", {"text": "teh", "keep_words": ["a", MARK_RUN]}, "keep_words", "keep_words[1]"),
        ("rank", {"candidates": ["a", {"text": MARK_RUN}]}, "candidates", "candidates[1].text"),
        (
            "rank/batch",
            {"lists": [{"candidates": []}, {"candidates": [], "boosts": {"b" * 999: 1}}]},
            "lists",
            "lists[1].boosts['bbb",
        ),
    ],
)
def test_error_names_the_position(client, assert_problem, path, body, field, location):
    problem = assert_problem(client.post(f"/v1/{path}", json=body), 413)
    assert list(problem["errors"]) == [field]
    assert location in problem["detail"]
    assert len(problem["detail"]) < 200


def test_query_string_has_the_same_limits(client, assert_problem):
    query = {"text": "teh", "keep_words": MARK_RUN}
    assert_problem(client.get("/v1/correct", query_string=query), 413)


def test_verbatim_text_may_have_a_mark_run(client):
    options = {"candidates": [MARK_RUN], "verbatim": True}
    assert client.post("/v1/rank", json=options).status_code == 200
    assert client.post("/v1/rank/batch", json={"lists": [options]}).status_code == 200


def test_marks_of_adjacent_items_are_not_one_run(client):
    assert client.post("/v1/rank", json={"candidates": ["\u0301" * 30] * 2}).status_code == 200
