"""The array types in signatures, and conversion between probabilities and stored log10 values."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
BoolArray: TypeAlias = NDArray[np.bool_]
UInt8Array: TypeAlias = NDArray[np.uint8]
Int32Array: TypeAlias = NDArray[np.int32]
Int64Array: TypeAlias = NDArray[np.int64]
Float32Array: TypeAlias = NDArray[np.float32]
Float64Array: TypeAlias = NDArray[np.float64]


def compute_exp10(log_values: Float32Array) -> Float64Array:
    """Return `10 ** log_values` in double precision. `np.exp` is faster than `np.power`."""
    return np.exp(log_values * np.float64(np.log(10)))


def compute_log10(values: Float64Array) -> Float32Array:
    """Return the log10 of `values` in single precision, with -inf for 0."""
    with np.errstate(divide="ignore"):
        return np.log10(values).astype(np.float32)
