import math
import subprocess
import sys
from types import MappingProxyType
from typing import Annotated

import numpy as np
import pytest
from msgspec import Meta

from ngramd import InputError
from ngramd.schema.requests import (
    CandidateItem,
    DecodeList,
    GenerateRequest,
    RankBatchRequest,
    RankList,
    RankOptions,
    RankRequest,
    define_overrides,
)
from ngramd.schema.validation import (
    describe_fields,
    validate_path,
    validate_struct,
    validate_value,
)


def test_validate_converts_numpy_values_iterators_and_mappings():
    item = MappingProxyType({"text": np.str_("b"), "score": np.float32(0.5), "id": np.int64(7)})
    values = {
        "candidates": iter(["a", item]),
        "boosts": MappingProxyType({"a": np.int8(2)}),
        "bos": np.False_,
        "top_k": np.uint8(3),
        "lm_weight": np.array(0.25),
    }
    assert validate_struct(values, RankRequest) == RankRequest(
        candidates=["a", CandidateItem("b", 0.5, 7)],
        boosts={"a": 2.0},
        bos=False,
        top_k=3,
        lm_weight=0.25,
    )


@pytest.mark.parametrize("base", [10, "10", 10.0, np.int64(10)], ids=repr)
def test_validate_accepts_each_spelling_of_base_at_any_depth(base):
    request = validate_struct(
        {"base": base, "lists": [{"candidates": [], "base": base}]}, RankBatchRequest
    )
    assert (repr(request.base), repr(request.lists[0].base)) == ("10", "10")


@pytest.mark.parametrize(
    ("values", "field", "message"),
    [
        ({"bos": "false"}, "bos", "bos must be a boolean, got 'false'."),
        ({"top_k": 0}, "top_k", "top_k must be an integer (at least 1), got 0."),
        ({"base": 3}, "base", "base must be one of 'e', 10, 2, got 3."),
        ({"context": ["a"]}, "context", "context must be a string, got a value of type list."),
        ({"contxt": "a"}, "contxt", "contxt is not a known field; the closest is context."),
        ({"lists": [{}]}, "lists", "lists[0].candidates is required."),
        (
            {"lists": [{"candidates": [MappingProxyType({"text": "b", "scroe": 1})]}]},
            "lists",
            "lists[0].candidates[0].scroe is not a known field; the closest is score.",
        ),
        (
            {"lists": (MappingProxyType({"candidates": [], "topk": 1}),)},
            "lists",
            "lists[0].topk is not a known field; the closest is top_k.",
        ),
        (
            {"base": 10**5000},
            "base",
            "base must be one of 'e', 10, 2, got an integer of 16610 bits.",
        ),
        ({"boosts": {1: 1}}, "boosts", "boosts must have strings as keys, got 1."),
        (
            {"lists": [{"candidates": ["a", {"text": "b", "scroe": 1}]}]},
            "lists",
            "lists[0].candidates[1].scroe is not a known field; the closest is score.",
        ),
    ],
)
def test_validate_error_names_the_path_and_the_expected_value(values, field, message):
    with pytest.raises(InputError) as caught:
        validate_struct({"lists": [], **values}, RankBatchRequest)
    assert (caught.value.field, str(caught.value)) == (field, message)


@pytest.mark.parametrize("value", [0, 1.01, math.nan, math.inf, True, "1", 10**5000], ids=type)
def test_validate_value_rejects_values_outside_the_range(value):
    with pytest.raises(InputError, match=r"^p must be a number \(greater than 0 and at most 1\)"):
        validate_value(value, Annotated[float, Meta(gt=0, le=1)], "p")


@pytest.mark.parametrize("value", ["", "a\0b", "\ud800", b"a", 1, None], ids=ascii)
def test_validate_path_rejects_a_value_that_is_not_a_path(value):
    with pytest.raises(InputError, match=r"^output must be a file path"):
        validate_path(value, "output")


def test_validate_raises_the_error_of_post_init_unchanged():
    assert validate_struct({"seed": 2**64 - 1}, GenerateRequest).seed == 2**64 - 1
    with pytest.raises(InputError, match=r"^seed must be less than") as caught:
        validate_struct({"seed": 2**64}, GenerateRequest)
    assert caught.value.field == "seed"


def test_describe_fields_returns_kind_default_and_bounds():
    fields = describe_fields(GenerateRequest)
    top_p, top_k = fields["top_p"], fields["top_k"]
    assert (top_p.kind, top_p.default, top_p.bounds) == ("number", 1.0, {"gt": 0, "le": 1})
    assert (top_k.kind, top_k.nullable, top_k.bounds) == ("integer", True, {"ge": 1})
    assert fields["base"].choices == ("e", 10, 2)
    assert all(field.description for field in fields.values())


def test_new_ranking_option_becomes_an_override_with_the_same_range():
    class ExtendedOptions(RankOptions, kw_only=True):
        scale: Annotated[float, Meta(gt=0)] = 1.0

    overrides_type = define_overrides(ExtendedOptions)
    assert validate_struct({}, overrides_type).scale is None
    with pytest.raises(InputError, match=r"scale must be a number \(greater than 0\)"):
        validate_struct({"scale": 0}, overrides_type)
    for list_type in RankList, DecodeList:
        assert set(RankOptions.__struct_fields__) < set(list_type.__struct_fields__)


def test_importing_the_requests_does_not_import_numpy():
    script = "import sys, ngramd.schema.requests; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
