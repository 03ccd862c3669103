"""The checks with which every kind of model refuses ids, offsets and states out of range."""

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.errors import InputError
from ngramd.jit import internal_kernel

INVALID_ID = "ids must be at least 0 and below the size of the vocabulary."
INVALID_STATE = "states must hold states of this model: one for all sequences, or one for each."


def check_ids(ids: Array, vocabulary_size: int, name: str = "ids") -> None:
    """Raise InputError about `name` unless `ids` are from 0 to `vocabulary_size` - 1."""
    if len(ids) and not (ids.min() >= 0 and ids.max() < vocabulary_size):
        raise InputError(
            f"{name} must be at least 0 and below the size of the vocabulary, {vocabulary_size}, "
            f"got values from {ids.min()} to {ids.max()}.",
            name,
        )


@internal_kernel
def check_sequences(ids: Int32Array, offsets: Int64Array, vocabulary_size: int) -> None:
    """Raise InputError unless `offsets` delimit `ids`, and those are below `vocabulary_size`."""
    is_valid = len(offsets) > 0 and offsets[0] == 0 and offsets[len(offsets) - 1] == len(ids)
    for i in range(len(offsets) - 1):
        is_valid &= offsets[i] <= offsets[i + 1]
    if not is_valid:
        raise InputError("offsets must ascend from 0 to len(ids).", "offsets")
    for i in range(len(ids)):
        is_valid &= np.uint64(ids[i]) < np.uint64(vocabulary_size)
    if not is_valid:
        raise InputError(INVALID_ID, "ids")


@internal_kernel
def check_state_count(states: Int64Array, offsets: Int64Array) -> None:
    """Raise InputError unless `states` has one row, or one for each sequence of `offsets`."""
    if len(states) != 1 and len(states) != len(offsets) - 1:
        raise InputError(INVALID_STATE, "states")
