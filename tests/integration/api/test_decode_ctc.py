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


def test_partial_requests_give_text_of_whole_utterance(client):
    log_probs = make_emissions("the {gb}oat__ drifts_ slowly ____" * 8)
    texts, first_frame, tail_lengths = [], 0, []

    def post_frames(end, **fields):
        fields |= {"labels": LABELS, "context": " ".join(texts)}
        data = {"log_probs": (io.BytesIO(to_npy(log_probs[first_frame:end])), "frames.npy")}
        return client.post(PATH, data=data | {"options": json.dumps(fields)}).json

    for end in range(16, len(log_probs), 16):
        result = post_frames(end, partial=True)
        assert result["ranking"][0]["text"].startswith(result["stable_text"])
        texts += result["stable_text"].split()
        first_frame += result["stable_frames"]
        tail_lengths.append(end - first_frame)
    result = post_frames(len(log_probs), eos=True)

    assert "stable_text" not in result
    assert [*texts, *result["ranking"][0]["text"].split()] == [
        "the",
        "boat",
        "drifts",
        "slowly",
    ] * 8
    assert max(tail_lengths) < 32


@pytest.mark.parametrize("fields", [{"eos": True}, {"following": "drifts"}])
def test_partial_request_with_end_of_utterance_returns_problem(client, fields):
    body = {"log_probs": LOG_PROBS.tolist(), "labels": LABELS, "partial": True} | fields
    response = client.post(PATH, json=body)
    assert (response.status_code, "without partial" in response.text) == (422, True)
