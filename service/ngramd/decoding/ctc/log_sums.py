"""Adding probabilities that are stored as logs, which the search does for each hypothesis."""

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.jit import inline

MAX_DIFFERENCE = 24  # a term this much smaller changes the log of a sum by under 1e-10
STEPS_PER_UNIT = 16


def _build_taylor_table() -> Float64Array:
    """Return the cubic Taylor coefficients of log(1 + exp(-x)) at each multiple of a step."""
    points = np.arange(MAX_DIFFERENCE * STEPS_PER_UNIT + 1) / STEPS_PER_UNIT
    share = 1 / (1 + np.exp(points))
    curvature = share * (1 - share)
    third_derivative = -curvature * (1 - 2 * share)
    return np.column_stack([np.log1p(np.exp(-points)), -share, curvature / 2, third_derivative / 6])


_TAYLOR_TABLE = _build_taylor_table()


@inline
def add_logs(left: float, right: float) -> float:
    """Return log(exp(`left`) + exp(`right`)), within 1e-8, without calling either function."""
    larger = max(left, right)
    difference = larger - min(left, right)
    if not difference < MAX_DIFFERENCE:  # also if both are -inf
        return larger
    row = int(difference * STEPS_PER_UNIT + 0.5)
    offset = difference - row / STEPS_PER_UNIT
    polynomial = _TAYLOR_TABLE[row, 2] + offset * _TAYLOR_TABLE[row, 3]
    polynomial = _TAYLOR_TABLE[row, 1] + offset * polynomial
    return float(larger + _TAYLOR_TABLE[row, 0] + offset * polynomial)
