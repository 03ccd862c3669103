"""Multipart bodies of /v1/decode/ctc, as Requests and curl encode them."""

import io
import json
import subprocess
import threading
from codecs import BOM_UTF8

import numpy as np
import pytest
import requests
from werkzeug.serving import make_server

from ngramd.api import multipart
from ngramd.api.app import create_app
from ngramd.api.scheduling import MAX_EVENT_LOOP_COST, estimate_parsing_cost
from ngramd.schema.limits import Limits
from tests.servers import HOST, find_program

PATH = "/v1/decode/ctc"
LABELS = ["<blk>", "▁the", "▁go", "▁bo", "at", *(f"▁piece{index}" for index in range(5000))]
LOGITS = np.zeros((4, len(LABELS)), np.float32)
LOGITS[[0, 1, 1, 2, 3], [1, 2, 3, 0, 4]] = 30, 30, 29, 30, 30
VOCAB_JSON = json.dumps({label: column for column, label in enumerate(LABELS)}, ensure_ascii=False)
TOKENS_TXT = "".join(f"{label} {column}\r\n" for column, label in enumerate(LABELS))
OPTIONS = {"top_k": 2, "boosts": {"boat": 1}, "context": "the"}


def to_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


NPY = to_npy(LOGITS)
FILES = {"log_probs": NPY, "labels": VOCAB_JSON}


@pytest.fixture(scope="module")
def client(arpa_model):
    return create_app([arpa_model]).test_client()


@pytest.fixture(scope="module")
def expected(client):
    result = client.post(PATH, json={"log_probs": LOGITS.tolist(), "labels": LABELS} | OPTIONS).json
    assert [item["text"] for item in result["ranking"]] == ["the boat", "the goat"]
    return result


def post_form(client, path=PATH, edit_body=bytes, **arguments):
    """Post what Requests sends for `arguments`, after `edit_body` has changed the body."""
    request = requests.Request("POST", f"http://localhost{path}", **arguments).prepare()
    del request.headers["Content-Length"]
    return client.post(request.url, data=edit_body(request.body), headers=dict(request.headers))


@pytest.mark.parametrize(
    "arguments",
    [
        {"files": FILES | {"options": json.dumps(OPTIONS)}},
        {
            "files": {"log_probs": NPY},
            "data": {"options": json.dumps(OPTIONS | {"labels": LABELS})},
        },
        {"files": {"log_probs": (None, NPY), "options": json.dumps(OPTIONS | {"labels": LABELS})}},
        {"files": FILES | {"options": BOM_UTF8 + json.dumps(OPTIONS).encode()}},
        {"files": FILES | {"labels": "\ufeff" + TOKENS_TXT, "options": json.dumps(OPTIONS)}},
        {"files": FILES, "data": OPTIONS | {"boosts": '{"boat": 1}'}},
        {"files": FILES, "params": OPTIONS | {"boosts": '{"boat": 1}'}},
        {"files": {"log_probs": NPY, "options": json.dumps(OPTIONS)}, "data": {"labels": LABELS}},
    ],
    ids=["files", "options field", "no file name", "BOM", "text", "fields", "query", "label parts"],
)
def test_form_gives_same_response_as_json_body(client, expected, arguments):
    assert post_form(client, **arguments).json == expected


@pytest.mark.parametrize("source", ["@", "<"])
def test_curl_form_gives_same_response_as_json_body(client, expected, tmp_path, source):
    command = [find_program("curl"), "--silent", "--noproxy", "*"]
    for name, content in (FILES | {"options": json.dumps(OPTIONS)}).items():
        (tmp_path / name).write_bytes(content if name == "log_probs" else content.encode())
        command += ["-F", f"{name}={source}{name}"]
    with make_server(HOST, 0, client.application) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        output = subprocess.check_output([*command, f"{HOST}:{server.port}{PATH}"], cwd=tmp_path)
    assert json.loads(output) == expected


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ({"files": {"labels": VOCAB_JSON}}, 422, "-F log_probs=@FILE.npy"),
        ({"files": FILES | {"log_probs": "000.npy"}}, 422, "-F log_probs=@FILE.npy"),
        ({"files": [*FILES.items(), ("log_probs", NPY)]}, 422, "must be one part"),
        ({"files": FILES | {"log_probs": NPY[:-3]}}, 422, "not a complete .npy file"),
        ({"files": {"log_probs": NPY}}, 422, "labels: Missing"),
        ({"files": FILES | {"labels": "vocab.json"}}, 422, "-F labels=@FILE"),
        ({"files": FILES | {"labels": ""}}, 422, "lists no labels"),
        ({"files": FILES | {"labels": VOCAB_JSON[:-1]}}, 422, "labels is not valid JSON"),
        ({"files": FILES | {"labels": VOCAB_JSON.encode("utf-16")}}, 422, "not UTF-8"),
        (
            {"files": FILES | {"labels": json.dumps(LABELS).replace("the", r"\ud800")}},
            422,
            "labels",
        ),
        ({"files": FILES | {"labels": '["a",' + "[" * 10**5}}, 422, "labels is not valid JSON"),
        ({"files": FILES | {"labels": "a\n" * 1_000_001}}, 413, "max_json_values"),
        ({"files": FILES, "data": {"options": OPTIONS}}, 422, "json.dumps"),
        ({"files": FILES | {"options": "[]"}}, 422, "JSON object"),
        ({"files": FILES | {"options": "{'top_k': 2}"}}, 400, "options is not readable JSON"),
        ({"files": FILES | {"options": '{"a":' + "[" * 40}}, 413, "max_json_depth"),
        (
            {"files": FILES | {"options": '{"labels": ["a"]}'}},
            422,
            "labels is in the request twice",
        ),
        ({"files": FILES | {"options": '{"log_probs": []}'}}, 422, "in the request twice"),
        ({"files": FILES, "data": {"beam": 1}, "params": {"beam": 1}}, 422, "twice"),
        ({"files": FILES, "data": {"topk": 1}}, 422, "topk: Unknown field"),
        ({"files": FILES, "data": {"top_k": "two"}}, 422, "top_k: Must be an integer"),
        ({"files": FILES, "data": {"beam": 2001}}, 413, "max_ctc_beam"),
        ({"files": FILES, "headers": {"Content-Type": "application/json"}}, 400, "boundary"),
        ({"files": FILES, "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"files": FILES, "path": "/v1/rank"}, 400, "only /v1/decode/ctc"),
        ({"files": FILES, "edit_body": lambda body: body[:-20]}, 400, "closing boundary"),
        ({"files": FILES | {"": "a"}}, 400, "has no name"),
        ({"files": FILES | {"a" * 2**18: "a"}}, 400, "headers are too long"),
    ],
)
def test_invalid_form_returns_problem(client, assert_problem, arguments, status, message):
    assert message in assert_problem(post_form(client, **arguments), status)["detail"]


def test_form_over_a_size_limit_returns_413(arpa_model, client, assert_problem, monkeypatch):
    limited = create_app([arpa_model], limits=Limits(max_body_bytes=len(NPY))).test_client()
    assert "max_body_bytes" in assert_problem(post_form(limited, files=FILES), 413)["detail"]
    monkeypatch.setattr(multipart, "MAX_PART_COUNT", 2)
    assert post_form(client, files=FILES).status_code == 200
    response = post_form(client, files=FILES, data={"top_k": 1})
    assert "over 2 parts" in assert_problem(response, 413)["detail"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "http://localhost"}, 200),
    ],
)
def test_keyless_server_refuses_form_of_another_site(client, headers, status):
    assert post_form(client, files=FILES, headers=headers).status_code == status


def test_json_body_is_accepted_under_multipart_content_type(client, expected):
    body = json.dumps({"log_probs": LOGITS.tolist(), "labels": LABELS} | OPTIONS)
    response = client.post(PATH, data=body, content_type="multipart/form-data; boundary=x")
    assert response.json == expected


def test_parts_are_unchanged_for_any_chunk_boundary(monkeypatch):
    monkeypatch.setattr(multipart, "CHUNK_BYTES", 128)
    for size in range(130):
        for edge in (b"", b"\r", b"\n", b"\r\n--"):
            contents = {
                "a": edge + b"x" * size + edge,
                "b": b"",
                "c": edge + b"y" * 2 * size + edge,
            }
            request = requests.Request("POST", "http://localhost", files=contents).prepare()
            environ = {"CONTENT_TYPE": request.headers["Content-Type"]}
            boundary = multipart.find_boundary(environ, request.body)
            parts = multipart.split_parts(request.body, boundary)
            assert parts == {name: [content] for name, content in contents.items()}


def test_form_with_thousands_of_parts_is_parsed_off_the_event_loop():
    body_bytes = 2000 * 60
    form = {"CONTENT_TYPE": "Multipart/Form-Data; boundary=x"}
    assert estimate_parsing_cost({}, body_bytes) < MAX_EVENT_LOOP_COST
    assert estimate_parsing_cost(form, body_bytes) > MAX_EVENT_LOOP_COST
