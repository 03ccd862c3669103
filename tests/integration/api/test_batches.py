"""Lists as request bodies, and invalid lists in a batch."""

import pytest

import ngramd
from ngramd.decoding.decoder import decode_batch
from ngramd.schema.limits import Limits
from ngramd.schema.requests import DecodeBatchRequest
from ngramd.schema.validation import validate_struct

CYCLE = {"start": 0, "end": 1, "arcs": [{"from": 0, "to": t, "text": "a"} for t in (0, 1)]}
VALID = {"rank": {"candidates": ["the boat", "boat the"]}, "decode": {"slots": [["the", "a"]]}}
INVALID_OPTIONS = [
    ({"lm_wieght": 1}, "the closest is lm_weight"),
    ({"top_k": 0}, "top_k must be"),
    ({"top_k": 10**6}, "top_k is 1,000,000, which exceeds"),
    ({"model": "other"}, "model is not"),
    ({"boosts": {"a " * 9: 1}}, "max_boost_words"),
    ({"context": "a" + "\u0301" * 99}, "combining marks"),
]
INVALID_LISTS = [
    *((name, VALID[name] | fields, text) for name in VALID for fields, text in INVALID_OPTIONS),
    ("rank", {"candidates": [{"text": 1}]}, "candidates[0].text must be a string"),
    ("rank", {}, "candidates is required"),
    ("decode", {}, "Exactly one of slots and lattice"),
    ("decode", {"slots": [["a"], []]}, "slots[1] has no choices"),
    ("decode", {"slots": [["a"] * 501]}, "max_slot_choices"),
    ("decode", {"lattice": CYCLE}, "has the cycle 0 -> 0"),
    ("decode", {"slots": [["a", "b"]] * 2000, "top_k": 1000}, "max_path_characters"),
    ("rank", {"candidates": ["a"] * 5000, "following": "a " * 1000}, "max_tokens"),
    ("rank", {"candidates": ["a"], "boosts": dict.fromkeys(range(10_001), 1)}, "max_boosts"),
]


@pytest.mark.parametrize(("name", "invalid", "message"), INVALID_LISTS)
def test_invalid_list_fails_the_batch_unless_it_is_skipped(client, name, invalid, message):
    path, valid = f"/v1/{name}/batch", VALID[name]
    lists = [valid, invalid | {"id": "bad"}, valid]
    assert client.post(path, json={"lists": lists}).status_code in (413, 422)

    body = client.post(path, json={"lists": lists, "on_error": "skip"}).json
    first, failed, last = body["results"]
    assert [first, last] == client.post(path, json={"lists": [valid, valid]}).json["results"]
    assert (failed["id"], failed["ranking"], body["error_count"]) == ("bad", [], 1)
    assert message in failed["error"]
    assert "lists[" not in failed["error"]


def test_lists_that_fail_at_each_stage_leave_the_history_of_the_others(client):
    valid = {"document": "d", "candidates": ["the zorp", "the river"]}
    invalid = [None, valid | {"id": "x" * 999}, valid | {"model": "other"}, {"id": [1]}]
    request = {"lists": [valid, *invalid, valid], "on_error": "skip"}
    body = client.post("/v1/rank/batch", json=request).json
    expected = client.post("/v1/rank/batch", json={"lists": [valid, valid]}).json
    assert [body["results"][0], body["results"][-1]] == expected["results"]
    assert expected["results"][0] != expected["results"][1]
    assert [result.keys() for result in body["results"][1:-1]] == [{"ranking", "error"}] * 4
    assert (body["error_count"], "error_count" in expected) == (4, False)


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"lm_wieght": 1}, 422),
        ({"lists": 1}, 422),
        ({"top_k": 10**6}, 413),
        ({"boosts": {"a " * 9: 1}}, 413),
        ({"lists": [1] * 10_001}, 413),
        ({"lists": [{"candidates": ["a"] * 60_000}] * 2}, 413),
    ],
)
def test_error_of_the_whole_request_is_not_skipped(client, assert_problem, fields, status):
    request = {"lists": [VALID["rank"], {}], "on_error": "skip"} | fields
    assert_problem(client.post("/v1/rank/batch", json=request), status)


def test_skipping_does_not_lift_the_token_limit_of_a_request(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_tokens=50))
    with pytest.raises(ngramd.LimitError, match="max_tokens"):
        model.rank_batch([VALID["rank"]] * 20, on_error="skip")


def test_list_that_exceeds_a_limit_under_shared_options_fails_alone(arpa_model):
    model = ngramd.Model(arpa_model.stored, limits=Limits(max_detail_tokens=50))
    lists = [VALID["rank"], {"candidates": ["a " * 60]}] * 2
    batch = model.rank_batch(lists, details=True, on_error="skip")
    errors = [result.error or "" for result in batch.results]
    assert ["max_detail_tokens" in error for error in errors] == [False, True, False, True]


def test_few_invalid_lists_are_found_without_a_trial_of_each_list(arpa_model):
    invalid_indices = [0, 255, 256, 1024]
    lists = [{"lattice": CYCLE} if i in invalid_indices else VALID["decode"] for i in range(1025)]
    batch_sizes = []

    def record_batch_size(scorer, request):
        batch_sizes.append(len(request.lists))
        return decode_batch(scorer, request)

    request = validate_struct({"lists": lists, "on_error": "skip"}, DecodeBatchRequest)
    results = arpa_model.execute(record_batch_size, request).results
    assert [index for index, result in enumerate(results) if result.error] == invalid_indices
    assert len(batch_sizes) < 100
    assert sum(batch_sizes) < 4 * len(lists)


def test_library_skips_invalid_lists_of_an_iterator(arpa_model):
    lists = iter([{"slots": 1}, {"lattice": CYCLE}, {"slots": [["\ud800"]]}, VALID["decode"]])
    batch = arpa_model.decode_batch(lists, on_error="skip")
    assert [bool(result.error) for result in batch.results] == [True, True, True, False]


@pytest.mark.parametrize("name", VALID)
def test_list_is_a_request_body_with_the_result_that_it_has_in_a_batch(client, name):
    line = VALID[name] | {"id": "u", "reference": "a", "document": 3, "defaults": {"lm_weight": 2}}
    body = client.post(f"/v1/{name}", json=line).json
    [expected] = client.post(f"/v1/{name}/batch", json={"lists": [line]}).json["results"]
    assert (body["id"], body["ranking"]) == ("u", expected["ranking"])
    assert body["ranking"][0]["total"] == pytest.approx(2 * body["ranking"][0]["log_probability"])
    assert client.post(f"/v1/{name}", json=line | {"refrence": "a"}).status_code == 422
