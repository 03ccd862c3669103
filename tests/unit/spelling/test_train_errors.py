import json
import math

import pytest

import ngramd
from ngramd.spelling.error_model import TRAINED_WEIGHTS
from ngramd.training.error_model.alignment import align_texts


def write_pairs(path, pairs):
    path.write_text("".join(json.dumps({"noisy": a, "correct": b}) + "\n" for a, b in pairs))
    return path


def test_train_errors_costs_equal_hand_counts(tmp_path):
    pairs = [("zat", "hat"), ("zen", "hen"), ("a zat", "a hat"), ("hat on hen", "hat in hen")]
    error_model = ngramd.train_errors(write_pairs(tmp_path / "p.jsonl", pairs), tmp_path / "e.json")

    # zat/hat occurs twice and weighs sqrt(2); zen/hen weighs 1. Each has one "h".
    weight = math.sqrt(2) + 1
    assert error_model.rules["z"]["h"] == round(math.log((weight + 15) / weight), 1)
    # "hat" is intended twice in running text, and typed as "zat" once there and once alone.
    assert error_model.word_pairs["zat"] == {"hat": round(math.log((2 + 20) / 2), 1)}
    assert error_model.weights == TRAINED_WEIGHTS


def test_correct_with_trained_error_model_fixes_its_kind_of_error(model, tmp_path):
    words = ["pillow", "apple", "paper", "pepper", "open", "pin", "pot", "top"]
    pairs = [(word.replace("p", "xzq", 1), word) for word in words]
    output = tmp_path / "errors.json"
    ngramd.train_errors([write_pairs(tmp_path / "pairs.jsonl", pairs)], output)

    assert model.correct("the quick xzqilot steers").text == "the quick xzqilot steers"
    corrected = model.correct("the quick xzqilot steers", error_model=output)
    assert corrected.text == "the quick pilot steers"


def test_train_errors_with_model_fits_weights_that_keep_correct_words(model, tmp_path):
    pairs = [("he received teh letter",) * 2] * 200 + [
        ("the ferrry leaves", "the ferry leaves")
    ] * 9
    path = write_pairs(tmp_path / "pairs.jsonl", pairs)
    error_model = ngramd.train_errors(path, tmp_path / "errors.json", model=model)

    assert model.correct("he received teh letter", error_model=error_model).corrections == []
    assert model.correct("the ferrry leaves", error_model=error_model).text == "the ferry leaves"


@pytest.mark.parametrize(
    ("noisy", "correct", "expected", "skipped_count"),
    [
        ("Teh cat sat alot", "The cat sat a lot.", [("teh", "the"), ("alot", "a lot")], 0),
        ("go to gether, now", "go together, now", [("to gether", "together")], 0),
        ("(wor1d) w|ll 1", "(world) will I", [("wor1d", "world"), ("w|ll", "will"), ("1", "i")], 0),
        ("a well-knwon b c", "a well-known b", [("knwon", "known"), ("c", None)], 1),
        ("in 1998 a b", "in 1999 a x b", [("1998", None)], 2),
    ],
)
def test_align_texts_pairs_misspelled_words_and_counts_other_differences(
    noisy, correct, expected, skipped_count
):
    aligned = align_texts(noisy, correct)

    assert [(x.typed, x.intended) for x in aligned.words if x.typed != x.intended] == expected
    assert all(noisy[x.start : x.end].lower() == x.typed for x in aligned.words)
    assert aligned.skipped_count == skipped_count


def test_correct_with_error_model_of_ocr_fixes_digits_and_symbols(model, tmp_path):
    words = ["little", "will", "people", "long", "world", "still", "life", "place"]
    pairs = [(word.replace("l", symbol, 1), word) for word in words for symbol in "1|"]
    pairs.append(("in 1998", "in 1999"))
    error_model = ngramd.train_errors(write_pairs(tmp_path / "p.jsonl", pairs), tmp_path / "e.json")
    text = "the ferry 1eaves at 11. the quick pi|ot steers the mp3"

    assert error_model.skipped_pair_count == 1
    assert model.correct(text).text == text
    expected = "the ferry leaves at 11. the quick pilot steers the mp3"
    assert model.correct(text, error_model=error_model).text == expected


def test_train_errors_with_dictionaries_and_no_model_raises_input_error(tmp_path):
    (words := tmp_path / "words.txt").write_text("the\n")
    path = write_pairs(tmp_path / "pairs.jsonl", [("teh", "the")])
    with pytest.raises(ngramd.InputError, match="need a model"):
        ngramd.train_errors(path, tmp_path / "errors.json", dictionaries=[words])


def test_train_errors_over_input_or_other_file_raises_and_keeps_it(tmp_path):
    path = write_pairs(tmp_path / "pairs.jsonl", [("teh", "the")])
    (other := tmp_path / "other.json").write_text("{}")
    for output in (path, other):
        content = output.read_bytes()
        with pytest.raises(ngramd.InputError):
            ngramd.train_errors(path, output)
        assert output.read_bytes() == content


def test_train_errors_without_errors_raises_data_error(tmp_path):
    with pytest.raises(ngramd.DataError, match="No record has a misspelled word"):
        ngramd.train_errors(write_pairs(tmp_path / "p.jsonl", [("a", "A")]), tmp_path / "e.json")


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff", b"{}", b'{"ngramd_error_model":1,"weights":{},"rules":{},"word_pairs":{}}'],
)
def test_correct_with_invalid_error_model_raises_data_error(model, tmp_path, content):
    (path := tmp_path / "errors.json").write_bytes(content)
    with pytest.raises(ngramd.DataError, match="not a valid error model"):
        model.correct("a", error_model=path)
