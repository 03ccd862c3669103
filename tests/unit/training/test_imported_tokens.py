"""Importing character and subword models whose tokens are in another toolkit's notation."""

import json
import re

import numpy as np
import pytest

import ngramd

TEXT = "the miller sells the flour"


@pytest.fixture
def reports(fixtures_directory):
    return fixtures_directory / "reports"


@pytest.fixture
def convert(tmp_path):
    def convert_file(source, name="m.ngram", **options):
        return ngramd.convert(source, tmp_path / name, bits=32, **options)

    return convert_file


def decode_case(model, directory):
    labels = json.loads((directory / "labels.json").read_text())
    return model.decode_ctc(np.load(directory / "frames.npy"), labels).ranking[0].text


def test_convert_character_model_without_separator_requires_tokenizer(reports, convert):
    directory = reports / "character-arpa-as-words"
    with pytest.raises(ngramd.InputError, match=r'are characters, so .* tokenizer="characters"'):
        convert(directory / "lm.arpa")
    assert (
        decode_case(convert(directory / "lm.arpa", tokenizer="characters"), directory) == "miller"
    )


@pytest.mark.parametrize("separator", ["|", "<space>", "<SPACE>", "<sp>", "_", "#", "▁"])
def test_convert_character_model_scores_space_as_its_separator(
    reports, convert, tmp_path, separator
):
    text = (reports / "character-arpa-separator/lm.arpa").read_text()
    (source := tmp_path / "lm.arpa").write_text(text.replace("|", separator))
    model = convert(source, tokenizer="characters")
    assert model.log_probability(TEXT, base=10) == pytest.approx(-4.5620, abs=1e-4)
    message = f'with {re.escape(separator)} for the space.*tokenizer="characters"'
    with pytest.raises(ngramd.InputError, match=message):
        convert(source)


def test_convert_stored_model_of_letters_to_characters_renames_separator(
    reports, convert, tmp_path
):
    as_words = convert(reports / "character-arpa-separator/lm.arpa", tokenizer="whitespace")
    model = convert(as_words, "characters.ngram", tokenizer="characters")
    assert model.log_probability(TEXT, base=10) == pytest.approx(-4.5620, abs=1e-4)
    ngramd.convert(as_words, tmp_path / "exported.arpa")
    assert convert(tmp_path / "exported.arpa", "again.ngram").info.tokenizer == "whitespace"


@pytest.mark.parametrize("is_decimal", [False, True])
def test_convert_maps_piece_ids_to_pieces(reports, convert, tmp_path, is_decimal):
    directory = reports / "nemo-piece-numbers"
    text = (directory / "lm.arpa").read_text()
    if is_decimal:
        code = r"(?<=[\t ])[d-\x9f](?=[\t \n])"
        text = re.sub(code, lambda match: str(ord(match[0]) - 100), text)
    (source := tmp_path / "lm.arpa").write_text(text)
    model = convert(source, tokenizer=directory / "sp.model")
    score = model.log_probability("the wind turns the sails", base=10)
    assert score == pytest.approx(-3.3723, abs=1e-4)
    assert decode_case(model, directory) == "the wind turns the sails"


@pytest.mark.parametrize(
    ("source", "tokenizer", "message"),
    [
        ("nemo-piece-numbers/lm.arpa", None, "ids of subword pieces, as NeMo"),
        ("nemo-piece-numbers/lm.arpa", "characters", "are characters of a text"),
        ("../arpa/clean.arpa", "characters", "are characters of a text"),
        ("../arpa/clean.arpa", "nemo-piece-numbers/sp.model", "are pieces of that tokenizer"),
        ("character-arpa-separator/lm.arpa", "nemo-piece-numbers/sp.model", "pieces of that"),
        ("character-arpa-separator/lm.arpa", "bytes", "are bytes"),
    ],
)
def test_convert_with_mismatched_tokenizer_raises_input_error(
    reports, convert, source, tokenizer, message
):
    tokenizer = reports / tokenizer if "/" in str(tokenizer) else tokenizer
    with pytest.raises(ngramd.InputError, match=message) as caught:
        convert(reports / source, tokenizer=tokenizer)
    assert caught.value.field == "tokenizer"
