"""Files with a valid checksum and invalid content. The checked build detects silent overruns."""

import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import ngramd
from ngramd.io.container import PREAMBLE, write_container

FIXTURES = Path(__file__).parents[2] / "fixtures/format_v1"
FUZZED_MODELS = [
    "ngram-4-bit",
    "ngram-8-bit",
    "ngram-16-bit",
    "ngram-32-bit",
    "add-k",
    "stupid-backoff",
    "stored-word-table",
    "suffix-array",
    "neural",
]
MUTATIONS_PER_SECTION = 12


def read_container(name):
    """Return the metadata and writable copies of the sections of the fixture `name`."""
    content = (FIXTURES / f"{name}.ngram").read_bytes()
    end = PREAMBLE.size + PREAMBLE.unpack_from(content)[3]
    header, start = json.loads(content[PREAMBLE.size : end]), end + -end % 64
    return header["metadata"], {
        key: np.ndarray(item["shape"], item["dtype"], content, start + item["offset"]).copy()
        for key, item in header["sections"].items()
    }


def replace_item(index, value):
    def replace(array):
        array[index] = value
        return array

    return replace


def replace_bytes(old, new):
    return lambda array: np.frombuffer(array.tobytes().replace(old, new, 1), np.uint8)


def repeat_last_word(array):
    lines = array.tobytes().split(b"\n")
    return np.frombuffer(b"\n".join([*lines[:-1], *lines[-2:]]), np.uint8)


def run_operations(path, words):
    """Run each operation that reads the file at `path`. It may only refuse with a library error."""
    with suppress(ngramd.NgramdError), np.errstate(all="ignore"):
        model = ngramd.load(path)
        texts = [" ".join(words), " ".join(words[::-1]), "an-unknown-and-long-word"]
        operations = [
            lambda: model.log_probabilities(texts),
            lambda: [model.explain(text, context=word) for word in words[:6] for text in texts[:1]],
            lambda: [model.next(word) for word in words],
            lambda: model.generate(seed=0, max_tokens=8),
            lambda: model.generate(seed=0, max_tokens=8, temperature=0.5),
            lambda: model.counts(texts),
            lambda: ngramd.convert(path, path.with_suffix(".arpa")),
            lambda: ngramd.convert(path, path.with_name("converted.ngram"), bits=4),
        ]
        for operation in operations:
            with suppress(ngramd.NgramdError):
                operation()


@pytest.mark.parametrize(
    ("name", "section", "change"),
    [
        ("ngram-8-bit", "probs_2", lambda values: values[:0]),
        ("ngram-8-bit", "probs_3", lambda values: values[:-1]),
        ("ngram-16-bit", "backoffs_2", lambda values: values[:-1]),
        ("ngram-4-bit", "backoffs_2", lambda values: values[:0]),
        ("ngram-8-bit", "by_probability", replace_item(0, 1 << 30)),
        ("ngram-8-bit", "by_probability", replace_item(0, -1)),
        ("ngram-8-bit", "by_probability", np.zeros_like),
        ("ngram-8-bit", "follower_offsets", replace_item(4, 1 << 40)),
        ("ngram-8-bit", "follower_offsets", replace_item(0, -8)),
        ("ngram-8-bit", "word_spellings", replace_bytes(b"<s>", b"<t>")),
        ("ngram-8-bit", "word_spellings", replace_item(-66, 0xFF)),
        ("ngram-8-bit", "word_spellings", repeat_last_word),
        ("stored-word-table", "word_spellings", lambda text: text[:-64]),
        ("stored-word-table", "word_offsets", replace_item(4, 1 << 40)),
        ("stored-word-table", "word_offsets", replace_item(-1, 1 << 40)),
        ("stored-word-table", "word_slots", lambda slots: slots | 1),  # no probe would end
        ("stored-word-table", "word_slots", lambda slots: slots + (slots != 0) * (1 << 60)),
        ("suffix-array", "first_rows", replace_item(4, 1 << 40)),
        ("suffix-array", "weights", replace_item(0, np.nan)),
    ],
)
def test_load_names_the_invalid_section(tmp_path, name, section, change):
    metadata, arrays = read_container(name)
    write_container(tmp_path / "m.ngram", metadata, arrays | {section: change(arrays[section])})
    with pytest.raises(ngramd.ModelFormatError, match=section):
        ngramd.load(tmp_path / "m.ngram")


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("ngram-8-bit", "growth", [0, 10**6, 0]),
        ("ngram-8-bit", "growth", [0, -1, 0]),
        ("ngram-8-bit", "entries", [1, 10**400, 1]),
        ("suffix-array", "last_end", 1 << 70),
        ("suffix-array", "longest_repeat", -1),
    ],
)
def test_load_names_the_invalid_header_field(tmp_path, name, key, value):
    metadata, arrays = read_container(name)
    metadata["model"][key] = value
    write_container(tmp_path / "m.ngram", metadata, arrays)
    with pytest.raises(ngramd.ModelFormatError, match=key):
        ngramd.load(tmp_path / "m.ngram")


@pytest.mark.parametrize(
    ("name", "section"),
    [("ngram-8-bit", "followers"), ("suffix-array", "following"), ("suffix-array", "shared")],
)
def test_operation_refuses_an_id_or_a_search_out_of_range(tmp_path, name, section):
    metadata, arrays = read_container(name)
    arrays[section][:] = 0xFF
    write_container(tmp_path / "m.ngram", metadata, arrays)
    model = ngramd.load(tmp_path / "m.ngram")
    with pytest.raises(ngramd.ModelFormatError, match="corrupt"):
        for word in model.vocabulary():
            model.next(word)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FUZZED_MODELS)
def test_random_bytes_in_any_section_give_a_result_or_a_library_error(tmp_path, name):
    metadata, arrays = read_container(name)
    words, rng = list(ngramd.load(FIXTURES / f"{name}.ngram").vocabulary())[3:], random.Random(0)
    for section, array in arrays.items():
        for _ in range(MUTATIONS_PER_SECTION if array.size else 0):
            content = bytearray(array.tobytes())
            for _ in range(rng.choice([1, 4, len(content)])):
                content[rng.randrange(len(content))] = rng.choice([0, 0xFF, rng.randrange(256)])
            mutated = np.ndarray(array.shape, array.dtype, content)
            write_container(tmp_path / "m.ngram", metadata, arrays | {section: mutated})
            run_operations(tmp_path / "m.ngram", words)
