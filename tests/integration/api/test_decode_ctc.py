import io
import json

import numpy as np
import pytest

from ngramd.api.app import create_app
from tests.emissions import LABELS, make_emissions

PATH = "/v1/decode/ctc"
LOG_PROBS = make_emissions("the {gb}oat").astype(np.float16)


@pytest.fixture(scope="module")
def client(arpa_model):
    return create_app([arpa_model]).test_client()


def to_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("labels", [json.dumps(LABELS), LABELS])
def test_npy_body_gives_same_response_as_json_body(client, labels):
    body = {"log_probs": LOG_PROBS.tolist(), "labels": LABELS, "top_k": 2}
    expected = client.post(PATH, json=body).json
    assert [item["text"] for item in expected["ranking"]] == ["the boat", "the goat"]
    response = client.post(
        PATH, data=to_npy(LOG_PROBS), query_string={"labels": labels, "top_k": 2}
    )
    assert response.json == expected


@pytest.mark.parametrize(
    ("body", "fields", "status", "message"),
    [
        (to_npy(LOG_PROBS)[:-2], {}, 422, "not a complete .npy file"),
        (to_npy(LOG_PROBS)[:20], {}, 422, "not a complete .npy file"),
        (to_npy(np.array([None])), {}, 422, "not a complete .npy file"),
        (b"PK\x03\x04", {}, 422, "not a .npy file"),
        (to_npy(LOG_PROBS.T), {}, 422, "Transpose"),
        (to_npy(LOG_PROBS), {"labels": []}, 422, "labels"),
        (to_npy(LOG_PROBS), {"beam": 2001}, 413, "max_ctc_beam"),
        (to_npy(np.zeros((50_001, len(LABELS)), np.int8)), {}, 413, "max_ctc_frames"),
    ],
    ids=["truncated", "header", "pickle", "npz", "transposed", "no labels", "beam", "frames"],
)
def test_invalid_npy_request_returns_problem(client, body, fields, status, message):
    response = client.post(PATH, data=body, query_string={"labels": LABELS} | fields)
    assert (response.status_code, message in response.text) == (status, True)


def test_npy_request_reads_labels_from_text_of_tokens_file(client):
    text = "".join(f"{label} {column}\n" for column, label in enumerate(LABELS))
    response = client.post(PATH, data=to_npy(LOG_PROBS), query_string={"labels": text})
    assert response.json["ranking"][0]["text"] == "the boat"
    response = client.post(PATH, data=to_npy(LOG_PROBS), query_string={"labels": "a 0\nb 2\nc 3"})
    assert (response.status_code, "no label for column 1" in response.text) == (422, True)


def test_json_request_selects_vocabulary_of_language(client):
    labels = {"fra": {"<pad>": 0}, "eng": {label: column for column, label in enumerate(LABELS)}}
    body = {"log_probs": LOG_PROBS.tolist(), "labels": labels}
    response = client.post(PATH, json=body | {"language": "eng"})
    assert response.json["ranking"][0]["text"] == "the boat"
    response = client.post(PATH, json=body)
    assert (response.status_code, "Set language" in response.text) == (422, True)
