"""Batches of states as arrays, for a search that the caller runs itself.

This module checks the types and shapes of the caller's arrays, and copies them. Each kind of model
checks the range of the values.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.errors import InputError
from ngramd.models.arguments import check_ids
from ngramd.models.base import LanguageModel
from ngramd.schema.validation import validate_value

StateCount = Annotated[int, Meta(ge=0, lt=2**31)]


def get_start_states(model: LanguageModel, count: int, bos: bool) -> Int64Array:
    """Return `count` rows, each the state after `<s>` or, if `bos` is false, after no context."""
    count = validate_value(count, StateCount, "count")
    return np.tile(model.get_start_state(validate_value(bos, bool, "bos")), (count, 1))


def compute_next_log_probs(model: LanguageModel, states: ArrayLike) -> Float64Array:
    """Return the natural log probability of every token id after each row of `states`."""
    return model.compute_distributions(_convert_states(model, states))


def advance_states(model: LanguageModel, states: ArrayLike, token_ids: ArrayLike) -> Int64Array:
    """Return the state after `states[i]` followed by `token_ids[i]`, for each i."""
    states = _convert_states(model, states)
    ids = _convert_integers(token_ids, "token_ids")
    if ids.shape != (len(states),):
        raise InputError(
            f"token_ids must have one id per state: expected the shape ({len(states)},), "
            f"got {ids.shape}.",
            "token_ids",
        )
    check_ids(ids, len(model.vocabulary), "token_ids")  # before the cast to int32 can wrap
    return model.advance_states(states, ids.astype(np.int32), np.arange(len(ids) + 1))


def _convert_states(model: LanguageModel, states: ArrayLike) -> Int64Array:
    array = _convert_integers(states, "states")
    width = len(model.get_start_state(True))
    if array.shape == (0,):  # an empty list of rows
        array = array.reshape(0, width)
    if array.ndim != 2 or array.shape[1] != width:
        raise InputError(
            f"states must have the shape (count, {width}), got {array.shape}. Pass rows that "
            "get_start_states or advance_states of this model returned.",
            "states",
        )
    return array.astype(np.int64, order="C")


def _convert_integers(values: ArrayLike, name: str) -> Array:
    """Return `values` as an array of integers, or raise an InputError about `name`."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:  # ragged, or a tensor on a GPU
        raise InputError(f"{name} must be an array of integers: {error}", name) from None
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{name} must be an array of integers, got {array.dtype}.", name)
    return array
