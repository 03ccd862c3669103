"""The arguments of train and count are validated, and none is ignored."""

import io
import math
from pathlib import Path

import numpy as np
import pytest

import ngramd
from ngramd.schema.training import CountOptions, TrainOptions

CORPUS = ["I am Sam", "Sam I am", "I do not like green eggs and ham"]
INVALID_VALUES = [
    *(None, True, -1, 0, 2.5, math.nan, math.inf, 10**30, 10**5000),
    *("", "3", "\0", "\ud800", b"bytes", Path("missing"), object(), np.zeros((2, 2))),
    *([], [None], [1, "a"], [["a"]], [b"a"], ["\ud800"], [10**30], {"a": 1}, {1: 2}),
]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoothing": "kn"}, "smoothing must be one of 'kneser-ney', 'mle'"),
        ({"k": 1}, "k applies to smoothing add-k, not kneser-ney"),
        ({"smoothing": "add-k", "k": 0}, r"k must be a number \(greater than 0"),
        ({"discount": 1.5}, r"discount must be a number \(greater than 0 and less than 1\)"),
        ({"smoothing": "jelinek-mercer", "lambdas": [0.5, 0.5]}, "lambdas must have 6 weights"),
        ({"smoothing": "jelinek-mercer", "order": 1, "lambdas": [0.5, 0.6]}, "sum to 1"),
        ({"prune": [0, 2, 1]}, "prune must not decrease"),
        ({"prune": [0], "max_size": "1M"}, "prune and max_size exclude each other"),
        ({"min_count": 2, "max_vocabulary": 5}, "exclude each other"),
        ({"min_count": 99}, "No word has a count of 99"),
        ({"max_size": "big"}, "max_size must be a size"),
        ({"bits": 7}, "bits must be one of 4, 8, 16, 32"),
        ({"order": True}, "order must be an integer"),
        ({"counts": "false"}, "counts must be a boolean"),
        ({"oder": 3}, "oder is not a known field; the closest is order"),
        ({"kind": "trie"}, "kind must be one of"),
    ],
)
def test_train_with_invalid_option_names_it(train, options, message):
    with pytest.raises(ngramd.NgramdError, match=message):
        train(CORPUS, **options)


@pytest.mark.parametrize(
    ("settings", "name", "value"),
    [
        *(({"kind": "suffix-array"}, "bits", bits) for bits in (4, 8, 16)),
        ({"kind": "suffix-array"}, "order", 3),
        ({"kind": "suffix-array"}, "smoothing", "katz"),
        ({"kind": "suffix-array"}, "counts", True),
        ({"kind": "neural"}, "smoothing", "mle"),
        ({"kind": "neural"}, "max_size", "1M"),
        ({}, "seed", 0),
        ({}, "epochs", 2),
        ({"counts": True}, "text_field", "body"),
    ],
)
def test_train_with_inapplicable_option_raises_input_error(train, settings, name, value):
    with pytest.raises(ngramd.InputError) as error:
        train(CORPUS, **settings, **{name: value})
    assert error.value.field == name


def test_train_with_heldout_reports_its_perplexity(train):
    model = train(CORPUS, heldout=iter(["Sam am", "", "I am"]))
    assert model.heldout_perplexity.perplexity == model.perplexity(["Sam am", "I am"])
    assert train(CORPUS).heldout_perplexity is None


def test_train_with_heldout_as_output_is_rejected(train):
    path = train(CORPUS).stored.file.path
    with pytest.raises(ngramd.InputError, match="is also an input"):
        ngramd.train(CORPUS, path, heldout=iter([path]))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        *(("train", name) for name in ("corpus", "output", *TrainOptions.__struct_fields__)),
        *(("count", name) for name in ("corpus", "output", *CountOptions.__struct_fields__)),
    ],
)
def test_wrongly_typed_argument_gives_result_or_ngramd_error(tmp_path, monkeypatch, function, name):
    monkeypatch.chdir(tmp_path)
    error_count = 0
    for value in INVALID_VALUES:
        if name == "scheduler" and isinstance(value, str):
            continue  # a string is an address, which the tests of Dask cover
        try:
            getattr(ngramd, function)(**{"corpus": CORPUS, "output": "m.ngram", name: value})
        except ngramd.NgramdError:
            error_count += 1
    assert error_count >= len(INVALID_VALUES) // 2


def test_count_to_text_stream_raises_input_error():
    with pytest.raises(ngramd.InputError, match="writable binary stream"):
        ngramd.count(CORPUS, io.StringIO())
