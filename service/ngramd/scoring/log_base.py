"""Conversion of natural logs to the values in results. The log base changes only here."""

import math
import sys

from ngramd.schema.results import Base, Status

_LOG_BASE_FACTORS: dict[Base, float] = {"e": 1.0, 10: 1 / math.log(10), 2: 1 / math.log(2)}
_MAX_LOG = math.log(sys.float_info.max)


def get_log_base_factor(base: Base) -> float:
    """Return the factor that converts a natural log to a log in `base`."""
    return _LOG_BASE_FACTORS[base]


def to_probability(log_prob: float) -> float:
    """Return exp(`log_prob`), clamped to the largest double."""
    return math.exp(_MAX_LOG if log_prob > _MAX_LOG else log_prob)


def get_status(log_prob: float) -> Status:
    """Return "ok" for a finite `log_prob`, "undefined" for NaN and "zero" for -inf."""
    if math.isfinite(log_prob):
        return "ok"
    return "undefined" if math.isnan(log_prob) else "zero"


def finite_or_none(value: float) -> float | None:
    """Return `value` if it is finite, or else None."""
    return value if math.isfinite(value) else None
